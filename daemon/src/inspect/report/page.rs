//! The report as one page. It has no script and loads nothing, and every name goes in as text.

use std::collections::BTreeMap;

use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::timeline::Step;
use super::{Report, duration, size};

const STYLE: &str = "
:root { color-scheme: light dark; font: 14px/1.45 system-ui, sans-serif }
body { max-width: 76rem; margin: 1.5rem auto; padding: 0 1rem }
h1 { font-size: 1.4rem; overflow-wrap: anywhere } h2 { font-size: 1.1rem; margin: 1.6rem 0 .3rem } p { margin: .3rem 0 }
table { border-collapse: collapse; width: 100%; table-layout: fixed }
th, td { text-align: left; padding: .15rem .5rem; vertical-align: top; border-top: 1px solid #8883; overflow-wrap: anywhere }
.figure { width: 6rem; text-align: right; font-variant-numeric: tabular-nums }
.why, small { white-space: pre-line; opacity: .75 } summary { cursor: pointer; padding: .1rem 0 }
svg { width: 100%; display: block } text { fill: currentColor; font-size: 12px } line { stroke: #8885 }
rect { fill: #4c84c4 } rect.critical { fill: #d9622b } rect:hover { opacity: .6 }";

const LANE_HEIGHT: usize = 20;
const FIRST_ROWS: usize = 4;

fn timeline(report: &Report) -> Markup {
    let share = |time: u64| format!("{:.3}%", time as f64 * 100.0 / report.elapsed().max(1) as f64);
    let lanes = report.steps.iter().map(|step| step.lane + 1).max().unwrap_or(1);
    let lane = (LANE_HEIGHT * 24 / lanes).clamp(3, LANE_HEIGHT);
    let gap = report.elapsed() / 1000;
    html! {
        svg height=(lanes * lane + LANE_HEIGHT) role="img" aria-label="The steps of the last build over time" {
            @for time in (0..5).map(|fifth| report.elapsed() * fifth / 5) {
                line x1=(share(time)) x2=(share(time)) y2="100%" {}
                text x=(share(time)) dx="3" y="12" { (duration(time)) }
            }
            @for step in report.steps.iter().filter(|step| step.time() > 0) {
                rect.critical[step.is_critical] x=(share(step.start)) width=(share(step.time() - gap.min(step.time() / 4))) y=(LANE_HEIGHT + step.lane * lane) height=(lane - 1) {
                    title { (step.name) ", " (duration(step.time())) }
                }
            }
        }
    }
}

fn step_table<'a>(steps: impl Iterator<Item = &'a Step>) -> Markup {
    html! { table { @for step in steps { tr { td.figure { (duration(step.time())) } td { (step.name) } td.why { (step.story) } } } } }
}

/// The first rows, and the rest on request.
fn ranking(figures: [&str; 2], name: &str, rows: Vec<([String; 2], Markup)>) -> Markup {
    let (first, rest) = rows.split_at(rows.len().min(FIRST_ROWS));
    let body = |rows: &[([String; 2], Markup)]| html! { @for (figures, name) in rows { tr { @for figure in figures { td.figure { (figure) } } td { (name) } } } };
    html! {
        @if rows.is_empty() { p { "There are none." } } @else {
            table { tr { @for figure in figures { th.figure { (figure) } } th { (name) } } (body(first)) }
            @if !rest.is_empty() { details { summary { (rest.len()) " more" } table { (body(rest)) } } }
        }
    }
}

pub fn render(report: &Report) -> String {
    let mut deeds = BTreeMap::<&str, Vec<&Step>>::new();
    report.steps.iter().for_each(|step| deeds.entry(step.deed()).or_default().push(step));
    deeds.values_mut().for_each(|steps| steps.sort_by_key(|step| std::cmp::Reverse(step.time())));
    let headers = report.headers.iter().map(|header| {
        (
            [duration(header.cost), header.units.to_string()],
            html! { (header.name) br; small { (header.chain.join(" → ")) } },
        )
    });
    let templates = report.templates.iter().map(|template| {
        ([size(template.repeated_bytes), template.units.to_string()], html! { code { (template.name) } })
    });
    let programs = report.programs.iter().map(|program| {
        let sections: Vec<String> =
            program.sections.iter().take(8).map(|(name, bytes)| format!("{name} {}", size(*bytes))).collect();
        let code = program
            .sections
            .iter()
            .filter(|(name, _)| name.starts_with(".text"))
            .map(|(_, bytes)| bytes)
            .sum();
        ([size(program.size), size(code)], html! { (program.name) br; small { (sections.join(" · ")) } })
    });
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width";
                meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'";
                title { "rbuild: " (report.directory) }
                style { (PreEscaped(STYLE)) }
            }
            body {
                h1 { "Build report for " (report.directory) }
                p { (report.headline()) }
                h2 { "Timeline" }
                (timeline(report))
                h2 { "Critical path" }
                p { "The longest chain of steps that wait for one another, orange above. More cores cannot make the build shorter than this." }
                (step_table(report.critical_path()))
                h2 { "What was done, and why" }
                @for (deed, steps) in &deeds { details { summary { (deed) ": " (steps.len()) } (step_table(steps.iter().copied())) } }
                h2 { "Headers, by what an edit can cost" }
                p { "The compile time of all units that read each, with its chain of includes in the slowest." }
                (ranking(["cost", "units"], "header", headers.collect()))
                h2 { "Templates that many units instantiate" }
                p { "Code that is compiled again and again, and linked once. These are candidates for " code { "extern template" } "." }
                (ranking(["repeated", "units"], "instance", templates.collect()))
                h2 { "Programs and shared libraries" }
                (ranking(["file", "code"], "name and largest sections", programs.collect()))
            }
        }
    };
    page.into_string()
}
