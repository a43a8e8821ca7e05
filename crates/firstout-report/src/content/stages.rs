//! Reports of single targets: how long, and in which stage.

use super::{cell, verdict};
use crate::document::{Bar, Block, Table, Tone};
use firstout_results::modes::{Baseline, Series, Survey, TargetSummary};
use firstout_results::stats::Distribution;
use firstout_results::words::{ms, number};
use firstout_results::{Metric, Outcome, Sample, Stage};

const MEBIBYTE: f64 = (1 << 20) as f64;

pub(super) fn survey(survey: &Survey) -> Vec<Block> {
    let mut targets: Vec<_> =
        survey.summary.targets.iter().filter(|target| target.series.successful_runs > 0).collect();
    targets.sort_by(|a, b| total(&a.series).total_cmp(&total(&b.series)));
    let decision = &survey.summary.decision;
    let mut blocks = if decision.outcome == Outcome::Invalid { verdict(decision) } else { Vec::new() };
    if let (Some(fastest), Some(slowest)) = (targets.first(), targets.last()) {
        let answer = if targets.len() == 1 {
            how_long(&fastest.variant, &fastest.series)
        } else {
            let [least, most] =
                [fastest, slowest].map(|target| format!("{} ({})", ms(total(&target.series)), target.variant));
            format!("The wait for first output runs from {least} to {most}.")
        };
        blocks.push(Block::Verdict(Tone::Neutral, answer));
        let named: Vec<_> = targets.iter().map(|target| (target.variant.as_str(), &target.series)).collect();
        blocks.extend(stages(&named, &survey.runs));
        blocks.push(Block::Table(costs(&targets)));
        blocks.push(Block::Note("Memory and CPU time are the whole process tree's, read after the first turn.".into()));
        blocks.extend(named.iter().map(|(name, series)| every_metric(name, series)));
    }
    if !survey.config.not_found.is_empty() {
        blocks.push(Block::Note(format!("Not found on PATH: {}.", survey.config.not_found.join(", "))));
    }
    blocks
}

pub(super) fn baseline(baseline: &Baseline) -> Vec<Block> {
    let (name, series) = (&baseline.config.variant.name, &baseline.summary.series);
    let mut blocks = verdict(&baseline.summary.decision.verdict);
    if series.successful_runs > 0 {
        let valid = format!("{} of {} processes are valid.", series.successful_runs, series.expected_runs);
        blocks.push(Block::Text(format!("{} {valid}", how_long(name, series))));
        blocks.extend(stages(&[(name, series)], &baseline.runs));
        blocks.push(every_metric(name, series));
    }
    blocks
}

pub(super) fn total(series: &Series) -> f64 {
    series.metric(Metric::PRIMARY, 1).map_or(0.0, |cold| cold.p50)
}

fn medians(series: &Series, ordinal: usize) -> Vec<(Stage, f64)> {
    series.stages.iter().filter_map(|(stage, summary)| Some((*stage, summary.session(ordinal)?.p50))).collect()
}

fn how_long(name: &str, series: &Series) -> String {
    let longest = medians(series, 1).into_iter().max_by(|a, b| a.1.total_cmp(&b.1));
    let largest = longest.map(|(stage, median)| format!("; its longest stage is {} ({})", stage.label(), ms(median)));
    format!("{name} takes {} from spawn to first output{}.", ms(total(series)), largest.unwrap_or_default())
}

pub(super) fn stages(targets: &[(&str, &Series)], runs: &[Sample]) -> Vec<Block> {
    let bar = |&(name, series): &(&str, &Series)| Bar {
        label: name.into(),
        total_ms: total(series),
        stages: medians(series, 1),
    };
    let samples = |&(name, _): &(&str, &Series)| {
        let own = runs.iter().filter(|sample| sample.variant == name && sample.is_valid());
        (name.to_owned(), own.filter_map(|sample| sample.metric(Metric::PRIMARY)).collect())
    };
    let shown: Vec<_> = Stage::ALL
        .into_iter()
        .filter(|stage| targets.iter().any(|(_, series)| series.stages.contains_key(stage)))
        .collect();
    let head: Vec<_> = ["Median in ms", "total"].into_iter().chain(shown.iter().map(|stage| stage.label())).collect();
    let mut rows = Vec::new();
    for ordinal in [1, 2] {
        for (name, series) in targets.iter().filter(|(_, series)| series.metric(Metric::PRIMARY, ordinal).is_some()) {
            let lead = if ordinal == 1 {
                [(*name).into(), number(total(series))]
            } else {
                [format!("{name}, 2nd"), cell(None)]
            };
            let median = |stage| cell(series.stages.get(stage).and_then(|summary| Some(summary.session(ordinal)?.p50)));
            rows.push(lead.into_iter().chain(shown.iter().map(median)).collect());
        }
    }
    let warm = if rows.len() > targets.len() { " A 2nd row is a second session in the same process." } else { "" };
    vec![
        Block::Bars(targets.iter().map(bar).collect()),
        Block::Table(Table::new(&head, rows)),
        Block::Note(format!("Each figure is a median of its own, so stages need not add up to the total.{warm}")),
        Block::Dots(targets.iter().map(samples).collect()),
    ]
}

fn costs(targets: &[&TargetSummary]) -> Table {
    let row = |target: &&TargetSummary| {
        let p50_mib = |bytes: Option<Distribution>| cell(bytes.map(|bytes| bytes.p50 / MEBIBYTE));
        let cold = target.series.metric(Metric::PRIMARY, 1);
        vec![
            target.variant.clone(),
            target.version.clone().unwrap_or_else(|| cell(None)),
            format!("{} of {}", target.series.successful_runs, target.series.expected_runs),
            cell(cold.map(|cold| cold.min)),
            cell(cold.map(|cold| cold.max)),
            p50_mib(target.rss_bytes),
            p50_mib(target.pss_bytes),
            // The kernel counts CPU time in ticks of 10 ms.
            target.cpu_ms.map_or(cell(None), |cpu| format!("{:.0}", cpu.p50)),
        ]
    };
    let head = ["Target", "version", "valid", "fastest ms", "slowest ms", "RSS MiB", "PSS MiB", "CPU ms"];
    Table::new(&head, targets.iter().map(row))
}

/// P50, P90, P99 and mean.
pub(super) fn spread(figure: &Distribution) -> [String; 4] {
    [figure.p50, figure.p90, figure.p99, figure.mean].map(number)
}

fn every_metric(name: &str, series: &Series) -> Block {
    let mut rows = Vec::new();
    for (metric, summary) in &series.metrics {
        for (ordinal, session) in [(1, "first"), (2, "second")] {
            let lead = [metric.to_string(), session.into()];
            rows.extend(summary.session(ordinal).map(|figure| lead.into_iter().chain(spread(figure)).collect()));
        }
    }
    let table = Table::new(&["Metric", "session", "P50", "P90", "P99", "mean"], rows);
    Block::Details(format!("Every metric of {name}"), vec![Block::Table(table), tail_note()])
}

pub(super) fn tail_note() -> Block {
    Block::Note(
        "Percentiles are nearest-rank. Below 100 samples, P90 and P99 support no conclusion about the tail.".into(),
    )
}
