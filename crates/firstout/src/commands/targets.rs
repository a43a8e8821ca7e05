//! `firstout targets`.

use std::process::ExitCode;

use firstout_targets::{PRESETS, Preset, Settings, Target, TargetError};

use crate::console;

/// List the agents that firstout knows, or print how it runs one
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  firstout targets\n  firstout targets builtin > mine.toml")]
pub(crate) struct Args {
    /// The preset to print
    name: Option<String>,
}

pub(crate) fn run(Args { name }: &Args) -> ExitCode {
    console::answer(match name {
        Some(name) => Preset::named(name).map(|preset| preset.text.into()).map_err(TargetError::from),
        None => PRESETS.iter().map(|preset| line(preset.name)).collect(),
    })
}

fn line(name: &str) -> Result<String, TargetError> {
    let state = if Target::load(name).is_ok() { "ready" } else { "not on PATH" };
    Ok(format!("{name:<14} {state:<12} {}\n", Settings::read(name)?.description.unwrap_or_default()))
}
