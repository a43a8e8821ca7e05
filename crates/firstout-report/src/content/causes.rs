//! What each failure usually means, and what to do about it.

use firstout_results::{Failure, FailureCode as Code};

/// The stage in which it happens, and its likely cause and remedy, unless its message gives those.
pub(super) fn explain(failure: &Failure) -> (&'static str, &'static str) {
    const SIGNALLED: &str = "the agent crashed or was killed, as by the kernel when memory runs out. \
        Read the end of its stderr, and check the free memory and `ulimit -a`.";
    let (stage, cause) = explain_code(failure.code);
    (stage, if failure.signal.is_some() { SIGNALLED } else { cause })
}

fn explain_code(code: Code) -> (&'static str, &'static str) {
    const TURN: &str = "the turn";
    const SENDING: &str = "sending the prompt";
    match code {
        Code::InvalidConfiguration => ("configuration", "the command's arguments or variables do not form a run."),
        Code::DaemonBootTimeout => (
            "start-up",
            "the command starts no ACP agent or daemon, or waits for a login or for the network. \
             Check its arguments, switch off onboarding and update checks, or raise --timeout.",
        ),
        Code::DaemonExitedBeforeListen => (
            "start-up",
            "a wrong argument, a runtime that is missing or too old, or a download: \
             a target has a fresh home, none of your variables, and no network. \
             Name the installed program, and give it what it needs under [env] or [files].",
        ),
        Code::SessionCreateFailed => (
            "session creation",
            "the agent crashed, waits for an MCP server that does not answer, or lacks a key or a setting in its \
             fresh home. Add what it lacks under [env] or [files], or set `authenticate`. \
             If the agent has one session a process, pass --sessions 1.",
        ),
        Code::SseConnectTimeout => ("opening the event stream", "the daemon does not flush the stream's headers."),
        Code::SseStreamEnded => (TURN, "the agent crashed, or the daemon dropped this reader."),
        Code::PromptAcceptTimeout => (SENDING, "the daemon holds the response until the turn ends."),
        Code::PromptRejected => (SENDING, "the target speaks another version of the protocol."),
        Code::LegacyPromptResponse => (SENDING, "the daemon is too old to answer prompts with 202."),
        Code::EventBufferOverflow => (SENDING, "the daemon streams events long before its 202."),
        Code::ProviderRequestCountMismatch => (
            "prompt to request",
            "the agent asks the model for something else too, retries, or does not use ${provider_url}. \
             Declare each other request under [side_requests].",
        ),
        Code::UnexpectedOutputKind => (TURN, "the agent adds a thought or a tool call that the model never sent."),
        Code::FirstOutputTimeout => (
            "the wait for first output",
            "the agent is retrying another address, or is slow. Point it at ${provider_url}, or raise --timeout.",
        ),
        Code::TerminalBeforeFirstOutput => (TURN, "the agent dropped the model's answer, or swallowed an error."),
        Code::TurnError => (
            TURN,
            "the agent lacks a key, cannot reach the fake model, or rejects its answer. \
             Check that it takes ${provider_url} and ${api_key}.",
        ),
        Code::TerminalTimeout => ("the end of the turn", "the agent waits for something after it has answered."),
        Code::WrongFinalText => (
            TURN,
            "the agent changes the answer or adds text of its own. If it marks such text, \
             declare the mark under [local_updates].",
        ),
        Code::CleanupTimeout => ("cleanup", "the target hangs when a session is closed, or cannot be killed."),
        Code::ResidualProcess => (
            "cleanup",
            "the target leaves behind a process that left its group or ignores SIGTERM. It was killed. \
             Switch off whatever starts it.",
        ),
        Code::HarnessError => ("firstout", ""),
    }
}
