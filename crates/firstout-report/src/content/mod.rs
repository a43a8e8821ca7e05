//! What each report says: the answer first, then its evidence, then what to be careful of.

mod causes;
mod comparison;
mod context;
mod functions;
mod gates;
mod mine;
mod profile;
mod range;
mod stages;
mod tune;
mod tune_mine;

use std::cell::Cell;

use super::OWNERS_LOG;
use super::document::{Block, Document, Tone};
use super::reader::{Audience, Reader};
use firstout_results::{Artifact, Body, Decision, Outcome, REDACTED, Status};

pub(super) fn of(artifact: &Artifact, audience: Audience) -> Document {
    let reader = Reader { audience, credentials: &artifact.credentials, met_private_part: &Cell::new(false) };
    let (command, content) = match &artifact.body {
        Body::Survey(survey) => ("measure", stages::survey(survey)),
        Body::Range(range) => ("measure", range::range(range, reader)),
        Body::Single(baseline) => ("baseline", stages::baseline(baseline)),
        Body::Paired(paired) => ("compare", comparison::paired(paired)),
        Body::Rss(rss) => ("rss", gates::rss(rss)),
        Body::Gate(gate) => ("gate", gates::gate(gate)),
        Body::Profile(profiled) => ("profile", profile::profile(profiled, reader)),
        Body::Tune(tuned) => ("tune", tune::tune(tuned, reader)),
        Body::TuneMine(tuned) => ("tune", tune_mine::tune_mine(tuned, reader)),
        Body::Mine(own) => (own.config.command.as_str(), mine::mine(own, reader)),
        Body::Failed(fatal) => (
            "did not run",
            vec![Block::Verdict(
                Tone::Bad,
                format!("{}: {}", fatal.failure.code, reader.excerpt(&fatal.failure.message)),
            )],
        ),
    };
    let mut blocks = Vec::new();
    if artifact.status != Status::Complete {
        let ending =
            if artifact.status == Status::Interrupted { "was interrupted" } else { "is still going, or was killed" };
        blocks.push(Block::Warning(format!("This run {ending}. Its figures are partial and decide nothing.")));
    }
    blocks.extend(content);
    blocks.extend(context::of(artifact, reader));
    if let Body::Paired(paired) = &artifact.body {
        blocks.extend(paired.functions.iter().flat_map(|functions| profile::regression(functions, reader)));
    }
    let has_private_parts = reader.met_private_part.get();
    // A result that is opened again has no private parts, and its report must be the same.
    if audience == Audience::Anyone && blocks.iter().any(Block::has_redaction) {
        blocks.push(Block::Note(format!(
            "{REDACTED} stands for words of the target's, or values of the user's, that may be secret. A run outside \
             CI shows them in the terminal, and in {OWNERS_LOG} beside the result."
        )));
    }
    Document { title: format!("firstout {command}"), blocks, has_private_parts }
}

/// The first reason as the verdict, and the others as one paragraph below it.
fn verdict(decision: &Decision) -> Vec<Block> {
    let tone = match decision.outcome {
        Outcome::Invalid | Outcome::Regressed | Outcome::Failed => Tone::Bad,
        Outcome::Improved | Outcome::PrototypeAllowed | Outcome::Passed | Outcome::MayBePublished => Tone::Good,
        _ => Tone::Neutral,
    };
    let Some((first, rest)) = decision.reasons.split_first() else { return Vec::new() };
    let lead = if decision.outcome == Outcome::Invalid { "Invalid run: " } else { "" };
    let mut blocks = vec![Block::Verdict(tone, format!("{lead}{first}"))];
    blocks.extend((!rest.is_empty()).then(|| Block::Text(rest.join(" "))));
    blocks
}

/// A cell for a figure that may be absent.
fn cell(value: Option<f64>) -> String {
    value.map_or("-".into(), firstout_results::words::number)
}
