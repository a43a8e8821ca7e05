//! What a command runs: its program, its scripts and modules, and what its shell scripts and interpreters name.
//!
//! It runs nothing and takes a fraction of a millisecond, so a name that only a shell could work out is not found.

use std::collections::{HashSet, VecDeque};
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// Extensions of code. A file may load its neighbours of the same language.
const LANGUAGES: [&[&str]; 7] = [
    &["js", "jsx", "mjs", "cjs", "ts", "tsx", "mts", "cts", "node", "wasm"],
    &["py"],
    &["rb"],
    &["pl"],
    &["php"],
    &["jar"],
    &["dll"],
];
/// Programs that run a folder or a module too, without their versions.
const MODULE_RUNNERS: [&str; 6] = ["node", "nodejs", "bun", "tsx", "python", "pypy"];
const OTHER_INTERPRETERS: [&str; 8] = ["deno", "ruby", "perl", "java", "sh", "bash", "dash", "env"];

/// How many words are tried as programs or files, and how much of a script is read.
const MAX_WORDS: usize = 64;
const SCRIPT_BYTES: u64 = 4 << 10;

#[derive(Debug, Clone)]
pub(crate) struct RunFile {
    pub(crate) named: PathBuf,
    pub(crate) real: PathBuf,
}

#[derive(Default)]
pub(crate) struct Resolved {
    /// The program is the first. One real file may come under several names.
    pub(crate) files: Vec<RunFile>,
    /// Relative words, which may be packages for `npx`.
    pub(crate) names: Vec<PathBuf>,
    words: HashSet<OsString>,
    /// Shell scripts wait their turn, so that a long one far down, such as pyenv's, cannot use up the limit on words.
    unread_scripts: VecDeque<String>,
    /// Where a relative name may be meant: where the command starts, and in each folder that it names.
    folders: Vec<PathBuf>,
    /// Elsewhere, a folder or a bare word is the project that the command works on, or a subcommand.
    runs_next_word: bool,
}

impl Resolved {
    /// `cwd` is `None` for a command that starts in a folder yet to be made. Fails if the program cannot be found.
    pub(crate) fn of(command: &[OsString], cwd: Option<&Path>) -> Option<Self> {
        let (program, arguments) = command.split_first()?;
        let mut resolved = Self { folders: cwd.map(Into::into).into_iter().collect(), ..Self::default() };
        resolved.add_file(&which::which(program).ok()?);
        resolved.runs_next_word = is_one_of(Path::new(program), &MODULE_RUNNERS);
        for argument in arguments {
            resolved.add_word(argument);
            // One argument may be a whole command, as after `sh -c`.
            resolved.add_text(&argument.to_string_lossy());
        }
        while let Some(script) = resolved.unread_scripts.pop_front() {
            resolved.add_text(&script);
        }
        Some(resolved)
    }

    fn add_text(&mut self, text: &str) {
        let is_break = |letter: char| letter.is_whitespace() || "\"';&|=()".contains(letter);
        for word in text.lines().filter(|line| !line.starts_with('#')).flat_map(|line| line.split(is_break)) {
            self.add_word(word.as_ref());
            if let Some(rest) = after_unknown_folder(word) {
                self.add_word(format!("./{rest}").as_ref());
            }
        }
    }

    fn add_word(&mut self, word: &OsStr) {
        let (path, is_run) = (Path::new(word), self.runs_next_word);
        let is_option = word.as_bytes().first().is_none_or(|first| *first == b'-');
        self.runs_next_word = if is_option { is_run || word == "-m" } else { is_one_of(path, &MODULE_RUNNERS) };
        if is_option || self.words.len() >= MAX_WORDS || !self.words.insert(word.into()) {
            return;
        }
        let places = |form: &PathBuf| {
            if form.is_absolute() {
                vec![form.clone()]
            } else {
                self.folders.iter().map(|folder| folder.join(form)).collect()
            }
        };
        // A file, a module for `python -m`, or a folder for `node`.
        let forms = [path.into(), path.with_added_extension("py"), path.join("__main__.py"), path.join("index.js")];
        let named: Vec<_> = forms[..if is_run { forms.len() } else { 1 }].iter().flat_map(places).collect();
        self.folders.extend(named.first().filter(|folder| folder.is_dir()).cloned());
        // Other files are data, such as a database, which changes with each call.
        let is_program = |file: &Path| word.as_bytes().contains(&b'/') && which::which(file).is_ok();
        for file in
            named.iter().filter(|file| language(file).is_some() || has_extension(file, &["sh"]) || is_program(file))
        {
            self.add_file(file);
        }
        self.names.extend(path.is_relative().then(|| path.into()));
        if (!word.as_bytes().contains(&b'/') || path.extension().is_none())
            && let Ok(program) = which::which(word)
        {
            self.add_file(&program);
        }
    }

    fn add_file(&mut self, named: &Path) {
        let Some(real) = named.is_file().then(|| named.canonicalize().ok()).flatten() else { return };
        let is_known = self.files.iter().any(|file| file.real == real);
        self.files.push(RunFile { named: named.into(), real: real.clone() });
        let Some((interpreter, body)) = read_script(&real).filter(|_| !is_known) else { return };
        self.add_text(&interpreter);
        if let Some(file) = behind_shim(named) {
            self.add_file(&file);
        } else if interpreter.trim_end().ends_with("sh") {
            self.folders.extend(real.parent().map(Into::into));
            self.unread_scripts.push_back(body);
        }
    }
}

/// The rest of `$DIR/rest`, or of `$(dirname "$0")/rest` once it is split. Such a folder is usually the script's own.
fn after_unknown_folder(word: &str) -> Option<&str> {
    let word = word.rsplit_once('}').map_or(word, |(_, rest)| rest);
    let (folder, rest) = word.split_once('/')?;
    (folder.starts_with('$') || folder.is_empty() && !Path::new(word).exists()).then_some(rest)
}

/// pnpm and Yarn link a program through a shell script, which names its file relative to `$basedir`.
pub(crate) fn behind_shim(path: &Path) -> Option<PathBuf> {
    let folder = path.parent().filter(|folder| folder.ends_with("node_modules/.bin") && !path.is_symlink())?;
    let script = std::fs::read_to_string(path).ok()?;
    let named =
        script.split("\"$basedir/../").skip(1).filter_map(|rest| Some(folder.join("..").join(rest.split_once('"')?.0)));
    named.into_iter().find(|file| file.is_file())
}

/// The first line of a file after its `#!`, and the start of the rest.
pub(crate) fn read_script(path: &Path) -> Option<(String, String)> {
    let start = start_of(path, SCRIPT_BYTES);
    let script = start.strip_prefix("#!")?;
    let (interpreter, body) = script.split_once('\n').unwrap_or((script, ""));
    Some((interpreter.into(), body.into()))
}

/// Empty if it cannot be read.
pub(crate) fn start_of(file: &Path, bytes: u64) -> String {
    let mut start = Vec::new();
    let _ = File::open(file).and_then(|file| file.take(bytes).read_to_end(&mut start));
    String::from_utf8_lossy(&start).into()
}

/// The Python virtual environment whose `bin` holds `program`.
pub(crate) fn python_environment(program: &Path) -> Option<&Path> {
    program.ancestors().nth(2).filter(|root| root.join("pyvenv.cfg").exists())
}

pub(crate) fn is_interpreter(program: &Path) -> bool {
    is_one_of(program, &MODULE_RUNNERS) || is_one_of(program, &OTHER_INTERPRETERS)
}

fn is_one_of(program: &Path, names: &[&str]) -> bool {
    let name = program.file_name().unwrap_or_default().to_string_lossy();
    names.contains(&name.trim_end_matches(|letter: char| letter.is_ascii_digit() || letter == '.'))
}

/// The extensions of the language that `file` is in.
pub(crate) fn language(file: &Path) -> Option<&'static [&'static str]> {
    LANGUAGES.into_iter().find(|language| has_extension(file, language))
}

pub(crate) fn has_extension(file: &Path, extensions: &[&str]) -> bool {
    file.extension().is_some_and(|own| extensions.iter().any(|extension| own == *extension))
}
