//! Follows the watched files for the whole life of a spare.
//!
//! Comparing them only at the claim is not enough. By content, an edit that was undone after the agent had read
//! it would pass. By time stamp, an agent that rewrites its own configuration would never pass. So each write is
//! checked as it happens: one that leaves the content as it was renews the stamp, and any other ends the spare.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ffi::OsString;
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use firstout_process::{Change, ChangeKind, FolderChanges, FolderId};
use walkdir::WalkDir;

use super::list::{Code, WatchList};
use super::mentions::is_output;
use super::state::{Identity, State, content_digest, counts};
use crate::Reason;

pub(super) const ENTRY_LIMIT: usize = 50_000;
const FOLDER_LIMIT: usize = 10_000;
/// Files beyond this many bytes are known by their stamps alone.
const DIGEST_BUDGET: u64 = 32 << 20;
/// How long a file may be half written, or a temporary file may lie in a watched folder.
const REWRITE_TIME: Duration = Duration::from_millis(500);

#[derive(Debug)]
struct Entry {
    label: String,
    state: State,
    digest: Option<[u8; 32]>,
}

/// What has happened at a path since it was last seen to be in order.
#[derive(Debug)]
struct Activity {
    label: String,
    since: Instant,
    last: ChangeKind,
    writing: bool,
    finished_writes: u32,
    was_away: bool,
}

#[derive(Debug)]
pub(crate) struct Witness {
    changes: FolderChanges,
    entries: BTreeMap<PathBuf, Entry>,
    /// The entries that an event for a name in a folder concerns.
    by_name: HashMap<(FolderId, OsString), Vec<PathBuf>>,
    /// The folders in which a new name counts.
    listed: HashMap<FolderId, Vec<PathBuf>>,
    /// The label of each folder of code.
    code: HashMap<FolderId, String>,
    folders: HashSet<FolderId>,
    unsettled: HashMap<PathBuf, Activity>,
}

impl Witness {
    pub(crate) fn begin(list: &WatchList) -> Result<Self, Reason> {
        let mut witness = Self {
            changes: FolderChanges::open().map_err(unwatchable)?,
            entries: BTreeMap::new(),
            by_name: HashMap::new(),
            listed: HashMap::new(),
            code: HashMap::new(),
            folders: HashSet::new(),
            unsettled: HashMap::new(),
        };
        let (mut walked, mut budget) = (HashSet::new(), DIGEST_BUDGET);
        // Named paths come first, and so does the budget for their digests.
        let mut queue: std::collections::VecDeque<_> =
            list.paths.iter().map(|it| (it.path.clone(), it.label.clone(), it.deep)).collect();
        while let Some((path, label, deep)) = queue.pop_front() {
            if witness.entries.get(&path).is_some_and(|known| !deep || known.state.has_names()) {
                continue;
            }
            let state = witness.observe(&path, deep, &mut walked)?;
            let mut digest = None;
            match &state {
                State::Folder(_, Some(names)) => {
                    queue.extend(
                        names.iter().map(|name| (path.join(name), format!("{label}/{}", name.display()), true)),
                    );
                }
                State::File(stamp) if budget > 0 => {
                    digest = content_digest(&path).inspect(|_| budget = budget.saturating_sub(stamp.size));
                }
                State::Pipe => return Err(Reason::Unwatchable(format!("{label} is a named pipe"))),
                _ => {}
            }
            witness.entries.insert(path, Entry { label, state, digest });
            if witness.entries.len() + queue.len() > ENTRY_LIMIT {
                return Err(Reason::Unwatchable(format!("there are more than the limit of {ENTRY_LIMIT}")));
            }
        }
        list.code.iter().try_for_each(|code| witness.seal(code))?;
        Ok(witness)
    }

    /// Listens first and looks second, so that no change falls between the two.
    fn observe(&mut self, path: &Path, deep: bool, walked: &mut HashSet<Identity>) -> Result<State, Reason> {
        let target = path.is_symlink().then(|| path.canonicalize().ok()).flatten();
        for place in [path].into_iter().chain(target.as_deref()) {
            // An absent path is approached through the nearest folder that exists.
            let step = place.ancestors().find(|step| step.parent().is_some_and(Path::is_dir));
            if let Some((folder, name)) = step.and_then(|step| step.parent().zip(step.file_name()))
                && let Some(id) = self.listen(folder)?
            {
                let concerned = self.by_name.entry((id, name.into())).or_default();
                concerned.extend((!concerned.iter().any(|known| known == path)).then(|| path.into()));
            }
        }
        match State::read(path, false) {
            // A folder that links lead to twice is walked once.
            State::Folder(identity, _) if deep && walked.insert(identity) => {
                if let Some(id) = self.listen(path)? {
                    self.listed.entry(id).or_default().push(path.into());
                }
                Ok(State::read(path, true))
            }
            state => Ok(state),
        }
    }

    fn seal(&mut self, code: &Code) -> Result<(), Reason> {
        let is_own_folder = |entry: &walkdir::DirEntry| {
            let name = entry.file_name();
            let is_code = counts(name) && name != "node_modules" && !name.as_encoded_bytes().starts_with(b".");
            entry.file_type().is_dir() && (entry.depth() == 0 || is_code)
        };
        for folder in WalkDir::new(&code.folder).into_iter().filter_entry(is_own_folder).flatten() {
            if let Some(id) = self.listen(folder.path())? {
                self.code.insert(id, code.label.clone());
            }
        }
        Ok(())
    }

    /// `None` for a folder that may be entered and not read. Its entries are still compared at the claim.
    fn listen(&mut self, folder: &Path) -> Result<Option<FolderId>, Reason> {
        let id = match self.changes.watch(folder) {
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => return Ok(None),
            id => id.map_err(unwatchable)?,
        };
        self.folders.insert(id);
        if self.folders.len() > FOLDER_LIMIT {
            return Err(Reason::Unwatchable(format!("they lie in more than the limit of {FOLDER_LIMIT} folders")));
        }
        Ok(Some(id))
    }

    /// Deals with what has happened. Call it when the descriptor is readable, and at the [`Witness::deadline`].
    pub(crate) fn poll(&mut self) -> Result<(), Reason> {
        self.absorb()?;
        while !self.unsettled.is_empty() {
            let look = |path: &PathBuf| (path.clone(), State::read(path, false), content_digest(path));
            let looks: Vec<_> = self.unsettled.keys().map(look).collect();
            // A look counts only if nothing moved meanwhile: it might show a second write, and hide the first.
            let disturbed = self.absorb()?;
            if !disturbed {
                looks.into_iter().try_for_each(|(path, state, digest)| self.settle(&path, state, digest))?;
            }
            if let Some(overdue) = self.unsettled.values().find(|activity| activity.since.elapsed() >= REWRITE_TIME) {
                return Err(Reason::changed(&overdue.label));
            }
            if !disturbed {
                break;
            }
        }
        Ok(())
    }

    pub(crate) fn deadline(&self) -> Option<Instant> {
        self.unsettled.values().map(|activity| activity.since + REWRITE_TIME).min()
    }

    /// Looks at every path again, since no event tells of a mount, a hard link or another machine's write.
    pub(crate) fn confirm_unchanged(&mut self) -> Result<(), Reason> {
        self.poll()?;
        let differs = |(path, entry): &(&PathBuf, &Entry)| State::read(path, entry.state.has_names()) != entry.state;
        let unsettled = self.unsettled.values().map(|activity| &activity.label).next();
        match unsettled.or_else(|| self.entries.iter().find(differs).map(|(_, entry)| &entry.label)) {
            Some(label) => Err(Reason::changed(label)),
            None => Ok(()),
        }
    }

    /// Reads the events so far. True if any concerns a watched path.
    fn absorb(&mut self) -> Result<bool, Reason> {
        let mut concerned = false;
        for change in self.changes.take().map_err(unwatchable)? {
            self.check_code(&change)?;
            let Some(name) = change.name else { continue };
            let listed = self.listed.get(&change.folder).into_iter().flatten().filter(|_| counts(&name));
            let mut paths: Vec<_> = listed
                .map(|folder| (folder.join(&name), format!("{}/{}", self.entries[folder].label, name.display())))
                .collect();
            for path in self.by_name.get(&(change.folder, name)).into_iter().flatten() {
                paths.retain(|(other, _)| other != path);
                paths.push((path.clone(), self.entries[path].label.clone()));
            }
            concerned |= !paths.is_empty();
            paths.into_iter().try_for_each(|(path, label)| self.note(path, label, change.kind))?;
        }
        Ok(concerned)
    }

    fn check_code(&self, change: &Change) -> Result<(), Reason> {
        let Some(label) = self.code.get(&change.folder) else { return Ok(()) };
        let may_be_loaded = |name: &OsString| counts(name) && !is_output(Path::new(name));
        let harmless = matches!(change.kind, ChangeKind::Attributes | ChangeKind::Closed);
        if !harmless && change.name.as_ref().is_none_or(may_be_loaded) { Err(Reason::changed(label)) } else { Ok(()) }
    }

    fn note(&mut self, path: PathBuf, label: String, kind: ChangeKind) -> Result<(), Reason> {
        let moves = !matches!(kind, ChangeKind::Attributes | ChangeKind::Closed | ChangeKind::Written);
        match self.entries.get(&path).map(|entry| &entry.state) {
            None | Some(State::File(_)) => {}
            // Whatever is there now, the agent may have met something else.
            Some(_) if moves => return Err(Reason::Changed(vec![label])),
            Some(_) => return Ok(()),
        }
        let fresh = || Activity {
            label,
            since: Instant::now(),
            last: kind,
            writing: false,
            finished_writes: 0,
            was_away: false,
        };
        self.unsettled.entry(path).or_insert_with(fresh).add(kind);
        Ok(())
    }

    /// Closes the case of `path` if nothing of substance has changed, and leaves it open if it may yet turn out so.
    fn settle(&mut self, path: &Path, now: State, digest: Option<[u8; 32]>) -> Result<(), Reason> {
        let activity = &self.unsettled[path];
        let harmless = match (self.entries.get_mut(path), &now) {
            // A temporary file is renamed away, and a lock is empty. Any other newcomer may have been read.
            (None, State::Missing(_)) => activity.last != ChangeKind::Deleted || activity.writes() == 0,
            (None, _) => return Ok(()),
            (Some(entry), _) if activity.is_under_way() && (digest.is_none() || digest != entry.digest) => {
                return Ok(());
            }
            (Some(entry), State::File(after)) => {
                let State::File(before) = entry.state else { unreachable!("only files become unsettled") };
                let untouched = before == *after && activity.writes() == 0;
                let alike =
                    digest.is_some() && digest == entry.digest && before.identity.access == after.identity.access;
                let replaced_at_once =
                    activity.last == ChangeKind::MovedIn && before.identity.inode != after.identity.inode;
                entry.state = now;
                (untouched || alike) && activity.writes() <= 1 && (!activity.was_away || replaced_at_once)
            }
            (Some(_), _) => false,
        };
        let activity = self.unsettled.remove(path).expect("looked up above");
        if harmless { Ok(()) } else { Err(Reason::Changed(vec![activity.label])) }
    }
}

impl Activity {
    fn add(&mut self, kind: ChangeKind) {
        match kind {
            ChangeKind::Attributes => return,
            ChangeKind::Closed if !self.writing => return,
            ChangeKind::Created => {}
            ChangeKind::Written => self.writing = true,
            ChangeKind::Closed | ChangeKind::MovedIn => {
                (self.writing, self.finished_writes) = (false, self.finished_writes + 1);
            }
            ChangeKind::MovedOut | ChangeKind::Deleted => self.was_away = true,
        }
        self.last = kind;
    }

    fn is_under_way(&self) -> bool {
        self.writing || matches!(self.last, ChangeKind::Created | ChangeKind::MovedOut | ChangeKind::Deleted)
    }

    fn writes(&self) -> u32 {
        self.finished_writes + u32::from(self.writing)
    }
}

impl AsFd for Witness {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.changes.as_fd()
    }
}

#[expect(clippy::needless_pass_by_value, reason = "for `map_err`")]
fn unwatchable(error: io::Error) -> Reason {
    Reason::Unwatchable(error.to_string())
}

#[cfg(test)]
mod tests;
