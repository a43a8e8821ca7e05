//! Reports. Each is a function of the artifact alone.
//!
//! `content` says what a report holds, as [`document::Block`]s of plain text. The three writers lay those out,
//! and are the only places where text is escaped.

mod bencher;
mod content;
mod document;
mod html;
mod markdown;
mod text;
mod trace;
mod waterfall;

pub use bencher::bencher;
pub use document::inert;
pub use text::Terminal;
pub use trace::trace;

use crate::Artifact;

pub fn text(artifact: &Artifact, terminal: Terminal) -> String {
    text::write(&content::of(artifact), terminal)
}

/// Fit for a pull request comment.
pub fn markdown(artifact: &Artifact) -> String {
    markdown::write(&content::of(artifact))
}

/// One file, with no script and no request.
pub fn html(artifact: &Artifact) -> String {
    html::write(&content::of(artifact))
}
