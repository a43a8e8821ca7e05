//! Writes the call trees of a result in the format of speedscope.app: one profile for each stage of each target.

use firstout_results::functions::{Flame, FlameNode, Frame};
use firstout_results::{Artifact, Body, Text};
use serde_json::{Value, json};

use crate::flame::name_of;

/// `None` unless the artifact has stacks.
pub fn speedscope(artifact: &Artifact) -> Option<String> {
    let functions = match &artifact.body {
        Body::Profile(profiled) => profiled.functions.as_ref(),
        Body::Paired(paired) => paired.functions.as_ref(),
        _ => None,
    };
    let functions = functions.filter(|functions| !functions.flames.is_empty())?;
    let mut profiles = Vec::new();
    for flame in &functions.flames {
        let stage = flame.stage.label();
        if flame.nodes.iter().any(|node| node.control_ms.is_some()) {
            profiles.push(profile(&format!("{stage}, candidate"), flame, |node| node.ms));
            profiles.push(profile(&format!("{stage}, control"), flame, |node| node.control_ms.unwrap_or_default()));
        } else {
            profiles.push(profile(stage, flame, |node| node.ms));
        }
    }
    let file = json!({
        "$schema": "https://www.speedscope.app/file-format-schema.json",
        "name": "firstout profile",
        "shared": { "frames": functions.frames.iter().map(frame).collect::<Value>() },
        "profiles": profiles,
    });
    Some(file.to_string() + "\n")
}

fn frame(frame: &Frame) -> Value {
    let file = frame.package.iter().chain(&frame.file).map(Text::shared).collect::<Vec<_>>().join(": ");
    let name = name_of(frame, frame.name.to_string());
    match (file.is_empty(), frame.name.shared().is_empty()) {
        (true, _) => json!({ "name": name }),
        (false, true) => json!({ "name": format!("{name} ({file})"), "file": file }),
        (false, false) => json!({ "name": name, "file": file }),
    }
}

/// One sample for each node, which weighs what its callees leave of it.
fn profile(name: &str, flame: &Flame, ms: fn(&FlameNode) -> f64) -> Value {
    let (mut samples, mut path) = (Vec::<(Vec<usize>, f64)>::new(), Vec::<usize>::new());
    for node in &flame.nodes {
        path.truncate(node.depth);
        let mut stack = path.last().map_or(Vec::new(), |&caller| {
            samples[caller].1 -= ms(node);
            samples[caller].0.clone()
        });
        stack.push(node.frame);
        path.push(samples.len());
        samples.push((stack, ms(node)));
    }
    let rounded = samples.into_iter().map(|(stack, weight)| (stack, (weight * 100.0).round() / 100.0));
    let (samples, weights): (Vec<_>, Vec<_>) = rounded.filter(|(_, weight)| *weight > 0.0).unzip();
    let end: f64 = weights.iter().sum();
    json!({
        "type": "sampled", "name": name, "unit": "milliseconds", "startValue": 0, "endValue": end,
        "samples": samples, "weights": weights,
    })
}
