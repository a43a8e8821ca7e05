//! `GET /session/:id/events`.

use std::convert::Infallible;
use std::task::Poll;
use std::time::Duration;

use axum::body::Body;
use axum::http::{HeaderMap, header};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use tokio::time::{Instant, MissedTickBehavior};
use uuid::Uuid;

use super::{Daemon, Query, Segments};
use crate::error::{ApiError, Result};
use crate::events::Start;

const HEARTBEAT: Duration = Duration::from_secs(15);
const EPOCH_HEADER: &str = "x-qwen-event-epoch";

pub(super) async fn events(
    app: Daemon,
    Segments(id): Segments<String>,
    query: Query,
    headers: HeaderMap,
) -> Result<Response> {
    let header = |name| headers.get(name).and_then(|value| value.to_str().ok());
    let invalid = || ApiError::bad_request("invalid_max_queued", "`maxQueued` must be an integer from 16 to 2048");
    let max_queued = query.get("maxQueued").map(|text| text.parse().ok().filter(|most| (16..=2048).contains(most)));
    // A number too large to hold is beyond the newest id, like any other.
    let digits =
        header("last-event-id").filter(|text| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit()));
    let start = Start {
        last_event_id: digits.map(|digits| digits.parse().unwrap_or(u64::MAX)),
        epoch: header(EPOCH_HEADER).map(String::from),
        max_queued: max_queued.map(|most| most.ok_or_else(invalid)).transpose()?,
        snapshot: None,
    };
    let (mut subscription, epoch) = app.bridge.subscribe(id, start, query.is_on("snapshot"))?;

    let mut opening = Some(Bytes::from_static(b"retry: 3000\n\n"));
    let mut heartbeat = tokio::time::interval_at(Instant::now() + HEARTBEAT, HEARTBEAT);
    heartbeat.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let frames = futures_util::stream::poll_fn(move |context| {
        let next = match opening.take() {
            None => subscription.poll_next(context),
            opening => Poll::Ready(opening),
        };
        match next {
            Poll::Pending => heartbeat.poll_tick(context).map(|_| Some(Bytes::from_static(b": heartbeat\n\n"))),
            ready @ Poll::Ready(_) => ready,
        }
        .map(|bytes| bytes.map(Ok::<_, Infallible>))
    });
    Ok((
        [(header::CONTENT_TYPE, "text/event-stream"), (header::CACHE_CONTROL, "no-cache, no-transform")],
        [("x-accel-buffering", "no"), (EPOCH_HEADER, &epoch), ("x-qwen-sse-stream-id", &Uuid::new_v4().to_string())],
        Body::from_stream(frames),
    )
        .into_response())
}
