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
