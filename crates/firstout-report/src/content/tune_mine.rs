//! The report of `tune --mine`: each remedy's gain and price, the edits, and what to paste.

use super::tune::to_paste;
use super::{Reader, cell, verdict};
use crate::document::{Block, Table};
use firstout_results::modes::{DeclaredRemedy, EditState, FileEdit, RemedyFinding, RemedyTrial, TuneMine};
use firstout_results::{REDACTED, Text};

pub(super) fn tune_mine(tune: &TuneMine, reader: Reader<'_>) -> Vec<Block> {
    let mut blocks = verdict(&tune.summary.decision);
    if !tune.trials.is_empty() {
        let head = ["First output, in ms", "launch", "with it", "new thread", "with it", "rounds", "finding"];
        blocks.push(Block::Table(Table::new(&head, tune.trials.iter().map(row))));
        blocks.push(Block::Note("Medians. Each remedy is tried on top of the advised ones above it.".into()));
        blocks.extend(tune.trials.iter().flat_map(|trial| remarks(tune, trial, reader)).map(Block::Text));
    }
    let prices: Vec<_> = tune.config.remedies.iter().filter_map(|remedy| price(tune, remedy, reader)).collect();
    if !prices.is_empty() {
        blocks.push(Block::Heading("What each remedy costs".into()));
        blocks.extend(prices.into_iter().map(Block::Text));
    }
    blocks.extend(edits(tune.edits.as_deref().unwrap_or_default(), reader));
    if tune.edits.iter().flatten().any(|edit| edit.state == EditState::Applied) {
        let undo = format!("firstout tune {} --undo", tune.config.argument.as_deref().unwrap_or("TARGET"));
        blocks.push(Block::Note(format!("Restart the agent to use the edits. To take them out: {undo}")));
    }
    if let Some(advice) = tune.summary.advice.as_ref().filter(|_| tune.edits.is_some()) {
        blocks.push(Block::Heading(format!("For {}, change how your editor starts it", advice.remedies.join(" + "))));
        blocks.extend(to_paste(tune.config.registry_id.as_ref(), advice, reader));
    }
    blocks
}

fn row(trial: &RemedyTrial) -> Vec<String> {
    let finding = match trial.finding {
        RemedyFinding::Unfinished => "unfinished",
        RemedyFinding::Faster if trial.may_be_advised => "faster",
        RemedyFinding::Faster => "faster; your choice",
        RemedyFinding::MoreTools => "more tools",
        RemedyFinding::NoGain => "no gain shown",
        RemedyFinding::Slower => "slower",
        RemedyFinding::FewerTools => "fewer tools",
        RemedyFinding::Failed => "failed",
    };
    let (without, with) = (trial.waits_without, trial.waits_with);
    let waits = [without.launch_ms, with.launch_ms, without.new_thread_ms, with.new_thread_ms].map(cell);
    [std::slice::from_ref(&trial.remedy), &waits, &[trial.rounds().to_string(), finding.into()]].concat()
}

fn remarks(tune: &TuneMine, trial: &RemedyTrial, reader: Reader<'_>) -> Vec<String> {
    let list = |names: Vec<&Text>| names.into_iter().map(|name| reader.excerpt(name)).collect::<Vec<_>>().join(", ");
    let mut remarks = Vec::new();
    if !matches!(trial.finding, RemedyFinding::Unfinished | RemedyFinding::Failed) {
        for (verb, servers) in [("also has", trial.gained_tools()), ("lacks", trial.lost_tools())] {
            if !servers.is_empty() {
                remarks.push(format!("With {}, a first request {verb} the tools of {}.", trial.remedy, list(servers)));
            }
        }
    }
    if trial.looked_faster() {
        remarks.push(format!(
            "{} looked faster, but noise may explain that. Run it again when the machine is quiet.",
            trial.remedy
        ));
    }
    if trial.helps() && trial.remedy == TuneMine::NO_START_HOOKS {
        let advice = tune.config.hook_advice.as_ref().map(|advice| reader.read(advice)).unwrap_or_default();
        remarks.push(format!("Each thread waits for your hooks: {}. {advice}", list(trial.parts.iter().collect())));
    }
    remarks
}

/// None for a remedy that was tried and does not help.
fn price(tune: &TuneMine, remedy: &DeclaredRemedy, reader: Reader<'_>) -> Option<String> {
    let name = &remedy.name;
    match (&remedy.skipped, tune.trials.iter().rfind(|trial| trial.remedy == *name)) {
        (Some(why), _) => Some(format!("{name}: not tried, because {}.", reader.excerpt(why))),
        (None, Some(trial)) => trial.helps().then(|| format!("{name}: {}", reader.read(&remedy.price))),
        (None, None) => None,
    }
}

fn edits(edits: &[FileEdit], reader: Reader<'_>) -> Vec<Block> {
    let mut blocks = Vec::new();
    if !edits.is_empty() {
        blocks.push(Block::Heading("Your settings".into()));
    }
    for edit in edits {
        let (file, what) = (reader.excerpt(&edit.file), reader.excerpt(&edit.description));
        let reason = edit.reason.as_ref().map(|reason| reader.excerpt(reason)).unwrap_or_default();
        blocks.push(match edit.state {
            EditState::Advised => Block::Text(format!("To be edited by --apply: {file}. {what}")),
            EditState::Offered => Block::Text(format!(
                "To be edited by --apply --only {}: {file}. {what}",
                edit.remedies.join(" --only ")
            )),
            EditState::Applied => Block::Text(format!("Edited: {file}. {what}")),
            EditState::Protected => Block::Warning(format!(
                "firstout does not edit {file}: {reason}. You can make the measured edit by hand. {what}"
            )),
            EditState::Refused => Block::Warning(format!("Not edited: {reason}.")),
        });
        let diff = reader.read(&edit.diff);
        if diff != REDACTED && edit.state != EditState::Refused {
            blocks.push(Block::Code { label: file, text: diff });
        }
    }
    blocks
}
