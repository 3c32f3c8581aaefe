//! Finds the build directory that the user means.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};

pub const NINJA_MANIFEST: &str = "build.ninja";

pub fn find(start: &Path) -> Result<PathBuf> {
    match start.ancestors().find(|folder| folder.join(NINJA_MANIFEST).exists()) {
        Some(folder) => Ok(folder.to_owned()),
        None => bail!(
            "no {NINJA_MANIFEST} in {} or above it; run `cmake -G Ninja -B build`, then `rbuild -C build`",
            start.display()
        ),
    }
}
