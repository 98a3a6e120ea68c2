//! Which model to use, out of all the places where one can be named.

use anyhow::{Context, anyhow, bail};
use lathe_agent::{Front, Roster};
use lathe_models::{Client, Model, PRESETS, Preset, Provider};
use lathe_protocol::Level;

use super::Setup;

const NO_MODEL: &str = "There is no model to use. Set one of ANTHROPIC_API_KEY, OPENAI_API_KEY, GEMINI_API_KEY, \
    DEEPSEEK_API_KEY or OPENROUTER_API_KEY, or point OPENAI_BASE_URL or OLLAMA_HOST at a server of your own.";

/// A provider and a model id, either of which may still be open.
#[derive(Default, Clone, Copy)]
struct Wish<'a> {
    provider: Option<&'a str>,
    id: Option<&'a str>,
}

impl<'a> Wish<'a> {
    fn new(provider: Option<&'a str>, model: Option<&'a str>, roster: &Roster) -> Self {
        match model.map(|name| roster.split(name)) {
            Some((named, id)) if provider.is_none() || provider == named => {
                Self { provider: named, id: Some(id) }
            }
            // With `--provider openrouter`, `anthropic/claude` is an id.
            _ => Self { provider, id: model },
        }
    }

    /// Fills what is open from a weaker source, unless that speaks of another provider.
    fn or(self, weaker: Self) -> Self {
        match (self.provider, weaker.provider) {
            (Some(own), Some(other)) if own != other => self,
            _ => Self { provider: self.provider.or(weaker.provider), id: self.id.or(weaker.id) },
        }
    }
}

impl Setup {
    /// `resumed` is the model that the session last used, or empty.
    pub async fn choose_model(
        &self,
        roster: &Roster,
        resumed: &str,
        client: &Client,
        front: &Front,
    ) -> anyhow::Result<Model> {
        let named = |model| Wish::new(None, model, roster);
        let flags = Wish::new(self.cli.provider.as_deref(), self.cli.model.as_deref(), roster);
        let model_variable = self.environment.get("LATHE_MODEL").filter(|_| flags.id.is_none());
        let variables = Wish::new(self.environment.get("LATHE_PROVIDER"), model_variable, roster);
        let asked = flags.or(variables);

        let resumed = Some(named(Some(resumed)))
            .filter(|wish| wish.provider.is_some_and(|name| roster.provider(name).is_ok()));
        let user = named(self.config.user.model.as_deref());
        let mut project = named(self.config.project.model.as_deref());
        let candidates: Vec<_> = self.candidates(roster).collect();
        let provider_for = |wish: Wish<'_>| -> Option<String> {
            let maker = wish.id.and_then(|id| roster.maker_of(id));
            wish.provider.or(maker).or(candidates.first().copied()).map(str::to_owned)
        };
        if !self.is_trusted && provider_for(project.or(user)) != provider_for(user) {
            front.notice(
                Level::Warning,
                "The project asks for another provider. That is ignored until it is trusted.",
            );
            project = Wish::default();
        }
        // A bare id that was asked for goes to its maker before it goes to the provider in a file.
        let asked =
            Wish { provider: asked.provider.or(asked.id.and_then(|id| roster.maker_of(id))), ..asked };
        let wish = asked.or(resumed.unwrap_or_default()).or(project).or(user);

        let provider =
            roster.provider(&provider_for(wish).context(NO_MODEL)?).map_err(|remedy| anyhow!(remedy))?;
        provider.url().map_err(|problem| anyhow!(problem))?;
        let preset = Preset::named(&provider.name);
        let from_variable = preset.and_then(|preset| self.environment.get(preset.model_variable?));
        let id = match asked
            .id
            .or(from_variable)
            .or(wish.id)
            .or(preset.and_then(|preset| preset.default_model_on(provider)))
        {
            Some(id) => id.to_owned(),
            None => only_model(provider, client).await?,
        };
        let model = roster.model(&provider.name, &id).map_err(|remedy| anyhow!(remedy))?;
        if wish.provider.is_none() && candidates.len() > 1 {
            front.notice(
                Level::Info,
                format!("Using {}. Several providers are set up; --model picks another.", model.name()),
            );
        }
        Ok(model)
    }

    pub fn fallback_models(
        &self,
        roster: &Roster,
        model: &Model,
        front: &Front,
    ) -> anyhow::Result<Vec<Model>> {
        let resolve = |name: &String| roster.resolve(name, &model.provider.name);
        if !self.cli.fallback_model.is_empty() {
            let models: Result<_, _> = self.cli.fallback_model.iter().map(resolve).collect();
            return models.map_err(|remedy| anyhow!("--fallback-model: {remedy}"));
        }
        let names = self.trusted_configs().rev().find_map(|config| config.fallback_models.as_ref());
        // One config serves many shells, and not all of them have every key.
        let warn =
            |remedy: &String| front.notice(Level::Warning, format!("A fallback model is left out: {remedy}"));
        Ok(names.into_iter().flatten().filter_map(|name| resolve(name).inspect_err(warn).ok()).collect())
    }

    /// The providers that the user has done something to set up, in order of preference.
    fn candidates<'a>(&self, roster: &'a Roster) -> impl Iterator<Item = &'a str> {
        let is_untouched = |provider: &&Provider| {
            PRESETS
                .iter()
                .any(|preset| preset.provider(None, None) == **provider && !self.names_address_of(preset))
        };
        let (with_key, without): (Vec<_>, Vec<_>) = roster
            .providers
            .iter()
            .filter(|provider| !is_untouched(provider))
            .partition(|provider| provider.key.is_some());
        with_key.into_iter().chain(without).map(|provider| provider.name.as_str())
    }

    fn names_address_of(&self, preset: &Preset) -> bool {
        preset.base_url_variable.is_some_and(|variable| self.environment.get(variable).is_some())
    }
}

async fn only_model(provider: &Provider, client: &Client) -> anyhow::Result<String> {
    const MOST_NAMED: usize = 12;
    let advice = format!("Choose one with --model {}/ID", provider.name);
    let listed = client.list_models(provider).await;
    let mut ids =
        listed.map_err(|error| anyhow!("No model is named, and none could be listed: {error} {advice}."))?;
    match ids.len() {
        0 => bail!("{} has no models. Load or pull one first.", provider.name),
        1 => Ok(ids.remove(0)),
        count => bail!(
            "{} has {count} models. {advice}, such as: {}.",
            provider.name,
            ids[..count.min(MOST_NAMED)].join(", ")
        ),
    }
}
