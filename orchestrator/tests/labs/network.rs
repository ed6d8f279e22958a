//! Reachability, rates and queues.

use std::process::Child;

use crate::Need::*;
use crate::bench::*;

crate::tests! {
    the_first_pingall_of_fig2_loses_nothing_under_any_routing: [],
    every_generator_forwards_and_loops_make_no_storm: [],
    a_lab_may_have_more_neighbours_than_a_stock_kernel_allows: [],
    links_are_shaped_both_ways_and_use_cubic: [Program("iperf3")],
    a_switch_queue_fills_and_drops: [Program("iperf3"), Program("ping")],
    an_ordinary_user_gets_shaped_links_and_full_queues:
        [Rootless, Program("iperf3"), Program("ping")],
    two_labs_of_one_file_do_not_hear_each_other: [Program("ping")],
}

fn the_first_pingall_of_fig2_loses_nothing_under_any_routing() {
    let bench = Bench::new();
    for routing in ["default", "ecmp", "predictive"] {
        assert_eq!(
            bench.json(&format!("up fig2 --routing {routing}"))["name"],
            "fig2"
        );
        bench.assert_all_pings_return(14);
        let crossed_second_core = number(&bench.link("ovs1", "of2")["sent_bytes"]) > 0.0;
        assert_eq!(crossed_second_core, routing != "default");
        bench.ok("down");
    }
}

fn every_generator_forwards_and_loops_make_no_storm() {
    let bench = Bench::new();
    let labs = [
        ("single,1", 1),
        ("linear,3,2", 6),
        ("tree,2,3", 9),
        ("torus,3,3", 9),
        ("fattree,4", 16),
        ("leafspine,2,3,2", 4),
        ("dumbbell", 4),
    ];
    for (generator, hosts) in labs {
        bench.ok(&format!("up {generator} --routing ecmp"));
        bench.assert_all_pings_return(hosts);
        let frames = number(&bench.json("status")["datapath"]["frames_in_userspace"]);
        assert!(
            frames <= (hosts * hosts * 12) as f64,
            "{generator}: {frames} frames"
        );
        bench.ok("down");
    }
}

fn a_lab_may_have_more_neighbours_than_a_stock_kernel_allows() {
    let bench = Bench::with("topology: single,48");
    bench.assert_all_pings_return(48);
    let entries = bench.on("h1", "cat /proc/net/arp");
    assert_eq!(entries.lines().count(), 48, "{entries}");
}

fn links_are_shaped_both_ways_and_use_cubic() {
    let rate = scaled(100.0, 4.0);
    let bench = Bench::with(&format!(
        "{{topology: dumbbell, links: [{{ends: [h1, s1], rate: {rate}Mbit}}]}}"
    ));
    for (from, to) in [("h1", "h3"), ("h3", "h1")] {
        assert_shaped_with_retries(rate * 1e6 * GOODPUT, || {
            let report = iperf3_report(bench.start_iperf3(from, to, "--time 2"));
            assert_eq!(report["sender_tcp_congestion"], "cubic");
            assert_eq!(report["receiver_tcp_congestion"], "cubic");
            goodput(&report)
        });
    }
    assert_shaped_with_retries(rate * 1e6 * GOODPUT, || {
        number(&bench.json("iperf h3 h1 --time 2s")["bits_per_second"])
    });
}

/// Starts a flow across the bottleneck, and pings once the queue overflows. Returns the flow and
/// the round trips, or `None` if the flow ended before the pings did.
fn ping_behind_a_full_queue(bench: &Bench) -> Option<(Child, Vec<f64>)> {
    let drops = || number(&bench.link("s1", "s2")["drops"]);
    let before = drops();
    let mut flow = bench.start_iperf3("h1", "h3", "--time 6");
    let mut has_ended = || flow.try_wait().unwrap().is_some();
    eventually("the queue overflows, or the flow ends", || {
        drops() > before || has_ended()
    });
    let times = bench.ping("h2", "-c 10 -i 0.1 h4");
    if has_ended() {
        return None;
    }
    Some((flow, times))
}

/// Returns what `up` printed.
fn assert_queue_fills(bench: &Bench) -> serde_json::Value {
    let access = scaled(100, 10);
    let rate = scaled(20, 2);
    // The queue holds 160 ms at either rate.
    let queue = scaled(400, 40);
    let bottleneck = format!("{{ends: [s1, s2], rate: {rate}Mbit, queue: {queue}kB}}");
    let lab = format!(
        "{{topology: dumbbell, defaults: {{link: {{rate: {access}Mbit}}}}, links: [{bottleneck}]}}"
    );
    let up = bench.up(&lab, "");
    assert_shaped_with_retries(f64::from(rate) * 1e6 * GOODPUT, || {
        // A stolen core reorders packets, and CUBIC then takes a minute to fill the queue. A flow
        // whose socket still owned its packets would never fill it, however often it were tried.
        let first_success = (0..10).find_map(|_| ping_behind_a_full_queue(bench));
        let (flow, times) = first_success.expect("the queue overflows");
        let median = times[times.len() / 2];
        assert!((80.0..scaled(175.0, 220.0)).contains(&median), "{times:?}");
        goodput(&iperf3_report(flow))
    });
    assert_eq!(bench.json("status")["datapath"]["frames_lost"], 0);
    up
}

fn a_switch_queue_fills_and_drops() {
    assert_queue_fills(&Bench::new());
}

fn an_ordinary_user_gets_shaped_links_and_full_queues() {
    let up = assert_queue_fills(&Bench::rootless());
    assert_eq!(up["mechanisms"]["datapath"], "userspace");
    assert_eq!(up["mechanisms"]["rootless"], true);
}

fn two_labs_of_one_file_do_not_hear_each_other() {
    let bench = Bench::new();
    let racers =
        ["a", "a", "a", "b"].map(|name| bench.start(&format!("up single,2 --name {name}")));
    let mut outcomes: Vec<_> = racers.into_iter().map(Outcome::of).collect();
    outcomes.sort_by_key(|outcome| outcome.code);
    assert_eq!(outcomes[1].code, 0, "{outcomes:#?}");
    for outcome in &outcomes[2..] {
        outcome.fails_with(2, "a lab named a is already up");
    }
    bench
        .run("pingall")
        .fails_with(2, "several labs are up (a, b); choose one with --lab a");

    bench.ok("exec --lab a h1 -- ping -c 2 -i 0.2 h2");
    let sent =
        |lab: &str| number(&bench.json(&format!("status --lab {lab}"))["links"][3]["sent_bytes"]);
    assert!(sent("a") > 0.0 && sent("b") == 0.0);
    bench.ok("down a");
    bench.assert_all_pings_return(2);
}
