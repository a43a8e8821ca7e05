//! Matches what two builds call differently, so that it does not count as new: a function whose file was renamed or
//! that the bundler numbered anew, a renamed script, a renamed executable.

use std::collections::{BTreeMap, HashMap};

use super::{Charged, FrameId, FrameKind, Frames};
use crate::Arms;

/// The control's runs, with each frame that only they have replaced by a like one that only the candidate has.
pub(super) fn renamed_as_in_candidate(frames: &Frames, runs: Arms<&[Charged]>) -> Vec<Charged> {
    let times = runs.map(|runs| {
        let mut times = vec![0.0; frames.len()];
        for ((_, stack), ms) in runs.iter().flat_map(|sample| &sample.stacks) {
            for &id in stack {
                times[id] += ms;
            }
        }
        times
    });
    let only_in = |own: &[f64], other: &[f64]| {
        let mut ids: Vec<_> = (0..frames.len()).filter(|&id| own[id] > 0.0 && other[id] == 0.0).collect();
        ids.sort_by(|&a, &b| own[b].total_cmp(&own[a]));
        let mut alike = BTreeMap::<_, Vec<FrameId>>::new();
        for id in ids {
            let name = frames[id].name.whole().trim_end_matches(|letter: char| letter.is_ascii_digit());
            let name = match frames[id].kind {
                FrameKind::Function | FrameKind::TopLevel => name,
                FrameKind::Process | FrameKind::Library => "",
                _ => continue,
            };
            alike.entry((frames[id].kind, name)).or_default().push(id);
        }
        alike
    };
    let (gone, new) = (only_in(&times.control, &times.candidate), only_in(&times.candidate, &times.control));
    let pairs = gone.iter().filter_map(|(key, gone)| Some(gone.iter().copied().zip(new.get(key)?.iter().copied())));
    let renamed: HashMap<_, _> = pairs.flatten().collect();
    let rename = |sample: &Charged| {
        let mut stacks = BTreeMap::new();
        for ((stage, stack), ms) in &sample.stacks {
            let stack = stack.iter().map(|id| *renamed.get(id).unwrap_or(id)).collect();
            *stacks.entry((*stage, stack)).or_default() += ms;
        }
        Charged { stacks, loads: sample.loads.clone(), ..Charged::default() }
    };
    runs.control.iter().map(rename).collect()
}
