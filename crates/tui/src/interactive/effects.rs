//! What takes the terminal itself or another program: suspending, editing, the clipboard, notifications.

use std::io;
use std::time::Duration;

use lathe_protocol::{Level, Prompt};

use super::Interactive;
use crate::app::Effect;
use crate::{outside, terminal};

/// Someone who has not typed for this long is taken to be looking elsewhere.
const ATTENTION_SPAN: Duration = Duration::from_secs(10);

impl Interactive {
    pub(super) async fn perform(&mut self, effect: Option<Effect>) -> io::Result<()> {
        match effect {
            None => {}
            Some(Effect::Leave) => self.leaving = true,
            Some(Effect::Repaint) => self.screen.repaint(),
            Some(Effect::Suspend) => {
                self.release_terminal()?;
                rustix::process::kill_current_process_group(rustix::process::Signal::TSTP)?;
                self.take_terminal()?;
            }
            Some(Effect::EditDraft) => self.edit_draft().await?,
            Some(Effect::EditFile(path)) => {
                let editor = self.options.editor.clone();
                self.lend_terminal(outside::edit_file(&editor, &path)).await?;
            }
            Some(Effect::PasteImage) => self.paste_image().await,
            Some(Effect::Copy(text)) => self.copy(&text).await?,
            Some(Effect::Notify(text)) if !self.focused || self.last_input.elapsed() >= ATTENTION_SPAN => {
                terminal::write(&format!("\x1b]9;{text}\x1b\\\x07"))?;
            }
            Some(Effect::Notify(_)) => {}
        }
        Ok(())
    }

    async fn edit_draft(&mut self) -> io::Result<()> {
        let (draft, editor) = (self.app.composer.editor.prompt(), self.options.editor.clone());
        if let Some(text) = self.lend_terminal(outside::edit_text(&editor, &draft.text)).await? {
            self.app.composer.completion.close();
            self.app.composer.editor.set(Prompt { text, ..draft });
        }
        Ok(())
    }

    /// Lets the user's editor have the terminal. `None` if it failed, which is reported.
    async fn lend_terminal<T>(
        &mut self,
        editing: impl Future<Output = io::Result<T>>,
    ) -> io::Result<Option<T>> {
        self.release_terminal()?;
        let outcome = editing.await;
        self.signals.forget_interrupts()?;
        self.take_terminal()?;
        if let Err(error) = &outcome {
            self.app.session.transcript.notice(
                Level::Warning,
                &format!("The editor failed: {error}. Set EDITOR to choose another."),
            );
        }
        Ok(outcome.ok())
    }

    async fn paste_image(&mut self) {
        let Some(script) = self.options.clipboard.paste_image else {
            return self.app.remark("no desktop clipboard here: paste the image's path");
        };
        match outside::clipboard_image(script).await {
            Some(image) => self.app.composer.editor.attach(image),
            None => {
                self.app.remark("no image of up to 50 MB on the clipboard (Linux needs wl-paste or xclip)")
            }
        }
    }

    async fn copy(&mut self, text: &str) -> io::Result<()> {
        let outcome = if outside::copy(self.options.clipboard.copy, text).await {
            "Copied the last answer."
        } else {
            terminal::write(&outside::copy_sequence(text))?;
            "Asked the terminal to copy the last answer."
        };
        self.app.session.transcript.notice(Level::Info, outcome);
        Ok(())
    }
}
