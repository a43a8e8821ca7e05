//! The consecutive stages that add up to the wait for first output.

use strum::{EnumCount, VariantArray};

use crate::{Milestone, Sample, Session};

stored_words! {
    #[derive(EnumCount, VariantArray)]
    pub enum Stage {
        /// Spawn to the `initialize` response or the listening line. Only a first session has it.
        Start,
        /// To the session's response.
        Session,
        /// To the prompt: opening the event stream, and the dwell.
        Dwell,
        /// To the arrival of the measured Provider request.
        Request,
        /// The fake Provider's delay.
        Provider,
        /// Provider ready to first output.
        Delivery,
        /// Prompt to first output as one stage, where the Provider is a real one.
        Answer,
    }
}

impl Stage {
    pub const ALL: [Self; Self::COUNT] = *Self::VARIANTS.first_chunk().unwrap();

    /// The stages that are the agent's own. What it computes while the harness waits counts in the next one.
    pub const OF_WORK: [Self; 4] = [Self::Start, Self::Session, Self::Request, Self::Delivery];

    pub fn of(self, sample: &Sample, session: &Session) -> Option<f64> {
        self.span(sample, session).map(|(from, to)| to - from)
    }

    /// When it began and ended.
    pub fn span(self, sample: &Sample, session: &Session) -> Option<(f64, f64)> {
        let at = |milestone: Milestone| milestone.wall_ms(sample, session);
        let (from, to) = self.bounds();
        let from = match self {
            Self::Session => at(from).or(at(Milestone::SessionAsked)),
            Self::Answer => at(from).filter(|_| at(Milestone::Request).is_none()),
            _ => at(from),
        };
        from.zip(at(to))
    }

    /// The CPU time used since the stage before it in [`Stage::OF_WORK`].
    pub fn cpu_ms(self, sample: &Sample) -> Option<f64> {
        let before = Self::OF_WORK.into_iter().take_while(|stage| *stage != self).last();
        Some(self.end().cpu_ms(sample)? - before.map_or(Milestone::Spawn, Self::end).cpu_ms(sample)?)
    }

    pub fn end(self) -> Milestone {
        self.bounds().1
    }

    fn bounds(self) -> (Milestone, Milestone) {
        use Milestone as M;
        match self {
            Self::Start => (M::Spawn, M::Booted),
            Self::Session => (M::Booted, M::SessionReady),
            Self::Dwell => (M::SessionReady, M::Prompt),
            Self::Request => (M::Prompt, M::Request),
            Self::Provider => (M::Request, M::ProviderReady),
            Self::Delivery => (M::ProviderReady, M::FirstOutput),
            Self::Answer => (M::Prompt, M::FirstOutput),
        }
    }

    pub fn label(self) -> &'static str {
        match self {
            Self::Start => "start-up",
            Self::Session => "new session",
            Self::Dwell => "pause",
            Self::Request => "prompt to request",
            Self::Provider => "model delay",
            Self::Delivery => "delivery",
            Self::Answer => "prompt to first output",
        }
    }
}
