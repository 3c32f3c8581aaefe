//! How a compiler or linker that rbuild understands is started.

use bstr::BString;
use rbuild_protocol::{Context, Job};

use crate::query::Identified;

/// A compiler spends a tenth of its time on page faults unless its heap grows in large steps.
const ALLOCATOR_SETTINGS: &str = "glibc.malloc.hugetlb=1:glibc.malloc.top_pad=67108864";

pub fn tool_job(mut arguments: Vec<BString>, tool: &Identified, context: &Context) -> Job {
    if let Some(compiler) = tool.path.clone().filter(|_| tool.is_behind_cache) {
        arguments[0] = compiler;
    }
    let tunables = context
        .environment
        .get("GLIBC_TUNABLES")
        .is_none()
        .then(|| ("GLIBC_TUNABLES".into(), ALLOCATOR_SETTINGS.into()));
    Job { arguments, variables: tunables.into_iter().collect(), ..Job::default() }
}
