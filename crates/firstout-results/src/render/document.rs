//! A report before it has a format. Every string is plain text, and may be hostile.

use super::waterfall::Waterfall;
use crate::stats::Interval;
use crate::{REDACTED, Stage};

pub(super) struct Document {
    pub(super) title: String,
    pub(super) blocks: Vec<Block>,
    pub(super) has_private_parts: bool,
}

pub(super) enum Block {
    /// The answer to the reader's question.
    Verdict(Tone, String),
    Heading(String),
    Text(String),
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
    /// Every sample, by label. Only HTML draws it.
    Dots(Vec<(String, Vec<f64>)>),
    /// Only HTML draws it, so a table gives the same figures.
    Deltas(Vec<Delta>),
    Tree(Vec<Branch>),
    /// Folded in HTML and Markdown, and left out of the terminal.
    Details(String, Vec<Block>),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Tone {
    Neutral,
    Good,
    Bad,
}

pub(super) struct Table {
    pub(super) head: Vec<String>,
    pub(super) rows: Vec<Vec<String>>,
}

pub(super) struct Bar {
    pub(super) label: String,
    pub(super) total_ms: f64,
    pub(super) stages: Vec<(Stage, f64)>,
}

pub(super) struct Delta {
    pub(super) label: String,
    pub(super) median_ms: f64,
    pub(super) interval: Option<Interval>,
    pub(super) tone: Tone,
}

pub(super) struct Branch {
    pub(super) question: String,
    pub(super) answer: String,
    pub(super) tone: Tone,
    pub(super) lines: Vec<String>,
}

impl Block {
    pub(super) fn has_redaction(&self) -> bool {
        match self {
            Self::Verdict(_, text)
            | Self::Text(text)
            | Self::Note(text)
            | Self::Warning(text)
            | Self::Output { text, .. }
            | Self::Code { text, .. } => text.contains(REDACTED),
            _ => false,
        }
    }
}

impl Table {
    pub(super) fn new(head: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> Self {
        Self { head: head.iter().map(ToString::to_string).collect(), rows: rows.into_iter().collect() }
    }

    /// Whether a column holds figures, which line up on the right.
    pub(super) fn is_numeric(&self, column: usize) -> bool {
        let starts_as_figure =
            |cell: &String| cell.starts_with(|first: char| first.is_ascii_digit() || "+-".contains(first));
        column > 0 && self.rows.iter().filter_map(|row| row.get(column)).all(starts_as_figure)
    }
}

impl Bar {
    /// The length that fills a chart's width.
    pub(super) fn longest(bars: &[Self]) -> f64 {
        bars.iter().map(|bar| bar.total_ms).fold(f64::MIN_POSITIVE, f64::max)
    }

    /// The stages' medians need not add up to the total's, so they are stretched until they do.
    pub(super) fn drawn(&self) -> impl Iterator<Item = (Stage, f64)> {
        let sum: f64 = self.stages.iter().map(|(_, ms)| ms).sum();
        self.stages.iter().map(move |&(stage, ms)| (stage, ms * self.total_ms / sum.max(f64::MIN_POSITIVE)))
    }

    /// The stages that are wide enough to see in any bar.
    pub(super) fn legend(bars: &[Self]) -> impl Iterator<Item = Stage> {
        let shows = |stage, bar: &Self| bar.drawn().any(|(own, ms)| own == stage && ms >= bar.total_ms / 500.0);
        Stage::ALL.into_iter().filter(move |&stage| bars.iter().any(|bar| shows(stage, bar)))
    }
}

/// `text` with control and direction characters spelled out, so that it cannot steer a terminal. Line feeds stay.
pub fn inert(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for letter in text.replace("\r\n", "\n").chars() {
        match letter {
            '\n' => safe.push(letter),
            '\t' => safe.push(' '),
            _ if letter.is_control() || matches!(letter, '\u{2028}'..='\u{202E}' | '\u{2066}'..='\u{2069}') => {
                safe.extend(letter.escape_default());
            }
            _ => safe.push(letter),
        }
    }
    safe
}

/// As [`inert`], on one line.
pub(super) fn inline(text: &str) -> String {
    inert(text).replace('\n', "\\n")
}
