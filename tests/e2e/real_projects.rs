//! Debian's sources build to the bytes that Ninja gives in the same directory.

use rbuild_tests::{Counts, Sandbox, debian};

fn builds_as_ninja_does(package: &str, least_outputs: usize) {
    let sandbox = Sandbox::default();
    sandbox.copy_in(&debian::source(package));
    let arguments = if package == "googletest" { &[] } else { debian::cmake_arguments(package) };
    sandbox.cmake(&[&["-DCMAKE_BUILD_TYPE=Debug"], arguments].concat());
    sandbox.build();
    assert_eq!(sandbox.build(), Counts::NOTHING);
    assert!(sandbox.compare_with_plain_build().unwrap() >= least_outputs);
}

#[test]
fn libuv_with_its_tests() {
    builds_as_ninja_does("libuv1", 440);
}

#[test]
fn leveldb() {
    builds_as_ninja_does("leveldb", 40);
}

#[test]
fn googletest() {
    builds_as_ninja_does("googletest", 8);
}
