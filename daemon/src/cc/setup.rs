//! A compiler with its flags, and what follows from them.

use bstr::{BString, ByteSlice};
use rbuild_protocol::Environment;

use super::flags::{self, Argument, Effect};
use super::language::Language;
use crate::graph::paths::tidy;
use crate::source::search::Named;

/// What the units of one target have in common: everything but the names of their own files.
#[derive(Clone, PartialEq, Eq, Hash, Debug)]
pub struct Setup {
    pub launcher: Vec<BString>,
    pub program: BString,
    pub language: Language,
    pub flags: Vec<BString>,
}

impl Setup {
    pub fn arguments(&self) -> impl Iterator<Item = Argument<'_>> {
        flags::arguments(&self.flags)
    }

    pub fn command(&self) -> Vec<BString> {
        self.launcher.iter().chain([&self.program]).chain(&self.flags).cloned().collect()
    }

    pub fn values(&self, flag: &'static str) -> impl Iterator<Item = &[u8]> {
        self.arguments().filter_map(move |argument| argument.value_of(flag))
    }

    pub fn folders(&self, flag: &'static str) -> impl Iterator<Item = BString> {
        self.values(flag).map(|folder| tidy(folder).into_owned().into())
    }

    /// The folders that the command and its environment add to the compiler's own, with those.
    pub fn search_folders(&self, environment: &Environment, built_in: &[BString]) -> Named {
        let named = |flag| self.values(flag).map(BString::from);
        let listed = |variable: &str| {
            let list = environment.get(variable).filter(|list| !list.is_empty());
            let folders = list.into_iter().flat_map(|list| list.split_str(":"));
            folders.map(|folder| BString::from(if folder.is_empty() { b"." } else { folder }))
        };
        let own_variable =
            if self.language == Language::Cxx { "CPLUS_INCLUDE_PATH" } else { "C_INCLUDE_PATH" };
        let system = named("-isystem").chain(listed(own_variable)).chain(built_in.iter().cloned());
        Named {
            quoted: named("-iquote").collect(),
            user: named("-I").chain(listed("CPATH")).collect(),
            system: system.chain(named("-idirafter")).chain(named("--embed-dir=")).collect(),
        }
    }

    /// The old and new prefixes of `-ffile-prefix-map` and of `own_flag`.
    pub fn prefix_maps(&self, own_flag: &'static str) -> impl Iterator<Item = (&[u8], &[u8])> {
        let applies = |flag: &&BString| {
            flag.starts_with(own_flag.as_bytes()) || flag.starts_with(b"-ffile-prefix-map=")
        };
        self.flags.iter().filter(applies).filter_map(|flag| flags::prefix_map(flag))
    }

    /// The files of `-imacros` and `-include`, in the order in which they are read.
    pub fn forced_includes(&self) -> impl Iterator<Item = &[u8]> {
        let named = |flag: &'static [u8]| {
            self.arguments()
                .filter(move |argument| argument.flag == flag)
                .filter_map(|argument| argument.value)
        };
        named(b"-imacros").chain(named(b"-include"))
    }

    pub fn makes_precompiled_header(&self) -> bool {
        self.values("-x").any(|language| language.ends_with(b"-header"))
    }

    pub fn is_lto(&self) -> bool {
        self.flags.iter().any(|flag| flag.starts_with(b"-flto"))
    }

    /// Errs towards yes.
    pub fn has_debug_info(&self) -> bool {
        self.arguments()
            .filter(|argument| argument.flag.starts_with(b"-g"))
            .last()
            .is_some_and(|last| last.flag != b"-g0")
    }

    pub fn optimises(&self) -> bool {
        self.arguments()
            .filter(|argument| argument.flag.starts_with(b"-O"))
            .last()
            .is_some_and(|last| last.flag != b"-O0")
    }

    /// The first flag under which unused code or positions can reach the object or its diagnostics.
    /// GCC's AddressSanitizer records no more than its debug information does.
    pub fn obstacle(&self, is_gcc: bool) -> Option<&[u8]> {
        let is_harmless = |flag: &[u8]| is_gcc && flag == b"-fsanitize=address";
        self.arguments()
            .map(|argument| argument.flag)
            .find(|flag| flags::effect(flag) != Effect::Plain && !is_harmless(flag))
    }

    /// Colours are always stored, and the client removes them if it has no use for them.
    pub fn colour_flag(&self) -> Option<BString> {
        let is_chosen = self.has_flag(|flag| flag.starts_with(b"-f") && flag.contains_str("color"));
        (self.language != Language::Assembly && !is_chosen).then(|| "-fdiagnostics-color=always".into())
    }

    pub fn has_flag(&self, wanted: impl Fn(&[u8]) -> bool) -> bool {
        self.arguments().any(|argument| wanted(argument.flag))
    }

    /// The flags that are not about macros or headers.
    pub fn general_flags(&self) -> impl Iterator<Item = Argument<'_>> {
        let is_general = |flag: &[u8]| {
            !matches!(flag, [b'-', b'D' | b'U' | b'I' | b'x', ..]) && !flag.starts_with(b"-Wp,")
        };
        self.arguments().filter(move |argument| {
            is_general(argument.flag)
                && (!argument.flag.starts_with(b"-i") || argument.flag.starts_with(b"-isysroot"))
        })
    }

    /// `-D`, `-U` and `-include` as directives, in the order in which compilers apply them.
    pub fn directives(&self) -> Vec<u8> {
        let passed_on = self.arguments().filter_map(|argument| {
            Some(Argument { flag: argument.flag.strip_prefix(b"-Wp,")?, value: None })
        });
        let macros = self.arguments().chain(passed_on).filter_map(|argument| {
            match (argument.value_of("-D"), argument.value_of("-U")) {
                (Some(definition), _) => {
                    let (name, value) = definition.split_once_str("=").unwrap_or((definition, b"1"));
                    Some(
                        [b"#define ", name, b" ", value.lines().next().unwrap_or_default(), b" /**/\n"]
                            .concat(),
                    )
                }
                (_, name) => Some([b"#undef ", name?, b"\n"].concat()),
            }
        });
        bstr::concat(
            macros.chain(self.forced_includes().map(|name| [b"#include \"", name, b"\"\n"].concat())),
        )
    }

    /// Whether the working directory can reach the object.
    pub fn names_its_directory(&self) -> bool {
        self.has_debug_info()
            || self.obstacle(false).is_some()
            || self.flags.iter().any(|flag| flag == "-fdiagnostics-absolute-paths")
    }
}
