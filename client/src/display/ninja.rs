//! Ninja's output, byte for byte: generators and editors read it.

use std::io::IsTerminal;
use std::time::{Duration, Instant};

use bstr::ByteSlice;
use rbuild_protocol::{Level, Outcome, Progress, Reply, Step};

use super::{Display, Screen, status_format, title, without_colours};

pub struct Ninja {
    screen: Screen,
    format: String,
    /// Each status line overwrites the last.
    overwrites: bool,
    has_colours: bool,
    is_verbose: bool,
    is_quiet: bool,
    is_at_line_start: bool,
    running: Vec<u32>,
    since: Instant,
}

fn elide(line: &[u8], width: usize) -> Vec<u8> {
    let plain = without_colours(line);
    if plain.len() <= width {
        return line.to_vec();
    }
    let kept = width.saturating_sub(3);
    [&plain[..kept / 2], &b"..."[..width.min(3)], &plain[plain.len() - (kept - kept / 2)..]].concat()
}

impl Ninja {
    pub fn new(is_verbose: bool, is_quiet: bool) -> Self {
        let is_terminal =
            std::io::stdout().is_terminal() && std::env::var_os("TERM").is_some_and(|term| term != "dumb");
        Self {
            screen: Screen::default(),
            format: std::env::var("NINJA_STATUS").unwrap_or_else(|_| "[%f/%t] ".into()),
            overwrites: is_terminal && !is_verbose && !is_quiet,
            has_colours: is_terminal || std::env::var_os("CLICOLOR_FORCE").is_some_and(|force| force != "0"),
            is_verbose,
            is_quiet,
            is_at_line_start: true,
            running: Vec::new(),
            since: Instant::now(),
        }
    }

    pub fn check_format(&self) -> Result<(), String> {
        let expanded = status_format::expand(&self.format, Progress::default(), 0, Duration::ZERO);
        expanded.map(drop).map_err(|unknown| format!("unknown placeholder '%{unknown}' in $NINJA_STATUS"))
    }

    fn on_new_line(&mut self, text: &[u8]) {
        if !self.is_at_line_start {
            self.screen.write(b"\n");
        }
        self.screen.write(text);
        self.is_at_line_start = text.is_empty() || text.ends_with(b"\n");
    }

    fn status(&mut self, step: &Step, progress: Progress) {
        if self.is_quiet {
            return;
        }
        let counts = status_format::expand(
            &self.format,
            progress,
            self.running.len().max(1) as u32,
            self.since.elapsed(),
        );
        let line = [counts.unwrap_or_default().as_bytes(), title(step, self.is_verbose)].concat();
        if self.overwrites {
            let width = rustix::termios::tcgetwinsize(std::io::stdout())
                .ok()
                .map(|size| usize::from(size.ws_col))
                .filter(|&width| width > 0);
            self.screen.write(&[b"\r", &elide(&line, width.unwrap_or(usize::MAX))[..], b"\x1b[K"].concat());
            self.is_at_line_start = false;
        } else {
            self.screen.write(&[&line[..], b"\n"].concat());
        }
    }

    pub fn note(&mut self, level: Level, text: &[u8]) {
        self.on_new_line(b"");
        let line = |start: &str, end: &str| [start.as_bytes(), text, end.as_bytes()].concat();
        match level {
            Level::Info => self.screen.write(&line("ninja: ", "\n")),
            Level::Stopped => self.screen.write(&line("ninja: build stopped: ", ".\n")),
            Level::Explain => self.screen.complain(&line("ninja explain: ", "\n")),
            Level::Warning => self.screen.complain(&line("ninja: warning: ", "\n")),
            Level::Error => self.screen.complain(&line("ninja: error: ", "\n")),
            Level::Fatal => self.screen.complain(&line("ninja: fatal: ", "\n")),
            Level::Hint => {}
        }
        self.screen.flush();
    }

    pub fn close(&mut self) {
        self.screen.is_lent = false;
        self.on_new_line(b"");
        self.screen.flush();
    }
}

impl Display for Ninja {
    fn show(&mut self, reply: Reply) {
        match reply {
            Reply::Began { step, progress } => {
                self.running.push(step.id);
                if step.console || self.overwrites && !self.screen.is_lent {
                    self.status(&step, progress);
                }
                if step.console {
                    self.on_new_line(b"");
                    self.screen.lend(true);
                }
            }
            Reply::Ended { step, progress, outcome, output } => {
                match step.console {
                    true => self.screen.lend(false),
                    false => self.status(&step, progress),
                }
                self.running.retain(|&id| id != step.id);
                if let Outcome::Failed(code) = outcome {
                    let label = format!("FAILED: [code={code}] ");
                    let label = if self.has_colours { format!("\x1b[31m{label}\x1b[0m") } else { label };
                    self.on_new_line(
                        &[label.as_bytes(), &bstr::join(" ", &step.outputs), b" \n", &step.command, b"\n"]
                            .concat(),
                    );
                }
                if !output.is_empty() {
                    self.on_new_line(&if self.has_colours {
                        output.as_bytes().into()
                    } else {
                        without_colours(&output)
                    });
                }
            }
            Reply::Note { level, text } => self.note(level, &text),
            Reply::Text(text) => self.screen.write(&text),
            _ => {}
        }
    }

    fn tick(&mut self) {
        self.screen.flush();
    }
}
