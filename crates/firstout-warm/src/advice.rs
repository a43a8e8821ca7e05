//! The commonest reason for a miss among the latest launches, and what would remove it.

use std::collections::HashSet;

use serde::Serialize;

use crate::{LaunchRecord, Reason};

#[derive(Debug, Serialize)]
pub struct Advice {
    pub reason: String,
    pub count: usize,
    /// A sentence that names `options`. `None` if nothing would help.
    pub remedy: Option<String>,
    /// To add to the launch.
    pub options: Vec<String>,
}

impl Advice {
    /// A first launch misses whatever one does, so it is named only if nothing else missed.
    pub(crate) fn of(launches: &[LaunchRecord]) -> Option<Self> {
        let misses: Vec<_> = launches.iter().filter_map(|launch| launch.miss.as_ref()).collect();
        let count = |reason: &Reason| misses.iter().filter(|other| **other == reason).count();
        let is_first = |it: &Reason| matches!(it, Reason::FirstLaunch | Reason::OtherDirectory | Reason::OtherCommand);
        let reason = *misses.iter().max_by_key(|reason| (!is_first(reason), count(reason)))?;
        let (condition, options) = remedy(reason, launches).unzip();
        let options = options.unwrap_or_default();
        let remedy = condition.map(|condition| format!("{condition}, add {}", options.join(" ")));
        Some(Self { reason: reason.to_string(), count: count(reason), remedy, options })
    }
}

/// When the options are right, and the options.
fn remedy(reason: &Reason, launches: &[LaunchRecord]) -> Option<(&'static str, Vec<String>)> {
    let option = |name: &str, value: &dyn ToString| vec![name.to_owned(), value.to_string()];
    let places = launches.iter().map(|launch| (&launch.agent, &launch.project)).collect::<HashSet<_>>().len();
    Some(match reason {
        Reason::Changed(names) => {
            let variables = names.iter().map(|name| name.strip_prefix("variable ").filter(|name| *name != "PATH"));
            let options = variables.map(|name| Some(option("--ignore-env", &name?))).collect::<Option<Vec<_>>>()?;
            ("If the agent and its tools can do without it", options.concat())
        }
        // One or two changes are the user's own edits, and ignoring those would give a stale agent.
        Reason::ChangedFile(path) if launches.iter().filter(|it| it.miss.as_ref() == Some(reason)).count() > 2 => {
            ("If it has no bearing on the agent's answers", option("--ignore", path))
        }
        Reason::WouldDelete(path) => ("If it is a log that may be overwritten", option("--ignore", path)),
        Reason::NotYetStarted => {
            let bursts = launches.split(|launch| launch.miss.as_ref() != Some(reason));
            ("For launches side by side", option("--spares", &(bursts.map(<[_]>::len).max()? + 1)))
        }
        Reason::TooMany(limit) => ("To keep one for each project", option("--max-spares", &places.max(limit + 1))),
        Reason::TooMuchMemory(mebibytes) => ("If you have the memory", option("--max-memory", &(mebibytes * 2))),
        Reason::Expired => ("To keep spares for longer", option("--ttl", &"8h")),
        Reason::UsedService(_) => ("If its answer holds for 5 minutes", vec!["--trust-services".into()]),
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn options(misses: &[Option<Reason>]) -> String {
        let launch = |miss: &Option<Reason>| LaunchRecord {
            at: std::time::UNIX_EPOCH,
            agent: "a".into(),
            project: "p".into(),
            miss: miss.clone(),
        };
        Advice::of(&misses.iter().map(launch).collect::<Vec<_>>()).unwrap().options.join(" ")
    }

    #[test]
    fn the_remedy_is_for_the_commonest_miss_that_can_be_helped() {
        let (first, busy) = (Some(Reason::FirstLaunch), Some(Reason::NotYetStarted));
        assert_eq!(options(&[first.clone(), first.clone(), Some(Reason::Expired)]), "--ttl 8h");
        assert_eq!(options(&[None, busy.clone(), busy.clone(), None, busy, Some(Reason::Expired)]), "--spares 3");
        assert_eq!(options(&[first]), "");
        let edit = [Some(Reason::ChangedFile("a".into()))];
        assert_eq!([2, 3].map(|times| options(&vec![edit[0].clone(); times])), ["", "--ignore a"]);
    }

    #[test]
    fn variables_are_ignored_only_where_that_removes_the_whole_difference() {
        let changed = |names: [&str; 2]| options(&[Some(Reason::Changed(names.map(Into::into).into()))]);
        assert_eq!(changed(["variable A", "variable B"]), "--ignore-env A --ignore-env B");
        assert_eq!(changed(["variable A", "umask"]) + &changed(["variable A", "variable PATH"]), "");
    }
}
