//! Hears of each thing that a spare is about to do: records what it learns, and refuses what would do harm.

use std::collections::HashSet;
use std::ffi::{OsStr, OsString};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::{Instant, SystemTime};

use firstout_process::{Act, Observer, Use, Verdict, since_boot};
use firstout_targets::{PatternContext, WarmRules};
use rustix::fs::FileType;
use rustix::io::Errno;

use super::outside::{self, Outside};
use super::writes::Writes;
use crate::watch::{Context, FileWatch, Interest, NodeId};
use crate::{Reason, Request};

/// Whatever the agent: caches that check themselves, a launcher's logs, and the system's name and log services.
const ALWAYS_IGNORED: [&str; 11] = [
    "~/.cache/firstout/mcp",
    "**/__pycache__",
    "$NODE_COMPILE_CACHE",
    "**/node-compile-cache",
    "~/.npm/_logs",
    "/run/nscd",
    "/run/systemd/*/io.systemd.*",
    "/run/systemd/journal",
    "/run/avahi-daemon/socket",
    "/run/dbus/system_bus_socket",
    "/var/lib/sss",
];

pub(super) struct Policy {
    pub(super) watch: FileWatch,
    writes: Writes,
    outside: Outside,
    /// The files whose content it has asked for.
    read: HashSet<NodeId>,
    /// The presets whose agents have not shown yet, and those that have.
    unseen: Vec<WarmRules>,
    seen: Vec<WarmRules>,
    /// The first thing that rules the spare out.
    objection: Option<Reason>,
    pub(super) makes_session: bool,
    /// How many paths it had touched when it was asked for its session.
    before_session: Option<usize>,
    /// From here on a signal may cut any write short.
    pub(super) is_ending: bool,
}

impl Policy {
    pub(super) fn new(request: &Request) -> Result<Self, Reason> {
        Ok(Self {
            watch: watch_for(request)?,
            writes: Writes::default(),
            read: HashSet::new(),
            outside: Outside::new(request.trusts_services),
            unseen: WarmRules::of_presets().collect(),
            seen: Vec::new(),
            objection: None,
            makes_session: false,
            before_session: None,
            is_ending: false,
        })
    }

    pub(super) fn objection(&self) -> Option<Reason> {
        self.objection.clone()
    }

    pub(super) fn poll(&mut self) -> Result<(), Reason> {
        self.objection().map_or(Ok(()), Err)?;
        self.outside.check(self.has_preset(), false, since_boot())?;
        self.watch.poll(Instant::now()).inspect_err(|_| self.writes.expect_reaction())
    }

    pub(super) fn confirm_fresh(&mut self) -> Result<(), Reason> {
        self.outside.check(self.has_preset(), true, since_boot())?;
        self.watch.confirm_unchanged()
    }

    /// Leaves out the paths that only its session has touched.
    pub(super) fn confirm_start_fresh(&mut self) -> Result<(), Reason> {
        self.watch.confirm_first_unchanged(self.before_session.unwrap_or(usize::MAX))
    }

    pub(super) fn begin_session(&mut self) {
        self.before_session = Some(self.watch.count());
        self.writes.are_needed = true;
    }

    pub(super) fn has_preset(&self) -> bool {
        !self.seen.is_empty()
    }

    /// Whether its session has read what the next one would in an agent that was `launched` earlier.
    pub(super) fn stands_for(&self, launched: SystemTime) -> bool {
        self.seen.first().is_some_and(|rules| rules.holds_next_session)
            && self.before_session.is_some_and(|count| self.watch.are_first_older_than(count, launched))
    }

    pub(super) fn close_method(&self) -> Option<String> {
        self.seen.first()?.close_method.clone()
    }

    /// For a spare that has ended unused: what its agent's next cold start would have to clean up.
    pub(super) fn remove_leftovers(&self) {
        let folders = || self.seen.iter().flat_map(|rules| &rules.leftovers);
        let is_leftover = |path: &&Path| path.parent().is_some_and(|it| folders().any(|folder| it.ends_with(folder)));
        self.writes.own_files(&self.watch).filter(is_leftover).for_each(|path| drop(std::fs::remove_file(path)));
    }

    pub(super) fn is_writing(&self) -> bool {
        self.writes.is_unfinished(&self.watch)
    }

    fn judge(&mut self, act: &Act) -> Result<Verdict, Reason> {
        match act {
            Act::Path { path, follows, usage } => return self.use_path(path, *follows, *usage),
            Act::Rename { from, to } => return self.rename(from, to),
            Act::Start { arguments, environment } => self.recognise(arguments, environment)?,
            Act::Connect(path) => self.connect(path)?,
            Act::Receive => {}
            Act::ReadKeyring => self.outside.allow("the kernel's keyring", since_boot())?,
            Act::ChangeView => return Err(Reason::Untraceable("it mounts files, as a sandbox does".into())),
        }
        Ok(Verdict::Allow)
    }

    fn use_path(&mut self, path: &Path, follows: bool, usage: Use) -> Result<Verdict, Reason> {
        let interest = match usage {
            Use::Examine => Interest::Times,
            // Another instance's line in a log is no change. Its value in a file that the spare has filled is one.
            Use::Read | Use::OpenToWrite { appends: false, .. } => Interest::Content,
            Use::Map => Interest::Mapped,
            Use::Run => {
                self.watch.touch_program(path);
                return Ok(Verdict::Allow);
            }
            _ => Interest::Presence,
        };
        let Some(node) = self.watch.touch(path, follows, interest) else { return Ok(Verdict::Allow) };
        let look = self.watch.look(node);
        if usage == Use::Read {
            self.read.insert(node);
        }
        match usage {
            Use::OpenToWrite { empties: true, .. } if !self.is_ending && self.would_lose_content(node) => {
                return Err(Reason::WouldDelete(self.label(node)));
            }
            Use::List => self.watch.list(node),
            // With its untracked cache, git takes a folder's times for its names.
            Use::Examine if self.before_session.is_some() && self.watch.is_in_work_tree(node) => self.watch.list(node),
            Use::Read if self.makes_session && look.is_some() && self.is_schedule(path) => {
                return Err(Reason::NoSession(format!("it could run the scheduled tasks in {}", self.label(node))));
            }
            Use::Read if self.is_strange(node, FileType::Fifo) => {
                return Err(Reason::Unwatchable(format!("{} is a named pipe", self.label(node))));
            }
            // To the spare the file is gone, so its cleanup goes on without a word.
            Use::Delete if self.is_protected(path, node) => {
                self.writes.note_kept(node);
                return Ok(Verdict::Skip(if look.is_some() { 0 } else { Errno::NOENT.raw_os_error() }));
            }
            Use::Create | Use::OpenToWrite { .. } if look.is_some() && self.writes.was_kept(node) => {
                return Err(Reason::WouldDelete(self.label(node)));
            }
            Use::OpenToWrite { empties: true, .. } if self.is_ending && look.is_some_and(|it| it.size > 0) => {
                return Ok(Verdict::Skip(Errno::ROFS.raw_os_error()));
            }
            Use::Create | Use::OpenToWrite { .. } | Use::Change | Use::Delete => {
                self.writes.begin(&mut self.watch, path, node, Some(usage));
            }
            _ => {}
        }
        Ok(Verdict::Allow)
    }

    fn rename(&mut self, from: &Path, to: &Path) -> Result<Verdict, Reason> {
        let nodes = [from, to].map(|path| self.watch.touch(path, false, Interest::Presence));
        let [Some(source), Some(target)] = nodes else { return Ok(Verdict::Allow) };
        if self.watch.look(source).is_some() && !self.writes.owns(self.watch.look(source)) {
            if self.is_protected(from, source) {
                return Err(Reason::WouldDelete(self.label(source)));
            }
            if self.is_ending {
                return Ok(Verdict::Skip(Errno::ROFS.raw_os_error()));
            }
        }
        if self.would_lose_content(target) || self.watch.look(target).is_some() && self.writes.was_kept(target) {
            return Err(Reason::WouldDelete(self.label(target)));
        }
        // What the spare puts in place, it has written.
        self.watch.touch(to, false, Interest::Content);
        self.writes.begin(&mut self.watch, from, source, None);
        self.writes.begin(&mut self.watch, to, target, Some(Use::Change));
        Ok(Verdict::Allow)
    }

    /// Whether an agent in use may need what is at a path. Without a preset, that is all that the spare did not make.
    fn is_protected(&self, named: &Path, node: NodeId) -> bool {
        let mut folders = self.seen.iter().flat_map(|rules| &rules.undeletable);
        let lies_in =
            |folder| named.ancestors().chain(self.watch.path(node).ancestors()).any(|it| it.ends_with(folder));
        !self.writes.owns(self.watch.look(node)) && (!self.has_preset() || folders.any(lies_in))
    }

    /// Without a preset, a file that the spare replaces unread may be the conversation of an agent in use.
    fn would_lose_content(&self, node: NodeId) -> bool {
        let look = self.watch.look(node).filter(|look| look.kind == FileType::RegularFile && look.size > 0);
        let is_accounted_for = self.writes.owns(look) || self.read.contains(&node) || self.watch.is_ignored(node);
        look.is_some() && !self.has_preset() && !is_accounted_for
    }

    fn is_schedule(&self, path: &Path) -> bool {
        self.seen.iter().flat_map(|rules| &rules.schedules).any(|name| path.ends_with(name))
    }

    /// Whether a node leads to a process outside the spare, which may give each caller something else.
    fn is_strange(&self, node: NodeId, kind: FileType) -> bool {
        let look = self.watch.look(node);
        look.is_some_and(|it| it.kind == kind) && !self.watch.is_ignored(node) && !self.writes.owns(look)
    }

    fn connect(&mut self, path: &Path) -> Result<(), Reason> {
        let socket = self.watch.touch(path, true, Interest::Presence);
        let Some(socket) = socket.filter(|&socket| self.is_strange(socket, FileType::Socket)) else { return Ok(()) };
        let keyrings = outside::keyrings_behind(path, &Context::here()?);
        for folder in &keyrings {
            self.watch.add_whole(folder);
        }
        if keyrings.is_empty() {
            self.outside.allow(&format!("the socket {}", self.label(socket)), since_boot())
        } else {
            self.outside.note("the keyring", since_boot());
            Ok(())
        }
    }

    /// Takes on the rules of the preset whose agent a process is about to become, with that process's variables.
    fn recognise(&mut self, arguments: &[OsString], environment: &[(OsString, OsString)]) -> Result<(), Reason> {
        let Some(found) = self.unseen.iter().position(|rules| rules.is_run_by(arguments)) else { return Ok(()) };
        let rules = self.unseen.swap_remove(found);
        if rules.acts_alone(&arguments[1..]) {
            return Err(Reason::NotAServer(rules.programs.join(", ")));
        }
        let context = Context { environment: environment.iter().cloned().collect(), ..Context::here()? };
        if rules.passwords.iter().any(|name| context.environment.get(OsStr::new(name)).is_none_or(|it| it.is_empty())) {
            return Err(Reason::NeedsPassword(rules.passwords));
        }
        if self.makes_session && rules.lists_unused_sessions {
            return Err(Reason::NoSession("this agent would show an unused one in your history".into()));
        }
        self.watch.ignored.add(rules.ignored(), &context)?;
        self.watch.unlisted.add(&rules.unlisted, &context)?;
        self.seen.push(rules);
        Ok(())
    }

    fn label(&self, node: NodeId) -> String {
        self.watch.label(self.watch.path(node))
    }
}

impl Observer for Policy {
    fn before(&mut self, act: &Act) -> Verdict {
        self.judge(act).unwrap_or_else(|objection| {
            self.objection.get_or_insert(objection);
            Verdict::Skip(Errno::ACCESS.raw_os_error())
        })
    }

    fn after(&mut self, act: &Act, result: Option<u64>) {
        match act {
            Act::Path { path, usage: Use::Create | Use::OpenToWrite { .. } | Use::Change | Use::Delete, .. } => {
                self.writes.end(&mut self.watch, path, result.is_some());
            }
            Act::Rename { from, to } => {
                for path in [from, to] {
                    self.writes.end(&mut self.watch, path, result.is_some());
                }
            }
            Act::Receive if result.is_some_and(|count| count > 0) => {
                self.outside.note("the network", since_boot());
                self.writes.expect_reaction();
            }
            _ => {}
        }
    }
}

/// A watch with all that counts before the trace begins.
pub(crate) fn watch_for(request: &Request) -> Result<FileWatch, Reason> {
    let context = Context::here()?;
    let mut watch = FileWatch::new(context.clone());
    for path in request.watch.iter().flat_map(|pattern| context.expand(pattern.as_ref())) {
        watch.add_whole(&path);
    }
    watch.ignored.add(ALWAYS_IGNORED.into_iter().chain(request.ignore.iter().map(String::as_str)), &context)?;
    for candidate in candidates(&request.command[0], &context) {
        watch.touch_program(&candidate);
        if candidate.metadata().is_ok_and(|it| it.is_file() && it.permissions().mode() & 0o111 != 0) {
            break;
        }
    }
    Ok(watch)
}

/// Where a program is looked for, in order.
fn candidates(program: &OsStr, context: &Context) -> Vec<PathBuf> {
    if program.as_encoded_bytes().contains(&b'/') {
        return vec![context.directory.join(program)];
    }
    let path = context.environment.get(OsStr::new("PATH")).map_or(OsStr::new("/bin:/usr/bin"), OsString::as_os_str);
    std::env::split_paths(path).map(|folder| context.directory.join(folder).join(program)).collect()
}
