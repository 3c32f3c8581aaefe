//! The system calls that are particular to Linux.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::SocketAddr;
use std::path::Path;

use rustix::process::{Pid, PidfdFlags};

use crate::path_bytes;

pub fn user() -> u32 {
    rustix::process::geteuid().as_raw()
}

pub fn peer_is_this_user(socket: impl AsFd) -> bool {
    rustix::net::sockopt::socket_peercred(socket).is_ok_and(|peer| peer.uid.as_raw() == user())
}

/// Differs between boots, and between processes that see different files or process ids.
pub fn world() -> Vec<u8> {
    let mut world = std::fs::read("/proc/sys/kernel/random/boot_id").unwrap_or_default();
    for link in ["/proc/self/ns/mnt", "/proc/self/ns/pid"] {
        world.extend_from_slice(&path_bytes(std::fs::read_link(link).unwrap_or_default()));
    }
    if let Ok(root) = rustix::fs::stat("/") {
        world.extend_from_slice(&root.st_ino.to_le_bytes());
    }
    world
}

/// A name that starts with `@` has no file, so nothing is left of it when its daemon is killed.
pub fn socket_address(socket: &Path) -> io::Result<SocketAddr> {
    match path_bytes(socket).strip_prefix(b"@") {
        Some(name) => SocketAddr::from_abstract_name(name),
        None => SocketAddr::from_pathname(socket),
    }
}

/// A descriptor that becomes readable when the process ends.
pub fn exit_notice(process: Pid) -> io::Result<OwnedFd> {
    Ok(rustix::process::pidfd_open(process, PidfdFlags::empty())?)
}

pub fn peer_process(socket: impl AsFd) -> io::Result<Pid> {
    Ok(rustix::net::sockopt::socket_peercred(socket)?.pid)
}

/// Closes what a process inherited besides its standard streams.
///
/// # Safety
/// Nothing in this process may own a descriptor above 2 yet.
pub unsafe fn close_inherited_descriptors() {
    let listing = std::fs::read_dir("/proc/self/fd").into_iter().flatten().flatten();
    let open: Vec<i32> = listing.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
    for descriptor in open.into_iter().filter(|&descriptor| descriptor > 2) {
        // SAFETY: the caller promises that the descriptor has no owner.
        unsafe { libc::close(descriptor) };
    }
}

/// Whether every change to this file system is made by this kernel, and so gives an event.
pub fn reports_every_change(directory: &Path) -> bool {
    const EXT: u32 = 0xEF53;
    const XFS: u32 = 0x5846_5342;
    const BTRFS: u32 = 0x9123_683E;
    const TMPFS: u32 = 0x0102_1994;
    const OVERLAY: u32 = 0x794C_7630;
    const ZFS: u32 = 0x2FC1_2FC1;
    const F2FS: u32 = 0xF2F5_2010;
    const BCACHEFS: u32 = 0xCA45_1A4E;
    const SQUASHFS: u32 = 0x7371_7368;
    rustix::fs::statfs(directory).is_ok_and(|system| {
        matches!(system.f_type as u32, EXT | XFS | BTRFS | TMPFS | OVERLAY | ZFS | F2FS | BCACHEFS | SQUASHFS)
    })
}

/// Tells when something is mounted or unmounted, which changes files without an event for them.
pub struct Mounts(std::fs::File);

impl Mounts {
    pub fn watch() -> io::Result<Self> {
        std::fs::File::open("/proc/self/mounts").map(Self)
    }

    pub fn changed(&self) -> bool {
        use rustix::event::{PollFd, PollFlags, Timespec, poll};
        poll(&mut [PollFd::new(&self.0, PollFlags::PRI)], Some(&Timespec::default())) != Ok(0)
    }
}

/// Bytes that new processes can use without swapping, within this control group's limit.
pub fn available_memory() -> Option<u64> {
    let read = |path: &str| std::fs::read_to_string(path).ok();
    let machine = read("/proc/meminfo")?;
    let line = machine.lines().find_map(|line| line.strip_prefix("MemAvailable:"))?;
    let free = line.trim().trim_end_matches(" kB").parse::<u64>().ok()? * 1024;
    let group = read("/proc/self/cgroup").and_then(|groups| {
        let name = groups.lines().find_map(|line| line.strip_prefix("0::"))?;
        read(&format!("/sys/fs/cgroup{name}/memory.max"))?.trim().parse::<u64>().ok()
    });
    Some(group.map_or(free, |limit| limit.min(free)))
}

pub fn load_average() -> f64 {
    let mut load = 0.0;
    // SAFETY: the pointer is to one value, and one is asked for.
    unsafe { libc::getloadavg(&mut load, 1) };
    load
}

/// Goes on in a child that has a session of its own, while this process exits.
///
/// # Safety
/// The process must have one thread.
pub unsafe fn detach() -> io::Result<()> {
    // SAFETY: with one thread, the child of the fork inherits no lock that is held.
    if unsafe { libc::daemon(0, 1) } == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}

/// Whether a process has been started, directly or not, by one of rbuild's clients.
pub fn descends_from_client(process: u32) -> bool {
    let parent = |process: &u32| {
        let status = std::fs::read_to_string(format!("/proc/{process}/stat")).ok()?;
        status.rsplit_once(") ")?.1.split(' ').nth(1)?.parse::<u32>().ok()
    };
    let is_client =
        |program: std::path::PathBuf| program.ends_with("rbuild") || program.ends_with("rbuild-ninja");
    std::iter::successors(parent(&process), parent)
        .any(|ancestor| std::fs::read_link(format!("/proc/{ancestor}/exe")).is_ok_and(is_client))
}
