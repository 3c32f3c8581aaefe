//! How far a unit's tokens let the path of its checkout into its code and data.

use bstr::ByteSlice;

use super::positions::{Seen, seen_by};
use super::unused::Case;
use crate::cc::flags::prefix_map;
use crate::cc::imprint::Reach;
use crate::cc::language::Language;
use crate::cc::setup::Setup;
use crate::files::Checkout;
use crate::hash;
use crate::source::preprocess::{Preprocessor, Result};

/// A unit whose files have not been edited, for a worker.
pub struct Inquiry {
    /// The macros that the command line defines with a root in them.
    macros: Vec<u64>,
    /// Clang's name for a lambda or an unnamed class has the path of its file, which no prefix map reaches.
    names_types_by_path: bool,
    has_maps: bool,
    case: Option<Case>,
}

impl Inquiry {
    pub fn new(setup: &Setup, checkout: &Checkout, is_clang: bool, case: Option<Case>) -> Self {
        let directives = setup.directives();
        let definitions = directives.lines().filter_map(|line| line.strip_prefix(b"#define "));
        Self {
            macros: definitions
                .filter(|definition| checkout.roots_in(definition).contains(&true))
                .filter_map(|definition| {
                    definition.split(|byte| b" (".contains(byte)).next().map(hash::of_name)
                })
                .collect(),
            names_types_by_path: is_clang && setup.language == Language::Cxx,
            has_maps: setup.has_flag(|flag| prefix_map(flag).is_some()),
            case,
        }
    }

    pub fn reach(&self) -> Reach {
        let read = |case: &Case| {
            case.preprocessing.run(&case.source, |preprocessor| {
                let reach = self.read(preprocessor)?;
                case.check_agreement(preprocessor).map(|()| reach)
            })
        };
        let widest =
            if self.macros.is_empty() && !self.names_types_by_path { Reach::FileNames } else { Reach::Roots };
        self.case.as_ref().and_then(|case| read(case).ok()).unwrap_or(widest)
    }

    fn read(&self, preprocessor: &mut Preprocessor) -> Result<Reach> {
        let (dialect, mut reach) = (preprocessor.dialect(), Reach::Nothing);
        // For each open parenthesis, the token before it.
        let (mut callees, mut previous) = (Vec::<&[u8]>::new(), [&b""[..]; 2]);
        let mut ends_assertion = false;
        preprocessor.for_each(|token| {
            if std::mem::take(&mut ends_assertion) && token.text != b")" {
                reach = Reach::Roots;
            }
            match (token.text, seen_by(token.text, dialect)) {
                (b"(", _) => callees.push(previous[1]),
                (b")", _) => drop(callees.pop()),
                (_, Seen::None) | (b"__builtin_LINE" | b"__builtin_COLUMN", _) => {}
                // As the last argument of the C library's function it is only passed on, and a search of the
                // object finds that.
                (_, Seen::OfUnnamedTypes)
                    if previous == [&b","[..], b"__extension__"]
                        && callees.last().is_some_and(|&callee| callee == b"__assert_fail") =>
                {
                    ends_assertion = true
                }
                (b"__builtin_FILE" | b"__builtin_FILE_NAME", _) => reach = reach.max(Reach::FileNames),
                _ if dialect.is_clang => reach = Reach::Roots,
                _ => reach = reach.max(Reach::FileNames),
            }
            previous = [previous[1], token.text];
        })?;
        let findings = &preprocessor.findings;
        // A `#line` can spell out a path that a map matches in one checkout alone.
        if findings.has_line_directive && self.has_maps
            || self.macros.iter().any(|name| findings.expanded.contains_key(name))
        {
            return Ok(Reach::Roots);
        }
        Ok(if findings.names_a_file { reach.max(Reach::FileNames) } else { reach })
    }
}
