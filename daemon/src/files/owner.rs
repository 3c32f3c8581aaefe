//! Makes files in a build directory as the client would: with its umask. Under `sudo` they go to the
//! directory's owner, whose next build must be able to change them.

use std::fs::{self, File, OpenOptions, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown, fchown, lchown};
use std::path::Path;

use walkdir::WalkDir;

use super::Stamp;

#[derive(Clone, Copy)]
pub struct Owner {
    umask: u32,
    user_and_group: Option<(u32, u32)>,
}

impl Owner {
    pub const PRIVATE: Self = Self { umask: 0o077, user_and_group: None };

    pub fn of(directory: &Path, umask: u32) -> Self {
        let folder = directory
            .metadata()
            .ok()
            .filter(|folder| rbuild_protocol::system::user() == 0 && folder.uid() != 0);
        Self { umask, user_and_group: folder.map(|folder| (folder.uid(), folder.gid())) }
    }

    pub fn create_folders(&self, path: &Path) -> io::Result<()> {
        let missing: Vec<&Path> = path.ancestors().take_while(|folder| !folder.is_dir()).collect();
        for folder in missing.into_iter().rev() {
            match fs::create_dir(folder) {
                Err(_) if folder.is_dir() => continue,
                result => result?,
            }
            const INHERITS_GROUP: u32 = 0o2000;
            let inherited = folder.metadata()?.mode() & INHERITS_GROUP;
            let _ = fs::set_permissions(folder, Permissions::from_mode(0o777 & !self.umask | inherited));
            if let Some((user, group)) = self.user_and_group {
                let _ = chown(folder, Some(user), Some(group));
            }
        }
        Ok(())
    }

    /// Some file systems have no modes or owners, so those are set only where they can be.
    fn hand_over(&self, file: &File, executable: bool) {
        let _ = file
            .set_permissions(Permissions::from_mode(if executable { 0o777 } else { 0o666 } & !self.umask));
        if let Some((user, group)) = self.user_and_group {
            let _ = fchown(file, Some(user), Some(group));
        }
    }

    /// Gives the directory's owner what root's commands have made in it since `time`, but for `spared`.
    pub fn take_back(&self, directory: &Path, time: i64, spared: Option<&Path>) {
        const SETS_USER_OR_GROUP: u32 = 0o6000;
        let Some((user, group)) = self.user_and_group else { return };
        for entry in WalkDir::new(directory)
            .same_file_system(true)
            .into_iter()
            .filter_entry(|entry| Some(entry.path()) != spared)
            .flatten()
        {
            let is_plain = |file: &fs::Metadata| {
                file.is_dir() || file.nlink() == 1 && file.mode() & SETS_USER_OR_GROUP == 0
            };
            if entry
                .metadata()
                .is_ok_and(|file| file.uid() == 0 && is_plain(&file) && Stamp::from(&file).is_racy(time))
            {
                let _ = lchown(entry.path(), Some(user), Some(group));
            }
        }
    }

    /// A new file, as a compiler makes it: whoever has the old one open or linked keeps the old one.
    pub fn create(&self, path: &Path, executable: bool) -> io::Result<File> {
        let file = File::create_new(path).or_else(|error| {
            match error.kind() {
                io::ErrorKind::AlreadyExists => fs::remove_file(path)?,
                _ => self.create_folders(path.parent().ok_or(error)?)?,
            }
            File::create_new(path)
        })?;
        self.hand_over(&file, executable);
        Ok(file)
    }

    pub fn write(&self, path: &Path, bytes: &[u8]) -> io::Result<()> {
        self.create(path, false)?.write_all(bytes)
    }

    /// Replaces a file in one step.
    pub fn replace(&self, path: &Path, bytes: &[u8]) -> io::Result<()> {
        self.replace_through(&path.with_added_extension("new"), path, bytes)
    }

    pub fn replace_through(&self, draft: &Path, path: &Path, bytes: &[u8]) -> io::Result<()> {
        self.write(draft, bytes)
            .and_then(|()| fs::rename(draft, path))
            .inspect_err(|_| drop(fs::remove_file(draft)))
    }

    pub fn open_to_append(&self, path: &Path) -> io::Result<File> {
        let open = |create| OpenOptions::new().read(true).append(true).create(create).open(path);
        open(false).or_else(|_| {
            self.create_folders(path.parent().unwrap_or(path))?;
            open(true).inspect(|file| self.hand_over(file, false))
        })
    }
}
