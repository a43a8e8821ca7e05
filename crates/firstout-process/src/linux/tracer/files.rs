//! Which system calls concern files, and how.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use libc::{AT_SYMLINK_FOLLOW, AT_SYMLINK_NOFOLLOW, c_int, c_long};

use super::act::{Act, Use};
use super::call::Call;

/// It has this number on every architecture.
const FCHMODAT2: c_long = 452;

/// Where a call has a path: the index of its folder's descriptor, if any, and its own.
type PathArgument = (Option<usize>, usize);
const PLAIN: PathArgument = (None, 0);
const AT: PathArgument = (Some(0), 1);

pub(super) fn acts_of(call: &Call) -> io::Result<Vec<Act>> {
    let follows_unless = |index| !call.has_flag(index, AT_SYMLINK_NOFOLLOW);
    match call.number {
        libc::SYS_openat => opened(call, AT, call.int(2)),
        libc::SYS_openat2 => {
            // The flags are the low half of the first field.
            let flags = call.bytes(2, 4)?.try_into().map_or(0, c_int::from_le_bytes);
            opened(call, AT, flags)
        }
        libc::SYS_newfstatat => named(call, AT, follows_unless(3), Use::Examine),
        libc::SYS_statx => named(call, AT, follows_unless(2), Use::Examine),
        libc::SYS_faccessat => named(call, AT, true, Use::Probe),
        libc::SYS_faccessat2 => named(call, AT, follows_unless(3), Use::Probe),
        libc::SYS_readlinkat => named(call, AT, false, Use::Probe),
        libc::SYS_chdir | libc::SYS_statfs => named(call, PLAIN, true, Use::Probe),
        libc::SYS_inotify_add_watch => named(call, (None, 1), true, Use::Probe),
        libc::SYS_getxattr | libc::SYS_listxattr => named(call, PLAIN, true, Use::Examine),
        libc::SYS_lgetxattr | libc::SYS_llistxattr => named(call, PLAIN, false, Use::Examine),
        libc::SYS_execve => named(call, PLAIN, true, Use::Run),
        libc::SYS_execveat => named(call, AT, true, Use::Run),

        libc::SYS_read | libc::SYS_pread64 | libc::SYS_readv | libc::SYS_preadv | libc::SYS_preadv2 => {
            held(call, 0, Use::Read)
        }
        libc::SYS_mmap if !call.has_flag(3, libc::MAP_ANONYMOUS) => held(call, 4, Use::Map),
        libc::SYS_getdents64 => held(call, 0, Use::List),
        libc::SYS_sendfile => both(held(call, 1, Use::Read), held(call, 0, Use::Change)),
        libc::SYS_copy_file_range | libc::SYS_splice => both(held(call, 0, Use::Read), held(call, 2, Use::Change)),

        libc::SYS_write
        | libc::SYS_pwrite64
        | libc::SYS_writev
        | libc::SYS_pwritev
        | libc::SYS_pwritev2
        | libc::SYS_ftruncate
        | libc::SYS_fallocate
        | libc::SYS_fchmod
        | libc::SYS_fchown
        | libc::SYS_fsetxattr => held(call, 0, Use::Change),
        libc::SYS_truncate | libc::SYS_setxattr => named(call, PLAIN, true, Use::Change),
        libc::SYS_fchmodat | FCHMODAT2 => named(call, AT, true, Use::Change),
        libc::SYS_fchownat => named(call, AT, follows_unless(4), Use::Change),
        libc::SYS_utimensat if call.path(AT.0, AT.1)?.is_none() => held(call, 0, Use::Change),
        libc::SYS_utimensat => named(call, AT, follows_unless(3), Use::Change),

        libc::SYS_mkdirat | libc::SYS_mknodat => named(call, AT, false, Use::Create),
        libc::SYS_symlinkat => named(call, (Some(1), 2), false, Use::Create),
        libc::SYS_linkat => both(
            named(call, AT, call.has_flag(4, AT_SYMLINK_FOLLOW), Use::Change),
            named(call, (Some(2), 3), false, Use::Create),
        ),
        libc::SYS_renameat | libc::SYS_renameat2 => renamed(call, AT, (Some(2), 3)),
        libc::SYS_unlinkat => named(call, AT, false, Use::Delete),

        libc::SYS_mount | libc::SYS_move_mount | libc::SYS_pivot_root | libc::SYS_chroot | libc::SYS_setns => {
            Ok(vec![Act::ChangeView])
        }
        libc::SYS_request_key => Ok(vec![Act::ReadKeyring]),
        libc::SYS_keyctl if [libc::KEYCTL_SEARCH, libc::KEYCTL_READ].contains(&call.int(0).cast_unsigned()) => {
            Ok(vec![Act::ReadKeyring])
        }
        _ => older_acts_of(call),
    }
}

/// The calls that newer architectures leave to their `at` forms.
#[cfg(target_arch = "x86_64")]
fn older_acts_of(call: &Call) -> io::Result<Vec<Act>> {
    match call.number {
        libc::SYS_open => opened(call, PLAIN, call.int(1)),
        libc::SYS_creat => opened(call, PLAIN, libc::O_WRONLY | libc::O_CREAT | libc::O_TRUNC),
        libc::SYS_stat => named(call, PLAIN, true, Use::Examine),
        libc::SYS_lstat => named(call, PLAIN, false, Use::Examine),
        libc::SYS_access => named(call, PLAIN, true, Use::Probe),
        libc::SYS_readlink => named(call, PLAIN, false, Use::Probe),
        libc::SYS_getdents => held(call, 0, Use::List),
        libc::SYS_chmod | libc::SYS_chown | libc::SYS_utime | libc::SYS_utimes => named(call, PLAIN, true, Use::Change),
        libc::SYS_lchown => named(call, PLAIN, false, Use::Change),
        libc::SYS_mkdir | libc::SYS_mknod => named(call, PLAIN, false, Use::Create),
        libc::SYS_symlink => named(call, (None, 1), false, Use::Create),
        libc::SYS_link => both(named(call, PLAIN, false, Use::Change), named(call, (None, 1), false, Use::Create)),
        libc::SYS_rename => renamed(call, PLAIN, (None, 1)),
        libc::SYS_unlink | libc::SYS_rmdir => named(call, PLAIN, false, Use::Delete),
        _ => Ok(Vec::new()),
    }
}

#[cfg(not(target_arch = "x86_64"))]
#[expect(clippy::unnecessary_wraps, reason = "it has the type of its sibling")]
fn older_acts_of(_: &Call) -> io::Result<Vec<Act>> {
    Ok(Vec::new())
}

/// What the kernel has loaded into a process by itself, which no call shows, and then the start.
pub(super) fn loaded_by(process: u32) -> io::Result<Vec<Act>> {
    let read = |name: &str| fs::read(format!("/proc/{process}/{name}"));
    let maps = read("maps")?;
    let files = maps.split(|&byte| byte == b'\n').filter_map(|line| Some(&line[memchr::memchr(b'/', line)?..]));
    let mut acts: Vec<_> = files.filter_map(|file| on_open_file(OsStr::from_bytes(file).into(), Use::Map)).collect();

    let text = |bytes: &[u8]| OsString::from(OsStr::from_bytes(bytes));
    let variable = |entry: &[u8]| memchr::memchr(b'=', entry).map(|at| (text(&entry[..at]), text(&entry[at + 1..])));
    acts.push(Act::Start {
        arguments: read("cmdline")?.split(|&byte| byte == 0).map(text).collect(),
        environment: read("environ")?.split(|&byte| byte == 0).filter_map(variable).collect(),
    });
    Ok(acts)
}

fn named(call: &Call, (folder, index): PathArgument, follows: bool, usage: Use) -> io::Result<Vec<Act>> {
    let path = call.path(folder, index)?.filter(|path| path.is_absolute());
    Ok(path.map(|path| Act::Path { path, follows, usage }).into_iter().collect())
}

fn held(call: &Call, index: usize, usage: Use) -> io::Result<Vec<Act>> {
    Ok(on_open_file(call.descriptor(index)?, usage).into_iter().collect())
}

/// `None` for a pipe, a socket, or a file that no longer has a name.
fn on_open_file(path: PathBuf, usage: Use) -> Option<Act> {
    let has_name = path.is_absolute() && !path.as_os_str().as_bytes().ends_with(b" (deleted)");
    has_name.then_some(Act::Path { path, follows: false, usage })
}

fn opened(call: &Call, place: PathArgument, flags: c_int) -> io::Result<Vec<Act>> {
    let has = |flag| flags & flag != 0;
    let act = |usage| named(call, place, !has(libc::O_NOFOLLOW), usage);
    let write = Use::OpenToWrite { appends: has(libc::O_APPEND), empties: has(libc::O_TRUNC) };
    match flags & libc::O_ACCMODE {
        _ if has(libc::O_PATH | libc::O_DIRECTORY) => act(Use::Examine),
        libc::O_RDONLY if has(libc::O_CREAT) => both(act(Use::Read), act(write)),
        libc::O_RDONLY => act(Use::Read),
        // What it reads through that descriptor shows in a call of its own.
        _ => act(write),
    }
}

fn renamed(call: &Call, from: PathArgument, to: PathArgument) -> io::Result<Vec<Act>> {
    let paths = call.path(from.0, from.1)?.zip(call.path(to.0, to.1)?);
    Ok(paths.map(|(from, to)| Act::Rename { from, to }).into_iter().collect())
}

fn both(first: io::Result<Vec<Act>>, second: io::Result<Vec<Act>>) -> io::Result<Vec<Act>> {
    Ok(first?.into_iter().chain(second?).collect())
}
