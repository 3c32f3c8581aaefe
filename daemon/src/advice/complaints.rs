//! Reads what GNU ld, gold, lld and mold print.

use bstr::ByteSlice;

/// The names in a linker's complaints: those that are undefined, and those that are defined twice.
pub fn complaints(output: &[u8]) -> [Vec<String>; 2] {
    const MARKS: [&[&str]; 2] = [
        &[
            "undefined reference to `",
            "undefined reference to symbol '",
            "undefined symbol: ",
            "undefined hidden symbol: ",
        ],
        &["multiple definition of `", "duplicate symbol: "],
    ];
    MARKS.map(|marks| {
        let mut names: Vec<String> = Vec::new();
        for line in output.to_str_lossy().lines() {
            let Some((_, rest)) = marks.iter().find_map(|mark| line.split_once(mark)) else { continue };
            // GNU ld closes a quote after the name, and mold puts files before it.
            let name = rest.split('\'').next().unwrap_or(rest).rsplit(": ").next().unwrap_or(rest).trim();
            names.extend((!names.iter().rev().take(64).any(|known| known == name)).then(|| name.to_owned()));
        }
        names
    })
}
