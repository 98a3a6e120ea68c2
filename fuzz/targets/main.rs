//! One libFuzzer program for every target. `FUZZ_TARGET` names the one to run; without it, it lists them.
#![no_main]
#![allow(clippy::unwrap_used, clippy::print_stdout)]

mod files;
mod findings;
mod growth;
mod logs;
mod mutation;
mod permissions;
mod streams;
mod terminal;
mod writing;

use std::sync::LazyLock;
use std::{env, fs, process};

/// What stands between the parts of an input that has several.
const SEPARATOR: char = '\x1e';

struct Target {
    name: &'static str,
    /// Panics unless all is well.
    check: fn(Input<'_>),
    seeds: &'static [&'static str],
    /// The dictionary, with `¦` between its entries.
    words: &'static str,
}

#[derive(Clone, Copy)]
struct Input<'a> {
    /// The first byte. It picks a width, an API or the like.
    dial: usize,
    bytes: &'a [u8],
    text: &'a str,
}

impl<'a> Input<'a> {
    /// Those that are missing are empty.
    fn parts<const N: usize>(self) -> [&'a str; N] {
        let mut parts = self.text.splitn(N, SEPARATOR);
        std::array::from_fn(|_| parts.next().unwrap_or_default())
    }

    /// The text as a stream might bring it.
    fn pieces(self) -> impl Iterator<Item = &'a str> {
        let mut rest = self.text;
        std::iter::from_fn(move || {
            let piece;
            (piece, rest) = rest.split_at(rest.ceil_char_boundary(self.piece_size()));
            (!piece.is_empty()).then_some(piece)
        })
    }

    fn piece_size(self) -> usize {
        self.dial % 13 + 1
    }
}

impl Target {
    fn run(&self, dial: u8, bytes: &[u8]) {
        (self.check)(Input { dial: dial.into(), bytes, text: &String::from_utf8_lossy(bytes) });
    }

    fn write_seeds_and_dictionary(&self) {
        for (index, seed) in self.seeds.iter().enumerate() {
            for dial in [20, 41, 62, 83, 104] {
                fs::write(format!("corpus/seed-{index}-{dial}"), [&[dial], seed.as_bytes()].concat())
                    .unwrap();
            }
        }
        let escaped = |word: &str| word.bytes().map(|byte| format!("\\x{byte:02x}")).collect::<String>();
        let words = self.words.split('¦').chain(["\n", "\r\n", "\x1e", "é", "語", "\u{a0}", "\u{2003}", "İ"]);
        fs::write("words", words.map(|word| format!("\"{}\"\n", escaped(word))).collect::<String>()).unwrap();
    }
}

static TARGET: LazyLock<&Target> = LazyLock::new(|| {
    let areas = [
        streams::TARGETS,
        files::TARGETS,
        permissions::TARGETS,
        logs::TARGETS,
        terminal::TARGETS,
        writing::TARGETS,
    ];
    let mut targets = areas.into_iter().flatten();
    let Ok(name) = env::var("FUZZ_TARGET") else {
        targets.for_each(|target| println!("{}", target.name));
        process::exit(0);
    };
    targets.find(|target| target.name == name).expect("no target has that name")
});
static CHECKS_GROWTH: LazyLock<bool> = LazyLock::new(|| env::var_os("FUZZ_GROWTH").is_some());

libfuzzer_sys::fuzz_target!(
    init: {
        TARGET.write_seeds_and_dictionary();
        // From here on no path leads out of this folder, and there is no program that a command could run.
        rustix::process::chroot(".").expect("cannot shut the fuzzer into its folder");
        findings::listen();
    },
    |data: &[u8]| {
        let Some((&dial, bytes)) = data.split_first() else { return };
        findings::keep(data, || {
            if *CHECKS_GROWTH { growth::check(&TARGET, dial, bytes) } else { TARGET.run(dial, bytes) }
        });
    }
);
