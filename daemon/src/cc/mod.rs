//! What rbuild knows of C and C++: command lines, toolchains and binaries. Knows nothing
//! of the graph's state or of the database.

pub mod archive;
pub mod archiver;
pub mod binary;
pub mod command;
pub mod compile;
pub mod demangle;
pub mod flags;
pub mod imprint;
pub mod language;
pub mod layouts;
pub mod link;
pub mod setup;
pub mod shell;
pub mod symbols;
pub mod toolchain;
