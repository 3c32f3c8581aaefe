//! The grammar of types: specifiers, names and declarators.

use std::ops::Range;

use super::parser::{Parser, Scope};
use super::{Declaration, Derivation, Extent, Form, Keyword, Name, Role, Sort, Specifiers};
use crate::source::lexer::Kind;

impl<'a> Parser<'_, 'a> {
    pub(super) fn attributes(&mut self) -> Option<()> {
        loop {
            let start = self.at;
            let list = match (self.keyword(), self.text()) {
                (Some(Keyword::Attribute), _) => {
                    self.at += 1;
                    self.group("(", Role::Attribute)?
                }
                (Some(Keyword::Alignas), _) => {
                    self.at += 1;
                    self.group("(", Role::Expression)?;
                    continue;
                }
                (_, b"[") if self.text_at(self.at + 1) == b"[" => self.group("[", Role::Attribute)?,
                _ => return Some(()),
            };
            self.roles[start..self.at].fill(Role::Attribute);
            let mut depth = 0;
            for index in list {
                match self.text_at(index) {
                    b"(" | b"[" => depth += 1,
                    b")" | b"]" => depth -= 1,
                    _ if depth == 2 && self.tokens[index].kind == Kind::Name => {
                        self.roles[index] = Role::AttributeName
                    }
                    _ => {}
                }
            }
        }
    }

    /// Passes over template arguments, or over template parameters.
    pub(super) fn angle_brackets(&mut self, are_parameters: bool) -> Option<()> {
        const LONGEST: usize = 5000;
        let (start, mut depth) = (self.at, 1usize);
        self.expect("<")?;
        while depth > 0 {
            let before = self.tokens[self.at - 1];
            match self.text() {
                b"<" if before.kind == Kind::Name && !self.value_parameters.contains(&before.text) => {
                    depth += 1
                }
                b">" => depth -= 1,
                b">>" => depth = depth.checked_sub(2)?,
                b"" | b";" | b")" | b"]" | b"}" => return None,
                _ if self.at - start > LONGEST => return None,
                open @ (b"(" | b"[" | b"{") => {
                    self.group(str::from_utf8(open).ok()?, Role::Unparsed)?;
                    continue;
                }
                name if are_parameters
                    && depth == 1
                    && matches!(self.text_at(self.at + 1), b"," | b">" | b"=")
                    && before.kind == Kind::Name
                    && !matches!(before.text, b"class" | b"typename") =>
                {
                    self.value_parameters.push(name)
                }
                _ => {}
            }
            self.at += 1;
        }
        self.roles[start..self.at].fill(Role::Unparsed);
        Some(())
    }

    /// Gives its tokens, and the one with which its last part begins.
    pub(super) fn qualified_name(&mut self, role: Role) -> Option<(Range<usize>, usize)> {
        let start = self.at;
        if !self.dialect.is_cxx {
            return self.identifier(role).map(|name| (name..name + 1, name));
        }
        self.eat("::");
        loop {
            self.eat_keyword(Keyword::Template);
            let last = self.at;
            if self.eat_keyword(Keyword::Operator) {
                self.operator_name()?;
            } else if self.eat_keyword(Keyword::TypeOf) {
                self.group("(", Role::Expression)?;
            } else {
                self.eat("~");
                self.identifier(role)?;
            }
            if self.text() == b"<" && !self.value_parameters.contains(&self.text_at(self.at - 1)) {
                self.angle_brackets(false)?;
            }
            if self.text() != b"::" || self.text_at(self.at + 1) == b"*" {
                return Some((start..self.at, last));
            }
            self.at += 1;
        }
    }

    fn operator_name(&mut self) -> Option<()> {
        let (start, token) = (self.at, *self.tokens.get(self.at)?);
        match (token.kind, token.text) {
            (_, b"(" | b"[") => self.at += 2,
            (Kind::String, _) => self.at += 2,
            (Kind::Punctuator, text) if text != b"::" => self.at += 1,
            _ if self.eat_keyword(Keyword::Other) => self.at += if self.text() == b"[" { 2 } else { 0 },
            _ => {
                self.nested(|this| {
                    this.specifiers(&mut Declaration::new(Form::Simple, start), Scope::Parameters)
                })?;
                self.pointers()?;
            }
        }
        self.roles.get_mut(start..self.at)?.fill(Role::Unparsed);
        Some(())
    }

    pub(super) fn requires_clause(&mut self) -> Option<()> {
        let mut has_more = self.eat_keyword(Keyword::Requires);
        while has_more {
            if self.eat_keyword(Keyword::Requires) {
                self.group("(", Role::Unparsed);
                self.group("{", Role::Unparsed)?;
            } else if self.group("(", Role::Unparsed).is_none() && !self.eat_keyword(Keyword::Literal) {
                let (name, _) = self.qualified_name(Role::Unparsed)?;
                // A built-in trait has its operands in parentheses.
                if name.len() == 1 {
                    self.group("(", Role::Unparsed);
                }
            }
            has_more = self.eat("&&") || self.eat("||") || self.eat("and") || self.eat("or");
        }
        Some(())
    }

    pub(super) fn specifiers(&mut self, declaration: &mut Declaration, scope: Scope<'a>) -> Option<()> {
        loop {
            self.attributes()?;
            let has_type = declaration.specifiers.contains(Specifiers::HAS_TYPE);
            let has_operand = self.text_at(self.at + 1) == b"(";
            let (start, keyword) = (self.at, self.keyword());
            self.at += 1;
            let specifier = match keyword {
                Some(Keyword::Type | Keyword::Auto) => Specifiers::HAS_TYPE,
                Some(Keyword::Const) => Specifiers::CONST,
                Some(Keyword::Typedef) => Specifiers::TYPEDEF,
                Some(Keyword::Extern) => Specifiers::EXTERN,
                Some(Keyword::Static) => Specifiers::STATIC,
                Some(Keyword::Inline) => Specifiers::INLINE,
                Some(Keyword::Constexpr) => Specifiers::CONSTEXPR,
                Some(Keyword::Virtual) => Specifiers::VIRTUAL,
                Some(Keyword::Friend) => Specifiers::FRIEND,
                Some(Keyword::Explicit) if has_operand => {
                    self.group("(", Role::Expression).map(|_| Specifiers::empty())?
                }
                Some(Keyword::Atomic | Keyword::TypeOf) if has_operand => {
                    let operand = self.group("(", Role::Expression)?;
                    if self.text() == b"::" {
                        self.at = operand.start - 1;
                        self.qualified_name(Role::Type)?;
                    }
                    Specifiers::HAS_TYPE
                }
                Some(
                    Keyword::Qualifier
                    | Keyword::Specifier
                    | Keyword::Explicit
                    | Keyword::Atomic
                    | Keyword::Extension
                    | Keyword::Typename,
                ) => Specifiers::empty(),
                // This is the explicit object parameter.
                Some(Keyword::Other) if scope == Scope::Parameters && self.text_at(start) == b"this" => {
                    Specifiers::empty()
                }
                Some(Keyword::ClassKey | Keyword::Enum) if !has_type => {
                    self.at = start;
                    self.nested(|this| this.tag(declaration, scope)).map(|()| Specifiers::HAS_TYPE)?
                }
                _ => {
                    self.at = start;
                    if has_type || !self.type_name(scope)? {
                        return Some(());
                    }
                    Specifiers::HAS_TYPE
                }
            };
            declaration.specifiers |= specifier;
        }
    }

    /// Says whether there is one. The name of a constructor, for one, is left for the declarator.
    fn type_name(&mut self, scope: Scope<'a>) -> Option<bool> {
        let start = self.at;
        if !self.is_identifier(start) && self.text() != b"::" {
            return Some(false);
        }
        let (_, last) = self.qualified_name(Role::Type)?;
        let name = self.text_at(last);
        let is_special = name == b"~" || self.keyword_at(last) == Some(Keyword::Operator);
        if is_special
            || self.dialect.is_cxx && self.text() == b"(" && self.names_constructor(start..last, scope)
        {
            self.at = start;
            return Some(false);
        }
        Some(true)
    }

    /// `qualifiers` are before the name, and the parser is after it. A deduction guide counts too.
    fn names_constructor(&mut self, qualifiers: Range<usize>, scope: Scope<'a>) -> bool {
        let (name, open) = (self.text_at(qualifiers.end), self.at);
        if scope == Scope::Parameters || matches!(self.text_at(open + 1), b"*" | b"&") {
            return false;
        }
        if let Some(class) = qualifiers.rev().find(|&index| self.roles[index] == Role::Type) {
            return self.text_at(class) == name;
        }
        let is_guide = self.group("(", Role::None).is_some() && self.text() == b"->";
        self.at = open;
        is_guide || scope == Scope::Class(name)
    }

    /// Says whether there were any.
    fn pointers(&mut self) -> Option<bool> {
        let mut has_any = false;
        loop {
            self.attributes()?;
            let start = self.at;
            let is_qualifier = matches!(
                self.keyword(),
                Some(Keyword::Const | Keyword::Qualifier | Keyword::Specifier | Keyword::Atomic)
            );
            match self.text() {
                b"*" => self.at += 1,
                b"&" | b"&&" if self.dialect.is_cxx => self.at += 1,
                _ if has_any && is_qualifier => self.at += 1,
                _ if self.points_to_member() => self.roles[start..self.at].fill(Role::Unparsed),
                _ => return Some(has_any),
            }
            has_any = true;
        }
    }

    fn points_to_member(&mut self) -> bool {
        let start = self.at;
        let may = self.dialect.is_cxx
            && self.is_identifier(start)
            && matches!(self.text_at(start + 1), b"::" | b"<");
        let does = may && self.qualified_name(Role::None).is_some() && self.eat("::") && self.eat("*");
        if !does {
            self.at = start;
        }
        does
    }

    /// Gives no name for an abstract one.
    pub(super) fn declarator(&mut self, scope: Scope<'a>, role: Role) -> Option<Option<Name>> {
        let has_pointer = self.pointers()?;
        if self.dialect.is_cxx {
            self.eat("...");
        }
        let is_named = self.is_identifier(self.at)
            || self.dialect.is_cxx
                && (matches!(self.text(), b"::" | b"~") || self.keyword() == Some(Keyword::Operator));
        let mut name = None;
        if is_named {
            let (tokens, last) = self.qualified_name(role)?;
            name = Some(Name::new(Sort::Variable, Extent::Declaration, tokens, last));
        } else if self.text() == b"(" && (scope != Scope::Parameters || self.encloses_declarator()) {
            self.at += 1;
            name = self.nested(|this| this.declarator(scope, role))?;
            self.expect(")")?;
        }
        let mut derivation = name.as_ref().map_or(Derivation::None, |name| name.derivation);
        loop {
            let start = self.at;
            self.attributes()?;
            let suffix = match self.text() {
                b"[" => self.group("[", Role::Expression).map(|_| Derivation::Object)?,
                b"(" if self.function_suffix().is_some() => Derivation::Function,
                _ => {
                    self.at = start;
                    break;
                }
            };
            derivation = if derivation == Derivation::None { suffix } else { derivation };
        }
        if has_pointer && derivation == Derivation::None {
            derivation = Derivation::Object;
        }
        Some(name.map(|name| Name { derivation, end: self.at, ..name }))
    }

    /// In a parameter, `(name)` is taken for parameters, so that the name has to be that of a type.
    fn encloses_declarator(&mut self) -> bool {
        let open = self.at;
        self.at += 1;
        let does = self.pointers() == Some(true);
        self.at = open;
        does
    }

    fn function_suffix(&mut self) -> Option<()> {
        if self.tokens[self.at].in_system_header {
            let first = self.tokens.get(self.at + 1)?;
            if first.kind != Kind::Name && !matches!(first.text, b")" | b"..." | b"::" | b"[") {
                return None;
            }
            self.group("(", Role::Unparsed)?;
        } else {
            self.nested(Self::parameters)?;
        }
        while self.dialect.is_cxx {
            self.attributes()?;
            match (self.keyword(), self.text()) {
                (Some(Keyword::Const | Keyword::Qualifier), _) | (_, b"&" | b"&&") => self.at += 1,
                (Some(Keyword::Noexcept), _) => {
                    self.at += 1;
                    self.group("(", Role::Unparsed);
                }
                (_, b"->") => {
                    self.at += 1;
                    return self.nested(Self::trailing_type);
                }
                _ => break,
            }
        }
        Some(())
    }

    fn trailing_type(&mut self) -> Option<()> {
        self.specifiers(&mut Declaration::new(Form::Simple, self.at), Scope::Parameters)?;
        self.pointers()?;
        if matches!(self.text(), b"(" | b"[") {
            self.declarator(Scope::Parameters, Role::Local)?;
        }
        Some(())
    }

    fn parameters(&mut self) -> Option<()> {
        self.expect("(")?;
        let mut has_more = self.text() != b")";
        while has_more && !self.eat("...") {
            let mut parameter = Declaration::new(Form::Simple, self.at);
            self.specifiers(&mut parameter, Scope::Parameters)?;
            let name = self.declarator(Scope::Parameters, Role::Local)?;
            if !parameter.specifiers.contains(Specifiers::HAS_TYPE)
                || name.is_some_and(|name| !name.is_plain())
            {
                return None;
            }
            self.attributes()?;
            if self.dialect.is_cxx && self.text() == b"=" {
                self.initializer()?;
            }
            has_more = self.eat(",") || self.text() == b"...";
        }
        self.expect(")")
    }
}
