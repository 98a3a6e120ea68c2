//! Whether the terminal still heeds the user while the agent does something slow.

use std::process::Command;
use std::time::{Duration, Instant};

use lathe_testkit::{Terminal, key};

const STOPPED: &str = "Stopped.";
/// About as soon as a person can follow Enter with Esc.
const REACTION: Duration = Duration::from_millis(100);

/// Sends `line` to a fresh lathe and types until `end` shows. Then sends it to another and presses Esc.
pub fn while_busy(mut lathe: impl FnMut() -> Command, line: &str, end: &str) -> String {
    let mut send = || {
        let terminal = Terminal::start(&mut lathe());
        terminal.wait_for("ask first").paste(line).press(key::ENTER);
        (terminal, Instant::now())
    };
    let has_ended = |terminal: &Terminal| terminal.text().contains(end);

    let ((terminal, sent), mut slowest_key) = (send(), Duration::ZERO);
    while !has_ended(&terminal) {
        for (key, shows) in [("§", true), (key::BACKSPACE, false)] {
            let pressed = Instant::now();
            let is_drawn = |terminal: &Terminal| terminal.input().contains('§') == shows;
            terminal.press(key).wait_until("the key", |terminal| is_drawn(terminal) || has_ended(terminal));
            slowest_key = slowest_key.max(pressed.elapsed());
        }
    }
    let whole = sent.elapsed();
    drop(terminal);

    let (terminal, _) = send();
    std::thread::sleep(REACTION);
    let pressed = Instant::now();
    terminal
        .press(key::ESC)
        .wait_until("the end", |terminal| terminal.text().contains(STOPPED) || has_ended(terminal));
    let esc = match terminal.text().contains(STOPPED) {
        true => format!("Esc {} ms", pressed.elapsed().as_millis()),
        false => "over before Esc".to_owned(),
    };
    format!("{} ms, slowest key {} ms, {esc}", whole.as_millis(), slowest_key.as_millis())
}
