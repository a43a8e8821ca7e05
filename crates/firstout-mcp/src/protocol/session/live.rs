//! A session whose server speaks for itself: every line passes as it came, and first answers are noted.

use std::time::Duration;

use firstout_acp::{Message, RpcError, decode};
use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};

use super::{Progress, Session};
use crate::protocol::announcer::{ACKNOWLEDGED, Subscription};
use crate::protocol::answers::Answer;
use crate::protocol::effect::Effect;
use crate::protocol::lines::Piece;
use crate::protocol::parse;
use crate::protocol::question::{List, Question, Topic};

/// The client is to try another version, so this error is no failure.
const UNSUPPORTED_PROTOCOL_VERSION: i64 = -32022;

impl Session {
    pub(super) fn pass_to_server(&mut self, piece: Piece<'_>, message: Option<&Message<'_>>, now: Duration) {
        let (Piece::Line(bytes) | Piece::Part(bytes)) = piece;
        match message {
            Some(Message::Request { id, method, params }) if method == "tools/call" => {
                if let Some(refusal) = self.outdated.refuse(id, *params) {
                    return self.to_client.say(&refusal);
                }
                self.recorder.note_call();
            }
            Some(Message::Request { id, method, params }) => {
                if let Some(question) = self.question(method, *params) {
                    self.recorder.note_question(parse(id), question, now);
                }
            }
            Some(Message::Notification { method, params }) if method == "notifications/cancelled" => {
                self.announcer.unsubscribe(&params.map(parse).unwrap_or_default()["requestId"]);
            }
            None if !self.outdated.is_empty() && self.split_batch(bytes, now) => return,
            _ => {}
        }
        self.to_server.pass(bytes);
    }

    /// Version 2025-03-26 allows batches. One that holds a call which must not run is handled message by message.
    fn split_batch(&mut self, line: &[u8], now: Duration) -> bool {
        let batch: Vec<&RawValue> = serde_json::from_slice(line).unwrap_or_default();
        let holds_outdated_call = batch.iter().any(|one| match decode(one.get().as_bytes()).message {
            Some(Message::Request { method, params, .. }) => {
                method == "tools/call" && self.outdated.would_refuse(params)
            }
            _ => false,
        });
        for one in batch.iter().filter(|_| holds_outdated_call) {
            self.handle_client_piece(Piece::Line(format!("{one}\n").as_bytes()), now);
        }
        holds_outdated_call
    }

    pub(super) fn pass_to_client(&mut self, line: &[u8], message: &Message<'_>, now: Duration) {
        self.to_client.pass(line);
        match message {
            Message::Response { id, outcome } => {
                let id = parse(id);
                self.announcer.unsubscribe(&id);
                if outcome.is_ok() {
                    self.progress = Progress::Working;
                }
                self.learn(&id, *outcome, false, now);
            }
            Message::Notification { method, params } if method == ACKNOWLEDGED => {
                let subscription = Subscription::from_acknowledgment(*params);
                if let Ok(filter) = to_raw_value(&subscription.filter) {
                    self.learn(&subscription.id, Ok(&filter), true, now);
                }
                self.announcer.subscribe(subscription, &mut self.to_client);
            }
            Message::Notification { method, .. } => self.recorder.note_notification(method),
            Message::Request { .. } => {}
        }
    }

    fn learn(&mut self, id: &Value, outcome: Result<&RawValue, &RawValue>, is_acknowledgment: bool, now: Duration) {
        let Some((question, waited)) = self.recorder.take_question(id, now) else { return };
        let topic = question.topic;
        if let (Topic::List(list), Ok(page)) = (topic, outcome) {
            self.announcer.note_read(list);
            if list == List::Tools && !self.outdated.is_empty() {
                self.outdated.note_seen(&parse(page));
            }
        }
        // A subscription's result is its end, not its answer.
        if !self.recorder.is_news(&question) || (outcome.is_ok() && is_acknowledgment != (topic == Topic::Listen)) {
            return;
        }
        if let Some(answer) = Answer::to_keep(topic, outcome) {
            // Saving at each page would cost the square of their number.
            let is_worth_saving = question.cursor.is_none() || answer.next_cursor().is_none();
            self.answers.start_time += waited;
            if self.store(question, answer) && is_worth_saving {
                self.effects.push_back(Effect::Save);
            }
        } else if let Err(error) = outcome {
            let code = RpcError::from_raw(error).code;
            let method = match topic {
                _ if code == UNSUPPORTED_PROTOCOL_VERSION || question.cursor.is_some() => return,
                Topic::Initialize => "initialize",
                Topic::List(List::Tools) => List::Tools.method(),
                _ => return,
            };
            self.fail(format!("refused {method} with code {code}"));
        }
    }

    pub(super) fn store(&mut self, question: Question, answer: Answer) -> bool {
        let fits = self.answers.put(question.clone(), answer);
        if fits {
            self.recorder.note_stored(question);
        }
        fits
    }
}
