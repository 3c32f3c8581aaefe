//! The forms of declaration that have no effect unless something names them. Each token of one must be on
//! a list here, so whatever is not known counts as used.

use super::names::{Names, Sorts};
use crate::source::declarations::{
    Declaration, Derivation, Extent, Form, Keyword, Name, Parser, Role, Sort, Specifiers, Window,
};
use crate::source::dialect::Dialect;
use crate::source::lexer::Kind;
use crate::source::preprocess::Output;
use crate::source::words::Words;

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Inert {
    Prototype,
    /// A type, an extern variable or an inline function: debug information can show these.
    Described,
    Member,
}

/// Each says something of the declared function or type alone. They are without their underscores.
static HARMLESS_ATTRIBUTES: Words = Words::new(
    "gnu visibility nonnull format format_arg warn_unused_result noreturn pure const malloc nothrow leaf deprecated unused \
     cold hot noinline always_inline packed aligned returns_nonnull alloc_size sentinel access nodiscard maybe_unused",
);
static ATTRIBUTE_WORDS: Words =
    Words::new("attribute printf scanf strftime gnu_printf gnu_scanf read_only write_only read_write none");

/// The compiler looks these up though no code spells them. It may call any name with a leading underscore too.
static UNSPELLED: Words = Words::new(
    "begin end get main atexit mcount memcpy memmove memset memcmp bcmp bzero abort await_ready await_suspend await_resume \
     await_transform get_return_object get_return_object_on_allocation_failure initial_suspend final_suspend \
     unhandled_exception yield_value return_void return_value from_promise from_address address size data \
     FILE jmp_buf sigjmp_buf ucontext_t fenv_t fexcept_t",
);

/// They compute a value, and declare nothing.
static PURE_BUILT_INS: Words = Words::new(
    "__builtin_expect __builtin_offsetof __builtin_unreachable __builtin_constant_p __builtin_types_compatible_p \
     __builtin_clz __builtin_clzl __builtin_clzll __builtin_ctz __builtin_ctzl __builtin_ctzll __builtin_popcount \
     __builtin_popcountl __builtin_popcountll __builtin_bswap16 __builtin_bswap32 __builtin_bswap64",
);

pub fn without_underscores(attribute: &[u8]) -> &[u8] {
    attribute.strip_prefix(b"__").map_or(attribute, |rest| rest.strip_suffix(b"__").unwrap_or(rest))
}

/// None if the token is no part of an attribute.
pub fn is_harmless_attribute(token: &Output, role: Role) -> Option<bool> {
    match role {
        Role::AttributeName => Some(HARMLESS_ATTRIBUTES.contains(without_underscores(token.text))),
        Role::Attribute => {
            Some(token.kind != Kind::Name || ATTRIBUTE_WORDS.contains(without_underscores(token.text)))
        }
        _ => None,
    }
}

/// Whether the type whose name is at `index` may be held by value, and not only by a pointer or a reference.
pub fn is_by_value(tokens: &[Output], index: usize) -> bool {
    let rest = || tokens[index + 1..].iter().map(|token| token.text);
    // Outside parameters, a comma leads to another declarator with the same specifiers.
    let (mut depth, mut has_comma) = (0, false);
    for text in rest().take_while(|&text| text != b";") {
        depth += i32::from(text == b"(") - i32::from(text == b")");
        has_comma = depth >= 0 && (has_comma || depth == 0 && text == b",");
        if depth < 0 {
            break;
        }
    }
    has_comma || !matches!(rest().find(|&text| text != b"const"), Some(b"*" | b"&" | b"&&"))
}

/// A declaration, with what the unit has declared before it.
pub struct Candidate<'c, 'a> {
    pub dialect: &'c Dialect,
    pub names: &'c Names,
    pub window: &'c Window<'a>,
    pub declaration: &'c Declaration,
}

/// What an inert declaration of C does besides declaring.
#[derive(Default)]
pub struct Code {
    pub calls: Vec<u64>,
    /// Outside a function's body, an expression names something. GCC then describes that.
    pub names_in_constant: bool,
}

impl Candidate<'_, '_> {
    fn is_unspelled(&self, name: &Name) -> bool {
        let text = self.window.tokens[name.last].text;
        !matches!(name.sort, Sort::Class | Sort::Enum) && (text.starts_with(b"_") || UNSPELLED.contains(text))
    }

    pub fn in_c(&self, code: &mut Code) -> Option<Inert> {
        let Declaration { form, tokens, specifiers, names, body, .. } = self.declaration;
        let (window, storage) = (self.window, *specifiers - Specifiers::HAS_TYPE - Specifiers::CONST);
        let has_shape = match body {
            // Clang warns of an unused inline function in the unit's own source.
            Some(_) => {
                storage == Specifiers::STATIC | Specifiers::INLINE
                    && !window.tokens[tokens.clone()].iter().any(Output::in_main_file)
            }
            None => [Specifiers::empty(), Specifiers::EXTERN, Specifiers::TYPEDEF].contains(&storage),
        };
        let is_defined_variable = |name: &Name| {
            name.sort == Sort::Variable
                && (storage != Specifiers::EXTERN || name.extent == Extent::Definition)
        };
        if *form != Form::Simple
            || !has_shape
            || names.iter().any(|name| is_defined_variable(name) || self.is_unspelled(name))
        {
            return None;
        }
        let body_start = body.as_ref().map_or(tokens.len(), |body| body.start - tokens.start);
        let (tokens, mut roles) = (&window.tokens[tokens.clone()], window.roles[tokens.clone()].to_vec());
        for index in 0..tokens.len() {
            if index > body_start && self.starts_local_declaration(tokens, index) {
                self.local_declaration(tokens, &mut roles, index)?;
            }
            self.c_token(tokens, &roles, index, index >= body_start, code)?;
        }
        let is_known_tag = |name: &Name| {
            name.extent == Extent::Mention
                && self.names.sorts_of(window.tokens[name.last].hash).contains(Sorts::TAG)
        };
        let declared = || names.iter().filter(|name| !is_known_tag(name));
        declared().next()?;
        let is_prototype = body.is_none()
            && declared().all(|name| name.sort == Sort::Function)
            && !roles.contains(&Role::Expression);
        Some(if is_prototype { Inert::Prototype } else { Inert::Described })
    }

    fn starts_local_declaration(&self, tokens: &[Output], index: usize) -> bool {
        let starts_statement =
            matches!(tokens[index - 1].text, b"{" | b"}" | b";" | b":" | b"]" | b"__extension__")
                || tokens[index - 1].text == b"(" && tokens[index - 2].text == b"for";
        starts_statement
            && match self.dialect.keywords.of(&tokens[index]) {
                Some(keyword) => !matches!(
                    keyword,
                    Keyword::Statement | Keyword::Size | Keyword::Literal | Keyword::Extension
                ),
                None => {
                    self.names.sorts_of(tokens[index].hash).intersects(Sorts::ALIAS | Sorts::FUNCTION_ALIAS)
                }
            }
    }

    /// It may declare variables alone: a function that a body declares is the one outside it.
    fn local_declaration(&self, tokens: &[Output], roles: &mut [Role], start: usize) -> Option<()> {
        let declaration = Parser::new(self.dialect, tokens, roles, start).in_block()?;
        let may_be_function_type = tokens[declaration.tokens].iter().any(|token| {
            self.dialect.keywords.of(token) == Some(Keyword::TypeOf)
                || self.names.sorts_of(token.hash).contains(Sorts::FUNCTION_ALIAS)
        });
        let is_allowed = |name: &Name| match name.sort {
            Sort::Variable => {
                !may_be_function_type
                    || name.derivation == Derivation::Object
                    || name.extent == Extent::Definition
            }
            _ => name.extent == Extent::Mention,
        };
        declaration.names.iter().all(is_allowed).then_some(())
    }

    fn c_token(
        &self,
        tokens: &[Output],
        roles: &[Role],
        index: usize,
        in_body: bool,
        code: &mut Code,
    ) -> Option<()> {
        let (token, role) = (&tokens[index], roles[index]);
        let text = |index: usize| tokens.get(index).map_or(&b""[..], |token| token.text);
        let is_code = in_body || role == Role::Expression;
        let is_allowed = match (is_harmless_attribute(token, role), self.dialect.keywords.of(token)) {
            (Some(is_harmless), _) => is_harmless,
            _ if role == Role::Unparsed => false,
            _ if token.kind != Kind::Name => in_body || !is_code || token.text != b"{",
            (
                _,
                Some(
                    Keyword::Type
                    | Keyword::Const
                    | Keyword::Qualifier
                    | Keyword::Extension
                    | Keyword::Size
                    | Keyword::Literal,
                ),
            ) => true,
            (_, Some(Keyword::Typedef | Keyword::Extern | Keyword::Static | Keyword::Inline)) => !is_code,
            (_, Some(Keyword::ClassKey | Keyword::Enum)) => {
                !is_code || text(index + 1) != b"{" && !matches!(text(index + 2), b"{" | b":")
            }
            (_, Some(Keyword::Statement | Keyword::TypeOf)) => in_body,
            (_, Some(_)) => false,
            _ if role == Role::Type => {
                self.names.sorts_of(token.hash).intersects(Sorts::ALIAS | Sorts::FUNCTION_ALIAS)
            }
            _ if !is_code || role != Role::Expression && role != Role::None => true,
            _ => {
                code.names_in_constant |= !in_body;
                let is_parameter = || {
                    tokens
                        .iter()
                        .zip(roles)
                        .any(|(other, &role)| role == Role::Local && other.text == token.text)
                };
                let sorts = self.names.sorts_of(token.hash);
                match (text(index.wrapping_sub(1)), text(index + 1)) {
                    (b"." | b"->" | b"struct" | b"union" | b"enum", _) => true,
                    // Taking or comparing an address gives its owner a place among GCC's symbols.
                    _ if sorts.contains(Sorts::VARIABLE) => false,
                    (_, b"(") if sorts.contains(Sorts::FUNCTION) => {
                        code.calls.push(token.hash);
                        true
                    }
                    // A call of what is not declared would declare it.
                    (_, b"(") => {
                        sorts.contains(Sorts::ALIAS) || PURE_BUILT_INS.contains(token.text) || is_parameter()
                    }
                    _ => !sorts.contains(Sorts::FUNCTION) && !self.names.is_in_unparsed_text(token.hash),
                }
            }
        };
        is_allowed.then_some(())
    }

    /// A function with no body, whose types are named with no template arguments and through no class,
    /// instantiates nothing. `member_types` are those of the classes around it, for a member.
    pub fn in_cxx(&self, member_types: Option<&[u64]>, in_linkage: bool) -> Option<Inert> {
        let Declaration { form, tokens, specifiers, names, body, .. } = self.declaration;
        let storage = if member_types.is_some() {
            Specifiers::STATIC
        } else {
            Specifiers::EXTERN | Specifiers::LINKAGE
        };
        let is_function =
            |name: &Name| name.sort == Sort::Function && name.is_plain() && !self.is_unspelled(name);
        let has_shape = *form == Form::Simple
            && body.is_none()
            && *specifiers - storage - Specifiers::CONST == Specifiers::HAS_TYPE
            && !names.is_empty()
            && names.iter().all(is_function);
        let is_allowed = |index: usize| {
            let (token, role) = (&self.window.tokens[index], self.window.roles[index]);
            is_harmless_attribute(token, role).unwrap_or_else(|| match self.dialect.keywords.of(token) {
                _ if matches!(role, Role::Unparsed | Role::Expression | Role::Tag) => false,
                Some(
                    Keyword::Type
                    | Keyword::Const
                    | Keyword::Qualifier
                    | Keyword::Extern
                    | Keyword::Static
                    | Keyword::Noexcept,
                ) => true,
                keyword => keyword.is_none() && token.text != b"->",
            })
        };
        if !has_shape || !tokens.clone().all(is_allowed) {
            return None;
        }
        let has_linkage = member_types.is_none() && (in_linkage || specifiers.contains(Specifiers::LINKAGE));
        let mut are_all_known = true;
        self.names.look_up(self.window, tokens.clone(), |used| {
            let tokens = &self.window.tokens;
            if self.window.roles[used.index] == Role::Type {
                let is_member = member_types.is_some_and(|types| types.contains(&tokens[used.index].hash));
                let sorts = used.sorts - Sorts::INSTANCE - Sorts::VIRTUAL;
                // Whether Clang finds an instance abstract, or fit for C, depends on whether it has been instantiated.
                let is_undecided = used.sorts.contains(Sorts::INSTANCE)
                    && is_by_value(tokens, used.index)
                    && (has_linkage || used.sorts.contains(Sorts::VIRTUAL));
                let is_type = !sorts.is_empty() && Sorts::TYPE.contains(sorts) && !is_undecided;
                are_all_known &= used.found.is_some()
                    && if tokens[used.index + 1].text == b"::" {
                        used.sorts == Sorts::NAMESPACE && !is_member
                    } else {
                        is_type || is_member
                    };
            }
        });
        are_all_known.then_some(if member_types.is_some() { Inert::Member } else { Inert::Prototype })
    }
}
