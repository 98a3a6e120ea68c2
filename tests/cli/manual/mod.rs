//! The manual names everything that exists, and nothing that does not.

mod command_line;
mod links;
mod settings;
mod tools;

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};
use regex::Regex;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

#[derive(Default)]
struct Page {
    path: PathBuf,
    headings: Vec<String>,
    links: Vec<String>,
    /// What stands between backticks.
    spans: Vec<String>,
    /// The language and the text of each fenced block.
    blocks: Vec<(String, String)>,
    /// Each row's cells, with their backticks. The first row is the head.
    tables: Vec<Vec<Vec<String>>>,
}

impl Page {
    fn read(path: PathBuf) -> Self {
        let markdown = fs::read_to_string(&path).unwrap();
        let (mut page, mut text, mut language) =
            (Self { path, ..Self::default() }, String::new(), String::new());
        for event in Parser::new_ext(&markdown, Options::ENABLE_TABLES) {
            match event {
                Event::Text(words) => text += &words,
                Event::Code(code) => {
                    text += &format!("`{code}`");
                    page.spans.push(code.to_string());
                }
                Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
                    page.links.push(dest_url.to_string());
                }
                Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(name))) => {
                    (language, text) = (name.to_string(), String::new());
                }
                Event::Start(Tag::Table(_)) => page.tables.push(Vec::new()),
                Event::Start(Tag::TableHead | Tag::TableRow) => {
                    page.tables.last_mut().unwrap().push(Vec::new())
                }
                Event::Start(Tag::Heading { .. } | Tag::TableCell) => text.clear(),
                Event::End(TagEnd::CodeBlock) => page.blocks.push((language.clone(), text.clone())),
                Event::End(TagEnd::Heading(_)) => page.headings.push(text.clone()),
                Event::End(TagEnd::TableCell) => {
                    page.tables.last_mut().unwrap().last_mut().unwrap().push(text.clone());
                }
                _ => {}
            }
        }
        page
    }

    fn named(name: &str) -> Self {
        Self::read(Path::new(ROOT).join("docs").join(name))
    }

    fn all() -> Vec<Self> {
        let entries =
            ["", "docs"].into_iter().flat_map(|folder| Path::new(ROOT).join(folder).read_dir().unwrap());
        let paths = entries.map(|entry| entry.unwrap().path());
        paths.filter(|path| path.extension() == Some("md".as_ref())).map(Self::read).collect()
    }

    /// The rows of the tables whose first column has this title.
    fn rows(&self, title: &str) -> impl Iterator<Item = &Vec<String>> {
        self.tables.iter().filter(move |table| table[0][0] == title).flat_map(|table| &table[1..])
    }

    fn blocks_in(&self, language: &str) -> impl Iterator<Item = &String> {
        self.blocks.iter().filter(move |(name, _)| name == language).map(|(_, text)| text)
    }

    fn code(&self) -> String {
        let blocks = self.blocks.iter().map(|(_, text)| text);
        self.spans.iter().chain(blocks).map(|code| format!("{code}\n")).collect()
    }
}

/// What the pattern's one group matches, anywhere in `text`.
fn matches(pattern: &str, text: &str) -> BTreeSet<String> {
    Regex::new(pattern).unwrap().captures_iter(text).map(|found| found[1].to_owned()).collect()
}

#[track_caller]
fn assert_within(names: &BTreeSet<String>, known: &BTreeSet<String>, complaint: &str) {
    let strays: Vec<_> = names.difference(known).collect();
    assert!(strays.is_empty(), "{complaint}: {strays:?}");
}
