//! The keywords and attributes by which declarations are judged.

use std::sync::OnceLock;

use rustc_hash::FxHashSet;

use crate::cc::preprocess::{Token, name_hash};

/// Tokens carry their hashes, so that looking one up touches no text.
pub struct Words(&'static str, OnceLock<FxHashSet<u64>>);

impl Words {
    const fn new(words: &'static str) -> Self {
        Self(words, OnceLock::new())
    }

    #[inline]
    pub fn has_hash(&self, hash: u64) -> bool {
        self.1
            .get_or_init(|| self.0.split_ascii_whitespace().map(|word| name_hash(word.as_bytes())).collect())
            .contains(&hash)
    }

    #[inline]
    pub fn has(&self, token: &Token) -> bool {
        self.has_hash(token.hash)
    }
}

pub static TYPES: Words = Words::new(
    "void char short int long float double signed unsigned _Bool bool _Complex __int128 __signed__ __signed wchar_t \
     char8_t char16_t char32_t",
);

pub static QUALIFIERS: Words = Words::new(
    "const volatile restrict __restrict __restrict__ __const __volatile__ __extension__ extern static inline __inline \
     __inline__ typedef register _Noreturn constexpr",
);

/// A C declaration with one of these can have an effect though nothing names it.
pub static ACTIVE_IN_C: Words = Words::new(
    "asm __asm __asm__ _Static_assert static_assert _Thread_local __thread thread_local _Atomic _Alignas alignas auto \
     __auto_type __label__ __func__ __FUNCTION__ __PRETTY_FUNCTION__ __declspec constexpr",
);

pub static TYPE_OF: Words = Words::new("typeof __typeof __typeof__ typeof_unqual");

/// Keywords that a plain C++ prototype does not have.
pub static ACTIVE_IN_CXX: Words = Words::new(
    "asm __asm __asm__ auto class concept consteval constexpr constinit decltype delete enum explicit export final friend \
     import inline __inline __inline__ module namespace new operator override requires return static_assert struct \
     template this thread_local throw try typedef typename typeof __typeof __typeof__ union using virtual",
);

/// What a C++ function over built-in types may say besides types and its own names.
pub static PLAIN_STATEMENTS: Words =
    Words::new("return if else for while do break continue true false sizeof noexcept");

/// Without their underscores.
pub static HARMLESS_ATTRIBUTES: Words = Words::new(
    "visibility nonnull format format_arg warn_unused_result noreturn pure const malloc nothrow leaf deprecated unused cold \
     hot noinline always_inline packed aligned returns_nonnull alloc_size sentinel access nodiscard maybe_unused fallthrough",
);

/// The compiler calls these though no code spells them.
pub static UNSPELLED: Words = Words::new(
    "begin end get main atexit mcount memcpy memmove memset memcmp bcmp bzero abort await_ready await_suspend await_resume \
     await_transform get_return_object get_return_object_on_allocation_failure initial_suspend final_suspend \
     unhandled_exception yield_value return_void return_value from_promise from_address address size data",
);

/// With one of these in use, any position can reach the object.
pub static POSITIONS: Words =
    Words::new("__builtin_LINE __builtin_COLUMN __builtin_source_location __builtin_dump_struct");
