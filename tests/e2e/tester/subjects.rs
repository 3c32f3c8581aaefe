//! The real projects that are edited, and the compilers and flags that they are built with.

use std::collections::BTreeMap;

use fastrand::Rng;
use rbuild_tests::debian;

/// The text of each file, by its path in the project.
pub type Tree = BTreeMap<String, String>;

pub struct Subject {
    pub package: &'static str,
    pub is_cxx: bool,
    flags: &'static str,
    /// Those that are searched for headers.
    folders: &'static str,
    /// All headers in these are copied.
    header_folders: &'static str,
    /// Headers that Debian's build writes.
    generated: &'static str,
    sources: &'static str,
    /// Each compiles by itself.
    headers: &'static str,
    /// How often it is chosen: those that compile quickly give the most for their time.
    weight: usize,
}

const SUBJECTS: &[Subject] = &[
    Subject {
        package: "libuv1",
        is_cxx: false,
        flags: "-D_GNU_SOURCE",
        folders: "include src",
        header_folders: "include include/uv src src/unix",
        generated: "",
        sources: "src/version.c src/timer.c src/strscpy.c src/uv-data-getter-setters.c src/unix/dl.c src/unix/loop-watcher.c \
                  src/unix/poll.c src/unix/proctitle.c src/unix/procfs-exepath.c",
        headers: "include/uv.h src/uv-common.h src/unix/internal.h src/queue.h src/heap-inl.h src/strscpy.h src/unix/atomic-ops.h",
        weight: 2,
    },
    Subject {
        package: "lua5.4",
        is_cxx: false,
        flags: "",
        folders: "src",
        header_folders: "src",
        generated: "src/lua5.4-deb-multiarch.h",
        sources: "src/lctype.c src/linit.c src/lzio.c src/lopcodes.c src/lmem.c",
        headers: "src/lua.h src/lauxlib.h src/lobject.h src/lstate.h src/lzio.h src/ltable.h src/lstring.h src/llex.h src/lparser.h",
        weight: 3,
    },
    Subject {
        package: "brotli",
        is_cxx: false,
        flags: "",
        folders: "c/include",
        header_folders: "c/include/brotli c/common c/dec c/enc",
        generated: "",
        sources: "c/common/constants.c c/common/platform.c c/enc/command.c c/enc/utf8_util.c c/enc/memory.c c/dec/bit_reader.c",
        headers: "c/enc/command.h c/enc/memory.h c/enc/ringbuffer.h c/enc/write_bits.h c/dec/bit_reader.h c/dec/huffman.h c/dec/state.h",
        weight: 2,
    },
    Subject {
        package: "box2d",
        is_cxx: true,
        flags: "",
        folders: "include",
        header_folders: "include/box2d src/dynamics",
        generated: "",
        sources: "src/common/b2_draw.cpp src/common/b2_stack_allocator.cpp src/common/b2_timer.cpp src/common/b2_block_allocator.cpp",
        headers: "include/box2d/b2_timer.h include/box2d/b2_block_allocator.h include/box2d/b2_stack_allocator.h \
                  include/box2d/b2_growable_stack.h include/box2d/b2_world_callbacks.h include/box2d/b2_settings.h",
        weight: 4,
    },
    Subject {
        package: "tinyxml2",
        is_cxx: true,
        flags: "",
        folders: ".",
        header_folders: ".",
        generated: "",
        sources: "",
        headers: "tinyxml2.h",
        weight: 2,
    },
    Subject {
        package: "leveldb",
        is_cxx: true,
        flags: "-DLEVELDB_PLATFORM_POSIX -std=c++11",
        folders: ". include",
        header_folders: "include/leveldb port util",
        generated: "",
        sources: "util/status.cc util/filter_policy.cc table/iterator.cc",
        headers: "include/leveldb/slice.h include/leveldb/status.h include/leveldb/iterator.h include/leveldb/write_batch.h \
                  include/leveldb/cache.h include/leveldb/comparator.h",
        weight: 1,
    },
];

/// A project with some of its units, and the command that compiles them.
#[derive(Clone)]
pub struct Project {
    pub command: String,
    pub tree: Tree,
    pub units: Vec<String>,
}

pub fn pick<'a>(random: &mut Rng, choices: &'a str) -> &'a str {
    random.choice(choices.split('|').collect::<Vec<_>>()).unwrap()
}

impl Subject {
    pub fn choose(random: &mut Rng) -> &'static Self {
        random
            .choice(
                SUBJECTS
                    .iter()
                    .flat_map(|subject| std::iter::repeat_n(subject, subject.weight))
                    .collect::<Vec<_>>(),
            )
            .unwrap()
    }

    fn command(&self, random: &mut Rng) -> String {
        let compiler = pick(random, "gcc|gcc|gcc-14|gcc-14|gcc-16|clang|clang-19|clang-19");
        let (is_clang, is_recent) = (compiler.starts_with("clang"), compiler.contains('-'));
        let standard = match (self.is_cxx, is_recent) {
            (false, false) => pick(random, "|-std=gnu99|-std=gnu11|-std=gnu2x"),
            (false, true) => pick(random, "|-std=gnu99|-std=gnu23|-std=gnu23"),
            (true, false) => pick(random, "|-std=c++11|-std=c++14|-std=c++17"),
            (true, true) => pick(random, "|-std=c++11|-std=c++11|-std=c++17|-std=c++20|-std=c++26"),
        };
        let level = match is_clang {
            true => pick(
                random,
                "-O0|-O2|-O1 -fPIC|-O0 -gdwarf-4|-O0 -gdwarf-4|-O2 -gdwarf-4|-O0 -gdwarf-4 -fstandalone-debug|-g",
            ),
            false => {
                pick(random, "-O0|-O2|-O2|-Os -fPIC|-g|-g|-g|-g|-Og -gdwarf-4|-O2 -g|-O1 -fsanitize=address")
            }
        };
        let warnings = pick(
            random,
            "|-Wall|-Wall -Wextra -Wno-unused-parameter|-Wall -Wshadow -Wundef|-Wall -Wpedantic -Wredundant-decls",
        );
        let folders: String =
            self.folders.split(' ').map(|folder| format!(" -I{folder}{}", pick(random, "|||/.|/"))).collect();
        let compiler = if self.is_cxx {
            compiler.replace("gcc", "g++").replace("clang", "clang++")
        } else {
            compiler.to_owned()
        };
        format!("{compiler} {standard} {level} {warnings} {}{folders}", self.flags)
    }

    /// Besides real units, it has small ones that each include a few of the headers, so that their contexts differ.
    pub fn project(&self, random: &mut Rng) -> Project {
        let (top, mut tree) = (debian::source(self.package), Tree::new());
        let read = |name: &str| {
            String::from_utf8_lossy(&std::fs::read(top.join(name)).unwrap()).replace("\r\n", "\n")
        };
        for folder in self.header_folders.split(' ') {
            let names = std::fs::read_dir(top.join(folder))
                .unwrap()
                .map(|entry| entry.unwrap().file_name().into_string().unwrap());
            let paths = names
                .filter(|name| name.ends_with(".h"))
                .map(|name| format!("{folder}/{name}").replace("./", ""));
            tree.extend(paths.map(|path| (path.clone(), read(&path))));
        }
        tree.extend(
            self.generated
                .split_whitespace()
                .map(|name| (name.to_owned(), "#define DEB_HOST_MULTIARCH \"\"\n".to_owned())),
        );
        let mut units: Vec<String> =
            random.choose_multiple(self.sources.split_whitespace().map(str::to_owned), 1);
        tree.extend(units.iter().map(|source| (source.clone(), read(source))));
        let (folder, up) = *random.choice(&[("", ""), ("added/", "../")]).unwrap();
        let real = random.choose_multiple(self.headers.split_whitespace(), 2);
        let mut headers: Vec<String> = real.iter().map(|header| format!("{up}{header}")).collect();
        // These start out nearly empty, so that what is added to them is edited often.
        let base = if random.u8(..4) == 0 { format!("#include \"{}\"\n", headers[0]) } else { String::new() };
        for (name, includes) in [("base", &*base), ("more", "#include \"base.h\"\n")] {
            let text =
                format!("#ifndef {name}_h\n#define {name}_h\n{includes}\nint {name}_count(void);\n#endif\n");
            tree.insert(format!("{folder}{name}.h"), text);
        }
        for number in units.len()..5 {
            let system = pick(random, "|||#include <stddef.h>\n");
            random.shuffle(&mut headers);
            let own = if number % 2 == 0 { "base.h" } else { "more.h" };
            let mut includes: Vec<&str> = headers
                .iter()
                .take(*random.choice(&[0, 0, 1, 1, 2]).unwrap())
                .map(|header| &**header)
                .collect();
            includes.insert(random.usize(..=includes.len()), own);
            let includes: String = includes.iter().map(|header| format!("#include \"{header}\"\n")).collect();
            let name = format!("{folder}unit{number}.{}", if self.is_cxx { "cc" } else { "c" });
            // A source can also be empty on this platform.
            let body = if random.u8(..8) == 0 { String::new() } else { format!("int unit{number} = 1;\n") };
            tree.insert(name.clone(), format!("{system}{includes}\n{body}"));
            units.push(name);
        }
        Project { command: self.command(random), tree, units }
    }
}
