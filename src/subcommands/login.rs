//! `lathe login`: the first run's questions, asked line by line.

use std::convert::Infallible;
use std::io::{BufRead, IsTerminal, Read, stdin};

use anyhow::{bail, ensure};
use lathe_agent::Front;
use lathe_models::Client;
use lathe_protocol::{Answer, Event, Question};
use tokio::sync::mpsc::UnboundedReceiver;

use crate::exit::Exit;
use crate::print::remark;
use crate::setup::{Credentials, Setup, Welcome};

const LINE_LIMIT: u64 = 64 << 10;

pub async fn run(setup: &Setup, provider: Option<String>) -> anyhow::Result<Exit> {
    let (front, mut events) = Front::new(true);
    let (client, roster) = (Client::new(setup.patience()), setup.roster()?);
    let welcome = Welcome { setup, client: &client, front: &front };
    let log_in = async {
        let name = match provider {
            Some(name) => name,
            None => welcome.ask_for_provider(&roster, &roster.running_locally(&client).await).await?,
        };
        welcome.log_in(&roster, &name).await
    };
    let pick = tokio::select! {
        pick = log_in => pick,
        never = converse(&front, &mut events) => match never {},
    };
    while let Ok(event) = events.try_recv() {
        show(&front, event);
    }
    let pick = pick?;
    let name = [pick.provider, pick.model].into_iter().flatten().collect::<Vec<_>>().join("/");
    remark(&match &setup.config.user.model {
        Some(model) => format!("{name} is set up. `model` in config.toml still chooses {model}."),
        None => format!("lathe now uses {name}."),
    });
    Ok(Exit::Finished)
}

pub fn remove(setup: &Setup, provider: &str) -> anyhow::Result<Exit> {
    // The name is not repeated, as it may be a key that was put in its place.
    let removed = Credentials::update(&setup.folders, |stored| stored.remove(provider))?;
    ensure!(removed, "No key is stored for that provider");
    remark(&format!(
        "The key for {provider} is removed from this machine. It stays valid until you revoke it."
    ));
    Ok(Exit::Finished)
}

async fn converse(front: &Front, events: &mut UnboundedReceiver<Event>) -> Infallible {
    while let Some(event) = events.recv().await {
        show(front, event);
    }
    std::future::pending().await
}

fn show(front: &Front, event: Event) {
    match event {
        Event::Notice { text, .. } => remark(&text),
        Event::Question(question) => {
            front.answer(question.id, ask(&question).map_or(Answer::No, Answer::Text))
        }
        _ => {}
    }
}

fn ask(question: &Question) -> anyhow::Result<String> {
    let kind = &question.kind;
    remark(&format!("{}\n{}", question.title, question.reason.as_deref().unwrap_or_default()));
    kind.options().iter().zip(1..).for_each(|(option, number)| remark(&format!("  {number}. {option}")));
    let is_hidden = !kind.shows("") && stdin().is_terminal();
    let line = if is_hidden { rpassword::prompt_password("(not shown) > ")? } else { read_line()? };
    Ok(kind.meaning(&line).to_owned())
}

fn read_line() -> anyhow::Result<String> {
    let mut line = String::new();
    let length = stdin().lock().take(LINE_LIMIT).read_line(&mut line)? as u64;
    ensure!(length > 0, "the input has ended");
    if length == LINE_LIMIT {
        remark(&format!("That line is over {} KB.", LINE_LIMIT >> 10));
        bail!("the line is too long");
    }
    Ok(line)
}
