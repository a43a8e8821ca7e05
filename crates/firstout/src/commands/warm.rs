//! `firstout warm`.

use std::process::ExitCode;

#[derive(clap::Args)]
pub(crate) struct Args {}

pub(crate) fn run(_: Args) -> ExitCode {
    eprintln!("firstout warm is not built yet");
    ExitCode::from(2)
}
