//! Keeps two daemons from building in one directory at once. The lock is on the directory itself, so
//! there is no file to go stale.

use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};

use rbuild_protocol::Level;

use crate::run::{Client, ClientId};

pub struct DirectoryLock {
    directory: PathBuf,
    held: Option<File>,
    told: Option<ClientId>,
}

impl DirectoryLock {
    pub fn new(directory: &Path) -> Self {
        Self { directory: directory.to_owned(), held: None, told: None }
    }

    /// True as well where the file system has no locks.
    pub fn try_acquire(&mut self) -> bool {
        if self.held.is_none()
            && let Ok(directory) = File::open(&self.directory)
        {
            if let Err(TryLockError::WouldBlock) = directory.try_lock() {
                return false;
            }
            self.held = Some(directory);
        }
        true
    }

    pub fn acquire(&mut self, client: &Client, will_wait: bool) -> bool {
        let is_held = self.try_acquire();
        if !is_held && will_wait && self.told.replace(client.id) != Some(client.id) {
            client.note(Level::Info, format!("waiting for another build in {}", self.directory.display()));
        }
        is_held
    }

    pub fn release(&mut self) {
        self.held.take().inspect(|directory| drop(directory.unlock()));
    }
}
