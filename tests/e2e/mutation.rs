//! Seeded edits of real headers. Every unit that rbuild skips, or compiles with a preamble, is compiled
//! plainly too. `TEST_SKIPS=10000` makes it the long run.

use fastrand::Rng;
use rbuild_tests::{Sandbox, debian};

use crate::fixtures::{Units, scale};

const LEVELS: [&str; 4] = ["-O0", "-O0 -g", "-O2", "-O2 -g"];
/// For GCC and for Clang, whose DWARF 5 has checksums that leave little to skip.
const OWN_LEVELS: [&[&str]; 2] = [&["-O1 -fsanitize=address"], &["-O0 -gdwarf-4", "-O2 -gdwarf-4"]];

struct Subject {
    package: &'static str,
    compilers: [&'static str; 2],
    flags: &'static str,
    sources: &'static [&'static str],
    headers: &'static [&'static str],
}

const LIBUV: Subject = Subject {
    package: "libuv1",
    compilers: ["gcc", "clang"],
    flags: "-std=gnu11 -D_GNU_SOURCE -Iinclude -Isrc -Wall -Wextra -Wno-unused-parameter",
    sources: &[
        "src/version.c",
        "src/timer.c",
        "src/strscpy.c",
        "src/random.c",
        "src/uv-data-getter-setters.c",
        "src/unix/dl.c",
        "src/unix/loop-watcher.c",
        "src/unix/poll.c",
        "src/unix/getnameinfo.c",
        "src/unix/proctitle.c",
        "src/unix/random-getrandom.c",
        "src/unix/procfs-exepath.c",
    ],
    headers: &[
        "include/uv.h",
        "include/uv/unix.h",
        "src/uv-common.h",
        "src/unix/internal.h",
        "src/queue.h",
        "src/heap-inl.h",
    ],
};

const LEVELDB: Subject = Subject {
    package: "leveldb",
    compilers: ["g++", "clang++"],
    flags: "-std=c++11 -DLEVELDB_PLATFORM_POSIX -I. -Iinclude -Wall",
    sources: &[
        "util/status.cc",
        "util/options.cc",
        "util/filter_policy.cc",
        "util/coding.cc",
        "table/iterator.cc",
    ],
    headers: &[
        "include/leveldb/slice.h",
        "include/leveldb/status.h",
        "include/leveldb/export.h",
        "include/leveldb/env.h",
        "util/coding.h",
    ],
};

/// A name from the text, so that what is added can collide with what is there.
fn some_name(text: &str, random: &mut Rng) -> String {
    let names = text
        .split(|letter: char| !letter.is_ascii_alphanumeric() && letter != '_')
        .filter(|word| word.starts_with(char::is_alphabetic));
    random.choice(names.collect::<Vec<_>>()).unwrap().to_owned()
}

fn addition(text: &str, random: &mut Rng) -> String {
    let name = if random.u8(..8) == 0 { some_name(text, random) } else { format!("added{}", random.u32(..)) };
    match random.u8(..13) {
        0 | 1 => format!("int {name}(int count, const char* text);"),
        2 => format!("long double {name}(void);"),
        3 | 4 => format!("#define {name} {}", random.u8(..)),
        5 => format!("typedef unsigned short {name};"),
        6 => format!("struct {name} {{ float x; }};"),
        7 => format!("enum {name} {{ {name}_first }};"),
        8 => format!("extern double {name};"),
        9 => format!("static inline int {name}(int x) {{ return x * 3; }}"),
        10 => format!(
            "static inline const char* {name}(void) {{ int a[3] = {{1, 2, 3}}; switch (a[1]) {{ case 1: return \"a\"; }} return \"b\"; }}"
        ),
        11 => format!("void {name}(const {}* p);", some_name(text, random)),
        _ => format!("#undef {name}"),
    }
}

fn mutate(text: &str, random: &mut Rng) -> String {
    let mut lines: Vec<String> = text.lines().map(str::to_owned).collect();
    let mut pick = |wanted: &dyn Fn(&str) -> bool| {
        random.choice((0..lines.len()).filter(|&line| wanted(&lines[line])).collect::<Vec<_>>()).unwrap_or(0)
    };
    let declaration = pick(&|line| {
        line.ends_with(");") && !line.starts_with("   ")
            || line.starts_with("#define") && !line.ends_with('\\')
    });
    let (gap, any, statement) =
        (pick(&str::is_empty), pick(&|line| !line.is_empty()), pick(&|line| line.ends_with(';')));
    let (number, integer) =
        (pick(&|line| line.contains(" 0") || line.contains(" 1")), pick(&|line| line.contains("int ")));
    let end = lines.iter().rposition(|line| line.starts_with("#endif")).unwrap_or(0);
    match random.u8(..14) {
        0 => lines.insert(gap, "/* A remark. */".into()),
        1 => lines[statement] += " // A remark.",
        2 => lines[any] = lines[any].replacen(' ', "  ", 1),
        3 => drop(lines.remove(gap)),
        4 => lines[statement] = lines[statement].replacen(' ', "\n", 1),
        5 | 6 => lines.insert(gap, addition(text, random)),
        7 => lines[gap] = addition(text, random),
        8 | 9 => lines.insert(end, addition(text, random)),
        10 => lines[declaration].clear(),
        11 => lines[number] = lines[number].replacen(" 1", " 2", 1).replacen(" 0", " 1", 1),
        12 => lines[integer] = lines[integer].replacen("int ", "long ", 1),
        _ => lines[gap] = std::mem::take(&mut lines[declaration]),
    }
    lines.join("\n") + "\n"
}

/// Edits until `wanted` compiles have been skipped under each compiler and level, and gives the total.
fn run(subject: &Subject, wanted: u64) -> u64 {
    let mut total = 0;
    let configurations = subject
        .compilers
        .iter()
        .zip(OWN_LEVELS)
        .flat_map(|(compiler, own)| LEVELS.iter().chain(own).map(move |level| (compiler, level)));
    for (seed, (compiler, level)) in (scale("TEST_SEED", 0)..).zip(configurations) {
        if std::env::var("TEST_COMPILER").is_ok_and(|chosen| chosen != *compiler) {
            continue;
        }
        let (sandbox, mut random) = (Sandbox::default(), Rng::with_seed(seed));
        sandbox.copy_in(&debian::source(subject.package));
        let units = Units::new(
            sandbox,
            format!("{compiler} {level} {}", subject.flags),
            subject.sources.iter().map(ToString::to_string).collect(),
        );
        units.sandbox.build();
        // Where little can be skipped, the number of edits is the bound.
        let (mut skipped, mut edits) = (0, 0);
        while skipped < wanted && edits < (2 + wanted / 3).min(20 + skipped) {
            let header = random.choice(subject.headers).unwrap();
            let before = units.sandbox.read(header);
            units.sandbox.write(header, mutate(&before, &mut random));
            edits += 1;
            let results = units.build_and_compare(true, &format!("seed {seed}, edit {edits}, of {header}"));
            skipped += results.iter().filter(|result| *result == "unaffected").count() as u64;
            if results.iter().any(|result| result == "failed")
                || units.sandbox.rbuild(&["why"]).out.contains("printed a warning")
            {
                units.sandbox.shell(&format!("cp -r {}/. .", debian::source(subject.package).display()));
                units.build_and_compare(true, "going back");
            }
        }
        println!("{compiler} {level}: {skipped} skips in {edits} edits");
        total += skipped;
    }
    total
}

#[test]
fn no_skip_of_a_c_unit_is_wrong() {
    let wanted = scale("TEST_SKIPS", 200);
    assert!(run(&LIBUV, wanted / 8) >= wanted / 2);
}

#[test]
fn no_skip_of_a_cxx_unit_is_wrong() {
    let wanted = scale("TEST_SKIPS", 200) / 16;
    assert!(run(&LEVELDB, wanted / 8 + 1) >= wanted / 4);
}
