//! What must hold for any range, and anything that npm lists.

use super::published::{Published, Wanted};

/// The input is `FROM..TO` and then what `npm view` prints. A range is in order and within its limit.
pub fn range(input: &[u8]) -> bool {
    let versions = || {
        let (ends, view) = str::from_utf8(input).ok()?.split_once('\n')?;
        let (from, to) = ends.split_once("..")?;
        let published = Published::from_view("agent", &serde_json::from_str(view).ok()?);
        published.between(&Wanted::parse(from).ok()?, &Wanted::parse(to).ok()?).ok()
    };
    versions().inspect(|versions| assert!(versions.is_sorted() && versions.len() <= super::MAX_RANGE)).is_some()
}
