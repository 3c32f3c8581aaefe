//! rbuild's own output: a live view on a terminal, and otherwise a line for each command that ran.

use std::io::IsTerminal;
use std::path::PathBuf;
use std::time::Instant;

use anstream::{AutoStream, ColorChoice};
use bstr::ByteSlice;
use rbuild_protocol::{Level, Outcome, Progress, Reply, Step, Summary};

use super::live::Live;
use super::{Display, Screen, diagnostics, title, without_colours};

pub struct Lines {
    screen: Screen,
    live: Option<Live>,
    has_colours: bool,
    is_verbose: bool,
    /// Where the user stands, if not in the build directory.
    user: Option<PathBuf>,
    since: Instant,
}

impl Lines {
    pub fn new(is_verbose: bool, user: Option<PathBuf>, uses_standard_error: bool) -> Self {
        let (is_terminal, colours) = match uses_standard_error {
            true => (std::io::stderr().is_terminal(), AutoStream::choice(&std::io::stderr())),
            false => (std::io::stdout().is_terminal(), AutoStream::choice(&std::io::stdout())),
        };
        let is_terminal = is_terminal && std::env::var_os("TERM").is_some_and(|term| term != "dumb");
        let has_colours = colours != ColorChoice::Never;
        Self {
            screen: Screen { uses_standard_error, ..Screen::default() },
            live: (is_terminal && !is_verbose).then(|| Live::new(uses_standard_error)),
            has_colours,
            is_verbose,
            user,
            since: Instant::now(),
        }
    }

    fn line(&self, colour: &str, label: &str, text: &[u8]) -> Vec<u8> {
        let label = if self.has_colours && !label.is_empty() {
            format!("\x1b[1;{colour}m{label}\x1b[0m")
        } else {
            label.to_owned()
        };
        [b"[rbuild] ", label.as_bytes(), text.trim_ascii_end(), b"\n"].concat()
    }

    fn announce(&mut self, step: &Step, progress: Progress) {
        let count = format!("[{}/{}] ", progress.finished, progress.total);
        self.screen.write(&self.line("", "", &[count.as_bytes(), title(step, self.is_verbose)].concat()));
    }

    fn ended(&mut self, step: &Step, progress: Progress, outcome: Outcome, output: &[u8]) {
        let is_listed =
            self.live.is_none() && (outcome == Outcome::Ran || self.is_verbose) || !output.is_empty();
        if step.console && self.lends_console() {
            self.screen.lend(false);
        } else if is_listed {
            self.announce(step, progress);
        }
        if let Outcome::Failed(code) = outcome {
            self.screen.write(&self.line(
                "31",
                "failed: ",
                &[&bstr::join(" ", &step.outputs)[..], format!(" (exit {code})").as_bytes()].concat(),
            ));
            self.screen.write(&[&step.command[..], b"\n"].concat());
        }
        let output =
            self.user.as_ref().map_or_else(|| output.to_vec(), |user| diagnostics::relocate(output, user));
        self.screen.write(&if self.has_colours { output[..].into() } else { without_colours(&output) });
        if !output.is_empty() && !output.ends_with(b"\n") {
            self.screen.write(b"\n");
        }
    }

    fn hide_live(&mut self) {
        self.live.iter_mut().for_each(Live::hide);
    }

    pub fn note(&mut self, level: Level, text: &[u8]) {
        self.hide_live();
        match level {
            Level::Info | Level::Explain => self.screen.write(&self.line("", "", text)),
            Level::Hint => self.screen.complain(&self.line("", "", text)),
            Level::Warning => self.screen.complain(&self.line("35", "warning: ", text)),
            Level::Error | Level::Fatal => self.screen.complain(&self.line("31", "error: ", text)),
            Level::Stopped => self.screen.complain(&self.line("31", "stopped: ", text)),
        }
        self.screen.flush();
    }

    pub fn close(&mut self) {
        self.hide_live();
        self.screen.is_lent = false;
        self.screen.flush();
    }

    pub fn summarise(&mut self, summary: &Summary, is_dry_run: bool) {
        self.close();
        let Summary { compiled, unaffected, restored, archived, linked, ran, remote, failed, .. } = *summary;
        let counts = [
            (compiled, "compiled"),
            (remote, "of them remotely"),
            (unaffected, "unaffected"),
            (restored, "restored"),
            (archived, "archived"),
            (linked, "linked"),
            (ran, "ran"),
            (failed, "failed"),
        ];
        let counts: Vec<String> = counts
            .iter()
            .filter(|(count, _)| *count > 0)
            .map(|(count, name)| format!("{count} {name}"))
            .collect();
        let text = match counts.join(", ") {
            counts if counts.is_empty() && (summary.code != 0 || self.screen.uses_standard_error) => return,
            counts if counts.is_empty() => "up to date".to_owned(),
            counts if is_dry_run => format!("dry run: at most {counts}"),
            counts => format!("{counts} in {:.2} s", self.since.elapsed().as_secs_f64()),
        };
        self.note(Level::Info, text.as_bytes());
    }
}

impl Display for Lines {
    fn show(&mut self, reply: Reply) {
        match reply {
            Reply::Began { step, progress } if step.console && self.lends_console() => {
                self.hide_live();
                self.announce(&step, progress);
                self.screen.lend(true);
            }
            Reply::Began { step, progress } => {
                self.live
                    .iter_mut()
                    .for_each(|live| live.began(step.id, &title(&step, false).to_str_lossy(), progress));
            }
            Reply::Ended { step, progress, outcome, output } => {
                self.live.iter_mut().for_each(|live| live.ended(step.id, progress));
                self.ended(&step, progress, outcome, &output);
            }
            Reply::Note { level, text } => self.note(level, &text),
            Reply::Text(text) => self.screen.write(&text),
            _ => {}
        }
    }

    fn tick(&mut self) {
        if !self.screen.is_lent {
            if !self.screen.pending.is_empty() {
                self.hide_live();
                self.screen.flush();
            }
            self.live.iter_mut().for_each(Live::draw);
        }
    }

    fn lends_console(&self) -> bool {
        !self.screen.uses_standard_error
    }

    fn is_live(&self) -> bool {
        self.live.is_some()
    }
}
