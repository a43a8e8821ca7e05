//! The search, against an invented agent that starts its servers together and runs its hooks in turn.

use super::*;
use crate::{
    CachePolicy, CleanupEvidence, CompileCache, Session, SessionTimestamps, Text, Timeouts, Transport, Variant,
};

type Parts = [(PartKind, f64)];

fn declared(parts: &Parts) -> Mine {
    let variant = Variant {
        name: "agent".into(),
        transport: Transport::Stdio,
        command: Vec::new(),
        env_names: Vec::new(),
        cli_path: String::new(),
        realpath: String::new(),
        sha256: String::new(),
        package_name: None,
        package_version: None,
        source_revision: None,
        compile_cache: CompileCache { policy: CachePolicy::AsInstalled, directory: None },
    };
    let part = |(index, &(kind, _)): (usize, &(PartKind, f64))| DeclaredPart {
        name: Text::harmless(index),
        kind,
        scope: "user".into(),
        files: None,
        can_be_left_out: true,
        start: None,
    };
    Mine::new(MineConfig {
        protocol: Protocol::new(0, Timeouts::new(None)),
        command: "profile".into(),
        argument: "agent".into(),
        variant,
        threads: 2,
        repeats: 5,
        network: NetworkKind::Host,
        protects_project: true,
        sees_tools: false,
        parts: parts.iter().enumerate().map(part).collect(),
    })
}

/// The finished search, and the seconds that it took.
fn search(parts: &Parts) -> (Mine, f64) {
    let (mut mine, mut now) = (declared(parts), 0.0);
    while let Some(launch) = mine.next_launch() {
        let is_there = |index| matches!(&launch, NextLaunch::Without(left_out) if !left_out.contains(&index));
        let there = || parts.iter().enumerate().filter(|(index, _)| is_there(*index)).map(|(_, part)| part);
        let servers = there().filter(|part| part.0 == PartKind::Server).map(|part| part.1).fold(0.0, f64::max);
        let thread =
            100.0 + servers + there().filter(|part| part.0 != PartKind::Server).map(|part| part.1).sum::<f64>();
        let session = |start: f64| Session {
            timestamps: SessionTimestamps {
                session_create_start: Some(start),
                session_ready: Some(start),
                prompt_start: Some(start),
                first_model_output: Some(start + thread),
                ..SessionTimestamps::default()
            },
            ..Session::default()
        };
        now += 1000.0 + 2.0 * thread;
        let sample = Sample {
            sessions: vec![session(1000.0), session(1000.0 + thread)],
            ended_at_ms: Some(now),
            cleanup: CleanupEvidence { completed: true, ..CleanupEvidence::default() },
            ..Sample::default()
        };
        mine.add(launch, sample);
    }
    mine.summarize();
    assert_eq!(mine.decision().outcome, Outcome::Measured);
    (mine, now / 1000.0)
}

fn ranked(mine: &Mine, count: usize) -> Vec<(&str, Option<f64>)> {
    mine.summary.setup.iter().take(count).map(|part| (part.name.whole(), part.cost_ms)).collect()
}

#[test]
fn a_part_costs_what_leaving_it_out_saves() {
    let (mine, seconds) = search(&[
        (PartKind::Server, 250.0),
        (PartKind::Server, 3000.0),
        (PartKind::Hook, 800.0),
        (PartKind::Instructions, 5.0),
        (PartKind::Repository, 20.0),
    ]);
    assert_eq!(ranked(&mine, 3), [("1", Some(2750.0)), ("2", Some(800.0)), ("0", Some(0.0))]);
    assert!(mine.summary.setup[3..].iter().all(|part| part.is_upper_bound && part.cost_ms == Some(25.0)));
    assert!(seconds <= 105.0, "{seconds}");
}

#[test]
fn a_slow_set_up_spends_no_slow_launch_on_its_files() {
    let servers = [5000.0, 2500.0, 500.0, 500.0].map(|ms| (PartKind::Server, ms));
    let (mine, seconds) =
        search(&[&servers[..], &[(PartKind::Instructions, 5.0), (PartKind::Repository, 20.0)]].concat());
    assert!(mine.runs_without(&[4, 5]).is_empty() && seconds <= 105.0, "{seconds}");
    assert_eq!(ranked(&mine, 1), [("0", Some(2500.0))]);
}

#[test]
fn two_slow_servers_among_many_are_found_though_each_hides_the_other() {
    let mut parts = [(PartKind::Server, 20.0); 30];
    (parts[3].1, parts[22].1) = (2000.0, 2000.0);
    let (mine, _) = search(&parts);
    let hidden = mine.summary.setup.iter().filter_map(|part| Some((part.name.whole(), part.alone?.new_thread_ms?)));
    assert_eq!(hidden.collect::<Vec<_>>(), [("3", 2000.0), ("22", 2000.0)]);
    assert!(mine.summary.setup.iter().all(|part| part.cost_ms == Some(0.0)));
}

#[test]
fn one_slow_hook_among_many_takes_fewer_launches_than_there_are_parts() {
    let mut parts = [(PartKind::Hook, 1.0); 40];
    parts[17].1 = 9000.0;
    let (mine, _) = search(&parts);
    assert_eq!(ranked(&mine, 1), [("17", Some(9000.0))]);
    assert!(mine.processes().len() < 20, "{}", mine.processes().len());
}

#[test]
fn a_set_up_without_parts_is_only_repeated() {
    let (mine, _) = search(&[]);
    assert_eq!((mine.runs_without(&[]).len(), mine.empty_home_runs.len(), mine.trials.len()), (5, 5, 1));
}
