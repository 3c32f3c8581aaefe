//! What one compiler, with one set of flags, predefines and supports. All of it is the compiler's own word.

use std::sync::Arc;

use bstr::{BString, ByteSlice};
use parking_lot::RwLock;
use rustc_hash::FxHashMap;

use super::declarations::Keywords;
use super::lexed::Lexed;
use super::preprocess::Source;

/// The standards after these have constructs that record their own text, or reflect on what is unused.
const LATEST_C: i64 = 202_311;
const LATEST_CXX: i64 = 202_302;

/// Text whose list of macros, under `-dM`, also says how the compiler reads what standards differ on.
pub const PROBE: &str = r#"#define __rbuild_second(a, b, ...) b
#define __rbuild_count(a, b, c, ...) c
#if true
#define __rbuild_has_true 1
#endif
#if '\377' > 0
#define __rbuild_has_unsigned_char 1
#endif
#if L'\0' - 1 > 0
#define __rbuild_has_unsigned_wchar 1
#endif
#if 0
#elifndef __rbuild_never
#define __rbuild_has_elifdef 1
#endif
#define __rbuild_comma(...) __rbuild_count(0, ##__VA_ARGS__, 1, 0, 0)
#if __rbuild_comma()
#define __rbuild_keeps_lone_comma 1
#endif
#define __rbuild_option(...) __rbuild_count(__VA_OPT__(,), 1, 0, 0)
#if __rbuild_option(1)
#define __rbuild_has_va_opt 1
#endif
#if __rbuild_second(R"(",0,")", 1, 1)
#define __rbuild_has_raw_strings 1
#endif
#if __rbuild_second(0'0, 1, 0'0, 0, 0)
#define __rbuild_has_digit_separators 1
#endif
"#;

pub struct Dialect {
    pub predefined: Arc<Source>,
    /// A name alone asks whether it is defined; `name(operand)` asks for its value.
    pub answers: RwLock<FxHashMap<BString, i64>>,
    pub is_cxx: bool,
    pub is_clang: bool,
    /// False for a standard that is later than the parser.
    pub is_known: bool,
    pub keywords: Keywords,
    pub(super) has_true: bool,
    pub(super) has_unsigned_char: bool,
    pub(super) has_unsigned_wchar: bool,
    pub(super) has_elifdef: bool,
    pub(super) has_va_opt: bool,
    pub(super) has_literal_suffixes: bool,
    pub(super) keeps_lone_comma: bool,
    /// Under a prefix map, `__FILE__` loses its `./`.
    pub(super) tidies_mapped_names: bool,
    has_raw_strings: bool,
    has_digit_separators: bool,
}

/// A language and its version, as `__cplusplus` or `__STDC_VERSION__` gives it.
#[derive(Clone, Copy)]
pub struct Standard {
    pub is_cxx: bool,
    pub version: i64,
    pub is_strict: bool,
}

impl Dialect {
    /// `macros` is the output of `-dM -E` for [`PROBE`].
    pub fn new(macros: &[u8], answers: FxHashMap<BString, i64>) -> Self {
        let value = |name: &str| {
            let start = format!("#define {name} ");
            let value = macros.lines().find_map(|line| line.strip_prefix(start.as_bytes()))?;
            value.to_str().ok()?.trim_end_matches('L').parse::<i64>().ok()
        };
        let says = |name: &str| value(&format!("__rbuild_{name}")).is_some();
        let cxx = value("__cplusplus");
        let standard = Standard {
            is_cxx: cxx.is_some(),
            version: cxx.or(value("__STDC_VERSION__")).unwrap_or(0),
            is_strict: value("__STRICT_ANSI__").is_some(),
        };
        let predefined =
            macros.lines_with_terminator().filter(|line| !line.starts_with(b"#define __rbuild_"));
        Self {
            predefined: Source::of_text(&bstr::concat(predefined)),
            answers: RwLock::new(answers),
            is_cxx: standard.is_cxx,
            is_clang: value("__clang__").is_some(),
            is_known: standard.version <= if standard.is_cxx { LATEST_CXX } else { LATEST_C },
            keywords: Keywords::new(standard, value("__cpp_char8_t").is_some()),
            has_true: says("has_true"),
            has_unsigned_char: says("has_unsigned_char"),
            has_unsigned_wchar: says("has_unsigned_wchar"),
            has_elifdef: says("has_elifdef"),
            has_va_opt: says("has_va_opt"),
            has_literal_suffixes: cxx >= Some(201_103),
            keeps_lone_comma: says("keeps_lone_comma"),
            tidies_mapped_names: value("__clang_major__") >= Some(15),
            has_raw_strings: says("has_raw_strings"),
            has_digit_separators: says("has_digit_separators"),
        }
    }

    pub fn answer(&self, question: &[u8]) -> Option<i64> {
        self.answers.read().get(question.as_bstr()).copied()
    }

    /// What in the file this compiler would cut into other tokens than the lexer has.
    pub(super) fn misreads(&self, lexed: &Lexed) -> Option<&'static str> {
        if lexed.has_raw_string && !self.has_raw_strings {
            return Some("a raw string, which this standard lacks");
        }
        (lexed.has_digit_separator && !self.has_digit_separators)
            .then_some("a digit separator, which this standard lacks")
    }
}

/// Text whose preprocessed form has an answer to each question.
pub fn question_script(questions: &[BString]) -> Vec<u8> {
    let script = |question: &BString| match question.split_once_str("(") {
        Some((name, _)) => {
            [b"#ifdef ", name, b"\nanswer ", question, b"\n#else\nanswer 0\n#endif\n"].concat()
        }
        None => [b"#ifdef ", &question[..], b"\nanswer 1\n#else\nanswer 0\n#endif\n"].concat(),
    };
    bstr::concat(questions.iter().map(script))
}

pub fn read_answers(output: &[u8]) -> Option<Vec<i64>> {
    output
        .to_str()
        .ok()?
        .split("answer")
        .skip(1)
        .map(|answer| answer.trim().trim_end_matches('L').parse().ok())
        .collect()
}
