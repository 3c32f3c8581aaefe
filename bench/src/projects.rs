//! The real projects, what is built of each, and which of its files are edited.

use rbuild_tests::debian;

use crate::Options;
use crate::contender::Contender;

pub struct Project {
    pub package: &'static str,
    /// In the build directory. Empty if there is none.
    pub program: &'static str,
    /// Empty for the default ones.
    pub targets: &'static [&'static str],
    pub source: &'static str,
    /// A header with a few includers, as someone works on it.
    pub header: &'static str,
    pub most_included: &'static str,
}

pub const CXX: &[&str] = &["leveldb", "googletest", "ninja-build", "catch2", "abseil"];

pub const UNTUNED: &[&str] = &["c-ares", "brotli", "yaml-cpp", "libarchive"];

const PROJECTS: &[Project] = &[
    Project {
        package: "libuv1",
        program: "uv_run_tests",
        targets: &[],
        source: "src/unix/stream.c",
        header: "src/heap-inl.h",
        most_included: "include/uv.h",
    },
    Project {
        package: "leveldb",
        program: "leveldbutil",
        targets: &[],
        source: "db/db_impl.cc",
        header: "db/version_set.h",
        most_included: "include/leveldb/export.h",
    },
    Project {
        package: "googletest",
        program: "googletest/sample1_unittest",
        targets: &[
            "sample1_unittest",
            "sample2_unittest",
            "sample3_unittest",
            "sample4_unittest",
            "sample5_unittest",
        ],
        source: "googletest/samples/sample3_unittest.cc",
        header: "googletest/samples/sample3-inl.h",
        most_included: "googletest/include/gtest/gtest.h",
    },
    Project {
        package: "ninja-build",
        program: "ninja",
        targets: &["ninja"],
        source: "src/build.cc",
        header: "src/deps_log.h",
        most_included: "src/util.h",
    },
    Project {
        package: "catch2",
        program: "examples/100-Fix-Section",
        targets: &[
            "030-Asn-Require-Check",
            "100-Fix-Section",
            "110-Fix-ClassFixture",
            "120-Bdd-ScenarioGivenWhenThen",
        ],
        source: "examples/100-Fix-Section.cpp",
        header: "single_include/catch2/catch.hpp",
        most_included: "single_include/catch2/catch.hpp",
    },
    Project {
        package: "abseil",
        program: "",
        targets: &["strings", "str_format_internal"],
        source: "absl/strings/str_split.cc",
        header: "absl/strings/internal/str_format/parser.h",
        most_included: "absl/base/config.h",
    },
    Project {
        package: "c-ares",
        program: "bin/ahost",
        targets: &[],
        source: "src/lib/ares_process.c",
        header: "src/lib/ares_data.h",
        most_included: "include/ares.h",
    },
    Project {
        package: "brotli",
        program: "brotli",
        targets: &[],
        source: "c/enc/encode.c",
        header: "c/dec/huffman.h",
        most_included: "c/include/brotli/types.h",
    },
    Project {
        package: "yaml-cpp",
        program: "util/parse",
        targets: &[],
        source: "src/emitter.cpp",
        header: "src/scanscalar.h",
        most_included: "include/yaml-cpp/mark.h",
    },
    Project {
        package: "libarchive",
        program: "bin/bsdtar",
        targets: &[],
        source: "libarchive/archive_read.c",
        header: "libarchive/archive_rb.h",
        most_included: "libarchive/archive.h",
    },
    Project {
        package: "spdlog",
        program: "example/example",
        targets: &[],
        source: "example/example.cpp",
        header: "include/spdlog/stopwatch.h",
        most_included: "include/spdlog/common.h",
    },
];

impl Options {
    pub fn projects(&self, default: &[&str]) -> Vec<&'static Project> {
        let names: Vec<&str> = if self.projects.is_empty() {
            default.to_vec()
        } else {
            self.projects.iter().map(String::as_str).collect()
        };
        let find = |name| {
            PROJECTS
                .iter()
                .find(|project| project.package == name)
                .unwrap_or_else(|| panic!("no project is called {name}"))
        };
        names.into_iter().map(find).collect()
    }
}

impl Project {
    pub fn label(&self, options: &Options) -> String {
        format!("{}, {}", self.package, options.configuration())
    }

    pub fn configured(&self, options: &Options) -> Vec<Contender> {
        let mut contenders = options.contenders(self.package);
        for contender in &mut contenders {
            contender.targets = self.targets.iter().map(ToString::to_string).collect();
            if !contender.is_configured() {
                contender.sandbox.copy_in(&debian::source(self.package));
                contender.configure(options, debian::cmake_arguments(self.package));
            }
        }
        contenders
    }

    pub fn built(&self, options: &Options) -> Vec<Contender> {
        let contenders = self.configured(options);
        for contender in &contenders {
            contender.build();
            contender.rest();
        }
        contenders
    }

    pub fn original(&self, file: &str) -> String {
        std::fs::read_to_string(debian::source(self.package).join(file)).unwrap()
    }
}
