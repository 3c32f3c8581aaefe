//! Rules, scopes, and the expansion of `$variables`. A rule's text is expanded only when it is used.

use std::ops::Range;

use bstr::{BString, ByteSlice};
use rustc_hash::FxHashMap;

use super::{Action, FileId, Graph, Paths, RuleId, ScopeId};
use crate::digest::Digest;

/// The longest value, in bytes, that expansion may produce.
pub const TEXT_LIMIT: usize = 64 << 20;

pub struct Rule {
    pub name: BString,
    /// Values as they are written, escapes included.
    pub variables: Vec<(BString, BString)>,
}

impl Rule {
    pub fn named(name: BString) -> Self {
        Self { name, variables: Vec::new() }
    }

    pub fn get(&self, name: &[u8]) -> Option<&BString> {
        self.variables.iter().rev().find(|(known, _)| known == name).map(|(_, value)| value)
    }
}

#[derive(Default)]
pub struct Scope {
    pub parent: Option<ScopeId>,
    pub variables: FxHashMap<BString, BString>,
    pub rules: FxHashMap<BString, RuleId>,
}

/// Every action's own variables, in one buffer: a manifest can have millions.
#[derive(Default)]
pub(super) struct Bindings {
    text: Vec<u8>,
    /// Where a name starts, where its value starts, and where that ends.
    bounds: Vec<[usize; 3]>,
}

pub fn is_simple_name_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_' || byte == b'-'
}

/// Appends `text`, whose escapes are known to be valid, with each variable written by `variable`.
pub fn expand(mut text: &[u8], out: &mut Vec<u8>, mut variable: impl FnMut(&[u8], &mut Vec<u8>)) {
    while let Some(dollar) = memchr::memchr(b'$', text) {
        out.extend_from_slice(&text[..dollar]);
        if out.len() > TEXT_LIMIT {
            return;
        }
        text = match &text[dollar + 1..] {
            [literal @ (b'$' | b' ' | b':'), rest @ ..] => {
                out.push(*literal);
                rest
            }
            [b'\n', rest @ ..] | [b'\r', b'\n', rest @ ..] => {
                &rest[rest.iter().take_while(|&&byte| byte == b' ').count()..]
            }
            [b'{', rest @ ..] => {
                let (name, rest) = rest.split_once_str("}").unwrap_or_default();
                variable(name, out);
                rest
            }
            rest => {
                let (name, rest) =
                    rest.split_at(rest.iter().take_while(|&&byte| is_simple_name_byte(byte)).count());
                variable(name, out);
                rest
            }
        };
    }
    out.extend_from_slice(text);
}

pub fn quote_for_shell(word: &[u8], out: &mut Vec<u8>) {
    let is_plain = |byte: &u8| byte.is_ascii_alphanumeric() || b"_+-./".contains(byte);
    if !word.is_empty() && word.iter().all(is_plain) {
        out.extend_from_slice(word);
    } else {
        out.push(b'\'');
        out.extend_from_slice(&word.replace("'", r"'\''"));
        out.push(b'\'');
    }
}

impl Graph {
    pub fn lineage(&self, scope: ScopeId) -> impl Iterator<Item = &Scope> {
        let scope_of = |id: ScopeId| &self.scopes[id.0 as usize];
        std::iter::successors(Some(scope_of(scope)), move |scope| scope.parent.map(scope_of))
    }

    pub fn scope_variable(&self, scope: ScopeId, name: &[u8]) -> &[u8] {
        self.lineage(scope).find_map(|scope| scope.variables.get(name.as_bstr())).map_or(b"", |value| value)
    }

    /// The index that the next call of [`Self::bind`] will fill.
    pub fn next_binding(&self) -> u32 {
        self.bindings.bounds.len() as u32
    }

    pub fn bind(&mut self, name: &[u8], value: &[u8]) {
        let Bindings { text, bounds } = &mut self.bindings;
        bounds.push([text.len(), text.len() + name.len(), text.len() + name.len() + value.len()]);
        text.extend_from_slice(name);
        text.extend_from_slice(value);
    }

    pub fn bindings_digest(&self) -> Digest {
        Digest::of(&self.bindings.text)
    }

    pub fn bound_bytes(&self) -> usize {
        self.bindings.text.len()
    }

    pub fn binding(&self, range: &Range<u32>, name: &[u8]) -> Option<&[u8]> {
        let Bindings { text, bounds } = &self.bindings;
        let own = &bounds[range.start as usize..range.end as usize];
        own.iter()
            .rev()
            .find(|&&[start, value, _]| text[start..value] == *name)
            .map(|&[_, value, end]| &text[value..end])
    }

    pub fn rule(&self, action: &Action) -> &Rule {
        &self.rules[action.rule.0 as usize]
    }

    /// A variable as a command sees it, with `$in` and `$out` quoted for the shell.
    pub fn text(&self, paths: &Paths, action: &Action, name: &str) -> BString {
        Expansion { graph: self, paths, action, quoted: true, open: Vec::new(), cycle: None }.run(name).0
    }

    /// A variable that names a file, if it is set.
    pub fn path(&self, paths: &Paths, action: &Action, name: &str) -> Option<BString> {
        let path = Expansion { graph: self, paths, action, quoted: false, open: Vec::new(), cycle: None }
            .run(name)
            .0;
        Some(path).filter(|path| !path.is_empty())
    }

    pub fn flag(&self, paths: &Paths, action: &Action, name: &str) -> bool {
        self.path(paths, action, name).is_some()
    }

    pub fn is_restat(&self, paths: &Paths, action: &Action) -> bool {
        action.dynamic.restat || self.flag(paths, action, "restat")
    }

    /// The command as Ninja's log identifies it: with the contents of its response file.
    pub fn full_command(&self, paths: &Paths, action: &Action) -> BString {
        let mut command = self.text(paths, action, "command");
        let response = self.text(paths, action, "rspfile_content");
        if !response.is_empty() {
            command.extend_from_slice(b";rspfile=");
            command.extend_from_slice(&response);
        }
        command
    }

    /// The chain of rule variables that refers to itself, if this action has one.
    pub fn variable_cycle(&self, paths: &Paths, action: &Action) -> Option<String> {
        self.rule(action).variables.iter().find_map(|(name, _)| {
            let expansion =
                Expansion { graph: self, paths, action, quoted: false, open: Vec::new(), cycle: None };
            expansion.run(&name.to_str_lossy()).1
        })
    }
}

struct Expansion<'a> {
    graph: &'a Graph,
    paths: &'a Paths,
    action: &'a Action,
    quoted: bool,
    open: Vec<&'a BString>,
    cycle: Option<String>,
}

impl Expansion<'_> {
    fn run(mut self, name: &str) -> (BString, Option<String>) {
        let mut out = Vec::new();
        self.variable(name.as_bytes(), &mut out);
        (out.into(), self.cycle)
    }

    fn variable(&mut self, name: &[u8], out: &mut Vec<u8>) {
        let Self { graph, action, .. } = *self;
        let inputs = &action.inputs[..action.explicit_inputs as usize];
        match name {
            b"in" => return self.files(inputs, b' ', out),
            b"in_newline" => return self.files(inputs, b'\n', out),
            b"out" => return self.files(&action.outputs[..action.explicit_outputs as usize], b' ', out),
            _ => {}
        }
        // In Ninja, an action that sets no variable has its file's variables for its own.
        let own = match action.bindings.is_empty() {
            true => {
                graph.scopes[action.scope.0 as usize].variables.get(name.as_bstr()).map(|value| &value[..])
            }
            false => graph.binding(&action.bindings, name),
        };
        if let Some(value) = own {
            return out.extend_from_slice(value);
        }
        let Some((name, text)) = graph.rule(action).variables.iter().rev().find(|(known, _)| known == name)
        else {
            return out.extend_from_slice(graph.scope_variable(action.scope, name));
        };
        if let Some(start) = self.open.iter().position(|open| *open == name) {
            let chain: Vec<String> =
                self.open[start..].iter().chain([&name]).map(ToString::to_string).collect();
            self.cycle = Some(chain.join(" -> "));
        }
        if self.cycle.is_none() {
            self.open.push(name);
            expand(text, out, |name, out| self.variable(name, out));
            self.open.pop();
        }
    }

    fn files(&self, files: &[FileId], separator: u8, out: &mut Vec<u8>) {
        for (index, &file) in files.iter().enumerate() {
            if index > 0 {
                out.push(separator);
            }
            match self.quoted {
                true => quote_for_shell(&self.paths.get(file), out),
                false => self.paths.append_to(file, out),
            }
        }
    }
}
