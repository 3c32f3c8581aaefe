//! The token rule: a file that has its old tokens in their old places changes no unit that reads it.

use super::flags::Sensitivity;
use crate::hash::Hash;
use crate::source::lexed::Lexed;
use crate::source::scan::Traits;

/// Whether the compiler sees nothing of the unit's files but their tokens and positions. `traits` are those
/// of all its files.
pub fn applies(sensitivity: Sensitivity, traits: Traits) -> bool {
    sensitivity.has_known_standard
        && !sensitivity.checksums_files
        && !traits.has(Traits::EMBEDS)
        && !traits.has(Traits::WARNS_OF_COMMENTS)
}

/// None if where its tokens end depends on the language standard.
pub fn placement(lexed: &Lexed) -> Option<Hash> {
    (lexed.flaw.is_none() && !lexed.has_raw_string && !lexed.has_digit_separator).then_some(lexed.placement)
}
