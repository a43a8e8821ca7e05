//! Reports. Each is a function of the artifact alone.
//!
//! `content` says what a report holds, as [`document::Block`]s of plain text. The three writers lay those out,
//! and are the only places where text is escaped.

mod bencher;
mod content;
mod css;
mod document;
mod flame;
mod html;
mod inert;
mod markdown;
mod reader;
mod speedscope;
mod terminal;
mod text;
mod trace;
mod waterfall;

pub use bencher::bencher;
pub use inert::inert;
pub use reader::Audience;
pub use speedscope::speedscope;
pub use terminal::Terminal;
pub use trace::trace;

use firstout_results::Artifact;

/// The file beside a result that holds what its shared reports leave out.
pub const OWNERS_LOG: &str = "diagnostics.log";

pub fn text(artifact: &Artifact, terminal: Terminal, audience: Audience) -> String {
    text::write(&content::of(artifact, audience), terminal)
}

/// The owner's report with all of a target's output. `None` if it would show no more than the shared reports.
pub fn owners_log(artifact: &Artifact) -> Option<String> {
    let document = content::of(artifact, Audience::Owner);
    let heading = "This file may hold secrets. Do not share it.\n\n";
    document.has_private_parts.then(|| heading.to_owned() + &text::write_in_full(&document))
}

/// Fit for a pull request comment.
pub fn markdown(artifact: &Artifact) -> String {
    markdown::write(&content::of(artifact, Audience::Anyone))
}

/// One file, with no script and no request.
pub fn html(artifact: &Artifact) -> String {
    html::write(&content::of(artifact, Audience::Anyone))
}
