//! Carries bytes, ends of streams, signals and the exit status between the client and the agent.

mod course;
mod next_session;
mod next_thread;
mod pump;
mod resumption;
mod stream;
mod traffic;

use std::io::{self, PipeReader, PipeWriter};
use std::os::fd::AsFd;
use std::sync::Arc;
use std::time::{Duration, Instant};

use firstout_acp::Side;
use firstout_process::{Exit, KeeperLink, SignalQueue, Streams, wait_readable};
use rustix::process::Signal;

use self::course::{Course, Owed, Progress, QUIET};
pub(crate) use self::next_thread::NextThread;
use self::resumption::Splicer;
pub(crate) use self::resumption::{Resumption, Splice};
use self::stream::Standard;
pub(crate) use self::traffic::Traffic;
use crate::respawner::LaunchEvent;

/// An exit this soon after a signal is taken for its result.
const SIGNAL_EFFECT: Duration = Duration::from_secs(1);
/// How long a client that has asked the agent to end gets to read its last output.
const LAST_READ: Duration = Duration::from_secs(1);

pub(crate) struct Relay {
    keeper: KeeperLink,
    signals: SignalQueue,
    traffic: Arc<Traffic>,
    /// Dropping it tells the output pumps that the tree is gone, even if a stranger still holds its pipes.
    tree_alive: PipeWriter,
    /// Ends when the client's input has.
    input_open: PipeReader,
    /// Ends when both output pumps have.
    output_open: PipeReader,
}

impl Relay {
    /// The input pump is the last thing that can fail, so after an error the client's bytes are untouched.
    pub(crate) fn start(
        keeper: KeeperLink,
        agent: Streams,
        traffic: Traffic,
        resumption: Resumption,
        next_thread: Option<NextThread>,
    ) -> io::Result<Self> {
        let signals = SignalQueue::open(&SignalQueue::FORWARDED)?;
        let (tree, input_open, output_open) = (io::pipe()?, io::pipe()?, io::pipe()?);
        let (traffic, is_behind) = (Arc::new(traffic), io::pipe()?);
        traffic.catch_up(&resumption);
        let splicer = Splicer::new(resumption.splices, is_behind.1);
        let gates = Arc::new(pump::Gates { tree_alive: tree.0, _open: output_open.1 });
        let [stdout, stderr] = agent.outputs;
        pump::start_output(stdout, Standard::Output, splicer, Arc::clone(&traffic), Arc::clone(&gates))?;
        pump::start_output(stderr, Standard::Error, Splicer::default(), Arc::clone(&traffic), gates)?;
        let backlog = pump::Backlog { replay: resumption.replay, is_behind: is_behind.0, unsent: resumption.unsent };
        pump::start_input(agent.stdin, backlog, next_thread, Arc::clone(&traffic), input_open.1)?;
        Ok(Self { keeper, signals, traffic, tree_alive: tree.1, input_open: input_open.0, output_open: output_open.0 })
    }

    /// Returns when the agent's tree is gone, its output is delivered and the next spare is on offer.
    pub(crate) fn run(self) -> Exit {
        self.traffic.respawner.reap();
        let course = self.attend();
        // A keeper that was killed takes the agent with it.
        let exit = course.exited.map_or(Exit::Signal(Signal::KILL.as_raw()), |(exit, _)| exit);
        let asked_to_end = course.was_ended || course.signalled.is_some();
        drop(self.tree_alive);
        let mut deadline = course.was_ended.then(|| Instant::now() + LAST_READ);
        let sources = [self.output_open.as_fd(), self.signals.as_fd()];
        while wait_readable(&sources, deadline) && !is_ready(&self.output_open) {
            if self.signals.take().iter().any(|signal| SignalQueue::STOP.contains(signal)) {
                deadline = Some(Instant::now());
            }
        }
        let failed = exit != Exit::Code(0) && !asked_to_end && !self.traffic.tap().has_answered(Side::Agent);
        self.traffic.respawner.finish(&if failed { LaunchEvent::Failed(exit) } else { LaunchEvent::Ended });
        exit
    }

    /// Until the tree's end.
    fn attend(&self) -> Course {
        let (mut course, mut was_quiet) = (Course::default(), false);
        loop {
            let now = Instant::now();
            for signal in self.signals.take() {
                course.signalled = SignalQueue::STOP.contains(&signal).then_some(now).or(course.signalled);
                course.was_ended |= course.exited.is_some() && SignalQueue::STOP.contains(&signal);
                self.keeper.signal(signal);
            }
            if is_ready(&self.keeper) {
                let Some(exit) = self.keeper.next_exit() else { return course };
                course.exited = Some((exit, now));
                // Death by a stop signal after the client has sent one is the client's doing, however late it comes.
                let has_died_of_it = matches!(exit, Exit::Signal(signal) if SignalQueue::STOP.contains(&signal));
                course.was_ended |= course.signalled.is_some_and(|at| has_died_of_it || now < at + SIGNAL_EFFECT);
            }
            course.input_ended = course.input_ended.or(is_ready(&self.input_open).then_some(now));

            let output_ended = is_ready(&self.output_open);
            let stop_at = course.stop_time(self.progress(output_ended), now).filter(|_| !course.stopping);
            if stop_at.is_some_and(|at| at <= now) {
                self.keeper.stop();
                course.stopping = true;
                course.was_ended |= course.exited.is_none();
            }
            let is_running = course.input_ended.is_none() && course.exited.is_none();
            // A spare is made for the latest thread's requests, so each thread may call for a new one.
            let has_new_thread = self.traffic.take_new_opening().filter(|_| is_running);
            was_quiet &= has_new_thread != Some(true);
            let quiet_at = (is_running && !was_quiet).then(|| self.quiet_time());
            if quiet_at.is_some_and(|at| at <= now) {
                self.traffic.respawner.tell(&LaunchEvent::Quiet);
                was_quiet = true;
            }

            let mut sources = vec![self.keeper.as_fd(), self.signals.as_fd()];
            sources.extend(course.input_ended.is_none().then(|| self.input_open.as_fd()));
            sources.extend((!output_ended).then(|| self.output_open.as_fd()));
            // Traffic wakes nobody here, and may bring either time forward.
            wait_readable(
                &sources,
                stop_at.or(quiet_at).or(has_new_thread.map(|_| now + QUIET)).map(|at| at.min(now + QUIET)),
            );
        }
    }

    /// When the conversation will have been silent for long enough.
    fn quiet_time(&self) -> Instant {
        self.traffic.last_moved([Standard::Input, Standard::Output]) + self.owed().patience()
    }

    fn progress(&self, output_ended: bool) -> Progress {
        // In this order, the time of an answer is never older than what is known to be owed.
        let owed = self.owed();
        let last_output = self.traffic.last_moved([Standard::Output, Standard::Error]);
        Progress { owed, last_output, output_ended, is_heard: self.traffic.reaches_client() }
    }

    fn owed(&self) -> Owed {
        let tap = self.traffic.tap();
        match [Side::Client, Side::Agent].map(|side| tap.open_requests(side)) {
            [0, _] if !tap.is_within_message(Side::Client) => Owed::Nothing,
            [(1..), 0] => Owed::Answer,
            _ => Owed::AnswerAfterInput,
        }
    }
}

fn is_ready(source: &impl AsFd) -> bool {
    wait_readable(&[source.as_fd()], Some(Instant::now()))
}
