//! When a launch is quiet, and when its tree is ended.

use std::time::{Duration, Instant};

use firstout_process::Exit;

/// After this long without traffic a launch is over, and the start of a spare no longer slows it.
/// Also how long an agent that owes nothing may stay silent after the end of its input: some ignore that end for good.
pub(super) const QUIET: Duration = Duration::from_secs(5);
/// The same while a request is open, and the most that an agent outlives both its input and its last answer.
const LONGEST_WAIT: Duration = Duration::from_secs(30);
/// How long what an agent leaves behind may stay silent on its pipes, and how long it may go on at all.
const LEFTOVER_QUIET: Duration = Duration::from_secs(2);
const LEFTOVER_WAIT: Duration = Duration::from_secs(10);

/// What the agent owes its client.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Owed {
    Nothing,
    Answer,
    /// An answer that may need more input: the agent has a request open itself, or has only part of a message.
    AnswerAfterInput,
}

impl Owed {
    /// For how long a silence may last before it counts.
    pub(super) fn patience(self) -> Duration {
        if self == Self::Nothing { QUIET } else { LONGEST_WAIT }
    }
}

/// When the things happened that lead to the tree's end.
#[derive(Default)]
pub(super) struct Course {
    pub(super) input_ended: Option<Instant>,
    /// The latest signal that asks the agent to end.
    pub(super) signalled: Option<Instant>,
    pub(super) exited: Option<(Exit, Instant)>,
    /// When the agent was last seen to owe an answer that somebody waits for.
    last_owed: Option<Instant>,
    /// The keeper has been told to end the tree.
    pub(super) stopping: bool,
    /// The agent did not end of its own accord.
    pub(super) was_ended: bool,
}

/// The agent's side of the conversation, as it stands.
#[derive(Clone, Copy)]
pub(super) struct Progress {
    pub(super) owed: Owed,
    pub(super) last_output: Instant,
    pub(super) output_ended: bool,
    /// The client can still read an answer.
    pub(super) is_heard: bool,
}

impl Course {
    /// When to end the tree, as things stand. `None` while the agent and its input both last.
    pub(super) fn stop_time(&mut self, progress: Progress, now: Instant) -> Option<Instant> {
        let Progress { last_output, .. } = progress;
        match self.exited {
            Some((_, at)) if progress.output_ended || self.was_ended => return Some(at),
            Some((_, at)) => return Some((last_output.max(at) + LEFTOVER_QUIET).min(at + LEFTOVER_WAIT)),
            None => {}
        }
        let input_ended = self.input_ended?;
        // A signal long before the end of the input only interrupted something.
        let is_awaited = progress.is_heard && self.signalled.is_none_or(|at| at + LONGEST_WAIT < input_ended);
        if is_awaited && progress.owed != Owed::Nothing {
            self.last_owed = Some(now);
        }
        let since = self.last_owed.unwrap_or(input_ended);
        Some(match progress.owed {
            Owed::Answer if is_awaited => now + QUIET,
            _ if !is_awaited => (last_output.max(input_ended) + QUIET).min(since + LONGEST_WAIT),
            owed => (last_output.max(input_ended) + owed.patience()).min(since + LONGEST_WAIT),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The second in which the tree is ended, after input that ends at 0. `at` gives each second's state, and
    /// whether the agent writes in it.
    fn ended_at(is_heard: bool, is_signalled: bool, at: impl Fn(u64) -> (Owed, bool)) -> Option<u64> {
        let start = Instant::now();
        let signalled = is_signalled.then_some(start);
        let (mut course, mut last_output) =
            (Course { input_ended: Some(start), signalled, ..Course::default() }, start);
        (0..10_000).find(|&second| {
            let (now, (owed, writes)) = (start + Duration::from_secs(second), at(second));
            last_output = if writes { now } else { last_output };
            course.stop_time(Progress { owed, last_output, output_ended: false, is_heard }, now).unwrap() <= now
        })
    }

    fn answers_at(answer: u64, second: u64) -> Owed {
        if second < answer { Owed::Answer } else { Owed::Nothing }
    }

    #[test]
    fn an_agent_that_owes_an_answer_has_all_the_time_it_needs() {
        assert_eq!(ended_at(true, false, |_| (Owed::Answer, false)), None);
        assert_eq!(ended_at(true, false, |second| (answers_at(3600, second), second == 3600)), Some(3605));
        assert_eq!(ended_at(true, false, |second| (answers_at(3601, second), true)), Some(3630));
    }

    #[test]
    fn an_agent_that_owes_nothing_is_ended_when_silent_or_at_the_latest() {
        assert_eq!(ended_at(true, false, |_| (Owed::Nothing, false)), Some(5));
        assert_eq!(ended_at(true, false, |_| (Owed::Nothing, true)), Some(30));
    }

    #[test]
    fn an_agent_that_waits_for_input_is_ended_only_when_silent() {
        assert_eq!(ended_at(true, false, |second| (Owed::AnswerAfterInput, second <= 100)), Some(130));
    }

    #[test]
    fn an_answer_that_nobody_waits_for_keeps_no_agent_alive() {
        for (is_heard, is_signalled) in [(false, false), (true, true)] {
            assert_eq!(ended_at(is_heard, is_signalled, |_| (Owed::Answer, false)), Some(5));
            assert_eq!(ended_at(is_heard, is_signalled, |_| (Owed::Answer, true)), Some(30));
        }
    }
}
