//! The project's scripts that a setting names. Trusting `./check.sh` means nothing unless it covers the file.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use lathe_workspace::resolve;

/// Of files that an interpreter is given, and that need not be executable.
const EXTENSIONS: &[&str] =
    &["sh", "bash", "zsh", "py", "js", "mjs", "cjs", "ts", "mts", "rb", "pl", "php", "lua"];

const LARGEST_READ: u64 = 1 << 20;

/// Any word counts that is the path of a script, wherever it stands. The paths returned start at `project`.
pub fn named_in(settings: impl Iterator<Item = String>, project: &Path) -> BTreeSet<PathBuf> {
    let mut words = BTreeSet::new();
    for setting in settings {
        let setting = setting.replace("${CLAUDE_PROJECT_DIR}", ".").replace("$CLAUDE_PROJECT_DIR", ".");
        // A quoted text may be one path with spaces, or a whole command line.
        words.extend(shlex::split(&setting).unwrap_or_default());
        let unquoted = setting.replace(['"', '\''], "");
        words.extend(
            unquoted.split(|c: char| c.is_whitespace() || ";&|()<>=,`".contains(c)).map(str::to_owned),
        );
    }
    let scripts = words.iter().map(|word| project.join(word)).filter(|path| is_script(path));
    // A symlink counts as well as its target, since either could be replaced.
    let paths = scripts.flat_map(|path| resolve(&path).into_iter().chain([path.components().collect()]));
    let inside = paths.filter_map(|path| Some(path.strip_prefix(project).ok()?.to_owned()));
    inside.filter(|path| path.iter().all(|name| name != "..")).collect()
}

fn is_script(path: &Path) -> bool {
    let has_extension =
        path.extension().is_some_and(|found| EXTENSIONS.iter().any(|listed| found == *listed));
    path.metadata().is_ok_and(|file| file.is_file() && (has_extension || file.mode() & 0o111 != 0))
}

/// A compiled program would take too long to read at each start, so its time of change stands for it.
pub fn fingerprint(script: &Path) -> String {
    let content = script.metadata().and_then(|file| match file.len() {
        ..=LARGEST_READ => fs::read(script),
        _ => Ok(format!("{}.{}", file.ctime(), file.ctime_nsec()).into_bytes()),
    });
    content.map_or_else(|error| error.to_string(), |bytes| format!("{:.20}", blake3::hash(&bytes).to_hex()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn scripts_are_found_however_they_are_named_and_data_is_not() {
        let folder = tempfile::tempdir().unwrap();
        let project = folder.path().canonicalize().unwrap();
        let scripts = ["a b.sh", "b.py", "c.js", "d.sh"];
        for file in scripts.iter().chain(&["package.json", "unnamed.sh"]) {
            fs::write(project.join(file), "").unwrap();
        }
        let settings = [
            r#""$CLAUDE_PROJECT_DIR"/'a b.sh'"#,
            "sh -c 'jq . package.json|python3 b.py'",
            r#"node "c.js""#,
            "it's ${CLAUDE_PROJECT_DIR}/d.sh; /bin/sh",
        ];
        let found = named_in(settings.map(str::to_owned).into_iter(), &project);
        assert_eq!(found, scripts.map(PathBuf::from).into());
    }
}
