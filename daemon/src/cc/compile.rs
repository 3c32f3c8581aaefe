//! The command line of a compile.

use bstr::{BString, ByteSlice};

use super::command::{Call, NotCached, ReadFile, extension, is_compiler, is_device};
use super::flags::{self, Argument, Effect};
use super::language::{Language, is_header};
use super::setup::Setup;
use crate::graph::paths::join;

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Listing {
    None,
    /// `-MMD`
    UserHeaders,
    /// `-MD`
    AllHeaders,
}

pub struct Compile {
    pub words: Vec<BString>,
    pub setup: Setup,
    pub source: BString,
    pub output: BString,
    pub listing: Listing,
    pub depfile: Option<BString>,
    /// `-MT`, `-MQ` and `-MP`, which shape the depfile alone.
    pub depfile_flags: Vec<BString>,
    /// Files that flags name, or may name.
    pub named_files: Vec<BString>,
    pub not_cached: Option<NotCached>,
}

impl Compile {
    pub fn parse(call: Call, read: ReadFile) -> Option<Self> {
        let mut not_cached = call.wrapper();
        let (mut sources, mut output, mut depfile, mut listing, mut named_language) =
            (Vec::new(), None, None, Listing::None, None);
        let (mut flags, mut depfile_flags, mut named_files) = (Vec::new(), Vec::new(), Vec::new());
        let mut clang_pch = ClangPch::default();
        let has_mapper = call.arguments.iter().any(|flag| flag.starts_with(b"-fmodule-mapper="));
        for argument in flags::arguments(&call.arguments) {
            let mut doubt = None;
            match argument.flag {
                b"-c" => continue,
                b"-E" | b"-S" | b"-M" | b"-MM" | b"-" | b"-fsyntax-only" | b"-###" => return None,
                b"-MD" => listing = if listing == Listing::None { Listing::AllHeaders } else { listing },
                b"-MMD" => listing = Listing::UserHeaders,
                [b'-', b'M', b'F', ..] => depfile = Some(argument.value_of("-MF")?.into()),
                b"-MP" | [b'-', b'M', b'T' | b'Q', ..] => {
                    depfile_flags.extend(argument.words().map(BString::from))
                }
                [b'-', b'o', ..] if output.is_none() => {
                    output = Some(BString::from(argument.value_of("-o")?))
                }
                [b'-', b'x', ..] if sources.is_empty() => named_language = Some(argument.value_of("-x")?),
                [b'-', ..] => {
                    flags.extend(argument.words().map(BString::from));
                    if let Some(mapper) = argument.value_of("-fmodule-mapper=") {
                        // CMake gives every C++20 unit a mapper, which lists no module for an ordinary one.
                        let is_empty = |text: Vec<u8>| {
                            text.lines().all(|line| line.is_empty() || line.starts_with(b"$root "))
                        };
                        doubt = (!read(mapper).is_some_and(is_empty)).then_some(NotCached::Modules);
                    } else if argument.flag.starts_with(b"-fmodule-file=")
                        || argument.flag.starts_with(b"-fmodule-output")
                    {
                        doubt = Some(NotCached::Modules);
                        named_files.extend(argument.possible_files().map(BString::from));
                    } else if flags::effect(argument.flag) == Effect::Unknown
                        && !(has_mapper
                            && matches!(
                                argument.flag,
                                b"-fmodules-ts" | b"-fmodules" | b"-fdeps-format=p1689r5"
                            ))
                        && !clang_pch.accept(argument, &mut named_files)
                    {
                        doubt = Some(NotCached::UnknownFlag(argument.flag.into()));
                        named_files.extend(argument.possible_files().map(BString::from));
                    }
                }
                word => sources.push(word),
            }
            not_cached = not_cached.or(doubt);
        }
        // An unknown flag may have a value, which looks like another source.
        let source = match sources[..] {
            [source] => source,
            _ if not_cached.is_none() => return None,
            _ => sources.iter().copied().find(|source| Language::of_file(source).is_some())?,
        };
        named_files.extend(sources.iter().filter(|&&other| other != source).map(|&other| other.into()));
        let language = match named_language {
            None if is_header(source) => return None,
            None => Language::of_file(source)?,
            Some(b"c" | b"c-header") => Language::C,
            Some(b"c++" | b"c++-header" | b"c++-module") => Language::Cxx,
            Some(b"assembler" | b"assembler-with-cpp") => Language::Assembly,
            Some(_) => return None,
        };
        let is_promoted = language == Language::C
            && named_language.is_none()
            && super::command::file_name(&call.program).contains_str("++");
        let language = if is_promoted { Language::Cxx } else { language };
        if let Some(name) = named_language {
            flags.extend(["-x".into(), name.into()]);
        }
        let output = output?;
        if !is_compiler(&call.program) && !matches!(extension(&output), b"o" | b"obj" | b"gch" | b"pch") {
            return None;
        }
        if listing != Listing::None {
            depfile.get_or_insert_with(|| with_extension(&output, "d"));
        }
        if is_device(source) || depfile.as_deref().is_some_and(|path| is_device(path)) {
            return None;
        }
        named_files.extend(call.launcher.iter().skip(1).filter(|word| !word.starts_with(b"-")).cloned());
        Some(Self {
            source: source.into(),
            setup: Setup { launcher: call.launcher, program: call.program, language, flags },
            words: call.words,
            output,
            listing,
            depfile,
            depfile_flags,
            named_files,
            not_cached,
        })
    }

    /// The files that flags make the compiler write beside the object. They name it, or it them.
    pub fn side_outputs(&self) -> Vec<BString> {
        let mut extensions: Vec<&str> =
            self.setup.flags.iter().filter_map(|flag| side_extension(flag)).collect();
        extensions.sort_unstable();
        extensions.dedup();
        extensions.into_iter().map(|extension| with_extension(&self.output, extension)).collect()
    }

    /// Where `-fprofile-use` may look.
    pub fn profile_data(&self, directory: &[u8]) -> Vec<BString> {
        let counters = with_extension(&self.output, "gcda");
        let mangled = join(directory, &counters).replace("..", "^").replace("/", "#");
        let folders =
            self.setup.flags.iter().filter_map(|flag| {
                flag.strip_prefix(b"-fprofile-use").or(flag.strip_prefix(b"-fprofile-dir"))
            });
        let places = folders.flat_map(|value| {
            [&counters[..], &mangled, b"default.profdata"]
                .map(|name| join(value.strip_prefix(b"=").unwrap_or(b"."), name))
        });
        places.map(BString::from).collect()
    }

    pub fn names_its_output(&self) -> bool {
        let names_counters = self.setup.flags.iter().any(|flag| flag == "-fprofile-arcs");
        names_counters
            || self.setup.makes_precompiled_header()
            || self.setup.is_lto()
            || !self.side_outputs().is_empty()
    }

    /// The same call with another output, and no depfile.
    pub fn redirected(&self, output: &[u8]) -> Vec<BString> {
        let mut words = self.setup.command();
        words.extend(["-o".into(), output.into(), "-c".into(), self.source.clone()]);
        words
    }
}

/// Of the file that the flag makes the compiler write beside the object.
pub fn side_extension(flag: &[u8]) -> Option<&'static str> {
    match flag {
        b"-gsplit-dwarf" => Some("dwo"),
        b"--coverage" | b"-ftest-coverage" => Some("gcno"),
        b"-fstack-usage" => Some("su"),
        _ => None,
    }
}

fn with_extension(path: &[u8], new: &str) -> BString {
    let old = extension(path).len();
    [&path[..path.len() - old], if old == 0 { b"." } else { b"" }, new.as_bytes()].concat().into()
}

/// The `-Xclang` arguments with which CMake makes and uses a precompiled header.
#[derive(Default)]
struct ClangPch {
    expects_file: bool,
}

impl ClangPch {
    fn accept(&mut self, argument: Argument, named_files: &mut Vec<BString>) -> bool {
        match (argument.flag, argument.value) {
            (b"-Xclang", Some(file)) if std::mem::take(&mut self.expects_file) => {
                named_files.push(file.into())
            }
            (b"-include-pch", Some(file)) => named_files.push(file.into()),
            (b"-Xclang", Some(b"-include-pch" | b"-include")) => self.expects_file = true,
            (b"-Xclang", Some(b"-emit-pch" | b"-fno-pch-timestamp")) => {}
            _ => return false,
        }
        true
    }
}
