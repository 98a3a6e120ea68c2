//! Filling in a command's text: its arguments, and the shell lines that it asks for.

use std::path::Path;

/// A command's text with its arguments in place.
#[derive(Debug, Default, PartialEq)]
pub struct Filled {
    pub text: String,
    /// Each was written as !`command`, or in a block that opens with ```!.
    pub shell_lines: Vec<String>,
}

pub fn fill(template: &str, arguments: &str, skill_folder: Option<&Path>) -> Filled {
    let mut values = Values {
        whole: arguments,
        words: split_words(arguments),
        // Older commands count from $1 and newer ones from $0, which only the latter contain.
        first: usize::from(
            !template
                .split("$0")
                .skip(1)
                .any(|after| !after.starts_with(|c: char| c == '.' || c.is_ascii_digit())),
        ),
        skill_folder,
        were_used: false,
    };
    let (mut filled, mut rest) = (Filled::default(), template);
    // The template is taken apart first, so that nothing in an argument can become a shell line.
    while let Some((before, command, after)) = next_shell_line(rest) {
        let command = values.put_in(command.trim(), quote_for_shell);
        filled.text +=
            &format!("{}(the output of `{command}`, which follows)", values.put_in(before, as_it_is));
        filled.shell_lines.push(command);
        rest = after;
    }
    filled.text += &values.put_in(rest, as_it_is);
    if !values.were_used && !arguments.is_empty() {
        filled.text += &format!("\n\nArguments: {arguments}");
    }
    filled
}

/// The text before it, the command, and the text after it.
fn next_shell_line(text: &str) -> Option<(&str, &str, &str)> {
    text.match_indices('!').find_map(|(at, _)| {
        let (before, after) = (&text[..at], &text[at + 1..]);
        if let (Some(before), Some(block)) = (before.strip_suffix("```"), after.strip_prefix('\n')) {
            return block.split_once("\n```").map(|(command, after)| (before, command, after));
        }
        let starts_word = before.is_empty() || before.ends_with(char::is_whitespace);
        let (command, after) = after.strip_prefix('`').filter(|_| starts_word)?.split_once('`')?;
        (!command.trim().is_empty()).then_some((before, command, after))
    })
}

struct Values<'a> {
    whole: &'a str,
    words: Vec<String>,
    /// The number of the first word.
    first: usize,
    skill_folder: Option<&'a Path>,
    were_used: bool,
}

/// What a placeholder stands for, as it was typed and as words.
struct Value {
    typed: String,
    words: Vec<String>,
}

impl Values<'_> {
    /// `write` is given the template up to the placeholder.
    fn put_in(&mut self, template: &str, write: fn(&str, Value) -> String) -> String {
        let (mut filled, mut done) = (String::new(), 0);
        for (at, _) in template.match_indices('$') {
            if let Some((value, after)) = self.placeholder(&template[at + 1..]) {
                filled.extend([&template[done..at], &write(&template[..at], value)]);
                done = template.len() - after.len();
            }
        }
        filled + &template[done..]
    }

    /// A number with no argument to match, such as a price, is left alone.
    fn placeholder<'t>(&mut self, text: &'t str) -> Option<(Value, &'t str)> {
        let one = |word: String| Value { words: vec![word.clone()], typed: word };
        if let Some(after) = text.strip_prefix("{CLAUDE_SKILL_DIR}") {
            return Some((one(self.skill_folder?.display().to_string()), after));
        }
        let found = if let Some(indexed) = text.strip_prefix("ARGUMENTS[") {
            let (index, after) = indexed.split_once(']')?;
            (one(self.words.get(index.parse::<usize>().ok()?)?.clone()), after)
        } else if let Some(after) = text.strip_prefix("ARGUMENTS") {
            (Value { typed: self.whole.to_owned(), words: self.words.clone() }, after)
        } else {
            let after = text.trim_start_matches(|c: char| c.is_ascii_digit());
            let number: usize = text.strip_suffix(after)?.parse().ok()?;
            (one(self.words.get(number.checked_sub(self.first)?)?.clone()), after)
        };
        self.were_used = true;
        Some(found)
    }
}

fn as_it_is(_before: &str, value: Value) -> String {
    value.typed
}

/// Whichever quotes the placeholder stands in, the shell takes its value as text.
fn quote_for_shell(before: &str, value: Value) -> String {
    let quoted = |word: &String| {
        let is_plain =
            !word.is_empty() && word.chars().all(|c| c.is_alphanumeric() || "-_./:=,@+".contains(c));
        if is_plain { word.clone() } else { format!("'{}'", word.replace('\'', r"'\''")) }
    };
    let open_quote = before.replace("\\\"", "").chars().fold(None, |open, c| match c {
        '"' | '\'' if open.is_none_or(|quote| quote == c) => open.xor(Some(c)),
        _ => open,
    });
    match open_quote {
        Some('"') => {
            value.typed.replace('\\', r"\\").replace('"', "\\\"").replace('$', r"\$").replace('`', r"\`")
        }
        Some(_) => value.typed.replace('\'', r"'\''"),
        None => value.words.iter().map(quoted).collect::<Vec<_>>().join(" "),
    }
}

/// Quotes group words. The apostrophe in "don't" is no quote.
fn split_words(mut rest: &str) -> Vec<String> {
    let mut words = Vec::new();
    while let Some(first) = rest.trim_start().chars().next() {
        rest = rest.trim_start();
        let quoted = rest.strip_prefix(['"', '\'']).and_then(|inside| inside.split_once(first));
        let (word, after) = quoted.or(rest.split_once(char::is_whitespace)).unwrap_or((rest, ""));
        words.push(word.to_owned());
        rest = after;
    }
    words
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn arguments_take_the_place_of_their_placeholders() {
        let text = |template, arguments| fill(template, arguments, None).text;
        assert_eq!(text("$2, $1: $ARGUMENTS", "don't \"b c\""), "b c, don't: don't \"b c\"");
        assert_eq!(text("$0 then $1, $ARGUMENTS[0]", "a b"), "a then b, a");
        assert_eq!(text("$1 costs $5 or $0.50", "$2 x"), "$2 costs $5 or $0.50");
        assert_eq!(text("Tidy up.", "src"), "Tidy up.\n\nArguments: src");
        assert_eq!(text("Fix $ARGUMENTS.", ""), "Fix .");
    }

    #[test]
    fn arguments_stay_text_in_shell_lines() {
        let lines = |template, arguments| fill(template, arguments, None).shell_lines;
        assert_eq!(
            lines("!`a $ARGUMENTS` !`b \"$2\" '$2'`", "-n $(x)'"),
            [r"a -n '$(x)'\'''", r#"b "\$(x)'" '$(x)'\'''"#]
        );
        assert_eq!(lines("Look:\n```!\none\ntwo\n```\n", ""), ["one\ntwo"]);
        assert_eq!(lines("Use `println!` or `dbg!` on $ARGUMENTS", "!`date`"), [""; 0]);
    }
}
