//! Priority queues on links, and the routings that put jobs into them.

use serde_json::Value;

use crate::Need::*;
use crate::bench::*;

crate::tests! {
    the_cache_keeps_priorities_and_guarantees: [Root, Program("ovs-ofctl"), Program("iperf3")],
    priorities_hold_without_root: [Rootless, Program("ovs-ofctl"), Program("iperf3")],
    priorities_hold_under_open_vswitch: [Root, Program("ovs-vswitchd"), Program("iperf3")],
    queues_outlast_changes_and_are_put_back: [Program("ovs-ofctl"), Program("tc")],
    coflow_lets_a_small_job_pass_at_either_end: [],
    every_order_replays_the_same_bytes: [],
}

const OFCTL: &str = "ovs-ofctl -O OpenFlow13";
/// What is left of the trunk beside the guarantee of queue 5.
const SHARE_OF_FIRST: f64 = 0.75;

fn trunk_megabits() -> f64 {
    scaled(20.0, 2.0)
}

/// h1 and h2 are on s1, whose port 3 leads to h3 and h4.
fn dumbbell() -> String {
    let rate = trunk_megabits();
    format!(
        "{{hosts: h1..h4, switches: s1..s2, queues: {{5: {{min_rate: 25%}}}}, \
         links: [[h1..h2, s1], {{ends: [s1, s2], rate: {rate}Mbit, queue: 40kB}}, [h3..h4, s2]]}}"
    )
}

fn put_into_queue(bench: &Bench, matching: &str, queue: u8) {
    let rule = format!("priority=60000,{matching},actions=set_queue:{queue},output:3");
    bench.on("s1", &format!("{OFCTL} add-flow s1 {rule}"));
}

fn sent_by_queue(bench: &Bench, queue: usize) -> f64 {
    number(&bench.link("s1", "s2")["queues"][queue]["sent_bytes"])
}

/// A flood in a later queue leaves TCP all of the link but the flood's guarantee.
fn assert_queues_share_the_trunk(bench: &Bench) {
    put_into_queue(bench, "tcp,nw_src=10.0.0.1", 2);
    put_into_queue(bench, "udp,nw_src=10.0.0.2", 5);
    let flood = format!("--udp --bitrate {}M --time 60", 1.2 * trunk_megabits());
    let mut flooder = bench.start_iperf3("h2", "h4", &flood);
    eventually("the flood fills its queue", || {
        number(&bench.link("s1", "s2")["queues"][5]["drops"]) > 0.0
    });
    let limit = SHARE_OF_FIRST * trunk_megabits() * 1e6 * GOODPUT;
    assert_shaped_with_retries(limit, || bench.iperf3("h1", "h3"));
    flooder.kill().unwrap();
    flooder.wait().unwrap();
    assert!(sent_by_queue(bench, 2) > limit / 8.0);
    assert_eq!(sent_by_queue(bench, 3), 0.0);
}

fn the_cache_keeps_priorities_and_guarantees() {
    let bench = Bench::new();
    bench.up(&dumbbell(), "--datapath ebpf");
    assert_queues_share_the_trunk(&bench);

    let configuration = bench.on("s1", &format!("{OFCTL} queue-get-config s1 3"));
    assert!(
        configuration.contains("queue 5: min_rate:25.0%"),
        "{configuration}"
    );
    let statistics = bench.on("s1", &format!("{OFCTL} queue-stats s1 3 2"));
    let bytes = format!("bytes={},", sent_by_queue(&bench, 2));
    assert!(statistics.contains(&bytes), "{statistics} lacks {bytes}");
    assert!(bench.ok("trace h1 h3 --tcp 80").contains("queue 2"));
    assert!(bench.ok("status").contains("guarantee"));
}

fn priorities_hold_without_root() {
    let bench = Bench::rootless();
    bench.up(&dumbbell(), "");
    assert_queues_share_the_trunk(&bench);
}

fn priorities_hold_under_open_vswitch() {
    let bench = Bench::new();
    bench.up(&dumbbell(), "--switch ovs");
    assert_queues_share_the_trunk(&bench);
}

fn queues_outlast_changes_and_are_put_back() {
    let bench = Bench::with(&dumbbell());
    put_into_queue(&bench, "icmp,nw_dst=10.0.0.3", 6);
    let assert_queue_works = || {
        let before = sent_by_queue(&bench, 6);
        bench.assert_all_pings_return(4);
        assert!(sent_by_queue(&bench, 6) > before);
        assert_eq!(bench.link("s1", "s2")["altered"], Value::Null);
    };
    // The second of these empties the queues.
    for change in [
        "--rate 100Mbit",
        "--rate 1Mbit",
        "--queue 20kB",
        "--rate none",
    ] {
        bench.ok(&format!("link s1 s2 set {change}"));
        assert_queue_works();
    }
    assert_eq!(bench.link("h1", "s1")["queues"][0], Value::Null);
    bench.ok("link h1 s1 set --rate 5Mbit");
    assert_eq!(bench.link("h1", "s1")["queues"][5]["min_share"], 0.25);

    bench.on(
        "s1",
        "tc qdisc replace dev s1-eth3 parent 1:7 handle 99: pfifo",
    );
    assert!(bench.link("s1", "s2")["altered"].is_string());
    bench.ok("link s1 s2 set --rate 2Mbit");
    assert_queue_works();
}

/// Each row is a coflow, and racks count from 0.
fn lab_with_trace(rows: &[&str]) -> String {
    let rate = scaled(20, 2);
    let scale = scaled("100%", "10%");
    let count = rows.len();
    format!(
        "{{topology: 'single,4', defaults: {{link: {{rate: {rate}Mbit}}}}, \
         workload: {{coflows: {{size_scale: {scale}, trace: ['4 {count}', '{}']}}}}}}",
        rows.join("', '")
    )
}

/// The large job goes from h1 to h2. The small one shares the sender's link, and then the
/// receiver's.
fn coflow_lets_a_small_job_pass_at_either_end() {
    for small in ["2 300 1 0 1 2:1.5", "2 300 1 3 1 1:1.5"] {
        let lab = lab_with_trace(&["1 0 1 0 1 1:4", small]);
        let limit = scaled(20e6, 2e6) * GOODPUT;
        assert_shaped_with_retries(limit, || {
            let (_, rows) = Bench::new().run_and_save(&lab, "--routing coflow");
            let job = &rows("jobs")[1];
            8.0 * number(&job["shuffled_bytes"]) / number(&job["seconds"])
        });
    }
}

fn every_order_replays_the_same_bytes() {
    // In the last row, nothing leaves its host.
    let lab = lab_with_trace(&[
        "1 0 2 0 1 2 1:1 2:0.6",
        "2 50 1 3 1 2:0.2",
        "3 90 1 1 1 1:5",
    ]);
    for routing in ["ecmp", "coflow", "aalo", "aalo-fifo"] {
        let (run, rows) = Bench::new().run_and_save(&lab, &format!("--routing {routing}"));
        assert_eq!(run["bytes_checked"], true, "{run}");
        let bytes: Vec<f64> = rows("jobs")
            .iter()
            .map(|job| number(&job["shuffled_bytes"]))
            .collect();
        assert_eq!(bytes, [1.1e6, 0.2e6, 0.0], "{routing}");

        // Only acknowledgements and the first packets of a connection take queue 0.
        let mut ordered = 0.0;
        for row in rows("queues") {
            if row["to"] == "s1" && row["queue"] != 0 {
                ordered += number(&row["bytes"]);
            }
        }
        assert_eq!(ordered > 1e6, routing != "ecmp", "{routing}: {ordered}");
    }
}
