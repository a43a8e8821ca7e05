//! The durations that a session's timestamps yield.

use strum::{EnumCount, VariantArray};

use std::fmt;
use std::str::FromStr;

use crate::{Milestone, Sample, Session, Transport, words};

/// The order is part of the format: it sets each metric's bootstrap seed. Append only.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize, schemars::JsonSchema,
)]
#[serde(rename_all = "camelCase")]
#[derive(EnumCount, VariantArray)]
pub enum Metric {
    ProcessToListenMs,
    ProcessToSessionReadyMs,
    SseReadyToPromptMs,
    PromptToProviderRequestArrivalMs,
    PromptToFirstModelOutputMs,
    PromptToFirstAnswerTextMs,
    ProviderReadyToFirstModelOutputMs,
    ProcessToFirstModelOutputMs,
    PromptToTerminalMs,
    ProcessToInitializeMs,
    PromptToAcceptanceMs,
    AcceptanceToProviderRequestArrivalMs,
    PromptToUserEchoMs,
    UserEchoToProviderRequestArrivalMs,
}

impl Metric {
    pub const ALL: [Self; Self::COUNT] = *Self::VARIANTS.first_chunk().unwrap();

    pub const PRIMARY: Self = Self::ProcessToFirstModelOutputMs;

    /// `None` where the transport, the Provider or the turn has no such instants.
    pub fn of(self, sample: &Sample, session: &Session) -> Option<f64> {
        let (from, to) = self.bounds();
        let is_booting = to == Milestone::Booted;
        (!is_booting || self.can_be_measured(sample.transport))
            .then_some(to.wall_ms(sample, session)? - from.wall_ms(sample, session)?)
    }

    fn bounds(self) -> (Milestone, Milestone) {
        use Milestone as M;
        match self {
            Self::ProcessToListenMs | Self::ProcessToInitializeMs => (M::Spawn, M::Booted),
            Self::ProcessToSessionReadyMs => (M::Spawn, M::SessionReady),
            Self::SseReadyToPromptMs => (M::StreamReady, M::Prompt),
            Self::PromptToProviderRequestArrivalMs => (M::Prompt, M::Request),
            Self::PromptToFirstModelOutputMs => (M::Prompt, M::FirstOutput),
            Self::PromptToFirstAnswerTextMs => (M::Prompt, M::FirstAnswer),
            Self::ProviderReadyToFirstModelOutputMs => (M::ProviderReady, M::FirstOutput),
            Self::ProcessToFirstModelOutputMs => (M::Spawn, M::FirstOutput),
            Self::PromptToTerminalMs => (M::Prompt, M::Terminal),
            Self::PromptToAcceptanceMs => (M::Prompt, M::Accepted),
            Self::AcceptanceToProviderRequestArrivalMs => (M::Accepted, M::Request),
            Self::PromptToUserEchoMs => (M::Prompt, M::Echo),
            Self::UserEchoToProviderRequestArrivalMs => (M::Echo, M::Request),
        }
    }

    /// A Provider request may overtake the 202 and the echo.
    pub(crate) fn may_be_negative(self) -> bool {
        matches!(self, Self::AcceptanceToProviderRequestArrivalMs | Self::UserEchoToProviderRequestArrivalMs)
    }

    pub fn can_be_measured(self, transport: Transport) -> bool {
        match self {
            Self::ProcessToListenMs | Self::PromptToAcceptanceMs | Self::AcceptanceToProviderRequestArrivalMs => {
                transport == Transport::Http
            }
            Self::ProcessToInitializeMs => transport == Transport::Stdio,
            _ => true,
        }
    }

    pub(crate) fn seed(self, base: u32) -> u32 {
        base.wrapping_add(10 * self as u32)
    }

    pub fn label(self) -> &'static str {
        match self {
            Self::ProcessToListenMs => "spawn to listening",
            Self::ProcessToSessionReadyMs => "spawn to session ready",
            Self::SseReadyToPromptMs => "stream ready to prompt",
            Self::PromptToProviderRequestArrivalMs => "prompt to request",
            Self::PromptToFirstModelOutputMs => "prompt to first output",
            Self::PromptToFirstAnswerTextMs => "prompt to first answer",
            Self::ProviderReadyToFirstModelOutputMs => "model ready to first output",
            Self::ProcessToFirstModelOutputMs => "spawn to first output",
            Self::PromptToTerminalMs => "prompt to end of turn",
            Self::ProcessToInitializeMs => "spawn to initialize",
            Self::PromptToAcceptanceMs => "prompt to acceptance",
            Self::AcceptanceToProviderRequestArrivalMs => "acceptance to request",
            Self::PromptToUserEchoMs => "prompt to echo",
            Self::UserEchoToProviderRequestArrivalMs => "echo to request",
        }
    }
}

impl fmt::Display for Metric {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&words::stored_name(self))
    }
}

impl FromStr for Metric {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let found = Self::ALL.into_iter().find(|metric| metric.to_string() == name);
        found.ok_or_else(|| format!("use one of {}", Self::ALL.map(|metric| metric.to_string()).join(", ")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn seeds_follow_the_published_order() {
        assert_eq!(
            Metric::ALL.map(|metric| metric.seed(0)).to_vec(),
            (0..14).map(|index| index * 10).collect::<Vec<_>>()
        );
        assert_eq!(Metric::PRIMARY.seed(crate::stats::SEED), 1_374_691_436);
        assert_eq!("processToInitializeMs".parse::<Metric>().unwrap().seed(0), 90);
    }
}
