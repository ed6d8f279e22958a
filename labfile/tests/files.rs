//! Lab files, generators and plans. None of this needs root.

mod reading;

use std::collections::BTreeSet;

use serde_json::Value;
use testbed_labfile as labfile;
use testbed_units::{Bytes, Rate};

use reading::{read, read_files};

/// The example of the docs, with one of everything.
fn example() -> &'static str {
    include_str!("../../docs/lab-file.md")
        .split("```yaml\n")
        .nth(1)
        .unwrap()
        .split("```")
        .next()
        .unwrap()
}

fn mbit(rate: u64) -> Option<Rate> {
    Some(Rate::from_bits_per_second(rate * 1_000_000))
}

#[test]
fn every_bundled_lab_is_valid_under_its_own_name() {
    let files: Vec<_> = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../topologies"))
        .unwrap()
        .collect();
    assert!(!files.is_empty());
    for path in files
        .into_iter()
        .map(|entry| entry.unwrap().path())
        .filter(|path| path.extension().unwrap() == "yaml")
    {
        let lab = labfile::load_study(path.to_str().unwrap(), &[])
            .unwrap()
            .lab;
        assert_eq!(labfile::load(&lab.name, &[]).unwrap(), lab);
    }
}

#[test]
fn the_example_means_what_it_says() {
    let lab = read(example()).unwrap();
    assert_eq!(
        lab.hosts
            .iter()
            .map(|host| host.disk.unwrap().0)
            .collect::<Vec<_>>(),
        [0, 0, 1, 2]
    );
    assert_eq!(lab.hosts[3].addresses[0].to_string(), "10.0.0.4/8");
    assert_eq!(
        (lab.links[0].shapes[1].rate, lab.links[0].queue(1)),
        (mbit(100), Some(Bytes(151_400)))
    );
    assert_eq!(lab.links[4].summary(), "20 Mbit/s, 5ms delay, 1% loss");
    assert_eq!(lab.jobs()[0].map_count(), 64);
}

#[test]
fn a_file_as_people_save_it_gives_the_same_lab() {
    let variants = [
        format!("\u{feff}{}", example()),
        example().replace('\n', "  \r\n"),
        format!("---\n{}\n\n...\n", example()),
        example()
            .replace("hosts:", "Hosts:")
            .replace("rate:", "RATE :")
            .replace("routing: default", "routing: Default"),
        example()
            .replace("100Mbit", "12.5 MB/s")
            .replace("512MB", "0.512 gb")
            .replace("5ms", "5000 us"),
        example().replace("[h1..h2, s1]", "[H1 .. 2, 'S1']"),
    ];
    for text in variants {
        assert_ne!(text, example());
        assert_eq!(read(&text), read(example()));
    }
}

#[test]
fn each_mistake_is_reported_at_its_place_with_a_hint() {
    let pair = "hosts: [h1, h2]\nswitches: [s1]\nlinks:\n  - [h1..h2, s1]\n";
    let cases = [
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
    for (addition, expected) in cases {
        let message = read(&format!("{pair}{addition}\n")).unwrap_err();
        assert!(
            message.starts_with("lab.yaml:")
                && message.contains(expected)
                && message.ends_with('^'),
            "{message}"
        );
    }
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
        assert!(
            read(text).unwrap_err().contains(expected),
            "{:?}",
            read(text)
        );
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
fn extends_and_set_overlay_a_file() {
    let variant =
        "extends: base.yaml\ndefaults: {link: {delay: 1ms}}\nhosts: {h1: {cpu: 10%}}\nworkload:\n";
    let files = [("slow.yaml", variant), ("base.yaml", example())];
    let lab = read_files(
        &files,
        &[
            "links.2.rate=[1Mbit, 2Mbit]",
            "hosts.h3..h4.disk.read=1MB/s",
        ],
    )
    .unwrap();
    assert_eq!((&*lab.name, lab.workload), ("slow", None));
    assert_eq!(lab.links[0].summary(), "100 Mbit/s, 1ms delay");
    assert_eq!(
        lab.links[4].shapes.map(|shape| shape.rate),
        [mbit(1), mbit(2)]
    );
    assert!(
        lab.hosts[0].cpu.is_some() && lab.hosts[0].disk.is_some() && lab.hosts[1].cpu.is_none()
    );
    assert_eq!(
        (
            lab.disks[2].performance.read,
            lab.disks[2].performance.write
        ),
        (mbit(8), mbit(640))
    );

    assert!(
        read_files(&files, &["routing=x"])
            .unwrap_err()
            .starts_with("--set routing=x: unknown routing")
    );
    assert!(
        read_files(&[files[0], ("base.yaml", "hosts: [h1]\nbad: 1")], &[])
            .unwrap_err()
            .starts_with("base.yaml:2:1")
    );
    let short_link = read_files(&files, &["links.0.rate=5Mbit", "hosts.h2.disk="]).unwrap();
    assert_eq!(
        (short_link.links[1].shapes[0].rate, short_link.hosts[1].disk),
        (mbit(5), None)
    );
    let reused: String = (2..300)
        .map(|host| format!(", {{ends: [h{host}, s1], rate: *r}}"))
        .collect();
    let anchored = read(&format!(
        "{{topology: 'single,300', links: [{{ends: [h1, s1], rate: &r 1Mbit}}{reused}]}}"
    ));
    assert_eq!(anchored.unwrap().links[298].shapes[0].rate, mbit(1));
    assert!(
        read("extends: lab.yaml")
            .unwrap_err()
            .contains("is there a cycle?")
    );
}

#[test]
fn generators_have_the_expected_size_and_mininets_order() {
    let generate = |text| labfile::load(text, &[]).unwrap();
    let sizes = [
        ("single,5", [5, 1, 5]),
        ("linear,3,2", [6, 3, 8]),
        ("torus,3,4", [12, 12, 36]),
        ("fattree,16", [1024, 320, 3072]),
        ("leafspine,hosts=1", [4, 6, 12]),
        ("dumbbell,3", [6, 2, 7]),
    ];
    for (text, size) in sizes {
        let lab = generate(text);
        assert_eq!(
            [lab.hosts.len(), lab.switches.len(), lab.links.len()],
            size,
            "{text}"
        );
    }
    let tree = generate("tree, fanout=2, depth=2");
    let links: Vec<_> = tree.link_ids().map(|id| tree.link_name(id)).collect();
    assert_eq!(
        links,
        ["s2-h1", "s2-h2", "s1-s2", "s3-h3", "s3-h4", "s1-s3"]
    );
}

#[test]
fn inputs_that_would_explode_are_refused() {
    let doubling: String = (1..40)
        .map(|n| format!("k{n}: &k{n} [*k{0}, *k{0}]\n", n - 1))
        .collect();
    let texts = [
        format!("k0: &k0 [x, x]\n{doubling}"),
        "[".repeat(100_000),
        "#".repeat(3_000_000),
        "hosts: [h1..h99999999999]".into(),
        "hosts: [h1..h4000]\nswitches: [s1..s2000]\nlinks: [[h1..h4000, s1..s2000]]".into(),
        "topology: tree,1000000,1000000".into(),
        "topology: fattree,1000000".into(),
        format!(
            "hosts: [h1..h4096]\ndefaults: {{host: {{start: [{}]}}}}\nswitches: s\nlinks: [[h1..h4096, s]]",
            "ls, ".repeat(9)
        ),
        "{topology: single, workload: {sort: {size: 1TB, block: 100B}}}".into(),
    ];
    for text in texts {
        let message = read(&text).unwrap_err();
        assert!(
            message.contains("limit") && message.len() < 1000,
            "{message}"
        );
    }
}

/// The reader lists the keys that it knows when it meets one that it does not.
#[test]
fn the_schema_has_exactly_the_keys_that_the_reader_takes() {
    let schema: Value = serde_json::from_str(labfile::SCHEMA).unwrap();
    let places = [
        ("", "{qqqqqqqqqqqq: 1}"),
        ("/properties/defaults", "{defaults: {qqqqqqqqqqqq: 1}}"),
        (
            "/properties/defaults/properties/link",
            "{defaults: {link: {qqqqqqqqqqqq: 1}}}",
        ),
        ("/definitions/host", "{hosts: {h1: {qqqqqqqqqqqq: 1}}}"),
        ("/definitions/disk", "{disks: {d: {qqqqqqqqqqqq: 1}}}"),
        (
            "/definitions/link",
            "{links: [{ends: [h1, s1], qqqqqqqqqqqq: 1}]}",
        ),
        ("/definitions/sort", "{workload: {sort: {qqqqqqqqqqqq: 1}}}"),
        ("/properties/workload", "{workload: {qqqqqqqqqqqq: 1}}"),
        ("/definitions/job", "{workload: {job: {qqqqqqqqqqqq: 1}}}"),
        ("/definitions/swim", "{workload: {swim: {qqqqqqqqqqqq: 1}}}"),
        (
            "/definitions/traffic",
            "{workload: {traffic: {qqqqqqqqqqqq: 1}}}",
        ),
        (
            "/definitions/streams",
            "{workload: {streams: {qqqqqqqqqqqq: 1}}}",
        ),
        (
            "/definitions/command",
            "{workload: {command: {qqqqqqqqqqqq: 1}}}",
        ),
        (
            "/definitions/engine",
            "{workload: {sort: {size: 1MB}, engine: {qqqqqqqqqqqq: 1}}}",
        ),
        ("/definitions/expectation", "{expect: [{qqqqqqqqqqqq: 1}]}"),
        (
            "/definitions/link_event",
            "{events: [{link: [h1, s1], qqqqqqqqqqqq: 1}]}",
        ),
        (
            "/definitions/disk_event",
            "{events: [{disk: d, qqqqqqqqqqqq: 1}]}",
        ),
        (
            "/definitions/traffic_event",
            "{events: [{traffic: [h1, h2], qqqqqqqqqqqq: 1}]}",
        ),
        (
            "/definitions/command_event",
            "{events: [{command: x, qqqqqqqqqqqq: 1}]}",
        ),
    ];
    for (pointer, text) in places {
        let message = read_files(&[("lab.yaml", text)], &["topology=single"]).unwrap_err();
        let listed = message
            .split("q\"; choose from ")
            .nth(1)
            .unwrap()
            .lines()
            .next()
            .unwrap();
        let documented = schema
            .pointer(&format!("{pointer}/properties"))
            .unwrap()
            .as_object()
            .unwrap();
        assert_eq!(
            listed.split(", ").collect::<BTreeSet<_>>(),
            documented.keys().map(String::as_str).collect()
        );
    }

    assert_eq!(
        schema["definitions"]["routing"]["anyOf"][0]["enum"],
        Value::from(labfile::BUILT_IN_ROUTINGS)
    );
}
