//! Which bytes to replace so that an entry comes or goes, in the layout of its neighbours.
//!
//! Removing an entry that was added beside another gives back the same bytes. `--undo` rests on that.

use std::ops::Range;

use super::syntax::{BOM, Format, Node, Shape};

pub(super) struct Splice {
    pub(super) range: Range<usize>,
    pub(super) text: String,
}

pub(super) struct Layout<'a> {
    pub(super) text: &'a str,
    pub(super) format: Format,
}

fn insert(at: usize, text: String) -> Splice {
    Splice { range: at..at, text }
}

fn delete(range: Range<usize>) -> Splice {
    Splice { range, text: String::new() }
}

impl Layout<'_> {
    /// Puts `literal` first in a list.
    pub(super) fn prepend(&self, list: &Node, literal: &str) -> Splice {
        match list.children.first() {
            Some(first) => insert(first.start, format!("{literal}{}", self.separator(first))),
            None => insert(list.span.start + 1, literal.into()),
        }
    }

    /// Adds `entry` to the table at `key`: behind the entry named `after`, or else behind the last.
    pub(super) fn add(&self, table: &Node, key: &[&str], after: Option<&str>, entry: &str) -> Splice {
        let named = after.and_then(|name| table.find(&[name]));
        let neighbour = named.or_else(|| table.children.iter().rfind(|child| child.is_inline()));
        let newline = self.newline();
        match (table.shape, neighbour) {
            (Shape::Braces, None) => insert(table.span.start + 1, entry.into()),
            (Shape::Braces, Some(neighbour)) => {
                let end = neighbour.span.end;
                // A comment at the end of the neighbour's line stays on that line.
                let ends_line = is_bare(&self.text[end..self.line_end(end)]);
                insert(end, if ends_line { self.separator(neighbour) } else { ", ".into() } + entry)
            }
            _ if self.format == Format::Json => insert(self.text.len(), format!("{newline}{{{entry}}}{newline}")),
            // What stands before the neighbour's key is its indentation and the dotted names of its tables.
            (_, Some(neighbour)) => {
                insert(self.line_end(neighbour.span.end), format!("{newline}{}{entry}", self.before(neighbour.start)))
            }
            (_, None) if key.is_empty() => insert(self.line_start(0), format!("{entry}{newline}")),
            (Shape::Mentioned, None) if self.before(table.start).trim_start().starts_with('[') => {
                let header: Vec<_> = key.iter().map(|name| self.format.key(name)).collect();
                insert(self.text.len(), format!("{newline}[{}]{newline}{entry}{newline}", header.join(".")))
            }
            (Shape::Mentioned, None) => {
                insert(self.line_start(table.start), format!("{}.{entry}{newline}", self.before(table.span.end)))
            }
            (_, None) => insert(self.line_end(table.span.end), format!("{newline}{entry}")),
        }
    }

    pub(super) fn remove(&self, parent: &Node, index: usize) -> Vec<Splice> {
        let child = &parent.children[index];
        if !parent.is_inline() {
            return self.remove_lines(child);
        }
        let (start, end) = (child.start, child.span.end);
        let before = index.checked_sub(1).map(|previous| parent.children[previous].span.end..start);
        let next = parent.children.get(index + 1).map(|next| next.start);
        let after = end..next.unwrap_or(parent.span.end - 1);
        match before {
            Some(gap) if is_bare(&self.text[gap.clone()]) => vec![delete(gap.start..end)],
            _ if next.is_some() && is_bare(&self.text[after.clone()]) => vec![delete(start..after.end)],
            _ => {
                let comma = self.comma_in(after).or_else(|| self.comma_in(before?));
                comma.map(|at| delete(at..at + 1)).into_iter().chain([delete(start..end)]).collect()
            }
        }
    }

    /// The lines of a TOML entry, which may be spread over the file.
    fn remove_lines(&self, node: &Node) -> Vec<Splice> {
        let mut splices = Vec::new();
        if node.is_inline() || node.shape == Shape::Section {
            let first = if node.is_inline() { node.start } else { node.span.start };
            let (start, end) = (self.line_start(first), self.line_end(node.span.end));
            let kept = self.text[..start].strip_suffix('\n').map(|kept| kept.strip_suffix('\r').unwrap_or(kept));
            splices.push(delete(kept.map_or(start, str::len)..end));
        }
        if !node.is_inline() {
            splices.extend(node.children.iter().flat_map(|child| self.remove_lines(child)));
        }
        splices
    }

    /// What goes between `neighbour` and a new entry beside it.
    fn separator(&self, neighbour: &Node) -> String {
        let indentation = self.before(neighbour.start);
        if indentation.trim().is_empty() { format!(",{}{indentation}", self.newline()) } else { ", ".into() }
    }

    /// The comma in a gap between entries, outside its comments.
    fn comma_in(&self, gap: Range<usize>) -> Option<usize> {
        let mut at = gap.start;
        loop {
            at += self.text[at..gap.end].find([',', '/', '#'])?;
            let rest = &self.text[at..gap.end];
            at += match rest.strip_prefix("/*") {
                _ if rest.starts_with(',') => return Some(at),
                Some(comment) => comment.find("*/")? + "/**/".len(),
                None => rest.find('\n')?,
            };
        }
    }

    fn newline(&self) -> &'static str {
        if self.text[self.line_end(0)..].starts_with('\r') { "\r\n" } else { "\n" }
    }

    /// The line of `at`, up to there.
    fn before(&self, at: usize) -> &str {
        &self.text[self.line_start(at)..at]
    }

    fn line_start(&self, at: usize) -> usize {
        let first = if self.text.starts_with(BOM) { BOM.len() } else { 0 };
        self.text[..at].rfind('\n').map_or(first, |newline| newline + 1)
    }

    fn line_end(&self, at: usize) -> usize {
        self.text[at..].find(['\r', '\n']).map_or(self.text.len(), |length| at + length)
    }
}

/// Whether there is no more than a comma.
fn is_bare(gap: &str) -> bool {
    matches!(gap.trim(), "" | ",")
}
