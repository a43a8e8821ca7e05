//! A prompt that waits, and one that runs.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use serde_json::value::{RawValue, to_raw_value};
use uuid::Uuid;

use super::Caller;
use crate::error::{ApiError, Result};
use crate::events::Origin;

const BLOCKS: usize = 4096;
const PREVIEW_CHARACTERS: usize = 1000;

pub(crate) struct Prompt {
    pub(super) id: String,
    pub(super) origin: Origin,
    /// The body's fields, known or not, which become the parameters of `session/prompt`.
    pub(super) params: BTreeMap<String, Box<RawValue>>,
    /// The `type`s of its blocks.
    pub(super) kinds: BTreeSet<String>,
    pub(super) accepted: Instant,
    pub(super) waited: bool,
}

pub(super) struct Turn {
    pub(super) id: String,
    pub(super) origin: Origin,
    /// The id of the last event before this turn's.
    pub(super) after: u64,
    pub(super) call: Option<u64>,
    pub(super) waited: bool,
    pub(super) cancelled: bool,
}

impl Prompt {
    pub(crate) fn new(mut params: BTreeMap<String, Box<RawValue>>, caller: &Caller) -> Result<Self> {
        #[derive(serde::Deserialize)]
        struct Block {
            #[serde(rename = "type", default)]
            kind: String,
        }
        params.insert("sessionId".into(), to_raw_value(&caller.session).expect("a string"));
        let id = Uuid::new_v4().to_string();
        let origin = Origin::new(Some(&id), caller.client.as_deref());
        let prompt = Self { id, origin, params, kinds: BTreeSet::new(), accepted: Instant::now(), waited: false };
        let blocks = Some(prompt.blocks()).filter(|blocks| (1..=BLOCKS).contains(&blocks.len()));
        let kind = |block: &RawValue| {
            let object = Some(block.get()).filter(|json| json.starts_with('{'))?;
            serde_json::from_str::<Block>(object).ok().map(|block| block.kind)
        };
        let Some(kinds) = blocks.and_then(|blocks| blocks.into_iter().map(kind).collect()) else {
            let message = format!("`prompt` must be an array of 1 to {BLOCKS} content blocks: objects with one `type`");
            return Err(ApiError::bad_request("invalid_prompt", message));
        };
        Ok(Self { kinds, ..prompt })
    }

    pub(super) fn blocks(&self) -> Vec<&RawValue> {
        self.params.get("prompt").and_then(|blocks| serde_json::from_str(blocks.get()).ok()).unwrap_or_default()
    }

    pub(super) fn bytes(&self) -> usize {
        size_of::<Self>() + self.params.iter().map(|(name, value)| name.len() + value.get().len()).sum::<usize>()
    }

    pub(super) fn preview(&self) -> String {
        #[derive(serde::Deserialize)]
        struct Block {
            text: String,
        }
        let first = self.blocks().into_iter().find_map(|block| serde_json::from_str::<Block>(block.get()).ok());
        first.map(|block| block.text.chars().take(PREVIEW_CHARACTERS).collect()).unwrap_or_default()
    }
}
