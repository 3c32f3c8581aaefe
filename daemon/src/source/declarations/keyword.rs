//! The keywords of each language and standard. What one standard reserves is a name in another.

use rustc_hash::FxHashMap;

use crate::hash;
use crate::source::dialect::Standard;
use crate::source::lexer::Kind;
use crate::source::preprocess::Output;

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Keyword {
    /// A word of a built-in type.
    Type,
    Auto,
    Const,
    /// `volatile` and `restrict`, and others that change nothing but the declared type or function.
    Qualifier,
    /// A qualifier or storage class that can have an effect of its own.
    Specifier,
    Typedef,
    Extern,
    Static,
    Inline,
    Constexpr,
    Virtual,
    Friend,
    Explicit,
    Extension,
    ClassKey,
    Enum,
    /// It makes a type from an operand in parentheses.
    TypeOf,
    Atomic,
    Attribute,
    /// It is like an attribute, with an operand in parentheses.
    Alignas,
    Asm,
    StaticAssert,
    Namespace,
    Using,
    Template,
    Typename,
    Operator,
    Noexcept,
    Requires,
    Concept,
    Try,
    Access,
    Statement,
    /// `sizeof` and `alignof`.
    Size,
    Literal,
    Other,
}

pub struct Keywords(FxHashMap<u64, (&'static str, Keyword)>);

impl Keywords {
    pub fn new(Standard { is_cxx, version, is_strict }: Standard, has_char8: bool) -> Self {
        use Keyword::*;
        // Drafts have numbers between those of the standards.
        let (c99, c23) = (!is_cxx && version >= 199_901, !is_cxx && version > 201_710);
        let (cxx11, cxx20) = (is_cxx && version >= 201_103, is_cxx && version > 201_703);
        let table = [
            (
                true,
                Type,
                "void char short int long float double signed unsigned __signed __signed__ __int128",
            ),
            (!is_cxx, Type, "_Bool"),
            (is_cxx || c23, Type, "bool"),
            (is_cxx, Type, "wchar_t"),
            (cxx11, Type, "char16_t char32_t"),
            (is_cxx && has_char8, Type, "char8_t"),
            (true, Auto, "auto __auto_type"),
            (true, Const, "const __const __const__"),
            (
                true,
                Qualifier,
                "volatile __volatile __volatile__ __restrict __restrict__ _Complex __complex__",
            ),
            (!is_cxx, Qualifier, "_Noreturn"),
            (c99, Qualifier, "restrict"),
            (
                true,
                Specifier,
                "register __thread _Thread_local _Nullable _Nonnull _Null_unspecified _Nullable_result",
            ),
            (cxx11 || c23, Specifier, "thread_local"),
            (is_cxx, Specifier, "mutable"),
            (cxx20, Specifier, "constinit"),
            (is_cxx, Specifier, "__constinit"),
            (true, Typedef, "typedef"),
            (true, Extern, "extern"),
            (true, Static, "static"),
            (true, Inline, "__inline __inline__"),
            (is_cxx || c99 || !is_strict, Inline, "inline"),
            (cxx11 || c23, Constexpr, "constexpr"),
            (cxx20, Constexpr, "consteval"),
            (is_cxx, Virtual, "virtual"),
            (is_cxx, Friend, "friend"),
            (is_cxx, Explicit, "explicit"),
            (true, Extension, "__extension__"),
            (true, ClassKey, "struct union"),
            (is_cxx, ClassKey, "class"),
            (true, Enum, "enum"),
            (true, TypeOf, "__typeof __typeof__ __typeof_unqual __typeof_unqual__ _BitInt _ExtInt"),
            (!is_strict || c23, TypeOf, "typeof"),
            (c23, TypeOf, "typeof_unqual"),
            (is_cxx, TypeOf, "__decltype __underlying_type"),
            (cxx11, TypeOf, "decltype"),
            (true, Atomic, "_Atomic"),
            (true, Attribute, "__attribute__ __attribute"),
            (true, Alignas, "_Alignas __declspec"),
            (cxx11 || c23, Alignas, "alignas"),
            (true, Asm, "__asm __asm__"),
            (is_cxx || !is_strict, Asm, "asm"),
            (true, StaticAssert, "_Static_assert"),
            (cxx11 || c23, StaticAssert, "static_assert"),
            (is_cxx, Namespace, "namespace"),
            (is_cxx, Using, "using"),
            (is_cxx, Template, "template"),
            (is_cxx, Typename, "typename"),
            (is_cxx, Operator, "operator"),
            (is_cxx, Noexcept, "throw"),
            (cxx11, Noexcept, "noexcept"),
            (cxx20, Requires, "requires"),
            (cxx20, Concept, "concept"),
            (is_cxx, Try, "try"),
            (is_cxx, Access, "public protected private"),
            (true, Statement, "if else for while do switch case default break continue return goto"),
            (true, Size, "sizeof _Alignof __alignof __alignof__"),
            (cxx11 || c23, Size, "alignof"),
            (is_cxx || c23, Literal, "true false"),
            (cxx11 || c23, Literal, "nullptr"),
            (
                true,
                Other,
                "_Generic __label__ __real __real__ __imag __imag__ __func__ __FUNCTION__ __PRETTY_FUNCTION__",
            ),
            (
                is_cxx,
                Other,
                "catch delete new this typeid export static_cast const_cast dynamic_cast reinterpret_cast",
            ),
            (is_cxx, Other, "and and_eq bitand bitor compl not not_eq or or_eq xor xor_eq"),
            (cxx20, Other, "co_await co_return co_yield"),
        ];
        let reserved = table.into_iter().filter(|&(is_reserved, ..)| is_reserved);
        let words =
            reserved.flat_map(|(_, keyword, words)| words.split(' ').map(move |word| (word, keyword)));
        Self(words.map(|entry| (hash::of_name(entry.0.as_bytes()), entry)).collect())
    }

    #[inline]
    pub fn of(&self, token: &Output) -> Option<Keyword> {
        if token.kind != Kind::Name {
            return None;
        }
        self.0.get(&token.hash).filter(|(text, _)| text.as_bytes() == token.text).map(|&(_, keyword)| keyword)
    }
}
