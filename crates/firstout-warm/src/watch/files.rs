//! A record of every path that a spare has touched, as it was just before.
//!
//! Paths are followed name by name, so each folder and link on the way is recorded too, and so is the first name
//! that is absent. A path is compared with its record each time the spare touches it again, and all of them at the
//! claim. So an edit counts even if it was undone after the spare had read it. inotify only brings the news sooner.

mod node;

use std::collections::{BTreeSet, HashMap};
use std::ffi::{OsStr, OsString};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use firstout_process::{FolderChanges, FolderId};
use rustix::fs::{FileType, Mode, OFlags};

pub(crate) use self::node::Interest;
use self::node::Node;
use super::look::{Look, names_in, read_start};
use super::{Context, Globs};
use crate::Reason;

const PATH_LIMIT: usize = 500_000;
/// A launch waits while every path is looked at, so many are shared among threads.
const PATHS_PER_THREAD: usize = 4000;
const MOST_THREADS: usize = 8;
/// The kernel's own limits, for links in one path and for scripts that name a script as their interpreter.
const LINK_LIMIT: usize = 40;
const INTERPRETER_LIMIT: usize = 5;
/// How long a file may be half written, or a temporary file may lie in a listed folder, before the spare is given up.
const REWRITE_TIME: Duration = Duration::from_millis(500);
/// They describe processes and devices, and differ at every look.
const NO_FILES: [&str; 3] = ["/proc", "/sys", "/dev"];
const SHARED_MEMORY: &str = "/dev/shm";

pub(crate) type NodeId = usize;
const ROOT: NodeId = 0;

#[derive(Debug)]
pub(crate) struct FileWatch {
    context: Context,
    pub(crate) ignored: Globs,
    /// Folders whose names do not count.
    pub(crate) unlisted: Globs,
    /// In the order in which they were first touched.
    nodes: Vec<Node>,
    /// The first that was found to differ from its record.
    changed: Option<PathBuf>,
    /// `None` where inotify is used up.
    events: Option<FolderChanges>,
    listened_to: HashMap<FolderId, NodeId>,
    /// The nodes that events have named, and when they are compared.
    suspects: BTreeSet<NodeId>,
    deadline: Option<Instant>,
    /// Ignored files that must stay all the same.
    required: BTreeSet<NodeId>,
}

impl FileWatch {
    pub(crate) fn new(context: Context) -> Self {
        Self {
            context,
            ignored: Globs::default(),
            unlisted: Globs::default(),
            nodes: vec![Node::new("/".into(), ROOT, false)],
            changed: None,
            events: FolderChanges::open().ok(),
            listened_to: HashMap::new(),
            suspects: BTreeSet::new(),
            deadline: None,
            required: BTreeSet::new(),
        }
    }

    /// Records an absolute path that the spare is about to use. `None` if it breaks off before its last name.
    pub(crate) fn touch(&mut self, path: &Path, follows: bool, interest: Interest) -> Option<NodeId> {
        let bytes = path.as_os_str().as_bytes();
        let follows = follows || bytes.ends_with(b"/") || bytes.ends_with(b"/.");
        let steps = |path: &Path| path.iter().rev().map(OsString::from).collect::<Vec<_>>();
        let (mut at, mut ahead, mut links) = (ROOT, steps(path), 0);
        while self.nodes[at].is(FileType::Directory)
            && let Some(name) = ahead.pop()
        {
            let next = match name.as_bytes() {
                b"/" => ROOT,
                b"." => at,
                b".." => self.nodes[at].parent,
                _ => self.child(at, name),
            };
            match &self.nodes[next].target {
                Some(target) if (follows || !ahead.is_empty()) && links < LINK_LIMIT => {
                    ahead.extend(steps(target));
                    links += 1;
                }
                _ => at = next,
            }
        }
        self.compare(at, false);
        ahead.is_empty().then(|| self.nodes[at].take_interest(interest)).map(|()| at)
    }

    /// Records a program, and the interpreters that the kernel will look up for it.
    pub(crate) fn touch_program(&mut self, path: &Path) {
        let mut program = path.to_owned();
        for _ in 0..=INTERPRETER_LIMIT {
            let file = self.touch(&program, true, Interest::Content);
            let file = file.filter(|&file| self.nodes[file].is(FileType::RegularFile));
            let start = file.and_then(|file| read_start(self.path(file), 256)).unwrap_or_default();
            let mut words = start.strip_prefix(b"#!").unwrap_or_default().split(u8::is_ascii_whitespace);
            let Some(interpreter) = words.find(|word| !word.is_empty()) else { return };
            program = self.context.directory.join(OsStr::from_bytes(interpreter));
        }
    }

    /// Records the names in a folder that was touched.
    pub(crate) fn list(&mut self, folder: NodeId) {
        let node = &self.nodes[folder];
        if node.is(FileType::Directory)
            && node.listing.is_none()
            && !node.is_ignored
            && !self.unlisted.matches(&node.path)
        {
            self.listen(folder);
            self.nodes[folder].record_listing();
            self.compare(folder, true);
        }
    }

    /// Records a path and all below it, as if the spare had read it.
    pub(crate) fn add_whole(&mut self, path: &Path) {
        let (mut paths, mut seen) = (vec![path.to_owned()], BTreeSet::new());
        while let Some(path) = paths.pop().filter(|_| self.nodes.len() <= PATH_LIMIT) {
            let node = self.touch(&path, true, Interest::Content);
            let Some(node) = node.filter(|&node| seen.insert(node)) else { continue };
            self.list(node);
            // A clone's history is large, and no agent's configuration.
            let names = names_in(&path).into_iter().filter(|name| name != ".git" && name != "__pycache__");
            paths.extend(names.map(|name| self.path(node).join(name)));
        }
    }

    fn child(&mut self, folder: NodeId, name: OsString) -> NodeId {
        if let Some(&child) = self.nodes[folder].children.get(&name) {
            if !self.nodes[child].is_compared() {
                self.nodes[child].look_again();
            }
            return child;
        }
        // Listens first and looks second, so that no change falls between the two.
        if !self.nodes[folder].is_ignored {
            self.listen(folder);
        }
        let (path, parent) = (self.nodes[folder].path.join(&name), &self.nodes[folder]);
        let is_below_ignored = parent.is_ignored && path.as_os_str() != SHARED_MEMORY;
        let is_ignored =
            is_below_ignored || NO_FILES.iter().any(|known| path.as_os_str() == *known) || self.ignored.matches(&path);
        let node = Node::new(path, folder, is_ignored);
        // From here on this node answers for its name, in place of the folder's listing.
        if !is_ignored && parent.listing.as_ref().is_some_and(|it| it.names.contains(&name) != node.look.is_some()) {
            self.changed.get_or_insert(node.path.clone());
        }
        let child = self.nodes.len();
        self.nodes.push(node);
        self.nodes[folder].children.insert(name, child);
        child
    }

    fn listen(&mut self, folder: NodeId) {
        let node = &mut self.nodes[folder];
        if !std::mem::replace(&mut node.is_listened_to, true)
            && let Some(Ok(id)) = self.events.as_ref().map(|events| events.watch(&node.path))
        {
            self.listened_to.insert(id, folder);
        }
    }

    /// The spare is about to change a path that it has just touched. What lies below it moves with it if it `moves`.
    pub(crate) fn begin_own_change(&mut self, node: NodeId, moves: bool) {
        if moves {
            self.below(node).into_iter().for_each(|below| self.compare(below, false));
        }
        self.nodes[node].own_changes += 1;
    }

    /// What the spare itself has made of a path is no change.
    pub(crate) fn end_own_change(&mut self, node: NodeId, moves: bool, has_succeeded: bool) {
        self.nodes[node].own_changes -= 1;
        let carried = if moves { self.below(node) } else { Vec::new() };
        for node in [node].into_iter().chain(carried).filter(|_| has_succeeded) {
            self.nodes[node].look_again();
        }
    }

    /// Makes the deletion of an ignored file count, or no longer.
    pub(crate) fn require(&mut self, node: NodeId, must_stay: bool) {
        if must_stay && self.nodes[node].is_ignored {
            self.required.insert(node);
            self.listen(self.nodes[node].parent);
        } else {
            self.required.remove(&node);
        }
    }

    fn below(&self, node: NodeId) -> Vec<NodeId> {
        let (mut found, mut next) = (self.nodes[node].children.values().copied().collect::<Vec<_>>(), 0);
        while let Some(&node) = found.get(next) {
            found.extend(self.nodes[node].children.values());
            next += 1;
        }
        found
    }

    fn compare(&mut self, node: NodeId, is_suspect: bool) {
        if self.nodes[node].is_compared() {
            self.compare_with(node, Look::at(self.path(node)), is_suspect);
        }
    }

    /// A suspect is compared by content too, since two changes within one tick of the clock leave equal times.
    fn compare_with(&mut self, id: NodeId, now: Option<Look>, is_suspect: bool) {
        let node = &mut self.nodes[id];
        if !node.is_still(now, is_suspect) {
            self.changed.get_or_insert(node.path.clone());
            node.look_again();
        } else if let Some(names) = node.names_if_touched(now, is_suspect) {
            let node = &self.nodes[id];
            let listed = node.listing.iter().flat_map(|listing| listing.names.symmetric_difference(&names));
            let unknown = listed.filter(|name| !node.children.contains_key(*name)).map(|name| node.path.join(name));
            let known = node.children.iter().map(|(name, &child)| (name, &self.nodes[child]));
            let known =
                known.filter(|(name, child)| child.is_compared() && names.contains(*name) != child.look.is_some());
            let mut differing =
                unknown.filter(|path| !self.ignored.matches(path)).chain(known.map(|it| it.1.path.clone()));
            let first = differing.next();
            self.changed = self.changed.take().or(first);
        }
    }

    /// Deals with what has happened. Call it when the [`FileWatch::descriptor`] is readable, and at the deadline.
    pub(crate) fn poll(&mut self, now: Instant) -> Result<(), Reason> {
        self.take_events(now);
        if self.deadline.is_some_and(|due| due <= now) {
            self.compare_suspects();
        }
        self.verdict()
    }

    /// Looks at every path again, since no event tells of a mount, a hard link or another machine's write.
    pub(crate) fn confirm_unchanged(&mut self) -> Result<(), Reason> {
        self.confirm_first_unchanged(usize::MAX)
    }

    /// As [`FileWatch::confirm_unchanged`], for the first `count` paths that were touched.
    pub(crate) fn confirm_first_unchanged(&mut self, count: usize) -> Result<(), Reason> {
        self.take_events(Instant::now());
        self.compare_suspects();
        self.compare(ROOT, false);
        let count = self.nodes.len().min(count);
        let threads = count.div_ceil(PATHS_PER_THREAD).clamp(1, MOST_THREADS);
        let nodes = &self.nodes[..count];
        let looks = std::thread::scope(|scope| {
            let others: Vec<_> =
                (1..threads).map(|first| scope.spawn(move || look_at_children(nodes, first, threads))).collect();
            let mut looks = look_at_children(nodes, 0, threads);
            looks.extend(others.into_iter().flat_map(|thread| thread.join().expect("looking does not panic")));
            looks
        });
        for (child, now) in looks {
            self.compare_with(child, now, false);
        }
        self.verdict()
    }

    /// Whether no file among the first `count` paths has changed since `moment`.
    pub(crate) fn are_first_older_than(&self, count: usize, moment: SystemTime) -> bool {
        let since_epoch = moment.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
        let moment = (since_epoch.as_secs().cast_signed(), since_epoch.subsec_nanos());
        let looks = self.nodes.iter().take(count).filter(|node| node.is_read()).filter_map(|node| node.look);
        looks.filter(|look| look.kind != FileType::Directory).all(|look| look.times[1] < moment)
    }

    fn take_events(&mut self, now: Instant) {
        // Lost events only delay the news until the claim.
        for event in self.events.iter().flat_map(FolderChanges::take).flatten() {
            let Some(&folder) = self.listened_to.get(&event.folder) else { continue };
            let child = event.name.and_then(|name| self.nodes[folder].children.get(&name).copied());
            let suspect = child.or(self.nodes[folder].listing.is_some().then_some(folder));
            self.suspects.extend(suspect.filter(|it| !self.nodes[*it].is_ignored || self.required.contains(it)));
        }
        if !self.suspects.is_empty() {
            self.deadline.get_or_insert(now + REWRITE_TIME);
        }
    }

    fn compare_suspects(&mut self) {
        self.deadline = None;
        for suspect in std::mem::take(&mut self.suspects) {
            self.compare(suspect, true);
        }
        let mut required = self.required.iter().map(|&node| &self.nodes[node]);
        let gone = required.find(|node| node.own_changes == 0 && Look::at(&node.path).is_none());
        self.changed = self.changed.take().or(gone.map(|node| node.path.clone()));
    }

    fn verdict(&self) -> Result<(), Reason> {
        if self.nodes.len() > PATH_LIMIT {
            return Err(Reason::Unwatchable(format!("there are more than the limit of {PATH_LIMIT}")));
        }
        self.changed.as_ref().map_or(Ok(()), |path| Err(Reason::ChangedFile(self.label(path))))
    }

    pub(crate) fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        self.events.as_ref().map(AsFd::as_fd)
    }

    pub(crate) fn deadline(&self) -> Option<Instant> {
        self.deadline
    }

    pub(crate) fn path(&self, node: NodeId) -> &Path {
        &self.nodes[node].path
    }

    /// As it was at the latest touch.
    pub(crate) fn look(&self, node: NodeId) -> Option<Look> {
        self.nodes[node].look
    }

    pub(crate) fn is_ignored(&self, node: NodeId) -> bool {
        self.nodes[node].is_ignored
    }

    pub(crate) fn count(&self) -> usize {
        self.nodes.len()
    }

    pub(crate) fn is_in_work_tree(&self, node: NodeId) -> bool {
        self.path(node).strip_prefix(&self.context.directory).is_ok_and(|rest| rest.iter().all(|name| name != ".git"))
    }

    pub(crate) fn label(&self, path: &Path) -> String {
        self.context.abbreviate(path)
    }

    /// Every path that counts. That of a folder whose names count too ends in `/`.
    pub(crate) fn paths(&self) -> Vec<String> {
        let text = |node: &Node| if node.listing.is_some() { node.path.join("") } else { node.path.clone() };
        self.nodes.iter().filter(|node| !node.is_ignored).map(|node| text(node).display().to_string()).collect()
    }
}

/// What is now at each compared child of every `step`th node, from `first` on.
fn look_at_children(nodes: &[Node], first: usize, step: usize) -> Vec<(NodeId, Option<Look>)> {
    let mut looks = Vec::new();
    // Counting only folders spreads them evenly, however many files each has.
    for folder in nodes.iter().filter(|node| !node.children.is_empty()).skip(first).step_by(step) {
        // Opened once, so that the kernel does not walk the whole path for each name.
        let opened = rustix::fs::open(&folder.path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty());
        for (name, &child) in
            folder.children.iter().filter(|(_, child)| nodes.get(**child).is_some_and(Node::is_compared))
        {
            looks.push((child, opened.as_ref().ok().and_then(|folder| Look::within(folder.as_fd(), name))));
        }
    }
    looks
}

#[cfg(test)]
mod tests;
