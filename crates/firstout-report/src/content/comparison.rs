//! The report of a comparison: the verdict, then the stages that moved.

use super::stages::{spread, tail_note};
use super::{cell, verdict};
use crate::document::{Bar, Block, Delta, Table, Tone};
use firstout_results::modes::{Change, Design, Explored, Paired, StageDelta};
use firstout_results::stats::{Finding, Interval, median};
use firstout_results::words::{count, mebibytes, ms, number, range, signed};
use firstout_results::{Arms, Metric, Outcome, ProviderRequest, RequestRole, Sample, Stage, Variant};

pub(super) fn paired(paired: &Paired) -> Vec<Block> {
    let (config, summary) = (&paired.config, &paired.summary);
    let mut blocks = verdict(&summary.decision.verdict);
    // Partial data earns figures, and no claims.
    let judged = summary.decision.verdict.outcome != Outcome::Invalid;
    if let Some(total) = paired.metric(Metric::PRIMARY) {
        blocks.extend(judged.then(|| what_moved(paired)).flatten().map(Block::Text));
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
        blocks.extend(summary.explored.iter().filter_map(|explored| work_table(explored, judged)));
        blocks.extend(costs_table(paired));
        blocks.push(Block::Note(format!(
            "A delta is typical of candidate minus control, pair by pair, so it need not equal the gap between \
             the two P50s. {} intervals are widened to hold all at once.",
            if summary.explored.is_some() { "All" } else { "The stages'" }
        )));
        let metrics = summary.metrics.iter().map(|(metric, scopes)| Delta {
            label: metric.label().into(),
            median_ms: scopes.all.median_delta_ms,
            interval: scopes.all.interval(config.design),
            tone: if judged { tone(scopes.all.finding) } else { Tone::Neutral },
        });
        blocks.push(Block::Deltas(metrics.collect()));
        let values = paired.samples.values(|sample| sample.metric(Metric::PRIMARY));
        let (control, candidate) = values.iter().map(|(_, arms)| (arms.control, arms.candidate)).unzip();
        blocks.push(Block::Dots(Arms { control, candidate }.named().map(|(arm, values)| (arm.into(), values)).into()));
        blocks.push(every_metric(paired));
    }
    let design = match config.design {
        Design::Formal => format!("{} of {} pairs are valid", summary.valid_pairs, summary.expected_pairs),
        Design::Exploratory if paired.samples.work_pairs.is_empty() => count(summary.valid_pairs, "valid pair"),
        Design::Exploratory => {
            format!(
                "{} in turn and {} on one core",
                count(summary.valid_pairs, "pair"),
                paired.samples.work_pairs.len()
            )
        }
    };
    blocks.push(Block::Note(format!(
        "{design}, with a pause of {} ms before the prompt. {}",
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

/// An exploration has said all but which stage of the wait has moved.
fn what_moved(paired: &Paired) -> Option<String> {
    let mut stages: Vec<_> = paired.summary.stages.iter().collect();
    stages.sort_by(|a, b| b.1.median_delta_ms.abs().total_cmp(&a.1.median_delta_ms.abs()));
    let described = |wanted: fn(&StageDelta) -> bool, describe: fn(Stage, &StageDelta) -> String| {
        let chosen = stages.iter().filter(|(_, delta)| wanted(delta)).map(|(stage, delta)| describe(**stage, delta));
        Some(chosen.collect::<Vec<_>>().join("; ")).filter(|list| !list.is_empty())
    };
    let moved = described(
        |delta| delta.finding.moved(),
        |stage, delta| {
            format!(
                "{} is {} {}",
                stage.label(),
                ms(delta.median_delta_ms.abs()),
                finding(delta.finding, delta.joint_ci95)
            )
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
        _ if paired.summary.explored.is_some() => return moved.map(|list| format!("Where the wait changed: {list}.")),
        Some(list) => format!("Where it changed: {list}."),
        None if stages.iter().all(|(_, delta)| delta.joint_ci95.is_none()) => {
            return Some("There are too few pairs to judge every stage at once.".into());
        }
        None => "No stage is shown to have changed.".into(),
    };
    Some(moved + &noisy.map(|list| format!(" Too noisy to tell: {list}.")).unwrap_or_default())
}

fn finding(finding: Finding, interval: Option<Interval>) -> String {
    match (finding, interval) {
        (Finding::Faster, _) => "faster".into(),
        (Finding::Slower, _) => "slower".into(),
        (Finding::NoDifference, _) => "no difference".into(),
        (Finding::TooNoisy, Some(_)) => "too noisy".into(),
        (Finding::TooNoisy, None) => "too few pairs".into(),
    }
}

fn stage_table(paired: &Paired, judged: bool) -> Table {
    let row = |label: &str, [control, candidate, delta]: [f64; 3], interval, found| {
        let found = if judged { finding(found, interval) } else { cell(None) };
        vec![label.into(), number(control), number(candidate), signed(delta), range(interval), found]
    };
    let stages = paired.summary.stages.iter().map(|(stage, delta)| {
        let figures = [delta.control_p50_ms, delta.candidate_p50_ms, delta.median_delta_ms];
        row(stage.label(), figures, delta.joint_ci95, delta.finding)
    });
    let total = paired.metric(Metric::PRIMARY).map(|total| {
        let explored = paired.summary.explored.as_ref().filter(|_| paired.config.primary_metric == Metric::PRIMARY);
        let delta = explored.map_or(total.median_delta_ms, |explored| explored.wait.delta_ms);
        let figures = [total.arms.control.p50, total.arms.candidate.p50, delta];
        row("total", figures, total.interval(paired.config.design), total.finding)
    });
    Table::new(&["Wait, in ms", "control", "candidate", "delta", "95% interval", "finding"], stages.chain(total))
}

fn work_table(explored: &Explored, judged: bool) -> Option<Block> {
    let work = explored.work.as_ref()?;
    let row = |label: &str, change: &Change, [less, more]: [&str; 2]| {
        let found = match change.finding {
            _ if !judged => cell(None),
            Finding::Faster => less.into(),
            Finding::Slower => more.into(),
            other => finding(other, change.interval()),
        };
        vec![label.into(), number(change.control_ms), signed(change.delta_ms), range(change.interval()), found]
    };
    let parts = work.stages.iter().map(|(stage, change)| (stage.label(), change)).chain([("total", &work.total)]);
    let rows = parts.map(|(label, change)| row(label, change, ["less work", "more work"]));
    let wait = explored.one_core_wait.as_ref().map(|wait| row("wait on that core", wait, ["faster", "slower"]));
    let head = ["Work on one core, in ms", "control", "delta", "95% interval", "finding"];
    Some(Block::Table(Table::new(&head, rows.chain(wait))))
}

/// What else a start costs its user. These are medians, and claim nothing.
fn costs_table(paired: &Paired) -> Option<Block> {
    fn request(sample: &Sample) -> Option<&ProviderRequest> {
        sample.provider_requests.iter().find(|request| request.role == RequestRole::Measured)
    }
    type Figure = fn(&Sample) -> Option<f64>;
    let figures: [(&str, Figure); 4] = [
        ("CPU time of the first turn, ms", |sample| Some(sample.resources.first()?.cpu_ms)),
        ("memory after it, MiB RSS", |sample| sample.resources.first()?.rss_bytes.map(mebibytes)),
        ("first request, kB", |sample| Some(request(sample)?.bytes as f64 / 1e3)),
        ("tools in it", |sample| Some(request(sample)?.tools as f64)),
    ];
    let row = |(label, figure): (&str, Figure)| {
        let values = paired.samples.values(figure);
        let of_arm = |arm: fn(&Arms<f64>) -> f64| median(values.iter().map(|(_, arms)| arm(arms)));
        let shown = |value: f64| if value.fract() == 0.0 { value.to_string() } else { number(value) };
        Some(vec![label.into(), shown(of_arm(|arms| arms.control)?), shown(of_arm(|arms| arms.candidate)?)])
    };
    let rows: Vec<_> = figures.into_iter().filter_map(row).collect();
    (!rows.is_empty()).then(|| Block::Table(Table::new(&["Other costs, median", "control", "candidate"], rows)))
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
