//! Where a daemon listens.

use std::fs::{self, DirBuilder};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

use crate::{path_bytes, system};

/// Set for every command of a build: the daemon's name, the jobs that enclose the command, and its socket.
pub const PARENT_VARIABLE: &str = "RBUILD_PARENT";

/// Leaves room in a socket address for `/rbuild/`, a name and an extension.
const LONGEST_RUNTIME_DIRECTORY: usize = 64;

/// One daemon for each user, cache directory, boot and view of files and processes.
pub fn daemon_name(cache: &Path) -> String {
    let mut hasher = blake3::Hasher::new();
    hasher.update(&system::user().to_le_bytes());
    hasher.update(&system::world());
    hasher.update(&path_bytes(cache));
    hasher.finalize().to_hex()[..20].to_owned()
}

/// A folder that only this user can enter, for sockets, locks and short-lived files.
pub fn runtime_directory() -> io::Result<PathBuf> {
    let user = system::user();
    let session = std::env::var_os("XDG_RUNTIME_DIR")
        .map(PathBuf::from)
        .filter(|path| path.is_absolute() && path.as_os_str().len() <= LONGEST_RUNTIME_DIRECTORY)
        .filter(|path| path.metadata().is_ok_and(|folder| folder.uid() == user));
    let directory = session.map_or_else(|| format!("/tmp/rbuild-{user}").into(), |path| path.join("rbuild"));
    let folder = fs::symlink_metadata(&directory).or_else(|_| {
        DirBuilder::new().recursive(true).mode(0o700).create(&directory)?;
        fs::symlink_metadata(&directory)
    })?;
    if !folder.is_dir() || folder.uid() != user || folder.mode() & 0o077 != 0 {
        let message = format!("{} is not a private folder of this user; remove it", directory.display());
        return Err(io::Error::new(io::ErrorKind::PermissionDenied, message));
    }
    Ok(directory)
}

pub fn shared_socket(name: &str) -> io::Result<PathBuf> {
    Ok(runtime_directory()?.join(name).with_extension("sock"))
}
