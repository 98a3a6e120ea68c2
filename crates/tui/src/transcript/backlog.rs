//! Lines that wait to be printed. They leave a frame's worth at a time, so that keys are drawn in between.

use std::collections::VecDeque;
use std::sync::mpsc::RecvTimeoutError;
use std::time::{Duration, Instant};

use crate::highlight::Highlighter;
use crate::text::Line;

const LINES_PER_FRAME: usize = 400;
/// How long a frame waits for its code to be coloured.
const PATIENCE: Duration = Duration::from_millis(3);

#[derive(Default)]
pub struct Backlog {
    lines: VecDeque<Line>,
    /// Started at the first line of code.
    highlighter: Option<Highlighter>,
    /// The code among this many first lines is with the highlighter.
    handed_over: usize,
}

impl Backlog {
    pub fn extend(&mut self, lines: impl IntoIterator<Item = Line>) {
        self.lines.extend(lines);
    }

    pub fn is_empty(&self) -> bool {
        self.lines.is_empty()
    }

    /// The next lines, with their code coloured.
    pub fn take_some(&mut self) -> Vec<Line> {
        let next = self.lines.iter().take(LINES_PER_FRAME).skip(self.handed_over);
        for code in next.filter(|line| line.language.is_some()) {
            self.highlighter.get_or_insert_with(Highlighter::start).send(code.clone());
        }
        let count = self.lines.len().min(LINES_PER_FRAME);
        let ready = self.receive_colours(count);
        self.handed_over = count - ready;
        self.lines.drain(..ready).collect()
    }

    /// All the lines, without waiting for colours.
    pub fn take_all(&mut self) -> Vec<Line> {
        std::mem::take(self).lines.into()
    }

    /// Gives up on colouring a long backlog, which nobody wants to wait for.
    pub fn hurry(&mut self) {
        if self.lines.len() > LINES_PER_FRAME {
            self.lines.iter_mut().for_each(|line| line.language = None);
            (self.highlighter, self.handed_over) = (None, 0);
        }
    }

    /// Frees the grammars and the queue's room, once nothing waits.
    pub fn rest(&mut self) {
        if self.is_empty() {
            *self = Self::default();
        }
    }

    /// How many of the first `count` lines are ready.
    fn receive_colours(&mut self, count: usize) -> usize {
        let Some(highlighter) = &self.highlighter else { return count };
        let deadline = Instant::now() + PATIENCE;
        let lines = self.lines.iter_mut().take(count).enumerate();
        for (index, line) in lines.filter(|(_, line)| line.language.is_some()) {
            match highlighter.receive(deadline) {
                Ok(coloured) => *line = coloured,
                Err(RecvTimeoutError::Timeout) => return index,
                Err(RecvTimeoutError::Disconnected) => {}
            }
        }
        count
    }
}
