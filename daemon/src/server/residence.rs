//! A daemon's files in the runtime directory: its lock, its socket and its scratch folder.

use std::fs::{self, File, TryLockError};
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixListener;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use rbuild_protocol::{address, system};
use rustix::process::{Pid, test_kill_process};

pub struct Residence {
    socket: PathBuf,
    pub scratch: PathBuf,
    /// Only its holder may replace the socket.
    lock: Option<(File, PathBuf)>,
}

impl Residence {
    /// None if this cache already has a daemon.
    pub fn shared(cache: &Path) -> Result<Option<Self>> {
        let socket = address::shared_socket(&address::daemon_name(cache))?;
        let path = socket.with_extension("lock");
        let lock = loop {
            let lock = File::create(&path).with_context(|| format!("cannot create {}", path.display()))?;
            match lock.try_lock() {
                Err(TryLockError::WouldBlock) => return Ok(None),
                locked => locked?,
            }
            // A daemon that was leaving may have removed the file that was opened.
            if lock.metadata()?.nlink() > 0 {
                break lock;
            }
        };
        let _ = fs::remove_file(&socket);
        Self::settle(socket.clone(), socket.with_extension("d"), Some((lock, path))).map(Some)
    }

    pub fn private(socket: PathBuf) -> Result<Self> {
        let folder = address::runtime_directory().unwrap_or_else(|_| std::env::temp_dir());
        for entry in fs::read_dir(&folder).into_iter().flatten().flatten() {
            let owner = entry
                .file_name()
                .to_str()
                .and_then(|name| name.strip_prefix(&Self::private_prefix())?.parse().ok());
            if owner.and_then(Pid::from_raw).is_some_and(|owner| test_kill_process(owner).is_err()) {
                let _ = fs::remove_dir_all(entry.path());
            }
        }
        Self::settle(socket, folder.join(format!("{}{}", Self::private_prefix(), std::process::id())), None)
    }

    /// Process ids mean something only to those who share a view of them.
    fn private_prefix() -> String {
        format!("rbuild-{}-", address::daemon_name(Path::new("")))
    }

    fn settle(socket: PathBuf, scratch: PathBuf, lock: Option<(File, PathBuf)>) -> Result<Self> {
        let _ = fs::remove_dir_all(&scratch);
        fs::create_dir(&scratch).with_context(|| format!("cannot create {}", scratch.display()))?;
        Ok(Self { socket, scratch, lock })
    }

    pub fn is_shared(&self) -> bool {
        self.lock.is_some()
    }

    pub fn listen(&self) -> Result<UnixListener> {
        let listener = UnixListener::bind_addr(&system::socket_address(&self.socket)?);
        let listener = listener.with_context(|| format!("cannot listen at {}", self.socket.display()))?;
        listener.set_nonblocking(true)?;
        Ok(listener)
    }

    /// False once something has cleaned the runtime directory.
    pub fn is_reachable(&self) -> bool {
        self.socket.exists() && self.scratch.exists() && self.holds_lock()
    }

    fn holds_lock(&self) -> bool {
        self.lock.as_ref().is_some_and(|(lock, _)| lock.metadata().is_ok_and(|lock| lock.nlink() > 0))
    }
}

impl Drop for Residence {
    fn drop(&mut self) {
        if !self.is_shared() || self.holds_lock() {
            let _ = fs::remove_dir_all(&self.scratch);
        }
        if let Some((_, lock)) = self.lock.as_ref().filter(|_| self.holds_lock()) {
            let _ = fs::remove_file(&self.socket);
            let _ = fs::remove_file(lock);
        }
    }
}
