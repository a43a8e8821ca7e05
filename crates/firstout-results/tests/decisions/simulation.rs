//! How often a comparison is wrong, over many seeds of noise.

use firstout_results::modes::{Paired, PairedConfig, PlannedPair};
use firstout_results::stats::{Finding, Random, median};
use firstout_results::{Metric, Outcome};

use crate::invented::{protocol, sample_of, sample_pairs, variants};

/// Fewer than a real run's, for speed. That only adds noise to the bounds.
const BOOTSTRAP_ITERATIONS: usize = 200;
/// Of each stage in one process.
const DEVIATIONS: [f64; 6] = [35.0, 8.0, 0.1, 12.0, 0.1, 1.0];

#[derive(Debug, Clone, Copy)]
enum Noise {
    Normal,
    /// Student's t with two degrees of freedom, which has no variance.
    HeavyTailed,
    /// A random walk and a steady slowdown, shared by both arms.
    Drifting,
}

fn normal(random: &mut Random) -> f64 {
    let [radius, angle] = [(); 2].map(|()| (random.below(1 << 30) as f64 + 0.5) / f64::from(1 << 30));
    (-2.0 * radius.ln()).sqrt() * (std::f64::consts::TAU * angle).cos()
}

fn simulate(noise: Noise, effect_ms: f64, explore: bool, seed: u32) -> Paired {
    let seed = seed.wrapping_mul(0x9e37_79b9);
    let (mut random, mut drift) = (Random::new(seed), 0.0);
    let take = |arm: &str, _: &PlannedPair| {
        drift += 0.5 * normal(&mut random) + 0.2;
        let mut stages = DEVIATIONS.map(|deviation| {
            let [a, b, c] = [(); 3].map(|()| normal(&mut random));
            let draw = match noise {
                Noise::Normal => a,
                Noise::HeavyTailed => a / f64::midpoint(b * b, c * c).sqrt(),
                Noise::Drifting => 0.5 * a + drift,
            };
            1e6 + deviation * draw
        });
        stages[3] += if arm == "candidate" { effect_ms } else { 0.0 };
        sample_of(arm, &[stages])
    };
    let mut config = PairedConfig::formal(protocol(0), variants(), if explore { 100 } else { 30 });
    config.bootstrap_iterations = BOOTSTRAP_ITERATIONS;
    sample_pairs(
        if explore { config.exploring(Metric::PRIMARY, seed.rotate_left(13) ^ 0x5bd1_e995) } else { config },
        take,
    )
}

fn assert_few_false_claims(explore: bool, runs: u32) {
    for noise in [Noise::Normal, Noise::HeavyTailed, Noise::Drifting] {
        let (mut differences, mut named_stages) = (0, 0);
        for seed in 1..=runs {
            let paired = simulate(noise, 0.0, explore, seed);
            let primary = paired.compare_metric(Metric::PRIMARY).unwrap();
            let decision = paired.decide(&primary);
            // Saying "faster, but by too little to count" is a claim as well.
            differences += u32::from(
                decision.outcome != Outcome::Inconclusive || decision.reasons[0].starts_with("The candidate is"),
            );
            named_stages += u32::from(paired.compare_stages().values().any(|stage| stage.finding.moved()));
        }
        println!("{noise:?}: of {runs} runs, {differences} claim a difference and {named_stages} name a stage");
        assert!(differences <= runs / 20 && named_stages <= runs / 20);
    }
}

#[test]
fn formal_runs_of_identical_targets_seldom_claim_anything() {
    assert_few_false_claims(false, 1000);
}

#[test]
fn trials_of_identical_targets_seldom_claim_anything() {
    assert_few_false_claims(true, 300);
}

#[test]
fn an_effect_of_two_standard_deviations_is_found_within_twelve_pairs() {
    let deviation_of_deltas = (2.0 * DEVIATIONS.iter().map(|deviation| deviation * deviation).sum::<f64>()).sqrt();
    let pairs = (1..=100).map(|seed| {
        let paired = simulate(Noise::Normal, -2.0 * deviation_of_deltas, true, seed);
        assert_eq!(paired.compare_metric(Metric::PRIMARY).unwrap().finding, Finding::Faster);
        paired.samples.pairs.len() as f64
    });
    let pairs = median(pairs).unwrap();
    println!("found in a median of {pairs} pairs");
    assert!(pairs <= 12.0);
}
