//! The running jobs and the time left, redrawn in place.

use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use rbuild_protocol::Progress;

const MOST_JOBS_SHOWN: usize = 8;
const REDRAW: Duration = Duration::from_millis(80);

#[derive(Default)]
pub struct Live {
    bar: Option<ProgressBar>,
    running: Vec<(u32, String, Instant)>,
    progress: Progress,
    since: Option<Instant>,
    drawn: Option<Instant>,
    uses_standard_error: bool,
}

/// Scales the recorded durations of the remaining steps by how fast the finished ones went.
pub fn time_left(progress: Progress, elapsed: Duration) -> Option<Duration> {
    let left = progress.work_total.saturating_sub(progress.work_done);
    (progress.work_done > 0).then(|| elapsed.mul_f64(left as f64 / progress.work_done as f64))
}

impl Live {
    pub fn new(uses_standard_error: bool) -> Self {
        Self { uses_standard_error, ..Self::default() }
    }

    pub fn began(&mut self, id: u32, title: &str, progress: Progress) {
        self.running.push((id, title.replace(char::is_control, " "), Instant::now()));
        self.since.get_or_insert_with(Instant::now);
        self.progress = progress;
    }

    pub fn ended(&mut self, id: u32, progress: Progress) {
        self.running.retain(|(running, ..)| *running != id);
        self.since.get_or_insert_with(Instant::now);
        self.progress = progress;
    }

    pub fn hide(&mut self) {
        self.bar.take().inspect(|bar| bar.finish_and_clear());
    }

    pub fn draw(&mut self) {
        let Some(since) = self.since.filter(|_| self.drawn.is_none_or(|drawn| drawn.elapsed() >= REDRAW))
        else {
            return;
        };
        self.drawn = Some(Instant::now());
        let terminal = if self.uses_standard_error {
            console::Term::buffered_stderr()
        } else {
            console::Term::buffered_stdout()
        };
        let width = usize::from(terminal.size().1);
        let mut message = time_left(self.progress, since.elapsed())
            .map_or_else(String::new, |left| format!("about {} s left", left.as_secs() + 1));
        for (_, title, since) in self.running.iter().take(MOST_JOBS_SHOWN) {
            let line = format!("{:5.1} s  {title}", since.elapsed().as_secs_f64());
            message += &format!("\n{}", console::truncate_str(&line, width.saturating_sub(1), "..."));
        }
        let bar = self.bar.get_or_insert_with(|| {
            let style = ProgressStyle::with_template("[rbuild] [{bar:24}] {pos}/{len} {msg}")
                .expect("the template is valid");
            ProgressBar::with_draw_target(None, ProgressDrawTarget::term(terminal, 20))
                .with_style(style.progress_chars("=> "))
        });
        bar.update(|state| {
            state.set_len(self.progress.total.into());
            state.set_pos(self.progress.finished.into());
        });
        bar.set_message(message);
    }
}
