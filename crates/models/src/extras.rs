//! Fields that make a reply better, but that some accounts and gateways refuse. A request does without them.

use std::sync::Arc;

use parking_lot::Mutex;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Extra {
    /// OpenAI shows them only to organisations that it has verified.
    ReasoningSummaries,
    EagerArguments,
    StreamedUsage,
    /// The catalogue gives the maker's, and another host of the model may have a lower one.
    OutputLimit,
}

/// How a refusal names each.
const SIGNS: &[(&str, Extra)] = &[
    ("reasoning summaries", Extra::ReasoningSummaries),
    ("reasoning.summary", Extra::ReasoningSummaries),
    ("adaptive.display", Extra::ReasoningSummaries),
    ("eager_input_streaming", Extra::EagerArguments),
    ("stream_options", Extra::StreamedUsage),
    ("max_tokens", Extra::OutputLimit),
];

/// Those that a model's server has refused. Its clones share what is learned.
#[derive(Debug, Clone, Default)]
pub struct Extras(Arc<Mutex<Vec<Extra>>>);

impl Extras {
    pub(crate) fn allow(&self, extra: Extra) -> bool {
        !self.0.lock().contains(&extra)
    }

    /// Gives up one that `refusal` names, and adds it to those that this request has `tried` to do without.
    pub(crate) fn give_up(&self, refusal: &str, tried: &mut Vec<Extra>) -> bool {
        let named = SIGNS.iter().find(|(sign, extra)| refusal.contains(sign) && !tried.contains(extra));
        let Some(&(_, extra)) = named else { return false };
        tried.push(extra);
        self.0.lock().push(extra);
        true
    }

    /// The request failed without them too. A refusal may quote all of a request, and so name them in passing.
    pub(crate) fn restore(&self, tried: &[Extra]) {
        self.0.lock().retain(|extra| !tried.contains(extra));
    }
}
