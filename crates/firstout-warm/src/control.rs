//! `warm status` and `warm stop`.

use std::io;
use std::path::PathBuf;
use std::time::Duration;

use crate::folder::StateFolder;
use crate::ledger::Ledger;
use crate::wire::{self, Question};
use crate::{LaunchRecord, Reason, SpareReport};

/// Covers a keeper's three grace periods.
const STOP_PATIENCE: Duration = Duration::from_secs(15);

#[derive(Debug)]
pub struct Status {
    pub folder: PathBuf,
    /// Oldest first.
    pub spares: Vec<SpareReport>,
    pub hits: u64,
    pub misses: u64,
    /// The latest launches, oldest first.
    pub launches: Vec<LaunchRecord>,
}

pub fn status() -> io::Result<Status> {
    let folder = StateFolder::open()?;
    let describe = |name: &String| {
        let spare = folder.connect(name)?;
        wire::send(&spare, &Question::Describe)?;
        wire::receive(&spare)
    };
    let spares = folder.sockets()?.iter().flat_map(describe).collect();
    Ledger::update(&folder, |ledger| Status {
        folder: StateFolder::path(),
        spares,
        hits: ledger.hits,
        misses: ledger.misses,
        launches: ledger.launches.iter().cloned().collect(),
    })
}

/// Ends every spare, and returns their number once their trees are gone.
/// Agents in use run on, but leave no spare.
pub fn stop() -> io::Result<usize> {
    let folder = StateFolder::open()?;
    Ledger::update(&folder, |ledger| ledger.stops += 1)?;
    let ask = |name: &String| {
        let spare = folder.connect(name)?;
        wire::set_patience(&spare, STOP_PATIENCE)?;
        wire::send(&spare, &Question::End(Reason::Stopped)).map(|()| spare)
    };
    let asked: Vec<_> = folder.sockets()?.iter().flat_map(ask).collect();
    for mut spare in &asked {
        if io::copy(&mut spare, &mut io::sink()).is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock) {
            return Err(io::Error::other("a spare has not ended yet"));
        }
    }
    folder.wait_for_ending_trees(STOP_PATIENCE)?;
    Ok(asked.len())
}
