//! Events that have left the ring, with the chunks of each message merged. `load` returns them.

use std::collections::VecDeque;
use std::ops::Range;

use serde::Deserialize;
use serde_json::value::RawValue;

use super::event::Event;

/// A longer message is split, so that a full history gives up only the start of it.
const MERGED_BYTES: usize = 256 << 10;

#[derive(Debug, Clone, Default)]
pub(super) struct History {
    closed: VecDeque<Event>,
    closed_bytes: usize,
    open: Option<Message>,
    /// Whether its start is missing.
    pub(super) truncated: bool,
}

/// A text chunk that later ones may extend. Its JSON is `head`, then the event's data from `text.end` on.
#[derive(Debug, Clone)]
struct Message {
    event: Event,
    text: Range<usize>,
    head: Vec<u8>,
}

impl Message {
    /// Only chunks that differ in nothing but their text merge, so no field is lost, known or not.
    fn continues_with(&self, next: &Event, text: &Range<usize>) -> bool {
        self.head.len() < MERGED_BYTES
            && self.event.origin == next.origin
            && self.event.data[..self.text.start] == next.data[..text.start]
            && self.event.data[self.text.end..] == next.data[text.end..]
    }

    fn into_event(mut self) -> Event {
        self.head.extend_from_slice(&self.event.data[self.text.end..]);
        Event { data: self.head.into_boxed_slice().into(), ..self.event }
    }
}

impl History {
    pub(super) fn bytes(&self) -> usize {
        self.closed_bytes + self.open.as_ref().map_or(0, |open| open.event.weight() + open.head.len())
    }

    pub(super) fn push(&mut self, event: Event) {
        let text = chunk_text(&event);
        if let (Some(open), Some(text)) = (&mut self.open, &text)
            && open.continues_with(&event, text)
        {
            open.head.extend_from_slice(&event.data[text.clone()]);
            open.event.id = event.id;
            return;
        }
        self.close_message();
        match text {
            Some(text) => self.open = Some(Message { head: event.data[..text.end].to_vec(), text, event }),
            None => self.close(event),
        }
    }

    /// Drops the oldest entries until at most `limit` bytes are left.
    pub(super) fn shrink_to(&mut self, limit: usize) {
        while self.bytes() > limit {
            self.truncated = true;
            if self.pop_closed().is_none() {
                (self.open, self.closed) = (None, VecDeque::new());
            }
        }
    }

    /// Takes the oldest event, unless later chunks may still extend it.
    pub(super) fn pop_closed(&mut self) -> Option<Event> {
        self.closed.pop_front().inspect(|oldest| self.closed_bytes -= oldest.weight())
    }

    /// Ends the message that later chunks could extend. False if there is none.
    pub(super) fn close_message(&mut self) -> bool {
        let Some(open) = self.open.take() else { return false };
        self.close(open.into_event());
        true
    }

    fn close(&mut self, event: Event) {
        self.closed_bytes += event.weight();
        self.closed.push_back(event);
    }
}

/// Where a message chunk's text lies in its data, between the quotes.
fn chunk_text(event: &Event) -> Option<Range<usize>> {
    #[derive(Deserialize)]
    struct Params<'a> {
        #[serde(borrow)]
        update: Update<'a>,
    }
    #[derive(Deserialize)]
    struct Update<'a> {
        #[serde(rename = "sessionUpdate")]
        kind: &'a str,
        #[serde(borrow)]
        content: Content<'a>,
    }
    #[derive(Deserialize)]
    struct Content<'a> {
        #[serde(borrow)]
        text: &'a RawValue,
    }

    if event.kind != "session_update" || event.data.len() > MERGED_BYTES {
        return None;
    }
    let Params { update } = serde_json::from_slice(&event.data).ok()?;
    let text = update.content.text.get().strip_prefix('"')?.strip_suffix('"')?;
    let start = text.as_ptr().addr() - event.data.as_ptr().addr();
    matches!(update.kind, "agent_message_chunk" | "agent_thought_chunk" | "user_message_chunk")
        .then_some(start..start + text.len())
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::super::Origin;
    use super::*;

    fn chunk(prompt: &str, text: &str, extra: u8) -> Event {
        let content = json!({"type": "text", "text": text});
        let update = json!({"sessionUpdate": "agent_message_chunk", "content": content, "extra": extra});
        Event::new("session_update", &Origin::new(Some(prompt), None), json!({"update": update}))
    }

    fn texts(mut history: History) -> Vec<Value> {
        let parse = |event: Event| serde_json::from_slice::<Value>(&event.data).unwrap();
        history.close_message();
        std::iter::from_fn(|| history.pop_closed())
            .map(|event| parse(event)["update"]["content"]["text"].take())
            .collect()
    }

    #[test]
    fn chunks_merge_only_when_nothing_else_differs() {
        let mut history = History::default();
        for event in [chunk("p", "a\"\\", 1), chunk("p", "\né", 1), chunk("p", "c", 2), chunk("q", "d", 2)] {
            history.push(event);
        }
        assert_eq!(texts(history), ["a\"\\\né", "c", "d"]);
    }

    #[test]
    fn a_full_history_keeps_the_end_of_a_long_message() {
        let mut history = History::default();
        for index in 0..2000 {
            history.push(chunk("p", &format!("{index:>1000}"), 0));
            history.shrink_to(1 << 20);
        }
        assert!(history.truncated && (1 << 19..=1 << 20).contains(&history.bytes()));
        assert!(texts(history).last().unwrap().as_str().unwrap().ends_with("1999"));
    }
}
