//! `NINJA_STATUS`.

use std::time::Duration;

use rbuild_protocol::Progress;

use super::live::time_left;

fn clock(time: Duration) -> String {
    match time.as_secs() {
        seconds @ 3600.. => format!("{}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60),
        seconds => format!("{:02}:{:02}", seconds / 60, seconds % 60),
    }
}

/// Fails with a placeholder that is not known.
pub fn expand(format: &str, progress: Progress, running: u32, elapsed: Duration) -> Result<String, char> {
    let (mut text, mut letters, left) = (String::new(), format.chars(), time_left(progress, elapsed));
    let share = |part: u64, whole: u64| format!("{:3}%", 100 * part / whole.max(1));
    while let Some(letter) = letters.next() {
        text += &match (letter == '%').then(|| letters.next().unwrap_or('\0')) {
            None | Some('%') => letter.to_string(),
            Some('s') => progress.started.to_string(),
            Some('t') => progress.total.to_string(),
            Some('r') => running.to_string(),
            Some('u') => progress.total.saturating_sub(progress.started).to_string(),
            Some('f') => progress.finished.to_string(),
            Some('o' | 'c') if progress.finished == 0 => "?".into(),
            Some('o' | 'c') => format!("{:.1}", f64::from(progress.finished) / elapsed.as_secs_f64()),
            Some('p') => share(progress.finished.into(), progress.total.into()),
            Some('P') => share(progress.work_done, progress.work_total),
            Some('e') => format!("{:.3}", elapsed.as_secs_f64()),
            Some('w') => clock(elapsed),
            Some('E') => left.map_or("?".into(), |left| format!("{:.3}", left.as_secs_f64())),
            Some('W') => left.map_or("?".into(), clock),
            Some(unknown) => return Err(unknown),
        };
    }
    Ok(text)
}
