//! A blocking HTTP and SSE client that shares no code with the daemon, and tolerates no broken framing.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use serde_json::Value;

pub(crate) const TOKEN: &str = "test-token-5f1c9e";

pub(crate) type Headers<'a> = &'a [(&'a str, &'a str)];

#[derive(Debug)]
pub(crate) struct Reply {
    pub(crate) status: u16,
    pub(crate) headers: BTreeMap<String, String>,
    pub(crate) body: Value,
}

impl Reply {
    #[track_caller]
    pub(crate) fn expect(self, status: u16) -> Value {
        assert_eq!(self.status, status, "{}", self.body);
        self.body
    }

    #[track_caller]
    pub(crate) fn refused(self, status: u16, code: &str) -> Value {
        assert_eq!(self.headers.contains_key("retry-after"), status == 503);
        let body = self.expect(status);
        assert!(body["code"] == code && body["error"].is_string(), "expected {code}: {body}");
        body
    }
}

pub(crate) struct Connection {
    address: String,
    socket: BufReader<TcpStream>,
}

impl Connection {
    pub(crate) fn open(address: &str) -> Self {
        let socket = TcpStream::connect(address).unwrap();
        socket.set_nodelay(true).unwrap();
        socket.set_read_timeout(Some(Duration::from_secs(90))).unwrap();
        Self { address: address.into(), socket: BufReader::new(socket) }
    }

    /// `line` is a method and a path. `headers` replace the usual ones, and an empty value removes one.
    pub(crate) fn send(&mut self, line: &str, headers: Headers, body: &str) -> Reply {
        let head = self.begin(line, headers, body);
        self.finish(head)
    }

    /// As [`Connection::send`], but leaves the answer's body unread.
    pub(crate) fn begin(&mut self, line: &str, headers: Headers, body: &str) -> Reply {
        let (bearer, length) = (format!("Bearer {TOKEN}"), body.len().to_string());
        let mut all =
            BTreeMap::from([("host", &*self.address), ("authorization", &bearer), ("content-length", &length)]);
        all.insert("content-type", "application/json");
        all.extend(headers.iter().copied());
        all.retain(|_, value| !value.is_empty());
        let head: Vec<_> = all.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
        self.socket.get_mut().write_all(format!("{line} HTTP/1.1\r\n{}\r\n{body}", head.concat()).as_bytes()).unwrap();

        let mut lines = (&mut self.socket).lines().map(Result::unwrap).take_while(|line| !line.is_empty());
        let status = lines.next().expect("a status line")[9..12].parse().unwrap();
        let split = |line: String| line.split_once(": ").map(|(name, value)| (name.to_lowercase(), value.to_owned()));
        Reply { status, headers: lines.filter_map(split).collect(), body: Value::Null }
    }

    /// Reads the body that follows `head`.
    pub(crate) fn finish(&mut self, head: Reply) -> Reply {
        let mut body = vec![0; head.headers.get("content-length").map_or(0, |length| length.parse().unwrap())];
        self.socket.read_exact(&mut body).unwrap();
        if head.headers.contains_key("transfer-encoding") {
            Chunks { socket: &mut self.socket, left: 0, ended: false }.read_to_end(&mut body).unwrap();
            self.socket.read_exact(&mut [0; "\r\n".len()]).unwrap();
        }
        Reply { body: if body.is_empty() { Value::Null } else { serde_json::from_slice(&body).unwrap() }, ..head }
    }

    #[track_caller]
    pub(crate) fn into_stream(mut self, path: &str, headers: Headers) -> Stream {
        let mut reply = self.begin(&format!("GET {path}"), headers, "");
        assert_eq!((reply.status, &*reply.headers["content-type"]), (200, "text/event-stream"));
        let epoch = reply.headers.remove("x-qwen-event-epoch").expect("an epoch");
        Stream {
            epoch,
            lines: BufReader::new(Chunks { socket: self.socket, left: 0, ended: false }),
            line: String::new(),
        }
    }
}

/// A chunked body. One that is cut short is an error.
struct Chunks<S> {
    socket: S,
    left: usize,
    ended: bool,
}

impl<S: BufRead> Read for Chunks<S> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.left == 0 && !self.ended {
            let line = (&mut self.socket).lines().next().ok_or(io::ErrorKind::UnexpectedEof)??;
            if !line.is_empty() {
                self.left = usize::from_str_radix(&line, 16).map_err(io::Error::other)?;
                self.ended = self.left == 0;
            }
        }
        if self.ended {
            return Ok(0);
        }
        let most = buffer.len().min(self.left);
        let count = self.socket.read(&mut buffer[..most])?;
        self.left -= count;
        if count == 0 { Err(io::ErrorKind::UnexpectedEof.into()) } else { Ok(count) }
    }
}

/// Yields each event's envelope.
pub(crate) struct Stream {
    pub(crate) epoch: String,
    lines: BufReader<Chunks<BufReader<TcpStream>>>,
    line: String,
}

impl Stream {
    /// The next envelope, as it was sent.
    pub(crate) fn next_text(&mut self) -> Option<&str> {
        let start = std::time::Instant::now();
        loop {
            // Heartbeats would keep the socket's own timeout from ever ending a test that waits in vain.
            assert!(start.elapsed() < Duration::from_secs(90), "no event came");
            self.line.clear();
            if self.lines.read_line(&mut self.line).unwrap() == 0 {
                return None;
            }
            if self.line.starts_with("data: ") {
                return Some(&self.line["data: ".len()..]);
            }
        }
    }

    /// The events up to and including the first of type `kind`.
    #[track_caller]
    pub(crate) fn until(&mut self, kind: &str) -> Vec<Value> {
        let mut events = Vec::new();
        for event in self {
            let done = event["type"] == kind;
            events.push(event);
            if done {
                return events;
            }
        }
        panic!("the stream ended without {kind}, after {:?}", events.last());
    }

    #[track_caller]
    pub(crate) fn first(&mut self, kind: &str) -> Value {
        self.until(kind).pop().unwrap()
    }
}

impl Iterator for Stream {
    type Item = Value;

    fn next(&mut self) -> Option<Value> {
        self.next_text().map(|text| serde_json::from_str(text).unwrap())
    }
}
