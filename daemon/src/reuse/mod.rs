//! The shortcuts by which a compile is left out or made faster. Each is a rule over text and flags that a
//! worker can apply, and none knows of builds. `docs/skipping.md` and `docs/speed.md` say why each is right.

pub mod flags;
pub mod offering;
pub mod paths;
pub mod positions;
pub mod preamble;
pub mod tokens;
pub mod unused;

use std::fmt;

use bstr::BString;

/// Results that rest on a skip carry this number. Raise it when a fault in those rules is mended.
pub const SKIP_RULES: u32 = 3;
/// The same, for results that rest on a preamble.
pub const PREAMBLE_RULES: u8 = 2;
/// The same, for how Clang's objects of C++ pass between checkouts. It is in their keys.
pub const PATH_RULES: u64 = 3;

#[derive(PartialEq, Debug)]
pub enum NotSkipped {
    Disabled,
    Flag(BString),
    OldCompiler,
    NotPlainSource,
    Warned,
    SystemHeader,
    NoEarlierText,
    TooLarge,
    OtherChange,
    /// It would have to be its own canary.
    OwnTokens,
    OwnChecksum,
    Checksums,
}

impl fmt::Display for NotSkipped {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(match self {
            Self::Disabled => "RBUILD_DISABLE has `skip`",
            Self::Flag(flag) => return write!(formatter, "under {flag}, unused code or comments can matter"),
            Self::OldCompiler => {
                return write!(formatter, "the compiler is older than version {}", flags::OLDEST_COMPILER);
            }
            Self::NotPlainSource => {
                "it has assembly, a precompiled header or inputs that are not source text"
            }
            Self::Warned => "it printed a warning, whose lines could go stale",
            Self::SystemHeader => "a system header changed",
            Self::NoEarlierText => "the earlier text is not in the cache",
            Self::TooLarge => "an edited file is over 4 MiB",
            Self::OtherChange => "more changed than the text of its files",
            Self::OwnChecksum => "Clang's debug information has a checksum of its source",
            Self::Checksums => "Clang's DWARF 5 has a checksum of each file that it describes",
            Self::OwnTokens => "the tokens of its own source changed",
        })
    }
}
