//! What the text of one unit shows of the One Definition Rule and of headers that are read twice.

use bstr::{BString, ByteSlice};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::cc::language::is_header;
use crate::hash::{self, Hash, Hasher};
use crate::source::declarations::{self, Entity, Form, Role, Scopes, Sort, Specifiers};
use crate::source::lexed::{Directive, Lexed, Segment};
use crate::source::preprocess::{Findings, Preprocessor, Result, Source};

/// A class or an inline function that every unit of a program must define with the same tokens.
pub struct Definition {
    pub name: String,
    pub is_class: bool,
    pub overload: Hash,
    pub tokens: Hash,
    pub place: String,
}

pub struct Repeat {
    pub header: BString,
    /// Of the two directives.
    pub places: [String; 2],
}

pub struct Survey {
    pub definitions: Vec<Definition>,
    pub repeats: Vec<Repeat>,
}

/// Visibility differs between a library and its users by design, and a file's name by how it was reached.
fn tokens(entity: &Entity) -> Hash {
    let (window, mut hasher) = (entity.window, Hasher::default());
    let is_attribute = |index: usize| matches!(window.roles[index], Role::Attribute | Role::AttributeName);
    let indices: Vec<usize> = entity.declaration.tokens.clone().collect();
    for run in indices.chunk_by(|&one, &next| {
        is_attribute(one) && is_attribute(next) && !window.tokens[next].text.starts_with(b"__attribute")
    }) {
        let is_visibility =
            run.len() > 1 && run.iter().any(|&index| window.tokens[index].text.contains_str("visibility"));
        for token in run
            .iter()
            .map(|&index| &window.tokens[index])
            .filter(|token| !is_visibility && !token.is_file_name)
        {
            hasher.bytes(token.text);
        }
    }
    hasher.finish()
}

/// `internal` are the classes so far that are in unnamed namespaces.
fn definition(entity: &Entity, internal: &FxHashSet<u64>) -> Option<Definition> {
    let (declaration, name) = (entity.declaration, entity.tokens(&entity.name.tokens));
    // Which types a specialisation is for takes more than tokens to tell.
    let is_specialised = entity.has(Specifiers::SPECIALISATION)
        || entity.tokens(&entity.name.tokens).iter().any(|token| token.text == b"<")
            && name[0].text != b"operator";
    let is_shared = entity.sort == Sort::Class
        || entity.has(Specifiers::INLINE | Specifiers::CONSTEXPR | Specifiers::TEMPLATE);
    let is_internal = entity.is_in_unnamed_namespace
        || entity.has(Specifiers::STATIC)
        || entity
            .tokens(&(declaration.tokens.start..entity.name.end))
            .iter()
            .any(|token| internal.contains(&token.hash));
    (entity.has_body() && is_shared && !is_internal && !entity.is_in_class && !is_specialised).then(|| {
        Definition {
            name: entity.path.join("::"),
            is_class: entity.sort == Sort::Class,
            overload: entity.overload(),
            tokens: tokens(entity),
            place: entity.place(),
        }
    })
}

/// Whether reading the file twice looks like a slip. One that undefines a macro is made to be read again.
fn is_for_reading_once(path: &[u8], lexed: &Lexed, gives_tokens: bool) -> bool {
    let directives = || {
        lexed
            .segments
            .iter()
            .filter_map(|segment| if let Segment::Line(line) = segment { Some(line.directive) } else { None })
    };
    let defines = directives()
        .take_while(|&directive| directive != Directive::If)
        .any(|directive| directive == Directive::Define);
    is_header(path)
        && (gives_tokens || defines)
        && directives().all(|directive| directive != Directive::Undef)
}

/// `given` has a hash of the tokens that each inclusion gave, and of the scope in which it did.
fn repeats(findings: &Findings, given: &FxHashMap<u32, Hash>) -> Vec<Repeat> {
    let (inclusions, mut firsts, mut repeats) = (&findings.inclusions, FxHashMap::default(), Vec::new());
    for (index, inclusion) in (0u32..).zip(inclusions).filter(|(_, inclusion)| !inclusion.is_system) {
        let first = *firsts.entry(inclusion.source.identity).or_insert(index);
        // A list that is expanded in two ways, or in two scopes, is meant to be read twice.
        let is_repeat = first != index
            && inclusion.source.identity != Source::NO_FILE
            && given.get(&first) == given.get(&index);
        if is_repeat
            && is_for_reading_once(inclusion.path, &inclusion.source.lexed, given.contains_key(&index))
        {
            let places = [&inclusions[first as usize], inclusion].map(|inclusion| {
                let (includer, line) = inclusion.from.map_or((0, 1), |from| (from.inclusion, from.line));
                format!("{}:{line}", inclusions[includer as usize].path.as_bstr())
            });
            repeats.push(Repeat { header: inclusion.path.into(), places });
        }
    }
    repeats
}

pub fn survey(preprocessor: &mut Preprocessor, is_cxx: bool) -> Result<Survey> {
    let (mut definitions, mut internal, mut scopes) = (Vec::new(), FxHashSet::default(), Scopes::default());
    let (mut given, mut namespaces) = (FxHashMap::<u32, Hash>::default(), vec![0]);
    declarations::read(preprocessor, |preprocessor, window, declaration| {
        let (tokens, namespace) =
            (&window.tokens[declaration.tokens.clone()], namespaces[namespaces.len() - 1]);
        for (index, token) in tokens.iter().enumerate().filter(|(_, token)| !token.in_system_header) {
            // Each place inside a declaration is a scope of its own.
            let scope = if index == 0 { namespace } else { token.steps[0].into() };
            let so_far = given.entry(token.inclusion).or_insert(scope);
            *so_far = hash::combine([*so_far, hash::of(token.text)]);
        }
        match declaration.form {
            Form::Namespace => namespaces.push(
                tokens.iter().fold(namespace, |outer, token| hash::combine([outer, token.hash.into()])),
            ),
            Form::Linkage => namespaces.push(namespace),
            Form::Close if namespaces.len() > 1 => drop(namespaces.pop()),
            _ => {}
        }
        scopes.follow(window, &preprocessor.findings, declaration, &mut |entity| {
            if entity.is_in_unnamed_namespace && entity.sort == Sort::Class {
                internal.insert(window.tokens[entity.name.last].hash);
            }
            definitions.extend(definition(entity, &internal).filter(|_| is_cxx));
        });
    })?;
    Ok(Survey { definitions, repeats: repeats(&preprocessor.findings, &given) })
}
