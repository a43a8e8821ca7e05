//! Decides which request is the measured one, and fails the sample on any that is not accounted for.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use firstout_results::{Failure, FailureCode, ProviderRequest, RequestRole};
use firstout_targets::{Settings, SideRequest};
use tokio::sync::watch;

use super::request::Request;
use crate::clock::Clock;

pub(crate) struct Rules {
    /// `None` while the sessions are to stay idle, when no declaration excuses a request.
    side_requests: Option<BTreeMap<String, SideRequest>>,
    /// The model that the measured request must name, if the target is told one.
    model: Option<String>,
}

impl Rules {
    pub(crate) fn new(settings: &Settings, idle: bool) -> Self {
        Self {
            side_requests: (!idle).then(|| settings.side_requests.clone()),
            model: settings.uses("model").then(|| settings.model().into()),
        }
    }
}

/// Clones share one ledger.
#[derive(Clone)]
pub(crate) struct Ledger(Arc<watch::Sender<Book>>);

struct Book {
    rules: Rules,
    limit: usize,
    prompt: Option<String>,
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
        let book = Book { rules, limit, prompt: None, turn_start: 0, entries: Vec::new(), violation: None };
        Self(Arc::new(watch::Sender::new(book)))
    }

    /// Allows one measured request, which must carry `prompt`.
    pub(crate) fn expect(&self, prompt: &str) {
        self.change(|book| (book.prompt, book.turn_start) = (Some(prompt.into()), book.entries.len()));
    }

    pub(super) fn admit(&self, request: &Request, arrival: Instant) -> (usize, RequestRole) {
        self.change(|book| {
            let (role, declared_as) = book.judge(request).unwrap_or_else(|message| {
                book.violation.get_or_insert(FailureCode::ProviderRequestCountMismatch.because(message));
                (RequestRole::Unexpected, None)
            });
            let index = book.entries.len();
            let request = ProviderRequest {
                role,
                declared_as,
                method: request.method.clone(),
                path: request.path.clone(),
                model: request.model().map(String::from),
                stream: request.streams(),
                tools: request.tool_count(),
                bytes: request.bytes,
                arrival: 0.0,
                ready: None,
            };
            book.entries.extend((index <= book.limit).then_some(Entry { request, arrival, ready: None }));
            (index, role)
        })
    }

    /// Called before the first byte of the response, so that whatever it causes finds the stamp in place.
    pub(super) fn mark_ready(&self, entry: usize) {
        self.change(|book| {
            if let Some(entry) = book.entries.get_mut(entry) {
                entry.ready = Some(Instant::now());
            }
        });
    }

    pub(super) fn fail(&self, failure: Failure) {
        self.change(|book| book.violation = book.violation.take().or(Some(failure)));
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
    fn change<T>(&self, edit: impl FnOnce(&mut Book) -> T) -> T {
        let mut result = None;
        self.0.send_if_modified(|book| {
            result = Some(edit(book));
            book.violation.is_some()
        });
        result.expect("the edit has run")
    }
}

impl Book {
    fn measured(&self) -> Option<&Entry> {
        self.entries[self.turn_start..].iter().find(|entry| entry.request.role == RequestRole::Measured)
    }

    fn judge(&self, request: &Request) -> Result<(RequestRole, Option<String>), String> {
        let name = format!("{} {}", request.method, request.path);
        let Some(side_requests) = &self.rules.side_requests else {
            return Err(format!("{name} reached the Provider while the sessions were idle"));
        };
        if self.entries.len() >= self.limit {
            return Err(format!("the target made over {} Provider requests", self.limit));
        }
        if let Some((declared_as, _)) = side_requests.iter().find(|(_, rule)| request.matches(rule)) {
            return Ok((RequestRole::Side, Some(declared_as.clone())));
        }
        let fault = match (&self.prompt, self.measured(), &self.rules.model) {
            (None, ..) => "came before the prompt".into(),
            (_, Some(Entry { ready: None, .. }), _) => "came while the measured request was open".into(),
            (_, Some(_), _) => "came after the measured request".into(),
            _ if request.dialect.is_none() => "asks no model for text".into(),
            _ if !request.streams() => "does not stream".into(),
            (Some(prompt), ..) if !request.asks(prompt) => "does not end with the prompt".into(),
            (.., Some(model)) if request.model() != Some(model) => {
                format!("names the model {:?} and not {model:?}", request.model().unwrap_or_default())
            }
            _ => return Ok((RequestRole::Measured, None)),
        };
        let looks_plain = request.streams() && request.schema().is_none() && !request.follows_an_answer();
        let declaration = match self
            .measured()
            .filter(|_| looks_plain)
            .map(|first| (first.request.tools > 0, request.tool_count() > 0))
        {
            // The side request came first, and was taken for the measured one.
            Some((false, true)) => "{ tools = false }".into(),
            Some((first, second)) if first == second => {
                r#"{ contains = "TEXT THAT ONLY THE SIDE REQUEST HAS" }"#.into()
            }
            _ => request.declaration(),
        };
        Err(format!(
            "{name} {fault}. If it is a side request, such as a title, declare it in the target file under \
             [side_requests] as: NAME = {declaration}"
        ))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn ledger(idle: bool) -> Ledger {
        let title = SideRequest { tools: Some(false), ..SideRequest::default() };
        let side_requests = (!idle).then(|| [("title".into(), title)].into());
        Ledger::new(Rules { side_requests, model: Some("m".into()) }, 4)
    }

    fn admit(ledger: &Ledger, changes: &Value) -> RequestRole {
        let messages = json!([{ "role": "user", "content": [{ "text": "say P" }] }, { "role": "system" }]);
        let mut body = json!({ "model": "m", "stream": true, "tools": [{}], "messages": messages });
        body.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
        let request = Request::read("POST", &"/v1/chat/completions".parse().unwrap(), body.to_string().as_bytes());
        ledger.admit(&request, Instant::now()).1
    }

    fn fault(ledger: &Ledger) -> String {
        ledger.violation().unwrap().message
    }

    #[test]
    fn one_measured_request_is_allowed_among_declared_ones() {
        let ledger = ledger(false);
        ledger.expect("P");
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
            (json!({ "stream": false }), "does not stream"),
            (json!({ "model": "x" }), "names the model \"x\""),
            (json!({ "messages": answered }), "tools = true, json = false, after_answer = true }"),
        ] {
            let ledger = ledger(false);
            ledger.expect("P");
            assert_eq!(admit(&ledger, &changes), RequestRole::Unexpected);
            assert!(fault(&ledger).contains(expected), "{}", fault(&ledger));
        }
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
