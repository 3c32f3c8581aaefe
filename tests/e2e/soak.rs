//! A seeded mix of edits and faults. Every build that succeeds must equal a plain one, and nothing may be left
//! behind. `TEST_STEPS=2000` makes it the long run.

use std::process::{Child, Stdio};
use std::time::Duration;

use fastrand::Rng;
use rbuild_tests::programs::recent;
use rbuild_tests::{Run, Sandbox, wait_until};
use rustix::process::Signal;

use crate::fixtures::{scale, signal};

const MANIFEST: &str = "rule cc\n  command = gcc -I../early -I../include -I. -MD -MF $out.d -c $in -o $out\n  depfile = $out.d\n  deps = gcc\n\
    rule copy\n  command = cp $in $out\nrule ar\n  command = rm -f $out && ar qcs $out $in\nrule link\n  command = gcc $in -o $out\n\
    build made.h: copy ../src/made.in\nbuild a.o: cc ../src/a.c\nbuild b.o: cc ../src/b.c\nbuild c.o: cc ../src/c.c || made.h\n\
    build main.o: cc ../src/main.c\nbuild lib.a: ar a.o b.o c.o\nbuild app: link main.o lib.a\n";
const OUTPUTS: &str = "made.h a.o b.o c.o main.o lib.a app";

struct Soak {
    sandbox: Sandbox,
    random: Rng,
}

impl Soak {
    fn new(seed: u64) -> Self {
        let mut soak = Self {
            sandbox: Sandbox::with(&[("build/build.ninja", MANIFEST), (".gitignore", "build\nplain\n")]),
            random: Rng::with_seed(seed),
        };
        soak.sandbox.shell("mkdir ../tmp && git init -q -b one && git config user.name test && git config user.email test@example.invalid");
        soak.sandbox.set("TMPDIR", soak.sandbox.top.join("tmp").display());
        soak.sandbox.set("RBUILD_BUILD_ON_SAVE", true);
        (0..7).for_each(|file| soak.write(file));
        soak.sandbox.shell("git add -A && git commit -qm start && git branch two");
        soak
    }

    /// Few values, so that old states come back and the cache is used.
    fn write(&mut self, file: usize) {
        let (value, remark) = (
            self.random.u8(..3),
            ["", "// A remark.\n", "int unused(void);\n", "#define IDLE 1\n"][self.random.usize(..4)],
        );
        let (name, text) = match file {
            0 => ("src/a.c", format!("#include <x.h>\nint a(void) {{ return X + {value}; }}\n")),
            1 => (
                "src/b.c",
                format!("#include <x.h>\n#include <y.h>\nint b(void) {{ return Y + {value}; }}\n"),
            ),
            2 => ("src/c.c", format!("#include <made.h>\nint c(void) {{ return MADE + {value}; }}\n")),
            3 => (
                "src/main.c",
                format!(
                    "#include <y.h>\nint a(void), b(void), c(void);\nint main(void) {{ return a() + b() + c() + Y + {value}; }}\n"
                ),
            ),
            4 => ("src/made.in", format!("#define MADE {value}\n")),
            5 => ("include/x.h", format!("#define X {value}\n")),
            6 => ("include/y.h", format!("#define Y {value}\n")),
            _ => ("early/x.h", format!("#define X {value}0\n")),
        };
        self.sandbox.write(name, text + remark);
    }

    fn edit(&mut self) {
        let file = self.random.usize(..8);
        self.write(file);
    }

    /// Starts a build that has work to do, and lets it get some way.
    fn start_build(&mut self) -> Child {
        self.edit();
        let build =
            self.sandbox.rbuild_command(&[]).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        std::thread::sleep(Duration::from_millis(self.random.u64(..50)));
        build
    }

    fn daemon(&self) -> Option<u64> {
        self.sandbox.status()["pid"].as_u64()
    }

    fn damage(&mut self, place: &str) {
        let files = self.sandbox.run("find", &[place, "-type", "f", "-not", "-path", "*/drafts/*"]).out;
        for file in self.random.choose_multiple(files.lines(), 12) {
            let Ok(mut bytes) = std::fs::read(self.sandbox.path(file)) else { continue };
            let at = self.random.usize(..=bytes.len());
            match self.random.u8(..3) {
                0 => drop(std::fs::remove_file(self.sandbox.path(file))),
                1 => self.sandbox.write(file, &bytes[..at]),
                _ => {
                    bytes.iter_mut().skip(at).take(3).for_each(|byte| *byte ^= 0x41);
                    self.sandbox.write(file, bytes)
                }
            }
        }
    }

    /// Gives its name, and the builds that it has started and left to end, which must succeed.
    fn step(&mut self) -> (&'static str, Vec<Child>) {
        let shell = |soak: &Self, script| drop(soak.sandbox.shell(script));
        let name = match self.random.u8(..14) {
            0 | 1 => return ("edit", vec![self.start_build()]),
            2 => {
                let build = self.start_build();
                (0..3).for_each(|_| self.edit());
                // It may have read a file that was half written.
                build.wait_with_output().unwrap();
                "edit during a compile"
            }
            3 => {
                shell(
                    self,
                    "git add -A && git commit -q --allow-empty -m step && git checkout -q $(git branch --format='%(refname:short)' | grep -vx $(git branch --show-current))",
                );
                "branch switch"
            }
            4 => {
                shell(
                    self,
                    "if [ ! -d ../spare ]; then cp -a include ../spare; fi; mv include ../old && mv ../spare include && mv ../old ../spare; rm -rf early",
                );
                "directory swap"
            }
            5 => {
                let daemon = self.daemon();
                daemon.inspect(|&daemon| signal(daemon, Signal::STOP));
                (0..self.random.usize(..12_000))
                    .for_each(|event| self.sandbox.write(format!("build/noise{}", event % 2), ""));
                self.edit();
                daemon.inspect(|&daemon| signal(daemon, Signal::CONT));
                "event flood"
            }
            6 => {
                let first = self.start_build();
                let others = [&[][..], &["--no-daemon"]].map(|flags| {
                    self.sandbox
                        .rbuild_command(flags)
                        .stdout(Stdio::piped())
                        .stderr(Stdio::piped())
                        .spawn()
                        .unwrap()
                });
                return ("concurrent clients", [first].into_iter().chain(others).collect());
            }
            kind @ (7 | 8) => {
                let mut build = self.start_build();
                signal(build.id().into(), if kind == 7 { Signal::INT } else { Signal::KILL });
                build.wait().unwrap();
                if kind == 7 { "interrupt" } else { "killed client" }
            }
            9 => {
                let (daemon, build) = (self.daemon(), self.start_build());
                daemon.inspect(|&daemon| signal(daemon, Signal::KILL));
                return ("killed daemon", vec![build]);
            }
            10 => {
                self.damage("build/.rbuild");
                self.edit();
                "damaged journal"
            }
            11 => {
                self.damage("../cache");
                shell(self, "rm -f build/*.o");
                "damaged cache"
            }
            12 => {
                self.edit();
                std::thread::sleep(Duration::from_millis(self.random.u64(..40)));
                self.edit();
                "saves with no request"
            }
            _ => {
                self.sandbox.rbuild(&["stop"]).exits(0);
                self.edit();
                "edit with no daemon"
            }
        };
        (name, Vec::new())
    }

    fn assert_plain(&self, context: &str) {
        let script = format!(
            "rm -rf plain && mkdir plain && cp build/build.ninja plain && {} -C plain >&2 && for file in {OUTPUTS}; do cmp plain/$file build/$file; done",
            recent("ninja").display()
        );
        let run = self.sandbox.run("sh", &["-ec", &script]);
        assert!(run.code == 0, "{context}: {}{}\n{}", run.out, run.err, self.sandbox.rbuild(&["why"]).out);
    }

    /// Those that have this sandbox's environment.
    fn processes(&self) -> usize {
        let mark = format!("TMPDIR={}", self.sandbox.top.join("tmp").display());
        let environments = std::fs::read_dir("/proc")
            .unwrap()
            .filter_map(|entry| std::fs::read(entry.ok()?.path().join("environ")).ok());
        environments
            .filter(|environment| {
                environment.split(|&byte| byte == 0).any(|variable| variable == mark.as_bytes())
            })
            .count()
    }
}

#[test]
fn every_build_is_plain_and_nothing_is_left_behind() {
    let seed = scale("TEST_SEED", 0);
    let mut soak = Soak::new(seed);
    for number in 0..scale("TEST_STEPS", 60) {
        let (name, builds) = soak.step();
        let context = format!("seed {seed}, step {number}, {name}");
        let has_built = !builds.is_empty();
        for run in builds
            .into_iter()
            .map(|build| Run::from(build.wait_with_output().unwrap()))
            .chain((!has_built).then(|| soak.sandbox.rbuild(&[])))
        {
            assert!(run.code == 0, "{context}: {}{}", run.out, run.err);
        }
        soak.assert_plain(&context);
    }
    soak.sandbox.build();
    soak.sandbox.rbuild(&["stop"]).exits(0);
    wait_until("no process is left", || soak.processes() == 0);
    let places = format!("../tmp ../cache/v1/drafts {}/rbuild", soak.sandbox.runtime().display());
    assert_eq!(
        soak.sandbox.shell(&format!("find {places} -mindepth 1; find build -name '*.d' -o -name '*.new'")),
        ""
    );
}
