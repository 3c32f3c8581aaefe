//! rbuild's own preprocessor gives the compiler's tokens and file names, or gives up.
//! `TEST_PACKAGES` names Debian's CMake projects, of which every unit is then compared.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::process::Command;

use bstr::{BString, ByteSlice};
use rbuild_daemon::source::lexer::Lexer;
use rbuild_daemon::source::preprocess::{Output, Preprocessor};
use rbuild_protocol::{AsPath, cores};
use rbuild_tests::programs::{check, repository, with_compiler_path};
use rbuild_tests::{Sandbox, debian};

use crate::in_process::Host;

/// For C and for C++.
const COMPILERS: [[&str; 2]; 5] = [
    ["gcc", "g++"],
    ["clang", "clang++"],
    ["gcc-14", "g++-14"],
    ["clang-19", "clang++-19"],
    ["gcc-16", "g++-16"],
];

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Outcome {
    Same,
    GaveUp(String),
    /// The compiler cannot preprocess it either, as when a header has not been generated.
    Failed,
    Different(String),
}

/// Each token, with its file and whether that is a system header.
type Tokens = Vec<(BString, BString, bool)>;

fn own_tokens(preprocessor: &mut Preprocessor) -> Result<Tokens, String> {
    let mut tokens: Vec<Output> = Vec::new();
    preprocessor.for_each(|token| tokens.push(token))?;
    let findings = &preprocessor.findings;
    let file = |inclusion: u32| {
        if findings.has_line_directive { b"" } else { findings.inclusions[inclusion as usize].path }
    };
    Ok(tokens
        .iter()
        .map(|token| (token.text.into(), file(token.inclusion).into(), token.in_system_header))
        .collect())
}

/// Reads the output of `-E`. GCC marks each token from a system header's macro, so a file's own status is taken
/// from the marker that enters it.
fn compilers_tokens(text: &[u8]) -> Tokens {
    let (mut tokens, mut file, mut directive) = (Tokens::new(), BString::default(), Vec::<&[u8]>::new());
    let mut statuses = vec![false];
    for token in Lexer::new(text) {
        if token.starts_line && !directive.is_empty() {
            if let [_, [b'0'..=b'9', ..], [b'"', name @ .., b'"'], flags @ ..] = &directive[..] {
                file = name.replace("\\\\", "\\").into();
                match flags.first() {
                    Some(&b"1") => statuses.push(flags.contains(&&b"3"[..])),
                    Some(&b"2") => drop(statuses.pop()),
                    _ => {}
                }
            }
            directive.clear();
        }
        if token.starts_directive() || !directive.is_empty() {
            directive.push(token.text);
        } else {
            tokens.push((token.text.into(), file.clone(), statuses.last() == Some(&true)));
        }
    }
    tokens
}

fn compare(host: &Host, directory: &Path, script: &str) -> Outcome {
    let Some(command) = host.command(directory, script) else { return Outcome::Failed };
    let (compile, words) = (&command.compile, command.compile.setup.command());
    let mut plain = Command::new(words[0].as_path());
    plain.args(words[1..].iter().map(|word| word.as_path())).args(["-w", "-E"]).arg(compile.source.as_path());
    let plain = plain.current_dir(directory).output().unwrap();
    let mut has_uncertain_names = false;
    let ours = host.preprocessing(&command, Default::default()).run(&compile.source, |preprocessor| {
        own_tokens(preprocessor).inspect(|_| has_uncertain_names = preprocessor.includes.name_history() != 0)
    });
    let ours = match ours {
        _ if !plain.status.success() => return Outcome::Failed,
        Err(doubt) => return Outcome::GaveUp(doubt.rsplit('/').next().unwrap().to_owned()),
        Ok(tokens) => tokens,
    };
    let theirs = compilers_tokens(&plain.stdout);
    // A header can also make itself a system header, which no marker of entry shows.
    let differs = |(one, other): (&(BString, BString, bool), &(BString, BString, bool))| {
        one.0 != other.0 || one.1 != other.1 && !one.1.is_empty() && !has_uncertain_names || other.2 && !one.2
    };
    let first = ours.iter().zip(&theirs).position(differs).unwrap_or(ours.len().min(theirs.len()));
    if first == ours.len().max(theirs.len()) {
        return Outcome::Same;
    }
    let around = |tokens: &Tokens| {
        let texts =
            tokens[first.saturating_sub(10)..tokens.len().min(first + 5)].iter().map(|token| &token.0);
        format!(
            "{}\n    in {:?}",
            bstr::join(" ", texts).as_bstr(),
            tokens.get(first).map(|token| (&token.1, token.2))
        )
    };
    Outcome::Different(format!("{script}\n  rbuild: {}\n  compiler: {}", around(&ours), around(&theirs)))
}

/// The directory and the command of each of the package's sources, with the compiler's name left out.
fn units(package: &str) -> Vec<(PathBuf, bool, String)> {
    let build = repository().join("target/sources/configured").join(package);
    if !build.join("compile_commands.json").exists() {
        let mut cmake = Command::new("cmake");
        cmake.arg("-S").arg(debian::source(package)).arg("-B").arg(&build);
        check(
            cmake
                .args(["-GNinja", "-DCMAKE_EXPORT_COMPILE_COMMANDS=ON"])
                .args(debian::cmake_arguments(package)),
        );
    }
    let entries: Vec<BTreeMap<String, String>> =
        serde_json::from_slice(&std::fs::read(build.join("compile_commands.json")).unwrap()).unwrap();
    let mut seen = BTreeSet::new();
    let unit = |entry: &BTreeMap<String, String>| {
        let (compiler, flags) = entry["command"].split_once(' ').unwrap();
        (entry["directory"].clone().into(), compiler.ends_with("++"), flags.to_owned())
    };
    entries
        .iter()
        .filter(|entry| !entry["file"].ends_with(".S") && seen.insert(&entry["file"]))
        .map(unit)
        .collect()
}

#[test]
fn on_real_units_under_each_compiler() {
    let (host, chosen) = (Host::default(), std::env::var("TEST_PACKAGES"));
    let packages = chosen.as_deref().unwrap_or("libuv1,leveldb,googletest").split(',');
    let units =
        packages.flat_map(|package| units(package).into_iter().step_by(if chosen.is_ok() { 1 } else { 3 }));
    let work: Vec<_> = units.zip(COMPILERS.iter().cycle()).collect();
    let outcomes = cores::share_out(&work, |((directory, is_cxx, flags), compilers)| {
        (
            compilers[0],
            compare(
                &host,
                directory,
                &with_compiler_path(&format!("{} {flags}", compilers[usize::from(*is_cxx)])),
            ),
        )
    });
    let mut counts = BTreeMap::<_, usize>::new();
    outcomes.iter().for_each(|outcome| *counts.entry(outcome).or_default() += 1);
    for ((compiler, outcome), count) in &counts {
        match outcome {
            Outcome::Different(text) => println!("{text}"),
            outcome => println!("{count:5} {compiler} {outcome:?}"),
        }
    }
    let count = |wanted: fn(&Outcome) -> bool| outcomes.iter().filter(|(_, outcome)| wanted(outcome)).count();
    assert_eq!(count(|outcome| matches!(outcome, Outcome::Different(_))), 0);
    assert!(count(|outcome| *outcome == Outcome::Same) * 10 >= outcomes.len() * 8);
}

const CORNERS: &str = r#"#define x 3
#define f(a) f(x * (a))
#undef x
#define x 2
#define g f
#define z z[0]
#define h g(~
#define m(a) a(w)
#define w 0,1
#define t(a) a
#define r(x,y) x ## y
#define e(f, ...) p(f, ## __VA_ARGS__)
#define lone(...) p(0, ## __VA_ARGS__)
#define o(...) <__VA_OPT__(a ## b,) __VA_ARGS__>
f(y+1) + f(f(z)) % t(t(g)(0) + t)(1); g(x+(3,4)-w) | h 5) & m
(f)^m(m); r(2,3) r(4,) r(,5) r(,) e(1) e(1,) e(1,2,3) o() o(1) lone()
#if -1 > 0u && (1 ? 2 : 1 / 0) == 2 && defined x && !defined(y) && 1 << 4 == 0x10 && 'a' == 97 && '\377' < 0
yes __COUNTER__ __COUNTER__
#endif
#if true
has_true
#endif
#pragma push_macro("x")
#undef x
x
#pragma pop_macro("x")
x
#define S_(...) #__VA_ARGS__
#define S(...) S_(__VA_ARGS__)
#define NOTHING
#define TWO(a, b) [a b]a
S(a NOTHING+ NOTHING b "\n" 'c') S(TWO(,1) TWO( 2 ,)) S(x.x (x)) S( r(a, b) r(,)c )
#define L(a) __LINE__ a
#define M L
L(
  __LINE__
  L(
    1)
) M(
__LINE__
)
#include "sub/../n.h"
#include <dot.h>
__FILE__ __BASE_FILE__ __INCLUDE_LEVEL__
#line 70 "other.y"
__LINE__ __FILE__
"#;

#[test]
fn on_the_corners_of_macros_and_of_names() {
    let name = "__FILE__ __INCLUDE_LEVEL__\n";
    let (sandbox, host) =
        (Sandbox::with(&[("corners.c", CORNERS), ("n.h", name), ("sub/dot.h", name)]), Host::default());
    sandbox.write("names.c", "#include \"n.h\"\n#include <dot.h>\n#include <beside.h>\n");
    sandbox.write("sub/beside.h", "#include \"deeper/d.h\"\n");
    sandbox.write("sub/deeper/d.h", name);
    let flags =
        ["-std=gnu11 -Isub", "-std=c2x -Isub/ -ffile-prefix-map=sub=/x", "-x c++ -std=c++20 -isystem sub"];
    for [compiler, _] in COMPILERS {
        for (flags, source) in
            flags.iter().flat_map(|flags| ["corners.c", "names.c"].map(|source| (flags, source)))
        {
            let script = with_compiler_path(&format!("{compiler} {flags} -c {source} -o x.o"));
            assert_eq!(compare(&host, &sandbox.path(""), &script), Outcome::Same, "{script}");
        }
        let script = with_compiler_path(&format!("{compiler} -I./sub/. -c ./names.c -o x.o"));
        let outcome = compare(&host, &sandbox.path(""), &script);
        assert!(
            outcome == Outcome::Same
                || compiler.starts_with("clang") && matches!(outcome, Outcome::GaveUp(_)),
            "{outcome:?}"
        );
    }
}
