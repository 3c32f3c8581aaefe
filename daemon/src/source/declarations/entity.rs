//! The classes, functions and variables of a unit's own files, each with its scope.

use std::ops::Range;

use bstr::{BStr, ByteSlice};

use super::{Declaration, Extent, Form, Name, Role, Sort, Specifiers, Window, read};
use crate::hash::{Hash, Hasher};
use crate::source::preprocess::{Findings, Output, Preprocessor, Result};

pub struct Entity<'w, 'a> {
    pub sort: Sort,
    /// Namespaces and classes, and then its own name.
    pub path: Vec<String>,
    pub file: &'a BStr,
    pub line: u32,
    pub is_in_class: bool,
    pub is_in_unnamed_namespace: bool,
    pub is_private: bool,
    pub declaration: &'w Declaration,
    pub name: &'w Name,
    pub window: &'w Window<'a>,
}

impl<'a> Entity<'_, 'a> {
    /// Whether it has any of them.
    pub fn has(&self, specifiers: Specifiers) -> bool {
        self.declaration.specifiers.intersects(specifiers)
    }

    pub fn has_body(&self) -> bool {
        self.sort != Sort::Variable && self.name.extent == Extent::Definition
    }

    pub fn is_definition(&self) -> bool {
        self.name.extent == Extent::Definition && !(self.sort == Sort::Variable && self.is_in_class)
            || self.sort == Sort::Variable
                && !self.is_in_class
                && !self.has(Specifiers::EXTERN | Specifiers::LINKAGE)
    }

    pub fn place(&self) -> String {
        format!("{}:{}", self.file, self.line)
    }

    pub fn tokens(&self, range: &Range<usize>) -> &[Output<'a>] {
        &self.window.tokens[range.clone()]
    }

    /// Tells a function from others of its name. The names of parameters do not count.
    pub fn overload(&self) -> Hash {
        let start =
            if self.has(Specifiers::TEMPLATE) { self.declaration.tokens.start } else { self.name.tokens.end };
        let mut hasher = Hasher::default();
        for index in (start..self.name.end)
            .filter(|&index| self.sort == Sort::Function && self.window.roles[index] != Role::Local)
        {
            hasher.bytes(self.window.tokens[index].text);
        }
        hasher.finish()
    }
}

/// The parts of a qualified name, without their template arguments.
fn spell(window: &Window, name: &Name) -> Vec<String> {
    let text = |index: usize| window.tokens[index].text;
    let qualifiers = (name.tokens.start..name.last)
        .filter(|&index| matches!(window.roles[index], Role::Declared | Role::Tag));
    let last = match text(name.last) {
        b"operator" => bstr::concat((name.last..name.tokens.end).map(text)),
        b"~" => [b"~", text(name.last + 1)].concat(),
        identifier => identifier.to_vec(),
    };
    qualifiers.map(text).chain([&last[..]]).map(|part| part.to_str_lossy().into_owned()).collect()
}

#[derive(Clone, Default)]
struct Scope {
    path: Vec<String>,
    is_class: bool,
    is_unnamed: bool,
    is_private: bool,
}

/// The namespaces that are open.
#[derive(Default)]
pub struct Scopes(Vec<Scope>);

impl Scopes {
    /// Takes a unit's declarations in their order, and visits the entities of each.
    pub fn follow<'a>(
        &mut self,
        window: &Window<'a>,
        findings: &Findings<'a>,
        declaration: &Declaration,
        visit: &mut impl FnMut(&Entity<'_, 'a>),
    ) {
        let outermost = Scope::default();
        let scope = self.0.last().unwrap_or(&outermost);
        match declaration.form {
            Form::Linkage => self.0.push(scope.clone()),
            Form::Namespace => {
                let mut inner = scope.clone();
                inner.path.extend(declaration.names.iter().flat_map(|name| spell(window, name)));
                inner.is_unnamed |= declaration.names.is_empty();
                self.0.push(inner);
            }
            Form::Close => drop(self.0.pop()),
            _ if window.tokens[declaration.tokens.end - 1].in_system_header => {}
            _ => scope.visit(window, findings, declaration, visit),
        }
    }
}

impl Scope {
    fn visit<'a>(
        &self,
        window: &Window<'a>,
        findings: &Findings<'a>,
        declaration: &Declaration,
        visit: &mut impl FnMut(&Entity<'_, 'a>),
    ) {
        let path = |name| [self.path.clone(), spell(window, name)].concat();
        let is_entity = |name: &&Name| match name.sort {
            _ if declaration.specifiers.contains(Specifiers::FRIEND) => false,
            Sort::Class => name.extent != Extent::Mention,
            sort => matches!(sort, Sort::Function | Sort::Variable),
        };
        for name in declaration.names.iter().filter(is_entity) {
            let token = window.tokens[name.last];
            visit(&Entity {
                sort: name.sort,
                path: path(name),
                file: findings.inclusions[token.inclusion as usize].path.as_bstr(),
                line: token.line,
                is_in_class: self.is_class,
                is_in_unnamed_namespace: self.is_unnamed,
                is_private: self.is_private,
                declaration,
                name,
                window,
            });
        }
        let Some((class, name)) = declaration.class.as_ref().and_then(|class| Some((class, class.name?)))
        else {
            return;
        };
        let is_private = window.tokens[class.key].text == b"class";
        let mut inner = Self { path: path(&declaration.names[name]), is_class: true, is_private, ..*self };
        for member in &class.members {
            if member.form == Form::Access {
                inner.is_private = window.tokens[member.tokens.start].text == b"private";
            }
            inner.visit(window, findings, member, visit);
        }
    }
}

pub fn for_each_entity<'a>(
    preprocessor: &mut Preprocessor<'a>,
    mut visit: impl FnMut(&Entity<'_, 'a>),
) -> Result<()> {
    let mut scopes = Scopes::default();
    read(preprocessor, |preprocessor, window, declaration| {
        scopes.follow(window, &preprocessor.findings, declaration, &mut visit)
    })
}
