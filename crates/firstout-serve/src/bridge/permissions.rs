//! The agent's permission requests. The first vote decides, and anything but a vote answers "cancelled".

use std::collections::BTreeMap;
use std::time::Instant;

use axum::http::StatusCode;
use firstout_acp::encode;
use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Map, Value, json};
use uuid::Uuid;

use super::json::fields;
use super::open_requests::PermissionRequest;
use super::session::Session;
use super::{Bridge, Caller, State};
use crate::error::{ApiError, Result};
use crate::events::{Event, Origin};

const OPEN_REQUESTS: usize = 256;
const REMEMBERED_REQUESTS: usize = 16;
const INVALID_PARAMS: i64 = -32602;

/// The body of a vote, which is also the agent's answer.
#[derive(Serialize, Deserialize)]
pub(crate) struct Vote {
    outcome: VoteOutcome,
    #[serde(flatten)]
    rest: Map<String, Value>,
}

#[derive(Serialize, Deserialize)]
struct VoteOutcome {
    outcome: Decision,
    #[serde(flatten)]
    rest: Map<String, Value>,
}

#[derive(Serialize, Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
enum Decision {
    Selected,
    Cancelled,
}

impl Vote {
    fn cancelled() -> Self {
        Self { outcome: VoteOutcome { outcome: Decision::Cancelled, rest: Map::new() }, rest: Map::new() }
    }
}

impl Session {
    /// A request that crossed a cancel would keep the cancelled turn waiting for a vote.
    fn can_ask(&self) -> bool {
        self.permissions.open_count() < OPEN_REQUESTS && !self.turn.as_ref().is_some_and(|turn| turn.cancelled)
    }

    /// Returns the lines that the agent is owed.
    pub(super) fn cancel_requests(&mut self) -> Vec<Vec<u8>> {
        (0..self.permissions.open.len()).map(|_| self.settle(0, &Vote::cancelled(), None)).collect()
    }

    fn settle(&mut self, index: usize, vote: &Vote, voter: Option<&str>) -> Vec<u8> {
        let request = self.permissions.open.remove(index);
        let mut data = json!({"requestId": request.id, "outcome": vote.outcome});
        if let Some(voter) = voter {
            data["voterClientId"] = voter.into();
        }
        self.announce("permission_resolved", &request.origin, data);
        if self.permissions.settled.len() == REMEMBERED_REQUESTS {
            self.permissions.settled.pop_front();
        }
        let decided = match vote.outcome.outcome {
            Decision::Selected => json!({"outcome": "selected", "optionId": vote.outcome.rest["optionId"]}),
            Decision::Cancelled => json!({"outcome": "cancelled"}),
        };
        self.permissions.settled.push_back((request.id, decided));
        encode::result(&request.call, vote)
    }
}

impl State {
    pub(super) fn request_permission(&mut self, call: &RawValue, params: Option<&RawValue>) {
        let params = params.and_then(|params| serde_json::from_str::<BTreeMap<String, &RawValue>>(params.get()).ok());
        let mut params = params.unwrap_or_default();
        let field = |name: &str| params.get(name).copied().map(fields).unwrap_or_default();
        let (Value::String(session_id), Value::Array(options)) = (field("sessionId"), field("options")) else {
            return self.send(encode::error(call, INVALID_PARAMS, "a permission request needs sessionId and options"));
        };
        let id = Uuid::new_v4().to_string();
        let deadline = self.bridge().config.limits.permission_timeout.map(|timeout| {
            let id = id.clone();
            self.after(timeout, move |state| state.cancel_request(|request| request.id == id))
        });
        let session = self.sessions.get_mut(&session_id);
        let Some(session) = session.filter(|session| session.can_ask()) else {
            return self.send(encode::result(call, Vote::cancelled()));
        };
        // However long the work took, the wait for a vote starts now.
        session.last_used = Instant::now();
        let (origin, raw_id) = (session.origin(), to_raw_value(&id).expect("a string"));
        params.insert("requestId".into(), &raw_id);
        session.journal.publish(Event::new("permission_request", &origin, params));
        let options = options.iter().map(|option| option["optionId"].clone()).filter(Value::is_string).collect();
        session.permissions.open.push(PermissionRequest {
            id,
            call: call.to_owned(),
            options,
            origin,
            _deadline: deadline,
        });
    }

    pub(super) fn withdraw_permission(&mut self, call: &Value) {
        self.cancel_request(|request| fields(&request.call) == *call);
    }

    fn cancel_request(&mut self, is_it: impl Fn(&PermissionRequest) -> bool) {
        let answers = self.sessions.values_mut().find_map(|session| {
            let index = session.permissions.open.iter().position(&is_it)?;
            Some(session.settle(index, &Vote::cancelled(), None))
        });
        self.send_all(answers);
    }
}

impl Bridge {
    /// A vote that names a session counts only for that session's requests.
    pub(crate) fn vote(&self, session: Option<String>, client: Option<String>, id: &str, vote: &Vote) -> Result<()> {
        let missing = || {
            let message = format!("No pending permission request with id \"{id}\"");
            ApiError::new(StatusCode::NOT_FOUND, "permission_not_found", message).with("requestId", id)
        };
        let invalid = |message| ApiError::bad_request("invalid_option_id", message).with("requestId", id);
        let chosen = vote.outcome.rest.get("optionId").filter(|option| option.is_string());
        if vote.outcome.outcome == Decision::Selected && chosen.is_none() {
            return Err(invalid("A `selected` outcome needs an `optionId`"));
        }
        let mut state = self.state();
        let owner =
            || state.sessions.values().find(|session| session.permissions.knows(id)).map(|found| found.id.clone());
        let caller = Caller { session: session.or_else(owner).ok_or_else(missing)?, client };
        let session = state.session(&caller)?;

        let Some(index) = session.permissions.position(id) else {
            let settled = &mut session.permissions.settled;
            if let Some((id, outcome)) = settled.iter().position(|(old, _)| old == id).and_then(|at| settled.remove(at))
            {
                let data = json!({"requestId": id, "outcome": outcome});
                session.announce("permission_already_resolved", &Origin::default(), data);
            }
            return Err(missing());
        };
        let options = &session.permissions.open[index].options;
        if vote.outcome.outcome == Decision::Selected && !chosen.is_some_and(|chosen| options.contains(chosen)) {
            return Err(invalid("The request did not offer this `optionId`").with("allowed", options.clone()));
        }
        let answer = session.settle(index, vote, caller.client.as_deref());
        state.send(answer);
        Ok(())
    }
}
