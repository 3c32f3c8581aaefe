//! Remote caches, on real servers, and what their faults cost.

use std::process::Stdio;

use rbuild_tests::servers::{S3_KEYS, Server};
use rbuild_tests::{Counts, Run, Sandbox, debian, wait_until};
use rustix::process::Signal;

use crate::fixtures::{GATE, cmake_project};

fn checkout(address: &str, mode: &str, variables: &[(&str, &str)]) -> Sandbox {
    let mut sandbox = cmake_project();
    variables
        .iter()
        .chain(&[("RBUILD_REMOTE_CACHE", address), ("RBUILD_REMOTE_CACHE_MODE", mode)])
        .for_each(|(name, value)| sandbox.set(name, value));
    sandbox
}

pub fn warnings(run: &Run) -> Vec<String> {
    run.events()
        .iter()
        .filter(|event| event["level"] == "warning")
        .map(|event| event["text"].as_str().unwrap().to_owned())
        .collect()
}

#[track_caller]
fn job(sandbox: &Sandbox) -> (Counts, Vec<String>) {
    let run = sandbox.rbuild(&["--json", "--no-daemon"]).exits(0);
    (run.counts(), warnings(&run))
}

#[track_caller]
fn assert_shares(address: &str, variables: &[(&str, &str)]) {
    for (mode, compiled) in [("read", 3), ("read-write", 3), ("read", 0)] {
        let sandbox = checkout(address, mode, variables);
        let (counts, warnings) = job(&sandbox);
        assert_eq!((counts.compiled, warnings), (compiled, Vec::new()), "{mode}");
        if compiled == 0 {
            sandbox.rbuild(&["why", "main.c"]).says("came from the remote cache");
            sandbox.assert_plain();
        }
    }
}

#[track_caller]
fn assert_builds_with_one_warning(sandbox: &Sandbox, expected: &str) -> String {
    let (counts, mut warnings) = job(sandbox);
    assert!(
        counts.compiled == 3 && warnings.len() == 1 && warnings[0].contains(expected),
        "{counts:?} {warnings:?}"
    );
    assert_eq!(sandbox.shell("build/app"), "3 9");
    warnings.remove(0)
}

#[test]
fn a_shared_folder_whose_entries_others_can_read() {
    let place = Sandbox::default();
    assert_shares(&format!("file://{}/a%20cache", place.top.display()), &[]);
    assert_eq!(
        place.shell("mkdir like && touch like/this && find '../a cache' -printf '%m\n' | sort -u"),
        place.shell("find like -printf '%m\n' | sort -u")
    );
}

#[test]
fn nginx_over_tls_with_a_token_that_is_never_shown_or_stored() {
    let server = Server::nginx(
        "if ($http_authorization != 'Bearer hunter22') { return 401 \"not $http_authorization\"; }",
        true,
    );
    let (address, authority) = (server.address("https") + "/team", server.path("authority.pem"));
    let trusting = ("RBUILD_REMOTE_CERTIFICATES", authority.to_str().unwrap());
    let token = ("RBUILD_REMOTE_CACHE_HEADERS", "Authorization: Bearer hunter22");
    assert_shares(&address, &[trusting, token]);
    assert_builds_with_one_warning(&checkout(&address, "read", &[token]), "certificate");

    let wrong = [trusting, ("RBUILD_REMOTE_CACHE_HEADERS", "authorization=Bearer hunter33")];
    for sandbox in [
        checkout(&address, "read-write", &wrong),
        checkout(&address.replace("//", "//user:hunter33@"), "read", &[trusting]),
    ] {
        let warning = assert_builds_with_one_warning(&sandbox, "401");
        assert!(!warning.contains("hunter") && !warning.contains("dXNlcj"), "{warning}");
        assert_eq!(sandbox.run("grep", &["-rl", "hunter", ".."]).out, "");
    }
}

#[test]
fn s3() {
    let server = Server::s3();
    let endpoint = server.address("http");
    let endpoint = ("AWS_ENDPOINT_URL", endpoint.as_str());
    assert_shares("s3://cache/some/prefix", &[S3_KEYS[0], S3_KEYS[1], endpoint]);
    assert_builds_with_one_warning(
        &checkout("s3://cache", "read", &[S3_KEYS[0], ("AWS_SECRET_ACCESS_KEY", "wrong"), endpoint]),
        "403",
    );
}

#[test]
fn buildbox() {
    assert_shares(&Server::buildbox(&[]).address("grpc"), &[]);
}

#[test]
fn a_fresh_checkout_of_libuv_compiles_nothing() {
    let server = Server::nginx("", false);
    for (mode, is_first) in [("read-write", true), ("read", false)] {
        let mut sandbox = Sandbox::default();
        sandbox.set("RBUILD_REMOTE_CACHE", server.address("http"));
        sandbox.set("RBUILD_REMOTE_CACHE_MODE", mode);
        sandbox.copy_in(&debian::source("libuv1"));
        sandbox.cmake(&["-DCMAKE_BUILD_TYPE=Release", "-DBUILD_TESTING=OFF"]);
        let (counts, warnings) = job(&sandbox);
        assert!((counts.compiled > 0) == is_first && warnings.is_empty(), "{counts:?} {warnings:?}");
        if !is_first {
            sandbox.assert_plain();
        }
    }
}

#[test]
fn a_stalled_or_dead_server_costs_one_warning() {
    for (server, scheme) in [(Server::nginx("", false), "http"), (Server::buildbox(&[]), "grpc")] {
        server.signal(Signal::STOP);
        assert_builds_with_one_warning(&checkout(&server.address(scheme), "read-write", &[]), "too long");
        server.signal(Signal::KILL);
        assert_builds_with_one_warning(&checkout(&server.address(scheme), "read-write", &[]), "is not used");
    }
}

#[test]
fn a_full_server_is_still_read() {
    let server = Server::nginx(
        "set $refused none; if (-f $document_root/full) { set $refused PUT; } if ($request_method = $refused) { return 507; }",
        false,
    );
    job(&checkout(&server.address("http"), "read-write", &[]));
    std::fs::write(server.path("data/full"), "").unwrap();
    let sandbox = checkout(&server.address("http"), "read-write", &[]);
    sandbox.append("other.c", "int more;\n");
    let (counts, warnings) = job(&sandbox);
    assert!(
        counts.compiled == 1 && warnings.len() == 1 && warnings[0].contains("takes no uploads"),
        "{warnings:?}"
    );
}

#[test]
fn damaged_entries_are_compiled_and_a_writer_mends_them() {
    let server = Server::nginx("", false);
    let address = server.address("http");
    job(&checkout(&address, "read-write", &[]));
    // The first puts whole objects under the wrong digests.
    for (shelf, damage) in [
        ("objects", "mv $1 x && mv $2 $1 && mv $3 $2 && mv x $3"),
        ("objects", "truncate -s 40 $@"),
        ("offers", "truncate -s 40 $@"),
    ] {
        let sandbox = checkout(&address, "read-write", &[]);
        sandbox.shell(&format!(
            "set -- $(find {} -type f) && {damage}",
            server.path(&format!("data/v1/{shelf}")).display()
        ));
        assert_builds_with_one_warning(&sandbox, "damaged");
    }
    assert_eq!(job(&checkout(&address, "read", &[])).0.compiled, 0);
}

#[test]
fn a_server_that_is_killed_in_mid_build() {
    let server = Server::nginx("", false);
    let project = || {
        let sandbox = checkout(&server.address("http"), "read-write", &[]);
        sandbox.append(
            "CMakeLists.txt",
            "add_custom_target(gate COMMAND sh ../gate DEPENDS shapes)\nadd_dependencies(app gate)\n",
        );
        sandbox.write("gate", GATE.replace("$$$$", "$$"));
        sandbox
    };
    let (writer, reader) = (project(), project());
    writer.write("build/go", "");
    job(&writer);
    let build = reader.rbuild_command(&["--json"]).stdout(Stdio::piped()).spawn().unwrap();
    wait_until("the library has been built", || reader.path("build/started").exists());
    drop(server);
    reader.write("build/go", "");
    let run = Run::from(build.wait_with_output().unwrap()).exits(0);
    assert_eq!((run.counts().restored, run.counts().compiled, warnings(&run).len()), (2, 1, 1));
    reader.assert_plain();
}

#[test]
fn what_rests_on_skipping_is_not_uploaded() {
    let server = Server::nginx("", false);
    let [writer, reader] = ["read-write", "read"].map(|mode| checkout(&server.address("http"), mode, &[]));
    job(&writer);
    for sandbox in [&writer, &reader] {
        sandbox.append("include/shape.h", "// A remark.\n");
    }
    assert_eq!((job(&writer).0.unaffected, job(&reader).0.compiled), (2, 2));
}

#[test]
fn a_bad_setting_is_named_and_not_repeated() {
    for (name, value) in
        [("RBUILD_REMOTE_CACHE", "ftp://user:hunter2@127.0.0.1"), ("RBUILD_REMOTE_CACHE_HEADERS", "hunter2")]
    {
        let mut sandbox = Sandbox::with(&[("build.ninja", "")]);
        sandbox.set(name, value);
        assert!(!sandbox.rbuild(&[]).exits(2).says(name).err.contains("hunter2"));
    }
    let sandbox = Sandbox::with(&[
        ("build.ninja", ""),
        ("../config/rbuild/config.toml", "\nremote-cache-headers = \"a=hunter2\n"),
    ]);
    assert!(!sandbox.rbuild(&[]).exits(2).says("line 2").err.contains("hunter2"));
}

#[test]
fn a_project_cannot_name_a_remote() {
    let sandbox = crate::fixtures::example();
    sandbox.write("rbuild.toml", format!("remote-cache = \"file:///\"\n{}", sandbox.read("rbuild.toml")));
    sandbox.rbuild(&[]).exits(1).says("remote-cache");
}
