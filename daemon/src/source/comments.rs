//! The comments that a compiler reads, or could warn of.

use bstr::ByteSlice;

use crate::hash::{Hash, Hasher};

/// Whether some compiler could warn of the comment.
pub fn is_odd(comment: &[u8]) -> bool {
    let is_bidirectional = |letter| matches!(letter, '\u{200e}' | '\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    comment.starts_with(b"/*") && comment[2..].contains_str("/*")
        || comment.contains(&0)
        || !comment.is_ascii() && comment.to_str().map_or(true, |text| text.contains(is_bidirectional))
}

pub fn speaks_of_falling_through(comment: &[u8]) -> bool {
    let begins = |text: &[u8], word: &[u8]| {
        text.get(..word.len()).is_some_and(|start| start.eq_ignore_ascii_case(word))
    };
    memchr::memchr2_iter(b'f', b'F', comment)
        .filter(|&start| begins(&comment[start..], b"fall"))
        .any(|start| begins(comment[start + 4..].trim_start_with(|letter| "sS \t-".contains(letter)), b"thr"))
}

/// The comments since the last token, as far as they can matter to the next.
#[derive(Default)]
pub struct Comments<'a> {
    /// GCC reads these, but not past the end of a directive. Each is with whether it is in one.
    pub falling_through: Vec<(&'a [u8], bool)>,
    /// How wide these are depends on the compiler. Each is with the line on which it ends.
    pub not_ascii: Vec<(&'a [u8], u32)>,
}

impl Comments<'_> {
    /// `text_start` is the column at which a comment begins the token's line, if one does.
    pub fn remark(&mut self, line: u32, text_start: Option<u32>) -> Option<Hash> {
        self.not_ascii.retain(|&(_, end)| end == line);
        if self.falling_through.is_empty() && self.not_ascii.is_empty() && text_start.is_none() {
            return None;
        }
        let mut hasher = Hasher::default();
        for (text, in_directive) in
            self.falling_through.drain(..).chain(self.not_ascii.drain(..).map(|(text, _)| (text, false)))
        {
            hasher.bytes(text).number(in_directive);
        }
        Some(hasher.number(text_start.unwrap_or(u32::MAX)).finish())
    }
}
