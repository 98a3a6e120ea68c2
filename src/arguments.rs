//! Reading the command line, and answering one that starts no work.

use std::ffi::OsString;
use std::io::{IsTerminal, stdin};

use anyhow::anyhow;
use clap::{CommandFactory, Parser, ValueEnum};

use crate::cli::{Cli, OutputFormat};
use crate::exit::Exit;
use crate::print;

/// In a name this short, one other letter makes an everyday word: `repo`, `logic`, `app`.
const LONGEST_SHORT_NAME: usize = 5;

/// On `Err`, the help or the complaint has been printed.
pub fn read() -> Result<Cli, Exit> {
    let words = Vec::from_iter(std::env::args_os());
    let mut cli = Cli::try_parse_from(&words).map_err(|error| answer(&error, &words))?;
    cli.print |= cli.output_format != OutputFormat::Text;
    if let Some((typed, meant)) = slip(&cli, &words) {
        let advice = format!("To send it as a prompt, put -- before it: lathe -- {typed}");
        let error = anyhow!("There is no subcommand `{typed}`. Did you mean `lathe {meant}`? {advice}");
        return Err(print::refuse_to_start(&error, cli.output_format));
    }
    // In `git diff | lathe "review this"`, the pipe holds data, not a user's prompts and commands.
    cli.print |= !cli.prompt.is_empty() && !stdin().is_terminal();
    Ok(cli)
}

/// The help and the version also arrive as errors.
fn answer(error: &clap::Error, words: &[OsString]) -> Exit {
    if !error.use_stderr() {
        return print::exit_after(error.print().map(|()| Exit::Finished).map_err(print::of_stdout));
    }
    match format_among(words) {
        Some(OutputFormat::Text) | None => {
            error.print().ok();
            Exit::Usage
        }
        Some(format) => {
            let text = error.to_string();
            let cause = text.split("\n\n").next().unwrap_or_default().trim_start_matches("error: ");
            print::refuse_to_start(&anyhow!("{cause}"), format)
        }
    }
}

/// The parser stops at the first fault, which may come before this flag.
fn format_among(words: &[OsString]) -> Option<OutputFormat> {
    let flags = words.iter().filter_map(|word| word.to_str()).take_while(|word| *word != "--");
    let parts = Vec::from_iter(flags.flat_map(|word| word.splitn(2, '=')));
    let [_, format] = parts.array_windows().rfind(|[flag, _]| *flag == "--output-format")?;
    OutputFormat::from_str(format, false).ok()
}

/// The prompt's first word and what it stands for, if it is a mistyped subcommand that the rest would suit.
fn slip<'a>(cli: &'a Cli, words: &[OsString]) -> Option<(&'a str, String)> {
    let (typed, rest) = cli.prompt.split_first()?;
    if cli.has_flag_of_session() || words.iter().any(|word| word == "--") {
        return None;
    }
    if rest.is_empty() && matches!(typed.as_str(), "help" | "version") {
        return Some((typed, format!("--{typed}")));
    }
    let (command, word) = (Cli::command(), typed.to_lowercase());
    let meant = command.get_subcommands().map(clap::Command::get_name).find(|name| {
        let is_another_word = name.len() <= LONGEST_SHORT_NAME && strsim::hamming(&word, name) == Ok(1);
        let mended = ["lathe", name].into_iter().chain(rest.iter().map(String::as_str));
        strsim::osa_distance(&word, name) <= 1 && !is_another_word && Cli::try_parse_from(mended).is_ok()
    })?;
    Some((typed, meant.to_owned()))
}
