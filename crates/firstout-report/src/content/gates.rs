//! Reports of the memory gates and of the whole decision tree.

use super::comparison::arms;
use super::{cell, verdict};
use crate::document::{Block, Branch, Table, Tone};
use firstout_results::Arms;
use firstout_results::modes::{Gate, GateStatus, Rss, StepResult};
use firstout_results::words::{number, signed};

pub(super) fn rss(rss: &Rss) -> Vec<Block> {
    let rows = rss.summary.levels.iter().map(|level| {
        let figures = [Some(level.rss_mib), level.pss_mib].into_iter().flat_map(|arms| match arms {
            Some(Arms { control, candidate }) => {
                [number(control.p50), number(candidate.p50), signed(candidate.p50 - control.p50)]
            }
            None => [None; 3].map(cell),
        });
        [level.sessions.to_string()].into_iter().chain(figures).collect()
    });
    let head = ["Sessions", "RSS control", "RSS candidate", "delta", "PSS control", "PSS candidate", "delta"];
    let mut blocks = verdict(&rss.summary.decision);
    blocks.extend((!rss.summary.levels.is_empty()).then(|| Block::Table(Table::new(&head, rows))));
    blocks.push(Block::Note(format!(
        "P50 in MiB of the whole process tree, with no prompt sent. {} of {} pairs are valid. {}",
        rss.summary.valid_pairs,
        rss.summary.expected_pairs,
        arms(&rss.config.variants)
    )));
    blocks
}

pub(super) fn gate(gate: &Gate) -> Vec<Block> {
    let mut blocks = verdict(&gate.summary.decision);
    // The tree repeats the further reasons in their place.
    blocks.truncate(1);
    blocks.push(Block::Tree(gate.steps.iter().map(branch).collect()));
    let folders: Vec<_> = gate.experiments.values().map(String::as_str).collect();
    let kept = if folders.is_empty() {
        String::new()
    } else {
        format!(" Each experiment has its own report: {}.", folders.join(", "))
    };
    blocks.push(Block::Note(arms(&gate.config.variants) + &kept));
    blocks
}

fn branch(result: &StepResult) -> Branch {
    let (answer, tone) = match result.status {
        GateStatus::Passed => ("passed", Tone::Good),
        GateStatus::NotRun => ("not run", Tone::Neutral),
        GateStatus::Undecided => ("undecided", Tone::Neutral),
        GateStatus::Failed => ("failed", Tone::Bad),
        GateStatus::Invalid => ("invalid", Tone::Bad),
    };
    let lines = result.checks.iter().map(|check| check.figures.clone()).collect();
    Branch { question: result.step.question().into(), answer: answer.into(), tone, lines }
}
