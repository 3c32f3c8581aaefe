//! A CI job whose objects another job, at another path, has put on an HTTP server.

use std::time::Duration;

use rbuild_tests::debian;
use rbuild_tests::programs::recent;
use rbuild_tests::servers::{Server, delayed};

use crate::Options;
use crate::contender::{Contender, Tool, Way};
use crate::race::{race, report};

fn checkouts(options: &Options, name: &str) -> Vec<Contender> {
    let mut contenders = options.contenders(name);
    for contender in &mut contenders {
        if !contender.is_configured() {
            contender.sandbox.copy_in(&debian::source("libuv1"));
            contender.configure(options, &["-DBUILD_TESTING=OFF"]);
        }
        contender.sandbox.set("CCACHE_BASEDIR", contender.sandbox.path("").display());
        // ccache is faster if it does not fill its local cache too.
        contender.sandbox.set("CCACHE_REMOTE_ONLY", true);
    }
    contenders
}

fn point_at(contenders: &mut [Contender], port: u16, mode: &str) {
    for Contender { sandbox, .. } in contenders {
        sandbox.set("CCACHE_REMOTE_STORAGE", format!("http://127.0.0.1:{port}/ccache"));
        sandbox.set("RBUILD_REMOTE_CACHE", format!("http://127.0.0.1:{port}/rbuild"));
        sandbox.set("RBUILD_REMOTE_CACHE_MODE", mode);
    }
}

fn job(contender: &Contender, _: usize) -> f64 {
    contender.forget_everything();
    contender.build()
}

fn assert_compiled_nothing(contender: &Contender) {
    let sandbox = &contender.sandbox;
    match contender.tool {
        Tool::Rbuild => assert!(
            sandbox.rbuild(&["cache", "stats", "--json"]).events()[0]["misses"]
                .as_object()
                .unwrap()
                .is_empty()
        ),
        _ => drop(
            sandbox
                .run(recent("ccache"), &["--print-stats"])
                .says("\ncache_miss\t0\n")
                .says("\npreprocessed_cache_hit\t0\n"),
        ),
    }
}

pub fn run(options: &Options) {
    let options = Options {
        peers: vec![Tool::Ccache],
        build_type: "Release".into(),
        way: Way::NoDaemon,
        ..options.clone()
    };
    let (server, mut writers, mut readers) = (
        Server::nginx("", false),
        checkouts(&options, "remote writer"),
        checkouts(&options, "remote fresh checkout"),
    );
    point_at(&mut writers, server.port, "read-write");
    race(&writers, 1, job);
    let far = delayed(&server, Duration::from_millis(30));
    for (port, scenario, target) in
        [(server.port, "remote cache", 2.0), (far, "remote cache, 30 ms away", 4.0)]
    {
        point_at(&mut readers, port, "read");
        let times = race(&readers, options.rounds, job);
        readers.iter().for_each(assert_compiled_nothing);
        report(scenario, &format!("libuv1, {}", options.configuration()), &times, Some(target));
    }
}
