//! Gathers what to watch: from the command, the preset, `--watch`, and the files that configuration refers to.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use firstout_targets::packages_behind;

use walkdir::WalkDir;

use super::mentions;
use super::pattern::{Context, variable};
use super::state::read_small;
use super::witness::ENTRY_LIMIT;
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
/// How many files are searched for the names of others.
const SEARCH_LIMIT: usize = 20_000;

#[derive(Debug, Clone)]
pub struct Watched {
    /// What a miss calls it. It holds no variable's value.
    pub label: String,
    pub path: PathBuf,
    /// Whether all below a folder counts, or only that it is there.
    pub deep: bool,
}

/// A folder of the agent's own code, too large to look through at each claim. Any change in or below it ends
/// the spare, whatever the kind of file: code loads data and prompts too.
#[derive(Debug)]
pub(crate) struct Code {
    pub(crate) label: String,
    pub(crate) folder: PathBuf,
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
        let context = &program.context;
        let directory = &context.directory;
        let mut list = Self::default();
        let mut variables = BTreeSet::new();
        for pattern in preset {
            variables.extend(pattern.split('|').filter_map(|choice| variable(Path::new(choice)).map(String::from)));
            pattern.split('|').any(|choice| list.add(context, Path::new(choice), choice, choice.ends_with('/')));
        }
        for pattern in given.iter().map(Path::new) {
            let label = if pattern.is_absolute() { base_name(pattern) } else { pattern.display().to_string() };
            list.add(context, pattern, &label, true);
        }
        for path in mentions::in_arguments(&program.arguments, context).into_iter().chain(program.sourced.clone()) {
            list.paths.push(Watched { label: base_name(&path), path, deep: true });
        }
        list.add_references(context, &variables)?;
        for pattern in SYSTEM {
            list.add(context, Path::new(pattern), pattern, false);
        }
        for path in program.lookups.iter().chain(&program.entries) {
            list.add_file(PROGRAM_LABEL.into(), &directory.join(path));
        }
        program.entries.iter().for_each(|entry| list.add_code(entry));
        Ok(list)
    }

    /// False if the pattern stands for no path.
    fn add(&mut self, context: &Context, pattern: &Path, label: &str, deep: bool) -> bool {
        let paths = context.expand(pattern);
        let label = label.trim_end_matches('/');
        self.paths.extend(paths.iter().map(|path| Watched { label: label.into(), path: path.clone(), deep }));
        !paths.is_empty()
    }

    fn add_file(&mut self, label: String, path: &Path) {
        self.paths.push(Watched { label, path: path.components().collect(), deep: false });
    }

    /// Configuration pulls in other files: a key, a prompt, a plugin. Those are watched too, and so on from there.
    fn add_references(&mut self, context: &Context, variables: &BTreeSet<String>) -> Result<(), Reason> {
        let is_searched =
            |entry: &walkdir::DirEntry| entry.file_name() != "node_modules" && entry.file_name() != ".git";
        let files_of = |watched: &Watched| {
            let all =
                WalkDir::new(&watched.path).follow_links(true).max_depth(if watched.deep { usize::MAX } else { 0 });
            let (label, found) = (watched.label.clone(), all.into_iter().filter_entry(is_searched).flatten());
            found.map(move |entry| (label.clone(), entry.into_path()))
        };
        let mut unread: Vec<_> = self.paths.iter().flat_map(files_of).take(ENTRY_LIMIT).collect();
        let mut read = BTreeSet::new();
        while let Some((label, path)) = unread.pop() {
            let is_new = mentions::may_mention(&path) && path.canonicalize().is_ok_and(|real| read.insert(real));
            let Some(bytes) = is_new.then(|| read_small(&path)).flatten() else { continue };
            if read.len() > SEARCH_LIMIT {
                return Err(Reason::Unwatchable(format!(
                    "they hold more than the limit of {SEARCH_LIMIT} settings files"
                )));
            }
            let text = String::from_utf8_lossy(&bytes);
            if let Some(name) = variables.iter().find(|name| path.ends_with(".env") && mentions::assigns(&text, name)) {
                return Err(Reason::Unwatchable(format!(
                    "{label} sets {name}, which moves them. Set it in the client"
                )));
            }
            for named in mentions::in_file(&path, &text, context) {
                self.add_file(format!("a file that {label} names"), &named);
                unread.push((label.clone(), named));
            }
        }
        Ok(())
    }

    fn add_code(&mut self, entry: &Path) {
        let packages = packages_behind(entry);
        let named: Vec<_> = packages.iter().filter_map(|package| Some((package, package.name.as_ref()?))).collect();
        for (package, name) in &named {
            let label = format!("the package {name}");
            self.add_file(label.clone(), &package.folder.join("package.json"));
            self.code.push(Code { label, folder: package.folder.clone() });
        }
        if let Some(folder) = entry.parent().filter(|_| named.is_empty() && is_script(entry)) {
            self.code.push(Code { label: "a file in the folder of the agent's script".into(), folder: folder.into() });
        }
    }
}
