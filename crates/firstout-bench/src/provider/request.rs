//! What a Provider request asks for, in any dialect.

use firstout_targets::SideRequest;
use hyper::Uri;
use serde_json::Value;

use super::dialect::Dialect;

/// Where each dialect puts the schema that an answer must follow.
const SCHEMA_PLACES: [&str; 6] = [
    "/response_format/json_schema/schema",
    "/text/format/schema",
    "/output_config/format/schema",
    "/output_format/schema",
    "/generationConfig/responseJsonSchema",
    "/generationConfig/responseSchema",
];

pub(super) struct Request {
    pub(super) method: String,
    pub(super) path: String,
    pub(super) query: String,
    /// `None` unless it asks a model for text.
    pub(super) dialect: Option<Dialect>,
    pub(super) bytes: usize,
    pub(super) body: Value,
}

impl Request {
    pub(super) fn read(method: &str, uri: &Uri, body: &[u8]) -> Self {
        Self {
            method: method.into(),
            path: uri.path().into(),
            query: uri.query().unwrap_or_default().into(),
            dialect: Dialect::of(uri.path()).filter(|_| method == "POST"),
            bytes: body.len(),
            body: serde_json::from_slice(body).unwrap_or_default(),
        }
    }

    pub(super) fn model(&self) -> Option<&str> {
        let in_path = || Some(self.path.split_once("/models/")?.1.split_once(':')?.0);
        self.body["model"].as_str().or_else(in_path)
    }

    pub(super) fn streams(&self) -> bool {
        self.body["stream"] == true || self.path.ends_with(":streamGenerateContent")
    }

    pub(super) fn tool_count(&self) -> usize {
        let declared = |tool: &Value| tool["functionDeclarations"].as_array().map_or(1, Vec::len);
        self.body["tools"].as_array().into_iter().flatten().map(declared).sum()
    }

    /// What a JSON answer must look like: `true` stands for any object. `None` if it asks for text.
    pub(super) fn schema(&self) -> Option<&Value> {
        let any_json = self.body["response_format"]["type"] == "json_object"
            || self.body["text"]["format"]["type"] == "json_object"
            || self.body["generationConfig"]["responseMimeType"] == "application/json";
        SCHEMA_PLACES.iter().find_map(|place| self.body.pointer(place)).or(any_json.then_some(&Value::Bool(true)))
    }

    fn turns(&self) -> &[Value] {
        let turns = ["messages", "input", "contents"].iter().find_map(|key| self.body.get(key));
        turns.map_or(&[], |turns| turns.as_array().map_or(std::slice::from_ref(turns), Vec::as_slice))
    }

    pub(super) fn follows_an_answer(&self) -> bool {
        self.turns().iter().any(is_answer)
    }

    /// Whether `prompt` comes after the last answer. Some agents put a message of their own behind it.
    pub(super) fn asks(&self, prompt: &str) -> bool {
        self.turns().iter().rev().take_while(|turn| !is_answer(turn)).any(|turn| holds(turn, prompt))
    }

    pub(super) fn matches(&self, rule: &SideRequest) -> bool {
        let SideRequest { method, path, model, stream, tools, json, after_answer, contains } = rule;
        method.as_ref().is_none_or(|method| method.eq_ignore_ascii_case(&self.method))
            && path.as_ref().is_none_or(|end| self.path.ends_with(end))
            && model.as_ref().is_none_or(|model| self.model() == Some(model))
            && stream.is_none_or(|wanted| wanted == self.streams())
            && tools.is_none_or(|wanted| wanted == (self.tool_count() > 0))
            && json.is_none_or(|wanted| wanted == self.schema().is_some())
            && after_answer.is_none_or(|wanted| wanted == self.follows_an_answer())
            && contains.as_ref().is_none_or(|text| holds(&self.body, text))
    }

    /// The conditions that would declare it, as an inline TOML table.
    pub(super) fn declaration(&self) -> String {
        let path = Value::from(self.path.as_str());
        if self.dialect.is_none() {
            return format!("{{ method = {}, path = {path} }}", Value::from(self.method.as_str()));
        }
        let (stream, tools, json) = (self.streams(), self.tool_count() > 0, self.schema().is_some());
        let after_answer = self.follows_an_answer();
        format!("{{ path = {path}, stream = {stream}, tools = {tools}, json = {json}, after_answer = {after_answer} }}")
    }
}

fn is_answer(turn: &Value) -> bool {
    turn["role"] == "assistant" || turn["role"] == "model"
}

fn holds(value: &Value, text: &str) -> bool {
    match value {
        Value::String(string) => string.contains(text),
        Value::Array(items) => items.iter().any(|item| holds(item, text)),
        Value::Object(fields) => fields.values().any(|field| holds(field, text)),
        _ => false,
    }
}
