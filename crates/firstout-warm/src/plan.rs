//! Decides from its words whether a command can have a spare. What it runs and reads shows only in its trace.

use std::ffi::OsString;
use std::path::Path;

use firstout_targets::{PatternContext, WarmRules};

use crate::watch::{Context, Globs};
use crate::{Reason, Request};

/// With any of these, a program prints and exits.
const ONE_SHOT_ARGUMENTS: [&str; 3] = ["--help", "-h", "--version"];
/// Signs that the client passes the agent a descriptor beyond the standard three.
const DESCRIPTOR_PATHS: [&str; 2] = ["/dev/fd/", "/proc/self/fd/"];
const DESCRIPTOR_VARIABLES: [&str; 2] = ["NODE_CHANNEL_FD", "LISTEN_FDS"];

#[derive(Debug)]
pub(crate) struct Plan {
    /// Of the preset that knows the command's program by its name.
    pub(crate) rules: Option<WarmRules>,
    /// A preset or the user has said that the command does nothing without a client. Any other must show it first.
    pub(crate) is_known_to_wait: bool,
}

impl Plan {
    pub(crate) fn make(request: &Request) -> Result<Self, Reason> {
        let context = Context::here()?;
        if uses_descriptor(&request.command, &context) {
            return Err(Reason::UsesDescriptor);
        }
        let (name, arguments) = (request.name(), &request.command[1..]);
        let rules = WarmRules::of_presets().find(|rules| rules.programs.contains(&name));
        let acts = rules.as_ref().is_some_and(|rules| !rules.serves(arguments) || rules.acts_alone(arguments));
        if acts || arguments.iter().any(|argument| ONE_SHOT_ARGUMENTS.iter().any(|known| argument == known)) {
            return Err(Reason::NotAServer(name));
        }
        check_watch(&request.watch, &context)?;
        Globs::default().add(&request.ignore, &context)?;
        Ok(Self { is_known_to_wait: rules.is_some() || !request.watch.is_empty(), rules })
    }
}

/// A client runs no shell, so a pattern that was meant for one would watch nothing.
fn check_watch(patterns: &[OsString], context: &Context) -> Result<(), Reason> {
    let is_unexpanded = |pattern: &OsString| {
        let text = pattern.to_string_lossy();
        let rest = if text.starts_with('$') { text.split_once('/').unwrap_or_default().1 } else { &text };
        let has_syntax = rest.contains(['*', '?', '[', '{', '$'])
            || text.contains(":-")
            || text.starts_with('~') && !Path::new(&*text).starts_with("~");
        has_syntax && !context.expand(pattern.as_ref()).iter().any(|path| path.exists())
    };
    if patterns.iter().any(is_unexpanded) {
        return Err(Reason::Unwatchable("a --watch path has shell syntax, such as a wildcard. Name its folder".into()));
    }
    Ok(())
}

fn uses_descriptor(command: &[OsString], context: &Context) -> bool {
    let mut texts = context.environment.values().chain(command).map(|text| text.to_string_lossy());
    texts.any(|text| DESCRIPTOR_PATHS.iter().any(|path| text.contains(path)))
        || DESCRIPTOR_VARIABLES.iter().any(|name| context.environment.contains_key(&OsString::from(name)))
}
