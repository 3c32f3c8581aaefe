//! Lines, columns and indentation.

use super::lexer::Spliced;

/// Turns offsets into the spliced text into the lines and columns of the file.
pub struct Cursor<'a> {
    spliced: &'a Spliced<'a>,
    offset: usize,
    /// How many have been passed.
    pub splices: usize,
    pub line: u32,
    pub column: u32,
    pub visual_column: u32,
    /// Where the line's text begins, once it has.
    pub line_indentation: Option<u32>,
    /// Of the lines since it was last reset.
    pub least_indentation: u32,
}

impl<'a> Cursor<'a> {
    pub fn new(spliced: &'a Spliced<'a>) -> Self {
        Self {
            spliced,
            offset: 0,
            splices: 0,
            line: 1,
            column: 0,
            visual_column: 0,
            line_indentation: None,
            least_indentation: u32::MAX,
        }
    }

    pub fn advance(&mut self, to: usize) {
        loop {
            let splice = self.spliced.splices.get(self.splices).copied().filter(|&splice| splice <= to);
            let mut passed = &self.spliced.text[self.offset..splice.unwrap_or(to)];
            self.offset += passed.len();
            while let Some(end) = memchr::memchr(b'\n', passed) {
                if self.line_indentation.is_none() {
                    self.pass(&passed[..end.min(passed.len() - passed.trim_ascii_start().len() + 1)]);
                }
                self.next_line();
                passed = &passed[end + 1..];
            }
            self.pass(passed);
            if splice.is_none() {
                return;
            }
            self.splices += 1;
            self.meet_text();
            self.next_line();
        }
    }

    fn pass(&mut self, text: &[u8]) {
        self.column += text.len() as u32;
        for &byte in text {
            if !byte.is_ascii_whitespace() {
                self.meet_text();
            }
            self.visual_column =
                if byte == b'\t' { self.visual_column / 8 * 8 + 8 } else { self.visual_column + 1 };
        }
    }

    pub fn meet_text(&mut self) {
        if self.line_indentation.is_none() {
            self.line_indentation = Some(self.visual_column);
            self.least_indentation = self.least_indentation.min(self.visual_column);
        }
    }

    fn next_line(&mut self) {
        (self.line, self.column, self.visual_column, self.line_indentation) = (self.line + 1, 0, 0, None);
    }
}
