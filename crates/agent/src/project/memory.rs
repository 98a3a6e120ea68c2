//! What lathe remembers between sessions: lists in Markdown files that people can edit.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use lathe_workspace::atomic;
use schemars::JsonSchema;
use serde::Deserialize;

/// For each file. Every request pays for what is remembered.
pub const MOST_BYTES: usize = 8_000;
const HEADER: &str = "<!-- lathe memory, format 1: plain Markdown, one note to a line. Edit it freely. -->\n";

#[derive(Debug, Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    User,
    Project,
    Agent,
}

impl Kind {
    pub const ALL: [Self; 3] = [Self::User, Self::Project, Self::Agent];

    pub fn name(self) -> &'static str {
        match self {
            Self::User => "user",
            Self::Project => "project",
            Self::Agent => "agent",
        }
    }

    fn file_in(self, folder: &Path) -> PathBuf {
        folder.join(self.name().to_uppercase()).with_extension("md")
    }
}

#[derive(Debug, thiserror::Error)]
pub enum MemoryError {
    #[error("No note holds that text. Give a part of one in `replaces`. The notes are:\n{0}")]
    NoMatch(String),
    #[error("Several notes hold that text, so nothing was changed. Give more of the one you mean:\n{0}")]
    Ambiguous(String),
    #[error("This memory is full. Merge or remove notes with `replaces` first. The notes are:\n{0}")]
    Full(String),
    #[error("Cannot update {}: {error}. Tell the user.", path.display())]
    Io { path: PathBuf, error: io::Error },
}

#[derive(Clone)]
pub struct Memory {
    /// lathe's folder for what holds in every project.
    pub user: PathBuf,
    /// lathe's folder for this repository.
    pub project: PathBuf,
    /// The project's `.agent/`, if it has one.
    pub in_repository: Option<PathBuf>,
}

/// What came of a note.
pub struct Noted {
    pub path: PathBuf,
    pub removed: Option<String>,
    pub added: Option<String>,
}

impl Memory {
    /// The file outside the repository.
    pub fn own_file(&self, kind: Kind) -> PathBuf {
        kind.file_in(if kind == Kind::User { &self.user } else { &self.project })
    }

    pub fn repository_file(&self, kind: Kind) -> Option<PathBuf> {
        self.in_repository.as_ref().map(|folder| kind.file_in(folder))
    }

    /// The files that may be changed, starting with the one that takes new notes. A link in the repository
    /// could lead anywhere, so it is never written through.
    pub fn writable(&self, kind: Kind, may_edit: impl Fn(&Path) -> bool) -> Vec<PathBuf> {
        let is_plain = |file: &PathBuf| !file.ancestors().take(2).any(Path::is_symlink);
        let shared = self.repository_file(kind).filter(|file| is_plain(file) && may_edit(file));
        let own = Some(self.own_file(kind));
        if kind == Kind::User { [own, shared] } else { [shared, own] }.into_iter().flatten().collect()
    }

    /// Adds `content` to the first of `files`, or puts it in the place of the note that holds `replaces`.
    /// With no content, that note is removed.
    pub fn note(
        &self,
        files: &[PathBuf],
        content: &str,
        replaces: Option<&str>,
    ) -> Result<Noted, MemoryError> {
        let _lock = self.lock().map_err(about(&self.user))?;
        let mut pages =
            files.iter().map(|path| Page::open(path).map_err(about(path))).collect::<Result<Vec<_>, _>>()?;
        let notes = || {
            pages
                .iter()
                .enumerate()
                .flat_map(|(page, of)| of.notes().map(move |(line, text)| (page, line, text)))
        };
        let listed =
            |notes: &[(usize, usize, &str)]| notes.iter().map(|(.., text)| format!("- {text}\n")).collect();
        let all: Vec<_> = notes().collect();
        let (page, line) = match replaces {
            None => (0, None),
            Some(old) => {
                let is_exact = all.iter().any(|(.., text)| *text == old);
                let is_it = |(.., text): &(usize, usize, &str)| {
                    if is_exact { *text == old } else { text.contains(old) }
                };
                match notes().filter(is_it).collect::<Vec<_>>()[..] {
                    [] => return Err(MemoryError::NoMatch(listed(&all))),
                    ref several @ [_, _, ..] if !is_exact => {
                        return Err(MemoryError::Ambiguous(listed(several)));
                    }
                    [(page, line, _), ..] => (page, Some(line)),
                }
            }
        };
        let is_known = all.iter().any(|&(on, at, text)| text == content && (on, Some(at)) != (page, line));
        let added = (!content.is_empty() && !is_known).then(|| format!("- {content}"));
        let full = MemoryError::Full(listed(&all));
        pages.swap_remove(page).change(line, added).and_then(|noted| noted.ok_or(full))
    }

    /// Makes an empty file for the user to edit.
    pub fn create(&self, path: &Path) -> io::Result<()> {
        let _lock = self.lock()?;
        if path.exists() { Ok(()) } else { atomic::replace(path, HEADER.as_bytes()) }
    }

    /// Keeps other lathes out until it is dropped.
    fn lock(&self) -> io::Result<File> {
        std::os::unix::fs::DirBuilderExt::mode(fs::DirBuilder::new().recursive(true), 0o700)
            .create(&self.user)?;
        let folder = File::open(&self.user)?;
        folder.lock()?;
        Ok(folder)
    }
}

fn about(path: &Path) -> impl FnOnce(io::Error) -> MemoryError {
    move |error| MemoryError::Io { path: path.to_owned(), error }
}

/// One file, as lines with their endings, so that whatever is not changed keeps its bytes.
struct Page {
    path: PathBuf,
    lines: Vec<String>,
}

impl Page {
    fn open(path: &Path) -> io::Result<Self> {
        let text = if path.is_file() { fs::read_to_string(path)? } else { HEADER.to_owned() };
        Ok(Self { path: path.to_owned(), lines: text.split_inclusive('\n').map(str::to_owned).collect() })
    }

    fn notes(&self) -> impl Iterator<Item = (usize, &str)> {
        let notes = self.lines.iter().map(|line| bare(line)).enumerate();
        notes.filter(|(_, text)| !text.is_empty() && !text.starts_with("<!--"))
    }

    /// `None` if there is no room.
    fn change(mut self, line: Option<usize>, added: Option<String>) -> Result<Option<Noted>, MemoryError> {
        let before = self.lines.concat();
        let ending = if before.contains("\r\n") { "\r\n" } else { "\n" };
        let removed = line.map(|line| self.lines.remove(line).trim().to_owned());
        if let Some(added) = &added {
            if let Some(last) = self.lines.last_mut().filter(|last| !last.ends_with('\n')) {
                last.push_str(ending);
            }
            self.lines.insert(line.unwrap_or(self.lines.len()), format!("{added}{ending}"));
        }
        let after = self.lines.concat();
        if after.len() > MOST_BYTES.max(before.len()) {
            return Ok(None);
        }
        if after != before {
            atomic::replace(&self.path, after.as_bytes()).map_err(about(&self.path))?;
        }
        Ok(Some(Noted { path: self.path, removed, added }))
    }
}

/// A note without its bullet.
pub fn bare(line: &str) -> &str {
    let line = line.trim_start_matches('\u{FEFF}').trim();
    line.strip_prefix("- ").or(line.strip_prefix("* ")).unwrap_or(line).trim_start()
}
