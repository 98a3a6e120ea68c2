//! The loop: waits for a key, a signal or an event, and decides when to draw. At rest it sets no timer.

use std::collections::VecDeque;
use std::io;
use std::time::Duration;

use lathe_protocol::{Command, Event, Level, Prompt};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender};
use tokio::time::{Instant, sleep_until};

use crate::app::{App, Effect};
use crate::input::Composer;
use crate::session::Session;
use crate::status::SPINNER_STEP;
use crate::terminal::{self, Frame, Input, Key, Keyboard, RawMode, Screen, Signal, Signals, Size};
use crate::{Options, outside};

/// Events are drawn together at this interval. A key is drawn at once.
const FRAME: Duration = Duration::from_millis(40);
/// During a drag, tmux reports the size up to 250 ms after it changed. A frame drawn for the wrong size
/// would leave scraps behind, so events wait until the size has held still.
const RESIZE_QUIET: Duration = Duration::from_millis(300);
/// Someone who has not typed for this long is taken to be looking elsewhere.
const ATTENTION_SPAN: Duration = Duration::from_secs(10);

pub async fn run(
    options: Options,
    screen: Screen,
    commands: UnboundedSender<Command>,
    events: UnboundedReceiver<Event>,
) -> io::Result<()> {
    let session = Session::new(commands, &options.workspace, screen.size().width());
    let now = Instant::now();
    let mut terminal = Interactive {
        app: App::new(session, Composer::new(&options)),
        signals: Signals::listen()?,
        keyboard: Keyboard::open()?,
        mode: RawMode::enter()?,
        inbox: Inbox { events, pieces: VecDeque::new() },
        options,
        screen,
        due: Some(now),
        not_before: now,
        last_input: now,
        focused: true,
        leaving: false,
    };
    let outcome = terminal.run().await;
    // Reading or drawing fails when the terminal has closed, and then there is nobody left to tell.
    if terminal.leave().await.is_ok() { outcome } else { Ok(()) }
}

struct Interactive {
    app: App,
    options: Options,
    screen: Screen,
    mode: RawMode,
    keyboard: Keyboard,
    signals: Signals,
    inbox: Inbox,
    /// When to draw next. `None` at rest.
    due: Option<Instant>,
    /// Events are not drawn before this.
    not_before: Instant,
    last_input: Instant,
    focused: bool,
    leaving: bool,
}

impl Interactive {
    async fn run(&mut self) -> io::Result<()> {
        if let Some(prompt) = self.options.first_prompt.take() {
            let effect = self.app.submit(prompt.as_str().into());
            self.perform(effect).await?;
        }
        while !self.leaving {
            if self.due.is_some_and(|due| due <= Instant::now()) {
                self.draw().await?;
                continue;
            }
            let composer = &mut self.app.composer;
            tokio::select! {
                biased;
                signal = self.signals.next() => self.signal(signal).await?,
                inputs = self.keyboard.next() => self.inputs(inputs?).await?,
                () = composer.completion.found(&mut composer.editor) => self.due = Some(Instant::now()),
                event = self.inbox.next() => {
                    let effect = event.map_or(Some(Effect::Leave), |event| self.app.event(event));
                    self.due = Some(self.due.map_or(self.not_before, |due| due.min(self.not_before)));
                    self.perform(effect).await?;
                }
                () = sleep_until(self.due.unwrap_or(self.not_before)), if self.due.is_some() => {}
            }
        }
        Ok(())
    }

    async fn draw(&mut self) -> io::Result<()> {
        if !self.mode.is_active() {
            self.take_terminal()?;
        }
        // What was typed before this frame shows cannot be a reply to it.
        if let Some(inputs) = self.keyboard.read()? {
            self.inputs(inputs).await?;
        }
        if self.notice_resize() || self.leaving {
            return Ok(());
        }
        let frame = self.app.frame(self.screen.size());
        terminal::write(&self.screen.draw(self.app.session.transcript.page.take(), frame))?;
        let now = Instant::now();
        self.not_before = now + FRAME;
        self.due = self.app.is_animated().then_some(now + SPINNER_STEP);
        Ok(())
    }

    fn notice_resize(&mut self) -> bool {
        let size = Size::current();
        let resized = size != self.screen.size();
        if resized {
            self.screen.resize(size);
            self.app.session.transcript.page.width = size.width();
            self.not_before = Instant::now() + RESIZE_QUIET;
            self.due = Some(self.not_before);
        }
        resized
    }

    async fn signal(&mut self, signal: Signal) -> io::Result<()> {
        match signal {
            Signal::Leave => self.leaving = true,
            Signal::Interrupt => self.inputs(vec![Input::Key(Key::Ctrl('c'))]).await?,
            Signal::Resized => drop(self.notice_resize()),
            Signal::Continued => self.mode.resume()?,
        }
        Ok(())
    }

    async fn inputs(&mut self, inputs: Vec<Input>) -> io::Result<()> {
        for input in inputs {
            match input {
                _ if self.leaving => break,
                Input::Focus(focused) => {
                    self.focused = focused;
                    continue;
                }
                Input::Paste(text) => self.app.paste(&text),
                Input::Key(key) => {
                    let effect = self.app.key(key);
                    self.perform(effect).await?;
                }
            }
            self.last_input = Instant::now();
            self.due = Some(self.last_input);
        }
        Ok(())
    }

    async fn perform(&mut self, effect: Option<Effect>) -> io::Result<()> {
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
            None => self.app.remark("no image on the clipboard (on Linux this needs wl-paste or xclip)"),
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

    /// Prints what is finished, takes the live rows away and restores the terminal's modes.
    fn release_terminal(&mut self) -> io::Result<()> {
        self.notice_resize();
        let written =
            terminal::write(&self.screen.draw(self.app.session.transcript.page.take(), Frame::default()));
        self.mode.pause();
        written
    }

    fn take_terminal(&mut self) -> io::Result<()> {
        self.screen.forget();
        self.mode.resume()
    }

    /// Waits for the agent to save its turn, unless a signal says not to.
    async fn leave(&mut self) -> io::Result<()> {
        self.app.session.hang_up();
        let is_open = self.release_terminal().is_ok();
        loop {
            tokio::select! {
                event = self.inbox.next() => match event {
                    Some(event) => drop(self.app.session.handle(event)),
                    None => break,
                },
                signal = self.signals.next(), if is_open => if signal == Signal::Interrupt { break },
            }
        }
        terminal::write(&self.screen.lines(&self.app.session.farewell()))
    }
}

/// The agent's events. A long text comes out in pieces, so that keys are served while it is rendered.
struct Inbox {
    events: UnboundedReceiver<Event>,
    pieces: VecDeque<Event>,
}

impl Inbox {
    const PIECE_BYTES: usize = 1_000;

    /// Nothing is lost if it is cancelled.
    async fn next(&mut self) -> Option<Event> {
        if self.pieces.is_empty() {
            match self.events.recv().await? {
                Event::Text { text } if text.len() > Self::PIECE_BYTES => {
                    let mut rest = text.as_str();
                    while !rest.is_empty() {
                        let (piece, later) = rest.split_at(rest.ceil_char_boundary(Self::PIECE_BYTES));
                        self.pieces.push_back(Event::Text { text: piece.to_owned() });
                        rest = later;
                    }
                }
                event => return Some(event),
            }
        }
        tokio::task::yield_now().await;
        self.pieces.pop_front()
    }
}
