//! `rbuild show`.

use std::ffi::OsString;
use std::io::Write;

use anyhow::{Context, Result};
use bstr::ByteSlice;
use rbuild_protocol::{AsPath, Command, Reply, Stage, Summary, path_bytes};

use super::work::Work;

pub fn show(work: &mut Work, stage: Stage, file: &OsString) -> Result<Summary> {
    // The build also makes the headers that are generated. A unit that fails may still be preprocessed.
    let built = work.build(vec![path_bytes(file)])?;
    if built.code != 0 && (built.failed == 0 || !matches!(stage, Stage::Preprocessed | Stage::Includes)) {
        return Ok(built);
    }
    let (summary, mut replies) = work.ask(Command::Show(stage, path_bytes(file)))?;
    let Some(Reply::Command(words)) = replies.pop() else { return Ok(summary) };
    let mut command = std::process::Command::new(words[0].as_path());
    command.args(words[1..].iter().map(|word| word.as_path()));
    let failure = || format!("cannot run {}", words[0]);
    if stage != Stage::Includes {
        return Ok(Summary::with_code(i32::from(!command.status().with_context(failure)?.success())));
    }
    let output = command.output().with_context(failure)?;
    let mut tree = [&words[words.len() - 1][..], b"\n"].concat();
    for (dots, path) in output.stderr.lines().filter_map(|line| line.split_once_str(" ")) {
        if !dots.is_empty() && dots.iter().all(|&byte| byte == b'.') {
            tree.extend([&b"  ".repeat(dots.len())[..], path, b"\n"].concat());
        }
    }
    let _ = std::io::stdout().write_all(&tree);
    Ok(Summary::with_code(i32::from(!output.status.success())))
}
