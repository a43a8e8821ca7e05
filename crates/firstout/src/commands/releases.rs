//! `firstout releases`.

use std::process::ExitCode;

use firstout_results::words::count;
use firstout_targets::{CachedRelease, ReleaseCache, ReleaseError};

use crate::console;

/// List the releases that PRESET@VERSION has installed, or remove them
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  firstout releases\n  firstout releases clear")]
pub(crate) struct Args {
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Remove every release that no firstout is using
    #[command(after_help = "Example:\n  firstout releases clear")]
    Clear,
}

pub(crate) fn run(Args { action }: &Args) -> ExitCode {
    console::answer(ReleaseCache::locate().and_then(|cache| match action {
        None => Ok(list(&cache)),
        Some(Action::Clear) => clear(&cache),
    }))
}

fn list(cache: &ReleaseCache) -> String {
    let releases = cache.list();
    let mut lines: Vec<_> =
        releases.iter().map(|release| format!("{:>6} MiB  {}", release.bytes >> 20, release.name)).collect();
    let (path, limit) = (cache.path().display(), ReleaseCache::MAX_BYTES >> 30);
    lines.push(format!("{} in {path}. The limit is {limit} GiB.\n", amount(&releases)));
    firstout_report::inert(&lines.join("\n"))
}

fn clear(cache: &ReleaseCache) -> Result<String, ReleaseError> {
    let mut removed = cache.list();
    cache.clear()?;
    let kept = cache.list();
    removed.retain(|release| kept.iter().all(|other| other.name != release.name));
    let in_use = if kept.is_empty() { String::new() } else { format!(" Kept {} in use.", amount(&kept)) };
    Ok(format!("Removed {}.{in_use}\n", amount(&removed)))
}

fn amount(releases: &[CachedRelease]) -> String {
    let bytes: u64 = releases.iter().map(|release| release.bytes).sum();
    format!("{} ({} MiB)", count(releases.len(), "release"), bytes >> 20)
}
