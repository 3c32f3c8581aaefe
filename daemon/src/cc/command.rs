//! Tells a compile, an archive or a link from any other command.

use std::fmt;

use bstr::{BString, ByteSlice};

use super::archive::Archive;
use super::compile::Compile;
use super::link::Link;
use super::shell;
use crate::graph::paths::split;

const MOST_RESPONSE_FILES: usize = 100;

pub enum Recognised {
    Compile(Compile),
    Archive(Archive),
    Link(Link),
}

/// Why a compile or link is run as written and never stored.
#[derive(Clone, PartialEq, Eq, Debug, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum NotCached {
    Wrapper(BString),
    UnknownFlag(BString),
    Variable(BString),
    UnknownCompiler(BString),
    CompilerConfiguration,
    Modules,
    OtherOutputs,
    LinkerListsNoInputs,
    LinkTimeOptimisation,
    ReadsClock,
    AssemblerReads,
    UnlistedInputs,
    TooLarge,
    Disabled,
}

impl fmt::Display for NotCached {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Wrapper(program) => write!(formatter, "it runs through the wrapper {program}"),
            Self::UnknownFlag(flag) => write!(formatter, "rbuild does not know the flag {flag}"),
            Self::Variable(name) => {
                write!(formatter, "under the variable {name}, a command does more than it says")
            }
            Self::UnknownCompiler(program) => {
                write!(formatter, "{program} did not answer as GCC or Clang does")
            }
            Self::CompilerConfiguration => {
                formatter.write_str("the compiler reads a specs or configuration file")
            }
            Self::Modules => formatter.write_str("it imports or provides a module"),
            Self::OtherOutputs => formatter.write_str("it declares outputs that rbuild cannot account for"),
            Self::LinkerListsNoInputs => formatter.write_str("the linker has no --dependency-file option"),
            Self::LinkTimeOptimisation => formatter.write_str("it links with -flto"),
            Self::ReadsClock => formatter.write_str("it uses __DATE__, __TIME__ or __TIMESTAMP__"),
            Self::AssemblerReads => formatter.write_str("its assembly reads files with .incbin or .include"),
            Self::UnlistedInputs => formatter.write_str("not every file that it reads can be listed"),
            Self::TooLarge => formatter.write_str("its output is over 256 MiB"),
            Self::Disabled => formatter.write_str("RBUILD_DISABLE has `cache`"),
        }
    }
}

/// A call of a compiler driver.
pub struct Call {
    /// What to run: as written, but without ccache.
    pub words: Vec<BString>,
    /// The words before the compiler, if it is reached through another program.
    pub launcher: Vec<BString>,
    pub program: BString,
    /// With response files read.
    pub arguments: Vec<BString>,
}

/// Reads a file that a command names.
pub type ReadFile<'a> = &'a dyn Fn(&[u8]) -> Option<Vec<u8>>;

pub fn file_name(path: &[u8]) -> &[u8] {
    split(path).1
}

pub fn extension(path: &[u8]) -> &[u8] {
    file_name(path).rsplit_once_str(".").unwrap_or_default().1
}

/// Allows a target before the name and a version after it, as in `arm-none-eabi-gcc-12`.
pub fn is_named(program: &[u8], names: &[&str]) -> bool {
    let is_variant =
        |part: &&[u8]| part.first().is_some_and(u8::is_ascii_digit) || matches!(*part, b"posix" | b"win32");
    let name = file_name(program).rsplit_str("-").find(|part| !is_variant(part));
    name.is_some_and(|name| names.iter().any(|known| known.as_bytes() == name))
}

pub fn is_compiler(program: &[u8]) -> bool {
    is_named(program, &["cc", "c++", "gcc", "g++", "clang", "clang++"])
        && !program.starts_with(b"-")
        && !program.contains(&b'=')
}

/// Such a file is not the same for the daemon as for the command, or is none at all.
pub fn is_device(path: &[u8]) -> bool {
    path == b"-"
        || path.starts_with(b"/proc/")
        || path.starts_with(b"/dev/") && !path.starts_with(b"/dev/shm/")
}

pub fn is_compiler_cache(program: &[u8]) -> bool {
    matches!(file_name(program), b"ccache" | b"sccache")
}

pub fn expand_responses(words: &[BString], read: ReadFile) -> Option<Vec<BString>> {
    let (mut expanded, mut opened) = (Vec::with_capacity(words.len()), 0);
    let mut ahead: Vec<BString> = words.iter().rev().cloned().collect();
    while let Some(word) = ahead.pop() {
        match word.strip_prefix(b"@") {
            Some(_) if opened == MOST_RESPONSE_FILES => return None,
            Some(path) => {
                opened += 1;
                ahead.extend(shell::response_words(&read(path)?)?.into_iter().rev());
            }
            None => expanded.push(word),
        }
    }
    Some(expanded)
}

impl Call {
    fn parse(mut words: Vec<BString>, read: ReadFile) -> Option<Self> {
        let launcher_words = match &words[..] {
            [cache, compiler, ..] if is_compiler_cache(cache) && is_compiler(compiler) => 1,
            [rbuild, cc, _, ..] if file_name(rbuild) == b"rbuild" && cc == "cc" => 2,
            _ => 0,
        };
        words.drain(..launcher_words);
        let compiler =
            words.iter().take_while(|word| *word != "-o").position(|word| is_compiler(word)).unwrap_or(0);
        // A compiler that is an option's value is not what the command is about.
        if words[..compiler].last().is_some_and(|before| before.starts_with(b"-") && before != "--") {
            return None;
        }
        let program = words.get(compiler)?.clone();
        let arguments = expand_responses(&words[compiler + 1..], read)?;
        Some(Self { launcher: words[..compiler].to_vec(), program, arguments, words })
    }

    pub fn wrapper(&self) -> Option<NotCached> {
        let first = self.launcher.first().or((!is_compiler(&self.program)).then_some(&self.program));
        first.map(|program| NotCached::Wrapper(program.clone()))
    }
}

/// Skips CMake's empty steps. What follows the command is None if it is only those.
pub fn next_command(mut script: &[u8]) -> Option<(Vec<BString>, Option<&[u8]>)> {
    loop {
        match shell::first_command(script)? {
            (words, Some(rest)) if words == [":"] => script = rest,
            (words, rest) => return Some((words, rest.filter(|rest| rest.trim_ascii() != b":"))),
        }
    }
}

pub fn recognise(script: &[u8], read: ReadFile) -> Option<Recognised> {
    let (words, rest) = next_command(script)?;
    if let Some(archive) = Archive::parse(&words, rest, read) {
        return Some(Recognised::Archive(archive));
    }
    let call = Call::parse(words, read)?;
    if call.arguments.iter().any(|argument| argument == "-c") {
        return rest.is_none().then(|| Compile::parse(call, read))?.map(Recognised::Compile);
    }
    rest.is_none_or(shell::is_one_chain).then(|| Link::parse(call, rest))?.map(Recognised::Link)
}
