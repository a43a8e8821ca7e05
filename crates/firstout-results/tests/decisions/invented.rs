//! Builds samples and results from stage durations.

use firstout_results::modes::{
    Baseline, Evidence, Experiment, Gate, GateConfig, Order, Pair, Paired, PairedConfig, PlannedPair, Rss,
};
use firstout_results::{
    Arms, Artifact, Body, CachePolicy, CleanupEvidence, CompileCache, FailureCode, NetworkKind, Outcome, Platform,
    ProcessTimestamps, Protocol, RealProvider, Resources, Sample, Session, SessionTimestamps, Status, Text, Timeouts,
    Transport, Variant,
};

/// Start-up, new session, dwell, prompt to request, Provider delay and delivery.
pub(crate) type Stages = [f64; 6];

pub(crate) const USUAL: Stages = [900.0, 100.0, 0.0, 200.0, 50.0, 5.0];

pub(crate) fn shifted(stage: usize, by: f64) -> Stages {
    let mut stages = USUAL;
    stages[stage] += by;
    stages
}

pub(crate) fn sample_of(variant: &str, sessions: &[Stages]) -> Sample {
    let mut now = sessions[0][0];
    let session = |(index, stages): (usize, &Stages)| {
        let [create, ready, prompt, request, answer, output] =
            [0.0, stages[1], stages[2], stages[3], stages[4], stages[5]].map(|ms| {
                now += ms;
                Some(now)
            });
        let timestamps = SessionTimestamps {
            session_create_start: create,
            session_ready: ready,
            sse_ready: ready,
            prompt_start: prompt,
            provider_request_arrival: request,
            provider_ready: answer,
            first_model_output: output,
            first_answer_text: output,
            terminal: output,
            ..SessionTimestamps::default()
        };
        Session { ordinal: index + 1, timestamps, provider_request_count: Some(1), ..Session::default() }
    };
    Sample {
        variant: variant.into(),
        sample_index: 1,
        measured: true,
        timestamps: ProcessTimestamps { process_start: 0.0, daemon_ready: Some(sessions[0][0]) },
        sessions: sessions.iter().enumerate().map(session).collect(),
        cleanup: CleanupEvidence { completed: true, ..CleanupEvidence::default() },
        ..Sample::default()
    }
}

pub(crate) fn failed(variant: &str, code: FailureCode) -> Sample {
    Sample { failure: Some(code.because("invented")), ..sample_of(variant, &[USUAL]) }
}

pub(crate) fn variant(name: &str) -> Variant {
    Variant {
        name: name.into(),
        transport: Transport::Stdio,
        command: vec![Text::harmless(name)],
        env_names: Vec::new(),
        cli_path: name.into(),
        realpath: name.into(),
        sha256: "0123456789abcdef".into(),
        package_name: None,
        package_version: None,
        source_revision: None,
        compile_cache: CompileCache { policy: CachePolicy::AsInstalled, directory: None },
    }
}

pub(crate) fn variants() -> Arms<Variant> {
    Arms { control: "old", candidate: "new" }.map(variant)
}

pub(crate) fn protocol(dwell_ms: u64) -> Protocol {
    Protocol::new(dwell_ms, Timeouts::new(None))
}

pub(crate) fn artifact(body: Body) -> Artifact {
    let platform = Platform {
        os: "linux".into(),
        arch: "x86_64".into(),
        kernel: "6".into(),
        node_version: None,
        cpu_model: None,
        logical_cpu_count: 2,
        available_cpu_count: 2,
        total_memory_bytes: 4 << 30,
        load_average: [0.1; 3],
        load_during_run: None,
        network: NetworkKind::LoopbackOnly,
    };
    let mut artifact = Artifact::new("2026-01-01T00:00:00Z".into(), platform, body);
    artifact.conclude(Status::Complete);
    artifact
}

/// Takes measured pairs for as long as the plan wants them. `take` gets the arm's name and the pair.
pub(crate) fn sample_pairs(config: PairedConfig, mut take: impl FnMut(&str, &PlannedPair) -> Sample) -> Paired {
    let mut body = Body::Paired(Paired::new(PairedConfig { warmup_pairs: 0, ..config }));
    while let Some(pair) = body.next_pair() {
        for Sample { variant, order_position, schedule, .. } in pair.blank_samples() {
            body.record(Sample { order_position, schedule, ..take(&variant, &pair) });
        }
    }
    let Body::Paired(paired) = body else { unreachable!() };
    paired
}

/// A formal comparison of the usual stages with those that `candidate` gives for each pair's index.
pub(crate) fn comparison(dwell_ms: u64, pairs: usize, candidate: impl Fn(usize) -> Stages) -> Artifact {
    let take =
        |arm: &str, pair: &PlannedPair| sample_of(arm, &[if arm == "control" { USUAL } else { candidate(pair.index) }]);
    artifact(Body::Paired(sample_pairs(PairedConfig::formal(protocol(dwell_ms), variants(), pairs), take)))
}

/// Noise from -100 to 100 that favours neither order.
pub(crate) fn wide(index: usize) -> f64 {
    (index.div_ceil(2) as f64 - 8.0) * 100.0 / 7.0
}

/// `cold_extra` gives how much longer each process's first prompt takes to reach the Provider.
pub(crate) fn baseline(warm: Stages, cold_extra: impl Fn(usize) -> f64) -> Artifact {
    let mut baseline = Baseline::new(protocol(0), variant("old"));
    for index in 0..50 {
        let mut cold = warm;
        cold[3] += cold_extra(index);
        baseline.runs.push(sample_of("old", &[cold, warm]));
    }
    artifact(Body::Single(baseline))
}

/// `extra_kib` gives the candidate's added memory from the pair's index and the number of sessions.
pub(crate) fn memory(settled: bool, extra_kib: impl Fn(usize, usize) -> usize) -> Artifact {
    let mut rss = Rss::new(protocol(0), variants(), 10, 1);
    for index in 1..=10 {
        let mut pair = Pair::new(index, Order::alternating(index));
        for (arm, is_candidate) in pair.order.arrange(Arms { control: 0, candidate: 1 }) {
            let reading = |sessions: usize| {
                let rss_bytes = (102_400 + 2048 * sessions + is_candidate * extra_kib(index, sessions)) as u64 * 1024;
                Resources {
                    sessions,
                    process_count: 1,
                    rss_bytes: Some(rss_bytes),
                    pss_bytes: Some(rss_bytes / 2),
                    cpu_ms: 0.0,
                    settled: Some(settled),
                }
            };
            pair.record(Sample { resources: [1, 4, 16].map(reading).into(), ..sample_of(arm, &[USUAL]) });
        }
        rss.samples.pairs.push(pair);
    }
    artifact(Body::Rss(rss))
}

pub(crate) fn passing(experiment: Experiment) -> Artifact {
    match experiment.scenario() {
        Some((dwell, pairs)) => comparison(dwell, pairs, |_| shifted(3, -30.0)),
        None if experiment == Experiment::Baseline => baseline(USUAL, |_| 90.0),
        None => memory(true, |_, _| 0),
    }
}

/// Runs the tree with passing experiments, but for `changed`. Returns the gate and the experiments it asked for.
pub(crate) fn walk(has_provider: bool, changed: Option<(Experiment, &Artifact)>) -> (Gate, usize) {
    let provider =
        RealProvider { base_url: "http://127.0.0.1".into(), model: "m".into(), key_variable: "K".into(), sha256: None };
    let real_provider = has_provider.then_some(provider);
    let mut gate =
        Gate::new(GateConfig { timeouts_ms: Timeouts::new(None), settle_ms: 1, real_provider, variants: variants() });
    let mut evidence = Evidence::new();
    while let Some(wanted) = gate.evaluate(&evidence) {
        assert_eq!(gate.summary.decision.outcome, Outcome::Invalid, "an unfinished gate must not look decided");
        let given = changed.filter(|(experiment, _)| *experiment == wanted);
        evidence.insert(wanted, given.map_or_else(|| passing(wanted), |(_, result)| result.clone()).body);
    }
    (gate, evidence.len())
}
