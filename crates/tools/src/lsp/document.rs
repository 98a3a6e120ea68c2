//! One edited file, and which of its errors are news.
//!
//! The server is first shown the file as it was before the edit. The errors that it finds then are old.

use std::collections::HashMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde_json::Value;

/// A server that does not say which version it reports on may report in waves, so silence marks the end.
const SILENCE: Duration = Duration::from_millis(300);
/// Longer, since an old error that is missed here is later blamed on the edit.
const SILENCE_BEFORE_EDIT: Duration = Duration::from_millis(1500);
const ERROR_SEVERITY: u64 = 1;

#[derive(Debug, Clone, PartialEq)]
pub struct Problem {
    /// From 1.
    pub line: usize,
    pub message: String,
    /// A hash of what stands on that line. It tells namesakes apart, and survives the line moving.
    source: Option<u64>,
}

pub struct Document {
    pub path: PathBuf,
    /// What the server has, or is about to be sent.
    pub text: Arc<str>,
    /// Of the text that was last sent. `None` until the file is opened.
    pub version: Option<u64>,
    pub is_sent: bool,
    /// The edited text, while the server is still looking at the old one.
    edited: Option<Arc<str>>,
    /// In `text`, once the server has said.
    errors: Option<Vec<Problem>>,
    /// A report that stands unless another comes before then.
    draft: Option<(Instant, Vec<Problem>)>,
    reports_in_waves: bool,
    /// Old, or already told.
    known: Vec<Problem>,
}

impl Document {
    pub fn new(path: PathBuf, before: Option<Arc<str>>, after: Arc<str>) -> Self {
        let (text, edited) = before.map_or((after.clone(), None), |before| (before, Some(after)));
        Self {
            path,
            text,
            edited,
            version: None,
            is_sent: false,
            errors: None,
            draft: None,
            reports_in_waves: false,
            known: Vec::new(),
        }
    }

    /// What should be on disk.
    pub fn latest(&self) -> &Arc<str> {
        self.edited.as_ref().unwrap_or(&self.text)
    }

    pub fn edit(&mut self, text: Arc<str>) {
        match &mut self.edited {
            Some(edited) => *edited = text,
            None => (self.text, self.is_sent, self.errors, self.draft) = (text, false, None, None),
        }
    }

    pub fn hear(&mut self, version: Option<u64>, diagnostics: &[Value], now: Instant) {
        if !self.is_sent || version.is_some_and(|version| Some(version) != self.version) {
            return;
        }
        let hasher = BuildHasherDefault::<DefaultHasher>::new();
        let lines: Vec<u64> = self.text.lines().map(|line| hasher.hash_one(line.trim())).collect();
        let problem = |diagnostic: &Value| {
            let line = usize::try_from(diagnostic["range"]["start"]["line"].as_u64()?).ok()?;
            let source = lines.get(line).copied();
            Some(Problem {
                line: line.saturating_add(1),
                message: diagnostic["message"].as_str()?.to_owned(),
                source,
            })
        };
        let is_error =
            |diagnostic: &&Value| diagnostic["severity"].as_u64().is_none_or(|it| it == ERROR_SEVERITY);
        let errors = diagnostics.iter().filter(is_error).filter_map(problem).collect();
        self.reports_in_waves = version.is_none();
        let silence = match (self.reports_in_waves, &self.edited) {
            (false, _) => Duration::ZERO,
            (true, None) => SILENCE,
            (true, Some(_)) => SILENCE_BEFORE_EDIT,
        };
        self.draft = Some((now + silence, errors));
    }

    /// When [`Self::advance`] next has something to do.
    pub fn due(&self) -> Option<Instant> {
        self.draft.as_ref().map(|(due, _)| *due)
    }

    pub fn advance(&mut self, now: Instant) {
        let Some((_, errors)) = self.draft.take_if(|(due, _)| *due <= now) else { return };
        match self.edited.take() {
            Some(edited) => {
                self.known = errors;
                self.edit(edited);
            }
            None => self.errors = Some(errors),
        }
    }

    pub fn is_judged(&self) -> bool {
        self.errors.is_some() && self.draft.is_none()
    }

    /// Each is given once.
    pub fn take_news(&mut self) -> Vec<Problem> {
        let Some(errors) = self.errors.as_ref().filter(|_| self.is_judged()) else { return Vec::new() };
        let news = without(errors.clone(), self.known.clone());
        if self.reports_in_waves {
            self.known.extend(news.iter().cloned());
        } else {
            self.known.clone_from(errors);
        }
        news
    }
}

/// Each known error cancels one that is like it: on the same code if there is one, else anywhere.
fn without(mut errors: Vec<Problem>, mut known: Vec<Problem>) -> Vec<Problem> {
    for needs_same_source in [true, false] {
        let likeness =
            |problem: &Problem| (problem.message.clone(), problem.source.filter(|_| needs_same_source));
        let mut unmatched: HashMap<_, Vec<Problem>> = HashMap::new();
        known.into_iter().for_each(|old| unmatched.entry(likeness(&old)).or_default().push(old));
        errors.retain(|error| unmatched.get_mut(&likeness(error)).and_then(Vec::pop).is_none());
        known = unmatched.into_values().flatten().collect();
    }
    errors
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn error(line: u64, message: &str) -> Value {
        json!({ "range": { "start": { "line": line } }, "severity": 1, "message": message })
    }

    fn sent(mut document: Document, version: u64) -> Document {
        (document.version, document.is_sent) = (Some(version), true);
        document
    }

    #[test]
    fn an_old_error_that_comes_in_a_late_wave_is_still_old() {
        let (start, second) = (Instant::now(), Duration::from_secs(1));
        let mut document = sent(Document::new("a".into(), Some("x".into()), "y\nx".into()), 1);
        document.hear(None, &[], start);
        document.advance(start + second);
        document.hear(None, &[error(0, "undefined")], start + second);
        document.advance(start + 3 * second);

        let mut document = sent(document, 2);
        let mut news_after = |errors: &[Value]| {
            document.hear(None, errors, start);
            document.advance(start + second);
            document.take_news().iter().map(|problem| problem.line).collect::<Vec<_>>()
        };
        assert!(news_after(&[]).is_empty());
        assert_eq!(news_after(&[error(0, "undefined"), error(1, "undefined")]), [1]);
    }

    #[test]
    fn a_report_on_an_earlier_version_is_passed_over() {
        let mut document = sent(Document::new("a".into(), None, "x".into()), 2);
        document.hear(Some(1), &[error(0, "gone by now")], Instant::now());
        document.advance(Instant::now());
        assert!(!document.is_judged() && document.take_news().is_empty());
    }
}
