//! Writes the Bencher Metric Format, for tracking figures from commit to commit.

use serde_json::{Map, Value, json};

use firstout_results::modes::Series;
use firstout_results::stats::Distribution;
use firstout_results::{Arms, Artifact, Body, Outcome, Variant};

/// Bencher's built-in `latency` measure counts nanoseconds.
const NANOSECONDS_PER_MS: f64 = 1e6;

/// Each value is a P50, between the smallest and the largest sample. The error says why there is none.
pub fn bencher(artifact: &Artifact) -> Result<String, &'static str> {
    let mut benchmarks = Map::new();
    let mut add = |name: String, measure: &str, figure: &Distribution, scale: f64| {
        let [value, lower, upper] = [figure.p50, figure.min, figure.max].map(|value| value * scale);
        benchmarks.entry(name).or_insert(json!({}))[measure] =
            json!({ "value": value, "lower_value": lower, "upper_value": upper });
    };
    let mut add_series = |name: &str, series: &Series| {
        for (metric, summary) in &series.metrics {
            if let Some(cold) = summary.session(1) {
                add(format!("{name}/{metric}"), "latency", cold, NANOSECONDS_PER_MS);
            }
        }
    };
    match &artifact.body {
        _ if artifact.decision().outcome == Outcome::Invalid => {
            return Err("the run is invalid, so it has no figures to track");
        }
        Body::Survey(survey) => {
            survey.summary.targets.iter().for_each(|target| add_series(&target.variant, &target.series));
        }
        Body::Range(range) => {
            range.summary.releases.iter().for_each(|release| add_series(&release.variant, &release.series));
        }
        Body::Single(baseline) => add_series(&baseline.config.variant.name, &baseline.summary.series),
        Body::Paired(paired) => {
            for (metric, scopes) in &paired.summary.metrics {
                for (name, figure) in by_target(&paired.config.variants, scopes.all.arms) {
                    add(format!("{name}/{metric}"), "latency", &figure, NANOSECONDS_PER_MS);
                }
            }
        }
        Body::Rss(rss) => {
            for level in &rss.summary.levels {
                for (measure, arms) in [("rss-mib", Some(level.rss_mib)), ("pss-mib", level.pss_mib)] {
                    for (name, figure) in arms.into_iter().flat_map(|arms| by_target(&rss.config.variants, arms)) {
                        add(format!("{name}/{}-sessions", level.sessions), measure, &figure, 1.0);
                    }
                }
            }
        }
        _ => return Err("only a result of measure, baseline, compare or rss has figures to track"),
    }
    Ok(format!("{:#}\n", Value::Object(benchmarks)))
}

/// Bencher follows a figure by its name, which must therefore be the one that `measure` gives the same target.
/// Of two targets with one name, the candidate is the commit's own.
fn by_target(variants: &Arms<Variant>, figures: Arms<Distribution>) -> [(String, Distribution); 2] {
    let Arms { mut control, candidate } = variants.as_ref().map(|variant| variant.name.clone());
    if control == candidate {
        control += " (control)";
    }
    [(control, figures.control), (candidate, figures.candidate)]
}
