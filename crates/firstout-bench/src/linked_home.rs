//! A home that links to the user's, so that their servers and hooks find their files, but in which the agent's own
//! folders are real. The agent then writes only to copies.

use std::collections::BTreeMap;
use std::fs;
use std::io;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use firstout_targets::{MineRules, Surroundings};

/// The stores of `firstout mcp` and `firstout warm`, which a measurement must neither use nor fill.
const FIRSTOUTS_OWN: &str = ".cache/firstout";

pub(crate) struct LinkedHome {
    /// Each real folder with the one that stands for it: the home, and what a variable has moved out of it.
    roots: Vec<(PathBuf, PathBuf)>,
    /// The real paths of the agent's own files and folders.
    pub(crate) own: Vec<PathBuf>,
    /// The variables that name those, with their values for the copy.
    pub(crate) variables: BTreeMap<String, PathBuf>,
}

impl LinkedHome {
    /// Only names things. What lies outside the real home goes beside `home`.
    pub(crate) fn new(rules: &MineRules, at: &Surroundings, home: &Path) -> Self {
        let mut linked = Self { roots: vec![(at.home.clone(), home.into())], own: Vec::new(), variables: [].into() };
        // The default place stays the agent's own when a variable names another: some of its code ignores that.
        for pattern in rules.folders.iter().flat_map(|patterns| patterns.split('|')) {
            linked.own.extend(at.paths(pattern));
            let Some(variable) = pattern.split('/').next().filter(|start| start.starts_with('$')) else { continue };
            for real in at.paths(variable) {
                if linked.place_of(&real).is_none() {
                    linked.roots.push((real.clone(), home.with_file_name(&variable[1..])));
                }
                linked.variables.extend(linked.place_of(&real).map(|place| (variable[1..].into(), place)));
            }
        }
        linked.own = outermost(linked.own);
        linked
    }

    /// Where the agent finds what is really at `real`.
    pub(crate) fn place_of(&self, real: &Path) -> Option<PathBuf> {
        self.roots
            .iter()
            .find_map(|(root, place)| Some(place.join(real.strip_prefix(root).ok()?).components().collect()))
    }

    /// As [`Self::place_of`], if that is in a copy and not behind a link.
    pub(crate) fn copy_of(&self, real: &Path) -> Option<PathBuf> {
        self.own.iter().any(|own| real.starts_with(own)).then(|| self.place_of(real))?
    }

    /// Links everything but the agent's own paths, which are left for the caller to fill.
    pub(crate) fn link(&self) -> io::Result<FileLinks> {
        let unlinked = [&self.own[..], &[self.roots[0].0.join(FIRSTOUTS_OWN)]].concat();
        let mut links = FileLinks::default();
        self.roots.iter().try_for_each(|(real, place)| link_around(real, place, &unlinked, &mut links))?;
        Ok(links)
    }
}

/// Each of the user's files that is linked by itself, with its link.
#[derive(Debug, Default)]
pub(crate) struct FileLinks(Vec<(PathBuf, PathBuf)>);

impl FileLinks {
    /// A server renews its sign-in by renaming a new file over the old, which here replaces only the link. The old
    /// sign-in is then void, so the new file goes where it was meant to.
    pub(crate) fn return_replaced_files(&self) -> io::Result<()> {
        for (real, place) in self.0.iter().filter(|(_, place)| place.symlink_metadata().is_ok_and(|it| it.is_file())) {
            let draft = tempfile::NamedTempFile::new_in(real.parent().unwrap_or(real))?;
            fs::copy(place, &draft)?;
            draft.persist(real)?;
            fs::remove_file(place)?;
            symlink(real, place)?;
        }
        Ok(())
    }
}

/// Without those that lie in another.
pub(crate) fn outermost(mut paths: Vec<PathBuf>) -> Vec<PathBuf> {
    paths.sort();
    paths.dedup_by(|later, earlier| later.starts_with(earlier));
    paths
}

fn link_around(real: &Path, place: &Path, unlinked: &[PathBuf], links: &mut FileLinks) -> io::Result<()> {
    // An agent writes `NAME.backup` and `NAME.lock` beside its `NAME`.
    let is_beside = |own: &PathBuf| {
        let rest = real.as_os_str().as_encoded_bytes().strip_prefix(own.as_os_str().as_encoded_bytes());
        rest.is_some_and(|rest| rest.starts_with(b"."))
    };
    if unlinked.iter().any(|own| real.starts_with(own) || is_beside(own)) {
        return Ok(());
    }
    if !unlinked.iter().any(|own| own.starts_with(real)) {
        if real.is_file() {
            links.0.push((real.into(), place.into()));
        }
        return symlink(real, place);
    }
    fs::create_dir_all(place)?;
    // A folder that is absent, or closed to the user, has nothing for their servers either.
    for entry in fs::read_dir(real).into_iter().flatten() {
        let name = entry?.file_name();
        link_around(&real.join(&name), &place.join(name), unlinked, links)?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_agents_own_paths_are_not_linked_wherever_variables_move_them() {
        let folder = tempfile::tempdir().unwrap();
        let path = |name: &str| folder.path().join(name);
        for file in
            ["real/tools/x", "real/.a/x", "real/.a.lock", "real/.config/b/x", "real/.config/git/x", "far/b/x", "far/c"]
        {
            fs::create_dir_all(path(file).parent().unwrap()).unwrap();
            fs::write(path(file), "").unwrap();
        }
        let env =
            [("A", "real/work/a"), ("CONFIG", "far")].map(|(name, to)| (name.into(), path(to).display().to_string()));
        let at = Surroundings { home: path("real"), workspace: path("real"), env: env.into() };
        let rules =
            MineRules { folders: vec!["$A|~/.a".into(), "$CONFIG/b|~/.config/b".into()], ..MineRules::default() };

        let linked = LinkedHome::new(&rules, &at, &path("sample/home"));
        linked.link().unwrap();

        for name in ["home/tools", "home/.config/git", "CONFIG/c"] {
            assert!(path("sample").join(name).is_symlink(), "{name}");
        }
        for name in ["home/.a", "home/.a.lock", "home/.config/b", "CONFIG/b"] {
            assert!(path("sample").join(name).symlink_metadata().is_err(), "{name}");
        }
        assert_eq!(
            linked.variables,
            [("A".into(), path("sample/home/work/a")), ("CONFIG".into(), path("sample/CONFIG"))].into()
        );
        assert_eq!(linked.copy_of(&path("far/b/x")), Some(path("sample/CONFIG/b/x")));
        assert_eq!(linked.copy_of(&path("real/tools/x")), None);
    }
}
