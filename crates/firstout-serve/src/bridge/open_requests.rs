//! The permission requests of one session.

use std::collections::VecDeque;

use serde_json::Value;
use serde_json::value::RawValue;

use super::Timer;
use crate::events::Origin;

#[derive(Default)]
pub(super) struct PermissionRequests {
    pub(super) open: Vec<PermissionRequest>,
    /// Ids and outcomes, for telling a late voter what was decided.
    pub(super) settled: VecDeque<(String, Value)>,
}

pub(super) struct PermissionRequest {
    pub(super) id: String,
    /// The agent's own id for the request, with its type.
    pub(super) call: Box<RawValue>,
    pub(super) options: Vec<Value>,
    pub(super) origin: Origin,
    pub(super) _deadline: Option<Timer>,
}

impl PermissionRequests {
    pub(super) fn open_count(&self) -> usize {
        self.open.len()
    }

    pub(super) fn position(&self, id: &str) -> Option<usize> {
        self.open.iter().position(|request| request.id == id)
    }

    pub(super) fn knows(&self, id: &str) -> bool {
        self.position(id).is_some() || self.settled.iter().any(|(settled, _)| settled == id)
    }
}
