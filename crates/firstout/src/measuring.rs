//! What every measuring command shares: its options, its folder, its signals and its ending.

use std::io;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use firstout_bench::{Bench, BenchError, Interrupter, ResolvedTarget, ResultFolder, audience};
use firstout_results::{Arms, Artifact, Protocol, SampleState, Status, Timeouts};
use tokio::signal::unix::{SignalKind, signal};

use crate::console;

/// The most runs or pairs of one command, which keeps the artifact quick to open.
pub(crate) const MAX_RUNS: u64 = 1000;
/// An hour.
pub(crate) const MAX_DWELL_MS: u64 = 3_600_000;
const MAX_TIMEOUT_SECONDS: f64 = 86_400.0;

#[derive(clap::Args)]
#[command(next_help_heading = "Options of every measuring command")]
pub(crate) struct Options {
    /// Folder for result.json, report.md and report.html [default: a new one under firstout-results/, or with --mine in TMPDIR]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Print result.json in place of the summary
    #[arg(long)]
    json: bool,
    /// How long each step of a start may take [default: 30 to 35]. Cleanup's waits of 5 s are shortened to it, never lengthened
    #[arg(long, value_name = "SECONDS", value_parser = timeout_ms)]
    timeout: Option<u64>,
    /// Let targets reach the network. By default they have loopback only
    #[arg(long)]
    pub(crate) host_network: bool,
}

/// The two targets of a comparison.
#[derive(clap::Args)]
pub(crate) struct TwoTargets {
    /// The target as it was: a preset, PRESET@VERSION, PRESET=EXECUTABLE, or a .toml file
    control: String,
    /// The target with the change
    candidate: String,
}

#[derive(clap::Args)]
pub(crate) struct State {
    /// Give each start an empty home. By default it finds what an earlier start left, as a returning user's does
    #[arg(long)]
    first_launch: bool,
}

impl State {
    pub(crate) fn protocol(&self, dwell_ms: u64, options: &Options) -> Protocol {
        let state = if self.first_launch { SampleState::FirstLaunch } else { SampleState::Returning };
        Protocol::new(dwell_ms, options.timeouts()).starting_from(state)
    }
}

impl TwoTargets {
    pub(crate) fn load(&self) -> Result<Arms<ResolvedTarget>, BenchError> {
        Ok(Arms { control: ResolvedTarget::load(&self.control)?, candidate: ResolvedTarget::load(&self.candidate)? })
    }
}

pub(crate) fn count() -> clap::builder::RangedU64ValueParser<usize> {
    (1..=MAX_RUNS).into()
}

#[expect(clippy::cast_possible_truncation, clippy::cast_sign_loss, reason = "the range is checked")]
pub(crate) fn timeout_ms(text: &str) -> Result<u64, String> {
    let seconds = text.parse().ok().filter(|seconds| (0.001..=MAX_TIMEOUT_SECONDS).contains(seconds));
    seconds
        .map(|seconds: f64| (seconds * 1000.0).round() as u64)
        .ok_or(format!("give 0.001 to {MAX_TIMEOUT_SECONDS} seconds"))
}

/// One invocation of a measuring command.
pub(crate) struct Job<'a> {
    options: &'a Options,
    name: &'a str,
    /// Where folders go without `--out`. Only a job that sets it leaves a record of a mistake there.
    parent: Option<&'a Path>,
    may_resume: fn(&Artifact) -> bool,
    is_on_users_setup: bool,
}

impl Options {
    pub(crate) fn timeouts(&self) -> Timeouts {
        Timeouts::new(self.timeout)
    }

    pub(crate) fn job<'a>(&'a self, name: &'a str) -> Job<'a> {
        Job { options: self, name, parent: None, may_resume: |_| false, is_on_users_setup: false }
    }
}

impl<'a> Job<'a> {
    pub(crate) fn inside(self, parent: &'a Path) -> Self {
        Self { parent: Some(parent), ..self }
    }

    pub(crate) fn resuming(self, may_resume: fn(&Artifact) -> bool) -> Self {
        Self { may_resume, ..self }
    }

    /// With `--mine` the project and the home stay as they are, and the plan itself decides who gets the network.
    pub(crate) fn on_users_setup(self) -> Self {
        Self { is_on_users_setup: true, ..self }
    }

    /// Runs a plan, unless making it failed, and prints the result. A bad plan starts no process.
    pub(crate) fn run<Plan>(
        &self,
        plan: Result<Plan, BenchError>,
        execute: impl FnOnce(&Bench, Plan, &ResultFolder) -> Result<Artifact, BenchError>,
    ) -> ExitCode {
        let finished = plan.and_then(|plan| {
            let folder = self.folder(self.may_resume)?;
            let bench = Bench::new(self.is_on_users_setup || !self.options.host_network, console::progress())?;
            forward_signals(&bench.interrupter())
                .map_err(|source| BenchError::Harness { action: "handle signals".into(), source })?;
            Ok((execute(&bench, plan, &folder)?, folder))
        });
        console::clear_progress();
        let (artifact, folder) = match finished {
            Ok(finished) => finished,
            Err(error) => return self.give_up(&error),
        };
        let printed = console::print(&if self.options.json {
            artifact.to_json()
        } else {
            firstout_report::text(&artifact, console::terminal(), audience())
        });
        if self.options.json {
            let failures = artifact.warnings.iter().filter(|warning| warning.is_harness_failure());
            failures.for_each(|failure| console::fail(failure.text().shared()));
        }
        if folder.page().is_file() {
            console::say(&format!("\nReport: {}", folder.page().display()));
        }
        if artifact.status == Status::Interrupted && (self.may_resume)(&artifact) {
            console::say(&format!("To resume, run the same command with --out {}", folder.path().display()));
        }
        if printed.is_ok() { artifact.exit_code() } else { firstout_results::ExitCode::Usage }.into()
    }

    fn folder(&self, may_resume: fn(&Artifact) -> bool) -> Result<ResultFolder, BenchError> {
        match &self.options.out {
            Some(path) => ResultFolder::resuming(path, may_resume),
            None if self.is_on_users_setup => ResultFolder::temporary(self.name),
            None => ResultFolder::inside(self.parent.unwrap_or(Path::new("firstout-results")), self.name),
        }
    }

    /// Says why, and leaves a fatal artifact wherever a script would look for a result.
    fn give_up(&self, error: &BenchError) -> ExitCode {
        console::fail(&error.told_to(audience()));
        let Ok(artifact) = Bench::fatal(Some(self.name), error) else {
            return firstout_results::ExitCode::Invalid.into();
        };
        if self.options.out.is_some() || self.parent.is_some() {
            // This fails where the folder was the mistake, which has been said.
            let _ = self.folder(|_| false).map(|folder| folder.publish(artifact.clone()));
        }
        if self.options.json {
            let _ = console::print(&artifact.to_json());
        }
        artifact.exit_code().into()
    }
}

/// The thread sleeps until a signal comes, so it disturbs no sample.
fn forward_signals(interrupter: &Interrupter) -> io::Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build()?;
    for kind in [SignalKind::interrupt(), SignalKind::terminate()] {
        let (mut signals, interrupter) = (runtime.block_on(async { signal(kind) })?, interrupter.clone());
        runtime.spawn(async move {
            while signals.recv().await.is_some() {
                interrupter.interrupt();
            }
        });
    }
    std::thread::Builder::new().name("signals".into()).spawn(move || runtime.block_on(std::future::pending::<()>()))?;
    Ok(())
}
