//! What one compiler, with one set of flags, predefines and supports. All of it is the compiler's own word.

use std::sync::Arc;

use bstr::{BString, ByteSlice};
use parking_lot::RwLock;
use rustc_hash::FxHashMap;

use super::{Lexed, Source};

pub struct Dialect {
    pub predefined: Arc<Source>,
    /// A name alone asks whether it is defined; `name(operand)` asks for its value.
    pub answers: RwLock<FxHashMap<BString, i64>>,
    pub is_cxx: bool,
    pub is_clang: bool,
    pub(super) has_true: bool,
    pub(super) has_unsigned_wchar: bool,
    pub(super) keeps_lone_comma: bool,
    has_raw_strings: bool,
    has_digit_separators: bool,
}

impl Dialect {
    /// `predefined` is the output of `-dM -E`.
    pub fn new(predefined: &[u8], answers: FxHashMap<BString, i64>) -> Self {
        let value = |name: &str| {
            let start = format!("#define {name} ");
            let value = predefined.lines().find_map(|line| line.strip_prefix(start.as_bytes()))?;
            value.to_str().ok()?.trim_end_matches('L').parse::<u64>().ok()
        };
        let (cxx, c) = (value("__cplusplus").unwrap_or(0), value("__STDC_VERSION__").unwrap_or(0));
        let (is_clang, is_strict) = (value("__clang__").is_some(), value("__STRICT_ANSI__").is_some());
        Self {
            predefined: Source::of_text(predefined),
            answers: RwLock::new(answers),
            is_cxx: cxx > 0,
            is_clang,
            has_true: cxx > 0 || c >= 202_311,
            has_unsigned_wchar: predefined.contains_str("#define __WCHAR_TYPE__ unsigned")
                || predefined.contains_str("__WCHAR_TYPE__ short unsigned"),
            keeps_lone_comma: is_strict && !(is_clang && cxx > 0),
            has_raw_strings: cxx >= 201_103 || c >= 199_901 && !is_strict && !is_clang,
            has_digit_separators: cxx >= 201_402 || c >= 202_311,
        }
    }

    pub fn answer(&self, question: &BString) -> Option<i64> {
        self.answers.read().get(question).copied()
    }

    /// What in the file this compiler would cut into other tokens than the lexer has.
    pub(super) fn misreads(&self, lexed: &Lexed) -> Option<&'static str> {
        match () {
            _ if lexed.has_raw_string && !self.has_raw_strings => {
                Some("a raw string, which this standard lacks")
            }
            _ if lexed.has_digit_separator && !self.has_digit_separators => {
                Some("a digit separator, which this standard lacks")
            }
            _ => None,
        }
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
