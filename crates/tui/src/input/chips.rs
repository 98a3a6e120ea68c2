//! Big pastes and images stand in the editor as chips.
//!
//! A chip is one private-use character in the text, so moving, deleting and undo treat it as a whole.

use lathe_protocol::{Prompt, words};
use lathe_workspace::Workspace;

use crate::MOST_IMAGE_BYTES;

const FIRST_MARK: char = '\u{10f000}';
const LAST_MARK: char = '\u{10fffd}';
/// What stands for an image in a prompt's text.
pub const IMAGE_LABEL: &str = "[image]";

#[derive(Clone)]
pub enum Chip {
    Paste(String),
    Image(Vec<u8>),
}

/// Each chip with its label.
#[derive(Default)]
pub struct Chips(Vec<(Chip, String)>);

impl Chips {
    /// The chip's character, or `None` when those have run out.
    pub fn add(&mut self, chip: Chip) -> Option<char> {
        let mark = (FIRST_MARK..=LAST_MARK).nth(self.0.len())?;
        let label = match &chip {
            Chip::Paste(text) => match text.lines().count() {
                1 => format!("[pasted {}]", words::count(text.chars().count(), "character")),
                lines => format!("[pasted {lines} lines]"),
            },
            Chip::Image(bytes) => format!("[image, {} KB]", bytes.len().div_ceil(1000)),
        };
        self.0.push((chip, label));
        Some(mark)
    }

    pub fn get(&self, mark: char) -> Option<&(Chip, String)> {
        self.0.get(u32::from(mark).checked_sub(FIRST_MARK.into())? as usize)
    }

    /// Copies the chips that `text` has in `other`, and returns it with their new characters.
    pub fn adopt(&mut self, text: &str, other: &Self) -> String {
        text.chars()
            .filter_map(|c| other.get(c).map_or(Some(c), |(chip, _)| self.add(chip.clone())))
            .collect()
    }

    pub fn expand(&self, text: &str) -> Prompt {
        let mut prompt = Prompt::default();
        for c in text.chars() {
            match self.get(c) {
                None => prompt.text.push(c),
                Some((Chip::Paste(text), _)) => prompt.text.push_str(text),
                Some((Chip::Image(bytes), _)) => {
                    prompt.text.push_str(IMAGE_LABEL);
                    prompt.images.push(bytes.clone());
                }
            }
        }
        prompt
    }
}

/// `text` without characters that would pass for chips.
pub fn unmarked(text: &str) -> String {
    text.replace(|c| c >= FIRST_MARK, "\u{fffd}")
}

/// The image that `pasted` names. Terminals quote a dropped file's path, or escape its spaces.
pub fn dropped_image(pasted: &str, workspace: &Workspace) -> Option<Vec<u8>> {
    let path = pasted.trim().trim_matches(['\'', '"']);
    let (_, extension) = path.rsplit_once('.')?;
    ["png", "jpg", "jpeg", "gif", "webp"].iter().find(|known| known.eq_ignore_ascii_case(extension))?;
    let path = workspace.resolve(&path.trim_start_matches("file://").replace('\\', "")).ok()?;
    path.metadata().ok().filter(|file| file.is_file() && file.len() <= MOST_IMAGE_BYTES as u64)?;
    std::fs::read(path).ok()
}
