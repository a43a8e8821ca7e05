//! Provider requests as a target file declares them.

use firstout_provider::Request;
use firstout_results::{Text, text};
use firstout_targets::SideRequest;

use crate::disclosure::{quote, quote_route};

pub(super) fn matches(request: &Request, rule: &SideRequest) -> bool {
    let SideRequest { method, path, model, stream, tools, json, after_answer, contains } = rule;
    method.as_ref().is_none_or(|method| method.eq_ignore_ascii_case(&request.method))
        && path.as_ref().is_none_or(|end| request.path.ends_with(end))
        && model.as_ref().is_none_or(|model| request.model() == Some(model))
        && stream.is_none_or(|wanted| wanted == request.streams())
        && tools.is_none_or(|wanted| wanted == (request.tool_count() > 0))
        && json.is_none_or(|wanted| wanted == request.schema().is_some())
        && after_answer.is_none_or(|wanted| wanted == request.follows_an_answer())
        && contains.as_ref().is_none_or(|text| request.holds(text))
}

/// The conditions that would declare `request`, as an inline TOML table.
pub(super) fn declaration(request: &Request) -> Text {
    let path = quote_route(&request.path);
    if !request.asks_a_model() {
        return text!("{ method = \"{}\", path = \"{}\" }", quote(&request.method), path);
    }
    let (stream, tools, json) = (request.streams(), request.tool_count() > 0, request.schema().is_some());
    let after_answer = request.follows_an_answer();
    text!(
        "{ path = \"{}\", stream = {}, tools = {}, json = {}, after_answer = {} }",
        path,
        stream,
        tools,
        json,
        after_answer
    )
}
