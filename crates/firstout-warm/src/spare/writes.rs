//! What a spare does to files: which are its own, and whether it is halfway through one.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use firstout_process::{Use, files_open_for_writing};
use rustix::fs::FileType;

use crate::watch::{FileWatch, Identity, Look, NodeId};

/// A file that has lain open and unwritten for this long is not in the midst of a rewrite.
const LONGEST_GAP: Duration = Duration::from_secs(5);
/// How long a spare gets to begin writing what it has just learnt, such as a renewed token.
const REACTION_TIME: Duration = Duration::from_millis(500);

#[derive(Default)]
pub(super) struct Writes {
    /// The calls that have begun and not ended.
    under_way: Vec<Call>,
    /// What the spare has made, wherever it has moved since.
    own: HashSet<Identity>,
    /// Each file that is its own, as the spare left it.
    own_files: HashMap<NodeId, Look>,
    /// From now on its own files must stay, ignored or not: a session whose transcript was deleted is lost.
    pub(super) are_needed: bool,
    /// What it believes it has deleted.
    kept: HashSet<NodeId>,
    /// The files that it has opened to write anew, with the time of the latest write.
    rewritten: HashMap<NodeId, Instant>,
    /// The files of others that it has moved aside, as some programs do before they put a new one in place.
    moved_aside: HashMap<NodeId, Instant>,
    latest_news: Option<Instant>,
}

struct Call {
    named: PathBuf,
    node: NodeId,
    /// `None` for the source of a rename.
    usage: Option<Use>,
    before: Option<Look>,
}

impl Writes {
    pub(super) fn begin(&mut self, watch: &mut FileWatch, named: &Path, node: NodeId, usage: Option<Use>) {
        let call = Call { named: named.into(), node, usage, before: watch.look(node) };
        match usage {
            // Databases and logs are ignored paths, and bear an end at any moment.
            Some(Use::OpenToWrite { appends: false, empties }) if empties || !watch.is_ignored(node) => {
                self.rewritten.insert(node, Instant::now());
            }
            Some(Use::Change) => drop(self.rewritten.entry(node).and_modify(|at| *at = Instant::now())),
            None if call.before.is_some() && !self.owns(call.before) => {
                self.moved_aside.insert(node, Instant::now());
            }
            _ => {}
        }
        watch.begin_own_change(node, call.moves());
        self.under_way.push(call);
    }

    pub(super) fn end(&mut self, watch: &mut FileWatch, named: &Path, has_succeeded: bool) {
        let Some(index) = self.under_way.iter().position(|call| call.named == named) else { return };
        let call = self.under_way.remove(index);
        watch.end_own_change(call.node, call.moves(), has_succeeded);
        let may_make = matches!(call.usage, Some(Use::Create | Use::OpenToWrite { .. }));
        if may_make && has_succeeded && call.before.is_none() {
            self.own.extend(watch.look(call.node).map(|look| look.identity));
        }
        let own_file =
            watch.look(call.node).filter(|&look| look.kind == FileType::RegularFile && self.owns(Some(look)));
        match own_file {
            Some(look) => drop(self.own_files.insert(call.node, look)),
            None => drop(self.own_files.remove(&call.node)),
        }
        if own_file.is_none() || self.are_needed && call.before.is_none() {
            watch.require(call.node, own_file.is_some());
        }
    }

    /// Those that nobody else has written.
    pub(super) fn own_files<'a>(&'a self, watch: &'a FileWatch) -> impl Iterator<Item = &'a Path> {
        let paths = self.own_files.iter().map(|(&node, &look)| (watch.path(node), look));
        paths.filter(|&(path, look)| Look::at(path) == Some(look)).map(|(path, _)| path)
    }

    pub(super) fn owns(&self, look: Option<Look>) -> bool {
        look.is_some_and(|look| self.own.contains(&look.identity))
    }

    pub(super) fn note_kept(&mut self, node: NodeId) {
        self.kept.insert(node);
    }

    pub(super) fn was_kept(&self, node: NodeId) -> bool {
        self.kept.contains(&node)
    }

    /// The spare has had an answer from outside, or may have seen a file change.
    pub(super) fn expect_reaction(&mut self) {
        self.latest_news = Some(Instant::now());
    }

    /// Whether ending the spare now could leave a file half written, or missing.
    pub(super) fn is_unfinished(&self, watch: &FileWatch) -> bool {
        let recent = |times: &HashMap<NodeId, Instant>| -> Vec<NodeId> {
            times.iter().filter(|(_, at)| at.elapsed() < LONGEST_GAP).map(|(&node, _)| node).collect()
        };
        let (rewritten, moved_aside) = (recent(&self.rewritten), recent(&self.moved_aside));
        let is_rewritten = |open: PathBuf| rewritten.iter().any(|&node| watch.path(node) == open);
        self.latest_news.is_some_and(|at| at.elapsed() < REACTION_TIME)
            || self.under_way.iter().any(|call| rewritten.contains(&call.node) || moved_aside.contains(&call.node))
            || moved_aside.iter().any(|&node| watch.look(node).is_none())
            || !rewritten.is_empty() && files_open_for_writing(std::process::id()).any(is_rewritten)
    }
}

impl Call {
    /// Whether it may change what lies below its path.
    fn moves(&self) -> bool {
        self.usage.is_none() || self.usage == Some(Use::Delete) || self.before.is_none()
    }
}
