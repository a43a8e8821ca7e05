//! The record of one path.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::path::PathBuf;

use rustix::fs::FileType;

use super::NodeId;
use crate::watch::look::{Look, content_digest, names_in};

/// A larger file is known by its size and times alone, so that rewriting it counts as a change.
const CONTENT_LIMIT: u64 = 1 << 20;
/// The same for a file that the spare writes, whose digest is taken again after each write.
const OWN_CONTENT_LIMIT: u64 = 64 << 10;

/// How much of a file the spare knows.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Interest {
    /// That it is there, and who may use it.
    Presence,
    /// Its size and times too.
    Times,
    /// Its content. A rewrite that leaves it as it was does not count, which suits agents that tidy their settings.
    Content,
    /// Its content at any moment, since it is mapped into memory. Every write counts.
    Mapped,
}

#[derive(Debug)]
pub(super) struct Node {
    /// With no link before its last name.
    pub(super) path: PathBuf,
    pub(super) parent: NodeId,
    pub(super) children: BTreeMap<OsString, NodeId>,
    pub(super) look: Option<Look>,
    /// Of a link.
    pub(super) target: Option<PathBuf>,
    pub(super) listing: Option<Listing>,
    interest: Interest,
    digest: Option<[u8; 32]>,
    /// How many calls of the spare's are changing it just now.
    pub(super) own_changes: u32,
    pub(super) is_ignored: bool,
    pub(super) is_listened_to: bool,
}

#[derive(Debug)]
pub(super) struct Listing {
    pub(super) names: BTreeSet<OsString>,
    /// The folder, when its names were last compared.
    compared: Option<Look>,
}

impl Node {
    pub(super) fn new(path: PathBuf, parent: NodeId, is_ignored: bool) -> Self {
        let mut node = Self {
            path,
            parent,
            children: BTreeMap::new(),
            look: None,
            target: None,
            listing: None,
            interest: Interest::Presence,
            digest: None,
            own_changes: 0,
            is_ignored,
            is_listened_to: false,
        };
        node.look_again();
        node
    }

    pub(super) fn is(&self, kind: FileType) -> bool {
        self.look.is_some_and(|look| look.kind == kind)
    }

    /// Whether the spare has learnt more of it than that it is there.
    pub(super) fn is_read(&self) -> bool {
        !self.is_ignored && (self.interest > Interest::Presence || self.target.is_some())
    }

    pub(super) fn is_compared(&self) -> bool {
        !self.is_ignored && self.own_changes == 0
    }

    /// Makes the present state the record.
    pub(super) fn look_again(&mut self) {
        let before = std::mem::replace(&mut self.look, Look::at(&self.path));
        self.target = self.is(FileType::Symlink).then(|| self.path.read_link().ok()).flatten();
        if before.map(|look| look.identity) != self.look.map(|look| look.identity) {
            (self.listing, self.is_listened_to) = (None, false);
        }
        self.digest = self.digest_within(OWN_CONTENT_LIMIT);
    }

    pub(super) fn take_interest(&mut self, interest: Interest) {
        self.interest = self.interest.max(interest);
        if self.interest != Interest::Content {
            self.digest = None;
        } else if interest == Interest::Content && self.digest.is_none() {
            self.digest = self.digest_within(CONTENT_LIMIT);
        }
    }

    fn digest_within(&self, limit: u64) -> Option<[u8; 32]> {
        let file = self.look.filter(|look| look.kind == FileType::RegularFile && look.size <= limit);
        content_digest(&self.path, file.filter(|_| self.interest == Interest::Content && !self.is_ignored)?.size)
    }

    pub(super) fn record_listing(&mut self) {
        self.listing = Some(Listing { names: names_in(&self.path), compared: None });
    }

    /// Whether `now` is the same as the record in all that the spare knows. If so, it becomes the record.
    pub(super) fn is_still(&mut self, now: Option<Look>, is_suspect: bool) -> bool {
        let (Some(before), Some(after)) = (self.look, now) else { return self.look == now };
        let is_same = before.access == after.access
            && match before.kind {
                // A folder's times move with each file that anyone makes in it.
                FileType::Directory => before.identity == after.identity,
                FileType::Symlink => before == after,
                FileType::RegularFile if self.interest > Interest::Presence => match self.digest {
                    Some(digest) if is_suspect || before != after => {
                        before.size == after.size && content_digest(&self.path, after.size) == Some(digest)
                    }
                    _ => before == after,
                },
                _ => true,
            };
        if is_same {
            self.look = now;
        }
        is_same
    }

    /// The names in a listed folder, unless its times show that they are as at the last comparison.
    pub(super) fn names_if_touched(&mut self, now: Option<Look>, is_suspect: bool) -> Option<BTreeSet<OsString>> {
        let compared = std::mem::replace(&mut self.listing.as_mut()?.compared, now);
        (is_suspect || compared != now).then(|| names_in(&self.path))
    }
}
