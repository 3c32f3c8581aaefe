//! Whether the daemon's memory and time keep in step with the work.

use std::fmt::Write;

use rbuild_tests::Sandbox;

use crate::Options;
use crate::contender::Contender;
use crate::race::remark;

const RULES: &str =
    "rule cc\n  command = gcc -I../include -MD -MF $out.d -c $in -o $out\n  depfile = $out.d\n  deps = gcc\n";

fn rbuild(options: &Options, name: &str) -> Contender {
    let contender = options.contenders(name).pop().expect("rbuild is the last");
    contender.sandbox.shell("rm -rf ./* ../cache");
    contender
}

/// The resident memory after each fifth of the rounds.
fn trend(contender: &Contender, rounds: usize, round: impl Fn(&Sandbox, usize)) -> String {
    let fifth = |fifth| {
        (fifth * rounds / 5..(fifth + 1) * rounds / 5).for_each(|number| round(&contender.sandbox, number));
        contender.rest();
        contender.megabytes("VmRSS").to_string()
    };
    (0..5).map(fifth).collect::<Vec<_>>().join(", ") + " MB"
}

pub fn memory(options: &Options) {
    let contender = rbuild(options, "endurance");
    contender
        .sandbox
        .write("build/build.ninja", format!("{RULES}build a.o: cc ../a.c\nbuild b.o: cc ../b.c\n"));
    contender.sandbox.write("a.c", "#include <h.h>\nint a = VALUE;\n");
    contender.sandbox.write("b.c", "#include <h.h>\nint b;\n");
    let edits = trend(&contender, 5000, |sandbox, round| {
        sandbox.write("include/h.h", format!("#define VALUE {round}\nint declared{round}(void);\n"));
        sandbox.build();
    });
    remark("memory, after each 1,000", "5,000 rounds of edit and build", &edits);
    let directories = trend(&contender, 1000, |sandbox, round| {
        let folder = format!("try{round}");
        sandbox.write(format!("{folder}/build.ninja"), format!("{RULES}build a.o: cc ../a.c\n"));
        sandbox.run(contender.program(), &["-C", &folder]).exits(0);
        std::fs::remove_dir_all(sandbox.path(folder)).unwrap();
    });
    remark("memory, after each 200", "1,000 throwaway build directories", &directories);
}

/// Units of 100 headers each, at --units and at ten times that. They share 100 sources, so that a cache can give
/// all their objects and the compiler's own time is left out.
pub fn scale(options: &Options) {
    const SOURCES: usize = 100;
    for units in [options.units, options.units * 10] {
        let contender = rbuild(options, "scale");
        let sandbox = &contender.sandbox;
        (0..SOURCES * 20).for_each(|header| {
            sandbox.write(format!("include/h{header}.h"), format!("int declared{header}(int);\n"))
        });
        for source in 0..SOURCES {
            let includes: String = (0..100)
                .map(|index| format!("#include <h{}.h>\n", (source * 31 + index * 19) % (SOURCES * 20)))
                .collect();
            sandbox.write(format!("s{source}.c"), format!("{includes}int unit{source};\n"));
        }
        let mut times = Vec::new();
        for count in [SOURCES, units] {
            let mut manifest = RULES.to_owned();
            (0..count).for_each(|unit| {
                writeln!(manifest, "build {}/{unit}.o: cc ../s{}.c", unit / 1000, unit % SOURCES).unwrap()
            });
            sandbox.write("build/build.ninja", manifest);
            times = vec![contender.build(), contender.build()];
        }
        let peak = contender.megabytes("VmHWM");
        sandbox.rbuild(&["stop"]).exits(0);
        let (restart, (refill, noop)) = (contender.build(), (times[0], times[1] * 1e3));
        remark(
            "scale",
            &format!("{units} units"),
            &format!(
                "refill {refill:.1} s, no-op {noop:.1} ms, with no daemon {restart:.1} s, peak {peak} MB"
            ),
        );
        sandbox.shell("rm -rf build");
    }
}
