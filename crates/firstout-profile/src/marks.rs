//! The marks and their arithmetic. Times are offsets from the start of the process; nothing here reads a clock.

use std::time::Duration;

use crate::{Field, Group, Phase, Profile};

#[derive(Debug, Clone, Copy, Default)]
struct Stretch {
    begin: Option<Duration>,
    end: Option<Duration>,
}

#[derive(Debug)]
pub(crate) struct Marks {
    ready: Duration,
    stretches: [Stretch; Phase::ALL.len()],
}

impl Marks {
    pub(crate) fn new(ready: Duration) -> Self {
        Self { ready, stretches: Default::default() }
    }

    pub(crate) fn begin(&mut self, phase: Phase, at: Duration) {
        if self.accepts(phase) {
            self.stretches[phase as usize].begin.get_or_insert(at);
        }
    }

    pub(crate) fn end(&mut self, phase: Phase, at: Duration) {
        if self.accepts(phase) {
            self.stretches[phase as usize].end.get_or_insert(at);
        }
    }

    pub(crate) fn skip(&mut self, phase: Phase, at: Duration) {
        self.begin(phase, at);
        for inner in Phase::ALL.into_iter().filter(|inner| inner.field().parent() == Some(phase.field())) {
            self.skip(inner, at);
        }
        self.end(phase, at);
    }

    /// A session's own configuration passes through the same code later, and must leave no marks.
    fn accepts(&self, phase: Phase) -> bool {
        let bootstrap = self.stretches[Phase::BootstrapConfig as usize];
        phase.field().group() != Group::Config || (bootstrap.begin.is_some() && bootstrap.end.is_none())
    }

    pub(crate) fn profile(&self, response: Duration, epoch_ms: Option<f64>) -> Profile {
        // Whole hundredths of a millisecond, so that the parts add up to their total exactly.
        let round = |duration: Duration| (duration.as_nanos() + 5_000) / 10_000;
        let mut hundredths = [None; Field::ALL.len()];
        hundredths[Field::ProcessToProfilerReady as usize] = Some(round(self.ready));
        hundredths[Field::ProcessToResponse as usize] = Some(round(response));
        for (phase, Stretch { begin, end }) in Phase::ALL.into_iter().zip(self.stretches) {
            hundredths[phase.field() as usize] =
                end.zip(begin).and_then(|(end, begin)| end.checked_sub(begin)).map(round);
        }
        for (residual, whole) in
            [(Field::Unattributed, Field::ProcessToResponse), (Field::ConfigOther, Field::BootstrapConfig)]
        {
            let parts = Field::ALL.into_iter().filter(|part| part.parent() == Some(whole));
            let covered: u128 = parts.filter_map(|part| hundredths[part as usize]).sum();
            hundredths[residual as usize] = hundredths[whole as usize].map(|total| total.saturating_sub(covered));
        }
        let epoch_ms = epoch_ms.map(|ms| (ms * 100.0).round() / 100.0);
        Profile::validated(&hundredths.map(|count| Some(count? as f64 / 100.0)), epoch_ms, true)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ms(count: u64) -> Duration {
        Duration::from_millis(count)
    }

    fn mark(marks: &mut Marks, phase: Phase, begin: u64, end: u64) {
        marks.begin(phase, ms(begin));
        marks.end(phase, ms(end));
    }

    #[test]
    fn residuals_count_the_ripgrep_probe_once() {
        let mut marks = Marks::new(ms(5));
        mark(&mut marks, Phase::ArgsParse, 6, 16);
        marks.begin(Phase::BootstrapConfig, ms(20));
        mark(&mut marks, Phase::Hooks, 21, 24);
        mark(&mut marks, Phase::ToolRegistry, 30, 50);
        mark(&mut marks, Phase::RipgrepProbe, 35, 47);
        marks.end(Phase::BootstrapConfig, ms(60));
        let profile = marks.profile(ms(100), Some(1.0));
        assert_eq!(profile.get(Field::RipgrepProbe), Some(12.0));
        assert_eq!(profile.get(Field::ConfigOther), Some(40.0 - 3.0 - 20.0));
        assert_eq!(profile.get(Field::Unattributed), Some(100.0 - 5.0 - 10.0 - 40.0));
        assert!(!profile.is_complete());
    }

    #[test]
    fn the_first_timestamp_wins() {
        let mut marks = Marks::new(ms(0));
        mark(&mut marks, Phase::SettingsLoad, 1, 3);
        mark(&mut marks, Phase::SettingsLoad, 2, 9);
        assert_eq!(marks.profile(ms(10), None).get(Field::SettingsLoad), Some(2.0));
    }

    #[test]
    fn config_phases_count_only_during_the_bootstrap() {
        let mut marks = Marks::new(ms(0));
        mark(&mut marks, Phase::Hooks, 1, 2);
        marks.begin(Phase::BootstrapConfig, ms(3));
        mark(&mut marks, Phase::Hooks, 4, 7);
        marks.end(Phase::BootstrapConfig, ms(8));
        mark(&mut marks, Phase::Skills, 9, 10);
        let profile = marks.profile(ms(10), None);
        assert_eq!((profile.get(Field::Hooks), profile.get(Field::Skills)), (Some(3.0), None));
    }

    #[test]
    fn skipped_phases_make_a_complete_profile_of_zeros() {
        let mut marks = Marks::new(ms(1));
        for phase in Phase::ALL.into_iter().filter(|phase| phase.field().group() == Group::Phases) {
            marks.skip(phase, ms(2));
        }
        let profile = marks.profile(ms(4), Some(1.0));
        assert!(profile.is_complete());
        assert!(Phase::ALL.iter().all(|phase| profile.get(phase.field()) == Some(0.0)));
    }

    #[test]
    fn durations_have_two_decimals_and_a_backward_phase_has_none() {
        let mut marks = Marks::new(Duration::from_nanos(1_235_001));
        mark(&mut marks, Phase::ArgsParse, 3, 2);
        let profile = marks.profile(ms(4), None);
        assert_eq!((profile.get(Field::ProcessToProfilerReady), profile.get(Field::ArgsParse)), (Some(1.24), None));
    }
}
