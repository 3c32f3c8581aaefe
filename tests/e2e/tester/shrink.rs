//! Makes a fault small: takes out units, files and lines for as long as it stays the same kind of fault.

use std::time::{Duration, Instant};

use super::subjects::Tree;
use super::trial::{Fault, Spoiler, Trial};
use crate::in_process::Host;

const PATIENCE: Duration = Duration::from_secs(40);

impl Fault {
    /// `error`, `warning` or `object`.
    fn kind(&self) -> &str {
        self.effect.split(':').next().unwrap()
    }

    /// Tries it from nothing.
    fn recurs(&self, host: &Host, spoil: Spoiler) -> Option<Box<Self>> {
        let mut trial = Trial::new(host, self.before.clone(), spoil);
        trial.built.get(&self.unit)?;
        let again = match &self.preamble {
            None => trial.skip(&self.after, false),
            Some((first, edited)) => {
                let preamble = trial.make_preamble(first, edited)?;
                trial.use_preamble(&self.after, &self.unit, &preamble)
            }
        };
        let again = Box::new(Self { preamble: self.preamble.clone(), ..*again.err()? });
        (again.kind() == self.kind()).then_some(again)
    }

    /// Without `count` lines from `start` on, counted among those that both versions of the file begin or end with.
    fn without_lines(&self, file: &str, start: usize, count: usize) -> Option<Self> {
        let [old, new] =
            [&self.before.tree, &self.after].map(|tree| tree[file].split_inclusive('\n').collect::<Vec<_>>());
        let head = old.iter().zip(&new).take_while(|(old, new)| old == new).count();
        let tail = old[head..]
            .iter()
            .rev()
            .zip(new[head..].iter().rev())
            .take_while(|(old, new)| old == new)
            .count();
        let (mut smaller, gone) = (self.clone(), start..start + count);
        for (tree, lines) in [(&mut smaller.before.tree, &old), (&mut smaller.after, &new)] {
            let changed = lines.len() - head - tail;
            let stays = |index: usize| {
                (head..head + changed).contains(&index)
                    || !gone.contains(&if index < head { index } else { index - changed })
            };
            tree.insert(
                file.to_owned(),
                (0..lines.len()).filter(|&index| stays(index)).map(|index| lines[index]).collect(),
            );
        }
        (start < head + tail).then_some(smaller)
    }

    pub fn shrink(mut self: Box<Self>, host: &Host, spoil: Spoiler) -> Box<Self> {
        let deadline = Instant::now() + PATIENCE;
        for unit in self.before.units.clone() {
            let mut fewer = self.clone();
            fewer.before.units.retain(|other| *other != unit || *other == self.unit);
            self = fewer.recurs(host, spoil).unwrap_or(self);
        }
        let mut count = 2048;
        while count > 0 && Instant::now() < deadline {
            // A file's includers go first, which frees it to go too.
            for file in self.files_read(host).into_iter().rev() {
                let mut start = 0;
                while let Some(smaller) =
                    self.without_lines(&file, start, count).filter(|_| Instant::now() < deadline)
                {
                    match smaller.recurs(host, spoil) {
                        Some(smaller) => self = smaller,
                        None => start += count,
                    }
                }
            }
            count /= 4 - 2 * usize::from(count <= 8);
        }
        let read = self.files_read(host);
        let is_kept =
            |tree: &Tree, file: &String| read.contains(file) || tree[file] != self.before.tree[file];
        let kept: Vec<String> =
            self.after.keys().filter(|file| is_kept(&self.after, file)).cloned().collect();
        let mut fewer = self.clone();
        [&mut fewer.before.tree, &mut fewer.after]
            .into_iter()
            .for_each(|tree| tree.retain(|file, _| kept.contains(file)));
        fewer.recurs(host, spoil).unwrap_or(self)
    }

    /// The project's headers that its units read, and then the units.
    fn files_read(&self, host: &Host) -> Vec<String> {
        let trial = Trial::new(host, self.before.clone(), |_| {});
        let mut files: Vec<String> =
            trial.built.values().flat_map(|compiled| trial.own_files(compiled)).collect();
        files.sort_by_key(|file| (!file.ends_with(".h"), file.clone()));
        files.dedup();
        files
    }

    /// As an entry of `edit-cases.json`.
    pub fn to_json(&self) -> serde_json::Value {
        let edit: Tree =
            self.after.clone().into_iter().filter(|(file, text)| self.before.tree[file] != *text).collect();
        let (compiler, flags) = self.before.command.split_once(' ').unwrap();
        serde_json::json!({
            "why": format!("{}: {}", self.unit, self.effect),
            "kind": self.preamble.as_ref().map(|_| "preamble"),
            "cc": compiler,
            "flags": flags,
            "files": self.before.tree,
            "edit": edit,
            "effect": self.kind(),
        })
    }
}
