//! What a compiler and its flags let through from the text to the object and its diagnostics.

use bstr::ByteSlice;

use super::NotSkipped;
use crate::cc::setup::Setup;
use crate::cc::toolchain::{Family, Toolchain};
use crate::digest::KeyBuilder;
use crate::hash::{self, Hash};
use crate::source::words::Words;

/// Older ones number private symbols by all declarations, used or not, or cannot be asked for their built-ins.
pub const OLDEST_COMPILER: u32 = 10;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Sensitivity {
    pub is_clang: bool,
    /// GCC's AddressSanitizer counts too: it records no more than debug information does.
    pub has_debug_info: bool,
    /// GCC then follows the numbers of all declarations.
    pub tracks_variables: bool,
    /// Without optimisation, GCC from 13 can add an instruction to tell apart two statements on one line.
    pub sees_shared_lines: bool,
    pub checksums_files: bool,
    /// The depfile is an output.
    pub lists_files: bool,
    /// No construct of its standard records its own text.
    pub has_known_standard: bool,
    /// Of the compiler and all flags that can change a diagnostic.
    pub strictness: Hash,
}

impl Sensitivity {
    pub fn of(setup: &Setup, toolchain: &Toolchain) -> Self {
        let (is_clang, flags) =
            (toolchain.family == Some(Family::Clang), || setup.arguments().map(|argument| argument.flag));
        let dwarf = flags()
            .filter_map(|flag| flag.strip_prefix(b"-gdwarf"))
            .filter(|rest| matches!(rest, [] | [b'-', _]))
            .last();
        let has_debug_info =
            setup.has_debug_info() || setup.has_flag(|flag| flag.starts_with(b"-fsanitize="));
        // These change the predefined macros and the code, and no diagnostic of unused code.
        let is_placement =
            |flag: &[u8]| [&b"-fpic"[..], b"-fpie"].iter().any(|known| flag.eq_ignore_ascii_case(known));
        let strict = setup.general_flags().filter(|argument| !is_placement(argument.flag));
        let mut strictness = KeyBuilder::new("strictness");
        strictness
            .digest(toolchain.identity)
            .bytes(setup.language.name())
            .list(strict.flat_map(|argument| argument.words()));
        Self {
            is_clang,
            has_debug_info,
            tracks_variables: has_debug_info
                && !is_clang
                && (setup.optimises() || setup.has_flag(|flag| flag.starts_with(b"-fvar-tracking"))),
            sees_shared_lines: !is_clang && toolchain.major_version >= 13 && !setup.optimises(),
            checksums_files: is_clang
                && setup.has_debug_info()
                && !matches!(dwarf, Some(b"-2" | b"-3" | b"-4")),
            lists_files: false,
            has_known_standard: has_known_standard(setup, toolchain),
            strictness: hash::of(&strictness.finish().0),
        }
    }
}

/// The last `-std=` flag.
fn standard(setup: &Setup) -> Option<&[u8]> {
    setup
        .arguments()
        .map(|argument| argument.flag)
        .filter(|flag| flag.trim_start_with(|dash| dash == '-').starts_with(b"std="))
        .last()
}

fn has_known_standard(setup: &Setup, toolchain: &Toolchain) -> bool {
    static YEARS: Words = Words::new("89 90 98 99 9x 03 0x 11 1x 1y 14 17 18 1z 20 2a 2b 2x 23");
    let latest_known_default = if toolchain.family == Some(Family::Clang) { 22 } else { 16 };
    standard(setup).map_or(toolchain.major_version <= latest_known_default, |flag| {
        YEARS.contains(&flag[flag.len() - 2..])
    })
}

/// In C90, `//` starts no comment, or draws a warning.
fn objects_to_line_comments(setup: &Setup) -> Option<&[u8]> {
    let standard = standard(setup)?;
    let is_c90 = ["89", "90", ":199409"].iter().any(|year| standard.ends_with(year.as_bytes()));
    let is_pedantic = |flag: &[u8]| flag.contains_str("pedantic") || flag.ends_with(b"comment");
    (is_c90 && (!standard.contains_str("gnu") || setup.has_flag(is_pedantic))).then_some(standard)
}

/// What in the command keeps rbuild from reasoning about the unit's text at all.
pub fn obstacle(setup: &Setup, toolchain: &Toolchain) -> Option<NotSkipped> {
    let unread = setup.arguments().map(|argument| argument.flag).find(|&flag| {
        flag == b"-imacros"
            || flag.ends_with(b"operator-names")
            || flag.ends_with(b"-asm")
            || flag.ends_with(b"gnu-keywords")
    });
    match setup.obstacle(toolchain.family == Some(Family::Gcc)).or(unread).or(objects_to_line_comments(setup))
    {
        Some(flag) => Some(NotSkipped::Flag(flag.into())),
        None => (toolchain.major_version < OLDEST_COMPILER).then_some(NotSkipped::OldCompiler),
    }
}

/// Whether a flag turns on the warning, or one of the groups that hold it.
pub fn enables_any(setup: &Setup, warnings: &[&str]) -> bool {
    setup.has_flag(|flag| {
        let name = flag.strip_prefix(b"-Werror=").or(flag.strip_prefix(b"-W"));
        warnings.iter().any(|warning| Some(warning.as_bytes()) == name)
    })
}
