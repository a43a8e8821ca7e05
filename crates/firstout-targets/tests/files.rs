//! Loading and identity, on real files.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;
use std::process::Command;

use firstout_targets::{Identity, PRESETS, Settings, Target};

fn write(folder: &Path, name: &str, text: &str) -> String {
    let path = folder.join(name);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(&path, text).unwrap();
    fs::set_permissions(&path, fs::Permissions::from_mode(0o755)).unwrap();
    path.to_str().unwrap().into()
}

fn identity(argument: &str) -> Identity {
    Target::load(argument).unwrap().identity().unwrap()
}

/// Returns a target for the launcher's link.
fn npm_install(folder: &Path, chunk: &str, native: &str) -> String {
    write(folder, "node_modules/a/package.json", r#"{"name":"a","version":"1.0.0","optionalDependencies":{"b":"1"}}"#);
    write(folder, "node_modules/a/cli.js", "launcher");
    write(folder, "node_modules/a/chunks/one.js", chunk);
    write(folder, "node_modules/b/package.json", r#"{"name":"b"}"#);
    write(folder, "node_modules/b/native", native);
    symlink("node_modules/a/cli.js", folder.join("a")).unwrap();
    format!("qwen={}/a", folder.display())
}

#[test]
fn every_preset_loads() {
    for preset in PRESETS {
        assert!(Settings::read(preset.name).unwrap().description.is_some());
        Target::load(&format!("{}=sh", preset.name)).unwrap();
    }
}

#[test]
fn tables_merge_and_other_keys_replace() {
    let folder = tempfile::tempdir().unwrap();
    let program = write(folder.path(), "base/agent", "");
    write(folder.path(), "base/base.toml", "extends = 'qwen'\ncommand = ['./agent']\nenv.WHERE = '${here}'");
    let file = write(folder.path(), "mine.toml", "extends = 'base/base.toml'\nenv.OPENAI_MODEL = 'other'");
    let Target { name, settings } = Target::load(&file).unwrap();
    assert_eq!(name, "mine");
    assert_eq!(settings.command.iter().map(ToString::to_string).collect::<Vec<_>>(), [program]);
    assert_eq!(settings.env["OPENAI_MODEL"].to_string(), "other");
    assert_eq!(settings.env["OPENAI_BASE_URL"].to_string(), "${provider_url}/v1");
    assert_eq!(settings.env["WHERE"].to_string(), folder.path().join("base").to_str().unwrap());
}

#[test]
fn a_file_saved_on_windows_is_the_same_target() {
    let folder = tempfile::tempdir().unwrap();
    let text = "command = ['sh']\n[files]\na = '''\none\ntwo\n'''\n";
    let saved = format!("\u{FEFF}\r\n{}\r\n", text.replace('\n', "\r\n"));
    let [clean, saved] = [("a.toml", text), ("b.toml", &saved)].map(|(name, text)| write(folder.path(), name, text));
    assert_eq!(identity(&clean).sha256, identity(&saved).sha256);
}

#[test]
fn mistakes_are_named() {
    let folder = tempfile::tempdir().unwrap();
    for (text, expected) in [
        ("command = ['sh']\ncomand = 1", "line 2: unknown field `comand`"),
        ("command = ['sh', '${hom}']", "unknown placeholder `${hom}`"),
        ("transport = 'stdio'", "`command` is missing"),
        ("extends = 'qwn'", "no preset `qwn`"),
        ("extends = 'bad.toml'", "circle"),
        ("command = ['./absent']", "absent does not exist"),
        ("command = ['no-such-agent']", "not on PATH"),
        ("command = ['sh -c true']", "a string of its own"),
        ("command = ['sh']\nfiles.'../x' = ''", "inside the sample"),
        ("command = ['sh']\ncopy.home.x = 'absent'", "cannot read"),
        ("command = ['sh']\n[side_requests.all]", "would match every request"),
    ] {
        let error = Target::load(&write(folder.path(), "bad.toml", text)).unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn identity_covers_the_packages_behind_the_launcher() {
    let folder = tempfile::tempdir().unwrap();
    let install = |name, chunk, native| identity(&npm_install(&folder.path().join(name), chunk, native));
    let original = install("one", "code", "binary");
    assert_eq!(original.package.unwrap().version.as_deref(), Some("1.0.0"));
    assert_eq!(original.sha256, identity(&format!("qwen={}", original.real_entry.display())).sha256);
    assert_eq!(original.sha256, install("copy", "code", "binary").sha256);
    assert_ne!(original.sha256, install("chunk", "edoc", "binary").sha256);
    assert_ne!(original.sha256, install("native", "code", "yranib").sha256);
    assert_ne!(original.sha256, identity(&format!("qwen-serve={}", original.entry.display())).sha256);
}

#[test]
fn a_checkout_s_json_counts_and_our_results_in_it_do_not() {
    let folder = tempfile::tempdir().unwrap();
    write(folder.path(), "package.json", r#"{"name":"a"}"#);
    let target = format!("qwen={}", write(folder.path(), "cli.js", "code"));
    let original = identity(&target).sha256;
    write(folder.path(), "out/result.json", r#"{"version": 1, "benchmark": "daemon-first-output"}"#);
    write(folder.path(), "out/report.md", "");
    write(folder.path(), "debug.log", "");
    assert_eq!(identity(&target).sha256, original);
    write(folder.path(), "lib/defaults.json", "{}");
    assert_ne!(identity(&target).sha256, original);
}

#[test]
fn a_revision_is_recorded_only_when_it_is_the_targets_own() {
    let folder = tempfile::tempdir().unwrap();
    let git = |line: &str| {
        let mut command = Command::new("git");
        command.args(["-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]);
        let output = command.args(line.split(' ')).current_dir(folder.path()).output().unwrap();
        assert!(output.status.success());
        String::from_utf8(output.stdout).unwrap().trim().to_owned()
    };
    let tracked = format!("qwen={}", write(folder.path(), "agent.sh", "#!/bin/sh"));
    for line in ["init", "add .", "commit -m first"] {
        git(line);
    }
    assert_eq!(identity(&tracked).source_revision, Some(git("rev-parse HEAD")));
    assert_eq!(identity(&npm_install(folder.path(), "", "")).source_revision, None);
    assert_eq!(identity(&format!("qwen={}", write(folder.path(), "stray", ""))).source_revision, None);
    write(folder.path(), "agent.sh", "#!/bin/bash");
    assert!(identity(&tracked).source_revision.unwrap().ends_with("-dirty"));
}

#[test]
fn a_shell_shim_stands_for_the_package_behind_it() {
    let folder = tempfile::tempdir().unwrap();
    write(folder.path(), "package.json", r#"{"name":"my-app","version":"9.9.9"}"#);
    let linked = identity(&npm_install(folder.path(), "code", "binary"));
    let shim = write(folder.path(), "node_modules/.bin/a", "#!/bin/sh\nexec node \"$basedir/../a/cli.js\" \"$@\"");
    assert_eq!(identity(&format!("qwen={shim}")).sha256, linked.sha256);
    assert!(identity(&format!("qwen={}", write(folder.path(), "node_modules/.bin/b", "#!/bin/sh"))).package.is_none());
}

#[test]
fn identity_covers_the_build_that_a_wrapper_runs() {
    let folder = tempfile::tempdir().unwrap();
    let wrapper = write(folder.path(), "bin/run", "#!/bin/sh\ncd \"$(dirname $0)\"\nexec node ../build/cli.js \"$@\"");
    write(folder.path(), "build/package.json", r#"{"name":"a"}"#);
    write(folder.path(), "build/cli.js", "launcher");
    let [old, new] = ["old", "new"].map(|chunk| {
        write(folder.path(), "build/chunk.js", chunk);
        identity(&format!("qwen={wrapper}")).sha256
    });
    assert_ne!(old, new);
}

#[test]
fn identity_covers_a_program_however_its_wrapper_names_it() {
    for (line, file) in [
        (r#"exec python3 "$(dirname "$0")/../build/agent.py""#, "build/agent.py"),
        (r#"exec "$HERE/../build/agent""#, "build/agent"),
        (r#"exec "${0%/*}/../build/agent""#, "build/agent"),
        ("exec FOLDER/build/agent", "build/agent"),
    ] {
        let folder = tempfile::tempdir().unwrap();
        let script = format!("#!/bin/sh\n{}", line.replace("FOLDER", folder.path().to_str().unwrap()));
        let wrapper = write(folder.path(), "bin/run", &script);
        let [old, new] = ["old", "new"].map(|code| {
            write(folder.path(), file, code);
            identity(&format!("qwen={wrapper}")).sha256
        });
        assert_ne!(old, new, "{line}");
    }
}

#[test]
fn identity_covers_a_python_agents_modules_and_environment() {
    let folder = tempfile::tempdir().unwrap();
    for name in ["venv/pyvenv.cfg", "venv/bin/python", "agent.py", "core/__init__.py"] {
        write(folder.path(), name, "");
    }
    let target = write(folder.path(), "mine.toml", "command = ['venv/bin/python', '${here}/agent.py']");
    for (name, matters) in
        [("util.py", true), ("core/turn.py", true), ("venv/lib/site/acp.py", true), ("out/result.json", false)]
    {
        let before = identity(&target).sha256;
        write(folder.path(), name, "changed");
        assert_eq!(identity(&target).sha256 != before, matters, "{name}");
    }
}

#[test]
fn identity_covers_code_wherever_a_build_keeps_it() {
    let folder = tempfile::tempdir().unwrap();
    write(folder.path(), "checkout/package.json", r#"{"name":"a"}"#);
    let checkout = format!("qwen={}", write(folder.path(), "checkout/.output/cli.js", ""));
    let python =
        format!("qwen={}", write(folder.path(), "python/agent.py", "#!/usr/bin/python3\nfrom acme.core import turn"));
    let loose = format!("qwen={}", write(folder.path(), "loose/agent.js", "require('./lib')"));
    let by_settings = "command = ['sh']\nenv.NODE_OPTIONS = '--require ${here}/preload.cjs'\ncopy.home.x = 'copied'";
    let by_settings = write(folder.path(), "mine.toml", by_settings);
    write(folder.path(), "copied/settings", "");
    for (target, name, matters) in [
        (&checkout, "checkout/.output/chunk.js", true),
        (&checkout, "checkout/ui.tsx", true),
        (&checkout, "checkout/prompts/system.md", true),
        (&checkout, "checkout/.git/index", false),
        (&python, "python/acme/core/turn.py", true),
        (&python, "python/unrelated/other.py", false),
        (&loose, "loose/lib/index.js", true),
        (&loose, "loose/other.js", false),
        (&by_settings, "preload.cjs", true),
        (&by_settings, "copied/settings", true),
    ] {
        let before = identity(target).sha256;
        write(folder.path(), name, "changed");
        assert_eq!(identity(target).sha256 != before, matters, "{name}");
    }
}

#[test]
fn identity_covers_the_libraries_that_a_binary_is_linked_with() {
    let folder = tempfile::tempdir().unwrap();
    let build = |name: &str, value: u8| {
        write(folder.path(), &format!("{name}/far/core.c"), &format!("int value(void) {{ return {value}; }}"));
        write(folder.path(), &format!("{name}/main.c"), "int value(void); int main() { return value(); }");
        let line =
            "cc -shared -fPIC -o far/libcore.so far/core.c && cc -o agent main.c -Lfar -lcore '-Wl,-rpath,$ORIGIN/far'";
        assert!(
            Command::new("sh").args(["-c", line]).current_dir(folder.path().join(name)).status().unwrap().success()
        );
        identity(&format!("qwen={}", folder.path().join(name).join("agent").display())).sha256
    };
    assert_eq!(build("one", 1), build("copy", 1));
    assert_ne!(build("one", 1), build("two", 2));
}
