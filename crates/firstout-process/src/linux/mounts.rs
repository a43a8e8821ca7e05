//! Mounts that only one thread, and the processes that it starts, can see.

use std::ffi::{CStr, CString};
use std::fs::{self, File};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::check;

/// The calling thread's own view of the file system. It ends with that thread and its processes.
#[derive(Debug)]
pub struct PrivateMounts {
    /// A file system in memory, which takes the discarded writes.
    store: PathBuf,
    overlays: usize,
}

impl PrivateMounts {
    /// Without root, this needs the privilege that [`crate::Network::isolated_if_possible`] gains.
    pub fn are_allowed() -> bool {
        std::thread::spawn(|| leave_shared_mounts().is_ok()).join().unwrap_or(false)
    }

    /// `store` is an empty folder to mount on.
    pub fn enter(store: &Path) -> io::Result<Self> {
        leave_shared_mounts()?;
        mount(Path::new("tmpfs"), store, c"tmpfs", 0, "mode=700")?;
        Ok(Self { store: store.into(), overlays: 0 })
    }

    /// Writes below `folder` succeed and never reach it. Where the kernel cannot do that, they fail.
    pub fn discard_writes(&mut self, folder: &Path) -> io::Result<()> {
        // An overlay would hide whatever is mounted below.
        if !has_mount_below(folder)? && self.overlay(folder).is_ok() {
            return Ok(());
        }
        mount(folder, folder, c"", libc::MS_BIND | libc::MS_REC, "")?;
        make_read_only(folder)
    }

    /// Shows `replacement` at `path`. Both are files, or both are folders.
    pub fn cover(&self, path: &Path, replacement: &Path) -> io::Result<()> {
        mount(replacement, path, c"", libc::MS_BIND, "")
    }

    fn overlay(&mut self, folder: &Path) -> io::Result<()> {
        self.overlays += 1;
        let [upper, work] = ["upper", "work"].map(|name| self.store.join(format!("{name}{}", self.overlays)));
        fs::create_dir(&upper)?;
        fs::create_dir(&work)?;
        fs::set_permissions(&upper, folder.metadata()?.permissions())?;
        // The options cannot hold every path, such as one with a comma, so they name descriptors.
        let opened = [File::open(folder)?, File::open(upper)?, File::open(work)?];
        let [lower, upper, work] = opened.each_ref().map(|file| format!("/proc/thread-self/fd/{}", file.as_raw_fd()));
        let options = format!("lowerdir={lower},upperdir={upper},workdir={work},userxattr");
        mount(Path::new("overlay"), folder, c"overlay", 0, &options)
    }
}

fn leave_shared_mounts() -> io::Result<()> {
    // SAFETY: the flag unshares no descriptor table, so every owned descriptor stays valid.
    check(unsafe { libc::unshare(libc::CLONE_NEWNS) })?;
    // Without this, each new mount would appear on the host too.
    mount(Path::new("none"), Path::new("/"), c"", libc::MS_REC | libc::MS_SLAVE, "")
}

fn has_mount_below(folder: &Path) -> io::Result<bool> {
    let table = fs::read("/proc/thread-self/mountinfo")?;
    let below = format!("{}/", folder.display()).replace(' ', "\\040");
    let table = String::from_utf8_lossy(&table);
    Ok(table.lines().filter_map(|line| line.split(' ').nth(4)).any(|point| point.starts_with(&below)))
}

fn mount(source: &Path, target: &Path, kind: &CStr, flags: libc::c_ulong, options: &str) -> io::Result<()> {
    let (source, target, options) = (c_path(source)?, c_path(target)?, CString::new(options)?);
    // SAFETY: each pointer is to a string that ends in NUL and outlives the call.
    check(unsafe { libc::mount(source.as_ptr(), target.as_ptr(), kind.as_ptr(), flags, options.as_ptr().cast()) })
        .map(drop)
}

/// Unlike a remount, this reaches the mounts below, and keeps the flags that a user namespace has locked.
fn make_read_only(mount_point: &Path) -> io::Result<()> {
    let path = c_path(mount_point)?;
    let change = libc::mount_attr { attr_set: libc::MOUNT_ATTR_RDONLY, attr_clr: 0, propagation: 0, userns_fd: 0 };
    // SAFETY: the path and the structure, whose size is given, outlive the call.
    let result = unsafe {
        let size = size_of_val(&change);
        libc::syscall(
            libc::SYS_mount_setattr,
            libc::AT_FDCWD,
            path.as_ptr(),
            libc::AT_RECURSIVE,
            &raw const change,
            size,
        )
    };
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

fn c_path(path: &Path) -> io::Result<CString> {
    Ok(CString::new(path.as_os_str().as_bytes())?)
}
