//! The verdict of an exploration in words, as the artifact's `reasons` hold it.

use super::{Basis, BudgetStatus, Change, Explored, NoWork, Verdict, Work};
use crate::modes::PairedConfig;
use crate::stats::Finding;
use crate::words::{count, ms, percent, range, signed};
use crate::{Arms, Decision, Metric, Stage, Variant};

impl Work {
    /// The largest change first.
    pub fn moved_stages(&self) -> impl Iterator<Item = (Stage, &Change)> {
        let mut moved: Vec<_> = self.stages.iter().filter(|(_, change)| change.finding.moved()).collect();
        moved.sort_by(|a, b| b.1.delta_ms.abs().total_cmp(&a.1.delta_ms.abs()));
        moved.into_iter().map(|(stage, change)| (*stage, change))
    }
}

impl Explored {
    pub(in crate::modes) fn decision(&self, config: &PairedConfig) -> Decision {
        let no_work = config.exploration.and_then(|exploration| exploration.no_work);
        let reasons = [
            Some(self.headline(config)),
            self.budget_in_words(),
            self.wait_in_words(config.primary_metric),
            self.work_in_words().or_else(|| no_work.and_then(NoWork::in_words)),
            self.slow_starts_in_words(),
        ];
        Decision { outcome: self.outcome(), reasons: reasons.into_iter().flatten().collect() }
    }

    fn decisive(&self) -> &Change {
        self.figure(self.basis).unwrap_or(&self.wait)
    }

    fn share_of_wait(&self, ms: f64) -> String {
        percent(100.0 * ms / self.scale().wait_ms)
    }

    fn headline(&self, config: &PairedConfig) -> String {
        let change = self.decisive();
        let verdict = match self.verdict {
            Verdict::Slower => "Slower",
            Verdict::Faster => "Faster",
            Verdict::SlowStarts => "More slow starts. Typically",
            Verdict::NoDifference => "No difference",
            Verdict::Undecided if change.interval().is_none() => "Too few pairs to tell",
            Verdict::Undecided => "No change shown",
        };
        let Arms { control, candidate } = versions(&config.variants);
        let (delta, share) = (signed(change.delta_ms), self.share_of_wait(change.delta_ms));
        format!(
            "{verdict}: {delta} ms, {share} (95% interval {}), from {control} to {candidate}.",
            range(change.interval())
        )
    }

    fn budget_in_words(&self) -> Option<String> {
        let budget = self.budget?;
        let (limit, slow_ms) = (ms(budget.limit_ms), self.slow_starts.suspected_ms());
        let is_typically_over = self.decisive().low_ms.is_some_and(|low| low > budget.limit_ms);
        Some(match budget.status {
            BudgetStatus::Exceeded if self.slow_starts.more_frequent && !is_typically_over => {
                format!("Slow starts add {} to the mean wait, so the budget of {limit} is exceeded.", ms(slow_ms))
            }
            BudgetStatus::Exceeded => format!("That exceeds the budget of {limit}."),
            BudgetStatus::Undecided if slow_ms >= budget.limit_ms => format!(
                "The budget of {limit} could not be decided: slow starts add {} to the mean wait, unless by chance.",
                ms(slow_ms)
            ),
            BudgetStatus::Kept => format!("That is within the budget of {limit}."),
            BudgetStatus::Undecided => format!(
                "The budget of {limit} could not be decided. Raise --time-limit or --pairs, or use a quieter machine."
            ),
        })
    }

    fn wait_in_words(&self, metric: Metric) -> Option<String> {
        let (label, change, wait) = (metric.label(), self.decisive(), &self.wait);
        let ruled_out = change.interval().filter(|_| !change.finding.moved()).map(|interval| {
            let [low, high] = [interval.low_ms, interval.high_ms].map(|ms| self.share_of_wait(ms));
            format!(" A typical change outside {low} to {high} is ruled out.")
        });
        let source = match self.basis {
            Basis::Wait if ruled_out.is_none() && metric == Metric::PRIMARY => return None,
            Basis::Wait => format!("The figure is {label}, with each build alone."),
            Basis::OneCoreWait | Basis::Work => format!(
                "The figure is from both arms on one core. Alone, where noise is larger, {label} changed by {} ms ({}), \
                 which does not rule it out.",
                signed(wait.delta_ms),
                range(self.plausible_wait)
            ),
        };
        Some(source + &ruled_out.unwrap_or_default())
    }

    fn work_in_words(&self) -> Option<String> {
        let (work, change) = (self.work.as_ref()?, self.decisive());
        let total = &work.total;
        let has_moved = matches!(self.verdict, Verdict::Slower | Verdict::Faster);
        // A sleep costs a little work too, which may be shown and still explain nothing.
        let is_waiting =
            has_moved && total.rules_out(change.delta_ms / 2.0) && total.delta_ms.abs() < change.delta_ms.abs();
        if is_waiting && (!total.finding.moved() || total.delta_ms.abs() < change.delta_ms.abs() / 10.0) {
            let amount = if self.verdict == Verdict::Slower { "more" } else { "less" };
            return Some(format!("It is not work: the candidate spends {amount} time idle, as in a sleep or on I/O."));
        }
        let amount = |work: &Change| if work.finding == Finding::Slower { "more" } else { "less" };
        if !total.finding.moved() {
            let (stage, change) = work.moved_stages().next()?;
            return Some(format!(
                "In {} the candidate does {} {} work.",
                stage.label(),
                ms(change.delta_ms.abs()),
                amount(change)
            ));
        }
        let amount = amount(total);
        let place = work.place_in_words().unwrap_or_default();
        // A share of the change is enough: one core inflates the work, and a change may be part sleep.
        let is_felt = has_moved && change.delta_ms / total.delta_ms > 0.3;
        let effect = match (is_felt, self.plausible_wait.is_some() && !self.wait_allows(total.delta_ms)) {
            (false, true) => " The wait does not follow: that work is beside it, as on a core that would be idle.",
            _ => "",
        };
        let share = total.percent.map(|share| format!(" ({})", percent(share))).unwrap_or_default();
        Some(format!("The candidate does {} {amount} work{share}{place}.{effect}", ms(total.delta_ms.abs())))
    }

    fn slow_starts_in_words(&self) -> Option<String> {
        let slow = &self.slow_starts;
        let Arms { control, candidate } = slow.count;
        let lost = slow.lost_ms.map(|lost| format!(", by about {} each", ms(lost))).unwrap_or_default();
        let reading = if slow.more_frequent || candidate <= control { "" } else { " Chance may explain that." };
        (control + candidate > 0).then(|| {
            format!(
                "Of {}, the control had {} and the candidate {candidate}{lost}.{reading}",
                count(slow.starts, "pair"),
                count(control, "slow start")
            )
        })
    }
}

impl Work {
    /// `None` unless the stages that are shown to have moved hold most of it. A small one may be shown before a large one.
    fn place_in_words(&self) -> Option<String> {
        let placed_ms: f64 = self.moved_stages().map(|(_, change)| change.delta_ms).sum();
        let stages: Vec<_> = self.moved_stages().map(|(stage, _)| stage.label()).collect();
        (placed_ms / self.total.delta_ms >= 0.5).then(|| format!(", in {}", stages.join(" and ")))
    }
}

impl NoWork {
    fn in_words(self) -> Option<String> {
        let why = match self {
            Self::OneCore => "only one core is available",
            Self::NoAffinity => "a process cannot be tied to a core here",
            Self::SharedNetwork => "without isolated networks the builds would share their ports",
            Self::NotWanted => return None,
        };
        Some(format!("Only the wait was measured, and not the work, because {why}."))
    }
}

/// The shortest names that tell the two builds apart: versions, else revisions, else identities.
fn versions(variants: &Arms<Variant>) -> Arms<String> {
    let short = |hash: &str| hash.chars().take(7).collect::<String>();
    let by = |name: &dyn Fn(&Variant) -> Option<String>| {
        Some(Arms { control: name(&variants.control)?, candidate: name(&variants.candidate)? })
    };
    let is_same_build = variants.control.sha256 == variants.candidate.sha256;
    let with_version = |variant: &Variant, hash: &str| match &variant.package_version {
        Some(version) => format!("{version} ({})", short(hash)),
        None => format!("code hash {}", short(hash)),
    };
    let choices = [
        by(&|variant| variant.package_version.clone()),
        by(&|variant| Some(with_version(variant, variant.source_revision.as_ref()?))),
    ];
    let chosen = choices.into_iter().flatten().find(|names| is_same_build || names.control != names.candidate);
    chosen.unwrap_or_else(|| variants.as_ref().map(|variant| with_version(variant, &variant.sha256)))
}

#[test]
fn work_is_not_put_in_a_stage_that_holds_little_of_it() {
    use crate::Stage::{Request, Start};
    let change = |delta_ms, finding| Change {
        pairs: 10,
        control_ms: 2000.0,
        delta_ms,
        percent: None,
        low_ms: None,
        high_ms: None,
        finding,
    };
    let place = |of_request| {
        let stages = [(Start, change(68.0, Finding::Slower)), (Request, change(925.0, of_request))].into();
        Work { total: change(1028.0, Finding::Slower), stages }.place_in_words()
    };
    assert_eq!(place(Finding::TooNoisy), None);
    assert_eq!(place(Finding::Slower).unwrap(), ", in prompt to request and start-up");
}
