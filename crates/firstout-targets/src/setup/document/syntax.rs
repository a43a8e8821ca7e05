//! Parses JSON with comments, and TOML, into one kind of tree that knows where each value is in the text.

use std::ops::Range;

use jsonc_parser::common::Ranged;
use jsonc_parser::{CollectOptions, ParseOptions, ast};
use serde_json::Value;
use toml::de::{DeTable, DeValue};

pub(super) const BOM: &str = "\u{FEFF}";

const COMMENTS_AND_TRAILING_COMMAS: ParseOptions = ParseOptions {
    allow_comments: true,
    allow_trailing_commas: true,
    allow_loose_object_property_names: false,
    allow_missing_commas: false,
    allow_single_quoted_strings: false,
    allow_hexadecimal_numbers: false,
    allow_unary_plus_numbers: false,
    allow_bare_decimal_point_numbers: false,
    allow_non_finite_numbers: false,
    allow_extended_string_escapes: false,
};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Format {
    Json,
    Toml,
}

#[derive(Debug, Clone)]
pub(super) struct Node {
    /// Its key, or its index in a list.
    pub(super) name: String,
    /// Where its key starts, or its value if it has no key.
    pub(super) start: usize,
    pub(super) span: Range<usize>,
    pub(super) shape: Shape,
    /// In the order of the text.
    pub(super) children: Vec<Node>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Shape {
    Scalar,
    Brackets,
    Braces,
    /// A TOML table whose span is its `[header]`. The span of a file's top table is empty.
    Section,
    /// A TOML list of `[[sections]]`.
    Sections,
    /// A TOML table that only longer keys or headers mention. Its span is its first mention.
    Mentioned,
}

/// Why a text cannot be parsed, and at which byte.
pub(super) struct Fault {
    pub(super) reason: String,
    pub(super) offset: usize,
}

impl Node {
    /// Of keys that are repeated, agents read the last.
    pub(super) fn position(&self, name: &str) -> Option<usize> {
        self.children.iter().rposition(|child| child.name == name)
    }

    pub(super) fn find(&self, key: &[&str]) -> Option<&Self> {
        key.iter().try_fold(self, |node, name| Some(&node.children[node.position(name)?]))
    }

    /// Gives the JSON value at `key` the children of `new`, which was parsed by itself, and moves what follows it.
    /// Returns by how many bytes the text has grown.
    pub(super) fn replace(&mut self, key: &[&str], mut new: Self) -> isize {
        let growth = if let Some((name, inner)) = key.split_first() {
            let index = self.position(name).expect("a key that is there");
            let growth = self.children[index].replace(inner, new);
            self.children[index + 1..].iter_mut().for_each(|later| later.shift(growth));
            growth
        } else {
            new.shift(self.span.start.cast_signed());
            self.children = new.children;
            new.span.end.cast_signed() - self.span.end.cast_signed()
        };
        self.span.end = self.span.end.strict_add_signed(growth);
        growth
    }

    fn shift(&mut self, bytes: isize) {
        for offset in [&mut self.start, &mut self.span.start, &mut self.span.end] {
            *offset = offset.strict_add_signed(bytes);
        }
        self.children.iter_mut().for_each(|child| child.shift(bytes));
    }

    /// Whether its span is its whole value.
    pub(super) fn is_inline(&self) -> bool {
        matches!(self.shape, Shape::Scalar | Shape::Brackets | Shape::Braces)
    }
}

impl Format {
    pub(super) fn parse(self, text: &str) -> Result<(Node, Value), Fault> {
        // Spaces in place of a byte order mark keep every offset.
        let blanked = text.strip_prefix(BOM).map(|rest| " ".repeat(BOM.len()) + rest);
        let text = blanked.as_deref().unwrap_or(text);
        match self {
            Self::Json => parse_json(text),
            Self::Toml => parse_toml(text),
        }
    }

    /// `value` on one line.
    pub(super) fn literal(self, value: &Value) -> String {
        match (self, value) {
            (Self::Toml, Value::Object(table)) => {
                let entries: Vec<_> = table.iter().map(|(key, value)| self.entry(key, &self.literal(value))).collect();
                format!("{{ {} }}", entries.join(", "))
            }
            (_, Value::Array(items)) => {
                format!("[{}]", items.iter().map(|item| self.literal(item)).collect::<Vec<_>>().join(", "))
            }
            _ => value.to_string(),
        }
    }

    pub(super) fn key(self, name: &str) -> String {
        let is_bare = |letter: char| letter.is_ascii_alphanumeric() || "_-".contains(letter);
        if self == Self::Toml && !name.is_empty() && name.chars().all(is_bare) {
            name.into()
        } else {
            Value::from(name).to_string()
        }
    }

    pub(super) fn entry(self, name: &str, literal: &str) -> String {
        format!("{}{}{literal}", self.key(name), if self == Self::Json { ": " } else { " = " })
    }
}

fn top_section(children: Vec<Node>) -> Node {
    Node { name: String::new(), start: 0, span: 0..0, shape: Shape::Section, children }
}

fn parse_json(text: &str) -> Result<(Node, Value), Fault> {
    let parsed = jsonc_parser::parse_to_ast(text, &CollectOptions::default(), &COMMENTS_AND_TRAILING_COMMAS)
        .map_err(|error| Fault { reason: error.kind().to_string(), offset: error.range().start })?;
    match parsed.value {
        None => Ok((top_section(Vec::new()), Value::Object(serde_json::Map::new()))),
        Some(top @ ast::Value::Object(_)) => Ok((json_node(String::new(), top.start(), &top), top.into())),
        Some(other) => Err(Fault { reason: "settings must be an object in braces".into(), offset: other.start() }),
    }
}

fn json_node(name: String, start: usize, value: &ast::Value<'_>) -> Node {
    let entry = |entry: &ast::ObjectProp<'_>| json_node(entry.name.as_str().into(), entry.start(), &entry.value);
    let item = |(index, item): (usize, &ast::Value<'_>)| json_node(index.to_string(), item.start(), item);
    let (shape, children) = match value {
        ast::Value::Object(table) => (Shape::Braces, table.properties.iter().map(entry).collect()),
        ast::Value::Array(list) => (Shape::Brackets, list.elements.iter().enumerate().map(item).collect()),
        _ => (Shape::Scalar, Vec::new()),
    };
    Node { name, start, span: value.start()..value.end(), shape, children }
}

fn parse_toml(text: &str) -> Result<(Node, Value), Fault> {
    let fault = |error: toml::de::Error| Fault {
        reason: error.message().into(),
        offset: error.span().unwrap_or_default().start,
    };
    let top = DeTable::parse(text).map_err(fault)?;
    Ok((top_section(toml_entries(text, top.get_ref())), toml::from_str(text).map_err(fault)?))
}

fn toml_entries(text: &str, table: &DeTable<'_>) -> Vec<Node> {
    let mut entries: Vec<_> =
        table.iter().map(|(key, value)| toml_node(text, key.get_ref().to_string(), key.span().start, value)).collect();
    entries.sort_by_key(|entry| entry.start);
    entries
}

fn toml_node(text: &str, name: String, start: usize, value: &toml::Spanned<DeValue<'_>>) -> Node {
    let (shape, children) = match value.get_ref() {
        DeValue::Table(table) => {
            let shape = match text[value.span()].chars().next() {
                Some('{') => Shape::Braces,
                Some('[') => Shape::Section,
                _ => Shape::Mentioned,
            };
            (shape, toml_entries(text, table))
        }
        DeValue::Array(list) => {
            let items = list.iter().enumerate();
            let items: Vec<_> =
                items.map(|(index, item)| toml_node(text, index.to_string(), item.span().start, item)).collect();
            (if items.iter().all(Node::is_inline) { Shape::Brackets } else { Shape::Sections }, items)
        }
        _ => (Shape::Scalar, Vec::new()),
    };
    Node { name, start, span: value.span(), shape, children }
}
