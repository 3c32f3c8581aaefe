//! One tool, with its own copy of a project and its own cache.

use std::fs;
use std::path::PathBuf;
use std::process::Command;
use std::time::Instant;

use clap::ValueEnum;
use rbuild_tests::Sandbox;
use rbuild_tests::programs::{check, own, recent, repository};

use crate::Options;

#[derive(Clone, Copy, PartialEq, Debug, ValueEnum)]
pub enum Tool {
    Ninja,
    Ccache,
    #[value(skip)]
    Rbuild,
}

/// How rbuild is called.
#[derive(Clone, Copy, PartialEq, Debug, ValueEnum)]
pub enum Way {
    /// `rbuild`, with its daemon running
    Rbuild,
    /// `rbuild-ninja`, with its daemon running
    RbuildNinja,
    /// `rbuild --no-daemon`
    NoDaemon,
    /// `rbuild`, after `rbuild stop`
    ColdDaemon,
    /// `rbuild cc` under Ninja
    Cc,
}

pub struct Contender {
    pub tool: Tool,
    pub way: Way,
    pub sandbox: Sandbox,
    pub targets: Vec<String>,
}

impl Options {
    pub fn configuration(&self) -> String {
        let parts = [
            if self.clang { "Clang" } else { "GCC" },
            &self.build_type,
            &self.flags,
            if self.equivalent { "equivalent" } else { "" },
        ];
        parts.iter().filter(|part| !part.is_empty()).copied().collect::<Vec<_>>().join(" ")
    }

    /// The peers, and rbuild last. Their paths are equally long.
    pub fn contenders(&self, name: &str) -> Vec<Contender> {
        let work = self.work.clone().unwrap_or_else(|| repository().join("target/bench"));
        let folder = work.join(
            format!("{name} {}", self.configuration()).replace(|letter: char| !letter.is_alphanumeric(), "-"),
        );
        let contender = |&tool: &Tool| {
            let number = tool as u8 + u8::from((tool, self.way) == (Tool::Rbuild, Way::Cc));
            let mut sandbox = Sandbox::at(&folder.join(number.to_string()));
            sandbox.set("RBUILD_DEBUG_INFO", if self.equivalent { "equivalent" } else { "exact" });
            Contender { tool, way: self.way, sandbox, targets: Vec::new() }
        };
        self.peers.iter().chain(&[Tool::Rbuild]).map(contender).collect()
    }
}

impl Contender {
    pub fn configure(&self, options: &Options, arguments: &[&str]) {
        let mut all = vec![format!("-DCMAKE_BUILD_TYPE={}", options.build_type)];
        for (language, gcc, clang) in [("C", "gcc", "clang"), ("CXX", "g++", "clang++")] {
            all.push(format!("-DCMAKE_{language}_COMPILER={}", if options.clang { clang } else { gcc }));
            all.push(format!("-DCMAKE_{language}_FLAGS={}", options.flags));
            let launcher = match (self.tool, self.way) {
                (Tool::Ccache, _) => recent("ccache").display().to_string(),
                (Tool::Rbuild, Way::Cc) => format!("{};cc", own("rbuild").display()),
                _ => continue,
            };
            all.push(format!("-DCMAKE_{language}_COMPILER_LAUNCHER={launcher}"));
        }
        self.sandbox
            .cmake(&all.iter().map(String::as_str).chain(arguments.iter().copied()).collect::<Vec<_>>());
    }

    pub fn is_configured(&self) -> bool {
        self.sandbox.path("build/build.ninja").exists()
    }

    pub fn program(&self) -> PathBuf {
        match (self.tool, self.way) {
            (Tool::Rbuild, Way::RbuildNinja) => own("rbuild-ninja"),
            (Tool::Ninja | Tool::Ccache, _) | (_, Way::Cc) => recent("ninja"),
            (Tool::Rbuild, _) => own("rbuild"),
        }
    }

    pub fn build_command(&self, targets: &[String]) -> Command {
        self.call(self.program(), targets)
    }

    pub fn rbuild_command(&self, arguments: &[String]) -> Command {
        self.call(own("rbuild"), arguments)
    }

    fn call(&self, program: PathBuf, arguments: &[String]) -> Command {
        let mut command = self.sandbox.command(program);
        command.args(["-C", "build"]);
        let wants_no_daemon = (self.tool, self.way) == (Tool::Rbuild, Way::NoDaemon);
        command.args(wants_no_daemon.then_some("--no-daemon")).args(arguments);
        command
    }

    /// Seconds.
    pub fn build(&self) -> f64 {
        time(&mut self.build_command(&self.targets))
    }

    /// Lets background work end, so that it is in nobody's time. A cold daemon is stopped here.
    pub fn rest(&self) {
        match (self.tool, self.way) {
            (Tool::Rbuild, Way::ColdDaemon) => _ = self.sandbox.rbuild(&["stop"]).exits(0),
            (Tool::Rbuild, _) => self.sandbox.wait_until_idle(),
            _ => {}
        }
    }

    pub fn clean(&self) {
        self.sandbox.ninja(&["-t", "clean"]).exits(0);
        self.sandbox.shell("rm -rf build/.rbuild build/.ninja_deps build/.ninja_log");
    }

    pub fn forget_everything(&self) {
        self.sandbox.rbuild(&["stop"]).exits(0);
        self.clean();
        self.sandbox.shell("rm -rf ../cache ../ccache && sync");
    }

    /// `field` is a line of the daemon's `status` in `/proc`.
    pub fn megabytes(&self, field: &str) -> u64 {
        let status = self.daemon_file("status").expect("the daemon is running");
        let kilobytes = status
            .lines()
            .find_map(|line| line.strip_prefix(field)?[1..].trim().strip_suffix(" kB")?.parse::<u64>().ok());
        kilobytes.unwrap() * 1024 / 1_000_000
    }

    pub fn daemon_file(&self, name: &str) -> Option<String> {
        let pid = (self.tool == Tool::Rbuild).then(|| self.sandbox.status()["pid"].as_u64())??;
        fs::read_to_string(format!("/proc/{pid}/{name}")).ok()
    }
}

pub fn time(command: &mut Command) -> f64 {
    let start = Instant::now();
    check(command);
    start.elapsed().as_secs_f64()
}
