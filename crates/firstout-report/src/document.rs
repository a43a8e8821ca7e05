//! A report before it has a format. Every string is plain text, and may be hostile.

use crate::flame::FlameGraph;
use crate::waterfall::Waterfall;
use firstout_results::stats::Interval;
use firstout_results::{REDACTED, Stage};

pub(crate) struct Document {
    pub(crate) title: String,
    pub(crate) blocks: Vec<Block>,
    pub(crate) has_private_parts: bool,
}

pub(crate) enum Block {
    /// The answer to the reader's question.
    Verdict(Tone, String),
    Heading(String),
    Text(String),
    /// Sentences that begin with their number.
    List(Vec<String>),
    /// How to read what stands above.
    Note(String),
    Warning(String),
    Table(Table),
    /// What a process printed.
    Output {
        label: String,
        text: String,
    },
    /// To be copied as it is, so it is neither cut nor wrapped.
    Code {
        label: String,
        text: String,
    },
    Bars(Vec<Bar>),
    Waterfall(Waterfall),
    /// Only HTML draws it.
    Flame(FlameGraph),
    /// Every sample, by label. Only HTML draws it.
    Dots(Vec<(String, Vec<f64>)>),
    /// Only HTML draws it, so a table gives the same figures.
    Deltas(Vec<Delta>),
    Tree(Vec<Branch>),
    /// Folded in HTML and Markdown, and left out of the terminal.
    Details(String, Vec<Block>),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Tone {
    Neutral,
    Good,
    Bad,
}

pub(crate) struct Table {
    pub(crate) head: Vec<String>,
    pub(crate) rows: Vec<Vec<String>>,
}

pub(crate) struct Bar {
    pub(crate) label: String,
    pub(crate) total_ms: f64,
    pub(crate) stages: Vec<(Stage, f64)>,
}

pub(crate) struct Delta {
    pub(crate) label: String,
    pub(crate) median_ms: f64,
    pub(crate) interval: Option<Interval>,
    pub(crate) tone: Tone,
}

pub(crate) struct Branch {
    pub(crate) question: String,
    pub(crate) answer: String,
    pub(crate) tone: Tone,
    pub(crate) lines: Vec<String>,
}

impl Block {
    pub(crate) fn has_redaction(&self) -> bool {
        match self {
            Self::Verdict(_, text)
            | Self::Text(text)
            | Self::Note(text)
            | Self::Warning(text)
            | Self::Output { text, .. }
            | Self::Code { text, .. } => text.contains(REDACTED),
            Self::List(items) => items.iter().any(|text| text.contains(REDACTED)),
            _ => false,
        }
    }
}

impl Table {
    pub(crate) fn new(head: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> Self {
        Self { head: head.iter().map(ToString::to_string).collect(), rows: rows.into_iter().collect() }
    }

    /// Whether a column holds figures, which line up on the right.
    pub(crate) fn is_numeric(&self, column: usize) -> bool {
        let starts_as_figure =
            |cell: &String| cell.starts_with(|first: char| first.is_ascii_digit() || "+-".contains(first));
        column > 0 && self.rows.iter().filter_map(|row| row.get(column)).all(starts_as_figure)
    }
}

impl Bar {
    /// The length that fills a chart's width.
    pub(crate) fn longest(bars: &[Self]) -> f64 {
        bars.iter().map(|bar| bar.total_ms).fold(f64::MIN_POSITIVE, f64::max)
    }

    /// The stages' medians need not add up to the total's, so they are stretched until they do.
    pub(crate) fn drawn(&self) -> impl Iterator<Item = (Stage, f64)> {
        let sum: f64 = self.stages.iter().map(|(_, ms)| ms).sum();
        self.stages.iter().map(move |&(stage, ms)| (stage, ms * self.total_ms / sum.max(f64::MIN_POSITIVE)))
    }

    /// The stages that are wide enough to see in any bar.
    pub(crate) fn legend(bars: &[Self]) -> impl Iterator<Item = Stage> {
        let shows = |stage, bar: &Self| bar.drawn().any(|(own, ms)| own == stage && ms >= bar.total_ms / 500.0);
        Stage::ALL.into_iter().filter(move |&stage| bars.iter().any(|bar| shows(stage, bar)))
    }
}
