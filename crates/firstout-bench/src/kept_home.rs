//! Folders and a Provider that last for many launches, as a user's do.

use std::io;
use std::path::PathBuf;
use std::time::Duration;

use firstout_results::{Failure, Sample, SampleState};

use crate::provider::{Provider, Rules};
use crate::sample::{Launcher, Probe, SampleSpec};
use crate::sandbox::{Endpoint, Sandbox};
use crate::saved_state::SavedState;
use crate::spare::{Shim, WaitingSpare};
use crate::user_setup::{OwnHome, OwnSpec};

pub(crate) struct KeptHome {
    pub(crate) sandbox: Sandbox,
    /// The agent may have written its address down, so it lasts too.
    pub(crate) provider: Provider,
    /// With `--mine`.
    own: Option<OwnHome>,
    /// What the warm-up left, for a returning user's samples.
    saved: Option<SavedState>,
    /// What the latest cold launch took to answer `initialize`.
    start_time: Duration,
}

impl KeptHome {
    pub(crate) fn new(root: PathBuf, spec: &SampleSpec) -> io::Result<Self> {
        let settings = &spec.target.settings;
        let rules = Rules::new(settings, false).of_users_setup(spec.own.as_ref().map(OwnSpec::markers));
        let provider = Provider::start(rules, &spec.protocol)?;
        let mut sandbox = Sandbox::new(root, settings, Endpoint::Fake { url: &provider.url });
        let own = match &spec.own {
            Some(own) => Some(OwnHome::populate(&mut sandbox, own, settings)?),
            None => sandbox.populate(settings).map(|()| None)?,
        };
        Ok(Self { sandbox, provider, own, saved: None, start_time: Duration::ZERO })
    }

    /// Undoes the last sample, if each is to start from the warm-up's state.
    pub(crate) fn prepare(&mut self, spec: &SampleSpec, sample: &Sample) -> io::Result<()> {
        match &mut self.saved {
            Some(saved) => saved.restore()?,
            None if sample.measured && spec.protocol.state == Some(SampleState::Returning) => {
                let root = &self.sandbox.root;
                self.saved = Some(SavedState::save(root, root.with_extension("saved"))?);
            }
            None => {}
        }
        match self.own.as_ref().zip(spec.own.as_ref()) {
            Some((home, own)) => home.apply(&mut self.sandbox, own, &spec.target.settings),
            None => Ok(()),
        }
    }

    /// As [`Launcher::launch`]. A warm-up through the shim is the user's first launch, which misses.
    pub(crate) async fn launch(
        &self,
        launcher: &Launcher<'_>,
        sample: &mut Sample,
        probe: &mut impl Probe,
    ) -> Result<bool, Failure> {
        if !launcher.spec.uses_spare {
            return launcher.launch(sample, probe).await;
        }
        let mut shim = Shim::of(launcher);
        let spare =
            if sample.measured { Some(WaitingSpare::start(&shim, launcher, self.start_time).await?) } else { None };
        let mut is_gone = launcher.launch(sample, &mut shim).await?;
        if let Some(spare) = spare {
            // The agent is no descendant of the sample's keeper, so the reading taken there is of the shim alone.
            sample.resources = vec![spare.idle];
            sample.failure = sample.failure.take().or(shim.require_hit().err());
            is_gone &= spare.end().await;
        }
        Ok(is_gone)
    }

    pub(crate) fn learn_from(&mut self, sample: &Sample) {
        if let Some(ms) = sample.timestamps.daemon_ready.filter(|_| !sample.measured) {
            self.start_time = Duration::from_secs_f64(ms / 1000.0);
        }
    }
}
