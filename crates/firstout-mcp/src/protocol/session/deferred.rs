//! A session until its server is checked: answers from the store, and what follows from a difference.

use std::time::Duration;

use firstout_acp::{Message, RpcError, encode};
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};

use super::{INTERNAL_ERROR, Phase, Progress, Session};
use crate::protocol::announcer::{ACKNOWLEDGED, Subscription};
use crate::protocol::answers::{Answer, Answers};
use crate::protocol::check::{Check, CheckOutcome};
use crate::protocol::effect::Effect;
use crate::protocol::lines::Piece;
use crate::protocol::parse;
use crate::protocol::question::{List, Question, Topic, lasting_params};

const LOG_LEVELS: [&str; 8] = ["debug", "info", "notice", "warning", "error", "critical", "alert", "emergency"];
/// A server is overdue after three times its usual start, and this much more.
const OVERDUE_MARGIN: Duration = Duration::from_secs(5);
/// How long a request waits for an overdue server. Clients give up after a minute, and then show no cause.
const LONGEST_WAIT: Duration = Duration::from_secs(30);

impl Session {
    /// It does nothing if the server has been started.
    pub(crate) fn start_server(&mut self, now: Duration) {
        if self.progress == Progress::NotStarted {
            (self.progress, self.started_at) = (Progress::Started, now);
            self.effects.push_back(Effect::StartServer);
            if self.check.is_done() {
                self.phase = Phase::Live;
                self.release_waiting(now);
            } else {
                self.advance_check(now);
            }
        }
    }

    /// When [`Session::handle_timeout`] has work to do.
    pub(crate) fn poll_timeout(&self) -> Option<Duration> {
        if !matches!(self.phase, Phase::Deferred) || self.progress == Progress::NotStarted {
            None
        } else if self.is_overdue {
            self.waiting.since.map(|since| since + LONGEST_WAIT)
        } else {
            Some(self.started_at + self.answers.start_time.saturating_mul(3) + OVERDUE_MARGIN)
        }
    }

    /// A server that waits for a sign-in often says so on its stderr, and answers nothing.
    pub(crate) fn handle_timeout(&mut self, now: Duration, stderr_tail: &str) {
        if self.poll_timeout().is_some_and(|due| due <= now) {
            let failure = format!("was not ready after {} s", now.saturating_sub(self.started_at).as_secs());
            if std::mem::replace(&mut self.is_overdue, true) {
                self.refuse_waiting(&failure, stderr_tail);
            } else {
                self.effects.push_back(Effect::Failed(failure));
            }
        }
    }

    pub(super) fn defer(&mut self, piece: Piece<'_>, message: Option<&Message<'_>>, now: Duration) {
        let (Piece::Line(line) | Piece::Part(line)) = piece;
        // Nothing overtakes what waits, and a line without its end cannot be followed by the shim's own.
        let may_stand_in = self.waiting.is_empty() && !self.check.is_full() && line.ends_with(b"\n");
        let is_dealt_with = match message {
            Some(Message::Request { id, method, params }) => self.answer_early(line, id, method, *params, may_stand_in),
            Some(Message::Notification { method, params }) => self.keep_for_server(line, method, *params, may_stand_in),
            // A server may need the client's roots, or a sign-in, before it answers the check.
            Some(Message::Response { .. }) if self.progress >= Progress::Heard => {
                self.to_server.pass(line);
                true
            }
            _ => false,
        };
        if !is_dealt_with {
            let id = if let Some(Message::Request { id, .. }) = message { Some(*id) } else { None };
            self.waiting.push(piece, id, now);
            self.start_server(now);
        }
    }

    fn answer_early(&mut self, line: &[u8], id: &RawValue, method: &str, params: Option<&RawValue>, may: bool) -> bool {
        let has_handshake = self.handshake.is_some() && !self.check.is_done();
        if method == "ping" && has_handshake {
            self.to_client.say(&encode::result(id, json!({})));
            return true;
        }
        if !may || self.progress >= Progress::Heard {
            return false;
        }
        if method == "logging/setLevel" && has_handshake && self.accepts_level(params) {
            self.to_client.say(&encode::result(id, json!({})));
            self.check.plan_request(line, parse(id));
            return true;
        }
        let Some(question) = self.question(method, params) else { return false };
        let Some(answer) = self.answers.get(&question) else { return false };
        if question.topic == Topic::Listen && matches!(answer, Answer::Result(_)) {
            let subscription = Subscription { id: parse(id), filter: answer.result() };
            self.to_client.say(&subscription.acknowledgment());
            self.announcer.subscribe(subscription, &mut self.to_client);
        } else {
            self.to_client.say(&answer.response(id, question.topic));
        }
        self.check.plan_question(line, parse(id), &question, lasting_params(params).unwrap_or_default());
        true
    }

    fn accepts_level(&self, params: Option<&RawValue>) -> bool {
        let handshake = self.answers.initialize_result(self.handshake.as_deref().unwrap_or_default());
        let params = params.map(parse).unwrap_or_default();
        handshake["capabilities"]["logging"].is_object() && LOG_LEVELS.iter().any(|level| params["level"] == *level)
    }

    fn keep_for_server(&mut self, line: &[u8], method: &str, params: Option<&RawValue>, may: bool) -> bool {
        match method {
            "notifications/cancelled" => {
                let id = &params.map(parse).unwrap_or_default()["requestId"];
                self.announcer.unsubscribe(id);
                if self.waiting.cancel(id) {
                    return true;
                }
            }
            "notifications/initialized" | "notifications/roots/list_changed" => {}
            _ => return false,
        }
        let is_kept = may && !self.check.is_done();
        if is_kept {
            self.check.plan_notification(line);
        }
        is_kept
    }

    /// False if the message is for the client.
    pub(super) fn take_for_check(&mut self, message: &Message<'_>, now: Duration) -> bool {
        let (outcome, is_taken) = match message {
            _ if !matches!(self.phase, Phase::Deferred) => return false,
            Message::Response { id, outcome } if self.check.awaits(&parse(id)) => {
                // A response ends a subscription, which the client must learn if it was told that it has one.
                let ends_subscription = self.announcer.unsubscribe(&parse(id));
                let (Ok(said) | Err(said)) = *outcome;
                (self.check.handle_answer(if ends_subscription { Err(said) } else { *outcome }), !ends_subscription)
            }
            Message::Notification { method, params } if method == ACKNOWLEDGED => {
                let Subscription { id, filter } = Subscription::from_acknowledgment(*params);
                let Some(filter) = to_raw_value(&filter).ok().filter(|_| self.check.awaits(&id)) else { return false };
                (self.check.handle_answer(Ok(&filter)), true)
            }
            _ => return false,
        };
        match outcome {
            Some(CheckOutcome::Handshake(question, fresh)) => self.compare_handshake(question, fresh, now),
            Some(CheckOutcome::List(list, question, fresh)) => self.compare_list(list, &question, fresh),
            None => {}
        }
        if matches!(self.phase, Phase::Deferred) {
            self.advance_check(now);
        }
        is_taken
    }

    fn advance_check(&mut self, now: Duration) {
        self.check.advance(&mut self.to_server);
        if self.check.is_done() {
            (self.phase, self.progress) = (Phase::Live, Progress::Working);
            self.end_check(now);
        }
    }

    fn end_check(&mut self, now: Duration) {
        let waited = self.waiting.since.map(|since| now.saturating_sub(since)).unwrap_or_default();
        let expected = std::mem::replace(&mut self.answers.start_time, now.saturating_sub(self.started_at));
        let saved = self.answers.start_time.saturating_sub(waited);
        self.effects.push_back(Effect::Checked { finding: std::mem::take(&mut self.finding), expected, saved });
        self.release_waiting(now);
    }

    fn release_waiting(&mut self, now: Duration) {
        for held in self.waiting.take_all() {
            self.handle_client_piece(held.piece(), now);
        }
    }

    fn compare_handshake(&mut self, question: Question, fresh: Result<Answer, Box<RawValue>>, now: Duration) {
        let (topic, stored) = (question.topic, self.answers.get(&question).cloned());
        let is_same = matches!((&stored, &fresh), (Some(stored), Ok(fresh)) if stored.means_the_same(fresh, topic));
        if !is_same && (fresh.is_ok() || topic != Topic::Initialize) {
            self.finding.is_unannounceable = true;
            self.note_change("handshake");
        }
        match fresh {
            Ok(fresh) => {
                let version = |answer: &Answer| answer.result()["protocolVersion"].clone();
                let (told, agreed) = (stored.as_ref().map(version).unwrap_or_default(), version(&fresh));
                let has_new_era = matches!((&stored, &fresh), (Some(Answer::Error(_)), Answer::Result(_)));
                self.store(question, fresh);
                if has_new_era && topic == Topic::Discover {
                    // The client was told to use the older era, which a server may refuse once it has used the newer.
                    self.started_at = now;
                    self.effects.push_back(Effect::StartServer);
                } else if told != agreed {
                    let message = format!("The MCP server now speaks version {agreed}, not {told}. Reconnect to it.");
                    self.refuse(error_object(&message), "changed its protocol version".into(), now);
                }
            }
            Err(error) if topic == Topic::Initialize => {
                let failure = format!("refused initialize with code {}", RpcError::from_raw(&error).code);
                self.refuse(error, failure, now);
            }
            Err(_) => {}
        }
    }

    /// The announcement makes the client ask again, and so see the error.
    fn refuse(&mut self, error: Box<RawValue>, failure: String, now: Duration) {
        (self.phase, self.check) = (Phase::Refused(error), Check::default());
        self.fail(failure);
        let handshake = self.answers.initialize_result(self.handshake.as_deref().unwrap_or_default());
        for list in List::ALL.into_iter().filter(|list| handshake["capabilities"][list.capability()].is_object()) {
            self.announcer.announce(list, true, &mut self.to_client);
        }
        self.end_check(now);
    }

    fn compare_list(&mut self, list: List, question: &Question, fresh: Result<Answers, String>) {
        let results = |all: &Answers| -> Vec<Value> {
            all.pages(question).filter(|_| list == List::Tools).map(|(_, page)| page.result()).collect()
        };
        let is_same = fresh.as_ref().is_ok_and(|fresh| {
            let mut pages = self.answers.pages(question);
            pages.all(|(page, stored)| fresh.get(page).is_some_and(|fresh| stored.means_the_same(fresh, page.topic)))
        });
        if !is_same {
            self.announcer.announce(list, self.handshake.is_some(), &mut self.to_client);
        }
        match fresh {
            Ok(fresh) => {
                if !is_same {
                    self.outdated.compare(&results(&self.answers), &results(&fresh));
                    self.note_change(list.capability());
                }
                for (page, answer) in fresh.pages(question) {
                    self.store(page.clone(), answer.clone());
                }
            }
            Err(cause) => {
                self.outdated.doubt(&results(&self.answers), &cause);
                self.fail(format!("did not give its answer to {}", list.method()));
            }
        }
    }

    fn note_change(&mut self, what: &'static str) {
        if !self.finding.changed.contains(&what) {
            self.finding.changed.push(what);
        }
    }
}

fn error_object(message: &str) -> Box<RawValue> {
    to_raw_value(&json!({"code": INTERNAL_ERROR, "message": message})).expect("plain JSON")
}
