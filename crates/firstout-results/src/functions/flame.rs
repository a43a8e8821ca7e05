//! Merges the stacks of a stage into a call tree that is small enough to store.

use super::table::{Row, Table};
use super::{Flame, FlameNode, rounded};
use crate::Arms;

/// A branch with less than this share of its stage is left to its caller.
const LEAST_SHARE: f64 = 0.001;
/// Nor is one kept that averages half a sample.
const LEAST_MS: f64 = 0.5;
/// The share is doubled until the tree fits.
const MAX_NODES: usize = 3_000;

pub(super) fn of(table: &Table<'_>) -> Option<Flame> {
    let total = mean_ms(table, &table.rows);
    let mut least_ms = LEAST_MS.max(LEAST_SHARE * total.candidate.max(total.control));
    loop {
        let mut nodes = Vec::new();
        add_callees(table, &table.rows, 0, least_ms, &mut nodes);
        if nodes.len() <= MAX_NODES {
            return (!nodes.is_empty()).then_some(Flame { stage: table.stage, nodes });
        }
        least_ms *= 2.0;
    }
}

fn mean_ms(table: &Table<'_>, rows: &[Row<'_>]) -> Arms<f64> {
    let mean = |arm: fn(Arms<f64>) -> f64| {
        rows.iter().map(|row| arm(row.sum_ms())).sum::<f64>() / table.runs.candidate.len().max(1) as f64
    };
    Arms { control: mean(|ms| ms.control), candidate: mean(|ms| ms.candidate) }
}

/// `rows` are sorted, and share their first `depth` frames.
fn add_callees(table: &Table<'_>, rows: &[Row<'_>], depth: usize, least_ms: f64, nodes: &mut Vec<FlameNode>) {
    let branches = rows.chunk_by(|a, b| a.stack.get(depth) == b.stack.get(depth));
    let mut branches: Vec<_> =
        branches.filter_map(|rows| Some((*rows[0].stack.get(depth)?, mean_ms(table, rows), rows))).collect();
    branches.retain(|(_, ms, _)| ms.candidate.max(ms.control) >= least_ms);
    branches.sort_by(|a, b| b.1.candidate.total_cmp(&a.1.candidate));
    for (frame, ms, rows) in branches {
        let control_ms = table.is_difference().then(|| rounded(ms.control));
        nodes.push(FlameNode { depth, frame, ms: rounded(ms.candidate), control_ms });
        add_callees(table, rows, depth + 1, least_ms, nodes);
    }
}
