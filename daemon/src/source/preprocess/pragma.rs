//! The pragmas that reach the compiler proper, and which are in force.

use crate::hash::{self, Hash};
use crate::source::words::sees_unused_text;

/// One that has been read, and the state after it.
#[derive(Clone, Copy)]
pub struct Pragma<'a> {
    /// As it is written, and with its macros expanded.
    pub text: &'a [u8],
    pub state: Hash,
    /// The part of that which can change the layout of a struct.
    pub packing: Hash,
    /// One has been seen that may give later declarations an effect.
    pub follows_unknown: bool,
}

#[derive(Clone, Copy)]
enum Family {
    Diagnostic,
    Visibility,
    Pack,
}

#[derive(Default)]
pub struct Pragmas {
    /// 0 when none is in force.
    pub(super) state: Hash,
    /// For each family, the current setting and those that were pushed.
    families: [(Hash, Vec<Hash>); 3],
    lasting: Hash,
    /// Precompiled headers forget where a warning was on.
    pub has_enabled_warning: bool,
    /// The `diagnostic ignored` pragmas in force, as lines, and their length at each `push`.
    pub silencing: Vec<u8>,
    silencing_marks: Vec<usize>,
    has_unknown: bool,
}

impl Pragmas {
    /// Whether a precompiled header, and `silencing` after it, would leave them as they are.
    pub(super) fn can_be_saved(&self) -> bool {
        self.lasting == 0
            && !self.has_enabled_warning
            && self.families[1..].iter().all(|(current, _)| *current == 0)
            && self.families.iter().all(|(_, pushed)| pushed.is_empty())
    }

    /// None for one that speaks, or that could change how the rest is preprocessed or what is warned of.
    pub(super) fn apply<'a>(&mut self, words: &[&[u8]], text: &'a [u8]) -> Option<Pragma<'a>> {
        let hash = hash::of(text);
        match words {
            [b"GCC" | b"clang", b"diagnostic", rest @ ..] => {
                self.diagnose(words, rest)?;
                self.stack(Family::Diagnostic, words, hash);
            }
            [b"GCC", b"visibility", ..] => self.stack(Family::Visibility, words, hash),
            // A pop to a label can undo several pushes.
            [b"pack", rest @ ..] if rest.contains(&&b"pop"[..]) && rest.len() > 3 => self.last(hash),
            [b"pack", ..] => self.stack(Family::Pack, words, hash),
            [b"GCC", b"poison", ..]
            | [b"clang", b"deprecated" | b"final" | b"restrict_expansion", ..]
            | [b"weak" | b"STDC" | b"redefine_extname", ..] => self.last(hash),
            []
            | [b"region" | b"endregion" | b"mark" | b"unroll" | b"nounroll", ..]
            | [b"GCC" | b"clang", b"unroll" | b"ivdep" | b"novector" | b"loop", ..] => {}
            [b"GCC", b"push_options" | b"pop_options"]
            | [b"clang", b"attribute" | b"assume_nonnull" | b"fp" | b"optimize" | b"section", ..] => {
                self.has_unknown = true;
                self.last(hash);
            }
            [b"GCC" | b"clang" | b"message" | b"once" | b"push_macro" | b"pop_macro", ..] => return None,
            _ => {
                self.has_unknown = true;
                self.last(hash);
            }
        }
        let [diagnostic, visibility, pack] = self.families.each_ref().map(|(current, _)| *current);
        let parts = [diagnostic, visibility, pack, self.lasting];
        self.state = if parts == [0; 4] { 0 } else { hash::combine(parts) };
        Some(Pragma {
            text,
            state: self.state,
            packing: pack ^ self.lasting,
            follows_unknown: self.has_unknown,
        })
    }

    fn diagnose(&mut self, words: &[&[u8]], rest: &[&[u8]]) -> Option<()> {
        match rest {
            [b"push"] => self.silencing_marks.push(self.silencing.len()),
            [b"pop"] if let Some(mark) = self.silencing_marks.pop() => self.silencing.truncate(mark),
            [b"ignored", ..] => self.silencing.extend([b"#pragma ", &words.join(&b' ')[..], b"\n"].concat()),
            [b"pop"] => self.has_enabled_warning = true,
            [_, [b'"', b'-', b'W', warning @ .., b'"']] if !sees_unused_text(warning) => {
                self.has_enabled_warning = true
            }
            _ => return None,
        }
        Some(())
    }

    fn stack(&mut self, family: Family, words: &[&[u8]], hash: Hash) {
        let (current, pushed) = &mut self.families[family as usize];
        if words.contains(&&b"pop"[..]) {
            *current = pushed.pop().unwrap_or(hash::combine([*current, hash]));
            return;
        }
        if words.contains(&&b"push"[..]) {
            pushed.push(*current);
        }
        *current = hash::combine([*current, hash]);
    }

    fn last(&mut self, hash: Hash) {
        self.lasting = hash::combine([self.lasting, hash]);
    }
}
