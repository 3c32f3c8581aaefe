//! The command line of a link.

use bstr::{BString, ByteSlice};

use super::command::{Call, NotCached, extension, file_name, is_device};
use super::flags::{self, Effect};
use super::language::Language;
use crate::source::words::Words;

pub struct Link {
    pub call: Call,
    pub output: BString,
    /// The objects and libraries that are given by path.
    pub inputs: Vec<BString>,
    /// Scripts and lists that flags name, or may name.
    pub named_files: Vec<BString>,
    /// From `-L`, `-rpath` and `-rpath-link`.
    pub folders: Vec<BString>,
    /// The names after `-l`.
    pub libraries: Vec<BString>,
    pub depfile: Option<BString>,
    /// The script that follows the link's `&&`.
    pub post_build: Option<BString>,
    pub not_cached: Option<NotCached>,
}

static DRIVER_FLAGS: Words = Words::new(
    "-shared -static -static-pie -pie -no-pie -rdynamic -s -r -u -z -e -nostdlib -nostdlib++ -nodefaultlibs -nostartfiles \
     -static-libgcc -shared-libgcc -static-libstdc++ -static-libasan -static-libubsan -static-libtsan",
);

/// Linker options, without their dashes.
static SWITCHES: Words = Words::new(
    "as-needed no-as-needed push-state pop-state start-group end-group ( ) whole-archive no-whole-archive Bstatic Bdynamic \
     Bsymbolic Bsymbolic-functions no-undefined allow-shlib-undefined no-allow-shlib-undefined gc-sections no-gc-sections \
     export-dynamic E no-export-dynamic enable-new-dtags disable-new-dtags build-id fatal-warnings no-fatal-warnings \
     warn-common warn-shared-textrel sort-common relax no-relax s S x X strip-all strip-debug discard-all discard-locals \
     eh-frame-hdr gdb-index color-diagnostics no-undefined-version undefined-version allow-multiple-definition pie no-pie \
     no-copy-dt-needed-entries threads O0 O1 O2 O3 nostdlib static shared default-symver",
);
static SETTINGS: Words = Words::new(
    "soname h z u e m O undefined entry wrap defsym hash-style icf exclude-libs compress-debug-sections sort-section \
     unresolved-symbols dynamic-linker export-dynamic-symbol pack-dyn-relocs thread-count l",
);
static SCRIPTS: Words = Words::new("version-script dynamic-list T script retain-symbols-file");

impl Link {
    pub fn parse(call: Call, post_build: Option<&[u8]>) -> Option<Self> {
        let (output, inputs, named_files, folders, libraries, depfile) = Default::default();
        let not_cached = call.wrapper();
        let mut link = Self {
            call,
            output,
            inputs,
            named_files,
            folders,
            libraries,
            depfile,
            post_build: post_build.map(Into::into),
            not_cached,
        };
        let arguments = std::mem::take(&mut link.call.arguments);
        let mut for_linker = Vec::new();
        for argument in flags::arguments(&arguments) {
            match argument.flag {
                b"-E" | b"-S" | b"-M" | b"-MM" | b"-" | b"-###" | [b'-', b'x', ..] => return None,
                b"-Xlinker" => for_linker.push(argument.value?),
                [b'-', b'W', b'l', b',', list @ ..] => for_linker.extend(list.split_str(",")),
                [b'-', b'o', ..] => link.output = argument.value_of("-o")?.into(),
                [b'-', b'L', ..] => link.folders.push(argument.value_of("-L")?.into()),
                [b'-', b'T', ..] => link.named_files.push(argument.value_of("-T")?.into()),
                [b'-', b'l', ..] => link.libraries.push(argument.value_of("-l")?.into()),
                flag if flag.starts_with(b"-flto") => {
                    link.not_cached.get_or_insert(NotCached::LinkTimeOptimisation);
                }
                flag @ [b'-', ..]
                    if DRIVER_FLAGS.contains(flag) || flags::effect(flag) != Effect::Unknown => {}
                flag @ [b'-', ..] => link.unknown(flag, argument.possible_files()),
                path if Language::of_file(path).is_some() => return None,
                path => link.inputs.push(path.into()),
            }
        }
        link.linker_options(&for_linker);
        link.named_files
            .extend(link.call.launcher.iter().skip(1).filter(|word| !word.starts_with(b"-")).cloned());
        link.call.arguments = arguments;
        let has_code = link
            .inputs
            .iter()
            .any(|input| matches!(extension(input), b"o" | b"obj" | b"a") || is_shared_library(input));
        let is_ordinary =
            !link.output.is_empty() && !link.depfile.as_deref().is_some_and(|path| is_device(path));
        (has_code && is_ordinary).then_some(link)
    }

    fn unknown<'a>(&mut self, flag: &[u8], files: impl Iterator<Item = &'a [u8]>) {
        self.not_cached.get_or_insert_with(|| NotCached::UnknownFlag(flag.into()));
        self.named_files.extend(files.map(BString::from));
    }

    fn linker_options(&mut self, words: &[&[u8]]) {
        let mut words = words.iter().copied();
        while let Some(word) = words.next() {
            let option = word.trim_start_with(|letter| letter == '-');
            let (name, attached) =
                option.split_once_str("=").map_or((option, None), |(name, value)| (name, Some(value)));
            let mut value = || attached.or_else(|| words.next()).unwrap_or_default();
            match name {
                _ if word.starts_with(b"@") => self.unknown(word, [&word[1..]].into_iter()),
                _ if option.len() == word.len() => self.inputs.push(word.into()),
                b"build-id" if attached == Some(b"uuid") => self.unknown(word, None.into_iter()),
                b"rpath" | b"rpath-link" | b"L" => {
                    self.folders.extend(value().split_str(":").map(BString::from))
                }
                b"dependency-file" => self.depfile = Some(value().into()),
                // What these name is written, not read.
                b"Map" | b"out-implib" => {
                    value();
                    self.unknown(word, None.into_iter());
                }
                _ if SWITCHES.contains(name) => {}
                _ if SETTINGS.contains(name) => drop(value()),
                _ if SCRIPTS.contains(name) => self.named_files.push(value().into()),
                [b'L', folder @ ..] => self.folders.push(folder.into()),
                [b'T', script @ ..] if script.contains(&b'.') => self.named_files.push(script.into()),
                _ => self.unknown(word, attached.into_iter()),
            }
        }
    }

    /// The same call with another output, and no depfile.
    pub fn redirected(&self, output: &[u8]) -> Vec<BString> {
        let mut words: Vec<BString> =
            self.call.launcher.iter().chain([&self.call.program]).cloned().collect();
        let kept = flags::arguments(&self.call.arguments).filter(|argument| {
            !argument.flag.starts_with(b"-o") && !argument.flag.starts_with(b"-Wl,--dependency-file=")
        });
        words.extend(kept.flat_map(|argument| argument.words()).map(BString::from));
        words.extend(["-o".into(), output.into()]);
        words
    }
}

pub fn is_shared_library(path: &[u8]) -> bool {
    let name = file_name(path);
    let is_version = |version: &[u8]| version.iter().all(|byte| byte.is_ascii_digit() || *byte == b'.');
    name.rsplit_once_str(".so").is_some_and(|(_, version)| is_version(version))
}

/// The names that could be found in place of a library or start-up file that was searched for.
pub fn rivals(found: &[u8]) -> Vec<Vec<u8>> {
    let name = file_name(found);
    match name.strip_suffix(b".so").or_else(|| name.strip_suffix(b".a")) {
        Some(stem) => vec![[stem, b".so"].concat(), [stem, b".a"].concat()],
        None => vec![name.to_vec()],
    }
}
