//! Turns a profiler's frame into the author's terms, and decides which of its words may be shared.
//!
//! A name is harmless if it stands in a source file that is older than the run. The target can have chosen any other,
//! as by `eval`, and so can have put a key in it.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use firstout_results::Text;
use firstout_results::functions::{Activity, Frame, FrameId, FrameKind, Frames, Load};

use super::package::Program;
use super::raw::{NODE_PRELOAD, RawFrame, loader, local_path};
use super::source::{Source, predates};

/// Of all the source files and maps that one run reads. Past it, functions keep their names and are private.
const MAX_SOURCE_BYTES: u64 = 1 << 30;
/// What esbuild adds to a bundle. Their time is their caller's.
const BUNDLER_HELPERS: [&str; 10] = [
    "__commonJS",
    "__copyProps",
    "__esm",
    "__export",
    "__init",
    "__name",
    "__reExport",
    "__require",
    "__toCommonJS",
    "__toESM",
];

pub(super) struct Symbols {
    pub(super) frames: Frames,
    pub(super) began: Duration,
    known: HashMap<RawFrame, Option<FrameId>>,
    /// Each with the top-level frame and the bytes of its sections.
    sources: HashMap<PathBuf, (Source, Vec<(FrameId, u64)>)>,
    bytes_left: u64,
}

impl Symbols {
    pub(super) fn new(began: Duration) -> Self {
        let (frames, known, sources) = Default::default();
        Self { frames, began, known, sources, bytes_left: MAX_SOURCE_BYTES }
    }

    /// `None` for a frame that is left out of its stack.
    pub(super) fn frame(&mut self, raw: RawFrame, program: &Program) -> Option<FrameId> {
        if let Some(known) = self.known.get(&raw) {
            return *known;
        }
        let id = match (raw.file.as_str(), raw.name.as_str()) {
            ("", "(root)" | "(program)" | "(idle)") => None,
            ("", "(starting)") => Some(self.frames.activity(Activity::Starting)),
            ("", "(profiling)") => Some(self.frames.activity(Activity::Profiling)),
            ("", "(garbage collector)") => Some(self.frames.activity(Activity::CollectingGarbage)),
            (file, _) if file.ends_with(NODE_PRELOAD) => None,
            (_, name) if BUNDLER_HELPERS.contains(&name.trim_end_matches(|it: char| it.is_ascii_digit())) => None,
            (file, _) => {
                let frame = match local_path(file) {
                    Some(path) => self.source(&path, program).0.frame(&raw),
                    None => without_source(&raw),
                };
                Some(self.frames.add(frame))
            }
        };
        self.known.insert(raw, id);
        id
    }

    pub(super) fn loads(&mut self, path: &Path, program: &Program, at: f64) -> impl Iterator<Item = Load> {
        self.source(path, program).1.iter().map(move |&(frame, bytes)| Load { at, frame, bytes })
    }

    /// Whether some loaded version of the function's file lacks it.
    pub(super) fn is_added(&self, function: &Frame) -> bool {
        self.sources.values().any(|(source, _)| source.lacks(function))
    }

    /// `path` is what `perf` gives as the object that holds an address.
    pub(super) fn library(&mut self, path: &str) -> FrameId {
        let file = Path::new(path);
        let name = match file.file_name().map(|name| name.to_string_lossy()) {
            _ if path.starts_with("[kernel") || path == "[vdso]" => "the kernel".into(),
            Some(name) if predates(file, self.began) => Text::harmless(name),
            Some(name) if file.is_absolute() && file.is_file() => Text::private(name),
            _ => "generated or unknown code".into(),
        };
        self.frames.add(Frame::new(FrameKind::Library, name))
    }

    fn source(&mut self, path: &Path, program: &Program) -> &(Source, Vec<(FrameId, u64)>) {
        self.sources.entry(path.into()).or_insert_with(|| {
            let source = Source::read(path, program, self.began, &mut self.bytes_left);
            let sections = source.sections().map(|(frame, bytes)| (self.frames.add(frame), bytes)).collect();
            (source, sections)
        })
    }
}

/// A frame of the runtime's own, or of code that was made at run time.
fn without_source(raw: &RawFrame) -> Frame {
    let RawFrame { name, file, .. } = raw;
    let is_plain = |text: &str| text.bytes().all(|byte| byte.is_ascii_alphabetic() || b"_./:<> ".contains(&byte));
    let is_runtime = file.is_empty() || file.starts_with("node:") || file.starts_with("<frozen ");
    if file.starts_with("node:internal/modules/") || file.starts_with("<frozen importlib._bootstrap") {
        loader()
    } else if file.is_empty() && name.starts_with("RegExp:") {
        // V8 puts the pattern in the name.
        Frame::new(FrameKind::Runtime, "a regular expression".into())
    } else if !is_runtime {
        Frame::new(FrameKind::Runtime, "generated code".into())
    } else {
        let file = (!file.is_empty() && is_plain(file)).then(|| Text::harmless(file));
        Frame { file, ..Frame::new(FrameKind::Runtime, if is_plain(name) { Text::harmless(name) } else { "".into() }) }
    }
}
