//! What Write, Edit and apply_patch share: a plan that can be shown, and then carried out.

use std::fmt::Write;
use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;
use lathe_protocol::{Detail, FileDiff};
use lathe_workspace::{FileError, Plan, Workspace};

use super::blocking;
use crate::{Action, Context, Effect, Output, ToolError};

type Steps = dyn Fn(&mut Plan, &Workspace) -> Result<(), FileError> + Send + Sync;

pub(super) struct Changing {
    workspace: Arc<Workspace>,
    paths: Vec<PathBuf>,
    steps: Arc<Steps>,
    /// What the user was shown is what is written.
    previewed: Option<(Plan, Vec<FileDiff>)>,
}

impl Changing {
    pub fn action(
        workspace: &Arc<Workspace>,
        paths: Vec<PathBuf>,
        steps: impl Fn(&mut Plan, &Workspace) -> Result<(), FileError> + Send + Sync + 'static,
    ) -> Box<dyn Action> {
        Box::new(Self { workspace: workspace.clone(), paths, steps: Arc::new(steps), previewed: None })
    }
}

fn plan(workspace: &Workspace, steps: &Steps) -> Result<Plan, FileError> {
    let mut plan = Plan::default();
    steps(&mut plan, workspace)?;
    Ok(plan)
}

#[async_trait]
impl Action for Changing {
    fn subject(&self) -> String {
        self.paths.iter().map(|path| self.workspace.display(path)).collect::<Vec<_>>().join(", ")
    }

    fn effects(&self) -> Vec<Effect> {
        self.paths.iter().cloned().map(Effect::Write).collect()
    }

    async fn preview(&mut self) -> Result<Option<Detail>, ToolError> {
        let (workspace, steps) = (self.workspace.clone(), self.steps.clone());
        let (diffs, plan) = blocking(move || {
            let plan = plan(&workspace, &*steps)?;
            Ok((plan.diffs(&workspace), plan))
        })
        .await?;
        self.previewed = Some((plan, diffs.clone()));
        Ok(Some(Detail::Diffs(diffs)))
    }

    async fn run(self: Box<Self>, _: Context) -> Result<Output, ToolError> {
        let Self { workspace, steps, previewed, .. } = *self;
        blocking(move || {
            let (previewed, diffs) = previewed.unzip();
            let plan = workspace.commit(|| previewed.map_or_else(|| plan(&workspace, &*steps), Ok))?;
            Ok(report(&plan, diffs.unwrap_or_else(|| plan.diffs(&workspace))))
        })
        .await
    }
}

fn report(plan: &Plan, diffs: Vec<FileDiff>) -> Output {
    let mut text = String::new();
    for (change, diff) in plan.changes.iter().zip(&diffs) {
        let verb = match (&change.before, &change.after) {
            (before, after) if before == after => "Nothing to change in",
            (None, _) => "Created",
            (_, None) => "Deleted",
            _ => "Changed",
        };
        let _ = writeln!(text, "{verb} {} (+{} -{}).", diff.path, diff.added, diff.removed);
        text.extend(change.notes.iter().flat_map(|note| [note, "\n"]));
        if change.is_stale() {
            text.push_str("The file had changed since you read it, and those changes were kept.\n");
        }
    }
    let (added, removed) =
        diffs.iter().fold((0, 0), |(added, removed), diff| (added + diff.added, removed + diff.removed));
    Output { diffs, ..Output::text(text.trim_end(), format!("+{added} -{removed}")) }
}
