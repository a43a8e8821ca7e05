//! One target in one run: its network, its folders, and the way from a prepared sample to its record.

use std::io;
use std::path::PathBuf;
use std::time::Duration;

use firstout_process::{OpenNetwork, Scratch};
use firstout_results::{Failure, FailureCode, Sample, SampleState, text};
use tokio::time::timeout;

use crate::kept_home::KeptHome;
use crate::provider::{Provider, Rules};
use crate::sample::{Launcher, Probe, RunResources, SampleSpec, Script};
use crate::sandbox::{Endpoint, Sandbox};

pub(crate) struct Arm {
    pub(crate) spec: SampleSpec,
    /// No other arm shares it, so neither do their ports.
    network: OpenNetwork,
    /// Made by the first sample, unless each has fresh folders.
    home: Option<KeptHome>,
}

/// A sample that is ready to run.
pub(crate) struct Prepared {
    /// Says where it stands in its plan, and nothing more yet.
    pub(crate) sample: Sample,
    /// For its folders, if it needs new ones.
    pub(crate) root: PathBuf,
    /// One for each turn.
    pub(crate) prompts: Vec<String>,
}

impl Arm {
    pub(crate) fn new(spec: SampleSpec, network: OpenNetwork) -> Self {
        Self { spec, network, home: None }
    }

    /// Takes the sample on a thread of its own, inside this arm's network. Whatever goes wrong is in its record.
    pub(crate) fn run(&mut self, prepared: Prepared, shared: RunResources<'_>, probe: &mut impl Probe) -> Sample {
        let Prepared { mut sample, root, prompts } = prepared;
        let Self { spec, network, home } = self;
        let pending = Pending { spec, root, prompts: &prompts, shared };
        sample.transport = spec.target.variant.transport;
        let work = || {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
            let is_gone = runtime.block_on(pending.take(home, &mut sample, probe));
            // A timer's thread may still sleep.
            runtime.shutdown_background();
            is_gone
        };
        let is_gone = network.run(work).unwrap_or_else(|error| Err(error.into())).unwrap_or_else(|failure| {
            sample.failure.get_or_insert(failure);
            true
        });
        if !is_gone {
            let root = home.as_ref().map_or(&pending.root, |home| &home.sandbox.root);
            sample.diagnostics.deferred_temp_root = Some(root.display().to_string());
        } else if home.is_none()
            && pending.root.exists()
            && let Err(error) = Scratch::remove(&pending.root)
        {
            sample
                .cleanup
                .fail(FailureCode::HarnessError.because(text!("cannot remove the sample's folder: {}", &error)));
        }
        sample
    }

    /// Frees the disk before the run's end does.
    pub(crate) fn remove_home(self) -> io::Result<()> {
        self.home.map_or(Ok(()), |home| Scratch::remove(&home.sandbox.root))
    }
}

struct Pending<'a> {
    spec: &'a SampleSpec,
    root: PathBuf,
    prompts: &'a [String],
    shared: RunResources<'a>,
}

impl Pending<'_> {
    /// True if the tree is known to be gone.
    async fn take(
        &self,
        home: &mut Option<KeptHome>,
        sample: &mut Sample,
        probe: &mut impl Probe,
    ) -> Result<bool, Failure> {
        let &Self { spec, prompts, shared, .. } = self;
        if matches!(spec.protocol.state, None | Some(SampleState::FirstLaunch)) {
            return self.take_fresh(sample, probe).await;
        }
        let home = match home {
            Some(home) => home,
            None => home.insert(KeptHome::new(self.root.clone(), spec)?),
        };
        home.prepare(spec, sample)?;
        let launcher = Launcher { spec, sandbox: &home.sandbox, ledger: Some(&home.provider.ledger), prompts, shared };
        let is_gone = home.launch(&launcher, sample, probe).await?;
        home.learn_from(sample);
        Ok(is_gone)
    }

    async fn take_fresh(&self, sample: &mut Sample, probe: &mut impl Probe) -> Result<bool, Failure> {
        let &Self { spec, prompts, shared, .. } = self;
        let settings = &spec.target.settings;
        let rules = Rules::new(settings, matches!(spec.script, Script::Idle { .. }));
        let provider = shared.real.is_none().then(|| Provider::start(rules, &spec.protocol)).transpose()?;
        let fake = || Endpoint::Fake { url: provider.as_ref().map_or("", |provider| &provider.url) };
        let sandbox = Sandbox::new(self.root.clone(), settings, shared.real.map_or_else(fake, Endpoint::Real));
        sandbox.populate(settings)?;

        let ledger = provider.as_ref().map(|provider| &provider.ledger);
        let is_gone = Launcher { spec, sandbox: &sandbox, ledger, prompts, shared }.launch(sample, probe).await?;

        let limit = Duration::from_millis(spec.protocol.timeouts_ms.provider_shutdown);
        if let Some(provider) = provider
            && timeout(limit, provider.stop()).await.is_err()
        {
            sample.cleanup.fail(FailureCode::CleanupTimeout.because("the fake Provider did not close its sockets"));
        }
        Ok(is_gone)
    }
}
