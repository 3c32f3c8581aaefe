//! Reads a Ninja manifest, and those that it includes, into a graph.

use std::ops::Range;

use bstr::ByteSlice;

use super::VERSION;
use super::lexer::{Lexer, Raw, Result, Token};
use crate::graph::paths::{canonical, tidy};
use crate::graph::{
    Action, FileId, Graph, Paths, Place, Pool, Rule, RuleId, Scope, ScopeId, TEXT_LIMIT, expand,
};

/// The most bytes that a manifest may have with all that it includes, as written and once expanded.
pub const MANIFEST_LIMIT: u64 = 2 << 30;
const NESTING_LIMIT: usize = 100;

const RULE_VARIABLES: [&[u8]; 11] = [
    b"command",
    b"depfile",
    b"dyndep",
    b"description",
    b"deps",
    b"generator",
    b"pool",
    b"restat",
    b"rspfile",
    b"rspfile_content",
    b"msvc_deps_prefix",
];

pub type Read<'a> = dyn FnMut(FileId) -> Result<Vec<u8>> + 'a;

pub fn parse(paths: &Paths, manifest: &[u8], read: &mut Read) -> Result<Graph> {
    let mut parser = Parser { graph: Graph::default(), paths, read, size: 0, self_referring: vec![false] };
    let (file, text) = parser.open(manifest)?;
    parser.file(file, &text, ScopeId::default(), 0)?;
    Ok(parser.graph)
}

struct Parser<'a, 'b> {
    graph: Graph,
    paths: &'a Paths,
    read: &'a mut Read<'b>,
    size: u64,
    /// For each rule, whether its variables could form a cycle.
    self_referring: Vec<bool>,
}

impl Parser<'_, '_> {
    fn open(&mut self, path: &[u8]) -> Result<(FileId, Vec<u8>)> {
        let file = self.paths.intern(&tidy(path));
        let text = (self.read)(file).map_err(|error| format!("loading '{}': {error}", path.as_bstr()))?;
        // Each inclusion has a price, so that small files cannot include each other without end.
        self.size += text.len() as u64 + 4096;
        Ok((file, text))
    }

    fn file(&mut self, file: FileId, text: &[u8], scope: ScopeId, depth: usize) -> Result<()> {
        let name = self.paths.show(file);
        let lexer = &mut Lexer::new(&name, text)?;
        let manifest = self.graph.manifests.len() as u32;
        self.graph.manifests.push(file);
        let (mut raw_paths, mut buffer) = (Vec::new(), Vec::new());
        loop {
            let token = lexer.token();
            if self.size.max(self.graph.bound_bytes() as u64) > MANIFEST_LIMIT {
                return lexer
                    .fail(format_args!("the manifest is over the limit of {} GiB", MANIFEST_LIMIT >> 30));
            }
            match token {
                Token::Newline => {}
                Token::End => return Ok(()),
                Token::Word(b"build") => {
                    let place = Place { manifest, offset: lexer.last as u32 };
                    self.action(
                        lexer,
                        Action { scope, place, ..Action::default() },
                        &mut raw_paths,
                        &mut buffer,
                    )?;
                }
                Token::Word(b"rule") => self.rule(lexer, scope)?,
                Token::Word(b"pool") => self.pool(lexer, scope)?,
                Token::Word(b"default") => self.defaults(lexer, scope)?,
                Token::Word(b"include") => self.include(lexer, scope, scope, depth)?,
                Token::Word(b"subninja") => {
                    self.graph.scopes.push(Scope { parent: Some(scope), ..Scope::default() });
                    self.include(lexer, scope, ScopeId(self.graph.scopes.len() as u32 - 1), depth)?;
                }
                Token::Word(name) => self.variable(lexer, name, scope)?,
                token => return lexer.unexpected(token),
            }
        }
    }

    fn evaluate<'t>(
        &self,
        lexer: &Lexer,
        raw: Raw<'t>,
        scope: ScopeId,
        bindings: &Range<u32>,
        buffer: &'t mut Vec<u8>,
    ) -> Result<&'t [u8]> {
        if !raw.has_escapes {
            return Ok(raw.text);
        }
        buffer.clear();
        expand(raw.text, buffer, |name, out| {
            let own = self.graph.binding(bindings, name);
            out.extend_from_slice(own.unwrap_or_else(|| self.graph.scope_variable(scope, name)));
        });
        if buffer.len() > TEXT_LIMIT {
            return lexer
                .fail(format_args!("this expands to more than the limit of {} MiB", TEXT_LIMIT >> 20));
        }
        Ok(buffer)
    }

    fn in_scope(&self, lexer: &Lexer, raw: Raw, scope: ScopeId) -> Result<Vec<u8>> {
        Ok(self.evaluate(lexer, raw, scope, &(0..0), &mut Vec::new())?.to_vec())
    }

    fn variable(&mut self, lexer: &mut Lexer, name: &[u8], scope: ScopeId) -> Result<()> {
        let raw = lexer.value()?;
        let value = self.in_scope(lexer, raw, scope)?;
        if name == b"ninja_required_version" && super::version_of(&value) > VERSION {
            let (major, minor) = VERSION;
            return lexer.fail(format_args!(
                "ninja version ({major}.{minor}) incompatible with build file ninja_required_version version ({}).",
                value.as_bstr()
            ));
        }
        self.size += value.len().saturating_sub(raw.text.len()) as u64;
        self.graph.scopes[scope.0 as usize].variables.insert(name.into(), value.into());
        Ok(())
    }

    fn include(&mut self, lexer: &mut Lexer, outer: ScopeId, inner: ScopeId, depth: usize) -> Result<()> {
        let Some(raw) = lexer.path()? else { return lexer.fail("expected path") };
        if depth == NESTING_LIMIT {
            return lexer.fail(format_args!(
                "manifests are nested over {NESTING_LIMIT} deep: does one include itself?"
            ));
        }
        let (file, text) =
            self.open(&self.in_scope(lexer, raw, outer)?).or_else(|error| lexer.fail(error))?;
        self.file(file, &text, inner, depth + 1)?;
        lexer.expect(Token::Newline)
    }

    fn pool(&mut self, lexer: &mut Lexer, scope: ScopeId) -> Result<()> {
        let name = lexer.word("pool name")?;
        lexer.expect(Token::Newline)?;
        if self.graph.pools.iter().any(|pool| pool.name == name) {
            return lexer.fail(format_args!("duplicate pool '{}'", name.as_bstr()));
        }
        let mut depth = None;
        while let Some((key, raw)) = lexer.binding()? {
            if key != b"depth" {
                return lexer.fail(format_args!("unexpected variable '{}'", key.as_bstr()));
            }
            let parsed = self.in_scope(lexer, raw, scope)?.to_str_lossy().trim().parse();
            depth = Some(parsed.or_else(|_| lexer.fail("invalid pool depth"))?);
        }
        let Some(depth) = depth else { return lexer.fail("expected 'depth =' line") };
        self.graph.pools.push(Pool { name: name.into(), depth });
        Ok(())
    }

    fn rule(&mut self, lexer: &mut Lexer, scope: ScopeId) -> Result<()> {
        let mut rule = Rule::named(lexer.word("rule name")?.into());
        lexer.expect(Token::Newline)?;
        let id = RuleId(self.graph.rules.len() as u32);
        if self.graph.scopes[scope.0 as usize].rules.insert(rule.name.clone(), id).is_some() {
            return lexer.fail(format_args!("duplicate rule '{}'", rule.name));
        }
        while let Some((key, raw)) = lexer.binding()? {
            if !RULE_VARIABLES.contains(&key) {
                return lexer.fail(format_args!("unexpected variable '{}'", key.as_bstr()));
            }
            rule.variables.push((key.into(), raw.text.into()));
        }
        let has = |name: &[u8]| rule.get(name).is_some_and(|value| !value.is_empty());
        if has(b"rspfile") != has(b"rspfile_content") {
            return lexer.fail("rspfile and rspfile_content need to be both specified");
        }
        if !has(b"command") {
            return lexer.fail("expected 'command =' line");
        }
        let refers_to = |text: &[u8], wanted: &dyn Fn(&[u8]) -> bool| {
            let mut found = false;
            expand(text, &mut Vec::new(), |name, _| found |= wanted(name));
            found
        };
        let refers_on = |name: &[u8]| {
            rule.get(name).is_some_and(|text| refers_to(text, &|next| rule.get(next).is_some()))
        };
        self.self_referring.push(rule.variables.iter().any(|(_, text)| refers_to(text, &refers_on)));
        self.graph.rules.push(rule);
        Ok(())
    }

    fn defaults(&mut self, lexer: &mut Lexer, scope: ScopeId) -> Result<()> {
        let before = self.graph.defaults.len();
        while let Some(raw) = lexer.path()? {
            let path = self.in_scope(lexer, raw, scope)?;
            match self.paths.find(&canonical(&path)).filter(|&file| self.graph.mentions(file)) {
                Some(file) => self.graph.defaults.push(file),
                None if path.is_empty() => return lexer.fail("empty path"),
                None => return lexer.fail(format_args!("unknown target '{}'", path.as_bstr())),
            }
        }
        if self.graph.defaults.len() == before {
            return lexer.fail("expected target name");
        }
        lexer.expect(Token::Newline)
    }

    fn action<'t>(
        &mut self,
        lexer: &mut Lexer<'t>,
        mut action: Action,
        raw: &mut Vec<Raw<'t>>,
        buffer: &mut Vec<u8>,
    ) -> Result<()> {
        let after = |lexer: &mut Lexer<'t>, raw: &mut _, mark| {
            if lexer.accept(mark) { lexer.paths(raw) } else { Ok(0) }
        };
        raw.clear();
        action.explicit_outputs = lexer.paths(raw)?;
        after(lexer, raw, Token::Pipe)?;
        let outputs = raw.len();
        if outputs == 0 {
            return lexer.fail("expected path");
        }
        lexer.expect(Token::Colon)?;
        let name = lexer.word("build command name")?.as_bstr();
        match self.graph.lineage(action.scope).find_map(|scope| scope.rules.get(name)) {
            Some(&rule) => action.rule = rule,
            None => return lexer.fail(format_args!("unknown build rule '{name}'")),
        }
        action.explicit_inputs = lexer.paths(raw)?;
        after(lexer, raw, Token::Pipe)?;
        action.order_only_inputs = after(lexer, raw, Token::DoublePipe)?;
        let inputs_end = raw.len();
        after(lexer, raw, Token::PipeAt)?;
        lexer.expect(Token::Newline)?;

        let first = self.graph.next_binding();
        while let Some((name, value)) = lexer.binding()? {
            let value = self.evaluate(lexer, value, action.scope, &(0..0), buffer)?;
            self.graph.bind(name, value);
        }
        action.bindings = first..self.graph.next_binding();

        let mut intern = |raw: &[Raw]| -> Result<Vec<FileId>> {
            let mut files = Vec::with_capacity(raw.len());
            for &raw in raw {
                match self.evaluate(lexer, raw, action.scope, &action.bindings, buffer)? {
                    [] => return lexer.fail("empty path"),
                    path => files.push(self.paths.intern(&canonical(path))),
                }
            }
            Ok(files)
        };
        let files = (
            intern(&raw[..outputs])?,
            intern(&raw[outputs..inputs_end])?,
            intern(&raw[inputs_end..])?.into(),
        );
        (action.outputs, action.inputs, action.validations) = files;
        self.complete(&mut action).or_else(|message| lexer.fail(message))?;
        self.graph
            .add(action)
            .or_else(|output| lexer.fail(format_args!("multiple rules generate {}", self.paths.show(output))))
    }

    fn complete(&mut self, action: &mut Action) -> Result<()> {
        let Self { graph, paths, .. } = self;
        if self.self_referring[action.rule.0 as usize]
            && let Some(cycle) = graph.variable_cycle(paths, action)
        {
            return Err(format!("cycle in rule variables: {cycle}"));
        }
        if let Some(name) = graph.path(paths, action, "pool") {
            let pool = graph.pools.iter().position(|pool| pool.name == name);
            action.pool = Some(pool.ok_or_else(|| format!("unknown pool name '{name}'"))? as u32);
        }
        if let Some(path) = graph.path(paths, action, "dyndep") {
            action.dyndep = paths.find(&canonical(&path)).filter(|file| action.inputs.contains(file));
            if action.dyndep.is_none() {
                return Err(format!("dyndep '{path}' is not an input"));
            }
        }
        // Old versions of CMake write these.
        let output = action.outputs[0];
        let has_no_implicit = action.dirtying_inputs().len() == action.explicit_inputs as usize;
        if action.is_phony()
            && action.outputs.len() == 1
            && has_no_implicit
            && action.inputs.contains(&output)
        {
            action.explicit_inputs =
                action.dirtying_inputs().iter().filter(|&&input| input != output).count() as u32;
            action.inputs.retain(|&input| input != output);
            action.order_only_inputs = action.inputs.len() as u32 - action.explicit_inputs;
            graph.self_references.push(output);
        }
        Ok(())
    }
}
