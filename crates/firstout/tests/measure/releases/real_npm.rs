//! The real npm, against a registry on loopback.

use std::fs;
use std::io::{BufReader, Write};
use std::net::TcpListener;

use serde_json::{Value, json};
use testkit::http::Request;
use testkit::{Script, real};

use super::stand_in::PACKAGE;
use crate::lab::{Lab, Run, read_json};

/// Writes down whether it can reach the registry, and what it knows of the user.
const POSTINSTALL: &str = r#"
const note = (reached) => {
  require("fs").writeFileSync("seen.json", JSON.stringify({ reached, secret: process.env.SECRET, home: process.env.HOME }));
  process.exit(0);
};
require("net").connect(PORT, "127.0.0.1").on("connect", () => note(true)).on("error", () => note(false));
"#;

/// Packs each manifest with a scripted agent, and serves them. Gives the registry's address.
fn publish(lab: &Lab, manifests: Vec<Value>) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (port, folder) = (listener.local_addr().unwrap().port(), lab.path("registry"));
    let url = format!("http://127.0.0.1:{port}");
    lab.install("package/agent", Script::new());
    lab.write("package/postinstall.js", POSTINSTALL.replace("PORT", &port.to_string()));
    let mut packages = json!({});
    for (number, mut manifest) in manifests.into_iter().enumerate() {
        lab.write("package/package.json", manifest.to_string());
        let tarball = format!("registry/{number}.tgz");
        lab.write(&tarball, "");
        assert!(lab.command("tar").args(["czf", &tarball, "package"]).status().unwrap().success());
        manifest["dist"] = json!({ "tarball": format!("{url}/{number}.tgz") });
        let [name, version] = ["name", "version"].map(|key| manifest[key].as_str().unwrap().to_owned());
        packages[&name]["name"] = json!(name);
        packages[&name]["dist-tags"]["latest"] = json!(version);
        packages[&name]["versions"][&version] = manifest;
    }
    std::thread::spawn(move || {
        for mut socket in listener.incoming().flatten() {
            let Ok(request) = Request::read(&mut BufReader::new(&socket)) else { continue };
            let name = request.path[1..].replace("%2f", "/");
            let body = packages
                .get(&name)
                .map(|package| package.to_string().into())
                .or_else(|| fs::read(folder.join(name)).ok());
            let (status, body) = body.map_or((404, b"{}".into()), |body| (200, body));
            let head = format!("HTTP/1.1 {status} -\r\nconnection: close\r\ncontent-length: {}\r\n\r\n", body.len());
            let _ = socket.write_all(&[head.into_bytes(), body].concat());
        }
    });
    url
}

fn release(version: &str, key: &str, value: Value) -> Value {
    let mut manifest = json!({ "name": PACKAGE, "version": version, "bin": { "qwen": "agent" } });
    manifest[key] = value;
    manifest
}

fn measure(lab: &Lab, version: &str) -> Run {
    let mut command = lab.firstout(&format!("measure qwen@{version} --runs 1 --sessions 1"));
    // Node's compile cache would otherwise stay in the folder that must be left empty.
    command.env("PATH", real::path()).env("NODE_DISABLE_COMPILE_CACHE", "1").env("SECRET", "hunter2");
    lab.start(&mut command).finish()
}

#[test]
#[ignore = "needs scripts/install-agents"]
fn npm_uses_the_users_registry_and_scripts_get_no_network_and_nothing_of_the_users() {
    let lab = Lab::new();
    let url = publish(
        &lab,
        vec![
            json!({ "name": "needs-a-download", "version": "1.0.0", "scripts": { "install": "exit 1" } }),
            release("1.0.0", "scripts", json!({ "postinstall": "node postinstall.js" })),
            release("1.1.0", "optionalDependencies", json!({ "needs-a-download": "1" })),
            release("1.2.0", "dependencies", json!({ "needs-a-download": "1" })),
        ],
    );
    lab.write("home/.npmrc", format!("registry={url}\n"));

    assert_eq!(measure(&lab, "1.0.0").valid().artifact["config"]["variants"][0]["packageVersion"], "1.0.0");
    let package = lab.path("home/.cache/firstout/releases/@qwen-code+qwen-code@1.0.0/node_modules").join(PACKAGE);
    let seen = read_json(&package.join("seen.json"));
    assert!(seen["reached"] == false && seen["secret"].is_null() && seen["home"] != json!(lab.path("home")), "{seen}");

    measure(&lab, "1.1.0").valid().says(&["needs-a-download, an optional part"]);
    measure(&lab, "latest").exited(2).says(&["the install script of needs-a-download for @qwen-code/qwen-code@1.2.0"]);
    measure(&lab, "1.1.5").exited(2).says(&["no release 1.1.5", "1.1.0, 1.2.0"]);
}

#[test]
#[ignore = "needs scripts/install-agents"]
fn a_registry_that_is_down_is_named() {
    let lab = Lab::new();
    let closed = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    lab.write("home/.npmrc", format!("registry=http://{closed}\n"));
    measure(&lab, "1.0.0").exited(2).says(&["npm cannot reach its registry", &closed.to_string()]);
}
