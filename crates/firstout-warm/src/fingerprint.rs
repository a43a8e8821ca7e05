//! Everything but files that a spare must share with the launch that claims it.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::environment::{self, Environment};
use crate::{Reason, Request};

/// When one of these changes, no later launch can use the spare. Any other difference may be that between two clients.
const PASSING: [&str; 3] = ["date", "directory", "build of firstout"];

/// How many differences a reason names.
const NAMED: usize = 8;

/// A digest for each thing that is compared, under the name that a miss gives it.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Fingerprint(BTreeMap<String, String>);

impl Fingerprint {
    /// Of an agent that this process would start now.
    pub(crate) fn take(request: &Request) -> io::Result<Self> {
        let mut print =
            Self::of_environment(environment::to_compare(std::env::vars_os().collect(), &request.ignore_env));
        for (name, value) in firstout_process::inherited_settings()? {
            print.add(name.into(), [value]);
        }
        print.add("command".into(), &request.command);
        print.add("directory".into(), [std::env::current_dir()?]);
        print.add("--watch".into(), &request.watch);
        print.add("--ignore".into(), &request.ignore);
        print.add("--ignore-env".into(), &request.ignore_env);
        print.add("--session".into(), [request.makes_session.to_string()]);
        print.add("--trust-services".into(), [request.trusts_services.to_string()]);
        // Agents tell the model today's date.
        print.add("date".into(), [chrono::Local::now().date_naive().to_string()]);
        Ok(print)
    }

    fn of_environment(variables: Environment) -> Self {
        let mut print = Self::default();
        for (name, value) in variables {
            print.add(format!("variable {}", name.display()), [&name, &value]);
        }
        print
    }

    fn add(&mut self, name: String, parts: impl IntoIterator<Item = impl AsRef<OsStr>>) {
        self.0.entry(name).or_default().push_str(&digest(parts));
    }

    /// Equal for launches that can share spares.
    pub(crate) fn environment(&self) -> String {
        digest(self.0.iter().filter(|(name, _)| !PASSING.contains(&name.as_str())).flat_map(<[_; 2]>::from))
    }

    pub(crate) fn compare(&self, other: &Self) -> Result<(), Reason> {
        let names: BTreeSet<_> = self.0.keys().chain(other.0.keys()).collect();
        let mut changed: Vec<_> = names.into_iter().filter(|&n| self.0.get(n) != other.0.get(n)).cloned().collect();
        if changed.len() > NAMED {
            let rest = changed.split_off(NAMED).len();
            changed.push(format!("{rest} more"));
        }
        if changed.is_empty() { Ok(()) } else { Err(Reason::Changed(changed)) }
    }
}

/// 128 bits in hexadecimal. No part can hold the NUL that separates them.
pub(crate) fn digest(parts: impl IntoIterator<Item = impl AsRef<OsStr>>) -> String {
    let mut hash = Sha256::new();
    for part in parts {
        hash.update(part.as_ref().as_bytes());
        hash.update([0]);
    }
    hex::encode(&hash.finalize()[..16])
}

#[cfg(test)]
mod tests {
    use std::ffi::OsString;
    use std::os::unix::ffi::OsStringExt;

    use super::*;

    fn of(variables: &[(&[u8], &str)]) -> Fingerprint {
        let variables = variables.iter().map(|&(name, value)| (OsString::from_vec(name.into()), value.into()));
        Fingerprint::of_environment(environment::to_compare(variables.collect(), &[]))
    }

    #[test]
    fn order_and_volatile_variables_do_not_count() {
        let (one, other) = (of(&[(b"A", "1"), (b"B", "2"), (b"SHLVL", "1")]), of(&[(b"B", "2"), (b"A", "1")]));
        assert_eq!(one.compare(&other), Ok(()));
    }

    #[test]
    fn changed_added_and_emptied_variables_are_named() {
        let before = of(&[(b"KEY", "old"), (b"GONE", ""), (b"SAME", "x")]);
        let after = of(&[(b"KEY", "new"), (b"NEW", ""), (b"SAME", "x")]);
        let reason = before.compare(&after).unwrap_err().to_string();
        assert_eq!(reason, "changed since the spare started: variable GONE, variable KEY, variable NEW");
    }

    #[test]
    fn names_that_print_alike_stay_apart() {
        assert!(of(&[(b"A\xfe", "1")]).compare(&of(&[(b"A\xff", "1")])).is_err());
    }

    #[test]
    fn the_borders_between_arguments_count() {
        assert_ne!(digest(["ab", "c"]), digest(["a", "bc"]));
    }
}
