//! Splits bytes into server-sent events or lines of JSON, however they were split across reads.

use crate::Failure;

const EVENT_LIMIT: usize = 16 << 20;
const STRAY_LIMIT: usize = 64 << 10;

#[derive(Default)]
pub(super) struct Splitter {
    /// Each line of JSON is an event.
    is_json_lines: bool,
    /// The start of a line whose end has not arrived.
    line: Vec<u8>,
    after_carriage_return: bool,
    data: Vec<u8>,
    /// Lines that belong to no event, such as a bare JSON error or a web page.
    stray: Vec<u8>,
}

impl Splitter {
    pub(super) fn of_json_lines() -> Self {
        Self { is_json_lines: true, ..Self::default() }
    }

    /// Calls `on_event` with the data of each event that `bytes` complete.
    pub(super) fn feed(
        &mut self,
        mut bytes: &[u8],
        mut on_event: impl FnMut(&str) -> Result<(), Failure>,
    ) -> Result<(), Failure> {
        while let Some(first) = bytes.first() {
            if std::mem::take(&mut self.after_carriage_return) && *first == b'\n' {
                bytes = &bytes[1..];
            }
            let (line, rest) = bytes.split_at(memchr::memchr2(b'\n', b'\r', bytes).unwrap_or(bytes.len()));
            if self.line.len() + self.data.len() + line.len() > EVENT_LIMIT {
                return Err(Failure::invalid(format!(
                    "an event of its reply is over {} MB",
                    EVENT_LIMIT >> 20
                )));
            }
            self.line.extend_from_slice(line);
            let Some((ending, rest)) = rest.split_first() else { break };
            (self.after_carriage_return, bytes) = (*ending == b'\r', rest);
            self.end_line(&mut on_event)?;
        }
        Ok(())
    }

    pub(super) fn stray_text(&self) -> String {
        String::from_utf8_lossy(&self.stray).trim().to_owned()
    }

    fn end_line(&mut self, on_event: impl FnOnce(&str) -> Result<(), Failure>) -> Result<(), Failure> {
        let line = self.line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&self.line);
        if self.is_json_lines && line.starts_with(b"{") {
            on_event(&String::from_utf8_lossy(line))?;
        } else if let Some(data) = line.strip_prefix(b"data:") {
            self.data.extend_from_slice(data);
            self.data.push(b'\n');
        } else if line.is_empty() {
            let data = self.data.trim_ascii();
            if !data.is_empty() {
                on_event(&String::from_utf8_lossy(data))?;
            }
            self.data.clear();
        } else if self.stray.len() < STRAY_LIMIT && !is_other_field(line) {
            self.stray.extend_from_slice(line);
            self.stray.push(b'\n');
        }
        self.line.clear();
        Ok(())
    }
}

/// An event's name is not needed, since every API repeats it in the data.
fn is_other_field(line: &[u8]) -> bool {
    ["event:", ":", "id:", "retry:"].iter().any(|field| line.starts_with(field.as_bytes()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_line_ending_and_split_gives_the_same_events() {
        for ending in ["\n", "\r\n", "\r"] {
            let stream =
                "\u{feff}data: é\n\n: ping\n\nevent: x\ndata:a\ndata:b\n\ndata:\n\n".replace('\n', ending);
            for size in 1..stream.len() {
                let (mut splitter, mut events) = (Splitter::default(), Vec::new());
                for chunk in stream.as_bytes().chunks(size) {
                    let collect = |data: &str| {
                        events.push(data.to_owned());
                        Ok(())
                    };
                    splitter.feed(chunk, collect).unwrap();
                }
                assert_eq!(events, ["é", "a\nb"]);
                assert_eq!(splitter.stray_text(), "");
            }
        }
    }

    #[test]
    fn an_endless_event_is_refused() {
        let (mut splitter, megabyte) = (Splitter::default(), vec![b'x'; 1 << 20]);
        let failure = (0..20).find_map(|_| splitter.feed(&megabyte, |_| Ok(())).err());
        assert!(failure.unwrap().message.contains("over 16 MB"));
    }
}
