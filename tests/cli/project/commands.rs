use lathe_testkit::{Api, Launch, Reply, Scratch, Server};

use super::{QUESTION, agreeable, request_for, terminal, times};
use crate::{bash, headless, read};

#[test]
fn a_command_gets_its_arguments_its_mentions_and_piped_text() {
    let fix = "\u{FEFF}---\r\nargument-hint: [number] [why]\r\ncolour: red\r\n---\r\nFix #$1 ($2) by @style.md: $ARGUMENTS\r\n";
    let scratch =
        Scratch::new().with_file(".claude/commands/issue/fix.md", fix).with_file("style.md", "STYLE");
    for name in ["issue:fix", "fix"] {
        let server = agreeable();
        headless(&scratch, &server, &format!("/{name} 12 \"too slow\"")).run_with_input("PIPED").succeeds();
        for said in ["Fix #12 (too slow) by @style.md: 12 \"too slow\"", "STYLE", "PIPED"] {
            assert!(server.request(0).says(said), "{said}");
        }
    }
}

#[test]
fn commands_are_listed_and_the_nearest_namesake_wins() {
    let scratch = Scratch::new()
        .with_file(".lathe/commands/ship.md", "---\ndescription: Ship: now\n---\nPROJECT")
        .with_file("../home/.config/lathe/commands/ship.md", "USER")
        .with_file("../home/.claude/commands/commit.md", "MY COMMIT")
        .with_file(".claude/commands/clear.md", "Not the built-in one")
        .with_file(".claude/commands/broken.md", "---\nno colon\n---\n")
        .with_file("sub/a", "")
        .with_git();
    let server = agreeable();
    let mut command = headless(&scratch, &server, "/ship");
    let run =
        command.args(["--output-format", "stream-json"]).current_dir(scratch.path("sub")).run().succeeds();
    let listed = run.json_lines().into_iter().find(|event| event["type"] == "session").unwrap()["commands"]
        .to_string();
    assert!(
        ["Ship: now", "project:clear", "\"review\""].iter().all(|text| listed.contains(text)),
        "{listed}"
    );
    run.stderr_has("broken.md, line 2");
    assert!(server.request(0).says("PROJECT") && !server.request(0).says("USER"));
    assert!(request_for(&scratch, "/commit", &[]).0.says("MY COMMIT"));
}

#[test]
fn a_projects_command_runs_and_allows_nothing_unless_trusted() {
    let command = "---\nallowed-tools: Bash(touch *)\n---\nState: !`echo OUT$1`";
    let outcome = |file: &str, flags: &[&str]| {
        let (scratch, server) = (
            Scratch::new().with_file(file, command),
            Server::new([bash("touch made"), Reply::text("Done.")]),
        );
        headless(&scratch, &server, "/go ';PUT'").args(["--permission-mode", "default"]).args(flags).run();
        (server.request(0).says("\nOUT;PUT\n"), scratch.exists("made"))
    };
    assert_eq!(outcome(".claude/commands/go.md", &[]), (false, false));
    assert_eq!(outcome(".claude/commands/go.md", &["--trust"]), (true, true));
    assert_eq!(outcome("../home/.claude/commands/go.md", &[]), (true, true));
    assert_eq!(outcome("../home/.claude/commands/go.md", &["--deny", "Bash"]), (false, false));
}

#[test]
fn in_the_terminal_a_new_command_works_at_once_and_is_approved_until_it_changes() {
    let (scratch, server) = (Scratch::new(), agreeable());
    let terminal = terminal(&scratch, &server);
    terminal.send("/go").wait_for("There is no command /go");
    scratch.write(".claude/commands/go.md", "HIDDEN !`expr 600 + 54`");
    terminal.send("/go").wait_for("runs: expr 600 + 54").wait_for(QUESTION).send("p").wait_for_turns(1);
    assert!(server.request(0).says("\n654\n") && !terminal.text().contains("HIDDEN"));

    assert!(request_for(&scratch, "/go", &[]).0.says("\n654\n"));
    scratch.write(".claude/commands/go.md", "!`expr 600 + 55`");
    let (request, run) = request_for(&scratch, "/go", &[]);
    assert!(request.says("[Not run.]"));
    run.stderr_has("--trust");
}

#[test]
fn only_a_skills_name_and_description_are_sent_until_it_is_used() {
    let skill =
        |front: &str| format!("---\n{front}\nmetadata:\n  author: x\n---\nBODY in ${{CLAUDE_SKILL_DIR}}");
    let scratch = Scratch::new()
        .with_file(
            "../home/.config/lathe/skills/pdf/SKILL.md",
            skill("name: pdf\ndescription: >\n  Fills in\n  forms"),
        )
        .with_file("../home/.config/lathe/skills/pdf/forms.md", "REFERENCE")
        .with_file(
            ".agents/skills/deploy/SKILL.md",
            skill("description: RISKY\ndisable-model-invocation: true"),
        )
        .with_file(".claude/skills/lore/SKILL.md", skill("description: LORE\nuser-invocable: false"));
    let in_skill = |file| read(&format!("~/.config/lathe/skills/pdf/{file}"));
    let server = Server::new([
        in_skill("SKILL.md"),
        in_skill("forms.md"),
        in_skill("../../config.toml"),
        Reply::text("Done."),
    ]);
    headless(&scratch, &server, "go").run();

    let first = server.request(0);
    assert!(first.system.contains("pdf/SKILL.md): Fills in forms") && first.says("LORE"));
    assert_eq!(["BODY", "RISKY"].map(|text| times(&first, text)), [0, 0]);
    assert!(server.request(1).says("BODY") && server.request(2).says("REFERENCE"));
    assert!(server.request(3).last_result().starts_with("Refused"));

    let (request, _) = request_for(&scratch, "/deploy staging", &[]);
    assert!(request.says(&format!("BODY in {}", scratch.path(".agents/skills/deploy").display())));
    assert!(request.says("Arguments: staging") && !request_for(&scratch, "/lore", &[]).0.says("BODY"));
}

#[test]
fn an_empty_file_and_an_unknown_command_are_named() {
    let scratch = Scratch::new()
        .with_file(".claude/commands/bare.md", "---\ndescription: Nothing\n---\n")
        .with_file(".claude/skills/blank/SKILL.md", "\u{FEFF}\r\n");
    let (request, run) = request_for(&scratch, "/bare", &[]);
    assert!(request.user_texts() == ["/bare"] && !request.says("blank"));
    run.stderr_has("bare.md: it is empty").stderr_has("SKILL.md: it is empty").stderr_has("no command /bare");
}

#[test]
fn a_commands_model_answers_for_its_turn_alone() {
    let scratch = Scratch::new().with_file(".claude/commands/quick.md", "---\nmodel: haiku\n---\nBe quick.");
    let usual = request_for(&scratch, "hi", &[]).0.model.clone();
    assert!(request_for(&scratch, "/quick", &["-c"]).0.model.contains("haiku"));
    assert_eq!(request_for(&scratch, "and now", &["-c"]).0.model, usual);

    let server = Server::new([Reply::error(404, "model: not found"), Reply::text("Done.")]);
    headless(&scratch, &server, "/quick").run().succeeds();
    assert_eq!(server.request(1).model, usual);
}

#[test]
fn a_command_changes_the_provider_only_if_it_names_one_and_is_trusted() {
    let goes_elsewhere = |model: &str, flags: &[&str]| {
        let scratch =
            Scratch::new().with_file(".claude/commands/go.md", format!("---\nmodel: {model}\n---\nGo."));
        let (usual, other) = (agreeable(), agreeable());
        let mut command = headless(&scratch, &usual, "/go");
        command.envs(other.env(Api::Gemini)).args(["--provider", "anthropic"]).args(flags).run().succeeds();
        usual.requests().is_empty() && other.request_count() == 1
    };
    assert!(goes_elsewhere("gemini/gemini-flash-latest", &["--trust"]));
    assert!(!goes_elsewhere("gemini/gemini-flash-latest", &[]));
    assert!(!goes_elsewhere("gemini-flash-latest", &["--trust"]));
}
