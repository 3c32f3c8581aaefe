//! What was read to make each token, and the hashes of it by which two versions of a unit are compared.

use super::{Findings, Output, Pragma};
use crate::hash::{self, Hash, Hasher};
use crate::source::lexed::Line;

#[derive(Clone, Copy)]
pub enum Step<'a> {
    /// A lexeme was taken from a file.
    Read {
        inclusion: u32,
        index: u32,
    },
    Expand {
        definition: &'a Line,
        is_system: bool,
    },
    /// An index into [`Trace::pragmas`].
    Pragma(u32),
    /// `__LINE__` became a number.
    Line,
    Stringify,
}

/// The steps are numbered from the start of the unit, and only the latest are kept.
#[derive(Default)]
pub struct Trace<'a> {
    steps: Vec<Step<'a>>,
    forgotten: u32,
    pub pragmas: Vec<Pragma<'a>>,
}

impl<'a> Trace<'a> {
    #[inline(always)]
    pub(super) fn push(&mut self, step: Step<'a>) {
        self.steps.push(step);
    }

    #[inline(always)]
    pub(super) fn end(&self) -> u32 {
        self.forgotten + self.steps.len() as u32
    }

    #[inline]
    pub(super) fn forget_before(&mut self, first: u32) {
        self.steps.drain(..(first - self.forgotten) as usize);
        self.forgotten = first;
    }

    pub(super) fn steps(&self) -> &[Step<'a>] {
        &self.steps
    }

    pub fn between(&self, [start, end]: [u32; 2]) -> &[Step<'a>] {
        &self.steps[(start - self.forgotten) as usize..(end - self.forgotten) as usize]
    }

    /// The steps that led to a run of tokens.
    pub fn of(&self, tokens: &[Output]) -> &[Step<'a>] {
        match (tokens.first(), tokens.last()) {
            (Some(first), Some(last)) => self.between([first.steps[0], last.steps[1]]),
            _ => &[],
        }
    }
}

/// Hashes a run of tokens in each of the three ways in which it can change.
#[derive(Default)]
pub struct Tracer {
    hasher: Hasher,
}

impl Tracer {
    /// The tokens, and how they were written: compilers spare what comes from a macro some warnings.
    pub fn tokens(&mut self, tokens: &[Output], steps: &[Step], trace: &Trace, findings: &Findings) -> Hash {
        for token in tokens {
            self.hasher.bytes(token.text);
            if token.in_system_header | token.is_suffix {
                self.hasher
                    .number(u32::MAX - u32::from(token.is_suffix) - 2 * u32::from(token.in_system_header));
            }
        }
        let is_as_written =
            steps.len() == tokens.len() && steps.iter().all(|step| matches!(step, Step::Read { .. }));
        self.hasher.number(u32::MAX);
        for (number, step) in (0u32..).zip(steps) {
            match *step {
                Step::Read { inclusion, index } => {
                    let lexed = &findings.inclusions[inclusion as usize].source.lexed;
                    let lexeme = &lexed.lexemes[index as usize];
                    if !is_as_written {
                        self.hasher.bytes(lexed.text(lexeme));
                    }
                    if let Some(remark) = lexed.remark(lexeme) {
                        self.hasher.number(number).hash(remark);
                    }
                }
                Step::Expand { definition, is_system } => {
                    _ = self.hasher.hash(definition.hash).number(is_system)
                }
                Step::Pragma(index) => _ = self.hasher.bytes(trace.pragmas[index as usize].text),
                Step::Line | Step::Stringify => {}
            }
        }
        self.hasher.finish()
    }

    /// Indentation and spacing, with those of the directives and the skipped text in between.
    /// `with_comments` adds all the text between the tokens.
    pub fn layout(&mut self, steps: &[Step], findings: &Findings, with_comments: bool) -> Hash {
        let mut previous = None;
        for step in steps {
            match *step {
                Step::Read { inclusion, index } => {
                    let lexed = &findings.inclusions[inclusion as usize].source.lexed;
                    let last = previous.filter(|&(file, _)| file == inclusion).map(|(_, last)| last);
                    for index in last.map_or(index, |last| last + 1) as usize..=index as usize {
                        lexed.lexemes[index].add_layout(&mut self.hasher);
                        if with_comments && last.is_some() {
                            self.hasher
                                .bytes(lexed.text_between(&lexed.lexemes[index - 1], &lexed.lexemes[index]));
                        }
                    }
                    self.hasher.number(last.is_some());
                    previous = Some((inclusion, index));
                }
                Step::Expand { definition, .. } => {
                    self.hasher
                        .hash(definition.definition.as_ref().map_or(0, |definition| definition.layout));
                }
                _ => {}
            }
        }
        self.hasher.finish()
    }

    /// Files, lines and columns. `with_checksums` lets a position stand for all the bytes of its file.
    pub fn place(&mut self, steps: &[Step], findings: &Findings, with_checksums: bool) -> Hash {
        let mut previous = None;
        for step in steps {
            let Step::Read { inclusion, index } = *step else { continue };
            let file = &findings.inclusions[inclusion as usize];
            if previous.replace(inclusion) != Some(inclusion) {
                self.hasher.number(0u32).bytes(file.path).number(file.source.lexed.has_byte_order_mark);
                self.hasher.hash(if with_checksums { hash::of(&file.source.digest.0) } else { 0 });
            }
            let lexeme = &file.source.lexed.lexemes[index as usize];
            self.hasher.number(lexeme.line).number(lexeme.column);
        }
        self.hasher.finish()
    }
}
