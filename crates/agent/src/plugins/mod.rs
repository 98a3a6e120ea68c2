//! The small policies that take part in a turn: they keep it from running away or getting stuck.

mod check;
mod check_suite;
mod ending;
mod failed_edit;
mod fallback;
mod full_window;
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

use crate::agent::Plugin;
use crate::context::briefing::{KeepBriefed, LocalInstructions};
use crate::context::mcp::TellOfServers;

/// What readies the conversation of any agent, lead or worker, for its next request. The order matters:
/// the window is learned before the prompt is sized, and what compaction may remove is added after it.
pub fn upkeep() -> Vec<Box<dyn Plugin>> {
    vec![
        Box::new(repetition::Repetition::default()),
        Box::new(self_hosted::SelfHosted),
        Box::new(KeepBriefed::default()),
        Box::new(full_window::FullWindow::default()),
        Box::new(TellOfServers),
        Box::new(LocalInstructions),
    ]
}
