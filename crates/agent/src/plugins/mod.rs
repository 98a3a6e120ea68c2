//! The small policies that keep a turn from running away or getting stuck.

mod check;
mod check_suite;
mod ending;
mod failed_edit;
mod fallback;
mod limits;
mod planning;
mod repair;
mod repetition;
mod self_hosted;

pub use check::Check;
pub use ending::Ending;
pub use failed_edit::FailedEdit;
pub use fallback::Fallback;
pub use limits::{Budget, Limits};
pub use planning::Planning;
pub use repair::Repair;
pub use repetition::{News, Novelty};

use crate::agent::Plugin;
use crate::context::Compaction;
use crate::context::briefing::{KeepBriefed, LocalInstructions};
use crate::context::mcp::TellOfServers;

/// What readies the conversation of any agent, lead or worker, for its next request. The order matters:
/// the window is learned before the prompt is sized, and what compaction may remove is added after it.
pub fn upkeep() -> Vec<Box<dyn Plugin>> {
    vec![
        Box::new(repetition::Repetition::default()),
        Box::new(self_hosted::SelfHosted),
        Box::new(KeepBriefed),
        Box::new(Compaction::default()),
        Box::new(TellOfServers),
        Box::new(LocalInstructions),
    ]
}
