//! The instants of a sample. Every stage and metric runs from one of them to another.

use crate::{Sample, Session};

stored_words! {
    pub enum Milestone {
        Spawn,
        /// The `initialize` response, or a daemon's listening line. Only a first session has it.
        Booted,
        SessionAsked,
        SessionReady,
        StreamReady,
        Prompt,
        Accepted,
        Echo,
        /// The measured Provider request has arrived.
        Request,
        ProviderReady,
        FirstOutput,
        FirstAnswer,
        Terminal,
    }
}

impl Milestone {
    pub fn wall_ms(self, sample: &Sample, session: &Session) -> Option<f64> {
        let at = &session.timestamps;
        match self {
            Self::Spawn => Some(sample.timestamps.process_start),
            Self::Booted => sample.timestamps.daemon_ready.filter(|_| session.ordinal == 1),
            Self::SessionAsked => at.session_create_start,
            Self::SessionReady => at.session_ready,
            Self::StreamReady => at.sse_ready,
            Self::Prompt => at.prompt_start,
            Self::Accepted => at.prompt_accepted,
            Self::Echo => at.user_echo,
            Self::Request => at.provider_request_arrival,
            Self::ProviderReady => at.provider_ready,
            Self::FirstOutput => at.first_model_output,
            Self::FirstAnswer => at.first_answer_text,
            Self::Terminal => at.terminal,
        }
    }

    /// The CPU time of the whole tree until then, where it was read.
    pub fn cpu_ms(self, sample: &Sample) -> Option<f64> {
        if self == Self::Spawn { Some(0.0) } else { sample.cpu_ms.get(&self).copied() }
    }
}
