//! The include search: the folders in which a compiler looks for a header, in its order and its spelling.

use std::hash::Hash;

use bstr::BString;
use rustc_hash::FxHashSet;

#[derive(Default, PartialEq, Eq, Hash, Debug)]
pub struct SearchPath {
    /// As the command spells them.
    pub folders: Vec<BString>,
    /// Those before are for `"name"` alone.
    first_angled: usize,
    first_system: usize,
}

/// The folders that a command names, in the order in which it does.
#[derive(Default)]
pub struct Named {
    pub quoted: Vec<BString>,
    pub user: Vec<BString>,
    pub system: Vec<BString>,
}

impl SearchPath {
    /// Drops repeats as compilers do: a system folder keeps its late place even if `-I` names it.
    /// `real` gives None for a folder that is not there, which stays since it may appear.
    pub fn new<P: Clone + Eq + Hash>(
        named: Named,
        is_clang: bool,
        real: impl Fn(&[u8]) -> Option<P>,
    ) -> Self {
        let Named { mut quoted, mut user, mut system } = named;
        let keep_new = |folders: &mut Vec<BString>, seen: &mut FxHashSet<P>| {
            folders.retain(|folder| real(folder).is_none_or(|real| seen.insert(real)));
        };
        let mut in_system = FxHashSet::default();
        keep_new(&mut system, &mut in_system);
        keep_new(&mut user, &mut in_system.clone());
        if is_clang {
            keep_new(&mut quoted, &mut FxHashSet::default());
        } else {
            // GCC also drops the last of these if the search goes on in the same folder.
            let next = user.iter().chain(&system).find_map(|folder| real(folder));
            quoted.pop_if(|last| next.is_some() && real(last) == next);
            keep_new(&mut quoted, &mut in_system);
        }
        Self {
            first_angled: quoted.len(),
            first_system: quoted.len() + user.len(),
            folders: [quoted, user, system].concat(),
        }
    }

    /// Its folders, with more `-iquote` ones after the command's own.
    pub fn with_quoted(&self, more: &[BString]) -> Named {
        Named {
            quoted: [&self.folders[..self.first_angled], more].concat(),
            user: self.folders[self.first_angled..self.first_system].to_vec(),
            system: self.folders[self.first_system..].to_vec(),
        }
    }

    /// Where the search for a name begins. For a quoted one, that is after the includer's own folder.
    pub fn start(&self, is_angled: bool) -> usize {
        if is_angled { self.first_angled } else { 0 }
    }

    pub fn folders_from(&self, start: usize) -> impl Iterator<Item = (usize, &[u8])> {
        self.folders.iter().map(|folder| &folder[..]).enumerate().skip(start)
    }

    pub fn is_system(&self, folder: usize) -> bool {
        folder >= self.first_system
    }
}

/// The folder in which a file's quoted includes are sought first.
pub fn folder_of(includer: &[u8], is_clang: bool) -> &[u8] {
    match memchr::memrchr(b'/', includer) {
        Some(slash) => &includer[..=slash],
        None if is_clang => b"./",
        None => b"",
    }
}

/// The name that a compiler gives a header. Nothing is tidied, since `__FILE__` shows it.
pub fn spell(folder: &[u8], name: &[u8]) -> Vec<u8> {
    match folder {
        _ if name.starts_with(b"/") => name.to_vec(),
        [] | [.., b'/'] => [folder, name].concat(),
        _ => [folder, b"/", name].concat(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn repeats_are_dropped_as_each_compiler_drops_them() {
        let folders = |is_clang| {
            let list = |names: &str| names.split(' ').map(BString::from).collect();
            let named = Named { quoted: list("s q a"), user: list("a s b a/"), system: list("s gone gone") };
            let real = |name: &[u8]| (name != b"gone").then(|| name[0]);
            BString::from(bstr::join(" ", SearchPath::new(named, is_clang, real).folders))
        };
        assert_eq!(folders(false), "q a b s gone gone");
        assert_eq!(folders(true), "s q a a b s gone gone");
    }
}
