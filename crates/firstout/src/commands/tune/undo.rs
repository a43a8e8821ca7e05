//! `firstout tune --undo`.

use std::fmt::Write;
use std::path::Path;
use std::process::ExitCode;

use firstout_bench::audience;
use firstout_report::{Audience, inert};
use firstout_results::Credentials;
use firstout_targets::{Journal, Settings, Surroundings, Undone};

use crate::console;

/// One agent has one list, however its TARGET is spelled. The agent need not be installed any more.
pub(super) fn journal(target: &str, at: &Surroundings) -> Result<Journal, firstout_targets::TargetError> {
    let source = if Path::new(target).is_file() { target } else { target.split(['=', '@']).next().unwrap_or_default() };
    let stem = || Path::new(source).file_stem().unwrap_or_default().to_string_lossy().into_owned();
    Ok(Journal::of(&Settings::read(source)?.registry_id.unwrap_or_else(stem), at))
}

pub(super) fn run(target: &str) -> ExitCode {
    let undo = || -> Result<_, Box<dyn std::error::Error>> {
        let at = Surroundings::current()?;
        Ok((journal(target, &at)?.undo()?, at))
    };
    let (outcomes, at) = match undo() {
        Ok(undone) => undone,
        Err(error) => return console::answer(Err::<String, _>(error)),
    };
    if outcomes.is_empty() {
        return console::answer(Ok::<_, String>("There is no edit of firstout's to take out.\n".into()));
    }
    let told: Vec<_> = outcomes.iter().flatten().map(|undone| inert(&tell(undone, &at))).collect();
    let code = console::answer(Ok::<_, String>(told.join("\n")));
    let errors: Vec<_> = outcomes.iter().filter_map(|outcome| outcome.as_ref().err()).collect();
    for error in &errors {
        console::fail(&format!("{error}. Its edits stay until you run --undo again"));
    }
    if errors.is_empty() { code } else { firstout_results::ExitCode::Failed.into() }
}

fn tell(Undone { revision, missing, secrets }: &Undone, at: &Surroundings) -> String {
    let (file, mut text) = (at.short(&revision.path), String::new());
    if revision.before != revision.after {
        let _ = writeln!(text, "Took firstout's edits out of {file}.");
        if audience() == Audience::Owner {
            let mut credentials = Credentials::default();
            credentials.add(secrets.iter().cloned());
            let _ = writeln!(text, "\n{}", credentials.mask(&revision.diff()));
        }
    }
    if !missing.is_empty() {
        let _ = writeln!(
            text,
            "In {file}, these were removed or changed since, and stay as they are: {}.",
            missing.join(", ")
        );
    }
    text
}
