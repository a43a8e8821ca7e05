//! The settings of a run, with nothing secret or inherited in them.

use crate::Text;
use crate::stats::SEED;
use crate::turn::MAX_BUFFERED_EVENTS;

pub const EXPECTED_ANSWER: &str = "benchmark response complete";
pub const PROMPT_LENGTH: usize = 128;
const PROVIDER_DELAY_MS: u64 = 50;
/// Two such gaps put an agent that holds the answer back well past the smallest difference that counts.
const PROVIDER_PACE_MS: u64 = 15;

stored! {
    /// How each sample is taken.
    pub struct Protocol {
        pub seed: u32,
        /// Null with a real Provider.
        pub provider_delay_ms: Option<u64>,
        /// From one word of the measured answer to the next. Null with a real Provider.
        #[serde(default)]
        pub provider_pace_ms: Option<u64>,
        pub provider_connection: String,
        pub post_session_dwell_ms: u64,
        pub prompt_shape: String,
        pub expected_answer: Text,
        pub max_buffered_events: usize,
        /// Declared side requests come on top.
        pub provider_requests_per_session: usize,
        pub timeouts_ms: Timeouts,
        pub limits: Limits,
        pub real_provider: Option<RealProvider>,
        /// Null for the benchmark design's own plans, whose samples have fresh folders and a warmed compile cache.
        #[serde(default)]
        pub state: Option<SampleState>,
    }

    #[derive(Copy)]
    pub struct Timeouts {
        pub boot: u64,
        pub session_create: u64,
        pub sse_ready: u64,
        pub prompt_accept: u64,
        /// From acceptance to the end of the turn.
        pub terminal: u64,
        pub session_close: u64,
        /// After SIGTERM: once for the leader, and once for its descendants.
        pub grace: u64,
        pub provider_shutdown: u64,
        pub emergency_cleanup: u64,
    }

    #[derive(Copy)]
    pub struct Limits {
        /// One line, event, response or Provider request.
        pub message_bytes: usize,
        /// For each process, side requests included.
        pub provider_requests: usize,
        pub output_tail_bytes: usize,
    }

    pub struct RealProvider {
        pub base_url: Text,
        pub model: Text,
        /// The variable's name, never its value.
        pub key_variable: Text,
        /// Of the provider file's settings, which tells a resumed gate whether they have changed.
        #[serde(default)]
        pub sha256: Option<String>,
    }

    /// A target as it was run.
    pub struct Variant {
        pub name: String,
        pub transport: Transport,
        pub command: Vec<Text>,
        /// The variables that the target sets. Their values count in `sha256` only.
        pub env_names: Vec<String>,
        pub cli_path: String,
        pub realpath: String,
        /// Of the settings, the command and the code behind it.
        pub sha256: String,
        pub package_name: Option<String>,
        pub package_version: Option<String>,
        pub source_revision: Option<String>,
        pub compile_cache: CompileCache,
    }

    pub struct CompileCache {
        pub policy: CachePolicy,
        /// Removed when the run ends.
        pub directory: Option<String>,
    }

    /// One value for each side of a comparison.
    #[derive(Default, Copy)]
    pub struct Arms<T> {
        pub control: T,
        pub candidate: T,
    }
}

stored_words! {
    #[derive(Default)]
    pub enum Transport {
        #[default]
        Stdio,
        Http,
    }

    /// What a sample finds in its home, workspace and temporary folder.
    pub enum SampleState {
        /// Nothing of an earlier launch.
        FirstLaunch,
        /// What the warm-up left, and nothing of another sample.
        Returning,
        /// What every earlier launch left.
        Accumulating,
    }

    pub enum CachePolicy {
        AsInstalled,
        /// Empty at the start, filled by the warm-ups, and used by this target alone.
        WarmedPerTarget,
    }
}

impl Protocol {
    pub fn new(dwell_ms: u64, timeouts_ms: Timeouts) -> Self {
        Self {
            seed: SEED,
            provider_delay_ms: Some(PROVIDER_DELAY_MS),
            provider_pace_ms: Some(PROVIDER_PACE_MS),
            provider_connection: "close".into(),
            post_session_dwell_ms: dwell_ms,
            prompt_shape: format!("{PROMPT_LENGTH} characters with a six-digit serial marker, padded with x"),
            expected_answer: EXPECTED_ANSWER.into(),
            max_buffered_events: MAX_BUFFERED_EVENTS,
            provider_requests_per_session: 1,
            timeouts_ms,
            limits: Limits { message_bytes: 64 << 20, provider_requests: 256, output_tail_bytes: 4096 },
            real_provider: None,
            state: None,
        }
    }

    #[must_use]
    pub fn starting_from(self, state: SampleState) -> Self {
        Self { state: Some(state), ..self }
    }
}

impl Timeouts {
    /// The design's deadlines, or `replacement` for each. The waits of cleanup only ever get shorter.
    pub fn new(replacement: Option<u64>) -> Self {
        let lifecycle = |default| replacement.unwrap_or(default);
        let cleanup = lifecycle(5_000).min(5_000);
        Self {
            boot: lifecycle(35_000),
            session_create: lifecycle(35_000),
            sse_ready: lifecycle(30_000),
            prompt_accept: lifecycle(30_000),
            terminal: lifecycle(30_000),
            session_close: cleanup,
            grace: cleanup,
            provider_shutdown: cleanup,
            emergency_cleanup: 60_000,
        }
    }
}

impl<T> Arms<T> {
    pub fn map<U>(self, mut change: impl FnMut(T) -> U) -> Arms<U> {
        Arms { control: change(self.control), candidate: change(self.candidate) }
    }

    pub fn as_ref(&self) -> Arms<&T> {
        Arms { control: &self.control, candidate: &self.candidate }
    }

    /// Control first, each with the name that samples give as their `variant`.
    pub fn named(self) -> [(&'static str, T); 2] {
        [("control", self.control), ("candidate", self.candidate)]
    }
}
