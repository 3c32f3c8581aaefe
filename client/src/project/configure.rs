//! Makes a build directory for a CMake or Meson source tree.

use std::ffi::OsString;
use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use bstr::ByteSlice;
use rbuild_protocol::AsPath;

use super::NINJA_MANIFEST;
use super::generated::{PRESET_FILES, PRESET_MARK, Source, cmake_setting, refuse_other_generator};

/// The call was right, and the project is at fault.
#[derive(Debug)]
pub struct Failed(String);

impl std::fmt::Display for Failed {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str(&self.0)
    }
}

impl std::error::Error for Failed {}

/// Generators need some Ninja, and rbuild's will do.
fn stand_in_for_ninja() -> Option<PathBuf> {
    let has_ninja = std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default())
        .any(|folder| folder.join("ninja").is_file());
    Some(std::env::current_exe().ok()?.with_file_name("rbuild-ninja")).filter(|_| !has_ninja)
}

impl Source {
    /// The one called `default`, or else the first.
    pub(super) fn default_preset(&self) -> Option<String> {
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

    pub(super) fn configure_preset(&self, preset: &str) -> Result<PathBuf> {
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

    pub(super) fn configure_profile(&self, profile: &str) -> Result<PathBuf> {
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
