//! Putting what was read into words for the model, within a share of its window.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use lathe_protocol::{Content, Message};

use super::Project;
use super::instructions::{Instruction, Instructions, without_comments};
use super::memory::{self, Kind};
use super::reader::{Origin, Reader};
use crate::agent::Agent;

const MOST_INSTRUCTION_BYTES: u64 = 120_000;
const MOST_SKILL_BYTES: usize = 20_000;
const INSTRUCTIONS: &str = include_str!("../prompts/instructions.md");
const SKILLS: &str = include_str!("../prompts/skills.md");

/// One thing that the model is told. The name stays the same when the value changes.
#[derive(Debug, Clone, PartialEq)]
pub struct Fact {
    pub name: String,
    pub value: String,
}

impl Fact {
    /// Opens a value that came from a file.
    pub const OPENING: &str = "<text>";

    pub fn new(name: impl Into<String>, value: impl Into<String>) -> Self {
        Self { name: name.into(), value: value.into() }
    }

    /// A line of an instruction may look like the start of a fact, so the name has to tell.
    pub fn is_from_files(name: &str) -> bool {
        name == "Skills" || ["Instructions in ", "Memory ("].iter().any(|start| name.starts_with(start))
    }

    fn of_text(name: String, text: &str) -> Self {
        Self::new(name, format!("{}\n{}\n</text>", Self::OPENING, text.trim_end()))
    }
}

pub(super) struct Knowledge {
    /// Whose window it was fitted to.
    model: String,
    /// Bytes of instructions: a byte for each token is about a quarter of the room.
    budget: usize,
    instructions: Instructions,
    facts: Vec<Fact>,
}

impl Project {
    /// Instructions, skills and memory.
    pub fn facts(&self) -> Vec<Fact> {
        self.knowledge.lock().as_ref().map(|knowledge| knowledge.facts.clone()).unwrap_or_default()
    }

    pub fn git_facts(&self, in_short: bool) -> Vec<Fact> {
        self.git.lock().as_ref().map(|git| git.facts(in_short)).unwrap_or_default()
    }

    /// The instruction files that hold everywhere.
    pub fn instruction_files(&self) -> Vec<PathBuf> {
        let knowledge = self.knowledge.lock();
        let found = knowledge.iter().flat_map(|knowledge| &knowledge.instructions.found);
        found.filter(|file| file.scope.is_none()).map(|file| file.path.clone()).collect()
    }

    fn gather(&self, reader: &mut Reader, model: String, budget: usize) -> Knowledge {
        let instructions = Instructions::at_start(reader, &self.config);
        let mut texts = HashSet::new();
        let general: Vec<_> = instructions
            .found
            .iter()
            .filter(|file| file.scope.is_none() && texts.insert(&file.text))
            .collect();
        let share = fair_share(general.iter().map(|file| file.text.len()).collect(), budget);
        let mut facts: Vec<_> =
            general.iter().map(|file| self.fact("Instructions", &file.path, &file.text, share)).collect();
        if !facts.is_empty() {
            facts.insert(0, Fact::new("About instructions", INSTRUCTIONS.trim()));
        }
        let skill_budget = MOST_SKILL_BYTES.min(budget / 3);
        let skills =
            self.commands().describe_skills(skill_budget, |skill| self.workspace.display(&skill.path));
        if !skills.is_empty() {
            let (kept, cut) = cut_to(&skills, skill_budget);
            if !cut.is_empty() {
                self.warn(format!(
                    "There is no room to tell the model of the last {} skills.",
                    cut.trim().lines().count()
                ));
            }
            facts.push(Fact::of_text("Skills".to_owned(), &format!("{SKILLS}{kept}")));
        }
        facts.extend(self.recall(reader, memory::MOST_BYTES.min(budget / 4)));
        Knowledge { model, budget, instructions, facts }
    }

    fn recall(&self, reader: &mut Reader, most_bytes: usize) -> Vec<Fact> {
        let files = Kind::ALL
            .into_iter()
            .flat_map(|kind| self.remembered(reader, kind).into_iter().map(move |file| (kind, file)));
        files
            .map(|(kind, (path, text))| {
                self.fact(&format!("Memory ({})", kind.name()), &path, &text, most_bytes)
            })
            .collect()
    }

    /// Each file of this kind that has something in it.
    pub fn remembered(&self, reader: &mut Reader, kind: Kind) -> Vec<(PathBuf, String)> {
        let memory = self.memory();
        let shared = memory.repository_file(kind).and_then(|file| {
            let origin = Origin::Project(file.ancestors().nth(2)?.to_owned());
            Some((file, origin))
        });
        let files = [(memory.own_file(kind), Origin::User)].into_iter().chain(shared);
        let read = files.filter_map(|(path, origin)| reader.text(&path, &origin));
        read.map(|file| (file.path, without_comments(&file.text)))
            .filter(|(_, text)| !text.is_empty())
            .collect()
    }

    fn fact(&self, what: &str, path: &Path, text: &str, most_bytes: usize) -> Fact {
        let name = self.workspace.display(path);
        let (kept, cut) = cut_to(text, most_bytes);
        if cut.is_empty() {
            return Fact::of_text(format!("{what} in {name}"), text);
        }
        self.warn(format!(
            "{name} is too long: the model is given the first {} of its {} bytes.",
            kept.len(),
            text.len()
        ));
        Fact::of_text(
            format!("{what} in {name}"),
            &format!("{kept}\n[Cut here. Read the file if you need the rest.]"),
        )
    }
}

impl Agent {
    /// Reads what has not been read yet, and waits for git unless the repository is huge.
    pub async fn study_project(&self) {
        let (project, model) = (&self.services.project, self.model.name());
        if project.knowledge.lock().as_ref().is_none_or(|known| known.model != model) {
            let budget = self.window().threshold.min(MOST_INSTRUCTION_BYTES) as usize;
            let knowledge =
                self.read_asking(move |project, reader| project.gather(reader, model, budget)).await;
            *project.knowledge.lock() = Some(knowledge);
        }
        let git = project.git.lock().clone();
        if let Some(mut git) = git {
            self.turn.cancel.run_until_cancelled(git.wait()).await;
        }
    }

    /// The instructions for these files and folders that the conversation does not hold, as it has not come
    /// across them or has been compacted since. Where room is short, those for the first paths win.
    pub async fn instructions_for(&self, paths: &[PathBuf]) -> Vec<String> {
        self.search_around(paths).await;
        let (project, state) = (&self.services.project, self.conversation.state());
        let knowledge = project.knowledge.lock();
        let Some(Knowledge { instructions, budget, .. }) = &*knowledge else { return Vec::new() };
        let general = instructions.found.iter().filter(|file| file.scope.is_none());
        let mut texts: HashSet<_> = general.map(|file| &file.text).collect();
        let holds_for =
            |file: &Instruction, path| file.scope.as_ref().is_some_and(|scope| scope.covers(path));
        let relevant =
            paths.iter().flat_map(|path| instructions.found.iter().filter(move |file| holds_for(file, path)));

        let (mut room, mut untold) = (*budget, Vec::new());
        for file in relevant.filter(|file| texts.insert(&file.text)) {
            let Fact { name, value } = project.fact("Instructions", &file.path, &file.text, budget / 2);
            let Some(left) = room.checked_sub(value.len()) else { continue };
            room = left;
            if !state.messages.iter().any(|message| says(message, &value)) {
                untold.push(format!("For the files you are working on, follow these too.\n{name}: {value}"));
            }
        }
        untold
    }

    async fn search_around(&self, paths: &[PathBuf]) {
        let project = &self.services.project;
        let around = paths.iter().flat_map(|path| path.ancestors());
        let folders: BTreeSet<&Path> = around.filter(|folder| project.workspace.contains(folder)).collect();
        let unsearched = project.knowledge.lock().as_ref().and_then(|Knowledge { instructions, .. }| {
            let is_new = |folder: &&Path| !instructions.has_searched(folder) && folder.is_dir();
            let new: Vec<_> = folders.into_iter().filter(is_new).map(Path::to_owned).collect();
            (!new.is_empty()).then(|| (instructions.clone(), new))
        });
        let Some((mut instructions, folders)) = unsearched else { return };
        let search = move |_: &Project, reader: &mut Reader| {
            folders.iter().for_each(|folder| instructions.search(reader, folder));
            instructions
        };
        let instructions = self.read_asking(search).await;
        if let Some(knowledge) = &mut *project.knowledge.lock() {
            knowledge.instructions = instructions;
        }
    }
}

fn says(message: &Message, text: &str) -> bool {
    let Message::User(content) = message else { return false };
    content.iter().filter_map(Content::as_text).any(|said| said.contains(text))
}

/// The most that each text may take for all to fit in `budget`. Short ones leave their share to long ones.
fn fair_share(mut lengths: Vec<usize>, mut budget: usize) -> usize {
    lengths.sort_unstable();
    for (index, length) in lengths.iter().enumerate() {
        let share = budget / (lengths.len() - index);
        if *length > share {
            return share;
        }
        budget -= length;
    }
    usize::MAX
}

/// What fits and what does not, parted at the end of a line if there is one.
fn cut_to(text: &str, most_bytes: usize) -> (&str, &str) {
    if text.len() <= most_bytes {
        return (text, "");
    }
    let end = text.floor_char_boundary(most_bytes);
    text.split_at(text[..end].rfind('\n').filter(|line_end| *line_end > end / 2).unwrap_or(end))
}
