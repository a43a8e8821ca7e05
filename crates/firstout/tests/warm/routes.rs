//! An agent with no preset and no `--watch` reads through random routes. One of them changes, and no answer is stale.

use std::fmt::Write;
use std::process::Command;

use proptest::prelude::*;
use testkit::wait_until;

use crate::client::Client;
use crate::scene::Scene;

/// Three lines of shell, each run in a folder of the route's own: what is there, how the agent reads it, and the change.
const ROUTES: [[&str; 3]; 20] = [
    ["echo one >f", "read -r v <f; echo $v", "echo two >f"],
    ["echo one >f", "cat $PWD/f", "touch -r f t; echo two >f; touch -r t f"],
    ["echo one >f", "setsid -w sh -c 'cat f'", "echo two >t; mv t f"],
    ["mkdir -p a/b; echo one >a/f", "cd a/b; cat ../f", "echo two >a/f"],
    ["echo one >f; ln -s f l1; ln -s $PWD/l1 l2", "cat l2", "echo two >f"],
    ["echo one >f; echo two >g; ln -s f l1; ln -s l1 l2", "cat l2", "ln -sf g l1"],
    ["mkdir a b; echo one >a/f; echo two >b/f; ln -s a l", "cat l/f", "ln -sfn b l"],
    ["mkdir -p a/b; echo one >a/f; ln -s a/b l", "cat l/../f", "echo two >a/f"],
    ["mkdir a b; echo one >a/f; ln a/f b/f", "cat a/f", "echo two >b/f"],
    ["mkdir a b; echo one >a/f; echo two >b/f", "cat a/f", "mv a old; mv b a"],
    ["ln -s one l", "readlink l", "ln -sf two l"],
    ["ln -s f l", "cat l", "echo two >f"],
    ["mkdir a; : >a/one", "ls a", ": >a/two"],
    ["mkdir -p a/b/c; echo one >a/b/c/f", "grep -r . a", "echo two >a/b/c/f"],
    [":", "test -e a/b/f && echo there", "mkdir -p a/b; : >a/b/f"],
    ["echo one >f", "stat -c %s f", "echo three >f"],
    ["echo one >f", "cat /proc/self/cwd/f", "echo two >f"],
    ["mkdir a b; cp /bin/true b/p", "PATH=a:b p && echo b", "cp /bin/false a/p"],
    // The kernel maps a program, and looks up a script's interpreter, with no call of the agent's.
    ["cp /bin/true p", "./p && echo true", "cp /bin/false t; mv t p"],
    ["ln -s /bin/true i; echo \"#!$PWD/i\" >s; chmod +x s", "./s && echo true", "ln -sf /bin/false i"],
];

fn run_in(scene: &Scene, route: usize, line: &str) {
    let folder = scene.path(&format!("work/project/{route}"));
    std::fs::create_dir_all(&folder).unwrap();
    assert!(scene.command("sh").args(["-ec", line]).current_dir(folder).status().unwrap().success(), "{line}");
}

fn answer(command: &mut Command) -> String {
    let mut client = Client::start(command);
    let answer = client.initialize().to_string();
    client.finish();
    answer
}

fn check(routes: &[usize], changed: usize) {
    let scene = Scene::new();
    let mut script = "#!/bin/sh\n".to_owned();
    for &route in routes {
        run_in(&scene, route, ROUTES[route][0]);
        writeln!(script, "seen=\"$seen $(cd {route}; {})\"", ROUTES[route][1]).unwrap();
    }
    script += r#": >~/started-$$; read -r line && echo '{"id":"initialize","result":"'$seen'"}'"#;
    scene.write_executable("bin/agent", &script);
    let launch = || {
        let answer = answer(&mut scene.warm(&[], &["agent"]));
        let spare = scene.spares().pop().unwrap_or_else(|| panic!("no spare: {}", scene.status()));
        wait_until("the spare to start", || scene.path(&format!("home/started-{spare}")).exists());
        answer
    };
    let before = launch();
    scene.write(&format!("work/project/{changed}/unrelated"), "");
    assert_eq!((launch(), scene.outcome()), (before.clone(), "hit".into()));

    run_in(&scene, changed, ROUTES[changed][2]);
    let after = answer(&mut scene.warm(&[], &["agent"]));
    assert_ne!(after, before, "{:?}", ROUTES[changed]);
    assert_eq!(after, answer(&mut scene.command("agent")));
}

#[test]
fn each_route_by_itself() {
    (0..ROUTES.len()).for_each(|route| check(&[route], route));
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 10,
        max_shrink_iters: 8,
        failure_persistence: None,
        rng_seed: prop::test_runner::RngSeed::Fixed(16),
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_routes_in_any_order(
        routes in prop::sample::subsequence((0..ROUTES.len()).collect::<Vec<_>>(), 2..10).prop_shuffle(),
        changed: prop::sample::Index,
    ) {
        check(&routes, *changed.get(&routes));
    }
}
