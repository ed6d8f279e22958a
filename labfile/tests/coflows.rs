//! Traces of coflows.

pub mod reading;

use std::time::Duration;

use testbed_labfile::{Lab, lab_file};
use testbed_units::Seed;

use reading::{read, read_files};

const TRACE: &str = "10 2\n1 1000 3 0 1 5 2 1:6.0 2:3\n2 3000 1 7 1 3:2.5\n";

fn read_trace(trace: &str, settings: &str) -> Result<Lab, String> {
    let lab = format!("topology: single,4\nworkload: {{coflows: {{trace: t.txt, {settings}}}}}");
    read_files(&[("lab.yaml", &lab), ("t.txt", trace)], &[])
}

/// The source, the destination and the bytes of each flow of each coflow.
fn flows_of(lab: &Lab) -> Vec<Vec<(usize, usize, u64)>> {
    let mut all = Vec::new();
    for shuffle in lab.coflows().unwrap().shuffles() {
        let flows = shuffle.flows().into_iter();
        all.push(
            flows
                .map(|flow| (flow.source.0, flow.destination.0, flow.size.0))
                .collect(),
        );
    }
    all
}

#[test]
fn racks_fold_onto_hosts_and_local_bytes_are_not_sent() {
    let lab = read_trace(TRACE, "size_scale: 0.1%, time_scale: 50%").unwrap();
    let first = vec![(0, 1, 2000), (0, 2, 1000), (1, 2, 2000)];
    assert_eq!(flows_of(&lab), [first, vec![]]);
    let arrivals = lab.workload.unwrap().arrivals();
    assert_eq!(arrivals, [Duration::ZERO, Duration::from_secs(1)]);
    assert_eq!(flows_of(&read_trace(TRACE, "first: 1").unwrap()).len(), 1);
}

#[test]
fn a_trace_may_be_saved_in_any_usual_way() {
    let clean = read_trace(TRACE, "").unwrap();
    for variant in [
        format!("\u{feff}{TRACE}"),
        TRACE.replace('\n', " \r\n\r\n"),
        TRACE.replace(' ', "\t "),
        TRACE.trim_end().into(),
        TRACE.replace('\n', "\r"),
    ] {
        assert_eq!(read_trace(&variant, "").unwrap(), clean, "{variant:?}");
    }
}

#[test]
fn a_bad_row_is_named_with_its_line() {
    for (good, bad, line, complaint) in [
        ("10 2", "10 3", 1, "the trace lists 2"),
        ("10 2", "ten", 1, "starts with"),
        ("1000", "soon", 2, "milliseconds"),
        ("3 0 1 5", "4 0 1 5", 2, "mappers is 4"),
        ("2 1:6.0", "3 1:6.0", 2, "reducers is 3"),
        ("1 7 1", "1 10 1", 3, "a mapper's rack"),
        ("3:2.5", "3:-1", 3, "megabytes"),
        ("3:2.5", "3:1e30", 3, "over the limit"),
        ("3:2.5", "3=2.5", 3, "rack:megabytes"),
    ] {
        let message = read_trace(&TRACE.replace(good, bad), "").unwrap_err();
        assert!(message.contains(&format!("t.txt:{line}:")), "{message}");
        assert!(message.contains(complaint), "{message}");
    }
}

#[test]
fn a_damaged_trace_is_refused_or_survives_saving() {
    let pieces = [
        "",
        " ",
        ":",
        "\n",
        "0",
        "-",
        "9999999999999999999",
        "1e99",
        "é",
        ".",
    ];
    let mut rng = Seed(3).rng();
    let mut accepted = 0;
    for _ in 0..400 {
        let place = rng.below(TRACE.len());
        let piece = *rng.pick(&pieces);
        let trace = [&TRACE[..place], piece, &TRACE[place + 1..]].concat();
        if let Ok(lab) = read_trace(&trace, "") {
            assert_eq!(
                flows_of(&read(&lab_file(&lab)).unwrap()),
                flows_of(&lab),
                "{trace}"
            );
            accepted += 1;
        }
    }
    assert!((10..390).contains(&accepted), "{accepted}");
}

/// The public trace has 526 coflows on 150 racks. Its widest use nearly all racks, and its largest
/// move terabytes.
#[test]
fn a_trace_as_large_as_the_public_one_loads() {
    let mappers: String = (0..147).map(|rack| format!(" {rack}")).collect();
    let reducers: String = (0..147).map(|rack| format!(" {rack}:57000.0")).collect();
    let mut trace = "150 526\n".to_owned();
    for id in 1..=526 {
        trace += &format!("{id} {} 147{mappers} 147{reducers}\n", id * 6900);
    }
    let lab = "topology: single,150\nworkload: {coflows: {trace: t.txt}}";
    let lab = read_files(&[("lab.yaml", lab), ("t.txt", &trace)], &[]).unwrap();
    assert_eq!(lab.coflows().unwrap().jobs.len(), 526);
    assert_eq!(read(&lab_file(&lab)).unwrap(), lab);
}
