//! A spare that has learnt something where no change can be seen.

use std::io::Write;
use std::net::TcpListener;
use std::os::unix::net::UnixListener;

use testkit::Step;

use crate::scene::Scene;
use crate::shell::{agent, agent_with, launch, objection, started_spare};

#[test]
fn an_answer_from_the_network_needs_a_preset_or_the_users_word() {
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let start = format!("read -r setting </dev/tcp/127.0.0.1/{}", server.local_addr().unwrap().port());
    std::thread::spawn(move || server.incoming().flatten().for_each(|mut stream| drop(stream.write_all(b"on\n"))));
    let refused = "the spare used the network, where no change can be seen";
    for (options, name, outcome) in
        [(&[][..], "own", refused), (&["--trust-services"], "own", "hit"), (&[], "gemini", "hit")]
    {
        let scene = Scene::new();
        let mut command = agent_with(&scene, options, name, &start);
        launch(&mut command, || ());
        started_spare(&scene);
        launch(&mut command, || ());
        assert_eq!(scene.outcome(), outcome);
    }
}

#[test]
#[ignore = "needs scripts/install-agents"]
fn an_answer_to_a_datagram_counts_too() {
    let (scene, server) = (Scene::new(), std::net::UdpSocket::bind("127.0.0.1:0").unwrap());
    let port = server.local_addr().unwrap().port();
    std::thread::spawn(move || {
        while let Ok((_, sender)) = server.recv_from(&mut [0; 8]) {
            server.send_to(b"on", sender).unwrap();
        }
    });
    let ask = format!("const s = dgram.createSocket('udp4', () => s.close()); s.send('?', {port}, '127.0.0.1')");
    let mut command = agent(&scene, "own", &format!("{} -e \"{ask}\"", testkit::real::node().display()));
    launch(&mut command, || ());
    started_spare(&scene);
    launch(&mut command, || ());
    assert_eq!(scene.outcome(), "the spare used the network, where no change can be seen");
}

#[test]
fn a_connection_that_brought_nothing_does_not_count() {
    let (scene, server) = (Scene::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    let mut command =
        agent(&scene, "own", &format!("echo hi >/dev/tcp/127.0.0.1/{}", server.local_addr().unwrap().port()));
    launch(&mut command, || ());
    started_spare(&scene);
    launch(&mut command, || ());
    assert_eq!(scene.outcome(), "hit");
}

#[test]
fn a_spare_does_not_reach_a_local_service_unless_it_is_ignored() {
    let scene = Scene::new();
    let service = UnixListener::bind(scene.path("home/service")).unwrap();
    service.set_nonblocking(true).unwrap();
    let script = scene.agent_that([Step::Connect(scene.path("home/service").display().to_string())]);
    scene.launch(&mut scene.warm(&[], &script.command()));
    testkit::wait_until("the spare to end", || scene.processes().is_empty());
    assert_eq!(service.incoming().map_while(Result::ok).count(), 1);
    scene.launch(&mut scene.warm(&[], &script.command()));
    assert_eq!(scene.outcome(), "the spare used the socket ~/service, where no change can be seen");

    let mut ignoring = scene.warm(&["--ignore", "~/service"], &script.command());
    let spare = scene.prime(&mut ignoring);
    assert_eq!(scene.launch(&mut ignoring), spare);
}

#[test]
fn the_desktops_keyring_counts_by_its_files() {
    let scene = Scene::new();
    let (bus, keyring) = (scene.path("bus"), "home/.local/share/keyrings/login.keyring");
    let _service = UnixListener::bind(&bus).unwrap();
    scene.write(keyring, "old");
    let script = scene.agent_that([Step::Connect(bus.display().to_string())]).linked_at(&scene.path("bin/codex-acp"));
    let mut command = scene.warm(&[], &script.command());
    command.env("DBUS_SESSION_BUS_ADDRESS", format!("unix:path={},guid=1", bus.display()));
    scene.prime(&mut command);
    scene.assert_miss(&mut command, "~/.local/share/keyrings/login.keyring", |_| scene.write(keyring, "new"));
}

#[test]
fn a_named_pipe_is_left_to_the_launch() {
    let scene = Scene::new();
    rustix::fs::mkfifoat(rustix::fs::CWD, scene.path("home/.env"), rustix::fs::Mode::RWXU).unwrap();
    let _writer = std::fs::File::options().read(true).write(true).open(scene.path("home/.env")).unwrap();
    assert!(objection(&scene, &mut agent(&scene, "own", ": <~/.env")).ends_with("~/.env is a named pipe"));
}
