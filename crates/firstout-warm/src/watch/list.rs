//! Gathers what to watch: from the command, the preset, `--watch`, and the files that configuration refers to.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use firstout_targets::packages_behind;

use super::pattern::{Context, variable};
use super::state::read_small;
use crate::Reason;
use crate::program::{Program, is_script};
use crate::request::base_name;

/// What runtimes and the C library read once, whatever the agent.
const SYSTEM: [&str; 9] = [
    "/etc/hosts",
    "/etc/resolv.conf",
    "/etc/nsswitch.conf",
    "/etc/localtime",
    "/etc/ld.so.cache",
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "$SSL_CERT_FILE",
    "$NODE_EXTRA_CA_CERTS",
];

const PROGRAM_LABEL: &str = "the agent's program";
const CONFIGURATION: [&str; 6] = ["json", "jsonc", "toml", "yaml", "yml", "md"];
const JAVASCRIPT: [&str; 7] = ["js", "mjs", "cjs", "ts", "mts", "node", "wasm"];

#[derive(Debug, Clone)]
pub struct Watched {
    /// What a miss calls it. It holds no variable's value.
    pub label: String,
    pub path: PathBuf,
    /// Whether all below a folder counts, or only that it is there.
    pub deep: bool,
}

/// A folder of the agent's own code, too large to look through at each claim. Any change in it ends the spare.
#[derive(Debug)]
pub(crate) struct Code {
    pub(crate) label: String,
    pub(crate) folder: PathBuf,
    pub(crate) deep: bool,
    /// The files that count, in a folder that holds other things too. All count if there are none.
    pub(crate) extensions: Vec<OsString>,
}

#[derive(Debug, Default)]
pub(crate) struct WatchList {
    pub(crate) paths: Vec<Watched>,
    pub(crate) code: Vec<Code>,
}

impl WatchList {
    pub(crate) fn gather(
        program: &Program,
        preset: impl Iterator<Item = String>,
        given: &[OsString],
    ) -> Result<Self, Reason> {
        let directory = std::env::current_dir()?;
        let home = program.environment.get(OsStr::new("HOME")).filter(|home| !home.is_empty()).map(PathBuf::from);
        let context = Context {
            environment: &program.environment,
            directory: &directory,
            home: home.or_else(std::env::home_dir),
        };
        let mut list = Self::default();
        let mut variables = BTreeSet::new();
        for pattern in preset {
            variables.extend(pattern.split('|').filter_map(|choice| variable(Path::new(choice)).map(String::from)));
            pattern.split('|').any(|choice| list.add(&context, Path::new(choice), choice, choice.ends_with('/')));
        }
        for pattern in given.iter().map(Path::new) {
            let label = if pattern.is_absolute() { base_name(pattern) } else { pattern.display().to_string() };
            list.add(&context, pattern, &label, true);
        }
        for input in &program.inputs {
            list.add_file(base_name(input), &directory.join(input));
        }
        list.add_references(&context, &variables)?;
        for pattern in SYSTEM {
            list.add(&context, Path::new(pattern), pattern, false);
        }
        for path in program.lookups.iter().chain(&program.entries) {
            list.add_file(PROGRAM_LABEL.into(), &directory.join(path));
        }
        program.entries.iter().for_each(|entry| list.add_code(entry));
        Ok(list)
    }

    /// False if the pattern stands for no path.
    fn add(&mut self, context: &Context<'_>, pattern: &Path, label: &str, deep: bool) -> bool {
        let paths = context.expand(pattern);
        let label = label.trim_end_matches('/');
        self.paths.extend(paths.iter().map(|path| Watched { label: label.into(), path: path.clone(), deep }));
        !paths.is_empty()
    }

    fn add_file(&mut self, label: String, path: &Path) {
        self.paths.push(Watched { label, path: path.components().collect(), deep: false });
    }

    /// Configuration pulls in other files: a key, a prompt, a plugin. Each existing file that it names is watched too.
    fn add_references(&mut self, context: &Context<'_>, variables: &BTreeSet<String>) -> Result<(), Reason> {
        for Watched { label, path, .. } in self.paths.clone() {
            let is_dotenv = path.ends_with(".env");
            if !is_dotenv && !path.extension().is_some_and(|end| CONFIGURATION.iter().any(|known| end == *known)) {
                continue;
            }
            let Some(bytes) = read_small(&path) else { continue };
            let text = String::from_utf8_lossy(&bytes);
            if let Some(name) = variables.iter().find(|name| is_dotenv && assigns(&text, name)) {
                return Err(Reason::Unwatchable(format!(
                    "{label} sets {name}, which moves them. Set it in the client"
                )));
            }
            for word in path_words(&text, path.extension().is_some_and(|end| end == "md")) {
                let beside = path.with_file_name(word);
                for named in context.locate(Path::new(word)).into_iter().chain([beside]).filter(|it| it.is_file()) {
                    self.add_file(format!("a file that {label} names"), &named);
                }
            }
        }
        Ok(())
    }

    fn add_code(&mut self, entry: &Path) {
        let packages = packages_behind(entry);
        let named: Vec<_> = packages.iter().filter_map(|package| Some((package, package.name.as_ref()?))).collect();
        for (package, name) in &named {
            let label = format!("the package {name}");
            let extensions = if package.is_installed() { Vec::new() } else { JAVASCRIPT.map(Into::into).into() };
            self.add_file(label.clone(), &package.folder.join("package.json"));
            self.code.push(Code { label, folder: package.folder.clone(), deep: true, extensions });
        }
        if let (true, Some(folder), Some(extension)) =
            (named.is_empty() && is_script(entry), entry.parent(), entry.extension())
        {
            let label = PROGRAM_LABEL.into();
            self.code.push(Code { label, folder: folder.into(), deep: false, extensions: vec![extension.into()] });
        }
    }
}

/// Whether a file's name, or an option's, says that the agent writes it.
pub(crate) fn is_log(name: &str) -> bool {
    const WORDS: [&str; 6] = ["log", "logs", "logfile", "jsonl", "outfile", "pid"];
    name.split(|letter: char| !letter.is_ascii_alphabetic())
        .any(|word| WORDS.iter().any(|it| word.eq_ignore_ascii_case(it)))
}

fn assigns(dotenv: &str, name: &str) -> bool {
    dotenv.trim_start_matches('\u{FEFF}').lines().any(|line| {
        let line = line.trim_start();
        let rest = line.strip_prefix("export ").unwrap_or(line).trim_start().strip_prefix(name);
        rest.is_some_and(|rest| rest.trim_start().starts_with(['=', ':']))
    })
}

/// What could be a file's path: a quoted value, or a word. In prose only an `@import` is.
fn path_words(text: &str, is_prose: bool) -> BTreeSet<&str> {
    let words = text.split(|letter: char| letter.is_whitespace() || "\"'{}=,:".contains(letter));
    let candidates: Vec<_> = if is_prose {
        words.filter_map(|word| word.strip_prefix('@')).collect()
    } else {
        words.chain(text.split(['"', '\''])).collect()
    };
    let plausible =
        |word: &&str| word.len() < 1024 && word.contains(['/', '.']) && !is_log(&base_name(Path::new(word)));
    candidates.into_iter().filter(plausible).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_dotenv_assignment_is_found_as_people_write_it() {
        for text in ["A_HOME=/x", "\u{FEFF}A_HOME = /x\r\n", "B=1\n\n  export A_HOME=/x", "A_HOME: /x"] {
            assert!(assigns(text, "A_HOME"), "{text:?}");
        }
        for text in ["# A_HOME=/x", "A_HOME_2=/x", "B=A_HOME"] {
            assert!(!assigns(text, "A_HOME"), "{text:?}");
        }
    }

    #[test]
    fn paths_are_found_in_values_and_imports() {
        let words = path_words(r#"{"key": "{file:~/.key}", "prompt": "my notes/a.md", "out": "/var/run.log"}"#, false);
        assert!(words.contains("~/.key") && words.contains("my notes/a.md") && !words.contains("/var/run.log"));
        assert_eq!(
            Vec::from_iter(path_words("Edit src/main.rs as\r\n@docs/style.md\r\nsays", true)),
            ["docs/style.md"]
        );
    }

    #[test]
    fn only_a_whole_word_marks_a_log() {
        assert!(is_log("--log-file") && is_log("agent.LOG") && is_log("events.jsonl"));
        assert!(!is_log("catalog.json") && !is_log("--login"));
    }
}
