//! What a stack is made of.

use std::collections::HashMap;
use std::ops::Index;

use crate::Text;

pub type FrameId = usize;

stored! {
    pub struct Frame {
        pub kind: FrameKind,
        /// Empty for an anonymous function, and for top-level code.
        pub name: Text,
        /// The source file, from its package's folder or as the bundle names it.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub file: Option<Text>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub package: Option<Text>,
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        pub is_dependency: bool,
    }
}

stored_words! {
    #[derive(Hash)]
    pub enum FrameKind {
        Process,
        Function,
        /// The code of a module that runs when it is loaded.
        TopLevel,
        /// The runtime's module loader, or the top level of a bundle of many files.
        Loader,
        /// A function of Node's, or of Python's standard library.
        Runtime,
        /// A native executable or shared library.
        Library,
        /// What a process does outside any function.
        Activity,
    }
}

#[derive(Debug, Clone, Copy)]
pub enum Activity {
    Starting,
    CollectingGarbage,
    /// On a core, in a process that has a profiler, and on no stack that it sees.
    Native,
    /// On a core, in a process that has none.
    Computing,
    Idle,
    SideRequest,
    /// Starting or stopping a profiler. It is in no figure.
    Profiling,
}

impl Activity {
    fn label(self) -> &'static str {
        match self {
            Self::Starting => "starting the runtime",
            Self::CollectingGarbage => "collecting garbage",
            Self::Native => "in the runtime or on other threads",
            Self::Computing => "computing",
            Self::Idle => "waiting idle",
            Self::SideRequest => "waiting for a side request",
            Self::Profiling => "profiling",
        }
    }
}

impl Frame {
    pub fn new(kind: FrameKind, name: Text) -> Self {
        Self { kind, name, file: None, package: None, is_dependency: false }
    }

    /// What its bytes count under: a dependency's name, or a folder of the agent's own, at most two below `src`.
    pub(super) fn group(&self) -> Text {
        let file = self.file.clone().unwrap_or_default();
        let parts: Vec<_> = file.whole().split('/').collect();
        let deepest = parts.iter().position(|part| *part == "src").map_or(2, |src| src + 3).min(parts.len() - 1);
        match &self.package {
            Some(package) if self.is_dependency => package.clone(),
            _ if deepest == 0 || file.has_private_part() => file.clone(),
            _ => Text::harmless(parts[..deepest].join("/")),
        }
    }
}

/// The frames of every run of both arms, each once.
#[derive(Default)]
pub struct Frames {
    list: Vec<Frame>,
    ids: HashMap<(FrameKind, [String; 3]), FrameId>,
}

impl Frames {
    pub fn add(&mut self, frame: Frame) -> FrameId {
        let words = [Some(&frame.name), frame.file.as_ref(), frame.package.as_ref()];
        let key = (frame.kind, words.map(|text| text.map(Text::whole).unwrap_or_default().to_owned()));
        *self.ids.entry(key).or_insert_with(|| {
            self.list.push(frame);
            self.list.len() - 1
        })
    }

    pub fn activity(&mut self, activity: Activity) -> FrameId {
        self.add(Frame::new(FrameKind::Activity, activity.label().into()))
    }

    pub(super) fn is_activity(&self, id: FrameId, activity: Activity) -> bool {
        self[id].kind == FrameKind::Activity && self[id].name.whole() == activity.label()
    }

    pub(super) fn len(&self) -> usize {
        self.list.len()
    }
}

impl Index<FrameId> for Frames {
    type Output = Frame;

    fn index(&self, id: FrameId) -> &Frame {
        &self.list[id]
    }
}
