//! A failed link is followed by its cause and a remedy, whichever linker failed.

use rbuild_tests::Sandbox;

/// `main.cc` and the other sources in `files` make the program. `more` can add libraries to the manifest, and
/// `libraries` go on the link's command line.
#[track_caller]
fn assert_advice(
    linkers: &[&str],
    files: &[(&str, &str)],
    (more, libraries): (&str, &str),
    expected: &[&str],
) {
    let sandbox = Sandbox::with(files);
    let sources = files.iter().map(|(name, _)| *name).filter(|name| !name.ends_with(".h"));
    let units: String = sources.clone().map(|source| format!("build {source}.o: cc {source}\n")).collect();
    let objects = |wanted: fn(&&str) -> bool| {
        sources.clone().filter(wanted).map(|source| format!(" {source}.o")).collect::<String>()
    };
    let (own, all) = (objects(|source| !source.starts_with("lib")), objects(|_| true));
    for linker in linkers {
        sandbox.write(
            "build.ninja",
            format!(
                "rule cc\n  command = gcc -fPIC -c $in -o $out\nrule ar\n  command = rm -f $out && ar qcs $out $in\n\
                 rule shared\n  command = g++ -shared $in -o $out\nrule link\n  command = g++ -fuse-ld={linker} $in -o $out\n\
                 {units}{more}\nbuild app: link{own} {libraries} ||{all}\n"
            ),
        );
        let out = sandbox.rbuild(&["-k0"]).exits(1).out;
        let advice = out.split_once("collect2: error").unwrap_or_else(|| panic!("{out}")).1;
        assert!(expected.iter().all(|words| advice.contains(words)), "{linker} lacks {expected:?}:\n{out}");
    }
}

const LINKERS: &[&str] = &["bfd", "lld", "mold"];
const CALL: (&str, &str) = ("main.cc", "#include \"api.h\"\nint main() { return area(1); }\n");
const DECLARED: (&str, &str) = ("api.h", "\nint area(int side);\n");

#[track_caller]
fn assert_says(files: &[(&str, &str)], expected: &[&str]) {
    assert_advice(LINKERS, files, ("", ""), expected);
}

#[test]
fn a_c_function_that_is_declared_without_extern_c() {
    assert_says(
        &[CALL, DECLARED, ("area.c", "int area(int side) { return side; }")],
        &["C linkage in area.c:1", "without `extern \"C\"` in api.h:2"],
    );
}

#[test]
fn a_cxx_function_that_is_declared_with_extern_c() {
    let files =
        [CALL, ("api.h", "extern \"C\" int area(int);"), ("area.cc", "int area(int side) { return side; }")];
    assert_says(&files, &["C++ linkage, as `area(int)`, in area.cc:1", "add `extern \"C\"`"]);
}

#[test]
fn another_signature() {
    assert_says(
        &[CALL, DECLARED, ("area.cc", "int area(long side) { return side; }")],
        &["another signature, as `area(long)`, in area.cc:1"],
    );
    let user = "#include <string>\nnamespace a { std::string greet(const std::string&); }\nint main() { a::greet(\"\"); }";
    let files = [
        ("main.cc", user),
        ("greet.cc", "#include <string>\nnamespace a { std::string greet(std::string& s) { return s; } }"),
    ];
    assert_says(&files, &["another signature", "greet.cc:2"]);
}

#[test]
fn another_namespace() {
    assert_says(
        &[CALL, DECLARED, ("area.cc", "namespace shapes {\nint area(int side) { return side; } }")],
        &["another namespace", "`shapes::area(int)`, in area.cc:2"],
    );
}

#[test]
fn a_namesake_with_a_declaration_of_its_own_is_not_blamed() {
    for (declared, defined) in [
        ("int area(long);", "int area(long) { return 0; }"),
        ("namespace n { int area(int); }", "int n::area(int) { return 0; }"),
    ] {
        let (header, source) =
            (format!("int area(int);\n{declared}"), format!("#include \"api.h\"\n{defined}"));
        assert_says(
            &[CALL, ("api.h", &header), ("area.cc", &source)],
            &["is declared in api.h:1, and no object"],
        );
    }
}

#[test]
fn a_constant_that_is_not_extern_and_a_string_of_the_other_abi() {
    assert_says(
        &[("main.cc", "extern const int k; int main() { return k; }"), ("k.cc", "const int k = 3;")],
        &["k.cc:1", "add `extern`"],
    );
    let old = ("old.cc", "#define _GLIBCXX_USE_CXX11_ABI 0\n#include <string>\nvoid say(std::string) {}");
    assert_says(
        &[("main.cc", "#include <string>\nvoid say(std::string); int main() { say({}); }"), old],
        &["_GLIBCXX_USE_CXX11_ABI"],
    );
}

#[test]
fn a_static_function_whether_or_not_its_object_has_it() {
    for text in
        ["static int area(int side) { return side; }", "static inline int area(int side) { return side; }"]
    {
        assert_says(&[CALL, DECLARED, ("area.cc", text)], &["defined `static`", "area.cc:1"]);
    }
}

#[test]
fn a_template_that_is_defined_in_a_source_file() {
    let function = [
        CALL,
        ("api.h", "template <class T> T area(T);"),
        ("area.cc", "template <class T>\nT area(T side) { return side; }"),
    ];
    assert_says(&function, &["is a template", "area.cc:2", "move its definition to the header"]);
    let member = [
        ("main.cc", "#include \"api.h\"\nint main() { return Box<int>().get(); }"),
        ("api.h", "template <class T> struct Box { T get() const; };"),
        (
            "box.cc",
            "#include \"api.h\"\ntemplate <class T> T Box<T>::get() const { return {}; }\ntemplate struct Box<long>;",
        ),
    ];
    assert_says(&member, &["is a template", "box.cc:2"]);
}

#[test]
fn a_virtual_or_static_member_that_is_never_defined() {
    let class = (
        "api.h",
        "struct Shape {\n  virtual ~Shape();\n  virtual int sides() = 0;\n  virtual int area();\n  static int count;\n};",
    );
    let user = (
        "main.cc",
        "#include \"api.h\"\nstruct Dot : Shape { int sides() override { return count; } };\nint main() { Dot dot; }",
    );
    assert_says(
        &[user, class],
        &["first virtual member, `Shape::~Shape`", "api.h:2", "static member that is declared in api.h:5"],
    );
    let other = (
        "shape.cc",
        "#include \"api.h\"\nShape::~Shape() {}\nint Shape::count;\nstruct Other { int area(); };\nint Other::area() { return 0; }",
    );
    assert_says(&[user, class, other], &["`Shape::area()` is a virtual member that is declared in api.h:4"]);
}

#[test]
fn an_object_or_a_library_that_is_not_linked() {
    let files = [CALL, DECLARED, ("lib.cc", "int area(int side) { return side; }")];
    assert_says(&files, &["in lib.cc:1, which is not linked: add that source to app"]);
    assert_advice(
        LINKERS,
        &files,
        ("build libarea.a: ar lib.cc.o", ""),
        &["in libarea.a, which is not linked"],
    );
}

#[test]
fn a_function_that_its_shared_library_hides() {
    let files =
        [CALL, DECLARED, ("lib.cc", "[[gnu::visibility(\"hidden\")]] int area(int side) { return side; }")];
    assert_advice(
        LINKERS,
        &files,
        ("build libarea.so: shared lib.cc.o", "libarea.so"),
        &["libarea.so does not export it"],
    );
}

#[test]
fn libraries_in_the_wrong_order_which_only_gnu_ld_minds() {
    let files = [
        CALL,
        DECLARED,
        ("libarea.cc", "int base(); int area(int) { return base(); }"),
        ("libbase.cc", "int base() { return 0; }"),
    ];
    let libraries =
        ("build libarea.a: ar libarea.cc.o\nbuild libbase.a: ar libbase.cc.o", "libbase.a libarea.a");
    assert_advice(&["bfd"], &files, libraries, &["put libbase.a after libarea.a"]);
}

#[test]
fn a_definition_in_two_sources_or_in_a_header() {
    let twice = [
        CALL,
        DECLARED,
        ("one.cc", "int area(int) { return 1; }"),
        ("two.cc", "\nint area(int) { return 2; }"),
    ];
    assert_says(&twice, &["both in one.cc:1 and in two.cc:2"]);
    let header =
        [CALL, ("api.h", "int area(int) { return 1; }\nint total = 1;"), ("other.cc", "#include \"api.h\"")];
    assert_says(
        &header,
        &[
            "in api.h:1, which both main.cc and other.cc include: make it `inline`, or move",
            "in api.h:2",
            "declare it `extern`",
        ],
    );
}
