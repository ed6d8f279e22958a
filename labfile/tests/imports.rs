//! Other tools' topologies as lab files.

use std::fs;
use std::path::Path;

use testbed_labfile::{self as labfile, Lab, import};
use testbed_units::Seed;

const GRAPHML: &str = r#"<?xml version="1.0" encoding="utf-8"?>
<graphml xmlns="http://graphml.graphdrawing.org/xmlns">
  <key attr.name="label" for="node" id="a"/><key attr.name="Latitude" for="node" id="b"/>
  <key attr.name="Longitude" for="node" id="c"/><key attr.name="LinkSpeedRaw" for="edge" id="d"/>
  <key attr.name="LinkLabel" for="edge" id="e"/>
  <graph>
    <node id="0"><data key="a">São Tomé</data><data key="b">0</data><data key="c">0</data></node>
    <node id="1"><data key="a">sao tome</data><data key="b">0</data><data key="c">9</data></node>
    <node id="2"><data key="a">h1&#10;hosts: [x]</data></node>
    <node id="3"><data key="a">null</data></node>
    <node id="4"><data key="a">Island</data></node>
    <edge source="0" target="1"><data key="d">4e10</data></edge>
    <edge source="0" target="1"><data key="e">OC-3</data></edge>
    <edge source="1" target="2"/><edge source="2" target="3"/><edge source="2" target="2"/>
  </graph>
</graphml>"#;

const CONTAINERLAB: &str = "
name: two racks
topology:
  defaults: {kind: linux}
  groups: {routers: {kind: ceos}}
  nodes: {a: {exec: [reboot]}, b: , middle: , stub: {group: routers}}
  links:
    - endpoints: ['a:eth1', 'middle:eth1']
    - endpoints: [{node: b, interface: eth1}, {node: middle, interface: eth2}]
    - endpoints: ['stub:eth1', 'middle:eth3']
    - endpoints: ['middle:eth4', 'host:uplink']
";

fn imported(text: &[u8]) -> Result<(Lab, String), String> {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, text).unwrap();
    let found = import::import(file.path()).map_err(|why| why.0)?;
    Ok((
        labfile::load_saved(Path::new("lab"), &found.lab_file).unwrap(),
        found.notes.join("\n"),
    ))
}

#[test]
fn graphml_gives_plain_names_rates_and_delays_and_says_what_it_assumed() {
    let (lab, notes) =
        imported(format!("\u{feff}{}", GRAPHML.replace('\n', "\r\n")).as_bytes()).unwrap();
    assert_eq!(
        lab.switches,
        ["Sao-Tome", "sao-tome-2", "h1-hosts-x", "null"]
    );
    assert_eq!(lab.hosts.len(), 4);
    let shapes: Vec<_> = lab.links[..3]
        .iter()
        .map(|link| {
            (
                link.shapes[0].rate.unwrap().bits_per_second(),
                link.shapes[0].delay.as_micros(),
            )
        })
        .collect();
    // Nine degrees of the equator are 1,001 km.
    assert_eq!(
        shapes,
        [
            (10_000_000_000, 5000),
            (155_520_000, 5000),
            (155_520_000, 0)
        ]
    );
    for said in [
        "\"Island\"",
        "to itself",
        "3 of 5 links give no speed",
        "1 of 5 links are brought into the range",
    ] {
        assert!(notes.contains(said), "{notes}");
    }
}

#[test]
fn a_containerlab_file_gives_its_graph_and_none_of_its_commands() {
    let (lab, notes) = imported(CONTAINERLAB.as_bytes()).unwrap();
    assert_eq!(
        (&*lab.name, lab.links.len(), lab.switches),
        ("two-racks", 3, vec!["middle".into(), "stub".into()])
    );
    assert!(
        lab.hosts
            .iter()
            .map(|host| (&*host.name, host.start.len()))
            .eq([("a", 0), ("b", 0)])
    );
    assert!(notes.contains("lead out of the lab"));
}

#[test]
fn a_mistake_in_an_import_has_its_place() {
    let error = |text: String| imported(text.as_bytes()).unwrap_err();
    assert!(error(GRAPHML.replace("4e10", "2,5")).contains(":12:5: linkspeedraw is a number"));
    assert!(error(GRAPHML.replace("target=\"3\"", "target=\"9\"")).contains(":14:34: the target"));
    assert!(
        error(CONTAINERLAB.replace("stub:eth1", "stab:eth1")).contains(":10:19: this endpoint")
    );
}

#[test]
fn a_damaged_import_is_refused_or_gives_a_valid_lab() {
    let mut rng = Seed(9).rng();
    let attempt = |_: &usize| {
        let mut text = rng.pick(&[GRAPHML, CONTAINERLAB]).as_bytes().to_vec();
        let at = rng.below(text.len());
        text[at] = *rng.pick(b" \n-:#[]{}<>\"'019e.\xff");
        imported(&text).is_ok()
    };
    assert!((200..1800).contains(&(0..2000).filter(attempt).count()));
}
