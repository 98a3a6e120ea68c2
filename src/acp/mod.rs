//! `lathe acp`: the Agent Client Protocol, version 1, on stdio. It turns an editor's requests into commands
//! and events into updates, for any number of sessions.
//!
//! The messages are spelled out here, and an outside check holds them to the protocol's schema. The official
//! crates are large, and would reorder the keys of every request to a model (`serde_json/preserve_order`).

mod calls;
mod content;
mod params;
mod prompt;
mod questions;
mod rpc;
mod session;
mod updates;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::pin::pin;
use std::rc::Rc;

use anyhow::ensure;
use lathe_agent::conversation::Listing;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use tokio::task::LocalSet;

use self::rpc::{Editor, Failure, Incoming, RequestId};
use self::session::{Opening, Order, Session};
use crate::cli::Cli;
use crate::environment::Environment;
use crate::exit::Exit;
use crate::folders::Folders;
use crate::print;
use crate::setup::Setup;

const PROTOCOL_VERSION: u16 = 1;

/// Serves until stdin ends, stdout closes or a signal comes. Then every session stops and is saved.
pub async fn run(cli: Cli) -> anyhow::Result<Exit> {
    ensure!(
        !cli.print && !cli.continue_latest && cli.resume.is_none() && cli.worktree.is_none(),
        "The editor picks the session and its folder, so acp takes no -p, --continue, --resume or --worktree"
    );
    let mut stop = pin!(print::interruption()?);
    let (mut messages, editor) = (rpc::listen(), Rc::new(Editor::default()));
    let mut server = Server { cli, editor: editor.clone(), sessions: HashMap::new() };
    let serving = async {
        let exit = loop {
            tokio::select! {
                message = messages.recv() => match message {
                    Some(message) => server.take(message).await,
                    None => break Exit::Finished,
                },
                () = editor.gone() => break Exit::Finished,
                () = &mut stop => break Exit::Interrupted,
            }
        };
        let closing: Vec<_> = server.sessions.into_values().map(Session::close).collect();
        for closed in closing {
            closed.await;
        }
        exit
    };
    Ok(LocalSet::new().run_until(serving).await)
}

struct Server {
    cli: Cli,
    editor: Rc<Editor>,
    sessions: HashMap<String, Session>,
}

impl Server {
    async fn take(&mut self, message: Incoming) {
        match message {
            Incoming::Request { id, method, params } => {
                if let Some(result) = self.handle(&id, &method, &params).await.transpose() {
                    self.editor.respond(&id, result);
                }
            }
            Incoming::Notification { method, params } if method == "session/cancel" => {
                if let Ok(params::Named { session_id }) = rpc::parse(&params) {
                    self.order(&session_id, Order::Cancel).ok();
                }
            }
            // JSON-RPC has no way to object to a notification.
            Incoming::Notification { .. } => {}
            Incoming::Response { id, result } => {
                for session in self.sessions.values() {
                    session.order(Order::Reply { request: id, result: result.clone() });
                }
            }
            Incoming::Unreadable { id, failure } => self.editor.respond(&id, Err(failure)),
        }
    }

    /// `None` if a session will respond, once it is done.
    async fn handle(
        &mut self,
        id: &RequestId,
        method: &str,
        params: &RawValue,
    ) -> Result<Option<Value>, Failure> {
        Ok(match method {
            "initialize" => Some(introduction()),
            "session/new" => {
                let setup = self.setup(rpc::parse(params)?)?;
                self.open(setup.new_session_id.clone(), setup, Opening::New(id.clone()))?;
                None
            }
            "session/load" => {
                let params::Named { session_id } = rpc::parse(params)?;
                let mut setup = self.setup(rpc::parse(params)?)?;
                setup.cli.resume = Some(Some(session_id.clone()));
                self.close(&session_id).await;
                self.open(session_id, setup, Opening::Load(id.clone()))?;
                None
            }
            "session/list" => Some(self.list(rpc::parse(params)?)?),
            "session/close" => {
                let params::Named { session_id } = rpc::parse(params)?;
                self.close(&session_id).await;
                Some(json!({}))
            }
            "session/prompt" => {
                let params::Prompt { session_id, prompt } = rpc::parse(params)?;
                self.order(&session_id, Order::Prompt(id.clone(), prompt::assemble(prompt)?))?;
                None
            }
            "session/set_mode" => {
                let params::SetMode { session_id, mode_id } = rpc::parse(params)?;
                self.order(&session_id, Order::SetMode(mode_id))?;
                Some(json!({}))
            }
            _ => return Err(Failure::new(rpc::NO_SUCH_METHOD, format!("lathe does not support {method}."))),
        })
    }

    fn setup(&self, place: params::Place) -> Result<Setup, Failure> {
        let mut cli = self.cli.clone();
        cli.add_dir.extend(place.additional_directories);
        let mut setup = Setup::load_in(folder(&place.cwd)?, cli)?;
        setup.more_servers.extend(place.mcp_servers.into_iter().map(Into::into));
        Ok(setup)
    }

    fn open(&mut self, id: String, setup: Setup, opening: Opening) -> Result<(), Failure> {
        self.sessions.insert(id.clone(), Session::open(id, setup, opening, self.editor.clone())?);
        Ok(())
    }

    async fn close(&mut self, id: &str) {
        if let Some(session) = self.sessions.remove(id) {
            session.close().await;
        }
    }

    fn order(&self, id: &str, order: Order) -> Result<(), Failure> {
        let is_taken = self.sessions.get(id).is_some_and(|session| session.order(order));
        let missing = || format!("Session {id} is not open. Load it, or start a new one.");
        is_taken.then_some(()).ok_or_else(|| Failure::new(rpc::NOT_FOUND, missing()))
    }

    fn list(&self, filter: params::List) -> Result<Value, Failure> {
        let project = filter.cwd.as_deref().map(folder).transpose()?.unwrap_or_default();
        let sessions = Folders::find(&Environment::read(None)?, project)?.sessions();
        let listings = if filter.cwd.is_some() { sessions.list() } else { sessions.list_all() };
        let entries = listings.iter().map(|Listing { id, updated, summary }| {
            let cwd = filter.cwd.as_ref().unwrap_or(&summary.folder);
            json!({ "sessionId": id, "cwd": cwd, "title": summary.title, "updatedAt": updated })
        });
        Ok(json!({ "sessions": Value::from_iter(entries) }))
    }
}

fn folder(cwd: &Path) -> Result<PathBuf, Failure> {
    let resolved = cwd.canonicalize().ok().filter(|resolved| cwd.is_absolute() && resolved.is_dir());
    resolved.ok_or_else(|| {
        Failure::params(format!("cwd: {} is not the absolute path of a folder", cwd.display()))
    })
}

/// A client that speaks only another version learns of ours here, and is then to hang up.
fn introduction() -> Value {
    json!({
        "protocolVersion": PROTOCOL_VERSION,
        "agentInfo": { "name": "lathe", "version": env!("CARGO_PKG_VERSION") },
        "agentCapabilities": {
            "loadSession": true,
            "promptCapabilities": { "image": true, "embeddedContext": true },
            "mcpCapabilities": { "http": true },
            "sessionCapabilities": { "list": {}, "close": {}, "additionalDirectories": {} },
        },
        "authMethods": [],
    })
}
