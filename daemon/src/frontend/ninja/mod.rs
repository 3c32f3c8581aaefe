//! Ninja's formats: the manifest, dyndep files and the build log.

pub mod dyndep;
mod lexer;
pub mod log;
mod parser;

pub use parser::{MANIFEST_LIMIT, parse};

/// The version of Ninja whose language is read.
pub const VERSION: (u32, u32) = (1, 13);

fn version_of(text: &[u8]) -> (u32, u32) {
    let mut numbers = text.split(|&byte| byte == b'.').map(|part| {
        let digits = part.iter().take_while(|byte| byte.is_ascii_digit());
        digits.fold(0u32, |number, digit| number.saturating_mul(10).saturating_add(u32::from(digit - b'0')))
    });
    (numbers.next().unwrap_or(0), numbers.next().unwrap_or(0))
}
