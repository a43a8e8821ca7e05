//! What was seen of one process. Times are milliseconds since its spawn.

use std::collections::BTreeMap;

use crate::turn::{Correlation, Output, Terminal};
use crate::{Failure, FailureCode, Metric, Milestone, Text, Transport, text};

stored! {
    #[derive(Default)]
    #[schemars(rename = "ProcessRun")]
    pub struct Sample {
        pub variant: String,
        pub transport: Transport,
        /// From 1, among the warm-ups or the measured processes of its variant.
        pub sample_index: usize,
        pub pair_index: Option<usize>,
        /// From 1, within its pair or round.
        pub order_position: Option<usize>,
        /// False for a warm-up.
        pub measured: bool,
        #[serde(default)]
        pub schedule: Schedule,
        /// When it had been cleaned up, in milliseconds since the run began.
        #[serde(default)]
        pub ended_at_ms: Option<f64>,
        /// Null if it was never started.
        pub pid: Option<u32>,
        pub timestamps: ProcessTimestamps,
        pub process_to_listen_ms: Option<f64>,
        pub process_to_initialize_ms: Option<f64>,
        /// The tree's CPU time at the end of each stage of its work. Only a process that ran `together` has it.
        #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
        pub cpu_ms: BTreeMap<Milestone, f64>,
        pub sessions: Vec<Session>,
        pub provider_requests: Vec<ProviderRequest>,
        /// The tree after the first turn. `rss` has one reading for each number of idle sessions.
        pub resources: Vec<Resources>,
        /// The first causal failure.
        pub failure: Option<Failure>,
        pub cleanup: CleanupEvidence,
        /// The end of what was no protocol message, kept on failure only.
        pub stdout: Option<Text>,
        pub stderr: Option<Text>,
        pub diagnostics: ProcessDiagnostics,
    }

    #[derive(Default)]
    pub struct ProcessTimestamps {
        pub process_start: f64,
        /// The listening line, or the `initialize` response.
        pub daemon_ready: Option<f64>,
    }

    #[derive(Default)]
    pub struct ProcessDiagnostics {
        /// As the agent gives them in `initialize`.
        pub agent_name: Option<Text>,
        pub agent_version: Option<Text>,
        /// Lines of stdout that held something other than a protocol message.
        pub stdout_noise_lines: usize,
        pub first_stdout_noise: Option<Text>,
        /// The ACP child after each turn of a baseline.
        pub acp_child_pids: Vec<Vec<u32>>,
        /// Set when a process could not be verified as stopped, so its folder waited for the end of the run.
        pub deferred_temp_root: Option<String>,
    }

    #[derive(Default)]
    #[expect(clippy::struct_excessive_bools, reason = "independent facts")]
    pub struct CleanupEvidence {
        pub completed: bool,
        pub daemon_exited: bool,
        /// The tree just before SIGTERM.
        pub captured_pids: Vec<u32>,
        pub enumeration_complete: bool,
        /// The leader outlived the grace period, and its group got SIGKILL.
        pub escalated: bool,
        pub residual_process_count: usize,
        pub failure: Option<Failure>,
    }

    #[derive(Copy)]
    pub struct Resources {
        pub sessions: usize,
        pub process_count: usize,
        /// Null if a process's could not be read, as is the next.
        pub rss_bytes: Option<u64>,
        pub pss_bytes: Option<u64>,
        /// Of the processes that have ended, too.
        pub cpu_ms: f64,
        /// Whether memory had stopped changing. Null where nothing waits for that.
        pub settled: Option<bool>,
    }

    pub struct ProviderRequest {
        pub role: RequestRole,
        /// The name under which a side request is declared, or `models` or `websocket`, which need no declaration.
        pub declared_as: Option<String>,
        pub method: Text,
        /// Without the query, which may hold a key.
        pub path: Text,
        pub model: Option<Text>,
        pub stream: bool,
        pub tools: usize,
        pub bytes: usize,
        /// With `--mine`, how many of them are the tools or the text of each of `config.parts`.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        pub part_bytes: Vec<usize>,
        pub arrival: f64,
        /// After the delay. Null if it got an error, or its sender left first.
        pub ready: Option<f64>,
    }

    #[derive(Default)]
    pub struct Session {
        /// From 1: the cold session comes first.
        pub ordinal: usize,
        pub session_id: Option<Text>,
        pub prompt_id: Option<Text>,
        pub timestamps: SessionTimestamps,
        pub timings: BTreeMap<Metric, Option<f64>>,
        pub first_output: Option<Output>,
        pub first_answer: Option<Output>,
        pub final_answer_text: Option<Text>,
        pub terminal: Option<Terminal>,
        /// Requests since its prompt that are no declared side request. Null with a real Provider.
        pub provider_request_count: Option<usize>,
        pub run_eligible: bool,
        pub answer_metric_eligible: bool,
        pub failure: Option<Failure>,
        pub cleanup_failure: Option<Failure>,
        pub diagnostics: SessionDiagnostics,
    }

    #[derive(Default)]
    pub struct SessionTimestamps {
        pub session_create_start: Option<f64>,
        pub session_ready: Option<f64>,
        pub sse_ready: Option<f64>,
        pub prompt_start: Option<f64>,
        pub prompt_accepted: Option<f64>,
        pub user_echo: Option<f64>,
        pub provider_request_arrival: Option<f64>,
        pub provider_ready: Option<f64>,
        pub first_model_output: Option<f64>,
        pub first_answer_text: Option<f64>,
        pub terminal: Option<f64>,
    }

    #[derive(Default)]
    pub struct SessionDiagnostics {
        /// How long the fake Provider really waited.
        pub provider_delay_ms: Option<f64>,
        pub correlation: Correlation,
        /// In how many updates the answer came.
        #[serde(default)]
        pub answer_chunks: Option<usize>,
        /// The start of the first text that the agent made up itself. It is never timed.
        pub first_local_text: Option<Text>,
    }
}

stored_words! {
    #[derive(Default)]
    pub enum Schedule {
        /// Alone, with every core.
        #[default]
        InTurn,
        /// At the same time as the other arm of its pair, on one core.
        Together,
    }

    pub enum RequestRole {
        Measured,
        Side,
        Unexpected,
    }
}

impl Sample {
    pub fn is_valid(&self) -> bool {
        self.failures().next().is_none() && self.cleanup.completed
    }

    /// The primary failure, then those of cleanup.
    pub fn failures(&self) -> impl Iterator<Item = &Failure> {
        let closing = self.sessions.iter().filter_map(|session| session.cleanup_failure.as_ref());
        self.failure.iter().chain(closing).chain(&self.cleanup.failure)
    }

    /// Such as "candidate, warm-up 2".
    pub fn label(&self) -> String {
        format!("{}, {} {}", self.variant, if self.measured { "run" } else { "warm-up" }, self.sample_index)
    }

    pub(crate) fn invalid_reason(&self) -> Option<String> {
        let code = self.failures().next().map_or(FailureCode::CleanupTimeout, |failure| failure.code);
        (!self.is_valid()).then(|| format!("{} failed with {code}.", self.label()))
    }

    /// Of the first session.
    pub fn metric(&self, metric: Metric) -> Option<f64> {
        metric.of(self, self.sessions.first()?)
    }

    /// Provider requests that came before the first prompt.
    pub fn preload_window_requests(&self) -> usize {
        let prompted = self.sessions.first().and_then(|session| session.timestamps.prompt_start);
        self.provider_requests.iter().filter(|request| prompted.is_none_or(|at| request.arrival < at)).count()
    }

    /// Fills in the metrics from the timestamps. An impossible or missing one becomes null and fails the sample.
    pub fn derive_metrics(&mut self) {
        let booted = |transport| self.timestamps.daemon_ready.filter(|_| self.transport == transport);
        (self.process_to_listen_ms, self.process_to_initialize_ms) =
            (booted(Transport::Http), booted(Transport::Stdio));
        let mut sessions = std::mem::take(&mut self.sessions);
        for session in sessions.iter_mut().filter(|session| session.timestamps.prompt_start.is_some()) {
            for metric in Metric::ALL.into_iter().skip(1) {
                let raw = metric.of(self, session);
                let value = raw.filter(|value| value.is_finite() && (*value >= 0.0 || metric.may_be_negative()));
                if value.is_none() && (raw.is_some() || session.needs(metric)) {
                    let found = raw.map_or("missing".into(), Text::from);
                    session.failure.get_or_insert(FailureCode::HarnessError.because(text!("{} is {}", metric, found)));
                }
                session.timings.insert(metric, value);
            }
            session.run_eligible = session.failure.is_none();
            session.answer_metric_eligible = session.run_eligible && session.first_answer.is_some();
            self.failure = self.failure.take().or_else(|| session.failure.clone());
        }
        self.sessions = sessions;
    }
}

impl CleanupEvidence {
    /// The first failure stays.
    pub fn fail(&mut self, failure: Failure) {
        self.completed = false;
        self.failure.get_or_insert(failure);
    }
}

impl Session {
    fn needs(&self, metric: Metric) -> bool {
        match metric {
            Metric::ProcessToSessionReadyMs | Metric::SseReadyToPromptMs | Metric::PromptToFirstModelOutputMs => true,
            // A turn that should have ended and did not has failed already.
            Metric::PromptToTerminalMs => self.terminal.is_some(),
            Metric::PromptToProviderRequestArrivalMs | Metric::ProviderReadyToFirstModelOutputMs => {
                self.provider_request_count.is_some()
            }
            _ => false,
        }
    }
}
