//! The key `queues`.

pub mod reading;

use testbed_labfile::{Queues, lab_file};
use testbed_units::Share;

use reading::read;

fn read_queues(value: &str) -> Result<Option<Queues>, String> {
    let lab = read(&format!("topology: single\nqueues: {value}"))?;
    assert_eq!(read(&lab_file(&lab)).unwrap(), lab);
    Ok(lab.queues_in_use())
}

#[test]
fn queues_are_a_flag_or_their_guarantees() {
    assert_eq!(read_queues("false"), Ok(None));
    assert_eq!(read_queues("True"), Ok(Some(Queues::default())));
    let queues = read_queues("{0: {min_rate: 0%}, 7: {MIN_RATE: 94 %}}")
        .unwrap()
        .unwrap();
    assert_eq!(queues.min_shares[0], Share(0.0));
    assert_eq!(queues.min_shares[1], Share(0.01));
    assert_eq!(queues.min_shares[7], Share(0.94));
}

#[test]
fn a_routing_gets_the_queues_that_it_needs_or_prefers() {
    let sort = "workload: {sort: {size: 1MB}}";
    for (routing, rest, has_queues) in [
        ("ecmp", sort, false),
        ("predictive", "", false),
        ("predictive", sort, true),
        ("predictive", &format!("{sort}\nqueues: false"), false),
        ("coflow", "queues: false", true),
    ] {
        let lab = read(&format!("topology: single\nrouting: {routing}\n{rest}")).unwrap();
        assert_eq!(
            lab.queues_in_use().is_some(),
            has_queues,
            "{routing}, {rest}"
        );
    }
}

#[test]
fn mistakes_have_a_place_and_a_cause() {
    for (value, complaint) in [
        ("8", "true or false"),
        ("[1, 2]", "a map of queues"),
        ("{8: {min_rate: 5%}}", "a queue's number"),
        ("{1: {min_rate: 5Mbit}}", "a share of each link's rate"),
        ("{1: {max_rate: 5%}}", "min_rate"),
        ("{1: {min_rate: 50%}, 2: {min_rate: 50%}}", "106%"),
    ] {
        let message = read_queues(value).unwrap_err();
        assert!(message.contains("lab.yaml:2:"), "{message}");
        assert!(message.contains(complaint), "{message}");
    }
}
