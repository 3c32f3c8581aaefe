//! The declaration parser, for C and C++. Its grammar is strict, and needs no table of names: what it does
//! not parse becomes one [`Form::Unknown`]. Expressions, template arguments and function bodies are passed
//! over by their brackets.

mod declarator;
mod entity;
mod keyword;
mod parser;

use std::ops::Range;

use bitflags::bitflags;
pub use entity::{Entity, Scopes, for_each_entity};
pub use keyword::{Keyword, Keywords};
pub use parser::Parser;

use super::lexer::Kind;
use super::preprocess::{LONGEST_RUN, Output, Preprocessor, Result};

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Form {
    /// Specifiers and declarators, an alias, a using-declaration or a concept.
    Simple,
    /// `namespace x {`
    Namespace,
    /// `extern "C" {`
    Linkage,
    /// The `}` of either.
    Close,
    UsingDirective,
    Access,
    /// It declares no name, as `static_assert` and an explicit instantiation do not.
    Other,
    Unknown,
}

bitflags! {
    #[derive(Clone, Copy, Default, PartialEq, Eq, Debug)]
    pub struct Specifiers: u16 {
        const TYPEDEF = 1;
        const EXTERN = 1 << 1;
        const STATIC = 1 << 2;
        const INLINE = 1 << 3;
        const CONSTEXPR = 1 << 4;
        const CONST = 1 << 5;
        /// Also for `override` and `final`.
        const VIRTUAL = 1 << 6;
        const FRIEND = 1 << 7;
        const TEMPLATE = 1 << 8;
        /// `template <>`
        const SPECIALISATION = 1 << 9;
        /// `extern "C"`, with no braces.
        const LINKAGE = 1 << 10;
        /// `= 0`, `= delete` or `= default`
        const NO_BODY = 1 << 11;
        const HAS_TYPE = 1 << 12;
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Sort {
    Namespace,
    NamespaceAlias,
    Class,
    Enum,
    Enumerator,
    Alias,
    Function,
    Variable,
    /// What a using-declaration brings in.
    Imported,
    Concept,
}

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Extent {
    /// A tag that is only named, which declares it if nothing has.
    Mention,
    Declaration,
    /// It has a body or an initializer.
    Definition,
}

/// How the type of a declarator is first derived from its specifiers, from the name outwards.
#[derive(Clone, Copy, Default, PartialEq, Eq, Debug)]
pub enum Derivation {
    #[default]
    None,
    Function,
    /// A pointer, a reference or an array.
    Object,
}

#[derive(Clone, Debug)]
pub struct Name {
    pub sort: Sort,
    pub extent: Extent,
    pub derivation: Derivation,
    /// With its qualifiers and template arguments.
    pub tokens: Range<usize>,
    /// The token with which its last part begins.
    pub last: usize,
    /// The end of its declarator.
    pub end: usize,
}

impl Name {
    pub fn is_qualified(&self) -> bool {
        self.tokens.start < self.last
    }

    /// It is one identifier.
    pub fn is_plain(&self) -> bool {
        self.tokens.len() == 1
    }
}

/// The definition of a C++ class.
#[derive(Debug)]
pub struct Class {
    /// An index into [`Declaration::names`]. None if it has no name.
    pub name: Option<usize>,
    pub key: usize,
    pub bases: Range<usize>,
    /// Between its braces.
    pub body: Range<usize>,
    /// Empty in a system header.
    pub members: Vec<Declaration>,
}

#[derive(Debug)]
pub struct Declaration {
    pub form: Form,
    pub tokens: Range<usize>,
    pub specifiers: Specifiers,
    /// What it declares in its own scope. In C that includes the tags and enumerators inside it.
    pub names: Vec<Name>,
    pub class: Option<Box<Class>>,
    /// Of a function, with its braces and without a constructor's initializers.
    pub body: Option<Range<usize>>,
}

/// What the parser took a token for.
#[derive(Clone, Copy, Default, PartialEq, Eq, Debug)]
pub enum Role {
    #[default]
    None,
    /// A part of the name of a type.
    Type,
    Tag,
    Declared,
    /// The name of a parameter, or of a member in C, which means nothing outside.
    Local,
    AttributeName,
    /// Any other token of an attribute.
    Attribute,
    Expression,
    /// Template arguments, and whatever else was passed over.
    Unparsed,
}

/// Some whole declarations. The ranges of those that are found in it index both lists.
#[derive(Default)]
pub struct Window<'a> {
    pub tokens: Vec<Output<'a>>,
    pub roles: Vec<Role>,
}

impl<'a> Window<'a> {
    /// Reads up to the next place that is surely between declarations. Says whether it read anything.
    fn fill(&mut self, preprocessor: &mut Preprocessor<'a>) -> Result<bool> {
        let (mut depth, mut opens_namespace) = (0usize, false);
        // A brace after a parenthesis opens a function's body, unless something before it says otherwise.
        let (mut may_be_function, mut has_initializer, mut in_body) = (true, false, false);
        let is_cxx = preprocessor.dialect().is_cxx;
        self.tokens.clear();
        preprocessor.forget_steps();
        while let Some(token) = preprocessor.next_token()? {
            self.tokens.push(token);
            match token.text {
                b"{" if depth == 0 && is_cxx && (opens_namespace || self.opens_linkage()) => break,
                b";" | b"}" if depth == 0 => break,
                b"}" if depth == 1 && in_body => break,
                b"{" if depth == 0 => {
                    in_body =
                        may_be_function && matches!(&self.tokens[..], [.., before, _] if before.text == b")");
                    depth = 1;
                }
                // Parameters after an identifier belong to a function, whatever it returns.
                b"(" if depth == 0 && !is_cxx && self.ends_in_call(preprocessor) => {
                    (may_be_function, depth) = (!has_initializer, 1)
                }
                b"=" if depth == 0 => (may_be_function, has_initializer) = (false, true),
                b"struct" | b"class" | b"union" | b"enum" | b"requires" | b"try" if depth == 0 => {
                    may_be_function = false
                }
                b"(" | b"[" | b"{" => depth += 1,
                b")" | b"]" | b"}" => depth = depth.saturating_sub(1),
                b"namespace" if depth == 0 => opens_namespace = true,
                _ => {}
            }
            if self.tokens.len() > LONGEST_RUN {
                return Err(format!("a declaration has more than {LONGEST_RUN} tokens"));
            }
        }
        self.roles.clear();
        self.roles.resize(self.tokens.len(), Role::None);
        Ok(!self.tokens.is_empty())
    }

    fn ends_in_call(&self, preprocessor: &Preprocessor) -> bool {
        matches!(&self.tokens[..], [.., name, _] if name.kind == Kind::Name && preprocessor.dialect().keywords.of(name).is_none())
    }

    fn opens_linkage(&self) -> bool {
        matches!(&self.tokens[..], [.., word, language, _] if word.text == b"extern" && language.kind == Kind::String)
    }
}

/// Calls `visit` for each declaration of the unit that is in no class or function.
pub fn read<'a>(
    preprocessor: &mut Preprocessor<'a>,
    mut visit: impl FnMut(&Preprocessor<'a>, &Window<'a>, &Declaration),
) -> Result<()> {
    let mut window = Window::default();
    while window.fill(preprocessor)? {
        let mut start = 0;
        while start < window.tokens.len() {
            let declaration =
                Parser::new(preprocessor.dialect(), &window.tokens, &mut window.roles, start).top_level();
            start = declaration.tokens.end;
            visit(preprocessor, &window, &declaration);
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use bstr::ByteSlice;

    use super::*;
    use crate::source::preprocess::testing::with_text;

    /// Each name with its sort, or `?` for what is not parsed.
    fn names(macros: &str, text: &str) -> String {
        let mut found = Vec::new();
        with_text(macros, text, |preprocessor| {
            read(preprocessor, |_, window, declaration| {
                found.extend((declaration.form == Form::Unknown).then(|| "?".to_owned()));
                for name in declaration.names.iter().filter(|name| name.extent != Extent::Mention) {
                    found.push(format!("{:?} {}", name.sort, window.tokens[name.last].text.as_bstr()));
                }
            })
        })
        .unwrap();
        found.join(", ")
    }

    const C99: &str = "#define __STDC_VERSION__ 199901L\n";
    const CXX20: &str = "#define __cplusplus 202002L\n";

    #[test]
    fn c_declares_its_inner_tags_and_enumerators_outside() {
        assert_eq!(
            names(
                C99,
                "typedef enum { false, true } bool; struct a { struct b { int x; } class; enum { E } e; } *(*f)(int y), g(void);"
            ),
            "Enumerator false, Enumerator true, Alias bool, Class a, Class b, Enumerator E, Variable f, Function g"
        );
        assert_eq!(
            names(C99, "typedef void *_Nullable (*fn)(int); void (*signal(int, void (*)(int)))(int);"),
            "Alias fn, Function signal"
        );
    }

    #[test]
    fn what_is_not_in_the_grammar_is_unknown_and_ends_where_it_surely_does() {
        assert_eq!(names(C99, "int API f(void); int g(void);"), "?, Function g");
        assert_eq!(names(C99, "int f(a) int a; { return a; } int g(void);"), "?, ?, Function g");
        // These have 18 tokens each, so together they are longer than one declaration may be.
        let many = "struct s *f(void) { return g(1, 2); }".repeat(LONGEST_RUN / 15);
        assert_eq!(names(C99, &many).matches("Function f").count(), LONGEST_RUN / 15);
        assert_eq!(names(C99, "int a[sizeof(struct s { int x; })];"), "?");
    }

    #[test]
    fn cxx_is_parsed_without_knowing_its_names() {
        assert_eq!(
            names(
                CXX20,
                "namespace a::b { template <class T = X<int>> requires C<T> && (N > 1) struct S final : D<T> { S() : x{1} {} } s;
                 template <class T> S<T>::S(int) try : y(2) {} catch (...) {} auto f() -> X<Y<int>> { return {}; }
                 int v(1), w = g<1, 2>(3); bool operator<(A, B); using I = int; using ::c::d; } extern \"C\" { void h(); }"
            ),
            "Namespace a, Namespace b, Class S, Variable s, Function S, Function f, Variable v, Variable w, \
             Function operator, Alias I, Imported d, Function h"
        );
    }
}
