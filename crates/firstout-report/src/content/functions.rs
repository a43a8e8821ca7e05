//! The costs that sampled stacks have named, in sentences, and their flame graphs.

use firstout_results::functions::{
    CostSubject, Frame, FrameId, FrameKind, Functions, LoadedPackage, MIN_RUNS, NamedCost,
};
use firstout_results::words::{count, ms};
use firstout_results::{Stage, Text};

use super::Reader;
use crate::document::{Block, Table};
use crate::flame::{FlameGraph, FlameRow, name_of};

/// So many fit the first 20 lines of a terminal.
const MAX_SENTENCES: usize = 5;
const MAX_PACKAGES: usize = 4;
/// A stage with less than this share of the wait gets no flame graph.
const FLAME_SHARE: f64 = 0.005;

#[derive(Clone, Copy)]
pub(super) struct Named<'a> {
    pub(super) functions: &'a Functions,
    pub(super) reader: Reader<'a>,
}

pub(super) fn when(stage: Stage) -> &'static str {
    match stage {
        Stage::Start => "during start-up",
        Stage::Session => "while the session was created",
        Stage::Dwell => "before the prompt was sent",
        Stage::Request | Stage::Answer => "between the prompt and the request to the model",
        Stage::Provider | Stage::Delivery => "while the answer was passed on",
    }
}

impl Named<'_> {
    /// Whether any profiler has seen inside a process.
    pub(super) fn goes_below_processes(self) -> bool {
        let is_inside = |frame: &Frame| !matches!(frame.kind, FrameKind::Process | FrameKind::Activity);
        !self.functions.costs.is_empty() && self.functions.frames.iter().any(is_inside)
    }

    /// The answer for one target.
    pub(super) fn largest(self, wait_ms: f64) -> Vec<Block> {
        self.numbered(|cost| format!("{} ({:.0}%)", ms(cost.ms), 100.0 * cost.ms / wait_ms))
    }

    /// The answer for two.
    pub(super) fn grown(self) -> Vec<Block> {
        if self.functions.runs < MIN_RUNS {
            return Vec::new();
        } else if self.functions.costs.is_empty() {
            return vec![Block::Text("No function, package or process is slower by more than noise explains.".into())];
        }
        self.numbered(|cost| match cost.subject {
            CostSubject::Loading { is_timed: false, .. } => "More code, though its time is within noise,".into(),
            _ => format!("+{}", ms(cost.growth_ms())),
        })
    }

    fn numbered(self, amount: impl Fn(&NamedCost) -> String) -> Vec<Block> {
        let costs = &self.functions.costs;
        let mut shown: Vec<_> = costs.iter().take(MAX_SENTENCES).collect();
        // Bytes are exact, so their growth is worth a sentence however noisy its time is.
        let has_grown = |cost: &&NamedCost| matches!(&cost.subject, CostSubject::Loading { control_bytes: Some(_), packages, .. } if !packages.is_empty());
        if let Some(loading) = costs.iter().find(has_grown).filter(|loading| !shown.contains(loading)) {
            shown[MAX_SENTENCES - 1] = loading;
        }
        let sentence = |(rank, cost)| format!("{rank}. {} {}: {}", amount(cost), when(cost.stage), self.describe(cost));
        vec![Block::List((1..).zip(shown).map(sentence).collect())]
    }

    /// What limits the answer.
    pub(super) fn caveats(self) -> Vec<Block> {
        let failure = self.functions.failure.iter().map(|failure| {
            let (rounds, cause) = (count(self.functions.runs, "round"), self.read(&failure.message));
            Block::Warning(format!("The profiled starts ended after {rounds}, with {}: {cause}.", failure.code))
        });
        let unsampled = self.functions.unsampled.chunk_by(|a, b| a.reason == b.reason).map(|alike| {
            let names: Vec<_> = alike.iter().map(|it| self.read(&it.process)).collect();
            Block::Note(format!(
                "Not seen below the process: {}, since {}.",
                names.join(", "),
                self.read(&alike[0].reason)
            ))
        });
        failure.chain(unsampled).collect()
    }

    /// The flame graphs, and the tables of what the sentences leave out.
    pub(super) fn evidence(self) -> Vec<Block> {
        let mut blocks = Vec::new();
        for flame in &self.functions.flames {
            let row = |node: &firstout_results::functions::FlameNode| {
                let frame = self.frame(node.frame)?;
                let (name, place) = (self.name(node.frame), self.place(frame));
                Some(FlameRow { node: *node, name, place, kind: frame.kind, is_dependency: frame.is_dependency })
            };
            let graph = FlameGraph { stage: flame.stage, rows: flame.nodes.iter().filter_map(row).collect() };
            if graph.total_ms() >= FLAME_SHARE * self.functions.profiled_wait_ms {
                blocks.push(Block::Flame(graph));
            }
        }
        let costs = &self.functions.costs;
        let figures = |control: Option<String>, own: String| control.into_iter().chain([own]);
        let head = |first: &[&'static str], one: &'static str, two: [&'static str; 2]| {
            [first, if costs.iter().any(|cost| cost.control_ms.is_some()) { &two } else { std::slice::from_ref(&one) }]
                .concat()
        };
        if costs.len() > MAX_SENTENCES {
            let row = |cost: &NamedCost| {
                let words = [self.describe(cost), cost.stage.label().into()];
                words.into_iter().chain(figures(cost.control_ms.map(ms), ms(cost.ms))).collect()
            };
            let table = Table::new(&head(&["Cost", "stage"], "time", ["control", "candidate"]), costs.iter().map(row));
            blocks.push(Block::Details("Every named cost".into(), vec![Block::Table(table)]));
        }
        let mut rows = Vec::new();
        for cost in costs {
            let CostSubject::Loading { packages, .. } = &cost.subject else { continue };
            rows.extend(packages.iter().map(|it| {
                let words = [self.read(&it.name), cost.stage.label().into()];
                words.into_iter().chain(figures(it.control_bytes.map(size), size(it.bytes))).collect()
            }));
        }
        if !rows.is_empty() {
            let table = Table::new(&head(&["Package", "stage"], "source", ["control", "candidate"]), rows);
            blocks.push(Block::Details("Code loaded".into(), vec![Block::Table(table)]));
        }
        blocks
    }

    fn describe(self, cost: &NamedCost) -> String {
        let change = match cost.control_ms {
            None => String::new(),
            Some(0.0) => ", up from nothing".into(),
            Some(before) => format!(", up from {}", ms(before)),
        };
        match &cost.subject {
            CostSubject::Function { frame, callers, inside } => {
                let place = self.frame(*frame).map(|frame| self.place(frame)).unwrap_or_default();
                let inside = inside.map(|id| format!(", mostly {}", self.inside(id))).unwrap_or_default();
                let callers: Vec<_> = callers.iter().map(|&id| self.name(id)).collect();
                let callers =
                    if callers.is_empty() { String::new() } else { format!(" Called by {}.", callers.join(", from ")) };
                format!("{} ({place}){change}{inside}.{callers}", self.name(*frame))
            }
            CostSubject::Loading { bytes, control_bytes, processes, packages, .. } => {
                let amount = match control_bytes {
                    _ if *bytes == 0 => "modules".into(),
                    Some(before) if !packages.is_empty() => {
                        format!("{} more code ({} in all)", size(bytes.saturating_sub(*before)), size(*bytes))
                    }
                    _ => format!("{} of code", size(*bytes)),
                };
                let shared = if *processes > 1 { format!(" in {processes} processes") } else { String::new() };
                let list: Vec<_> = packages.iter().take(MAX_PACKAGES).map(|it| self.package(it)).collect();
                let list = if list.is_empty() { change } else { format!(": {}", list.join(", ")) };
                format!("loading {amount}{shared}{list}.")
            }
            CostSubject::Process { frame, part } => {
                let part = match part.and_then(|id| self.frame(id)) {
                    Some(part) if part.kind == FrameKind::Library => format!("in {}", self.read(&part.name)),
                    Some(part) => self.read(&part.name),
                    None => "in many small functions".into(),
                };
                format!("{}, {part}{change}.", self.name(*frame))
            }
        }
    }

    fn package(self, package: &LoadedPackage) -> String {
        let sign = if package.control_bytes.is_some() { "+" } else { "" };
        let bytes = size(package.bytes.saturating_sub(package.control_bytes.unwrap_or(0)));
        let time = package.ms.map(|own| own - package.control_ms.unwrap_or(0.0)).filter(|time| *time >= 1.0);
        let name = self.read(&package.name);
        time.map_or(format!("{name} {sign}{bytes}"), |time| format!("{name} {sign}{} ({sign}{bytes})", ms(time)))
    }

    fn inside(self, id: FrameId) -> String {
        match self.frame(id) {
            Some(Frame { kind: FrameKind::Process, name, .. }) => format!("waiting for {}", self.read(name)),
            Some(Frame { package: Some(package), .. }) => format!("in {}", self.read(package)),
            _ => format!("in {}", self.name(id)),
        }
    }

    /// `None` in a damaged result.
    fn frame(&self, id: FrameId) -> Option<&Frame> {
        self.functions.frames.get(id)
    }

    fn name(self, id: FrameId) -> String {
        self.frame(id).map(|frame| name_of(frame, self.read(&frame.name))).unwrap_or_default()
    }

    fn place(self, frame: &Frame) -> String {
        frame.file.iter().chain(&frame.package).map(|text| self.read(text)).collect::<Vec<_>>().join(" in ")
    }

    fn read(self, text: &Text) -> String {
        self.reader.excerpt(text)
    }
}

fn size(bytes: u64) -> String {
    match bytes {
        ..999_500 => format!("{} kB", (bytes + 500) / 1000),
        _ => format!("{:.1} MB", bytes as f64 / 1e6),
    }
}
