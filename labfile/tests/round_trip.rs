//! Any lab survives being written and read again. Saved results rely on that.

mod random_lab;

use std::collections::BTreeSet;
use std::fs;

use serde_json::Value;
use testbed_labfile::{self as labfile, Event, EventAction, Lab, lab_file};
use testbed_units::Seed;

const RANDOM_LABS: u64 = 500;

/// These keys lead to other files or to several labs, and are no part of the lab that comes out.
const NOT_IN_A_LAB: [&str; 8] = [
    "extends",
    "swim",
    "traces",
    "sweep",
    "scenarios",
    "scenario",
    "by",
    "expect",
];

fn read(text: &str) -> Lab {
    labfile::load_saved("lab.yaml".as_ref(), text).unwrap_or_else(|why| panic!("{why}\n{text}"))
}

/// An event on several links is written as several events, which means the same.
fn with_one_link_an_event(mut lab: Lab) -> Lab {
    for event in std::mem::take(&mut lab.events) {
        let EventAction::Link(changes) = &event.action else {
            lab.events.push(event);
            continue;
        };
        for &change in changes {
            let action = EventAction::Link(vec![change]);
            lab.events.push(Event {
                at: event.at,
                action,
            });
        }
    }
    lab
}

#[track_caller]
fn assert_survives(mut lab: Lab) {
    let written = lab_file(&lab);
    let again = read(&written);
    // A saved lab has its defaults spelt out.
    lab.defaults = labfile::Defaults::default();
    assert_eq!(lab_file(&again), written);
    assert_eq!(
        with_one_link_an_event(again),
        with_one_link_an_event(lab),
        "{written}"
    );
}

#[test]
fn a_random_lab_reads_back_as_the_same_lab() {
    for seed in 0..RANDOM_LABS {
        let text = random_lab::generate(Seed(seed)).to_string();
        assert_survives(read(&text));
    }
}

#[test]
fn every_bundled_lab_reads_back_as_the_same_lab() {
    for name in labfile::bundled::names() {
        assert_survives(labfile::load(name, &[]).unwrap());
    }
}

#[test]
fn a_trace_is_written_as_its_jobs() {
    let folder = tempfile::tempdir().unwrap();
    let trace = "a\t4\t4\t500\t2000\t100\nb\t9\t5\t300\t0\t700\n";
    fs::write(folder.path().join("jobs.tsv"), trace).unwrap();
    let path = folder.path().join("lab.yaml");
    let text = "{topology: single, workload: {swim: {trace: jobs.tsv}}}";
    fs::write(&path, text).unwrap();
    assert_survives(labfile::load(path.to_str().unwrap(), &[]).unwrap());
}

fn add_keys_of_document(value: &Value, keys: &mut BTreeSet<String>) {
    for (key, inner) in value.as_object().into_iter().flatten() {
        keys.insert(key.clone());
        add_keys_of_document(inner, keys);
    }
    for member in value.as_array().into_iter().flatten() {
        add_keys_of_document(member, keys);
    }
}

/// Adds the keys that `part` of the schema allows, following its references.
fn add_keys_of_schema(schema: &Value, part: &Value, keys: &mut BTreeSet<String>) {
    for (word, inner) in part.as_object().into_iter().flatten() {
        match word.as_str() {
            "definitions" => {}
            "$ref" => {
                let pointer = inner.as_str().unwrap().trim_start_matches('#');
                add_keys_of_schema(schema, schema.pointer(pointer).unwrap(), keys);
            }
            "properties" => {
                for (key, property) in inner.as_object().unwrap() {
                    if !NOT_IN_A_LAB.contains(&key.as_str()) {
                        keys.insert(key.clone());
                        add_keys_of_schema(schema, property, keys);
                    }
                }
            }
            _ => add_keys_of_schema(schema, inner, keys),
        }
    }
    for member in part.as_array().into_iter().flatten() {
        add_keys_of_schema(schema, member, keys);
    }
}

#[test]
fn the_random_labs_use_every_key_of_the_schema() {
    let schema: Value = serde_json::from_str(&labfile::schema()).unwrap();
    let mut known = BTreeSet::new();
    add_keys_of_schema(&schema, &schema, &mut known);
    assert!(
        known.contains("merge_factor") && known.contains("jitter"),
        "{known:?}"
    );

    let mut used = BTreeSet::new();
    for seed in 0..RANDOM_LABS {
        add_keys_of_document(&random_lab::generate(Seed(seed)), &mut used);
    }
    let unused: Vec<_> = known.difference(&used).collect();
    assert!(
        unused.is_empty(),
        "add {unused:?} to labfile/tests/random_lab/mod.rs"
    );
}
