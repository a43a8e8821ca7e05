//! The ACP agent on stdio.

use std::collections::{BTreeMap, HashMap};
use std::io::BufRead;
use std::sync::{Arc, Condvar, LazyLock, Mutex, mpsc};

use serde_json::{Value, json};
use testkit::{Moment, ProviderCall, Seen};

use crate::call::{Call, Peer};
use crate::process::PROCESS;
use crate::provider;

const MODES: [&str; 5] = ["default", "plan", "auto-edit", "auto", "yolo"];
const MODELS: [&str; 2] = ["small", "large"];

static STATE: LazyLock<Mutex<State>> = LazyLock::new(Mutex::default);
static CHANGED: Condvar = Condvar::new();

#[derive(Default)]
struct State {
    sessions: BTreeMap<String, Session>,
    /// Who waits for a response, by the id of their request as JSON.
    asked: HashMap<String, mpsc::Sender<Value>>,
    serving: usize,
}

#[derive(Default)]
struct Session {
    cwd: Value,
    cancels: u64,
    cancelled: Arc<Condvar>,
    /// The updates that a load replays.
    history: Vec<Value>,
}

impl State {
    fn cancels(&self, session: &str) -> Option<u64> {
        self.sessions.get(session).map(|session| session.cancels)
    }
}

/// Serves until stdin ends.
pub(crate) fn serve() {
    for line in std::io::stdin().lock().split(b'\n').map_while(Result::ok) {
        let frame = serde_json::from_slice(&line).unwrap_or_else(|_| Value::from(String::from_utf8_lossy(&line)));
        PROCESS.log(|| Seen::Frame(frame.clone()));
        if let Some(method) = frame["method"].as_str().map(String::from) {
            accept(method, frame);
        } else if let Some(asker) = STATE.lock().unwrap().asked.remove(&frame["id"].to_string()) {
            let _ = asker.send(frame);
        }
    }
}

/// Does in arrival order what must not race, and gives whatever can block a thread.
fn accept(method: String, mut frame: Value) {
    let nth = PROCESS.count(&method);
    let mut call = Call::new(Peer::Stdio(frame.get("id").cloned()));
    call.params = frame["params"].take();
    call.session = match method.as_str() {
        "session/new" => format!("session-{}-{nth}", std::process::id()),
        _ => call.params["sessionId"].as_str().unwrap_or_default().into(),
    };
    let mut state = STATE.lock().unwrap();
    match method.as_str() {
        "session/new" | "session/load" | "session/resume" => {
            state.sessions.entry(call.session.clone()).or_default().cwd = call.params["cwd"].clone();
        }
        "session/cancel" | "session/close" => {
            if let Some(session) = state.sessions.get_mut(&call.session) {
                session.cancels += 1;
                session.cancelled.notify_all();
            }
        }
        _ => {}
    }
    call.cancels = state.cancels(&call.session);
    state.serving += 1;
    drop(state);

    let moments = [Moment::Before, Moment::Instead, Moment::After].map(|moment| moment(method.clone()));
    let may_block = method == "session/prompt" || moments.iter().any(|moment| PROCESS.has_hook(moment));
    let mut work = move || {
        let [before, instead, after] = &moments;
        call.play(before, nth);
        let replaced = call.play(instead, nth);
        if !call.replied {
            if !replaced {
                usual_work(&method, &mut call);
            }
            let outcome = usual_outcome(&method, &call);
            call.reply(outcome);
        }
        call.play(after, nth);
        STATE.lock().unwrap().serving -= 1;
        CHANGED.notify_all();
    };
    if may_block {
        std::thread::spawn(work);
    } else {
        work();
    }
}

fn usual_work(method: &str, call: &mut Call) {
    match method {
        "session/prompt" => {
            if provider::base_url().is_some() {
                provider::call(call, &ProviderCall::default());
            } else {
                call.answer = call.prompt();
                call.send(call.chunk_frame(&call.answer));
            }
            let chunk = |kind, text: &str| json!({"sessionUpdate": kind, "content": {"type": "text", "text": text}});
            if let Some(session) = STATE.lock().unwrap().sessions.get_mut(&call.session) {
                session.history.push(chunk("user_message_chunk", &call.prompt()));
                session.history.push(chunk("agent_message_chunk", &call.answer));
            }
        }
        "session/load" => {
            let history = STATE.lock().unwrap().sessions[&call.session].history.clone();
            for update in history {
                call.send(call.update_frame(update));
            }
        }
        _ => {}
    }
}

fn usual_outcome(method: &str, call: &Call) -> Result<Value, Value> {
    let mut state = STATE.lock().unwrap();
    let choose = |key: &str, known: &[&str]| match call.params[key].as_str() {
        Some(choice) if known.contains(&choice) => Ok(json!({})),
        _ => Err(json!({"code": -32602, "message": format!("unknown {key}")})),
    };
    match method {
        "initialize" => Ok(json!({
            "protocolVersion": 1,
            "agentInfo": {"name": PROCESS.script.name, "version": "1.2.3"},
            "agentCapabilities": {"loadSession": true, "sessionCapabilities": {"close": {}, "list": {}, "resume": {}}},
            "authMethods": [],
        })),
        "session/new" => {
            let mut result = settings();
            result["sessionId"] = call.session.clone().into();
            Ok(result)
        }
        "session/load" | "session/resume" => Ok(settings()),
        "session/list" => {
            let listed = state.sessions.iter().map(|(id, session)| json!({"sessionId": id, "cwd": session.cwd}));
            Ok(json!({"sessions": listed.collect::<Value>()}))
        }
        "session/close" => {
            state.sessions.remove(&call.session);
            Ok(json!({}))
        }
        "session/prompt" => {
            let running = state.cancels(&call.session) == call.cancels;
            Ok(json!({"stopReason": if running { "end_turn" } else { "cancelled" }}))
        }
        "session/set_mode" => choose("modeId", &MODES),
        "session/set_model" => choose("modelId", &MODELS),
        "authenticate" => Ok(json!({})),
        _ => Err(json!({"code": -32601, "message": "Method not found"})),
    }
}

fn settings() -> Value {
    json!({
        "modes": {"currentModeId": MODES[0], "availableModes": MODES.map(|id| json!({"id": id, "name": id}))},
        "models": {"currentModelId": MODELS[0], "availableModels": MODELS.map(|id| json!({"modelId": id, "name": id}))},
    })
}

pub(crate) fn ask(call: &Call, id: Value, method: &str, params: &Value) -> Value {
    let (sender, response) = mpsc::channel();
    STATE.lock().unwrap().asked.insert(id.to_string(), sender);
    let mut request = json!({"jsonrpc": "2.0", "id": null, "method": method, "params": params});
    request["id"] = id;
    call.send(request);
    response.recv().expect("no two open requests with one id")
}

pub(crate) fn wait_for_cancel(call: &Call) {
    let state = STATE.lock().unwrap();
    let Some(cancelled) = state.sessions.get(&call.session).map(|session| Arc::clone(&session.cancelled)) else {
        return;
    };
    let running = |state: &mut State| state.cancels(&call.session) == call.cancels;
    drop(cancelled.wait_while(state, running));
}

pub(crate) fn drain() {
    drop(CHANGED.wait_while(STATE.lock().unwrap(), |state| state.serving > 0));
}
