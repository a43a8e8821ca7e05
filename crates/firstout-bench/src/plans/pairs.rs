//! `compare` and `rss`: control and candidate back to back, until the plan is done or a pair is invalid.

use std::time::Duration;

use firstout_results::modes::{Order, Pair, Paired, PairedConfig, Pairs, Rss};
use firstout_results::{Arms, Artifact, Body, Metric, Protocol, Timeouts};

use crate::bench::Place;
use crate::harness::{Halt, Harness};
use crate::sample::{Sample, Script, Slot};
use crate::subject::{require_distinct, variants};
use crate::{Bench, BenchError, ResultFolder, Subject};

/// A checked plan for `compare`.
pub struct Comparison {
    pub(super) arms: Arms<Subject>,
    pub(super) protocol: Protocol,
    pub(super) pairs: usize,
    /// The primary metric of an exploratory run.
    pub(super) explored: Option<Metric>,
}

/// A checked plan for `rss`.
pub struct RssPlan {
    pub(super) arms: Arms<Subject>,
    pub(super) timeouts: Timeouts,
    pub(super) pairs: usize,
    pub(super) settle_ms: u64,
}

impl Comparison {
    /// Each dwell has one number of pairs, so that a diagnostic cannot pass for a decision.
    pub fn formal(arms: Arms<Subject>, protocol: Protocol, pairs: Option<usize>) -> Result<Self, BenchError> {
        let dwell = protocol.post_session_dwell_ms;
        let refuse =
            |why| Err(BenchError::Plan(format!("a formal comparison {why}. For other plans, use `compare --explore`")));
        let required = match dwell {
            0 | 100 => 30,
            500 => 10,
            _ => return refuse(format!("takes a dwell of 0, 100 or 500 ms, and not {dwell}")),
        };
        if let Some(pairs) = pairs.filter(|pairs| *pairs != required) {
            return refuse(format!("at a dwell of {dwell} ms takes {required} pairs, and not {pairs}"));
        }
        require_distinct(arms.as_ref())?;
        Ok(Self { arms, protocol, pairs: required, explored: None })
    }

    pub fn exploratory(
        arms: Arms<Subject>,
        protocol: Protocol,
        pairs: usize,
        metric: Metric,
    ) -> Result<Self, BenchError> {
        for (_, subject) in arms.as_ref().named() {
            if !metric.can_be_measured(subject.variant.transport) {
                let name = &subject.variant.name;
                return Err(BenchError::Plan(format!(
                    "the transport of {name} has no {metric}. Choose another --metric"
                )));
            }
        }
        Ok(Self { arms, protocol, pairs, explored: Some(metric) })
    }
}

impl RssPlan {
    pub fn new(arms: Arms<Subject>, timeouts: Timeouts, pairs: usize, settle_ms: u64) -> Result<Self, BenchError> {
        require_distinct(arms.as_ref())?;
        Ok(Self { arms, timeouts, pairs, settle_ms })
    }
}

/// A result that is made of pairs.
pub(super) trait PairPlan {
    fn warmup_pairs(&self) -> usize;
    fn next_pair(&self) -> Option<Pair>;
    fn samples(&mut self) -> &mut Pairs;
    /// What to save for the samples so far.
    fn body(&self) -> Body;
}

impl PairPlan for Paired {
    fn warmup_pairs(&self) -> usize {
        self.config.warmup_pairs
    }

    fn next_pair(&self) -> Option<Pair> {
        Self::next_pair(self)
    }

    fn samples(&mut self) -> &mut Pairs {
        &mut self.samples
    }

    fn body(&self) -> Body {
        Body::Paired(self.clone())
    }
}

impl PairPlan for Rss {
    fn warmup_pairs(&self) -> usize {
        self.config.warmup_pairs
    }

    fn next_pair(&self) -> Option<Pair> {
        let taken = self.samples.pairs.len();
        self.config.order.get(taken).map(|order| Pair::new(taken + 1, *order))
    }

    fn samples(&mut self) -> &mut Pairs {
        &mut self.samples
    }

    fn body(&self) -> Body {
        Body::Rss(self.clone())
    }
}

/// Takes the warm-up pairs, and then measured ones for as long as `plan` wants them.
pub(super) async fn take_pairs(
    harness: &mut Harness<'_>,
    plan: &mut impl PairPlan,
    arms: Arms<Sample<'_>>,
) -> Result<(), Halt> {
    harness.save(plan.body())?;
    while plan.samples().all_valid() {
        let warmup_index = plan.samples().warmups.len() + 1;
        let measured = warmup_index > plan.warmup_pairs();
        let next =
            if measured { plan.next_pair() } else { Some(Pair::new(warmup_index, Order::alternating(warmup_index))) };
        let Some(mut pair) = next else { break };
        let index = pair.pair_index;
        for (position, (variant, sample)) in pair.order.arrange(arms).into_iter().enumerate() {
            let slot = Slot { variant, measured, index, pair_index: Some(index), position: Some(position + 1) };
            pair.record(harness.take(sample, slot).await?);
            let taken = if measured { &mut plan.samples().pairs } else { &mut plan.samples().warmups };
            taken.truncate(index - 1);
            taken.push(pair.clone());
            harness.save(plan.body())?;
            if harness.is_tainted() {
                break;
            }
        }
    }
    Ok(())
}

impl Bench {
    pub fn compare(&self, plan: &Comparison, folder: &ResultFolder) -> Result<Artifact, BenchError> {
        self.compare_at(plan, folder.into())
    }

    pub fn rss(&self, plan: &RssPlan, folder: &ResultFolder) -> Result<Artifact, BenchError> {
        self.rss_at(plan, folder.into())
    }

    pub(super) fn compare_at(&self, plan: &Comparison, place: Place<'_>) -> Result<Artifact, BenchError> {
        self.run(place, async |harness| {
            let arms = harness.with_caches(plan.arms.as_ref());
            let mut config = PairedConfig::formal(plan.protocol.clone(), variants(arms.as_ref()), plan.pairs);
            if let Some(metric) = plan.explored {
                // A seed that never changed would be a fixed order again.
                config = config.exploring(metric, uuid::Uuid::new_v4().as_fields().0);
            }
            harness.expect(2 * (config.warmup_pairs + plan.pairs));
            let sample = |subject| Sample { subject, protocol: &plan.protocol, script: Script::Turns { sessions: 1 } };
            take_pairs(harness, &mut Paired::new(config), arms.as_ref().map(sample)).await
        })
    }

    pub(super) fn rss_at(&self, plan: &RssPlan, place: Place<'_>) -> Result<Artifact, BenchError> {
        self.run(place, async |harness| {
            let (arms, protocol) = (harness.with_caches(plan.arms.as_ref()), Protocol::new(0, plan.timeouts));
            let mut rss = Rss::new(protocol.clone(), variants(arms.as_ref()), plan.pairs, plan.settle_ms);
            let script = Script::Idle {
                session_counts: rss.config.session_counts,
                settle: Duration::from_millis(plan.settle_ms),
            };
            harness.expect(2 * (rss.config.warmup_pairs + plan.pairs));
            take_pairs(harness, &mut rss, arms.as_ref().map(|subject| Sample { subject, protocol: &protocol, script }))
                .await
        })
    }
}
