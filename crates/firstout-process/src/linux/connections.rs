//! Finds the process of a tree that has dialled out.

use std::collections::HashSet;

use procfs::net::TcpState;
use procfs::process::{FDTarget, Process};

use super::table::descendants;

/// A descendant of `root` that holds a TCP connection to a server outside the tree.
pub fn connected_below(root: u32) -> Option<u32> {
    let sockets_of = |pid: u32| {
        let open = Process::new(pid.cast_signed()).and_then(|process| process.fd()).into_iter().flatten().flatten();
        open.filter_map(move |fd| if let FDTarget::Socket(inode) = fd.target { Some((inode, pid)) } else { None })
    };
    let owners: Vec<_> = descendants(root).ok()?.iter().flat_map(|process| sockets_of(process.pid)).collect();
    let owner = |inode: u64| owners.iter().find(|(own, _)| *own == inode).map(|(_, pid)| *pid);
    let root = Process::new(root.cast_signed()).ok()?;
    let sockets: Vec<_> = [root.tcp(), root.tcp6()].into_iter().flatten().flatten().collect();
    let servers = sockets.iter().filter(|socket| socket.state == TcpState::Listen && owner(socket.inode).is_none());
    let ports: HashSet<_> = servers.map(|socket| socket.local_address.port()).collect();
    let clients = sockets.iter().filter(|socket| ports.contains(&socket.remote_address.port()));
    clients.filter_map(|socket| owner(socket.inode)).min()
}
