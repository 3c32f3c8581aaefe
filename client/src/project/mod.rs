//! Finds the project that the user means, and its build directory.

mod configure;
mod generated;
pub mod init;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use bstr::BString;
use rbuild_protocol::path_bytes;

pub use configure::Failed;
pub use generated::cmake_setting;

pub const NINJA_MANIFEST: &str = "build.ninja";
pub const TOML_MANIFEST: &str = "rbuild.toml";

pub struct Project {
    pub directory: PathBuf,
    pub manifest: BString,
    /// Set for an `rbuild.toml`.
    pub profile: Option<String>,
}

#[derive(Clone, Copy, Default)]
pub struct Choice<'a> {
    pub profile: Option<&'a str>,
    pub preset: Option<&'a str>,
    /// Whether a CMake or Meson project with no build directory gets one.
    pub may_configure: bool,
}

impl Project {
    pub fn of_ninja(directory: PathBuf, manifest: BString) -> Self {
        Self { directory, manifest, profile: None }
    }

    /// The compiles that `rbuild cc` is called for in a directory.
    pub fn of_calls(directory: PathBuf) -> Self {
        Self::of_ninja(directory, BString::default())
    }

    pub fn find(start: &Path, choice: Choice) -> Result<Self> {
        for folder in start.ancestors() {
            if folder.join(NINJA_MANIFEST).exists() {
                ensure!(
                    choice.profile.or(choice.preset).is_none(),
                    "{} is already configured; use --profile or --preset from the source folder",
                    folder.display()
                );
                return Ok(Self::of_ninja(folder.to_owned(), NINJA_MANIFEST.into()));
            }
            if folder.join(TOML_MANIFEST).exists() {
                return Self::of_toml(folder, choice);
            }
            generated::refuse_other_generator(folder)?;
        }
        match generated::Source::around(start) {
            Some(source) => Ok(Self::of_ninja(source.build_directory(choice)?, NINJA_MANIFEST.into())),
            None => bail!(
                "there is no project in {} or above it; run `rbuild init` in a folder of sources, or name a directory from `cmake -G Ninja` with -C",
                start.display()
            ),
        }
    }

    /// Editors look in `build` by themselves, so a link there leads to the last profile's commands.
    pub fn offer_compile_commands(&self) {
        const DATABASE: &str = "compile_commands.json";
        let Some(profile) = &self.profile else { return };
        let (link, target) = (self.directory.with_file_name(DATABASE), Path::new(profile).join(DATABASE));
        if link.read_link().ok().as_ref() != Some(&target) && self.directory.join(DATABASE).exists() {
            let _ = std::fs::remove_file(&link);
            let _ = std::os::unix::fs::symlink(target, link);
        }
    }

    fn of_toml(top: &Path, choice: Choice) -> Result<Self> {
        ensure!(choice.preset.is_none(), "--preset is for CMake; {TOML_MANIFEST} has --profile");
        let profile = choice.profile.unwrap_or("debug");
        ensure!(
            !profile.is_empty() && !profile.contains('/') && !profile.starts_with('.'),
            "`{profile}` cannot be the name of a profile"
        );
        let directory = top.join("build").join(profile);
        std::fs::create_dir_all(&directory)
            .with_context(|| format!("cannot create {}", directory.display()))?;
        Ok(Self { directory, manifest: path_bytes(top.join(TOML_MANIFEST)), profile: Some(profile.into()) })
    }
}

impl Drop for Project {
    /// A mistyped profile leaves nothing behind. A folder with anything in it stays.
    fn drop(&mut self) {
        if self.profile.is_some() {
            let _ = std::fs::remove_dir(&self.directory);
        }
    }
}
