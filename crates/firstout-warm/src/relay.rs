//! Carries bytes, ends of streams, signals and the exit status between the client and the agent.

mod pump;

use std::io::{self, PipeReader, PipeWriter};
use std::net::Shutdown;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::time::{Duration, Instant};

use firstout_process::{Exit, SignalQueue, wait_readable};
use rustix::process::Signal;

use self::pump::{Flow, Standard};
use crate::Reason;
use crate::planter::Planter;
use crate::wire::{self, Grant};

/// After this long without traffic a launch is over, and the start of a spare no longer slows it.
/// Also how long an agent may stay silent after the end of its input: some ignore that end for good.
const QUIET: Duration = Duration::from_secs(5);
/// The same for an agent that has input and has not answered yet, and so may still be starting.
const QUIET_WHILE_STARTING: Duration = Duration::from_secs(30);
/// How long a client that has asked the agent to end gets to read its last output.
const LAST_READ: Duration = Duration::from_secs(1);

/// An agent that is ours, from a spare or started cold.
pub(crate) struct Agent {
    keeper: UnixStream,
    stdin: OwnedFd,
    /// Each with what was written before the claim.
    outputs: [(OwnedFd, Vec<u8>); 2],
}

impl Agent {
    pub(crate) fn receive(keeper: UnixStream) -> io::Result<Result<Self, Reason>> {
        let grant: Grant = match wire::receive(&keeper)? {
            Ok(grant) => grant,
            Err(reason) => return Ok(Err(reason)),
        };
        let [stdin, stdout, stderr] = <[OwnedFd; 3]>::try_from(firstout_process::receive_descriptors(keeper.as_fd())?)
            .map_err(|_| io::Error::other("the agent's streams did not arrive"))?;
        let outputs = [
            (stdout, wire::receive_bytes(&keeper, grant.held_stdout)?),
            (stderr, wire::receive_bytes(&keeper, grant.held_stderr)?),
        ];
        Ok(Ok(Self { keeper, stdin, outputs }))
    }
}

pub(crate) struct Relay {
    keeper: UnixStream,
    signals: SignalQueue,
    input: Arc<Flow>,
    output: Arc<Flow>,
    /// Dropping it tells the output pumps that the tree is gone, even if a stranger still holds its pipes.
    tree_alive: PipeWriter,
    /// Ends when the client's input has.
    input_open: PipeReader,
    /// Ends when both output pumps have.
    output_open: PipeReader,
}

impl Relay {
    /// The input pump is the last thing that can fail, so after an error the client's bytes are untouched.
    pub(crate) fn start(agent: Agent) -> io::Result<Self> {
        let signals = SignalQueue::open(&SignalQueue::FORWARDED)?;
        let (tree, input_open, output_open) = (io::pipe()?, io::pipe()?, io::pipe()?);
        let (input, output) = (Arc::new(Flow::new()), Arc::new(Flow::new()));
        let gates = Arc::new(pump::Gates { tree_alive: tree.0, _open: output_open.1 });
        let [stdout, stderr] = agent.outputs;
        pump::start_output(stdout, Standard::Output, Arc::clone(&output), Arc::clone(&gates))?;
        pump::start_output(stderr, Standard::Error, Arc::new(Flow::new()), gates)?;
        pump::start_input(agent.stdin, Arc::clone(&input), input_open.1)?;
        Ok(Self {
            keeper: agent.keeper,
            signals,
            input,
            output,
            tree_alive: tree.1,
            input_open: input_open.0,
            output_open: output_open.0,
        })
    }

    /// Returns when the agent's tree is gone, its output is delivered and the next spare is on offer.
    pub(crate) fn run(self, planter: Option<Planter>) -> Exit {
        let (exit, asked_to_end) = self.attend(planter.as_ref());
        drop(self.tree_alive);
        let mut deadline = asked_to_end.then(|| Instant::now() + LAST_READ);
        let sources = [self.output_open.as_fd(), self.signals.as_fd()];
        while wait_readable(&sources, deadline) && !is_ready(&self.output_open) {
            if self.signals.take().iter().any(|signal| SignalQueue::STOP.contains(signal)) {
                deadline = Some(Instant::now());
            }
        }
        if let Some(planter) = planter {
            let failed = exit != Exit::Code(0) && !asked_to_end && !(self.input.has_run() && self.output.has_run());
            planter.launch_has_ended(failed.then_some(exit));
        }
        exit
    }

    /// Until the keeper reports the tree's end. Also returns whether that end was asked for.
    fn attend(&self, planter: Option<&Planter>) -> (Exit, bool) {
        let mut awaits_quiet = planter;
        let (mut asked_to_end, mut stopping) = (false, false);
        while !is_ready(&self.keeper) {
            for signal in self.signals.take() {
                asked_to_end |= SignalQueue::STOP.contains(&signal);
                let _ = wire::send(&self.keeper, &signal);
            }
            let input_ended = is_ready(&self.input_open);
            let starting = self.input.has_run() && !self.output.has_run();
            let patience = if starting { QUIET_WHILE_STARTING } else { QUIET };
            let quiet_at = self.input.last_moved().max(self.output.last_moved()) + patience;
            if Instant::now() >= quiet_at && !stopping {
                if input_ended {
                    let _ = self.keeper.shutdown(Shutdown::Write);
                    (asked_to_end, stopping) = (true, true);
                } else if let Some(planter) = awaits_quiet.take() {
                    planter.launch_is_quiet();
                }
            }
            let mut sources = vec![self.keeper.as_fd(), self.signals.as_fd()];
            sources.extend((!input_ended).then(|| self.input_open.as_fd()));
            let has_timer = !stopping && (input_ended || awaits_quiet.is_some());
            wait_readable(&sources, has_timer.then(|| quiet_at.min(Instant::now() + QUIET)));
        }
        // A keeper that was killed takes the agent with it.
        (wire::receive(&self.keeper).unwrap_or(Exit::Signal(Signal::KILL.as_raw())), asked_to_end)
    }
}

fn is_ready(source: &impl AsFd) -> bool {
    wait_readable(&[source.as_fd()], Some(Instant::now()))
}
