//! The parts of a user's set-up, and what the launches say about each.

use super::{Mine, Waits};
use crate::{ProviderRequest, RequestRole, Sample, Text};

stored! {
    pub struct DeclaredPart {
        /// As in the user's settings.
        pub name: Text,
        pub kind: PartKind,
        /// `system`, `user`, `project` or `local`.
        pub scope: String,
        /// How many files git tracks, for the repository.
        pub files: Option<u32>,
        /// False for a part of the project, where the kernel allows no private mount.
        pub can_be_left_out: bool,
        /// What a server did in the warm-up. Null unless it is a program that could be watched.
        pub start: Option<ServerStart>,
    }

    #[serde(tag = "outcome")]
    pub enum ServerStart {
        Listed { tools: usize },
        Exited { code: Option<i32>, stderr: Text },
        /// It ran, and had not listed its tools some seconds after the first output.
        Silent,
        NotStarted,
    }

    pub struct PartCost {
        pub name: Text,
        pub kind: PartKind,
        pub scope: String,
        pub files: Option<u32>,
        /// What a new thread would save without it. Null if that is unknown.
        pub cost_ms: Option<f64>,
        /// The same for a launch.
        pub launch_cost_ms: Option<f64>,
        /// The costs are those of a group of parts that together cost no more than noise.
        pub is_upper_bound: bool,
        /// What it costs with no other part there. Null unless other parts hide some of that.
        pub alone: Option<Waits>,
        /// What it adds to the first request.
        pub request_bytes: Option<usize>,
        pub status: PartStatus,
    }
}

stored_words! {
    pub enum PartKind {
        Server,
        Hook,
        Extension,
        Plugin,
        Instructions,
        Repository,
    }

    pub enum PartStatus {
        Ok,
        /// A server that exited, or never answered.
        Failed,
        /// A server that works, but whose tools were not in every first request.
        MissedFirstRequest,
        /// A server that the agent does not start, as when it is not trusted.
        NotStarted,
        /// A remote server whose tools were in no first request: it is slow, or failed, or needs a sign-in.
        NoTools,
        Unknown,
    }
}

fn first_requests(runs: &[Sample]) -> impl Iterator<Item = &ProviderRequest> {
    let requests = runs.iter().filter(|sample| sample.is_valid()).flat_map(|sample| &sample.provider_requests);
    requests.filter(|request| request.role == RequestRole::Measured)
}

pub(super) fn request_bytes(runs: &[Sample]) -> Option<usize> {
    first_requests(runs).map(|request| request.bytes).max()
}

impl Mine {
    pub(super) fn costs(&self) -> Vec<PartCost> {
        let mut costs: Vec<_> = (0..self.config.parts.len()).map(|part| self.cost(part)).collect();
        let noise = self.noise();
        // Noise in a new thread's saving must not outrank what a launch really saves.
        let rank = |cost: &PartCost| {
            let real = |ms: Option<f64>, noise: Option<f64>| ms.filter(|_| ms > noise).unwrap_or(0.0);
            let measured = cost.cost_ms.filter(|_| !cost.is_upper_bound).unwrap_or(-1.0);
            (real(cost.cost_ms, noise.new_thread_ms), real(cost.launch_cost_ms, noise.launch_ms), measured)
        };
        costs.sort_by(|one, other| rank(other).partial_cmp(&rank(one)).unwrap_or(std::cmp::Ordering::Equal));
        costs
    }

    fn cost(&self, index: usize) -> PartCost {
        let part = &self.config.parts[index];
        let with_it = self.trials.iter().map(|trial| &trial.left_out).filter(|group| group.contains(&index));
        let free = Some(self.only_read()).filter(|read| read.contains(&index) && self.is_free_alone(read));
        let smallest = free.as_ref().or(with_it.min_by_key(|group| group.len()));
        let known = smallest.filter(|group| group.len() == 1 || !self.saving(group).exceeds(self.noise()));
        let saving = known.map(|group| self.saving(group)).unwrap_or_default();
        PartCost {
            name: part.name.clone(),
            kind: part.kind,
            scope: part.scope.clone(),
            files: part.files,
            cost_ms: saving.new_thread_ms,
            launch_cost_ms: saving.launch_ms,
            is_upper_bound: free.is_some() || known.is_some_and(|group| group.len() > 1),
            alone: self.is_hidden(&[index]).then(|| self.cost_alone(&[index])),
            request_bytes: self.added_bytes(index),
            status: self.status(index),
        }
    }

    /// What each first request of the whole set-up holds of this part.
    fn bytes_found(&self, part: usize) -> impl Iterator<Item = usize> {
        first_requests(self.runs_without(&[])).map(move |request| request.part_bytes.get(part).copied().unwrap_or(0))
    }

    fn added_bytes(&self, part: usize) -> Option<usize> {
        match self.config.parts[part].kind {
            PartKind::Server | PartKind::Instructions => self.bytes_found(part).max().filter(|bytes| *bytes > 0),
            // Which servers are ready in time differs from launch to launch, so their tools do not count.
            _ => {
                let rest = |request: &ProviderRequest| request.bytes.saturating_sub(request.part_bytes.iter().sum());
                let size = |left_out: &[usize]| first_requests(self.runs_without(left_out)).map(rest).min();
                Some(size(&[])?.saturating_sub(size(&[part])?))
            }
        }
    }

    fn status(&self, index: usize) -> PartStatus {
        let part = &self.config.parts[index];
        if part.kind != PartKind::Server {
            return PartStatus::Ok;
        }
        let offered: Vec<_> = self.bytes_found(index).map(|bytes| bytes > 0).collect();
        let can_tell = self.config.sees_tools && !offered.is_empty();
        match &part.start {
            _ if offered.contains(&true) && offered.contains(&false) => PartStatus::MissedFirstRequest,
            _ if offered.contains(&true) => PartStatus::Ok,
            Some(ServerStart::Listed { tools: 1.. }) if can_tell => PartStatus::MissedFirstRequest,
            Some(ServerStart::Listed { .. }) => PartStatus::Ok,
            Some(ServerStart::Exited { .. } | ServerStart::Silent) => PartStatus::Failed,
            Some(ServerStart::NotStarted) => PartStatus::NotStarted,
            None if can_tell => PartStatus::NoTools,
            None => PartStatus::Unknown,
        }
    }
}
