//! What `firstout warm status` prints.

use std::fmt::Display;
use std::time::Duration;

use firstout_warm::{LaunchRecord, SessionReport, SpareReport, Status};
use serde_json::json;

pub(super) fn json(status: &Status) -> String {
    let launch = |launch: &LaunchRecord| {
        json!({
            "at": humantime::format_rfc3339_seconds(launch.at).to_string(),
            "agent": launch.agent,
            "project": launch.project,
            "hit": launch.miss.is_none(),
            "reason": launch.miss.as_ref().map(ToString::to_string),
        })
    };
    let all = json!({
        "folder": status.folder.to_string_lossy(),
        "spares": status.spares,
        "memoryBytes": memory(status),
        "hits": status.hits,
        "misses": status.misses,
        "savedMs": status.saved.as_millis(),
        "commonestMiss": status.advice,
        "launches": status.launches.iter().map(launch).collect::<Vec<_>>(),
    });
    format!("{all:#}\n")
}

pub(super) fn text(status: &Status) -> String {
    let mut lines = vec![summary(status)];
    if let Some(advice) = &status.advice {
        lines.push(format!(
            "Commonest miss ({} of the last {}): {}.",
            advice.count,
            status.launches.len(),
            advice.reason
        ));
        lines.extend(advice.remedy.iter().map(|remedy| format!("  {remedy}")));
    }
    lines.push(format!("{}, {}", spares(status.spares.len()), mebibytes(memory(status))));
    lines.extend(status.spares.iter().map(spare_line));
    lines.push(format!("Hits: {}. Misses: {}.", status.hits, status.misses));
    lines.extend(status.launches.iter().filter_map(miss_line));
    lines.push(format!("State: {}", status.folder.display()));
    lines.iter().map(|line| printable(line) + "\n").collect()
}

fn summary(status: &Status) -> String {
    let (hits, launches, seconds) = (status.hits, status.hits + status.misses, status.saved.as_secs_f64());
    match (hits * 100 + launches / 2).checked_div(launches) {
        Some(percent) => {
            format!(
                "{percent}% of launches hit ({hits} of {launches}), which saved about {seconds:.1} s in start-up alone."
            )
        }
        None => "No launch yet.".into(),
    }
}

fn spare_line(spare: &SpareReport) -> String {
    let SpareReport { agent, directory, pid, .. } = spare;
    let (memory, left) = (mebibytes(spare.memory_bytes), roughly(spare.expires_in_seconds));
    let session = match &spare.session {
        None => String::new(),
        Some(SessionReport::Starting) => ", making its session".into(),
        Some(SessionReport::Ready) => ", session ready".into(),
        Some(SessionReport::None(reason)) => format!(", no session: {reason}"),
    };
    format!(
        "  {agent} in {directory}: pid {pid}, {memory}, {} old, expires in {left}{session}",
        roughly(spare.age_seconds)
    )
}

fn miss_line(launch: &LaunchRecord) -> Option<String> {
    let ago = roughly(launch.at.elapsed().unwrap_or_default().as_secs());
    Some(format!("  {ago} ago, {} in {}: {}", launch.agent, launch.project, launch.miss.as_ref()?))
}

fn memory(status: &Status) -> u64 {
    status.spares.iter().map(|spare| spare.memory_bytes).sum()
}

fn mebibytes(bytes: u64) -> String {
    format!("{} MiB", bytes.div_ceil(1 << 20))
}

fn roughly(seconds: u64) -> humantime::FormattedDuration {
    humantime::format_duration(Duration::from_secs(if seconds < 120 { seconds } else { seconds / 60 * 60 }))
}

pub(super) fn spares(count: usize) -> String {
    format!("{count} spare{}", if count == 1 { "" } else { "s" })
}

/// Names of files and variables must not drive the terminal.
pub(super) fn printable(text: &impl Display) -> String {
    text.to_string().replace(char::is_control, "\u{FFFD}")
}
