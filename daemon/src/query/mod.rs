//! The salsa queries: from files, through headers and tools, to the key of each compile, archive and
//! link. A value that comes out the same stops a change from spreading.

mod database;
mod file;
mod headers;
mod include;
mod leading;
mod link;
mod object;
mod task;
mod tokens;
mod tool;
mod unit;

pub use database::{Database, Db, Interest, variables_that_matter};
use file::digest;
pub use headers::{complete_headers, found_headers, included};
pub use include::{search_path, tested_names, traits};
pub use leading::{files_digest, lead, short_lead};
pub use link::{LinkShape, link_input};
pub use object::{layouts, members};
pub use task::{Key, Shape, Task, TaskFields, key, key_with, known_inputs, recipe, recognise, shape};
pub use tokens::has_same_tokens;
pub use tool::{Identified, identify_early};
pub use unit::{Earlier, UnitShape, sensitivity};
