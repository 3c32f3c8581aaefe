//! `.ninja_log`, version 7. Ninja needs it to be true of what rbuild built, and rbuild reads it to take
//! over what Ninja built. After the header, each line has tab-separated start and end in milliseconds,
//! a time in nanoseconds at which the output was current, the output, and a hash of the command.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;

use bstr::{BString, ByteSlice};
use rustc_hash::FxHashMap;

pub const NAME: &str = ".ninja_log";
const HEADER: &[u8] = b"# ninja log v7\n";

#[derive(Clone, Copy)]
pub struct Entry {
    pub start: u64,
    pub end: u64,
    pub time: i64,
    pub command: u64,
}

pub fn hash_command(command: &[u8]) -> u64 {
    rapidhash::v1::rapidhash_v1(command)
}

impl Entry {
    pub fn write(&self, output: &[u8], lines: &mut Vec<u8>) {
        lines.extend_from_slice(format!("{}\t{}\t{}\t", self.start, self.end, self.time).as_bytes());
        lines.extend_from_slice(output);
        lines.extend_from_slice(format!("\t{:x}\n", self.command).as_bytes());
    }
}

#[derive(Default)]
pub struct Log {
    pub entries: FxHashMap<BString, Entry>,
    pub lines: usize,
    /// The log has another version, and so no entries.
    pub foreign: bool,
}

impl Log {
    pub fn read(path: &Path) -> Self {
        let text = fs::read(path).unwrap_or_default();
        let Some(body) = text.strip_prefix(HEADER) else {
            return Self { foreign: !text.is_empty(), ..Self::default() };
        };
        let entries = body.lines().filter_map(|line| {
            let mut fields = line.split_str("\t");
            let mut number = || fields.next()?.to_str().ok()?.parse::<i64>().ok();
            let (start, end, time) = (number()? as u64, number()? as u64, number()?);
            let output = fields.next()?.into();
            let command = u64::from_str_radix(fields.next()?.to_str().ok()?, 16).ok()?;
            Some((output, Entry { start, end, time, command }))
        });
        Self { entries: entries.collect(), lines: body.find_iter("\n").count(), foreign: false }
    }

    pub fn text(&self) -> Vec<u8> {
        let mut text = HEADER.to_vec();
        self.entries.iter().for_each(|(output, entry)| entry.write(output, &mut text));
        text
    }
}

/// `file` is open for reading and appending. A log of another version starts over, as in Ninja.
pub fn append(mut file: &File, lines: &[u8]) -> io::Result<()> {
    let mut header = [0; HEADER.len()];
    if file.read_exact_at(&mut header, 0).is_err() || header != HEADER {
        file.set_len(0)?;
        file.write_all(HEADER)?;
    }
    file.write_all(lines)
}
