//! The seeded bootstrap of a median. Generator and draw order are part of the artifact's format.

use super::{Interval, nearest_rank, sorted};

pub const SEED: u32 = 0x51f0_2026;
pub const ITERATIONS: usize = 10_000;

/// Marsaglia's xorshift32.
#[derive(Debug, Clone)]
pub struct Random(u32);

impl Random {
    pub fn new(seed: u32) -> Self {
        Self(if seed == 0 { 0x6d2b_79f5 } else { seed })
    }

    /// A whole number from 0 up to, but not including, `count`.
    pub fn below(&mut self, count: usize) -> usize {
        self.0 ^= self.0 << 13;
        self.0 ^= self.0 >> 17;
        self.0 ^= self.0 << 5;
        ((u64::from(self.0) * count as u64) >> 32) as usize
    }
}

stored! {
    /// A 95% interval for a median.
    #[derive(Copy)]
    pub struct Bootstrap {
        #[serde(flatten)]
        pub interval: Interval,
        pub iterations: usize,
        pub seed: u32,
    }
}

impl Bootstrap {
    pub fn of(values: &[f64], seed: u32, iterations: usize) -> Option<Self> {
        let iterations = iterations.clamp(1, ITERATIONS);
        let count = values.len();
        let lower_middle = count.checked_sub(1)? / 2;
        let ordered = sorted(values.iter().copied());
        let ranks: Vec<_> = values.iter().map(|value| ordered.partition_point(|other| other < value)).collect();
        let mut random = Random::new(seed);
        // Counting the draws of each rank finds a resample's middle without sorting it.
        let mut draws = vec![0; count];
        let medians = sorted((0..iterations).map(|_| {
            draws.fill(0);
            for _ in 0..count {
                draws[ranks[random.below(count)]] += 1;
            }
            let (mut rank, mut passed) = (0, draws[0]);
            let [low, high] = [lower_middle, count / 2].map(|position| {
                while passed <= position {
                    rank += 1;
                    passed += draws[rank];
                }
                ordered[rank]
            });
            f64::midpoint(low, high)
        }));
        let interval = Interval { low_ms: nearest_rank(&medians, 25), high_ms: nearest_rank(&medians, 975) };
        Some(Self { interval, iterations, seed })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::stats::median;

    #[test]
    fn the_generator_is_xorshift32() {
        let mut random = Random::new(1);
        assert_eq!([(); 3].map(|()| random.below(1 << 32)), [270_369, 67_634_689, 2_647_435_461]);
        assert_eq!(Random::new(0).0, 0x6d2b_79f5);
    }

    #[test]
    fn it_equals_plain_resampling() {
        for count in [1, 2, 7, 30] {
            let mut source = Random::new(9);
            let values: Vec<_> = (0..count).map(|_| source.below(40) as f64 - 20.5).collect();
            let mut random = Random::new(SEED);
            let medians = sorted((0..10_000).filter_map(|_| median((0..count).map(|_| values[random.below(count)]))));
            let expected = Interval { low_ms: medians[249], high_ms: medians[9749] };
            assert_eq!(Bootstrap::of(&values, SEED, ITERATIONS).unwrap().interval, expected);
        }
        assert_eq!(Bootstrap::of(&[], SEED, ITERATIONS), None);
    }
}
