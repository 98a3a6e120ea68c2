//! What a model can do and what it costs.

use std::num::NonZeroU64;

use lathe_protocol::{Effort, Usage, words};
use serde::Deserialize;

/// The default describes a model of which nothing is known.
#[derive(Debug, Clone, PartialEq)]
pub struct ModelInfo {
    /// The most tokens of input.
    pub window: u64,
    pub window_source: WindowSource,
    /// `None` leaves the limit to the server.
    pub max_output: Option<u64>,
    pub price: Option<Price>,
    pub images: bool,
    pub pdfs: bool,
    /// Whether it was trained to edit with `apply_patch`.
    pub apply_patch: bool,
    /// Whether it caches only what the request marks.
    pub cache_markers: bool,
    /// Whether calls and reasoning are also looked for in its text.
    pub text_calls: bool,
    pub thinking: Thinking,
    pub efforts: Vec<Effort>,
}

impl Default for ModelInfo {
    fn default() -> Self {
        Self {
            window: 128_000,
            window_source: WindowSource::Guess,
            max_output: None,
            price: None,
            // A model that cannot see says so, and the images are then dropped.
            images: true,
            pdfs: false,
            apply_patch: false,
            cache_markers: false,
            text_calls: true,
            thinking: Thinking::Unknown,
            efforts: Effort::ALL.to_vec(),
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum WindowSource {
    Guess,
    Catalogue,
    User,
    /// The server holds this many tokens.
    Server(u64),
}

/// How a model is told to think.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Thinking {
    Never,
    /// Nothing is sent unless the user names an effort.
    Unknown,
    /// By a number of tokens: Claude up to 4.5, Gemini 2.5.
    Budget,
    /// By a level of effort. It is asked for summaries of its reasoning.
    Levels,
    /// By a switch and a level, and it demands its reasoning back: DeepSeek.
    Switched,
}

/// US dollars per million tokens.
#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Price {
    pub input: f64,
    pub output: f64,
    /// Like `input` unless given.
    pub cache_read: Option<f64>,
    pub cache_write: Option<f64>,
    /// A request with more input tokens than this is billed wholly at `beyond`.
    pub up_to: Option<u64>,
    pub beyond: Option<Box<Price>>,
}

impl Price {
    pub const FREE: Self =
        Self { input: 0.0, output: 0.0, cache_read: None, cache_write: None, up_to: None, beyond: None };

    fn of(&self, usage: &Usage) -> Option<f64> {
        if self.up_to.is_some_and(|most| usage.input_tokens > most) {
            return self.beyond.as_ref()?.of(usage);
        }
        let fresh =
            usage.input_tokens.saturating_sub(usage.cached_tokens).saturating_sub(usage.cache_write_tokens);
        let millionths = fresh as f64 * self.input
            + usage.cached_tokens as f64 * self.cache_read.unwrap_or(self.input)
            + usage.cache_write_tokens as f64 * self.cache_write.unwrap_or(self.input)
            + usage.output_tokens as f64 * self.output;
        Some(millionths / 1e6).filter(|usd| usd.is_finite() && *usd >= 0.0)
    }
}

impl ModelInfo {
    pub fn known_window(&self) -> Option<u64> {
        (self.window_source != WindowSource::Guess).then_some(self.window)
    }

    /// The user may ask for less than the server holds, but not for more.
    pub fn learn_window(&mut self, served: u64) {
        self.window = if self.window_source == WindowSource::User { self.window.min(served) } else { served };
        self.window_source = WindowSource::Server(served);
    }

    /// Its window and price, for people.
    pub fn summary(&self) -> [String; 2] {
        let window = self.known_window().map(|window| format!("{} window", words::tokens(window)));
        let price = match &self.price {
            Some(price) if price.input == 0.0 && price.output == 0.0 => "free".to_owned(),
            Some(price) => format!("${} in, ${} out per million", price.input, price.output),
            None => "price unknown".to_owned(),
        };
        [window.unwrap_or_else(|| "window unknown".to_owned()), price]
    }

    /// What one request cost in US dollars, if that is known.
    pub fn cost(&self, usage: &Usage) -> Option<f64> {
        self.price.as_ref()?.of(usage)
    }

    /// The level nearest to `wanted` that the model takes. A wish to think never turns thinking off.
    pub fn nearest_effort(&self, wanted: Effort) -> Option<Effort> {
        let levels =
            self.efforts.iter().copied().filter(|level| *level != Effort::None || wanted == Effort::None);
        let nearest = levels.min_by_key(|level| ((*level as u8).abs_diff(wanted as u8), *level < wanted));
        nearest.filter(|_| self.thinking != Thinking::Never)
    }

    /// The output limit to ask for. Some servers count it against the window, so it leaves room for input.
    pub(crate) fn output_limit(&self, most: u64) -> u64 {
        most.min((self.window / 5).max(4096))
    }
}

/// A `[models."provider/id"]` section of the config, or a row of the catalogue.
#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ModelOverrides {
    pub window: Option<NonZeroU64>,
    pub max_output: Option<NonZeroU64>,
    pub price: Option<Price>,
    pub images: Option<bool>,
    pub pdfs: Option<bool>,
    pub apply_patch: Option<bool>,
    pub cache_markers: Option<bool>,
    pub text_calls: Option<bool>,
    pub thinking: Option<Thinking>,
    pub efforts: Option<Vec<Effort>>,
}

impl ModelOverrides {
    pub fn apply(&self, info: &mut ModelInfo) {
        *info = ModelInfo {
            window: self.window.map_or(info.window, NonZeroU64::get),
            window_source: self.window.map_or(info.window_source, |_| WindowSource::User),
            max_output: self.max_output.map(NonZeroU64::get).or(info.max_output),
            price: self.price.clone().or(info.price.take()),
            images: self.images.unwrap_or(info.images),
            pdfs: self.pdfs.unwrap_or(info.pdfs),
            apply_patch: self.apply_patch.unwrap_or(info.apply_patch),
            cache_markers: self.cache_markers.unwrap_or(info.cache_markers),
            text_calls: self.text_calls.unwrap_or(info.text_calls),
            thinking: self.thinking.unwrap_or(info.thinking),
            efforts: self.efforts.as_ref().unwrap_or(&info.efforts).clone(),
        };
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn info(overrides: Value) -> ModelInfo {
        let mut info = ModelInfo::default();
        ModelOverrides::deserialize(overrides).unwrap().apply(&mut info);
        info
    }

    #[test]
    fn cost_counts_cache_traffic_and_long_prompts() {
        let beyond = json!({"input": 4, "output": 15});
        let info = info(json!({"price": {
            "input": 2, "output": 10, "cache_read": 0.25, "cache_write": 2.5, "up_to": 1_000_000, "beyond": beyond,
        }}));
        let usage = Usage {
            input_tokens: 1_000_000,
            cached_tokens: 500_000,
            cache_write_tokens: 250_000,
            output_tokens: 100_000,
        };
        assert_eq!(info.cost(&usage), Some(0.5 + 0.125 + 0.625 + 1.0));
        assert_eq!(info.cost(&Usage { input_tokens: 2_000_000, ..usage }), Some(8.0 + 1.5));
        assert_eq!(ModelInfo::default().cost(&usage), None);
    }

    #[test]
    fn effort_moves_to_the_nearest_level() {
        let info = info(json!({"efforts": ["none", "low", "high", "max"]}));
        let nearest: Vec<_> =
            Effort::ALL.iter().map(|level| info.nearest_effort(*level).unwrap().name()).collect();
        assert_eq!(nearest, ["none", "low", "low", "high", "high", "max", "max"]);
    }

    #[test]
    fn a_misspelt_key_or_an_empty_window_is_refused() {
        assert!(ModelOverrides::deserialize(json!({"windw": 1})).is_err());
        assert!(ModelOverrides::deserialize(json!({"window": 0})).is_err());
    }
}
