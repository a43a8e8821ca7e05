//! The daemon's connection to its ACP child.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Stdio};
use std::sync::{Arc, Mutex, mpsc};

use serde_json::{Value, json};

use crate::process::PROCESS;
use crate::{children, daemon};

/// Who waits for a response, by request id. It is gone once the child's stdout has ended.
type Waiting = Arc<Mutex<Option<HashMap<u64, mpsc::Sender<Value>>>>>;

static CHILD: Mutex<Option<(Child, Waiting)>> = Mutex::new(None);

/// Starts the child, after killing the one before.
pub(crate) fn replace() {
    let mut slot = CHILD.lock().unwrap();
    if let Some((mut old, _)) = slot.take() {
        old.kill().and_then(|()| old.wait()).expect("the old child ends");
    }
    let mut command = children::command(PROCESS.script.daemon_child.as_ref().expect("a daemon"));
    let mut child = command.arg("--acp").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().expect("a child");
    let stdout = BufReader::new(child.stdout.take().unwrap());
    let waiting: Waiting = Arc::new(Mutex::new(Some(HashMap::new())));
    *slot = Some((child, Arc::clone(&waiting)));
    drop(slot);
    std::thread::spawn(move || {
        for line in stdout.split(b'\n').map_while(Result::ok) {
            let mut frame: Value = serde_json::from_slice(&line).unwrap_or_default();
            if frame["method"] == "session/update" {
                daemon::relay(frame["params"].take());
            } else if let Some(id) = frame["id"].as_u64()
                && let Some(asker) = waiting.lock().unwrap().as_mut().and_then(|all| all.remove(&id))
            {
                let _ = asker.send(frame);
            }
        }
        waiting.lock().unwrap().take();
    });
    let _ = request("initialize", &json!({"protocolVersion": 1}));
}

pub(crate) fn notify(method: &str, params: &Value) {
    write(&json!({"jsonrpc": "2.0", "method": method, "params": params}));
}

pub(crate) fn request(method: &str, params: &Value) -> Result<Value, Value> {
    let id = PROCESS.count("bridge");
    let (sender, response) = mpsc::channel();
    let waiting = Arc::clone(&CHILD.lock().unwrap().as_ref().expect("a child").1);
    waiting.lock().unwrap().as_mut().map(move |all| all.insert(id, sender));
    write(&json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params}));
    let frame = response.recv().map_err(|_| json!({"message": "the child has died"}))?;
    frame.get("result").cloned().ok_or_else(|| frame["error"].clone())
}

fn write(frame: &Value) {
    if let Some(stdin) = CHILD.lock().unwrap().as_mut().and_then(|(child, _)| child.stdin.as_mut()) {
        let _ = stdin.write_all(format!("{frame}\n").as_bytes());
    }
}
