//! Text with `${placeholders}`.

use std::fmt;
use std::path::Path;

use serde::{Deserialize, Serialize};

const NAMES: [&str; 8] = ["provider_url", "model", "api_key", "home", "workspace", "token", "here", "firstout"];

/// Text whose placeholders are all known. `$${` stands for a literal `${`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Template(String);

/// The values that differ from sample to sample. `${here}` and `${firstout}` are filled in at loading.
#[derive(Debug, Clone, Copy)]
pub struct Placeholders<'a> {
    /// A URL that has a path is complete: it also replaces a `/v1` that follows the placeholder.
    pub provider_url: &'a str,
    pub model: &'a str,
    pub api_key: &'a str,
    pub home: &'a Path,
    pub workspace: &'a Path,
    pub token: &'a str,
}

enum Piece<'a> {
    Text(&'a str),
    Name(&'a str),
}

fn pieces(mut rest: &str) -> Vec<Piece<'_>> {
    let mut pieces = Vec::new();
    while let Some((before, after)) = rest.split_once("${") {
        if let Some(before) = before.strip_suffix('$') {
            pieces.extend([Piece::Text(before), Piece::Text("${")]);
            rest = after;
        } else {
            // An unclosed one keeps its opening, so that it is no known name.
            let (name, after) = after.split_once('}').unwrap_or((&rest[before.len()..], ""));
            pieces.extend([Piece::Text(before), Piece::Name(name)]);
            rest = after;
        }
    }
    pieces.push(Piece::Text(rest));
    pieces
}

impl TryFrom<String> for Template {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        if text.contains('\0') {
            return Err("the text holds a NUL character; remove it".into());
        }
        for piece in pieces(&text) {
            let problem = match piece {
                Piece::Name(name) if name.starts_with("${") => "a `${` is never closed".into(),
                Piece::Name(name) if !NAMES.contains(&name) => format!("unknown placeholder `${{{name}}}`"),
                _ => continue,
            };
            let known = NAMES.map(|name| format!("${{{name}}}")).join(", ");
            return Err(format!("{problem}. Use one of {known}, or write `$${{` for a literal `${{`"));
        }
        Ok(Self(text))
    }
}

impl Template {
    pub fn literal(text: &str) -> Self {
        Self(text.replace("${", "$${"))
    }

    /// The text, if it has no placeholder.
    pub fn as_literal(&self) -> Option<String> {
        pieces(&self.0).into_iter().map(|piece| if let Piece::Text(text) = piece { Some(text) } else { None }).collect()
    }

    pub fn uses(&self, placeholder: &str) -> bool {
        pieces(&self.0).iter().any(|piece| matches!(piece, Piece::Name(name) if *name == placeholder))
    }

    /// `text` with one placeholder filled in, and all else as it was.
    pub(crate) fn bind(text: &str, placeholder: &str, value: &str) -> String {
        let written = |piece| match piece {
            Piece::Text(text) => Self::literal(text).0,
            Piece::Name(name) if name == placeholder => Self::literal(value).0,
            Piece::Name(unclosed) if unclosed.starts_with("${") => unclosed.into(),
            Piece::Name(name) => format!("${{{name}}}"),
        };
        pieces(text).into_iter().map(written).collect()
    }

    pub fn fill(&self, values: &Placeholders<'_>) -> String {
        let url_has_path = values.provider_url.splitn(4, '/').nth(3).is_some();
        let mut filled = String::new();
        let mut after_url = false;
        for piece in pieces(&self.0) {
            match piece {
                Piece::Text(text) if after_url && url_has_path => filled += text.strip_prefix("/v1").unwrap_or(text),
                Piece::Text(text) => filled += text,
                Piece::Name("provider_url") => filled += values.provider_url,
                Piece::Name("model") => filled += values.model,
                Piece::Name("api_key") => filled += values.api_key,
                Piece::Name("home") => filled += &values.home.to_string_lossy(),
                Piece::Name("workspace") => filled += &values.workspace.to_string_lossy(),
                Piece::Name("token") => filled += values.token,
                Piece::Name(bound) => unreachable!("`{bound}` is filled in at loading"),
            }
            after_url = matches!(piece, Piece::Name("provider_url"));
        }
        filled
    }
}

impl fmt::Display for Template {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fill(text: &str, provider_url: &str) -> String {
        let (home, workspace) = (Path::new("/h"), Path::new("/w"));
        let values = Placeholders { provider_url, model: "${token}", api_key: "k", home, workspace, token: "t" };
        Template::try_from(text.to_owned()).unwrap().fill(&values)
    }

    #[test]
    fn values_and_escapes_are_not_expanded_again() {
        assert_eq!(fill("${home}/${model} $${HOME} $1 ${token}", ""), "/h/${token} ${HOME} $1 t");
        assert_eq!(fill(&Template::bind("${here}/$${x}/${home}", "here", "/${odd}"), ""), "/${odd}/${x}//h");
    }

    #[test]
    fn a_complete_url_replaces_the_version_suffix() {
        assert_eq!(fill("${provider_url}/v1", "http://127.0.0.1:1"), "http://127.0.0.1:1/v1");
        assert_eq!(fill("${provider_url}/v1", "https://example.com/api/v4"), "https://example.com/api/v4");
    }

    #[test]
    fn unknown_and_unclosed_placeholders_are_named() {
        assert!(Template::try_from("${hom}".to_owned()).unwrap_err().contains("unknown placeholder `${hom}`"));
        assert!(Template::try_from("${home".to_owned()).unwrap_err().contains("never closed"));
    }
}
