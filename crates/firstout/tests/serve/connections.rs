//! Who gets a connection when there are too many.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use testkit::{Script, wait_until};

use crate::client::Connection;
use crate::daemon::Daemon;
use crate::said;

#[test]
fn a_connection_over_the_limit_is_told_so() {
    let daemon = Daemon::with(&["--max-connections", "2"], &Script::new());
    let mut held = [(); 2].map(|()| Connection::open(&daemon.address));
    for connection in &mut held {
        connection.send("GET /health", &[], "").expect(200);
    }
    daemon.get("/capabilities").refused(503, "connection_limit_exceeded");
    held[1].send("POST /session", &[], "").expect(200);
    drop(held);
    wait_until("a free place", || daemon.get("/capabilities").status == 200);
}

#[test]
fn connections_without_the_token_make_way_for_its_holder() {
    let daemon = Daemon::with(&["--max-connections", "16"], &Script::new());
    let session = daemon.create();
    let mut stream = session.events();
    let host = format!("HTTP/1.1\r\nhost: {}\r\n", daemon.address);
    let openings = [
        String::new(),
        format!("GET /capabilities {host}"),
        format!("GET /capabilities {host}authorization: Bearer wrong\r\n\r\n"),
        format!("GET /health {host}\r\n"),
        format!("POST /session {host}content-length: 100\r\n\r\n{{"),
    ];
    for opening in openings {
        let open = |_| {
            let mut socket = TcpStream::connect(&daemon.address).unwrap();
            socket.write_all(opening.as_bytes()).unwrap();
            socket
        };
        let mut held: Vec<_> = (0..300).map(open).collect();
        session.prompt("hi");
        assert_eq!(said(&stream.until("turn_complete")), ["hi"], "after {opening:?}");

        // The daemon's own timeout for headers is longer than this.
        held[0].set_read_timeout(Some(Duration::from_secs(30))).unwrap();
        let end = held[0].read_to_end(&mut Vec::new()).map_err(|error| error.kind());
        assert_ne!(end, Err(std::io::ErrorKind::WouldBlock), "the oldest is still open after {opening:?}");
    }
}
