//! Sends one scripted reply, with its pauses and breaks.

use std::io;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::sleep;
use std::time::Duration;

use super::http::Connection;
use super::outline::{Beat, Outline};
use super::reply::{Break, Reply, Step, Whole};
use super::{Request, wire};
use crate::Gate;
use crate::wait::POLL;

const PING_EVERY: Duration = Duration::from_millis(20);

pub(super) struct Player<'a> {
    pub connection: &'a mut Connection,
    pub request: &'a Request,
    pub stopped: &'a AtomicBool,
}

impl Player<'_> {
    /// An error means that the connection is to be dropped.
    pub(super) fn play(&mut self, reply: &Reply) -> io::Result<()> {
        if let Some(Step::Break(Break::Hold(gate))) = reply.steps.first() {
            self.wait_at(gate)?;
        }
        match &reply.whole {
            Some(Whole::Error { status, message }) => {
                let body = wire::error_body(self.request.api, *status, message).to_string();
                self.connection.send_whole(*status, &reply.headers, &body)
            }
            Some(Whole::Raw { status, body }) => self.connection.send_whole(*status, &reply.headers, body),
            None => self.stream(reply),
        }
    }

    fn stream(&mut self, reply: &Reply) -> io::Result<()> {
        self.connection.begin_stream(&reply.headers)?;
        let outline = Outline::new(self.request, reply);
        let mut sent = 0;
        for beat in &outline.beats {
            for event in wire::events(&outline, beat) {
                for (_, pause) in reply.counted.iter().filter(|(after, _)| *after == sent) {
                    self.take_break(pause)?;
                }
                if !reply.pace.is_zero() {
                    self.connection.flush()?;
                    sleep(reply.pace);
                }
                self.connection.send_chunk(&event)?;
                sent += 1;
            }
            match beat {
                Beat::Break(Break::Error(_)) => break,
                Beat::Break(pause) => self.take_break(pause)?,
                _ => {}
            }
        }
        self.connection.send_chunk("")?;
        self.connection.flush()
    }

    fn take_break(&mut self, pause: &Break) -> io::Result<()> {
        self.connection.flush()?;
        match pause {
            Break::Hold(gate) => self.wait_at(gate),
            Break::Cut | Break::Error(_) => Err(io::ErrorKind::ConnectionAborted.into()),
            Break::Stall => loop {
                self.rest(PING_EVERY)?;
                self.connection.send_chunk(&wire::ping(self.request.api))?;
                self.connection.flush()?;
            },
        }
    }

    fn wait_at(&self, gate: &Gate) -> io::Result<()> {
        while !gate.try_pass() {
            self.rest(POLL)?;
        }
        Ok(())
    }

    fn rest(&self, time: Duration) -> io::Result<()> {
        sleep(time);
        if self.stopped.load(Ordering::SeqCst) { Err(io::ErrorKind::Interrupted.into()) } else { Ok(()) }
    }
}
