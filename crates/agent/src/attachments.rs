//! What travels with a prompt: piped text, pasted images and `@path` mentions.

use std::path::Path;

use lathe_protocol::{Content, Level, Prompt};
use lathe_tools::files::image;
use serde_json::json;

use crate::agent::Agent;
use crate::blocking;
use crate::calls::Runner;

const MOST_MENTIONS: usize = 30;
const TRAILING_PUNCTUATION: &[char] = &[
    '.', ',', ';', ':', '!', '?', ')', ']', '}', '"', '\'', '`', '。', '，', '、', '；', '：', '！', '？',
    '）', '」',
];

pub async fn gather(agent: &Agent, prompt: &mut Prompt) -> Vec<Content> {
    let mut attached = Vec::new();
    if let Some(piped) = prompt.piped.take() {
        attached.push(Content::Text(format!(
            "<stdin>\n{}\n</stdin>",
            agent.services.workspace.secrets().mask(&piped)
        )));
    }
    for bytes in std::mem::take(&mut prompt.images) {
        match blocking(|| image::fit(bytes)).await {
            Ok(media) => attached.push(Content::Image(media)),
            Err(error) => {
                agent.services.front.notice(Level::Warning, format!("An image was left out. {}", error.0))
            }
        }
    }
    let exists = |path: &str| agent.services.workspace.resolve(path).is_ok_and(|path| path.exists());
    // A mention is a Read call, so the same gate, limits and masks apply to it.
    let runner = Runner::new(agent);
    for Mention { path, lines } in mentions(&prompt.text, exists).into_iter().take(MOST_MENTIONS) {
        let mut arguments = json!({ "file_path": path });
        if let Some((first, last)) = lines {
            arguments["offset"] = first.into();
            arguments["limit"] = (last.saturating_sub(first) + 1).into();
        }
        let result = runner.run(runner.prepare_own("Read", &arguments)).await.result;
        let verb = if result.is_error { "could not be attached" } else { "is attached" };
        attached.push(Content::Text(format!("The mention of {path} {verb}:")));
        attached.extend(result.content);
    }
    attached.extend(crate::mcp::attach(agent, &prompt.text).await);
    attached
}

#[derive(Debug, PartialEq)]
struct Mention {
    path: String,
    /// The first and the last.
    lines: Option<(u32, u32)>,
}

fn mentions(text: &str, exists: impl Fn(&str) -> bool) -> Vec<Mention> {
    let mut found = Vec::new();
    let is_fence = |line: &str| line.trim_start().starts_with("```");
    let mut is_in_code = false;
    for line in text.lines() {
        is_in_code ^= is_fence(line);
        for (at, _) in line.match_indices('@').filter(|_| !is_in_code) {
            // Anything else before the sign makes it an address, a version or code.
            let starts_word =
                !line[..at].ends_with(|c: char| c.is_ascii_alphanumeric() || "._-+/`@".contains(c));
            let mention = starts_word.then(|| mention_at(&line[at + 1..], &exists)).flatten();
            found.extend(mention.filter(|mention| !found.contains(mention)));
            if found.len() > MOST_MENTIONS {
                return found;
            }
        }
    }
    found
}

/// The mention that `rest`, the text after an `@`, starts with.
fn mention_at(rest: &str, exists: &impl Fn(&str) -> bool) -> Option<Mention> {
    const LONGEST_PATH: usize = 1024;
    let rest = &rest[..rest.floor_char_boundary(LONGEST_PATH)];
    let word_of = |text: &str| text.split(char::is_whitespace).next().unwrap_or_default().to_owned();
    if let Some((path, after)) = rest.strip_prefix('"').and_then(|quoted| quoted.split_once('"')) {
        return Some(Mention { path: path.to_owned(), lines: line_range(&word_of(after)) });
    }
    let word = word_of(rest);
    // The longest start that names a file, where a name may end at punctuation or at a change of script.
    let may_end_before = |c: char| TRAILING_PUNCTUATION.contains(&c) || c == '#' || !c.is_ascii();
    let ends = [word.len()].into_iter().chain(word.rmatch_indices(may_end_before).map(|(end, _)| end));
    let is_name = |name: &str| !name.is_empty() && !name.ends_with('/') || name.len() > 1;
    if let Some((path, after)) = ends.map(|end| word.split_at(end)).find(|(path, after)| {
        is_name(path)
            && !after.strip_prefix('.').is_some_and(|more| more.starts_with(char::is_alphanumeric))
            && exists(path)
    }) {
        return Some(Mention { path: path.to_owned(), lines: line_range(after) });
    }
    // A missing file earns a note, but `@override`, `@app.route(...)` and `@scope/package` are no files.
    let path = word.split(':').next()?.trim_end_matches(TRAILING_PUNCTUATION);
    let has_short_extension =
        Path::new(path).extension().is_some_and(|extension| (1..=4).contains(&extension.len()));
    (has_short_extension && !word.contains('(')).then(|| Mention { path: path.to_owned(), lines: None })
}

/// `:10`, `:10-40` or `#L10-40`.
fn line_range(suffix: &str) -> Option<(u32, u32)> {
    let range = suffix.trim_end_matches(TRAILING_PUNCTUATION).strip_prefix([':', '#'])?.replace('L', "");
    let (first, last) = range.split_once('-').unwrap_or((&range, &range));
    Some((first.parse().ok()?, last.parse().ok()?))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn found(text: &str) -> Vec<(String, Option<(u32, u32)>)> {
        let exists =
            |path: &str| ["src/a.rs", "src", "src/", "my notes.md", "文档.md", "app"].contains(&path);
        mentions(text, exists).into_iter().map(|mention| (mention.path, mention.lines)).collect()
    }

    #[test]
    fn paths_are_found_as_people_type_them() {
        let whole = |path: &str| vec![(path.to_owned(), None)];
        assert_eq!(found("look at (@src/a.rs), then @src/a.rs."), whole("src/a.rs"));
        assert_eq!(found("@\"my notes.md\"?"), whole("my notes.md"));
        assert_eq!(found("请看@文档.md里的内容。"), whole("文档.md"));
        assert_eq!(found("all of @src/"), whole("src/"));
        assert_eq!(found("and @gone.py, too"), whole("gone.py"));
        assert_eq!(found("@src/a.rs:10-40,"), [("src/a.rs".to_owned(), Some((10, 40)))]);
    }

    #[test]
    fn addresses_and_code_are_not_mentions() {
        for text in [
            "me@example.com",
            "@property",
            "@app.route(\"/\")",
            "npm i @types/node",
            "```\n@src/a.rs\n```",
            "a @ b",
        ] {
            assert_eq!(found(text), [], "{text}");
        }
    }
}
