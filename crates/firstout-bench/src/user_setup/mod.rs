//! The settings that an agent would find if its user started it here, and the folders in which a sample has them.

mod home;

use std::sync::Arc;

use firstout_targets::{MineRules, Part, PartKind, Rewrite, Setup, SetupError, Surroundings, Target, Transport};

pub(crate) use self::home::OwnHome;
use crate::{BenchError, ResolvedTarget};

/// An agent, and the settings that it would find if the user started it here.
pub struct UserSetup {
    /// The TARGET as it was typed.
    pub(crate) argument: String,
    pub(crate) target: Target,
    pub(crate) resolved: ResolvedTarget,
    pub(crate) at: Surroundings,
    pub(crate) setup: Setup,
    pub(crate) rules: MineRules,
    /// Whether to go on where the kernel cannot keep the proof from the network.
    pub(crate) accepts_host_network: bool,
}

/// The user's set-up as one arm has it.
pub(crate) struct OwnSpec {
    pub(crate) user: Arc<UserSetup>,
    /// Applied before each sample, so a plan may change them between two.
    pub(crate) rewrites: Vec<Rewrite>,
    pub(crate) can_mount: bool,
}

impl From<SetupError> for BenchError {
    fn from(error: SetupError) -> Self {
        Self::Plan(error.to_string())
    }
}

impl UserSetup {
    /// `accepts_host_network` is `--host-network`.
    pub fn read(argument: &str, accepts_host_network: bool) -> Result<Arc<Self>, BenchError> {
        let target = Target::load(argument)?;
        let (settings, name) = (&target.settings, &target.name);
        let known =
            settings.setup.as_ref().zip(settings.mine.clone()).filter(|_| settings.transport == Transport::Stdio);
        let Some((setup_rules, rules)) = known else {
            return Err(BenchError::Plan(format!(
                "--mine does not know where {name} keeps its settings: its target has no [setup] and [mine] tables. \
                 Use [copy.home] in a target file"
            )));
        };
        if settings.has_copies() {
            return Err(BenchError::Plan(format!("--mine finds your settings itself. Take [copy] out of {name}")));
        }
        let at = Surroundings::current().map_err(BenchError::harness("find your home and this folder"))?;
        let setup = Setup::read(setup_rules, &at)?;
        let resolved = ResolvedTarget::new(target.clone())?;
        Ok(Arc::new(Self { argument: argument.into(), target, resolved, at, setup, rules, accepts_host_network }))
    }

    /// What a run of so many launches will really do on the user's machine.
    pub fn announcement(&self, most_launches: usize) -> String {
        let mut lines = vec![format!(
            "Measuring {} with a copy of your settings, in this folder. No model is asked, and no turn is finished.",
            self.target.name
        )];
        for kind in [PartKind::Server, PartKind::Hook, PartKind::Extension, PartKind::Plugin] {
            let names: Vec<_> = self.parts().filter(|part| part.kind == kind).map(|part| part.name.as_str()).collect();
            if !names.is_empty() {
                lines.push(format!("  {kind}s: {}", names.join(", ")));
            }
        }
        if lines.len() > 1 {
            let runs = format!(
                "These will really run, with your environment and the network, in up to {most_launches} launches, \
                 once for each thread (Ctrl-C stops it):"
            );
            lines.insert(1, runs);
        }
        let mut credentials = firstout_results::Credentials::default();
        credentials.add(self.secrets());
        credentials.mask(&lines.join("\n"))
    }

    /// Without a private mount, only a part in the agent's copied files can be edited or left out.
    pub(crate) fn can_change(&self, part: &Part, can_mount: bool) -> bool {
        can_mount
            || self.setup.without(&[part]).is_ok_and(|rewrites| rewrites.iter().all(|it| self.is_copied(&it.path)))
    }

    /// Those that can delay first output.
    pub(crate) fn parts(&self) -> impl Iterator<Item = &Part> {
        self.setup.parts.iter().filter(|part| part.at_start)
    }

    /// The values of the user's that not even their terminal should show.
    pub(crate) fn secrets(&self) -> impl Iterator<Item = String> {
        let is_secret = |name: &str| ["KEY", "TOKEN", "SECRET", "PASSWORD"].iter().any(|word| name.contains(word));
        let inherited = self.at.env.iter().filter(move |(name, _)| is_secret(&name.to_uppercase()));
        self.setup.secrets().into_iter().chain(inherited.map(|(_, value)| value.clone()))
    }
}
