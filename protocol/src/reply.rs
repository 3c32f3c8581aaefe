//! What the daemon says. Every conversation ends with [`Reply::Done`].

use bstr::BString;
use serde::{Deserialize, Serialize};

use crate::{Job, JobId};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Reply {
    Run {
        id: JobId,
        job: Job,
    },
    Began {
        step: Step,
        progress: Progress,
    },
    /// Follows `Began` only if the step ran a job.
    Ended {
        step: Step,
        progress: Progress,
        outcome: Outcome,
        output: BString,
    },
    Note {
        level: Level,
        text: BString,
    },
    /// For standard output, as it is.
    Text(BString),
    /// What an output's command said when it last ran.
    Recalled {
        output: BString,
        text: BString,
    },
    Programs(Vec<Program>),
    /// The answer is what this command prints.
    Command(Vec<BString>),
    Status(Status),
    Done(Summary),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Step {
    pub id: u32,
    pub kind: StepKind,
    pub description: BString,
    /// Left empty unless the step failed, has no description, or the build is verbose.
    pub command: BString,
    pub outputs: Vec<BString>,
    pub console: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StepKind {
    Compile,
    Archive,
    Link,
    Command,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Outcome {
    Ran,
    Restored,
    Unaffected,
    Failed(i32),
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Progress {
    pub started: u32,
    pub finished: u32,
    pub total: u32,
    /// Recorded durations of the finished steps and of all of them, in milliseconds.
    pub work_done: u64,
    pub work_total: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Level {
    Info,
    Explain,
    /// More about the last error, which Ninja would not say.
    Hint,
    Warning,
    Error,
    Fatal,
    /// Why a build that had begun did not finish.
    Stopped,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Program {
    pub path: BString,
    pub is_library: bool,
    /// A `[test]` of `rbuild.toml`.
    pub is_test: bool,
    /// Changes with the program and with its shared libraries. It is true just after a build.
    pub behaviour: String,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Status {
    pub pid: Option<u32>,
    pub busy: bool,
    pub workspaces: Vec<BString>,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Summary {
    /// Ninja's exit status: that of the last command to fail, 1 for other errors, 130 if interrupted.
    pub code: i32,
    /// The request named something that does not exist.
    pub wrong_call: bool,
    /// The client is to run the compiler call itself, or has asked about calls where there were none.
    pub is_declined: bool,
    pub compiled: u32,
    pub unaffected: u32,
    pub restored: u32,
    pub archived: u32,
    pub linked: u32,
    pub ran: u32,
    pub remote: u32,
    pub failed: u32,
    /// Whether any step was needed for the targets, as opposed to the manifest.
    pub worked: bool,
    /// Counts the changes to sources that the daemon had seen when the build began.
    pub edits: u64,
}

impl Summary {
    pub const INTERRUPTED: i32 = 130;

    pub fn with_code(code: i32) -> Self {
        Self { code, ..Self::default() }
    }
}
