//! Builds in which nothing is new, or everything is.

use crate::contender::{Contender, Tool, Way};
use crate::edits::fresh_numbers;
use crate::projects::CXX;
use crate::race::{race, remark, report, report_mean};
use crate::{Options, generated};

const SMALL: &[&str] = &["libuv1", "leveldb"];

pub fn noop(options: &Options) {
    for project in options.projects(SMALL) {
        let times = race(&project.built(options), options.rounds * 5, |contender, _| contender.build());
        report("no-op", &project.label(options), &times, Some(1.0));
    }
}

pub fn large_noop(options: &Options) {
    const MOST_MEGABYTES: u64 = 400;
    let label = format!("{} units of 100 headers", options.units);
    let mut contenders = options.contenders(&format!("large {}", options.units));
    // With nothing to do, Ninja never calls ccache.
    contenders.retain(|contender| contender.tool != Tool::Ccache);
    for contender in &contenders {
        if !contender.is_configured() {
            generated::large(&contender.sandbox, options.units);
            contender.configure(options, &[]);
        }
        contender.build();
        contender.rest();
    }
    let target = if matches!(options.way, Way::NoDaemon | Way::ColdDaemon) { 1.0 } else { 50.0 };
    report(
        "no-op",
        &label,
        &race(&contenders, options.rounds * 3, |contender, _| contender.build()),
        Some(target),
    );
    let rbuild = contenders.last().expect("rbuild is the last");
    if rbuild.daemon_file("status").is_some() {
        let peak = rbuild.megabytes("VmHWM");
        remark("the daemon's peak memory", &label, &format!("{peak} MB (target: under {MOST_MEGABYTES})"));
    }
    let (source, number) = ("library0/unit0.c", fresh_numbers());
    let edited = race(&contenders, options.rounds, |contender, round| {
        let text = contender.sandbox.read(source);
        let start = text.split_once("x + ").expect("the unit adds a number").0;
        contender.sandbox.write(source, format!("{start}x + {}; }}\n", number(round)));
        contender.build()
    });
    report("source edit", &label, &edited, Some(1.0));
}

pub fn switch(options: &Options) {
    for project in options.projects(SMALL) {
        let (contenders, original) = (project.built(options), project.original(project.most_included));
        let versions = [
            original.clone()
                + "#ifndef OTHER\n#define OTHER\nstatic int other __attribute__((used)) = 1;\n#endif\n",
            original,
        ];
        let switch = |contender: &Contender, round: usize| {
            contender.sandbox.write(project.most_included, &versions[round % 2]);
            // ccache does not trust a header that was written a moment ago.
            std::thread::sleep(std::time::Duration::from_millis(200));
            contender.build()
        };
        race(&contenders, 2, switch);
        report(
            "switch between two built versions",
            &project.label(options),
            &race(&contenders, options.rounds, switch),
            Some(3.0),
        );
    }
}

pub fn refill(options: &Options) {
    // Ninja alone has no cache to refill from.
    let options = &Options { peers: vec![Tool::Ccache], ..options.clone() };
    for project in options.projects(SMALL) {
        let times = race(&project.built(options), options.rounds, |contender, _| {
            contender.clean();
            contender.build()
        });
        report("refill from a warm cache", &project.label(options), &times, Some(3.0));
    }
}

fn from_nothing(contender: &Contender, _: usize) -> f64 {
    contender.forget_everything();
    contender.build()
}

pub fn cold(options: &Options) {
    let mut ratios = Vec::new();
    for project in options.projects(&[&["libuv1"], CXX].concat()) {
        let ratio = report(
            "cold build",
            &project.label(options),
            &race(&project.configured(options), options.rounds, from_nothing),
            Some(0.97),
        );
        ratios.extend(CXX.contains(&project.package).then_some(ratio));
    }
    report_mean("cold build, C++", &ratios, 1.05);
}

pub fn cold_shared(options: &Options) {
    let contenders = options.contenders("shared prefix");
    for contender in &contenders {
        generated::shared_prefix(&contender.sandbox);
        contender.configure(options, &[]);
    }
    let label = format!("24 units with one heavy include, {}", options.configuration());
    report("cold build", &label, &race(&contenders, options.rounds, from_nothing), Some(1.5));
}
