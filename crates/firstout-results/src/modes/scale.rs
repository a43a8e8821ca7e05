//! What size of change counts.

/// Thresholds follow the wait: 10 ms is nothing in a start of 3 s, and everything in one of 5 ms.
#[derive(Debug, Clone, Copy)]
pub(super) struct Scale {
    /// The control's median.
    pub(super) wait_ms: f64,
}

impl Scale {
    /// "No difference" rules out this much.
    pub(super) fn resolution_ms(self) -> f64 {
        self.wait_ms / 100.0
    }

    /// A smaller change is not reported as one. It is half the resolution, so that an estimate may fall short.
    pub(super) fn threshold_ms(self) -> f64 {
        self.resolution_ms() / 2.0
    }

    /// A change that counts may be spread over two stages.
    pub(super) fn for_stages(self) -> Self {
        Self { wait_ms: self.wait_ms / 2.0 }
    }
}
