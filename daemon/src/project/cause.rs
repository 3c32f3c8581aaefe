//! Why an action is out of date. The code that decides returns this, and `rbuild why` prints it.

use super::Project;
use crate::graph::FileId;

#[derive(Clone, PartialEq, Eq, Debug)]
pub enum Cause {
    NeverBuilt,
    Failed,
    MissingOutput(FileId),
    AlteredOutput(FileId),
    Command,
    /// The command, one of its tools, or a variable.
    Recipe,
    Inputs(Vec<FileId>),
    /// An opaque command that precedes this one has run.
    Prerequisite(FileId),
    OlderThan(FileId),
    /// The files that it read are the same, but others would now be found.
    Lookup,
    EditedMeanwhile,
    Unknowable,
    /// It was made by a mechanism that is now off.
    Distrusted,
}

impl Project {
    pub fn list(&self, files: &[FileId]) -> String {
        const NAMED: usize = 3;
        let names: Vec<String> = files.iter().take(NAMED).map(|&file| self.show(file)).collect();
        match files.len().saturating_sub(NAMED) {
            0 => names.join(", "),
            more => format!("{} and {more} more", names.join(", ")),
        }
    }

    pub fn explain(&self, cause: &Cause) -> String {
        match cause {
            Cause::NeverBuilt => "it had not been built here".into(),
            Cause::Failed => "its last run failed or was interrupted".into(),
            Cause::MissingOutput(file) => format!("output {} doesn't exist", self.show(*file)),
            Cause::AlteredOutput(file) => {
                format!("output {} was changed by something else", self.show(*file))
            }
            Cause::Command => "its command line changed".into(),
            Cause::Recipe => "its command line, its toolchain or a variable that they read changed".into(),
            Cause::Inputs(files) => format!("{} changed", self.list(files)),
            Cause::Prerequisite(file) => format!("{} is dirty", self.show(*file)),
            Cause::OlderThan(file) => format!("it was older than {}", self.show(*file)),
            Cause::Lookup => {
                "a search for a header or library has another result: one was added, removed or moved".into()
            }
            Cause::EditedMeanwhile => "an input changed while it last ran".into(),
            Cause::Distrusted => {
                "it was made by a shortcut that is now turned off, or has been mended since".into()
            }
            Cause::Unknowable => {
                "it tests for a header whose name is put together by macros, so it always runs".into()
            }
        }
    }
}
