//! The editor, history, completion, pastes and images.

use std::os::unix::fs::PermissionsExt;

use lathe_testkit::{Gate, key};

use super::*;

/// One white pixel.
const GIF: &[u8] = b"GIF89a\x01\0\x01\0\x80\0\0\xff\xff\xff\0\0\0,\0\0\0\0\x01\0\x01\0\0\x02\x02D\x01\0;";

/// A desktop whose `xclip` is `script`.
fn start_with_clipboard(scratch: &Scratch, server: &Server, script: &str) -> Terminal {
    scratch.write_executable(scratch.root.join("bin/xclip"), &format!("#!/bin/sh\n{script}\n"));
    let path = format!("{}/bin:/usr/bin:/bin", scratch.root.display());
    Terminal::start(lathe(scratch, server).env("DISPLAY", "none").env("PATH", path))
}

#[test]
fn every_new_line_key_adds_a_line_and_only_enter_sends() {
    let (scratch, server) = (Scratch::new(), agreeable());
    let terminal = start(&scratch, &server);
    terminal.press("a\nb\x1b\rc\x1b[13;2ud\x1b[27;2;13~e\\\rf").wait_for("> a\n  b\n  c\n  d\n  e\n  f\n");
    terminal.press(key::UP).send("!");
    assert!(was_sent(&server, 0, "a\nb\nc\nd\ne!\nf"));
}

#[test]
fn a_paste_keeps_its_lines_and_is_not_sent_however_it_is_split() {
    let (scratch, server) = (Scratch::new(), agreeable());
    let terminal = start(&scratch, &server);
    terminal.press("x\x1b[200~one\r").wait_for_input("> x");
    terminal.press("\ntwo\rthree\n\x1b[20").press("1~four").wait_for("> xone\n  two\n  three\n  four\n");
    terminal.press(key::ENTER);
    assert!(was_sent(&server, 0, "xone\ntwo\nthree\nfour"));
}

#[test]
fn a_big_paste_is_a_chip_that_can_be_deleted_opened_and_edited() {
    let (scratch, server) = (Scratch::new(), agreeable());
    let terminal = start(&scratch, &server);
    let lines = numbered_lines(200);
    terminal.press("see ").paste(&lines).wait_for_input("> see [pasted 200 lines]");
    terminal.press(key::BACKSPACE).wait_for_input("> see").press("\x1f").wait_for("tab opens the paste");
    terminal.press(key::TAB).wait_for("  line 200\n").press(key::BACKSPACE).send("0").wait_for_turns(1);
    assert!(was_sent(&server, 0, &format!("see {}0", lines.trim_end())));
    terminal.wait_for("… 200 lines in all: ctrl+o");
}

#[test]
fn a_megabyte_can_be_pasted_and_opened() {
    let (scratch, server) = (Scratch::new(), agreeable());
    let terminal = start(&scratch, &server);
    terminal.paste(&"word ".repeat(200_000)).wait_for_input("> [pasted 1000000 characters]");
    terminal.press(key::TAB).press("end").wait_for("end\n");
}

#[test]
fn the_real_cursor_follows_wide_characters_also_while_text_streams() {
    let (scratch, gate) = (Scratch::new(), Gate::new());
    let server = Server::new([Reply::empty().hold(&gate).and_text(numbered_lines(60)).stall()]);
    let terminal = start(&scratch, &server);
    terminal
        .send("go")
        .press("日本語a")
        .press(key::LEFT)
        .wait_until("the cursor", |terminal| terminal.cursor_column() == 8);
    gate.open();
    terminal.wait_for("line 60");
    assert_eq!((terminal.input().as_str(), terminal.cursor_column()), ("> 日本語a", 8));
}

#[test]
fn readline_keys_and_undo_work_over_awkward_text() {
    let (scratch, server) = (Scratch::new(), agreeable());
    let terminal = start(&scratch, &server);
    terminal
        .press("10\u{202f}AM 👩‍👩‍👧 extra\x17\x7f\x7f\x01at \x05now")
        .press(key::ctrl('u'))
        .wait_for("ctrl+y brings it back");
    terminal.press(key::ctrl('y')).press(key::ctrl('c')).press("\x1f\r");
    assert!(was_sent(&server, 0, "at 10\u{202f}AM now"));
}

#[test]
fn history_outlasts_the_process_is_private_and_can_be_searched() {
    let (scratch, server) = (Scratch::new(), agreeable());
    start(&scratch, &server).send("fix the cart").wait_for_turns(1).send("write docs").wait_for_turns(2);
    let mode = scratch.data().join("history.jsonl").metadata().unwrap().permissions().mode();
    assert_eq!(mode & 0o777, 0o600);

    let terminal = start(&scratch, &server);
    terminal
        .press("draft")
        .press(key::UP)
        .wait_for_input("> write docs")
        .press(key::UP)
        .wait_for_input("> fix the cart");
    terminal.press(key::DOWN).press(key::DOWN).wait_for_input("> draft");
    terminal.press(key::ctrl('r')).wait_for("› write docs").press("CART fix").wait_for("› fix the cart");
    terminal.press(key::ENTER).wait_for_input("> fix the cart");
    assert_eq!(server.request_count(), 2);
}

#[test]
fn ctrl_g_edits_the_draft_in_the_users_editor() {
    let (scratch, server) = (Scratch::new(), agreeable());
    let script = "#!/bin/sh\necho \"editor $1\"; read word; [ $word != fail ] && echo \" $word\" >> \"$2\"\n";
    let editor = scratch.write_executable(scratch.root.join("editor"), script);
    let terminal =
        Terminal::start(lathe(&scratch, &server).env("EDITOR", format!("{} --wait", editor.display())));
    terminal.press("draft").press(key::ctrl('g')).wait_for("editor --wait");
    assert!(terminal.is_restored());
    terminal.send("more").wait_for_input("> draft more").press(key::ctrl('g'));
    terminal.wait_until("the editor", |terminal| terminal.text().matches("editor --wait").count() == 2);
    terminal.send("fail").wait_for("The editor failed").wait_for_input("> draft more");
}

#[test]
fn paths_complete_fuzzily_and_a_mention_attaches_its_file() {
    let scratch =
        Scratch::new().with_file("src/cart.py", "the cart's code").with_file("my notes.md", "the notes");
    (0..500).for_each(|number| drop(scratch.write(format!("lib/module{number}.c"), "")));
    let server = agreeable();
    let terminal = start(&scratch, &server);
    terminal
        .press("see @scrt")
        .wait_for("› src/cart.py")
        .press(key::ENTER)
        .wait_for_input("> see @src/cart.py");
    terminal.press("@notes\t").wait_for_input("> see @src/cart.py @\"my notes.md\"").press(key::ENTER);
    assert!(server.request(0).says("the cart's code") && server.request(0).says("the notes"));
    scratch.write("made-later.txt", "");
    terminal.press("@later").wait_for("› made-later.txt");
}

#[test]
fn images_come_from_a_dropped_path_or_the_clipboard() {
    let (scratch, server) = (Scratch::new().with_file("my shot.gif", GIF), agreeable());
    let terminal = start_with_clipboard(&scratch, &server, "cat 'my shot.gif'");
    terminal
        .paste(&format!("{}/my\\ shot.gif ", scratch.project.display()))
        .press(" and ")
        .press(key::ctrl('v'));
    terminal.wait_for_input("> [image, 1 KB] and [image, 1 KB]").press(key::ENTER);
    assert_eq!(server.request(0).media_count(), 2);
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

#[test]
fn a_command_of_the_users_own_shows_its_output_and_reaches_the_model() {
    let (scratch, server) = (Scratch::new(), agreeable());
    let terminal = start(&scratch, &server);
    terminal.send("!seq -f 'line %g' 30").wait_for("✓ ran").wait_for("line 30");
    assert_eq!(numbers_in(&terminal.text()), Vec::from_iter(1..=30));
    assert_eq!(server.request_count(), 0);
    terminal.send("why?");
    assert!(server.request(0).says("line 30"));
}
