//! Charges each moment of the wait to one stage and one holder, so that the costs add up to the wait.

use std::collections::BTreeMap;

use super::{StageSpan, Timeline, Usage};
use crate::{Sample, Stage};

/// A stage is judged in this many slices, which bounds the work however many readings there are.
const SLICES: u32 = 2_000;

stored! {
    pub struct Cost {
        pub stage: Stage,
        pub holder: Holder,
        pub ms: f64,
        /// The part of `ms` in which the holder was on a core.
        pub computing_ms: f64,
        /// The part in which it was ready to run and had no core. For the rest, it waited.
        pub queued_ms: f64,
    }

    #[derive(Copy, Eq, PartialOrd, Ord)]
    #[serde(tag = "kind", content = "index")]
    pub enum Holder {
        /// An index into the timeline's processes.
        Process(usize),
        /// An index into the sample's Provider requests.
        SideRequest(usize),
        /// The fake Provider's delay.
        Provider,
        /// No process was seen alive.
        Unseen,
    }
}

#[derive(Default)]
struct Account {
    ms: f64,
    busy_ms: f64,
    busy_cpu_ms: f64,
    idle_cpu_ms: f64,
    queued_ms: f64,
}

impl Timeline {
    /// The costs of the wait up to `until`, largest first.
    pub fn costs(&self, sample: &Sample, until: f64) -> Vec<Cost> {
        let mut accounts = BTreeMap::<_, Account>::new();
        let mut last_busy = vec![f64::NEG_INFINITY; self.processes.len()];
        for span in self.stages(sample).into_iter().filter(|span| span.from < until) {
            let width = (span.to.min(until) - span.from) / f64::from(SLICES);
            for from in (0..SLICES).map(|slice| span.from + f64::from(slice) * width) {
                let middle = from + width / 2.0;
                let alive: Vec<_> = self.alive_at(middle).collect();
                let usage = |index: usize| self.processes[index].usage(from, from + width);
                let load = |index| usage(index).cpu + usage(index).queued;
                let busiest = highest(alive.iter().copied(), load)
                    .filter(|&index| self.processes[index].is_busy(from, from + width));
                let holder = match busiest {
                    _ if span.stage == Stage::Provider => Holder::Provider,
                    Some(index) => {
                        last_busy[index] = middle;
                        Holder::Process(index)
                    }
                    None => self.awaited(sample, span, middle, &alive, &last_busy),
                };
                let used = if let Holder::Process(index) = holder { usage(index) } else { Usage::default() };
                accounts.entry((span.stage, holder)).or_default().charge(width, used, busiest.is_some());
            }
        }
        let mut costs: Vec<_> =
            accounts.into_iter().map(|((stage, holder), account)| account.close(stage, holder)).collect();
        costs.sort_by(|a, b| b.ms.total_cmp(&a.ms));
        costs
    }

    /// The likeliest reason for a moment in which nothing is busy.
    fn awaited(&self, sample: &Sample, span: StageSpan, now: f64, alive: &[usize], last_busy: &[f64]) -> Holder {
        let side_request = sample.side_request_at(now);
        let began = |index: usize| self.processes[index].began;
        let newcomer = || highest(alive.iter().copied().filter(|&index| began(index) >= span.from), began);
        let process = || newcomer().or_else(|| highest(alive.iter().copied(), |index| last_busy[index]));
        side_request.map(Holder::SideRequest).or_else(|| process().map(Holder::Process)).unwrap_or(Holder::Unseen)
    }
}

/// Among equals, the last, which is the youngest.
fn highest(indices: impl Iterator<Item = usize>, score: impl Fn(usize) -> f64) -> Option<usize> {
    indices.map(|index| (index, score(index))).max_by(|a, b| a.1.total_cmp(&b.1)).map(|(index, _)| index)
}

impl Account {
    fn charge(&mut self, ms: f64, used: Usage, busy: bool) {
        self.ms += ms;
        self.queued_ms += used.queued;
        if busy {
            self.busy_ms += ms;
            self.busy_cpu_ms += used.cpu;
        } else {
            self.idle_cpu_ms += used.cpu;
        }
    }

    fn close(self, stage: Stage, holder: Holder) -> Cost {
        // Several threads can use more CPU time than passes, but that must not cover for the idle slices. While the
        // main thread queues, what the others compute is not what holds the wait.
        let queued_ms = self.queued_ms.min(self.ms);
        let computing_ms = (self.busy_cpu_ms.min(self.busy_ms) + self.idle_cpu_ms).min(self.ms - queued_ms);
        let [ms, computing_ms, queued_ms] = [self.ms, computing_ms, queued_ms].map(|ms| (ms * 1e3).round() / 1e3);
        Cost { stage, holder, ms, computing_ms, queued_ms }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::timeline::{Sampling, TimelineProcess};
    use crate::{ProviderRequest, RequestRole, Session};

    /// A process that is on a core throughout `busy`, and at no other time.
    fn process(began: f64, ended: Option<f64>, busy: [f64; 2]) -> TimelineProcess {
        let readings = vec![[busy[0], 0.0, 0.0], [busy[1], busy[1] - busy[0], 0.0]];
        TimelineProcess { began, ended, readings, ..TimelineProcess::default() }
    }

    /// A sample that got through as many stages as there are `ends`, and was over at 1000 ms.
    fn sample(ends: &[f64], processes: Vec<TimelineProcess>) -> (Sample, Timeline) {
        let (mut sample, mut session) = (Sample::default(), Session { ordinal: 1, ..Session::default() });
        let at = &mut session.timestamps;
        let slots = [
            &mut sample.timestamps.daemon_ready,
            &mut at.session_ready,
            &mut at.prompt_start,
            &mut at.provider_request_arrival,
            &mut at.provider_ready,
            &mut at.first_model_output,
        ];
        slots.into_iter().zip(ends).for_each(|(slot, &end)| *slot = Some(end));
        sample.sessions.push(session);
        let sampling = Sampling { ended: 1000.0, ..Sampling::default() };
        (sample, Timeline { processes, sampling, ..Timeline::default() })
    }

    fn ranked((sample, timeline): &(Sample, Timeline)) -> Vec<String> {
        let line = |cost: &Cost| format!("{:?} {:?} {:.0}/{:.0}", cost.stage, cost.holder, cost.computing_ms, cost.ms);
        timeline.costs(sample, f64::INFINITY).iter().map(line).collect()
    }

    #[test]
    fn a_sleeping_launcher_and_its_busy_child_each_get_their_own_time() {
        let processes = vec![process(0.0, None, [0.0, 0.0]), process(300.0, None, [300.0, 500.0])];
        let expected =
            ["Start Process(0) 0/300", "Start Process(1) 200/200", "Provider Provider 0/50", "Session Process(1) 0/20"];
        assert_eq!(ranked(&sample(&[500.0, 520.0, 520.0, 520.0, 570.0, 570.0], processes)), expected);
    }

    #[test]
    fn a_stage_that_never_ends_is_charged_to_the_process_that_it_started() {
        let processes = vec![process(0.0, None, [0.0, 100.0]), process(100.0, None, [100.0, 100.0])];
        assert_eq!(ranked(&sample(&[100.0], processes)), ["Session Process(1) 0/900", "Start Process(0) 100/100"]);
    }

    #[test]
    fn an_idle_helper_from_an_earlier_stage_is_not_charged() {
        let processes = vec![process(0.0, None, [0.0, 100.0]), process(50.0, None, [50.0, 50.0])];
        assert_eq!(ranked(&sample(&[100.0], processes))[0], "Session Process(0) 0/900");
    }

    #[test]
    fn a_side_request_is_charged_only_while_nothing_is_busy() {
        let mut sample = sample(&[0.0, 0.0, 0.0, 100.0, 100.0, 100.0], vec![process(0.0, None, [0.0, 70.0])]);
        sample.0.provider_requests.push(ProviderRequest {
            part_bytes: Vec::new(),
            role: RequestRole::Side,
            declared_as: None,
            method: "POST".into(),
            path: "/".into(),
            model: None,
            stream: false,
            tools: 0,
            bytes: 0,
            arrival: 50.0,
            ready: Some(100.0),
        });
        assert_eq!(ranked(&sample), ["Request Process(0) 70/70", "Request SideRequest(0) 0/30"]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 32, ..ProptestConfig::default() })]

        #[test]
        fn the_costs_add_up_to_the_wait(
            ends in prop::collection::vec(0.0..1000.0, 0..=6),
            lives in prop::collection::vec(prop::array::uniform4(0.0..1000.0_f64), 0..5),
        ) {
            let processes = lives.into_iter().map(|mut times| {
                times.sort_by(f64::total_cmp);
                process(times[0], Some(times[3]), [times[1], times[2]])
            });
            let (sample, timeline) = sample(&ends, processes.collect());
            let costs = timeline.costs(&sample, f64::INFINITY);
            let total: f64 = costs.iter().map(|cost| cost.ms).sum();
            prop_assert!((total - ends.get(5).unwrap_or(&1000.0)).abs() < 0.1);
            prop_assert!(costs.iter().all(|cost| cost.computing_ms + cost.queued_ms <= cost.ms + 0.01));
        }
    }
}
