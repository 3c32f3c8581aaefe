//! Clang warns of an unused private field once a unit has defined all of its class's members and friends,
//! but never for a precompiled class. So such a class must not be completed after a preamble.

use rustc_hash::{FxHashMap, FxHashSet};

use super::entities::{Sort, Word, entities};
use super::preprocess::{Preprocessor, Result};

/// Device and inode.
type Identity = (u64, u64);

/// The names whose definitions can complete a class: its own, and those of its friends.
fn completers<'a>(name: Word<'a>, class: &[Word<'a>]) -> Vec<&'a [u8]> {
    let friends = class.iter().enumerate().filter(|(_, word)| word.text == b"friend");
    let declarations = friends
        .flat_map(|(at, _)| class[at..].windows(2).take_while(|pair| !matches!(pair[0].text, b";" | b"{")));
    let names =
        declarations.filter(|pair| pair[0].text == b"operator" || matches!(pair[1].text, b";" | b"(" | b"<"));
    names.map(|pair| pair[0].text).chain([name.text]).collect()
}

/// The files with a class that has private members, and that a definition in a later file could complete.
pub fn completed_late(
    preprocessor: &mut Preprocessor,
    is_late: impl Fn(Identity) -> bool,
) -> Result<Vec<Identity>> {
    let mut words = Vec::new();
    while let Some(output) = preprocessor.next_output()? {
        if !output.in_system_header && !output.is_pragma {
            words.push(Word { text: output.token.text, file: output.file, line: 0 });
        }
    }
    let files: FxHashMap<&[u8], Identity> = preprocessor
        .findings
        .inclusions
        .iter()
        .map(|inclusion| (inclusion.path, inclusion.source.identity))
        .collect();
    let (late, early): (Vec<_>, Vec<_>) = entities(&words)
        .into_iter()
        .filter(|entity| entity.whole.is_some() || entity.has("default"))
        .partition(|entity| is_late(files[entity.place.file]));
    let defined: FxHashSet<&[u8]> = late
        .iter()
        .flat_map(|entity| &entity.path)
        .map(|part| if part.starts_with("operator") { &b"operator"[..] } else { part.as_bytes() })
        .collect();
    // An alias of a class can qualify a definition too.
    let is_aliased = |name: &[u8]| {
        let mut aliases = words
            .split(|word| matches!(word.text, b";" | b"{" | b"}"))
            .filter(|alias| alias.first().is_some_and(|first| matches!(first.text, b"typedef" | b"using")));
        aliases.any(|alias| {
            alias.len() > 2
                && [alias[1], alias[alias.len() - 1]].iter().any(|new| defined.contains(new.text))
                && alias.iter().any(|word| word.text == name)
        })
    };
    let classes = early
        .iter()
        .filter(|entity| entity.sort == Sort::Class && !entity.has("template"))
        .filter_map(|entity| Some((entity, entity.whole?)));
    let open = classes.filter(|(entity, whole)| {
        let has_private = entity.has("class") || whole.iter().any(|word| word.text == b"private");
        has_private
            && (completers(entity.place, whole).iter().any(|name| defined.contains(name))
                || is_aliased(entity.place.text))
    });
    Ok(open.map(|(entity, _)| files[entity.place.file]).collect())
}
