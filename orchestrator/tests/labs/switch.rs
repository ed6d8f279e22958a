//! The switch and its cache, as Open vSwitch's `ovs-ofctl` and real traffic see them.

use std::io::{Read, Write};
use std::os::unix::net::UnixStream;

use testbed_units::Seed;

use crate::Need::*;
use crate::bench::*;

crate::tests! {
    established_traffic_stays_in_the_kernel_and_is_counted: [Root, Program("ovs-ofctl")],
    a_rule_takes_effect_on_cached_traffic_and_times_out: [Program("ovs-ofctl"), Program("ping")],
    counters_are_the_same_with_and_without_the_cache: [Root, Program("ovs-ofctl"), Program("ping")],
    a_peer_that_sends_garbage_or_never_reads_harms_nobody: [],
}

fn socket(bench: &Bench) -> String {
    bench.json("status")["switches"][0]["socket"].as_str().unwrap().into()
}

fn ofctl(bench: &Bench, command: &str, arguments: &str) -> String {
    bench
        .shell(&format!(
            "ovs-ofctl -O OpenFlow13 --no-names {command} unix:{} {arguments}",
            socket(bench)
        ))
        .success()
}

/// The number after the first `label` that follows `anchor`.
fn counter(text: &str, anchor: &str, label: &str) -> f64 {
    let after = text
        .split_once(anchor)
        .and_then(|(_, rest)| rest.split_once(label))
        .unwrap_or_else(|| panic!("{text}"))
        .1;
    after.split(|c: char| !c.is_ascii_digit()).next().unwrap().parse().unwrap()
}

fn established_traffic_stays_in_the_kernel_and_is_counted() {
    let rate = scaled(100, 4);
    let bench =
        Bench::with(&format!("{{topology: single, defaults: {{link: {{rate: {rate}Mbit}}}}}}"));
    let payload = number(&bench.json("iperf h1 h2 --time 2s")["bytes"]);
    let frames = number(&bench.json("status")["datapath"]["frames_in_userspace"]);
    assert!(frames < 20.0, "{frames} frames reached userspace");

    let ports = ofctl(&bench, "dump-ports", "");
    let (packets, bytes) =
        (counter(&ports, "port  1", "rx pkts="), counter(&ports, "port  1", "bytes="));
    assert_eq!(bytes, number(&bench.link("h1", "s1")["sent_bytes"]));
    assert!(bytes > payload && (1400.0..=1514.0).contains(&(bytes / packets)), "{ports}");
    assert_eq!(
        counter(&ofctl(&bench, "dump-ports-desc", ""), "s1-eth1", "speed: "),
        f64::from(rate)
    );
}

fn a_rule_takes_effect_on_cached_traffic_and_times_out() {
    let bench = Bench::with("topology: single,3");
    assert_eq!(bench.ping("h1", "-c 2 -i 0.2 h2").len(), 2);
    ofctl(
        &bench,
        "add-flow",
        &format!(
            "priority=500,icmp,nw_src=10.0.0.0/31,icmp_type=8,hard_timeout={},actions=drop",
            scaled(3, 15)
        ),
    );
    assert_eq!(bench.ping("h1", "-c 3 -i 0.1 -W 0.3 h2").len(), 0);
    let blocker = bench.json("flows s1")["switches"][0]["flows"][0].take();
    assert_eq!(blocker["match"], "ip,icmp,ipv4_src=10.0.0.0/31,icmp_type=8");
    assert_eq!([&blocker["packets"], &blocker["bytes"]], [3, 3 * 98]);
    assert_eq!(bench.ping("h2", "-c 1 h1").len(), 1);
    eventually("the rule expires", || bench.ping("h1", "-c 1 -W 0.3 h2").len() == 1);
}

fn counters_are_the_same_with_and_without_the_cache() {
    let observe = |datapath: &str| {
        let bench = Bench::new();
        bench.up("topology: single,3", &format!("--datapath {datapath}"));
        ofctl(&bench, "add-group", "group_id=7,type=all,bucket=output:2,bucket=output:3");
        ofctl(&bench, "add-flow", "priority=500,icmp,ip_dscp=4,in_port=1,actions=group:7");
        let replies = ["", "-Q 16", "-s 3000"]
            .map(|flags| bench.ping("h1", &format!("-c 5 -i 0.05 {flags} h2")).len());
        let mut rules = bench.json("flows")["switches"][0]["flows"].take();
        let rules = rules.as_array_mut().unwrap();
        // Hosts repeat ARP when they please.
        rules.retain(|rule| rule["match"] != "arp");
        let counts: Vec<_> = rules
            .iter()
            .map(|rule| [&rule["match"], &rule["packets"], &rule["bytes"]].map(Clone::clone))
            .collect();
        (replies, counts, counter(&ofctl(&bench, "dump-ports", "3"), "port  3", "tx pkts="))
    };
    let cached = observe("ebpf");
    assert_eq!((cached.0, cached.2), ([5; 3], 5.0));
    assert_eq!(cached, observe("userspace"));
}

fn a_peer_that_sends_garbage_or_never_reads_harms_nobody() {
    let bench = Bench::with("topology: single");
    let (path, mut rng) = (socket(&bench), Seed(1).rng());
    let greet = || {
        let mut peer = UnixStream::connect(&path).unwrap();
        peer.write_all(&[4, 0, 0, 8, 0, 0, 0, 0]).unwrap();
        peer
    };
    for _ in 0..50 {
        let (mut peer, mut noise) = (greet(), vec![0; 8 + rng.below(100)]);
        rng.fill(&mut noise);
        let header = [4, rng.below(30) as u8, 0, noise.len() as u8];
        noise[..4].copy_from_slice(&header);
        // A length of zero leaves the switch no choice but to hang up.
        peer.write_all(&[noise, vec![0; 8]].concat()).unwrap();
        let mut answer = Vec::new();
        peer.read_to_end(&mut answer).unwrap();
        assert_eq!(answer[..2], [4, 0]);
    }
    let (mut deaf, mut echo) = (greet(), vec![0; 0xff00]);
    echo[..4].copy_from_slice(&[4, 2, 0xff, 0]);
    deaf.set_write_timeout(Some(std::time::Duration::from_millis(500))).unwrap();
    let accepted = (0..1000).take_while(|_| deaf.write_all(&echo).is_ok()).count();
    assert!(accepted < 100, "the switch buffered {accepted} replies");
    bench.assert_all_pings_return(2);
}
