//! A compiler's messages, as an editor needs them.

use std::path::Path;

use bstr::ByteSlice;
use rbuild_protocol::{AsPath, path_bytes};

/// Where the path in `path:line` starts and ends, if the line begins with one.
fn location(line: &[u8]) -> Option<(usize, usize)> {
    let unindented = line.trim_ascii_start();
    let mut rest = [&b"In file included from "[..], b"from "]
        .iter()
        .find_map(|lead| unindented.strip_prefix(*lead))
        .unwrap_or(line);
    while let Some(escape) = rest.strip_prefix(b"\x1b[") {
        rest = &escape[escape.iter().position(u8::is_ascii_alphabetic)? + 1..];
    }
    let length = rest
        .find_byte(b':')
        .filter(|&colon| colon > 0 && rest.get(colon + 1).is_some_and(u8::is_ascii_digit))?;
    Some((line.len() - rest.len(), line.len() - rest.len() + length))
}

/// Commands name files from the build directory, which is the current one, but the user is elsewhere.
pub fn relocate(output: &[u8], user: &Path) -> Vec<u8> {
    let mut relocated = Vec::with_capacity(output.len());
    for line in output.lines_with_terminator() {
        let relative = location(line).filter(|&(start, _)| line[start] != b'/');
        match relative
            .and_then(|(start, end)| Some((start, line[start..end].as_path().canonicalize().ok()?, end)))
        {
            Some((start, path, end)) => {
                relocated.extend_from_slice(
                    &[&line[..start], &path_bytes(path.strip_prefix(user).unwrap_or(&path)), &line[end..]]
                        .concat(),
                );
            }
            None => relocated.extend_from_slice(line),
        }
    }
    relocated
}

#[derive(serde::Serialize)]
pub struct Diagnostic {
    /// Absolute.
    file: String,
    line: u32,
    column: Option<u32>,
    severity: &'static str,
    message: String,
    /// Such as `-Wunused-variable`.
    option: Option<String>,
}

/// The lines of the form `file:line:column: severity: message [option]`. `output` has no colours.
pub fn parse(output: &[u8]) -> impl Iterator<Item = Diagnostic> {
    const SEVERITIES: [(&str, &str); 4] =
        [("fatal error", "error"), ("error", "error"), ("warning", "warning"), ("note", "note")];
    output.lines().filter_map(|line| {
        let (_, end) = location(line).filter(|&(start, _)| start == 0)?;
        let rest = line[end + 1..].to_str_lossy();
        let (position, rest) = rest.split_once(": ")?;
        let (message, severity) = SEVERITIES
            .iter()
            .find_map(|(word, severity)| Some((rest.strip_prefix(word)?.strip_prefix(": ")?, *severity)))?;
        let flagged = message
            .strip_suffix(']')
            .and_then(|message| message.rsplit_once(" ["))
            .filter(|(_, option)| option.starts_with('-'));
        let (path, mut numbers) =
            (line[..end].as_path(), position.split(':').map(|number| number.parse().ok()));
        Some(Diagnostic {
            file: path.canonicalize().unwrap_or_else(|_| path.to_owned()).to_string_lossy().into_owned(),
            line: numbers.next()??,
            column: numbers.next().flatten(),
            severity,
            message: flagged.map_or(message, |(message, _)| message).to_owned(),
            option: flagged.map(|(_, option)| option.to_owned()),
        })
    })
}
