//! The machine, and what about it should make a reader careful.

use crate::{Text, text};

/// Shares of all CPU time above which a run is called disturbed.
const BUSY_PERCENT: f64 = 10.0;
const STEAL_PERCENT: f64 = 2.0;

stored! {
    pub struct Platform {
        pub os: String,
        pub arch: String,
        pub kernel: String,
        /// Of the `node` on PATH.
        pub node_version: Option<String>,
        pub cpu_model: Option<String>,
        pub logical_cpu_count: usize,
        pub available_cpu_count: usize,
        pub total_memory_bytes: u64,
        /// Over 1, 5 and 15 minutes, when the run began.
        pub load_average: [f32; 3],
        /// Null for a run too short to tell.
        pub load_during_run: Option<HostLoad>,
        pub network: NetworkKind,
    }

    /// Shares of the time of all CPUs.
    #[derive(Copy)]
    pub struct HostLoad {
        pub other_processes_percent: f64,
        pub steal_percent: f64,
    }
}

stored_words! {
    pub enum NetworkKind {
        LoopbackOnly,
        /// Asked for, or needed for a real Provider.
        Host,
        /// The kernel refused a network namespace.
        IsolationRefused,
    }
}

#[derive(Debug, Clone, PartialEq, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Warning {
    NetworkNotIsolated {
        refused: bool,
    },
    BusyHost {
        percent: f64,
    },
    StealTime {
        percent: f64,
    },
    HarnessFailed {
        message: Text,
    },
    /// firstout was stopped and continued during a sample, which was then taken again.
    Paused,
    /// A file of this target's changed that is no code, or its code did during a warm-up.
    TargetChanged {
        target: String,
    },
}

impl Platform {
    pub fn warnings(&self) -> Vec<Warning> {
        let mut warnings = Vec::new();
        if self.network != NetworkKind::LoopbackOnly {
            warnings.push(Warning::NetworkNotIsolated { refused: self.network == NetworkKind::IsolationRefused });
        }
        if let Some(HostLoad { other_processes_percent: busy, steal_percent: stolen }) = self.load_during_run {
            warnings.extend((busy >= BUSY_PERCENT).then_some(Warning::BusyHost { percent: busy }));
            warnings.extend((stolen >= STEAL_PERCENT).then_some(Warning::StealTime { percent: stolen }));
        }
        warnings
    }

    /// Whether both describe one machine, whatever its load was.
    pub fn is_same_host(&self, other: &Self) -> bool {
        *self == Self { load_average: self.load_average, load_during_run: self.load_during_run, ..other.clone() }
    }
}

impl Warning {
    pub fn is_harness_failure(&self) -> bool {
        matches!(self, Self::HarnessFailed { .. })
    }

    pub fn text(&self) -> Text {
        match self {
            Self::NetworkNotIsolated { refused: true } => text!(
                "The network was not isolated, because this kernel refuses unprivileged namespaces. Targets could \
                 reach outside hosts, which can change their timing. Allow user namespaces, or run as root.",
            ),
            Self::NetworkNotIsolated { refused: false } => {
                text!("The network was not isolated: targets could reach outside hosts.")
            }
            Self::HarnessFailed { message } => text!("firstout itself failed: {}", message.clone()),
            Self::Paused => text!("firstout was paused during a sample, so it took that sample again."),
            Self::TargetChanged { target } => text!(
                "Files of {} changed while it was measured, so its samples may not be of the build that is recorded.",
                Text::harmless(target)
            ),
            Self::BusyHost { percent } => text!(
                "The host was busy: other processes used {}% of its CPU time. Stop them and run again.",
                percent.round()
            ),
            Self::StealTime { percent } => text!(
                "The host was busy: the hypervisor took {}% of its CPU time. Use a dedicated machine.",
                percent.round()
            ),
        }
    }
}
