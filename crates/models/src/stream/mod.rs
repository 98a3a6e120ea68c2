//! Turns the bytes of a response into a reply.

mod arguments;
mod draft;
mod sse;

use lathe_protocol::words::headline;
use lathe_protocol::{Message, Reply, Usage};
use serde_json::Value;

pub(crate) use self::arguments::Nesting;
pub(crate) use self::draft::{Draft, Slot, fresh_call_id};
use self::sse::Splitter;
use crate::failure::page_title;
use crate::wire::{self, Reader};
use crate::{Api, Failure, Progress};

/// Decodes one response. It does no I/O, so recorded streams can be fed to it.
pub struct Decoder<'a> {
    splitter: Splitter,
    reader: Box<dyn Reader>,
    draft: Draft<'a>,
    has_events: bool,
}

impl<'a> Decoder<'a> {
    /// `history` is the conversation being answered, whose call ids the reply must not repeat.
    pub fn new(api: Api, history: &'a [Message], on: &'a mut (dyn FnMut(Progress<'_>) + Send)) -> Self {
        let draft = Draft::new(api, history, on);
        let splitter = if api == Api::Ollama { Splitter::of_json_lines() } else { Splitter::default() };
        Self { splitter, reader: wire::reader(api), draft, has_events: false }
    }

    pub fn feed(&mut self, bytes: &[u8]) -> Result<(), Failure> {
        self.splitter.feed(bytes, |data| {
            self.has_events = true;
            match data {
                _ if self.draft.ended => {}
                "[DONE]" => self.draft.ended = true,
                _ => self.reader.read(data, &mut self.draft)?,
            }
            self.draft.check_size()
        })
    }

    /// The usage reported so far.
    pub fn usage(&self) -> Option<Usage> {
        self.draft.usage
    }

    /// The reply of the model named `model`, once there are no more bytes.
    pub fn finish(&mut self, model: String) -> Result<Reply, Failure> {
        // The last event may lack its blank line.
        self.feed(b"\n\n\n")?;
        self.reader.end(&mut self.draft);
        let stray = self.splitter.stray_text();
        if let Ok(body) = serde_json::from_str::<Value>(&stray)
            && !body.get(0).unwrap_or(&body)["error"].is_null()
        {
            return Err(Failure::of_event(&body));
        }
        let Some(stop) = self.draft.stop.take() else {
            let is_event_stream =
                self.has_events || ["event:", "data:"].iter().any(|start| start.starts_with(&stray));
            return Err(if is_event_stream {
                Failure::passing("the stream ended before the reply did")
            } else {
                Failure::invalid(format!(
                    "the answer is not an event stream: {}",
                    headline(page_title(&stray), 300)
                ))
            });
        };
        Ok(Reply { model, blocks: self.draft.take_blocks(&stop), stop, usage: self.draft.usage })
    }

    /// Bytes of content so far. Pings add none.
    pub(crate) fn received(&self) -> usize {
        self.draft.received
    }

    pub(crate) fn has_ended(&self) -> bool {
        self.draft.ended
    }
}
