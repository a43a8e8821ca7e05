//! The folders of a sample of the user's set-up: a linked home, pinned settings, and the project in place.

use std::collections::BTreeMap;
use std::error::Error;
use std::ffi::OsString;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use firstout_process::Scratch;
use firstout_targets::{Document, PROXY_EXCEPTIONS, Repository, Settings, Treatment};

use super::{OwnSpec, UserSetup};
use crate::copy::copy_chosen;
use crate::linked_home::{LinkedHome, outermost};
use crate::mounts::Mounts;
use crate::provider::Marker;
use crate::sandbox::{LOOPBACK, Sandbox};

pub(crate) struct OwnHome {
    linked: LinkedHome,
}

impl UserSetup {
    /// Whether the agent reads this from a copy, so that it can be changed without a mount.
    pub(crate) fn is_copied(&self, real: &Path) -> bool {
        let is_own = LinkedHome::new(&self.rules, &self.at, Path::new("/")).copy_of(real).is_some();
        // With the home as the workspace, the agent reads the original too, as the project's.
        is_own && self.at.home != self.at.workspace
    }

    /// The project's folders. None if they hold the home, whose writes must stay, since a server may renew a sign-in.
    pub(crate) fn project_folders(&self) -> Vec<PathBuf> {
        let kept =
            [&self.at.home, &std::env::temp_dir()].map(|path| path.canonicalize().unwrap_or_else(|_| path.clone()));
        let may_protect = |folder: &PathBuf| !kept.iter().any(|kept| kept.starts_with(folder));
        if !may_protect(&self.at.workspace) {
            return Vec::new();
        }
        let repository = Repository::around(&self.at.workspace).into_iter().flat_map(|it| [it.top, it.common]);
        repository.chain([self.at.workspace.clone()]).filter(may_protect).collect()
    }

    /// Where the user has a file that a target names by its default place in the home.
    fn moved(&self, name: &str) -> PathBuf {
        let default = self.at.home.join(name);
        let moved = |patterns: &String| {
            let inside = default.strip_prefix(self.at.paths(patterns.rsplit('|').next()?).first()?).ok()?;
            Some(self.at.paths(patterns).first()?.join(inside).components().collect())
        };
        self.rules.folders.iter().find_map(moved).unwrap_or_else(|| default.clone())
    }
}

impl OwnSpec {
    /// What to look for in a request, for each part.
    pub(crate) fn markers(&self) -> Vec<Marker> {
        self.user.parts().map(|part| Marker::of(part, &self.user.rules)).collect()
    }
}

impl OwnHome {
    pub(crate) fn populate(sandbox: &mut Sandbox, own: &OwnSpec, settings: &Settings) -> io::Result<Self> {
        let user = &own.user;
        let mut linked = LinkedHome::new(&user.rules, &user.at, &sandbox.home);
        // No file of the target's may be written through a link.
        linked.own.extend(settings.files.keys().chain(user.rules.files.keys()).map(|name| user.moved(name)));
        linked.own = outermost(linked.own);
        for folder in ["tmp", "mounts"] {
            fs::create_dir_all(sandbox.root.join(folder))?;
        }
        let _ = sandbox.links.set(linked.link()?);
        // Settings are written once they are pinned, so that the Provider's key never reaches the copy.
        let is_settings = |path: &Path| user.setup.files.iter().any(|file| file.path == path);
        for real in linked.own.iter().filter(|real| real.exists() && !is_settings(real)) {
            let choose = |relative: &Path, is_data| {
                let path = real.join(relative);
                if is_settings(&path) { Treatment::LeaveOut } else { user.rules.treatment(relative, is_data) }
            };
            let place = linked.place_of(real).expect("an own path is below a root");
            copy_chosen(real, &place, sandbox.root.parent().unwrap_or(&sandbox.root), &choose)
                .map_err(|error| io::Error::other(format!("cannot copy {}: {error}", real.display())))?;
        }
        sandbox.workspace.clone_from(&user.at.workspace);
        sandbox.users_env = Some(environment(user, sandbox, &linked));
        Ok(Self { linked })
    }

    /// Writes the settings for the next sample.
    pub(crate) fn apply(&self, sandbox: &mut Sandbox, own: &OwnSpec, settings: &Settings) -> io::Result<()> {
        let changes = Self::changes(sandbox, own, settings).map_err(io::Error::other)?;
        let covers_folder = sandbox.root.join("covers");
        let _ = Scratch::remove(&covers_folder);
        fs::create_dir(&covers_folder)?;
        let mut covers = Vec::new();
        for (real, text) in changes {
            let copied = self.linked.copy_of(&real);
            if let Some(place) = &copied {
                replace(place, text.as_deref(), &sandbox.root)?;
            }
            let is_unchanged = text.is_some() && fs::read_to_string(&real).ok() == text;
            if is_unchanged || !real.exists() || (!own.can_mount && own.user.is_copied(&real)) {
                continue;
            }
            if !own.can_mount {
                return Err(io::Error::other(format!(
                    "{} must look different to the agent, as it would choose the model server or is being tried without \
                     a part, and this kernel refuses the private mount for that",
                    real.display()
                )));
            }
            // The original of a copy is covered too: a search upwards from a project in the home can reach it.
            let cover = covers_folder.join(covers.len().to_string());
            if real.is_dir() { fs::create_dir(&cover) } else { fs::write(&cover, text.unwrap_or_default()) }?;
            covers.push((real, cover));
        }
        // What lies in a covered folder is covered first, while it can still be found.
        covers.reverse();
        let originals = self.linked.own.iter().filter(|real| real.is_dir()).filter_map(|real| real.canonicalize().ok());
        let protected = outermost(originals.chain(own.user.project_folders()).collect());
        let repository = Repository::around(&sandbox.workspace).filter(|it| protected.contains(&it.top));
        sandbox.mounts =
            own.can_mount.then(|| Mounts { store: sandbox.root.join("mounts"), protected, covers, repository });
        Ok(())
    }

    /// The text of each settings file, rewritten and pinned, and none for each path that is left out.
    fn changes(
        sandbox: &Sandbox,
        own: &OwnSpec,
        settings: &Settings,
    ) -> Result<BTreeMap<PathBuf, Option<String>>, Box<dyn Error + Send + Sync>> {
        let user = &own.user;
        let mut changes = BTreeMap::new();
        changes.extend(own.rewrites.iter().map(|rewrite| (rewrite.path.clone(), rewrite.text.clone())));
        for file in &user.setup.files {
            let Some(text) = changes.entry(file.path.clone()).or_insert_with(|| Some(file.document.text().into()))
            else {
                continue;
            };
            let mut document = Document::parse(&file.path, text)?;
            settings.remove_provider(&mut document)?;
            // No turn ends, so this only guards against an agent that ends one by itself.
            if own.can_mount || user.is_copied(&file.path) {
                settings.remove_endings(&mut document)?;
            }
            *text = document.text().into();
        }
        for (name, template) in settings.files.iter().chain(&user.rules.files) {
            let (path, ours) = (user.moved(name), sandbox.fill(template));
            let text = match changes.remove(&path).flatten() {
                Some(theirs) => firstout_targets::overlay(&path, &theirs, ours)?,
                None => ours,
            };
            changes.insert(path, Some(text));
        }
        Ok(changes)
    }
}

fn replace(place: &Path, text: Option<&str>, root: &Path) -> io::Result<()> {
    let folder = place.ancestors().skip(1).find_map(|folder| folder.canonicalize().ok());
    if !folder.is_some_and(|folder| folder.starts_with(root)) {
        return Err(io::Error::other(format!("{} lies behind a link, so it is no copy", place.display())));
    }
    match place.symlink_metadata() {
        Ok(found) if found.is_dir() => Scratch::remove(place)?,
        Ok(_) => fs::remove_file(place)?,
        Err(_) => {}
    }
    let Some(text) = text else { return Ok(()) };
    fs::create_dir_all(place.parent().unwrap_or(place))?;
    fs::write(place, text)
}

/// The user's own, which their servers and hooks need, without what chooses a Provider.
fn environment(user: &UserSetup, sandbox: &Sandbox, linked: &LinkedHome) -> BTreeMap<String, OsString> {
    let is_kept = |name: &str| !user.rules.unsets(name) && !name.starts_with("FIRSTOUT_");
    let inherited = user.at.env.iter().filter(|(name, _)| is_kept(name));
    let mut env: BTreeMap<_, OsString> = inherited.map(|(name, value)| (name.clone(), value.into())).collect();
    let direct = PROXY_EXCEPTIONS.iter().find_map(|name| user.at.env.get(*name)).filter(|hosts| !hosts.is_empty());
    let direct = match direct {
        Some(hosts) if hosts == "*" => hosts.clone(),
        Some(hosts) => format!("{LOOPBACK},{hosts}"),
        None => LOOPBACK.into(),
    };
    env.extend(PROXY_EXCEPTIONS.map(|name| (name.into(), direct.clone().into())));
    env.extend(linked.variables.iter().map(|(name, path)| (name.clone(), path.into())));
    env.extend([
        ("HOME".into(), sandbox.home.clone().into()),
        ("TMPDIR".into(), sandbox.root.join("tmp").into()),
        // A server that wants a sign-in would open a page at each launch.
        ("BROWSER".into(), "true".into()),
        // `git status` would rewrite the index.
        ("GIT_OPTIONAL_LOCKS".into(), "0".into()),
    ]);
    env
}
