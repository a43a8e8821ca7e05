//! Joins the streamed pieces of what an endpoint expects back unchanged: signatures, and blocks of reasoning. No I/O.
//!
//! Each function adds what it keeps to `kept`, the reply's size in bytes.

use serde_json::{Map, Value};

/// The fields of a block that arrive a few words at a time. Every other field arrives whole.
const STREAMED_FIELDS: [&str; 3] = ["text", "summary", "thinking"];

/// Sets a field to `piece`, or joins the two if both are lists or objects. A null says nothing.
pub(super) fn merge(fields: &mut Map<String, Value>, name: &str, piece: &Value, kept: &mut usize) {
    match (fields.get_mut(name), piece) {
        (_, Value::Null) => {}
        (Some(_), Value::String(text)) if text.is_empty() => {}
        (Some(Value::Object(known)), Value::Object(pieces)) => {
            for (name, piece) in pieces {
                merge(known, name, piece, kept);
            }
        }
        (Some(Value::Array(blocks)), Value::Array(pieces)) => {
            for piece in pieces {
                push_block(blocks, piece, kept);
            }
        }
        (Some(known), _) => {
            *kept += size(piece).saturating_sub(size(known));
            known.clone_from(piece);
        }
        (None, _) => {
            *kept += name.len() + size(piece);
            fields.insert(name.into(), piece.clone());
        }
    }
}

/// Like [`merge`], for a field whose text arrives in pieces.
pub(super) fn append(fields: &mut Map<String, Value>, name: &str, piece: &Value, kept: &mut usize) {
    if let (Some(Value::String(text)), Value::String(more)) = (fields.get_mut(name), piece) {
        *kept += more.len();
        text.push_str(more);
    } else {
        merge(fields, name, piece, kept);
    }
}

/// Adds `piece` to the last block if it continues that, and else as a new block. A signature covers a whole block, so
/// an endpoint refuses the pieces if they come back one by one.
pub(super) fn push_block(blocks: &mut Vec<Value>, piece: &Value, kept: &mut usize) {
    match (blocks.last_mut(), piece) {
        (Some(Value::Object(block)), Value::Object(piece)) if continues(block, piece) => {
            for (name, value) in piece {
                // LiteLLM repeats a block's whole text beside its signature.
                let is_repeated = signature(piece).is_some() && block.get(name) == Some(value);
                if !STREAMED_FIELDS.contains(&name.as_str()) {
                    merge(block, name, value, kept);
                } else if !is_repeated {
                    append(block, name, value, kept);
                }
            }
        }
        _ => {
            *kept += size(piece);
            blocks.push(piece.clone());
        }
    }
}

/// The index alone does not tell, since gateways give several blocks the same one, or none.
fn continues(block: &Map<String, Value>, piece: &Map<String, Value>) -> bool {
    let agree = |name: &&str| match (block.get(*name), piece.get(*name)) {
        (Some(known), Some(new)) => known.is_null() || new.is_null() || known == new,
        _ => true,
    };
    STREAMED_FIELDS.iter().any(|name| block.get(*name).is_some_and(|text| !text.is_null()))
        && ["type", "index", "id"].iter().all(agree)
        && signature(block).is_none_or(|closing| signature(piece) == Some(closing))
}

fn signature(block: &Map<String, Value>) -> Option<&str> {
    block.get("signature")?.as_str().filter(|signature| !signature.is_empty())
}

/// About the memory that `value` takes.
fn size(value: &Value) -> usize {
    size_of::<Value>()
        + match value {
            Value::String(text) => text.len(),
            Value::Array(items) => items.iter().map(size).sum(),
            Value::Object(fields) => fields.iter().map(|(name, value)| name.len() + size(value)).sum(),
            _ => 0,
        }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use serde_json::json;

    use super::*;

    fn joined(pieces: &[Value]) -> (Vec<Value>, usize) {
        let (mut blocks, mut kept) = (Vec::new(), 0);
        for piece in pieces {
            push_block(&mut blocks, piece, &mut kept);
        }
        (blocks, kept)
    }

    #[test]
    fn blocks_that_share_an_index_stay_apart_unless_they_are_pieces_of_one_text() {
        let blocks = [
            json!({ "type": "reasoning.summary", "index": 0, "id": "a", "summary": "one" }),
            json!({ "type": "reasoning.summary", "index": 0, "id": "b", "summary": "two" }),
            json!({ "type": "reasoning.encrypted", "index": 0, "data": "x" }),
            json!({ "type": "reasoning.encrypted", "index": 0, "data": "y" }),
        ];
        assert_eq!(joined(&blocks).0, blocks);
    }

    #[test]
    fn text_that_is_repeated_beside_its_signature_is_kept_once() {
        let whole = json!({ "thinking": "haha", "signature": "s" });
        assert_eq!(joined(&[json!({ "thinking": "ha" }), json!({ "thinking": "ha" }), whole.clone()]).0, [whole]);
    }

    #[test]
    fn a_later_piece_adds_to_an_object_and_erases_nothing() {
        let mut fields = Map::new();
        for piece in [json!({ "a": { "b": "1" } }), json!({ "a": { "b": "", "c": 2 } }), json!({ "a": null })] {
            merge(&mut fields, "extra", &piece, &mut 0);
        }
        assert_eq!(fields["extra"], json!({ "a": { "b": "1", "c": 2 } }));
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default()
        })]

        #[test]
        fn signed_blocks_and_their_size_are_the_same_however_they_were_cut(
            texts in prop::collection::vec(prop::collection::vec("[aé ]{0,3}", 1..6), 1..4),
        ) {
            let (mut pieces, mut whole) = (Vec::new(), Vec::new());
            for (number, words) in texts.iter().enumerate() {
                let signature = format!("signature {number}");
                for word in words {
                    pieces.push(json!({ "type": "t", "index": 0, "text": word, "signature": "" }));
                }
                pieces.push(json!({ "type": "t", "index": 0, "signature": signature }));
                whole.push(json!({ "type": "t", "index": 0, "text": words.concat(), "signature": signature }));
            }
            let whole_size = whole.iter().map(size).sum();
            prop_assert_eq!(joined(&pieces), (whole, whole_size));
        }
    }
}
