//! Hunks of real commits: those that Debian has patched into a package, and those of the git checkouts in
//! `TEST_HISTORIES`, which has colons between them.

use std::process::Command;
use std::sync::LazyLock;

use rbuild_tests::debian;

pub struct Hunk {
    pub file: String,
    pub texts: [String; 2],
}

fn parse(diff: &str) -> Vec<Hunk> {
    let (mut hunks, mut file) = (Vec::<Hunk>::new(), "");
    for line in diff.lines() {
        if let Some(name) = line.strip_prefix("+++ ") {
            file =
                name.split_whitespace().next().and_then(|name| Some(name.split_once('/')?.1)).unwrap_or("");
        } else if line.starts_with("@@ ") {
            hunks.push(Hunk { file: file.to_owned(), texts: Default::default() });
        } else if let Some((hunk, (mark, text))) =
            hunks.last_mut().filter(|_| !line.starts_with("--- ")).zip(line.split_at_checked(1))
        {
            for (side, own_mark) in hunk.texts.iter_mut().zip(["-", "+"]) {
                if mark == " " || mark == own_mark {
                    *side += &format!("{text}\n");
                }
            }
        }
    }
    hunks
}

pub fn of_package(package: &str) -> Vec<Hunk> {
    let patches = std::fs::read_dir(debian::source(package).join("debian/patches")).into_iter().flatten();
    let mut paths: Vec<_> = patches.map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    paths.iter().filter_map(|path| std::fs::read_to_string(path).ok()).flat_map(|diff| parse(&diff)).collect()
}

pub static OF_HISTORIES: LazyLock<Vec<Hunk>> = LazyLock::new(|| {
    let log = |checkout: &str| {
        let output = Command::new("git")
            .args(["-C", checkout, "log", "-p", "-U1", "--format=", "--", "*.h"])
            .output()
            .unwrap();
        assert!(output.status.success(), "{checkout} is no git checkout");
        parse(&String::from_utf8_lossy(&output.stdout))
    };
    std::env::var("TEST_HISTORIES").iter().flat_map(|list| list.split(':')).flat_map(log).collect()
});

impl Hunk {
    /// Applies it forwards or backwards, whichever fits.
    pub fn apply(&self, text: &str) -> Option<String> {
        let [old, new] = &self.texts;
        let (from, to) =
            [(old, new), (new, old)].into_iter().find(|(from, _)| from.len() > 20 && text.contains(*from))?;
        Some(text.replacen(from, to, 1))
    }
}
