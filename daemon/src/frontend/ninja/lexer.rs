//! The words of the Ninja language, and errors that point at them.

use bstr::ByteSlice;

use crate::graph::is_simple_name_byte;

pub type Result<T> = std::result::Result<T, String>;

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Token<'a> {
    Word(&'a [u8]),
    Colon,
    Equals,
    Indent,
    Newline,
    Pipe,
    DoublePipe,
    PipeAt,
    End,
    Error,
}

impl Token<'_> {
    pub fn name(self) -> &'static str {
        match self {
            Token::Word(b"build") => "'build'",
            Token::Word(b"default") => "'default'",
            Token::Word(b"include") => "'include'",
            Token::Word(b"pool") => "'pool'",
            Token::Word(b"rule") => "'rule'",
            Token::Word(b"subninja") => "'subninja'",
            Token::Word(_) => "identifier",
            Token::Colon => "':'",
            Token::Equals => "'='",
            Token::Indent => "indent",
            Token::Newline => "newline",
            Token::Pipe => "'|'",
            Token::DoublePipe => "'||'",
            Token::PipeAt => "'|@'",
            Token::End => "eof",
            Token::Error => "lexing error",
        }
    }
}

/// A path or value as it is written.
#[derive(Clone, Copy)]
pub struct Raw<'a> {
    pub text: &'a [u8],
    pub has_escapes: bool,
}

pub struct Lexer<'a> {
    name: &'a str,
    text: &'a [u8],
    offset: usize,
    /// Where errors point.
    pub last: usize,
}

fn is_name_byte(byte: u8) -> bool {
    is_simple_name_byte(byte) || byte == b'.'
}

const ENDS_PATH: [bool; 256] = {
    let mut table = [false; 256];
    let (special, mut index) = (b"$ :|\r\n", 0);
    while index < special.len() {
        table[special[index] as usize] = true;
        index += 1;
    }
    table
};

impl<'a> Lexer<'a> {
    pub fn new(name: &'a str, text: &'a [u8]) -> Result<Self> {
        let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text);
        let lexer = Self { name, text, offset: 0, last: memchr::memchr(0, text).unwrap_or(text.len()) };
        match lexer.last < text.len() {
            true => lexer.fail("unexpected NUL byte: save the file as UTF-8"),
            false => Ok(lexer),
        }
    }

    pub fn fail<T>(&self, message: impl std::fmt::Display) -> Result<T> {
        const WIDTH: usize = 72;
        let before = &self.text[..self.last];
        let start = before.rfind_byte(b'\n').map_or(0, |newline| newline + 1);
        let mut error = format!("{}:{}: {message}\n", self.name, before.find_iter("\n").count() + 1);
        let column = self.last - start;
        if (1..WIDTH).contains(&column) {
            let line = self.text[start..].lines().next().unwrap_or_default();
            let cut = if line.len() >= WIDTH { "..." } else { "" };
            error += &format!("{}{cut}\n{:column$}^ near here", line[..line.len().min(WIDTH)].as_bstr(), "");
        }
        Err(error)
    }

    pub fn unexpected<T>(&self, token: Token) -> Result<T> {
        match token {
            Token::Error if self.text[self.last] == b'\t' => self.fail("tabs are not allowed, use spaces"),
            Token::Error => self.fail("lexing error"),
            _ => self.fail(format_args!("unexpected {}", token.name())),
        }
    }

    fn run(&self, from: usize, belongs: impl Fn(u8) -> bool) -> usize {
        self.text[from..].iter().take_while(|&&byte| belongs(byte)).count()
    }

    pub fn token(&mut self) -> Token<'a> {
        loop {
            self.last = self.offset;
            let spaces = self.run(self.offset, |byte| byte == b' ');
            let rest = &self.text[self.offset + spaces..];
            let (token, length) = match rest {
                [b'#', ..] => {
                    self.offset += spaces + memchr::memchr(b'\n', rest).map_or(rest.len(), |end| end + 1);
                    continue;
                }
                [b'\n', ..] => (Token::Newline, 1),
                [b'\r', b'\n', ..] => (Token::Newline, 2),
                [] => (Token::End, 0),
                _ if spaces > 0 => (Token::Indent, 0),
                [b'=', ..] => (Token::Equals, 1),
                [b':', ..] => (Token::Colon, 1),
                [b'|', b'@', ..] => (Token::PipeAt, 2),
                [b'|', b'|', ..] => (Token::DoublePipe, 2),
                [b'|', ..] => (Token::Pipe, 1),
                _ => match self.run(self.offset, is_name_byte) {
                    0 => (Token::Error, 1),
                    length => (Token::Word(&rest[..length]), length),
                },
            };
            self.offset += spaces + length;
            if token != Token::Newline {
                self.skip_blanks();
            }
            return token;
        }
    }

    fn skip_blanks(&mut self) {
        loop {
            self.offset += match &self.text[self.offset..] {
                [b' ', ..] => 1,
                [b'$', b'\n', ..] => 2,
                [b'$', b'\r', b'\n', ..] => 3,
                _ => return,
            };
        }
    }

    pub fn accept(&mut self, wanted: Token) -> bool {
        let found = self.token() == wanted;
        if !found {
            self.offset = self.last;
        }
        found
    }

    pub fn expect(&mut self, wanted: Token) -> Result<()> {
        let hint = if wanted == Token::Colon { " ($ also escapes ':')" } else { "" };
        match self.token() {
            found if found == wanted => Ok(()),
            found => self.fail(format_args!("expected {}, got {}{hint}", wanted.name(), found.name())),
        }
    }

    pub fn word(&mut self, what: &str) -> Result<&'a [u8]> {
        self.last = self.offset;
        let word = &self.text[self.offset..][..self.run(self.offset, is_name_byte)];
        if word.is_empty() {
            return self.fail(format_args!("expected {what}"));
        }
        self.offset += word.len();
        self.skip_blanks();
        Ok(word)
    }

    /// Reads paths until something else follows, and says how many there were.
    pub fn paths(&mut self, paths: &mut Vec<Raw<'a>>) -> Result<u32> {
        let before = paths.len();
        while let Some(path) = self.path()? {
            paths.push(path);
        }
        Ok((paths.len() - before) as u32)
    }

    pub fn path(&mut self) -> Result<Option<Raw<'a>>> {
        let path = self.escaped(|text| text.iter().position(|&byte| ENDS_PATH[byte as usize]))?;
        self.skip_blanks();
        Ok(Some(path).filter(|path| !path.text.is_empty()))
    }

    /// Reads `= value` and the end of the line.
    pub fn value(&mut self) -> Result<Raw<'a>> {
        self.expect(Token::Equals)?;
        let value = self.escaped(|text| memchr::memchr3(b'$', b'\r', b'\n', text))?;
        self.offset += if self.text[self.offset] == b'\r' { 2 } else { 1 };
        Ok(value)
    }

    /// The next indented `name = value`, if one follows.
    pub fn binding(&mut self) -> Result<Option<(&'a [u8], Raw<'a>)>> {
        match self.accept(Token::Indent) {
            true => Ok(Some((self.word("variable name")?, self.value()?))),
            false => Ok(None),
        }
    }

    fn escaped(&mut self, find_special: impl Fn(&[u8]) -> Option<usize>) -> Result<Raw<'a>> {
        let (start, mut has_escapes) = (self.offset, false);
        loop {
            let rest = &self.text[self.offset..];
            self.offset += find_special(rest).unwrap_or(rest.len());
            self.last = self.offset;
            let spaces = |skip| skip + self.run(self.offset + skip, |byte| byte == b' ');
            self.offset += match &self.text[self.offset..] {
                [] => return self.fail("unexpected EOF"),
                [b'$', b'\n', ..] => spaces(2),
                [b'$', b'\r', b'\n', ..] => spaces(3),
                [b'$', next, ..] if b"$ :".contains(next) || is_simple_name_byte(*next) => 2,
                [b'$', b'{', first, rest @ ..]
                    if is_name_byte(*first)
                        && rest.iter().find(|&&byte| !is_name_byte(byte)) == Some(&b'}') =>
                {
                    2
                }
                [b'$', ..] => return self.fail("bad $-escape (literal $ must be written as $$)"),
                [b'\r', rest @ ..] if !rest.starts_with(b"\n") => return self.fail("lexing error"),
                _ => return Ok(Raw { text: &self.text[start..self.offset], has_escapes }),
            };
            has_escapes = true;
        }
    }
}
