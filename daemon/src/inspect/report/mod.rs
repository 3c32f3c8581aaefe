//! `rbuild report`: where the time goes, as a page, a trace and a few lines.

mod costs;
mod page;
mod timeline;

use std::fmt::Write;
use std::path::Path;

use bstr::ByteSlice;
use costs::{Header, Program, Template};
use timeline::Step;

use crate::cc::command::file_name;
use crate::project::Project;

struct Report {
    directory: String,
    steps: Vec<Step>,
    headers: Vec<Header>,
    templates: Vec<Template>,
    programs: Vec<Program>,
}

fn duration(milliseconds: u64) -> String {
    if milliseconds < 1000 {
        format!("{milliseconds} ms")
    } else {
        format!("{:.1} s", milliseconds as f64 / 1e3)
    }
}

/// Leaves out the checkout's own path.
fn shorten(project: &Project, text: &str) -> String {
    text.replace(&format!("{}/", project.db.checkout.project()), "")
}

fn size(bytes: u64) -> String {
    humansize::format_size(bytes, humansize::DECIMAL.decimal_places(1))
}

impl Report {
    fn elapsed(&self) -> u64 {
        self.steps.iter().map(|step| step.end).max().unwrap_or(0)
    }

    fn critical_path(&self) -> impl Iterator<Item = &Step> + Clone {
        self.steps.iter().filter(|step| step.is_critical)
    }

    fn headline(&self) -> String {
        let [work, critical] =
            [self.steps.iter().map(Step::time).sum(), self.critical_path().map(Step::time).sum()]
                .map(duration);
        format!(
            "The last build took {} for {} steps, with {work} of work and a critical path of {critical}.",
            duration(self.elapsed()),
            self.steps.len()
        )
    }

    fn summary(&self) -> String {
        const SHOWN: usize = 3;
        let mut text = self.headline() + "\n";
        let mut slowest: Vec<&Step> = self.steps.iter().collect();
        slowest.sort_by_key(|step| std::cmp::Reverse(step.time()));
        let mut add = |title: &str, rows: Vec<(String, &str)>| {
            text.extend((!rows.is_empty()).then(|| format!("{title}:\n")));
            rows.iter().for_each(|(figure, name)| {
                _ = writeln!(text, "{figure:>11}  {}", name.chars().take(120).collect::<String>())
            });
        };
        add(
            "The slowest steps",
            slowest.iter().take(SHOWN).map(|step| (duration(step.time()), &*step.name)).collect(),
        );
        add(
            "The headers whose edits can cost most",
            self.headers.iter().take(SHOWN).map(|header| (duration(header.cost), &*header.name)).collect(),
        );
        add(
            "The most repeated template code",
            self.templates
                .iter()
                .take(SHOWN)
                .map(|template| (size(template.repeated_bytes), &*template.name))
                .collect(),
        );
        text
    }

    /// Chrome's trace events, which Perfetto opens.
    fn trace(&self) -> String {
        let event = |step: &Step| {
            let arguments = serde_json::json!({"why": step.story, "critical": step.is_critical});
            serde_json::json!({"name": step.name, "cat": step.deed(), "ph": "X", "ts": step.start * 1000, "dur": step.time() * 1000, "pid": 1, "tid": step.lane + 1, "args": arguments})
        };
        serde_json::json!({"displayTimeUnit": "ms", "traceEvents": self.steps.iter().map(event).collect::<Vec<_>>()}).to_string()
    }
}

/// Gives what to print.
pub fn write(project: &mut Project, page: &Path) -> Result<String, String> {
    let (tasks, steps) = (project.tasks(), timeline::steps(project));
    if steps.is_empty() {
        return Err("nothing has been built here yet; run `rbuild` first".into());
    }
    let report = Report {
        directory: format!(
            "{}, in {}",
            file_name(project.db.checkout.project()).as_bstr(),
            shorten(project, &project.db.root.to_string())
        ),
        steps,
        headers: costs::headers(project, &tasks),
        templates: costs::templates(project, &tasks),
        programs: costs::programs(project, &tasks),
    };
    let trace = page.with_extension("trace.json");
    for (path, text) in [(page, page::render(&report)), (&trace, report.trace())] {
        project
            .owner
            .replace(path, text.as_bytes())
            .map_err(|error| format!("cannot write {}: {error}", path.display()))?;
    }
    Ok(format!(
        "{}[rbuild] the page is {}, and the trace for Perfetto is {}\n",
        report.summary(),
        page.display(),
        trace.display()
    ))
}
