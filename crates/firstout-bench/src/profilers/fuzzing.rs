//! What must hold for anything that a profiler records, and for any file that it names.

use std::time::Duration;

use super::raw::Spawn;
use super::symbols::Symbols;
use super::{perf, recording};

/// The input is a recording, an empty line, and the source file that the recording calls `SOURCE`. Its samples come
/// out in order, each with a stack.
pub fn recording(input: &[u8]) -> bool {
    let text = String::from_utf8_lossy(input);
    let Some((records, source)) = text.split_once("\n\n") else { return false };
    let file = tempfile::NamedTempFile::with_suffix(".js").unwrap();
    std::fs::write(&file, source).unwrap();
    // Without its slashes, no other path leads to a file of this machine.
    let records = records.replace(['/', '\\'], "").replace("SOURCE", &file.path().to_string_lossy());
    let mut symbols = Symbols::new(Duration::MAX);
    let track = recording::track(records.as_bytes(), Spawn::default(), &mut symbols);
    assert!(track.samples.is_sorted_by_key(|(at, _)| *at));
    assert!(track.samples.iter().all(|(_, stack)| *stack < track.stacks.len()));
    for &frame in track.stacks.iter().flatten() {
        symbols.is_added(&symbols.frames[frame]);
    }
    text.lines().any(|line| perf::parse(line).is_some()) && track.stacks.iter().any(|stack| stack.len() > 1)
}
