//! Names for things that must be compared but not stored.

use serde_json::Value;
use sha2::{Digest, Sha256};

/// 96 bits in hexadecimal. Each part's length counts, so the borders between parts do.
pub(crate) fn digest(parts: impl IntoIterator<Item = impl AsRef<[u8]>>) -> String {
    let mut hash = Sha256::new();
    for part in parts {
        hash.update(part.as_ref().len().to_le_bytes());
        hash.update(part);
    }
    hex::encode(&hash.finalize()[..12])
}

/// The order of an object's keys does not count.
pub(crate) fn digest_json(mut value: Value) -> String {
    value.sort_all_objects();
    digest([value.to_string()])
}
