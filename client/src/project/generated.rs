//! The build directory of a CMake or Meson source tree: the one that was built last, or a new one.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::SystemTime;

use anyhow::{Context, Result, bail, ensure};
use bstr::ByteSlice;
use rbuild_protocol::AsPath;

use super::{Choice, NINJA_MANIFEST};

const CMAKE_LIST: &str = "CMakeLists.txt";
const MESON_LIST: &str = "meson.build";
const PRESET_FILES: [&str; 2] = ["CMakePresets.json", "CMakeUserPresets.json"];
/// Holds the name of the preset that configured a directory.
const PRESET_MARK: &str = ".rbuild/preset";

pub struct Source {
    top: PathBuf,
    is_cmake: bool,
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

/// Generators need some Ninja, and rbuild's will do.
fn stand_in_for_ninja() -> Option<PathBuf> {
    let has_ninja = std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default())
        .any(|folder| folder.join("ninja").is_file());
    Some(std::env::current_exe().ok()?.with_file_name("rbuild-ninja")).filter(|_| !has_ninja)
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
            [".rbuild/journal", ".ninja_log", NINJA_MANIFEST]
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

    /// The one called `default`, or else the first.
    fn default_preset(&self) -> Option<String> {
        PRESET_FILES.iter().find(|name| self.is_cmake && self.top.join(name).exists())?;
        let listing =
            Command::new("cmake").arg("--list-presets").current_dir(&self.top).output().ok()?.stdout;
        let names: Vec<String> = listing
            .lines()
            .filter_map(|line| Some(line.split_str("\"").nth(1)?.to_str_lossy().into_owned()))
            .collect();
        names.iter().find(|name| *name == "default").or(names.first()).cloned()
    }

    /// Gives what the generator printed, which goes to standard error as it comes.
    fn generate(&self, program: &str, arguments: Vec<OsString>) -> Result<Vec<u8>> {
        use std::io::{BufRead, Write};
        let mut command = Command::new(program);
        command
            .args(arguments)
            .current_dir(&self.top)
            .env("CMAKE_GENERATOR", "Ninja")
            .stdout(std::process::Stdio::piped());
        if let Some(ninja) = stand_in_for_ninja() {
            command
                .args(self.is_cmake.then(|| {
                    [OsString::from("-DCMAKE_MAKE_PROGRAM="), ninja.clone().into()]
                        .into_iter()
                        .collect::<OsString>()
                }))
                .env("NINJA", ninja);
        }
        let (mut child, mut printed) = (
            command.spawn().with_context(|| format!("cannot run {program}, which this project needs"))?,
            Vec::new(),
        );
        for line in child.stdout.take().into_iter().flat_map(|out| std::io::BufReader::new(out).split(b'\n'))
        {
            let line = [line?, b"\n".to_vec()].concat();
            let _ = std::io::stderr().write_all(&line);
            printed.extend(line);
        }
        ensure!(
            child.wait()?.success(),
            Failed(format!("{program} could not configure {}", self.top.display()))
        );
        Ok(printed)
    }

    fn configure_preset(&self, preset: &str) -> Result<PathBuf> {
        eprintln!("[rbuild] configuring the preset {preset}");
        let printed = self.generate("cmake", vec!["--preset".into(), preset.into()])?;
        let directory = printed
            .lines()
            .rev()
            .find_map(|line| line.strip_prefix(b"-- Build files have been written to: "))
            .context("cmake did not say where it wrote")?
            .as_path();
        refuse_other_generator(directory)?;
        fs::create_dir_all(directory.join(".rbuild"))
            .and_then(|()| fs::write(directory.join(PRESET_MARK), preset))?;
        Ok(directory.to_owned())
    }

    fn configure_profile(&self, profile: &str) -> Result<PathBuf> {
        let profile = profile.to_lowercase();
        // One that this project failed to configure is as good as new.
        let is_free = |directory: &PathBuf| {
            let is_ninjas = cmake_setting(directory, "CMAKE_GENERATOR")
                .is_some_and(|generator| generator == "Ninja")
                || directory.join("meson-private").exists();
            fs::read_dir(directory).map_or(!directory.exists(), |mut entries| entries.next().is_none())
                || is_ninjas && !directory.join(NINJA_MANIFEST).exists()
        };
        let names = ["build".to_owned(), format!("build-{profile}"), format!("build-{profile}-ninja")];
        let directory =
            names.iter().skip(usize::from(profile != "debug")).map(|name| self.top.join(name)).find(is_free);
        let directory = directory
            .context("the usual names for a build directory are taken; configure one, and name it with -C")?;
        eprintln!("[rbuild] configuring {}", directory.display());
        let build_type = ["Debug", "Release", "RelWithDebInfo", "MinSizeRel"]
            .into_iter()
            .find(|known| known.eq_ignore_ascii_case(&profile));
        match self.is_cmake {
            true => {
                let build_type = build_type.with_context(|| format!("CMake has no build type `{profile}`; use debug, release, relwithdebinfo or minsizerel"))?;
                let settings = [
                    format!("-DCMAKE_BUILD_TYPE={build_type}"),
                    "-DCMAKE_EXPORT_COMPILE_COMMANDS=ON".into(),
                    "-S.".into(),
                    "-B".into(),
                ];
                self.generate(
                    "cmake",
                    settings.map(OsString::from).into_iter().chain([directory.clone().into()]).collect(),
                )?
            }
            false => self.generate(
                "meson",
                vec!["setup".into(), format!("--buildtype={profile}").into(), directory.clone().into()],
            )?,
        };
        Ok(directory)
    }
}

/// The call was right, and the project is at fault.
#[derive(Debug)]
pub struct Failed(String);

impl std::fmt::Display for Failed {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str(&self.0)
    }
}

impl std::error::Error for Failed {}
