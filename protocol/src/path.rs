//! Paths travel as bytes.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use bstr::BString;

pub trait AsPath {
    fn as_path(&self) -> &Path;
}

impl AsPath for [u8] {
    fn as_path(&self) -> &Path {
        Path::new(OsStr::from_bytes(self))
    }
}

pub fn path_bytes(path: impl AsRef<OsStr>) -> BString {
    path.as_ref().as_bytes().into()
}
