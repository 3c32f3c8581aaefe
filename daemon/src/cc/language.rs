//! The languages that rbuild understands, and the names of their files.

use super::command::extension;

#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub enum Language {
    C,
    Cxx,
    /// With or without the preprocessor.
    Assembly,
}

impl Language {
    pub fn name(self) -> &'static str {
        match self {
            Self::C => "c",
            Self::Cxx => "c++",
            Self::Assembly => "assembler-with-cpp",
        }
    }

    pub fn of_file(path: &[u8]) -> Option<Self> {
        match extension(path) {
            b"c" => Some(Self::C),
            b"cc" | b"cpp" | b"cxx" | b"c++" | b"cp" | b"C" | b"CPP" | b"cppm" | b"ixx" => Some(Self::Cxx),
            b"s" | b"S" | b"sx" => Some(Self::Assembly),
            _ => None,
        }
    }
}

pub fn is_header(path: &[u8]) -> bool {
    matches!(extension(path), b"h" | b"hh" | b"hpp" | b"hxx" | b"H")
}
