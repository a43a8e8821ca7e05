//! Shows that the prompt goes to the fake Provider, before the user's servers and hooks get the network.

use std::io;
use std::sync::Arc;

use firstout_process::{Network, PrivateMounts, can_limit_ports, limit_ports};
use firstout_results::{NetworkKind, Protocol, Sample};
use firstout_targets::{Part, PartKind, Rewrite};

use super::{OwnSpec, UserSetup};
use crate::arm::Arm;
use crate::harness::Harness;
use crate::interrupts::Halt;
use crate::sample::{Probe, blank_sample};
use crate::sandbox::Sandbox;
use crate::{BenchError, ResolvedTarget};

/// The only way to an arm of the user's set-up that has the network.
pub(crate) struct Proof {
    user: Arc<UserSetup>,
    protocol: Protocol,
    /// `IsolationRefused` if the user has accepted that the launch had the network too.
    pub(crate) network: NetworkKind,
    pub(crate) can_mount: bool,
}

impl UserSetup {
    /// Call it before a result is saved, so that the refusal is a mistake in the command and no failed run.
    pub(crate) fn check_network(&self, network: NetworkKind) -> Result<(), BenchError> {
        if network == NetworkKind::LoopbackOnly || can_limit_ports() || self.accepts_host_network {
            return Ok(());
        }
        Err(BenchError::Plan(
            "--mine first proves, without the network, that the prompt goes to the fake model. That needs user \
             namespaces or Linux 6.7 with Landlock, and this kernel refuses both. Add --host-network to go on without \
             the proof: the agent still gets none of its credentials"
                .into(),
        ))
    }
}

/// Launches the agent with loopback only, and without the user's servers and hooks, which could not work there.
/// Its extensions and plugins stay, as they may choose a Provider.
pub(crate) fn prove(
    harness: &mut Harness<'_>,
    user: &Arc<UserSetup>,
    protocol: &Protocol,
) -> Result<(Sample, Option<Proof>), Halt> {
    user.check_network(harness.network())?;
    let (has_namespace, can_mount) = (harness.network() == NetworkKind::LoopbackOnly, PrivateMounts::are_allowed());
    let runs = |part: &&Part| matches!(part.kind, PartKind::Server | PartKind::Hook);
    let left_out: Vec<_> = user.parts().filter(runs).filter(|it| user.can_change(it, can_mount)).collect();
    let rewrites = user.setup.without(&left_out).map_err(BenchError::from)?;
    let own = OwnSpec { user: Arc::clone(user), rewrites, can_mount };
    let mut arm = harness.arm(user.spec(user.resolved.clone(), protocol, own, 1))?;

    let blank = Sample { variant: "a trial without the network".into(), ..blank_sample(&user.resolved, false, 1) };
    let limits_ports = !has_namespace && can_limit_ports();
    let mut ports = OnlyPorts(limits_ports.then(|| user.rules.own_ports.clone()));
    let sample = harness.take_probed(&mut arm, &blank, &mut ports)?;
    if !harness.is_tainted {
        arm.remove_home().map_err(BenchError::harness("remove a home"))?;
    }
    let network = if !has_namespace && !limits_ports {
        NetworkKind::IsolationRefused
    } else if has_namespace && user.parts().all(|part| part.kind == PartKind::Instructions) {
        NetworkKind::LoopbackOnly
    } else {
        NetworkKind::Host
    };
    let proof =
        sample.is_valid().then(|| Proof { user: Arc::clone(user), protocol: protocol.clone(), network, can_mount });
    Ok((sample, proof))
}

/// Stands in for a network namespace: the agent can connect to these ports and the fake Provider's, and no other.
struct OnlyPorts(Option<Vec<u16>>);

impl Probe for OnlyPorts {
    fn populated(&mut self, sandbox: &Sandbox) {
        self.0.iter_mut().for_each(|ports| ports.extend(sandbox.provider_port()));
    }

    fn before_keeper(&mut self) -> io::Result<()> {
        self.0.as_deref().map_or(Ok(()), limit_ports)
    }
}

impl Proof {
    /// An arm of the user's set-up with `rewrites` applied. `target` may have remedies.
    pub(crate) fn arm(
        &self,
        harness: &mut Harness<'_>,
        target: ResolvedTarget,
        rewrites: Vec<Rewrite>,
        threads: usize,
    ) -> Result<Arm, BenchError> {
        let own = OwnSpec { user: Arc::clone(&self.user), rewrites, can_mount: self.can_mount };
        let network = if self.network == NetworkKind::LoopbackOnly { Network::LoopbackOnly } else { Network::Host };
        harness.arm_in(network, self.user.spec(target, &self.protocol, own, threads))
    }
}
