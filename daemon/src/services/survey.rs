//! What a replay of one unit shows of the One Definition Rule and of headers that are read twice.

use bstr::{BString, ByteSlice};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::cc::entities::{Entity, Sort, Word, entities, past_group};
use crate::cc::language::is_header;
use crate::cc::preprocess::{Directive, Lexed, Preprocessor, Result, Segment, mix, name_hash};

/// A class or an inline function that every unit of a program must define with the same tokens.
pub struct Definition {
    pub name: String,
    pub is_class: bool,
    pub overload: u64,
    pub tokens: u64,
    pub place: String,
}

pub struct Repeat {
    pub header: BString,
    /// Of the two directives.
    pub places: [String; 2],
}

pub struct Survey {
    pub definitions: Vec<Definition>,
    pub repeats: Vec<Repeat>,
}

/// Visibility differs between a library and its users by design, and a file's name by how it was reached.
fn tokens(words: &[Word]) -> u64 {
    let (mut hash, mut at) = (0, 0);
    while let Some(word) = words.get(at) {
        let is_file_name =
            word.text.strip_prefix(b"\"").and_then(|text| text.strip_suffix(b"\"")) == Some(word.file);
        let is_visibility = word.text == b"__attribute__"
            && words.get(at + 3).is_some_and(|name| name.text.contains_str("visibility"));
        hash = if is_file_name || is_visibility { hash } else { mix(hash, name_hash(word.text)) };
        at = if is_visibility { past_group(words, at + 1) } else { at + 1 };
    }
    hash
}

fn definitions(words: &[Word]) -> Vec<Definition> {
    let entities = entities(words);
    let internal: FxHashSet<&[u8]> = entities
        .iter()
        .filter(|entity| entity.is_in_unnamed_namespace && entity.sort == Sort::Class)
        .map(|entity| entity.place.text)
        .collect();
    let definition = |entity: &Entity| {
        // Which types a specialisation is for takes more than tokens to tell.
        let is_specialised = entity.signature.first().is_some_and(|word| word.text == b"<")
            || entity.head.get(2).is_some_and(|word| word.text == b">");
        let is_member_of_template = entity.has("template")
            && entity.head.windows(2).any(|pair| pair[0].text == b">" && pair[1].text == b"::");
        let is_shared = entity.sort == Sort::Class
            || ["inline", "constexpr", "template"].iter().any(|word| entity.has(word));
        let is_internal = entity.is_in_unnamed_namespace
            || entity.has("static")
            || entity.head.iter().any(|word| internal.contains(word.text));
        let whole = entity.whole.filter(|_| {
            is_shared && !is_internal && !entity.is_in_class && !is_specialised && !is_member_of_template
        })?;
        Some(Definition {
            name: entity.path.join("::"),
            is_class: entity.sort == Sort::Class,
            overload: entity.overload(),
            tokens: tokens(whole),
            place: format!("{}:{}", entity.place.file.as_bstr(), entity.place.line),
        })
    };
    entities.iter().filter_map(definition).collect()
}

/// Whether reading the file twice looks like a slip. One that undefines a macro is made to be read again.
fn is_for_reading_once(path: &[u8], lexed: &Lexed, gives_tokens: bool) -> bool {
    let directives = || {
        lexed
            .segments
            .iter()
            .filter_map(|segment| if let Segment::Line(line) = segment { Some(line.directive) } else { None })
    };
    let defines = directives()
        .take_while(|&directive| directive != Directive::If)
        .any(|directive| directive == Directive::Define);
    is_header(path)
        && (gives_tokens || defines)
        && directives().all(|directive| directive != Directive::Undef)
}

pub fn survey(preprocessor: &mut Preprocessor, is_cxx: bool) -> Result<Survey> {
    let (mut words, mut given) = (Vec::new(), FxHashMap::<usize, u64>::default());
    // For each open brace, what it is the start of.
    let mut scopes = vec![0];
    while let Some(output) = preprocessor.next_output()? {
        if !output.in_system_header && !output.is_pragma {
            let (inclusion, line) = preprocessor.position();
            let scope = scopes[scopes.len() - 1];
            match (&words[..], output.token.text) {
                ([.., Word { text: b"namespace", .. }, name], b"{") => {
                    scopes.push(mix(scope, name_hash(name.text)))
                }
                ([.., Word { text: b"extern", .. }, _], b"{") => scopes.push(scope),
                (_, b"{") => scopes.push(words.len() as u64),
                (_, b"}") => scopes.truncate((scopes.len() - 1).max(1)),
                _ => {}
            }
            words.push(Word { text: output.token.text, file: output.file, line });
            given
                .entry(inclusion)
                .and_modify(|hash| *hash = mix(*hash, output.token.hash))
                .or_insert(mix(scope, output.token.hash));
        }
    }
    let (inclusions, mut firsts, mut repeats) =
        (&preprocessor.findings.inclusions, FxHashMap::default(), Vec::new());
    for (index, inclusion) in inclusions.iter().enumerate().filter(|(_, inclusion)| !inclusion.is_system) {
        let first = *firsts.entry(inclusion.source.identity).or_insert(index);
        // A list that is expanded in two ways, or in two scopes, is meant to be read twice.
        let is_repeat =
            first != index && inclusion.source.identity != (0, 0) && given.get(&first) == given.get(&index);
        if is_repeat
            && is_for_reading_once(inclusion.path, &inclusion.source.lexed, given.contains_key(&index))
        {
            let places = [&inclusions[first], inclusion]
                .map(|inclusion| format!("{}:{}", inclusion.from.0.as_bstr(), inclusion.from.1));
            repeats.push(Repeat { header: inclusion.path.into(), places });
        }
    }
    Ok(Survey { definitions: if is_cxx { definitions(&words) } else { Vec::new() }, repeats })
}
