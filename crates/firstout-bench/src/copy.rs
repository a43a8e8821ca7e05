//! Copies a person's folders into a sample, leaving no path by which the agent could write to the originals.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use firstout_targets::Treatment;

const MAX_BYTES: u64 = 8 << 30;
const MAX_ENTRIES: u64 = 1_000_000;

/// `skipped` is never entered: it is where the copy is being made.
pub(crate) fn copy(source: &Path, destination: &Path, skipped: &Path) -> io::Result<()> {
    copy_chosen(source, destination, skipped, &|_, _| Treatment::Copy)
}

/// Gets the path of an entry from the top of the copy, and whether it is a file that cannot be run.
type Choice<'a> = &'a dyn Fn(&Path, bool) -> Treatment;

/// As [`copy`], but asks about each entry below `source`. An entry that it links is a path to the original.
pub(crate) fn copy_chosen(source: &Path, destination: &Path, skipped: &Path, choose: Choice<'_>) -> io::Result<()> {
    let source = source.canonicalize()?;
    fs::create_dir_all(destination.parent().unwrap_or(destination))?;
    let mut copier =
        Copier { root: &source, top: destination, choose, open_folders: vec![skipped.into()], bytes: 0, entries: 0 };
    copier.place(&source, destination, 0)
}

struct Copier<'a> {
    root: &'a Path,
    /// The copy of the root.
    top: &'a Path,
    choose: Choice<'a>,
    /// Those being copied now, so that a link back to one ends the descent.
    open_folders: Vec<PathBuf>,
    bytes: u64,
    entries: u64,
}

impl Copier<'_> {
    /// `source` is a real path, and `destination` lies `depth` names below the copy's top.
    fn place(&mut self, source: &Path, destination: &Path, depth: usize) -> io::Result<()> {
        let at_source = |error: io::Error| io::Error::other(format!("{}: {error}", source.display()));
        let found = fs::metadata(source).map_err(at_source)?;
        self.entries += 1;
        self.bytes += found.len();
        if self.bytes > MAX_BYTES || self.entries > MAX_ENTRIES {
            return Err(io::Error::other("it is over the limit of 8 GiB or a million files"));
        }
        if found.is_file() {
            fs::copy(source, destination).map_err(at_source)?;
            // Some agents rewrite their settings, and a [files] entry may be laid over this one.
            fs::set_permissions(destination, fs::Permissions::from_mode(found.permissions().mode() | 0o200))?;
            // Git distrusts its index for a file that is as new as the index, and caches go by these times too.
            File::open(destination)?.set_modified(found.modified()?)?;
        } else if found.is_dir() && !self.open_folders.iter().any(|open| open == source) {
            self.open_folders.push(source.into());
            fs::create_dir_all(destination)?;
            for entry in fs::read_dir(source).map_err(at_source)? {
                self.place_entry(&entry?, destination, depth)?;
            }
            self.open_folders.pop();
        }
        Ok(())
    }

    fn place_entry(&mut self, entry: &fs::DirEntry, folder: &Path, depth: usize) -> io::Result<()> {
        let (kind, destination) = (entry.file_type()?, folder.join(entry.file_name()));
        let is_data = entry.path().metadata().is_ok_and(|found| found.is_file() && found.mode() & 0o111 == 0);
        match (self.choose)(destination.strip_prefix(self.top).unwrap_or(&destination), is_data) {
            Treatment::Copy => {}
            Treatment::Link => return symlink(entry.path(), destination),
            Treatment::LeaveOut => return Ok(()),
        }
        if kind.is_file() && entry.file_name() == ".git" && !self.names_a_copied_repository(&entry.path()) {
            return Ok(());
        }
        if !kind.is_symlink() {
            return self.place(&entry.path(), &destination, depth + 1);
        }
        // A dangling link is left out, as writing through it would create the original.
        let Ok(real) = entry.path().canonicalize() else { return Ok(()) };
        match real.strip_prefix(self.root) {
            Ok(inside) => symlink(Path::new(".").join("../".repeat(depth)).join(inside), destination),
            Err(_) => self.place(&real, &destination, depth + 1),
        }
    }

    /// A submodule's `.git` file does, by a relative path. A worktree's would lead git to the original's index.
    fn names_a_copied_repository(&self, file: &Path) -> bool {
        let text = fs::read_to_string(file).unwrap_or_default();
        let named = text.strip_prefix("gitdir:").map(|path| Path::new(path.trim())).filter(|path| path.is_relative());
        let real = named.and_then(|path| file.with_file_name(path).canonicalize().ok());
        real.is_some_and(|real| real.starts_with(self.root.join(".git/modules")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_link_leads_back_to_an_original() {
        let folder = tempfile::tempdir().unwrap();
        let [original, outside, copied] = ["original", "outside", "copy"].map(|name| folder.path().join(name));
        fs::create_dir_all(original.join("sub")).unwrap();
        fs::create_dir(&outside).unwrap();
        for file in [original.join("file"), original.join(".git"), outside.join("file")] {
            fs::write(file, "kept").unwrap();
        }
        symlink(original.join("file"), original.join("sub/absolute")).unwrap();
        symlink("../outside", original.join("out")).unwrap();
        symlink(&outside, outside.join("loop")).unwrap();
        symlink(outside.join("absent"), original.join("dangling")).unwrap();

        copy(&original, &copied, &copied).unwrap();

        assert!(!copied.join(".git").exists());
        for name in ["sub/absolute", "out/file", "dangling"] {
            fs::write(copied.join(name), "changed").unwrap();
        }
        let read = |path: PathBuf| fs::read_to_string(path).unwrap();
        assert_eq!(
            [original.join("file"), outside.join("file"), copied.join("file")].map(read),
            ["kept", "kept", "changed"]
        );
        assert!(!outside.join("absent").exists());
    }
}
