//! Draws the call tree of a stage, with callers above what they call. Only HTML has room for it.

use firstout_results::Stage;
use firstout_results::functions::{FlameNode, Frame, FrameKind};
use firstout_results::words::{ms, signed};
use maud::{Markup, html};

use crate::css::percent;
use crate::inert::inline;

/// About two pixels.
const LEAST_SHARE: f64 = 0.002;
/// A narrower box has no room for a letter.
const LABEL_SHARE: f64 = 0.02;
/// A smaller change, or one below this share of the frame's time, is drawn as none.
const LEAST_CHANGE_MS: f64 = 3.0;
const LEAST_CHANGE: f64 = 0.15;

const KINDS: [(&str, &str); 5] = [
    ("in-process", "process"),
    ("in-agent", "the agent's own code"),
    ("in-dependency", "dependency or library"),
    ("in-loader", "loading modules"),
    ("in-runtime", "runtime, or no function"),
];
const CHANGES: [(&str, &str); 4] = [
    ("much-more", "new, or twice the time"),
    ("more", "more time"),
    ("in-runtime", "about equal"),
    ("less", "less time"),
];

pub(crate) struct FlameGraph {
    pub(crate) stage: Stage,
    /// Each is followed by what it calls.
    pub(crate) rows: Vec<FlameRow>,
}

pub(crate) struct FlameRow {
    pub(crate) node: FlameNode,
    pub(crate) name: String,
    pub(crate) place: String,
    pub(crate) kind: FrameKind,
    pub(crate) is_dependency: bool,
}

/// `name` is the frame's own, as its reader may see it.
pub(crate) fn name_of(frame: &Frame, name: String) -> String {
    match frame.kind {
        FrameKind::TopLevel => "top-level code".into(),
        _ if name.is_empty() => "an anonymous function".into(),
        _ => name,
    }
}

impl FlameRow {
    fn class(&self) -> &'static str {
        let Some(before) = self.node.control_ms else {
            return match self.kind {
                FrameKind::Process => "in-process",
                FrameKind::Function if !self.is_dependency => "in-agent",
                FrameKind::Function | FrameKind::Library => "in-dependency",
                FrameKind::Loader | FrameKind::TopLevel => "in-loader",
                FrameKind::Runtime | FrameKind::Activity => "in-runtime",
            };
        };
        match self.node.ms - before {
            change if change.abs() < LEAST_CHANGE_MS.max(LEAST_CHANGE * before) => "in-runtime",
            change if change >= before => "much-more",
            change if change > 0.0 => "more",
            _ => "less",
        }
    }

    fn label(&self) -> &str {
        if self.kind == FrameKind::TopLevel { &self.place } else { &self.name }
    }

    fn title(&self) -> String {
        let place = if self.place.is_empty() { String::new() } else { format!(" ({})", self.place) };
        let change =
            self.node.control_ms.map(|before| format!(", {} ms on the control", signed(self.node.ms - before)));
        inline(&format!("{}{place}: {}{}", self.name, ms(self.node.ms), change.unwrap_or_default()))
    }
}

impl FlameGraph {
    pub(crate) fn total_ms(&self) -> f64 {
        self.rows.iter().filter(|row| row.node.depth == 0).map(|row| row.node.ms).sum()
    }

    /// The rows that are wide enough to see, each with where it begins.
    fn placed(&self) -> Vec<(f64, &FlameRow)> {
        // Where the next box begins, at each depth down to that of the last one.
        let mut next = vec![0.0];
        let least_ms = LEAST_SHARE * self.total_ms();
        let placed = self.rows.iter().filter_map(|row| {
            let node = row.node;
            next.truncate(node.depth.saturating_add(1));
            let from = *next.get(node.depth)?;
            next[node.depth] += node.ms;
            next.push(from);
            (node.ms >= least_ms).then_some((from, row))
        });
        placed.collect()
    }

    pub(crate) fn html(&self) -> Markup {
        let (placed, total_ms) = (self.placed(), self.total_ms().max(f64::MIN_POSITIVE));
        let depth = placed.iter().map(|(_, row)| row.node.depth + 1).max().unwrap_or(0);
        let is_difference = self.rows.iter().any(|row| row.node.control_ms.is_some());
        html! {
            h2 { @if is_difference { "Differential flame graph: " } @else { "Flame graph: " } (self.stage.label()) }
            figure.flame {
                div.scroll tabindex="0" {
                    div.frames style={ "--depth:" (depth) } {
                        @for (from, row) in placed {
                            @let share = row.node.ms / total_ms;
                            span class=(row.class()) title=(row.title())
                                style={ "left:" (percent(from / total_ms)) ";width:" (percent(share)) ";--depth:" (row.node.depth) } {
                                @if share >= LABEL_SHARE { (inline(row.label())) }
                            }
                        }
                    }
                }
                figcaption {
                    @for (class, meaning) in if is_difference { &CHANGES[..] } else { &KINDS[..] } { span { i class=(class) {} (meaning) } }
                    br;
                    "The width is " (ms(total_ms)) @if is_difference { " of the candidate's. Colours are not tested against noise" }
                    ". Point at a box for its file and time."
                }
            }
        }
    }
}
