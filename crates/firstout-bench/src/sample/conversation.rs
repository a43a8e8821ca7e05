//! The timed part of a sample. It writes each instant down as it comes, so that being cut off loses none.

use std::time::{Duration, Instant};

use firstout_provider::sleep_precisely_until;
use firstout_results::turn::{Output, OutputKind};
use firstout_results::{Failure, FailureCode, Milestone, Sample, Schedule, Session, SessionTimestamps, Text, text};
use serde_json::Value;

use super::{Launcher, Script, tree};
use crate::clock::{Clock, within};
use crate::disclosure::{quote, quote_version};
use crate::drivers::{Driver, Feed};
use crate::turn::Turn;

pub(super) struct Conversation<'a> {
    launcher: &'a Launcher<'a>,
    feed: &'a Feed,
    clock: Clock,
    keeper_pid: u32,
    sample: &'a mut Sample,
    initialize_result: Option<String>,
}

impl<'a> Conversation<'a> {
    pub(super) fn new(
        launcher: &'a Launcher<'a>,
        feed: &'a Feed,
        clock: Clock,
        keeper_pid: u32,
        sample: &'a mut Sample,
    ) -> Self {
        Self { launcher, feed, clock, keeper_pid, sample, initialize_result: None }
    }

    pub(super) async fn hold<D: Driver>(&mut self, driver: &mut D) -> Result<(), Failure> {
        let spec = self.launcher.spec;
        let booted =
            within(spec.protocol.timeouts_ms.boot, FailureCode::DaemonBootTimeout, D::BOOT_SIGN, driver.boot()).await?;
        self.sample.timestamps.daemon_ready = Some(self.clock.ms(booted.at));
        self.initialize_result = booted.initialize_result;
        self.feed.announce(Milestone::Booted);

        if let Script::Idle { session_counts, settle } = spec.script {
            for count in session_counts {
                while self.sample.sessions.len() < count {
                    self.open_session(driver).await?;
                }
                self.sample.resources.push(tree::settled_resources(self.keeper_pid, count, settle).await?);
            }
            return Ok(());
        }
        for prompt in self.launcher.prompts {
            if spec.script.is_held() && !self.sample.sessions.is_empty() {
                tokio::time::sleep(spec.thread_pause).await;
                tree::wait_until_idle(self.keeper_pid).await?;
            }
            let (session, ready) = self.open_session(driver).await?;
            sleep_precisely_until(ready + Duration::from_millis(spec.protocol.post_session_dwell_ms)).await;
            self.take_turn(driver, &session, prompt).await?;
            match spec.script {
                Script::ColdAndWarm => {
                    tree::check_acp_child(self.keeper_pid, &spec.target.settings, self.sample).await?;
                }
                Script::Held { .. } => {}
                // Reading takes a while, in which this arm would slow the other down.
                _ if self.sample.resources.is_empty() && self.sample.schedule == Schedule::InTurn => {
                    self.sample.resources.push(tree::resources(self.keeper_pid, 1)?);
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// The failure that the target's exit would be at this point.
    pub(super) fn code_for_exit(&self) -> FailureCode {
        match self.sample.sessions.last() {
            None => FailureCode::DaemonExitedBeforeListen,
            Some(Session { session_id: None, .. }) => FailureCode::SessionCreateFailed,
            Some(_) => FailureCode::SseStreamEnded,
        }
    }

    /// Records how it ended, and returns the result of `initialize`.
    pub(super) fn finish(mut self, ending: Result<(), Failure>) -> Option<String> {
        if let Err(mut failure) = ending {
            let is_optional = matches!(self.launcher.spec.script, Script::Turns { .. } | Script::Held { .. })
                && self.sample.sessions.len() > 1;
            if is_optional && failure.code == FailureCode::SessionCreateFailed {
                failure.message = text!(
                    "{}. The first session worked: for an agent that serves only one, use `measure --sessions 1`",
                    failure.message
                );
            }
            self.record_turn();
            if let Some(session) = self.sample.sessions.last_mut() {
                session.failure = Some(failure.clone());
            }
            self.sample.failure = Some(failure);
        }
        let result: Value = serde_json::from_str(self.initialize_result.as_deref()?).unwrap_or_default();
        self.sample.diagnostics.agent_name = result["agentInfo"]["name"].as_str().map(quote);
        self.sample.diagnostics.agent_version = result["agentInfo"]["version"].as_str().map(quote_version);
        self.initialize_result
    }

    fn session(&mut self) -> &mut Session {
        self.sample.sessions.last_mut().expect("a session has been begun")
    }

    fn stamp(&mut self, instant: Option<Instant>, field: fn(&mut SessionTimestamps) -> &mut Option<f64>) {
        *field(&mut self.session().timestamps) = instant.map(|instant| self.clock.ms(instant));
    }

    /// Returns its id, and the instant from which the dwell counts.
    async fn open_session(&mut self, driver: &mut impl Driver) -> Result<(String, Instant), Failure> {
        let timeouts = self.launcher.spec.protocol.timeouts_ms;
        self.sample.sessions.push(Session { ordinal: self.sample.sessions.len() + 1, ..Session::default() });
        self.stamp(Some(Instant::now()), |at| &mut at.session_create_start);
        let creating = within(
            timeouts.session_create,
            FailureCode::SessionCreateFailed,
            "response to the request for a session",
            driver.create_session(),
        );
        let (id, ready) = creating.await?;
        if self.sample.sessions.iter().any(|earlier| earlier.session_id.as_ref().map(Text::whole) == Some(&id)) {
            return Err(FailureCode::SessionCreateFailed.because("a new session got the id of an earlier one"));
        }
        self.session().session_id = Some(Text::private(&id));
        self.stamp(Some(ready), |at| &mut at.session_ready);
        self.feed.announce(Milestone::SessionReady);
        let opening = within(
            timeouts.sse_ready,
            FailureCode::SseConnectTimeout,
            "headers of the event stream",
            driver.open_events(&id),
        );
        let stream_ready = opening.await?.unwrap_or(ready);
        self.stamp(Some(stream_ready), |at| &mut at.sse_ready);
        Ok((id, stream_ready))
    }

    async fn take_turn(&mut self, driver: &mut impl Driver, session: &str, prompt: &str) -> Result<(), Failure> {
        let timeouts = self.launcher.spec.protocol.timeouts_ms;
        self.feed.begin(session, prompt, self.clock);
        self.stamp(Some(Instant::now()), |at| &mut at.prompt_start);
        let accepting = within(
            timeouts.prompt_accept,
            FailureCode::PromptAcceptTimeout,
            "response to the prompt",
            driver.prompt(session, prompt),
        );
        let accepted = tokio::select! {
            biased;
            accepted = accepting => accepted?,
            Err(overflow) = self.feed.end() => return Err(overflow),
        };
        self.stamp(accepted, |at| &mut at.prompt_accepted);

        let ending = within(timeouts.terminal, FailureCode::TerminalTimeout, "end of the turn", self.feed.end()).await;
        let turn = self.record_turn().unwrap_or_default();
        match ending {
            Ok(()) => self.check_answer(&turn),
            Err(failure) if turn.first_output.is_some() => Err(failure),
            Err(failure) => Err(self.explain_silence(&turn, failure)),
        }
    }

    /// A turn with no output is put down to its cause, where that is known.
    fn explain_silence(&self, turn: &Turn, failure: Failure) -> Failure {
        let unasked =
            self.launcher.ledger.map(crate::provider::Ledger::turn).filter(|requests| requests.arrival.is_none());
        let side_names = unasked.as_ref().map(|requests| requests.side_names.join(", ")).unwrap_or_default();
        match (failure.code, unasked) {
            (FailureCode::TerminalTimeout, unasked) => FailureCode::FirstOutputTimeout.because(text!(
                "no output and {}; the fake model {}",
                failure.message,
                if unasked.is_some() { "got no request for the prompt" } else { "was asked" }
            )),
            (FailureCode::TerminalBeforeFirstOutput, Some(_)) if !side_names.is_empty() => {
                let message = text!(
                    "every request matched a declared side request ({}). Narrow the declaration",
                    Text::harmless(side_names)
                );
                FailureCode::ProviderRequestCountMismatch.because(message)
            }
            (FailureCode::TerminalBeforeFirstOutput, Some(_)) if turn.first_local_text.is_some() => {
                FailureCode::ProviderRequestCountMismatch
                    .because("the agent answered, but the fake model got no request for the prompt")
            }
            _ => failure,
        }
    }

    fn check_answer(&self, turn: &Turn) -> Result<(), Failure> {
        let expected = &self.launcher.spec.protocol.expected_answer;
        let is_real = self.launcher.ledger.is_none();
        let stop_reason = turn.terminal.as_ref().and_then(|terminal| terminal.stop_reason.as_ref()).map(Text::whole);
        let is_right = if is_real {
            !turn.answer.is_empty() && turn.answer.to_lowercase().contains(&expected.whole().to_lowercase())
        } else if self.launcher.spec.script.is_held() {
            turn.terminal.is_none() && expected.whole().starts_with(turn.answer.trim())
        } else {
            turn.answer == expected.whole()
        };
        if !is_real && turn.first_output.as_ref().is_some_and(|output| output.kind != OutputKind::AnswerText) {
            Err(FailureCode::UnexpectedOutputKind
                .because("the first output is a thought or a tool call, and not answer text"))
        } else if let Some(reason @ ("cancelled" | "refusal")) = stop_reason {
            Err(FailureCode::TurnError.because(text!("the turn ended as {}", quote(reason))))
        } else if !is_right {
            Err(FailureCode::WrongFinalText.because(text!(
                "expected \"{}\", and got \"{}\"",
                expected.clone(),
                quote(&turn.answer)
            )))
        } else {
            Ok(())
        }
    }

    /// Copies what the tracker and the ledger know into the session that was last prompted.
    fn record_turn(&mut self) -> Option<Turn> {
        let session = self.sample.sessions.last_mut().filter(|session| session.timestamps.prompt_start.is_some())?;
        let (turn, at) = (self.feed.turn()?, &mut session.timestamps);
        if let Some(requests) = self.launcher.ledger.map(crate::provider::Ledger::turn) {
            at.provider_request_arrival = requests.arrival.map(|instant| self.clock.ms(instant));
            at.provider_ready = requests.ready.map(|instant| self.clock.ms(instant));
            session.provider_request_count = Some(requests.undeclared_count);
            session.diagnostics.provider_delay_ms =
                at.provider_ready.zip(at.provider_request_arrival).map(|(to, from)| to - from);
        }
        at.user_echo = turn.user_echo_ms;
        at.first_model_output = turn.first_output.as_ref().map(|output| output.received_at_ms);
        at.first_answer_text = turn.first_answer.as_ref().map(|output| output.received_at_ms);
        at.terminal = turn.terminal.as_ref().map(|terminal| terminal.received_at_ms);
        let requote = |text: &mut Option<Text>| *text = text.as_ref().map(|text| quote(text.whole()));
        let output = |output: &Option<Output>| {
            let mut output = output.clone()?;
            requote(&mut output.text);
            Some(output)
        };
        session.prompt_id = turn.prompt_id.as_ref().map(Text::private);
        (session.first_output, session.first_answer) = (output(&turn.first_output), output(&turn.first_answer));
        session.final_answer_text = turn.first_answer.is_some().then(|| quote(&turn.answer));
        session.terminal.clone_from(&turn.terminal);
        session.terminal.iter_mut().for_each(|terminal| requote(&mut terminal.stop_reason));
        session.diagnostics.correlation = turn.correlation;
        session.diagnostics.answer_chunks = Some(turn.answer_chunks);
        session.diagnostics.first_local_text = turn.first_local_text.as_deref().map(quote);
        Some(turn)
    }
}
