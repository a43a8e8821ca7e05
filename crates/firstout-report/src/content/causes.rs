//! What each failure code usually means.

use firstout_results::FailureCode as Code;

/// The stage in which it happens, and its likely cause, unless its message is that cause.
pub(super) fn explain(code: Code) -> (&'static str, &'static str) {
    const TURN: &str = "the turn";
    match code {
        Code::InvalidConfiguration => ("configuration", "the command's arguments or variables do not form a run."),
        Code::DaemonBootTimeout => (
            "start-up",
            "the command does not start an ACP agent or a daemon, waits for a login or for the network, \
                 or needs a longer --timeout.",
        ),
        Code::DaemonExitedBeforeListen => (
            "start-up",
            "a wrong argument, a runtime that is missing or too old, or a download: \
                 a target has a fresh home, none of your variables, and no network.",
        ),
        Code::SessionCreateFailed => (
            "session creation",
            "the agent lacks a key or a setting in its fresh home, or waits for an MCP server that does not answer.",
        ),
        Code::SseConnectTimeout => ("opening the event stream", "the daemon does not flush the stream's headers."),
        Code::SseStreamEnded => (TURN, "the agent crashed, or the daemon dropped this reader."),
        Code::PromptAcceptTimeout => ("sending the prompt", "the daemon holds the response until the turn ends."),
        Code::PromptRejected => ("sending the prompt", "the target speaks another version of the protocol."),
        Code::LegacyPromptResponse => ("sending the prompt", "the daemon is too old to answer prompts with 202."),
        Code::EventBufferOverflow => ("sending the prompt", "the daemon streams events long before its 202."),
        Code::ProviderRequestCountMismatch => (
            "prompt to Provider request",
            "the target makes a side request that is not declared, retries, or does not use ${provider_url}.",
        ),
        Code::UnexpectedOutputKind => (TURN, "the agent adds a thought or a tool call that the Provider never sent."),
        Code::FirstOutputTimeout => {
            ("the wait for first output", "the agent is retrying another address, or needs a longer --timeout.")
        }
        Code::TerminalBeforeFirstOutput => (TURN, "the agent dropped the Provider's answer, or swallowed an error."),
        Code::TurnError => (TURN, "the agent lacks a key, cannot reach the Provider, or rejects its answer."),
        Code::TerminalTimeout => ("the end of the turn", "the agent waits for something after it has answered."),
        Code::WrongFinalText => (
            TURN,
            "the agent changes the answer or adds text of its own. If it marks such text, \
                 declare the mark under [local_updates].",
        ),
        Code::CleanupTimeout => ("cleanup", "the target hangs when a session is closed, or cannot be killed."),
        Code::ResidualProcess => {
            ("cleanup", "the target leaves behind a process that left its group or ignores SIGTERM. It was killed.")
        }
        Code::HarnessError => ("the harness", ""),
    }
}
