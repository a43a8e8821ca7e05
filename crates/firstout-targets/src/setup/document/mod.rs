//! The text of one settings file. An edit replaces a few of its bytes and keeps all others.
//!
//! The editing crates for both formats print a whole tree again, which changes line endings or the order of keys.

mod layout;
mod syntax;

use std::ops::Range;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use self::layout::{Layout, Splice};
use self::syntax::{Format, Node, Shape};
use super::SetupError;

/// JSON with comments and trailing commas, or TOML. An empty text is an empty table.
///
/// A key is the names that lead to a value, with an index in a list written as its digits.
#[derive(Debug, Clone)]
pub struct Document {
    path: PathBuf,
    format: Format,
    text: String,
    tree: Node,
    value: Value,
}

impl Document {
    /// The name in `path` decides the format.
    pub fn parse(path: &Path, text: &str) -> Result<Self, SetupError> {
        let format = if path.extension().is_some_and(|end| end == "toml") { Format::Toml } else { Format::Json };
        let (tree, value) = format.parse(text).map_err(|fault| {
            let line = text.bytes().take(fault.offset).filter(|&byte| byte == b'\n').count() + 1;
            SetupError::Malformed { path: path.into(), line, reason: fault.reason }
        })?;
        Ok(Self { path: path.into(), format, text: text.into(), tree, value })
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn value(&self) -> &Value {
        &self.value
    }

    pub fn get(&self, key: &[&str]) -> Option<&Value> {
        self.value.pointer(&pointer(key))
    }

    /// Makes the tables that are missing.
    pub fn set(&mut self, key: &[&str], value: &Value) -> Result<(), SetupError> {
        self.set_after(key, value, None)
    }

    /// Tables merge, and other values of `over` win.
    pub fn merge(&mut self, over: &Value) -> Result<(), SetupError> {
        self.merge_at(&[], over)
    }

    /// A key that is absent is no error.
    pub fn remove(&mut self, key: &[&str]) -> Result<(), SetupError> {
        let Some((name, outer)) = key.split_last() else { return Err(self.refusal(key)) };
        // A key may be repeated.
        while let Some(parent) = self.tree.find(outer)
            && let Some(index) = parent.position(name)
        {
            let is_list = matches!(parent.shape, Shape::Brackets | Shape::Sections);
            let siblings = parent.children.len() - 1;
            self.splice(key, self.layout().remove(parent, index))?;
            if self.tree.find(outer).map_or(0, |parent| parent.children.len()) != siblings {
                return Err(self.refusal(key));
            } else if is_list {
                break;
            }
        }
        Ok(())
    }

    /// As [`Self::set`]. A new key goes behind its sibling `after`.
    pub(super) fn set_after(&mut self, key: &[&str], value: &Value, after: Option<&str>) -> Result<(), SetupError> {
        let known = (0..=key.len()).rev().find_map(|depth| Some((depth, self.tree.find(&key[..depth])?)));
        let (depth, node) = known.expect("the top table is always there");
        let nested = |names: &[&str]| {
            self.format.literal(&names.iter().rfold(value.clone(), |inner, &name| json!({ name: inner })))
        };
        let splice = match (node.shape, &key[depth..]) {
            (Shape::Braces | Shape::Section | Shape::Mentioned, [name, inner @ ..]) => {
                self.layout().add(node, &key[..depth], after, &self.format.entry(name, &nested(inner)))
            }
            (_, missing) if node.is_inline() => Splice { range: node.span.clone(), text: nested(missing) },
            _ => {
                self.remove(&key[..depth])?;
                return self.set(key, value);
            }
        };
        self.splice(key, vec![splice])?;
        if self.get(key) == Some(value) { Ok(()) } else { Err(self.refusal(key)) }
    }

    /// The value at `key` as it is written, with its own quotes and escapes.
    pub(super) fn literal(&self, key: &[&str]) -> Result<String, SetupError> {
        Ok(self.text[self.inline(key)?.span.clone()].into())
    }

    pub(super) fn replace_literal(&mut self, key: &[&str], literal: String) -> Result<(), SetupError> {
        self.splice(key, vec![Splice { range: self.inline(key)?.span.clone(), text: literal }])
    }

    /// Puts `literal` first in the list at `key`.
    pub(super) fn prepend_literal(&mut self, key: &[&str], literal: &str) -> Result<(), SetupError> {
        self.splice(key, vec![self.layout().prepend(self.inline(key)?, literal)])
    }

    pub(super) fn prepend(&mut self, key: &[&str], word: &str) -> Result<(), SetupError> {
        self.prepend_literal(key, &self.format.literal(&word.into()))
    }

    fn merge_at(&mut self, key: &[&str], over: &Value) -> Result<(), SetupError> {
        match (self.get(key), over) {
            (Some(Value::Object(_)), Value::Object(over)) => {
                over.iter().try_for_each(|(name, value)| self.merge_at(&[key, &[name]].concat(), value))
            }
            _ => self.set(key, over),
        }
    }

    fn inline(&self, key: &[&str]) -> Result<&Node, SetupError> {
        self.tree.find(key).filter(|node| node.is_inline()).ok_or_else(|| self.refusal(key))
    }

    fn layout(&self) -> Layout<'_> {
        Layout { text: &self.text, format: self.format }
    }

    fn splice(&mut self, key: &[&str], mut splices: Vec<Splice>) -> Result<(), SetupError> {
        splices.sort_by_key(|splice| splice.range.start);
        let Some((outer, old)) = self.object_around(key, &splices) else {
            *self = Self::parse(&self.path, &spliced(&self.text, 0, &splices)).map_err(|_| self.refusal(key))?;
            return Ok(());
        };
        let text = spliced(&self.text[old.clone()], old.start, &splices);
        let parsed = self.format.parse(&text).ok().filter(|(object, _)| object.span == (0..text.len()));
        let (object, value) = parsed.ok_or_else(|| self.refusal(key))?;
        self.tree.replace(outer, object);
        *self.value.pointer_mut(&pointer(outer)).expect("the value of a node") = value;
        self.text.replace_range(old, &text);
        Ok(())
    }

    /// The key and span of the innermost JSON object on the way to `key` that holds every splice. Only it is parsed
    /// again, or each edit would cost as much as a file of megabytes.
    fn object_around<'a>(&self, key: &'a [&'a str], splices: &[Splice]) -> Option<(&'a [&'a str], Range<usize>)> {
        let holds =
            |span: &Range<usize>| splices.iter().all(|it| span.start < it.range.start && it.range.end < span.end);
        (1..=key.len()).rev().filter(|_| self.format == Format::Json).find_map(|depth| {
            let node = self.tree.find(&key[..depth]).filter(|node| node.shape == Shape::Braces && holds(&node.span))?;
            Some((&key[..depth], node.span.clone()))
        })
    }

    fn refusal(&self, key: &[&str]) -> SetupError {
        SetupError::NotEditable { path: self.path.clone(), key: key.join(".") }
    }
}

/// `text` starts at `offset` of the text that `splices` are for. They are in order.
fn spliced(text: &str, offset: usize, splices: &[Splice]) -> String {
    let mut text = text.to_owned();
    for Splice { range, text: new } in splices.iter().rev() {
        text.replace_range(range.start - offset..range.end - offset, new);
    }
    text
}

fn pointer(key: &[&str]) -> String {
    key.iter().flat_map(|name| ["/".into(), name.replace('~', "~0").replace('/', "~1")]).collect()
}
