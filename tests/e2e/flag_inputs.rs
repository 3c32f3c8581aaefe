//! Files and facts that flags bring into a compile or link, known to rbuild or not.

use rbuild_tests::Sandbox;

use crate::fixtures::{Units, assert_prints, manifest, printing};

/// Each change must alter the object as it does the plain command's.
#[track_caller]
fn assert_follows(command: &str, source: &str, changes: &[&str]) {
    let sandbox = Sandbox::with(&[("unit.c", source)]);
    let (units, mut last) = (Units::new(sandbox, command.into(), vec!["unit.c".into()]), Vec::new());
    for change in changes {
        units.sandbox.shell(change);
        units.build_and_compare(false, change);
        let object = std::fs::read(units.sandbox.path("unit.c.o")).unwrap();
        assert!(
            std::mem::replace(&mut last, object.clone()) != object,
            "`{change}` changes nothing under {command}"
        );
        assert_eq!(units.sandbox.build().compiled, 0, "{command}");
    }
}

#[test]
fn an_embedded_file() {
    let source = "char data[] = {\n#embed \"data\"\n};";
    assert_follows("clang-19 -std=c23", source, &["printf a > data", "printf b > data"]);
    let searched = "char data[] = {\n#embed <data>\n};";
    assert_follows(
        "clang-19 -std=c23 --embed-dir=early --embed-dir=late",
        searched,
        &["mkdir early late && printf a > late/data", "printf b > late/data", "printf c > early/data"],
    );
}

#[test]
fn ignore_lists_of_a_sanitizer() {
    let command =
        "clang -fsanitize=signed-integer-overflow -fsanitize-ignorelist=one -fsanitize-ignorelist=two";
    assert_follows(
        command,
        "int f(int x) { return x + 1; } int g(int x) { return x * 3; }",
        &["touch one two", "echo fun:f > one", "echo fun:g > two"],
    );
}

#[test]
fn specs_and_configuration_files_and_those_that_they_name() {
    let specs =
        |file: &str, value| format!("mkdir -p tools && printf '*cpp:\\n+ -DVALUE={value}\\n' > {file}");
    let source = "int value = VALUE;";
    assert_follows(
        "gcc -Btools/ -specs=bare.specs",
        source,
        &[&specs("tools/bare.specs", 1), &specs("tools/bare.specs", 2)],
    );
    assert_follows(
        "gcc -specs=outer",
        source,
        &[&format!("echo '%include <inner>' > outer && {}", specs("inner", 1)), &specs("inner", 2)],
    );
    let changes =
        ["echo -DVALUE=1 > a.cfg", "echo @b.cfg > a.cfg && echo -DVALUE=2 > b.cfg", "echo -DVALUE=3 > b.cfg"];
    assert_follows("clang --config ./a.cfg", source, &changes);
}

#[test]
fn a_plugin() {
    let plugin = |level| {
        let text = format!(
            "int plugin_is_GPL_compatible; extern int save_decoded_options_count; int plugin_init(void) {{ save_decoded_options_count = {level}; return 0; }}"
        );
        format!("echo '{text}' | gcc -shared -fPIC -x c - -o plugin.so")
    };
    assert_follows(
        "gcc -g -fplugin=./plugin.so",
        "int f(void) { return 1; }",
        &[&plugin("1"), &plugin("save_decoded_options_count")],
    );
}

#[test]
fn profile_data_that_is_trained_again() {
    let source = "int main(int count, char** words) { int n = 0; for (int i = 0; i < 1000; i++) { if (count > 1) n += words[1][0] * i; else n ^= words[0][i & 1]; } return n == 7; }";
    for folder in ["", "=$PWD/data"] {
        let train = |argument| {
            format!(
                "find . -name '*.gcda' -delete; gcc -O2 -fprofile-generate{folder} -c unit.c -o unit.c.o && gcc --coverage unit.c.o -o train && rm unit.c.o && ./train {argument}"
            )
        };
        let sandbox = Sandbox::with(&[("unit.c", source)]);
        let flag =
            format!("-fprofile-use{}", folder.replace("$PWD", &sandbox.path("").display().to_string()));
        sandbox.write(
            "build.ninja",
            format!("rule cc\n  command = gcc -O2 {flag} -c $in -o $out\nbuild unit.c.o: cc unit.c\n"),
        );
        sandbox.shell(&train(""));
        sandbox.build();
        let first = sandbox.shell("cksum unit.c.o && mv unit.c.o kept");
        sandbox.shell(&format!("{} && mv kept unit.c.o", train("word")));
        assert_eq!(sandbox.build().compiled, 1, "{flag}");
        assert_ne!(sandbox.shell("cksum unit.c.o"), first);
    }
}

#[test]
fn what_a_command_with_an_unknown_flag_reads() {
    let files = [
        ("include/v.h", "#define V 1\n"),
        ("flags", "-Iearly -Iinclude -DF=10"),
        ("lib.c", "int from_library = 100;"),
        ("script.ld", "from_script = 0;"),
    ];
    let prelude = "#include <v.h>\nextern int from_library; extern char from_script[];\n#define VALUE V + F + from_library + (int)(long)from_script";
    let sandbox = printing("gcc", "", prelude, &files);
    sandbox.write(
        "build.ninja",
        manifest(
            "gcc",
            "-fno-tree-fre -fno-pie @flags -MMD",
            &["main.c"],
            "-no-pie -Wl,--warn-once -Lfirst -L. -lvalue script.ld",
        ),
    );
    let library = |folder| format!("mkdir -p {folder} && gcc -c lib.c && ar rcs {folder}/libvalue.a lib.o");
    for (change, printed) in [
        (library("."), "111"),
        ("echo '#define V 2' > include/v.h".into(), "112"),
        ("mkdir early && echo '#define V 3' > early/v.h".into(), "113"),
        ("sed -i s/10/20/ flags".into(), "123"),
        (format!("sed -i s/100/200/ lib.c && {}", library(".")), "223"),
        (format!("sed -i s/200/300/ lib.c && {}", library("first")), "323"),
        ("echo 'INCLUDE inner.ld' > script.ld && echo 'from_script = 1000;' > inner.ld".into(), "1323"),
        ("echo 'from_script = 2000;' > inner.ld".into(), "2323"),
    ] {
        sandbox.shell(&change);
        assert_prints(&sandbox, printed);
    }
    sandbox.rbuild(&["why", "app"]).says("does not know the flag");
    sandbox.rbuild(&["why", "main.c"]).says("does not know the flag");
}

#[test]
fn commands_that_differ_a_little_share_no_result() {
    let sandbox = Sandbox::with(&[("unit.c", "#ifdef A\nint a = 1;\n#endif\nint b;")]);
    let variants = [
        "-x c",
        "-x c-header",
        "-DB -DA",
        "-DB-DA -w",
        "-I -DA",
        "-frecord-gcc-switches -Wall -O1",
        "-frecord-gcc-switches -O1 -fPIC",
        "-g -gsplit-dwarf",
        "-g -gsplit-dwarf",
        "--coverage -frandom-seed=1",
        "--coverage -frandom-seed=1",
    ];
    for (number, flags) in variants.iter().enumerate() {
        let command = format!("gcc {flags} -c unit.c -o {number}/unit.o");
        sandbox.write(
            "build.ninja",
            format!("rule cc\n  command = {command}\nbuild {number}/unit.o: cc unit.c\n"),
        );
        assert_eq!(sandbox.build().compiled, 1, "{flags}");
    }
}

#[test]
fn a_side_output_that_is_promised_and_not_written_is_not_taken_from_an_old_one() {
    let sandbox = printing("gcc", "-gsplit-dwarf -g0", "#define VALUE 1", &[("main.c.dwo", "old")]);
    sandbox.build();
    sandbox.shell("rm -f main.c.o main.c.dwo");
    assert_eq!(sandbox.build().compiled, 0);
    assert_ne!(sandbox.run("cat", &["main.c.dwo"]).out, "old");
}

#[test]
fn an_object_that_differs_on_every_run_is_not_called_damaged() {
    let sandbox = printing("gcc -flto", "", "#define VALUE 1", &[]);
    assert_prints(&sandbox, "1");
    sandbox.rbuild(&["verify"]).exits(0).says("main.c.o is not checked");
}

/// A compiler whose library says what `-march=native` means, as another processor would.
fn with_shim(model: &str) -> Sandbox {
    let shim = "#include <string.h>\n#include <unistd.h>\nchar* model(void);\nint main(int count, char** words) {\n\
        for (int i = 0; i < count; i++) if (!strcmp(words[i], \"-march=native\")) words[i] = model();\n  words[0] = \"/usr/bin/gcc\"; execv(words[0], words); }";
    let library = "#include <stdio.h>\nchar* model(void) { static char text[64]; fscanf(fopen(\"model\", \"r\"), \"%63s\", text); return FORCED ?: text; }";
    let prelude = "#ifdef __OPTIMIZE__\n#define VALUE 2\n#else\n#define VALUE 1\n#endif";
    let mut sandbox = printing(
        "gcc",
        "-march=native",
        prelude,
        &[("shim.c", shim), ("model.c", library), ("model", model)],
    );
    sandbox.shell("mkdir bin && gcc -shared -fPIC '-DFORCED=(char*)0' model.c -o bin/libmodel.so && gcc shim.c -Lbin -lmodel '-Wl,-rpath,$ORIGIN' -o bin/gcc");
    sandbox.set("PATH", format!("{}:/usr/bin:/bin", sandbox.path("bin").display()));
    sandbox
}

#[test]
fn two_processors_that_share_a_cache_and_a_compilers_own_library() {
    let [mut one, mut alike, mut other] = ["-O0", "-O0", "-O1"].map(with_shim);
    let folder = format!("file://{}/shared", one.top.display());
    for (sandbox, compiled, printed) in [(&mut one, 1, "1"), (&mut alike, 0, "1"), (&mut other, 1, "2")] {
        sandbox.set("RBUILD_REMOTE_CACHE", &folder);
        sandbox.set("RBUILD_REMOTE_CACHE_MODE", "read-write");
        assert_eq!(sandbox.build().compiled, compiled);
        assert_prints(sandbox, printed);
        sandbox.wait_until_idle();
    }
    one.shell("/usr/bin/gcc -shared -fPIC '-DFORCED=\"-O2\"' model.c -o new.so && mv new.so bin/libmodel.so");
    assert_prints(&one, "2");
}
