//! Plays a [`testkit::Script`], given as JSON in the first argument.
//!
//! It uses plain threads and none of the product's code, so that it starts at once and is an independent peer.

mod acp;
mod bridge;
mod call;
mod children;
mod daemon;
mod process;
mod provider;
mod steps;

use testkit::{Moment, Seen};

use crate::call::{Call, Peer};
use crate::process::PROCESS;

fn main() {
    if PROCESS.has_hook(&Moment::Sigterm) {
        let mut signals = signal_hook::iterator::Signals::new([signal_hook::consts::SIGTERM]).expect("a handler");
        std::thread::spawn(move || {
            for (_, nth) in signals.forever().zip(1..) {
                PROCESS.log(|| Seen::Sigterm);
                Call::new(Peer::Stdio(None)).play(&Moment::Sigterm, nth);
            }
        });
    }
    PROCESS.log_start();
    children::greet_parent();
    Call::new(Peer::Stdio(None)).play(&Moment::Start, 1);
    if PROCESS.script.daemon_child.is_some() {
        daemon::serve();
    } else {
        acp::serve();
        PROCESS.log(|| Seen::Eof);
        Call::new(Peer::Stdio(None)).play(&Moment::Eof, 1);
    }
}
