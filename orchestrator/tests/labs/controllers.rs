//! Other people's controllers on our switches, and our controller on other people's.

use std::fs;
use std::path::PathBuf;

use testbed_openflow::{Envelope, ErrorCode};

use crate::Need::*;
use crate::bench::*;

crate::tests! {
    a_sample_of_os_kens_switch_tests_passes:
        [Root, OsKen, Program("ovs-vswitchd"), Program("socat")],
    os_kens_standard_messages_are_encoded_again_byte_for_byte: [OsKen],
    an_os_ken_controller_is_compared_with_a_built_in_routing: [OsKen],
    a_routing_that_crashes_ends_the_run_with_its_last_words: [],
    the_controller_alone_routes_mininets_fat_tree: [Root, Program("mn"), Program("ovs-vswitchd")],
}

const REPOSITORY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");

/// Where an OpenFlow header has the message's type.
const TYPE_OFFSET: usize = 1;
const MULTIPART_REQUEST: u8 = 18;
/// Where a multipart request has the flag that more parts follow.
const MORE_PARTS_OFFSET: usize = 11;

fn os_ken() -> PathBuf {
    std::env::var_os("TESTBED_OS_KEN").unwrap().into()
}

fn a_sample_of_os_kens_switch_tests_passes() {
    let every = 11;
    let score = Bench::new()
        .shell(&format!(
            "python3 -B '{REPOSITORY}/ci/benchmarks/conformance.py' \"$0\" {every}"
        ))
        .success();
    assert_eq!(score, "84 of 84 cases passed\n");
}

fn os_kens_standard_messages_are_encoded_again_byte_for_byte() {
    let mut versions = fs::read_dir(os_ken().join("lib")).unwrap();
    let python = versions.next().unwrap().unwrap().path();
    let extensions = [
        ErrorCode::BAD_EXPERIMENTER,
        ErrorCode::ACTION_BAD_EXPERIMENTER,
        ErrorCode::MATCH_BAD_FIELD,
        ErrorCode::ACTION_BAD_SET_TYPE,
        ErrorCode::METER_BAD_BAND,
    ];
    let mut standard = 0;
    let mut differing = Vec::new();
    for file in fs::read_dir(python.join("site-packages/os_ken/tests/packet_data/of13")).unwrap() {
        let path = file.unwrap().path();
        let mut original = fs::read(&path).unwrap();
        let mut again = Vec::new();
        match Envelope::parse(&original) {
            Ok(packet) => packet.emit(&mut again).unwrap(),
            Err(refusal)
                if extensions.contains(&refusal.code) || path.extension().unwrap() != "packet" =>
            {
                continue;
            }
            Err(refusal) => again = refusal.to_string().into(),
        }
        // A request's flag that more parts follow is not kept: all requests that have parts are
        // refused.
        if original[TYPE_OFFSET] == MULTIPART_REQUEST {
            original[MORE_PARTS_OFFSET] = 0;
        }
        standard += 1;
        if again != original {
            differing.push(format!("{}\n{original:02x?}\n{again:02x?}", path.display()));
        }
    }
    assert!(
        standard == 67 && differing.is_empty(),
        "of {standard}:\n{}",
        differing.join("\n")
    );
}

fn an_os_ken_controller_is_compared_with_a_built_in_routing() {
    let bench = Bench::new();
    bench.ok("init learning-switch");
    let compare =
        "\"$0\" --json compare learning-switch.yaml --repeat 1 --set workload.sort.size=8MB";
    let outcome = bench.shell(&format!("PATH=\"$TESTBED_OS_KEN/bin:$PATH\" {compare}"));
    assert!([0, 3].contains(&outcome.code), "{outcome:#?}");
    let Ok(summary) = serde_json::from_str::<serde_json::Value>(&outcome.stdout) else {
        panic!("{outcome:#?}")
    };
    let run = &summary["runs"][1];
    assert_eq!(run["routing"], "learning", "{outcome:#?}");
    assert_eq!(run["sorted"], true, "{outcome:#?}");
}

fn a_routing_that_crashes_ends_the_run_with_its_last_words() {
    let bench = Bench::new();
    for kind in ["script", "controller"] {
        let routings = format!("{{mine: {{{kind}: 'echo out of ideas >&2; exit 7'}}}}");
        bench.write(
            "lab.yaml",
            &format!(
                "{{topology: 'linear,2', routings: {routings}, workload: {{sort: {{size: 1MB}}}}}}"
            ),
        );
        bench
            .run("run lab.yaml --routing mine")
            .fails_with(1, "ended with code 7 after saying \"out of ideas\"");
    }
    // With nobody waiting on the lab, the next command tells.
    let lab = "{topology: single, \
               routings: {mine: {script: 'until [ -e end ]; do sleep 0.05; done; kill -34 $$'}}}";
    bench.up(lab, "--routing mine");
    bench.write("end", "");
    eventually("the lab is said to have ended", || {
        bench.run("pingall").stderr.contains("ended with code 162")
    });
}

fn the_controller_alone_routes_mininets_fat_tree() {
    let private = "unshare --net --mount --pid --fork --mount-proc --kill-child";
    let script = format!(
        "PYTHONPATH='{REPOSITORY}/ci/benchmarks' {private} /usr/bin/python3 -B \
         '{REPOSITORY}/orchestrator/tests/labs/fat_tree.py' \"$0\""
    );
    assert_eq!(
        Bench::new().shell(&script).success(),
        "32 links, 16 hosts; lost 0, after a failure 0, after a restart 0\n"
    );
}
