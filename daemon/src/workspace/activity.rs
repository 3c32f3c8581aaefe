//! A request that takes time, and has jobs run for it.

use std::sync::Arc;

use rbuild_protocol::{Context, JobId};

use crate::project::Project;
use crate::run::{Build, Claims, Client, Verification};

pub enum Activity {
    Build(Box<Build>),
    Verify(Box<Verification>),
}

impl Activity {
    pub fn client(&self) -> &Client {
        match self {
            Self::Build(build) => &build.client,
            Self::Verify(verification) => &verification.client,
        }
    }

    pub fn context(&self) -> &Arc<Context> {
        match self {
            Self::Build(build) => &build.context,
            Self::Verify(verification) => &verification.context,
        }
    }

    pub fn is_ahead(&self) -> bool {
        self.build().is_some_and(|build| build.is_ahead)
    }

    pub fn build(&self) -> Option<&Build> {
        if let Self::Build(build) = self { Some(build) } else { None }
    }

    pub fn has_started(&self) -> bool {
        match self {
            Self::Build(build) => build.has_started(),
            Self::Verify(verification) => verification.has_started(),
        }
    }

    pub fn is_over(&self) -> bool {
        match self {
            Self::Build(build) => build.is_over(),
            Self::Verify(verification) => verification.client.is_finished(),
        }
    }

    pub fn start(&mut self, project: &mut Project, claims: &mut Claims) {
        match self {
            Self::Build(build) => build.start(project, claims),
            Self::Verify(verification) => verification.start(project),
        }
    }

    /// Says whether there is more to do at once.
    pub fn advance(&mut self, project: &mut Project, claims: &mut Claims) -> bool {
        match self {
            Self::Build(build) => build.advance(project, claims),
            Self::Verify(verification) => {
                verification.advance(project);
                false
            }
        }
    }

    pub fn job_started(&mut self, job: JobId, kill_target: i32) {
        match self {
            Self::Build(build) => build.job_started(job, kill_target),
            Self::Verify(verification) => verification.job_started(job, kill_target),
        }
    }

    pub fn interrupt(&mut self, project: &mut Project, claims: &mut Claims) {
        match self {
            Self::Build(build) => build.interrupt(project, claims),
            Self::Verify(verification) => verification.interrupt(),
        }
    }
}
