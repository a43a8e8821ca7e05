//! The HTTP and SSE daemon.

use std::collections::HashMap;
use std::io::{BufReader, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, LazyLock, Mutex};
use std::time::Duration;

use serde_json::{Value, json};
use testkit::http::{EVENT_STREAM_HEAD, Request};
use testkit::{Moment, Seen, route};

use crate::bridge;
use crate::call::{Call, Peer};
use crate::process::{PROCESS, write_stdout};

const EPOCH: &str = "6f1c1f0e-52d1-4a53-9f0a-0c7d1d3b8a11";

static SESSIONS: LazyLock<Mutex<HashMap<String, Session>>> = LazyLock::new(Mutex::default);

#[derive(Default)]
struct Session {
    /// The event with id 1 comes first.
    events: Vec<Value>,
    streams: Vec<Arc<TcpStream>>,
    turn: Option<String>,
}

fn flag(name: &str) -> Option<String> {
    std::env::args().skip_while(|argument| argument != name).nth(1)
}

pub(crate) fn serve() {
    let listener = TcpListener::bind(format!("127.0.0.1:{}", flag("--port").unwrap_or("0".into()))).expect("a port");
    bridge::replace();
    let address = listener.local_addr().unwrap();
    write_stdout(format!("scripted serve listening on http://{address} (mode=http-bridge)\n").as_bytes());
    for stream in listener.incoming().flatten().map(Arc::new) {
        std::thread::spawn(move || {
            let _ = stream.set_nodelay(true);
            let mut reader = BufReader::new(&*stream);
            while let Ok(request) = Request::read(&mut reader) {
                handle(&stream, &request);
            }
        });
    }
}

fn handle(stream: &Arc<TcpStream>, request: &Request) {
    let mut call = Call::new(Peer::Http(Arc::clone(stream)));
    call.params = request.body.clone();
    let mut segments: Vec<_> = request.path.split('?').next().unwrap().split('/').collect();
    if let [_, "session", id, ..] = &mut segments[..] {
        call.session = std::mem::replace(id, ":id").into();
    }
    let name = format!("{} {}", request.method, segments.join("/"));
    let Request { path, headers, body, .. } = request;
    PROCESS.log(|| Seen::Frame(json!({"method": name, "params": body, "path": path, "headers": headers})));

    let token = flag("--token").or_else(|| std::env::var("QWEN_SERVER_TOKEN").ok());
    if token.is_some_and(|token| headers.get("authorization") != Some(&format!("Bearer {token}"))) {
        return call.reply_http(401, r#"{"error":"Unauthorized"}"#);
    }
    let Some(cursor) =
        with_session(&call.session, |session| session.events.len()).or(call.session.is_empty().then_some(0))
    else {
        return call.reply_http(404, r#"{"error":"No such session","code":"session_not_found"}"#);
    };
    let nth = PROCESS.count(&name);
    call.turn = (name == route::PROMPT).then(|| format!("prompt-{nth}"));
    call.play(&Moment::Before(name.clone()), nth);
    let replaced = call.play(&Moment::Instead(name.clone()), nth);
    if !call.replied {
        respond(&name, &mut call, request, cursor);
        if name == route::PROMPT && !replaced && !call.turn_ran {
            let mut call = call.clone();
            std::thread::spawn(move || run_turn(&mut call));
        }
    }
    call.play(&Moment::After(name), nth);
}

fn respond(name: &str, call: &mut Call, request: &Request, cursor: usize) {
    match name {
        route::CREATE => {
            let cwd = call.params.get("cwd").cloned().unwrap_or_else(|| call.expand("{{cwd}}").into());
            let created = bridge::request("session/new", &json!({"cwd": cwd, "mcpServers": []})).map(|result| {
                call.session = result["sessionId"].as_str().unwrap_or_default().into();
                SESSIONS.lock().unwrap().insert(call.session.clone(), Session::default());
                json!({"sessionId": call.session, "workspaceCwd": cwd, "attached": false, "clientId": "client_1"})
            });
            call.reply(created.map_err(|error| json!({"error": error["message"]})));
        }
        route::EVENTS => subscribe(call, request),
        route::PROMPT => {
            call.reply_http(
                202,
                &json!({"promptId": call.turn, "lastEventId": cursor, "eventEpoch": EPOCH}).to_string(),
            );
        }
        route::CANCEL => {
            bridge::notify("session/cancel", &json!({"sessionId": call.session}));
            call.reply_http(204, "");
        }
        route::CLOSE => {
            call.send(json!({"type": "session_closed", "data": {"sessionId": call.session, "reason": "client_close"}}));
            end_streams(&call.session);
            SESSIONS.lock().unwrap().remove(&call.session);
            call.reply_http(204, "");
        }
        route::HEALTH => call.reply(Ok(json!({"status": "ok"}))),
        route::CAPABILITIES => {
            let features = ["session_create", "session_scope_override", "non_blocking_prompt", "session_events"];
            call.reply(Ok(json!({"v": 1, "mode": "http-bridge", "features": features})));
        }
        route::STATUS => {
            let wait = json!({"count": 1, "meanMs": 0, "maxMs": 0, "lastMs": 0});
            let runtime = json!({"channel": {"live": true}, "perf": {"promptQueueWait": wait}});
            call.reply(Ok(json!({"v": 1, "status": "ok", "daemon": {"pid": std::process::id()}, "runtime": runtime})));
        }
        _ => call.reply_http(404, r#"{"error":"No such route"}"#),
    }
}

fn with_session<T>(id: &str, work: impl FnOnce(&mut Session) -> T) -> Option<T> {
    SESSIONS.lock().unwrap().get_mut(id).map(work)
}

fn subscribe(call: &Call, request: &Request) {
    let Peer::Http(stream) = &call.peer else { unreachable!("a daemon's peer") };
    with_session(&call.session, |session| {
        let head = format!("{EVENT_STREAM_HEAD}x-qwen-event-epoch: {EPOCH}\r\n\r\n");
        let _ = (&**stream).write_all(head.as_bytes());
        write_lines(stream, "retry: 3000\n\n");
        if let Some(mut cursor) = request.headers.get("last-event-id").and_then(|text| text.parse::<usize>().ok()) {
            let other_epoch = request.headers.get("x-qwen-event-epoch").is_some_and(|epoch| epoch != EPOCH);
            if other_epoch || cursor > session.events.len() {
                write_event(
                    stream,
                    &json!({"v": 1, "type": "state_resync_required", "data": {"reason": "epoch_reset"}}),
                );
                cursor = 0;
            }
            let missed = &session.events[cursor..];
            for event in missed {
                write_event(stream, event);
            }
            write_event(stream, &json!({"v": 1, "type": "replay_complete", "data": {"replayedCount": missed.len()}}));
        }
        session.streams.push(Arc::clone(stream));
    });
}

pub(crate) fn run_turn(call: &mut Call) {
    call.turn_ran = true;
    with_session(&call.session, |session| session.turn.clone_from(&call.turn));
    let content = json!({"type": "text", "text": call.prompt()});
    let echo = json!({"sessionUpdate": "user_message_chunk", "content": content, "_meta": {"source": "bridge-echo"}});
    call.send(call.update_frame(echo));
    let params = json!({"sessionId": call.session, "prompt": call.params["prompt"]});
    let (kind, mut data) = match bridge::request("session/prompt", &params) {
        Ok(result) => ("turn_complete", json!({"stopReason": result["stopReason"]})),
        Err(error) => ("turn_error", json!({"message": error["message"], "code": error["code"].to_string()})),
    };
    data["sessionId"] = call.session.clone().into();
    data["promptId"] = call.turn.clone().into();
    with_session(&call.session, |session| session.turn = None);
    call.send(json!({"type": kind, "promptId": call.turn, "data": data}));
}

/// Publishes an update of the child's.
pub(crate) fn relay(params: Value) {
    let id = params["sessionId"].as_str().unwrap_or_default().to_owned();
    let mut event = json!({"type": "session_update", "promptId": with_session(&id, |session| session.turn.clone())});
    event["data"] = params;
    publish(&id, event);
}

pub(crate) fn publish(id: &str, mut event: Value) {
    with_session(id, |session| {
        let fields = event.as_object_mut().expect("an event is an object");
        let numbered = !fields.contains_key("id");
        fields.entry("id").or_insert((session.events.len() + 1).into());
        fields.entry("v").or_insert(1.into());
        fields.retain(|_, value| !value.is_null());
        for stream in &session.streams {
            write_event(stream, &event);
        }
        if numbered {
            session.events.push(event);
        }
    });
}

pub(crate) fn end_streams(id: &str) {
    for stream in with_session(id, |session| std::mem::take(&mut session.streams)).unwrap_or_default() {
        let _ = stream.shutdown(Shutdown::Both);
    }
}

fn write_event(stream: &TcpStream, event: &Value) {
    let id = event.get("id").map(|id| format!("id: {id}\n")).unwrap_or_default();
    let data =
        if PROCESS.script.awkward_sse { format!("{event:#}").replace('\n', "\ndata: ") } else { event.to_string() };
    write_lines(stream, &format!("{id}event: {}\ndata: {data}\n\n", event["type"].as_str().unwrap_or_default()));
}

fn write_lines(mut stream: &TcpStream, lines: &str) {
    if !PROCESS.script.awkward_sse {
        return drop(stream.write_all(lines.as_bytes()));
    }
    for piece in lines.replace('\n', "\r\n").split_inclusive('\r') {
        let _ = stream.write_all(piece.as_bytes());
        std::thread::sleep(Duration::from_micros(300));
    }
}
