//! A message about a limit shows how the value differs from it.

pub mod reading;

use reading::read;

#[track_caller]
fn assert_refused(settings: &str, expected: &str) {
    let why = read(&format!("{{topology: single, {settings}}}")).unwrap_err();
    assert!(why.contains(expected), "{why}");
}

#[test]
fn a_value_just_past_its_limit_does_not_read_like_the_limit() {
    assert_refused(
        "defaults: {link: {rate: 1Gbit, queue: 2000000001B}}",
        "2.000000001 GB is over the limit of 2 GB",
    );
    assert_refused(
        "defaults: {link: {rate: 1Gbit, queue: 1513B}}",
        "1.513 kB cannot hold one packet of 1.514 kB",
    );
    assert_refused(
        "hosts: {h1: {memory: 2000.001TB}}",
        "to 2000 TB, not 2000.001TB",
    );
}

#[test]
fn a_command_is_measured_in_characters() {
    let start = |length| format!("hosts: {{h1: {{start: {}}}}}", "é".repeat(length));
    read(&format!("{{topology: single, {}}}", start(4096))).unwrap();
    assert_refused(&start(4097), "1 to 4096 characters");
}
