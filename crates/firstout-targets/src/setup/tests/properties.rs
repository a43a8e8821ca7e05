//! Settings in any layout, written from a stream of random choices.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::json;

use super::*;

const COMMENT: &str = "note, [a] {b}";

struct Writer {
    choices: std::vec::IntoIter<u8>,
    is_toml: bool,
}

impl Writer {
    fn below(&mut self, count: usize) -> usize {
        usize::from(self.choices.next().unwrap_or(0)) % count
    }

    fn pick(&mut self, options: &[&str]) -> String {
        options[self.below(options.len())].into()
    }

    fn gap(&mut self) -> String {
        let comments = if self.is_toml { [" # @\n", "\n# @\n\t"] } else { [" // @\n", "/* @ */"] };
        self.pick(&["", "", " ", "\n  ", "\n\n\t", comments[0], comments[1]]).replace('@', COMMENT)
    }

    fn enclose(&mut self, ends: [char; 2], items: &[String]) -> String {
        let mut text = format!("{}{}", ends[0], self.gap());
        for (index, item) in items.iter().enumerate() {
            let comma = if index + 1 < items.len() { ",".into() } else { self.pick(&["", ","]) };
            text += &[item.clone(), self.gap(), comma, self.gap()].concat();
        }
        text + &ends[1].to_string()
    }

    fn word(&mut self) -> String {
        let own = if self.is_toml { [r"'a\b'", "\"\"\"two\nlines\"\"\""] } else { [r#""a\/b""#, r#""// no""#] };
        self.pick(&[r#""npx""#, r#""--""#, r#""mcp""#, r#""é\u00e9, \"]""#, own[0], own[1]])
    }

    fn words(&mut self, least: usize) -> String {
        let words: Vec<_> = (0..least + self.below(3)).map(|_| self.word()).collect();
        self.enclose(['[', ']'], &words)
    }

    fn entry(&mut self, name: &str, value: &str) -> String {
        if self.is_toml {
            format!("{name}{}{value}", self.pick(&["=", " = "]))
        } else {
            format!("\"{name}\":{}{value}", self.gap())
        }
    }

    fn server(&mut self, has_one_list: bool) -> Vec<String> {
        let command = if has_one_list { self.words(1) } else { self.word() };
        let mut entries = vec![self.entry("command", &command)];
        for (name, value) in [("args", self.words(0)), ("cwd", self.word())].into_iter().skip(has_one_list.into()) {
            if self.below(3) > 0 {
                entries.insert(self.below(entries.len() + 1), self.entry(name, &value));
            }
        }
        entries
    }

    fn json(&mut self, table: &str) -> String {
        let server = |name| {
            let entries = self.server(table == "mcp");
            let entry = self.enclose(['{', '}'], &entries);
            self.entry(name, &entry)
        };
        let servers = ["a", "b", "c"].map(server);
        let hook = |command: &str| {
            let mut entries = vec![self.entry("command", command)];
            if self.below(2) == 0 {
                entries.insert(self.below(2), self.entry("async", "false"));
            }
            self.enclose(['{', '}'], &entries)
        };
        let hooks = ["\"one\"", "\"two\""].map(hook);
        let hooks = format!(r#""hooks": {{"SessionStart": [{{"hooks": {}}}]}}"#, self.enclose(['[', ']'], &hooks));
        let servers = self.enclose(['{', '}'], &servers);
        let top = [self.entry(table, &servers), hooks];
        self.enclose(['{', '}'], &top)
    }

    fn toml(&mut self) -> String {
        let (mut top, mut sections) = (String::new(), String::new());
        for name in ["a", "b", "c"] {
            let (entries, end) = (self.server(false), self.pick(&["\n", "\n\n", " # @\n"]).replace('@', COMMENT));
            let lines = |start: &str| entries.iter().flat_map(|entry| [start, entry, &end]).collect::<String>();
            match self.below(3) {
                0 => top += &lines(&format!("{name}.")),
                1 => top += &[name, " = ", &self.enclose(['{', '}'], &entries), &end].concat(),
                _ => sections += &[&format!("[mcp_servers.{name}]\n"), &*lines("  ")].concat(),
            }
        }
        format!("[mcp_servers]\n{top}{sections}")
    }
}

/// A user, their settings file and its text.
fn written(agent: usize, choices: Vec<u8>) -> (User, PathBuf, String) {
    let (agent, path) =
        [("qwen", ".qwen/settings.json"), ("opencode", ".opencode/opencode.jsonc"), ("codex", ".codex/config.toml")]
            [agent];
    let mut writer = Writer { choices: choices.into_iter(), is_toml: agent == "codex" };
    let (start, newline) = (writer.pick(&["", "\u{FEFF}"]), writer.pick(&["\n", "\r\n"]));
    let text =
        if writer.is_toml { writer.toml() } else { writer.json(if agent == "qwen" { "mcpServers" } else { "mcp" }) };
    let (user, text) = (User::of(agent), start + &text.trim_end().replace('\n', &newline));
    let path = user.put(path, &text);
    (user, path, text)
}

fn servers(setup: &Setup) -> Vec<(String, Vec<String>)> {
    let servers = setup.parts.iter().filter(|part| part.kind == PartKind::Server);
    servers.map(|part| (part.name.clone(), part.command.clone())).collect()
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 100, max_shrink_iters: 0, rng_seed: RngSeed::Fixed(14), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn edits_add_only_the_prefix_and_undo_restores_the_bytes(agent in 0..3_usize, choices in prop::collection::vec(any::<u8>(), 200)) {
        let (user, path, text) = written(agent, choices);
        let mut expected = servers(&user.setup());
        prop_assert_eq!(expected.len(), 3);
        for (_, command) in &mut expected {
            command.splice(..0, ["/bin/firstout", "mcp", "--"].map(String::from));
        }
        user.apply();
        let tuned = read(&path);
        prop_assert_eq!(servers(&user.setup()), expected);
        prop_assert_eq!(tuned.matches(COMMENT).count(), text.matches(COMMENT).count());
        prop_assert!(!text.contains('\r') || tuned.matches('\r').count() == tuned.matches('\n').count());
        prop_assert!(user.edits(&user.setup()).is_empty());
        prop_assert!(user.undo().is_empty());
        prop_assert_eq!(read(&path), text);
    }

    #[test]
    fn undo_keeps_a_later_change(agent in 0..3_usize, gone in 0..3_usize, choices in prop::collection::vec(any::<u8>(), 200)) {
        let (user, path, text) = written(agent, choices);
        let table = ["mcpServers", "mcp", "mcp_servers"][agent];
        let changed = |text: &str| {
            let mut document = Document::parse(&path, text).unwrap();
            document.set(&[table, "b", "env", "KEY"], &json!("1")).unwrap();
            document.set(&["theme"], &json!("dark")).unwrap();
            document.remove(&[table, ["a", "b", "c"][gone]]).unwrap();
            document
        };
        user.apply();
        fs::write(&path, changed(&read(&path)).text()).unwrap();
        prop_assert_eq!(user.undo(), [["a", "b", "c"][gone]]);
        let (undone, expected) = (user.setup().files.remove(0).document, changed(&text));
        prop_assert_eq!(undone.value(), expected.value());
    }

    #[test]
    fn leaving_out_a_server_leaves_the_others(agent in 0..3_usize, gone in 0..3_usize, choices in prop::collection::vec(any::<u8>(), 200)) {
        let (user, path, _) = written(agent, choices);
        let setup = user.setup();
        fs::write(path, setup.without(&[&setup.parts[gone]]).unwrap().remove(0).text.unwrap()).unwrap();
        let mut expected = servers(&setup);
        expected.remove(gone);
        prop_assert_eq!(servers(&user.setup()), expected);
    }
}
