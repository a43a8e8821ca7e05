//! The consecutive stages that add up to the wait for first output.

use crate::{ProcessRun, Session};

stored_words! {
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
    pub const ALL: [Self; 7] =
        [Self::Start, Self::Session, Self::Dwell, Self::Request, Self::Provider, Self::Delivery, Self::Answer];

    pub fn of(self, run: &ProcessRun, session: &Session) -> Option<f64> {
        self.span(run, session).map(|(from, to)| to - from)
    }

    /// When it began and ended.
    pub fn span(self, run: &ProcessRun, session: &Session) -> Option<(f64, f64)> {
        let at = &session.timestamps;
        let booted = run.timestamps.daemon_ready.filter(|_| session.ordinal == 1);
        let (from, to) = match self {
            Self::Start => (Some(run.timestamps.process_start), booted),
            Self::Session => (booted.or(at.session_create_start), at.session_ready),
            Self::Dwell => (at.session_ready, at.prompt_start),
            Self::Request => (at.prompt_start, at.provider_request_arrival),
            Self::Provider => (at.provider_request_arrival, at.provider_ready),
            Self::Delivery => (at.provider_ready, at.first_model_output),
            Self::Answer => (at.prompt_start.filter(|_| at.provider_request_arrival.is_none()), at.first_model_output),
        };
        from.zip(to)
    }

    pub fn label(self) -> &'static str {
        match self {
            Self::Start => "start-up",
            Self::Session => "new session",
            Self::Dwell => "dwell",
            Self::Request => "prompt to request",
            Self::Provider => "Provider delay",
            Self::Delivery => "delivery",
            Self::Answer => "prompt to first output",
        }
    }
}
