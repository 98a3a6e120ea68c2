//! The loop: waits for a key, a signal or an event, and decides when to draw. At rest it sets no timer.

mod effects;
mod inbox;

use std::io;
use std::time::Duration;

use lathe_protocol::{Command, Event, Level};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender};
use tokio::time::{Instant, sleep_until};

use self::inbox::Inbox;
use crate::Options;
use crate::app::{App, Effect};
use crate::input::Composer;
use crate::session::Session;
use crate::status::SPINNER_STEP;
use crate::terminal::{self, Frame, Input, Key, Keyboard, RawMode, Screen, Signal, Signals, Size};

/// Events are drawn together at this interval. A key is drawn at once.
const FRAME: Duration = Duration::from_millis(40);
/// The pause between the frames of a long print, in which the agent and the keyboard are served.
const BREATH: Duration = Duration::from_millis(1);
/// During a drag, tmux reports the size up to 250 ms after it changed. A frame drawn for the wrong size
/// would leave scraps behind, so events wait until the size has held still.
const RESIZE_QUIET: Duration = Duration::from_millis(300);
/// The runtime hears of a key only when it gets control, so a flood of events gives way after this long.
const TIME_SLICE: Duration = Duration::from_millis(2);

pub async fn run(
    options: Options,
    screen: Screen,
    commands: UnboundedSender<Command>,
    events: UnboundedReceiver<Event>,
) -> io::Result<()> {
    let session = Session::new(commands, &options, screen.size().width());
    let now = Instant::now();
    let mut terminal = Interactive {
        app: App::new(session, Composer::new(&options)),
        signals: Signals::listen()?,
        keyboard: Keyboard::open()?,
        mode: RawMode::enter()?,
        inbox: Inbox::new(events),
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
        let typed = self.keyboard.typed_ahead()?;
        self.inputs(typed).await?;
        let mut busy = Duration::ZERO;
        while !self.leaving {
            if busy >= TIME_SLICE {
                busy = Duration::ZERO;
                tokio::task::yield_now().await;
            }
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
                    let started = Instant::now();
                    let is_awaited = matches!(event, Some(Event::TurnEnded(_) | Event::Question(_)));
                    let due = if is_awaited { self.not_before - FRAME } else { self.not_before };
                    let effect = event.map_or(Some(Effect::Leave), |event| self.app.event(event));
                    busy += started.elapsed();
                    self.due = Some(self.due.map_or(due, |earlier| earlier.min(due)));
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
        let finished = self.app.session.transcript.page.finished.take_some();
        let frame = self.app.frame(self.screen.size());
        terminal::write(&self.screen.draw(finished, frame))?;
        let (is_busy, is_animated) = (self.app.session.is_busy(), self.app.is_animated());
        let (backlog, now) = (&mut self.app.session.transcript.page.finished, Instant::now());
        if !is_busy {
            backlog.rest();
        }
        // What a key brings about, such as the end of a turn, is not kept waiting for a whole frame.
        self.not_before = now + if now < self.last_input + FRAME { FRAME / 8 } else { FRAME };
        self.due =
            if backlog.is_empty() { is_animated.then_some(now + SPINNER_STEP) } else { Some(now + BREATH) };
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
                Input::TooLong => self.app.session.transcript.notice(
                    Level::Warning,
                    "That paste is over 10 MiB and was left out. Save it to a file, and name that in the prompt.",
                ),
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

    /// Prints what is finished, takes the live rows away and restores the terminal's modes.
    fn release_terminal(&mut self) -> io::Result<()> {
        self.notice_resize();
        let finished = self.app.session.transcript.page.finished.take_all();
        let written = terminal::write(&self.screen.draw(finished, Frame::default()));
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
