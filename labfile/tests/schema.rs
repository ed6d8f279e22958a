//! The JSON schema for editors agrees with the reader.

pub mod reading;

use std::collections::BTreeSet;

use serde_json::Value;
use testbed_labfile as labfile;

use reading::read_files;

/// This key is like no known one, so the reader lists them all and suggests none.
const UNKNOWN_KEY: &str = "qqqqqqqqqqqq";

/// The JSON pointer of each map in the schema, and a lab file that has `KEY` in that map.
const MAPS: &[(&str, &str)] = &[
    ("", "{KEY: 1}"),
    ("/properties/defaults", "{defaults: {KEY: 1}}"),
    (
        "/properties/defaults/properties/link",
        "{defaults: {link: {KEY: 1}}}",
    ),
    ("/definitions/host", "{hosts: {h1: {KEY: 1}}}"),
    ("/definitions/switch", "{switches: {s1: {KEY: 1}}}"),
    ("/definitions/disk", "{disks: {d: {KEY: 1}}}"),
    ("/definitions/link", "{links: [{ends: [h1, s1], KEY: 1}]}"),
    ("/definitions/service", "{services: {s: {KEY: 1}}}"),
    (
        "/definitions/ready",
        "{services: {s: {run: x, ready: {KEY: 1}}}}",
    ),
    ("/definitions/priority_queue", "{queues: {1: {KEY: 1}}}"),
    ("/definitions/sort", "{workload: {sort: {KEY: 1}}}"),
    ("/properties/workload", "{workload: {KEY: 1}}"),
    ("/definitions/job", "{workload: {job: {KEY: 1}}}"),
    ("/definitions/swim", "{workload: {swim: {KEY: 1}}}"),
    ("/definitions/coflows", "{workload: {coflows: {KEY: 1}}}"),
    ("/definitions/traffic", "{workload: {traffic: {KEY: 1}}}"),
    ("/definitions/flows", "{workload: {flows: {KEY: 1}}}"),
    (
        "/definitions/long_flow",
        "{workload: {traffic: {flows: [{KEY: 1}]}}}",
    ),
    ("/definitions/metric", "{metrics: {ops: {KEY: 1}}}"),
    (
        "/definitions/traced_rate",
        "{defaults: {link: {rate: {KEY: 1}}}}",
    ),
    ("/definitions/streams", "{workload: {streams: {KEY: 1}}}"),
    ("/definitions/command", "{workload: {command: {KEY: 1}}}"),
    (
        "/definitions/engine",
        "{workload: {sort: {size: 1MB}, engine: {KEY: 1}}}",
    ),
    ("/definitions/expectation", "{expect: [{KEY: 1}]}"),
    (
        "/definitions/link_event",
        "{events: [{link: [h1, s1], KEY: 1}]}",
    ),
    (
        "/definitions/service_event",
        "{events: [{service: s, KEY: 1}]}",
    ),
    ("/definitions/host_event", "{events: [{host: h1, KEY: 1}]}"),
    (
        "/definitions/switch_event",
        "{events: [{switch: s1, KEY: 1}]}",
    ),
    (
        "/definitions/partition_event",
        "{events: [{partition: none, KEY: 1}]}",
    ),
    ("/definitions/disk_event", "{events: [{disk: d, KEY: 1}]}"),
    (
        "/definitions/traffic_event",
        "{events: [{traffic: [h1, h2], KEY: 1}]}",
    ),
    (
        "/properties/agents/anyOf/1",
        "{agents: {script: x, KEY: 1}}",
    ),
    (
        "/definitions/command_event",
        "{events: [{command: x, KEY: 1}]}",
    ),
];

fn schema() -> Value {
    serde_json::from_str(&labfile::schema()).unwrap()
}

/// The keys that the reader offers when it meets an unknown one in place of `KEY`.
fn keys_of_reader(template: &str) -> BTreeSet<String> {
    let text = template.replace("KEY", UNKNOWN_KEY);
    let message = read_files(&[("lab.yaml", &text)], &["topology=single"]).unwrap_err();
    let before_list = format!("{UNKNOWN_KEY}\"; choose from ");
    let (_, from_list) = message.split_once(&before_list).unwrap();
    let list = from_list.lines().next().unwrap();
    list.split(", ").map(String::from).collect()
}

fn keys_of_schema(pointer: &str) -> BTreeSet<String> {
    let schema = schema();
    let map = schema.pointer(pointer).unwrap();
    let properties = map["properties"].as_object().unwrap();
    properties.keys().cloned().collect()
}

#[test]
fn the_schema_has_exactly_the_keys_that_the_reader_takes() {
    for (pointer, template) in MAPS {
        assert_eq!(
            keys_of_reader(template),
            keys_of_schema(pointer),
            "{pointer}"
        );
    }
}

#[test]
fn the_schema_lists_the_built_in_routings() {
    assert_eq!(
        schema()["definitions"]["routing"]["anyOf"][0]["enum"],
        Value::from_iter(testbed_units::Routing::names())
    );
}
