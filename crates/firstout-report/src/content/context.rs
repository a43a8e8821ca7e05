//! What every report ends with: failures, oddities of the targets, warnings, and how it was measured.

use std::collections::BTreeMap;

use super::Reader;
use crate::document::{Block, Table};
use firstout_results::words::{count, mebibytes};
use firstout_results::{Artifact, Body, CachePolicy, RequestRole, Sample, SampleState, Variant};

pub(super) fn of(artifact: &Artifact, reader: Reader<'_>) -> Vec<Block> {
    let runs = artifact.body.processes();
    let mut by_variant = BTreeMap::<_, Vec<_>>::new();
    for sample in &runs {
        // Each trial of a user's set-up is the same agent.
        let name = match &artifact.body {
            Body::Mine(mine) => &mine.config.variant.name,
            Body::TuneMine(tune) => &tune.config.variant.name,
            _ => &sample.variant,
        };
        by_variant.entry(name).or_default().push(*sample);
    }
    let mut blocks: Vec<_> = by_variant.iter().filter_map(|(name, runs)| oddities(name, runs, reader)).collect();
    if let Body::Tune(tune) = &artifact.body {
        for trial in &tune.trials {
            let label = |sample: &Sample| format!("Trying {}: {}", trial.name(), sample.label());
            blocks.extend(
                trial.comparison.samples.processes().flat_map(|sample| failures(&label(sample), sample, reader)),
            );
        }
    } else {
        blocks.extend(runs.iter().flat_map(|sample| failures(&sample.label(), sample, reader)));
    }
    blocks.extend(sample_state(&artifact.body).map(|state| Block::Note(state.into())));
    blocks.extend(artifact.warnings.iter().map(|warning| Block::Warning(reader.excerpt(&warning.text()))));
    blocks.push(Block::Details("Machine and targets".into(), provenance(artifact)));
    blocks
}

fn sample_state(body: &Body) -> Option<&'static str> {
    let protocol = match body {
        Body::Survey(survey) => &survey.config.protocol,
        Body::Range(range) => &range.config.protocol,
        Body::Paired(paired) => &paired.config.protocol,
        Body::Profile(profiled) => &profiled.config.protocol,
        _ => return None,
    };
    let has_forced_cache =
        body.variants().iter().any(|variant| variant.compile_cache.policy == CachePolicy::WarmedPerTarget);
    Some(match protocol.state {
        Some(SampleState::Returning) => {
            "Each sample is a returning user's: it starts from what the warm-up left in its folders."
        }
        None if has_forced_cache => {
            "Each sample has fresh folders, and a compile cache for Node that the warm-ups filled."
        }
        _ => "Each sample is a first launch, with fresh folders.",
    })
}

fn failures(label: &str, sample: &Sample, reader: Reader<'_>) -> Vec<Block> {
    let mut blocks = Vec::new();
    for failure in sample.failures() {
        let (stage, cause) = super::causes::explain(failure);
        blocks.push(Block::Heading(format!("{label} failed in {stage} ({})", failure.code)));
        blocks.push(Block::Text(format!("What happened: {}", reader.excerpt(&failure.message))));
        if !cause.is_empty() {
            blocks.push(Block::Text(format!("Likely cause: {cause}")));
        }
    }
    for (stream, tail) in [("stdout", &sample.stdout), ("stderr", &sample.stderr)] {
        let text = tail.as_ref().map(|tail| reader.read(tail)).filter(|text| !text.trim().is_empty());
        blocks.extend(text.map(|text| Block::Output { label: format!("The end of its {stream}"), text }));
    }
    blocks
}

/// What a target did beside the measured turn.
fn oddities(name: &str, runs: &[&Sample], reader: Reader<'_>) -> Option<Block> {
    let mut side_requests = BTreeMap::<_, usize>::new();
    for request in
        runs.iter().flat_map(|sample| &sample.provider_requests).filter(|request| request.role == RequestRole::Side)
    {
        *side_requests.entry(request.declared_as.as_deref().unwrap_or_default()).or_default() += 1;
    }
    let mut facts = Vec::new();
    if !side_requests.is_empty() {
        let list: Vec<_> = side_requests.iter().map(|(declared, total)| format!("{total} for {declared}")).collect();
        facts.push(format!("made side requests ({} in {})", list.join(", "), count(runs.len(), "process")));
    }
    if let Some(text) = runs
        .iter()
        .flat_map(|sample| &sample.sessions)
        .find_map(|session| session.diagnostics.first_local_text.as_ref())
    {
        facts.push(format!("sent text of its own, which was not timed (\"{}\")", reader.excerpt(text)));
    }
    if let Some((sample, text)) =
        runs.iter().find_map(|sample| Some((sample, sample.diagnostics.first_stdout_noise.as_ref()?)))
    {
        facts.push(format!(
            "printed {} of noise on stdout (\"{}\")",
            count(sample.diagnostics.stdout_noise_lines, "line"),
            reader.excerpt(text)
        ));
    }
    let mut requests = runs.iter().flat_map(|sample| &sample.provider_requests);
    if requests.any(|request| request.role == RequestRole::Measured && !request.stream) {
        facts.push("does not stream, so its delivery includes the wait for the whole answer".into());
    }
    (!facts.is_empty()).then(|| Block::Note(format!("{name} {}.", facts.join(", and "))))
}

fn provenance(artifact: &Artifact) -> Vec<Block> {
    let platform = &artifact.platform;
    let machine = format!(
        "firstout {}, {}. {} {} {}, {}, {}, {:.0} GiB. Node {}. Load at the start: {:.2}.",
        artifact.harness_version,
        artifact.captured_at,
        platform.os,
        platform.kernel,
        platform.arch,
        platform.cpu_model.as_deref().unwrap_or("unknown processor"),
        count(platform.available_cpu_count, "CPU"),
        mebibytes(platform.total_memory_bytes) / 1024.0,
        platform.node_version.as_deref().unwrap_or("absent"),
        platform.load_average[0],
    );
    let row = |variant: &Variant| {
        let short = |hash: &str| hash.chars().take(12).collect::<String>();
        let package =
            variant.package_name.iter().chain(&variant.package_version).cloned().collect::<Vec<_>>().join(" ");
        let revision = variant.source_revision.clone().unwrap_or_default();
        vec![variant.name.clone(), package, short(&variant.sha256), revision]
    };
    let variants = artifact.body.variants();
    let mut blocks = vec![Block::Note(machine)];
    let table = Table::new(&["Target", "package", "identity", "revision"], variants.iter().copied().map(row));
    blocks.extend((!variants.is_empty()).then_some(Block::Table(table)));
    blocks
}
