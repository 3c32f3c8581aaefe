//! Seeded edits at any place in a project's files. Many are ill-formed, or draw a warning. Each edit leans
//! towards the names of the last few, since faults need several declarations that bear on each other.

use std::ops::Range;

use fastrand::Rng;

use super::hunks::{self, Hunk};
use super::snippets;
use super::subjects::{Subject, Tree, pick};

const RECENT_NAMES: usize = 10;

pub struct Editor {
    pub random: Rng,
    is_cxx: bool,
    hunks: Vec<Hunk>,
    recent: Vec<String>,
    /// While it is not empty, only these lines are edited.
    focus: Vec<String>,
    fresh_names: usize,
}

fn is_in_name(letter: char) -> bool {
    letter.is_ascii_alphanumeric() || letter == '_'
}

/// Where the names and numbers of a line are.
fn words(line: &str) -> Vec<Range<usize>> {
    let start = |word: &str| word.as_ptr() as usize - line.as_ptr() as usize;
    line.split(|letter| !is_in_name(letter))
        .filter(|word| !word.is_empty())
        .map(|word| start(word)..start(word) + word.len())
        .collect()
}

fn is_code(line: &str) -> bool {
    !["/*", "*", "//"].iter().any(|start| line.trim_start().starts_with(start))
}

/// The names in the texts that a placeholder can stand for, going by what is around them.
fn names_like<'t>(texts: impl Iterator<Item = &'t String>, placeholder: char) -> Vec<&'t str> {
    let in_line = |line: &'t str| {
        let fits = move |word: &Range<usize>| {
            let (before, after) = (line[..word.start].trim_end(), line[word.end..].trim_start());
            !line[word.clone()].starts_with(|letter: char| letter.is_ascii_digit())
                && match placeholder {
                    'T' => {
                        before.ends_with("class")
                            || (line.starts_with("typedef") || line.starts_with('}'))
                                && after.starts_with(';')
                    }
                    'F' => after.starts_with('(') && !line.starts_with([' ', '\t', '#']),
                    'M' => after.starts_with(';') && !line.contains(['(', '=']) && line.contains([' ', '\t']),
                    'K' => {
                        before == "#define" && !after.starts_with('(')
                            || after.starts_with(['=', ',']) && matches!(before.trim(), "" | "enum {")
                    }
                    _ => true,
                }
        };
        words(line).into_iter().filter(fits).map(move |word| &line[word])
    };
    texts.flat_map(|text| text.lines()).filter(|line| is_code(line)).flat_map(in_line).collect()
}

impl Editor {
    pub fn new(subject: &Subject, random: Rng) -> Self {
        Self {
            random,
            is_cxx: subject.is_cxx,
            hunks: hunks::of_package(subject.package),
            recent: Vec::new(),
            focus: Vec::new(),
            fresh_names: 0,
        }
    }

    fn fresh_name(&mut self) -> String {
        self.fresh_names += 1;
        let name = format!("added{}", self.fresh_names);
        self.remember(&name);
        name
    }

    fn remember(&mut self, name: &str) {
        self.recent.insert(0, name.to_owned());
        self.recent.truncate(RECENT_NAMES);
    }

    fn existing_name(&mut self, text: &String, placeholder: char) -> String {
        let all = names_like([text].into_iter(), placeholder);
        let recent: Vec<&str> =
            all.iter().copied().filter(|name| self.recent.iter().any(|recent| recent == name)).collect();
        let names = if recent.is_empty() || self.random.bool() { all } else { recent };
        self.random.choice(names).unwrap_or("int").to_owned()
    }

    /// The snippet with names in it, most of which are from `text`.
    fn fill(&mut self, snippet: &str, tree: &Tree, file: &str) -> String {
        let mut filled = snippet.replace('~', "\n").replace('^', "~");
        while let Some(place) = filled.find('$') {
            let placeholder = filled[place..place + 2].to_owned();
            let name = match placeholder.chars().nth(1).unwrap() {
                'A'..='D' => self.fresh_name(),
                '1' => self.random.u8(1..40).to_string(),
                'O' => pick(&mut self.random, snippets::ODD_NAMES).to_owned(),
                'Q' => pick(&mut self.random, snippets::QUALIFIERS).to_owned(),
                'H' => {
                    let folder = &file[..file.rfind('/').map_or(0, |slash| slash + 1)];
                    let beside = tree
                        .keys()
                        .filter(|name| name.ends_with(".h"))
                        .filter_map(|name| name.strip_prefix(folder));
                    self.random.choice(beside.collect::<Vec<_>>()).unwrap_or("stddef.h").to_owned()
                }
                kind => self.existing_name(&tree[file], kind),
            };
            filled = filled.replacen(&placeholder, &name, if placeholder == "$N" { 1 } else { usize::MAX });
        }
        filled
    }

    /// A line that is wanted, and if possible one that has a recent name or is next to one.
    fn line(&mut self, lines: &[String], is_wanted: impl Fn(usize) -> bool) -> usize {
        let wanted: Vec<usize> = (0..lines.len()).filter(|&line| is_wanted(line)).collect();
        let in_focus: Vec<usize> =
            wanted.iter().copied().filter(|&line| self.focus.contains(&lines[line])).collect();
        if let Some(line) = self.random.choice(in_focus) {
            return line;
        }
        let is_recent = |line: &String| {
            words(line).into_iter().any(|word| self.recent.iter().any(|name| *name == line[word.clone()]))
        };
        let reach = *self.random.choice(&[0, 0, 1, 4]).unwrap();
        let is_near = |&line: &usize| {
            lines[line.saturating_sub(reach)..lines.len().min(line + reach + 1)].iter().any(is_recent)
        };
        let near: Vec<usize> = wanted.iter().copied().filter(is_near).collect();
        let choices = if near.is_empty() || self.random.u8(..3) == 0 { wanted } else { near };
        self.random.choice(choices).unwrap_or(0)
    }

    /// Mostly a place between declarations, after the recent ones that it may need.
    fn gap(&mut self, lines: &[String]) -> usize {
        let end = lines
            .iter()
            .rposition(|line| line.starts_with("#endif"))
            .filter(|&end| end + 6 > lines.len())
            .unwrap_or(lines.len());
        let ends_declaration = |line: &str| line.ends_with([';', '}']) && !line.starts_with([' ', '\t']);
        match self.random.u8(..8) {
            0..4 => end,
            4 => self.line(lines, |_| true),
            _ => self.line(lines, |line| line > 0 && ends_declaration(&lines[line - 1])),
        }
    }

    fn change(&mut self, tree: &mut Tree, file: &str, change: impl FnOnce(&mut Self, &mut Vec<String>)) {
        let mut lines: Vec<String> = tree[file].lines().map(str::to_owned).collect();
        lines.extend(lines.is_empty().then(String::new));
        change(self, &mut lines);
        tree.insert(file.to_owned(), lines.join("\n") + "\n");
    }

    /// Edits one of `files`, and perhaps one of `users` to go with it.
    pub fn edit(&mut self, tree: &mut Tree, files: &[String], users: &[String]) {
        let has_recent =
            |file: &&String| self.recent.iter().take(4).any(|name| tree[*file].contains(name.as_str()));
        let recent: Vec<&String> = files.iter().filter(has_recent).collect();
        let file = if recent.is_empty() || self.random.u8(..3) == 0 {
            self.random.choice(files)
        } else {
            self.random.choice(recent)
        }
        .unwrap();
        match self.random.u8(..20) {
            0..6 => drop(self.insert_snippet(tree, file, users)),
            6 if self.is_cxx => self.insert_member(tree, file),
            7 => self.apply_hunk(tree, files),
            8..11 => self.change(tree, file, Self::change_layout),
            11..15 => self.change(tree, file, Self::rearrange),
            _ => {
                let other = self.existing_name(&tree[file], 'N');
                self.change(tree, file, |this, lines| this.change_word(lines, other));
            }
        }
    }

    /// Changes one of `lines`, which `file` has.
    pub fn edit_lines(&mut self, tree: &mut Tree, file: &str, lines: &[String]) {
        self.focus = lines.to_vec();
        match self.random.u8(..10) {
            0..2 => self.change(tree, file, Self::change_layout),
            2..6 => self.change(tree, file, Self::rearrange),
            _ => {
                let other = self.existing_name(&tree[file], 'N');
                self.change(tree, file, |this, lines| this.change_word(lines, other));
            }
        }
        self.focus.clear();
    }

    /// Gives the lines that `file` has gained.
    pub fn insert_snippet(&mut self, tree: &mut Tree, file: &str, users: &[String]) -> Vec<String> {
        let own = if self.is_cxx { snippets::CXX } else { snippets::C };
        let list = if self.random.u8(..8) < if self.is_cxx { 3 } else { 1 } { own } else { snippets::COMMON };
        let snippet = self.random.choice(list.trim().lines().collect::<Vec<_>>()).unwrap();
        let filled = self.fill(snippet, tree, file);
        let (text, usage) = filled.split_once(" => ").unwrap_or((&filled, ""));
        self.change(tree, file, |this, lines| lines.insert(this.gap(lines), text.to_owned()));
        let name = file.rsplit('/').next().unwrap();
        let (is_for_header, usage) =
            usage.strip_prefix("header: ").map_or((false, usage), |usage| (true, usage));
        let mut includers: Vec<&String> =
            users.iter().filter(|user| *user != file && tree[*user].contains(name)).collect();
        if includers.iter().any(|user| user.ends_with(".h") == is_for_header) {
            includers.retain(|user| user.ends_with(".h") == is_for_header);
        }
        if let Some(user) = self.random.choice(includers).filter(|_| !usage.is_empty()) {
            self.change(tree, user, |this, lines| {
                let end = lines
                    .iter()
                    .rposition(|line| line.starts_with("#endif"))
                    .filter(|_| user.ends_with(".h"));
                let place = if this.random.u8(..8) == 0 { 0 } else { end.unwrap_or(lines.len()) };
                lines.insert(place, usage.to_owned());
            });
        }
        text.lines().map(str::to_owned).collect()
    }

    fn insert_member(&mut self, tree: &mut Tree, file: &str) {
        let snippet = self.random.choice(snippets::MEMBERS.trim().lines().collect::<Vec<_>>()).unwrap();
        let member = self.fill(snippet, tree, file);
        self.change(tree, file, |this, lines| {
            let place = this.line(lines, |line| {
                lines[line].starts_with("};") || line > 0 && lines[line - 1].ends_with("public:")
            });
            lines.insert(place, member);
        });
    }

    fn apply_hunk(&mut self, tree: &mut Tree, files: &[String]) {
        let mut hunks: Vec<&Hunk> = self
            .hunks
            .iter()
            .chain(&*hunks::OF_HISTORIES)
            .filter(|hunk| files.contains(&hunk.file))
            .collect();
        self.random.shuffle(&mut hunks);
        tree.extend(hunks.iter().find_map(|hunk| Some((hunk.file.clone(), hunk.apply(&tree[&hunk.file])?))));
    }

    fn change_layout(&mut self, lines: &mut Vec<String>) {
        let (place, comment) =
            (self.line(lines, |line| !lines[line].is_empty()), pick(&mut self.random, snippets::COMMENTS));
        let line = lines[place].clone();
        let space =
            self.random.choice(line.match_indices(' ').collect::<Vec<_>>()).map_or(0, |(space, _)| space);
        match self.random.u8(..12) {
            0 => lines.insert(place, comment.to_owned()),
            1 => lines.insert(place, String::new()),
            2 => lines[place] += &format!(" {comment}"),
            3 => lines[place].insert_str(space, pick(&mut self.random, " |\t|\n|/**/|\\\n")),
            4 | 5 => lines[place].insert_str(0, pick(&mut self.random, "  |    |\t")),
            6 => lines[place] = line.trim_start().to_owned(),
            7 => lines[place] = [&line[..space], line[space..].trim_start()].concat(),
            8 if place + 1 < lines.len() => lines[place] = line + " " + &lines.remove(place + 1),
            9 => lines[0].insert(0, '\u{feff}'),
            10 => lines.iter_mut().for_each(|line| line.push('\r')),
            _ => {
                let place = self.line(lines, |line| lines[line].contains("/*") || lines[line].contains("//"));
                lines[place] = lines[place].replacen('e', "o", 1).replacen(" a", " the", 1);
            }
        }
    }

    fn rearrange(&mut self, lines: &mut Vec<String>) {
        let is_whole = |line: &String| {
            line.ends_with([';', '}'])
                || ["#include", "#define", "#pragma"].iter().any(|start| line.starts_with(start))
        };
        let anywhere = self.random.u8(..8) == 0;
        let place = self.line(lines, |line| anywhere || is_whole(&lines[line]));
        let line = lines[place].clone();
        match self.random.u8(..8) {
            0 => drop(lines.remove(place)),
            1 | 2 => lines[place].clear(),
            3 => lines.insert(place, line),
            4 | 5 if place + 1 < lines.len() => lines.swap(place, place + 1),
            6 if line.starts_with("#include") && line.contains('"') => {
                lines[place] = line.replacen('"', "<", 1).replacen('"', ">", 1)
            }
            _ => {
                lines[place].clear();
                lines.insert(self.gap(lines), line);
            }
        }
    }

    fn change_word(&mut self, lines: &mut [String], other: String) {
        let place = self.line(lines, |line| is_code(&lines[line]) && lines[line].contains(is_in_name));
        let line = lines[place].clone();
        let is_recent = |word: &Range<usize>| self.recent.iter().any(|name| *name == line[word.clone()]);
        let recent: Vec<_> = words(&line).into_iter().filter(is_recent).collect();
        let is_value = |word: &Range<usize>| {
            matches!(&line[word.clone()], "int" | "short" | "true")
                || line[word.clone()].parse::<u32>().is_ok()
        };
        let values: Vec<_> = words(&line).into_iter().filter(is_value).collect();
        let words = self
            .random
            .choice(
                [words(&line), recent, values]
                    .into_iter()
                    .filter(|words| !words.is_empty())
                    .collect::<Vec<_>>(),
            )
            .unwrap_or_default();
        let Some(word) = self.random.choice(words) else { return };
        let replacement = match &line[word.clone()] {
            "int" | "short" | "char" | "float" if self.random.u8(..4) > 0 => "long".to_owned(),
            "true" => "false".to_owned(),
            number if number.parse::<u32>().is_ok() => self.random.u8(1..70).to_string(),
            name => match self.random.u8(..6) {
                0 => other,
                1 => format!("{} {name}", pick(&mut self.random, snippets::ATTRIBUTES)),
                2 => {
                    let end = line.rfind(';').unwrap_or(line.len());
                    return lines[place]
                        .insert_str(end, &format!(" {}", pick(&mut self.random, snippets::ATTRIBUTES)));
                }
                3 => {
                    let (old, new) = (name.to_owned(), self.fresh_name());
                    return lines
                        .iter_mut()
                        .filter(|_| old.len() > 5)
                        .for_each(|line| *line = line.replace(&old, &new));
                }
                _ => {
                    self.remember(name);
                    self.fresh_name()
                }
            },
        };
        lines[place].replace_range(word, &replacement);
    }
}
