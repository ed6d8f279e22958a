//! Flows that arrive at random, long flows, and links that follow a trace.

use serde_json::Value;

use crate::Need::*;
use crate::bench::*;

crate::tests! {
    flows_follow_their_seed_and_carry_their_load: [],
    a_lone_flow_takes_the_time_of_its_path: [],
    flows_that_are_quicker_than_the_machine_are_untrusted: [],
    flows_and_events_are_the_background_of_a_job: [],
    long_flows_start_late_and_share_a_link: [],
    a_link_follows_its_trace_through_an_outage: [],
    iperf3_gets_the_mean_of_a_trace: [Program("iperf3")],
}

const LINKS: &str = "topology: leafspine,2,2,2\ndefaults: {link: {rate: 20Mbit}}";

fn column(rows: &[Value], name: &str) -> Vec<f64> {
    rows.iter().map(|row| number(&row[name])).collect()
}

fn flows_follow_their_seed_and_carry_their_load() {
    let lab = format!(
        "{LINKS}\nworkload: {{flows: {{sizes: [[0, 0], [40000, 1]], load: 30%, count: 300}}}}"
    );
    let mut sizes = Vec::new();
    for flags in ["--routing ecmp", "--routing predictive", "--seed 2"] {
        let (run, rows) = Bench::new().run_and_save(&lab, flags);
        let flows = rows("flows");
        assert_eq!(flows.len(), 300);
        assert!(rows("transfers").len() >= 330);
        let load = number(&run["metrics"]["carried_load"]);
        assert!((0.3 * floor()..0.33).contains(&load), "{load}");
        let mean = column(&flows, "seconds").iter().sum::<f64>() / 300.0;
        assert!((number(&run["metrics"]["mean_flow_seconds"]) - mean).abs() < 1e-5);
        sizes.push(column(&flows, "bytes"));
    }
    assert_eq!(sizes[0], sizes[1]);
    assert_ne!(sizes[0], sizes[2]);
}

/// With single packets nothing rounds a flow's time up, so the emulation checks the formula.
fn a_lone_flow_takes_the_time_of_its_path() {
    let lab = "topology: linear,2\nprecision: packet\n\
               defaults: {link: {rate: 10Mbit, delay: 4ms}}\n\
               workload: {flows: {sizes: 40kB, load: 5%, count: 12, warm_up: 0}}";
    let (_, rows) = Bench::new().run_and_save(lab, "");
    let best = column(&rows("flows"), "slowdown")
        .into_iter()
        .fold(f64::MAX, f64::min);
    assert!((0.98..1.0 / floor()).contains(&best), "{best}");
}

fn flows_that_are_quicker_than_the_machine_are_untrusted() {
    let lab = "topology: single\ndefaults: {link: {rate: 10Gbit}}\n\
               workload: {flows: {sizes: 10kB, load: 0.1%, count: 100}}";
    let (run, _) = Bench::new().run_and_save(lab, "");
    assert_eq!(run["fidelity"]["verdict"], "untrusted");
    assert!(
        run["fidelity"]["evidence"]
            .to_string()
            .contains("\"latency\""),
        "{run}"
    );
}

fn flows_and_events_are_the_background_of_a_job() {
    let lab = format!(
        "{LINKS}\nworkload: {{sort: {{size: 6MB}}, flows: {{sizes: 20kB, load: 20%}}}}\n\
         events: [{{at: 0s, traffic: [h1, h3], rate: 1Mbit, for: 500ms}}]"
    );
    let (run, rows) = Bench::new().run_and_save(&lab, "--routing predictive");
    assert_eq!(run["sorted"], true);
    assert!(!run["fidelity"].to_string().contains("stray"), "{run}");
    let transfers = rows("transfers");
    let bits_of = |purpose: &str| {
        let rows = transfers.iter().filter(|row| row["purpose"] == purpose);
        rows.map(|row| number(&row["bytes"]) * 8.0).sum::<f64>()
    };
    let load = bits_of("background") / number(&run["job_seconds"]) / 80e6;
    assert!((0.08..0.3).contains(&load), "{load}");
    assert!((1e5..5.3e5).contains(&bits_of("udp")), "{}", bits_of("udp"));
}

fn long_flows_start_late_and_share_a_link() {
    // The second flow can have no more than a fifth of the bottleneck.
    let lab = "topology: single,3\ndefaults: {link: {rate: 20Mbit}}\n\
               links: [{ends: [h2, s1], rate: 4Mbit}]\n\
               workload: {traffic: {flows: [{from: h1, to: h3, for: 4s}, \
               {from: h2, to: h3, at: 1s, for: 2s}]}}";
    let (run, rows) = Bench::new().run_and_save(lab, "");
    let fairness = number(&run["metrics"]["fairness"]);
    assert!((0.5..0.8).contains(&fairness), "{fairness}");
    let shares = rows("shares");
    for row in &shares {
        let is_shared = (1.0..3.0).contains(&number(&row["start_seconds"]));
        assert!(
            is_shared || (row["flow"] == 1 && row["fairness"].as_f64().is_none_or(|it| it == 1.0)),
            "{row}"
        );
    }
    let bits_of = |row: &Value| {
        number(&row["bits_per_second"])
            * (number(&row["end_seconds"]) - number(&row["start_seconds"]))
    };
    let in_shares: f64 = shares.iter().map(bits_of).sum();
    let in_transfers = column(&rows("transfers"), "bytes").iter().sum::<f64>() * 8.0;
    assert!((in_shares / in_transfers - 1.0).abs() < 0.001);
}

const TRACED: &str = "topology: single\n\
                      links: [{ends: [s1, h2], rate: [{trace: steps}, 5Mbit], queue: 200kB}]\n\
                      traces: {steps: \"seconds,Mbit/s\\n0,8\\n0.5,0\\n1,4\"}\n";

fn a_link_follows_its_trace_through_an_outage() {
    let lab = format!(
        "{TRACED}events: [{{at: 0s, traffic: [h1, h2], rate: 12Mbit, for: 9s}}]\n\
         workload: {{command: {{hosts: h1, run: sleep 3}}}}"
    );
    let (_, rows) = Bench::new().run_and_save(&lab, "");
    let mut links = rows("links");
    links.retain(|row| row["from"] == "s1" && row["to"] == "h2");
    for (from, rate) in [(0.0, 8e6), (1.0, 4e6), (1.5, 8e6), (2.0, 0.0)] {
        let is_inside = |row: &&Value| {
            number(&row["start_seconds"]) > from + 0.02 && number(&row["end_seconds"]) < from + 0.48
        };
        let mut bits = 0.0;
        let mut seconds = 0.0;
        for row in links.iter().filter(is_inside) {
            assert!(
                (number(&row["limit_bits_per_second"]) - rate).abs() < 1e3,
                "{row}"
            );
            bits += number(&row["bytes"]) * 8.0;
            seconds += number(&row["end_seconds"]) - number(&row["start_seconds"]);
        }
        let carried = bits / seconds;
        assert!(
            (rate * floor()..=rate * 1.04).contains(&carried),
            "{carried} at {from}"
        );
    }
    let longest = column(&links, "queued_bytes")
        .into_iter()
        .fold(0.0, f64::max);
    assert!((190e3..=200e3).contains(&longest), "{longest}");
    assert!(column(&links, "drops").iter().sum::<f64>() > 0.0);
}

fn iperf3_gets_the_mean_of_a_trace() {
    // One packet in every other millisecond.
    let bench = Bench::with(&TRACED.replace("seconds,Mbit/s\\n0,8\\n0.5,0\\n1,4", "2"));
    assert_shaped_with_retries(6e6 * 1448.0 / 1514.0, || bench.iperf3("h1", "h2"));
}
