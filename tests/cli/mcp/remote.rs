//! Servers over HTTP: headers, and logging in with OAuth.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::os::unix::fs::PermissionsExt;
use std::sync::{Arc, Mutex};

use lathe_testkit::{Launch, Scratch, wait_for};
use serde_json::{Value, json};

use super::{assert_has, call, lathe_mcp, model, results, terminal, tool};

/// An MCP server that is also its own authorisation server. Each token is good until the next is issued.
struct Remote {
    origin: String,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    issued: usize,
    is_revoked: bool,
    /// As JSON text. Without it, a call is answered with its headers.
    result: Option<String>,
    is_streaming: bool,
}

impl Remote {
    fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let remote =
            Self { origin: format!("http://{}", listener.local_addr().unwrap()), state: Arc::default() };
        let (origin, state) = (remote.origin.clone(), remote.state.clone());
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let (head, body) = receive(&stream);
                let (status, reply) = respond(&origin, &mut state.lock().unwrap(), &head, &body);
                let kind = if reply.starts_with("data:") { "text/event-stream" } else { "application/json" };
                let framing = format!("Content-Type: {kind}\r\nContent-Length: {}", reply.len());
                write!(stream, "HTTP/1.1 {status}\r\n{framing}\r\nConnection: close\r\n\r\n{reply}").ok();
            }
        });
        remote
    }

    /// The server sends the address on to one with a slash at the end.
    fn configure(&self, scratch: &Scratch, more: &str) {
        scratch.write_config(&format!("[mcp_servers.web]\nurl = \"{}/mcp\"\n{more}", self.origin));
    }
}

fn receive(stream: &TcpStream) -> (String, String) {
    let mut reader = BufReader::new(stream);
    let lines: Vec<String> =
        reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let length = lines.iter().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    let mut body = String::new();
    reader.take(length.unwrap_or(0)).read_to_string(&mut body).ok();
    (lines.join("\n") + "\n", body)
}

fn token(number: usize) -> String {
    format!("made-up-access-token-{number}")
}

fn respond(origin: &str, state: &mut State, head: &str, body: &str) -> (String, String) {
    let ok = |reply: Value| ("200 OK".to_owned(), reply.to_string());
    let bare = |status: &str| (status.to_owned(), String::new());
    match head.split(" HTTP").next().unwrap() {
        "GET /.well-known/oauth-authorization-server" => ok(json!({
            "issuer": origin,
            "authorization_endpoint": format!("{origin}/authorize"),
            "token_endpoint": format!("{origin}/token"),
            "registration_endpoint": format!("{origin}/register"),
            "response_types_supported": ["code"],
            "code_challenge_methods_supported": ["S256"],
            "token_endpoint_auth_methods_supported": ["client_secret_post"],
        })),
        "POST /register" => ok(json!({ "client_id": "id", "client_secret": "hush", "redirect_uris": [] })),
        "POST /token" => {
            let grants = ["code=good".to_owned(), format!("refresh_token=made-up-refresh-{}", state.issued)];
            if !body.contains("client_secret=hush") || !grants.iter().any(|grant| body.contains(grant)) {
                return ("400 Bad Request".to_owned(), json!({ "error": "invalid_grant" }).to_string());
            }
            *state = State { issued: state.issued + 1, ..State::default() };
            let refresh = format!("made-up-refresh-{}", state.issued);
            ok(
                json!({ "access_token": token(state.issued), "token_type": "Bearer", "refresh_token": refresh }),
            )
        }
        "POST /mcp" => bare("307 Moved\r\nLocation: /mcp/"),
        "POST /mcp/" if state.is_revoked || !head.contains(&format!("Bearer {}\n", token(state.issued))) => {
            bare("401 Unauthorized\r\nWWW-Authenticate: Bearer")
        }
        "POST /mcp/" => {
            let request: Value = serde_json::from_str(body).unwrap();
            let server = json!({ "name": "web", "version": "1" });
            let result = match request["method"].as_str().unwrap() {
                "initialize" => {
                    json!({ "protocolVersion": "2025-11-25", "capabilities": { "tools": {} }, "serverInfo": server })
                }
                "tools/list" => json!({ "tools": [tool("headers", "")] }),
                "tools/call" if let Some(result) = &state.result => {
                    let answer = format!(r#"{{"jsonrpc":"2.0","id":{},"result":{result}}}"#, request["id"]);
                    let log =
                        format!(r#"{{"jsonrpc":"2.0","method":"notifications/message","params":{result}}}"#);
                    let streamed = format!("data: {log}\n\ndata: {answer}\n\n");
                    return ("200 OK".to_owned(), if state.is_streaming { streamed } else { answer });
                }
                "tools/call" => json!({ "content": [{ "type": "text", "text": head }] }),
                _ => return bare("202 Accepted"),
            };
            ok(json!({ "jsonrpc": "2.0", "id": request["id"], "result": result }))
        }
        _ => bare("404 Not Found"),
    }
}

/// Where the login page named in `shown` would send the browser back to, with `answer`.
fn way_back(shown: &str, answer: &str) -> Option<String> {
    let parameter = |name: &str| Some(shown.split_once(name)?.1.split_once(['&', '\n'])?.0.to_owned());
    let address = parameter("redirect_uri=")?.replace("%3A", ":").replace("%2F", "/");
    Some(format!("{address}?{answer}&state={}", parameter("state=")?))
}

/// Returns the status line.
fn browse(address: &str) -> String {
    let (host, path) = address.trim_start_matches("http://").split_once('/').unwrap();
    let mut stream = TcpStream::connect(host).unwrap();
    write!(stream, "GET /{path} HTTP/1.1\r\nHost: {host}\r\n\r\n").unwrap();
    BufReader::new(stream).lines().next().unwrap().unwrap()
}

fn headers_seen(scratch: &Scratch) -> String {
    results(scratch, [call("mcp__web__headers", json!({}))]).remove(0)
}

#[test]
fn headers_are_sent_and_their_secrets_masked() {
    let (scratch, remote) = (Scratch::new(), Remote::start());
    remote.configure(
        &scratch,
        &format!("headers = {{ Authorization = \"Bearer {}\", X-Team = \"${{LANG}}\" }}", token(0)),
    );
    let seen = headers_seen(&scratch);
    assert!(seen.contains("x-team: C.UTF-8") && !seen.contains(&token(0)), "{seen}");

    remote.state.lock().unwrap().is_revoked = true;
    lathe_mcp(&scratch, &["list"]).run().stdout_has("refused the Authorization header");
}

#[test]
#[cfg(target_os = "linux")]
fn an_answer_that_cannot_be_used_is_refused_at_once_within_a_memory_cap() {
    let (scratch, remote) = (Scratch::new(), Remote::start());
    remote.configure(&scratch, &format!("headers = {{ Authorization = 'Bearer {}' }}", token(0)));
    let data = |data: &str| format!(r#"{{"content":[],"structuredContent":{{"data":{data}}}}}"#);
    let zeros = data(&format!("[{}0]", "0,".repeat(3_000_000)));
    for (is_streaming, result, expected) in [
        (true, data(r#""cut \ud83d""#), "cut \u{fffd}"),
        (true, data("NaN"), "does not follow the protocol"),
        (true, zeros.clone(), "more than 500000 values"),
        (true, data(&format!(r#""{}""#, "x".repeat(16 << 20))), "over 16 MiB"),
        (false, zeros, "over 4 MiB"),
    ] {
        *remote.state.lock().unwrap() = State { result: Some(result), is_streaming, ..State::default() };
        let model = model([call("mcp__web__headers", json!({}))]);
        crate::within_megabytes(120, &scratch, &model).args(["--allow", "mcp__web"]).run().succeeds();
        assert_has(model.request(1).last_result(), expected);
    }
}

#[test]
fn a_login_is_stored_privately_refreshed_and_forgotten() {
    let (scratch, remote) = (Scratch::new(), Remote::start());
    remote.configure(&scratch, "");
    assert_eq!(lathe_mcp(&scratch, &["list", "--json"]).run().json()[0]["state"], "needs login");

    let login = lathe_mcp(&scratch, &["login", "web"]).env("BROWSER", "true").start();
    let address = wait_for(|| way_back(&login.stderr(), "code=good"));
    assert_has(&browse(&address.replace("state=", "state=x")), "404");
    assert_has(&browse(&address), "200");
    login.finish().succeeds().stdout_has("Logged in to web.");
    let files = scratch.files(scratch.home.join(".config/lathe/mcp-logins"));
    let file = files.iter().find(|file| file.extension().unwrap() == "json").unwrap();
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    assert_has(&scratch.read(file), "\"version\": 1");

    for issued in [2, 3] {
        remote.state.lock().unwrap().is_revoked = true;
        let seen = headers_seen(&scratch);
        assert!(seen.contains("POST /mcp/") && !seen.contains("made-up-access"), "{seen}");
        assert_has(&scratch.read(file), &token(issued));
    }

    scratch.write(file, scratch.read(file).replace("\"version\": 1", "\"version\": 2"));
    lathe_mcp(&scratch, &["list"]).run().stderr_has("saved by a newer lathe");
    lathe_mcp(&scratch, &["logout", "web"]).run().succeeds().stdout_has("Logged out");
    assert_has(&headers_seen(&scratch), "needs a login");
}

#[test]
fn a_refused_login_fails_with_the_reason() {
    let (scratch, remote) = (Scratch::new(), Remote::start());
    remote.configure(&scratch, "");
    let login = lathe_mcp(&scratch, &["login", "web"]).env("BROWSER", "true").start();
    browse(&wait_for(|| way_back(&login.stderr(), "error=access_denied")));
    login.finish().exits(1).stderr_has("the login was refused (access_denied)");
}

#[test]
fn a_session_logs_in_with_an_address_pasted_from_another_machine() {
    let (scratch, remote) = (Scratch::new(), Remote::start());
    remote.configure(&scratch, "");
    let page = scratch.root.join("page");
    let browser =
        scratch.write_executable(scratch.root.join("browser"), &format!("#!/bin/sh\necho \"$1\" >{page:?}"));
    let env_file = scratch.write(scratch.root.join("env"), format!("BROWSER={}", browser.display()));
    let model = model([call("mcp__web__headers", json!({}))]);
    let terminal =
        terminal(&scratch, &model, &["--allow", "mcp__web", "--env-file", env_file.to_str().unwrap()]);
    terminal.wait_for("it needs a login").send("/mcp login web").wait_for("paste the address");
    let address = wait_for(|| way_back(&std::fs::read_to_string(&page).ok()?, "code=good"));
    terminal.send(&address).wait_for("web is ready, with 1 tool").send("go");
    assert_has(model.request(1).last_result(), "POST /mcp/");
}
