//! Choosing the model from flags, the environment and config files.

use lathe_testkit::{Api, KEY, Launch, Reply, Scratch, Server};

use crate::LATHE;

fn agreeable() -> Server {
    Server::scripted(|_| Reply::text("Done."))
}

#[test]
fn flags_beat_the_environment_which_beats_the_project_which_beats_the_user() {
    let (scratch, server) = (Scratch::new(), agreeable());
    let model_with = |variables: &[(&str, &str)], flags: &[&str]| {
        let mut command = scratch.command(LATHE);
        command.env("ANTHROPIC_API_KEY", KEY).env("ANTHROPIC_BASE_URL", server.url());
        command.envs(variables.iter().copied()).args(["-p", "hi"]).args(flags).run().succeeds();
        server.last_request().model.clone()
    };
    assert_eq!(model_with(&[], &[]), "claude-sonnet-5-6");
    scratch.write_config("model = 'anthropic/of-user'");
    assert_eq!(model_with(&[], &[]), "of-user");
    scratch.write(".lathe/config.toml", "\u{feff}model = 'anthropic/of-project'\r\n");
    assert_eq!(model_with(&[], &[]), "of-project");
    assert_eq!(model_with(&[("ANTHROPIC_MODEL", "of-provider")], &[]), "of-provider");
    assert_eq!(
        model_with(&[("ANTHROPIC_MODEL", "of-provider"), ("LATHE_MODEL", "of-lathe")], &[]),
        "of-lathe"
    );
    assert_eq!(model_with(&[("LATHE_MODEL", "openai/x")], &["--model", "of-flag"]), "of-flag");
    assert_eq!(model_with(&[("LATHE_MODEL", "openai/x")], &["--provider", "anthropic"]), "of-project");
}

#[test]
fn a_provider_from_config_gets_its_key_and_headers() {
    let (scratch, server) = (Scratch::new(), agreeable());
    let url = server.url();
    scratch.write_config(&format!(
        "[providers.work]\napi = 'chat'\nbase_url = '{url}/v1'\napi_key_env = 'WORK_KEY'\nheaders = {{ X-Team = 'tools' }}"
    ));
    let run = || {
        let mut command = scratch.command(LATHE);
        command.args(["--model", "work/team/some-id", "-p", "hi"]);
        command
    };
    run().run().exits(2).stderr_has("WORK_KEY");
    run().env("WORK_KEY", KEY).run().succeeds();

    let request = server.request(0);
    assert_eq!((request.api, request.model.as_str()), (Api::Chat, "team/some-id"));
    assert_eq!(
        (&request.headers["x-team"], &request.headers["authorization"]),
        (&"tools".into(), &format!("Bearer {KEY}"))
    );
}

#[test]
fn with_several_keys_the_first_provider_is_taken_and_named() {
    let (scratch, server) = (Scratch::new(), agreeable());
    let mut command = scratch.command(LATHE);
    for provider in ["ANTHROPIC", "DEEPSEEK"] {
        command.env(format!("{provider}_API_KEY"), KEY).env(format!("{provider}_BASE_URL"), server.url());
    }
    command.args(["-p", "hi"]).run().succeeds().stderr_has("deepseek/deepseek-flash");
}

#[test]
fn another_openai_server_is_asked_for_its_only_model() {
    let scratch = Scratch::new();
    let run = |server: &Server| {
        scratch.command(LATHE).env("OPENAI_BASE_URL", server.url()).args(["-p", "hi"]).run()
    };
    let server = agreeable().with_models(&["the-one"]);
    run(&server).succeeds();
    assert_eq!(server.request(0).model, "the-one");
    run(&agreeable().with_models(&["first", "second"])).exits(2).stderr_has("first, second");
}

#[test]
fn a_dotenv_file_counts_only_when_it_is_named() {
    let (scratch, server, decoy) = (Scratch::new(), agreeable(), agreeable());
    scratch.write(".env", format!("export ANTHROPIC_BASE_URL={}\r\n", decoy.url()));
    scratch.wired(LATHE, &server, Api::Anthropic).args(["-p", "hi"]).run().succeeds();
    assert_eq!(decoy.request_count(), 0);
    scratch.wired(LATHE, &server, Api::Anthropic).args(["-p", "hi", "--env-file", ".env"]).run().succeeds();
    assert_eq!(decoy.request_count(), 1);
}

#[test]
fn bad_settings_name_their_place() {
    let (scratch, server) = (Scratch::new(), agreeable());
    let run = || {
        let mut command = scratch.wired(LATHE, &server, Api::Anthropic);
        command.args(["-p", "hi"]);
        command
    };
    run()
        .env("LATHE_PERMISSION_MODE", "yolo")
        .run()
        .exits(2)
        .stderr_has("LATHE_PERMISSION_MODE")
        .stderr_has("acceptEdits");
    run().env("LATHE_CONTEXT_WINDOW", "0").run().exits(2).stderr_has("context window");
    run().args(["--provider", "nobody"]).run().exits(2).stderr_has("no provider `nobody`");
    run().args(["--add-dir", "nowhere"]).run().exits(2).stderr_has("nowhere");
    scratch.write_config("# Mine\nmodle = 'x'");
    run().run().exits(2).stderr_has("config.toml, line 2").stderr_has("modle");
    assert_eq!(server.request_count(), 0);
}

#[test]
fn effort_and_extra_instructions_reach_the_model() {
    let (scratch, server) = (Scratch::new(), agreeable());
    let flags = ["-p", "hi", "--effort", "low", "--append-system-prompt", "Speak French."];
    scratch.wired(LATHE, &server, Api::Anthropic).args(flags).run().succeeds();
    assert_eq!(server.request(0).body["output_config"]["effort"], "low");
    assert!(server.request(0).system.contains("Speak French."));
}
