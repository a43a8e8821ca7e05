//! `--mine`, which `measure` and `profile` share.

use std::process::ExitCode;

use firstout_bench::{BenchError, MinePlan, UserSetup};
use firstout_results::Protocol;
use firstout_targets::{PRESETS, Settings, Setup, Surroundings, Target};

use crate::console;
use crate::measuring::Options;

const REPEATS: usize = 5;

pub(super) struct Request<'a> {
    pub(super) command: &'static str,
    pub(super) targets: &'a [String],
    pub(super) protocol: Protocol,
    pub(super) threads: usize,
    /// `--runs`.
    pub(super) repeats: Option<usize>,
}

pub(super) fn run(request: Request<'_>, options: &Options) -> ExitCode {
    let Request { command, targets, protocol, threads, repeats } = request;
    let plan = choose(command, targets).and_then(|argument| {
        let user = UserSetup::read(&argument, options.host_network)?;
        Ok(MinePlan { user, command, protocol, threads, repeats: repeats.unwrap_or(REPEATS) })
    });
    options.job(command).on_users_setup().run(plan, |bench, plan, folder| {
        console::say(&plan.announcement());
        bench.mine(&plan, folder)
    })
}

fn choose(command: &str, targets: &[String]) -> Result<String, BenchError> {
    let candidates = if targets.is_empty() { with_own_settings(targets) } else { targets.into() };
    match &candidates[..] {
        [only] => Ok(only.clone()),
        [] => Err(BenchError::Plan(format!(
            "no agent on PATH has settings of yours here. Name one, as in: firstout {command} claude --mine"
        ))),
        several => Err(BenchError::Plan(format!("--mine takes one agent at a time:\n{}", commands(command, several)))),
    }
}

/// Ends a plain `measure`, whose figures are of an empty home.
pub(super) fn mention_own_settings(targets: &[String]) {
    let left_out = with_own_settings(targets);
    if !left_out.is_empty() {
        let commands = commands("measure", &left_out);
        console::say(&format!(
            "\nYou have settings of your own, which this left out. To measure with them:\n{commands}"
        ));
    }
}

fn commands(command: &str, targets: &[String]) -> String {
    let line =
        |target: &String| format!("  firstout {command} {} --mine", shlex::try_quote(target).unwrap_or_default());
    targets.iter().map(line).collect::<Vec<_>>().join("\n")
}

/// Those of `targets`, or with none of the installed presets, for which the user has settings here.
fn with_own_settings(targets: &[String]) -> Vec<String> {
    let Ok(at) = Surroundings::current() else { return Vec::new() };
    let has_settings = |target: &String| {
        let settings = Settings::read(target.split('=').next().unwrap_or_default()).ok();
        let rules =
            settings.filter(|settings| settings.mine.is_some() && !settings.has_copies()).and_then(|it| it.setup);
        // Settings that cannot be read are settings too, and `--mine` says what is wrong with them.
        rules.is_some_and(|rules| {
            Setup::read(&rules, &at).ok().is_none_or(|it| !it.files.is_empty() || !it.parts.is_empty())
        })
    };
    let installed = PRESETS.iter().filter(|_| targets.is_empty()).map(|preset| preset.name.to_owned());
    let installed = installed.filter(|name| Target::load(name).is_ok());
    targets.iter().cloned().chain(installed).filter(has_settings).collect()
}
