//! The grammar of declarations. Each rule gives None where the tokens do not fit it.

use std::ops::Range;

use super::{Class, Declaration, Derivation, Extent, Form, Keyword, Name, Role, Sort, Specifiers};
use crate::source::dialect::Dialect;
use crate::source::lexer::Kind;
use crate::source::preprocess::Output;

const DEEPEST: usize = 100;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Scope<'a> {
    Namespace,
    /// With the class's name, if it has one.
    Class(&'a [u8]),
    Block,
    Parameters,
}

pub struct Parser<'w, 'a> {
    pub(super) dialect: &'w Dialect,
    pub(super) tokens: &'w [Output<'a>],
    pub(super) roles: &'w mut [Role],
    pub(super) at: usize,
    depth: usize,
    /// The names of the template parameters in force that are values, after which `<` compares.
    pub(super) value_parameters: Vec<&'a [u8]>,
}

impl Declaration {
    pub(super) fn new(form: Form, start: usize) -> Self {
        Self {
            form,
            tokens: start..start,
            specifiers: Specifiers::empty(),
            names: Vec::new(),
            class: None,
            body: None,
        }
    }
}

impl Name {
    pub(super) fn new(sort: Sort, extent: Extent, tokens: Range<usize>, last: usize) -> Self {
        Self { sort, extent, derivation: Derivation::None, end: tokens.end, tokens, last }
    }
}

impl<'w, 'a> Parser<'w, 'a> {
    pub fn new(dialect: &'w Dialect, tokens: &'w [Output<'a>], roles: &'w mut [Role], at: usize) -> Self {
        Self { dialect, tokens, roles, at, depth: 0, value_parameters: Vec::new() }
    }

    pub(super) fn top_level(mut self) -> Declaration {
        self.declaration_or_unknown(Scope::Namespace)
    }

    /// For a statement that is known to be a declaration.
    pub fn in_block(mut self) -> Option<Declaration> {
        self.declaration(Scope::Block)
    }

    pub(super) fn text_at(&self, index: usize) -> &'a [u8] {
        self.tokens.get(index).map_or(b"", |token| token.text)
    }

    pub(super) fn text(&self) -> &'a [u8] {
        self.text_at(self.at)
    }

    pub(super) fn keyword_at(&self, index: usize) -> Option<Keyword> {
        self.dialect.keywords.of(self.tokens.get(index)?)
    }

    pub(super) fn keyword(&self) -> Option<Keyword> {
        self.keyword_at(self.at)
    }

    pub(super) fn is_identifier(&self, index: usize) -> bool {
        self.tokens.get(index).is_some_and(|token| token.kind == Kind::Name)
            && self.keyword_at(index).is_none()
    }

    pub(super) fn eat(&mut self, text: &str) -> bool {
        let is_there = self.text() == text.as_bytes();
        self.at += usize::from(is_there);
        is_there
    }

    pub(super) fn eat_keyword(&mut self, keyword: Keyword) -> bool {
        let is_there = self.keyword() == Some(keyword);
        self.at += usize::from(is_there);
        is_there
    }

    pub(super) fn expect(&mut self, text: &str) -> Option<()> {
        self.eat(text).then_some(())
    }

    pub(super) fn identifier(&mut self, role: Role) -> Option<usize> {
        if !self.is_identifier(self.at) {
            return None;
        }
        self.roles[self.at] = role;
        self.at += 1;
        Some(self.at - 1)
    }

    /// Passes over a bracket and all up to its match.
    pub(super) fn group(&mut self, open: &str, role: Role) -> Option<Range<usize>> {
        if self.text() != open.as_bytes() {
            return None;
        }
        let mut depth = 0usize;
        let length = self.tokens[self.at..].iter().position(|token| {
            match token.text {
                b"(" | b"[" | b"{" => depth += 1,
                b")" | b"]" | b"}" => depth -= 1,
                _ => {}
            }
            depth == 0
        })?;
        let group = self.at..self.at + length + 1;
        self.roles[self.at + 1..self.at + length].fill(role);
        self.at = group.end;
        Some(group)
    }

    /// Passes over tokens up to one of `ends`, or a closing bracket, that is in no bracket.
    pub(super) fn until(&mut self, ends: &[&[u8]], role: Role) -> Option<Range<usize>> {
        let start = self.at;
        loop {
            match self.text() {
                text if ends.contains(&text) || matches!(text, b")" | b"]" | b"}" | b";") => break,
                b"" => return None,
                b"(" => _ = self.group("(", role)?,
                b"[" => _ = self.group("[", role)?,
                b"{" => _ = self.group("{", role)?,
                _ => self.at += 1,
            }
        }
        self.roles[start..self.at].fill(role);
        Some(start..self.at)
    }

    /// Rules that call themselves go through this, so that no input can fill the stack.
    pub(super) fn nested<T>(&mut self, rule: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        if self.depth == DEEPEST {
            return None;
        }
        self.depth += 1;
        let result = rule(self);
        self.depth -= 1;
        result
    }

    fn declaration_or_unknown(&mut self, scope: Scope<'a>) -> Declaration {
        let (start, parameters) = (self.at, self.value_parameters.len());
        let declaration = self.nested(|this| this.declaration(scope));
        self.value_parameters.truncate(parameters);
        declaration.unwrap_or_else(|| {
            self.at = start;
            // What follows an old-style head in C is its body.
            if self.group("{", Role::Unparsed).is_none() {
                self.until(&[], Role::Unparsed);
                self.at += usize::from(self.text() != b"}");
            }
            self.at = self.at.min(self.tokens.len());
            self.roles[start..self.at].fill(Role::Unparsed);
            Declaration { tokens: start..self.at, ..Declaration::new(Form::Unknown, start) }
        })
    }

    fn declaration(&mut self, scope: Scope<'a>) -> Option<Declaration> {
        let mut declaration = Declaration::new(Form::Simple, self.at);
        self.any_form(&mut declaration, scope)?;
        declaration.tokens.end = self.at;
        if !self.dialect.is_cxx && scope == Scope::Namespace {
            self.tags_in_expressions(&mut declaration)?;
        }
        Some(declaration)
    }

    /// In C, a tag that is first named in a cast or a `sizeof` outside a function is declared in the file.
    fn tags_in_expressions(&self, declaration: &mut Declaration) -> Option<()> {
        let end = declaration.body.as_ref().map_or(declaration.tokens.end, |body| body.start);
        for index in declaration.tokens.start..end {
            let is_expression = matches!(self.roles[index], Role::Expression | Role::Attribute);
            if is_expression && matches!(self.keyword_at(index), Some(Keyword::ClassKey | Keyword::Enum)) {
                if !self.is_identifier(index + 1) || self.text_at(index + 2) == b"{" {
                    return None;
                }
                declaration.names.push(Name::new(
                    Sort::Class,
                    Extent::Mention,
                    index + 1..index + 2,
                    index + 1,
                ));
            }
        }
        Some(())
    }

    fn any_form(&mut self, declaration: &mut Declaration, scope: Scope<'a>) -> Option<()> {
        loop {
            let is_linkage = self.dialect.is_cxx
                && self.tokens.get(self.at + 1).is_some_and(|next| next.kind == Kind::String);
            let next = self.keyword_at(self.at + 1);
            declaration.form = match (self.keyword(), self.text()) {
                (Some(Keyword::Extension), _) => {
                    self.at += 1;
                    continue;
                }
                (Some(Keyword::Extern), _) if is_linkage => {
                    self.at += 2;
                    if !self.eat("{") {
                        declaration.specifiers |= Specifiers::LINKAGE;
                        continue;
                    }
                    Form::Linkage
                }
                (Some(Keyword::Template), _) if self.text_at(self.at + 1) == b"<" => {
                    self.template_head(declaration)?;
                    continue;
                }
                (Some(Keyword::Template | Keyword::StaticAssert | Keyword::Asm), _) => {
                    self.rest(Form::Other)?
                }
                (Some(Keyword::Extern), _) if next == Some(Keyword::Template) => self.rest(Form::Other)?,
                (Some(Keyword::Namespace), _) => self.namespace(declaration)?,
                (Some(Keyword::Inline), _) if next == Some(Keyword::Namespace) => {
                    self.namespace(declaration)?
                }
                (Some(Keyword::Using), _) => self.using(declaration)?,
                (Some(Keyword::Concept), _) => {
                    self.at += 1;
                    self.named(declaration, Sort::Concept)?;
                    self.rest(Form::Simple)?
                }
                (Some(Keyword::Access), _) if matches!(scope, Scope::Class(_)) => {
                    self.at += 1;
                    self.expect(":").map(|()| Form::Access)?
                }
                (_, b";") => self.rest(Form::Other)?,
                (_, b"}") if scope == Scope::Namespace => self.expect("}").map(|()| Form::Close)?,
                _ => self.simple(declaration, scope).map(|()| Form::Simple)?,
            };
            return Some(());
        }
    }

    /// Passes over all up to the semicolon.
    fn rest(&mut self, form: Form) -> Option<Form> {
        self.until(&[], if self.dialect.is_cxx { Role::Unparsed } else { Role::Expression })?;
        self.expect(";").map(|()| form)
    }

    fn named(&mut self, declaration: &mut Declaration, sort: Sort) -> Option<()> {
        let name = self.identifier(Role::Declared)?;
        declaration.names.push(Name::new(sort, Extent::Definition, name..name + 1, name));
        Some(())
    }

    fn template_head(&mut self, declaration: &mut Declaration) -> Option<()> {
        let is_empty = self.text_at(self.at + 2) == b">";
        declaration.specifiers |= if is_empty { Specifiers::SPECIALISATION } else { Specifiers::TEMPLATE };
        self.at += 1;
        self.angle_brackets(true)?;
        self.requires_clause()
    }

    fn namespace(&mut self, declaration: &mut Declaration) -> Option<Form> {
        if self.eat_keyword(Keyword::Inline) {
            declaration.specifiers |= Specifiers::INLINE;
        }
        self.at += 1;
        self.attributes()?;
        if self.text_at(self.at + 1) == b"=" {
            self.named(declaration, Sort::NamespaceAlias)?;
            return self.rest(Form::Simple);
        }
        while self.named(declaration, Sort::Namespace).is_some() && self.eat("::") {
            self.eat_keyword(Keyword::Inline);
        }
        self.attributes()?;
        self.expect("{").map(|()| Form::Namespace)
    }

    fn using(&mut self, declaration: &mut Declaration) -> Option<Form> {
        self.at += 1;
        if matches!(self.keyword(), Some(Keyword::Namespace | Keyword::Enum)) {
            return self.rest(Form::UsingDirective);
        }
        if self.is_identifier(self.at) && !matches!(self.text_at(self.at + 1), b"::" | b"<") {
            self.named(declaration, Sort::Alias)?;
            self.attributes()?;
            self.expect("=")?;
            return self.rest(Form::Simple);
        }
        loop {
            self.eat_keyword(Keyword::Typename);
            let (tokens, last) = self.qualified_name(Role::Type)?;
            declaration.names.push(Name::new(Sort::Imported, Extent::Declaration, tokens, last));
            self.eat("...");
            self.attributes()?;
            if !self.eat(",") {
                return self.expect(";").map(|()| Form::Simple);
            }
        }
    }

    fn simple(&mut self, declaration: &mut Declaration, scope: Scope<'a>) -> Option<()> {
        self.specifiers(declaration, scope)?;
        let has_type = declaration.specifiers.contains(Specifiers::HAS_TYPE);
        if self.eat(";") {
            return has_type.then_some(());
        }
        let mut is_first = true;
        loop {
            let name = self.init_declarator(declaration, scope, has_type)?;
            let is_function = name.as_ref().is_some_and(|name| name.sort == Sort::Function);
            declaration.names.extend(name);
            if is_first && is_function && matches!(self.text(), b"{" | b":" | b"try") {
                declaration.names.last_mut()?.extent = Extent::Definition;
                return self.function_body(declaration);
            }
            if !self.eat(",") {
                return self.expect(";");
            }
            is_first = false;
        }
    }

    /// Gives no name for a bit-field that has none, a deduction guide, or a member in C.
    fn init_declarator(
        &mut self,
        declaration: &mut Declaration,
        scope: Scope<'a>,
        has_type: bool,
    ) -> Option<Option<Name>> {
        let (is_member, is_cxx) = (matches!(scope, Scope::Class(_)), self.dialect.is_cxx);
        let role = if is_member && !is_cxx { Role::Local } else { Role::Declared };
        let mut name =
            if is_member && self.text() == b":" { None } else { Some(self.declarator(scope, role)??) };
        let is_function = name.as_ref().is_some_and(|name| name.derivation == Derivation::Function);
        if !has_type && !is_function {
            return None;
        }
        self.declarator_tail(declaration, is_function)?;
        let is_defined = match self.text() {
            b":" if is_member && !is_function => {
                self.at += 1;
                self.until(&[b","], Role::Expression).map(|_| false)?
            }
            b"=" if is_function => {
                declaration.specifiers |= Specifiers::NO_BODY;
                self.at += 1;
                self.until(&[b","], Role::Unparsed).is_none_or(|value| self.text_at(value.start) != b"0")
            }
            b"=" => self.initializer().map(|()| true)?,
            b"{" if is_cxx && !is_function => self.group("{", Role::Expression).map(|_| true)?,
            b"(" if is_cxx => self.group("(", Role::Expression).map(|_| true)?,
            _ => false,
        };
        if let Some(name) = &mut name {
            name.extent = if is_defined { Extent::Definition } else { Extent::Declaration };
            name.sort = match name.derivation {
                _ if declaration.specifiers.contains(Specifiers::TYPEDEF) => Sort::Alias,
                Derivation::Function => Sort::Function,
                _ => Sort::Variable,
            };
        }
        let is_guide = !has_type
            && name
                .as_ref()
                .is_some_and(|name| name.is_plain() && scope != Scope::Class(self.text_at(name.last)));
        Some(name.filter(|_| role == Role::Declared && !is_guide))
    }

    fn declarator_tail(&mut self, declaration: &mut Declaration, is_function: bool) -> Option<()> {
        loop {
            self.attributes()?;
            match (self.keyword(), self.text()) {
                (Some(Keyword::Asm), _) => {
                    self.at += 1;
                    self.group("(", Role::Unparsed)?;
                }
                (Some(Keyword::Requires), _) => self.requires_clause()?,
                (None, b"override" | b"final" | b"__final") if is_function && self.dialect.is_cxx => {
                    declaration.specifiers |= Specifiers::VIRTUAL;
                    self.roles[self.at] = Role::Unparsed;
                    self.at += 1;
                }
                _ => return Some(()),
            }
        }
    }

    /// A comma after a `<` may be between template arguments. It is, if the brackets match.
    pub(super) fn initializer(&mut self) -> Option<()> {
        self.at += 1;
        let start = self.at;
        loop {
            self.until(&[b",", b"<"], Role::Expression)?;
            let less = self.at;
            if self.text() != b"<" {
                self.roles[start..self.at].fill(Role::Expression);
                return Some(());
            }
            let is_template = self.dialect.is_cxx
                && self.tokens[less - 1].kind == Kind::Name
                && self.angle_brackets(false).is_some();
            let has_declarator = self.tokens[less..self.at].iter().any(|token| token.text == b"=");
            if !is_template || has_declarator {
                self.at = less + 1;
            }
        }
    }

    fn function_body(&mut self, declaration: &mut Declaration) -> Option<()> {
        let has_handlers = self.eat_keyword(Keyword::Try);
        let mut has_initializer = self.dialect.is_cxx && self.eat(":");
        while has_initializer {
            self.qualified_name(Role::Unparsed)?;
            self.group("(", Role::Unparsed).or_else(|| self.group("{", Role::Unparsed))?;
            self.eat("...");
            has_initializer = self.eat(",");
        }
        let start = self.group("{", Role::None)?.start;
        while has_handlers && self.eat("catch") {
            self.group("(", Role::None)?;
            self.group("{", Role::None)?;
        }
        declaration.body = Some(start..self.at);
        Some(())
    }

    /// The parser is at `class`, `struct`, `union` or `enum`.
    pub(super) fn tag(&mut self, declaration: &mut Declaration, scope: Scope<'a>) -> Option<()> {
        let (key, is_enum) = (self.at, self.keyword() == Some(Keyword::Enum));
        self.at += 1;
        let is_scoped = is_enum && self.dialect.is_cxx && self.eat_keyword(Keyword::ClassKey);
        self.attributes()?;
        let has_attributes = self.at > key + 1 + usize::from(is_scoped);
        let name =
            if matches!(self.text(), b"{" | b":") { None } else { Some(self.qualified_name(Role::Tag)?) };
        if self.dialect.is_cxx
            && matches!(self.text(), b"final" | b"__final")
            && matches!(self.text_at(self.at + 1), b"{" | b":")
        {
            self.at += 1;
        }
        // In a class, `enum e : 3` is a bit-field.
        let has_bases = (self.dialect.is_cxx || is_enum)
            && self.tokens.get(self.at + 1).is_some_and(|next| next.kind != Kind::Number)
            && self.eat(":");
        let bases = if has_bases { self.bases()? } else { self.at..self.at };
        let extent = match self.text() {
            b"{" => Extent::Definition,
            b";" if !declaration.specifiers.contains(Specifiers::FRIEND) => Extent::Declaration,
            _ if has_attributes || has_bases => Extent::Declaration,
            _ => Extent::Mention,
        };
        let text = name.as_ref().map_or(&b""[..], |&(_, last)| self.text_at(last));
        let index =
            name.filter(|_| scope != Scope::Parameters || extent != Extent::Mention).map(|(tokens, last)| {
                declaration.names.push(Name::new(
                    if is_enum { Sort::Enum } else { Sort::Class },
                    extent,
                    tokens,
                    last,
                ));
                declaration.names.len() - 1
            });
        match extent {
            Extent::Mention => Some(()),
            _ if scope == Scope::Parameters => None,
            Extent::Declaration => Some(()),
            Extent::Definition if is_enum => self.enumerators(declaration, is_scoped),
            Extent::Definition => {
                let (body, members) = self.members(text)?;
                if self.dialect.is_cxx {
                    declaration.class = Some(Box::new(Class { name: index, key, bases, body, members }));
                } else if members.iter().all(|member| member.form != Form::Unknown) {
                    declaration.names.extend(members.into_iter().flat_map(|member| member.names));
                } else {
                    return None;
                }
                Some(())
            }
        }
    }

    fn bases(&mut self) -> Option<Range<usize>> {
        let start = self.at;
        while self.until(&[b"{", b"<"], Role::Unparsed).is_some() && self.text() == b"<" {
            self.angle_brackets(false)?;
        }
        Some(start..self.at)
    }

    fn enumerators(&mut self, declaration: &mut Declaration, is_scoped: bool) -> Option<()> {
        self.expect("{")?;
        while !self.eat("}") {
            if is_scoped {
                self.identifier(Role::Local)?;
            } else {
                self.named(declaration, Sort::Enumerator)?;
            }
            self.attributes()?;
            if self.text() == b"=" {
                self.initializer()?;
            }
            if !self.eat(",") && self.text() != b"}" {
                return None;
            }
        }
        Some(())
    }

    fn members(&mut self, class: &'a [u8]) -> Option<(Range<usize>, Vec<Declaration>)> {
        let (start, mut members) = (self.at + 1, Vec::new());
        if self.dialect.is_cxx && self.tokens[self.at].in_system_header {
            return self.group("{", Role::Unparsed).map(|body| (start..body.end - 1, members));
        }
        self.at = start;
        while !self.eat("}") {
            if self.at >= self.tokens.len() {
                return None;
            }
            members.push(self.declaration_or_unknown(Scope::Class(class)));
        }
        Some((start..self.at - 1, members))
    }
}
