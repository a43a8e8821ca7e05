//! What a spare has learnt from the network, a keyring or another service. No trace shows when that changes.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use firstout_targets::PatternContext;

use crate::Reason;
use crate::watch::Context;

/// For how long an answer from outside is taken to hold.
const TRUST_MINUTES: u64 = 5;

/// A launcher may ask its registry before its agent shows. After this long, no preset will vouch for the spare.
const LAUNCHER_TIME: Duration = Duration::from_mins(1);

/// Where GNOME Keyring and `KWallet` store what they serve over the session bus.
const KEYRING_FOLDERS: [&str; 2] = ["keyrings", "kwalletd"];

pub(super) struct Outside {
    /// By `--trust-services`.
    is_trusted: bool,
    /// The first source, and when it was asked, since boot.
    first: Option<(String, Duration)>,
}

impl Outside {
    pub(super) fn new(is_trusted: bool) -> Self {
        Self { is_trusted, first: None }
    }

    /// For a source that no preset vouches for. It may hold secrets, or run things where we do not see them.
    pub(super) fn allow(&mut self, source: &str, now: Duration) -> Result<(), Reason> {
        if !self.is_trusted {
            return Err(Reason::UsedService(source.into()));
        }
        self.note(source, now);
        Ok(())
    }

    pub(super) fn note(&mut self, source: &str, now: Duration) {
        self.first.get_or_insert_with(|| (source.into(), now));
    }

    /// The agents of presets ask for updates, models and the state of an account, which keep for some minutes.
    pub(super) fn check(&self, has_preset: bool, is_claimed: bool, now: Duration) -> Result<(), Reason> {
        match &self.first {
            Some((source, at)) if !has_preset && !self.is_trusted && (is_claimed || now >= *at + LAUNCHER_TIME) => {
                Err(Reason::UsedService(source.clone()))
            }
            Some((source, at)) if now >= *at + Duration::from_mins(TRUST_MINUTES) => {
                Err(Reason::OldAnswer(source.clone(), TRUST_MINUTES))
            }
            _ => Ok(()),
        }
    }
}

/// The folders of the desktop's keyrings, if `socket` is the session bus.
pub(super) fn keyrings_behind(socket: &Path, context: &Context) -> Vec<PathBuf> {
    let address = context.environment.get(OsStr::new("DBUS_SESSION_BUS_ADDRESS")).map(|it| it.to_string_lossy());
    let named = address.as_deref().and_then(|it| it.strip_prefix("unix:path=")?.split(',').next());
    if named.map(Path::new) != Some(socket) && context.expand(Path::new("$XDG_RUNTIME_DIR/bus")) != [socket] {
        return Vec::new();
    }
    let data = ["$XDG_DATA_HOME", "~/.local/share"].iter().find_map(|folder| context.expand(Path::new(folder)).pop());
    data.iter().flat_map(|data| KEYRING_FOLDERS.map(|name| data.join(name))).filter(|path| path.is_dir()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_answer_holds_for_five_minutes_from_the_first_and_only_where_someone_vouches_for_it() {
        let at = Duration::from_mins;
        for (is_trusted, has_preset) in [(true, false), (false, true)] {
            let mut outside = Outside::new(is_trusted);
            assert_eq!(outside.check(false, true, at(100)), Ok(()));
            outside.note("the network", at(1));
            outside.note("the network", at(4));
            assert_eq!(outside.check(has_preset, true, at(5)), Ok(()));
            assert_eq!(outside.check(has_preset, false, at(6)), Err(Reason::OldAnswer("the network".into(), 5)));
            let unknown =
                [(false, 1), (true, 1), (false, 2)].map(|(is_claimed, now)| outside.check(false, is_claimed, at(now)));
            assert_eq!(unknown.map(|verdict| verdict.is_ok()), [true, is_trusted, is_trusted]);
        }
    }
}
