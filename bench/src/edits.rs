//! Builds after an edit. No edit has been seen before, so no cache has its result.

use std::time::{SystemTime, UNIX_EPOCH};

use crate::Options;
use crate::contender::{Contender, Tool, time};
use crate::projects::{CXX, Project};
use crate::race::{race, report, report_mean};

const WITH_HOT_HEADERS: &[&str] = &["libuv1", "leveldb"];

/// Nine digits that differ for every round of every run.
pub fn fresh_numbers() -> impl Fn(usize) -> usize {
    let start = SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_millis() as usize;
    move |round| 100_000_000 + (start + round) % 900_000_000
}

/// The first edit is not timed: it shows rbuild what is being worked on.
fn race_edits(
    contenders: &[Contender],
    options: &Options,
    file: &str,
    text: impl Fn(usize) -> String,
    build: impl Fn(&Contender) -> f64,
) -> Vec<(Tool, f64)> {
    let number = fresh_numbers();
    let edit = |contender: &Contender, round| {
        contender.sandbox.write(file, text(number(round)));
        build(contender)
    };
    race(contenders, 1, |contender, _| edit(contender, options.rounds));
    race(contenders, options.rounds, edit)
}

/// Puts `text` inside the header's guard, if it ends with one.
fn append(header: &str, text: &str) -> String {
    let last_line = header.trim_end().rfind('\n').map_or(0, |newline| newline + 1);
    let place = if header[last_line..].starts_with("#endif") { last_line } else { header.len() };
    [&header[..place], text, &header[place..]].concat()
}

pub fn comment(options: &Options) {
    for project in options.projects(WITH_HOT_HEADERS) {
        let original = project.original(project.most_included);
        let reworded = |number| match original.contains("Copyright") {
            true => original.replacen("Copyright", &format!("Copyright {number}"), 1),
            false => format!("{original}// {number}\n"),
        };
        let times =
            race_edits(&project.built(options), options, project.most_included, reworded, Contender::build);
        report("edited comment", &project.label(options), &times, Some(10.0));
    }
}

pub fn appended(options: &Options, scenario: &str, line: impl Fn(usize) -> String) {
    for project in options.projects(WITH_HOT_HEADERS) {
        let original = project.original(project.most_included);
        let times = race_edits(
            &project.built(options),
            options,
            project.most_included,
            |number| append(&original, &line(number)),
            Contender::build,
        );
        report(scenario, &project.label(options), &times, Some(4.0));
    }
}

fn new_code(number: usize) -> String {
    format!("__attribute__((used)) static int edited(void) {{ return {number}; }}\n")
}

fn race_source_edits(
    project: &Project,
    contenders: &[Contender],
    options: &Options,
    build: impl Fn(&Contender) -> f64,
) -> Vec<(Tool, f64)> {
    let original = project.original(project.source);
    race_edits(contenders, options, project.source, |number| original.clone() + &new_code(number), build)
}

pub fn source(options: &Options) {
    let (mut compiles, mut builds) = (Vec::new(), Vec::new());
    for project in options.projects(CXX) {
        let (contenders, label) = (project.built(options), project.label(options));
        let compile = |contender: &Contender| {
            time(
                &mut contender
                    .build_command(&[format!("{}^", contender.sandbox.path(project.source).display())]),
            )
        };
        compiles.push(report(
            "source edit, the compile",
            &label,
            &race_source_edits(project, &contenders, options, compile),
            None,
        ));
        builds.push(report(
            "source edit, to programs",
            &label,
            &race_source_edits(project, &contenders, options, Contender::build),
            None,
        ));
    }
    report_mean("source edit, the compile", &compiles, 1.8);
    report_mean("source edit, to programs", &builds, 1.5);
}

pub fn header(options: &Options) {
    let mut ratios = Vec::new();
    for project in options.projects(CXX) {
        let original = project.original(project.header);
        let text = |number| {
            append(
                &original,
                &format!(
                    "#ifndef EDITED\n#define EDITED\n{}#endif\n",
                    new_code(number).replace("edited", "in_header")
                ),
            )
        };
        let times = race_edits(&project.built(options), options, project.header, text, Contender::build);
        ratios.push(report("header edit that changes code", &project.label(options), &times, None));
    }
    report_mean("header edit that changes code", &ratios, 1.3);
}

pub fn on_save(options: &Options) {
    for project in options.projects(CXX) {
        let mut contenders = project.built(options);
        contenders.iter_mut().for_each(|contender| contender.sandbox.set("RBUILD_BUILD_ON_SAVE", true));
        let after_a_pause = |contender: &Contender| {
            contender.rest();
            contender.build()
        };
        report(
            "source edit, built on save",
            &project.label(options),
            &race_source_edits(project, &contenders, options, after_a_pause),
            None,
        );
    }
}
