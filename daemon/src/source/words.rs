//! Sets of words that are written as one string.

use std::sync::OnceLock;

use rustc_hash::FxHashSet;

/// It is built when it is first used.
pub struct Words(&'static str, OnceLock<FxHashSet<&'static [u8]>>);

impl Words {
    pub const fn new(words: &'static str) -> Self {
        Self(words, OnceLock::new())
    }

    pub fn contains(&self, word: &[u8]) -> bool {
        self.1.get_or_init(|| self.0.split_ascii_whitespace().map(str::as_bytes).collect()).contains(word)
    }
}

/// Whether the warning, named without its `-W`, is about comments, blank space, or what is declared and
/// not used.
pub fn sees_unused_text(warning: &[u8]) -> bool {
    static WARNINGS: Words = Words::new(
        "everything documentation documentation-pedantic documentation-unknown-command documentation-html \
         documentation-deprecated-sync implicit-fallthrough=1 unused-macros system-headers traditional c90-c99-compat \
         c++-compat newline-eof c++98-compat-pedantic trailing-whitespace leading-whitespace unused-member-function \
         unused-template undefined-internal-type invalid-utf8 max-tokens",
    );
    let warning = warning.strip_prefix(b"error=").unwrap_or(warning);
    WARNINGS.contains(warning)
        || WARNINGS.contains(warning.split(|&byte| byte == b'=').next().unwrap_or(warning))
}
