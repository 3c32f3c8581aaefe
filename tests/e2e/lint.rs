//! `rbuild lint` finds what the linker lets pass, and nothing else.

use rbuild_tests::{Run, Sandbox};

use crate::fixtures::manifest;

fn lint(compiler: &str, files: &[(&str, &str)]) -> Run {
    let sandbox = Sandbox::with(files);
    let sources: Vec<&str> = files.iter().map(|(name, _)| *name).filter(|name| name.ends_with('c')).collect();
    let main = if sources[0].ends_with(".c") { "main.c" } else { "main.cc" };
    sandbox.write(main, "int main(void) { return 0; }");
    sandbox.write("build.ninja", manifest(compiler, "-MD", &[&sources[..], &[main]].concat(), ""));
    sandbox.build();
    sandbox.rbuild(&["lint"])
}

const CONFIGURATIONS: [&str; 4] = ["g++ -g", "g++ -O2", "clang++ -g", "clang++ -O2"];

#[test]
fn a_class_with_two_layouts() {
    for compiler in CONFIGURATIONS {
        let files = [
            ("a.cc", "namespace n { struct Item { int x; }; Item a; }"),
            ("b.cc", "\nnamespace n { struct Item { long x, y; }; Item b; }"),
        ];
        let run = lint(compiler, &files)
            .exits(1)
            .says("a.cc:1")
            .says("b.cc:2")
            .says("class `n::Item` has two")
            .says("1 fault found");
        assert_eq!(run.out.contains("of 16 bytes"), compiler.ends_with("-g"), "{}", run.out);
        assert_eq!(run.out.contains("not checked: layouts"), !compiler.ends_with("-g"), "{}", run.out);
    }
}

#[test]
fn a_layout_that_a_macro_a_pragma_or_a_typedef_changes() {
    let header =
        ("item.h", "#pragma once\nstruct Item { char c; Number n;\n#ifdef MORE\nint more;\n#endif\n};");
    for compiler in ["g++ -g", "clang++ -g"] {
        for start in [
            "#define MORE\ntypedef int Number;",
            "#pragma pack(1)\ntypedef int Number;",
            "typedef float Number;",
        ] {
            let other = format!("{start}\n#include \"item.h\"\nItem b;");
            let files =
                [header, ("a.cc", "typedef int Number;\n#include \"item.h\"\nItem a;"), ("b.cc", &other)];
            lint(compiler, &files)
                .exits(1)
                .says("item.h:2: warning: class `Item` has two layouts")
                .says("a.cc has")
                .says("b.cc has");
        }
    }
}

#[test]
fn an_inline_function_with_two_definitions() {
    for compiler in CONFIGURATIONS {
        let apart = [
            ("a.cc", "inline int f(int a) { return a; }\nint a() { return f(1); }"),
            ("b.cc", "inline int f(int b) { return -b; }\nint b() { return f(1); }"),
        ];
        lint(compiler, &apart)
            .exits(1)
            .says("inline function `f` has two different definitions")
            .says("a.cc:1")
            .says("b.cc:1");
        let by_macro = [
            ("f.h", "#pragma once\ninline int f() { return N; }"),
            ("a.cc", "#define N 1\n#include \"f.h\""),
            ("b.cc", "#define N 2\n#include \"f.h\""),
        ];
        lint(compiler, &by_macro).exits(1).says("f.h:2").says("the same macros");
    }
}

#[test]
fn each_overload_and_a_constructors_initialisers_count() {
    let header = "#pragma once\nstruct S { S(); int x; };\ninline S::S() : x(N) {}\ninline int f(int) { return N; }\ninline int f(char) { return N; }";
    let files = [
        ("f.h", header),
        ("a.cc", "#define N 1\n#include \"f.h\""),
        ("b.cc", "#define N 2\n#include \"f.h\""),
    ];
    lint("g++", &files).exits(1).says("`S::S`").says("3 faults found");
}

#[test]
fn what_the_rule_allows_is_no_fault() {
    let text = |own: &str, number: &str| {
        format!(
            "namespace {{ struct Local {{ {number} x; }}; }} inline int get(Local l) {{ return sizeof({number}); }}\n\
             static inline int own() {{ return sizeof({number}); }} inline int overloaded({number}) {{ return sizeof({number}); }}\n\
             namespace {own} {{ struct Item {{ {number} x; }} item; }} struct Same {{ int x; }}; template <class T> struct Box {{ T t; }};\n\
             int {own}_user() {{ struct Inner {{ {number} x; }}; Box<Inner> box; Same same; return get(Local()) + own(); }}"
        )
    };
    for compiler in CONFIGURATIONS {
        lint(compiler, &[("a.cc", &text("a", "int")), ("b.cc", &text("b", "long"))])
            .exits(0)
            .says("no fault found in 3 units");
    }
    lint("gcc -g", &[("a.c", "struct item { int x; } a;"), ("b.c", "struct item { long x; } b;")]).exits(0);
}

#[test]
fn only_what_one_program_takes_is_compared() {
    let sandbox = Sandbox::with(&[
        (
            "CMakeLists.txt",
            "cmake_minimum_required(VERSION 3.16)\nproject(p CXX)\nadd_library(lib STATIC lib.cc)\nlink_libraries(lib)\nadd_executable(a a.cc)\nadd_executable(b b.cc)",
        ),
        ("lib.cc", "struct Item { char x; }; int shared() { return sizeof(Item); }"),
        ("a.cc", "struct Item { int x; }; int main() {}"),
        ("b.cc", "struct Item { long x; }; int main() {}"),
    ]);
    sandbox.cmake(&[]);
    sandbox.rbuild(&["lint"]).exits(1).says("run `rbuild` first");
    sandbox.build();
    sandbox.rbuild(&["lint"]).exits(0).says("no program or shared library takes");
    sandbox.replace("b.cc", "int main() {}", "int shared(); int main() { return shared(); }");
    sandbox.rbuild(&["lint"]).exits(0).says("out of date");
    sandbox.build();
    sandbox.rbuild(&["lint"]).exits(1).says("in b;").says("lib.cc:1");
}

#[test]
fn a_header_with_no_guard_that_is_included_twice() {
    let files = [
        ("bare.h", "int f(void);\n"),
        ("other.h", "#pragma once\n\n#include \"bare.h\"\n"),
        ("a.c", "#include \"bare.h\"\n#include \"other.h\"\n"),
    ];
    lint("gcc", &files).exits(1).says("other.h:3: warning: bare.h has no include guard").says("a.c:1: note");
    let list = "#define X(name) int name;\n#include \"list.h\"\n#undef X\n#define X(name) int name##_again;\n#include \"list.h\"\n";
    let tables = "int a[] = {\n#include \"list.h\"\n};\nlong b[] = {\n#include \"list.h\"\n};\n";
    lint("gcc", &[("list.h", "1, 2\n"), ("a.c", tables)]).exits(0);
    let namespaces = "namespace a {\n#include \"list.h\"\n}\nnamespace b {\n#include \"list.h\"\n}\n";
    lint("g++", &[("list.h", "int f();\n"), ("a.cc", namespaces)]).exits(0);
    lint("gcc", &[("list.h", "X(one) X(two)\n"), ("a.c", list)]).exits(0);
}

#[test]
fn headers_that_share_a_guard() {
    let guarded =
        |name| format!("// A remark.\n#ifndef SHAPE_H\n#define SHAPE_H\nint {name}(void);\n#endif\n");
    let files = [
        ("one.h", &*guarded("one")),
        ("two.h", &guarded("two")),
        ("a.c", "#include \"one.h\"\n#include \"two.h\"\n"),
    ];
    lint("gcc", &files).exits(1).says("two.h:2: warning: the include guard SHAPE_H").says("one.h:2: note");
}
