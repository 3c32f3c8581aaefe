//! The daemon's own analysis of a compile command, called in this process.

use std::path::Path;
use std::sync::{Arc, LazyLock};

use bstr::BString;
use rbuild_daemon::cc::command::{Recognised, recognise};
use rbuild_daemon::cc::compile::Compile;
use rbuild_daemon::cc::flags::selects_toolchain;
use rbuild_daemon::cc::toolchain::{Family, Purpose, Toolchain, candidates, is_executable};
use rbuild_daemon::files::Stamp;
use rbuild_daemon::services::{Compiler, Disk, Preprocessing, Services};
use rbuild_daemon::source::search::SearchPath;
use rbuild_protocol::{AsPath, Environment, path_bytes};
use tempfile::TempDir;

/// What a daemon's workspaces share, with a cache of its own.
pub struct Host {
    pub services: Arc<Services>,
    pub environment: Environment,
    _folder: TempDir,
}

/// A compile command in its directory.
pub struct Command {
    pub compile: Compile,
    pub toolchain: Arc<Toolchain>,
    compiler: Vec<u8>,
    directory: BString,
}

impl Default for Host {
    fn default() -> Self {
        static RUNTIME: LazyLock<tokio::runtime::Runtime> =
            LazyLock::new(|| tokio::runtime::Runtime::new().unwrap());
        let folder = TempDir::with_prefix("rbuild-test-").unwrap();
        let services = Services::new(
            &folder.path().join("cache"),
            folder.path().into(),
            false,
            RUNTIME.handle().clone(),
        );
        Self { services, environment: Environment::of_this_process(), _folder: folder }
    }
}

impl Host {
    /// None if it is no compile.
    pub fn command(&self, directory: &Path, script: &str) -> Option<Command> {
        let read = |path: &[u8]| std::fs::read(directory.join(path.as_path())).ok();
        let Recognised::Compile(compile) = recognise(script.as_bytes(), &read)? else { return None };
        let setup = &compile.setup;
        let compiler = candidates(&setup.program, &self.environment)
            .into_iter()
            .find(|path| is_executable(path.as_path()))?;
        let selecting = setup.arguments().filter(|argument| selects_toolchain(argument.flag));
        let flags: Vec<BString> =
            selecting.flat_map(|argument| argument.words()).map(BString::from).collect();
        let stamp = |path: &[u8]| Stamp::of(&directory.join(path.as_path()));
        let (request, directory) =
            ((&compiler[..], &flags[..], Purpose::Compile(setup.language)), path_bytes(directory));
        let toolchain = self.services.toolchain(request, &directory, &self.environment, stamp);
        Some(Command { compile, toolchain, compiler, directory })
    }

    /// `disk` must be new if a file has changed.
    pub fn preprocessing(&self, command: &Command, disk: Arc<Disk>) -> Preprocessing {
        let Command { compile, toolchain, compiler, directory } = command;
        let is_clang = toolchain.family == Some(Family::Clang);
        let compiler = Compiler {
            path: compiler,
            identity: toolchain.identity,
            is_clang,
            directory,
            environment: &self.environment,
        };
        let named = compile.setup.search_folders(&self.environment, &toolchain.folders);
        let search = SearchPath::new(named, is_clang, |folder| {
            directory.as_path().join(folder.as_path()).canonicalize().ok()
        });
        Preprocessing::new(self.services.clone(), &compiler, &compile.setup, Arc::new(search), disk)
    }
}
