//! Shows the daemon's events: as rbuild's lines, as JSON, or as Ninja would.

mod diagnostics;
mod json;
mod lines;
mod live;
mod ninja;
mod status_format;

use std::borrow::Cow;
use std::io::Write;

pub use json::Json;
pub use lines::Lines;
pub use ninja::Ninja;
use rbuild_protocol::{Reply, Step};

pub trait Display {
    fn show(&mut self, reply: Reply);

    /// Called after each batch of replies, and often if the display is live.
    fn tick(&mut self);

    fn is_live(&self) -> bool {
        false
    }

    /// Whether a job may write to this process's standard output.
    fn lends_console(&self) -> bool {
        true
    }
}

fn title(step: &Step, is_verbose: bool) -> &[u8] {
    if is_verbose || step.description.is_empty() { &step.command } else { &step.description }
}

pub fn without_colours(text: &[u8]) -> Cow<'_, [u8]> {
    if !text.contains(&0x1b) {
        return Cow::Borrowed(text);
    }
    Cow::Owned(anstream::adapter::strip_bytes(text).into_vec())
}

/// Gathers output, and holds it back while a job has the console.
#[derive(Default)]
struct Screen {
    pending: Vec<u8>,
    is_lent: bool,
    uses_standard_error: bool,
}

impl Screen {
    fn write(&mut self, bytes: &[u8]) {
        self.pending.extend_from_slice(bytes);
    }

    /// A reader that has gone away is no reason to stop a build.
    fn flush(&mut self) {
        if !self.is_lent && !self.pending.is_empty() {
            let stream: &mut dyn Write =
                if self.uses_standard_error { &mut std::io::stderr() } else { &mut std::io::stdout() };
            let _ = stream.write_all(&self.pending).and_then(|()| stream.flush());
            self.pending.clear();
        }
    }

    fn lend(&mut self, is_lent: bool) {
        self.flush();
        self.is_lent = is_lent;
    }

    fn complain(&mut self, bytes: &[u8]) {
        self.flush();
        let _ = std::io::stderr().write_all(bytes);
    }
}
