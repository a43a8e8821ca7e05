//! Masks and shortens every text in a sample that came from the target.

use firstout_results::ProcessRun;
use firstout_targets::Secrets;

const MAX_MESSAGE_BYTES: usize = 1000;
const MAX_EXCERPT_BYTES: usize = 200;

pub(super) fn scrub(run: &mut ProcessRun, secrets: &Secrets) {
    let (mut messages, mut excerpts) = (Vec::new(), Vec::new());
    let diagnostics = &mut run.diagnostics;
    excerpts.extend([&mut diagnostics.agent_name, &mut diagnostics.agent_version, &mut diagnostics.first_stdout_noise]);
    let mut failures = vec![&mut run.failure, &mut run.cleanup.failure];
    for request in &mut run.provider_requests {
        messages.extend([&mut request.method, &mut request.path]);
        excerpts.push(&mut request.model);
    }
    for session in &mut run.sessions {
        failures.extend([&mut session.failure, &mut session.cleanup_failure]);
        messages.extend(&mut session.final_answer_text);
        excerpts.extend([&mut session.session_id, &mut session.prompt_id, &mut session.diagnostics.first_local_text]);
        for output in session.first_output.iter_mut().chain(&mut session.first_answer) {
            excerpts.extend([&mut output.text, &mut output.tool_call_id]);
        }
        if let Some(terminal) = &mut session.terminal {
            excerpts.extend([&mut terminal.stop_reason, &mut terminal.code, &mut terminal.message]);
        }
    }
    messages.extend(failures.into_iter().flatten().map(|failure| &mut failure.message));

    let messages = messages.into_iter().map(|text| (text, MAX_MESSAGE_BYTES));
    for (text, limit) in messages.chain(excerpts.into_iter().flatten().map(|text| (text, MAX_EXCERPT_BYTES))) {
        // Masking comes first, since a cut could split a secret.
        *text = secrets.mask(text);
        if text.len() > limit {
            *text = format!("{}…", &text[..text.floor_char_boundary(limit)]);
        }
    }
}
