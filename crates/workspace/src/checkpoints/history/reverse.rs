//! Taking the agent's steps out of one file's history while keeping everyone else's.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use similar::TextMerge;

use super::record::{Line, Record};
use super::state::{Content, State};
use crate::atomic;
use crate::text::Text;

pub(super) struct Step<'a> {
    pub before: &'a State,
    pub after: &'a State,
}

/// The steps at each absolute path, oldest first. Steps with no change by others between them count as one.
pub(super) fn steps_by_path<'a>(root: &Path, records: &'a [Record]) -> BTreeMap<PathBuf, Vec<Step<'a>>> {
    let mut paths: BTreeMap<PathBuf, Vec<Step>> = BTreeMap::new();
    for line in records.iter().flat_map(|record| &record.lines) {
        let Line::Change { path, before, after } = line else { continue };
        // A command can see another lathe's write half done, which no undo should bring back.
        if atomic::is_passing_copy(path.as_ref()) {
            continue;
        }
        let steps = paths.entry(root.join(path)).or_default();
        match steps.last_mut() {
            Some(last) if last.after == before => last.after = after,
            _ => steps.push(Step { before, after }),
        }
    }
    paths
}

/// How cleanly a path went back, from best to worst.
#[derive(Debug, Clone, Copy, PartialEq, PartialOrd, Eq, Ord)]
pub(super) enum Outcome {
    Exact,
    Merged,
    Overwritten,
    /// It stopped at a step whose old content is not known.
    Unsaved,
    Conflict,
}

pub(super) struct Reversal {
    pub state: State,
    pub outcome: Outcome,
}

impl Reversal {
    /// What becomes of `now` without `steps`.
    pub fn of(steps: &[Step], now: State, force: bool) -> io::Result<Self> {
        let mut reversal = Self { state: now, outcome: Outcome::Exact };
        for step in steps.iter().rev() {
            let (outcome, state) = match reverse(step, &reversal.state)? {
                Err(Outcome::Conflict) if force => (Outcome::Overwritten, step.before.clone()),
                Err(outcome) => return Ok(Self { outcome, ..reversal }),
                Ok(reversed) => reversed,
            };
            reversal = Self { state, outcome: outcome.max(reversal.outcome) };
        }
        Ok(reversal)
    }

    pub fn is_complete(&self) -> bool {
        self.outcome < Outcome::Unsaved
    }
}

fn reverse(&Step { before, after }: &Step, now: &State) -> io::Result<Result<(Outcome, State), Outcome>> {
    use State::{Absent, File, Folder, Unsaved};
    let exactly = |state: &State| Ok((Outcome::Exact, state.clone()));
    Ok(match (before, after, now) {
        // What is there now must be saved before it is replaced, or redo could not mend a wrong guess.
        (Unsaved { .. }, ..) | (.., Unsaved { .. }) => Err(Outcome::Unsaved),
        _ if now == before || before == after => exactly(now),
        _ if now == after => exactly(before),
        (_, Unsaved { size }, File { content, .. }) if *size == content.length => exactly(before),
        (_, Unsaved { .. }, _) => Err(Outcome::Unsaved),
        (Folder { .. }, _, Folder { .. }) => exactly(now),
        (_, Folder { .. }, Folder { .. }) => exactly(before),
        (Folder { .. }, Folder { .. }, Absent) => exactly(now),
        (
            File { mode: old_mode, content: old },
            File { mode: new_mode, content: new },
            File { mode, content },
        ) => {
            let mode = if mode == new_mode { *old_mode } else { *mode };
            let merged = |outcome, content| (outcome, File { mode, content });
            match content {
                _ if content == new => Ok(merged(Outcome::Exact, old.clone())),
                _ if content == old || old == new => Ok(merged(Outcome::Merged, content.clone())),
                _ => merge(new, content, old)?
                    .map(|content| merged(Outcome::Merged, content))
                    .ok_or(Outcome::Conflict),
            }
        }
        // A new mode alone is no reason to keep a file that the agent made.
        (_, File { content: new, .. }, File { content, .. }) if content == new => exactly(before),
        _ => Err(Outcome::Conflict),
    })
}

/// `base` with the changes of both sides, unless they touch the same or adjacent lines.
fn merge(base: &Content, ours: &Content, theirs: &Content) -> io::Result<Option<Content>> {
    let [Ok(base), Ok(ours), Ok(theirs)] =
        [base.bytes()?, ours.bytes()?, theirs.bytes()?].map(|bytes| Text::decode(&bytes))
    else {
        return Ok(None);
    };
    let merge = TextMerge::from_lines(base.bytes.as_bytes(), ours.bytes.as_bytes(), theirs.bytes.as_bytes());
    if merge.is_conflicted() {
        return Ok(None);
    }
    let mut merged = Vec::new();
    merge.to_writer(&mut merged)?;
    Ok(Some(Content::in_memory(ours.encode(merged))))
}
