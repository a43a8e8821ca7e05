//! Explains the loading of modules by packages and their bytes, since a compiler's stack names no file.

use std::collections::{BTreeMap, HashMap};

use super::table::{Row, Table, Tally};
use super::{Charged, CostSubject, FrameId, FrameKind, LoadedPackage};
use crate::{Arms, Text};

const MAX_PACKAGES: usize = 20;
/// About a millisecond of compiling.
const LEAST_GROWTH_BYTES: u64 = 30_000;

/// What a stage loads.
pub(super) struct Loaded<'a> {
    table: &'a Table<'a>,
    total: Bytes,
    packages: BTreeMap<String, (Text, Bytes)>,
}

/// In each run.
struct Bytes(Arms<Vec<u64>>);

impl Bytes {
    fn middle(&self) -> Arms<Option<u64>> {
        self.0.clone().map(|mut runs| {
            runs.sort_unstable();
            runs.get(runs.len() / 2).copied()
        })
    }

    /// From the control's largest run to the candidate's smallest, as a lazy import may land on either side of a
    /// stage's end.
    fn sure_growth(&self) -> u64 {
        let Arms { control, candidate } = &self.0;
        candidate.iter().min().unwrap_or(&0).saturating_sub(*control.iter().max().unwrap_or(&0))
    }
}

impl<'a> Loaded<'a> {
    pub(super) fn of(table: &'a Table<'a>) -> Self {
        let by_file = |sample: &Charged| {
            let mut bytes = HashMap::<FrameId, u64>::new();
            for (_, _, load) in sample.loads.iter().filter(|(stage, ..)| *stage == table.stage) {
                *bytes.entry(load.frame).or_default() += load.bytes;
            }
            bytes
        };
        let runs = table.runs.map(|runs| runs.iter().map(by_file).collect::<Vec<_>>());
        let mut files = BTreeMap::<String, (Text, Vec<FrameId>)>::new();
        let mut is_listed = vec![false; table.frames.len()];
        for &file in runs.control.iter().chain(&runs.candidate).flat_map(HashMap::keys) {
            if !std::mem::replace(&mut is_listed[file], true) {
                let name = table.frames[file].group();
                files.entry(name.whole().into()).or_insert((name, Vec::new())).1.push(file);
            }
        }
        let sum =
            |of: &dyn Fn(&HashMap<FrameId, u64>) -> u64| Bytes(runs.as_ref().map(|runs| runs.iter().map(of).collect()));
        let package = |(key, (name, files)): (String, (Text, Vec<FrameId>))| {
            (key, (name, sum(&|sample| files.iter().filter_map(|file| sample.get(file)).sum())))
        };
        Self { table, total: sum(&|sample| sample.values().sum()), packages: files.into_iter().map(package).collect() }
    }

    pub(super) fn has_grown(&self) -> bool {
        self.table.is_difference() && self.total.sure_growth() >= LEAST_GROWTH_BYTES
    }

    /// `rows` are the stacks that are loading.
    pub(super) fn subject(&self, rows: &[&Row<'_>], is_timed: bool) -> CostSubject {
        let times = self.times(rows);
        let is_listed = |bytes: &Bytes| !self.table.is_difference() || bytes.sure_growth() >= LEAST_GROWTH_BYTES;
        let package = |(key, (name, bytes)): (&String, &(Text, Bytes))| LoadedPackage {
            name: name.clone(),
            bytes: bytes.middle().candidate.unwrap_or(0),
            control_bytes: bytes.middle().control,
            ms: times.get(key).map(Tally::ms),
            control_ms: times.get(key).and_then(Tally::control_ms),
        };
        let mut packages: Vec<_> =
            self.packages.iter().filter(|(_, (_, bytes))| is_listed(bytes)).map(package).collect();
        let size = |it: &LoadedPackage| {
            let ms = it.ms.unwrap_or(0.0) - it.control_ms.unwrap_or(0.0);
            (ms.max(0.0), it.bytes.saturating_sub(it.control_bytes.unwrap_or(0)))
        };
        packages.sort_by(|a, b| size(b).partial_cmp(&size(a)).expect("times are numbers"));
        packages.truncate(MAX_PACKAGES);
        let Arms { control: control_bytes, candidate: bytes } = self.total.middle();
        CostSubject::Loading {
            bytes: bytes.unwrap_or(0),
            control_bytes,
            processes: self.processes(),
            is_timed,
            packages,
        }
    }

    /// The time under each package's top-level code, less that under the packages which it imports. Empty unless it
    /// accounts for most of the loading.
    fn times(&self, rows: &[&Row<'_>]) -> BTreeMap<String, Tally> {
        let frames = self.table.frames;
        let module = |row: &Row<'_>| row.stack.iter().copied().rfind(|&id| frames[id].kind == FrameKind::TopLevel);
        let keyed = rows.iter().filter_map(|row| Some((frames[module(row)?].group().whole().to_owned(), *row)));
        let times = self.table.tally_by(keyed);
        let known_ms: f64 = times.values().map(Tally::ms).sum();
        if known_ms >= 0.75 * self.table.tally(rows.iter().copied()).ms() { times } else { BTreeMap::new() }
    }

    fn processes(&self) -> usize {
        let mut bytes = HashMap::<FrameId, u64>::new();
        let loads = self.table.runs.candidate.iter().take(1).flat_map(|sample| &sample.loads);
        for (_, process, load) in loads.filter(|(stage, ..)| *stage == self.table.stage) {
            *bytes.entry(*process).or_default() += load.bytes;
        }
        let total: u64 = bytes.values().sum();
        bytes.values().filter(|&&own| 10 * own >= total).count()
    }
}
