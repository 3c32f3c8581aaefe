//! Files, actions and pools. Knows nothing of the file system or of compilers.

pub mod paths;
mod variables;

use std::ops::{Index, Range};

use bstr::{BString, ByteSlice};
pub use paths::{FileId, FileMap, Paths};
pub use variables::{Rule, Scope, TEXT_LIMIT, expand, is_simple_name_byte, quote_for_shell};

/// An action is named by its first output, so that its id outlives a reload of the manifest.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Debug)]
pub struct ActionId(pub FileId);

#[derive(Clone, Copy, Default, PartialEq, Eq, Debug)]
pub struct RuleId(pub u32);

#[derive(Clone, Copy, Default, PartialEq, Eq, Debug)]
pub struct ScopeId(pub u32);

impl RuleId {
    pub const PHONY: Self = Self(0);
}

#[derive(Clone, PartialEq, Eq, Debug)]
pub struct Pool {
    pub name: BString,
    /// 0 for no limit.
    pub depth: usize,
}

/// Where an action is declared: an index into [`Graph::manifests`], and a byte offset.
#[derive(Clone, Copy, Default, Debug)]
pub struct Place {
    pub manifest: u32,
    pub offset: u32,
}

#[derive(Default)]
pub struct Action {
    pub rule: RuleId,
    pub scope: ScopeId,
    /// Indices into the graph's table of the variables that actions set.
    pub bindings: Range<u32>,
    /// Explicit, then implicit, then order-only.
    pub inputs: Vec<FileId>,
    pub explicit_inputs: u32,
    pub order_only_inputs: u32,
    /// Explicit, then implicit.
    pub outputs: Vec<FileId>,
    pub explicit_outputs: u32,
    pub validations: Box<[FileId]>,
    /// An index into [`Graph::pools`].
    pub pool: Option<u32>,
    pub dyndep: Option<FileId>,
    pub place: Place,
    /// What its dyndep file has added.
    pub dynamic: Dynamic,
}

#[derive(Clone, Copy, Default)]
pub struct Dynamic {
    pub inputs: u32,
    pub outputs: u32,
    pub restat: bool,
}

impl Action {
    pub fn id(&self) -> ActionId {
        ActionId(self.outputs[0])
    }

    pub fn is_phony(&self) -> bool {
        self.rule == RuleId::PHONY
    }

    /// The inputs whose changes matter.
    pub fn dirtying_inputs(&self) -> &[FileId] {
        &self.inputs[..self.inputs.len() - self.order_only_inputs as usize]
    }

    pub fn uses_console(&self) -> bool {
        self.pool == Some(0)
    }
}

#[derive(Clone, Copy, Default)]
struct Role {
    producer: Option<u32>,
    is_input: bool,
}

pub struct Graph {
    pub actions: Vec<Action>,
    pub rules: Vec<Rule>,
    pub scopes: Vec<Scope>,
    pub pools: Vec<Pool>,
    pub defaults: Vec<FileId>,
    /// The files that the graph was read from.
    pub manifests: Vec<FileId>,
    /// Phony targets that named themselves as an input, which was dropped.
    pub self_references: Vec<FileId>,
    bindings: variables::Bindings,
    roles: FileMap<Role>,
}

impl Default for Graph {
    fn default() -> Self {
        let mut top = Scope::default();
        top.rules.insert("phony".into(), RuleId::PHONY);
        Self {
            actions: Vec::new(),
            rules: vec![Rule::named("phony".into())],
            scopes: vec![top],
            pools: vec![Pool { name: "console".into(), depth: 1 }],
            defaults: Vec::new(),
            manifests: Vec::new(),
            self_references: Vec::new(),
            bindings: variables::Bindings::default(),
            roles: FileMap::default(),
        }
    }
}

impl Graph {
    /// Fails with the output that already has a producer.
    pub fn add(&mut self, action: Action) -> Result<(), FileId> {
        let index = self.actions.len() as u32;
        self.claim(&action.outputs, index)?;
        action.inputs.iter().for_each(|&input| self.roles[input].is_input = true);
        self.actions.push(action);
        Ok(())
    }

    /// Adds the action, or puts it in the place of the one that has the same single output.
    pub fn replace(&mut self, action: Action) {
        match self.roles[action.outputs[0]].producer {
            Some(index) => self.actions[index as usize] = action,
            None => self.add(action).expect("the output has no producer"),
        }
    }

    fn claim(&mut self, outputs: &[FileId], index: u32) -> Result<(), FileId> {
        for (claimed, &output) in outputs.iter().enumerate() {
            if self.roles[output].producer.is_some() {
                outputs[..claimed].iter().for_each(|&output| self.roles[output].producer = None);
                return Err(output);
            }
            self.roles[output].producer = Some(index);
        }
        Ok(())
    }

    /// Sets what a dyndep file adds to an action. Fails with an output that has another producer.
    pub fn extend(
        &mut self,
        id: ActionId,
        inputs: &[FileId],
        outputs: &[FileId],
        restat: bool,
    ) -> Result<(), FileId> {
        self.retract(id);
        let index = self.position(id);
        self.claim(outputs, index)?;
        inputs.iter().for_each(|&input| self.roles[input].is_input = true);
        let action = &mut self.actions[index as usize];
        let end = action.dirtying_inputs().len();
        action.inputs.splice(end..end, inputs.iter().copied());
        action.outputs.extend_from_slice(outputs);
        action.dynamic = Dynamic { inputs: inputs.len() as u32, outputs: outputs.len() as u32, restat };
        Ok(())
    }

    /// Takes back what [`Self::extend`] added.
    pub fn retract(&mut self, id: ActionId) {
        let index = self.position(id);
        let action = &mut self.actions[index as usize];
        let (added, end) = (std::mem::take(&mut action.dynamic), action.dirtying_inputs().len());
        action.inputs.drain(end - added.inputs as usize..end);
        for output in action.outputs.drain(action.outputs.len() - added.outputs as usize..) {
            self.roles[output].producer = None;
        }
    }

    pub fn producer(&self, file: FileId) -> Option<&Action> {
        self.roles[file].producer.map(|index| &self.actions[index as usize])
    }

    /// None once a reload has removed the action.
    pub fn get(&self, id: ActionId) -> Option<&Action> {
        self.producer(id.0).filter(|action| action.id() == id)
    }

    /// The action's place in the manifest's order.
    pub fn position(&self, id: ActionId) -> u32 {
        self.roles[id.0].producer.expect("the action is in the graph")
    }

    pub fn mentions(&self, file: FileId) -> bool {
        self.roles[file].is_input || self.roles[file].producer.is_some()
    }

    pub fn files(&self) -> impl Iterator<Item = FileId> {
        self.roles.iter().map(|(file, _)| file).filter(|&file| self.mentions(file))
    }

    pub fn consumers(&self, file: FileId) -> impl Iterator<Item = &Action> {
        self.actions.iter().filter(move |action| action.inputs.contains(&file))
    }

    /// The actions behind `targets`, each after those that it needs.
    pub fn needed_by(&self, targets: &[FileId]) -> Vec<ActionId> {
        let (mut order, mut seen) = (Vec::new(), FileMap::<bool>::default());
        let mut stack: Vec<(Option<ActionId>, &[FileId])> = vec![(None, targets)];
        while let Some((action, files)) = stack.pop() {
            let Some((&file, rest)) = files.split_first() else {
                order.extend(action);
                continue;
            };
            stack.push((action, rest));
            if let Some(producer) =
                self.producer(file).filter(|producer| !std::mem::replace(&mut seen[producer.id().0], true))
            {
                stack.push((Some(producer.id()), &producer.inputs));
            }
        }
        order
    }

    /// The outputs that nothing reads.
    pub fn roots(&self) -> Result<Vec<FileId>, String> {
        let outputs = self.actions.iter().flat_map(|action| &action.outputs);
        let roots: Vec<FileId> = outputs.copied().filter(|&output| !self.roles[output].is_input).collect();
        if roots.is_empty() && !self.actions.is_empty() {
            return Err("could not determine root nodes of build graph".into());
        }
        Ok(roots)
    }

    /// The named targets, or the default ones.
    pub fn targets(&self, paths: &Paths, names: &[BString]) -> Result<Vec<FileId>, String> {
        match names {
            [] if self.defaults.is_empty() => self.roots(),
            [] => Ok(self.defaults.clone()),
            _ => names.iter().map(|name| self.target(paths, name)).collect(),
        }
    }

    /// `file^` is the first output built from `file`.
    pub fn target(&self, paths: &Paths, name: &[u8]) -> Result<FileId, String> {
        let path = paths::canonical(name.strip_suffix(b"^").unwrap_or(name));
        let shown = path.to_str_lossy();
        let Some(file) = paths.find(&path).filter(|&file| self.mentions(file)) else {
            let hint = match &*shown {
                "" => return Err("empty path".into()),
                "clean" => Some("ninja -t clean".to_owned()),
                "help" => Some("ninja -h".to_owned()),
                _ => nearest(&shown, self.files().map(|file| paths.show(file))),
            };
            return Err(unknown("target", &shown, hint.as_deref()));
        };
        if !name.ends_with(b"^") {
            return Ok(file);
        }
        self.consumers(file)
            .next()
            .map(|action| action.outputs[0])
            .ok_or_else(|| format!("'{shown}' has no out edge"))
    }
}

impl Index<ActionId> for Graph {
    type Output = Action;

    fn index(&self, id: ActionId) -> &Action {
        &self.actions[self.position(id) as usize]
    }
}

/// As Ninja words it.
pub fn unknown(what: &str, name: &str, hint: Option<&str>) -> String {
    let hint = hint.map(|hint| format!(", did you mean '{hint}'?")).unwrap_or_default();
    format!("unknown {what} '{name}'{hint}")
}

/// The candidate that a slip of the fingers would turn into `word`.
pub fn nearest<T: AsRef<str>>(word: &str, candidates: impl IntoIterator<Item = T>) -> Option<T> {
    const MOST_EDITS: usize = 3;
    candidates
        .into_iter()
        .filter(|candidate| candidate.as_ref().len().abs_diff(word.len()) <= MOST_EDITS)
        .map(|candidate| (strsim::levenshtein(word, candidate.as_ref()), candidate))
        .filter(|&(edits, _)| edits <= MOST_EDITS)
        .min_by_key(|&(edits, _)| edits)
        .map(|(_, candidate)| candidate)
}
