//! What travels with a prompt: a command's text, `@path` mentions, piped text, documents and pasted images.

use std::path::Path;

use lathe_protocol::{Content, Document, Level, Prompt, words};
use lathe_tools::files::image;
use serde_json::json;

use crate::agent::Agent;
use crate::blocking;
use crate::calls::Runner;
use crate::context::estimate;
use crate::context::mentions::{self, Mention};
use crate::conversation::PIPED_TAG;
use crate::project::invocation;

const MOST_MENTIONS: usize = 30;

pub async fn gather(agent: &Agent, prompt: &mut Prompt) -> Vec<Content> {
    let mut attached = invocation::expand(agent, &mut prompt.text).await;
    if let Some(piped) = prompt.piped.take() {
        attached.push(Content::Text(format!(
            "{PIPED_TAG}\n{}\n</stdin>",
            agent.services.workspace.secrets().mask(&piped)
        )));
    }
    for Document { source, text } in std::mem::take(&mut prompt.documents) {
        let text = agent.services.workspace.secrets().mask_file(Path::new(&source), &text);
        attached.push(Content::Text(format!("<document source={source:?}>\n{text}\n</document>")));
    }
    for bytes in std::mem::take(&mut prompt.images) {
        match blocking(|| image::fit(bytes)).await {
            Ok(media) => attached.push(Content::Image(media)),
            Err(error) => {
                agent.services.front.notice(Level::Warning, format!("An image was left out. {}", error.0))
            }
        }
    }
    attached.extend(mentioned_files(agent, &prompt.text).await);
    let resources = crate::context::mcp::attach(agent, &prompt.text).await;
    if !resources.is_empty() {
        agent.services.project.outside_content.set(true);
    }
    [attached, resources].into_iter().flatten().collect()
}

/// A mention is a Read call, so the same gate, limits and masks apply to it.
async fn mentioned_files(agent: &Agent, text: &str) -> Vec<Content> {
    let (workspace, runner) = (&agent.services.workspace, Runner::new(agent));
    let exists = |path: &str| workspace.resolve(path).is_ok_and(|path| path.exists());
    let mentions: Vec<_> = mentions::find(text, exists).collect();
    let (mut attached, mut places) = (Vec::new(), Vec::new());
    for (index, Mention { path, lines }) in mentions.iter().enumerate() {
        if index == MOST_MENTIONS || estimate::content(&attached) > agent.window().threshold / 3 {
            let rest = words::count(mentions.len() - index, "mention");
            let note = format!("There was no room to attach {rest}, from {path} on.");
            agent.services.front.notice(Level::Warning, &note);
            attached.push(Content::Text(format!("{note} Read what you need.")));
            break;
        }
        if !exists(path) {
            agent
                .services
                .front
                .notice(Level::Warning, format!("@{path} was not attached: there is no such file."));
            attached
                .push(Content::Text(format!("The mention of {path} could not be attached: no such file.")));
            continue;
        }
        let mut arguments = json!({ "file_path": path });
        if let Some((first, last)) = *lines {
            arguments["offset"] = first.into();
            arguments["limit"] = (last - first + 1).into();
        }
        let result = runner.run(runner.prepare_own("Read", &arguments)).await.result;
        let verb = if result.is_error { "could not be attached" } else { "is attached" };
        attached.push(Content::Text(format!("The mention of {path} {verb}:")));
        attached.extend(result.content);
        places.extend(workspace.resolve(path));
    }
    attached.extend(agent.instructions_for(&places).await.into_iter().map(Content::Text));
    attached
}
