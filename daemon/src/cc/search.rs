//! The folders in which the preprocessor looks for headers.

use std::path::PathBuf;

use bstr::BString;
use rustc_hash::FxHashSet;

#[derive(PartialEq, Eq, Hash, Debug)]
pub struct SearchPath {
    pub folders: Vec<BString>,
    /// Those before are for `"name"` alone.
    pub first_angled: usize,
    pub first_system: usize,
}

impl SearchPath {
    /// Drops repeats as compilers do: a system folder keeps its late place even if `-I` names it.
    /// `real` gives None for a folder that is not there, which stays since it may appear.
    pub fn new(
        mut quoted: Vec<BString>,
        mut user: Vec<BString>,
        mut system: Vec<BString>,
        real: impl Fn(&[u8]) -> Option<PathBuf>,
    ) -> Self {
        let keep_new = |folders: &mut Vec<BString>, seen: &mut FxHashSet<PathBuf>| {
            folders.retain(|folder| real(folder).is_none_or(|real| seen.insert(real)));
        };
        let mut seen = FxHashSet::default();
        keep_new(&mut system, &mut seen);
        keep_new(&mut user, &mut seen.clone());
        keep_new(&mut quoted, &mut seen);
        Self {
            first_angled: quoted.len(),
            first_system: quoted.len() + user.len(),
            folders: [quoted, user, system].concat(),
        }
    }

    pub fn folders_for(&self, angled: bool) -> &[BString] {
        &self.folders[if angled { self.first_angled } else { 0 }..]
    }
}
