//! Cuts a unit into items, and hashes each with its context.

use std::ops::Range;

use super::declare::{self, Declarer, Referred};
use super::inert::{Candidate, Code, Inert, is_by_value};
use super::names::{Names, Sorts};
use super::qualifiers::{Qualifiers, is_qualifier};
use super::usage::{InertItem, Usage, mentions, words};
use crate::hash::{self, Hash, Hasher};
use crate::reuse::flags::Sensitivity;
use crate::reuse::positions::{self, Seen};
use crate::source::declarations::{self, Class, Declaration, Extent, Form, Role, Sort, Specifiers, Window};
use crate::source::dialect::Dialect;
use crate::source::lexer::Kind;
use crate::source::preprocess::{Output, Pragma, Preprocessor, Result, Step, Tracer};

/// A declaration, a member, the start or end of a class or namespace, or some pragmas.
#[derive(Default)]
pub struct Item<'a> {
    /// None for one that always counts as used.
    pub form: Option<Inert>,
    pub is_used: bool,
    /// The first name that it declares, and its file, for messages.
    pub label: &'a [u8],
    pub file: &'a [u8],
    pub in_main_file: bool,
    pub may_have_unnamed_type: bool,
    /// For an inert form.
    pub has_qualifier: bool,
    /// For a member, the number of its class.
    pub class: u32,
    pub tokens: Hash,
    pub place: Hash,
    /// All that a warning about its layout could depend on. 0 in a system header.
    pub layout_context: Hash,
    /// All that any other complaint could depend on, for an inert form.
    pub context: Hash,
}

#[derive(Default)]
pub struct Outline<'a> {
    pub items: Vec<Item<'a>>,
    pub positions_seen: Seen,
    /// GCC's debug information for it can follow the numbers of all declarations, even at `-O0`.
    pub follows_numbers: bool,
    pub may_stack_qualifiers: bool,
}

#[derive(Clone, Copy, Default)]
struct Scope {
    /// The namespace to go back to at its end.
    outer: u32,
    linkage: Hash,
    is_unnamed: bool,
}

/// What is gathered while the members of a class are read.
#[derive(Default)]
struct Members {
    types: Vec<u64>,
    /// Of the tokens of all of them, and of those that are not inert in form.
    all: Hasher,
    shape: Hasher,
    meaning: Hash,
}

struct Builder<'a> {
    outline: Outline<'a>,
    dialect: &'a Dialect,
    sensitivity: Sensitivity,
    names: Names,
    scopes: Vec<Scope>,
    usage: Usage<'a>,
    qualifiers: Qualifiers,
    tracer: Tracer,
    pragmas_seen: u32,
    classes: u32,
    /// Nothing is inert from here on.
    is_lost: bool,
    /// One macro call can make many items, and each is hashed with all of it.
    steps_hashed: usize,
}

/// The part of a unit that is being looked at.
#[derive(Clone, Copy)]
struct View<'v, 'a> {
    preprocessor: &'v Preprocessor<'a>,
    window: &'v Window<'a>,
}

const MOST_STEPS_HASHED: usize = 50_000_000;

impl<'a> Outline<'a> {
    pub fn of(preprocessor: &mut Preprocessor<'a>, sensitivity: Sensitivity) -> Result<Self> {
        let (outline, names, scopes, usage, qualifiers, tracer) = Default::default();
        let dialect = preprocessor.dialect();
        let mut builder = Builder {
            outline,
            dialect,
            sensitivity,
            names,
            scopes,
            usage,
            qualifiers,
            tracer,
            pragmas_seen: 0,
            classes: 0,
            is_lost: !dialect.is_known,
            steps_hashed: 0,
        };
        declarations::read(preprocessor, |preprocessor, window, declaration| {
            if builder.steps_hashed < MOST_STEPS_HASHED {
                builder.declaration(View { preprocessor, window }, declaration);
            }
        })?;
        if builder.steps_hashed >= MOST_STEPS_HASHED || builder.names.has_given_up() {
            return Err("it is too large to analyse".into());
        }
        let rest = preprocessor.trace.between(preprocessor.unused_steps());
        builder.add_item(preprocessor, &[], rest, false);
        let Builder { mut outline, usage, names, qualifiers, .. } = builder;
        outline.positions_seen = if dialect.is_known { usage.positions_seen } else { Seen::All };
        (outline.follows_numbers, outline.may_stack_qualifiers) =
            (usage.follows_numbers, qualifiers.may_be_stacked);
        usage.mark(&mut outline.items, &names, preprocessor);
        Ok(outline)
    }
}

/// Whether the tokens are checked again for each set of template arguments, where no other unit can vouch
/// for their layout. `auto` in parentheses may make a template too.
fn may_be_template(tokens: &[Output]) -> bool {
    let declares_parameter = |index: usize| {
        let open =
            tokens[..index].iter().rposition(|token| matches!(token.text, b"(" | b"," | b";" | b"{" | b"}"));
        open.is_some_and(|open| match tokens[open].text {
            b"(" => open == 0 || !matches!(tokens[open - 1].text, b"for" | b"if" | b"while" | b"switch"),
            text => text == b",",
        })
    };
    tokens
        .iter()
        .enumerate()
        .any(|(index, token)| token.text == b"template" || token.text == b"auto" && declares_parameter(index))
}

impl<'a> Builder<'a> {
    fn scope(&self) -> Scope {
        self.scopes.last().copied().unwrap_or_default()
    }

    fn declaration(&mut self, view: View<'_, 'a>, declaration: &Declaration) {
        let window = view.window;
        if self.sensitivity.has_debug_info && !self.dialect.is_clang {
            self.qualifiers.note(window, declaration, self.dialect);
        }
        let is_split = declaration.class.as_ref().filter(|class| self.can_split(window, declaration, class));
        let text = match is_split {
            Some(class) => return self.outermost_class(view, declaration, class),
            None => self.whole(view, declaration, None),
        };
        let (scope, hash_at) =
            (Scope { outer: self.names.current, ..self.scope() }, |index: usize| window.tokens[index].hash);
        match declaration.form {
            Form::Namespace => {
                self.scopes
                    .push(Scope { is_unnamed: scope.is_unnamed || declaration.names.is_empty(), ..scope });
                for name in &declaration.names {
                    let is_inline = declaration.specifiers.contains(Specifiers::INLINE)
                        || window.tokens[name.last - 1].text == b"inline";
                    self.names.open(hash_at(name.last), is_inline);
                    if declare::has_attribute_but_visibility(window, declaration.tokens.clone()) {
                        self.names.add_unparsed(hash_at(name.last), text);
                    }
                }
                if declaration.names.is_empty() {
                    self.names.open(0, false);
                }
            }
            Form::Linkage => self
                .scopes
                .push(Scope { linkage: hash::of(window.tokens[declaration.tokens.end - 2].text), ..scope }),
            Form::Close => match self.scopes.pop() {
                Some(closed) => self.names.go_to(closed.outer),
                None => self.is_lost = true,
            },
            Form::UsingDirective => self.names.add_using_directive(window, declaration.tokens.clone(), text),
            Form::Unknown => {
                let tokens = &window.tokens[declaration.tokens.clone()];
                self.is_lost |= tokens.last().is_none_or(|last| !matches!(last.text, b";" | b"}"));
                self.add_unparsed(tokens, text);
            }
            // The members of an anonymous union are in the scope around it.
            Form::Simple if declaration.names.is_empty() && declaration.class.is_some() => {
                self.add_unparsed(&window.tokens[declaration.tokens.clone()], text)
            }
            Form::Simple | Form::Other => {
                let packing = self.last_pragma(view.preprocessor).map_or(0, |pragma| pragma.packing);
                Declarer::new(&mut self.names, window, declaration, self.dialect.is_cxx)
                    .declare(text, packing);
                if let [name] = &declaration.names[..]
                    && name.sort == Sort::NamespaceAlias
                {
                    self.names.add_namespace_alias(hash_at(name.last), window, declaration.tokens.clone());
                }
            }
            Form::Access => {}
        }
    }

    fn add_unparsed(&mut self, tokens: &[Output], text: Hash) {
        for token in tokens.iter().filter(|token| token.kind == Kind::Name) {
            self.names.add_unparsed(token.hash, text);
        }
    }

    /// Whether the class's members can be items of their own.
    fn can_split(&self, window: &Window, declaration: &Declaration, class: &Class) -> bool {
        let is_templated =
            declaration.specifiers.intersects(Specifiers::TEMPLATE | Specifiers::SPECIALISATION);
        !is_templated
            && !window.tokens[class.body.start - 1].in_system_header
            && class.name.is_some_and(|name| declaration.names[name].is_plain())
    }

    /// A class has one context for all its members, since a later one can change what an earlier one means.
    fn outermost_class(&mut self, view: View<'_, 'a>, declaration: &Declaration, class: &Class) {
        let (first, mut members) = (self.outline.items.len(), Members::default());
        // Its members can name it.
        members.types.extend(class.name.map(|name| view.window.tokens[declaration.names[name].last].hash));
        self.class(view, declaration, class, &mut members);
        let all = members.all.finish();
        let context = hash::combine([all, members.meaning, self.surroundings(view.preprocessor)]);
        for item in self.outline.items[first..].iter_mut().filter(|item| item.form.is_some()) {
            item.context = context;
        }
        // Some warnings are about a class's members taken together.
        if let Some(end) = self.outline.items.last_mut() {
            end.layout_context = hash::combine([end.layout_context, all]);
        }
        Declarer::new(&mut self.names, view.window, declaration, true).declare(members.shape.finish(), 0);
    }

    fn class(&mut self, view: View<'_, 'a>, declaration: &Declaration, class: &Class, members: &mut Members) {
        let (window, outer_types) = (view.window, members.types.len());
        self.classes += 1;
        let (number, mut meaning) =
            (self.classes, Referred::of(&self.names, window, [class.bases.clone()]).meaning.full);
        let head = self.used_item(view, declaration, declaration.tokens.start..class.body.start);
        members.add(head, false);
        for member in &class.members {
            let types = member.names.iter().filter(|name| {
                matches!(name.sort, Sort::Class | Sort::Enum | Sort::Alias) && name.extent != Extent::Mention
            });
            let mut traits = Sorts::empty();
            if member.names.iter().any(|name| name.sort == Sort::Alias) {
                let referred = Referred::of(&self.names, window, [member.tokens.clone()]);
                meaning = meaning.wrapping_add(referred.meaning.full);
                traits = Declarer::type_traits(window, member, &referred);
            }
            // An instance that may be abstract is left unknown, so that what names it counts as used.
            if !traits.contains(Sorts::INSTANCE | Sorts::VIRTUAL) {
                members.types.extend(types.map(|name| window.tokens[name.last].hash));
            }
            if let Some(inner) = member.class.as_ref().filter(|inner| self.can_split(window, member, inner)) {
                self.class(view, member, inner, members);
                continue;
            }
            let text = self.whole(view, member, Some(&members.types));
            let item = self.outline.items.last_mut().expect("the member has just been added");
            (item.class, meaning) = (number, meaning.wrapping_add(item.context));
            // A member that hides a type changes what that name means in a derived class.
            let hides_type = |name: &declarations::Name| {
                self.names.sorts_of(window.tokens[name.last].hash).intersects(Sorts::TYPE)
            };
            members.add(text, item.form.is_some() && !member.names.iter().any(hides_type));
        }
        let end = self.used_item(view, declaration, class.body.end..declaration.tokens.end);
        members.add(end, false);
        members.meaning = members.meaning.wrapping_add(meaning);
        members.types.truncate(outer_types);
    }

    /// All outside an item, but for its names, on which a complaint about it could depend.
    fn surroundings(&self, preprocessor: &Preprocessor) -> Hash {
        hash::combine([self.names.scope(), self.scope().linkage, self.pragma_state(preprocessor)])
    }

    fn pragma_state(&self, preprocessor: &Preprocessor) -> Hash {
        self.last_pragma(preprocessor).map_or(0, |pragma| pragma.state)
    }

    fn last_pragma<'p>(&self, preprocessor: &Preprocessor<'p>) -> Option<Pragma<'p>> {
        self.pragmas_seen.checked_sub(1).map(|last| preprocessor.trace.pragmas[last as usize])
    }

    /// Adds a declaration as one item, and gives the hash of its tokens.
    fn whole(&mut self, view: View<'_, 'a>, declaration: &Declaration, member_types: Option<&[u64]>) -> Hash {
        let (View { preprocessor, window }, range) = (view, declaration.tokens.clone());
        let (tokens, mut code) = (&window.tokens[range.clone()], Code::default());
        let steps = self.without_leading_pragmas(preprocessor, tokens);
        let is_plain = !self.is_lost
            && !self.scope().is_unnamed
            && !tokens.iter().any(|token| token.in_system_header)
            && !steps.iter().any(|step| matches!(step, Step::Pragma(_)));
        let candidate = Candidate { dialect: self.dialect, names: &self.names, window, declaration };
        let form = match self.dialect.is_cxx {
            _ if !is_plain => None,
            true => candidate.in_cxx(member_types, self.scope().linkage != 0),
            false => candidate.in_c(&mut code),
        };
        let Some(form) = form.filter(|_| !(code.names_in_constant && self.sensitivity.has_debug_info)) else {
            return self.used_item(view, declaration, range);
        };
        let text = self.add_item(preprocessor, tokens, steps, true);
        let meaning = self.meaning_of_inert(window, declaration, form);
        let surroundings = self.surroundings(preprocessor);
        let is_new_or_not_tag = |name: &&declarations::Name| {
            name.extent != Extent::Mention
                || !self.names.sorts_of(window.tokens[name.last].hash).contains(Sorts::TAG)
        };
        let declared: Vec<_> = declaration.names.iter().filter(is_new_or_not_tag).collect();
        let symbols = declared
            .iter()
            .filter(|name| form != Inert::Member && matches!(name.sort, Sort::Function | Sort::Variable));
        self.usage.add_inert(InertItem {
            item: self.outline.items.len() - 1,
            declares: declared.iter().map(|name| window.tokens[name.last].hash).collect(),
            mentions: mentions(window, range, self.dialect, declaration.body.is_none())
                .map(|token| token.hash)
                .collect(),
            calls: code.calls,
            symbols: symbols.map(|name| window.tokens[name.last].text).collect(),
        });
        let item = self.outline.items.last_mut().expect("it has just been added");
        let context = hash::combine([text, meaning, surroundings, item.in_main_file.into()]);
        let has_qualifier = tokens.iter().any(|token| is_qualifier(token, self.dialect));
        *item = Item {
            form: Some(form),
            has_qualifier,
            is_used: false,
            label: label(window, declaration),
            context,
            ..*item
        };
        text
    }

    /// A prototype needs to know only which types it names, unless it could need one to be complete.
    fn meaning_of_inert(&self, window: &Window, declaration: &Declaration, form: Inert) -> Hash {
        let (tokens, mut sum): (_, Hash) = (&window.tokens, 0);
        let has_array = tokens[declaration.tokens.clone()].iter().any(|token| token.text == b"[");
        self.names.look_up(window, declaration.tokens.clone(), |used| {
            let is_by_value =
                is_by_value(tokens, used.index) && (self.dialect.is_cxx || form != Inert::Prototype);
            sum = sum.wrapping_add(match window.roles[used.index] {
                Role::Declared if form == Inert::Member => 0,
                Role::Declared if self.dialect.is_cxx => {
                    self.names.meaning_anywhere(tokens[used.index].hash).wrapping_add(used.meaning.full)
                }
                Role::Type | Role::Tag if !has_array && !is_by_value && declaration.body.is_none() => {
                    used.meaning.identity
                }
                _ => used.meaning.full,
            });
        });
        // A function's parameters can shadow what is declared outside it.
        let parameters = declaration
            .tokens
            .clone()
            .filter(|&index| declaration.body.is_some() && window.roles[index] == Role::Local);
        parameters.fold(sum, |sum, index| sum.wrapping_add(self.names.meaning_anywhere(tokens[index].hash)))
    }

    /// Pragmas before an item are one of their own.
    fn without_leading_pragmas<'p>(
        &mut self,
        preprocessor: &'p Preprocessor<'a>,
        tokens: &[Output<'a>],
    ) -> &'p [Step<'a>] {
        let steps = preprocessor.trace.of(tokens);
        let (pragmas, rest) =
            steps.split_at(steps.iter().take_while(|step| matches!(step, Step::Pragma(_))).count());
        if matches!(pragmas.last(), Some(&Step::Pragma(last)) if last >= self.pragmas_seen) {
            self.add_item(preprocessor, &[], pragmas, false);
        }
        rest
    }

    /// Adds a part of a declaration as an item that is always used, and gives the hash of its tokens.
    fn used_item(
        &mut self,
        View { preprocessor, window }: View<'_, 'a>,
        declaration: &Declaration,
        range: Range<usize>,
    ) -> Hash {
        let tokens = &window.tokens[range.clone()];
        let steps = self.without_leading_pragmas(preprocessor, tokens);
        let text = self.add_item(preprocessor, tokens, steps, false);
        // In C++, what looks like a parameter may be an expression that initialises a variable.
        let has_own_locals = !self.dialect.is_cxx && declaration.body.is_none();
        self.usage.add_used(
            &preprocessor.findings,
            tokens,
            mentions(window, range, self.dialect, has_own_locals),
            self.dialect,
        );
        if let Some(item) = self.outline.items.last_mut() {
            item.label = label(window, declaration);
        }
        text
    }

    /// Gives the hash of its tokens.
    fn add_item(
        &mut self,
        preprocessor: &Preprocessor<'a>,
        tokens: &[Output<'a>],
        steps: &[Step],
        is_inert: bool,
    ) -> Hash {
        let (findings, dialect, pragmas) =
            (&preprocessor.findings, self.dialect, self.pragma_state(preprocessor));
        let (mut reads_line, mut stringifies) = (false, false);
        for step in steps {
            match *step {
                Step::Line => reads_line = true,
                Step::Stringify => stringifies = true,
                Step::Pragma(index) if index >= self.pragmas_seen => {
                    let pragma = preprocessor.trace.pragmas[index as usize];
                    (self.pragmas_seen, self.is_lost) = (index + 1, self.is_lost || pragma.follows_unknown);
                    self.usage.add_words(pragma.text);
                    if pragma.text.starts_with(b"weak") || pragma.text.starts_with(b"redefine_extname") {
                        words(pragma.text)
                            .for_each(|word| self.names.add_unparsed(word, hash::of(pragma.text)));
                    }
                }
                _ => {}
            }
        }
        self.steps_hashed += steps.len();
        let is_system = !tokens.is_empty() && tokens.iter().all(|token| token.in_system_header);
        let text = self.tracer.tokens(tokens, steps, &preprocessor.trace, findings);
        let place = self.tracer.place(steps, findings, self.sensitivity.checksums_files);
        let shows_lines = self.sensitivity.sees_shared_lines && tokens.iter().any(|token| token.text == b"{");
        let needs_layout = !is_system || stringifies || shows_lines || !dialect.is_known;
        let layout = if needs_layout { self.tracer.layout(steps, findings, !dialect.is_known) } else { 0 };
        // Compilers have rules of their own for the line of a long call, and for spaces in a string.
        let keeps_layout = shows_lines
            || stringifies
            || !dialect.is_known
            || dialect.is_cxx && !is_system && !is_inert && may_be_template(tokens);
        let in_main_file = tokens.iter().any(Output::in_main_file);
        if !tokens.is_empty() {
            self.usage.last_declaration = Some(self.outline.items.len());
        }
        self.outline.items.push(Item {
            is_used: true,
            file: tokens.first().map_or(findings.inclusions[0].path, |first| {
                findings.inclusions[first.inclusion as usize].path
            }),
            in_main_file,
            may_have_unnamed_type: dialect.is_clang && positions::may_have_unnamed_type(tokens, dialect),
            tokens: match (reads_line, keeps_layout) {
                (false, false) => text,
                _ => hash::combine([
                    text,
                    if reads_line { place } else { 0 },
                    if keeps_layout { layout } else { 0 },
                ]),
            },
            place,
            layout_context: if is_system {
                0
            } else {
                hash::combine([text, layout, pragmas, in_main_file.into()])
            },
            ..Item::default()
        });
        text
    }
}

impl Members {
    fn add(&mut self, text: Hash, is_inert: bool) {
        self.all.hash(text);
        if !is_inert {
            self.shape.hash(text);
        }
    }
}

fn label<'a>(window: &Window<'a>, declaration: &Declaration) -> &'a [u8] {
    let names = || declaration.names.iter().filter(|name| name.extent != Extent::Mention);
    let name = names().find(|name| name.sort != Sort::Enumerator).or(names().next());
    name.map_or(b"", |name| window.tokens[name.last].text)
}
