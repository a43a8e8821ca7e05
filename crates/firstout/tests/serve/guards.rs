//! The token, `Host` and `Origin`, and the limits on requests.

use std::io::Write;

use serde_json::json;
use testkit::{Log, Script, Signal, Step, wait_until};

use crate::client::TOKEN;
use crate::daemon::{Daemon, prompt_body, serve};
use crate::{PROMPT, said};

#[test]
fn everything_but_plain_health_needs_the_token() {
    let daemon = Daemon::start(&Script::new());
    for credential in ["", "Bearer wrong", &format!("Bearer {TOKEN}x"), &format!("Basic {TOKEN}"), TOKEN] {
        for line in ["POST /session", "GET /capabilities", "GET /health?deep=1", "GET /session/s/events", "GET /zz"] {
            daemon.send(line, &[("authorization", credential)], "").refused(401, "unauthorized");
        }
    }
    assert_eq!(daemon.send("GET /health", &[("authorization", "")], "").expect(200), json!({"status": "ok"}));
    daemon.get("/zz").refused(404, "route_not_found");
    daemon.get("/session").refused(405, "route_not_found");
    let strict = Daemon::with(&["--require-auth"], &Script::new());
    strict.send("GET /health", &[("authorization", "")], "").refused(401, "unauthorized");
}

#[test]
fn a_generated_token_is_shown_once() {
    let daemon = Daemon::spawn(serve(&["--"]).args(Script::new().command()).env_clear());
    let token = daemon.stderr().split_whitespace().last().unwrap().to_owned();
    daemon.try_create().refused(401, "unauthorized");
    daemon.send("POST /session", &[("authorization", &format!("Bearer {token}"))], "").expect(200);
    assert_eq!((token.len(), daemon.stderr().matches(&token).count()), (64, 1));
}

#[test]
fn the_flag_wins_over_the_variables_and_the_sdks_own_variable_works() {
    let command = Script::new().command();
    let flag = format!("--token={TOKEN}");
    Daemon::spawn(serve(&[&flag, "--"]).args(&command).env("FIRSTOUT_SERVER_TOKEN", "another")).create();
    Daemon::spawn(serve(&["--"]).args(&command).env_clear().env("QWEN_SERVER_TOKEN", format!("{TOKEN}\r\n"))).create();
}

#[test]
fn a_token_on_stdin_ends_with_its_line() {
    let (stdin, mut still_open) = std::io::pipe().unwrap();
    write!(still_open, "\u{FEFF}\r\n{TOKEN}\r\n").unwrap();
    Daemon::spawn(serve(&["--token-stdin", "--"]).args(Script::new().command()).env_clear().stdin(stdin)).create();
}

#[test]
fn the_token_reaches_neither_the_agent_nor_the_log() {
    let log = Log::new();
    let leak = [Step::stdout("{{prompt}}\n"), Step::stderr("{{prompt}}\n"), Step::Exit(1)];
    let mut command = serve(&["--token", TOKEN, "--"]);
    command.args(Script::new().log(&log).before(PROMPT, leak).command()).env("KEPT", "yes");
    command.env("QWEN_SERVER_TOKEN", "another").env("HEADER", format!("Bearer {TOKEN}"));
    let mut daemon = Daemon::spawn(&mut command);
    let session = daemon.create();
    assert_eq!(log.starts()[0].env().keys().collect::<Vec<_>>(), ["KEPT"]);
    let tests_children = firstout_process::descendants(std::process::id()).unwrap();
    let arguments = tests_children.iter().find(|process| process.pid == daemon.pid()).unwrap().arguments();
    assert!(arguments[1] == "serve" && !arguments.concat().contains(TOKEN), "{arguments:?}");

    let mut stream = session.events();
    session.prompt(TOKEN);
    stream.until("session_died");
    assert!(!daemon.get("/daemon/status?detail=full").body.to_string().contains(TOKEN));
    // A shutdown waits only a moment for the log.
    wait_until("the agent's end in the log", || daemon.stderr().contains("The agent ended"));
    daemon.stop(Signal::TERM);
    assert!(daemon.stderr().contains("[token]") && !daemon.stderr().contains(TOKEN), "{}", daemon.stderr());
}

#[test]
fn cutting_the_agents_stderr_short_leaves_no_part_of_the_token() {
    let leak = [Step::stderr(&format!("{{{{prompt}}}}{}", " ".repeat(1990))), Step::Exit(1)];
    let daemon = Daemon::start(&Script::new().before(PROMPT, leak));
    let session = daemon.create();
    let mut stream = session.events();
    session.prompt(TOKEN);
    let error = stream.first("turn_error").to_string();
    assert!(!error.contains(&TOKEN[TOKEN.len() - 10..]), "{error}");
}

#[test]
fn a_foreign_host_or_origin_is_refused_even_with_the_token() {
    let flags = ["--allow-host", "proxy.test", "--allow-origin", "https://app.test"];
    let daemon = Daemon::with(&flags, &Script::new());
    let port = daemon.address.rsplit(':').next().unwrap();
    let send = |name, value: &str| daemon.send("GET /health", &[(name, &value.replace("PORT", port))], "");
    for host in ["evil.test:PORT", "127.0.0.1", "localhost:1", "localhost.evil.test:PORT", "a@localhost:PORT", ""] {
        send("host", host).refused(403, "invalid_host");
    }
    for host in ["LOCALHOST:PORT", "[::1]:PORT", "host.docker.internal:PORT", "proxy.test", "proxy.test:8443"] {
        send("host", host).expect(200);
    }
    for origin in ["null", "http://evil.test:PORT", "http://localhost:1", "http://app.test", "https://127.0.0.1:PORT"] {
        send("origin", origin).refused(403, "origin_denied");
    }
    assert!(!send("origin", "http://localhost:PORT").headers.contains_key("access-control-allow-origin"));
    send("origin", "http://127.0.0.1:PORT").expect(200);

    let page = [("origin", "https://app.test"), ("authorization", "")];
    let preflight = daemon.send("OPTIONS /session", &page, "");
    assert_eq!((preflight.status, &*preflight.headers["access-control-allow-origin"]), (204, "https://app.test"));
    daemon.send("POST /session", &page, "").refused(401, "unauthorized");
}

#[test]
fn a_refused_request_never_reaches_the_agent_or_harms_a_session() {
    let log = Log::new();
    let daemon = Daemon::start(&Script::new().log(&log));
    let session = daemon.create();
    let prompt = |body: &str| session.send("POST", "/prompt", body);
    let too_deep = format!(r#"{{"prompt":[{{"a":{}{}}}]}}"#, "[".repeat(20_000), "]".repeat(20_000));
    assert!(prompt(&too_deep).refused(400, "invalid_json")["detail"].as_str().unwrap().contains("100 levels"));
    for broken in ["{", "7", r#"{"prompt":[{"type":"text","text":"\ud83d"}]}"#] {
        prompt(broken).refused(400, "invalid_json");
    }
    for shapeless in ["", r#"{"prompt":[]}"#, r#"{"prompt":"hi"}"#, r#"{"prompt":[{},"hi"]}"#] {
        prompt(shapeless).refused(400, "invalid_prompt");
    }
    prompt(&prompt_body(&"x".repeat(11 << 20)).to_string()).refused(413, "body_too_large");
    let pieces = format!("100000\r\n{}\r\n", " ".repeat(1 << 20)).repeat(11) + "0\r\n\r\n";
    let chunked = [("transfer-encoding", "chunked"), ("content-length", "")];
    daemon.send("POST /session", &chunked, &pieces).refused(413, "body_too_large");
    daemon.send("POST /session", &[("content-encoding", "gzip")], "{}").refused(415, "unsupported_encoding");
    daemon.send("POST /session", &[("x-qwen-client-id", "a b")], "").refused(400, "invalid_client_id");
    daemon.send("GET /health", &[("x-padding", &"x".repeat(20_000))], "").expect(431);
    daemon.get("/session/%FF/status").refused(400, "invalid_path");
    assert_eq!(log.frames().len(), 2);

    let text = "y".repeat(1 << 20);
    assert!(said(&session.turn(&text)) == [&text]);
}
