//! Follows the questions that go to the server itself, to learn their answers.

use std::time::Duration;

use serde_json::Value;

use super::question::{List, Question, Topic};

/// With more than this many open at once, the oldest is forgotten.
const MAX_OPEN: usize = 256;

#[derive(Debug, Default)]
pub(super) struct Recorder {
    /// Each with its id and the time of its asking.
    open: Vec<(Value, Question, Duration)>,
    /// Only the first answer is what a new server would give. A later one may be the work of a call.
    answered: Vec<Question>,
    has_seen_a_call: bool,
    /// The lists that the server changed after a call.
    altered: Vec<List>,
    last_answer: Duration,
}

impl Recorder {
    pub(super) fn note_question(&mut self, id: Value, question: Question, now: Duration) {
        if self.open.len() == MAX_OPEN {
            self.open.remove(0);
        }
        self.open.push((id, question, now));
    }

    pub(super) fn note_call(&mut self) {
        self.has_seen_a_call = true;
    }

    pub(super) fn note_notification(&mut self, method: &str) {
        if self.has_seen_a_call && method.ends_with("/list_changed") {
            self.altered = List::ALL
                .into_iter()
                .filter(|list| self.altered.contains(list) || list.notification() == method)
                .collect();
        }
    }

    /// The question with this id, and the part of the wait for it that no other answer has counted.
    pub(super) fn take_question(&mut self, id: &Value, now: Duration) -> Option<(Question, Duration)> {
        let (_, question, asked) = self.open.remove(self.open.iter().position(|(open, ..)| open == id)?);
        Some((question, now.saturating_sub(std::mem::replace(&mut self.last_answer, now).max(asked))))
    }

    /// Whether the answer that has just come is one to store.
    pub(super) fn is_news(&self, question: &Question) -> bool {
        let is_altered = matches!(question.topic, Topic::List(list) if self.altered.contains(&list));
        !is_altered && !self.answered.contains(question)
    }

    pub(super) fn note_stored(&mut self, question: Question) {
        self.answered.push(question);
    }
}
