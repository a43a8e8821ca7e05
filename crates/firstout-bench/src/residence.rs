//! A home and a Provider that last for many launches, as a user's do.

use std::path::PathBuf;
use std::time::Duration;

use firstout_results::{Failure, ProcessRun, Protocol};

use crate::Subject;
use crate::provider::{Provider, Rules};
use crate::sample::Launcher;
use crate::sandbox::{Endpoint, Sandbox};
use crate::spare::{Shim, Spare};

pub(crate) struct Residence {
    pub(crate) sandbox: Sandbox,
    pub(crate) provider: Provider,
    /// Whether the command is `firstout warm`, whose measured launches must be hits.
    uses_spare: bool,
    /// What the latest cold launch took to answer `initialize`.
    start_time: Duration,
}

impl Residence {
    pub(crate) fn new(
        root: PathBuf,
        subject: &Subject,
        protocol: &Protocol,
        uses_spare: bool,
    ) -> std::io::Result<Self> {
        let settings = &subject.settings;
        let provider = Provider::start(Rules::new(settings, false), protocol)?;
        let sandbox = Sandbox::new(root, settings, Endpoint::Fake { url: &provider.url });
        sandbox.furnish(settings)?;
        Ok(Self { sandbox, provider, uses_spare, start_time: Duration::ZERO })
    }

    /// As [`Launcher::launch`]. A warm-up through the shim is the user's first launch, which misses.
    pub(crate) async fn launch(
        &self,
        launcher: &Launcher<'_>,
        run: &mut ProcessRun,
    ) -> Result<Vec<firstout_process::Keeper>, Failure> {
        if !self.uses_spare {
            return Ok(launcher.launch(run, &mut ()).await?.into_iter().collect());
        }
        let mut shim = Shim::of(launcher);
        let spare = if run.measured { Some(Spare::start(&shim, launcher, self.start_time).await?) } else { None };
        let mut unverified: Vec<_> = launcher.launch(run, &mut shim).await?.into_iter().collect();
        if let Some(spare) = spare {
            // The agent is no descendant of the sample's keeper, so the reading taken there is of the shim alone.
            run.resources = vec![spare.idle];
            run.failure = run.failure.take().or(shim.require_hit().err());
            unverified.extend(spare.end().await);
        }
        Ok(unverified)
    }

    pub(crate) fn learn_from(&mut self, run: &ProcessRun) {
        if let Some(ms) = run.timestamps.daemon_ready.filter(|_| !run.measured) {
            self.start_time = Duration::from_secs_f64(ms / 1000.0);
        }
    }
}
