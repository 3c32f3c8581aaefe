//! Reads what a job has left.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bstr::BString;
use rbuild_protocol::{AsPath, JobId};
use rustc_hash::FxHashSet;

use crate::cc::binary;
use crate::cc::link::is_shared_library;
use crate::frontend::depfile;
use crate::graph::paths::join;
use crate::project::{Preamble, Produced};
use crate::services::{Services, is_system_file};

/// Where a job's results will be.
#[derive(Default)]
pub struct Harvest {
    pub outputs: Vec<PathBuf>,
    pub depfile: Option<PathBuf>,
    pub assembler_depfile: Option<PathBuf>,
    /// The build directory, for a link.
    pub linked_in: Option<PathBuf>,
    /// Holds the outputs of a compile that is done ahead of need.
    pub folder: Option<tempfile::TempDir>,
    pub preamble: Option<Arc<Preamble>>,
    /// Says whether the unit reads the same with the preamble.
    pub check: Option<std::thread::JoinHandle<Result<(), String>>>,
    /// For a unit with a preamble, whose depfile stays.
    pub earlier_depfile: Option<Vec<u8>>,
    /// Removed once they have been read.
    pub temporaries: Vec<PathBuf>,
}

impl Harvest {
    pub fn temporary(&mut self, services: &Services, job: JobId, extension: &str) -> PathBuf {
        let path = services.scratch.join(format!("{}.{extension}", job.0));
        self.temporaries.push(path.clone());
        path
    }

    /// Err if there is a depfile that cannot be understood.
    pub fn listed(&self) -> Result<Option<Vec<BString>>, String> {
        let Some((path, text)) = self.depfile.as_ref().and_then(|path| Some((path, fs::read(path).ok()?)))
        else {
            return Ok(None);
        };
        if self.linked_in.is_some() {
            return Ok(Some(depfile::parse_linker(&text)));
        }
        depfile::parse(&text)
            .map(|depfile| Some(depfile.inputs))
            .map_err(|error| format!("{}: {error}", path.display()))
    }

    /// A preamble changes what a depfile lists. The last one takes its place if the same files were read in
    /// the same order, and otherwise only a plain compile can write it.
    pub fn mend_depfile(&self, root: &[u8]) -> Option<()> {
        let (preamble, earlier) = self.preamble.as_ref().zip(self.earlier_depfile.as_ref())?;
        // Clang lists precompiled files by their absolute paths, and GCC lists few of them.
        let before_cut: FxHashSet<Vec<u8>> = preamble.listed.iter().map(|path| join(root, path)).collect();
        let mut listed = self.listed().ok()??;
        listed.retain(|path| !before_cut.contains(&join(root, path)) && !path.starts_with(&preamble.folder));
        let (source, after_cut) = listed.split_at_checked(1)?;
        ([source, &preamble.listed, after_cut].concat() == depfile::parse(earlier).ok()?.inputs)
            .then_some(())?;
        fs::write(self.depfile.as_ref()?, earlier).ok()
    }

    pub fn collect(&self, services: &Services) -> Produced {
        let assembled =
            self.assembler_depfile.iter().filter_map(|path| depfile::parse(&fs::read(path).ok()?).ok());
        let mut produced = Produced {
            outputs: self.outputs.iter().map(|path| services.contents.output(path).ok()).collect(),
            listed: self.listed().ok().flatten(),
            read_by_assembler: assembled.flat_map(|depfile| depfile.inputs).collect(),
            precompiled: self.preamble.iter().flat_map(|preamble| preamble.files.clone()).collect(),
            merged_with: Vec::new(),
        };
        if let Some((preamble, listed)) = self.preamble.as_ref().zip(produced.listed.as_mut()) {
            listed.retain(|path| !path.starts_with(&preamble.folder));
        }
        if let Some(root) = &self.linked_in {
            produced.merged_with =
                merged_with(root, &self.outputs[0], produced.listed.as_deref().unwrap_or_default());
        }
        produced
    }
}

impl Drop for Harvest {
    fn drop(&mut self) {
        self.temporaries.iter().for_each(|path| drop(fs::remove_file(path)));
    }
}

fn merged_with(root: &Path, program: &Path, listed: &[BString]) -> Vec<BString> {
    let mut libraries: Vec<BString> =
        listed.iter().filter(|path| is_shared_library(path) && !is_system_file(path)).cloned().collect();
    let program = if libraries.is_empty() { Vec::new() } else { fs::read(program).unwrap_or_default() };
    let merged = binary::merged_symbols(&program);
    let read = |path: &BString| fs::read(root.join(path.as_path())).unwrap_or_default();
    libraries.retain(|library| !merged.is_empty() && binary::defines_any(&read(library), &merged));
    libraries
}
