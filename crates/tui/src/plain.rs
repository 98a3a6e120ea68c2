//! The session as plain lines, for a terminal that cannot move its cursor. The terminal edits the input.

use std::io::{self, BufRead, IsTerminal, Read};

use lathe_protocol::{Answer, Command, Event, Level, Menu};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

use crate::session::{Request, Session};
use crate::terminal::{self, NoEcho, Signal, Signals, Size};
use crate::text::Line;
use crate::transcript::Block;
use crate::{MOST_TEXT_BYTES, Options, outside, status};

/// How long the agent has to be silent before the prompt is shown.
const LULL: std::time::Duration = std::time::Duration::from_millis(50);
/// Each line is a prompt, so a program that never stops writing must not be followed.
const MOST_LINES: usize = 10_000;

pub async fn run(
    options: Options,
    commands: UnboundedSender<Command>,
    mut events: UnboundedReceiver<Event>,
) -> io::Result<()> {
    let session = Session::new(commands, &options, Size::current().width());
    let is_piped = !io::stdin().is_terminal();
    let mut plain = Plain {
        session,
        options,
        is_piped,
        menu: None,
        asked: None,
        prompting: false,
        hidden: None,
        leaving: false,
    };
    let outcome = plain.run(&mut events).await;
    plain.session.hang_up();
    while let Some(event) = events.recv().await {
        plain.session.handle(event);
    }
    let farewell = plain.session.farewell();
    outcome.and(plain.print(&farewell))
}

struct Plain {
    session: Session,
    options: Options,
    /// Piped lines may be anyone's, such as a log's. They are only prompts: never commands or answers.
    is_piped: bool,
    /// The menu that a number picks from.
    menu: Option<Menu>,
    /// The question whose choices have been printed. Only it can be answered.
    asked: Option<u64>,
    /// Whether the cursor stands after a prompt.
    prompting: bool,
    /// Held while a secret is typed.
    hidden: Option<NoEcho>,
    leaving: bool,
}

impl Plain {
    async fn run(&mut self, events: &mut UnboundedReceiver<Event>) -> io::Result<()> {
        let mut signals = Signals::listen()?;
        let (mut lines, mut has_input) = (read_lines()?, true);
        if let Some(prompt) = self.options.first_prompt.take() {
            let request = self.session.submit(prompt.as_str().into());
            self.grant(request).await;
        }
        while !self.leaving {
            let finished = self.session.transcript.page.finished.take_all();
            self.print(&finished)?;
            let awaits_user = self.session.question().is_some() || !self.session.is_busy();
            let request = tokio::select! {
                biased;
                signal = signals.next() => self.signal(signal),
                line = lines.recv(), if has_input => match line {
                    Some(line) => self.line(&line?),
                    None => {
                        has_input = false;
                        self.session.send(Command::EndWhenIdle);
                        None
                    }
                },
                event = events.recv() => event.map_or(Some(Request::Leave), |event| self.session.handle(event)),
                () = tokio::time::sleep(LULL), if awaits_user && !self.prompting && has_input => {
                    self.prompt()?;
                    None
                }
            };
            self.grant(request).await;
            while (self.is_piped || !has_input) && self.session.question().is_some() {
                self.session.answer(Answer::No);
            }
        }
        Ok(())
    }

    fn signal(&mut self, signal: Signal) -> Option<Request> {
        match signal {
            Signal::Interrupt if self.session.is_busy() => self.session.interrupt(),
            Signal::Interrupt | Signal::Leave => return Some(Request::Leave),
            Signal::Resized | Signal::Continued => {
                self.session.transcript.page.width = Size::current().width()
            }
        }
        None
    }

    fn line(&mut self, line: &str) -> Option<Request> {
        let line = line.trim_start_matches('\u{feff}').trim_end();
        self.hidden = None;
        let was_prompted = std::mem::take(&mut self.prompting);
        let picked = self.menu.take().zip(line.parse::<usize>().ok());
        let picked = picked.and_then(|(menu, number)| menu.items.into_iter().nth(number.checked_sub(1)?));
        let line = picked.as_ref().map_or(line, |item| &item.command);
        if line.is_empty() {
            return None;
        }
        if self.is_piped {
            self.session.prompt(line.into());
            return None;
        }
        if self.session.hides(line)
            || self.session.question().is_some_and(|question| Some(question.id) == self.asked)
        {
            return self.session.reply(line);
        }
        if was_prompted {
            self.session.mark_echoed(line);
        }
        self.session.submit(line.into())
    }

    async fn grant(&mut self, request: Option<Request>) {
        let transcript = &mut self.session.transcript;
        match request {
            None | Some(Request::Notify(_)) => {}
            Some(Request::Leave) => self.leaving = true,
            Some(Request::Edit(prompt)) => {
                transcript.notice(Level::Info, &format!("Handed back: {}", prompt.text))
            }
            Some(Request::EditFile(path)) => {
                transcript.notice(Level::Info, &format!("Open it in your editor: {}", path.display()))
            }
            Some(Request::Copy(text)) => {
                let copied = outside::copy(self.options.clipboard.copy, &text).await;
                transcript.notice(
                    Level::Info,
                    if copied { "Copied the last answer." } else { "There is no clipboard here." },
                );
            }
            Some(Request::Pick(menu)) => {
                transcript.page.begin(Block::Other);
                transcript.page.print([Line::plain(&format!("{} (type a number)", menu.title))]);
                for (item, number) in menu.items.iter().zip(1..) {
                    transcript.page.print([Line::plain(
                        format!("{number:>3}  {}  {}", item.label, item.hint).trim_end(),
                    )]);
                    transcript
                        .page
                        .print(item.preview.lines().map(|line| Line::plain(&format!("     {line}"))));
                }
                self.menu = Some(menu);
            }
        }
    }

    fn prompt(&mut self) -> io::Result<()> {
        let width = self.session.transcript.page.width;
        let mut lines = vec![Line::default()];
        match self.session.question() {
            Some(_) => lines.extend(self.session.choices("", width)),
            None => lines.extend(self.session.status.iter().map(|status| status::line(status, "", width))),
        }
        self.asked = self.session.question().map(|question| question.id);
        self.print(&lines)?;
        self.prompting = true;
        self.hidden = None;
        // The terminal keeps a line to itself until Enter, so its content cannot decide these two.
        self.hidden = self.session.hides("").then(NoEcho::begin).flatten();
        self.session.send(Command::Typing);
        terminal::write("> ")
    }

    fn print(&mut self, lines: &[Line]) -> io::Result<()> {
        let leaves_prompt = !lines.is_empty() && std::mem::take(&mut self.prompting);
        let text: String = lines.iter().map(|line| format!("{line}\n")).collect();
        terminal::write(&if leaves_prompt { format!("\n{text}") } else { text })
    }
}

/// On a plain thread, because a read cannot be cancelled and the runtime would wait for it at exit.
fn read_lines() -> io::Result<UnboundedReceiver<io::Result<String>>> {
    let (sender, receiver) = unbounded_channel();
    std::thread::Builder::new().spawn(move || {
        let mut input = io::stdin().lock().take(MOST_TEXT_BYTES as u64 + 1);
        for count in 1.. {
            let mut line = Vec::new();
            let Ok(1..) = input.read_until(b'\n', &mut line) else { return };
            if count > MOST_LINES || input.limit() == 0 {
                let cause = "the input is over 10 MiB or 10,000 lines. To send a file as one prompt, use -p";
                return drop(sender.send(Err(io::Error::other(cause))));
            }
            let _ = sender.send(Ok(String::from_utf8_lossy(&line).into_owned()));
        }
    })?;
    Ok(receiver)
}
