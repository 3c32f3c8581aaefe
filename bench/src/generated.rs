//! Generated CMake projects.

use std::fmt::Write;

use rbuild_tests::Sandbox;

const HEADERS: usize = 2_000;
const HEADERS_IN_A_UNIT: usize = 100;
const UNITS_IN_A_LIBRARY: usize = 200;

/// Static libraries of small C units, each with its own choice of 100 headers.
pub fn large(sandbox: &Sandbox, units: usize) {
    for header in 0..HEADERS {
        let text = format!("#ifndef H{header}\n#define H{header}\nint declared_{header}(int);\n#endif\n");
        sandbox.write(format!("include/part{}/header{header}.h", header % 20), text);
    }
    let mut list =
        "cmake_minimum_required(VERSION 3.16)\nproject(large C)\ninclude_directories(include)\n".to_owned();
    for (library, first) in (0..units).step_by(UNITS_IN_A_LIBRARY).enumerate() {
        write!(list, "add_library(library{library} STATIC").unwrap();
        for unit in first..units.min(first + UNITS_IN_A_LIBRARY) {
            let headers = (0..HEADERS_IN_A_UNIT).map(|index| (unit * 31 + index * 19) % HEADERS);
            let includes: String = headers
                .map(|header| format!("#include \"part{}/header{header}.h\"\n", header % 20))
                .collect();
            let name = format!("library{library}/unit{unit}.c");
            sandbox.write(&name, format!("{includes}int unit_{unit}(int x) {{ return x + {unit}; }}\n"));
            write!(list, " {name}").unwrap();
        }
        list += ")\n";
    }
    sandbox.write("CMakeLists.txt", list);
}

/// A C++ program whose units all begin with one header that brings in much of the standard library.
pub fn shared_prefix(sandbox: &Sandbox) {
    const UNITS: usize = 24;
    let headers = [
        "algorithm",
        "functional",
        "iostream",
        "map",
        "memory",
        "sstream",
        "string",
        "unordered_map",
        "vector",
    ];
    sandbox.write(
        "common.h",
        format!("#pragma once\n{}", headers.map(|name| format!("#include <{name}>\n")).concat()),
    );
    for unit in 0..UNITS {
        let body = format!(
            "std::ostringstream text;\n  for (int value : values) text << value * {unit};\n  return text.str();"
        );
        sandbox.write(format!("unit{unit}.cc"), format!("#include \"common.h\"\nstd::string show{unit}(const std::vector<int>& values) {{\n  {body}\n}}\n"));
    }
    sandbox.write("main.cc", "int main() {}\n");
    let sources: String = (0..UNITS).map(|unit| format!(" unit{unit}.cc")).collect();
    sandbox.write("CMakeLists.txt", format!("cmake_minimum_required(VERSION 3.16)\nproject(shared CXX)\nadd_executable(app main.cc{sources})\n"));
}
