//! Ends a run early, as on Ctrl-C.

use std::sync::Arc;

use tokio::sync::watch;

use crate::BenchError;

/// Why a plan ends before its time. A failed sample is no such reason: it is data.
pub(crate) enum Halt {
    Interrupted,
    Failed(BenchError),
}

impl From<BenchError> for Halt {
    fn from(error: BenchError) -> Self {
        Self::Failed(error)
    }
}

/// The first call ends the run in good order. The second skips the grace period.
#[derive(Clone, Default)]
pub struct Interrupter(Arc<watch::Sender<usize>>);

#[derive(Default)]
pub(crate) struct Interrupts(Interrupter);

impl Interrupter {
    pub fn interrupt(&self) {
        self.0.send_modify(|count| *count += 1);
    }
}

impl Interrupts {
    pub(crate) fn interrupter(&self) -> Interrupter {
        self.0.clone()
    }

    pub(crate) async fn reach(&self, count: usize) {
        let _ = self.0.0.subscribe().wait_for(|seen| *seen >= count).await;
    }

    pub(crate) fn check(&self) -> Result<(), Halt> {
        if *self.0.0.borrow() == 0 { Ok(()) } else { Err(Halt::Interrupted) }
    }
}
