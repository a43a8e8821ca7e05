//! Names the costs of a stage: functions first, then the loading of modules, then what is left of each process.
//!
//! The largest inclusive time is that of `main`, and the largest self time is deep in a library. So the search starts
//! from the largest function and follows its calls for as long as one holds half of it, or is large in itself. That
//! function's stacks are taken out, and the search starts again.

use std::collections::BTreeMap;

use super::loading::Loaded;
use super::table::{Row, Table, Tally};
use super::{CostSubject, Frame, FrameId, FrameKind, NamedCost};

const MAX_FUNCTIONS: usize = 8;
const MAX_CALLERS: usize = 2;
/// No smaller cost of one target is named, as a share of its wait.
const LEAST_SHARE: f64 = 0.01;
const LEAST_GROWTH_MS: f64 = 5.0;
/// A function of the agent's with so many times the least that is named is a cost of its own, whatever calls it.
const LARGE: f64 = 4.0;
/// Functions this close to the largest are taken to be on its stack, with noise between them.
const NEARLY_ALL: f64 = 0.75;

/// A stack that no cost has taken yet.
struct Open<'a> {
    row: &'a Row<'a>,
    /// The functions on it that may be named, outermost first, each once.
    names: Vec<FrameId>,
    is_loading: bool,
}

struct Candidate {
    frame: FrameId,
    tally: Tally,
    /// Its mean place on its stacks.
    depth: f64,
}

struct Search<'a> {
    table: &'a Table<'a>,
    open: Vec<Open<'a>>,
    least_ms: f64,
    is_added: &'a dyn Fn(&Frame) -> bool,
    /// The time of each innermost frame, whatever called it.
    leaves: BTreeMap<FrameId, Tally>,
}

pub(super) fn costs(table: &Table<'_>, wait_ms: f64, is_added: &dyn Fn(&Frame) -> bool) -> Vec<NamedCost> {
    let loaded = Loaded::of(table);
    let mut search = Search::new(table, wait_ms, table.is_difference() && !loaded.has_grown(), is_added);
    let mut costs: Vec<_> = std::iter::from_fn(|| search.take_function()).take(MAX_FUNCTIONS).collect();
    let (loading, rest): (Vec<_>, Vec<_>) = search.open.iter().partition(|open| open.is_loading);

    let loading: Vec<_> = loading.into_iter().map(|open| open.row).collect();
    let tally = table.tally(loading.iter().copied());
    let is_timed = tally.is_notable(search.least_ms);
    if is_timed || loaded.has_grown() {
        costs.push(search.cost(&tally, loaded.subject(&loading, is_timed)));
    }
    let parts = table.tally_by(rest.into_iter().map(|open| (search.part_of_process(open.row), open.row)));
    for ((frame, part), tally) in parts.into_iter().filter(|(_, tally)| tally.is_notable(search.least_ms)) {
        costs.push(search.cost(&tally, CostSubject::Process { frame, part }));
    }
    costs
}

impl<'a> Search<'a> {
    /// Where the same code is loaded and has become slower, `names_any` looks for the cause in dependencies too.
    /// Otherwise their share of loading is told by package.
    fn new(table: &'a Table<'a>, wait_ms: f64, names_any: bool, is_added: &'a dyn Fn(&Frame) -> bool) -> Self {
        let frames = table.frames;
        let open = |row: &'a Row<'a>| {
            let (stack, is_loading) = table.after_loading(row);
            let mut names = Vec::new();
            for &id in stack {
                let is_nameable = match frames[id].kind {
                    FrameKind::Function => names_any || !(is_loading && frames[id].is_dependency),
                    FrameKind::TopLevel => names_any || !(table.is_difference() || frames[id].is_dependency),
                    _ => false,
                };
                if is_nameable && !names.contains(&id) {
                    names.push(id);
                }
            }
            // An author can change the call, and seldom the dependency.
            if !table.is_difference() && names.iter().any(|&id| !frames[id].is_dependency) {
                names.retain(|&id| !frames[id].is_dependency);
            }
            Open { row, names, is_loading }
        };
        Self {
            table,
            open: table.rows.iter().map(open).collect(),
            least_ms: if table.is_difference() { LEAST_GROWTH_MS } else { LEAST_SHARE * wait_ms },
            is_added,
            leaves: table.tally_by(table.rows.iter().map(|row| (leaf(row), row))),
        }
    }

    fn cost(&self, tally: &Tally, subject: CostSubject) -> NamedCost {
        NamedCost { stage: self.table.stage, ms: tally.ms(), control_ms: tally.control_ms(), subject }
    }

    fn take_function(&mut self) -> Option<NamedCost> {
        let frames = self.table.frames;
        let all = self.candidates(None);
        let largest_ms = all.iter().map(|it| it.tally.growth_ms()).fold(0.0, f64::max);
        let mut path = vec![outermost(all.into_iter().filter(|it| it.tally.growth_ms() >= NEARLY_ALL * largest_ms))?];
        while let Some(callee) = self.main_callee(&path) {
            path.push(callee);
        }
        // A callback is better known by the function around it.
        while let [.., caller, callee] = &path[..]
            && frames[callee.frame].name.whole().is_empty()
            && frames[callee.frame].file == frames[caller.frame].file
        {
            path.pop();
        }
        let frame = path.pop()?.frame;
        let rows: Vec<_> = self.open.extract_if(.., |open| open.names.contains(&frame)).map(|open| open.row).collect();
        let tally = self.table.tally(rows.iter().copied());
        let inside = self.inside(frame, &rows, tally.growth_ms());
        Some(self.cost(&tally, CostSubject::Function { frame, callers: self.callers(frame, &rows), inside }))
    }

    fn main_callee(&self, path: &[Candidate]) -> Option<Candidate> {
        let caller = path.last()?;
        // A new call is the news, and not the code that ran before or the insides of the library that it enters.
        let is_news = |callee: &Candidate| {
            let frame = &self.table.frames[callee.frame];
            let anywhere = self.open.iter().filter(|open| open.names.contains(&callee.frame)).map(|open| open.row);
            self.table.tally(anywhere).is_new() && (!frame.is_dependency || (self.is_added)(frame))
        };
        let is_main = |callee: &Candidate| {
            let ms = callee.tally.growth_ms();
            let is_large = ms >= LARGE * self.least_ms && !self.table.frames[callee.frame].is_dependency;
            (is_large || 2.0 * ms >= caller.tally.growth_ms())
                && path.iter().all(|earlier| earlier.frame != callee.frame)
                && (!caller.tally.is_new() || is_news(callee))
        };
        outermost(self.candidates(Some(caller.frame)).into_iter().filter(is_main))
    }

    /// The notable functions: all, or those called by `caller` with their time under it.
    fn candidates(&self, caller: Option<FrameId>) -> Vec<Candidate> {
        let mut sums: Vec<Option<(Tally, f64, f64)>> = vec![None; self.table.frames.len()];
        for open in &self.open {
            let first =
                caller.map_or(Some(0), |caller| open.names.iter().position(|&id| id == caller).map(|at| at + 1));
            let Some(first) = first else { continue };
            let weight = open.row.sum_ms().candidate;
            for (depth, &id) in open.names.iter().enumerate().skip(first) {
                let (tally, depths, weights) = sums[id].get_or_insert_with(|| (self.table.tally([]), 0.0, 0.0));
                tally.add(open.row);
                (*depths, *weights) = (*depths + depth as f64 * weight, *weights + weight);
            }
        }
        let found = sums.into_iter().enumerate().filter_map(|(frame, sum)| {
            sum.map(|(tally, depths, weights)| Candidate { frame, tally, depth: depths / weights })
        });
        found.filter(|it| it.tally.is_notable(self.least_ms) && !self.is_renamed(it)).collect()
    }

    /// Whether a function that seems new only calls what something else called before.
    fn is_renamed(&self, function: &Candidate) -> bool {
        if !function.tally.is_new() {
            return false;
        }
        let rows = self.open.iter().filter(|open| open.names.contains(&function.frame));
        let own = self.table.tally_by(rows.map(|open| (leaf(open.row), open.row)));
        let old_ms =
            own.iter().map(|(leaf, tally)| tally.ms() - tally.ms().min(self.leaves[leaf].growth_ms().max(0.0)));
        2.0 * old_ms.sum::<f64>() > own.values().map(Tally::ms).sum()
    }

    fn callers(&self, function: FrameId, rows: &[&Row<'_>]) -> Vec<FrameId> {
        let frames = self.table.frames;
        let callers = |row: &Row<'_>| -> Vec<_> {
            let stack = self.table.after_loading(row).0;
            let before = stack[..stack.iter().position(|&id| id == function).unwrap_or(0)].iter().rev().copied();
            let is_named =
                |&id: &FrameId| frames[id].kind == FrameKind::Function && !frames[id].name.whole().is_empty();
            let is_telling = |&id: &FrameId| frames[function].is_dependency || !frames[id].is_dependency;
            before.filter(is_named).filter(is_telling).take(MAX_CALLERS).collect()
        };
        largest(self.table.tally_by(rows.iter().map(|row| (callers(row), *row)))).unwrap_or_default()
    }

    fn inside(&self, function: FrameId, rows: &[&Row<'_>], growth_ms: f64) -> Option<FrameId> {
        let frames = self.table.frames;
        let call = |row: &Row<'_>| {
            let called = || row.stack.iter().copied().skip_while(|&id| id != function);
            let is_outside = |&id: &FrameId| {
                frames[id].kind == FrameKind::Runtime
                    || (frames[id].is_dependency && frames[id].package != frames[function].package)
            };
            called().find(|&id| frames[id].kind == FrameKind::Process).or_else(|| called().find(is_outside))
        };
        // The calls into one package count together.
        let place = |id: FrameId| frames[id].package.as_ref().unwrap_or(&frames[id].name).whole();
        let calls: Vec<_> = rows.iter().filter_map(|row| Some((call(row)?, *row))).collect();
        let mut places = self.table.tally_by(calls.iter().map(|&(id, row)| (place(id), row)));
        places.retain(|_, tally| 2.0 * tally.growth_ms() >= growth_ms);
        let main = largest(places)?;
        calls.iter().map(|&(id, _)| id).find(|&id| place(id) == main)
    }

    /// The innermost process, and the library or activity in it.
    fn part_of_process(&self, row: &Row<'_>) -> (FrameId, Option<FrameId>) {
        let kind = |id: FrameId| self.table.frames[id].kind;
        let process = row.stack.iter().copied().rfind(|&id| kind(id) == FrameKind::Process);
        let part = Some(leaf(row)).filter(|&id| matches!(kind(id), FrameKind::Library | FrameKind::Activity));
        (process.unwrap_or(row.stack[0]), part)
    }
}

fn leaf(row: &Row<'_>) -> FrameId {
    row.stack[row.stack.len() - 1]
}

fn outermost(candidates: impl Iterator<Item = Candidate>) -> Option<Candidate> {
    candidates.min_by(|a, b| a.depth.total_cmp(&b.depth))
}

fn largest<Key>(tallies: BTreeMap<Key, Tally>) -> Option<Key> {
    tallies.into_iter().max_by(|a, b| a.1.growth_ms().total_cmp(&b.1.growth_ms())).map(|(key, _)| key)
}
