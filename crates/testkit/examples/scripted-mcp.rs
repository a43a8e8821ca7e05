//! Plays a [`Behavior`].

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::Duration;

use serde_json::{Value, json};
use testkit::mcp::Behavior;

fn main() -> io::Result<()> {
    let path = PathBuf::from(std::env::args_os().nth(1).expect("the file of its behavior"));
    let behavior: Behavior = serde_json::from_slice(&fs::read(&path)?)?;
    let mut log = File::options().create(true).append(true).open(path.with_extension("log"))?;
    if behavior.stubborn {
        Command::new("setsid")
            .args(["sleep", "600"])
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()?;
    }
    log.write_all(b"started\n")?;
    if let Some(cause) = &behavior.fails_with {
        eprintln!("{cause}");
        std::process::exit(3);
    }
    std::thread::sleep(Duration::from_millis(behavior.start_ms));
    testkit::wait_until("the gate", || behavior.gate.as_ref().is_none_or(|gate| gate.exists()));

    let mut messages = io::stdin().lines().map_while(Result::ok).map(|line| {
        log.write_all(format!("{line}\n").as_bytes()).expect("a writable log");
        serde_json::from_str::<Value>(&line).unwrap_or_default()
    });
    let mut is_discovered = false;
    while let Some(message) = messages.next() {
        let (Some(id), Some(method)) = (message.get("id"), message["method"].as_str()) else { continue };
        let params = &message["params"];
        is_discovered |= method == "server/discover" && behavior.modern;
        if method == "initialize" && is_discovered {
            send(json!({"id": id, "error": {"code": -32022, "message": "Unsupported protocol version"}}));
        } else if method == "subscriptions/listen" && behavior.modern {
            let meta = json!({"io.modelcontextprotocol/subscriptionId": id});
            let params = json!({"_meta": meta, "notifications": params["notifications"]});
            send(json!({"method": "notifications/subscriptions/acknowledged", "params": params}));
        } else if let Some(mut result) = answer(&behavior, method, params, &mut messages) {
            if params["_meta"].get("io.modelcontextprotocol/protocolVersion").is_some() {
                result["resultType"] = "complete".into();
                if method != "tools/call" {
                    (result["ttlMs"], result["cacheScope"]) = (60_000.into(), "private".into());
                }
            }
            send(json!({"id": id, "result": result}));
        } else {
            send(json!({"id": id, "error": {"code": -32601, "message": "Method not found"}}));
        }
    }
    if behavior.stubborn {
        std::thread::sleep(Duration::from_mins(10));
    }
    Ok(())
}

fn answer(behavior: &Behavior, method: &str, params: &Value, later: &mut impl Iterator<Item = Value>) -> Option<Value> {
    let info = json!({"name": "scripted", "version": "1"});
    Some(match method {
        "initialize" => json!({
            "protocolVersion": params["protocolVersion"], "capabilities": {"tools": {}, "logging": {}},
            "serverInfo": info, "instructions": behavior.instructions,
        }),
        "server/discover" if behavior.modern => json!({
            "supportedVersions": ["2026-07-28"], "capabilities": {"tools": {"listChanged": true}},
            "_meta": {"io.modelcontextprotocol/serverInfo": info}, "instructions": behavior.instructions,
        }),
        "ping" | "logging/setLevel" => json!({}),
        "tools/list" => {
            let first: usize = params["cursor"].as_str().map_or(Some(0), |cursor| cursor.parse().ok())?;
            let count = if behavior.page_size == 0 { behavior.tools.len() } else { behavior.page_size };
            let mut page = json!({"tools": behavior.tools.iter().skip(first).take(count).collect::<Vec<_>>()});
            if first + count < behavior.tools.len() {
                page["nextCursor"] = (first + count).to_string().into();
            }
            page
        }
        "tools/call" => {
            let mut said = params["arguments"].clone();
            if let Some(code) = said["exit"].as_i64() {
                std::process::exit(i32::try_from(code).ok()?);
            }
            if let Some(method) = said["ask"].as_str() {
                send(json!({"id": "asked", "method": method}));
                said = later.find(|message| message["id"] == "asked")?["result"].take();
            }
            json!({"content": [{"type": "text", "text": format!("the server got {said}")}]})
        }
        _ => return None,
    })
}

fn send(mut message: Value) {
    message["jsonrpc"] = "2.0".into();
    let _ = io::stdout().write_all(format!("{message}\n").as_bytes());
}
