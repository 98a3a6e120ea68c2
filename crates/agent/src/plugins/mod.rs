//! The small policies that keep a turn from running away or getting stuck.

mod check;
mod check_suite;
mod ending;
mod failed_edit;
mod fallback;
mod limits;
mod repair;
mod repetition;
mod self_hosted;

pub use check::Check;
pub use ending::Ending;
pub use failed_edit::FailedEdit;
pub use fallback::Fallback;
pub use limits::{Budget, Limits};
pub use repair::Repair;
pub use repetition::{News, Novelty, Repetition};
pub use self_hosted::SelfHosted;
