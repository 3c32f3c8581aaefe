//! Units that are in memory, for the unit tests of what reads them.

use std::sync::Arc;

use super::{Files, Options, Preprocessor, Result, Source, Storage, Unit};
use crate::source::dialect::Dialect;

/// Has one header, `h.h`.
pub struct OneHeader(pub Arc<Source>);

impl Files for OneHeader {
    fn open(&self, path: &[u8]) -> Option<Arc<Source>> {
        path.ends_with(b"h.h").then(|| self.0.clone())
    }

    fn real_path(&self, _: &[u8]) -> Option<Arc<[u8]>> {
        None
    }
}

/// `macros` are the predefined ones. Whatever the compiler would be asked, it has not.
pub fn with_header<T>(
    macros: &str,
    header: &str,
    source: &str,
    mut read: impl FnMut(&mut Preprocessor) -> Result<T>,
) -> Result<T> {
    let (dialect, files) =
        (Dialect::new(macros.as_bytes(), Default::default()), OneHeader(Source::of_text(header.as_bytes())));
    let options = Options {
        search: Arc::default(),
        command_line: Source::of_text(b""),
        file_maps: Vec::new(),
        shortens_system_headers: false,
    };
    loop {
        let unit = Unit {
            dialect: &dialect,
            options: &options,
            files: &files,
            path: b"a.c",
            source: Source::of_text(source.as_bytes()),
        };
        let storage = Storage::default();
        let mut preprocessor = Preprocessor::new(unit, &storage)?;
        let result = read(&mut preprocessor);
        if preprocessor.findings.questions.is_empty() {
            return result;
        }
        dialect
            .answers
            .write()
            .extend(preprocessor.findings.questions.into_iter().map(|question| (question, 0)));
    }
}

pub fn with_text<T>(
    macros: &str,
    source: &str,
    read: impl FnMut(&mut Preprocessor) -> Result<T>,
) -> Result<T> {
    with_header(macros, "", source, read)
}
