//! Subcommands and flags, as `-h` shows them.

use std::collections::{BTreeMap, BTreeSet};

use lathe_testkit::{Launch, Scratch};

use super::{Page, assert_within, matches};
use crate::LATHE;

const FLAG: &str = r"(?:^|[\s`\[,])(--[a-z][a-z-]*|-[A-Za-z]\b)";

/// The flags of each command, by its words, such as `lathe mcp add`.
fn commands(scratch: &Scratch, words: &str) -> BTreeMap<String, BTreeSet<String>> {
    let help = scratch.command(LATHE).args(words.split(' ').skip(1)).arg("-h").run().succeeds().stdout;
    let flags = Vec::from_iter(matches(r"(?m)^ +((?:-\w, )?--[a-z-]+)", &help)).join(" ");
    let listed = help.split("\n\n").find(|section| section.starts_with("Commands:")).unwrap_or_default();
    let names = matches(r"(?m)^  ([a-z]+)", listed);
    let below = names.iter().flat_map(|name| commands(scratch, &format!("{words} {name}")));
    below.chain([(words.to_owned(), matches(FLAG, &flags))]).collect()
}

#[test]
fn the_reference_lists_each_command_with_its_flags() {
    let (page, mut real) = (Page::named("reference.md"), commands(&Scratch::new(), "lathe"));
    let general = real.remove("lathe").unwrap();
    assert_eq!(BTreeSet::from_iter(page.rows("Flag").flat_map(|row| matches(FLAG, &row[0]))), general);

    let mut listed = BTreeMap::new();
    for row in page.rows("Command") {
        let words = matches(r"^`(lathe(?: [a-z]+)*)", &row[0]).pop_first().unwrap();
        listed.insert(words, matches(FLAG, &row[0]));
    }
    // It only groups others.
    real.remove("lathe mcp");
    real.values_mut().for_each(|flags| flags.retain(|flag| !general.contains(flag)));
    assert_eq!(listed, real);
}

#[test]
fn every_page_uses_only_commands_and_flags_that_exist() {
    let real = commands(&Scratch::new(), "lathe");
    let flags: BTreeSet<_> = real.values().flatten().cloned().collect();
    for page in Page::all() {
        let complaint = format!("{} names what does not exist", page.path.display());
        let scripts = page.blocks_in("sh").flat_map(|script| script.lines());
        for line in scripts.chain(page.spans.iter().map(String::as_str)) {
            // As far as quoted text, a comment, or another program's arguments.
            for call in matches(r#"(?:^|\| )(lathe (?:[^"'#|-]|-[a-zA-Z]|--[a-z])*)"#, line) {
                assert_within(&matches(FLAG, &call), &flags, &complaint);
                let command = matches(r"^(lathe (?:mcp )?[a-z]+)", &call);
                assert_within(&command, &real.keys().cloned().collect(), &complaint);
            }
        }
        // These pages describe scripts, whose flags are their own.
        if !["evaluation.md", "performance.md"].iter().any(|name| page.path.ends_with(name)) {
            assert_within(&matches(r"(?m)^(--[a-z][a-z-]*)", &page.spans.join("\n")), &flags, &complaint);
        }
    }
}
