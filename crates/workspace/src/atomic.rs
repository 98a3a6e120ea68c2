//! Replacing a file so that a crash or a full disk never leaves half of one.

use std::fs::{self, File, Metadata, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, FileExt, MetadataExt, PermissionsExt, fchown};
use std::path::Path;

use rustix::fs::XattrFlags;
use tempfile::NamedTempFile;

use crate::{bytecode, paths};

const COPY_PREFIX: &str = ".lathe-";
const COPY_SUFFIX: &str = ".tmp";

/// Stores one of lathe's own files. A new file and any new folders are private to the user. An existing
/// file keeps its mode, and a symlink to it stays a symlink.
pub fn replace(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let path = paths::resolve(&std::path::absolute(path)?)?;
    fs::DirBuilder::new().recursive(true).mode(0o700).create(folder_of(&path))?;
    write(&path, bytes, 0o600)
}

/// Gives the resolved `path` this content. If it is new, it gets `new_mode` less the umask.
pub(crate) fn write(path: &Path, bytes: &[u8], new_mode: u32) -> io::Result<()> {
    let Some(old) = fs::symlink_metadata(path).ok().filter(Metadata::is_file) else {
        return rename_to(path, copy_beside(path, bytes, new_mode)?);
    };
    bytecode::forget(path);
    // Renaming would split hard links, and cannot keep an owner that we may not give files to.
    if old.nlink() > 1 {
        return rewrite_in_place(path, bytes);
    }
    let copy = copy_beside(path, bytes, 0o600)?;
    if fchown(copy.as_file(), Some(old.uid()), Some(old.gid())).is_err() {
        return rewrite_in_place(path, bytes);
    }
    copy_extended_attributes(path, copy.as_file());
    copy.as_file().set_permissions(old.permissions())?;
    rename_to(path, copy).or_else(|error| match error.kind() {
        // The file is itself a mount point, as single files shared with a container are.
        io::ErrorKind::ResourceBusy => rewrite_in_place(path, bytes),
        _ => Err(error),
    })
}

/// Whether `path` is named like the copy that a write puts beside its file for a moment.
pub(crate) fn is_passing_copy(path: &Path) -> bool {
    let name = path.file_name().and_then(|name| name.to_str());
    name.is_some_and(|name| name.starts_with(COPY_PREFIX) && name.ends_with(COPY_SUFFIX))
}

fn folder_of(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}

fn copy_beside(path: &Path, bytes: &[u8], mode: u32) -> io::Result<NamedTempFile> {
    let mut builder = tempfile::Builder::new();
    builder.prefix(COPY_PREFIX).suffix(COPY_SUFFIX).permissions(Permissions::from_mode(mode));
    let mut copy = builder.tempfile_in(folder_of(path))?;
    copy.write_all(bytes)?;
    Ok(copy)
}

fn rename_to(path: &Path, copy: NamedTempFile) -> io::Result<()> {
    copy.persist(path).map(drop).map_err(|failure| failure.error)
}

/// The old bytes wait in a file beside it until the new ones are whole.
fn rewrite_in_place(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let file = File::options().write(true).open(path)?;
    let old = fs::read(path)?;
    let backup = copy_beside(path, &old, 0o600)?;
    let fill = |bytes: &[u8]| file.write_all_at(bytes, 0).and_then(|()| file.set_len(bytes.len() as u64));
    let Err(error) = fill(bytes) else { return Ok(()) };
    if fill(&old).is_ok() {
        return Err(error);
    }
    let (_, kept) = backup.keep()?;
    Err(io::Error::new(error.kind(), format!("{error}; its old content is in {}", kept.display())))
}

/// Access lists and labels. Those that we may not set are the system's to give.
fn copy_extended_attributes(from: &Path, to: &File) {
    let (mut names, mut value) = ([0; 4096], [0; 4096]);
    let length = rustix::fs::listxattr(from, &mut names[..]).unwrap_or(0);
    for name in names[..length].split(|byte| *byte == 0).filter(|name| !name.is_empty()) {
        if let Ok(length) = rustix::fs::getxattr(from, name, &mut value[..]) {
            let _ = rustix::fs::fsetxattr(to, name, &value[..length], XattrFlags::empty());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stored_files_are_private_and_links_to_them_survive() {
        let scratch = tempfile::tempdir().unwrap();
        let (file, link) = (scratch.path().join("new/config"), scratch.path().join("link"));
        replace(&file, b"one").unwrap();
        std::os::unix::fs::symlink(&file, &link).unwrap();
        replace(&link, b"two").unwrap();

        assert_eq!(fs::read(&file).unwrap(), b"two");
        assert_eq!(fs::metadata(&file).unwrap().mode() & 0o777, 0o600);
        assert!(link.is_symlink());
        assert_eq!(fs::read_dir(scratch.path().join("new")).unwrap().count(), 1);
    }
}
