//! `warm status`, `warm files` and `warm stop`.

use std::io;
use std::path::PathBuf;
use std::time::Duration;

use firstout_process::wire;

use crate::fingerprint::Fingerprint;
use crate::folder::{LaunchKey, StateFolder};
use crate::launch_log::LaunchLog;
use crate::messages::{Question, set_patience};
use crate::{Advice, LaunchRecord, Reason, Request, SpareReport};

/// Covers the end of a spare's session, its last writes, and its keeper's three grace periods.
const STOP_PATIENCE: Duration = Duration::from_secs(30);

#[derive(Debug)]
pub struct Status {
    pub folder: PathBuf,
    /// Oldest first.
    pub spares: Vec<SpareReport>,
    pub hits: u64,
    pub misses: u64,
    /// In the wait for the first answer, over all hits.
    pub saved: Duration,
    pub advice: Option<Advice>,
    /// The latest launches, oldest first.
    pub launches: Vec<LaunchRecord>,
}

pub fn status() -> io::Result<Status> {
    let folder = StateFolder::open()?;
    let spares = folder.sockets()?.iter().flat_map(|name| folder.ask(name, &Question::Describe)).collect();
    LaunchLog::update(&folder, |log| Status {
        folder: StateFolder::path(),
        spares,
        hits: log.hits,
        misses: log.misses,
        saved: log.saved,
        advice: Advice::of(log.launches.make_contiguous()),
        launches: log.launches.iter().cloned().collect(),
    })
}

/// The paths that the latest spare of this command in this directory depends on. `None` if no such spare waits.
pub fn traced_paths(request: &Request) -> io::Result<Option<Vec<String>>> {
    let (folder, place) = (StateFolder::open()?, LaunchKey::of(request, &Fingerprint::default())?.place_prefix());
    let latest = folder.sockets()?.into_iter().rfind(|name| name.starts_with(&place));
    latest.map(|name| folder.ask(&name, &Question::ListPaths)).transpose()
}

/// The paths that a spare of this command depends on before it has run.
pub fn given_paths(request: &Request) -> Result<Vec<String>, Reason> {
    crate::plan::Plan::make(request)?;
    Ok(crate::spare::watch_for(request)?.paths())
}

/// Ends every spare, and returns their number once their trees are gone.
/// Agents in use run on, but leave no spare.
pub fn stop() -> io::Result<usize> {
    let folder = StateFolder::open()?;
    LaunchLog::update(&folder, |log| log.stops += 1)?;
    let ask = |name: &String| {
        let spare = folder.connect(name)?;
        set_patience(&spare, STOP_PATIENCE)?;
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
