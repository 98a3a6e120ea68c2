//! The providers that need no configuration.

use crate::{Api, Key, Provider};

pub(crate) const OPENAI_HOST: &str = "api.openai.com";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Preset {
    pub name: &'static str,
    pub api: Api,
    pub base_url: &'static str,
    /// The variable that holds a [`Key::Api`].
    pub key_variable: Option<&'static str>,
    /// The variable that holds a [`Key::Bearer`].
    pub token_variable: Option<&'static str>,
    pub base_url_variable: Option<&'static str>,
    pub model_variable: Option<&'static str>,
    /// See also [`Self::default_model_on`].
    pub default_model: Option<&'static str>,
}

/// In the order in which a headless run picks one when several have keys.
pub const PRESETS: &[Preset] = &[
    Preset {
        name: "openai",
        api: Api::Responses,
        base_url: "https://api.openai.com/v1",
        key_variable: Some("OPENAI_API_KEY"),
        token_variable: None,
        base_url_variable: Some("OPENAI_BASE_URL"),
        model_variable: Some("OPENAI_MODEL"),
        default_model: Some("gpt-6.2-sol"),
    },
    Preset {
        name: "deepseek",
        api: Api::Chat,
        base_url: "https://api.deepseek.com/chat/completions",
        key_variable: Some("DEEPSEEK_API_KEY"),
        token_variable: None,
        base_url_variable: Some("DEEPSEEK_BASE_URL"),
        model_variable: Some("DEEPSEEK_MODEL"),
        default_model: Some("deepseek-flash"),
    },
    Preset {
        name: "anthropic",
        api: Api::Anthropic,
        base_url: "https://api.anthropic.com",
        key_variable: Some("ANTHROPIC_API_KEY"),
        token_variable: Some("ANTHROPIC_AUTH_TOKEN"),
        base_url_variable: Some("ANTHROPIC_BASE_URL"),
        model_variable: Some("ANTHROPIC_MODEL"),
        default_model: Some("claude-sonnet-5-6"),
    },
    Preset {
        name: "gemini",
        api: Api::Gemini,
        base_url: "https://generativelanguage.googleapis.com",
        key_variable: Some("GEMINI_API_KEY"),
        token_variable: None,
        base_url_variable: Some("GEMINI_BASE_URL"),
        model_variable: Some("GEMINI_MODEL"),
        default_model: Some("gemini-flash-latest"),
    },
    Preset {
        name: "openrouter",
        api: Api::Chat,
        base_url: "https://openrouter.ai/api/v1",
        key_variable: Some("OPENROUTER_API_KEY"),
        token_variable: None,
        base_url_variable: None,
        model_variable: None,
        default_model: None,
    },
    Preset {
        name: "ollama",
        api: Api::Ollama,
        base_url: "http://localhost:11434",
        key_variable: None,
        token_variable: None,
        base_url_variable: Some("OLLAMA_HOST"),
        model_variable: None,
        default_model: None,
    },
];

impl Preset {
    pub fn named(name: &str) -> Option<&'static Self> {
        PRESETS.iter().find(|preset| preset.name == name)
    }

    pub fn provider(&self, base_url: Option<&str>, key: Option<Key>) -> Provider {
        let base_url =
            base_url.map_or_else(|| self.base_url.to_owned(), |given| self.with_usual_port(given.trim()));
        let mut provider =
            Provider { name: self.name.to_owned(), api: self.api, base_url, key, headers: Vec::new() };
        let ends_in =
            |ending| provider.url().is_ok_and(|url| url.path().trim_end_matches('/').ends_with(ending));
        // Nearly every server that imitates OpenAI speaks Chat Completions, and few speak Responses.
        let speaks_responses =
            ends_in("/responses") || provider.is_on(OPENAI_HOST) && !ends_in("/chat/completions");
        if self.api == Api::Responses && !speaks_responses {
            provider.api = Api::Chat;
        }
        provider
    }

    /// `None` also for a server that only imitates this provider: ask it what it serves.
    pub fn default_model_on(&self, provider: &Provider) -> Option<&'static str> {
        self.default_model.filter(|_| provider.api == self.api)
    }

    /// A host alone, as in `OLLAMA_HOST=0.0.0.0`, means the port that the server usually has.
    fn with_usual_port(&self, given: &str) -> String {
        let port = self.base_url.rsplit_once(':').and_then(|(_, port)| port.parse::<u16>().ok());
        match port {
            Some(port) if !given.contains([':', '/']) => format!("http://{given}:{port}"),
            _ => given.to_owned(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::catalogue;

    #[test]
    fn openai_speaks_responses_on_its_own_host_or_when_told_to() {
        let api = |url| Preset::named("openai").unwrap().provider(url, None).api;
        assert_eq!(api(None), Api::Responses);
        assert_eq!(api(Some("api.openai.com")), Api::Responses);
        assert_eq!(api(Some("http://localhost:1/v1/responses/")), Api::Responses);
        assert_eq!(api(Some("http://localhost:1/v1")), Api::Chat);
        assert_eq!(api(Some("https://api.openai.com/v1/chat/completions")), Api::Chat);
    }

    #[test]
    fn a_bare_ollama_host_gets_the_usual_port() {
        let url = |host| Preset::named("ollama").unwrap().provider(Some(host), None).listing_url().unwrap();
        assert_eq!(url("0.0.0.0").as_str(), "http://0.0.0.0:11434/api/tags");
        assert_eq!(url("box:99").as_str(), "http://box:99/api/tags");
    }

    #[test]
    fn every_default_model_has_a_price() {
        for (preset, id) in PRESETS.iter().filter_map(|preset| Some((preset, preset.default_model?))) {
            assert!(catalogue::lookup(&preset.provider(None, None), id).price.is_some(), "{id}");
        }
    }
}
