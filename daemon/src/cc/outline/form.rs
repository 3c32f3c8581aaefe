//! Recognises the few forms of declaration that have no effect unless something names them. Whatever is
//! not recognised is taken to have one.

use rustc_hash::FxHashSet;

use super::split::{closing, is_attribute};
use super::words::{
    ACTIVE_IN_C, ACTIVE_IN_CXX, HARMLESS_ATTRIBUTES, PLAIN_STATEMENTS, QUALIFIERS, TYPE_OF, TYPES,
};
use crate::cc::lexer::Kind;
use crate::cc::preprocess::{Output, name_hash};

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Form {
    Prototype,
    /// A type, an extern variable or an inline function: debug information can show these.
    Described,
    Member,
    Other,
}

/// The names that earlier items have given a meaning.
#[derive(Default)]
pub struct Known {
    pub tags: FxHashSet<u64>,
    pub types: FxHashSet<u64>,
    pub namespaces: FxHashSet<u64>,
}

fn text<'a>(tokens: &[Output<'a>], index: usize) -> &'a [u8] {
    tokens.get(index).map_or(b"", |output| output.token.text)
}

fn has(tokens: &[Output], word: &[u8]) -> bool {
    tokens.iter().any(|output| output.token.text == word)
}

fn is_tag_keyword(word: &[u8]) -> bool {
    matches!(word, b"struct" | b"union" | b"enum" | b"class")
}

fn is_identifier(output: &Output) -> bool {
    let word = output.token.text;
    output.token.kind == Kind::Name
        && !TYPES.has(&output.token)
        && !QUALIFIERS.has(&output.token)
        && !is_tag_keyword(word)
}

/// Fills `core` with the tokens outside attributes, and says whether all of those are harmless.
pub fn strip_attributes<'a>(item: &[Output<'a>], core: &mut Vec<Output<'a>>) -> bool {
    let (mut index, mut is_harmless, mut in_function) = (0, true, false);
    core.clear();
    while let Some(output) = item.get(index) {
        let open = match (output.token.text, text(item, index + 1)) {
            (word, b"(") if is_attribute(word) => index + 1,
            (b"[", b"[") => index,
            (word, _) => {
                in_function |= word == b"{" && core.last().is_some_and(|last| last.token.text == b")");
                is_harmless &= !output.is_pragma;
                core.push(*output);
                index += 1;
                continue;
            }
        };
        let (close, mut inner) = (closing(item, open), open + 2);
        while inner + 1 < close {
            let name = text(item, inner);
            let name = name.strip_prefix(b"__").and_then(|name| name.strip_suffix(b"__")).unwrap_or(name);
            // In a function's body, an attribute can be on a declaration of something outside.
            let is_allowed = if in_function {
                matches!(name, b"unused" | b"fallthrough")
            } else {
                HARMLESS_ATTRIBUTES.has_hash(name_hash(name))
            };
            is_harmless &= is_allowed || matches!(name, b"(" | b",");
            inner = closing(item, inner) + 1;
        }
        index = close + 1;
    }
    is_harmless
}

/// Adds every name that the declaration can declare, and perhaps more. In C that includes the tags and
/// enumerators inside it.
pub fn declared_names<'a>(core: &[Output<'a>], known: &mut Known, is_cxx: bool, names: &mut Vec<Output<'a>>) {
    let is_alias = is_cxx && text(core, 0) == b"using" || has(&core[..core.len().min(3)], b"typedef");
    let (mut index, mut has_type, mut follows_declarator) = (0, false, false);
    while let Some(output) = core.get(index) {
        let (word, next) = (output.token.text, text(core, index + 1));
        let mut declares = false;
        match word {
            b"{" if follows_declarator => return,
            b"{" | b"[" => index = closing(core, index),
            b"(" if follows_declarator => index = closing(core, index),
            b"=" => {
                while index + 1 < core.len() && !matches!(text(core, index + 1), b"," | b">") {
                    index = closing(core, index + 1);
                }
            }
            _ if !is_identifier(output) => has_type |= TYPES.has(&output.token) || is_tag_keyword(word),
            _ if index > 0 && is_tag_keyword(text(core, index - 1)) => {
                if is_cxx {
                    known.types.insert(output.token.hash);
                    names.push(*output);
                }
            }
            _ => {
                declares = std::mem::replace(&mut has_type, true)
                    && matches!(
                        next,
                        b"(" | b";" | b"=" | b"," | b"[" | b"{" | b")" | b":" | b"__asm__" | b"asm"
                    )
            }
        }
        if declares {
            names.push(*output);
            known.types.extend(is_alias.then_some(output.token.hash));
        }
        follows_declarator =
            declares || text(core, index) == b")" || follows_declarator && output.token.kind == Kind::Name;
        index += 1;
    }
}

/// Adds the tags that a C item defines or is the first to mention, and its enumerators.
pub fn inner_names<'a>(core: &[Output<'a>], known: &mut Known, names: &mut Vec<Output<'a>>) {
    let body = core
        .windows(2)
        .position(|pair| pair[0].token.text == b")" && pair[1].token.text == b"{")
        .unwrap_or(core.len());
    for index in (0..body).filter(|&index| is_tag_keyword(text(core, index))) {
        let tag = core.get(index + 1).filter(|tag| tag.token.kind == Kind::Name);
        let after = index + 1 + usize::from(tag.is_some());
        names.extend(tag.filter(|tag| {
            known.tags.insert(tag.token.hash) || matches!(text(core, after), b"{" | b";" | b":")
        }));
        if text(core, index) == b"enum" && matches!(text(core, after), b"{" | b":") {
            let open = (after..core.len()).find(|&open| text(core, open) == b"{").unwrap_or(after);
            let pairs = core[open..=closing(core, open)].windows(2);
            names.extend(
                pairs
                    .filter(|pair| {
                        matches!(pair[0].token.text, b"{" | b",") && pair[1].token.kind == Kind::Name
                    })
                    .map(|pair| pair[1]),
            );
        }
    }
}

/// For `type name(parameters) tail;`, the index of the name and of the closing parenthesis.
fn prototype(core: &[Output]) -> Option<(usize, usize)> {
    let open = core.iter().position(|output| output.token.text == b"(")?;
    let (name, result) = core[..open].split_last()?;
    let is_type_word = |output: &Output| {
        output.token.kind == Kind::Name || matches!(output.token.text, b"*" | b"&" | b"&&" | b"::")
    };
    let has_type =
        result.iter().any(|output| output.token.kind == Kind::Name && !QUALIFIERS.has(&output.token));
    let is_named = is_identifier(name)
        && result.last().is_some_and(|last| last.token.text != b"::" && !is_tag_keyword(last.token.text));
    (is_named
        && has_type
        && result.iter().all(is_type_word)
        && !matches!(text(core, open + 1), b"*" | b"&" | b"("))
    .then(|| (open - 1, closing(core, open)))
}

/// Whether the name at `index` of a prototype is a parameter's own.
pub fn is_parameter_name(core: &[Output], index: usize) -> bool {
    let before = &core[index.saturating_sub(1)];
    let follows_type = is_identifier(before)
        && !matches!(before.token.text, b"sizeof" | b"_Alignof" | b"__alignof__")
        || TYPES.has(&before.token);
    let follows_pointer = matches!(before.token.text, b"*" | b"&") && !has(core, b"[");
    index > 0 && matches!(text(core, index + 1), b"," | b")" | b"[") && (follows_type || follows_pointer)
}

/// A function that a body declares is the one outside it, with or without `extern`.
fn declares_function(body: &[Output]) -> bool {
    body.split(|output| matches!(output.token.text, b";" | b"{" | b"}")).any(|statement| {
        let [first, second, ..] = statement else { return false };
        let is_declaration = TYPES.has(&first.token)
            || first.token.kind == Kind::Name
                && !PLAIN_STATEMENTS.has(&first.token)
                && (second.token.kind == Kind::Name || second.token.text == b"*");
        let (mut index, mut in_initializer) = (0, false);
        while is_declaration && index < statement.len() {
            match text(statement, index) {
                b"(" if !in_initializer => return true,
                word @ (b"=" | b",") => in_initializer = word == b"=",
                _ => {}
            }
            index = closing(statement, index) + 1;
        }
        false
    })
}

pub fn of_c(core: &[Output], in_main_file: bool) -> Form {
    let is_active = |output: &Output| ACTIVE_IN_C.has(&output.token) || TYPE_OF.has(&output.token);
    let core = &core[core.iter().take_while(|output| output.token.text == b"__extension__").count()..];
    if core.iter().any(is_active) {
        return Form::Other;
    }
    let body = core.windows(2).position(|pair| pair[0].token.text == b")" && pair[1].token.text == b"{");
    let (head, rest) = core.split_at(body.map_or(core.len(), |body| body + 1));
    let is_inline = [&b"inline"[..], b"__inline", b"__inline__"].iter().any(|word| has(head, word));
    if body.is_some() {
        // Clang warns of an unused inline function in the main file.
        let is_contained = !has(rest, b"static")
            && !has(rest, b"extern")
            && !declares_function(rest)
            && closing(rest, 0) + 1 == rest.len()
            && !in_main_file;
        let is_function =
            !has(head, b"{") && prototype(head).is_some_and(|(_, close)| close + 1 == head.len());
        return if is_inline && has(head, b"static") && is_contained && is_function {
            Form::Described
        } else {
            Form::Other
        };
    }
    let defines_tag_only = |after: usize| match text(core, after) {
        b"{" => closing(core, after) + 2 == core.len(),
        word => word == b";",
    };
    match text(core, 0) {
        _ if is_inline || has(core, b"static") || text(core, core.len().saturating_sub(1)) != b";" => {
            Form::Other
        }
        b"typedef" => Form::Described,
        word if is_tag_keyword(word) && (defines_tag_only(1) || defines_tag_only(2)) => Form::Described,
        _ if has(core, b"{") || has(core, b"=") || has(core, b"typedef") => Form::Other,
        _ if prototype(core).is_some_and(|(_, close)| close + 2 == core.len()) => Form::Prototype,
        b"extern" => Form::Described,
        _ => Form::Other,
    }
}

/// A type that is named with no template and through no class cannot instantiate anything.
fn names_types_plainly(core: &[Output], known: &Known) -> bool {
    core.iter().enumerate().all(|(index, output)| match output.token.kind {
        Kind::Name if text(core, index + 1) == b"::" => known.namespaces.contains(&output.token.hash),
        Kind::Name => !ACTIVE_IN_CXX.has(&output.token),
        _ => matches!(output.token.text, b"*" | b"&" | b"&&" | b"::" | b"," | b"..." | b"(" | b")" | b";"),
    })
}

/// `T x(name);` may be a variable, so each parameter must be plainly a type.
fn has_only_parameters(list: &[Output], known: &Known) -> bool {
    list.is_empty()
        || list.split(|output| output.token.text == b",").all(|parameter| {
            let start = parameter
                .iter()
                .rposition(|output| output.token.text == b"::")
                .map_or(0, |colons| colons + 1);
            match (parameter.first(), &parameter[start..]) {
                (Some(first), _)
                    if first.token.text == b"..."
                        || first.token.kind == Kind::Name && !is_identifier(first) =>
                {
                    true
                }
                (_, [name, _, ..]) => known.types.contains(&name.token.hash),
                _ => false,
            }
        })
}

/// An inline function that names nothing but built-in types and its own variables.
fn is_self_contained(core: &[Output]) -> bool {
    let own: Vec<u64> = core
        .windows(2)
        .filter(|pair| TYPES.has(&pair[0].token) && is_identifier(&pair[1]))
        .map(|pair| pair[1].token.hash)
        .collect();
    let body = core.iter().position(|output| output.token.text == b"{").unwrap_or(0);
    core.iter().enumerate().all(|(index, output)| match (output.token.kind, output.token.text) {
        (Kind::Name, b"inline" | b"constexpr" | b"static") => index < body,
        (Kind::Name, word) => {
            let is_own = own.contains(&output.token.hash)
                && !ACTIVE_IN_CXX.has(&output.token)
                && (index < body || text(core, index + 1) != b"(");
            word == b"const" || TYPES.has(&output.token) || PLAIN_STATEMENTS.has(&output.token) || is_own
        }
        (Kind::Number, word) => {
            !word.contains(&b'_')
                && word.iter().skip(1).all(|byte| byte.is_ascii_hexdigit() || b".xXuUlL+-".contains(byte))
                && !word.ends_with(b"d")
        }
        (Kind::Punctuator, word) => !matches!(word, b"[" | b"::" | b"->" | b"." | b"<=>"),
        (kind, _) => kind == Kind::Character,
    })
}

pub fn of_cxx(core: &[Output], known: &Known, is_member: bool, in_main_file: bool) -> Form {
    let core =
        if !is_member && text(core, 0) == b"extern" && text(core, 1) == b"\"C\"" { &core[2..] } else { core };
    let Some((name, close)) = prototype(core) else { return Form::Other };
    let (parameters, tail) = (&core[(name + 2).min(close)..close], &core[close + 1..]);
    if !is_member && has(tail, b"{") {
        let is_inline = has(&core[..name], b"inline") || has(&core[..name], b"constexpr");
        let is_function = has_only_parameters(parameters, known) && text(tail, tail.len() - 1) == b"}";
        return if is_inline && is_function && !in_main_file && is_self_contained(core) {
            Form::Described
        } else {
            Form::Other
        };
    }
    let is_plain_tail = tail.split_last().is_some_and(|(last, words)| {
        last.token.text == b";"
            && words.iter().all(|word| matches!(word.token.text, b"const" | b"noexcept" | b"&" | b"&&"))
    });
    match is_plain_tail && !has(parameters, b"(") && names_types_plainly(core, known) {
        true if is_member => Form::Member,
        true if !has(core, b"static") && has_only_parameters(parameters, known) => Form::Prototype,
        _ => Form::Other,
    }
}
