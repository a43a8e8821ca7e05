//! Keeps the values of arguments and variables out of stored text, though a server may repeat them.
//!
//! Each one that occurs is cut out, and its place among the launch's values is noted. Only a launch with the same
//! values finds the file, so it can put them back. Nothing is lost by cutting too much, so nothing has to guess
//! which values are secret.

use std::collections::HashMap;
use std::ops::Range;

use memchr::memmem;
use serde::{Deserialize, Serialize};

use crate::launch::SEPARATORS;

/// Anything shorter occurs in every text.
const MIN_BYTES: usize = 4;

/// Where in the remaining text a part of which value goes.
#[derive(Serialize, Deserialize)]
struct Cut(usize, usize, Range<usize>);

/// `json` without `lasting`. `None` if it holds one of `passing`, or a value in a spelling that cannot be cut out.
pub(crate) fn cut_out(json: &str, lasting: &[String], passing: &[String]) -> Option<String> {
    let values: Vec<_> = lasting.iter().map(|value| as_in_json(value)).collect();
    let parts = parts(&values);
    let count = |text: &str| parts.keys().map(|part| occurrences(text, part).count()).sum::<usize>();
    // A server may write `\/` or `\u00e9`. If that hides a value, the text is kept in the usual spelling.
    let usual = (json.contains("\\u") || json.contains("\\/")).then(|| serde_json::from_str::<serde_json::Value>(json));
    let usual = usual.transpose().ok()?.map(|value| value.to_string());
    let is_lasting = |text: &str| values.iter().any(|value| value.contains(text));
    let mut passing = passing.iter().map(|value| as_in_json(value)).filter(|value| value.len() >= MIN_BYTES);
    if passing.any(|value| usual.as_deref().unwrap_or(json).contains(&value) && !is_lasting(&value)) {
        return None;
    }
    let json = usual.as_deref().filter(|usual| count(usual) > count(json)).unwrap_or(json);

    let mut found: Vec<_> = parts
        .iter()
        .flat_map(|(part, &place)| occurrences(json, part).map(move |at| (at..at + part.len(), place)))
        .collect();
    found.sort_by_key(|(range, place)| (range.start, std::cmp::Reverse(range.end), *place));
    let (mut cuts, mut rest, mut done) = (Vec::new(), String::new(), 0);
    for (range, (value, offset)) in found {
        if range.end > done {
            let start = range.start.max(done);
            rest.push_str(&json[done..start]);
            cuts.push(Cut(rest.len(), value, offset + start - range.start..offset + range.len()));
            done = range.end;
        }
    }
    Some(format!("{}\n{rest}{}", serde_json::to_string(&cuts).ok()?, &json[done..]))
}

pub(crate) fn restore(stored: &str, lasting: &[String]) -> Option<String> {
    let values: Vec<_> = lasting.iter().map(|value| as_in_json(value)).collect();
    let (cuts, rest) = stored.split_once('\n')?;
    let (mut json, mut done) = (String::new(), 0);
    for Cut(at, value, range) in serde_json::from_str::<Vec<Cut>>(cuts).ok()? {
        json.push_str(rest.get(done..at)?);
        json.push_str(values.get(value)?.get(range)?);
        done = at;
    }
    Some(json + rest.get(done..)?)
}

/// Those that overlap too, or the end of a value that repeats itself would stay.
fn occurrences(text: &str, part: &str) -> impl Iterator<Item = usize> {
    let finder = memmem::Finder::new(part);
    let find = move |from: usize| finder.find(text.as_bytes().get(from..)?).map(|at| from + at);
    std::iter::successors(find(0), move |at| find(at + 1))
}

/// Each value and each of its parts, with the value's index and the offset in it.
fn parts(values: &[String]) -> HashMap<&str, (usize, usize)> {
    let mut parts = HashMap::new();
    for (index, value) in values.iter().enumerate() {
        parts.insert(value.as_str(), (index, 0));
        let mut offset = 0;
        for part in value.split(|letter| SEPARATORS.contains(letter)) {
            parts.insert(part, (index, offset));
            offset += part.len() + 1;
        }
    }
    parts.retain(|part, _| part.len() >= MIN_BYTES);
    parts
}

fn as_in_json(value: &str) -> String {
    let quoted = serde_json::Value::from(value).to_string();
    quoted[1..quoted.len() - 1].into()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;
    use crate::protocol::seeded;

    proptest! {
        #![proptest_config(seeded())]
        #[test]
        fn no_value_is_stored_and_the_text_comes_back(
            values in prop::collection::vec("[xyé\"/= ]{4,9}", 1..4),
            words in prop::collection::vec((any::<prop::sample::Index>(), "[xyé\"/= ]{0,3}"), 0..8),
        ) {
            let text: String = words.iter().flat_map(|(index, gap)| [index.get(&values).as_str(), gap]).collect();
            let json = json!({"description": text}).to_string();
            let stored = cut_out(&json, &values, &[]).unwrap();
            prop_assert_eq!(restore(&stored, &values), Some(json));
            // The gaps are too short to hold a value, and each is left at most once.
            let gaps: usize = words.iter().map(|(_, gap)| as_in_json(gap).len()).sum();
            let frame = json!({"description": ""}).to_string().len();
            prop_assert!(stored.split_once('\n').unwrap().1.len() <= gaps + frame);
        }
    }

    #[test]
    fn a_part_of_a_value_and_another_spelling_are_cut_out() {
        let values = ["--db=postgres://me:hunter-two@db/app".to_owned(), "pässwörd".to_owned()];
        let stored = cut_out(r#"{"text":"as hunter-two or p\u00e4ssw\u00f6rd"}"#, &values, &[]).unwrap();
        assert!(stored.ends_with(r#"{"text":"as  or "}"#), "{stored}");
        assert_eq!(restore(&stored, &values).unwrap(), r#"{"text":"as hunter-two or pässwörd"}"#);
    }

    #[test]
    fn a_value_that_overlaps_itself_leaves_nothing() {
        assert!(cut_out(r#""ababab""#, &["abab".to_owned()], &[]).unwrap().ends_with("\n\"\""));
    }

    #[test]
    fn a_value_that_cannot_be_put_back_is_not_stored() {
        let passing = ["0123456789abcdef".to_owned(), "1".to_owned()];
        assert_eq!(cut_out(r#""id 0123456789abcdef""#, &[], &passing), None);
        assert!(cut_out(r#""version 1""#, &[], &passing).is_some());
    }
}
