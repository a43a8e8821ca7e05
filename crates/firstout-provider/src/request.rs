//! What a Provider request asks for, in any dialect.

use hyper::Uri;
use serde_json::Value;

/// Where each dialect puts the schema that an answer must follow.
const SCHEMA_PLACES: [&str; 6] = [
    "/response_format/json_schema/schema",
    "/text/format/schema",
    "/output_config/format/schema",
    "/output_format/schema",
    "/generationConfig/responseJsonSchema",
    "/generationConfig/responseSchema",
];

/// Where each dialect puts a tool's schema.
const PARAMETER_KEYS: [&str; 3] = ["parameters", "input_schema", "parametersJsonSchema"];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Dialect {
    ChatCompletions,
    Responses,
    Messages,
    Gemini,
}

impl Dialect {
    fn of(path: &str) -> Option<Self> {
        let endings = [
            ("/chat/completions", Self::ChatCompletions),
            ("/responses", Self::Responses),
            ("/messages", Self::Messages),
            (":streamGenerateContent", Self::Gemini),
            (":generateContent", Self::Gemini),
        ];
        endings.into_iter().find(|(ending, _)| path.ends_with(ending)).map(|(_, dialect)| dialect)
    }
}

pub(crate) struct ForcedCall<'a> {
    pub(crate) name: &'a str,
    pub(crate) schema: &'a Value,
}

pub struct Request {
    pub method: String,
    pub path: String,
    pub(crate) query: String,
    /// `None` unless it asks a model for text.
    pub(crate) dialect: Option<Dialect>,
    pub(crate) wants_websocket: bool,
    /// Of the body, once it is decompressed.
    pub bytes: usize,
    pub body: Value,
}

impl Request {
    pub fn read(method: &str, uri: &Uri, body: &[u8]) -> Self {
        Self {
            method: method.into(),
            path: uri.path().into(),
            query: uri.query().unwrap_or_default().into(),
            dialect: Dialect::of(uri.path()).filter(|_| method == "POST"),
            wants_websocket: false,
            bytes: body.len(),
            body: serde_json::from_slice(body).unwrap_or_default(),
        }
    }

    pub fn asks_a_model(&self) -> bool {
        self.dialect.is_some()
    }

    pub fn model(&self) -> Option<&str> {
        let in_path = || Some(self.path.split_once("/models/")?.1.split_once(':')?.0);
        self.body["model"].as_str().or_else(in_path)
    }

    pub fn streams(&self) -> bool {
        self.body["stream"] == true || self.path.ends_with(":streamGenerateContent")
    }

    /// Each tool's own description, whatever its dialect wraps it in. Codex sends its tools among the turns.
    pub fn tools(&self) -> impl Iterator<Item = &Value> {
        fn members(tool: &Value) -> &[Value] {
            let grouped = tool["functionDeclarations"].as_array().or_else(|| tool["tools"].as_array());
            grouped.map_or(std::slice::from_ref(tool.get("function").unwrap_or(tool)), Vec::as_slice)
        }
        let holders = [&self.body].into_iter().chain(self.turns());
        holders.filter_map(|holder| holder["tools"].as_array()).flatten().flat_map(members)
    }

    pub fn tool_count(&self) -> usize {
        self.tools().count()
    }

    /// The tool that the answer must call, if the request forbids plain text.
    pub(crate) fn forced_call(&self) -> Option<ForcedCall<'_>> {
        let (choice, gemini) = (&self.body["tool_choice"], &self.body["toolConfig"]["functionCallingConfig"]);
        let named = [&choice["function"]["name"], &choice["name"], &gemini["allowedFunctionNames"][0]];
        let named = named.into_iter().find_map(Value::as_str);
        let is_forced =
            matches!(choice.as_str().or(choice["type"].as_str()), Some("required" | "any" | "tool" | "function"))
                || gemini["mode"].as_str().is_some_and(|mode| mode.eq_ignore_ascii_case("any"));
        if !is_forced {
            return None;
        }
        let tool_where =
            |wanted: &dyn Fn(&str) -> bool| self.tools().find(|tool| tool["name"].as_str().is_some_and(wanted));
        // Left to choose, it takes the tool through which such agents give their answer.
        let gives_answer =
            |name: &str| ["answer", "finish", "complet", "respon"].iter().any(|word| name.contains(word));
        let tool = match named {
            Some(named) => tool_where(&|name| name == named),
            None => tool_where(&gives_answer).or_else(|| tool_where(&|_| true)),
        }?;
        let schema = PARAMETER_KEYS.iter().find_map(|key| tool.get(key)).unwrap_or(&Value::Bool(true));
        Some(ForcedCall { name: tool["name"].as_str()?, schema })
    }

    /// What follows `/models` in a request for the list of models or for one of them.
    pub(crate) fn asks_for_models(&self) -> Option<&str> {
        let (_, rest) = self.path.split_once("/models").filter(|_| self.method == "GET")?;
        rest.strip_prefix('/').or(rest.is_empty().then_some(rest))
    }

    /// The name under which a request that needs no declaration is recorded. Neither kind reaches a model.
    pub fn standing_excuse(&self) -> Option<&'static str> {
        if self.wants_websocket { Some("websocket") } else { self.asks_for_models().map(|_| "models") }
    }

    /// What a JSON answer must look like: `true` stands for any object. `None` if it asks for text.
    pub fn schema(&self) -> Option<&Value> {
        let any_json = self.body["response_format"]["type"] == "json_object"
            || self.body["text"]["format"]["type"] == "json_object"
            || self.body["generationConfig"]["responseMimeType"] == "application/json";
        SCHEMA_PLACES.iter().find_map(|place| self.body.pointer(place)).or(any_json.then_some(&Value::Bool(true)))
    }

    fn turns(&self) -> &[Value] {
        let turns = ["messages", "input", "contents"].iter().find_map(|key| self.body.get(key));
        turns.map_or(&[], |turns| turns.as_array().map_or(std::slice::from_ref(turns), Vec::as_slice))
    }

    pub fn follows_an_answer(&self) -> bool {
        self.turns().iter().any(is_answer)
    }

    /// Whether `prompt` comes after the last answer. Some agents put a message of their own behind it.
    pub fn asks(&self, prompt: &str) -> bool {
        self.turns().iter().rev().take_while(|turn| !is_answer(turn)).any(|turn| holds(turn, prompt))
    }

    /// Whether any string of the body holds `text`.
    pub fn holds(&self, text: &str) -> bool {
        holds(&self.body, text)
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
