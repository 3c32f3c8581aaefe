//! `rbuild cc`: a compiler launcher. Whatever the daemon does not take runs as if rbuild were not there.

use std::ffi::OsString;
use std::io::{IsTerminal, Write};
use std::os::unix::process::CommandExt;

use bstr::ByteSlice;
use rbuild_protocol::{Command, Level, Reply, path_bytes};

use crate::context::Caller;
use crate::display::{Display, without_colours};
use crate::exchange;
use crate::project::Project;

#[derive(Default)]
struct Diagnostics(Vec<u8>);

impl Display for Diagnostics {
    fn show(&mut self, reply: Reply) {
        match reply {
            Reply::Ended { output, .. } => self.0 = output.into(),
            Reply::Note { level: Level::Warning, text } => {
                self.0.extend(format!("[rbuild] warning: {text}\n").bytes())
            }
            _ => {}
        }
    }

    fn tick(&mut self) {}
}

fn through_daemon(words: &[OsString], mut caller: Caller) -> Option<u8> {
    let words: Vec<_> = words.iter().map(path_bytes).collect();
    let wants_colours = std::io::stderr().is_terminal()
        || words.iter().any(|word| word.starts_with(b"-f") && word.contains_str("color"));
    let (request, mut diagnostics) = (
        caller.request(&Project::of_calls(".".into()), Command::Compile(words)).ok()?,
        Diagnostics::default(),
    );
    let summary = exchange::run(&caller, &request, &mut diagnostics, None)
        .ok()
        .filter(|summary| !summary.is_declined)?;
    let _ = std::io::stderr().write_all(&if wants_colours {
        diagnostics.0[..].into()
    } else {
        without_colours(&diagnostics.0)
    });
    Some(summary.code as u8)
}

pub fn run(words: &[OsString]) -> anyhow::Result<u8> {
    if words.iter().any(|word| word == "-c")
        && let Some(code) = through_daemon(words, Caller::new()?)
    {
        return Ok(code);
    }
    let error = std::process::Command::new(&words[0]).args(&words[1..]).exec();
    eprintln!("[rbuild] error: cannot run {}: {error}", words[0].display());
    Ok(127)
}
