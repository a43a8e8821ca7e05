//! The report of a range of releases: where a stage stepped, the command that explains it, and the chart.

use super::stages::{stages, total};
use super::{Reader, verdict};
use crate::document::{Block, Tone};
use firstout_results::modes::{Basis, Range, StageChange};
use firstout_results::words::{count, ms, range as interval, signed};
use firstout_results::{Arms, Outcome, SampleState};

pub(super) fn range(range: &Range, reader: Reader<'_>) -> Vec<Block> {
    let summary = &range.summary;
    let mut blocks = if summary.decision.outcome == Outcome::Invalid { verdict(&summary.decision) } else { Vec::new() };
    blocks.extend(answer(range));
    for steps in summary.steps.chunk_by(|one, next| one.releases == next.releases) {
        blocks.extend(explanation(range, steps));
    }
    let named: Vec<_> = summary.releases.iter().map(|release| (release.variant.as_str(), &release.series)).collect();
    if !named.is_empty() {
        blocks.extend(stages(&named, &range.runs));
    }
    blocks.extend(summary.work_only.iter().map(work_only));
    if !summary.undecided.is_empty() && summary.decision.outcome != Outcome::Invalid {
        let places: Vec<_> = summary.undecided.iter().map(place).collect();
        blocks.push(Block::Warning(format!(
            "The host was too noisy to tell whether these stepped: {}. Run it again on an idle one.",
            places.join("; ")
        )));
    }
    for name in &summary.skipped {
        blocks.push(Block::Warning(format!("Skipped {name}: it does not run. Its failure is below.")));
    }
    for release in &range.config.not_installed {
        blocks.push(Block::Warning(format!(
            "Skipped {}: it does not install. {}",
            release.name,
            reader.excerpt(&release.reason)
        )));
    }
    if !named.is_empty() {
        blocks.push(method(range));
    }
    blocks
}

fn answer(range: &Range) -> Option<Block> {
    let [first, .., last] = &range.summary.releases[..] else { return None };
    let mut stepped: Vec<_> = range.summary.steps.iter().map(|step| step.releases.candidate.as_str()).collect();
    stepped.dedup();
    let steps = match (stepped.is_empty(), range.summary.undecided.is_empty()) {
        (true, true) => "No stage stepped.".into(),
        (true, false) => "No step was shown.".into(),
        (false, _) => format!("A stage stepped in {}: {}.", count(stepped.len(), "release"), stepped.join(", ")),
    };
    let [before, after] = [first, last].map(|release| format!("{} in {}", ms(total(&release.series)), release.variant));
    Some(Block::Verdict(Tone::Neutral, format!("First output takes {before}, and {after}. {steps}")))
}

/// Of the steps between the same two releases.
fn explanation(range: &Range, steps: &[StageChange]) -> Vec<Block> {
    let Arms { control, candidate } = &steps[0].releases;
    let state = if range.config.protocol.state == Some(SampleState::FirstLaunch) { " --first-launch" } else { "" };
    let sentences: Vec<_> = steps.iter().map(sentence).collect();
    vec![
        Block::Text(format!("{candidate}, against {control}. {}", sentences.join(" "))),
        Block::Code { label: "To see why".into(), text: format!("firstout profile {control} {candidate}{state}") },
    ]
}

fn sentence(step: &StageChange) -> String {
    let (shown, stage) = (step.shown(), step.stage.label());
    let (size, bounds) = (ms(shown.delta_ms.abs()), interval(shown.interval()));
    let (direction, amount) = if shown.delta_ms > 0.0 { ("Slower", "more") } else { ("Faster", "less") };
    if step.basis == Basis::Work {
        let wait = signed(step.wait.delta_ms);
        format!("{direction} in {stage}: {size} {amount} work ({bounds}), and a wait of about {wait} ms.")
    } else {
        format!("{direction} in {stage}: {size} {amount} wait ({bounds}).")
    }
}

fn place(change: &StageChange) -> String {
    format!("{} in {}", change.stage.label(), change.releases.candidate)
}

fn work_only(change: &StageChange) -> Block {
    let (place, work) = (place(change), signed(change.shown().delta_ms));
    Block::Note(format!(
        "The work of {place} changed by {work} ms. The wait does not follow, as with work on another core."
    ))
}

fn method(range: &Range) -> Block {
    let work = if range.config.no_work.is_none() {
        "Work is CPU time, with both releases at once on one core."
    } else {
        "Two releases could not share a core here, so only their waits were compared."
    };
    Block::Note(format!(
        "A step moves one stage by {}% of the whole or more; smaller changes are not named, and can add up. \
         All intervals hold together with 95% confidence. {work}",
        Range::STEP_SHARE * 100.0
    ))
}
