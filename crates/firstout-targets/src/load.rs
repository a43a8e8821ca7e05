//! Turns a TARGET argument into a checked target, before any agent starts.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use firstout_process::{cannot_run, check_line_endings};
use serde::de::DeserializeOwned;
use toml::{Table, Value};

use crate::{PRESETS, Preset, Settings, TargetError, Template, package};

const MAX_FILE_BYTES: u64 = 4 << 20;
const MAX_EXTENDS: usize = 8;

#[derive(Debug, Clone)]
pub struct Target {
    /// What reports call it.
    pub name: String,
    /// Its programs and copy sources are absolute paths that exist.
    pub settings: Settings,
}

impl Target {
    /// As [`Self::load`], for anything but a release.
    pub(crate) fn load_installed(argument: &str) -> Result<Self, TargetError> {
        let (source, executable) = match argument.split_once('=') {
            Some((source, executable)) if !Path::new(argument).is_file() => (source, Some(executable)),
            _ => (argument, None),
        };
        let invalid = |reason: &str| TargetError::invalid(&source, reason);
        let mut settings = Settings::read(source)?;
        settings.check().map_err(|reason| invalid(&reason))?;
        if let Some(executable) = executable {
            if executable.is_empty() {
                return Err(invalid("name an executable after the `=`"));
            }
            // A bare name is a file in this folder if there is one, as in `qwen=cli.js`.
            let is_path = executable.contains('/') || Path::new(executable).is_file();
            let program = if is_path { locate(Path::new(""), executable)? } else { executable.into() };
            settings.command[0] = Template::literal(&program);
        }
        let mcp_commands = settings.mcp_servers.values_mut().map(|server| &mut server.command);
        for command in mcp_commands.chain([&mut settings.command]) {
            resolve_program(source, command)?;
            let program = command[0].as_literal().unwrap_or_default();
            check_line_endings(&program).map_err(|error| invalid(&cannot_run(&program, &error)))?;
        }
        for copied in settings.copy.home.values().chain(settings.copy.workspace.values()) {
            let path = copied.as_literal().ok_or_else(|| invalid("a [copy] source may use only ${here}"))?;
            std::fs::metadata(&path)
                .map_err(|error| invalid(&format!("cannot read the [copy] source {path}: {error}")))?;
        }
        let stem = || Path::new(source).file_stem().unwrap_or_default().to_string_lossy().into_owned();
        let name = if executable.is_some() { argument.into() } else { settings.name.clone().unwrap_or_else(stem) };
        Ok(Self { name, settings })
    }
}

impl Settings {
    /// Reads a preset or a file, without looking for its executable.
    pub fn read(source: &str) -> Result<Self, TargetError> {
        read_table(source, Path::new(""), 0)?.try_into().map_err(|error| TargetError::invalid(&source, &error))
    }
}

/// Reads a TOML file of the user's.
pub fn read_toml<T: DeserializeOwned>(path: &Path) -> Result<T, TargetError> {
    parse(&path.display().to_string(), &read_text(path)?)
}

fn read_text(path: &Path) -> Result<String, TargetError> {
    let mut bytes = Vec::new();
    let read = File::open(path).and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes));
    if read.map_err(TargetError::unreadable(path))? as u64 > MAX_FILE_BYTES {
        return Err(TargetError::invalid(&path.display(), "it is over the limit of 4 MiB. Use [copy] for large files"));
    }
    let text = String::from_utf8(bytes);
    // Inside a multi-line string, TOML would keep the carriage returns.
    text.map(|text| text.replace("\r\n", "\n"))
        .map_err(|_| TargetError::invalid(&path.display(), "it is not UTF-8, which TOML requires. Save it as UTF-8"))
}

/// The error gives the line's number and not its text, which may hold a key.
fn parse<T: DeserializeOwned>(origin: &str, text: &str) -> Result<T, TargetError> {
    toml::from_str(text).map_err(|error| {
        let line = text.bytes().take(error.span().unwrap_or_default().start).filter(|&byte| byte == b'\n').count() + 1;
        TargetError::invalid(&format!("{origin}, line {line}"), error.message())
    })
}

pub(crate) fn is_target_file(path: impl AsRef<Path>) -> bool {
    path.as_ref().extension().is_some_and(|end| end.eq_ignore_ascii_case("toml"))
}

fn read_table(source: &str, relative_to: &Path, depth: usize) -> Result<Table, TargetError> {
    let path = relative_to.join(source);
    let (origin, text, here) = if is_target_file(&path) {
        let folder = path.canonicalize().map_err(TargetError::unreadable(&path))?.with_file_name("");
        (path.display().to_string(), read_text(&path)?, folder.components().collect())
    } else {
        (source.into(), Preset::named(source)?.text.into(), PathBuf::new())
    };
    // Each file is checked by itself first, while an error can still name its line.
    let extends = parse::<Settings>(&origin, &text)?.extends;
    let mut table: Table = parse(&origin, &text)?;
    anchor(&mut table, &here)?;
    let Some(base) = extends else { return Ok(table) };
    if depth == MAX_EXTENDS {
        return Err(TargetError::invalid(&origin, "`extends` goes in a circle, or over 8 files deep"));
    }
    let mut merged = read_table(&base, &here, depth + 1)?;
    merged.remove("name");
    merge(&mut merged, table);
    Ok(merged)
}

/// Tables merge; other values replace.
pub(crate) fn merge(base: &mut Table, over: Table) {
    for (key, value) in over {
        match (base.get_mut(&key), value) {
            (Some(Value::Table(inner)), Value::Table(over)) => merge(inner, over),
            (_, value) => drop(base.insert(key, value)),
        }
    }
}

/// Fills in what depends on where the file is, since merging forgets that.
fn anchor(table: &mut Table, here: &Path) -> Result<(), TargetError> {
    let firstout = std::env::current_exe().map_err(TargetError::unreadable("firstout's own path"))?;
    for (key, value) in table.iter_mut() {
        for_each_string(value, &mut |text| {
            *text = Template::bind(text, "here", &here.to_string_lossy());
            *text = Template::bind(text, "firstout", &firstout.to_string_lossy());
        });
        let mut paths = Vec::new();
        match key.as_str() {
            "command" => paths.extend(value.get_mut(0)),
            "mcp_servers" => {
                paths.extend(inner_values(value).filter_map(|server| server.get_mut("command")?.get_mut(0)));
            }
            "copy" => paths.extend(inner_values(value).flat_map(inner_values)),
            _ => {}
        }
        for path in paths {
            // A program without a slash is looked for on PATH.
            if let Value::String(text) = path
                && (key == "copy" || text.contains('/'))
                && !text.starts_with("${")
            {
                *text = locate(here, text)?;
            }
        }
    }
    Ok(())
}

fn inner_values(table: &mut Value) -> impl Iterator<Item = &mut Value> {
    table.as_table_mut().into_iter().flatten().map(|(_, value)| value)
}

fn for_each_string(value: &mut Value, change: &mut impl FnMut(&mut String)) {
    match value {
        Value::String(text) => change(text),
        Value::Array(items) => items.iter_mut().for_each(|item| for_each_string(item, change)),
        Value::Table(table) => table.iter_mut().for_each(|(_, item)| for_each_string(item, change)),
        _ => {}
    }
}

/// Makes a path absolute.
fn locate(folder: &Path, path: &str) -> Result<String, TargetError> {
    let joined = match (path.strip_prefix("~/"), std::env::home_dir()) {
        (Some(rest), Some(home)) => home.join(rest),
        _ => folder.join(path),
    };
    Ok(std::path::absolute(&joined).map_err(TargetError::unreadable(&joined))?.to_string_lossy().into_owned())
}

fn npm_package_of(program: &str) -> Option<String> {
    // `targets` and `measure` ask this for each absent agent, so only a preset that mentions it is parsed.
    let likely = PRESETS.iter().filter(|preset| preset.text.contains(program));
    let mut presets = likely.filter_map(|preset| Settings::read(preset.name).ok());
    presets.find(|preset| preset.command[0].to_string() == program)?.npm_package
}

fn resolve_program(target: &str, command: &mut Vec<Template>) -> Result<(), TargetError> {
    let program = command.first().and_then(Template::as_literal).ok_or_else(|| {
        let reason = "a command must start with a program that exists before the run, so only ${here} and \
                      ${firstout} may be in it. To run a file of the sample's, start with its interpreter";
        TargetError::invalid(&target, reason)
    })?;
    if !program.contains('/') {
        let found = which::which(&program).map_err(|_| {
            if program.contains(' ') {
                TargetError::invalid(&target, &format!("give each word of `{program}` as a string of its own"))
            } else {
                TargetError::NotOnPath { target: target.into(), npm_package: npm_package_of(&program), program }
            }
        })?;
        command[0] = Template::literal(&locate(Path::new(""), &found.to_string_lossy())?);
        return Ok(());
    }
    let problem = match std::fs::metadata(&program) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => "does not exist. Check the path, or build it first",
        Err(error) => return Err(TargetError::unreadable(program)(error)),
        Ok(found) if !found.is_file() => "is not a file. Name the executable itself",
        Ok(found) if found.permissions().mode() & 0o111 != 0 => return Ok(()),
        // Bundlers often leave their output without the executable bit.
        Ok(_) if package::is_javascript(Path::new(&program)) => {
            command.insert(0, Template::literal("node"));
            return resolve_program(target, command);
        }
        Ok(_) => "is not executable. Run `chmod +x` on it, or start the command with its interpreter",
    };
    Err(TargetError::NotExecutable { target: target.into(), path: program.into(), problem })
}
