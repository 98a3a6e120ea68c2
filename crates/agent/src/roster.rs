//! The models within reach: configured providers, and what a name such as `provider/id` stands for.

use std::collections::BTreeMap;

use lathe_models::{Model, ModelOverrides, Provider, catalogue};

#[derive(Default)]
pub struct Roster {
    pub providers: Vec<Provider>,
    /// Providers that lathe knows but cannot use, with what would mend that.
    pub unusable: BTreeMap<String, String>,
    /// By `provider/id`, or by id alone.
    pub overrides: BTreeMap<String, ModelOverrides>,
    /// Replaces every model's window.
    pub context_window: Option<u64>,
}

impl Roster {
    pub fn provider(&self, name: &str) -> Result<&Provider, String> {
        self.providers.iter().find(|provider| provider.name == name).ok_or_else(|| match self.unusable.get(name) {
            Some(remedy) => remedy.clone(),
            None => {
                let known = self.providers.iter().map(|provider| &provider.name).chain(self.unusable.keys());
                let known = known.cloned().collect::<Vec<_>>().join(", ");
                format!("There is no provider `{name}`. Choose from {known}, or add [providers.{name}] to config.toml.")
            }
        })
    }

    /// The provider that `name` starts with, if any, and the rest. An id may have slashes of its own.
    pub fn split<'a>(&self, name: &'a str) -> (Option<&'a str>, &'a str) {
        let is_provider = |word: &str| {
            self.unusable.contains_key(word) || self.providers.iter().any(|known| known.name == word)
        };
        match name.split_once('/') {
            Some((provider, id)) if is_provider(provider) => (Some(provider), id),
            _ => (None, name),
        }
    }

    /// A bare id goes to the provider that makes it if that is usable, else to `usual`.
    pub fn resolve(&self, name: &str, usual: &str) -> Result<Model, String> {
        let (provider, id) = self.split(name.trim());
        self.model(provider.or(self.maker_of(id)).unwrap_or(usual), id)
    }

    /// The model that a role's file names, which may be a family such as `haiku`. `None` means the lead's.
    pub fn for_role(&self, name: &str, lead: &Model) -> Option<Model> {
        let provider = &lead.provider.name;
        match name {
            "inherit" => None,
            "haiku" | "sonnet" | "opus" | "fable" => {
                self.model(provider, catalogue::ids(provider).into_iter().find(|id| id.contains(name))?).ok()
            }
            _ => self.resolve(name, provider).ok(),
        }
    }

    pub fn maker_of(&self, id: &str) -> Option<&'static str> {
        catalogue::provider_of(id).filter(|maker| self.provider(maker).is_ok())
    }

    pub fn model(&self, provider: &str, id: &str) -> Result<Model, String> {
        let provider = self.provider(provider)?.clone();
        if id.is_empty() {
            return Err(format!("The model has no id. Name one as {}/ID.", provider.name));
        }
        let mut model = Model::new(provider, id);
        for overrides in [id, &model.name()].into_iter().filter_map(|name| self.overrides.get(name)) {
            overrides.apply(&mut model.info);
        }
        model.info.window = self.context_window.unwrap_or(model.info.window);
        Ok(model)
    }
}
