//! What makes two launches of a server the same.

mod environment;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use firstout_results::Credentials;

use self::environment::Environment;
use crate::digest::digest;

/// They set off the parts of a header, a URL or a `--flag=value`, which a server may repeat alone.
pub(crate) const SEPARATORS: &str = " \t=:/@?&;,'\"\\";

/// What the user asked for.
#[derive(Debug, Clone)]
pub struct Request {
    /// The server's program and arguments.
    pub command: Vec<OsString>,
    /// Start the server only for a request that needs it.
    pub lazy: bool,
    /// Variables that cannot change the server's answers, beyond the known ones.
    pub ignored_variables: Vec<OsString>,
}

impl Request {
    pub(crate) fn server(&self) -> Command {
        let mut command = Command::new(&self.command[0]);
        command.args(&self.command[1..]);
        command
    }
}

#[derive(Debug)]
pub(crate) struct Launch {
    /// Digests. A command in a directory is one server, whose code and environment may change.
    pub(crate) server: String,
    pub(crate) code: String,
    pub(crate) variables: String,
    command: Vec<OsString>,
    directory: PathBuf,
    environment: Environment,
}

impl Launch {
    /// Of the server that this process would start now. `None` if its program cannot be found.
    pub(crate) fn of(request: &Request) -> io::Result<Option<Self>> {
        let Some(code) = firstout_targets::stamp_near_code(&request.command).map(digest) else { return Ok(None) };
        let directory = std::env::current_dir()?;
        let environment = Environment::sort(std::env::vars_os(), &request.ignored_variables);
        let words = request.command.iter().map(|word| word.as_bytes());
        Ok(Some(Self {
            server: digest([directory.as_os_str().as_bytes()].into_iter().chain(words)),
            code,
            variables: digest(environment.counted.iter().flat_map(|(name, value)| [name.as_bytes(), value.as_bytes()])),
            command: request.command.clone(),
            directory,
            environment,
        }))
    }

    /// The values of arguments and variables that every launch with these digests has, in a fixed order.
    pub(crate) fn lasting_values(&self) -> Vec<String> {
        let values = self.command.iter().chain(self.environment.counted.values());
        values.map(|value| value.to_string_lossy().into_owned()).collect()
    }

    /// The values that the next launch will not have.
    pub(crate) fn passing_values(&self) -> Vec<String> {
        self.environment.passing.clone()
    }

    /// Twelve bits for each variable: enough to name one that has changed, and too few to tell its value.
    pub(crate) fn variable_marks(&self) -> BTreeMap<String, String> {
        let mark = |value: &OsString| digest([value.as_bytes()])[..3].to_owned();
        self.environment.counted.iter().map(|(name, value)| (name.to_string_lossy().into(), mark(value))).collect()
    }

    pub(crate) fn program_name(&self) -> String {
        last_part(Path::new(&self.command[0]))
    }

    pub(crate) fn project_name(&self) -> String {
        last_part(&self.directory)
    }

    /// What to mask in the server's own words: each value but for paths and flags, and each part that may be a key.
    pub(crate) fn credentials(&self) -> Credentials {
        let mut credentials = Credentials::default();
        for value in self.lasting_values().into_iter().skip(1).chain(self.passing_values()) {
            let value = if value.starts_with('-') { value.split_once('=').unwrap_or_default().1 } else { &value };
            if !(value.starts_with('/') && Path::new(value).exists()) {
                let parts = value.split(|letter| SEPARATORS.contains(letter));
                let keys = parts.filter(|part| part.contains(|letter: char| letter.is_ascii_digit()));
                // A password may have no digit. Neither have the parts of a path or a package's name, which must show.
                let words = value.split(|letter| letter != '/' && SEPARATORS.contains(letter));
                credentials.add(keys.chain(words.filter(|word| !word.contains('/'))).chain([value]).map(String::from));
            }
        }
        credentials
    }

    /// `text` as a name in the store.
    pub(crate) fn label(&self, text: &str) -> String {
        self.credentials().mask(text).chars().take(80).collect()
    }
}

fn last_part(path: &Path) -> String {
    path.file_name().unwrap_or(path.as_os_str()).to_string_lossy().into_owned()
}
