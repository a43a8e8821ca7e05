//! Puts a folder back as it was, touching only what has changed.
//!
//! A file that no sample writes keeps its inode and its times, so caches that are keyed by them, such as git's index,
//! stay as valid as a returning user's.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::{self, File, Metadata, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use firstout_process::Scratch;

/// A folder and all below it, with a copy of each file in a store.
pub(crate) struct SavedState {
    folder: PathBuf,
    store: PathBuf,
    root: Entry,
}

struct Entry {
    /// As it was saved, or last put back.
    found: Metadata,
    content: Content,
}

enum Content {
    Folder(BTreeMap<OsString, Entry>),
    File,
    Link(PathBuf),
    /// A socket or a pipe, which means nothing without its process.
    Other,
}

impl SavedState {
    pub(crate) fn save(folder: &Path, store: PathBuf) -> io::Result<Self> {
        Ok(Self { root: Entry::save(folder, &store)?, folder: folder.into(), store })
    }

    pub(crate) fn restore(&mut self) -> io::Result<()> {
        self.root.restore(&self.folder, &self.store)
    }
}

impl Entry {
    fn save(path: &Path, copy: &Path) -> io::Result<Self> {
        let found = path.symlink_metadata()?;
        let content = if found.is_dir() {
            fs::create_dir(copy)?;
            let save = |name: OsString| Ok((name.clone(), Self::save(&path.join(&name), &copy.join(name))?));
            Content::Folder(names_in(path)?.into_iter().map(save).collect::<io::Result<_>>()?)
        } else if found.is_file() {
            fs::copy(path, copy).map(|_| Content::File)?
        } else if found.is_symlink() {
            Content::Link(path.read_link()?)
        } else {
            Content::Other
        };
        Ok(Self { found, content })
    }

    fn restore(&mut self, path: &Path, copy: &Path) -> io::Result<()> {
        let now = path.symlink_metadata().ok();
        let is_untouched = now.as_ref().is_some_and(|now| stamp(now) == stamp(&self.found));
        let is_still_a_folder = self.found.is_dir() && now.as_ref().is_some_and(Metadata::is_dir);
        if now.is_some() && !is_untouched && !is_still_a_folder {
            remove(path)?;
        }
        match &mut self.content {
            Content::Folder(entries) => {
                if !is_still_a_folder {
                    fs::create_dir(path)?;
                }
                let is_closed = path.metadata()?.mode() & 0o700 != 0o700;
                if is_closed {
                    fs::set_permissions(path, Permissions::from_mode(0o700))?;
                }
                if !is_untouched {
                    let added = names_in(path)?.into_iter().filter(|name| !entries.contains_key(name));
                    added.into_iter().try_for_each(|name| remove(&path.join(name)))?;
                }
                entries.iter_mut().try_for_each(|(name, entry)| entry.restore(&path.join(name), &copy.join(name)))?;
                if stamp(&path.metadata()?) == stamp(&self.found) {
                    return Ok(());
                }
            }
            Content::Other => return Ok(()),
            _ if is_untouched => return Ok(()),
            Content::File => drop(fs::copy(copy, path)?),
            Content::Link(target) => symlink(target, path)?,
        }
        if !self.found.is_symlink() {
            File::open(path)?.set_modified(self.found.modified()?)?;
            fs::set_permissions(path, self.found.permissions())?;
        }
        self.found = path.symlink_metadata()?;
        Ok(())
    }
}

/// Any write changes it, and so does putting another file in the place.
fn stamp(found: &Metadata) -> [i128; 7] {
    let (written, changed) = ([found.mtime(), found.mtime_nsec()], [found.ctime(), found.ctime_nsec()]);
    let [written, written_ns, changed, changed_ns] = [written[0], written[1], changed[0], changed[1]].map(i128::from);
    [found.ino().into(), found.len().into(), found.mode().into(), written, written_ns, changed, changed_ns]
}

fn names_in(folder: &Path) -> io::Result<Vec<OsString>> {
    folder.read_dir()?.map(|entry| Ok(entry?.file_name())).collect()
}

fn remove(path: &Path) -> io::Result<()> {
    if path.symlink_metadata()?.is_dir() { Scratch::remove(path) } else { fs::remove_file(path) }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    /// Every path below `folder`, with its mode, its time of writing and what it holds.
    fn listing(folder: &Path) -> Vec<String> {
        let mut names = names_in(folder).unwrap();
        names.sort();
        let describe = |path: PathBuf| {
            let found = path.symlink_metadata().unwrap();
            let (link, inner) = (path.read_link().ok(), if found.is_dir() { listing(&path) } else { Vec::new() });
            let own = link.is_none().then(|| (found.mode(), found.modified().unwrap(), fs::read(&path).ok()));
            format!("{path:?} {own:?} {link:?} {inner:?}")
        };
        names.into_iter().map(|name| describe(folder.join(name))).collect()
    }

    /// Many of these fail, as an agent's own calls do.
    fn act(root: &Path, &(action, first, second): &(u8, usize, usize)) {
        let [path, other] = [first, second].map(|index| root.join(["a", "b", "a/c", "a/d", "b/c", "a/c/e"][index]));
        let _ = match action {
            0 | 1 => fs::write(path, second.to_string()),
            2 | 3 => fs::create_dir_all(path),
            4 => remove(&path),
            5 => fs::rename(path, other),
            6 => symlink("nowhere/at-all", path),
            _ => fs::set_permissions(path, Permissions::from_mode(0o500)),
        };
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 100, ..ProptestConfig::default() })]

        #[test]
        fn whatever_a_sample_does_is_undone(launches in prop::collection::vec(prop::collection::vec((0..8_u8, 0..6_usize, 0..6_usize), 0..12), 3)) {
            let folder = tempfile::tempdir().unwrap();
            let root = folder.path().join("live");
            fs::create_dir(&root).unwrap();
            fs::write(root.join("untouched"), "").unwrap();
            launches[0].iter().for_each(|action| act(&root, action));
            let mut saved = SavedState::save(&root, folder.path().join("store")).unwrap();
            let state = || (listing(&root), stamp(&root.join("untouched").metadata().unwrap()));
            let before = state();
            for actions in &launches[1..] {
                for action in actions { act(&root, action); }
                saved.restore().unwrap();
                prop_assert_eq!(&state(), &before);
            }
            Scratch::remove(&root).unwrap();
        }
    }
}
