//! Writes a profile in the Trace Event Format, which Perfetto and `chrome://tracing` open.

use serde_json::{Value, json};

use firstout_results::{Artifact, Body, Stage, Text};

/// The groups of tracks that come before the processes.
const STAGES: usize = 1;
const REQUESTS: usize = 2;

/// `None` unless the artifact is a profile with a timeline. Unlike the reports, it goes on past first output.
pub fn trace(artifact: &Artifact) -> Option<String> {
    let Body::Profile(profiled) = &artifact.body else { return None };
    let (sample, timeline) = profiled.shown()?;
    let mut events = vec![group(STAGES, "Stages"), group(REQUESTS, "Requests to the model")];

    events.push(track(STAGES, 1, "first session"));
    events.extend(timeline.stages(sample).iter().map(|span| slice(STAGES, 1, span.stage.label(), span.from, span.to)));
    if let Some(session) = sample.sessions.get(1) {
        events.push(track(STAGES, 2, "second session"));
        let spans = Stage::ALL.into_iter().filter_map(|stage| Some((stage, stage.span(sample, session)?)));
        events.extend(spans.map(|(stage, (from, to))| slice(STAGES, 2, stage.label(), from, to)));
    }
    // Requests can overlap, which slices on one track must not.
    for (line, request) in (1..).zip(&sample.provider_requests) {
        events.push(track(REQUESTS, line, request.path.shared()));
        events.push(slice(REQUESTS, line, &request.label(), request.arrival, request.ready.unwrap_or(request.arrival)));
    }
    for (index, (process, name)) in timeline.processes.iter().zip(timeline.names(Text::to_string)).enumerate() {
        let (id, end) = (REQUESTS + 1 + index, process.end_by(timeline.sampling.ended));
        let usage = process.usage(process.began, end);
        let mut life = slice(id, 1, &name, process.began, end);
        life["args"] = json!({ "pid": process.pid, "cpu_ms": usage.cpu, "queued_ms": usage.queued });
        events.extend([group(id, &name), track(id, 1, "process"), life]);
        let cores = |at: f64, cores: f64| json!({ "ph": "C", "pid": id, "name": "CPU", "ts": micros(at), "args": { "cores": cores } });
        let steps = process.readings.array_windows().filter(|[from, to]| to[0] > from[0]);
        events.extend(steps.map(|[from, to]| cores(from[0], (to[1] - from[1]) / (to[0] - from[0]))));
        events.push(cores(end, 0.0));
        if profiled.summary.answering_process == Some(index) {
            // Rounded parts may pass the end of their whole, so each level has a track of its own.
            events.extend((2..=5).map(|line| track(id, line, "own profile")));
            let phases = timeline.own_phases(sample).into_iter();
            events.extend(
                phases.map(|phase| slice(id, 2 + phase.depth, phase.field.label(), phase.from, phase.from + phase.ms)),
            );
        }
    }
    Some(json!({ "displayTimeUnit": "ms", "traceEvents": events }).to_string() + "\n")
}

/// Viewers drop an event that begins before zero, as an agent's own profile may claim to.
fn micros(ms: f64) -> f64 {
    (ms.max(0.0) * 1e3).round()
}

/// Viewers take thread ids to be unique across processes.
fn thread(group: usize, line: usize) -> usize {
    group * 10_000 + line
}

fn group(id: usize, name: &str) -> Value {
    json!({ "ph": "M", "pid": id, "name": "process_name", "args": { "name": name } })
}

fn track(group: usize, line: usize, name: &str) -> Value {
    json!({ "ph": "M", "pid": group, "tid": thread(group, line), "name": "thread_name", "args": { "name": name } })
}

fn slice(group: usize, line: usize, name: &str, from: f64, to: f64) -> Value {
    let (start, length) = (micros(from), (micros(to) - micros(from)).max(0.0));
    json!({ "ph": "X", "pid": group, "tid": thread(group, line), "name": name, "ts": start, "dur": length })
}
