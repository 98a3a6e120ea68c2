//! `/model`, `/effort` and `/doctor`.

use lathe_models::{Model, catalogue};
use lathe_protocol::{Effort, words};

use super::{Obeyed, Session, item};

impl Session {
    pub(super) fn pick_model(&mut self, name: &str) -> Obeyed {
        if name.is_empty() {
            return self.offer_models();
        }
        self.agent.model = self.roster.resolve(name, &self.agent.model.provider.name)?;
        self.front().confirm(format!(
            "Now using {} ({}).",
            self.agent.model.name(),
            describe(&self.agent.model)
        ))
    }

    fn offer_models(&self) -> Obeyed {
        let current = &self.agent.model;
        let known = self.roster.providers.iter().flat_map(|provider| {
            catalogue::ids(&provider.name)
                .into_iter()
                .filter_map(|id| self.roster.model(&provider.name, id).ok())
        });
        let others = known.filter(|model| model.name() != current.name());
        let entry = |model: Model| item(model.name(), describe(&model), format!("/model {}", model.name()));
        self.front().offer("Model", [current.clone()].into_iter().chain(others).map(entry).collect(), None)
    }

    pub(super) fn pick_effort(&mut self, level: &str) -> Obeyed {
        const UNSET: &str = "default";
        if level.is_empty() {
            let levels = [UNSET].into_iter().chain(Effort::ALL.iter().map(|effort| effort.name()));
            let items = levels.map(|level| item(level, "", format!("/effort {level}")));
            let current = Effort::ALL.iter().position(|effort| Some(*effort) == self.agent.effort);
            return self.front().offer("Effort", items.collect(), current.map(|index| index + 1));
        }
        self.agent.effort = if level == UNSET { None } else { Some(level.parse()?) };
        self.front().confirm(format!("Effort: {level}."))
    }

    pub(super) fn doctor(&self) -> Obeyed {
        self.front().show(format!("Model: {} ({})", self.agent.model.name(), describe(&self.agent.model)))
    }
}

fn describe(model: &Model) -> String {
    let price = match &model.info.price {
        Some(price) => format!("${} in, ${} out per million", price.input, price.output),
        None => "price unknown".to_owned(),
    };
    format!("{} window, {price}", words::tokens(model.info.window))
}
