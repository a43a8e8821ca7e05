//! Follows a command to the files that decide what it runs: through `PATH`, interpreters and wrappers.

use std::collections::HashSet;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use crate::request::base_name;
use crate::watch::{Context, Environment};
use crate::{Reason, launchers};

/// How much of a shell script is searched for the programs that it runs, and how many scripts deep.
const SCRIPT_BYTES: u64 = 64 << 10;
const SCRIPT_DEPTH: usize = 3;

#[derive(Debug)]
pub(crate) struct Program {
    /// What the agent will see, after a leading `env NAME=VALUE`.
    pub(crate) context: Context,
    pub(crate) arguments: Vec<String>,
    /// Every place where an executable was looked for, found or not.
    pub(crate) lookups: Vec<PathBuf>,
    /// The real paths of the executables and scripts that were found.
    pub(crate) entries: Vec<PathBuf>,
    /// Files that a shell is told to read in.
    pub(crate) sourced: Vec<PathBuf>,
    /// Names of programs and of packages, by which a preset may know the agent.
    pub(crate) names: Vec<String>,
    pub(crate) packages: Vec<String>,
    /// A shell or a wrapper comes first, and may change the directory or the environment unseen.
    pub(crate) is_wrapped: bool,
}

impl Program {
    pub(crate) fn resolve(mut command: &[OsString], mut environment: Environment) -> Result<Self, Reason> {
        if base_name(Path::new(&command[0])) == "env" {
            let assignments: Vec<_> = command[1..].iter().map_while(|word| word.to_str()?.split_once('=')).collect();
            let rest = &command[1 + assignments.len()..];
            let is_option = |word: &OsString| word.as_encoded_bytes().starts_with(b"-");
            if !rest.is_empty() && !command[1..=1 + assignments.len()].iter().any(is_option) {
                environment.extend(assignments.into_iter().map(|(name, value)| (name.into(), value.into())));
                command = rest;
            }
        }
        let mut program = Self {
            context: Context { environment, directory: std::env::current_dir()? },
            arguments: command[1..].iter().map(|word| word.to_string_lossy().into_owned()).collect(),
            lookups: Vec::new(),
            entries: Vec::new(),
            sourced: Vec::new(),
            names: Vec::new(),
            packages: Vec::new(),
            is_wrapped: false,
        };
        let Some(found) = program.look_up(&command[0]) else { return Ok(program) };
        let name = base_name(&found);
        if launchers::is_package_runner(&name) {
            let package = launchers::pinned_package(&program.arguments).ok_or(Reason::Unpinned(name))?.to_owned();
            // A copy installed in the project comes before the runner's cache.
            let project = std::env::current_dir()?;
            program
                .lookups
                .extend(project.ancestors().map(|it| it.join("node_modules").join(&package).join("package.json")));
            program.packages.push(package);
            program.lookups.push(found);
        } else {
            program.follow(&found, 0)?;
            if launchers::is_shell(&name)
                && program.arguments.iter().take_while(|it| it.starts_with('-')).any(|it| launchers::reads_profile(it))
            {
                return Err(Reason::Unpinned(format!("a login or interactive {name}")));
            }
            if name.starts_with("python") {
                program.follow_module()?;
            }
            if launchers::is_wrapper(&name) {
                program.follow_words(&program.arguments.join(" "), 1)?;
            }
        }
        for script in command[1..].iter().map(Path::new).filter(|path| is_script(path)) {
            program.add_script(script)?;
        }
        Ok(program)
    }

    fn look_up(&mut self, name: &OsStr) -> Option<PathBuf> {
        let candidates: Vec<_> = if name.as_encoded_bytes().contains(&b'/') {
            vec![name.into()]
        } else {
            let path = self
                .context
                .environment
                .get(OsStr::new("PATH"))
                .map_or(OsStr::new("/bin:/usr/bin"), OsString::as_os_str);
            std::env::split_paths(path).map(|folder| folder.join(name)).collect()
        };
        let is_executable =
            |path: &PathBuf| path.metadata().is_ok_and(|it| it.is_file() && it.permissions().mode() & 0o111 != 0);
        let found = candidates.iter().position(is_executable)?;
        self.lookups.extend_from_slice(&candidates[..=found]);
        Some(candidates[found].clone())
    }

    fn follow(&mut self, executable: &Path, depth: usize) -> Result<(), Reason> {
        let real = executable.canonicalize()?;
        if self.entries.contains(&real) {
            return Ok(());
        }
        let names = [base_name(executable), base_name(&real)];
        let first_argument = self.arguments.first().map(String::as_str).filter(|_| depth == 0);
        if let Some(name) =
            names.iter().find(|it| launchers::is_opaque(it, first_argument) || launchers::is_package_runner(it))
        {
            return Err(Reason::Unpinned(name.clone()));
        }
        self.is_wrapped |= depth == 0 && launchers::is_wrapper(&names[0]);
        self.names.extend(names);
        self.add_entry(real.clone());

        let script = read_script(&real).unwrap_or_default();
        let (first_line, body) = script.split_once('\n').unwrap_or((&script, ""));
        let is_env_syntax =
            |word: &&str| base_name(Path::new(word)) == "env" || word.starts_with('-') || word.contains('=');
        let Some(interpreter) = first_line.split_whitespace().find(|word| !is_env_syntax(word)) else { return Ok(()) };
        if let Some(found) = self.look_up(interpreter.as_ref()) {
            self.follow(&found, depth + 1)?;
        }
        if launchers::is_shell(&base_name(Path::new(interpreter))) && depth < SCRIPT_DEPTH {
            self.is_wrapped |= depth == 0;
            self.follow_words(body, depth + 1)?;
        }
        Ok(())
    }

    /// Takes every word of shell text for a possible program or script. One too many costs a miss at worst.
    fn follow_words(&mut self, text: &str, depth: usize) -> Result<(), Reason> {
        let lines = text.lines().filter(|line| !line.trim_start().starts_with('#'));
        let mut seen = HashSet::new();
        for command in lines.flat_map(|line| line.split(|letter| ";&|()`".contains(letter))) {
            let words: Vec<_> = command
                .split(|it: char| it.is_whitespace() || "\"'".contains(it))
                .filter(|it| !it.is_empty())
                .collect();
            for (before, &word) in [""].into_iter().chain(words.iter().copied()).zip(&words) {
                let expanded = word.starts_with(['~', '$']).then(|| self.context.expand(Path::new(word)).pop());
                let path = expanded.unwrap_or_else(|| Some(word.into())).unwrap_or_default();
                if matches!(before, "." | "source") {
                    self.sourced.extend(self.context.locate(&path).filter(|file| file.is_file()));
                }
                let is_run = before == "exec" && !word.contains(['<', '>']);
                if !seen.insert(word) && !is_run {
                    continue;
                }
                if let Some(found) = self.look_up(path.as_os_str()) {
                    self.follow(&found, depth)?;
                } else if is_script(&path) {
                    self.add_script(&path)?;
                } else if is_run {
                    return Err(Reason::Unpinned("a shell's exec".into()));
                }
            }
        }
        Ok(())
    }

    /// `python -m NAME` is pinned down only where the module lies in this directory or on `PYTHONPATH`.
    fn follow_module(&mut self) -> Result<(), Reason> {
        let mut options = self.arguments.iter().skip_while(|it| it.starts_with('-') && *it != "-m");
        let Some(module) = options.next().filter(|it| *it == "-m").and(options.next()) else { return Ok(()) };
        let top = module.split('.').next().unwrap_or_default();
        let listed = self.context.environment.get(OsStr::new("PYTHONPATH")).into_iter().flat_map(std::env::split_paths);
        let files = [format!("{top}/__init__.py"), format!("{top}/__main__.py"), format!("{top}.py")];
        let mut candidates =
            [PathBuf::new()].into_iter().chain(listed).flat_map(|folder| files.clone().map(|file| folder.join(file)));
        let found = candidates.find(|file| file.is_file()).ok_or(Reason::Unpinned("python -m".into()))?;
        drop(candidates);
        self.add_script(&found)
    }

    fn add_script(&mut self, path: &Path) -> Result<(), Reason> {
        self.lookups.push(path.into());
        self.add_entry(path.canonicalize()?);
        Ok(())
    }

    fn add_entry(&mut self, real: PathBuf) {
        self.packages.extend(installed_package(&real));
        self.entries.push(real);
    }
}

/// A file of code that an interpreter is given.
pub(crate) fn is_script(path: &Path) -> bool {
    const EXTENSIONS: [&str; 8] = ["js", "mjs", "cjs", "ts", "mts", "py", "rb", "sh"];
    let by_name = |path: &Path| path.extension().is_some_and(|end| EXTENSIONS.iter().any(|known| end == *known));
    path.is_file() && (by_name(path) || path.canonicalize().is_ok_and(|real| by_name(&real)))
}

/// The text after the `#!` that a script starts with.
fn read_script(path: &Path) -> Option<String> {
    let (mut file, mut start, mut rest) = (File::open(path).ok()?, [0; 2], Vec::new());
    file.read_exact(&mut start).ok().filter(|()| &start == b"#!")?;
    file.take(SCRIPT_BYTES).read_to_end(&mut rest).ok()?;
    Some(String::from_utf8_lossy(&rest).into_owned())
}

/// The name of the npm package that holds `path`, from the path alone.
fn installed_package(path: &Path) -> Option<String> {
    let path = path.to_string_lossy();
    let mut parts = path.rsplit_once("/node_modules/")?.1.split('/');
    let first = parts.next()?;
    Some(if first.starts_with('@') { format!("{first}/{}", parts.next()?) } else { first.into() })
}
