//! Where a project and its build directory are, so that keys can leave that out.

use std::borrow::Cow;
use std::path::Path;

use bstr::{BString, ByteSlice};
use rbuild_protocol::{AsPath, path_bytes};

/// Stands before a root's number. No argument or path has it.
const MARK: u8 = 0;

/// Something for the build directory, the project's top folder, and the repository around that.
pub type PerRoot<T> = [T; 3];

pub struct Checkout {
    /// Empty where there is none.
    pub roots: PerRoot<BString>,
}

fn project_at(folder: &Path) -> Option<BString> {
    if let Ok(cache) = std::fs::read(folder.join("CMakeCache.txt")) {
        return cache
            .lines()
            .find_map(|line| Some(line.strip_prefix(b"CMAKE_HOME_DIRECTORY:INTERNAL=")?.into()));
    }
    ["rbuild.toml", "meson.build"].iter().any(|name| folder.join(name).is_file()).then(|| path_bytes(folder))
}

fn is_in_name(byte: &u8) -> bool {
    byte.is_ascii_alphanumeric() || b"._-+".contains(byte)
}

impl Checkout {
    pub fn around(build: &BString) -> Self {
        let project = build.as_path().ancestors().find_map(project_at);
        let start = project.as_ref().unwrap_or(build).as_path();
        let repository = start.ancestors().find(|folder| folder.join(".git").exists()).map(path_bytes);
        let project = project.or(repository.clone());
        let repository = repository.filter(|repository| Some(repository) != project.as_ref());
        let is_root = |path: &BString| path.len() > 1 && path.starts_with(b"/");
        Self {
            roots: [Some(build.clone()), project, repository]
                .map(|root| root.filter(is_root).unwrap_or_default()),
        }
    }

    pub fn project(&self) -> &BString {
        if self.roots[1].is_empty() { &self.roots[0] } else { &self.roots[1] }
    }

    /// Each place at which a path starts with a root, and the number of the longest that it does.
    fn mentions<'a>(&'a self, text: &'a [u8]) -> impl Iterator<Item = (usize, usize)> {
        memchr::memchr_iter(b'/', text).filter_map(|start| {
            let begins = |root: &BString| {
                !root.is_empty()
                    && text[start..]
                        .strip_prefix(&root[..])
                        .is_some_and(|rest| !rest.first().is_some_and(is_in_name))
            };
            let (number, _) = self
                .roots
                .iter()
                .enumerate()
                .rev()
                .filter(|(_, root)| begins(root))
                .max_by_key(|(_, root)| root.len())?;
            let before = &text[..start];
            let is_inside_a_path =
                before.ends_with(b".") || before.iter().rfind(|byte| !is_in_name(byte)) == Some(&b'/');
            (!is_inside_a_path).then_some((start, number))
        })
    }

    pub fn roots_in(&self, text: &[u8]) -> PerRoot<bool> {
        let mut found = PerRoot::default();
        self.mentions(text).for_each(|(_, number)| found[number] = true);
        found
    }

    /// The text with a mark in the place of each root.
    pub fn portable<'a>(&self, text: &'a [u8]) -> Cow<'a, [u8]> {
        let (mut marked, mut end) = (Vec::new(), 0);
        for (start, number) in self.mentions(text) {
            if start >= end {
                marked.extend_from_slice(&text[end..start]);
                marked.extend([MARK, number as u8 + 1]);
                end = start + self.roots[number].len();
            }
        }
        if end == 0 { text.into() } else { [&marked, &text[end..]].concat().into() }
    }

    /// Undoes [`Self::portable`], with this checkout's roots.
    pub fn local(&self, text: &[u8]) -> BString {
        let mut pieces = text.split(|&byte| byte == MARK);
        let mut local = BString::from(pieces.next().unwrap_or_default());
        for piece in pieces {
            match piece.first().and_then(|&number| self.roots.get(usize::from(number).checked_sub(1)?)) {
                Some(root) => local.extend(root.iter().chain(&piece[1..])),
                None => local.extend([MARK].iter().chain(piece)),
            }
        }
        local
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_path_that_starts_with_a_root_moves() {
        let here = Checkout { roots: ["/src/build", "/src", ""].map(BString::from) };
        let there = Checkout { roots: ["/out", "/home/p", ""].map(BString::from) };
        for (text, moved) in [
            ("-I/src/src", "-I/home/p/src"),
            ("-ffile-prefix-map=/src=.", "-ffile-prefix-map=/home/p=."),
            ("/src/build/a.h:1: from /src/builder.h", "/out/a.h:1: from /home/p/builder.h"),
            ("/usr/src/a ../src/a /src2/a", "/usr/src/a ../src/a /src2/a"),
        ] {
            assert_eq!(there.local(&here.portable(text.as_bytes())), moved);
        }
    }
}
