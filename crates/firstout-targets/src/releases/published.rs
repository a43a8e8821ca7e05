//! The versions of a package that the registry has, and which of them an argument means.

use std::collections::BTreeMap;

use semver::Version;
use serde_json::Value;

use super::{MAX_RANGE, ReleaseError, npm};

/// How many versions on each side of a missing one its error names.
const NEIGHBOURS: usize = 2;

pub(super) enum Wanted {
    Exact(Version),
    /// Such as `latest`.
    Tag(String),
}

impl Wanted {
    pub(super) fn parse(text: &str) -> Result<Self, ReleaseError> {
        let is_tag = text.starts_with(|first: char| first.is_ascii_alphabetic())
            && text.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '-');
        if is_tag {
            return Ok(Self::Tag(text.into()));
        }
        text.parse().map(Self::Exact).map_err(|_| ReleaseError::NotAVersion(text.into()))
    }
}

pub(super) struct Published {
    package: String,
    /// Oldest first.
    versions: Vec<Version>,
    tags: BTreeMap<String, Version>,
}

impl Published {
    pub(super) fn ask(package: &str) -> Result<Self, ReleaseError> {
        Ok(Self::from_view(package, &npm::view(package)?))
    }

    pub(super) fn from_view(package: &str, view: &Value) -> Self {
        let version = |value: &Value| value.as_str()?.parse::<Version>().ok();
        // Versions of npm differ in whether they print a list of one as its only item.
        let view = view.get(0).unwrap_or(view);
        let listed = view["versions"].as_array().map_or(std::slice::from_ref(&view["versions"]), Vec::as_slice);
        let mut versions: Vec<_> = listed.iter().filter_map(version).collect();
        versions.sort();
        let tags = view["dist-tags"].as_object().into_iter().flatten();
        let tags = tags.filter_map(|(tag, value)| Some((tag.clone(), version(value)?))).collect();
        Self { package: package.into(), versions, tags }
    }

    pub(super) fn find(&self, wanted: &Wanted) -> Result<Version, ReleaseError> {
        let (wanted, kind, others): (_, _, Vec<_>) = match wanted {
            Wanted::Exact(version) if self.versions.contains(version) => return Ok(version.clone()),
            Wanted::Tag(tag) if self.tags.contains_key(tag) => return Ok(self.tags[tag].clone()),
            Wanted::Tag(tag) => (tag.clone(), "Its tags", self.tags.keys().cloned().collect()),
            Wanted::Exact(version) => {
                let stable: Vec<_> = self.versions.iter().filter(|other| other.pre.is_empty()).collect();
                let place = stable.partition_point(|other| *other < version);
                let nearest = &stable[place.saturating_sub(NEIGHBOURS)..stable.len().min(place + NEIGHBOURS)];
                (version.to_string(), "The nearest", nearest.iter().map(ToString::to_string).collect())
            }
        };
        let instead = if others.is_empty() {
            format!("`npm view {} versions` lists those that it has", self.package)
        } else {
            format!("{kind}: {}", others.join(", "))
        };
        Err(ReleaseError::NoSuchVersion { package: self.package.clone(), wanted, instead })
    }

    pub(super) fn between(&self, from: &Wanted, to: &Wanted) -> Result<Vec<Version>, ReleaseError> {
        let (from, to) = (self.find(from)?, self.find(to)?);
        if from >= to {
            return Err(ReleaseError::Backwards { from, to });
        }
        let inner = self.versions.iter().filter(|version| version.pre.is_empty() && from < **version && **version < to);
        let all: Vec<_> = [&from].into_iter().chain(inner).chain([&to]).cloned().collect();
        if all.len() > MAX_RANGE {
            return Err(ReleaseError::TooMany { count: all.len(), split_at: all[MAX_RANGE - 1].clone() });
        }
        Ok(all)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn between(versions: &Value, from: &str, to: &str) -> String {
        let published = Published::from_view("p", &json!({"versions": versions, "dist-tags": {"latest": "1.10.0"}}));
        let found = Wanted::parse(from).and_then(|from| published.between(&from, &Wanted::parse(to)?));
        found.map_or_else(
            |error| error.to_string(),
            |all| all.iter().map(Version::to_string).collect::<Vec<_>>().join(" "),
        )
    }

    #[test]
    fn a_range_is_ordered_by_number_and_has_a_pre_release_only_at_an_end() {
        let versions = json!(["1.10.0", "1.2.0", "1.9.0", "1.9.0-rc.1", "junk", "2.0.0", "0.1.0", "0.0.1"]);
        assert_eq!(between(&versions, "1.2.0", "latest"), "1.2.0 1.9.0 1.10.0");
        assert_eq!(between(&versions, "1.9.0-rc.1", "1.10.0"), "1.9.0-rc.1 1.9.0 1.10.0");
        for (from, to, said) in [
            ("1.3.0", "2.0.0", "no release 1.3.0 of p. The nearest: 0.1.0, 1.2.0, 1.9.0, 1.10.0"),
            ("1.2.0", "next", "no release next of p. Its tags: latest"),
            ("2.0.0", "1.2.0", "2.0.0 is not older than 1.2.0"),
            ("1.2", "2.0.0", "`1.2` is no version"),
            ("1.2.0", "file:../x", "`file:../x` is no version"),
            ("1.2.0", "", "`` is no version"),
        ] {
            assert!(between(&versions, from, to).contains(said), "{}", between(&versions, from, to));
        }
        assert!(between(&json!("1.2.0"), "1.2.0", "1.3.0").ends_with("The nearest: 1.2.0"));
    }

    #[test]
    fn a_range_past_the_limit_is_refused() {
        let versions: Value = (0..=60).map(|patch| format!("1.0.{patch}")).collect();
        assert_eq!(between(&versions, "1.0.0", "1.0.49").split(' ').count(), MAX_RANGE);
        assert!(
            between(&versions, "1.0.0", "1.0.50").ends_with("51 releases, and the limit is 50. Split it, as at 1.0.49")
        );
    }
}
