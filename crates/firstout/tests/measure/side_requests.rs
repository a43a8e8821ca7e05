//! Provider requests other than the measured one, and the Provider's dialects.

use serde_json::{Value, json};
use testkit::{ProviderCall, Script, Step};

use crate::lab::{ANSWER, Lab, PROMPT, items, number};

const TITLE: &str = "[side_requests.title]\ntools = false";

fn title() -> Step {
    Step::side_request(json!({"tools": null}))
}

#[test]
fn an_undeclared_request_fails_and_the_suggested_declaration_works() {
    let lab = Lab::new();
    let script = Script::new().before(PROMPT, [title()]);
    let run = lab.measure(script.clone()).failed_with("provider_request_count_mismatch").says(&["[side_requests]"]);

    let message = run.first_failure()["message"].as_str().unwrap();
    lab.target_with("declared", script, &format!("[side_requests]\n{}", &message[message.find("NAME =").unwrap()..]));
    lab.run("measure declared.toml --runs 1").valid();
}

#[test]
fn a_declared_request_gets_another_answer_and_is_recorded_and_shown() {
    let lab = Lab::new();
    lab.target_with("agent", Script::new().before(PROMPT, [title(), Step::note("{{answer}}")]), TITLE);
    let run = lab.run("measure agent.toml --runs 1").valid();

    assert!(lab.log.notes().iter().all(|answer| !answer.is_empty() && !answer.contains(ANSWER)));
    let requests = items(&run.sample()["providerRequests"]);
    let roles: Value = requests.iter().map(|request| json!([request["role"], request["declaredAs"]])).collect();
    assert_eq!(roles, json!([["side", "title"], ["measured", null], ["side", "title"], ["measured", null]]));
    let session = &run.sample()["sessions"][0];
    assert_eq!(session["timestamps"]["providerRequestArrival"], requests[1]["arrival"]);
    assert!(number(&requests[1]["arrival"]) >= number(&requests[0]["ready"]));
    for report in run.reports() {
        assert!(report.replace("title>", "").contains("title"), "{report}");
    }
}

#[test]
fn a_side_answer_that_leaks_is_not_taken_for_the_model_s() {
    let lab = Lab::new();
    let leak = [title(), Step::Remember { name: "title".into(), text: "{{answer}}".into() }];
    let turn = [Step::side_request(json!({})), Step::say("{{var:title}}")];
    lab.target_with("agent", Script::new().before(PROMPT, leak).instead(PROMPT, turn), TITLE);
    lab.run("measure agent.toml --runs 1").failed_with("wrong_final_text");
}

#[test]
fn a_declaration_covers_only_what_it_names() {
    let lab = Lab::new();
    lab.target_with("agent", Script::new().before(PROMPT, [title(), Step::side_request(json!({}))]), TITLE);
    lab.run("measure agent.toml --runs 1").failed_with("provider_request_count_mismatch");
}

#[test]
fn a_request_with_a_schema_gets_json_that_fits_it() {
    let step = json!({"type": "object", "required": ["done"], "properties": {"done": {"type": "boolean"}}});
    let schema = json!({
        "type": "object",
        "required": ["choice", "score", "steps"],
        "additionalProperties": false,
        "properties": {
            "choice": {"type": "string", "enum": ["flash", "pro"]},
            "score": {"type": "integer", "minimum": 1},
            "steps": {"type": "array", "items": step},
        },
    });
    let format = json!({"type": "json_schema", "json_schema": {"name": "route", "schema": schema}});
    let ask = |stream: bool| {
        [Step::side_request(json!({"stream": stream, "response_format": format})), Step::note("{{answer}}")]
    };
    let lab = Lab::new();
    let script = Script::new().before(PROMPT, ask(true)).only(1).before(PROMPT, ask(false)).only(2);
    lab.target_with("agent", script, "[side_requests.routing]\njson = true");
    lab.run("measure agent.toml --runs 1").valid();

    assert_eq!(lab.log.notes().len(), 4);
    for answer in lab.log.notes() {
        assert!(jsonschema::is_valid(&schema, &serde_json::from_str(&answer).unwrap()), "{answer}");
    }
}

#[test]
fn the_measured_request_must_name_the_model_and_hold_the_prompt() {
    for body in [json!({"model": "another"}), json!({"messages": []})] {
        let turn = [Step::side_request(body), Step::say(ANSWER)];
        Lab::new().measure(Script::new().instead(PROMPT, turn)).failed_with("provider_request_count_mismatch");
    }
}

#[test]
fn each_dialect_streams_the_answer() {
    let gemini = json!([{"role": "user", "parts": [{"text": "{{prompt}}"}]}]);
    for (path, body) in [
        ("/v1/responses", json!({"messages": null, "input": [{"role": "user", "content": "{{prompt}}"}]})),
        ("/v1/messages?beta=true", json!({"max_tokens": 100})),
        (
            "/v1beta/models/fake-model:streamGenerateContent?alt=sse&key=a-key-in-the-query",
            json!({"messages": null, "model": null, "stream": null, "contents": gemini}),
        ),
    ] {
        let call = Step::Provider(ProviderCall { path: Some(path.into()), body, silent: false });
        let run = Lab::new().measure(Script::new().instead(PROMPT, [call])).valid();
        assert_eq!(run.sample()["providerRequests"][0]["path"], path.split('?').next().unwrap());
    }
}

#[test]
fn an_agent_that_does_not_stream_or_holds_the_answer_back_is_slower_to_deliver() {
    let whole = Step::Provider(ProviderCall { body: json!({"stream": false}), ..ProviderCall::default() });
    for (turn, streams) in [(vec![whole], false), (vec![Step::side_request(json!({})), Step::say("{{answer}}")], true)]
    {
        let run = Lab::new().measure(Script::new().instead(PROMPT, turn)).valid();
        assert!(number(&run.sample()["sessions"][0]["timings"]["providerReadyToFirstModelOutputMs"]) >= 30.0);
        assert_eq!(run.stdout.contains("does not stream"), !streams);
    }
    let run = Lab::new().measure(Script::new()).valid();
    assert_eq!(run.sample()["sessions"][0]["firstOutput"]["text"], "benchmark ");
}
