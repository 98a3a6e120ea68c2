//! What is at a path, as records store it.

use std::ffi::OsString;
use std::io;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::open::open_without_waiting;
use crate::{MOST_BYTES, paths};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum State {
    Absent,
    Folder {
        mode: u32,
    },
    Link {
        target: Name,
    },
    File {
        mode: u32,
        content: Content,
    },
    /// Something whose content was not saved.
    Unsaved {
        size: u64,
    },
}

impl State {
    /// What is at `path` now. Nothing is, if only a symlink or another letter case leads there.
    pub(super) fn of(path: &Path) -> io::Result<Self> {
        let resolve = if path.is_symlink() { paths::resolve_folder } else { paths::resolve };
        let metadata = match path.symlink_metadata() {
            Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => {
                None
            }
            _ if !resolve(path).is_ok_and(|resolved| resolved == path) => None,
            metadata => Some(metadata?),
        };
        let Some(metadata) = metadata else { return Ok(Self::Absent) };
        let (mode, size) = (metadata.mode() & 0o7777, metadata.len());
        Ok(if metadata.is_dir() {
            Self::Folder { mode }
        } else if metadata.is_symlink() {
            Self::Link { target: path.read_link()?.into() }
        } else if metadata.is_file() && size <= MOST_BYTES {
            let hash = blake3::Hasher::new().update_reader(open_without_waiting(path)?)?.finalize();
            Self::File {
                mode,
                content: Content {
                    hash: hash.to_string(),
                    offset: 0,
                    length: size,
                    source: Source::File(path.into()),
                },
            }
        } else {
            Self::Unsaved { size }
        })
    }

    pub(super) fn is_folder(&self) -> bool {
        matches!(self, Self::Folder { .. })
    }
}

/// A file's bytes, by reference. Two are equal if the bytes are.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Content {
    /// BLAKE3, in hexadecimal.
    pub(super) hash: String,
    pub(super) offset: u64,
    pub(super) length: u64,
    #[serde(skip)]
    pub(super) source: Source,
}

#[derive(Debug, Clone)]
pub(super) enum Source {
    File(Arc<Path>),
    Memory(Arc<[u8]>),
}

impl Default for Source {
    fn default() -> Self {
        Self::Memory(Arc::default())
    }
}

impl PartialEq for Content {
    fn eq(&self, other: &Self) -> bool {
        self.hash == other.hash
    }
}

impl Content {
    pub(super) fn in_memory(bytes: Vec<u8>) -> Self {
        Self {
            hash: blake3::hash(&bytes).to_string(),
            offset: 0,
            length: bytes.len() as u64,
            source: Source::Memory(bytes.into()),
        }
    }

    /// Fails unless these are the very bytes that were referred to.
    pub(super) fn bytes(&self) -> io::Result<Vec<u8>> {
        let bytes = match &self.source {
            Source::Memory(bytes) => bytes.to_vec(),
            Source::File(path) => {
                let file = open_without_waiting(path)?;
                let mut bytes = vec![0; self.length.min(file.metadata()?.len()) as usize];
                file.read_exact_at(&mut bytes, self.offset)?;
                bytes
            }
        };
        if blake3::hash(&bytes).to_hex().as_str() != self.hash {
            return Err(io::Error::other("its content is damaged, or changed just now"));
        }
        Ok(bytes)
    }
}

/// A path in JSON: a string if it is UTF-8, else an array of bytes.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(from = "Spelling", into = "Spelling")]
pub(crate) struct Name(PathBuf);

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum Spelling {
    Text(String),
    Bytes(Vec<u8>),
}

impl From<Spelling> for Name {
    fn from(spelling: Spelling) -> Self {
        match spelling {
            Spelling::Text(text) => Self(text.into()),
            Spelling::Bytes(bytes) => Self(OsString::from_vec(bytes).into()),
        }
    }
}

impl From<Name> for Spelling {
    fn from(Name(path): Name) -> Self {
        path.to_str().map_or_else(
            || Self::Bytes(path.as_os_str().as_bytes().to_vec()),
            |text| Self::Text(text.to_owned()),
        )
    }
}

impl From<PathBuf> for Name {
    fn from(path: PathBuf) -> Self {
        Self(path)
    }
}

impl AsRef<Path> for Name {
    fn as_ref(&self) -> &Path {
        &self.0
    }
}
