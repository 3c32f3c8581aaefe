//! Alternating rounds, and the table of their medians.

use crate::contender::{Contender, Tool};

pub fn print_heading() {
    println!("| scenario | project | Ninja | with ccache | rbuild | ratio | target |");
    println!("| --- | --- | --- | --- | --- | --- | --- |");
}

/// The median of what `measure` gives for each contender. Each round starts with the next of them.
pub fn race(
    contenders: &[Contender],
    rounds: usize,
    mut measure: impl FnMut(&Contender, usize) -> f64,
) -> Vec<(Tool, f64)> {
    let mut times = vec![Vec::new(); contenders.len()];
    for round in 0..rounds {
        for index in (0..contenders.len()).map(|turn| (turn + round) % contenders.len()) {
            times[index].push(measure(&contenders[index], round));
            contenders[index].rest();
        }
    }
    times.iter_mut().for_each(|times| times.sort_by(f64::total_cmp));
    contenders.iter().zip(times).map(|(contender, times)| (contender.tool, times[times.len() / 2])).collect()
}

fn verdict(ratio: f64, target: Option<f64>) -> String {
    target.map_or_else(String::new, |target| {
        format!("{target}x: {}", if ratio >= target { "met" } else { "missed" })
    })
}

/// Prints a row, and gives the faster peer's time divided by rbuild's.
pub fn report(scenario: &str, project: &str, times: &[(Tool, f64)], target: Option<f64>) -> f64 {
    let of = |wanted| times.iter().find(|&&(tool, _)| tool == wanted).map(|&(_, seconds)| seconds);
    let [ninja, ccache, rbuild] = [Tool::Ninja, Tool::Ccache, Tool::Rbuild].map(|tool| match of(tool) {
        None => String::new(),
        Some(seconds) if seconds < 1.0 => format!("{:.1} ms", seconds * 1e3),
        Some(seconds) => format!("{seconds:.2} s"),
    });
    let faster_peer = [Tool::Ninja, Tool::Ccache].into_iter().filter_map(of).fold(f64::INFINITY, f64::min);
    let ratio = faster_peer / of(Tool::Rbuild).expect("rbuild is always timed");
    println!(
        "| {scenario} | {project} | {ninja} | {ccache} | {rbuild} | {ratio:.2}x | {} |",
        verdict(ratio, target)
    );
    ratio
}

pub fn report_mean(scenario: &str, ratios: &[f64], target: f64) {
    let mean = (ratios.iter().map(|ratio| ratio.ln()).sum::<f64>() / ratios.len() as f64).exp();
    if ratios.len() > 1 {
        println!("| {scenario} | geometric mean | | | | {mean:.2}x | {} |", verdict(mean, Some(target)));
    }
}

pub fn remark(scenario: &str, project: &str, text: &str) {
    println!("| {scenario} | {project} | | | {text} | | |");
}
