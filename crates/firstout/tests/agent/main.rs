//! `firstout agent`, as its clients see it.

mod client;
mod conversation;
mod failures;
mod peers;
mod replies;
mod retries;
mod tools;
