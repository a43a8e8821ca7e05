//! Statistics of the processes of one target.

use std::collections::BTreeMap;

use crate::stats::Distribution;
use crate::{Metric, Sample, Session, Stage};

stored! {
    /// Failed processes count here and contribute no figure.
    #[derive(Default)]
    pub struct Series {
        pub expected_runs: usize,
        pub successful_runs: usize,
        pub failed_runs: usize,
        pub metrics: BTreeMap<Metric, MetricSummary>,
        pub stages: BTreeMap<Stage, MetricSummary>,
    }

    pub struct MetricSummary {
        /// Cold and warm sessions together.
        pub all: Distribution,
        /// `session_1` is cold, and `session_2` warm.
        pub by_session: BTreeMap<String, Distribution>,
    }
}

impl Series {
    pub(super) fn of(expected_runs: usize, runs: &[&Sample]) -> Self {
        let valid: Vec<_> = runs.iter().copied().filter(|sample| sample.is_valid()).collect();
        let metric =
            |metric: Metric| Some((metric, MetricSummary::of(&valid, |sample, session| metric.of(sample, session))?));
        let stage =
            |stage: Stage| Some((stage, MetricSummary::of(&valid, |sample, session| stage.of(sample, session))?));
        Self {
            expected_runs,
            successful_runs: valid.len(),
            failed_runs: runs.len() - valid.len(),
            metrics: Metric::ALL.into_iter().filter_map(metric).collect(),
            stages: Stage::ALL.into_iter().filter_map(stage).collect(),
        }
    }

    /// Of the sessions with this ordinal.
    pub fn metric(&self, metric: Metric, ordinal: usize) -> Option<&Distribution> {
        self.metrics.get(&metric)?.session(ordinal)
    }
}

impl MetricSummary {
    fn of(runs: &[&Sample], value: impl Fn(&Sample, &Session) -> Option<f64>) -> Option<Self> {
        let mut by_session = BTreeMap::<_, Vec<_>>::new();
        for (sample, session) in
            runs.iter().flat_map(|sample| sample.sessions.iter().map(move |session| (sample, session)))
        {
            by_session.entry(session_key(session.ordinal)).or_default().extend(value(sample, session));
        }
        Some(Self {
            all: Distribution::of(by_session.values().flatten().copied())?,
            by_session: by_session
                .into_iter()
                .filter_map(|(key, values)| Some((key, Distribution::of(values)?)))
                .collect(),
        })
    }

    pub fn session(&self, ordinal: usize) -> Option<&Distribution> {
        self.by_session.get(&session_key(ordinal))
    }
}

pub(super) fn session_key(ordinal: usize) -> String {
    format!("session_{ordinal}")
}
