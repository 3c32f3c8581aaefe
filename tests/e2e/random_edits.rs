//! Seeded edits, renames and deletions of a generated project. Each build is compared with a plain one.

use fastrand::Rng;
use rbuild_tests::Sandbox;

use crate::fixtures::scale;

const FOLDERS: [&str; 4] = ["lib", "first", "second", "last"];
const HEADERS: usize = 4;

const LIST: &str = "cmake_minimum_required(VERSION 3.16)\nproject(random C)\ninclude_directories(first second last)\n\
    file(GLOB units CONFIGURE_DEPENDS lib/*.c)\nadd_library(units STATIC fixed.c ${units})\n\
    add_library(shared SHARED shared.c)\nadd_executable(app main.c)\ntarget_link_libraries(app -Wl,--whole-archive units -Wl,--no-whole-archive shared)\n";

fn includes(random: &mut Rng, below: usize) -> String {
    let line = |header| match random.u8(..4) {
        0 => format!("#include <h{header}.h>\n"),
        1 => format!("#include \"h{header}.h\"\n"),
        2 => format!("#if __has_include(\"h{header}.h\")\n#include \"h{header}.h\"\n#endif\n"),
        _ => String::new(),
    };
    (0..below).map(line).collect()
}

fn header(random: &mut Rng, number: usize) -> String {
    format!(
        "#ifndef V{number}\n{}#define V{number} {}\nint f{number}(int);\n#endif\n",
        includes(random, number),
        random.u8(..3)
    )
}

fn unit(random: &mut Rng, name: &str) -> String {
    let terms: String =
        (0..HEADERS).map(|header| format!("#ifdef V{header}\n  + V{header}\n#endif\n")).collect();
    format!("{}int {name}(void) {{\n  return 0\n{terms};\n}}\n", includes(random, HEADERS))
}

fn mutate(sandbox: &Sandbox, random: &mut Rng, step: u64) {
    let (number, folder, other) =
        (random.usize(..HEADERS), FOLDERS[random.usize(..3)], FOLDERS[random.usize(..3)]);
    let files = sandbox.shell("find . -path ./build -prune -o -name '*.[ch]' -print | sort");
    let file = random.choice(files.lines().collect::<Vec<_>>()).unwrap();
    let is_needed = !FOLDERS[..3].iter().any(|folder| file.starts_with(&format!("./{folder}/")));
    let attempt = |script: String| drop(sandbox.run("sh", &["-c", &script]));
    match random.u8(..14) {
        0 | 1 => sandbox.write(format!("{}/h{number}.h", FOLDERS[random.usize(..4)]), header(random, number)),
        2 => sandbox.write(format!("lib/u{number}.c"), unit(random, &format!("u{step}"))),
        3 => sandbox.write("shared.c", unit(random, "shared")),
        4 => sandbox.write(file, format!("// {step}\n{}", sandbox.read(file))),
        5 => sandbox.append(file, &format!("int p{step}(void);\n#define M{step} 1\n")),
        6 if !is_needed => attempt(format!("rm {file}")),
        7 if !is_needed => attempt(format!("mkdir -p {folder} && mv {file} {folder}/")),
        8 => attempt(format!("mv {folder} swap && mv {other} {folder}; mv swap {other}")),
        9 => attempt(format!("rm -r {folder}")),
        10 => attempt(format!("touch -d 2001-01-01 {file}; rm build/libunits.a")),
        11 => attempt(format!(
            "cp {file} draft && echo bad >> {file} && {} -C build; mv draft {file}",
            rbuild_tests::programs::own("rbuild").display()
        )),
        12 => drop(sandbox.rbuild(&["stop"])),
        _ => sandbox.write(file, sandbox.read(file).replace(" 1\n", " 2\n")),
    }
}

#[test]
fn every_build_equals_a_plain_one() {
    walk(0..scale("TEST_SEEDS", 2), |random| random.u8(..8) == 0);
}

#[test]
fn so_does_every_build_that_resumes_from_a_checkpoint() {
    walk(1000..1000 + scale("TEST_SEEDS", 2) / 2, |_| true);
}

fn walk(seeds: std::ops::Range<u64>, wants_no_daemon: impl Fn(&mut Rng) -> bool) {
    for seed in seeds {
        let (mut random, sandbox) = (Rng::with_seed(seed), Sandbox::with(&[("CMakeLists.txt", LIST)]));
        (0..HEADERS)
            .for_each(|number| sandbox.write(format!("last/h{number}.h"), header(&mut random, number)));
        ["fixed", "shared", "main"]
            .iter()
            .for_each(|name| sandbox.write(format!("{name}.c"), unit(&mut random, name)));
        sandbox.cmake(&[["-DCMAKE_BUILD_TYPE=Debug", "-DCMAKE_BUILD_TYPE=Release"][seed as usize % 2]]);
        for step in 0..40 {
            mutate(&sandbox, &mut random, step);
            println!("seed {seed}, step {step}");
            sandbox.rbuild(if wants_no_daemon(&mut random) { &["--no-daemon"] } else { &[] }).exits(0);
            sandbox.assert_plain();
        }
    }
}
