//! Bounded, timestamped JSON-RPC framing with acknowledged writes.
//!
//! # Ordering
//!
//! - A [`Frame`] carries the instant of the read that delivered its last byte, taken before any parsing.
//! - A frame counts as sent once [`write_frame`] has returned: every byte is then with the operating system.
//! - Framing knows nothing of ids. They stay raw JSON, so `1` and `"1"` never merge.

pub mod encode;
mod frame;
mod message;
mod tap;

pub use frame::{Frame, FrameReader, MAX_FRAME_BYTES, ReadError, write_frame};
pub use message::{Decoded, Message, RpcError, decode};
pub use tap::{Side, Tap};

/// The version of ACP that every part of firstout negotiates.
pub const PROTOCOL_VERSION: u16 = 1;

/// Our request ids count up from here. Agents count theirs from 0 or 1, and one that logs our answer to its own
/// request on stdout would otherwise seem to answer ours.
pub const REQUEST_ID_BASE: u64 = 1_000_000_000;

/// JSON-RPC's code for a method that the receiver does not offer.
pub const METHOD_NOT_FOUND: i64 = -32601;

/// ACP's code for an `initialize` that offers only versions older than the agent's.
pub const UNSUPPORTED_VERSION: i64 = -32022;
