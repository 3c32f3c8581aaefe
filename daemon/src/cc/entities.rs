//! Finds the classes, functions and variables that tokens declare. It is for advice: what it cannot make
//! out, it passes over.

use std::ops::Range;

use super::flags::Words;
use super::preprocess::{Lexed, Segment, mix, name_hash};

const DEEPEST: usize = 100;

#[derive(Clone, Copy)]
pub struct Word<'a> {
    pub text: &'a [u8],
    pub file: &'a [u8],
    pub line: u32,
}

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Sort {
    Class,
    Function,
    Variable,
}

pub struct Entity<'t, 'a> {
    pub sort: Sort,
    /// Namespaces and classes, and then its own name.
    pub path: Vec<String>,
    pub place: Word<'a>,
    /// All before its body or its `;`.
    pub head: &'t [Word<'a>],
    /// What follows its name in `head`.
    pub signature: &'t [Word<'a>],
    /// With its head. None if it has no body.
    pub whole: Option<&'t [Word<'a>]>,
    pub is_in_class: bool,
    pub is_in_unnamed_namespace: bool,
}

impl Entity<'_, '_> {
    pub fn has(&self, word: &str) -> bool {
        self.head.iter().any(|found| found.text == word.as_bytes())
    }

    pub fn is_definition(&self) -> bool {
        self.whole.is_some()
            || self.sort == Sort::Variable && !self.is_in_class && (!self.has("extern") || self.has("="))
    }

    pub fn is_virtual(&self) -> bool {
        self.has("virtual") || self.has("override")
    }

    /// Tells it from others of its name. The names of parameters do not count.
    pub fn overload(&self) -> u64 {
        static TYPES: Words =
            Words::new("bool char short int long float double signed unsigned const volatile");
        static BEFORE_A_TYPE: Words = Words::new("( , :: < const volatile struct class enum typename");
        let words = if self.has("template") { self.head } else { self.signature };
        let initialisers = words
            .windows(2)
            .position(|pair| matches!(pair[0].text, b")" | b"noexcept") && pair[1].text == b":");
        let words = &words[..initialisers.map_or(words.len(), |end| end + 1)];
        let is_parameter = |at: usize| {
            let (before, after) = (words[at - 1].text, words.get(at + 1).map(|word| word.text));
            is_name(words[at].text)
                && !TYPES.contains(words[at].text)
                && !BEFORE_A_TYPE.contains(before)
                && matches!(after, Some(b"," | b")"))
        };
        let counted = (1..words.len()).filter(|&at| self.sort == Sort::Function && !is_parameter(at));
        counted.map(|at| name_hash(words[at].text)).fold(0, mix)
    }
}

/// All branches of a file, with no macro expanded.
pub fn unexpanded<'a>(lexed: &'a Lexed, file: &'a [u8]) -> Vec<Word<'a>> {
    let runs = lexed.segments.iter().filter_map(|segment| {
        if let Segment::Text(run) = segment { Some(&lexed.lexemes[run.clone()]) } else { None }
    });
    runs.flatten().map(|lexeme| Word { text: lexed.text(lexeme), file, line: lexeme.line }).collect()
}

fn is_name(text: &[u8]) -> bool {
    text.first().is_some_and(|first| first.is_ascii_alphabetic() || *first == b'_') && !text.contains(&b'"')
}

/// The place after the bracket that closes the one at `open`.
pub fn past_group(words: &[Word], open: usize) -> usize {
    let mut depth = 0;
    let close = words[open..].iter().position(|word| {
        depth += i32::from(matches!(word.text, b"(" | b"[" | b"{"))
            - i32::from(matches!(word.text, b")" | b"]" | b"}"));
        depth <= 0
    });
    close.map_or(words.len(), |close| open + close + 1)
}

/// The places of the words that are in no brackets, attribute or template arguments, up to any `=`.
fn outermost(head: &[Word]) -> Vec<usize> {
    static WITH_OPERAND: Words = Words::new(
        "__attribute__ __declspec alignas decltype __typeof__ noexcept throw explicit __asm__ asm",
    );
    let (mut places, mut at, mut angles) = (Vec::<usize>::new(), 0, 0usize);
    while let Some(word) = head.get(at) {
        let before = at.checked_sub(1).map_or(&b""[..], |before| head[before].text);
        match word.text {
            _ if before == b"operator" => places.push(at),
            b"<" => angles += 1,
            b">" | b">>" if angles > 0 => angles = angles.saturating_sub(word.text.len()),
            _ if angles > 0 || WITH_OPERAND.contains(word.text) || word.text == b"[" => {}
            b"(" if WITH_OPERAND.contains(before) => {}
            b"=" => return [places, vec![at]].concat(),
            _ => places.push(at),
        }
        at = if matches!(word.text, b"(" | b"[" | b"{") { past_group(head, at) } else { at + 1 };
    }
    places
}

/// What a head declares, and the range of `outer` that has its qualified name.
fn declared(outer: &[&[u8]]) -> Option<(Sort, Range<usize>)> {
    let find = |wanted: &[&[u8]]| outer.iter().position(|word| wanted.contains(word));
    if find(&[b"typedef", b"using", b"friend", b"static_assert", b"enum", b"namespace"]).is_some() {
        return None;
    }
    let operator = find(&[b"operator"]);
    let call = outer
        .iter()
        .enumerate()
        .position(|(at, word)| *word == b"(" && operator.is_none_or(|operator| at > operator + 1));
    let end = call.or(find(&[b":", b"final", b"=", b","])).unwrap_or(outer.len());
    let mut start = operator.filter(|&operator| operator < end).unwrap_or(end.checked_sub(1)?);
    is_name(outer[start]).then_some(())?;
    start -= usize::from(start > 0 && outer[start - 1] == b"~");
    while start > 1 && outer[start - 1] == b"::" && is_name(outer[start - 2]) {
        start -= 2;
    }
    // A macro that is not expanded can stand between `class` and the name.
    let key = find(&[b"class", b"struct", b"union"]).filter(|&key| {
        key < start
            && outer[key + 1..start]
                .iter()
                .all(|word| !word.iter().any(u8::is_ascii_lowercase) && is_name(word))
    });
    match call {
        Some(_) => Some((Sort::Function, start..end)),
        None if key.is_some() => Some((Sort::Class, start..end)),
        None => (start > 0).then_some((Sort::Variable, start..end)),
    }
}

struct Scanner<'t, 'a> {
    words: &'t [Word<'a>],
    at: usize,
    scope: Vec<String>,
    found: Vec<Entity<'t, 'a>>,
}

fn spell(words: &[&[u8]]) -> impl Iterator<Item = String> {
    words.split(|word| *word == b"::").map(|part| String::from_utf8_lossy(&part.concat()).into_owned())
}

impl Scanner<'_, '_> {
    /// Reads up to the brace that closes the scope.
    fn block(&mut self, depth: usize, is_in_class: bool, is_in_unnamed_namespace: bool) {
        let (words, mut start) = (self.words, self.at);
        while let Some(word) = words.get(self.at) {
            let (head, open) = (&words[start..self.at], self.at);
            self.at =
                if matches!(word.text, b"(" | b"[" | b"{") { past_group(words, open) } else { open + 1 };
            match (word.text, head.last().map_or(&b""[..], |last| last.text)) {
                (b"}", _) => return,
                (b":", b"public" | b"protected" | b"private") => start = self.at,
                (b";" | b"{", last) => {
                    let (places, has_body, known) = (outermost(head), word.text == b"{", self.scope.len());
                    let outer: Vec<&[u8]> = places.iter().map(|&at| head[at].text).collect();
                    let namespace =
                        outer.iter().position(|word| *word == b"namespace").map(|at| &outer[at + 1..]);
                    if has_body && depth < DEEPEST && (namespace.is_some() || last.starts_with(b"\"")) {
                        self.scope
                            .extend(spell(namespace.unwrap_or_default()).filter(|name| !name.is_empty()));
                        self.at = open + 1;
                        self.block(depth + 1, false, is_in_unnamed_namespace || namespace == Some(&[]));
                    } else if let Some((sort, name)) = declared(&outer) {
                        let begins_initialiser = outer.contains(&&b":"[..])
                            && (is_name(last) || last == b">")
                            || outer.last() == Some(&&b"="[..]);
                        if has_body
                            && (sort == Sort::Variable || sort == Sort::Function && begins_initialiser)
                        {
                            continue;
                        }
                        self.scope.extend(spell(&outer[name.clone()]));
                        let (place, whole) =
                            (head[places[name.start]], has_body.then(|| &words[start..self.at]));
                        let signature = &head[places[name.end - 1] + 1..];
                        self.found.push(Entity {
                            sort,
                            path: self.scope.clone(),
                            place,
                            head,
                            signature,
                            whole,
                            is_in_class,
                            is_in_unnamed_namespace,
                        });
                        if has_body && sort == Sort::Class && depth < DEEPEST {
                            self.at = open + 1;
                            self.block(depth + 1, true, is_in_unnamed_namespace);
                        }
                    }
                    self.scope.truncate(known);
                    start = self.at;
                }
                _ => {}
            }
        }
    }
}

pub fn entities<'t, 'a>(words: &'t [Word<'a>]) -> Vec<Entity<'t, 'a>> {
    let mut scanner = Scanner { words, at: 0, scope: Vec::new(), found: Vec::new() };
    while scanner.at < words.len() {
        scanner.block(0, false, false);
    }
    scanner.found
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn declarations_are_found_with_their_scopes() {
        let lexed = Lexed::new(
            b"namespace a::b { template <class T = X<int>> struct API C final : D<T> { public: C() : x{1}, y(2) {} virtual ~C(); static int n; };
              int C<int>::n = {1}; std::function<void(int)> f; bool operator<(A, B) { g(); } } extern \"C\" { enum E { e }; void h(); }",
        );
        let words = unexpanded(&lexed, b"");
        let found: Vec<String> = entities(&words)
            .iter()
            .map(|entity| format!("{:?} {} {}", entity.sort, entity.path.join("."), entity.is_definition()))
            .collect();
        let expected = "Class a.b.C true,Function a.b.C.C true,Function a.b.C.~C false,Variable a.b.C.n false,Variable a.b.C.n true,\
            Variable a.b.f true,Function a.b.operator< true,Function h false";
        assert_eq!(found.join(","), expected);
    }
}
