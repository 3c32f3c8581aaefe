//! `rbuild lint`: faults that compilers and linkers accept. It looks at what has been built, and builds nothing.

mod definitions;
mod guards;
mod survey;

use std::collections::BTreeMap;

use bstr::ByteSlice;
use definitions::Definitions;
use parking_lot::Mutex;
use rbuild_protocol::cores;
use survey::survey;

use crate::cc::language::Language;
use crate::graph::FileId;
use crate::project::Project;
use crate::query;

#[derive(Default)]
pub struct Findings {
    /// By what they are about, so that each is said once.
    faults: BTreeMap<String, String>,
    /// For each reason, the units that it holds for.
    unchecked: BTreeMap<String, Vec<FileId>>,
    units: usize,
}

impl Findings {
    fn report(&mut self, subject: String, [(first, fault), (second, note)]: [(&str, String); 2]) {
        self.faults
            .entry(subject)
            .or_insert_with(|| format!("{first}: warning: {fault}\n{second}: note: {note}\n"));
    }

    fn pass_over(&mut self, source: FileId, reason: impl Into<String>) {
        self.unchecked.entry(reason.into()).or_default().push(source);
    }

    pub fn count(&self) -> usize {
        self.faults.len()
    }

    pub fn text(&self, project: &Project) -> String {
        let unchecked = self
            .unchecked
            .iter()
            .map(|(reason, sources)| format!("[rbuild] not checked: {reason} ({})\n", project.list(sources)));
        let summary = format!(
            "[rbuild] {} found in {} units\n",
            match self.count() {
                0 => "no fault".into(),
                1 => "1 fault".into(),
                count => format!("{count} faults"),
            },
            self.units
        );
        self.faults.values().cloned().chain(unchecked).chain([summary]).collect()
    }
}

pub fn lint(project: &mut Project) -> Result<Findings, String> {
    let (tasks, mut findings, mut objects) = (project.tasks(), Findings::default(), Vec::new());
    for &(id, task) in &tasks {
        let Some((object, source)) =
            query::shape(&project.db, task).unit().map(|unit| (unit.outputs[0], unit.source))
        else {
            continue;
        };
        match project.journal.get(id).is_some() && project.cause(id, task).is_none() {
            true => objects.push(object),
            false => findings.pass_over(source, "units that are not built, or are out of date"),
        }
    }
    if objects.is_empty() {
        return Err("no unit is up to date, and lint reads what has been built; run `rbuild` first".into());
    }
    findings.units = objects.len();
    let project = &*project;
    let unguarded = guards::check_names(project, &objects, &mut findings);
    let to_survey = |&object: &FileId| {
        let unit = project.unit_of(object)?;
        let language = unit.setup.setup(&project.db).language;
        let is_wanted = language == Language::Cxx
            || language == Language::C
                && project.own_files(object).iter().any(|file| unguarded.contains(file));
        is_wanted.then(|| {
            (
                object,
                unit.source,
                project.db.paths.get(unit.source),
                project.preprocessing(unit),
                language == Language::Cxx,
            )
        })
    };
    let (units, definitions) =
        (Vec::from_iter(objects.iter().filter_map(to_survey)), Mutex::new(Definitions::default()));
    let surveys = cores::share_out(&units, |(object, _, path, preprocessing, is_cxx)| {
        let survey = preprocessing.run(path, |preprocessor| survey(preprocessor, *is_cxx))?;
        definitions.lock().add(*object, survey.definitions);
        Ok::<_, String>(survey.repeats)
    });
    let mut definitions = definitions.into_inner();
    for ((object, source, .., is_cxx), survey) in units.iter().zip(surveys) {
        for repeat in survey.unwrap_or_else(|doubt| {
            findings.pass_over(
                *source,
                format!("the text of units that rbuild cannot preprocess, since {doubt}"),
            );
            Vec::new()
        }) {
            let (header, [first, second]) = (repeat.header.as_bstr(), &repeat.places);
            let fault = format!(
                "{header} has no include guard and is included again here: give it one, or `#pragma once`"
            );
            findings.report(
                format!("header {header}"),
                [(second, fault), (first, "it was first included here".into())],
            );
        }
        let has_debug_info =
            project.unit_of(*object).is_some_and(|unit| unit.setup.setup(&project.db).has_debug_info());
        match is_cxx.then(|| {
            query::layouts(&project.db, project.db.file(*object)).as_ref().filter(|_| has_debug_info)
        }) {
            Some(Some(layouts)) => definitions.add_layouts(*object, layouts),
            Some(None) => findings.pass_over(
                *source,
                "layouts that differ under the same tokens, in units without plain debug information",
            ),
            None => {}
        }
    }
    definitions.compare(
        project,
        &tasks,
        &units.iter().filter(|unit| unit.4).map(|unit| unit.0).collect::<Vec<_>>(),
        &mut findings,
    );
    Ok(findings)
}
