//! The local cache and the journal, and what damage to them costs.

use std::os::unix::fs::PermissionsExt;

use rbuild_tests::programs::own;
use rbuild_tests::{Counts, Sandbox};

use crate::fixtures::{assert_prints, cmake_project, printing};

#[test]
fn going_back_to_a_built_version_compiles_nothing() {
    let sandbox = cmake_project();
    sandbox.build();
    sandbox.replace("include/shape.h", "3", "4");
    sandbox.build();
    sandbox.replace("include/shape.h", "4", "3");
    assert_eq!(sandbox.build(), Counts { restored: 4, ..Counts::NOTHING });
    sandbox.rbuild(&["why", "app"]).says("app was restored from the cache");
    sandbox.assert_plain();
}

#[test]
fn warnings_are_replayed_with_colours_only_where_wanted() {
    let mut sandbox = printing("gcc", "-Wall", "static int idle;\n#define VALUE 1", &[]);
    let plain = sandbox.run("gcc", &["-Wall", "-c", "main.c", "-o", "/dev/null"]).err;
    sandbox.rbuild(&[]).exits(0).says(&plain);
    sandbox.shell("rm main.c.o");
    sandbox.rbuild(&[]).exits(0).says(&plain).says("1 restored");
    sandbox.shell("rm main.c.o");
    sandbox.set("CLICOLOR_FORCE", 1);
    sandbox.rbuild(&[]).exits(0).says("\x1b[01;35m").says("1 restored");
}

#[test]
fn a_restored_program_has_the_clients_umask_and_is_no_link() {
    let sandbox = printing("gcc", "", "#define VALUE 1", &[]);
    sandbox.build();
    sandbox.shell(&format!("rm app main.c.o && umask 027 && {}", own("rbuild").display()));
    let mode = |name| sandbox.path(name).metadata().unwrap().permissions().mode() & 0o777;
    assert_eq!((mode("app"), mode("main.c.o")), (0o750, 0o640));
    sandbox.shell("echo junk >> app && rm app");
    assert_eq!(sandbox.build(), Counts { restored: 1, ..Counts::NOTHING });
}

#[test]
fn a_damaged_entry_is_a_miss_and_is_replaced() {
    for shelf in ["objects", "links", "results", "lists"] {
        let sandbox = printing("gcc", "", "#define VALUE 1", &[]);
        sandbox.build();
        sandbox.wait_until_idle();
        sandbox.shell(&format!("for f in ../cache/v1/{shelf}/*/*; do printf X | dd of=$f bs=1 seek=20 conv=notrunc; done; rm -r app main.c.o .rbuild"));
        let counts = sandbox.build();
        assert!(counts.compiled + counts.linked > 0, "{shelf}");
        assert_prints(&sandbox, "1");
        sandbox.shell("rm -r app main.c.o .rbuild");
        assert_eq!(sandbox.build(), Counts { restored: 2, ..Counts::NOTHING }, "{shelf}");
    }
}

#[test]
fn a_damaged_journal_mends_itself() {
    let sandbox = cmake_project();
    sandbox.build();
    for damage in ["truncate -s -9", "truncate -s 0", "truncate -s +99"] {
        sandbox.shell(&format!("{damage} build/.rbuild/journal"));
        assert_eq!(sandbox.build().compiled, 0);
        sandbox.rbuild(&["stop"]).exits(0);
        assert_prints(&sandbox, "3 9");
    }
}

fn stored_bytes(sandbox: &Sandbox) -> u64 {
    sandbox.wait_until_idle();
    sandbox.rbuild(&["cache", "stats", "--json"]).exits(0).events()[0]["bytes"].as_u64().unwrap()
}

#[test]
fn the_cache_keeps_to_its_size_and_keeps_what_is_newest() {
    let mut sandbox = printing("gcc", "", "#include \"v.h\"\nchar bulk[50000] = {VALUE};", &[]);
    sandbox.set("RBUILD_CACHE_SIZE", "400K");
    for value in 1..12 {
        sandbox.write("v.h", format!("#define VALUE {value}\n"));
        sandbox.build();
        assert!((1..=400_000).contains(&stored_bytes(&sandbox)));
    }
    for (value, compiled) in [(10, 0), (1, 1)] {
        sandbox.write("v.h", format!("#define VALUE {value}\n"));
        assert_eq!(sandbox.build().compiled, compiled);
    }
    sandbox.rbuild(&["cache", "clear"]).exits(0);
    assert_eq!(stored_bytes(&sandbox), 0);
}

#[test]
fn a_cache_that_cannot_be_written_costs_a_warning() {
    let sandbox = printing("gcc", "", "#define VALUE 1", &[("../cache", "a file")]);
    sandbox.rbuild(&[]).exits(0).says("warning: cannot write to the cache");
    assert_prints(&sandbox, "1");
}

#[test]
fn the_cache_can_be_ruled_out() {
    let mut sandbox = printing("gcc", "", "#define VALUE 1", &[]);
    sandbox.build();
    sandbox.shell("rm app main.c.o");
    sandbox.set("RBUILD_DISABLE", "cache");
    assert_eq!(sandbox.build(), Counts { compiled: 1, linked: 1, ..Counts::NOTHING });
}

#[test]
fn a_result_whose_blob_has_been_evicted_is_a_miss_and_leaves_no_half() {
    let sandbox = crate::fixtures::printing("gcc", "-g -gsplit-dwarf", "#define VALUE 1", &[]);
    sandbox.build();
    sandbox.wait_until_idle();
    sandbox.shell("for blob in ../cache/v1/objects/*/*; do if cmp -s $blob main.c.dwo; then rm $blob; fi; done; mv main.c.dwo kept; rm main.c.o");
    assert_eq!(sandbox.build().compiled, 1);
    sandbox.shell("cmp kept main.c.dwo");
}
