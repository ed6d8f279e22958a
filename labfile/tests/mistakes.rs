//! A mistake in a lab file is refused, with its place and a hint.

pub mod reading;

use reading::{example, read};

const FOUR_VALID_LINES: &str = "\
hosts: [h1, h2]
switches: [s1]
links:
  - [h1..h2, s1]
";

/// Text to add from line 5 on, and a part of the message that it must cause.
const WRONG_ADDITIONS: &[(&str, &str)] = &[
    (
        "swiches: []",
        "5:1: unknown key \"swiches\"; did you mean \"switches\"?",
    ),
    ("hosts: []", "5:1: \"hosts\" is given twice"),
    (
        "  - [h1, s9]",
        "5:10: unknown host or switch \"s9\"; did you mean \"s1\"?",
    ),
    ("  - [s1, s1]", "5:10: s1 cannot be linked to itself"),
    (
        "defaults: {host: {sysctl: {vm.swappiness: 1}}}",
        "5:28: vm.swappiness would change the whole machine",
    ),
    (
        "defaults: {host: {sysctl: {net/../vm/x: 1}}}",
        "5:28: \"net/../vm/x\" is not a setting",
    ),
    (
        "defaults: {host: {mac: '01:00:00:00:00:01'}}",
        "5:24: 01:00:00:00:00:01 cannot be a host's MAC",
    ),
    (
        "defaults: {host: {mac: '00:00:00:00:00:01'}}",
        "5:24: h1 and h2 both have the address",
    ),
    (
        "defaults: {host: {gateway: 10.0.0.2}}",
        "5:28: 10.0.0.2 is h2's own address",
    ),
    (
        "defaults: {host: {routes: {10.1.1.1/24: 10.0.0.9}}}",
        "5:28: 10.1.1.1/24 is not the start of a subnet",
    ),
    (
        "  - {ends: [h1, s1], ports: [1, 0]}",
        "5:5: s1 is a switch, whose ports count from 1",
    ),
    (
        "  - {ends: [h1, s1], ports: [5, 7]}\n  - {ends: [h2, s1], ports: [5, 7]}",
        "6:5: the link h1-s1 has port 7 of s1 already",
    ),
    (
        "  - {ends: [h1, s1], aqm: codel}",
        "5:5: aqm and ecn need a rate",
    ),
    (
        "  - {ends: [h1, s1], rate: 1Mbit, aqm: codle}",
        "5:40: unknown aqm \"codle\"",
    ),
    ("  - [s1]", "5:5: expected two ends"),
    (
        "  - {ends: [h1, s1], rate: 100}",
        "5:28: the rate 100 needs a unit; write 100Mbit",
    ),
    (
        "  - {ends: [h1, s1], rate: 0Mbit}",
        "5:28: a link's rate must be from 64 kbit/s to 10 Gbit/s, not 0Mbit",
    ),
    (
        "  - {ends: [h1, s1], loss: 0.01}",
        "5:28: the share 0.01 needs a unit",
    ),
    (
        "  - {ends: [h1, s1], jitter: 1ms}",
        "5:5: a jitter of 1ms needs a delay",
    ),
    (
        "  - {ends: [h1, s1], rate: 1Mbit, queue: 1kB}",
        "5:5: a queue of 1 kB cannot hold one packet",
    ),
    (
        "defaults: {host: {ip: 10.0.0.9}}",
        "5:23: h1 and h2 both have the address 10.0.0.9",
    ),
    (
        "defaults: {host: {disk: raid}}",
        "5:25: unknown disk \"raid\"",
    ),
    ("name: ../etc", "5:7: \"../etc\" cannot be a name"),
    (
        "routing: ecpm",
        "5:10: unknown routing \"ecpm\"; did you mean \"ecmp\"?",
    ),
    (
        "workload: {sort: {size: 1MB, replication: 3}}",
        "5:43: replication must be a whole number from 1 to 2",
    ),
    (
        "defaults: {host: {disk: {size: 1GB}}}\nworkload: {sort: {size: 1GB}}",
        "6:25: the job needs a disk of 1.68 GB where h1 has 1 GB",
    ),
    (
        "workload: {sort: {size: 1MB}}\nevents: [{at: 1s, link: [h1, h2], state: down}]",
        "6:25: no link joins h1 and h2",
    ),
    (
        "defaults: {host: {disk: {size: 100MB}}}\nworkload: {sort: {size: 20MB, block: 10kB}}",
        "the job needs a disk of",
    ),
    ("  - [h1, s1", "cannot read this YAML"),
    ("name:\u{a0}x\nrouting: ecmp", "no-break space"),
];

#[test]
fn each_mistake_is_reported_at_its_place_with_a_hint() {
    for (addition, expected) in WRONG_ADDITIONS {
        let message = read(&format!("{FOUR_VALID_LINES}{addition}\n")).unwrap_err();
        assert!(message.starts_with("lab.yaml:"), "{message}");
        assert!(message.contains(expected), "{message}");
        assert!(message.ends_with('^'), "{message}");
    }
}

#[test]
fn a_mistake_in_the_lab_as_a_whole_is_explained() {
    let whole_files = [
        (
            "hosts: [h1..h3, H2]",
            "1:17: the name \"H2\" is already that of a host (line 1)",
        ),
        (
            "hosts:\n  h1:\n  h1:\n",
            "3:3: the name \"h1\" is already that of a host (line 2)",
        ),
        (
            "hosts: [h1, h2]\nswitches: [a, b]\nlinks: [[h1, a], [h2, b]]",
            "1:13: there is no path between h1 and h2; link a to b",
        ),
        ("", "a lab file is a map"),
    ];
    for (text, expected) in whole_files {
        let message = read(text).unwrap_err();
        assert!(message.contains(expected), "{message}");
    }
}

#[test]
fn all_mistakes_come_at_once() {
    let text = example()
        .replace("20Mbit", "20")
        .replace("[h3..h4, s2]", "[h3..h4, s3]")
        .replace("cpu:", "cpus:")
        .replace("8MB", "8");
    let message = read(&text).unwrap_err();
    assert_eq!(message.matches("lab.yaml:").count(), 4, "{message}");
}

#[test]
fn inputs_that_would_explode_are_refused() {
    let mut doubling_aliases = String::from("k0: &k0 [x, x]\n");
    for level in 1..40 {
        let below = level - 1;
        doubling_aliases += &format!("k{level}: &k{level} [*k{below}, *k{below}]\n");
    }
    let texts = [
        doubling_aliases,
        "[".repeat(100_000),
        "#".repeat(3_000_000),
        "hosts: [h1..h99999999999]".into(),
        "hosts: [h1..h4000]\nswitches: [s1..s2000]\nlinks: [[h1..h4000, s1..s2000]]".into(),
        "topology: tree,1000000,1000000".into(),
        "topology: fattree,1000000".into(),
        format!(
            "hosts: [h1..h4096]\ndefaults: {{host: {{start: [{}]}}}}\n\
             switches: s\nlinks: [[h1..h4096, s]]",
            "ls, ".repeat(9)
        ),
        "{topology: single, workload: {sort: {size: 1TB, block: 100B}}}".into(),
    ];
    for text in texts {
        let message = read(&text).unwrap_err();
        assert!(message.contains("limit"), "{message}");
        assert!(message.len() < 1000, "{message}");
    }
}
