//! Images in, answers out.

use std::io::{BufRead, BufReader};
use std::process::{Child, Stdio};

use lathe_testkit::{Launch, key};

use super::*;

/// One white pixel.
const PNG: &[u8] = b"\x89PNG\x0d\x0a\x1a\x0a\0\0\0\x0dIHDR\0\0\0\x01\0\0\0\x01\x08\0\0\0\0\x3a\x7e\x9bU\
    \0\0\0\x0aIDATx\x9cc\xf8\x0f\0\x01\x01\x01\0\xb1\x38\xf6\x14\0\0\0\0IEND\xaeB\x60\x82";

/// A desktop whose `xclip` is `script`.
fn start_with_clipboard(scratch: &Scratch, server: &Server, script: &str) -> Terminal {
    scratch.write_executable(scratch.root.join("bin/xclip"), &format!("#!/bin/sh\n{script}\n"));
    let path = format!("{}/bin:/usr/bin:/bin", scratch.root.display());
    Terminal::start(lathe(scratch, server).env("DISPLAY", "none").env("PATH", path))
}

#[test]
fn images_come_from_a_dropped_path_or_the_clipboard() {
    let (scratch, server) = (Scratch::new().with_file("my shot.png", PNG), agreeable());
    let terminal = start_with_clipboard(&scratch, &server, "cat 'my shot.png'");
    terminal
        .paste(&format!("{}/my\\ shot.png ", scratch.project.display()))
        .press(" and ")
        .press(key::ctrl('v'));
    terminal.wait_for_input("> [image, 1 KB] and [image, 1 KB]").press(key::ENTER);
    assert_eq!(server.request(0).media_count(), 2);
}

#[test]
fn a_command_with_an_image_is_handed_back_whole() {
    let (scratch, server) = (Scratch::new().with_file("shot.png", "pixels"), agreeable());
    let terminal = start(&scratch, &server);
    terminal.paste("shot.png").press(key::ctrl('a')).send("/plan fix ").wait_for("cannot carry an image");
    terminal.wait_for_input("> /plan fix [image, 1 KB]");
}

#[test]
fn copy_uses_the_desktop_or_else_the_terminal() {
    let (scratch, server) = (Scratch::new(), agreeable());
    let terminal = start_with_clipboard(&scratch, &server, "cat > copied");
    terminal
        .send("/copy")
        .wait_for("no answer to copy")
        .send("go")
        .wait_for_turns(1)
        .send("/copy")
        .wait_for("Copied");
    assert_eq!(scratch.read("copied"), "Noted.");

    let terminal = start(&scratch, &server);
    terminal.send("go").wait_for_turns(1).send("/copy").wait_for("Asked the terminal to copy");
    assert!(terminal.output().contains("\x1b]52;c;Tm90ZWQu\x07"));
}

/// An X server of the test's own.
struct Desktop(Child);

impl Drop for Desktop {
    fn drop(&mut self) {
        let _ = rustix::process::kill_process(
            rustix::process::Pid::from_child(&self.0),
            rustix::process::Signal::TERM,
        );
        let _ = self.0.wait();
    }
}

#[test]
fn a_clipboard_that_never_ends_is_refused() {
    let (scratch, server) = (Scratch::new().with_file("a.png", PNG), agreeable());
    let terminal = start_with_clipboard(&scratch, &server, "cat a.png /dev/zero");
    terminal.press(key::ctrl('v')).wait_for("no image of up to 50 MB");
}

#[test]
#[ignore = "outside check: needs Xvfb and xclip"]
fn a_real_clipboard_gives_an_image_and_keeps_an_answer_after_lathe_has_gone() {
    let (scratch, server) = (Scratch::new().with_file("a.png", PNG), agreeable());
    let mut xvfb = scratch.command("Xvfb");
    xvfb.args(["-displayfd", "1", "-nolisten", "tcp", "-noreset"])
        .stdout(Stdio::piped())
        .stderr(Stdio::null());
    let mut desktop = Desktop(xvfb.spawn().unwrap());
    let number = BufReader::new(desktop.0.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    let display = format!(":{number}");
    let xclip = |arguments: &str| {
        let script = format!("xclip -selection clipboard {arguments}");
        scratch.command("sh").args(["-c", &script]).env("DISPLAY", &display).run().stdout
    };
    xclip("-target image/png a.png >/dev/null 2>&1");
    lathe_testkit::wait_until(|| xclip("-out -target TARGETS").contains("image/png"));

    let mut terminal = Terminal::start(lathe(&scratch, &server).env("DISPLAY", &display));
    terminal.press(key::ctrl('v')).wait_for_input("> [image, 1 KB]").press(key::ENTER).wait_for_turns(1);
    assert_eq!(server.request(0).media_count(), 1);
    terminal
        .send("/copy")
        .wait_for("Copied")
        .wait_until("the copy", |_| xclip("-out -target TARGETS").contains("STRING"));
    terminal.press(key::ctrl('v')).wait_for("no image").send("exit");
    assert_eq!(terminal.finish(), Some(0));
    assert_eq!(xclip("-out"), "Noted.");
}
