//! Runs the user's npm.
//!
//! It downloads with the user's settings and runs nothing. Install scripts come afterwards, and get what a sample
//! gets: no network, an empty home, and none of the user's variables. Some of them start the agent.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use firstout_process::{Exit, Keeper, Launch, Network, Scratch, Tail};
use semver::Version;
use serde::Deserialize;
use serde_json::{Value, json};

use super::cache::{MODULES, bytes_below};
use super::{GRACE, ReleaseError, report};

const TIME_LIMIT: Duration = Duration::from_mins(30);
const PROGRESS_INTERVAL: Duration = Duration::from_secs(10);
/// Room for a list of 100,000 versions.
const STDOUT_BYTES: usize = 16 << 20;
const STDERR_BYTES: usize = 1500;

/// npm's own pauses would take 70 s to say that the network is down.
const EVERY_CALL: [&str; 6] = [
    "--json",
    "--loglevel=error",
    "--global=false",
    "--update-notifier=false",
    "--fetch-retry-mintimeout=500",
    "--fetch-retry-maxtimeout=2000",
];
/// `--git` stops git dependencies where npm is too old for [`REGISTRY_ONLY`].
const DOWNLOAD: [&str; 7] = [
    "install",
    "--ignore-scripts",
    "--audit=false",
    "--fund=false",
    "--bin-links",
    "--package-lock",
    "--git=/bin/false",
];
/// As variables, since an npm that does not know an option may refuse it.
const REGISTRY_ONLY: [(&str, &str); 2] = [("npm_config_allow_git", "none"), ("npm_config_allow_remote", "none")];
const NETWORK_ERRORS: [&str; 12] = [
    "EAI_AGAIN",
    "ECONNECTIONTIMEOUT",
    "ECONNREFUSED",
    "ECONNRESET",
    "EHOSTUNREACH",
    "EIDLETIMEOUT",
    "ENETDOWN",
    "ENETUNREACH",
    "ENOTFOUND",
    "ERR_SOCKET_TIMEOUT",
    "ETIMEDOUT",
    "FETCH_ERROR",
];

/// npm's record of what it has put into `node_modules`, by path.
#[derive(Deserialize)]
struct Installed {
    packages: BTreeMap<String, InstalledPackage>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct InstalledPackage {
    has_install_script: bool,
    optional: bool,
}

struct Call<'a> {
    /// Completes "npm cannot".
    action: String,
    arguments: Vec<&'a str>,
    folder: &'a Path,
    env: Vec<(OsString, OsString)>,
    network: Network,
    scratch: Option<&'a Scratch>,
}

struct Ended {
    /// `None` past the time limit.
    exit: Option<Exit>,
    stdout: Vec<u8>,
    stderr: Vec<u8>,
}

/// The package's `versions` and `dist-tags`.
pub(super) fn view(package: &str) -> Result<Value, ReleaseError> {
    // A project's `.npmrc` must not apply here, since it does not to the install.
    let arguments = vec!["view", package, "name", "versions", "dist-tags", "--fetch-timeout=20000"];
    Call::as_user(format!("list the releases of {package}"), arguments, Path::new("/")).run()
}

/// Makes a `node_modules` with this release in `scratch`, and gives its path.
pub(super) fn install(package: &str, version: &Version, scratch: &Scratch) -> Result<PathBuf, ReleaseError> {
    let (release, project) = (format!("{package}@{version}"), scratch.path().join("project"));
    report(&format!("Installing {release} with npm"));
    // `--prefix` would also move npm's global settings, which may name the registry.
    write_manifest(&project, &json!({ "private": true }))?;
    let arguments = [&DOWNLOAD[..], &["--workspaces=false", &release]].concat();
    Call { scratch: Some(scratch), ..Call::as_user(format!("install {release}"), arguments, &project) }.run()?;
    run_scripts(&release, &project, scratch)?;
    Ok(project.join(MODULES))
}

fn run_scripts(release: &str, project: &Path, scratch: &Scratch) -> Result<(), ReleaseError> {
    let scripted = packages_with_scripts(project).map_err(|error| ReleaseError::Npm {
        action: format!("install {release}"),
        reason: format!("it left no readable list of packages, as npm 7 and later do ({error})"),
    })?;
    if scripted.is_empty() {
        return Ok(());
    }
    let network = Network::isolated_if_possible().unwrap_or(Network::Host);
    if network == Network::Host {
        report(&format!(
            "Warning: the install scripts of {release} were not run, as this host cannot keep them off the network"
        ));
        return Ok(());
    }
    let allowed: BTreeMap<_, _> = scripted.iter().map(|(name, _)| (name, true)).collect();
    write_manifest(project, &json!({ "private": true, "allowScripts": allowed }))?;
    let mut env = vec![("HOME".into(), scratch.path().into()), ("TMPDIR".into(), scratch.path().into())];
    env.extend(std::env::var_os("PATH").map(|path| ("PATH".into(), path)));
    // One call for each package, so that an optional one may fail, as it may under `npm install`.
    for (name, is_optional) in &scripted {
        let action = format!("run the install script of {name} for {release}, which gets no network");
        let arguments = vec!["rebuild", "--workspaces=false", name];
        match (Call { action, arguments, folder: project, env: env.clone(), network, scratch: Some(scratch) }).run() {
            Err(_) if *is_optional => {
                report(&format!(
                    "Warning: the install script of {name}, an optional part of {release}, failed without network"
                ));
            }
            ended => drop(ended?),
        }
    }
    Ok(())
}

/// Each one's name, and whether it is optional.
fn packages_with_scripts(project: &Path) -> io::Result<Vec<(String, bool)>> {
    let Installed { packages } = serde_json::from_slice(&fs::read(project.join(MODULES).join(".package-lock.json"))?)?;
    let scripted = packages.into_iter().filter(|(_, package)| package.has_install_script);
    Ok(scripted
        .filter_map(|(path, package)| Some((path.rsplit_once("node_modules/")?.1.into(), package.optional)))
        .collect())
}

fn write_manifest(project: &Path, manifest: &Value) -> Result<(), ReleaseError> {
    let written =
        fs::create_dir_all(project).and_then(|()| fs::write(project.join("package.json"), manifest.to_string()));
    written.map_err(ReleaseError::cache(project))
}

impl<'a> Call<'a> {
    fn as_user(action: String, arguments: Vec<&'a str>, folder: &'a Path) -> Self {
        let env = std::env::vars_os().chain(REGISTRY_ONLY.map(|(name, value)| (name.into(), value.into()))).collect();
        Self { action, arguments, folder, env, network: Network::Host, scratch: None }
    }

    /// What npm printed, or null if that is no JSON.
    fn run(&self) -> Result<Value, ReleaseError> {
        let npm = which::which("npm").ok().and_then(|npm| std::path::absolute(npm).ok()).ok_or(ReleaseError::NoNpm)?;
        let failed = |reason: String| ReleaseError::Npm { action: self.action.clone(), reason };
        let work = || tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(self.keep(&npm));
        // A thread, even one that has just ended, would keep this process out of a user namespace.
        let ended = if self.network == Network::Host { work() } else { self.network.run(work).flatten() };
        let Ended { exit, stdout, stderr } = ended.map_err(|error| failed(error.to_string()))?;
        let printed: Value = serde_json::from_slice(&stdout).unwrap_or_default();
        let error = |key: &str| printed["error"][key].as_str().unwrap_or_default();
        match exit {
            Some(Exit::Code(0)) => Ok(printed),
            None => Err(failed(format!("it took over {} minutes", TIME_LIMIT.as_secs() / 60))),
            Some(_) if NETWORK_ERRORS.contains(&error("code")) => Err(ReleaseError::NoNetwork(error("summary").into())),
            Some(exit) => Err(failed(format!("it ended with {exit}\n{}", String::from_utf8_lossy(&stderr).trim()))),
        }
    }

    /// Under a keeper, npm and its scripts end when firstout does, however that comes about.
    async fn keep(&self, npm: &Path) -> io::Result<Ended> {
        let args = self.arguments.iter().chain(&EVERY_CALL).map(Into::into).collect();
        let launch = Launch { program: npm.into(), args, env: self.env.clone(), cwd: self.folder.into(), grace: GRACE };
        let (mut keeper, pipes) = Keeper::start(launch, self.scratch).await?;
        drop(pipes.stdin);
        let (stdout, stderr, started) = (Tail::new(STDOUT_BYTES), Tail::new(STDERR_BYTES), Instant::now());
        let watch = async {
            keeper.spawn().await?;
            let exit = loop {
                match tokio::time::timeout(PROGRESS_INTERVAL, keeper.exited()).await {
                    Ok(exit) => break Some(exit?),
                    Err(_) if started.elapsed() >= TIME_LIMIT => break None,
                    Err(_) => self.report_wait(started.elapsed()),
                }
            };
            keeper.stop().await.map(|_| exit)
        };
        let drain = async {
            tokio::join!(stdout.clone().drain(pipes.stdout), stderr.clone().drain(pipes.stderr));
            Ok(())
        };
        let (exit, ()) = tokio::try_join!(watch, drain)?;
        Ok(Ended { exit, stdout: stdout.bytes(), stderr: stderr.bytes() })
    }

    fn report_wait(&self, elapsed: Duration) {
        let size = self.scratch.map(|scratch| format!(", {} MiB so far", bytes_below(scratch.path()) >> 20));
        report(&format!("Waiting for npm to {} ({} s{})", self.action, elapsed.as_secs(), size.unwrap_or_default()));
    }
}
