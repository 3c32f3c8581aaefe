//! A preprocessor that reads a unit from files that are lexed once for all units. It never feeds a
//! compiler: it says what a compiler would see, and gives up on whatever it is not sure of.

mod condition;
mod directive;
mod expand;
mod include;
mod pragma;
#[cfg(test)]
pub mod testing;
mod trace;

use std::sync::Arc;

use bstr::{BString, ByteSlice};
use hashbrown::HashTable;
use include::Header;
pub use include::{Files, Identity, Includes, Source, is_kept_by_precompiling};
pub use pragma::{Pragma, Pragmas};
use rustc_hash::FxHashMap;
pub use trace::{Step, Trace, Tracer};
use typed_arena::Arena;

use super::dialect::Dialect;
use super::lexed::{Definition, Lexed, Lexeme, Line, Marks, Segment, is_stray};
use super::lexer::Kind;
use super::search::SearchPath;
use crate::hash::{self, Hash, Hasher};

/// Why the preprocessor cannot speak for the compiler.
pub type Doubt = String;
pub type Result<T> = std::result::Result<T, Doubt>;

/// Past this many tokens read or made, a unit is simply compiled.
const MOST_TOKENS: usize = 20_000_000;
/// The same, for those of one macro call or one declaration, which are in memory together.
pub const LONGEST_RUN: usize = 300_000;

/// What a command says that shapes its preprocessing.
pub struct Options {
    pub search: Arc<SearchPath>,
    /// `-D`, `-U` and `-include`, as directives.
    pub command_line: Arc<Source>,
    /// The old and new prefixes for `__FILE__`.
    pub file_maps: Vec<(BString, BString)>,
    /// GCC names a system header by its real path where that is shorter.
    pub shortens_system_headers: bool,
}

#[derive(Clone)]
pub struct Unit<'a> {
    pub dialect: &'a Dialect,
    pub options: &'a Options,
    pub files: &'a dyn Files,
    pub path: &'a [u8],
    pub source: Arc<Source>,
}

/// Keeps alive what tokens point into.
#[derive(Default)]
pub struct Storage {
    sources: Arena<Arc<Source>>,
    text: Arena<u8>,
}

#[derive(Clone, Copy)]
struct Token<'a> {
    text: &'a [u8],
    hash: u64,
    /// What `__LINE__` would be in its place, before any `#line`.
    line: u32,
    kind: Kind,
    marks: Marks,
    /// It named a macro that was being expanded, and never expands.
    is_painted: bool,
    is_file_name: bool,
}

/// A token as the compiler proper gets it.
#[derive(Clone, Copy)]
pub struct Output<'a> {
    pub text: &'a [u8],
    /// Of a name's text.
    pub hash: u64,
    pub kind: Kind,
    pub in_system_header: bool,
    /// It is a part of the literal before it.
    pub is_suffix: bool,
    /// It comes from `__FILE__`.
    pub is_file_name: bool,
    /// An index into [`Findings::inclusions`].
    pub inclusion: u32,
    pub line: u32,
    /// The numbers of the first step that led to it, and of the one after the last.
    pub steps: [u32; 2],
}

#[derive(Clone, Copy)]
pub struct Macro<'a> {
    name: &'a [u8],
    hash: u64,
    lexed: &'a Lexed,
    line: &'a Line,
    definition: &'a Definition,
    is_system: bool,
}

struct Frame<'a> {
    /// An index into [`Findings::inclusions`].
    inclusion: u32,
    lexed: &'a Lexed,
    segment: usize,
    /// What is left of the current run of text.
    lexemes: std::ops::Range<usize>,
    is_system: bool,
    /// Where `#include_next` goes on.
    next_folder: Option<usize>,
    /// What `#line` has made of the file's name and of its line numbers.
    presumed: (Option<&'a [u8]>, u32),
    /// All that decides whether the compiler complains of the file's directives.
    context: Hasher,
    /// It and the files that include it have had nothing but includes, macros and conditions.
    is_leading: bool,
    /// The leading `#include` that is being read.
    include: Option<LeadingInclude<'a>>,
}

pub struct Inclusion<'a> {
    pub path: &'a [u8],
    pub source: &'a Source,
    pub is_system: bool,
    /// None for the unit's source, and for what is in no file.
    pub from: Option<Origin>,
}

/// Where an `#include` is.
#[derive(Clone, Copy)]
pub struct Origin {
    pub inclusion: u32,
    pub segment: usize,
    pub line: u32,
}

#[derive(Clone, Copy)]
pub struct LeadingInclude<'a> {
    /// In its quotes or angle brackets.
    pub name: &'a [u8],
    pub is_beside: bool,
}

/// A directive that came before any text of the files that were open, and the state after it.
pub struct Leading<'a> {
    pub inclusion: u32,
    pub segment: usize,
    pub include: Option<LeadingInclude<'a>>,
    pub state: Hash,
    /// A precompiled header would keep all of it.
    pub can_be_saved: bool,
    pub tokens: usize,
    pub inclusions: usize,
}

struct Context<'a> {
    tokens: Vec<Token<'a>>,
    next: usize,
    /// The macro that is being expanded; None for a list at whose end reading stops.
    name: Option<(u64, &'a [u8])>,
    /// Its expansion ends in a space.
    leaves_space: bool,
}

/// What a run has found, besides tokens.
#[derive(Default)]
pub struct Findings<'a> {
    /// Each time that a file was entered.
    pub inclusions: Vec<Inclusion<'a>>,
    /// For each of those, its directives with all that decides whether the compiler complains of them.
    pub contexts: Vec<Hash>,
    /// The name and definition of each macro that was expanded.
    pub expanded: FxHashMap<u64, (&'a [u8], Hash)>,
    /// What must be asked of the compiler before the run can be trusted.
    pub questions: Vec<BString>,
    /// A file's path has become a string.
    pub names_a_file: bool,
    pub has_line_directive: bool,
    /// Only after [`Preprocessor::record_leading`].
    pub leading: Vec<Leading<'a>>,
}

pub struct Preprocessor<'a> {
    unit: Unit<'a>,
    storage: &'a Storage,
    macros: HashTable<Macro<'a>>,
    /// The sum of their hashes.
    macro_state: Hash,
    pushed_macros: Vec<(&'a [u8], Option<Macro<'a>>)>,
    frames: Vec<Frame<'a>>,
    contexts: Vec<Context<'a>>,
    /// Empty lists, kept since most expansions are short and allocating would take most of their time.
    spare: Vec<Vec<Token<'a>>>,
    /// The line of the last token that was read from a file.
    line: u32,
    /// The line of the outermost macro, if that is object-like.
    object_line: Option<u32>,
    /// A macro has expanded to nothing after a space.
    has_pending_space: bool,
    in_directive: bool,
    /// The first step that no finished macro call or token has used.
    first_step: u32,
    counter: u64,
    budget: usize,
    token_count: usize,
    pub trace: Trace<'a>,
    pub includes: Includes,
    pub pragmas: Pragmas,
    pub findings: Findings<'a>,
}

impl<'a> Token<'a> {
    fn of(lexed: &'a Lexed, lexeme: &Lexeme) -> Self {
        let Lexeme { hash, line, kind, marks, .. } = *lexeme;
        Self { text: lexed.text(lexeme), hash, line, kind, marks, is_painted: false, is_file_name: false }
    }

    fn follows_space(&self) -> bool {
        self.marks.contains(Marks::FOLLOWS_SPACE)
    }

    fn with_space(mut self, follows_space: bool) -> Self {
        self.marks.set(Marks::FOLLOWS_SPACE, follows_space);
        self
    }
}

impl Output<'_> {
    /// Whether it is in the unit's own source.
    pub fn in_main_file(&self) -> bool {
        self.inclusion == 0
    }
}

impl<'a> Preprocessor<'a> {
    pub fn new(unit: Unit<'a>, storage: &'a Storage) -> Result<Self> {
        let (command_line, predefined) = (unit.options.command_line.clone(), unit.dialect.predefined.clone());
        let mut this = Self {
            includes: Includes::default(),
            unit,
            storage,
            macros: HashTable::with_capacity(4096),
            macro_state: 0,
            pushed_macros: Vec::new(),
            frames: Vec::new(),
            contexts: Vec::new(),
            spare: Vec::new(),
            line: 0,
            object_line: None,
            has_pending_space: false,
            in_directive: false,
            first_step: 0,
            counter: 0,
            budget: MOST_TOKENS,
            token_count: 0,
            trace: Trace::default(),
            pragmas: Pragmas::default(),
            findings: Findings::default(),
        };
        this.enter_main_file()?;
        this.enter(Header::alone(b"<command line>", command_line, false), None)?;
        this.enter(Header::alone(b"<built-in>", predefined, true), None)?;
        Ok(this)
    }

    /// Call before the first token is read.
    pub fn record_leading(&mut self) {
        self.frames[0].is_leading = true;
    }

    /// Reads another main file in the state that the first has left, as after a precompiled header.
    pub fn go_on_with(&mut self, unit: Unit<'a>) -> Result<()> {
        self.unit = unit;
        self.includes.leave_precompiled_header(&self.unit);
        self.enter_main_file()
    }

    pub fn dialect(&self) -> &'a Dialect {
        self.unit.dialect
    }

    /// All that decides how the rest of a unit is read.
    pub fn state(&self) -> Hash {
        let counts = Hash::from(self.counter) << 64 | self.pushed_macros.len() as Hash;
        hash::combine([self.macro_state, self.includes.state(), counts, self.pragmas.state])
    }

    /// How many have been given.
    pub fn token_count(&self) -> usize {
        self.token_count
    }

    /// Until the compiler has been asked, the answer is a guess, and the run is only good for finding
    /// more questions.
    pub fn ask(&mut self, question: &[u8]) -> i64 {
        self.unit.dialect.answer(question).unwrap_or_else(|| {
            self.findings.questions.push(question.into());
            1
        })
    }

    fn keep(&self, text: &[u8]) -> &'a [u8] {
        self.storage.text.alloc_extend(text.iter().copied())
    }

    fn make(&self, kind: Kind, text: &[u8]) -> Token<'a> {
        Token {
            text: self.keep(text),
            hash: if kind == Kind::Name { hash::of_name(text) } else { 0 },
            line: self.line,
            kind,
            marks: Marks::SPECIAL,
            is_painted: false,
            is_file_name: false,
        }
    }

    #[inline]
    fn find_macro(&self, hash: u64, name: &[u8]) -> Option<&Macro<'a>> {
        self.macros.find(hash, |known| known.hash == hash && known.name == name)
    }

    fn frame(&mut self) -> &mut Frame<'a> {
        self.frames.last_mut().expect("a file is open while tokens are read")
    }

    fn inclusion(&self) -> &Inclusion<'a> {
        &self.findings.inclusions[self.frames.last().map_or(0, |frame| frame.inclusion as usize)]
    }

    fn doubt<T>(&self, what: impl std::fmt::Display) -> Result<T> {
        Err(format!("{} has {what}", self.inclusion().path.as_bstr()))
    }

    fn spend(&mut self, tokens: usize) -> Result<()> {
        self.budget = self.budget.saturating_sub(tokens);
        if self.budget == 0 || self.trace.steps().len() > 2 * LONGEST_RUN {
            return self.doubt("too many tokens");
        }
        Ok(())
    }

    fn enter_main_file(&mut self) -> Result<()> {
        self.includes.begin(&self.unit);
        self.enter(Header::alone(self.unit.path, self.unit.source.clone(), false), None)
    }

    fn enter(&mut self, header: Header, from: Option<Origin>) -> Result<()> {
        const DEEPEST: usize = 190;
        const MOST_INCLUSIONS: usize = 200_000;
        let Header { path, source, is_system, next_folder, .. } = header;
        let (path, source) = (self.keep(&path), &**self.storage.sources.alloc(source));
        let (lexed, mut context) = (&*source.lexed, Hasher::default());
        if !is_system {
            context.hash(lexed.spelling).hash(self.pragmas.state).number(self.frames.is_empty());
        }
        let is_leading = !is_system && from.is_some() && self.frame().is_leading;
        self.frames.push(Frame {
            inclusion: self.findings.inclusions.len() as u32,
            lexed,
            segment: 0,
            lexemes: 0..0,
            is_system,
            next_folder,
            presumed: (None, 0),
            context,
            is_leading,
            include: None,
        });
        self.findings.inclusions.push(Inclusion { path, source, is_system, from });
        match lexed.flaw.or(self.unit.dialect.misreads(lexed)) {
            Some(flaw) => self.doubt(flaw),
            None if self.frames.len() > DEEPEST => self.doubt("includes that nest too deeply"),
            None if self.findings.inclusions.len() > MOST_INCLUSIONS => self.doubt("too many includes"),
            None => Ok(()),
        }
    }

    fn leave(&mut self) {
        let is_system = self.inclusion().is_system;
        let Some(mut frame) = self.frames.pop() else { return };
        self.findings.contexts.push(if is_system { frame.lexed.spelling } else { frame.context.finish() });
        if self.findings.inclusions[frame.inclusion as usize].from.is_some() {
            self.end_directive();
        }
    }

    /// The current file's last directive has been carried out, with all that it included.
    fn end_directive(&mut self) {
        let (pragmas, frame) = (self.pragmas.state, self.frame());
        if !frame.is_system {
            frame.context.hash(pragmas);
        }
        if frame.is_leading {
            let (inclusion, segment, include) = (frame.inclusion, frame.segment - 1, frame.include.take());
            self.findings.leading.push(Leading {
                inclusion,
                segment,
                include,
                state: self.state(),
                can_be_saved: self.pushed_macros.is_empty()
                    && self.counter == 0
                    && self.pragmas.can_be_saved(),
                tokens: self.token_count,
                inclusions: self.findings.inclusions.len(),
            });
        }
    }

    /// The current run of text is not at its end.
    #[inline(always)]
    fn take_lexeme(&mut self) -> Token<'a> {
        let frame = self.frames.last_mut().expect("a file is open while tokens are read");
        let (lexed, index) = (frame.lexed, frame.lexemes.start);
        frame.lexemes.start += 1;
        self.trace.push(Step::Read { inclusion: frame.inclusion, index: index as u32 });
        self.line = lexed.lexemes[index].line;
        Token::of(lexed, &lexed.lexemes[index])
    }

    /// The next token of the files, after the directives before it.
    fn read_file(&mut self) -> Result<Option<Token<'a>>> {
        while let Some(frame) = self.frames.last_mut() {
            if !frame.lexemes.is_empty() {
                return Ok(Some(self.take_lexeme()));
            }
            let lexed = frame.lexed;
            frame.segment += 1;
            match lexed.segments.get(frame.segment - 1) {
                Some(Segment::Text(range)) => {
                    (frame.lexemes, frame.is_leading) = (range.clone(), false);
                    self.spend(range.len())?;
                }
                Some(Segment::Line(line)) => {
                    self.in_directive = true;
                    self.directive(lexed, line)?;
                    self.in_directive = false;
                    self.spend(1)?;
                }
                None => self.leave(),
            }
        }
        Ok(None)
    }

    /// None at the end of the unit.
    #[inline(always)]
    pub fn next_token(&mut self) -> Result<Option<Output<'a>>> {
        // Most tokens come straight from the file.
        if self.contexts.is_empty()
            && let Some(frame) = self.frames.last()
            && !frame.lexemes.is_empty()
            && let lexeme = &frame.lexed.lexemes[frame.lexemes.start]
            && !lexeme.marks.contains(Marks::SPECIAL)
            && (lexeme.kind != Kind::Name || self.find_macro(lexeme.hash, frame.lexed.text(lexeme)).is_none())
        {
            let token = self.take_lexeme();
            return Ok(Some(self.output(token)));
        }
        self.next_expanded()
    }

    fn next_expanded(&mut self) -> Result<Option<Output<'a>>> {
        while let Some(token) = self.expanded()? {
            if token.text == b"_Pragma" {
                self.pragma_operator()?;
            } else if is_stray(token.kind, token.text) || self.is_operator(token) {
                return self.doubt(format_args!("{} outside a directive", token.text.as_bstr()));
            } else {
                return Ok(Some(self.output(token)));
            }
        }
        Ok(None)
    }

    #[inline(always)]
    fn output(&mut self, token: Token<'a>) -> Output<'a> {
        let steps = [self.first_step, self.trace.end()];
        // One macro call can make several declarations, and each depends on all of the call.
        if self.contexts.iter().all(|context| context.next == context.tokens.len()) {
            self.first_step = steps[1];
        }
        self.token_count += 1;
        let frame = self.frames.last().expect("a file is open while tokens are read");
        Output {
            text: token.text,
            hash: token.hash,
            kind: token.kind,
            in_system_header: frame.is_system,
            is_suffix: token.marks.contains(Marks::SUFFIX) && self.unit.dialect.has_literal_suffixes,
            is_file_name: token.is_file_name,
            inclusion: frame.inclusion,
            line: self.line,
            steps,
        }
    }

    /// The steps that come after the last token.
    pub fn unused_steps(&self) -> [u32; 2] {
        [self.first_step, self.trace.end()]
    }

    /// The tokens so far are done with.
    pub fn forget_steps(&mut self) {
        self.trace.forget_before(self.first_step);
    }

    /// For a reader that wants the tokens alone.
    pub fn for_each(&mut self, mut visit: impl FnMut(Output<'a>)) -> Result<()> {
        while let Some(token) = self.next_token()? {
            visit(token);
            self.forget_steps();
        }
        Ok(())
    }
}
