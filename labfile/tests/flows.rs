//! Files of flow sizes, and the traces of links.

pub mod reading;

use std::path::Path;
use std::time::Duration;

use testbed_labfile::{Lab, lab_file, load_saved};
use testbed_units::{Bytes, RateTrace, Seed};
use testbed_workloads::flows::Sizes;

use reading::read_files;

const FLOWS: &str = "topology: single\ndefaults: {link: {rate: 1Gbit}}\n\
                     workload: {flows: {sizes: data.txt, load: 50%}}";
const TRACED: &str =
    "topology: single\nlinks: [{ends: [s1, h2], rate: [{trace: data.txt}, 5Mbit]}]";

fn lab_with(lab: &str, data: &str, settings: &[&str]) -> Result<Lab, String> {
    let lab = read_files(&[("lab.yaml", lab), ("data.txt", data)], settings)?;
    let saved = load_saved(Path::new("saved.yaml"), &lab_file(&lab)).unwrap();
    assert_eq!((&saved.traces, &saved.links), (&lab.traces, &lab.links));
    assert_eq!(saved.workload, lab.workload);
    Ok(lab)
}

fn sizes(data: &str, settings: &[&str]) -> Result<Sizes, String> {
    Ok(lab_with(FLOWS, data, settings)?
        .flows()
        .unwrap()
        .sizes
        .clone())
}

fn trace(data: &str) -> Result<RateTrace, String> {
    Ok(lab_with(TRACED, data, &[])?.traces.remove(0))
}

#[test]
fn sizes_are_read_however_the_file_is_written() {
    let rows = [(Bytes(0), 0.0), (Bytes(2000), 0.25), (Bytes(10_000), 1.0)];
    for data in [
        "0 0\n2000 25\n10000 100",
        "\u{feff}0   0\r\n2e3 0.25\r\n\r\n1e+04 1.0\r\n",
        "# from a paper\nbytes,cdf\n0,0\n2kB,25%\n10 kB, 100%\n",
        "4750.0\n0\t0\n2000\t0.25\n10000\t1",
    ] {
        assert_eq!(sizes(data, &[]).unwrap().rows, rows, "{data}");
    }
    let in_packets = sizes("0 1 0\n2 1 0.25\n10 1 1", &["workload.flows.size_unit=1kB"]);
    assert_eq!(in_packets.unwrap().rows, rows);
}

#[test]
fn both_formats_of_a_trace_mean_the_same() {
    let mahimahi = trace("0\n1\n4\n").unwrap();
    assert_eq!(mahimahi.amount_by(Duration::from_millis(3)), Bytes(3000));
    assert_eq!(mahimahi.amount_by(Duration::from_millis(9)), Bytes(12_000));
    for data in [
        "0s,24Mbit\n1ms,0\n3ms,12Mbit\n4ms",
        "\u{feff}time_ms,rate_Mbps\r\n10,24\r\n11,0\r\n12,0\r\n13,12\r\n",
        "seconds;kbit/s\n0;24000\n0.001;0\n0.002;0\n0.003;12000",
        "time,bits_per_second\n0,24000000\n0.001,0\n0.002,0\n0.003,12000000",
    ] {
        assert_eq!(trace(data).unwrap(), mahimahi, "{data}");
    }
}

#[test]
fn mistakes_name_their_line() {
    for (lab, data, complaint) in [
        (
            FLOWS,
            "0 0\n10 0.5",
            "data.txt:2:1: the shares must rise to 1 or to 100",
        ),
        (
            FLOWS,
            "10 0\n5 1",
            "data.txt:2:1: neither the size nor the share",
        ),
        (FLOWS, "6 1 0\n9 1 1", "size_unit: 1460B"),
        (FLOWS, "0 0\n9 nan", "is not a share"),
        (TRACED, "5\n4", "data.txt:2:1: the times must not fall"),
        (TRACED, "0,5\n1,6", "data.txt:1:1: the rate 5 needs a unit"),
        (
            TRACED,
            "0,5Mbit\n0,6Mbit",
            "data.txt:2:1: the times must rise",
        ),
        (TRACED, "0,0\n1,0", "never has a rate"),
        (TRACED, "1\n2,5Mbit", "data.txt:2:1: expected"),
    ] {
        let why = lab_with(lab, data, &[]).unwrap_err();
        assert!(why.contains(complaint), "{why}");
    }
    for (lab, setting, complaint) in [
        (FLOWS, "defaults.link.rate=", "has no rate"),
        (
            FLOWS,
            "workload.flows.sizes=websearch",
            "did you mean \"web-search\"",
        ),
        (FLOWS, "workload.flows.from=h1", "no other host sends to h1"),
        (TRACED, "links.0.ecn=true", "without aqm or ecn"),
        (TRACED, "queues=true", "has one queue"),
    ] {
        let data = if lab == FLOWS { "1000 1" } else { "1" };
        let why = lab_with(lab, data, &[setting]).unwrap_err();
        assert!(why.contains(complaint), "{why}");
    }
}

#[test]
fn a_saved_lab_reads_no_file() {
    for lab in [FLOWS, TRACED] {
        let why = load_saved(Path::new("saved.yaml"), lab).unwrap_err();
        assert!(why.0.contains("cannot refer to another file"), "{why}");
    }
}

#[test]
fn a_damaged_file_is_refused_or_usable() {
    let mut rng = Seed(1).rng();
    for _ in 0..300 {
        let mut damaged = |text: &str| {
            let mut bytes = text.as_bytes().to_vec();
            let place = rng.below(bytes.len());
            bytes[place] = *rng.pick(b"09e-.,; \n#");
            String::from_utf8(bytes).unwrap()
        };
        if let Ok(sizes) = sizes(&damaged("0 0\n2000 0.25\n90000 1\n"), &[]) {
            assert!(sizes.quantile(0.3) <= sizes.quantile(1.0) && sizes.mean() > 0.0);
        }
        for text in ["10\n200\n200\n", "s,Mbit\n0,2.5\n10,0\n200,70\n"] {
            if let Ok(trace) = trace(&damaged(text)) {
                assert!(trace.time_for(Bytes(1)) <= trace.period());
            }
        }
    }
}
