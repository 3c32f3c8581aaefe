//! One JSON object a line.

use std::path::PathBuf;
use std::time::Instant;

use bstr::{BString, ByteSlice};
use rbuild_protocol::{Level, Outcome, Reply, StepKind, Summary};
use serde::Serialize;

use super::{Display, Screen, diagnostics, title, without_colours};

#[derive(Serialize)]
#[serde(tag = "event", rename_all = "snake_case")]
enum Event {
    Diagnostic {
        #[serde(flatten)]
        diagnostic: diagnostics::Diagnostic,
        output: String,
        standing: bool,
    },
    Started {
        kind: StepKind,
        description: String,
        outputs: Vec<String>,
    },
    Finished {
        kind: StepKind,
        description: String,
        outputs: Vec<String>,
        result: &'static str,
        code: i32,
        text: String,
        finished: u32,
        total: u32,
    },
    Message {
        level: &'static str,
        text: String,
    },
    Answer {
        text: String,
    },
    Test {
        name: String,
        passed: bool,
    },
    Summary {
        ok: bool,
        compiled: u32,
        unaffected: u32,
        restored: u32,
        linked: u32,
        ran: u32,
        remote: u32,
        failed: u32,
        seconds: f64,
    },
}

pub struct Json {
    screen: Screen,
    user: Option<PathBuf>,
    since: Instant,
    /// It comes in pieces, which can end in the middle of a line.
    answer: Vec<u8>,
}

fn text(bytes: &[u8]) -> String {
    bytes.to_str_lossy().into_owned()
}

fn texts(list: &[BString]) -> Vec<String> {
    list.iter().map(|bytes| text(bytes)).collect()
}

impl Json {
    pub fn new(user: Option<PathBuf>, uses_standard_error: bool) -> Self {
        Self {
            screen: Screen { uses_standard_error, ..Screen::default() },
            user,
            since: Instant::now(),
            answer: Vec::new(),
        }
    }

    fn emit(&mut self, event: &Event) {
        serde_json::to_writer(&mut self.screen.pending, event).expect("an event is plain data");
        self.screen.write(b"\n");
    }

    fn diagnostics(&mut self, output: &[u8], printed: &[u8], standing: bool) {
        for diagnostic in diagnostics::parse(&without_colours(printed)) {
            self.emit(&Event::Diagnostic { diagnostic, output: text(output), standing });
        }
    }

    pub fn test(&mut self, name: String, passed: bool) {
        self.emit(&Event::Test { name, passed });
    }

    pub fn summarise(&mut self, summary: &Summary) {
        if summary.is_declined {
            return;
        }
        let answer = std::mem::take(&mut self.answer);
        self.diagnostics(b"", &answer, false);
        answer.lines().for_each(|line| self.emit(&Event::Answer { text: text(line) }));
        let Summary { compiled, unaffected, restored, linked, ran, remote, failed, code, .. } = *summary;
        let seconds = self.since.elapsed().as_micros() as f64 / 1e6;
        self.emit(&Event::Summary {
            ok: code == 0,
            compiled,
            unaffected,
            restored,
            linked,
            ran,
            remote,
            failed,
            seconds,
        });
        self.screen.flush();
    }
}

impl Display for Json {
    fn show(&mut self, reply: Reply) {
        let event = match reply {
            Reply::Began { step, .. } => Event::Started {
                kind: step.kind,
                description: text(title(&step, false)),
                outputs: texts(&step.outputs),
            },
            Reply::Ended { step, progress, outcome, output } => {
                let (result, code) = match outcome {
                    Outcome::Ran => ("ran", 0),
                    Outcome::Restored => ("restored", 0),
                    Outcome::Unaffected => ("unaffected", 0),
                    Outcome::Failed(code) => ("failed", code),
                };
                self.diagnostics(&step.outputs[0], &output, false);
                let output = without_colours(&output);
                let output = self
                    .user
                    .as_ref()
                    .map_or_else(|| text(&output), |user| text(&diagnostics::relocate(&output, user)));
                let (description, outputs) = (text(title(&step, false)), texts(&step.outputs));
                Event::Finished {
                    kind: step.kind,
                    description,
                    outputs,
                    result,
                    code,
                    text: output,
                    finished: progress.finished,
                    total: progress.total,
                }
            }
            Reply::Note { level, text: message } => {
                let level = match level {
                    Level::Info | Level::Explain | Level::Hint => "info",
                    Level::Warning => "warning",
                    Level::Error | Level::Fatal | Level::Stopped => "error",
                };
                Event::Message { level, text: text(&message) }
            }
            Reply::Text(piece) => return self.answer.extend_from_slice(&piece),
            Reply::Recalled { output, text } => return self.diagnostics(&output, &text, true),
            _ => return,
        };
        self.emit(&event);
    }

    fn tick(&mut self) {
        self.screen.flush();
    }

    fn lends_console(&self) -> bool {
        false
    }
}
