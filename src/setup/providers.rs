//! The providers that can be used: the built-in ones that have a key or an address, and those in config.

use std::collections::BTreeMap;
use std::time::Duration;

use lathe_agent::Roster;
use lathe_models::{Key, PRESETS, Patience, Preset, Provider};

use super::Setup;
use crate::config::{ProviderConfig, RetryConfig};

impl Setup {
    pub fn roster(&self) -> anyhow::Result<Roster> {
        let context_window = self.environment.parsed("LATHE_CONTEXT_WINDOW")?;
        let mut roster = Roster {
            context_window: context_window.or(self.config.harmless(|config| config.context_window)),
            overrides: self.trusted_configs().flat_map(|config| config.models.clone()).collect(),
            ..Roster::default()
        };
        let mut tables: BTreeMap<_, _> =
            self.trusted_configs().flat_map(|config| &config.providers).collect();
        let built_in = PRESETS.iter().map(|preset| {
            (
                preset.name,
                self.built_in(
                    preset,
                    tables.remove(&preset.name.to_owned()).unwrap_or(&ProviderConfig::default()),
                ),
            )
        });
        let built_in: Vec<_> = built_in.collect();
        let custom = tables.into_iter().map(|(name, table)| (name.as_str(), self.custom(name, table)));
        for (name, provider) in built_in.into_iter().chain(custom) {
            match provider {
                Ok(provider) => roster.providers.push(provider),
                Err(remedy) => drop(roster.unusable.insert(name.to_owned(), remedy)),
            }
        }
        for name in self.config.project.providers.keys() {
            if !roster.providers.iter().any(|provider| provider.name == *name) {
                let remedy = format!("The provider `{name}` is the project's own. Add --trust to use it.");
                roster.unusable.entry(name.clone()).or_insert(remedy);
            }
        }
        Ok(roster)
    }

    /// Every variable that may hold a provider's key.
    pub fn key_variables(&self) -> Vec<&str> {
        let built_in =
            PRESETS.iter().flat_map(|preset| [preset.key_variable, preset.token_variable]).flatten();
        let tables = self.trusted_configs().flat_map(|config| config.providers.values());
        tables
            .filter_map(|table| table.api_key_env.as_deref())
            .chain(built_in.map(|name| name as &str))
            .chain(self.search_key_variables())
            .collect()
    }

    pub fn patience(&self) -> Patience {
        let usual = Patience::default();
        let wait = |pick: fn(&RetryConfig) -> Option<u64>, usual| {
            self.config.harmless(|config| pick(&config.retry)).map_or(usual, Duration::from_millis)
        };
        Patience {
            attempts: self.config.harmless(|config| config.retry.attempts).unwrap_or(usual.attempts),
            first_delay: wait(|retry| retry.first_delay_ms, usual.first_delay),
            idle_timeout: wait(|retry| retry.idle_timeout_ms, usual.idle_timeout),
            first_token_timeout: wait(|retry| retry.first_token_timeout_ms, usual.first_token_timeout),
        }
    }

    /// On failure, what would make it usable.
    fn built_in(&self, preset: &Preset, table: &ProviderConfig) -> Result<Provider, String> {
        let variable = |name: Option<&str>| name.and_then(|name| self.environment.get(name));
        let key_variable = table.api_key_env.as_deref().or(preset.key_variable);
        let key = variable(key_variable).map(|key| Key::Api(key.to_owned()));
        let key = key.or_else(|| variable(preset.token_variable).map(|token| Key::Bearer(token.to_owned())));
        let base_url = variable(preset.base_url_variable).or(table.base_url.as_deref());
        // A server of the user's own may need no key.
        if let (Some(name), None, None) = (key_variable, &key, base_url) {
            return Err(format!("{} has no key. Set {name}.", preset.name));
        }
        let provider = preset.provider(base_url, key);
        Ok(Provider { api: table.api.unwrap_or(provider.api), headers: headers(table), ..provider })
    }

    fn custom(&self, name: &str, table: &ProviderConfig) -> Result<Provider, String> {
        let missing = |key| format!("[providers.{name}] in config.toml needs `{key}`.");
        let key = table.api_key_env.as_ref().map(|variable| {
            let key =
                self.environment.get(variable).ok_or_else(|| format!("{name} has no key. Set {variable}."));
            key.map(|key| Key::Api(key.to_owned()))
        });
        Ok(Provider {
            name: name.to_owned(),
            api: table.api.ok_or_else(|| missing("api"))?,
            base_url: table.base_url.clone().ok_or_else(|| missing("base_url"))?,
            key: key.transpose()?,
            headers: headers(table),
        })
    }
}

fn headers(table: &ProviderConfig) -> Vec<(String, String)> {
    table.headers.clone().into_iter().collect()
}
