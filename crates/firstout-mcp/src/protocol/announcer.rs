//! Tells the client that a list has changed, in the way of its era.

use firstout_acp::encode;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::lines::Outbox;
use super::parse;
use super::question::List;

pub(super) const ACKNOWLEDGED: &str = "notifications/subscriptions/acknowledged";
const SUBSCRIPTION_ID: &str = "io.modelcontextprotocol/subscriptionId";
/// Later subscriptions hear only what the server itself announces.
const MAX_SUBSCRIPTIONS: usize = 64;

/// An acknowledged `subscriptions/listen`.
#[derive(Debug, Clone)]
pub(super) struct Subscription {
    pub(super) id: Value,
    pub(super) filter: Value,
}

impl Subscription {
    pub(super) fn from_acknowledgment(params: Option<&RawValue>) -> Self {
        let params = params.map(parse).unwrap_or_default();
        Self { id: params["_meta"][SUBSCRIPTION_ID].clone(), filter: params["notifications"].clone() }
    }

    pub(super) fn acknowledgment(&self) -> Vec<u8> {
        encode::notification(ACKNOWLEDGED, json!({"_meta": {SUBSCRIPTION_ID: self.id}, "notifications": self.filter}))
    }

    fn tell(&self, list: List, to_client: &mut Outbox) {
        if self.filter[format!("{}ListChanged", list.capability())] == true {
            to_client.say(&encode::notification(&list.notification(), json!({"_meta": {SUBSCRIPTION_ID: self.id}})));
        }
    }
}

#[derive(Debug, Default)]
pub(super) struct Announcer {
    subscriptions: Vec<Subscription>,
    /// The lists that changed and that the client has not asked for since. A later subscription hears of them too.
    unread: Vec<List>,
}

impl Announcer {
    pub(super) fn subscribe(&mut self, subscription: Subscription, to_client: &mut Outbox) {
        for &list in &self.unread {
            subscription.tell(list, to_client);
        }
        if self.subscriptions.len() < MAX_SUBSCRIPTIONS {
            self.subscriptions.push(subscription);
        }
    }

    /// False if there was no such subscription.
    pub(super) fn unsubscribe(&mut self, id: &Value) -> bool {
        self.subscriptions.extract_if(.., |subscription| subscription.id == *id).count() > 0
    }

    pub(super) fn announce(&mut self, list: List, has_handshake: bool, to_client: &mut Outbox) {
        if self.unread.iter().any(|unread| unread.capability() == list.capability()) {
            return;
        }
        self.unread.push(list);
        if has_handshake {
            to_client.say(&encode::notification(&list.notification(), json!({})));
        }
        for subscription in &self.subscriptions {
            subscription.tell(list, to_client);
        }
    }

    pub(super) fn note_read(&mut self, list: List) {
        self.unread.retain(|unread| *unread != list);
    }
}
