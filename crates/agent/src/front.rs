//! The agent's view of whichever front end is attached: somewhere to send events and ask questions.

use std::collections::HashMap;
use std::sync::Arc;

use lathe_protocol::{Answer, Event, Level, Question, Status};
use parking_lot::Mutex;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::sync::oneshot;

#[derive(Clone)]
pub struct Front {
    events: UnboundedSender<Event>,
    is_attended: bool,
    shared: Arc<Mutex<Shared>>,
}

#[derive(Default)]
struct Shared {
    questions_asked: u64,
    open_questions: HashMap<u64, oneshot::Sender<Answer>>,
    status: Option<Status>,
}

impl Front {
    /// `is_attended` says whether someone is there to answer questions.
    pub fn new(is_attended: bool) -> (Self, UnboundedReceiver<Event>) {
        let (events, receiver) = unbounded_channel();
        (Self { events, is_attended, shared: Arc::default() }, receiver)
    }

    pub fn is_attended(&self) -> bool {
        self.is_attended
    }

    pub fn send(&self, event: Event) {
        // A front end that has gone also drops its commands, which ends the session.
        self.events.send(event).ok();
    }

    pub fn notice(&self, level: Level, text: impl Into<String>) {
        self.send(Event::Notice { level, text: text.into() });
    }

    pub fn status(&self) -> Option<Status> {
        self.shared.lock().status.clone()
    }

    /// Sends the status only if it has changed.
    pub fn set_status(&self, status: Status) {
        if self.shared.lock().status.replace(status.clone()).as_ref() != Some(&status) {
            self.send(Event::Status(status));
        }
    }

    /// Waits for the user, for as long as it takes; `None` if there is none. The question gets its id
    /// here, and is withdrawn if this future is dropped.
    pub async fn ask(&self, question: Question) -> Option<Answer> {
        if !self.is_attended {
            return None;
        }
        let (sender, answer) = oneshot::channel();
        let id = {
            let mut shared = self.shared.lock();
            shared.questions_asked += 1;
            let id = shared.questions_asked;
            shared.open_questions.insert(id, sender);
            id
        };
        let _open = OpenQuestion { front: self, id };
        self.send(Event::Question(Question { id, ..question }));
        answer.await.ok()
    }

    pub fn answer(&self, question: u64, answer: Answer) {
        if let Some(asker) = self.shared.lock().open_questions.remove(&question) {
            asker.send(answer).ok();
        }
    }
}

struct OpenQuestion<'a> {
    front: &'a Front,
    id: u64,
}

impl Drop for OpenQuestion<'_> {
    fn drop(&mut self) {
        if self.front.shared.lock().open_questions.remove(&self.id).is_some() {
            self.front.send(Event::QuestionWithdrawn { id: self.id });
        }
    }
}
