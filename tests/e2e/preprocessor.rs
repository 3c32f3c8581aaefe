//! rbuild's own preprocessor gives the compiler's tokens on real code.

use std::path::Path;
use std::process::Command;
use std::sync::Arc;

use rbuild_daemon::cc::lexer::{Kind, Lexer};
use rbuild_daemon::cc::preprocess::{
    Dialect, Preprocessor, Source, Storage, Unit, question_script, read_answers,
};
use rbuild_daemon::cc::search::SearchPath;
use rbuild_daemon::files::Stamp;
use rbuild_protocol::AsPath;
use rbuild_tests::programs::check;
use rbuild_tests::{Sandbox, debian};

fn open(path: &[u8]) -> Option<Arc<Source>> {
    let source = Arc::into_inner(Source::of_text(&std::fs::read(path.as_path()).ok()?))?;
    Some(Arc::new(Source { identity: Stamp::of(path.as_path())?.identity(), ..source }))
}

/// Spaces inside strings, and line numbers, are left to the compiler by design.
fn comparable(kind: Kind, text: &[u8]) -> String {
    match kind {
        Kind::String => String::from_utf8_lossy(text).replace([' ', '\\'], "").replace("./", ""),
        _ => String::from_utf8_lossy(text).into_owned(),
    }
}

fn assert_same_tokens(compiler: &str, folders: &[&Path], file: &Path) {
    let (sandbox, language) = (Sandbox::default(), if compiler.contains("++") { "c++" } else { "c" });
    let run = |arguments: &[&str]| {
        let mut words = compiler.split(' ');
        let mut command = Command::new(words.next().unwrap());
        command
            .args(words)
            .args(["-w", "-E", "-x", language])
            .args(folders.iter().map(|folder| format!("-I{}", folder.display())))
            .args(arguments);
        command
    };
    let listing = String::from_utf8(run(&["-v", "/dev/null"]).output().unwrap().stderr).unwrap();
    let listed = listing
        .lines()
        .skip_while(|line| !line.starts_with("#include <"))
        .skip(1)
        .map_while(|line| line.strip_prefix(' '));
    let search = SearchPath {
        folders: listed.map(Into::into).collect(),
        first_angled: 0,
        first_system: folders.len(),
    };
    let dialect = Dialect::new(check(&mut run(&["-dM", "/dev/null"])).as_bytes(), Default::default());
    let (path, command_line) = (file.to_str().unwrap(), Source::of_text(b""));
    let source = open(path.as_bytes()).unwrap();
    let unit = Unit {
        dialect: &dialect,
        search: &search,
        command_line: &command_line,
        path: path.as_bytes(),
        source,
        open: &open,
        checksums_files: false,
    };
    let ours = loop {
        let storage = Storage::default();
        let mut preprocessor = Preprocessor::new(&unit, &storage).unwrap();
        let outputs: Result<Vec<_>, _> = std::iter::from_fn(|| preprocessor.output().transpose()).collect();
        let questions = preprocessor.findings.questions;
        if questions.is_empty() {
            let outputs = outputs.unwrap().into_iter().filter(|output| !output.is_pragma);
            break outputs.map(|output| comparable(output.token.kind, output.token.text)).collect::<Vec<_>>();
        }
        sandbox.write("questions", question_script(&questions));
        let answers =
            read_answers(check(&mut run(&["-P", sandbox.path("questions").to_str().unwrap()])).as_bytes());
        dialect.answers.write().extend(questions.into_iter().zip(answers.unwrap()));
    };
    let text: String = check(&mut run(&["-P", path]))
        .lines()
        .filter(|line| !line.trim_start().starts_with("#pragma"))
        .map(|line| format!("{line}\n"))
        .collect();
    let theirs: Vec<String> =
        Lexer::new(text.as_bytes()).map(|token| comparable(token.kind, token.text)).collect();
    let without_digits = |word: &str| word.replace(|letter: char| letter.is_ascii_digit(), "");
    let is_line = |one: &str, other: &str| {
        without_digits(one) == without_digits(other)
            && std::fs::read_to_string(file).unwrap().contains("ASSERT")
    };
    let first = ours.iter().zip(&theirs).position(|(one, other)| one != other && !is_line(one, other));
    let around = |tokens: &[String]| {
        first.map(|first| tokens[first.saturating_sub(12)..tokens.len().min(first + 8)].join(" "))
    };
    assert_eq!((around(&ours), ours.len()), (around(&theirs), theirs.len()), "{compiler} {path}");
}

#[test]
fn on_c_and_the_c_library() {
    let top = debian::source("libuv1");
    for compiler in ["gcc -D_GNU_SOURCE -O2", "clang -D_GNU_SOURCE -std=c11"] {
        for file in ["src/unix/fs.c", "src/uv-common.c", "test/test-fs.c"] {
            assert_same_tokens(compiler, &[&top.join("include"), &top.join("src")], &top.join(file));
        }
    }
}

#[test]
fn on_cxx_and_its_standard_library() {
    let top = debian::source("googletest");
    let folders = ["googletest/include", "googlemock/include", "googlemock"].map(|folder| top.join(folder));
    for compiler in ["g++ -std=c++20", "clang++ -std=c++17"] {
        assert_same_tokens(
            compiler,
            &folders.each_ref().map(|folder| &**folder),
            &top.join("googlemock/test/gmock-function-mocker_test.cc"),
        );
    }
}

#[test]
fn on_the_corners_of_macro_expansion() {
    let text = "#define x 3\n#define f(a) f(x * (a))\n#undef x\n#define x 2\n#define g f\n#define z z[0]\n#define h g(~\n#define m(a) a(w)\n\
        #define w 0,1\n#define t(a) a\n#define r(x,y) x ## y\n#define e(f, ...) p(f, ## __VA_ARGS__)\n#define o(...) <__VA_OPT__(a ## b,) __VA_ARGS__>\n\
        f(y+1) + f(f(z)) % t(t(g)(0) + t)(1); g(x+(3,4)-w) | h 5) & m\n(f)^m(m); r(2,3) r(4,) r(,5) r(,) e(1) e(1,) e(1,2,3) o() o(1)\n\
        #if -1 > 0u && (1 ? 2 : 1 / 0) == 2 && defined x && !defined(y) && 1 << 4 == 0x10 && 'a' == 97\nyes __COUNTER__ __COUNTER__\n#else\nno\n#endif\n\
        #pragma push_macro(\"x\")\n#undef x\nx\n#pragma pop_macro(\"x\")\nx\n";
    let sandbox = Sandbox::with(&[("corners.c", text)]);
    for compiler in ["gcc", "clang", "g++ -std=c++20"] {
        assert_same_tokens(compiler, &[], &sandbox.path("corners.c"));
    }
}
