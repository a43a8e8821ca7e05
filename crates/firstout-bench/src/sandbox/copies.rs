//! Fills a sample from `[copy.home]` and `[copy.workspace]`.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use firstout_targets::{Settings, Setup, Surroundings, Treatment};

use super::{Sandbox, repository};
use crate::copy::copy_chosen;
use crate::linked_home::LinkedHome;

pub(super) fn populate(sandbox: &Sandbox, settings: &Settings) -> io::Result<()> {
    let skipped = sandbox.root.parent().unwrap_or(&sandbox.root);
    let own_folders = link_rest_of_home(sandbox, settings)?;
    for (folder, copies) in [(&sandbox.home, &settings.copy.home), (&sandbox.workspace, &settings.copy.workspace)] {
        for (destination, source) in copies {
            let source = PathBuf::from(sandbox.fill(source));
            let destination: PathBuf = folder.join(destination).components().collect();
            // A file that the target names by itself is copied whatever it is.
            let choose = |relative: &Path, is_data: bool| {
                let path = destination.join(relative);
                let inside = own_folders.iter().find_map(|own| path.strip_prefix(own).ok());
                settings.mine.as_ref().zip(inside).map_or(Treatment::Copy, |(rules, it)| rules.treatment(it, is_data))
            };
            copy_chosen(&source, &destination, skipped, &choose)
                .and_then(|()| repository::finish_copy(&source, &destination, skipped))
                .map_err(|error| io::Error::other(format!("cannot copy {}: {error}", source.display())))?;
        }
    }
    pin_provider(sandbox, settings).map_err(io::Error::other)
}

/// Settings from the user's home name hooks and servers elsewhere in it. Returns the agent's folders in the sample.
fn link_rest_of_home(sandbox: &Sandbox, settings: &Settings) -> io::Result<Vec<PathBuf>> {
    let (Some(rules), Some(home)) = (&settings.mine, std::env::home_dir()) else { return Ok(Vec::new()) };
    let at = Surroundings { home, workspace: sandbox.workspace.clone(), env: [].into() };
    let mut linked = LinkedHome::new(rules, &at, &sandbox.home);
    let own_folders: Vec<_> = linked.own.iter().filter_map(|own| linked.place_of(own)).collect();
    let is_users = |source: &str| linked.own.iter().any(|own| Path::new(source).starts_with(own));
    if settings.copy.home.values().any(|source| is_users(&sandbox.fill(source))) {
        let written = settings.copy.home.keys().chain(settings.files.keys()).chain(rules.files.keys());
        linked.own.extend(written.map(|name| at.home.join(name).components().collect::<PathBuf>()));
        let _ = sandbox.links.set(linked.link()?);
    }
    Ok(own_folders)
}

/// The turn runs to its end here, so the hooks of that end are taken out too.
fn pin_provider(sandbox: &Sandbox, settings: &Settings) -> Result<(), Box<dyn std::error::Error + Send + Sync>> {
    let Some(rules) = settings.setup.as_ref().filter(|_| settings.has_copies()) else { return Ok(()) };
    let at = Surroundings { home: sandbox.home.clone(), workspace: sandbox.workspace.clone(), env: [].into() };
    let is_a_copy = |path: &Path| path.canonicalize().is_ok_and(|real| real.starts_with(&sandbox.root));
    for mut file in Setup::read(rules, &at)?.files.into_iter().filter(|file| is_a_copy(&file.path)) {
        let before = file.document.text().to_owned();
        settings.remove_provider(&mut file.document)?;
        settings.remove_endings(&mut file.document)?;
        if file.document.text() != before {
            fs::write(&file.path, file.document.text())?;
        }
    }
    Ok(())
}
