//! The report of `--mine`: both waits, what to blame, and then each part.

use super::{Reader, cell};
use crate::document::{Block, Table, Tone};
use firstout_results::modes::{DeclaredPart, Mine, PartCost, PartKind, PartStatus, ServerStart, Waits};
use firstout_results::words::{count, ms, number};
use firstout_results::{NetworkKind, Outcome, REDACTED};

/// The most parts that the answer names.
const MOST_BLAMED: usize = 3;

pub(super) fn mine(mine: &Mine, reader: Reader<'_>) -> Vec<Block> {
    let summary = &mine.summary;
    let mut blocks = super::verdict(&summary.decision);
    if mine.proof.as_ref().is_some_and(|proof| !proof.is_valid()) {
        blocks.push(Block::Text(
            "With your settings, the agent's prompt could not be shown to go to the fake model. So nothing was \
             given the network, and none of your servers or hooks was run."
                .into(),
        ));
        return blocks;
    }
    let has_figures = summary.yours.launch_ms.is_some();
    if summary.decision.outcome == Outcome::Measured {
        blocks.extend(blame(mine, reader));
    }
    blocks.extend(mine.config.parts.iter().flat_map(|part| trouble(mine, part, reader)));
    let late = summary.setup.iter().filter(|part| part.status == PartStatus::MissedFirstRequest);
    let late: Vec<_> = late.map(|part| reader.excerpt(&part.name)).collect();
    if !late.is_empty() {
        let names = late.join(", ");
        blocks.push(Block::Warning(format!("A thread's first request went out without the tools of: {names}.")));
    }
    if has_figures {
        blocks.push(Block::Table(waits(mine)));
        if !summary.setup.is_empty() {
            let head = ["Saved without, in ms", "kind", "new thread", "launch", "bytes", "status"];
            blocks.push(Block::Table(Table::new(&head, summary.setup.iter().map(|part| row(mine, part, reader)))));
        }
        blocks.push(Block::Note(method(mine)));
    }
    if !mine.config.protects_project && !mine.warmup_runs.is_empty() {
        blocks.push(Block::Warning(
            "No private mount could be put on this folder, so the agent, its servers and its hooks could write to it, \
             as they do when you start them."
                .into(),
        ));
    }
    blocks
}

fn kind(kind: PartKind) -> &'static str {
    match kind {
        PartKind::Server => "MCP server",
        PartKind::Hook => "hook",
        PartKind::Extension => "extension",
        PartKind::Plugin => "plugin",
        PartKind::Instructions => "instructions",
        PartKind::Repository => "repository",
    }
}

fn named(part: &PartCost, reader: Reader<'_>) -> String {
    match part.files {
        Some(files) => format!("the repository of {}", count(files as usize, "file")),
        None => format!("the {} {}", kind(part.kind), reader.excerpt(&part.name)),
    }
}

/// Such as "90 ms of a new thread and 2000 ms of a launch", without what may be noise.
fn amounts(waits: Waits, noise: Waits) -> Option<String> {
    let both =
        [(waits.new_thread_ms, noise.new_thread_ms, "a new thread"), (waits.launch_ms, noise.launch_ms, "a launch")];
    let real = both.into_iter().filter(|(wait, noise, _)| wait > noise);
    let words: Vec<_> = real.filter_map(|(wait, _, of)| Some(format!("{} of {of}", ms(wait?)))).collect();
    (!words.is_empty()).then(|| words.join(" and "))
}

fn blame(mine: &Mine, reader: Reader<'_>) -> Vec<Block> {
    let (summary, noise) = (&mine.summary, mine.noise());
    let saving = |part: &PartCost| {
        let saved = amounts(Waits { launch_ms: part.launch_cost_ms, new_thread_ms: part.cost_ms }, noise)?;
        Some(format!("Leaving out {} would save {saved}.", named(part, reader)))
    };
    let mut lines: Vec<_> = summary.setup.iter().filter_map(saving).take(MOST_BLAMED).collect();
    let alone = |part: &PartCost| Some(format!("{} costs {}", named(part, reader), amounts(part.alone?, noise)?));
    let hidden: Vec<_> = summary.setup.iter().filter_map(alone).collect();
    let together = amounts(summary.yours.above(summary.without_parts), noise);
    if !hidden.is_empty() {
        lines.push(format!(
            "Some parts hide each other: the agent waits for them at the same time, so leaving out one saves less \
             than it costs. With no other part there, {}.",
            hidden.join("; ")
        ));
    }
    match together {
        Some(together) if lines.len() != 1 || mine.has_hidden_parts() => {
            let why = if hidden.is_empty() && mine.has_hidden_parts() { "Some parts hide each other. " } else { "" };
            lines.push(format!("{why}Leaving out every part would save {together}."));
        }
        _ => {}
    }
    let is_slow = !lines.is_empty();
    match amounts(summary.without_parts.above(summary.empty_home), doubled(noise)) {
        Some(rest) => lines.push(format!("Your other settings and files cost {rest}, beside an empty home.")),
        None if !is_slow && !mine.is_noisy() => {
            return vec![Block::Verdict(
                Tone::Good,
                "Your set-up adds nothing that counts: the wait is the agent's own.".into(),
            )];
        }
        None => {}
    }
    if is_slow {
        lines.push(format!("To try the remedies: firstout tune {} --mine", mine.config.argument));
    }
    let mut blocks: Vec<_> = lines.into_iter().map(Block::Text).collect();
    if let Some(unseen) = amounts(noise, Waits::default()).filter(|_| mine.is_noisy()) {
        blocks.push(Block::Warning(format!(
            "The launches were too noisy to show a saving under {unseen}. Run it again when the machine is quiet."
        )));
    }
    blocks
}

/// An empty home has other folders and another network, so it differs from the user's by more than one trial does.
fn doubled(noise: Waits) -> Waits {
    Waits { launch_ms: noise.launch_ms.map(|ms| 2.0 * ms), new_thread_ms: noise.new_thread_ms.map(|ms| 2.0 * ms) }
}

fn trouble(mine: &Mine, part: &DeclaredPart, reader: Reader<'_>) -> Vec<Block> {
    let Some(cost) =
        mine.summary.setup.iter().find(|cost| cost.kind == part.kind && cost.name.whole() == part.name.whole())
    else {
        return Vec::new();
    };
    let mut output = None;
    let what = match (cost.status, &part.start) {
        (PartStatus::Ok | PartStatus::Unknown | PartStatus::MissedFirstRequest, _) => return Vec::new(),
        (PartStatus::Failed, Some(ServerStart::Exited { code, stderr })) => {
            output = Some(reader.read(stderr)).filter(|text| !text.trim().is_empty() && text != REDACTED);
            let code = code.map(|code| format!(" with code {code}")).unwrap_or_default();
            format!(
                "failed: it exited{code}. If it keeps a sign-in in the agent's own folder, that is why: none is copied"
            )
        }
        (PartStatus::Failed, _) => "failed: it started, and never listed its tools".into(),
        (PartStatus::NotStarted, _) => "was not started: the agent may not trust it, or this folder".into(),
        (PartStatus::NoTools, _) => "had no tool in any first request. It is slow, or failed, or needs a sign-in \
                                     that the agent stores, which is never copied"
            .into(),
    };
    let mut blocks = vec![Block::Warning(format!("The MCP server {} {what}.", reader.excerpt(&part.name)))];
    blocks.extend(output.map(|text| Block::Output { label: "The end of its stderr".into(), text }));
    blocks
}

fn waits(mine: &Mine) -> Table {
    let summary = &mine.summary;
    let row = |label: &str, waits: Waits, bytes: Option<usize>| {
        vec![label.into(), cell(waits.new_thread_ms), cell(waits.launch_ms), size(bytes)]
    };
    let rows = [
        row("your set-up", summary.yours, summary.request_bytes),
        row("an empty home", summary.empty_home, summary.empty_home_request_bytes),
    ];
    Table::new(&["First output, in ms", "new thread", "launch", "request bytes"], rows)
}

fn size(bytes: Option<usize>) -> String {
    bytes.map_or_else(|| cell(None), |bytes| bytes.to_string())
}

fn row(mine: &Mine, part: &PartCost, reader: Reader<'_>) -> Vec<String> {
    let saving = |saving: Option<f64>, noise: Option<f64>| match noise {
        Some(noise) if saving.is_some_and(|saving| saving <= noise) => format!("0 to {}", number(noise)),
        _ => cell(saving),
    };
    let status = match part.status {
        PartStatus::Ok if part.launch_cost_ms.is_none() => "not sized",
        PartStatus::Ok if part.alone.is_some() => "partly hidden",
        PartStatus::Ok => "ok",
        PartStatus::Failed => "failed",
        PartStatus::MissedFirstRequest => "tools missed",
        PartStatus::NotStarted => "not started",
        PartStatus::NoTools => "no tools",
        PartStatus::Unknown => "unknown",
    };
    let noise = mine.noise();
    vec![
        reader.excerpt(&part.name),
        part.files.map_or_else(|| format!("{} {}", part.scope, kind(part.kind)), |files| count(files as usize, "file")),
        saving(part.cost_ms, noise.new_thread_ms),
        saving(part.launch_cost_ms, noise.launch_ms),
        size(part.request_bytes),
        status.into(),
    ]
}

fn method(mine: &Mine) -> String {
    let all: usize = mine.trials.iter().map(|trial| trial.runs.len()).sum();
    let network = match mine.config.network {
        NetworkKind::LoopbackOnly => "It had loopback only.",
        NetworkKind::Host => "It had the network only after a launch without it had reached the fake model.",
        NetworkKind::IsolationRefused => "It had the network from the start.",
    };
    format!(
        "Each saving was measured by leaving the part out, in {all} launches in all, {} of them with the whole \
         set-up. The waits include {} ms for the fake model. The agent ran on a copy of its settings. {network}",
        mine.runs_without(&[]).len(),
        mine.config.protocol.provider_delay_ms.unwrap_or(0),
    )
}
