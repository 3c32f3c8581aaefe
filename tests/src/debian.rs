//! Real projects, from Debian's source packages.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::programs::{check, repository};

/// The unpacked source of a package, fetched once from the machine's own mirrors. Copy it before editing it.
pub fn source(package: &str) -> PathBuf {
    let folder = repository().join("target/sources");
    fs::create_dir_all(folder.join("apt/lists/partial")).unwrap();
    let lock = File::create(folder.join("lock")).unwrap();
    lock.lock().unwrap();
    let unpacked = folder.join(package);
    if !unpacked.exists() {
        let download = tempfile::tempdir_in(&folder).unwrap();
        let apt = folder.join("apt");
        if !apt.join("updated").exists() {
            list_source_mirrors(&apt);
            check(apt_get(&apt).arg("update"));
            fs::write(apt.join("updated"), "").unwrap();
        }
        check(apt_get(&apt).args(["source", package]).current_dir(&download));
        let tree =
            fs::read_dir(&download).unwrap().map(|entry| entry.unwrap().path()).find(|path| path.is_dir());
        fs::rename(tree.expect("apt-get unpacks the source"), &unpacked).unwrap();
    }
    unpacked
}

/// With lists of its own, so that it needs no privileges and changes nothing on the machine.
fn apt_get(folder: &Path) -> Command {
    let mut command = Command::new("apt-get");
    let places = [
        ("Etc::SourceList", "sources.list"),
        ("Etc::SourceParts", "none"),
        ("State::Lists", "lists"),
        ("Cache", ""),
    ];
    command.args(places.map(|(name, place)| format!("-oDir::{name}={}", folder.join(place).display())));
    command
}

fn list_source_mirrors(folder: &Path) {
    let mut targets = Command::new("apt-get");
    targets.args(["indextargets", "--no-release-info", "--format", "deb-src $(REPO_URI) $(RELEASE) main"]);
    let codename = check(Command::new("sh").args(["-c", ". /etc/os-release && echo $VERSION_CODENAME"]));
    let listed = check(&mut targets);
    let mirror = listed
        .lines()
        .find(|line| line.contains("/debian/ ") && line.ends_with(&format!(" {} main", codename.trim())));
    fs::write(folder.join("sources.list"), mirror.expect("apt has a Debian mirror").to_owned() + "\n")
        .unwrap();
}

/// What `cmake` needs to configure a package with nothing else installed.
pub fn cmake_arguments(package: &str) -> &'static [&'static str] {
    match package {
        "leveldb" => &["-DLEVELDB_BUILD_TESTS=OFF", "-DLEVELDB_BUILD_BENCHMARKS=OFF"],
        "googletest" => &["-Dgtest_build_samples=ON"],
        "catch2" => &["-DCATCH_ENABLE_WERROR=OFF", "-DCATCH_BUILD_EXAMPLES=ON"],
        "yaml-cpp" => &["-DYAML_CPP_BUILD_TESTS=OFF"],
        "libarchive" => &["-DENABLE_WERROR=OFF"],
        "spdlog" => &["-DSPDLOG_FMT_EXTERNAL=ON"],
        "aom" => &["-DAOM_TARGET_CPU=generic"],
        "bullet" => &[
            "-DBUILD_BULLET2_DEMOS=OFF",
            "-DBUILD_OPENGL3_DEMOS=OFF",
            "-DBUILD_CPU_DEMOS=OFF",
            "-DBUILD_EXTRAS=OFF",
            "-DBUILD_UNIT_TESTS=OFF",
        ],
        "cmake" => &["-DCMAKE_USE_OPENSSL=OFF", "-DBUILD_TESTING=OFF"],
        "curl" => &["-DCURL_ENABLE_SSL=OFF"],
        "libevent" => &["-DEVENT__DISABLE_OPENSSL=ON"],
        "libsdl2" => &["-DSDL_TEST=ON"],
        "libwebsockets" => &["-DLWS_WITH_SSL=OFF", "-DLWS_WITH_MINIMAL_EXAMPLES=ON"],
        "protobuf" => &["-Dprotobuf_BUILD_TESTS=OFF"],
        "rocksdb" => &["-DWITH_GFLAGS=OFF", "-DPORTABLE=ON"],
        _ => &[],
    }
}
