//! JSON that follows a schema. A request that asks for JSON is retried, sometimes for seconds, until it gets some.

use serde_json::{Value, json};

/// Differs from the measured answer, so that a leak cannot pass for model output.
pub(crate) const SIDE_TEXT: &str = "side answer";
/// Bounds on the work for a schema that is huge, or refers to itself.
const MAX_VALUES: usize = 10_000;
/// A text counts as one more value for each so many of its bytes.
const BYTES_A_VALUE: usize = 32;
const MAX_DEPTH: usize = 16;

/// A small value that `schema` accepts, whose strings are `text` as far as their bounds allow.
pub(crate) fn instance_of(schema: &Value, text: &str) -> Value {
    Builder { root: schema, text, budget: MAX_VALUES }.instance(schema, 0)
}

struct Builder<'a> {
    root: &'a Value,
    text: &'a str,
    budget: usize,
}

impl Builder<'_> {
    fn spend_on(&mut self, text: &str) {
        self.budget = self.budget.saturating_sub(text.len() / BYTES_A_VALUE);
    }

    /// Patterns and formats are not followed.
    fn instance(&mut self, schema: &Value, depth: usize) -> Value {
        self.budget = self.budget.saturating_sub(1);
        if self.budget == 0 || depth == MAX_DEPTH {
            return Value::Null;
        }
        let root = self.root;
        let referred = schema["$ref"].as_str().and_then(|path| root.pointer(path.strip_prefix('#')?));
        if let Some(inner) = referred.or_else(|| ["anyOf", "oneOf", "allOf"].iter().find_map(|key| schema[key].get(0)))
        {
            return self.instance(inner, depth + 1);
        }
        if let Some(fixed) = schema.get("const").or_else(|| schema["enum"].get(0)) {
            self.spend_on(&fixed.to_string());
            return fixed.clone();
        }
        let size = |key: &str| {
            schema[key].as_u64().and_then(|size| usize::try_from(size).ok()).map(|size| size.min(MAX_VALUES))
        };
        // Gemini's own schemas spell their types in capitals.
        let kind = schema["type"].as_str().or_else(|| schema["type"][0].as_str()).unwrap_or("object");
        match kind.to_lowercase().as_str() {
            "string" => {
                let length =
                    self.text.len().max(size("minLength").unwrap_or(0)).min(size("maxLength").unwrap_or(MAX_VALUES));
                let text: String = self.text.chars().cycle().take(length).collect();
                self.spend_on(&text);
                text.into()
            }
            "integer" | "number" => {
                match (schema.get("minimum"), schema["exclusiveMinimum"].as_i64(), schema.get("maximum")) {
                    (Some(bound), ..) | (None, None, Some(bound)) => bound.clone(),
                    (None, Some(bound), _) => bound.saturating_add(1).into(),
                    (None, None, None) => 1.into(),
                }
            }
            "boolean" => false.into(),
            "null" => Value::Null,
            "array" => {
                let count = size("minItems").unwrap_or(0).min(self.budget);
                (0..count).map(|_| self.instance(&schema["items"], depth + 1)).collect()
            }
            _ => {
                let mut object = json!({});
                let is_needed =
                    |name: &str| schema["required"].as_array().is_none_or(|names| names.contains(&name.into()));
                for (name, field) in schema["properties"].as_object().into_iter().flatten().take(self.budget) {
                    if is_needed(name) {
                        self.spend_on(name);
                        object[name] = self.instance(field, depth + 1);
                    }
                }
                object
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_answer_follows_the_schema() {
        let schema = json!({
            "type": "object",
            "required": ["title", "score", "pick", "tags", "inner"],
            "$defs": { "inner": { "type": "OBJECT", "properties": { "ok": { "anyOf": [{ "type": "boolean" }] } } } },
            "properties": {
                "title": { "type": "string", "maxLength": 4 },
                "score": { "type": ["integer", "null"], "minimum": 5 },
                "pick": { "enum": ["a", "b"] },
                "tags": { "type": "array", "minItems": 2, "items": { "const": 0 } },
                "inner": { "$ref": "#/$defs/inner" },
                "optional": { "$ref": "#" },
            },
        });
        let expected = r#"{"title":"side","score":5,"pick":"a","tags":[0,0],"inner":{"ok":false}}"#;
        assert_eq!(instance_of(&schema, SIDE_TEXT).to_string(), expected);
        assert_eq!(instance_of(&true.into(), SIDE_TEXT), json!({}));
    }

    #[test]
    fn a_schema_without_end_gets_a_bounded_answer() {
        let long = "x".repeat(10_000);
        for items in [
            json!({ "$ref": "#" }),
            json!({ "type": "string", "minLength": 10_000 }),
            json!({ "const": long }),
            json!({ "properties": { long: true } }),
        ] {
            let schema = json!({ "type": "array", "minItems": 1_000_000_000, "items": items });
            assert!(instance_of(&schema, SIDE_TEXT).to_string().len() < 1 << 20);
        }
    }
}
