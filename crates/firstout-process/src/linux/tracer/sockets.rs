//! Tells the sockets between a tree's own processes from those that lead outside it.

use std::collections::HashSet;
use std::io;
use std::net::IpAddr;
use std::path::PathBuf;

use libc::c_int;

use super::act::{Act, Use};
use super::call::Call;

const NAME_SERVICE_PORT: u16 = 53;
const LONGEST_ADDRESS: u32 = 128;

/// A socket is known by the text of its descriptor's link, such as `socket:[7]`.
#[derive(Default)]
pub(super) struct Sockets {
    listening: HashSet<PathBuf>,
    own_abstract_names: HashSet<Vec<u8>>,
    leading_outside: HashSet<PathBuf>,
}

enum Address {
    Path(Vec<u8>),
    Abstract(Vec<u8>),
    Internet(IpAddr, u16),
    Other,
}

impl Sockets {
    /// `None` for a call that may concern a file.
    pub(super) fn acts_of(&mut self, call: &Call) -> io::Result<Option<Vec<Act>>> {
        let mut acts = Vec::new();
        match call.number {
            libc::SYS_listen => drop(self.listening.insert(call.descriptor(0)?)),
            libc::SYS_bind => match Address::of(call)? {
                Address::Path(name) => {
                    acts.push(Act::Path { path: call.absolute(None, name)?, follows: false, usage: Use::Create });
                }
                Address::Abstract(name) => drop(self.own_abstract_names.insert(name)),
                _ => {}
            },
            // A datagram socket needs no connection.
            libc::SYS_sendto | libc::SYS_sendmsg => {
                if let Address::Internet(_, port) = Address::sent_to(call)?
                    && port != NAME_SERVICE_PORT
                {
                    self.leading_outside.insert(call.descriptor(0)?);
                }
            }
            libc::SYS_connect => match Address::of(call)? {
                Address::Path(name) => acts.push(Act::Connect(call.absolute(None, name)?)),
                Address::Abstract(name) if self.own_abstract_names.contains(&name) => {}
                Address::Internet(host, port) if port == NAME_SERVICE_PORT || self.listens_at(host, port) => {}
                Address::Other => {}
                _ => drop(self.leading_outside.insert(call.descriptor(0)?)),
            },
            libc::SYS_read | libc::SYS_readv | libc::SYS_recvfrom | libc::SYS_recvmsg | libc::SYS_recvmmsg
                if !self.leading_outside.is_empty() && self.leading_outside.contains(&call.descriptor(0)?) =>
            {
                acts.push(Act::Receive);
            }
            _ => return Ok(None),
        }
        Ok(Some(acts))
    }

    fn listens_at(&self, host: IpAddr, port: u16) -> bool {
        let is_own = |socket: &procfs::net::TcpNetEntry| {
            socket.local_address.port() == port
                && self.listening.contains(&PathBuf::from(format!("socket:[{}]", socket.inode)))
        };
        let tables = [procfs::net::tcp, procfs::net::tcp6];
        (host.to_canonical().is_loopback() || host.is_unspecified())
            && !self.listening.is_empty()
            && tables.iter().any(|table| table().is_ok_and(|sockets| sockets.iter().any(is_own)))
    }
}

impl Address {
    fn of(call: &Call) -> io::Result<Self> {
        Ok(Self::parse(&call.bytes(1, call.int(2))?).unwrap_or(Self::Other))
    }

    fn sent_to(call: &Call) -> io::Result<Self> {
        // A `msghdr` starts with the address's place and length.
        let (place, length) = if call.number == libc::SYS_sendto {
            (call.word(4), call.int(5).cast_unsigned())
        } else {
            let header = call.bytes(1, 12)?;
            let place = header.first_chunk().map_or(0, |bytes| u64::from_ne_bytes(*bytes));
            (place, header.last_chunk().map_or(0, |bytes| u32::from_ne_bytes(*bytes)))
        };
        if place == 0 {
            return Ok(Self::Other);
        }
        Ok(Self::parse(&call.memory(place, length.min(LONGEST_ADDRESS).into())?).unwrap_or(Self::Other))
    }

    fn parse(bytes: &[u8]) -> Option<Self> {
        let (family, rest) = bytes.split_first_chunk()?;
        let port = || rest.first_chunk().copied().map(u16::from_be_bytes);
        Some(match c_int::from(u16::from_ne_bytes(*family)) {
            libc::AF_UNIX if *rest.first()? == 0 => Self::Abstract(rest.into()),
            libc::AF_UNIX => Self::Path(rest.split(|&byte| byte == 0).next()?.into()),
            libc::AF_INET => Self::Internet((*rest.get(2..)?.first_chunk::<4>()?).into(), port()?),
            libc::AF_INET6 => Self::Internet((*rest.get(6..)?.first_chunk::<16>()?).into(), port()?),
            _ => Self::Other,
        })
    }
}
