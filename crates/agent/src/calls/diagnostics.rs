//! Shows each edit to the language servers, and adds what they have found to the next result.

use async_trait::async_trait;
use lathe_protocol::{Level, words};
use lathe_tools::lsp::Diagnostics;
use lathe_tools::{Context, Output};

use super::{Call, CallHook, Runner};

#[async_trait]
impl CallHook for Diagnostics {
    async fn before(&self, call: &Call, _: &Context) {
        for path in call.written_files() {
            self.before_edit(path).await;
        }
    }

    async fn after(&self, call: &Call, output: &mut Output, runner: &Runner) {
        let (services, edited) = (&runner.services, Vec::from_iter(call.written_files()));
        for path in &edited {
            self.after_edit(path).await;
        }
        if !output.failed {
            runner.context.cancel.run_until_cancelled(self.settle(&edited)).await;
        }
        self.take_failures().into_iter().for_each(|failure| services.front.notice(Level::Warning, failure));
        let news = self.take_news(|path| services.remit.iter().all(|remit| remit.claim.covers(path))).await;
        if let Some((count, text)) = news {
            output.add_note(&text);
            output.summary += &format!(", {}", words::count(count, "new error"));
        }
    }
}
