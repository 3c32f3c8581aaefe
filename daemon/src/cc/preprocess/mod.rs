//! A preprocessor that replays a unit from files that are lexed once for all units. It never feeds a
//! compiler: it says what a compiler would see, and gives up on whatever it is not sure of.

mod condition;
mod dialect;
mod directive;
mod expand;
mod lexed;

use std::sync::Arc;

use bstr::{BString, ByteSlice};
pub use dialect::{Dialect, question_script, read_answers};
pub use directive::Pragmas;
use lexed::Lexeme;
pub use lexed::{Directive, Lexed, Line, Segment, mix, name_hash};
use rustc_hash::{FxHashMap, FxHashSet};
use typed_arena::Arena;

use super::lexer::Kind;
use super::search::SearchPath;
use crate::digest::Digest;

/// Why the preprocessor cannot speak for the compiler.
pub type Doubt = String;
pub type Result<T> = std::result::Result<T, Doubt>;

/// Past this many tokens read or made, a unit is simply compiled.
const TOKEN_LIMIT: usize = 20_000_000;

pub struct Source {
    /// Device and inode.
    pub identity: (u64, u64),
    pub digest: Digest,
    pub lexed: Arc<Lexed>,
}

impl Source {
    /// For text that is in no file.
    pub fn of_text(text: &[u8]) -> Arc<Self> {
        Arc::new(Self { identity: (0, 0), digest: Digest::of(text), lexed: Arc::new(Lexed::new(text)) })
    }
}

pub struct Unit<'a> {
    pub dialect: &'a Dialect,
    pub search: &'a SearchPath,
    /// `-D`, `-U` and `-include`, as directives.
    pub command_line: &'a Arc<Source>,
    pub path: &'a [u8],
    pub source: Arc<Source>,
    /// None if there is no such header.
    pub open: &'a dyn Fn(&[u8]) -> Option<Arc<Source>>,
    /// Clang's DWARF 5 has a checksum of each file, so that a position stands for all its file's bytes.
    pub checksums_files: bool,
}

/// Keeps alive what tokens point into.
#[derive(Default)]
pub struct Storage {
    sources: Arena<Arc<Source>>,
    text: Arena<u8>,
}

#[derive(Clone, Copy)]
pub struct Token<'a> {
    pub text: &'a [u8],
    pub hash: u64,
    pub kind: Kind,
    follows_space: bool,
    /// It named a macro that was being expanded, and never expands.
    is_painted: bool,
}

/// What was read to make a token, since the token before it.
#[derive(Clone, Copy, Default)]
pub struct Trace {
    /// The tokens as they are written, and the definitions of the macros among them.
    pub spelling: u64,
    /// Their indentation and spacing.
    pub layout: u64,
    /// Their files, lines and columns.
    pub place: u64,
    pub follows_directive: bool,
    pub reads_line: bool,
    pub stringifies: bool,
}

#[derive(Clone, Copy)]
pub struct Output<'a> {
    pub token: Token<'a>,
    pub trace: Trace,
    /// The token is the whole of a pragma that the compiler proper sees.
    pub is_pragma: bool,
    pub file: &'a [u8],
    pub in_system_header: bool,
    pub in_main_file: bool,
}

#[derive(Clone, Copy)]
struct Macro<'a> {
    lexed: &'a Lexed,
    line: &'a Line,
}

struct Frame<'a> {
    path: &'a [u8],
    source: &'a Source,
    segment: usize,
    /// What is left of the current run of text.
    lexemes: &'a [Lexeme],
    is_system: bool,
    /// Where `#include_next` goes on.
    next_folder: Option<usize>,
    place: u64,
    /// An index into [`Findings::inclusions`].
    inclusion: usize,
}

pub struct Inclusion<'a> {
    pub path: &'a [u8],
    pub source: &'a Source,
    pub is_system: bool,
    /// The file and line of the directive.
    pub from: (&'a [u8], u32),
}

struct Context<'a> {
    tokens: std::vec::IntoIter<Token<'a>>,
    /// The macro that is being expanded; None for a list at whose end reading stops.
    name: Option<u64>,
}

/// What a run has found, besides tokens.
#[derive(Default)]
pub struct Findings<'a> {
    pub read: Vec<(&'a [u8], &'a Source)>,
    /// Each time that a file was opened.
    pub inclusions: Vec<Inclusion<'a>>,
    /// Found by `__has_include`.
    pub tested: Vec<(u64, u64)>,
    /// Each directive and file, with all that decides whether the compiler complains of it.
    pub contexts: Vec<u64>,
    /// The name and definition of each macro that was expanded.
    pub expanded: FxHashMap<u64, (&'a [u8], u64)>,
    /// What must be asked of the compiler before the run can be trusted.
    pub questions: Vec<BString>,
    /// Something was used whose value depends on which file is the main one.
    pub sees_main_file: bool,
    /// A file's path has become a string.
    pub names_a_file: bool,
}

pub struct Preprocessor<'a> {
    unit: &'a Unit<'a>,
    storage: &'a Storage,
    macros: FxHashMap<u64, Macro<'a>>,
    pushed_macros: Vec<(u64, Option<Macro<'a>>)>,
    once: FxHashSet<(u64, u64)>,
    seen: FxHashSet<(u64, u64)>,
    frames: Vec<Frame<'a>>,
    contexts: Vec<Context<'a>>,
    trace: Trace,
    line: u32,
    /// Where the outermost macro call begins.
    call_line: u32,
    counter: u64,
    budget: usize,
    /// A pragma has been read, and is the next output.
    pragma: Option<Token<'a>>,
    pub pragmas: Pragmas,
    pub findings: Findings<'a>,
}

impl<'a> Token<'a> {
    fn of(lexed: &'a Lexed, lexeme: &Lexeme) -> Self {
        Self {
            text: lexed.text(lexeme),
            hash: lexeme.hash,
            kind: lexeme.kind,
            follows_space: lexeme.follows_space,
            is_painted: false,
        }
    }
}

impl<'a> Preprocessor<'a> {
    pub fn new(unit: &'a Unit<'a>, storage: &'a Storage) -> Result<Self> {
        let mut this = Self {
            unit,
            storage,
            macros: FxHashMap::with_capacity_and_hasher(4096, Default::default()),
            pushed_macros: Vec::new(),
            once: FxHashSet::default(),
            seen: FxHashSet::default(),
            frames: Vec::new(),
            contexts: Vec::new(),
            trace: Trace::default(),
            line: 0,
            call_line: 0,
            counter: 0,
            budget: TOKEN_LIMIT,
            pragma: None,
            pragmas: Pragmas::default(),
            findings: Findings::default(),
        };
        this.enter(unit.path, unit.source.clone(), false, None)?;
        this.enter(b"<command line>", unit.command_line.clone(), false, None)?;
        this.enter(b"<built-in>", unit.dialect.predefined.clone(), true, None)?;
        Ok(this)
    }

    /// Reads another main file in the state that the first has left, as after a precompiled header.
    pub fn go_on_with(&mut self, unit: &'a Unit<'a>) -> Result<()> {
        self.unit = unit;
        self.frames.clear();
        self.enter(unit.path, unit.source.clone(), false, None)
    }

    pub fn dialect(&self) -> &'a Dialect {
        self.unit.dialect
    }

    fn keep(&self, text: &[u8]) -> &'a [u8] {
        self.storage.text.alloc_extend(text.iter().copied())
    }

    fn make(&self, kind: Kind, text: &[u8]) -> Token<'a> {
        Token { text: self.keep(text), hash: name_hash(text), kind, follows_space: false, is_painted: false }
    }

    fn frame(&mut self) -> &mut Frame<'a> {
        self.frames.last_mut().expect("the main file stays open")
    }

    fn doubt<T>(&self, what: impl std::fmt::Display) -> Result<T> {
        Err(format!("{} has {what}", self.frames.last().map_or(self.unit.path, |frame| frame.path).as_bstr()))
    }

    fn spend(&mut self, tokens: usize) -> Result<()> {
        self.budget = self.budget.saturating_sub(tokens);
        if self.budget == 0 { self.doubt("too many tokens") } else { Ok(()) }
    }

    fn enter(
        &mut self,
        path: &[u8],
        source: Arc<Source>,
        is_system: bool,
        next_folder: Option<usize>,
    ) -> Result<()> {
        const DEEPEST: usize = 190;
        let (path, source) = (self.keep(path), &**self.storage.sources.alloc(source));
        if source.identity != (0, 0) && self.seen.insert(source.identity) {
            self.findings.read.push((path, source));
        }
        let checksum = if self.unit.checksums_files { name_hash(&source.digest.0) } else { 0 };
        let from = (self.frames.last().map_or(path, |frame| frame.path), self.line);
        self.findings.inclusions.push(Inclusion { path, source, is_system, from });
        self.frames.push(Frame {
            inclusion: self.findings.inclusions.len() - 1,
            path,
            source,
            segment: 0,
            lexemes: &[],
            is_system,
            next_folder,
            place: mix(name_hash(path), checksum),
        });
        self.findings.contexts.push(mix(source.lexed.spelling, u64::from(is_system)));
        match source.lexed.flaw.or(self.unit.dialect.misreads(&source.lexed)) {
            Some(flaw) => self.doubt(flaw),
            None if self.frames.len() > DEEPEST => self.doubt("includes that nest too deeply"),
            None => self.spend(source.lexed.segments.len()),
        }
    }

    /// The current run of text is not at its end.
    #[inline(always)]
    fn take_lexeme(&mut self) -> Token<'a> {
        let frame = self.frames.last_mut().expect("the main file stays open");
        let (lexeme, trace) = (&frame.lexemes[0], &mut self.trace);
        frame.lexemes = &frame.lexemes[1..];
        trace.spelling = mix(trace.spelling, lexeme.hash ^ lexeme.fall_through());
        trace.layout = mix(trace.layout, lexeme.layout.into());
        trace.place = mix(
            trace.place,
            frame.place.wrapping_add(u64::from(lexeme.line) << 24).wrapping_add(lexeme.column.into()),
        );
        self.line = lexeme.line;
        Token::of(&frame.source.lexed, lexeme)
    }

    /// The next token of the files, after the directives before it.
    fn read_file(&mut self) -> Result<Option<Token<'a>>> {
        loop {
            let depth = self.frames.len();
            let frame = self.frame();
            let lexed = &*frame.source.lexed;
            if !frame.lexemes.is_empty() {
                return Ok(Some(self.take_lexeme()));
            }
            frame.segment += 1;
            match lexed.segments.get(frame.segment - 1) {
                Some(Segment::Text(range)) => {
                    frame.lexemes = &lexed.lexemes[range.clone()];
                    self.spend(range.len())?;
                }
                Some(Segment::Line(line)) => {
                    let trace = self.trace;
                    self.directive(lexed, line)?;
                    self.trace = Trace { follows_directive: true, ..trace };
                    if self.pragma.is_some() {
                        return Ok(None);
                    }
                }
                None if depth == 1 => return Ok(None),
                None => drop(self.frames.pop()),
            }
        }
    }

    /// The next output if it is just the next token of the file, as most are.
    #[inline(always)]
    pub fn plain_output(&mut self) -> Option<Output<'a>> {
        let frame = self.frames.last().filter(|_| self.contexts.is_empty())?;
        let (lexeme, file, in_system_header) = (frame.lexemes.first()?, frame.path, frame.is_system);
        if lexeme.is_special || lexeme.kind == Kind::Name && self.macros.contains_key(&lexeme.hash) {
            return None;
        }
        let (token, trace) = (self.take_lexeme(), std::mem::take(&mut self.trace));
        Some(Output {
            token,
            trace,
            is_pragma: false,
            file,
            in_system_header,
            in_main_file: self.frames.len() == 1,
        })
    }

    #[inline(always)]
    pub fn next_output(&mut self) -> Result<Option<Output<'a>>> {
        self.plain_output().map_or_else(|| self.output(), |output| Ok(Some(output)))
    }

    /// The inclusion and the line that the last output came from.
    pub fn position(&self) -> (usize, u32) {
        (self.frames.last().map_or(0, |frame| frame.inclusion), self.line)
    }

    pub fn output(&mut self) -> Result<Option<Output<'a>>> {
        let token = match self.expanded()? {
            Some(token) if token.text == b"_Pragma" => {
                self.pragma_operator()?;
                match self.pragma {
                    Some(_) => None,
                    None => return self.output(),
                }
            }
            token => token,
        };
        let is_pragma = token.is_none();
        let Some(token) = token.or_else(|| self.pragma.take()) else { return Ok(None) };
        if lexed::is_stray(token.kind, token.text) {
            return self.doubt(format_args!("the stray token {}", token.text.as_bstr()));
        }
        let (in_main_file, trace) = (self.frames.len() == 1, std::mem::take(&mut self.trace));
        // One call can make several declarations, and each stands where the call does.
        if self.contexts.iter().any(|context| context.tokens.len() > 0) {
            self.trace = Trace { follows_directive: false, ..trace };
        }
        let frame = self.frame();
        Ok(Some(Output {
            token,
            trace,
            is_pragma,
            file: frame.path,
            in_system_header: frame.is_system,
            in_main_file,
        }))
    }

    /// All that decides how the rest of a unit would be read.
    pub fn state(&self) -> u64 {
        let macros =
            self.macros.values().fold(0u64, |sum, definition| sum.wrapping_add(definition.line.hash));
        let once = self.once.iter().fold(0u64, |sum, &(device, inode)| sum.wrapping_add(mix(device, inode)));
        [once, self.counter, self.pushed_macros.len() as u64, self.pragmas.state]
            .into_iter()
            .fold(macros, mix)
    }

    /// Whether a precompiled header would keep all of the state that has been reached.
    pub fn can_be_saved(&self) -> bool {
        self.pushed_macros.is_empty()
            && self.pragmas.can_be_saved()
            && !self.findings.sees_main_file
            && self.counter == 0
    }
}
