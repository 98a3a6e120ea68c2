//! `/clear`, `/resume`, `/history`, `/rename`, `/fork` and `/export`.

use std::fs::OpenOptions;
use std::io::BufWriter;
use std::os::unix::fs::OpenOptionsExt;

use lathe_protocol::{MenuItem, words};

use super::{Obeyed, Session, item};
use crate::blocking;
use crate::conversation::{Listing, Record, export};

const EVERY_FOLDER: &str = "all";
const HISTORY_LENGTH: usize = 20;

impl Session {
    pub(super) fn clear(&mut self) -> Obeyed {
        self.switch_to(self.sessions.create(self.front()));
        self.front().confirm("Started a new session. /resume goes back.")
    }

    pub(super) async fn resume(&mut self, id: &str) -> Obeyed {
        if id.is_empty() || id == EVERY_FOLDER {
            return self.offer_sessions(id == EVERY_FOLDER).await;
        }
        let path = self.sessions.find(id).map_err(|error| error.to_string())?;
        if path == self.agent.conversation.path() {
            return self.front().confirm("That is this session.");
        }
        let conversation = self.sessions.open(&path, self.front()).map_err(|error| error.to_string())?;
        if let Ok(model) =
            self.roster.resolve(&conversation.state().prefix.model, &self.agent.model.provider.name)
        {
            self.agent.model = model;
        }
        self.switch_to(conversation);
        Ok(())
    }

    async fn offer_sessions(&self, of_every_folder: bool) -> Obeyed {
        let entry = |listing: &Listing| {
            let summary = &listing.summary;
            let hint = format!("{}, {}", listing.age(), words::count(summary.messages as usize, "message"));
            let preview = format!(
                "{} in {}\nLast prompt: {}",
                listing.id,
                summary.folder.display(),
                summary.last_prompt
            );
            MenuItem { preview, ..item(&summary.title, hint, format!("/resume {}", listing.id)) }
        };
        let listings = self.listings(of_every_folder).await;
        let others = listings.iter().filter(|listing| listing.id != self.agent.conversation.id());
        let mut items: Vec<_> = others.map(entry).collect();
        if !of_every_folder {
            items.push(item("Sessions of other folders…", "", format!("/resume {EVERY_FOLDER}")));
        } else if items.is_empty() {
            return self.front().confirm("There are no other sessions.");
        }
        self.front().offer("Resume a session", items, None)
    }

    pub(super) async fn history(&self) -> Obeyed {
        let listings = self.listings(false).await;
        if listings.is_empty() {
            return self.front().confirm("This folder has no sessions yet.");
        }
        let (shown, older) = listings.split_at(listings.len().min(HISTORY_LENGTH));
        let more =
            if older.is_empty() { String::new() } else { format!("and {} more: /resume", older.len()) };
        self.front().show(format!("{}{more}", Listing::table(shown)))
    }

    async fn listings(&self, of_every_folder: bool) -> Vec<Listing> {
        let sessions = self.sessions.clone();
        blocking(move || if of_every_folder { sessions.list_all() } else { sessions.list() }).await
    }

    pub(super) fn rename(&mut self, title: &str) -> Obeyed {
        if title.is_empty() {
            return Err("Give the title: /rename Fix the cart".to_owned());
        }
        self.agent.conversation.record(Record::Title(title.to_owned()));
        self.front().confirm(format!("This session is now called \"{title}\"."))
    }

    pub(super) fn fork(&mut self) -> Obeyed {
        self.require_saved()?;
        let original = self.agent.conversation.id().to_owned();
        let copy = self.sessions.fork(self.agent.conversation.path(), self.front());
        self.agent.conversation = copy.map_err(|error| error.to_string())?;
        self.agent.services.hooks.session_forked(&self.agent);
        self.announce();
        self.front().confirm(format!("You are now in a copy. /resume {original} goes back to the original."))
    }

    pub(super) fn export(&self, name: &str) -> Obeyed {
        self.require_saved()?;
        let usual = format!("lathe-{}.md", self.agent.conversation.id());
        let name = if name.is_empty() { &usual } else { name };
        let written = self.agent.services.workspace.resolve(name).and_then(|path| {
            // It holds all that the log does, so it is as private.
            let file = OpenOptions::new().write(true).create_new(true).mode(0o600).open(&path)?;
            export::markdown(&self.agent.conversation, &mut BufWriter::new(file))
                .inspect_err(|_| drop(std::fs::remove_file(&path)))
        });
        written
            .map_err(|error| format!("Cannot write {name}: {error}. Name another file: /export notes.md"))?;
        self.front().confirm(format!("Saved the conversation to {name}."))
    }

    fn require_saved(&self) -> Obeyed {
        if self.agent.conversation.is_saved() { Ok(()) } else { Err("Nothing has been said yet.".to_owned()) }
    }
}
