//! With `--session`: the client's first two requests, read before any agent is chosen.
//!
//! A spare's response to `initialize` is passed on while that spare still waits. It is claimed only for the second
//! request, however late that comes, so it is judged at the moment at which a direct launch would make its session.

use std::io::{self, Write};
use std::time::{Duration, Instant};

use firstout_process::wait_readable;
use rustix::io::Errno;

use crate::opening::{Call, REQUEST_LIMIT, Response};
use crate::relay::{Resumption, Splice};

/// A client that has not spoken by then gets a spare only if that has heard nothing either.
const FIRST_REQUEST_PATIENCE: Duration = Duration::from_secs(1);

#[derive(Debug, Default)]
pub(super) struct EarlyRequests {
    /// All that has been read from the client.
    taken: Vec<u8>,
    /// The requests that it starts with, each with its id and the end of its line.
    requests: Vec<(Call, String, usize)>,
    /// The client has had its response to the first.
    is_greeted: bool,
}

impl EarlyRequests {
    pub(super) fn is_untouched(&self) -> bool {
        self.taken.is_empty()
    }

    pub(super) fn calls(&self) -> Vec<Call> {
        self.requests.iter().map(|(call, ..)| call.clone()).collect()
    }

    pub(super) fn read_first(&mut self) -> Option<&Call> {
        self.read_request(Some(Instant::now() + FIRST_REQUEST_PATIENCE));
        self.requests.first().map(|(call, ..)| call)
    }

    /// Answers the first request with a spare's output, and waits for the second. False if the client wants no more.
    pub(super) fn greet(&mut self, mut greeting: Vec<u8>) -> bool {
        let Some(id) = Response::find(&greeting, 0).map(|response| response.id) else { return true };
        greeting.splice(id, self.requests[0].1.bytes());
        self.is_greeted = true;
        let mut stdout = io::stdout();
        let _ = stdout.write_all(&greeting).and_then(|()| stdout.flush());
        self.read_request(None);
        self.taken.len() > self.requests[0].2
    }

    fn read_request(&mut self, deadline: Option<Instant>) {
        let (client, start) = (rustix::stdio::stdin(), self.end_of(self.requests.len()));
        let mut buffer = vec![0; REQUEST_LIMIT];
        loop {
            if let Some(length) = self.taken[start..].iter().position(|&byte| byte == b'\n') {
                let end = start + length + 1;
                return self.requests.extend(Call::read(&self.taken[start..end]).map(|(call, id)| (call, id, end)));
            }
            if self.taken.len() - start > REQUEST_LIMIT || !wait_readable(&[client], deadline) && deadline.is_some() {
                return;
            }
            match rustix::io::read(client, &mut buffer) {
                Ok(count @ 1..) => self.taken.extend(&buffer[..count]),
                Err(Errno::AGAIN | Errno::INTR) => {}
                Ok(0) | Err(_) => return,
            }
        }
    }

    /// Where the first `count` requests end.
    fn end_of(&self, count: usize) -> usize {
        self.requests[..count].last().map_or(0, |(.., end)| *end)
    }

    /// How the conversation goes on with an agent that has had the first `sent` requests from its keeper.
    pub(super) fn resume(&self, sent: usize) -> Resumption {
        let answered = usize::from(self.is_greeted);
        let splice = |place: usize| Splice { place, id: (place >= answered).then(|| self.requests[place].1.clone()) };
        Resumption {
            answered: self.taken[..self.end_of(answered)].into(),
            unanswered: self.taken[self.end_of(answered)..].into(),
            replay: if sent < answered { self.requests[0].0.line(0) } else { Vec::new() },
            unsent: self.taken[self.end_of(sent.max(answered))..].into(),
            splices: (0..sent.max(answered)).map(splice).collect(),
        }
    }
}
