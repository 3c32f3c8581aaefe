//! Compiles on another machine, which here is BuildBox with this machine's `/usr`.

use std::process::Stdio;

use rbuild_tests::servers::Server;
use rbuild_tests::{Run, Sandbox, debian, wait_until};
use rustix::process::Signal;

use crate::fixtures::cmake_project;
use crate::remote_cache::warnings;

fn project(server: &Server) -> Sandbox {
    let mut sandbox = cmake_project();
    sandbox.set("RBUILD_REMOTE_EXEC", server.address("grpc"));
    sandbox.cmake(&["-DCMAKE_BUILD_TYPE=Debug", "-DCMAKE_C_FLAGS=-Wall"]);
    sandbox
}

/// With one job here, the other two units go to the cluster.
#[track_caller]
fn build(sandbox: &Sandbox) -> Run {
    sandbox.rbuild(&["--json", "-j1"]).exits(0)
}

#[track_caller]
fn assert_builds_here(sandbox: &Sandbox, warning: &str) {
    let run = build(sandbox);
    let warnings = warnings(&run);
    assert!(warnings.len() == 1 && warnings[0].contains(warning), "{warnings:?}");
    assert_eq!((run.counts().compiled, run.counts().remote), (3, 0));
    sandbox.assert_plain();
}

fn leveldb(server: &Server) -> Sandbox {
    let mut sandbox = Sandbox::default();
    sandbox.copy_in(&debian::source("leveldb"));
    sandbox.cmake(&[debian::cmake_arguments("leveldb"), &["-DCMAKE_BUILD_TYPE=Debug"]].concat());
    sandbox.set("RBUILD_REMOTE_EXEC", server.address("grpc"));
    sandbox.set("RBUILD_REMOTE_EXEC_JOBS", 2);
    sandbox
}

#[test]
fn leveldb_gets_the_same_objects_even_if_the_server_is_killed_in_mid_build() {
    let server = Server::buildbox(&[]);
    let sandbox = leveldb(&server);
    let build = sandbox
        .rbuild_command(&["--json", "-j1"])
        .stdout(std::fs::File::create(sandbox.path("events")).unwrap())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    wait_until("most units are compiled", || {
        sandbox.read("events").matches(r#""event":"finished""#).count() > 28
    });
    drop(server);
    let run = Run { out: String::new(), ..build.wait_with_output().unwrap().into() }.exits(0);
    let run = Run { out: sandbox.read("events"), ..run };
    let counts = run.counts();
    assert!(counts.remote >= 10 && counts.remote < counts.compiled, "{counts:?} {:?}", warnings(&run));
    assert_eq!(warnings(&run).len(), 1);
    sandbox.assert_plain();
}

#[test]
fn over_tls_with_a_token_and_with_warnings_and_errors_as_here() {
    let server = Server::buildbox(&[]);
    let front = Server::nginx(
        &format!("if ($http_x_token != hunter22) {{ return 401; }} grpc_pass 127.0.0.1:{};", server.port),
        true,
    );
    let mut sandbox = project(&server);
    sandbox.set("RBUILD_REMOTE_EXEC", front.address("grpcs"));
    sandbox.set("RBUILD_REMOTE_CERTIFICATES", front.path("authority.pem").display());
    sandbox.set("RBUILD_REMOTE_EXEC_PROPERTIES", "OSFamily=linux");
    assert_builds_here(&sandbox, "401");

    sandbox.set("RBUILD_REMOTE_EXEC_HEADERS", "x-token=hunter22");
    let sources = ["area.c", "other.c", "main.c"];
    sources.iter().for_each(|source| sandbox.append(source, "static int idle;\n"));
    let run = build(&sandbox);
    assert_eq!((run.counts().remote, warnings(&run)), (2, Vec::new()));
    assert_eq!(run.events().iter().filter(|event| event["event"] == "diagnostic").count(), 3);
    sandbox.rbuild(&["why"]).says("another machine");
    sandbox.assert_plain();

    sources.iter().for_each(|source| sandbox.append(source, "nonsense\n"));
    let counts = sandbox.rbuild(&["--json", "-j1", "-k0"]).exits(1).counts();
    assert_eq!((counts.failed, counts.remote), (3, 0));
}

#[test]
fn a_worker_with_another_assembler_or_other_system_headers_is_not_used() {
    let other = Sandbox::with(&[("stdc-predef.h", "#define OTHER\n"), ("include/optional.h", "")]);
    other.shell("cp /usr/bin/as as && echo >> as");
    let assembler = std::fs::canonicalize("/usr/bin/as").unwrap();
    for (file, place, named) in [
        ("as", assembler.to_str().unwrap(), "/as is not"),
        ("stdc-predef.h", "/usr/include/stdc-predef.h", "stdc-predef.h is not"),
        ("include", "/usr/local/include", "optional.h is not"),
    ] {
        let server = Server::buildbox(&[format!("{}:{place}", other.path(file).display())]);
        let sandbox = project(&server);
        for source in ["area.c", "other.c", "main.c"] {
            sandbox.append(source, "#if __has_include(<optional.h>)\nstatic int optional = 1;\n#endif\n");
        }
        assert_builds_here(&sandbox, named);
    }
}

#[test]
fn a_stalled_cluster_holds_no_build_up() {
    let server = Server::buildbox(&[]);
    server.signal(Signal::STOP);
    assert_builds_here(&project(&server), "the cluster at");
}
