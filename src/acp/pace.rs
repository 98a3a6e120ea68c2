//! Joining a fast model's pieces of text. With a message for each, the editor falls behind, and so does the
//! response to a cancellation.

use std::pin::Pin;
use std::time::Duration;

use lathe_protocol::Event;
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::time::{Instant, Sleep, sleep};

/// Less than a frame.
const BETWEEN_TEXTS: Duration = Duration::from_millis(10);

/// The same events in the same order. Only text waits, and only for more of its kind.
pub struct Paced {
    events: UnboundedReceiver<Event>,
    held: Option<Event>,
    pause: Pin<Box<Sleep>>,
}

impl Paced {
    pub fn new(events: UnboundedReceiver<Event>) -> Self {
        Self { events, held: None, pause: Box::pin(sleep(Duration::ZERO)) }
    }

    /// Dropping the future loses nothing.
    pub async fn next(&mut self) -> Option<Event> {
        loop {
            let event = match &mut self.held {
                None => self.events.recv().await?,
                Some(Event::Text { .. } | Event::Reasoning { .. }) => tokio::select! {
                    biased;
                    () = &mut self.pause => {
                        self.pause.as_mut().reset(Instant::now() + BETWEEN_TEXTS);
                        return self.release();
                    }
                    Some(event) = self.events.recv() => event,
                },
                Some(_) => return self.release(),
            };
            match (&mut self.held, event) {
                (Some(Event::Text { text }), Event::Text { text: more })
                | (Some(Event::Reasoning { text }), Event::Reasoning { text: more }) => text.push_str(&more),
                (None, event) => self.held = Some(event),
                (Some(_), event) => return self.held.replace(event),
            }
        }
    }

    pub fn release(&mut self) -> Option<Event> {
        self.held.take()
    }

    /// What has been sent by now.
    pub fn rest(mut self) -> impl Iterator<Item = Event> {
        self.release().into_iter().chain(std::iter::from_fn(move || self.events.try_recv().ok()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn text_is_joined_and_nothing_is_lost_or_overtaken() {
        let (sender, events) = tokio::sync::mpsc::unbounded_channel();
        let (mut paced, text) = (Paced::new(events), |text: &str| Event::Text { text: text.to_owned() });
        paced.pause.as_mut().reset(Instant::now() + Duration::from_secs(600));
        let thought = Event::Reasoning { text: "r".to_owned() };
        for event in [thought.clone(), text("a"), text("b"), Event::ReplyEnded, text("c"), text("d")] {
            sender.send(event).unwrap();
        }
        for expected in [thought, text("ab"), Event::ReplyEnded] {
            assert_eq!(paced.next().await, Some(expected));
        }
        paced.pause.as_mut().reset(Instant::now());
        let last = paced.next().await;
        let rest = Vec::from_iter(last.into_iter().chain(paced.rest()));
        assert!(rest == [text("cd")] || rest == [text("c"), text("d")], "{rest:?}");
    }
}
