//! Decides whether a command can have a spare, and what must be watched for it.

use std::ffi::OsString;
use std::path::Path;

use firstout_process::MayDelete;
use firstout_targets::WarmRules;

use crate::program::Program;
use crate::watch::{WatchList, Watched};
use crate::{Reason, Request};

/// With any of these, a program prints and exits.
const ONE_SHOT_ARGUMENTS: [&str; 3] = ["--help", "-h", "--version"];
/// Signs that the client passes the agent a descriptor beyond the standard three.
const DESCRIPTOR_PATHS: [&str; 2] = ["/dev/fd/", "/proc/self/fd/"];
const DESCRIPTOR_VARIABLES: [&str; 2] = ["NODE_CHANNEL_FD", "LISTEN_FDS"];

#[derive(Debug)]
pub(crate) struct Plan {
    program: Program,
    rules: Vec<WarmRules>,
}

impl Plan {
    pub(crate) fn make(request: &Request) -> Result<Self, Reason> {
        let program = Program::resolve(&request.command, std::env::vars_os().collect())?;
        if program.entries.is_empty() && program.packages.is_empty() {
            return Err(Reason::NoProgram);
        }
        if uses_descriptor(&program) {
            return Err(Reason::UsesDescriptor);
        }
        let shares = |known: &[String], found: &[String]| known.iter().any(|name| found.contains(name));
        let rules: Vec<_> = WarmRules::of_presets()
            .filter(|rules| shares(&rules.programs, &program.names) || shares(&rules.packages, &program.packages))
            .collect();

        // A shell's own `-c` is no argument of the agent's.
        let shell_option = |word: &&String| program.is_wrapped && word.starts_with('-');
        let words = program.arguments.iter().skip_while(shell_option).flat_map(|argument| argument.split_whitespace());
        let options: Vec<String> = words.map(|word| word.split('=').next().unwrap_or(word).into()).collect();
        let serves = |rules: &WarmRules| {
            // A wrapper may add the argument itself.
            let marked =
                program.is_wrapped || rules.server_arguments.is_empty() || shares(&rules.server_arguments, &options);
            marked && !shares(&rules.unsafe_arguments, &options)
        };
        if !rules.iter().all(serves) || options.iter().any(|option| ONE_SHOT_ARGUMENTS.contains(&option.as_str())) {
            return Err(Reason::NotAServer(request.name()));
        }
        if request.watch.is_empty() && (rules.is_empty() || program.is_wrapped) {
            return Err(Reason::NoPreset(request.name()));
        }
        check_watch(&request.watch, &program, rules.is_empty())?;
        Ok(Self { program, rules })
    }

    pub(crate) fn watch_list(&self, request: &Request) -> Result<WatchList, Reason> {
        WatchList::gather(&self.program, self.rules.iter().flat_map(WarmRules::patterns), &request.watch)
    }

    /// `None` if a spare may delete whatever it likes.
    pub(crate) fn may_delete(&self) -> Option<MayDelete> {
        let folders: Vec<_> = self.rules.iter().flat_map(|rules| rules.undeletable.clone()).collect();
        if folders.is_empty() {
            return None;
        }
        Some(Box::new(move |path| !path.ancestors().any(|above| folders.iter().any(|folder| above.ends_with(folder)))))
    }

    pub(crate) fn passwords(&self) -> impl Iterator<Item = &String> {
        self.rules.iter().flat_map(|rules| &rules.passwords)
    }
}

/// A client runs no shell, so a pattern that was meant for one would watch nothing, and pass every spare.
fn check_watch(patterns: &[OsString], program: &Program, is_all_we_know: bool) -> Result<(), Reason> {
    let paths: Vec<_> = patterns.iter().flat_map(|pattern| program.context.expand(pattern.as_ref())).collect();
    let is_unexpanded = |pattern: &OsString| {
        let text = pattern.to_string_lossy();
        let rest = if text.starts_with('$') { text.split_once('/').unwrap_or_default().1 } else { &text };
        let has_syntax = rest.contains(['*', '?', '[', '{', '$'])
            || text.contains(":-")
            || text.starts_with('~') && !Path::new(&*text).starts_with("~");
        has_syntax && !program.context.expand(pattern.as_ref()).iter().any(|path| path.exists())
    };
    if patterns.iter().any(is_unexpanded) {
        Err(Reason::Unwatchable("a --watch path has shell syntax, such as a wildcard. Name its folder".into()))
    } else if paths.is_empty() && is_all_we_know {
        Err(Reason::Unwatchable("the variables in --watch are not set".into()))
    } else {
        Ok(())
    }
}

fn uses_descriptor(program: &Program) -> bool {
    let values = program.context.environment.values().map(|value| value.to_string_lossy());
    let mut texts = values.chain(program.arguments.iter().map(Into::into));
    texts.any(|text| DESCRIPTOR_PATHS.iter().any(|path| text.contains(path)))
        || DESCRIPTOR_VARIABLES.iter().any(|name| program.context.environment.contains_key(&OsString::from(name)))
}

/// What a spare of `request` would watch if it started now, in this directory and environment.
pub fn watched_paths(request: &Request) -> Result<Vec<Watched>, Reason> {
    let WatchList { mut paths, code } = Plan::make(request)?.watch_list(request)?;
    paths.extend(code.into_iter().map(|code| Watched { label: code.label, path: code.folder, deep: true }));
    Ok(paths)
}
