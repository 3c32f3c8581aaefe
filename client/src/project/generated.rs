//! The build directory of a CMake or Meson source tree: the one that was built last, or a new one.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Result, bail, ensure};
use bstr::ByteSlice;

use super::{Choice, NINJA_MANIFEST};

pub const CMAKE_LIST: &str = "CMakeLists.txt";
pub const MESON_LIST: &str = "meson.build";
const NINJA_LOG: &str = ".ninja_log";
pub const PRESET_FILES: [&str; 2] = ["CMakePresets.json", "CMakeUserPresets.json"];
/// Holds the name of the preset that configured a directory.
pub const PRESET_MARK: &str = ".rbuild/preset";

pub struct Source {
    pub top: PathBuf,
    pub is_cmake: bool,
}

pub fn cmake_setting(directory: &Path, name: &str) -> Option<String> {
    let cache = fs::read(directory.join("CMakeCache.txt")).ok()?;
    let line = cache.lines().find_map(|line| line.strip_prefix(name.as_bytes())?.strip_prefix(b":"))?;
    Some(line.split_once_str("=")?.1.to_str_lossy().into_owned())
}

fn meson_information(directory: &Path, name: &str) -> Option<serde_json::Value> {
    serde_json::from_slice(&fs::read(directory.join("meson-info").join(name)).ok()?).ok()
}

pub fn refuse_other_generator(folder: &Path) -> Result<()> {
    match cmake_setting(folder, "CMAKE_GENERATOR").filter(|generator| !generator.starts_with("Ninja")) {
        Some(generator) => bail!(
            "{} was configured for {generator}, and rbuild needs Ninja; run `cmake -G Ninja` with a new directory",
            folder.display()
        ),
        None => Ok(()),
    }
}

fn modified(path: PathBuf) -> Option<SystemTime> {
    path.metadata().and_then(|file| file.modified()).ok()
}

impl Source {
    /// The outermost project around `start`, within its repository.
    pub fn around(start: &Path) -> Option<Self> {
        let declares_project = |list: PathBuf| {
            fs::read(list).is_ok_and(|text| {
                text.to_ascii_lowercase().lines().any(|line| {
                    line.trim_ascii().trim_start_with(|letter| letter == '\u{feff}').starts_with(b"project")
                })
            })
        };
        let mut found = None;
        for folder in start.ancestors() {
            let is_cmake = declares_project(folder.join(CMAKE_LIST))
                || found.is_none() && folder.join(CMAKE_LIST).exists() && !folder.join(MESON_LIST).exists();
            if is_cmake || declares_project(folder.join(MESON_LIST)) {
                found = Some(Self { top: folder.to_owned(), is_cmake });
            } else if found.is_some()
                && !folder.join(MESON_LIST).exists()
                && !folder.join(CMAKE_LIST).exists()
                && !folder.with_file_name(CMAKE_LIST).exists()
                && !folder.with_file_name(MESON_LIST).exists()
            {
                break;
            }
            if folder.join(".git").exists() {
                break;
            }
        }
        found
    }

    fn owns(&self, directory: &Path) -> bool {
        let meson = || {
            Some(
                meson_information(directory, "meson-info.json")?["directories"]["source"]
                    .as_str()?
                    .to_owned(),
            )
        };
        let source = cmake_setting(directory, "CMAKE_HOME_DIRECTORY").or_else(meson);
        source.is_some_and(|source| fs::canonicalize(source).is_ok_and(|source| source == self.top))
    }

    /// Beside the project, and inside it down to `out/build/NAME`. The most recently built comes last.
    fn known_directories(&self) -> Vec<PathBuf> {
        let children = |folder: &Path| {
            fs::read_dir(folder)
                .into_iter()
                .flatten()
                .flatten()
                .filter(|entry| entry.file_type().is_ok_and(|kind| !kind.is_file()))
                .map(|entry| entry.path())
        };
        let holds_builds = |folder: &PathBuf| {
            folder
                .file_name()
                .is_some_and(|name| name == "out" || name.as_encoded_bytes().contains_str("build"))
        };
        let beside = self.top.parent().into_iter().flat_map(children).filter(holds_builds);
        let (mut level, mut all): (Vec<PathBuf>, Vec<PathBuf>) =
            (children(&self.top).chain(beside).collect(), Vec::new());
        for _ in 0..3 {
            let (found, others): (Vec<PathBuf>, Vec<PathBuf>) =
                level.into_iter().partition(|folder| folder.join(NINJA_MANIFEST).exists());
            all.extend(found.into_iter().filter(|directory| self.owns(directory)));
            level = others
                .iter()
                .filter(|folder| holds_builds(folder))
                .flat_map(|folder| children(folder))
                .collect();
        }
        all.sort_by_cached_key(|directory| {
            [".rbuild/journal", NINJA_LOG, NINJA_MANIFEST]
                .into_iter()
                .filter_map(|name| modified(directory.join(name)))
                .max()
        });
        all
    }

    fn fits(&self, directory: &Path, choice: Choice) -> bool {
        let meson = || {
            let options = meson_information(directory, "intro-buildoptions.json")?;
            Some(
                options.as_array()?.iter().find(|option| option["name"] == "buildtype")?["value"]
                    .as_str()?
                    .to_owned(),
            )
        };
        let has_type = |profile: &str| {
            cmake_setting(directory, "CMAKE_BUILD_TYPE")
                .or_else(meson)
                .is_some_and(|known| known.eq_ignore_ascii_case(profile))
        };
        choice.profile.is_none_or(has_type)
            && choice.preset.is_none_or(|preset| {
                fs::read(directory.join(PRESET_MARK)).is_ok_and(|known| known == preset.as_bytes())
            })
    }

    pub fn build_directory(&self, choice: Choice) -> Result<PathBuf> {
        ensure!(self.is_cmake || choice.preset.is_none(), "--preset is for CMake; Meson has --profile");
        if let Some(directory) =
            self.known_directories().into_iter().rfind(|directory| self.fits(directory, choice))
        {
            eprintln!("[rbuild] using {}", directory.display());
            if choice.may_configure && choice.profile.or(choice.preset).is_some() {
                // It becomes the one that was built last, even if there is nothing to do.
                let _ = fs::File::open(directory.join(NINJA_LOG))
                    .and_then(|log| log.set_modified(SystemTime::now()));
            }
            let marked = modified(directory.join(PRESET_MARK));
            let is_outdated = choice.may_configure
                && marked.is_some()
                && PRESET_FILES.iter().any(|name| modified(self.top.join(name)) > marked);
            return if is_outdated {
                self.configure_preset(&fs::read_to_string(directory.join(PRESET_MARK))?)
            } else {
                Ok(directory)
            };
        }
        ensure!(
            choice.may_configure,
            "{} has no build directory yet; run `rbuild` first",
            self.top.display()
        );
        match choice
            .preset
            .map(str::to_owned)
            .or_else(|| self.default_preset().filter(|_| choice.profile.is_none()))
        {
            Some(preset) => self.configure_preset(&preset),
            None => self.configure_profile(choice.profile.unwrap_or("debug")),
        }
    }
}
