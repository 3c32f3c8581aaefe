//! Two users on one machine. These tests need root, or `sudo`.

use std::io::Write;
use std::process::{Command, Stdio};

use rbuild_protocol::Request;
use rbuild_protocol::frame::{self, Greeting};
use rbuild_tests::programs::own;
use rbuild_tests::{Run, Sandbox};

use crate::fixtures::cmake_project;

const NOBODY: &str = "65534";

/// `user` is a number.
fn command_as(sandbox: &Sandbox, user: &str, script: &str) -> Command {
    let mut command = sandbox.command(if rustix::process::getuid().is_root() { "env" } else { "sudo" });
    command.args(["setpriv", "--clear-groups", "--reuid", user, "--regid", user, "env"]);
    command.args(sandbox.variables.iter().map(|(name, value)| format!("{name}={value}")));
    command.args([&format!("PATH={}/bin:/usr/bin:/bin", sandbox.top.display()), "sh", "-ec", script]);
    command
}

fn run_as(sandbox: &Sandbox, user: &str, script: &str) -> Run {
    command_as(sandbox, user, script).output().unwrap().into()
}

#[test]
fn another_user_gets_no_answer_even_if_the_socket_is_opened_to_all() {
    let sandbox = cmake_project();
    sandbox.build();
    let mut request = Greeting::of_daemon(&own("rbuildd")).unwrap().0.to_vec();
    frame::append(&Request::Status, &mut request);
    let ask = |user: &str| {
        let socket = sandbox.shell("echo $XDG_RUNTIME_DIR/rbuild/*.sock");
        let mut relay = command_as(&sandbox, user, &format!("socat -t 5 - UNIX-CONNECT:{socket}"))
            .current_dir("/")
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let _ = relay.stdin.take().unwrap().write_all(&request);
        Run::from(relay.wait_with_output().unwrap())
    };
    assert!(ask(&rustix::process::getuid().as_raw().to_string()).out.starts_with('W'));
    sandbox.shell("chmod 755 $XDG_RUNTIME_DIR");
    ask(NOBODY).says("Permission denied");
    sandbox.shell("chmod -R 777 $XDG_RUNTIME_DIR/rbuild");
    let answer = ask(NOBODY);
    sandbox.shell("chmod 700 $XDG_RUNTIME_DIR/rbuild");
    assert!(answer.out.is_empty() && !answer.err.contains("Permission denied"), "{answer:?}");
}

#[test]
fn an_install_under_sudo_leaves_the_users_next_build_working() {
    let sandbox = cmake_project();
    sandbox.append(
        "CMakeLists.txt",
        "install(TARGETS app)\nadd_executable(extra EXCLUDE_FROM_ALL sub/extra.c)\n",
    );
    sandbox.write("sub/extra.c", "int main(void) {}\n");
    let programs =
        ["rbuild", "rbuild-ninja", "rbuildd"].map(|name| own(name).display().to_string()).join(" ");
    sandbox.shell(&format!("rm -r build && mkdir ../bin && cp {programs} ../bin"));
    run_as(&sandbox, "0", &format!("chown -R {NOBODY} .. $XDG_RUNTIME_DIR")).exits(0);
    let steps = [
        (
            NOBODY,
            "cmake -G Ninja -B build -DCMAKE_MAKE_PROGRAM=$(command -v rbuild-ninja) -DCMAKE_INSTALL_PREFIX=../prefix && rbuild-ninja -C build",
        ),
        (
            NOBODY,
            "sed -i s/3/4/ include/shape.h && echo >> CMakeLists.txt && rm -r build/CMakeFiles/extra.dir",
        ),
        (
            "0",
            "export SUDO_UID=65534; rbuild-ninja -C build install extra && rbuild status | grep 'no daemon' && [ \"$(../prefix/bin/app)\" = '4 16' ]",
        ),
        (
            NOBODY,
            "sed -i s/4/5/ include/shape.h && echo 'int x;' >> sub/extra.c && rbuild-ninja -C build all extra && [ \"$(build/app)\" = '5 25' ]",
        ),
        (
            NOBODY,
            "echo >> CMakeLists.txt && rbuild-ninja -C build clean && rbuild-ninja -C build && [ -z \"$(find ../cache ! -user 65534)\" ]",
        ),
    ];
    let runs = steps.map(|(user, script)| run_as(&sandbox, user, script));
    run_as(&sandbox, NOBODY, "rbuild stop");
    run_as(&sandbox, "0", &format!("chown -R {} .. $XDG_RUNTIME_DIR", rustix::process::getuid().as_raw()))
        .exits(0);
    for run in runs {
        assert!(!run.exits(0).err.contains("warning"));
    }
}
