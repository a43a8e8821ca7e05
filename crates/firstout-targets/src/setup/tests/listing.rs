use serde_json::json;

use super::*;

/// The parts that a start involves, each as `scope kind name`.
fn starting(setup: &Setup) -> Vec<String> {
    let parts = setup.parts.iter().filter(|part| part.at_start);
    parts.map(|part| format!("{} {} {}", part.scope, part.kind, part.name)).collect()
}

fn hooks(event: &str, matcher: &str, commands: &[&str]) -> serde_json::Value {
    let hooks: Vec<_> = commands.iter().map(|command| json!({ "type": "command", "command": command })).collect();
    json!({ event: [{ "matcher": matcher, "hooks": hooks }] })
}

/// Makes the rewrites in the real files, and reads them again.
fn without(user: &User, names: &[&str]) -> Setup {
    let setup = user.setup();
    let parts: Vec<_> = setup.parts.iter().filter(|part| names.contains(&part.name.as_str())).collect();
    for Rewrite { path, text } in setup.without(&parts).unwrap() {
        text.map_or_else(|| fs::remove_file(&path), |text| fs::write(&path, text)).unwrap();
    }
    user.setup()
}

#[test]
fn claude_has_three_scopes_and_keys_a_worktree_by_its_main_one() {
    let user = User::of("claude");
    user.put("main/.git/worktrees/work/commondir", "../..\n");
    user.put("work/.git", "gitdir: ../main/.git/worktrees/work\n");
    let (server, main) = (json!({ "command": "run" }), user.at.home.join("main").display().to_string());
    let local = json!({ "mcpServers": { "both": server }, "disabledMcpServers": ["off"] });
    let projects = json!({ main: local, "/other": { "mcpServers": { "foreign": server } } });
    let servers = json!({ "both": server, "off": server, "remote": { "type": "http", "url": "http://localhost" } });
    user.put(".claude.json", &json!({ "mcpServers": servers, "projects": projects }).to_string());
    user.put("work/.mcp.json", &json!({ "mcpServers": { "team": server } }).to_string());
    let start = hooks("SessionStart", "startup|resume", &["KEY='a b' bash \"/my tools/greet.sh\" x", "a/greet.sh"]);
    let plugins = json!({ "lint@shop": true, "old@shop": true });
    user.put(".claude/settings.json", &json!({ "hooks": start, "enabledPlugins": plugins }).to_string());
    user.put(
        "work/.claude/settings.json",
        &json!({ "hooks": hooks("SessionStart", "compact", &["later"]) }).to_string(),
    );
    let own = json!({ "hooks": hooks("Stop", "", &["format"]), "enabledPlugins": { "old@shop": false } });
    user.put("work/.claude/settings.local.json", &own.to_string());
    user.put(".claude/CLAUDE.md", "");
    user.put("work/CLAUDE.md", "");
    let all = [
        "local MCP server both",
        "user MCP server remote",
        "project MCP server team",
        "user hook greet.sh",
        "user hook greet.sh (2)",
        "user plugin lint@shop",
        "user instructions ~/.claude/CLAUDE.md",
        "project instructions CLAUDE.md",
    ];
    assert_eq!(starting(&user.setup()), all);
    assert_eq!(user.setup().parts.iter().filter(|part| !part.at_start).count(), 2);
    let left = without(&user, &["both", "greet.sh", "greet.sh (2)", "lint@shop", "CLAUDE.md"]);
    assert_eq!(starting(&left), [all[1], all[2], all[6]]);
}

#[test]
fn gemini_is_moved_by_its_variable_and_has_three_ways_to_turn_a_part_off() {
    let mut user = User::of("gemini");
    user.at.env.insert("GEMINI_CLI_HOME".into(), "~/moved".into());
    user.put(".gemini/settings.json", r#"{"mcpServers": {"unread": {"command": "a"}}}"#);
    let servers = json!({ "on": { "command": "a" }, "Off": { "command": "a" }, "out": { "command": "a" } });
    let settings = json!({
        "mcpServers": servers, "mcp": { "excluded": ["out"] }, "context": { "fileName": "AGENTS.md" },
        "hooks": hooks("BeforeAgent", "", &["first", "second"]), "hooksConfig": { "disabled": ["second"] },
    });
    user.put("moved/.gemini/settings.json", &format!("\u{FEFF}// mine\r\n{settings}"));
    user.put("moved/.gemini/mcp-server-enablement.json", r#"{"off": {"enabled": false}}"#);
    user.put("moved/.gemini/extensions/notes/gemini-extension.json", "{}");
    user.put("work/AGENTS.md", "");
    let expected = ["user MCP server on", "user hook first", "user extension notes", "project instructions AGENTS.md"];
    assert_eq!(starting(&user.setup()), expected);
}

#[test]
fn in_the_home_folder_the_users_file_is_not_also_a_projects() {
    let mut user = User::of("qwen");
    user.at.workspace = user.at.home.clone();
    user.put(
        ".qwen/settings.json",
        r#"{"mcpServers": {"a": {"command": "a"}, "b1": {"command": "b"}}, "mcp": {"excluded": ["b*"]}}"#,
    );
    let setup = user.setup();
    assert_eq!(starting(&setup), ["user MCP server a"]);
    assert!(!setup.parts[0].approved_by_content);
}

#[test]
fn codex_looks_no_higher_than_the_repository_and_its_hooks_keep_their_places() {
    let mut user = User::of("codex");
    user.at.env.insert("CODEX_HOME".into(), "~/own".into());
    user.put("work/.git/HEAD", "");
    user.put(".codex/config.toml", "mcp_servers.above.command = 'a'");
    user.put(
        "own/config.toml",
        "[mcp_servers.a]\ncommand = 'a'\n[mcp_servers.b]\ncommand = 'b'\n[plugins.\"p@shop\"]\nenabled = true\n",
    );
    user.put("work/.codex/config.toml", "mcp_servers.b.enabled = false");
    let file = user.put("own/hooks.json", &json!({ "hooks": hooks("SessionStart", "", &["one", "two"]) }).to_string());
    assert_eq!(starting(&user.setup()), ["user MCP server a", "user hook one", "user hook two", "user plugin p@shop"]);
    without(&user, &["one"]);
    assert_eq!(read(&file), json!({ "hooks": hooks("SessionStart", "", &["true", "two"]) }).to_string());
}

#[test]
fn opencode_has_its_words_in_one_list_and_plugins_in_lists_and_folders() {
    let user = User::of("opencode");
    user.put(
        ".config/opencode/opencode.jsonc",
        r#"{"mcp": {"a": {"command": ["run", "--token", "first-1"], "environment": {"PAT": "second-2"}},},
            "plugin": ["one", ["two", {}], "three"], "provider": {"p": {"options": {"apiKey": "third-3"}}}}"#,
    );
    user.put("work/.opencode/plugins/own.ts", "");
    let setup = user.setup();
    assert_eq!(setup.parts[0].command, ["run", "--token", "first-1"]);
    let secrets = setup.secrets();
    assert!(["first-1", "second-2", "third-3"].iter().all(|it| secrets.contains(&(*it).into())), "{secrets:?}");
    let left = without(&user, &["one", "three"]);
    assert_eq!(starting(&left), ["user MCP server a", "user plugin two", "project plugin own.ts"]);
}

#[test]
fn a_hook_is_named_by_its_program_and_never_by_its_arguments() {
    let user = User::of("claude");
    let lines = [
        "bash -c 'sshpass -p hunter2 ssh me@db && warm.sh'",
        "notify 'hunter2 is in a.py'",
        "fetch https://x/hunter2.sh",
    ];
    user.put(".claude/settings.json", &json!({ "hooks": hooks("SessionStart", "", &lines) }).to_string());
    let names: Vec<_> = user.setup().parts.into_iter().map(|part| part.name).collect();
    assert_eq!(names, ["warm.sh", "notify", "fetch"]);
}
