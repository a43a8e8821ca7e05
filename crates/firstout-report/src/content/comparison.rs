//! The report of a comparison: the verdict, then the stages that moved.

use super::stages::{spread, tail_note};
use super::{cell, verdict};
use crate::document::{Bar, Block, Delta, Table, Tone};
use firstout_results::modes::{Design, Paired, StageDelta};
use firstout_results::stats::Finding;
use firstout_results::words::{count, ms, number, range, signed};
use firstout_results::{Arms, Metric, Outcome, Stage, Variant};

pub(super) fn paired(paired: &Paired) -> Vec<Block> {
    let (config, summary) = (&paired.config, &paired.summary);
    let mut blocks = verdict(&summary.decision.verdict);
    // Partial data earns figures, and no claims.
    let judged = summary.decision.verdict.outcome != Outcome::Invalid;
    if let Some(total) = paired.metric(Metric::PRIMARY) {
        blocks.extend(judged.then(|| Block::Text(what_moved(paired))));
        let bar = |label: &str, total_ms, median: fn(&StageDelta) -> f64| Bar {
            label: label.into(),
            total_ms,
            stages: summary.stages.iter().map(|(stage, delta)| (*stage, median(delta))).collect(),
        };
        blocks.push(Block::Bars(vec![
            bar("control", total.arms.control.p50, |delta| delta.control_p50_ms),
            bar("candidate", total.arms.candidate.p50, |delta| delta.candidate_p50_ms),
        ]));
        blocks.push(Block::Table(stage_table(paired, judged)));
        blocks.push(Block::Note(
            "A delta is the median of candidate minus control, pair by pair, so it need not equal the gap between \
             the two P50s. The stages' intervals are widened to hold all at once."
                .into(),
        ));
        let metrics = summary.metrics.iter().map(|(metric, scopes)| Delta {
            label: metric.label().into(),
            median_ms: scopes.all.median_delta_ms,
            interval: scopes.all.interval(config.design),
            tone: if judged { tone(scopes.all.finding) } else { Tone::Neutral },
        });
        blocks.push(Block::Deltas(metrics.collect()));
        let values = paired.samples.values(|run| run.metric(Metric::PRIMARY));
        let (control, candidate) = values.iter().map(|(_, arms)| (arms.control, arms.candidate)).unzip();
        blocks.push(Block::Dots(Arms { control, candidate }.named().map(|(arm, values)| (arm.into(), values)).into()));
        blocks.push(every_metric(paired));
    }
    let design = match config.design {
        Design::Formal => format!("{} of {} pairs are valid", summary.valid_pairs, summary.expected_pairs),
        Design::Exploratory => {
            format!("Exploratory, so it feeds no gate: {}", count(summary.valid_pairs, "valid pair"))
        }
    };
    blocks.push(Block::Note(format!(
        "{design}, at {} ms dwell. {}",
        config.protocol.post_session_dwell_ms,
        arms(&config.variants)
    )));
    blocks
}

pub(super) fn arms(variants: &Arms<Variant>) -> String {
    format!("Control: {}. Candidate: {}.", variants.control.name, variants.candidate.name)
}

fn tone(finding: Finding) -> Tone {
    match finding {
        Finding::Faster => Tone::Good,
        Finding::Slower => Tone::Bad,
        _ => Tone::Neutral,
    }
}

fn what_moved(paired: &Paired) -> String {
    let mut stages: Vec<_> = paired.summary.stages.iter().collect();
    stages.sort_by(|a, b| b.1.median_delta_ms.abs().total_cmp(&a.1.median_delta_ms.abs()));
    let described = |wanted: fn(&StageDelta) -> bool, describe: fn(Stage, &StageDelta) -> String| {
        let chosen = stages.iter().filter(|(_, delta)| wanted(delta)).map(|(stage, delta)| describe(**stage, delta));
        Some(chosen.collect::<Vec<_>>().join("; ")).filter(|list| !list.is_empty())
    };
    let moved = described(
        |delta| delta.finding.moved(),
        |stage, delta| {
            format!("{} is {} {}", stage.label(), ms(delta.median_delta_ms.abs()), finding(delta.finding, None))
        },
    );
    let noisy = described(
        |delta| delta.finding == Finding::TooNoisy,
        |stage, delta| {
            let needed = delta.pairs_to_decide.map(|pairs| format!(" (about {pairs} pairs would decide)"));
            format!("{}{}", stage.label(), needed.unwrap_or_default())
        },
    );
    let moved = match moved {
        Some(list) => format!("Where it changed: {list}."),
        None if stages.iter().all(|(_, delta)| delta.joint_ci95.is_none()) => {
            return "There are too few pairs to judge every stage at once.".into();
        }
        None => "No stage is shown to have changed.".into(),
    };
    moved + &noisy.map(|list| format!(" Too noisy to tell: {list}.")).unwrap_or_default()
}

fn finding(finding: Finding, pairs_to_decide: Option<usize>) -> String {
    match (finding, pairs_to_decide) {
        (Finding::Faster, _) => "faster".into(),
        (Finding::Slower, _) => "slower".into(),
        (Finding::NoDifference, _) => "no difference".into(),
        (Finding::TooNoisy, Some(_)) => "too noisy".into(),
        (Finding::TooNoisy, None) => "too few pairs".into(),
    }
}

fn stage_table(paired: &Paired, judged: bool) -> Table {
    let row = |label: &str, [control, candidate, delta]: [f64; 3], interval, found, pairs| {
        let found = if judged { finding(found, pairs) } else { cell(None) };
        vec![label.into(), number(control), number(candidate), signed(delta), range(interval), found]
    };
    let stages = paired.summary.stages.iter().map(|(stage, delta)| {
        let figures = [delta.control_p50_ms, delta.candidate_p50_ms, delta.median_delta_ms];
        row(stage.label(), figures, delta.joint_ci95, delta.finding, delta.pairs_to_decide)
    });
    let total = paired.metric(Metric::PRIMARY).map(|total| {
        let figures = [total.arms.control.p50, total.arms.candidate.p50, total.median_delta_ms];
        row("total", figures, total.interval(paired.config.design), total.finding, total.pairs_to_decide)
    });
    Table::new(&["Stage, in ms", "control", "candidate", "delta", "95% interval", "finding"], stages.chain(total))
}

fn every_metric(paired: &Paired) -> Block {
    let metrics = || paired.summary.metrics.iter().map(|(metric, scopes)| (metric.to_string(), &scopes.all));
    let deltas = metrics().map(|(name, compared)| {
        let order = compared.order_sensitivity;
        let [ab, ba] =
            [order.ab_median_delta_ms, order.ba_median_delta_ms].map(|delta| delta.map_or(cell(None), signed));
        let wins = format!("{} / {} / {}", compared.candidate_wins, compared.control_wins, compared.ties);
        vec![name, signed(compared.median_delta_ms), range(compared.interval(paired.config.design)), wins, ab, ba]
    });
    let arms = metrics().flat_map(|(name, compared)| {
        compared
            .arms
            .named()
            .map(|(arm, figure)| [name.clone(), arm.into()].into_iter().chain(spread(&figure)).collect())
    });
    let head = ["Metric", "median delta", "95% interval", "wins / losses / ties", "AB delta", "BA delta"];
    let tables = [Table::new(&head, deltas), Table::new(&["Metric", "arm", "P50", "P90", "P99", "mean"], arms)];
    Block::Details("Every metric".into(), tables.map(Block::Table).into_iter().chain([tail_note()]).collect())
}
