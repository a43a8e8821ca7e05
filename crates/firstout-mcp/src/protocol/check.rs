//! Brings a new server to where the client believes it to be, by repeating what the store answered for.
//!
//! One request is open at a time. The client's own lines are repeated byte for byte, ids included, which is safe
//! because its later requests wait. Lists are asked for under the shim's ids, from their first page to their last.

use std::collections::VecDeque;

use firstout_acp::{RpcError, encode};
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use super::answers::{Answer, Answers};
use super::lines::Outbox;
use super::question::{List, Question, Topic};

/// A client that says more than this to a server that is not there has it started.
const MAX_STEPS: usize = 256;

#[derive(Debug)]
enum Step {
    Tell(Vec<u8>),
    /// Without a question, the shim made up the answer, and the real one is dropped.
    Ask {
        line: Vec<u8>,
        id: Value,
        question: Option<Question>,
    },
    Walk(Box<Walk>),
}

#[derive(Debug)]
struct Walk {
    list: List,
    /// For the page that is asked for next.
    question: Question,
    params: Map<String, Value>,
    pages: Answers,
}

/// What the server has said to a question that the store had answered.
#[derive(Debug)]
pub(super) enum CheckOutcome {
    /// To a handshake or a subscription: an answer that may be stored, or the error.
    Handshake(Question, Result<Answer, Box<RawValue>>),
    /// Every page, or why there are none.
    List(List, Question, Result<Answers, String>),
}

#[derive(Debug, Default)]
pub(super) struct Check {
    steps: VecDeque<Step>,
    /// The id of the first step's request, once that is sent.
    open: Option<Value>,
    planned: Vec<Question>,
    own_requests: u32,
}

impl Check {
    pub(super) fn is_done(&self) -> bool {
        self.steps.is_empty()
    }

    pub(super) fn is_full(&self) -> bool {
        self.steps.len() >= MAX_STEPS
    }

    pub(super) fn awaits(&self, id: &Value) -> bool {
        self.open.as_ref() == Some(id)
    }

    pub(super) fn plan_notification(&mut self, line: &[u8]) {
        self.steps.push_back(Step::Tell(line.into()));
    }

    pub(super) fn plan_request(&mut self, line: &[u8], id: Value) {
        self.steps.push_back(Step::Ask { line: line.into(), id, question: None });
    }

    pub(super) fn plan_question(&mut self, line: &[u8], id: Value, question: &Question, params: Map<String, Value>) {
        let question = question.at(None);
        if !self.planned.contains(&question) {
            self.planned.push(question.clone());
        } else if question.topic != Topic::Listen {
            return;
        }
        self.steps.push_back(match question.topic {
            Topic::List(list) => Step::Walk(Box::new(Walk { list, question, params, pages: Answers::default() })),
            _ => Step::Ask { line: line.into(), id, question: Some(question) },
        });
    }

    /// Sends all that can be sent before another answer is needed.
    pub(super) fn advance(&mut self, to_server: &mut Outbox) {
        while self.open.is_none() {
            match self.steps.front_mut() {
                None => return,
                Some(Step::Tell(line)) => {
                    to_server.pass(line);
                    self.steps.pop_front();
                }
                Some(Step::Ask { line, id, .. }) => {
                    to_server.pass(line);
                    self.open = Some(id.clone());
                }
                Some(Step::Walk(walk)) => {
                    self.own_requests += 1;
                    let id = Value::from(format!("firstout-check-{}", self.own_requests));
                    match &walk.question.cursor {
                        Some(cursor) => walk.params.insert("cursor".into(), cursor.as_str().into()),
                        None => walk.params.remove("cursor"),
                    };
                    to_server.say(&encode::request(&id, walk.list.method(), &walk.params));
                    self.open = Some(id);
                }
            }
        }
    }

    /// Takes the answer to the open request. There is no outcome while a list has more pages.
    pub(super) fn handle_answer(&mut self, outcome: Result<&RawValue, &RawValue>) -> Option<CheckOutcome> {
        self.open = None;
        let mut walk = match self.steps.pop_front()? {
            Step::Walk(walk) => walk,
            Step::Ask { question: Some(question), .. } => {
                let (Ok(said) | Err(said)) = outcome;
                let answer = Answer::to_keep(question.topic, outcome).ok_or_else(|| said.to_owned());
                return Some(CheckOutcome::Handshake(question, answer));
            }
            _ => return None,
        };
        let (list, question) = (walk.list, walk.question.clone());
        let failed = |cause: String| Some(CheckOutcome::List(list, question.at(None), Err(cause)));
        let Some(page) = Answer::to_keep(question.topic, outcome) else {
            return failed(
                outcome.map_or_else(|error| RpcError::from_raw(error).to_string(), |_| "it gave no list".into()),
            );
        };
        let next = page.next_cursor();
        if walk.pages.get(&question).is_some() || !walk.pages.put(question.clone(), page) {
            return failed("its list does not end within the limits".into());
        }
        if next.is_none() {
            return Some(CheckOutcome::List(list, question.at(None), Ok(walk.pages)));
        }
        walk.question.cursor = next;
        self.steps.push_front(Step::Walk(walk));
        None
    }
}
