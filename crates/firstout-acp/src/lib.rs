//! Bounded, timestamped JSON-RPC framing with acknowledged writes, a client without I/O, and a passive tap.
//!
//! # Ordering
//!
//! - A [`Frame`] carries the instant of the read that delivered its last byte, taken before any parsing.
//! - A frame counts as sent once [`write_frame`] has returned: every byte is then with the operating system.
//! - Framing knows nothing of ids. They stay raw JSON, so `1` and `"1"` never merge.

pub mod client;
pub mod encode;
mod frame;
mod message;
mod tap;

pub use frame::{Frame, FrameReader, MAX_FRAME_BYTES, ReadError, write_frame};
pub use message::{Decoded, Message, RpcError, decode};
pub use tap::{Side, Tap};

/// The version of ACP that every part of firstout negotiates.
pub const PROTOCOL_VERSION: u16 = 1;

/// JSON-RPC's code for a method that the receiver does not offer.
pub const METHOD_NOT_FOUND: i64 = -32601;
