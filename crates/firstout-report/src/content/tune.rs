//! The report of `tune`: each gain with its interval and its price, then what to paste.

use std::collections::BTreeMap;

use serde_json::json;

use super::{Reader, cell, verdict};
use crate::document::{Block, Delta, Table, Tone};
use firstout_results::modes::{Advice, DeclaredRemedy, Trial, Tune};
use firstout_results::stats::{Finding, MATERIAL_MS};
use firstout_results::words::{range, signed};
use firstout_results::{REDACTED, Text};

pub(super) fn tune(tune: &Tune, reader: Reader<'_>) -> Vec<Block> {
    let mut blocks = verdict(&tune.summary.decision);
    if !tune.trials.is_empty() {
        let head = ["First output, in ms", "as installed", "with it", "change", "95% interval", "pairs", "finding"];
        blocks.push(Block::Table(Table::new(&head, tune.trials.iter().map(row))));
        blocks.push(Block::Deltas(tune.trials.iter().filter_map(delta).collect()));
        blocks.push(Block::Note(
            "Each row is a comparison of its own, which stops as soon as it is decided. A change is the median over \
             its pairs. Rows with warm are hits; a miss gets only the other remedies."
                .into(),
        ));
    }
    blocks.push(Block::Heading("What each remedy costs".into()));
    blocks.extend(tune.config.remedies.iter().map(|remedy| Block::Text(price(tune, remedy, reader))));
    if let Some(advice) = &tune.summary.advice {
        blocks.push(Block::Heading("To use it".into()));
        blocks.extend(to_paste(tune.config.registry_id.as_ref(), advice, reader));
        blocks.push(Block::Note("No file of yours was changed.".into()));
    }
    blocks
}

fn row(trial: &Trial) -> Vec<String> {
    let total = trial.total();
    let finding = match total.as_ref().map(|total| total.finding) {
        _ if trial.has_failed() => "failed".into(),
        _ if !trial.is_over() => "unfinished".into(),
        _ if trial.share_left().is_some() => "faster".into(),
        Some(Finding::Faster) => format!("under {MATERIAL_MS} ms"),
        Some(Finding::Slower) => "slower".into(),
        Some(Finding::NoDifference) => "no difference".into(),
        Some(Finding::TooNoisy) | None => "too noisy to tell".into(),
    };
    let total = total.as_ref();
    vec![
        trial.name(),
        cell(total.map(|total| total.arms.control.p50)),
        cell(total.map(|total| total.arms.candidate.p50)),
        total.map_or(cell(None), |total| signed(total.median_delta_ms)),
        total.map_or(cell(None), |total| range(total.sequence_ci95)),
        trial.comparison.samples.valid_count().to_string(),
        finding,
    ]
}

fn delta(trial: &Trial) -> Option<Delta> {
    let total = trial.total()?;
    let tone = if trial.share_left().is_some() { Tone::Good } else { Tone::Neutral };
    Some(Delta { label: trial.name(), median_ms: total.median_delta_ms, interval: total.sequence_ci95, tone })
}

fn price(tune: &Tune, remedy: &DeclaredRemedy, reader: Reader<'_>) -> String {
    let DeclaredRemedy { name, price, uses_spare, skipped } = remedy;
    if let Some(why) = skipped {
        return format!("{name}: not tried, because {}.", reader.excerpt(why));
    }
    let price = reader.read(price);
    let memory =
        |trial: &Trial| Some(format!("{:.0} MiB with {}", trial.spare_bytes()? / f64::from(1 << 20), trial.name()));
    let measured: Vec<_> = tune.trials.iter().filter(|_| *uses_spare).filter_map(memory).collect();
    if measured.is_empty() {
        format!("{name}: {price}")
    } else {
        format!("{name}: {price} The spare held {}.", measured.join(", and "))
    }
}

pub(super) fn to_paste(registry_id: Option<&Text>, advice: &Advice, reader: Reader<'_>) -> Vec<Block> {
    let read = |text: &Text| reader.read(text);
    let command: Vec<_> = advice.setup.command.iter().map(read).collect();
    let env: BTreeMap<_, _> = advice.setup.env.iter().map(|(name, value)| (name, read(value))).collect();
    let entry = json!({ "type": "custom", "command": command.first(), "args": command.get(1..), "env": env });
    // Zed acts on the key: under any but its own it passes other credentials, and a subscriber may be billed by use.
    let (label, settings) = match registry_id {
        Some(key) => {
            ("In Zed's settings.json, under this key and no other", json!({ "agent_servers": { read(key): entry } }))
        }
        None => ("In Zed's settings.json, under the key that the agent already has in agent_servers", entry),
    };
    let shell_command = advice.setup.shell_command(read);
    let has_gaps = shell_command.contains(REDACTED) || shell_command.contains("${");
    let mut blocks = Vec::new();
    if has_gaps {
        blocks.push(Block::Warning(format!(
            "Before you use it, put your own value in place of each {REDACTED}, and of each ${{placeholder}}, which \
             pointed at the measurement's own setup."
        )));
    }
    blocks.extend([
        Block::Code { label: label.into(), text: format!("{settings:#}") },
        Block::Code { label: "The command for other clients".into(), text: shell_command },
        Block::Note("Keep any keys and variables that you give the agent today.".into()),
    ]);
    blocks
}
