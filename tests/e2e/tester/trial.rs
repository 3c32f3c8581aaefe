//! Holds the rules' decisions on one project to plain compiles, over successive edits.

use std::collections::{BTreeMap, BTreeSet};

use super::plain::{Built, Compiled, Folder};
use super::rules::{Decision, Preamble, Rules};
use super::subjects::{Project, Tree};
use crate::in_process::Host;

/// A shortcut that gave another result than the plain compile.
#[derive(Clone)]
pub struct Fault {
    pub before: Project,
    pub after: Tree,
    /// The unit that the preamble was made for, with the headers that stayed outside it.
    pub preamble: Option<(String, Vec<String>)>,
    pub unit: String,
    pub effect: String,
}

/// Lets a test spoil the rules, to see that the tester notices.
pub type Spoiler = fn(&mut Rules);

pub struct Trial<'h> {
    pub project: Project,
    pub built: Built,
    pub rules: Rules<'h>,
    pub folder: Folder,
    /// The edits after which some unit failed or warned.
    pub bad_edits: usize,
    /// Those that used a shortcut, and of them those that used a preamble.
    pub decisions: usize,
    pub through_preambles: usize,
}

impl<'h> Trial<'h> {
    pub fn new(host: &'h Host, project: Project, spoil: Spoiler) -> Self {
        let mut folder = Folder::new(&project.command);
        folder.set(&project.tree);
        let (built, mut rules) = (folder.build(&project.units), Rules::new(host, &folder, &project.units[0]));
        spoil(&mut rules);
        Self { project, built, rules, folder, bad_edits: 0, decisions: 0, through_preambles: 0 }
    }

    /// The project's files that a unit has read.
    pub fn own_files(&self, compiled: &Compiled) -> BTreeSet<String> {
        compiled.files.iter().filter_map(|file| self.folder.own_name(file)).collect()
    }

    fn go_to(&mut self, tree: &Tree) {
        self.folder.set(tree);
        self.rules.files_have_changed();
    }

    fn fault(&self, unit: &str, effect: String) -> Box<Fault> {
        Box::new(Fault {
            before: self.project.clone(),
            after: self.folder.tree.clone(),
            preamble: None,
            unit: unit.to_owned(),
            effect,
        })
    }

    /// Checks each skip that any choice of canaries would allow. The edit stays if `keeps`, and if all is silent.
    pub fn skip(&mut self, after: &Tree, keeps: bool) -> Result<(), Box<Fault>> {
        self.go_to(after);
        let before = &self.project.tree;
        let affected = self
            .built
            .iter()
            .filter(|(_, last)| self.own_files(last).iter().any(|file| before[file] != after[file]));
        let decisions: BTreeMap<String, Decision> = affected
            .map(|(unit, last)| (unit.clone(), self.rules.decide(&self.folder, unit, before, last)))
            .collect();
        let mut plain = Built::new();
        let mut compiled = |unit: &String| {
            plain.entry(unit.clone()).or_insert_with(|| self.folder.compile(unit, &[])).clone()
        };
        for (unit, decision) in &decisions {
            let mut has_canary = |context| {
                decisions.iter().any(|(other, decision)| {
                    other != unit && decision.held.contains(context) && compiled(other).is_silent()
                })
            };
            if decision.needed.as_ref().is_some_and(|needed| needed.iter().all(&mut has_canary)) {
                self.decisions += 1;
                if let Some(effect) = compiled(unit).fault(&self.built[unit].object) {
                    return Err(self.fault(unit, effect));
                }
            }
        }
        let is_kept = keeps && decisions.keys().all(|unit| compiled(unit).is_silent());
        self.bad_edits += usize::from(plain.values().any(|compiled| !compiled.is_silent()));
        for (unit, _) in plain.iter().filter(|(_, compiled)| compiled.is_silent()) {
            self.rules.confirm(&decisions[unit].held);
        }
        if is_kept {
            self.project.tree.clone_from(after);
            self.built.extend(plain);
        }
        Ok(())
    }

    pub fn make_preamble(&mut self, unit: &str, edited: &[String]) -> Option<Preamble> {
        self.go_to(&self.project.tree.clone());
        self.rules.make_preamble(&self.folder, unit, self.built.get(unit)?, edited)
    }

    /// Checks the unit's compile with the preamble, if the rules would take it. The edit stays if it is silent.
    pub fn use_preamble(&mut self, after: &Tree, unit: &str, preamble: &Preamble) -> Result<(), Box<Fault>> {
        self.go_to(after);
        if !self.rules.accepts(&self.folder, unit, preamble) {
            return Ok(());
        }
        let ours = self.folder.compile(unit, &preamble.flags());
        if !ours.is_silent() {
            self.bad_edits += 1;
            return Ok(());
        }
        (self.decisions, self.through_preambles) = (self.decisions + 1, self.through_preambles + 1);
        let plain = self.folder.compile(unit, &[]);
        if let Some(effect) = plain.fault(&ours.object) {
            return Err(self.fault(unit, effect));
        }
        self.project.tree.clone_from(after);
        self.built.insert(unit.to_owned(), plain);
        Ok(())
    }
}
