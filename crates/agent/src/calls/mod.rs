//! The calls of one reply, scheduled so that their results are those of running them in order.
//!
//! Read-only calls that need no approval run side by side, and start as soon as they arrive. Any other
//! call waits for the reply to end well and for every call before it, and then runs alone.

pub mod approval;
mod call;

use std::collections::VecDeque;

use lathe_protocol::{Reply, Stop, ToolCall, ToolResult};
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

pub use self::call::{Call, CallHook, Runner};
use crate::agent::Agent;
use crate::conversation::CallRecord;

const MOST_AT_ONCE: usize = 16;
const REPLY_CUT_SHORT: &str =
    "Not run, because your reply was cut short. Make the call again if you still need it.";

pub struct Calls {
    runner: Runner,
    turn_cancel: CancellationToken,
    arrived: usize,
    waiting: VecDeque<ToolCall>,
    /// The head of the queue, once prepared. The rest are not, as it may change what their paths mean.
    next: Option<Call>,
    running: VecDeque<Running>,
    /// Calls of a stream that broke, cancelled but perhaps not yet ended.
    discarded: Vec<Running>,
    ended_well: bool,
}

struct Running {
    id: String,
    task: JoinHandle<CallRecord>,
}

impl Calls {
    pub fn new(agent: &Agent) -> Self {
        Self {
            runner: Runner::new(agent),
            turn_cancel: agent.turn.cancel.clone(),
            arrived: 0,
            waiting: VecDeque::new(),
            next: None,
            running: VecDeque::new(),
            discarded: Vec::new(),
            ended_well: false,
        }
    }

    /// A call's arguments are complete, though the reply may not be.
    pub fn arrived(&mut self, call: &ToolCall) {
        self.arrived += 1;
        self.waiting.push_back(call.clone());
        self.start_harmless_calls();
    }

    /// The stream broke. Only read-only calls have started, so nothing is done twice.
    pub fn start_over(&mut self) {
        std::mem::replace(&mut self.runner.context.cancel, self.turn_cancel.child_token()).cancel();
        self.discarded.extend(self.running.drain(..));
        self.waiting.clear();
        self.next = None;
        self.arrived = 0;
    }

    /// There will be no reply.
    pub async fn abandon(mut self) {
        self.start_over();
        self.await_discarded().await;
    }

    pub async fn reply_ended(&mut self, reply: &Reply) {
        self.await_discarded().await;
        self.waiting.extend(reply.calls().skip(self.arrived).cloned());
        self.ended_well = reply.stop == Stop::Finished;
    }

    /// The result of each call in turn, also after an interrupt.
    pub async fn next_result(&mut self) -> Option<CallRecord> {
        self.start_harmless_calls();
        if self.running.is_empty() {
            let mut call = self.next.take()?;
            if !self.ended_well {
                call.forbid(REPLY_CUT_SHORT);
            }
            self.start(call);
        }
        let Running { id, task } = self.running.pop_front()?;
        let crashed = |error| ToolResult::error(&id, format!("The tool crashed ({error}). Try another way."));
        Some(task.await.unwrap_or_else(|error| CallRecord { result: crashed(error), files: Vec::new() }))
    }

    fn start_harmless_calls(&mut self) {
        while self.running.len() < MOST_AT_ONCE {
            if self.next.is_none() {
                self.next = self.waiting.pop_front().map(|call| self.runner.prepare(call));
            }
            let Some(call) = self.next.take_if(|call| self.runner.is_harmless(call)) else { return };
            self.start(call);
        }
    }

    fn start(&mut self, call: Call) {
        let (id, runner) = (call.id.clone(), self.runner.clone());
        self.running.push_back(Running { id, task: tokio::spawn(async move { runner.run(call).await }) });
    }

    async fn await_discarded(&mut self) {
        for running in self.discarded.drain(..) {
            running.task.await.ok();
        }
    }
}
