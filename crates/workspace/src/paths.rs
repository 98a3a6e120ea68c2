//! Finding the file that a path really names.

use std::path::{Component, Path, PathBuf};
use std::{fs, io};

use crate::Problem;

/// As many links as Linux follows in one lookup.
const MOST_LINKS: usize = 40;

/// The absolute `path` with `..` and symlinks resolved. Unlike [`fs::canonicalize`], it also works for a
/// file that does not exist yet and for a dangling link, which names the file that a write would create.
pub fn resolve(path: &Path) -> io::Result<PathBuf> {
    let mut resolved = PathBuf::new();
    follow(&mut resolved, path, &mut 0)?;
    // Where letter case does not matter, as on macOS, this gives each name as it is really spelled.
    let spelled = resolved.ancestors().find_map(|known| Some((known.canonicalize().ok()?, known)));
    Ok(spelled.map_or(resolved.clone(), |(real, known)| {
        real.components().chain(resolved.components().skip(known.components().count())).collect()
    }))
}

/// Like [`resolve`], but if the last part is a symlink, it names the link itself.
pub fn resolve_folder(path: &Path) -> io::Result<PathBuf> {
    match (path.parent(), path.file_name()) {
        (Some(folder), Some(name)) => Ok(resolve(folder)?.join(name)),
        _ => resolve(path),
    }
}

/// A path is judged when its call is prepared. A link made since must not lead the call elsewhere.
pub fn ensure_resolved(path: &Path) -> Result<(), Problem> {
    if resolve(path)? == path { Ok(()) } else { Err(Problem::Redirected) }
}

fn follow(resolved: &mut PathBuf, rest: &Path, links: &mut usize) -> io::Result<()> {
    for component in rest.components() {
        match component {
            Component::CurDir => {}
            Component::ParentDir => drop(resolved.pop()),
            Component::RootDir | Component::Prefix(_) => resolved.push(component),
            Component::Normal(name) => {
                resolved.push(name);
                let Ok(target) = fs::read_link(&resolved) else { continue };
                *links += 1;
                if *links > MOST_LINKS {
                    return Err(rustix::io::Errno::LOOP.into());
                }
                resolved.pop();
                follow(resolved, &target, links)?;
            }
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn links_and_parents_resolve_as_in_the_kernel() {
        let scratch = tempfile::tempdir().unwrap();
        let root = scratch.path().canonicalize().unwrap();
        fs::create_dir_all(root.join("far/deep")).unwrap();
        symlink("far/deep", root.join("near")).unwrap();
        symlink("near/unborn", root.join("dangling")).unwrap();
        symlink("loop", root.join("loop")).unwrap();

        let resolved = |path: &str| resolve(&root.join(path)).unwrap();
        assert_eq!(resolved("near/../x"), root.join("far/x"));
        assert_eq!(resolved("dangling"), root.join("far/deep/unborn"));
        assert_eq!(resolved("missing/../near/./new/file"), root.join("far/deep/new/file"));
        assert!(resolve(&root.join("loop")).is_err());
    }
}
