//! Asking git what its index and objects hold.
//!
//! Git runs outside the sandbox here, so it is pointed at an empty repository of lathe's own and only lent
//! the project's index and objects. It never sees the project's config, which can name programs to run.

use std::collections::HashMap;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Seek, Write};
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::thread;

use bstr::ByteSlice;

use crate::stamp;

/// Looking up sizes is most of the work where objects are not packed, so several gits share it.
const MOST_GITS: usize = 4;
const SMALLEST_SHARE: usize = if cfg!(test) { 2 } else { 2_000 };

pub(super) type ObjectId = [u8; 20];

/// The content of the file that has each stamp.
pub(super) type Blobs = HashMap<u64, ObjectId>;

struct Blob {
    stamp: u64,
    id: ObjectId,
    size: u32,
}

pub(super) struct Git {
    pub home: PathBuf,
    /// The mirror's, and the originals for whatever is not mirrored.
    pub objects: [PathBuf; 2],
    pub index: PathBuf,
    pub top: PathBuf,
    /// The part of the work tree that lies in the project.
    pub folder: PathBuf,
}

impl Git {
    fn command(&self, arguments: &[&str]) -> Command {
        let mut git = Command::new("git");
        git.env("GIT_DIR", &self.home).env("GIT_INDEX_FILE", &self.index).env_remove("GIT_COMMON_DIR");
        git.env("GIT_OBJECT_DIRECTORY", &self.objects[0])
            .env("GIT_ALTERNATE_OBJECT_DIRECTORIES", &self.objects[1]);
        // Packs are mapped a little at a time, to keep the process small.
        git.args([
            "-c",
            "core.fsmonitor=false",
            "-c",
            "core.packedGitWindowSize=4m",
            "-c",
            "core.packedGitLimit=16m",
        ]);
        git.args(arguments).current_dir(&self.home).process_group(0).stdin(Stdio::null());
        git
    }

    /// The blobs that hold the very bytes of files with `wanted` stamps.
    pub fn blobs(&self, wanted: impl Fn(u64) -> bool) -> io::Result<Blobs> {
        let blobs = self.indexed(wanted)?;
        let gits = thread::available_parallelism().map_or(1, usize::from).min(MOST_GITS);
        let shares = blobs.chunks(blobs.len().div_ceil(gits).max(SMALLEST_SHARE));
        thread::scope(|scope| {
            let check = |share| thread::Builder::new().spawn_scoped(scope, move || self.of_same_size(share));
            let mut checked = Blobs::with_capacity(blobs.len());
            for check in shares.map(check).collect::<io::Result<Vec<_>>>()? {
                let share = check.join().map_err(|_| io::ErrorKind::Other)??;
                checked.extend(share.iter().map(|blob| (blob.stamp, blob.id)));
            }
            Ok(checked)
        })
    }

    /// Files that pass through a filter, such as Git LFS, are left out, since their blobs are not their content.
    fn indexed(&self, wanted: impl Fn(u64) -> bool) -> io::Result<Vec<Blob>> {
        let index = self.index.metadata()?;
        let written = (index.mtime() as u32, index.mtime_nsec() as u32);
        let mut list = self.command(&["ls-files", "-z", "--stage", "--debug", ":(attr:!filter)"]);
        let mut git = Running::start(list.env("GIT_WORK_TREE", &self.top).current_dir(&self.folder))?;
        let (mut blobs, mut head, mut details) = (Vec::new(), Vec::new(), Vec::new());
        // Each entry is "MODE ID STAGE\tPATH\0", then five lines of labelled numbers.
        while git.output.read_until(0, &mut head)? > 0 {
            (0..5).try_for_each(|_| git.output.read_until(b'\n', &mut details).map(drop))?;
            let numbers = details.split(|byte| !byte.is_ascii_digit()).filter(|digits| !digits.is_empty());
            let mut numbers = numbers.map_while(|digits| digits.to_str().ok()?.parse::<u32>().ok());
            if let [Some(ctime), Some(ctime_ns), Some(mtime), Some(mtime_ns), _device, Some(inode), _user, _group, Some(size)] =
                std::array::from_fn(|_| numbers.next())
                && let Some(id) = head.split(|byte| *byte == b' ').nth(1).and_then(parse_id)
                // A file written in the same instant as the index may have changed again unnoticed.
                && (mtime, mtime_ns) < written
            {
                let stamp = stamp::from_fields([ctime, ctime_ns, mtime, mtime_ns, inode, size]);
                blobs.extend(wanted(stamp).then_some(Blob { stamp, id, size }));
            }
            head.clear();
            details.clear();
        }
        Ok(blobs)
    }

    /// A blob of another size had its line endings converted, or is missing from a partial clone.
    fn of_same_size<'a>(&self, blobs: &'a [Blob]) -> io::Result<Vec<&'a Blob>> {
        let mut ids = BufWriter::new(tempfile::tempfile_in(&self.home)?);
        blobs.iter().try_for_each(|blob| write_id(&mut ids, blob.id))?;
        ids.rewind()?;
        let mut check = self.command(&["cat-file", "--buffer", "--batch-check=%(objectsize)"]);
        let mut git = Running::start(check.stdin(ids.into_inner()?))?;
        let mut sizes = git.output.by_ref().lines().map(|line| line.ok()?.parse().ok());
        Ok(blobs.iter().filter(|blob| sizes.next().flatten() == Some(blob.size)).collect())
    }

    pub fn blob_reader(&self) -> io::Result<BlobReader> {
        Running::start(self.command(&["cat-file", "--batch=%(objectsize)"]).stdin(Stdio::piped()))
            .map(BlobReader)
    }
}

/// A git that waits for the next request. It ends when lathe does, since its input closes.
pub(super) struct BlobReader(Running);

impl BlobReader {
    pub fn read(&mut self, id: ObjectId) -> io::Result<Vec<u8>> {
        let Running { child, output } = &mut self.0;
        write_id(child.stdin.as_mut().ok_or(io::ErrorKind::BrokenPipe)?, id)?;
        let mut size = String::new();
        output.read_line(&mut size)?;
        // A newline follows the content.
        let mut blob = vec![0; size.trim().parse::<usize>().map_err(io::Error::other)? + 1];
        output.read_exact(&mut blob)?;
        blob.pop();
        Ok(blob)
    }
}

struct Running {
    child: Child,
    output: BufReader<ChildStdout>,
}

impl Running {
    fn start(command: &mut Command) -> io::Result<Self> {
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
        let output =
            BufReader::with_capacity(64 << 10, child.stdout.take().ok_or(io::ErrorKind::BrokenPipe)?);
        Ok(Self { child, output })
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = (self.child.kill(), self.child.wait());
    }
}

fn parse_id(text: &[u8]) -> Option<ObjectId> {
    let mut id = ObjectId::default();
    hex::decode_to_slice(text, &mut id).ok().map(|()| id)
}

fn write_id(out: &mut impl Write, id: ObjectId) -> io::Result<()> {
    let mut line = [b'\n'; 41];
    hex::encode_to_slice(id, &mut line[..40]).map_err(io::Error::other)?;
    out.write_all(&line)
}
