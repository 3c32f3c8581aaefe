//! Cuts a preprocessed unit into its top-level items. An end that is missed only merges two items, and
//! what is merged is never taken for inert.

use crate::cc::lexer::Kind;
use crate::cc::preprocess::{Output, Preprocessor, Result};

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Piece {
    Declaration,
    /// `namespace x {` or `extern "C" {`
    Opening,
    Closing,
    Pragma,
}

/// What is in force where an item begins.
#[derive(Clone, Copy, Default)]
pub struct Circumstances {
    pub pragmas: u64,
    pub has_unknown_pragma: bool,
}

pub struct Splitter<'p, 'a> {
    preprocessor: &'p mut Preprocessor<'a>,
    ahead: Option<Output<'a>>,
    pub circumstances: Circumstances,
}

pub fn is_attribute(word: &[u8]) -> bool {
    word == b"__attribute__" || word == b"__attribute"
}

fn opens_scope(item: &[Output]) -> bool {
    let words: Vec<&[u8]> = item.iter().take(3).map(|output| output.token.text).collect();
    matches!(words[..], [b"namespace", ..] | [b"inline", b"namespace", ..] | [b"extern", [b'"', ..]])
}

impl<'p, 'a> Splitter<'p, 'a> {
    pub fn new(preprocessor: &'p mut Preprocessor<'a>) -> Self {
        Self { preprocessor, ahead: None, circumstances: Circumstances::default() }
    }

    fn take(&mut self) -> Result<Option<Output<'a>>> {
        self.ahead.take().map_or_else(|| self.preprocessor.output(), |output| Ok(Some(output)))
    }

    /// Fills `item` with the next one's tokens.
    pub fn next(&mut self, item: &mut Vec<Output<'a>>, is_cxx: bool) -> Result<Option<Piece>> {
        item.clear();
        let (mut depth, mut has_parameters) = (0usize, false);
        loop {
            match self.ahead.is_none().then(|| self.preprocessor.plain_output()).flatten() {
                Some(output) => item.push(output),
                None => match self.take()? {
                    Some(output) => item.push(output),
                    None => return Ok((!item.is_empty()).then_some(Piece::Declaration)),
                },
            }
            let Some((output, item)) = item.split_last() else { continue };
            if item.is_empty() {
                let pragmas = &self.preprocessor.pragmas;
                self.circumstances =
                    Circumstances { pragmas: pragmas.state, has_unknown_pragma: pragmas.is_unknown };
            }
            let piece = match output.token.text {
                _ if output.is_pragma => item.is_empty().then_some(Piece::Pragma),
                _ if output.token.kind != Kind::Punctuator => None,
                b"{" if depth == 0 && is_cxx && opens_scope(item) => Some(Piece::Opening),
                b"}" if depth == 0 => Some(Piece::Closing),
                b";" if depth == 0 => Some(Piece::Declaration),
                open @ (b"(" | b"[" | b"{") => {
                    let follows_attribute = item.last().is_some_and(|last| is_attribute(last.token.text));
                    has_parameters |= depth == 0 && (open == b"(" && !follows_attribute || item.is_empty());
                    depth += 1;
                    None
                }
                b"}" if depth == 1 && has_parameters => {
                    depth = 0;
                    self.ahead = self.preprocessor.output()?;
                    let begins_another = |next: Output| {
                        next.token.kind == Kind::Name && next.token.text != b"catch"
                            || matches!(next.token.text, b"}" | b"[" | b"::")
                    };
                    self.ahead.is_none_or(begins_another).then_some(Piece::Declaration)
                }
                b")" | b"]" | b"}" => {
                    depth = depth.saturating_sub(1);
                    None
                }
                _ => None,
            };
            if piece.is_some() {
                return Ok(piece);
            }
        }
    }
}

/// The index of the bracket that closes the one at `open`, or the last index.
pub fn closing(tokens: &[Output], open: usize) -> usize {
    if !matches!(tokens[open].token.text, b"(" | b"[" | b"{") {
        return open;
    }
    let mut depth = 0;
    let length = tokens[open..].iter().position(|output| {
        depth += match output.token.text {
            b"(" | b"[" | b"{" => 1,
            b")" | b"]" | b"}" => -1,
            _ => 0,
        };
        depth <= 0
    });
    length.map_or(tokens.len() - 1, |length| open + length)
}

/// Where the body of `class X : bases { ... };` is, without its braces. Not for templates or unnamed classes.
pub fn class_body(item: &[Output]) -> Option<std::ops::Range<usize>> {
    matches!(item.first()?.token.text, b"class" | b"struct").then_some(())?;
    let open = item.iter().position(|output| output.token.text == b"{")?;
    let head = item[1..open].split(|output| output.token.text == b":").next()?;
    let is_plain = head.last()?.token.kind == Kind::Name
        && head.iter().all(|output| output.token.text != b"<" && output.token.text != b"=");
    (is_plain && closing(item, open) + 2 == item.len()).then_some(open + 1..item.len() - 2)
}

pub fn is_access(output: &Output) -> bool {
    matches!(output.token.text, b"public" | b"protected" | b"private")
}

/// The stretches of a class's body that each end a member, or an access label.
pub fn members<'t, 'a>(mut body: &'t [Output<'a>]) -> impl Iterator<Item = &'t [Output<'a>]> {
    std::iter::from_fn(move || {
        let is_label = is_access(body.first()?);
        let (mut end, mut has_parameters) = (usize::from(is_label), false);
        while !is_label && end < body.len() && body[end].token.text != b";" {
            let word = body[end].token.text;
            has_parameters |= word == b"(" && (end == 0 || !is_attribute(body[end - 1].token.text));
            end = closing(body, end);
            if word == b"{"
                && has_parameters
                && body
                    .get(end + 1)
                    .is_none_or(|next| next.token.kind == Kind::Name && next.token.text != b"catch")
            {
                break;
            }
            end += 1;
        }
        body.split_off(..(end + 1).min(body.len()))
    })
}
