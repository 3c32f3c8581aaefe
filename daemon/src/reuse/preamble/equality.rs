//! Shows that a unit reads the same with its prefix precompiled as without. It is done for every compile
//! that uses a preamble, so nothing is proved on one unit and trusted for another.

use std::sync::Arc;

use bstr::{BString, ByteSlice};
use rustc_hash::FxHashSet;

use super::prefix::Prefix;
use super::private_fields::PrivateFields;
use crate::hash::{self, Hash};
use crate::reuse::positions::{self, Seen};
use crate::services::Preprocessing;
use crate::source::declarations::{self, Form, Keyword, Scopes, Sort};
use crate::source::preprocess::{
    Doubt, Files, Identity, Leading, Options, Output, Preprocessor, Result, Source, Storage, Tracer, Unit,
    is_kept_by_precompiling,
};
use crate::source::search::SearchPath;

/// What the compile flags make matter.
#[derive(Clone, Copy)]
pub struct Concerns {
    /// Debug information has to name each file as a plain compile does.
    pub file_names: bool,
    pub unused_fields: bool,
}

/// The hashes of all that a run has given the compiler.
#[derive(Clone, Copy, Default, PartialEq)]
struct Stream {
    tokens: Hash,
    places: Hash,
}

/// A unit as a plain compile reads it.
pub struct Plain<'a> {
    pub preprocessor: Preprocessor<'a>,
    unit: Unit<'a>,
    concerns: Concerns,
    stream: Stream,
    /// Why it was not read to its end.
    doubt: Option<Doubt>,
    positions_seen: Seen,
    /// The inclusions that may have a lambda or an unnamed class.
    with_unnamed_types: Vec<u32>,
    /// The files that have something that a precompiled header would forget.
    pub suspects: FxHashSet<Identity>,
}

/// What precompiling a prefix comes to.
#[derive(Clone, PartialEq)]
pub struct Precompiling {
    /// Of its tokens, their places, and the macros that it leaves.
    pub hash: Hash,
    pub tokens: usize,
    /// The pragmas that must be said again after it.
    pub silencing: Vec<u8>,
}

impl Stream {
    fn add(&mut self, tracer: &mut Tracer, preprocessor: &Preprocessor, tokens: &[Output]) {
        let (steps, findings) = (preprocessor.trace.of(tokens), &preprocessor.findings);
        self.tokens =
            hash::combine([self.tokens, tracer.tokens(tokens, steps, &preprocessor.trace, findings)]);
        self.places = hash::combine([self.places, tracer.place(steps, findings, false)]);
    }

    fn read_on(&mut self, preprocessor: &mut Preprocessor) -> Result<()> {
        let mut tracer = Tracer::default();
        declarations::read(preprocessor, |preprocessor, window, declaration| {
            self.add(&mut tracer, preprocessor, &window.tokens[declaration.tokens.clone()]);
        })
    }
}

/// The directive with which the prefix ends, in a run that has met it.
fn end_of<'p, 'a>(prefix: &Prefix, preprocessor: &'p Preprocessor<'a>) -> Option<&'p Leading<'a>> {
    let (findings, last) = (&preprocessor.findings, prefix.heads.last()?);
    let is_end = |leading: &&Leading| {
        leading.segment + 1 == last.directives
            && (prefix.heads.len() == 1 && findings.inclusions[leading.inclusion as usize].from.is_none()
                || findings.inclusions[leading.inclusion as usize].path == last.path)
    };
    findings.leading.iter().find(is_end)
}

impl<'a> Plain<'a> {
    pub fn read(
        unit: Unit<'a>,
        storage: &'a Storage,
        concerns: Concerns,
        questions: &mut Vec<BString>,
    ) -> Result<Self> {
        let (mut preprocessor, dialect) = (Preprocessor::new(unit.clone(), storage)?, unit.dialect);
        let (mut stream, mut tracer, mut scopes, mut fields) =
            <(Stream, Tracer, Scopes, PrivateFields)>::default();
        let (mut positions_seen, mut with_unnamed_types) =
            (if dialect.is_known { Seen::None } else { Seen::All }, Vec::new());
        let (mut concepts, mut with_concepts) = (FxHashSet::default(), Vec::new());
        preprocessor.record_leading();
        let result = declarations::read(&mut preprocessor, |preprocessor, window, declaration| {
            let tokens = &window.tokens[declaration.tokens.clone()];
            stream.add(&mut tracer, preprocessor, tokens);
            positions_seen = tokens
                .iter()
                .map(|token| positions::seen_by(token.text, dialect))
                .fold(positions_seen, Seen::max);
            if dialect.is_clang && positions::may_have_unnamed_type(tokens, dialect) {
                with_unnamed_types.push(tokens[0].inclusion);
            }
            // A precompiled header forgets which types have met a concept, and would check them anew.
            let declared = declaration.names.iter().filter(|name| name.sort == Sort::Concept);
            concepts.extend(declared.map(|name| window.tokens[name.last].hash));
            let is_constraint = |token: &&Output| {
                !token.in_system_header
                    && (concepts.contains(&token.hash)
                        || dialect.keywords.of(token) == Some(Keyword::Requires))
            };
            with_concepts.extend(tokens.iter().find(is_constraint).map(|token| token.inclusion));
            if concerns.unused_fields {
                scopes.follow(window, &preprocessor.findings, declaration, &mut |entity| {
                    fields.note(entity, dialect)
                });
                if declaration.form == Form::Unknown {
                    fields.note_unparsed(tokens);
                }
            }
        });
        questions.append(&mut preprocessor.findings.questions);
        // GCC reads the rest alike from an equal state, so it need not be understood, as long as nothing is
        // assumed of it.
        let doubt = result.err();
        match &doubt {
            Some(doubt) if dialect.is_clang || preprocessor.findings.leading.is_empty() => {
                return Err(doubt.clone());
            }
            Some(_) => positions_seen = Seen::All,
            None => {}
        }
        let suspects = fields
            .suspects()
            .chain(with_concepts)
            .map(|inclusion| preprocessor.findings.inclusions[inclusion as usize].source.identity)
            .collect();
        Ok(Self { preprocessor, unit, concerns, stream, doubt, positions_seen, with_unnamed_types, suspects })
    }

    /// Reads the prefix as a header of its own and then the unit, as the compiler will, and compares.
    pub fn compare(
        &self,
        prefix: &Prefix,
        preprocessing: &Preprocessing,
        questions: &mut Vec<BString>,
    ) -> Result<Precompiling> {
        let (own, is_clang) = (self.unit.options, self.unit.dialect.is_clang);
        let search = SearchPath::new(own.search.with_quoted(&prefix.folders), is_clang, |folder| {
            preprocessing.real_path(folder)
        });
        let options = Options {
            search: Arc::new(search),
            command_line: own.command_line.clone(),
            file_maps: own.file_maps.clone(),
            ..*own
        };
        let header = Unit {
            options: &options,
            path: b"/preamble/preamble.h",
            source: Source::of_text(&prefix.text),
            ..self.unit
        };
        let storage = Storage::default();
        let mut preprocessor = Preprocessor::new(header, &storage)?;
        let result = self.read_both(prefix, &mut preprocessor);
        questions.append(&mut preprocessor.findings.questions);
        result
    }

    fn read_both<'b>(&'b self, prefix: &Prefix, preprocessor: &mut Preprocessor<'b>) -> Result<Precompiling> {
        let mut stream = Stream::default();
        stream.read_on(preprocessor)?;
        let precompiling = Precompiling {
            hash: hash::combine([stream.tokens, stream.places, preprocessor.state()]),
            tokens: preprocessor.token_count(),
            silencing: preprocessor.pragmas.silencing.clone(),
        };
        let precompiled = preprocessor.findings.inclusions.len();
        if let Some(file) =
            preprocessor.findings.inclusions.iter().find(|file| self.suspects.contains(&file.source.identity))
        {
            return Err(format!(
                "a precompiled header would forget a concept or an unused private field of {}",
                file.path.as_bstr()
            ));
        }
        preprocessor.go_on_with(self.unit.clone())?;
        preprocessor.record_leading();
        let doubt = stream.read_on(preprocessor).err();
        if doubt != self.doubt {
            return Err(doubt.or(self.doubt.clone()).unwrap_or_default());
        }

        let ends = end_of(prefix, &self.preprocessor).zip(end_of(prefix, preprocessor));
        let meets = ends.is_some_and(|(plain, after)| {
            plain.can_be_saved && plain.state == after.state && plain.tokens == precompiling.tokens
        });
        if !meets || stream.tokens != self.stream.tokens {
            return Err("a leading include has no guard, or reads otherwise from a preamble".into());
        }
        let sees_names = self.concerns.file_names || self.positions_seen != Seen::None;
        let inclusions = &preprocessor.findings.inclusions[1..precompiled];
        if sees_names && stream.places != self.stream.places
            || self.is_renamed(inclusions.iter().map(|file| (file.path, file.source)))
        {
            return Err("a preamble would change the name of a header, and names reach the object".into());
        }
        Ok(precompiling)
    }

    /// Whether Clang would give one of these precompiled files another name, where the code can see it.
    fn is_renamed<'f>(&self, precompiled: impl Iterator<Item = (&'f [u8], &'f Source)>) -> bool {
        let inclusions = &self.preprocessor.findings.inclusions;
        let has_unnamed_type = |file| {
            self.with_unnamed_types.iter().any(|&index| inclusions[index as usize].source.identity == file)
        };
        let mut renamed = precompiled.filter(|(path, source)| {
            self.unit.dialect.is_clang && source.identity != Source::NO_FILE && !is_kept_by_precompiling(path)
        });
        match self.positions_seen {
            Seen::None => false,
            Seen::OfUnnamedTypes => renamed.any(|(_, source)| has_unnamed_type(source.identity)),
            Seen::All => renamed.next().is_some(),
        }
    }
}
