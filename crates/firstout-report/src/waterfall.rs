//! Draws lanes on one time axis, for a terminal and for a page.

use anstyle::AnsiColor::{self, Blue, Cyan, Red, White};
use maud::{Markup, html};
use unicode_width::UnicodeWidthStr;

use crate::css::percent;
use crate::inert::inline;
use crate::terminal::{BOLD, DIM, Terminal, pad};
use firstout_results::Stage;
use firstout_results::timeline::TimelineProcess;
use firstout_results::words::{ms, number, stored_name};

const MAX_LABEL_WIDTH: usize = 36;
/// A page's bars are cut this finely where a process changes between computing and waiting.
const PAGE_CELLS: usize = 400;

pub(crate) struct Waterfall {
    pub(crate) length_ms: f64,
    /// Each with its heading.
    pub(crate) groups: Vec<(&'static str, Vec<Lane>)>,
}

pub(crate) struct Lane {
    pub(crate) label: String,
    pub(crate) depth: usize,
    pub(crate) from: f64,
    pub(crate) ms: f64,
    pub(crate) kind: Kind,
}

pub(crate) enum Kind {
    Stage(Stage),
    Request,
    Process(TimelineProcess),
    OwnPhase,
}

/// How a stretch of a lane is drawn.
#[derive(Clone, Copy, PartialEq)]
enum Fill {
    Stage(Stage),
    Computing,
    Waiting,
    OwnPhase,
}

impl Lane {
    fn fill(&self, from: f64, to: f64) -> Fill {
        match &self.kind {
            Kind::Stage(stage) => Fill::Stage(*stage),
            Kind::Request => Fill::Stage(Stage::Provider),
            Kind::OwnPhase => Fill::OwnPhase,
            Kind::Process(process) => {
                let (from, to) = (from.max(self.from), to.min(self.from + self.ms));
                let usage = process.usage(from, to);
                if usage.cpu + usage.queued > (to - from) / 2.0 { Fill::Computing } else { Fill::Waiting }
            }
        }
    }

    /// Its start, its length and, for a process, its CPU time.
    fn figures(&self) -> [String; 3] {
        let cpu = match &self.kind {
            Kind::Process(process) => number(process.usage(self.from, self.from + self.ms).cpu),
            _ => String::new(),
        };
        [number(self.from), number(self.ms), cpu]
    }
}

impl Fill {
    const LEGEND: [(Self, &str); 3] = [
        (Self::Computing, "computing, or queued for a core"),
        (Self::Waiting, "waiting"),
        (Self::OwnPhase, "the agent's own profile"),
    ];

    fn glyph_and_color(self) -> (&'static str, AnsiColor) {
        match self {
            Self::Stage(_) => ("━", Blue),
            Self::Computing => ("█", Red),
            Self::Waiting => ("░", White),
            Self::OwnPhase => ("▄", Cyan),
        }
    }

    fn class(self) -> String {
        match self {
            Self::Stage(stage) => stored_name(stage),
            Self::Computing => "computing".into(),
            Self::Waiting => "waiting".into(),
            Self::OwnPhase => "own".into(),
        }
    }
}

impl Waterfall {
    fn lanes(&self) -> impl Iterator<Item = &Lane> {
        self.groups.iter().flat_map(|(_, lanes)| lanes)
    }

    fn legend(&self) -> impl Iterator<Item = (Fill, &'static str)> {
        let has_profile = self.lanes().any(|lane| matches!(lane.kind, Kind::OwnPhase));
        Fill::LEGEND.into_iter().filter(move |&(fill, _)| fill != Fill::OwnPhase || has_profile)
    }

    /// A lane on an axis of `cells` cells, as runs of one fill: the first cell, and how many. Never less than one cell.
    #[expect(clippy::cast_possible_truncation, clippy::cast_sign_loss, reason = "cells, clamped to the axis")]
    fn runs(&self, lane: &Lane, cells: usize) -> Vec<(Fill, usize, usize)> {
        let width = self.length_ms / cells as f64;
        let first = ((lane.from / width).round() as usize).min(cells - 1);
        let end = (((lane.from + lane.ms) / width).round() as usize).clamp(first + 1, cells);
        let fill = |cell: usize| match end - first {
            1 => lane.fill(f64::NEG_INFINITY, f64::INFINITY),
            _ => lane.fill(cell as f64 * width, (cell + 1) as f64 * width),
        };
        let filled: Vec<_> = (first..end).map(|cell| (fill(cell), cell)).collect();
        filled.chunk_by(|a, b| a.0 == b.0).map(|run| (run[0].0, run[0].1, run.len())).collect()
    }

    pub(crate) fn text(&self, terminal: Terminal) -> String {
        let label = |lane: &Lane| " ".repeat((2 * lane.depth).min(MAX_LABEL_WIDTH / 2)) + &inline(&lane.label);
        let headings = self.groups.iter().map(|(heading, _)| heading.width());
        let widest =
            self.lanes().map(|lane| label(lane).width()).chain(headings).max().unwrap_or(0).min(MAX_LABEL_WIDTH);
        let cells = terminal.columns.saturating_sub(widest + 23).clamp(20, 100);
        let row = |label: &str, [start, length, cpu]: [String; 3]| {
            format!("{}{start:>7}{length:>7}{cpu:>7}  ", pad(&shortened(label, widest), widest, false))
        };
        let paint = |fill: Fill, count: usize| {
            let (glyph, color) = fill.glyph_and_color();
            terminal.paint(color.on_default(), &glyph.repeat(count))
        };
        let axis = format!("0{:>1$}", ms(self.length_ms), cells - 1);
        let mut lines =
            vec![terminal.paint(DIM, &(row("In ms", ["start", "length", "CPU"].map(String::from)) + &axis))];
        for (heading, lanes) in &self.groups {
            lines.push(terminal.paint(BOLD, heading));
            for lane in lanes {
                let runs = self.runs(lane, cells);
                let bar: String = runs.iter().map(|&(fill, _, count)| paint(fill, count)).collect();
                lines.push(row(&label(lane), lane.figures()) + &" ".repeat(runs[0].1) + &bar);
            }
        }
        lines.push(
            self.legend().map(|(fill, meaning)| format!("{} {meaning}", paint(fill, 1))).collect::<Vec<_>>().join("  "),
        );
        lines.join("\n")
    }

    pub(crate) fn html(&self) -> Markup {
        let share = |cells: usize| percent(cells as f64 / PAGE_CELLS as f64);
        html! {
            figure.waterfall {
                div.row.head {
                    span.label { "In ms" }
                    span.figure { "start" } span.figure { "length" } span.figure { "CPU" }
                    span.scale { span { "0" } span { (number(self.length_ms / 2.0)) } span { (number(self.length_ms)) } }
                }
                @for (heading, lanes) in &self.groups {
                    strong { (heading) }
                    @for lane in lanes {
                        div.row {
                            span.label style={ "padding-left:" (lane.depth.min(10)) "em" } { (inline(&lane.label)) }
                            @for figure in lane.figures() { span.figure { (figure) } }
                            svg aria-hidden="true" {
                                @for x in ["0", "50%", "100%"] { line.axis x1=(x) x2=(x) y1="-30%" y2="130%" {} }
                                @for (fill, first, count) in self.runs(lane, PAGE_CELLS) {
                                    rect class=(fill.class()) x=(share(first)) width=(share(count)) height="100%" {}
                                }
                            }
                        }
                    }
                }
                figcaption { @for (fill, meaning) in self.legend() { span { i class=(fill.class()) {} (meaning) } } }
            }
        }
    }
}

/// Cut in the middle, since the end of a label tells like-named processes apart.
fn shortened(label: &str, width: usize) -> String {
    if label.width() <= width {
        return label.into();
    }
    let tail = &label[label.ceil_char_boundary(label.len().saturating_sub(8))..];
    let ends = label.char_indices().map(|(at, _)| at);
    let end = ends.take_while(|&at| label[..at].width() + tail.width() < width).last().unwrap_or(0);
    format!("{}…{tail}", &label[..end])
}
