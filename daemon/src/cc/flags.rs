//! The flags of GCC and Clang that rbuild knows, and what each can do to a result.

use bstr::ByteSlice;

use crate::source::words::{Words, sees_unused_text};

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Effect {
    /// Reads and writes no file of its own.
    Plain,
    /// The same, but unused code or positions can reach the object.
    Instruments,
    Unknown,
}

/// Those whose value is the next argument.
fn takes_value(flag: &[u8]) -> bool {
    const FLAGS: &str = "-o -x -D -U -I -L -l -T -u -z -e -B -MF -MT -MQ -MJ -include -imacros -isystem -iquote -idirafter \
        -isysroot -iprefix -iwithprefix -iwithprefixbefore -imultilib -include-pch -ivfsoverlay -Xclang -Xlinker \
        -Xassembler -Xpreprocessor -mllvm -target -arch --param --sysroot --config -aux-info -specs -resource-dir \
        --serialize-diagnostics -dumpbase -dumpdir -wrapper";
    static SET: Words = Words::new(FLAGS);
    SET.contains(flag)
}

/// `-fNAME`, `-fno-NAME` and `-fNAME=VALUE`.
static PLAIN: Words = Words::new(
    "PIC pic PIE pie plt common builtin freestanding hosted exceptions cxx-exceptions non-call-exceptions rtti \
     strict-aliasing strict-overflow strict-enums strict-flex-arrays strict-float-cast-overflow wrapv wrapv-pointer trapv \
     omit-frame-pointer function-sections data-sections visibility visibility-inlines-hidden semantic-interposition \
     stack-protector stack-protector-strong stack-protector-all stack-clash-protection stack-check cf-protection \
     asynchronous-unwind-tables unwind-tables signed-char unsigned-char short-enums short-wchar signed-zeros \
     fast-math math-errno finite-math-only trapping-math rounding-math unsafe-math-optimizations associative-math \
     reciprocal-math fp-contract excess-precision cx-limited-range float-store single-precision-constant \
     inline inline-functions inline-limit inline-small-functions inline-functions-called-once unroll-loops peel-loops \
     tree-vectorize tree-slp-vectorize vectorize slp-vectorize vect-cost-model tree-loop-distribute-patterns tree-pre \
     tree-vrp tree-sra gcse crossjumping jump-tables optimize-sibling-calls delete-null-pointer-checks lifetime-dse \
     devirtualize ipa-icf ipa-pta ipa-sra ipa-cp ipa-cp-clone merge-constants merge-all-constants schedule-insns \
     schedule-insns2 align-functions align-loops align-jumps align-labels reorder-blocks reorder-functions \
     prefetch-loop-arrays expensive-optimizations aggressive-loop-optimizations zero-initialized-in-bss \
     zero-call-used-regs trivial-auto-var-init tls-model threadsafe-statics use-cxa-atexit gnu-unique ident \
     sized-deallocation aligned-new aligned-allocation char8_t coroutines coroutines-ts concepts permissive \
     elide-constructors access-control operator-names gnu-keywords asm ext-numeric-literals gnu89-inline \
     constexpr-depth constexpr-steps constexpr-ops-limit constexpr-loop-limit template-depth bracket-depth \
     template-backtrace-limit concepts-diagnostics-depth macro-backtrace-limit max-errors error-limit message-length \
     diagnostics-color color-diagnostics diagnostics-show-option diagnostics-show-caret caret-diagnostics \
     diagnostics-show-template-tree diagnostics-show-note-include-stack diagnostics-show-location diagnostics-urls \
     diagnostics-absolute-paths ansi-escape-codes show-column file-prefix-map debug-prefix-map macro-prefix-map \
     debug-compilation-dir file-compilation-dir random-seed var-tracking var-tracking-assignments addrsig \
     limit-debug-info standalone-debug lax-vector-conversions abi-version integrated-as use-ld \
     canonical-system-headers pch-instantiate-templates pch-preprocess",
);

static INSTRUMENTING: Words = Words::new(
    "sanitize sanitize-recover sanitize-trap sanitize-address-use-after-scope sanitize-address-use-after-return \
     sanitize-undefined-trap-on-error sanitize-memory-track-origins sanitize-coverage lto fat-lto-objects \
     lto-partition use-linker-plugin whole-program-vtables profile-arcs test-coverage profile-update profile-abs-path \
     profile-instr-generate coverage-mapping instrument-functions keep-inline-functions keep-static-functions \
     keep-static-consts eliminate-unused-debug-types eliminate-unused-debug-symbols emit-class-debug-always \
     emit-all-decls debug-macro debug-types-section toplevel-reorder openmp openmp-simd ms-extensions declspec blocks \
     input-charset exec-charset wide-exec-charset dollars-in-identifiers tabstop stack-usage implicit-templates \
     delayed-template-parsing pack-struct parse-all-comments split-stack",
);

static PLAIN_DEBUG: Words = Words::new(
    "-g -g0 -g1 -g2 -ggdb -ggdb0 -ggdb1 -ggdb2 -gdwarf -gdwarf-2 -gdwarf-3 -gdwarf-4 -gdwarf-5 -gdwarf32 -gdwarf64 -gz \
     -gz=zlib -gz=zstd -gz=none -gline-tables-only -gmlt -gcolumn-info -gno-column-info -gstrict-dwarf -glldb \
     -gno-record-gcc-switches -gno-split-dwarf -gdwarf-aranges -gsplit-dwarf",
);

/// `flag` is one argument, or a flag that takes a value without that value.
pub fn effect(flag: &[u8]) -> Effect {
    static OTHERS: Words =
        Words::new("-w -pipe -pthread -pedantic -pedantic-errors -nostdinc -nostdinc++ -Qunused-arguments");
    const PREFIXES: [&str; 17] = [
        "-D",
        "-U",
        "-I",
        "-O",
        "-B",
        "-std=",
        "--std=",
        "-stdlib=",
        "--param",
        "--target=",
        "-target",
        "--sysroot",
        "-isysroot",
        "-isystem",
        "-iquote",
        "-idirafter",
        "--gcc-toolchain=",
    ];
    match flag {
        b"-I-" | b"-mllvm" | [b'-', b'I', b'=', ..] => Effect::Unknown,
        b"-Wa,--noexecstack" | b"-include" | b"-imacros" => Effect::Plain,
        [b'-', b'W', b'p', b',', b'-', b'D' | b'U', definition @ ..] if !definition.contains(&b',') => {
            Effect::Plain
        }
        [b'-', b'W', b'a' | b'p' | b'l', b',', ..] => Effect::Unknown,
        [b'-', b'W', name @ ..] if sees_unused_text(name) => Effect::Instruments,
        [b'-', b'W', ..] => Effect::Plain,
        [b'-', b'm', ..] => Effect::Plain,
        b"-g3" | b"-ggdb3" | b"-ggnu-pubnames" | b"-pg" | b"--coverage" | b"-ansi" | b"-trigraphs" => {
            Effect::Instruments
        }
        [b'-', b'f', name @ ..] => {
            let name = name.strip_prefix(b"no-").unwrap_or(name);
            match name.split_str("=").next().unwrap_or(name) {
                name if PLAIN.contains(name) || name.starts_with(b"builtin-") => Effect::Plain,
                name if INSTRUMENTING.contains(name) => Effect::Instruments,
                _ => Effect::Unknown,
            }
        }
        _ if OTHERS.contains(flag) || PLAIN_DEBUG.contains(flag) => Effect::Plain,
        _ if PREFIXES.iter().any(|prefix| flag.starts_with(prefix.as_bytes())) => Effect::Plain,
        _ => Effect::Unknown,
    }
}

/// Whether the flag can change which programs the driver runs, or where they look.
pub fn selects_toolchain(flag: &[u8]) -> bool {
    const PREFIXES: [&str; 17] = [
        "-m",
        "-B",
        "--target",
        "-target",
        "--sysroot",
        "-isysroot",
        "-nostdinc",
        "-stdlib",
        "--gcc-",
        "-resource-dir",
        "-fno-integrated-as",
        "-no-integrated-as",
        "-specs",
        "--specs",
        "--config",
        "-fuse-ld",
        "--ld-path",
    ];
    flag != b"-mllvm" && PREFIXES.iter().any(|prefix| flag.starts_with(prefix.as_bytes()))
}

/// An argument, with the next one if that is its value.
#[derive(Clone, Copy)]
pub struct Argument<'a> {
    pub flag: &'a [u8],
    pub value: Option<&'a [u8]>,
}

impl<'a> Argument<'a> {
    pub fn words(self) -> impl Iterator<Item = &'a [u8]> {
        [self.flag].into_iter().chain(self.value)
    }

    /// The value of `name`, whether it is attached or separate.
    pub fn value_of(self, name: &str) -> Option<&'a [u8]> {
        let attached = self.flag.strip_prefix(name.as_bytes())?;
        if attached.is_empty() { self.value } else { self.value.is_none().then_some(attached) }
    }

    /// The parts of an argument that rbuild does not know, any of which may name a file that is read.
    pub fn possible_files(self) -> impl Iterator<Item = &'a [u8]> {
        const WRITING: [&str; 10] = [
            "-fmodule-output",
            "-ftime-trace",
            "-fdump-",
            "-fopt-info",
            "-foptimization-record",
            "-fdeps-file",
            "-MJ",
            "-Wp,-M",
            "-aux-info",
            "--serialize",
        ];
        let is_read = !WRITING.iter().any(|flag| self.flag.starts_with(flag.as_bytes()));
        let parts =
            self.words().filter(move |_| is_read).flat_map(|word| word.split(|byte| b"=,@".contains(byte)));
        parts.filter(|part| !part.is_empty() && !part.starts_with(b"-"))
    }
}

pub fn arguments(words: &[bstr::BString]) -> impl Iterator<Item = Argument<'_>> {
    let mut words = words.iter().map(|word| &word[..]);
    std::iter::from_fn(move || {
        let flag = words.next()?;
        Some(Argument { flag, value: takes_value(flag).then(|| words.next()).flatten() })
    })
}

/// Whether the flags that select a toolchain make its output depend on this machine's processor.
pub fn is_native(flags: &[bstr::BString]) -> bool {
    flags.iter().any(|flag| flag.contains_str("native"))
}

/// The old and new prefix, if the flag is a map.
pub fn prefix_map(flag: &[u8]) -> Option<(&[u8], &[u8])> {
    let (name, map) = flag.split_once_str("=")?;
    // Compilers differ on which of several `=` divides it.
    map.split_once_str("=").filter(|(_, new)| name.ends_with(b"-prefix-map") && !new.contains(&b'='))
}
