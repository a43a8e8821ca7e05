//! Decides which request is the measured one, and fails the sample on any that is not accounted for.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use firstout_provider::{Fault, Observer, Request};
use firstout_results::{Failure, FailureCode, Milestone, ProviderRequest, RequestRole, Text, text};
use firstout_targets::{Settings, SideRequest};
use tokio::sync::watch;

use super::{Marker, side_request};
use crate::clock::{Clock, Listener};
use crate::disclosure::{quote, quote_route};

pub(crate) struct Rules {
    /// `None` while the sessions are to stay idle, when no declaration excuses a request.
    side_requests: Option<BTreeMap<String, SideRequest>>,
    pub(super) model: String,
    /// Whether the target is told that model, so that the measured request must name it.
    checks_model: bool,
    /// What to look for of each part of a user's own set-up.
    markers: Option<Vec<Marker>>,
}

impl Rules {
    pub(crate) fn new(settings: &Settings, idle: bool) -> Self {
        Self {
            side_requests: (!idle).then(|| settings.side_requests.clone()),
            model: settings.model().into(),
            checks_model: settings.uses("model"),
            markers: None,
        }
    }

    /// A user's hooks and plugins may ask the model too, and no target file declares that.
    pub(crate) fn of_users_setup(self, markers: Option<Vec<Marker>>) -> Self {
        Self { checks_model: self.checks_model && markers.is_none(), markers, ..self }
    }
}

/// Clones share one ledger.
#[derive(Clone)]
pub(crate) struct Ledger(Arc<watch::Sender<LedgerState>>);

struct LedgerState {
    rules: Rules,
    limit: usize,
    prompt: Option<String>,
    /// Hears of the measured request.
    listener: Option<Listener>,
    /// Where the entries since that prompt begin.
    turn_start: usize,
    entries: Vec<Entry>,
    violation: Option<Failure>,
}

struct Entry {
    /// Its times are filled in once the clock is known.
    request: ProviderRequest,
    arrival: Instant,
    ready: Option<Instant>,
}

/// The requests since the latest prompt.
pub(crate) struct TurnRequests {
    pub(crate) undeclared_count: usize,
    pub(crate) side_names: Vec<String>,
    pub(crate) arrival: Option<Instant>,
    pub(crate) ready: Option<Instant>,
}

impl Ledger {
    pub(super) fn new(rules: Rules, limit: usize) -> Self {
        let book = LedgerState {
            rules,
            limit,
            prompt: None,
            listener: None,
            turn_start: 0,
            entries: Vec::new(),
            violation: None,
        };
        Self(Arc::new(watch::Sender::new(book)))
    }

    /// Allows one measured request, which must carry `prompt`.
    pub(crate) fn expect(&self, prompt: &str, listener: Option<Listener>) {
        self.change(|book| {
            (book.prompt, book.listener, book.turn_start) = (Some(prompt.into()), listener, book.entries.len());
        });
    }

    pub(crate) fn turn(&self) -> TurnRequests {
        let book = self.0.borrow();
        let entries = &book.entries[book.turn_start..];
        let side_names: Vec<_> = entries.iter().filter_map(|entry| entry.request.declared_as.clone()).collect();
        TurnRequests {
            undeclared_count: entries.len() - side_names.len(),
            side_names,
            arrival: book.measured().map(|entry| entry.arrival),
            ready: book.measured().and_then(|entry| entry.ready),
        }
    }

    pub(crate) fn violation(&self) -> Option<Failure> {
        self.0.borrow().violation.clone()
    }

    /// A kept Provider's next launch starts without it.
    pub(crate) fn take_violation(&self) -> Option<Failure> {
        self.change(|book| book.violation.take())
    }

    pub(crate) async fn violated(&self) -> Failure {
        let mut changes = self.0.subscribe();
        loop {
            if let Some(failure) = self.violation() {
                return failure;
            }
            let _ = changes.changed().await;
        }
    }

    /// Hands over the entries, and starts afresh.
    pub(crate) fn take_requests(&self, clock: Clock) -> Vec<ProviderRequest> {
        let entries = self.change(|book| {
            (book.prompt, book.turn_start) = (None, 0);
            std::mem::take(&mut book.entries)
        });
        let timed = |Entry { request, arrival, ready }| ProviderRequest {
            arrival: clock.ms(arrival),
            ready: ready.map(|at| clock.ms(at)),
            ..request
        };
        entries.into_iter().map(timed).collect()
    }

    /// Wakes the harness only for a violation, since it must sleep through an ordinary request.
    fn change<T>(&self, edit: impl FnOnce(&mut LedgerState) -> T) -> T {
        let mut result = None;
        self.0.send_if_modified(|book| {
            result = Some(edit(book));
            book.violation.is_some()
        });
        result.expect("the edit has run")
    }
}

impl Observer for Ledger {
    type Entry = usize;

    fn admit(&self, request: &Request, arrival: Instant) -> (usize, bool) {
        let (index, role, listener) = self.change(|book| {
            let (role, declared_as) = book.judge(request).unwrap_or_else(|message| {
                book.violation.get_or_insert(FailureCode::ProviderRequestCountMismatch.because(message));
                (RequestRole::Unexpected, None)
            });
            let (index, markers) = (book.entries.len(), book.rules.markers.as_ref());
            let markers = markers.filter(|_| role == RequestRole::Measured);
            let request = ProviderRequest {
                role,
                declared_as,
                method: quote(&request.method),
                path: quote_route(&request.path),
                model: request.model().map(quote),
                stream: request.streams(),
                tools: request.tool_count(),
                bytes: request.bytes,
                part_bytes: Marker::measure(markers.map_or(&[], Vec::as_slice), &request.body),
                arrival: 0.0,
                ready: None,
            };
            book.entries.extend((index <= book.limit).then_some(Entry { request, arrival, ready: None }));
            (index, role, book.listener.clone())
        });
        if let Some(listener) = listener.filter(|_| role == RequestRole::Measured) {
            listener(Milestone::Request);
        }
        (index, role == RequestRole::Measured)
    }

    fn mark_ready(&self, entry: usize) {
        self.change(|book| {
            if let Some(entry) = book.entries.get_mut(entry) {
                entry.ready = Some(Instant::now());
            }
        });
    }

    fn fail(&self, fault: Fault) {
        let failure = FailureCode::HarnessError.because(Text::harmless(fault));
        self.change(|book| book.violation = book.violation.take().or(Some(failure)));
    }
}

impl LedgerState {
    fn measured(&self) -> Option<&Entry> {
        self.entries[self.turn_start..].iter().find(|entry| entry.request.role == RequestRole::Measured)
    }

    fn judge(&self, request: &Request) -> Result<(RequestRole, Option<String>), Text> {
        let name = || text!("{} {}", quote(&request.method), quote_route(&request.path));
        let Some(side_requests) = &self.rules.side_requests else {
            return Err(text!("{} reached the model while the sessions were idle", name()));
        };
        if self.entries.len() >= self.limit {
            return Err(text!("the target made over {} requests to the model", self.limit));
        }
        let declared =
            side_requests.iter().find(|(_, rule)| side_request::matches(request, rule)).map(|(name, _)| name.as_str());
        if let Some(declared_as) = request.standing_excuse().or(declared) {
            return Ok((RequestRole::Side, Some(declared_as.into())));
        }
        let (model, named) = (&self.rules.model, request.model().unwrap_or_default());
        let fault = match (&self.prompt, self.measured()) {
            (None, _) => "came before the prompt".into(),
            (_, Some(Entry { ready: None, .. })) => "came while the measured request was open".into(),
            (_, Some(_)) => "came after the measured request".into(),
            _ if !request.asks_a_model() => "asks no model for text".into(),
            (Some(prompt), _) if !request.asks(prompt) => "does not end with the prompt".into(),
            _ if self.rules.checks_model && named != model => {
                text!("names the model \"{}\" and not \"{}\"", quote(named), quote(model))
            }
            _ => return Ok((RequestRole::Measured, None)),
        };
        if self.rules.markers.is_some() {
            return Ok((RequestRole::Side, Some("other".into())));
        }
        Err(text!(
            "{} {}. If it is a side request, such as a title, declare it in the target file under \
             [side_requests] as: NAME = {}",
            name(),
            fault,
            self.suggested_declaration(request)
        ))
    }

    /// The side request may also be the one that came first, and was taken for the measured one.
    fn suggested_declaration(&self, request: &Request) -> Text {
        let looks_plain = request.asks_a_model() && request.schema().is_none() && !request.follows_an_answer();
        let Some(Entry { request: first, .. }) = self.measured().filter(|_| looks_plain) else {
            return side_request::declaration(request);
        };
        match ((first.stream, request.streams()), (first.tools > 0, request.tool_count() > 0)) {
            ((false, true), _) => "{ stream = false }".into(),
            ((true, false), _) | (_, (true, false)) => side_request::declaration(request),
            (_, (false, true)) => "{ tools = false }".into(),
            _ => r#"{ contains = "TEXT THAT ONLY THE SIDE REQUEST HAS" }"#.into(),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn ledger(idle: bool) -> Ledger {
        let title = SideRequest { tools: Some(false), ..SideRequest::default() };
        let side_requests = (!idle).then(|| [("title".into(), title)].into());
        Ledger::new(Rules { side_requests, model: "m".into(), checks_model: true, markers: None }, 4)
    }

    fn admit(ledger: &Ledger, changes: &Value) -> RequestRole {
        let messages = json!([{ "role": "user", "content": [{ "text": "say P" }] }, { "role": "system" }]);
        let mut body = json!({ "model": "m", "stream": true, "tools": [{}], "messages": messages });
        body.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
        let request = Request::read("POST", &"/v1/chat/completions".parse().unwrap(), body.to_string().as_bytes());
        ledger.admit(&request, Instant::now());
        ledger.0.borrow().entries.last().unwrap().request.role
    }

    fn fault(ledger: &Ledger) -> String {
        ledger.violation().unwrap().message.whole().into()
    }

    #[test]
    fn one_measured_request_is_allowed_among_declared_ones() {
        let ledger = ledger(false);
        ledger.expect("P", None);
        assert_eq!(admit(&ledger, &json!({ "tools": [] })), RequestRole::Side);
        assert_eq!(admit(&ledger, &json!({})), RequestRole::Measured);
        assert_eq!((ledger.violation(), ledger.turn().undeclared_count), (None, 1));
        assert_eq!(admit(&ledger, &json!({})), RequestRole::Unexpected);
        assert!(fault(&ledger).contains("while the measured request was open"));
    }

    #[test]
    fn each_fault_is_named_with_its_declaration() {
        let answered = json!([{ "role": "user", "content": "P" }, { "role": "assistant" }, { "role": "user" }]);
        for (changes, expected) in [
            (json!({ "model": "x" }), "names the model \"x\""),
            (json!({ "messages": answered }), "tools = true, json = false, after_answer = true }"),
        ] {
            let ledger = ledger(false);
            ledger.expect("P", None);
            assert_eq!(admit(&ledger, &changes), RequestRole::Unexpected);
            assert!(fault(&ledger).contains(expected), "{}", fault(&ledger));
        }
    }

    #[test]
    fn a_side_request_that_was_taken_for_the_measured_one_gets_the_declaration() {
        let ledger = ledger(false);
        ledger.expect("P", None);
        assert_eq!(admit(&ledger, &json!({ "stream": false })), RequestRole::Measured);
        admit(&ledger, &json!({}));
        assert!(fault(&ledger).ends_with("NAME = { stream = false }"));
    }

    #[test]
    fn early_idle_and_endless_requests_fail() {
        let [early, idle, endless] = [false, true, false].map(ledger);
        admit(&early, &json!({}));
        admit(&idle, &json!({ "tools": [] }));
        for _ in 0..9 {
            admit(&endless, &json!({ "tools": [] }));
        }
        assert!(fault(&early).contains("before the prompt") && fault(&idle).contains("idle"));
        assert!(fault(&endless).contains("over 4"));
        assert_eq!(endless.take_requests(Clock { spawn: Instant::now() }).len(), 5);
    }
}
