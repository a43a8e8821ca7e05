//! What must hold for any request.

use bytes::Bytes;

use crate::encoding::decode;
use crate::instance::instance_of;
use crate::reply::{Content, Reply};
use crate::request::Request;

const LIMIT: usize = 1 << 20;

/// The input is an address, a `Content-Encoding` and a body, each on a line. No body outgrows the limit, and each
/// request gets a reply.
pub fn request(input: &[u8]) -> bool {
    let [address, encoding, body] = input.splitn(3, |&byte| byte == b'\n').collect::<Vec<_>>()[..] else {
        return false;
    };
    let Ok(address) = hyper::Uri::try_from(address) else { return false };
    let encodings = [&String::from_utf8_lossy(encoding), "gzip", "deflate", "br", "zstd"];
    let bodies = encodings.map(|encoding| decode(Bytes::copy_from_slice(body), encoding, LIMIT).ok());
    let Some(body) = bodies.into_iter().flatten().next() else { return false };
    assert!(body.len() <= LIMIT.max(input.len()));
    let request = Request::read("POST", &address, &body);
    let Some(dialect) = request.dialect else { return Reply::fixed(&request, "m").writes.is_empty() };
    let text = request.schema().map_or("answer".into(), |schema| instance_of(schema, "answer").to_string());
    let reply = match request.forced_call() {
        Some(call) => {
            dialect.reply(&request, Content::Call { name: call.name, arguments: &instance_of(call.schema, "answer") })
        }
        None => dialect.reply(&request, Content::Text(&[&text])),
    };
    assert!(reply.status == 200 && !reply.writes.concat().is_empty());
    request.asks("hi") && request.tool_count() > 0
}
