//! `rbuild doctor`: how much of a project each mechanism serves, and what holds back the rest.

use std::collections::BTreeMap;
use std::fmt::Write;

use bstr::ByteSlice;
use rbuild_protocol::{Context, cores};

use crate::cc::command::{NotCached, Recognised};
use crate::cc::flags::prefix_map;
use crate::cc::imprint::leaking_flag;
use crate::graph::{ActionId, FileId};
use crate::project::Project;
use crate::query::{self, Shape, Task, UnitShape};
use crate::reuse::NotSkipped;
use crate::reuse::preamble::NoPreamble;

/// Past so many units, an even sample of them is preprocessed.
const MOST_PREPROCESSED: usize = 200;
const MOST_REASONS: usize = 8;

/// A reason, and its remedy if there is one.
type Hindrance = (String, Option<String>);

#[derive(Default)]
struct Share {
    served: usize,
    held_back: BTreeMap<Hindrance, Vec<FileId>>,
}

impl Share {
    fn add(&mut self, file: FileId, hindrance: Option<Hindrance>) {
        match hindrance {
            None => self.served += 1,
            Some(hindrance) => self.held_back.entry(hindrance).or_default().push(file),
        }
    }

    fn write(&self, project: &Project, title: &str, text: &mut String) {
        let total = self.served + self.held_back.values().map(Vec::len).sum::<usize>();
        if let Some(percent) = (100 * self.served).checked_div(total) {
            let _ = writeln!(text, "{percent:3}%  {} of {total} {title}", self.served);
        }
        let mut reasons: Vec<_> = self.held_back.iter().collect();
        reasons.sort_by_key(|(_, files)| std::cmp::Reverse(files.len()));
        for ((reason, remedy), files) in reasons.iter().take(MOST_REASONS) {
            let _ = writeln!(text, "      {}, such as {}: {reason}", files.len(), project.show(files[0]));
            remedy.iter().for_each(|remedy| _ = writeln!(text, "        remedy: {remedy}"));
        }
        if let more @ 1.. = reasons.len().saturating_sub(MOST_REASONS) {
            let _ = writeln!(text, "      and {more} rarer reasons");
        }
    }
}

fn hindrance(reason: impl ToString, remedy: &str) -> Hindrance {
    (reason.to_string(), Some(remedy.to_owned()).filter(|remedy| !remedy.is_empty()))
}

fn not_cached(reason: &NotCached) -> Hindrance {
    let remedy = match reason {
        NotCached::Wrapper(_) => "call the compiler itself",
        NotCached::UnknownFlag(_) | NotCached::LinkTimeOptimisation => {
            "leave the flag out of everyday builds"
        }
        NotCached::Variable(_) => "unset it",
        NotCached::LinkerListsNoInputs => "use binutils 2.35 or later, lld or mold",
        NotCached::ReadsClock => "keep the date in one small unit, or give GCC a SOURCE_DATE_EPOCH",
        _ => "",
    };
    hindrance(reason, remedy)
}

fn not_skipped(reason: &NotSkipped) -> Hindrance {
    let remedy = match reason {
        NotSkipped::Flag(_) => "leave the flag out of everyday builds",
        NotSkipped::Warned => "mend the warning",
        NotSkipped::Checksums => "add -gdwarf-4",
        _ => "",
    };
    hindrance(reason, remedy)
}

fn no_preamble(reason: &NoPreamble) -> Hindrance {
    match reason {
        NoPreamble::NotSkipped(reason) => not_skipped(reason),
        NoPreamble::DebugInfo => hindrance(reason, "set RBUILD_DEBUG_INFO=equivalent"),
        _ => hindrance(reason, ""),
    }
}

fn not_shared(project: &Project, unit: &UnitShape) -> Option<Hindrance> {
    let (setup, root) = (unit.setup.setup(&project.db), project.db.checkout.project());
    if let Some(flag) = leaking_flag(setup) {
        return Some(hindrance(
            format!("under {} an object holds paths", bstr::BStr::new(flag)),
            "build at the same path everywhere",
        ));
    }
    let is_mapped = setup.has_flag(|flag| {
        !flag.starts_with(b"-fmacro") && prefix_map(flag).is_some_and(|(old, _)| root.starts_with(old))
    });
    (setup.has_debug_info() && !is_mapped).then(|| {
        hindrance(
            "its debug information holds this checkout's path",
            &format!("add -ffile-prefix-map={root}=."),
        )
    })
}

/// If GNU ld takes a good part of the wait after one edit.
fn slow_linker(project: &Project, tasks: &[(ActionId, Task)]) -> Option<String> {
    const NOTICEABLE: u32 = 300;
    let by_default = |task| {
        let Some(Recognised::Link(link)) = query::recognise(&project.db, task) else { return false };
        link.call.arguments.iter().all(|word| {
            word == "-fuse-ld=bfd" || !word.starts_with(b"-fuse-ld=") && !word.starts_with(b"--ld-path=")
        })
    };
    let links = tasks
        .iter()
        .filter(|&&(_, task)| matches!(query::shape(&project.db, task), Shape::Link(_)) && by_default(task));
    let (time, id) = links
        .filter_map(|&(id, _)| Some((project.journal.get(id)?.milliseconds, id)))
        .max()
        .filter(|&(time, _)| time >= NOTICEABLE)?;
    Some(format!(
        "linking {} takes {time} ms with the default linker\n        remedy: a faster one, with -fuse-ld=lld or -fuse-ld=mold\n",
        project.show(id.0)
    ))
}

pub fn examine(project: &mut Project, context: &Context) -> String {
    let (tasks, project) = (project.tasks(), &*project);
    let (db, [mut cached, mut links, mut skipped, mut preambles, mut shared]) =
        (&project.db, <[Share; 5]>::default());
    let (mut units, mut opaque) = (Vec::new(), 0);
    for &(id, task) in &tasks {
        let refusal = query::key(db, task).not_cached.as_ref().map(not_cached);
        match query::shape(db, task) {
            Shape::Opaque => opaque += 1,
            Shape::Archive(_) | Shape::Link(_) => links.add(id.0, refusal),
            Shape::Unit(unit) => {
                cached.add(unit.source, refusal.clone());
                shared.add(unit.source, refusal.clone().or_else(|| not_shared(project, unit)));
                units.push((id, task, unit, refusal));
            }
        }
    }
    let step = units.len().div_ceil(MOST_PREPROCESSED).max(1);
    let to_examine = |(id, task, unit, refusal): &(ActionId, Task, &UnitShape, Option<Hindrance>)| {
        let warned =
            project.journal.get(*id).is_some_and(|record| record.warned()).then_some(NotSkipped::Warned);
        let refusal = refusal.clone().or(warned.as_ref().map(not_skipped));
        let skip = refusal
            .clone()
            .or_else(|| project.standing_obstacle(*task, unit, context).as_ref().map(not_skipped));
        let request = project.preamble_request(*task, context);
        (
            unit.source,
            db.paths.get(unit.source),
            project.preprocessing(unit),
            skip,
            refusal.map_or(request.map_err(|reason| no_preamble(&reason)), Err),
        )
    };
    let sample: Vec<_> = units.iter().step_by(step).map(to_examine).collect();
    let verdicts = cores::share_out(&sample, |(_, path, preprocessing, skip, request)| {
        let general = |doubt: String| doubt.replacen(&*path.to_str_lossy(), "its source", 1);
        let doubted = |doubt| {
            hindrance(
                format!("only edits of comments are skipped, since {}", general(doubt)),
                "keep that out of the headers that many units read",
            )
        };
        let skip = skip.clone().or_else(|| {
            preprocessing.run(path, |preprocessor| preprocessor.for_each(drop)).err().map(doubted)
        });
        (
            skip,
            request.as_ref().map_or_else(
                |held| Some(held.clone()),
                |request| request.doubt().map(|doubt| hindrance(general(doubt), "")),
            ),
        )
    });
    for ((source, ..), (skip, preamble)) in sample.iter().zip(verdicts) {
        skipped.add(*source, skip);
        preambles.add(*source, preamble);
    }
    let (mut text, sampled) = (String::new(), if step > 1 { "sampled " } else { "" });
    cached.write(project, "compiles are cached", &mut text);
    links.write(project, "archives and links are cached", &mut text);
    skipped.write(project, &format!("{sampled}compiles can be skipped after a harmless edit"), &mut text);
    preambles.write(project, &format!("{sampled}compiles can use a preamble"), &mut text);
    shared.write(project, "compiles have flags that let other checkouts share them", &mut text);
    let _ = writeln!(text, "      {opaque} other commands follow Ninja's rules");
    text + &slow_linker(project, &tasks).map(|advice| format!("      {advice}")).unwrap_or_default()
}
