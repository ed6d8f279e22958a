//! `trace` and `capture`, checked against real traffic and `tshark`; and outside controllers.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::process::Child;

use nix::sys::signal::Signal;
use testbed_openflow::{Action, Envelope, FlowMod, Hello, Match, Message, PortNo};

use crate::Need::*;
use crate::bench::*;

crate::tests! {
    trace_names_the_path_that_traffic_takes: [Program("iperf3")],
    trace_says_why_a_packet_is_dropped: [Program("ovs-ofctl")],
    a_captured_link_holds_valid_wire_packets: [Rootless, Program("tshark"), Program("ping")],
    the_captured_openflow_channel_is_well_formed: [Program("tshark")],
    a_capture_replaces_an_earlier_one_only_once_it_has_started: [],
    an_outside_controller_is_reached_on_the_callers_loopback: [Rootless],
    the_log_is_off_until_it_is_asked_for: [],
}

fn trace_names_the_path_that_traffic_takes() {
    let bench = Bench::new();
    bench.up("topology: leafspine,2,4,1", "--routing ecmp");
    let mut spines = std::collections::BTreeSet::new();
    for port in 20_000..20_004 {
        let trace = bench.json(&format!("trace h1 h2 --tcp 5201 --source-port {port}"));
        let spine = trace["hops"][1]["switch"].as_str().unwrap().to_owned();
        let sent = || number(&bench.link("leaf1", &spine)["sent_bytes"]);
        let before = sent();
        iperf3_report(bench.start_iperf3(
            "h1",
            "h2",
            &format!("--bytes 1M --bitrate 50M --cport {port}"),
        ));
        assert!(sent() - before > 300e3, "{trace}");
        spines.insert(spine);
    }
    assert!(spines.len() > 1);
}

fn trace_says_why_a_packet_is_dropped() {
    let bench = Bench::with("topology: torus,3,3");
    let ending = |setup: &str| {
        bench.shell(&format!("echo '{setup}' | $0 shell")).success();
        let outcome = bench.run("trace h1x1 h2x2");
        assert_eq!(outcome.code, 1, "{outcome:?}");
        outcome.stdout
    };
    assert!(ending("link h1x1 s1x1 down").contains("the link h1x1-s1x1 is down"));
    assert!(
        ending("link h1x1 s1x1 up\ndpctl add-flow priority=500,icmp,actions=drop")
            .contains("a rule of s1x1 drops it")
    );
    assert!(ending("dpctl add-flow priority=500,icmp,actions=2,in_port").contains("it loops"));
    assert!(ending("dpctl del-flows").contains("no rule of s1x1 matches"));
}

/// Starts a capture, and returns once it is recording.
fn start_capture(bench: &Bench, arguments: &str) -> Child {
    let mut child = bench.start(&format!("capture {arguments}"));
    let mut line = String::new();
    BufReader::new(child.stderr.as_mut().unwrap())
        .read_line(&mut line)
        .unwrap();
    assert!(line.starts_with("capturing"), "{line}");
    child
}

fn stop_capture(capture: Child) {
    signal(capture.id(), Signal::SIGINT);
    assert!(!Outcome::of(capture).success().contains("too fast"));
}

/// How many packets of `out.pcapng` pass this filter of `tshark`.
fn count_packets(bench: &Bench, filter: &str) -> usize {
    let checks = "-o ip.check_checksum:TRUE -o tcp.check_checksum:TRUE";
    bench
        .shell(&format!("tshark -n {checks} -r out.pcapng -Y '{filter}'"))
        .success()
        .lines()
        .count()
}

fn a_captured_link_holds_valid_wire_packets() {
    for bench in [Bench::new(), Bench::rootless()] {
        bench.up("{topology: dumbbell, defaults: {link: {rate: 50Mbit}}}", "");
        let capture = start_capture(&bench, "s2 s1 -w out.pcapng");
        bench.ping("h1", "-c 3 -i 0.05 h3");
        let bytes = number(&bench.json("iperf h1 h3 --time 300ms")["bytes"]);
        stop_capture(capture);
        assert_eq!(count_packets(&bench, "icmp"), 6);
        assert!(count_packets(&bench, "tcp.len == 1448") as f64 > bytes / 1448.0 * 0.9);
        let invalid = "_ws.malformed || frame.len > 1514 || \
                       ip.checksum.status == 0 || tcp.checksum.status == 0";
        assert_eq!(count_packets(&bench, invalid), 0);

        let piped = bench.shell(
            "$0 capture h1 --count 2 | tshark -n -r - & \
             $0 exec h1 -- ping -q -c 8 -i 0.2 h2 >&2; wait",
        );
        assert_eq!(piped.success().lines().count(), 2);
    }
}

fn the_captured_openflow_channel_is_well_formed() {
    let bench = Bench::new();
    bench.up("topology: leafspine,2,3,1", "--routing ecmp");
    let capture = start_capture(&bench, "--openflow -w out.pcapng");
    bench.assert_all_pings_return(2);
    bench.ok("link leaf1 spine1 down");
    bench.ok("flows");
    stop_capture(capture);
    // Packet-in, port status, packet-out, flow-mod, group-mod, and a multipart reply.
    for kind in [10, 12, 13, 14, 15, 19] {
        assert!(
            count_packets(&bench, &format!("openflow_v4.type == {kind}")) > 0,
            "no message of type {kind}"
        );
    }
    let invalid = "_ws.malformed || !openflow_v4 || tcp.analysis.flags";
    assert_eq!(count_packets(&bench, invalid), 0);
}

fn a_capture_replaces_an_earlier_one_only_once_it_has_started() {
    let bench = Bench::with("topology: single");
    let saved = || std::fs::read(bench.path("out.pcapng")).unwrap();
    bench.ok("capture h1 --time 100ms -w out.pcapng");
    let earlier = saved();
    bench.run("capture h9 -w out.pcapng").fails_with(2, "h9");
    assert_eq!(saved(), earlier);

    let again = bench.run("capture h2 --time 100ms -w out.pcapng");
    assert!(again.stderr.contains("replaced the earlier"), "{again:#?}");
    again.success();
    assert_ne!(saved(), earlier);
    bench.ok("capture h1 --time 100ms -w /dev/null");
}

fn an_outside_controller_is_reached_on_the_callers_loopback() {
    let bench = Bench::rootless();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    let up = bench.start(&format!(
        "up --topo single,3 --controller remote,ip=127.0.0.1,port={port}"
    ));
    let (mut switch, _) = listener.accept().unwrap();
    let mut bytes = Vec::new();
    let hub = FlowMod::add(0, Match::any(), vec![Action::output(PortNo::FLOOD)]);
    for message in [Message::Hello(Hello::OURS), Message::FlowMod(hub)] {
        Envelope { xid: 1, message }.emit(&mut bytes).unwrap();
    }
    switch.write_all(&bytes).unwrap();
    Outcome::of(up).success();
    bench.assert_all_pings_return(3);

    drop(switch);
    let mut hello = [0; 2];
    listener.accept().unwrap().0.read_exact(&mut hello).unwrap();
    assert_eq!(hello, [4, 0]);
    drop(listener);
    bench.assert_all_pings_return(3);
    bench
        .run(&format!("up single --controller tcp:127.0.0.1:{port}"))
        .fails_with(1, &format!("no controller answered at 127.0.0.1:{port}"));
}

fn the_log_is_off_until_it_is_asked_for() {
    let bench = Bench::new();
    let log_of = |flags: &str, filter: &str| {
        let mut up = bench.command(&format!("up minimal --test pingall {flags}"));
        let outcome = Outcome::of(up.env("TESTBED_LOG", filter).spawn().unwrap());
        assert_eq!(outcome.code, 0, "{outcome:#?}");
        outcome.stderr
    };
    assert!(!log_of("", "").contains("INFO"));

    let verbose = log_of("-v --logs logs", "");
    let of_supervisor = "the switches have their rules";
    assert!(
        verbose.contains(of_supervisor) && !verbose.contains("DEBUG"),
        "{verbose}"
    );
    let kept = std::fs::read_to_string(bench.path("logs/testbed+supervisor.log")).unwrap();
    assert!(kept.contains(of_supervisor), "{kept}");

    let one_part = log_of("", "testbed_runtime::client=debug");
    assert!(
        one_part.contains("DEBUG") && !one_part.contains(of_supervisor),
        "{one_part}"
    );
}
