//! Stacks the parts' live rows into a frame.

use super::{App, Cue};
use crate::terminal::{Frame, Size};
use crate::text::{Line, Style};
use crate::{help, status};

/// A line of the editor, and the status line.
const PROMPT_ROWS: usize = 2;
/// In fewer rows a list is of little use.
const LEAST_ROOM: usize = 10;

impl App {
    /// Call after the waiting keys have been handled and the finished lines taken, just before the frame is shown.
    pub fn frame(&mut self, size: Size) -> Frame {
        let (width, height) = (size.width(), size.rows.saturating_sub(1).max(1));
        // Until then a question's diff has not been seen whole, and live rows would be out of order.
        let is_caught_up = self.session.transcript.page.finished.is_empty();
        if is_caught_up && self.composer.editor.is_empty() && self.overlay.is_none() {
            self.answering = self.session.question().map(|question| question.id);
        }
        let mut above = if is_caught_up { self.session.transcript.live(height) } else { Vec::new() };
        above.push(Line::default());
        above.extend(self.progress_rows(width, height));
        // A long list or draft scrolls sooner, so that the frame would still fit a narrower window.
        let mut room = height;
        loop {
            let mut focus = self.focus_frame(width, room);
            focus.rows.truncate(height.max(focus.cursor.0 + 1));
            let above = &above[above.len().saturating_sub(height.saturating_sub(focus.rows.len()))..];
            let frame = Frame {
                rows: above.iter().chain(&focus.rows).map(|row| row.clip(width)).collect(),
                cursor: (focus.cursor.0 + above.len(), focus.cursor.1),
            };
            let can_shrink = focus.rows.len() > PROMPT_ROWS && room > (height / 2).max(LEAST_ROOM);
            if !can_shrink || frame.rows.len() + frame.spill(size.columns) <= size.rows {
                return frame;
            }
            room -= 1;
        }
    }

    /// What has the keyboard, in about `height` rows.
    fn focus_frame(&self, width: usize, height: usize) -> Frame {
        match &self.overlay {
            Some((picker, _)) => picker.frame(width, height.saturating_sub(1)),
            None if self.session.asks_secret() => self.secret.frame(width),
            None => self.prompt_frame(width, height),
        }
    }

    /// Whether anything on screen moves by itself.
    pub fn is_animated(&self) -> bool {
        self.session.turn.is_some() && self.session.question().is_none()
    }

    /// What stands between the transcript and the editor: a question's choices, or the turn's progress.
    fn progress_rows(&self, width: usize, height: usize) -> Vec<Line> {
        let session = &self.session;
        match (session.question(), &session.turn) {
            (Some(_), _) if self.overlay.is_some() => Vec::new(),
            (Some(_), _) if self.is_answering() || session.asks_secret() => {
                let choices = session.choices(self.composer.editor.text(), width);
                around_chosen(choices, height.saturating_sub(PROMPT_ROWS))
            }
            (Some(_), _) if self.composer.editor.is_empty() => Vec::new(),
            (Some(_), _) => Line::new("Send or clear your draft to answer.", Style::MAGENTA).wrap(width),
            (None, Some(turn)) => {
                let spinner = turn.spinner(!session.transcript.tools.is_empty(), width);
                [
                    vec![spinner],
                    session.transcript.live_todos(),
                    session.waiting_rows(width),
                    vec![Line::default()],
                ]
                .concat()
            }
            (None, None) => Vec::new(),
        }
    }

    /// The editor, and below it a menu, the keys or the status line.
    fn prompt_frame(&self, width: usize, height: usize) -> Frame {
        let mut frame = self.composer.editor.frame(width, height.div_ceil(2));
        let room = height.saturating_sub(frame.rows.len() + 1);
        let status = self.session.status.as_ref();
        let cued = |cue| vec![status::cued(status, cue, width)];
        frame.rows.extend(match self.cue {
            _ if self.composer.completion.is_open() => self.composer.completion.rows(width, room),
            Some(Cue::Keys) => help::keys(width),
            Some(Cue::EscAgain) if self.composer.editor.is_empty() => cued("esc again to go back"),
            Some(Cue::EscAgain) => cued("esc again to clear"),
            Some(Cue::CtrlCAgain) => cued("ctrl+c again to leave"),
            Some(Cue::Remark(text)) => cued(text),
            None => status.iter().map(|status| status::line(status, self.hint(), width)).collect(),
        });
        frame
    }

    fn hint(&self) -> &'static str {
        let (session, editor) = (&self.session, &self.composer.editor);
        match session.turn {
            _ if editor.is_after_paste_chip() => "tab opens the paste",
            _ if editor.text().starts_with('!') && !self.is_answering() => "enter runs it",
            Some(_) if session.question().is_some() => "esc stops",
            Some(_) if !editor.is_empty() => "esc stops  enter steers",
            Some(_) if session.transcript.is_running_command() => "esc stops  ctrl+b backgrounds",
            Some(_) => "esc stops",
            None if editor.is_empty() && session.question().is_none() => "? keys  / commands  @ files",
            None => "",
        }
    }
}

/// At most `height` rows of a question's choices. Choosing another brings it into view.
fn around_chosen(mut rows: Vec<Line>, height: usize) -> Vec<Line> {
    if rows.len() > height {
        let chosen = rows.iter().position(|row| row.to_string().starts_with('›')).unwrap_or_default();
        let count = height.saturating_sub(1);
        rows.drain(..chosen.saturating_sub(count / 2).min(rows.len() - count));
        rows.truncate(count);
        rows.push(Line::dim("… more choices"));
    }
    rows
}
