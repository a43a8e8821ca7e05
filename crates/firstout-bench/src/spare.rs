//! Gets a spare waiting before a sample, through the real `firstout warm`.

use std::io;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use firstout_acp::client::{FIRST_ID, initialize_params};
use firstout_acp::{FrameReader, Message, decode, encode, write_frame};
use firstout_process::{Keeper, Launch, Pipes, Tail};
use firstout_results::{Failure, FailureCode, Resources, Sample, Text, text};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tokio::time::sleep;

use crate::clock::{Clock, within};
use crate::sample::{Launcher, Probe, resources};

/// A spare has finished starting once it uses less than this CPU time in one such period.
const IDLE_CPU_MS: f64 = 35.0;
const IDLE_PERIOD: Duration = Duration::from_millis(500);

/// The shim as one sandbox runs it. Its state folder is in that sandbox too.
pub(crate) struct Shim(Launch);

pub(crate) struct WaitingSpare {
    /// Has adopted the spare, and so ends it whatever happens to this process.
    keeper: Keeper,
    pub(crate) idle: Resources,
}

impl Shim {
    pub(crate) fn of(launcher: &Launcher<'_>) -> Self {
        let grace = Duration::from_millis(launcher.spec.protocol.timeouts_ms.grace);
        Self(launcher.sandbox.launch(&launcher.spec.target, grace))
    }

    fn run(&self, arguments: &[&str]) -> io::Result<Vec<u8>> {
        let mut command = Command::new(&self.0.program);
        command.arg("warm").args(arguments).env_clear().envs(self.0.env.iter().cloned());
        Ok(command.stdin(Stdio::null()).output()?.stdout)
    }

    fn status(&self) -> io::Result<Value> {
        Ok(serde_json::from_slice(&self.run(&["status", "--json"])?)?)
    }

    pub(crate) fn require_hit(&self) -> Result<(), Failure> {
        match self.status()?["launches"].as_array().and_then(|all| all.last()?["reason"].as_str()) {
            Some(reason) => {
                Err(FailureCode::HarnessError.because(text!("`firstout warm` started cold: {}", Text::private(reason))))
            }
            None => Ok(()),
        }
    }
}

impl Probe for Shim {
    /// Forbids the next spare, which would start during the next sample and outlive this one's keeper.
    fn finished(&mut self, _: &mut Sample, _: Clock, _: Option<&str>) {
        let _ = self.run(&["stop"]);
    }
}

impl WaitingSpare {
    /// Returns once the spare is idle, and no sooner than `start_time`: a start may also wait for something.
    pub(crate) async fn start(shim: &Shim, launcher: &Launcher<'_>, start_time: Duration) -> Result<Self, Failure> {
        let (mut keeper, pipes) = Keeper::start(shim.0.clone(), Some(launcher.shared.scratch)).await?;
        let limit = launcher.spec.protocol.timeouts_ms.boot;
        let getting_ready = async {
            leave_spare(&mut keeper, pipes, launcher.spec.makes_session.then(|| launcher.new_session_params())).await?;
            let ready_at = Instant::now() + start_time;
            let mut before = resources(keeper.pid(), 0)?;
            loop {
                sleep(IDLE_PERIOD).await;
                let now = resources(keeper.pid(), 0)?;
                if (now.cpu_ms - before.cpu_ms).abs() < IDLE_CPU_MS && Instant::now() >= ready_at {
                    return Ok(now);
                }
                before = now;
            }
        };
        let idle = tokio::select! {
            idle = within(limit, FailureCode::DaemonBootTimeout, "idle spare", getting_ready) => idle,
            () = launcher.shared.interrupts.reach(1) => Err(FailureCode::HarnessError.because("the run was interrupted")),
        };
        if idle.is_err() {
            let _ = keeper.kill().await;
        }
        idle.map(|idle| Self { keeper, idle })
    }

    /// True if its tree is known to be gone.
    pub(crate) async fn end(mut self) -> bool {
        self.keeper.stop().await.is_ok_and(|cleanup| cleanup.verified)
    }
}

/// A launch that ends once it has answered, which shows the shim that the command may be run again, and how it opens.
async fn leave_spare(keeper: &mut Keeper, pipes: Pipes, new_session: Option<Value>) -> Result<(), Failure> {
    let Pipes { mut stdin, stdout, stderr } = pipes;
    tokio::spawn(Tail::new(0).drain(stderr));
    let pid = keeper.spawn().await?;
    let mut frames = FrameReader::new(stdout);
    let opening = [("initialize", Some(initialize_params("firstout", None))), ("session/new", new_session)];
    for (id, (method, params)) in (FIRST_ID..).zip(opening) {
        let Some(params) = params else { break };
        write_frame(&mut stdin, &encode::request(id, method, params)).await?;
        while let Ok(Some(frame)) = frames.next().await
            && !matches!(decode(&frame.bytes).message, Some(Message::Response { .. }))
        {}
    }
    tokio::spawn(Tail::new(0).drain(frames.into_inner()));
    // The keeper leaves its leader unreaped, so the pid is still the shim's.
    let _ = Pid::from_raw(pid.cast_signed()).map(|shim| kill_process(shim, Signal::TERM));
    drop(stdin);
    keeper.exited().await?;
    Ok(())
}
