//! What a lab becomes in the kernel, as far as that is decided without one. None of this needs
//! root.

use std::time::Duration;

use testbed_controller::policy::ROUTINGS;
use testbed_labfile::{self as labfile, BUILT_IN_ROUTINGS, LinkId, RealLab};
use testbed_runtime::plan::{Plan, Qdisc};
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

#[test]
fn lab_files_and_the_controller_know_the_same_routings() {
    let policies: Vec<_> = ROUTINGS.iter().map(|routing| routing.name).collect();
    assert_eq!(
        BUILT_IN_ROUTINGS, policies,
        "list each in labfile/src/routing.rs and controller/src/policy/mod.rs"
    );
}

#[test]
fn a_plan_gives_each_impairment_to_netem_or_to_the_delay_line_but_not_both() {
    let lab = read(example()).unwrap();
    let trunk = LinkId(4);
    let link = &lab.links[trunk.0];
    for has_netem in [false, true] {
        let plan = Plan::for_lab(&lab, has_netem);
        let stack = plan.qdiscs(trunk, link, 0, false);
        let is_netem = |qdisc: &Qdisc| matches!(qdisc, Qdisc::Netem { .. });
        assert_eq!(stack.iter().any(is_netem), has_netem);
        assert!(matches!(
            stack.last(),
            Some(Qdisc::TokenBucket {
                queue: Bytes(400_000),
                ..
            })
        ));
        for (_, _, port) in plan.port_links(trunk, link) {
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
                let plan = Plan::for_lab(&lab, true);
                assert_eq!(plan.cables.len(), lab.links.len());
                accepted += 1;
            }
            Err(message) => assert!(message.starts_with("lab.yaml:"), "{message}"),
        }
    }
    assert!((100..2900).contains(&accepted), "{accepted}");
}
