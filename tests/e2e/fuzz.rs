//! Seeded mutations of valid input go through each decoder, which must neither panic nor hang.
//! `TEST_FUZZ_ROUNDS` makes the run longer.

use std::sync::Arc;

use fastrand::Rng;
use rbuild_daemon::cc::demangle::Name;
use rbuild_daemon::cc::{command, shell};
use rbuild_daemon::digest::Digest;
use rbuild_daemon::frontend::{depfile, ninja};
use rbuild_daemon::graph::{FileId, Paths};
use rbuild_daemon::reuse::flags::Sensitivity;
use rbuild_daemon::reuse::preamble::prefix;
use rbuild_daemon::reuse::unused::Version;
use rbuild_daemon::source::declarations::for_each_entity;
use rbuild_daemon::source::dialect::Dialect;
use rbuild_daemon::source::preprocess::{Files, Options, Preprocessor, Source, Storage, Unit};
use rbuild_daemon::source::{lexer, scan};
use rbuild_daemon::store::Store;
use rbuild_daemon::store::journal::{Journal, Notebook, Notes};
use rbuild_protocol::{Report, Request, codec, frame};

use crate::fixtures::scale;

/// Gives how many inputs `decode` accepted, which shows that they reach past its first check.
fn fuzz(seeds: &[&[u8]], words: &str, decode: impl Fn(&[u8], &[u8]) -> bool) -> usize {
    let (mut random, words) = (Rng::with_seed(scale("TEST_SEED", 0)), words.split(' ').collect::<Vec<_>>());
    let round = |_: &u64| {
        let (seed, other) = (*random.choice(seeds).unwrap(), *random.choice(seeds).unwrap());
        let mut input = seed.to_vec();
        for _ in 0..random.usize(1..6) {
            let start = random.usize(..=input.len());
            let (end, from) = (input.len().min(start + random.usize(..6)), random.usize(..other.len()));
            let new = match random.u8(..8) {
                0 => vec![random.u8(..)],
                1 | 2 => Vec::new(),
                3 | 4 => other[from..other.len().min(from + random.usize(..60))].to_vec(),
                _ => random.choice(&words).unwrap().replace('~', " ").into_bytes(),
            };
            input.splice(start..end, new);
        }
        let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| decode(seed, &input)));
        outcome.unwrap_or_else(|_| panic!("on {:?}", String::from_utf8_lossy(&input)))
    };
    (0..scale("TEST_FUZZ_ROUNDS", 20_000)).filter(round).count()
}

fn no_options() -> Options {
    Options {
        search: Arc::default(),
        command_line: Source::of_text(b""),
        file_maps: Vec::new(),
        shortens_system_headers: false,
    }
}

struct Header(Arc<Source>);

impl Files for Header {
    fn open(&self, path: &[u8]) -> Option<Arc<Source>> {
        (path == b"h.h").then(|| self.0.clone())
    }

    fn real_path(&self, _: &[u8]) -> Option<Arc<[u8]>> {
        None
    }
}

#[test]
fn the_lexer_the_preprocessor_and_the_declaration_parser() {
    let cases: Vec<serde_json::Value> = serde_json::from_str(include_str!("../edit-cases.json")).unwrap();
    let texts = cases
        .iter()
        .flat_map(|case| case["edit"].as_object().unwrap().values())
        .map(|text| text.as_str().unwrap().as_bytes());
    let words = "{ } ( ) [ ] [[ ]] ; , : :: = * < > \" ' \\\n \n /* */ // R\"( ## # ... \n#if~ \n#else\n \n#endif\n \n#define~A(x,...)~x##x~#x~__VA_OPT__(x)\n A( \
        ~template~ ~operator~ ~using~ -> ~enum~ ~struct~ ~class~ public: ~typedef~ ~static~inline~ extern~\"C\" ~namespace~ __attribute__(( _Pragma(\"pack\") \n#include~\"h.h\"\n __LINE__ ??/";
    let options = no_options();
    let dialects = ["#define __STDC_VERSION__ 201710L\n", "#define __cplusplus 202002L\n"]
        .map(|text| Dialect::new(text.as_bytes(), Default::default()));
    let main = Source::of_text(b"#include \"h.h\"\nint used;\n");
    let accepted = fuzz(&texts.collect::<Vec<_>>(), words, |seed, input| {
        let spliced = lexer::splice(input);
        let visible = |text: &[u8]| text.iter().filter(|byte| !b" \t\r\n\x0b\x0c".contains(byte)).count();
        assert_eq!(
            lexer::Lexer::new(&spliced.text).map(|token| visible(token.text)).sum::<usize>(),
            visible(&spliced.text)
        );
        let _ = (scan::scan(input).includes().count(), prefix::leading_text(input));
        let (dialect, storage, headers) = (
            &dialects[input.len() % 2],
            Storage::default(),
            [seed, input].map(|text| Header(Source::of_text(text))),
        );
        let units = headers.each_ref().map(|files| Unit {
            dialect,
            options: &options,
            files,
            path: b"a.c",
            source: main.clone(),
        });
        let sensitivity =
            Sensitivity { is_clang: true, has_debug_info: input.len() % 3 == 0, ..Sensitivity::default() };
        let [Ok(old), Ok(new)] =
            units.map(|unit| Version::read(unit, &storage, sensitivity, &mut Vec::new()))
        else {
            return false;
        };
        // A unit can always be its own canary.
        let held = new.held_contexts();
        assert!(new.needed_contexts().iter().all(|context| held.contains(context)));
        let _ = old.explain_change(&new);
        true
    });
    assert!(accepted > 1000);
}

#[test]
fn manifests_and_dyndep_files() {
    let manifest = b"x = a$ b\npool p\n  depth = 1\nrule r\n  command = $in ${x} $out\n  pool = p\nbuild a | b: r c | d || dd |@ e\n  dyndep = dd\ndefault a\n";
    let dyndep = b"ninja_dyndep_version = 1\nbuild a | m: dyndep | n\n  restat = 1\n";
    let words = "$ ${ } : | || |@ = \n \r\n ~~ $\n build~ rule~ include~x\n subninja~x\n phony $command $description # ../ ./";
    let accepted = fuzz(&[manifest, dyndep], words, |seed, input| {
        let paths = Paths::default();
        let text = if seed == manifest { input } else { manifest };
        let Ok(mut graph) = ninja::parse(&paths, b"build.ninja", &mut |_| Ok(text.to_vec())) else {
            return false;
        };
        graph.actions.iter().for_each(|action| drop(graph.full_command(&paths, action)));
        let users: Vec<_> =
            graph.actions.iter().filter(|action| action.dyndep.is_some()).map(|action| action.id()).collect();
        ninja::dyndep::apply(&mut graph, &paths, paths.intern(b"dd"), input, &users).is_ok()
    });
    assert!(accepted > 10);
}

#[test]
fn depfiles_response_files_and_commands() {
    let seeds: [&[u8]; 4] = [
        b"a.o: b\\ c.h \\\n d$$.h\n\nd.h:\n",
        b"ccache cc -DA=\"b c\" -I inc @more -MD -MF a.d -o a.o -c a.c",
        b": && c++ a.o -Wl,-rpath,x,--version-script=v -o app -lm && strip app",
        b"rm -f l.a && ar qc l.a a.o && ranlib l.a",
    ];
    let accepted = fuzz(&seeds, "\\ : $ \" ' \n ~ ~-o~ ~-x~ ~@more~ && -Xclang -Wl, = -MF", |_, input| {
        let _ = (depfile::parse(input), depfile::parse_linker(input), shell::response_words(input));
        command::recognise(input, &|_| Some(input[..input.len() / 4].to_vec())).is_some()
    });
    assert!(accepted > 1000);
}

#[test]
fn protocol_frames() {
    let exit = rbuild_protocol::Exit { output: "text".into(), ..Default::default() };
    let seeds = [
        codec::encode(&Request::Status),
        codec::encode(&Report::Exited { job: rbuild_protocol::JobId(7), exit }),
    ];
    let accepted =
        fuzz(&seeds.each_ref().map(|seed| &seed[..]), "\u{3} \u{fd}\u{fd}\u{fd}\u{fd} \0", |_, input| {
            let mut decoder = frame::Decoder::default();
            decoder.feed(input);
            let _ = (decoder.message::<Request>(), codec::decode::<Request>(input));
            codec::decode::<Report>(input).is_ok()
        });
    assert!(accepted > 10);
}

/// Mutates what is under the checksums, which would otherwise turn every input away.
fn reseal(body: &[u8]) -> Vec<u8> {
    [&(body.len() as u32 + 16).to_le_bytes()[..], &Digest::of(body).0[..16], body].concat()
}

fn bodies(mut records: &[u8]) -> Vec<&[u8]> {
    std::iter::from_fn(|| {
        let (length, rest) = records.split_first_chunk()?;
        let record;
        (record, records) = rest.split_at_checked(u32::from_le_bytes(*length) as usize)?;
        record.get(16..)
    })
    .collect()
}

const NUMBERS: &str = "\0 \u{1} \u{2} \u{fd}\u{fd}\u{fd}\u{fd}\u{fd}";

#[test]
fn journals() {
    struct Forgetful;
    impl Notebook for Forgetful {
        fn notes(&self, _: FileId, _: Digest) -> Notes {
            Notes::default()
        }
        fn recall(&self, _: Digest, notes: Notes) {
            notes.scan.inspect(|scan| _ = scan.includes().count());
        }
    }
    let sandbox = crate::fixtures::printing("gcc", "", "#define VALUE 1", &[]);
    sandbox.rbuild(&["main.c.o"]).exits(0);
    let journal = std::fs::read(sandbox.path(".rbuild/journal")).unwrap();
    let (header, batches) = journal.split_at("rbuild journal 1\n".len());
    let accepted = fuzz(&bodies(batches)[..1], NUMBERS, |_, input| {
        sandbox.write("fuzzed/journal", [header, &reseal(input)].concat());
        let paths = Paths::default();
        let mut journal = Journal::unread(&sandbox.path("fuzzed"));
        journal.load(&paths, &Forgetful);
        journal.compact(&paths, &Forgetful);
        journal.records().count() > 0
    });
    assert!(accepted > 10);
}

#[test]
fn packs() {
    let sandbox = crate::fixtures::printing("gcc", "", "#define VALUE 1", &[]);
    sandbox.rbuild(&["main.c.o"]).exits(0);
    sandbox.rbuild(&["cache", "export", "pack"]).exits(0);
    let (pack, store) = (std::fs::read(sandbox.path("pack")).unwrap(), Store::open(&sandbox.path("fuzzed")));
    let (header, frame) = pack.split_at("rbuild pack 1\n".len());
    let stream = zstd::decode_all(frame).unwrap();
    // A blob's item and its bytes, then the compile's item and the end.
    let blob = bodies(&stream)[0];
    let object = std::fs::read(sandbox.path("main.c.o")).unwrap();
    let rest = bodies(&stream[reseal(blob).len() + object.len()..]);
    let accepted = fuzz(&[blob, rest[0], frame], NUMBERS, |seed, input| {
        let items =
            [reseal(input), if seed == blob { object.clone() } else { Vec::new() }, reseal(rest[1])].concat();
        let frame = if seed == frame { input.to_vec() } else { zstd::encode_all(&items[..], -5).unwrap() };
        store.import(&[header, &frame].concat()[..]).is_ok()
    });
    assert!(accepted > 10);
    assert_eq!(sandbox.shell("ls fuzzed"), "v1\n");
}

#[test]
fn entities_and_the_names_of_symbols() {
    let seeds: [&[u8]; 2] = [
        b"namespace a::b { template <class T> struct C : D<T> { public: C() : x{1} {} virtual ~C(); static int n; }; bool operator<(A, B) {} }",
        b"std::vector<int> a::(anonymous namespace)::B<int>::operator()[abi:cxx11](int) const",
    ];
    let (dialect, options) =
        (Dialect::new(b"#define __cplusplus 202002L\n", Default::default()), no_options());
    let accepted =
        fuzz(&seeds, "{ } ( ) [ ] ; , : :: = < > ~ operator ~class~ ~namespace~ \" \u{e9}", |_, input| {
            let (text, source) = (String::from_utf8_lossy(input), Source::of_text(input));
            let name = Name::parse(&text);
            let _ = (name.stem(), name.scope(), name.instance.clone().map(|range| &text[range]));
            let (files, storage, mut entities) = (Header(source.clone()), Storage::default(), 0);
            let unit = Unit { dialect: &dialect, options: &options, files: &files, path: b"a.cc", source };
            let _ = Preprocessor::new(unit, &storage)
                .and_then(|mut unit| for_each_entity(&mut unit, |entity| entities |= entity.overload() | 1));
            entities != 0
        });
    assert!(accepted > 1000);
}
