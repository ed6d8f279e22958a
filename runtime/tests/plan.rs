//! What a lab becomes in the kernel, as far as that is decided without one. None of this needs
//! root.

use std::time::Duration;

use testbed_labfile::{self as labfile, LinkId, RealLab};
use testbed_runtime::plan::{Circumstances, Plan, Qdisc, TokenBucket};
use testbed_units::{Bytes, Seed};

/// The example of the docs, with one of everything.
fn example() -> &'static str {
    let page = include_str!("../../docs/lab-file.md");
    let (_, from_example) = page.split_once("```yaml\n").unwrap();
    let (example, _) = from_example.split_once("```").unwrap();
    example
}

fn read(text: &str) -> Result<RealLab, String> {
    let lab = labfile::load_saved("lab.yaml".as_ref(), text).map_err(|why| why.0)?;
    Ok(lab.ignoring_speed())
}

fn plan_for(lab: &RealLab, has_netem: bool) -> Plan {
    let circumstances = Circumstances {
        has_big_tcp: false,
        forwards_in_userspace: false,
        has_netem,
        is_for_script: false,
    };
    Plan::for_lab(lab, circumstances)
}

#[test]
fn a_link_stores_and_forwards_if_it_is_slow_in_emulated_time() {
    let stores = |settings: &str, is_for_script| {
        let text = format!("topology: single\n{settings}");
        let lab = labfile::load_saved("lab.yaml".as_ref(), &text).unwrap();
        let lab = lab.in_real_time().unwrap();
        let circumstances = Circumstances {
            has_big_tcp: false,
            forwards_in_userspace: false,
            has_netem: true,
            is_for_script,
        };
        let plan = Plan::for_lab(&lab, circumstances);
        let (_, _, port) = plan.port_links(LinkId(0), &lab.links[0], 1500)[0];
        assert_eq!(port.arriving.transmission, port.leaving.transmission);
        port.arriving.transmission.is_some()
    };
    let cases = [
        ("defaults: {link: {rate: 12Mbit}}", true),
        ("defaults: {link: {rate: 13Mbit}}", false),
        ("defaults: {link: {rate: 70Mbit, mtu: 9000}}", true),
        ("defaults: {link: {rate: 12Mbit}}\nspeed: 10", true),
        ("defaults: {link: {rate: 13Mbit}}\nspeed: 0.1", false),
        ("defaults: {link: {rate: 1Gbit}}\nprecision: packet", true),
        ("precision: packet", false),
    ];
    for (settings, expected) in cases {
        assert_eq!(stores(settings, false), expected, "{settings}");
        assert!(!stores(settings, true));
    }
}

#[test]
fn only_a_lab_that_uses_queues_has_them() {
    let queues_with = |line: &str| {
        let lab = read(&format!(
            "topology: single\ndefaults: {{link: {{rate: 8Mbit}}}}\n{line}"
        ))
        .unwrap();
        let stack = Plan::outline(&lab).stack(LinkId(0), &lab.links[0], 0, false);
        let min_rates = stack.queues?.min_rates;
        Some(min_rates.map(|rate| rate.bytes_per_second() / 1000))
    };
    assert_eq!(queues_with("routing: predictive"), None);
    assert_eq!(queues_with("routing: coflow"), Some([10; 8]));
    assert_eq!(
        queues_with("queues: {1: {min_rate: 50%}}"),
        Some([10, 500, 10, 10, 10, 10, 10, 10])
    );
}

#[test]
fn a_plan_gives_each_impairment_to_netem_or_to_the_delay_line_but_not_both() {
    let lab = read(example()).unwrap();
    let trunk = LinkId(4);
    let link = &lab.links[trunk.0];
    for has_netem in [false, true] {
        let plan = plan_for(&lab, has_netem);
        let stack = plan.stack(trunk, link, 0, false).qdiscs;
        let is_netem = |qdisc: &Qdisc| matches!(qdisc, Qdisc::Netem { .. });
        assert_eq!(stack.iter().any(is_netem), has_netem);
        assert!(matches!(
            stack.last(),
            Some(Qdisc::TokenBucket(TokenBucket {
                queue: Bytes(400_000),
                ..
            }))
        ));
        for (_, _, port) in plan.port_links(trunk, link, 1500) {
            assert_eq!(
                port.arriving.delay,
                Duration::from_millis(if has_netem { 0 } else { 5 })
            );
            assert!(port.leaving.is_none());
        }
        assert_eq!(
            plan.cables[trunk.0]
                .ends
                .each_ref()
                .map(|device| &*device.name),
            ["s1-eth3", "s2-eth3"]
        );
        assert_eq!(plan.burst_packets(&lab.links), 3);
    }
}

#[test]
fn damaged_files_are_refused_or_can_be_planned() {
    let pieces = [
        "",
        " ",
        "\n",
        ":",
        "..",
        "[",
        "}",
        ",",
        "0",
        "9",
        "-",
        "é",
        "\t",
        "*a",
        "&a ",
        "~",
        "h1",
        "1e999",
        "\0",
        "!!binary ",
    ];
    let mut rng = Seed(7).rng();
    let mut accepted = 0;
    for _ in 0..3000 {
        let mut text = example().to_owned();
        for _ in 0..=rng.below(3) {
            let start = text.floor_char_boundary(rng.below(text.len()));
            let piece = *rng.pick(&pieces);
            let end = text.floor_char_boundary(start + rng.below(4));
            text.replace_range(start..end, piece);
        }
        match read(&text) {
            Ok(lab) => {
                let plan = plan_for(&lab, true);
                assert_eq!(plan.cables.len(), lab.links.len());
                accepted += 1;
            }
            Err(message) => assert!(message.starts_with("lab.yaml:"), "{message}"),
        }
    }
    assert!((100..2900).contains(&accepted), "{accepted}");
}
