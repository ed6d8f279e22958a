//! The switch and its cache, as Open vSwitch's `ovs-ofctl` and real traffic see them.

use std::io::{Read, Write};
use std::os::unix::net::UnixStream;

use testbed_units::Seed;

use crate::Need::*;
use crate::bench::*;

crate::tests! {
    established_traffic_stays_in_the_kernel_and_is_counted: [Root, Program("ovs-ofctl")],
    a_rule_takes_effect_on_cached_traffic_and_times_out: [Program("ovs-ofctl"), Program("ping")],
    rewritten_bursts_stay_in_the_kernel_and_keep_their_checksums:
        [Root, Program("ovs-ofctl"), Program("iperf3"), Program("tshark"), Program("ip")],
    ovs_ofctl_understands_every_answer_and_tshark_every_message:
        [Program("ovs-ofctl"), Program("tshark"), Program("ping")],
    plain_ovs_ofctl_takes_what_course_sheets_write: [Program("ovs-ofctl"), Program("ping")],
    a_peer_that_sends_garbage_or_never_reads_harms_nobody: [],
}

/// The hello of OpenFlow 1.3: version 4, type 0, a length of 8 and a transaction id of 0.
const HELLO: [u8; 8] = [4, 0, 0, 8, 0, 0, 0, 0];

fn socket(bench: &Bench) -> String {
    bench.json("status")["switches"][0]["socket"]
        .as_str()
        .unwrap()
        .into()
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
    let Some((_, after_anchor)) = text.split_once(anchor) else {
        panic!("{text}")
    };
    let Some((_, after_label)) = after_anchor.split_once(label) else {
        panic!("{text}")
    };
    let digits = after_label.split(|c: char| !c.is_ascii_digit()).next();
    digits.unwrap().parse().unwrap()
}

fn established_traffic_stays_in_the_kernel_and_is_counted() {
    // Links of 12 Mbit/s or less store and forward, which takes every frame through userspace.
    let rate = scaled(100, 16);
    let bench = Bench::with(&format!(
        "{{topology: single, defaults: {{link: {{rate: {rate}Mbit}}}}}}"
    ));
    let payload = number(&bench.json("iperf h1 h2 --time 2s")["bytes"]);
    let frames = number(&bench.json("status")["datapath"]["frames_in_userspace"]);
    assert!(frames < 20.0, "{frames} frames reached userspace");

    let ports = ofctl(&bench, "dump-ports", "");
    let packets = counter(&ports, "port  1", "rx pkts=");
    let bytes = counter(&ports, "port  1", "bytes=");
    assert_eq!(bytes, number(&bench.link("h1", "s1")["sent_bytes"]));
    assert!(
        bytes > payload && (1400.0..=1514.0).contains(&(bytes / packets)),
        "{ports}"
    );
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
    eventually("the rule expires", || {
        bench.ping("h1", "-c 1 -W 0.3 h2").len() == 1
    });
}

/// Makes h2's port 5201 answer at port 80, and h1 appear to it as 10.0.0.7.
fn add_rewriting_rules(bench: &Bench) {
    let add = |switch: &str, matching: &str, actions: &str| {
        let rule = format!("priority=500,{matching},actions={actions}");
        bench.on(
            switch,
            &format!("ovs-ofctl -O OpenFlow13 add-flow {switch} '{rule}'"),
        );
    };
    let tag = "push_vlan:0x8100,set_field:4103->vlan_vid,output:2";
    let tagged = "in_port=2,dl_vlan=7,tcp";
    add(
        "s1",
        "in_port=1,tcp,tp_dst=80",
        &format!("dec_ttl,set_field:10.0.0.7->ip_src,{tag}"),
    );
    add("s2", tagged, "pop_vlan,set_field:5201->tcp_dst,output:1");
    add(
        "s2",
        "in_port=1,tcp",
        &format!("set_field:80->tcp_src,{tag}"),
    );
    add("s1", tagged, "pop_vlan,set_field:10.0.0.1->ip_dst,output:1");
    bench.on(
        "h2",
        "ip neighbour add 10.0.0.7 lladdr 02:00:00:00:00:01 dev h2-eth0",
    );
}

/// h1 talks to a service at an address and port that exist only in the rules, over a tagged trunk.
fn rewritten_bursts_stay_in_the_kernel_and_keep_their_checksums() {
    let rate = scaled(200, 20);
    for datapath in ["ebpf", "userspace"] {
        let bench = Bench::new();
        bench.up(
            &format!("{{topology: 'linear,2', defaults: {{link: {{rate: {rate}Mbit}}}}}}"),
            &format!("--datapath {datapath}"),
        );
        add_rewriting_rules(&bench);
        let mut attempts = 0.0;
        assert_shaped_with_retries(f64::from(rate) * 1e6 * GOODPUT, || {
            attempts += 1.0;
            let client = bench.start_iperf3("h1", "h2", "--port 80 --time 2");
            bench.ok("capture s2 h2 --count 300 -w h2.pcapng");
            goodput(&iperf3_report(client))
        });
        let fields =
            "-e ip.checksum.status -e tcp.checksum.status -e ip.src -e ip.ttl -e tcp.dstport";
        let checks = "-o tcp.check_checksum:TRUE -o ip.check_checksum:TRUE";
        let seen = bench.shell(&format!(
            "tshark -r h2.pcapng {checks} -Y 'ip.dst==10.0.0.2' -T fields {fields} | sort -u"
        ));
        assert_eq!(seen.success(), "1\t1\t10.0.0.7\t63\t5201\n");
        let frames = number(&bench.json("status")["datapath"]["frames_in_userspace"]);
        assert_eq!(
            frames < 40.0 * attempts,
            datapath == "ebpf",
            "{frames} frames reached userspace"
        );
    }
}

fn ovs_ofctl_understands_every_answer_and_tshark_every_message() {
    let bench = Bench::with("topology: single,3");
    let capture = bench.start("capture --openflow -w channel.pcapng");
    eventually("the capture starts", || {
        bench
            .path("channel.pcapng")
            .metadata()
            .is_ok_and(|file| file.len() > 0)
    });
    let rule = "table=3,ip,actions=meter:1,push_mpls:0x8847,write_actions(group:1),\
                write_metadata:0x1/0x1,goto_table:9";
    for (command, arguments, expected) in [
        ("add-meter", "meter=1,kbps,band=type=drop,rate=100", ""),
        (
            "add-group",
            "group_id=1,type=ff,bucket=watch_port:2,output:2",
            "",
        ),
        ("add-flow", rule, ""),
        (
            "dump-flows",
            "table=3",
            rule.split_once("actions=").unwrap().1,
        ),
        ("dump-aggregate", "table=3", "flow_count=1"),
        ("dump-tables", "", "table 3:\n    active=1"),
        ("dump-table-features", "", "next tables: 1-253"),
        ("dump-groups", "", "type=ff,bucket=watch_port:"),
        ("dump-group-stats", "", "ref_count=1"),
        ("dump-group-features", "", "Types:  0xf"),
        ("dump-meters", "", "type=drop rate=100"),
        ("meter-stats", "", "flow_count:1"),
        ("meter-features", "", "band_types: drop dscp_remark"),
        ("queue-stats", "", "0 queues"),
        ("queue-get-config", "1", "OFPT_QUEUE_GET_CONFIG_REPLY"),
        ("dump-desc", "", "Manufacturer: testbed"),
        ("mod-port", "s1-eth3 down", ""),
        ("show", "", "PORT_DOWN"),
        ("set-frags", "drop", ""),
    ] {
        let answer = bench.on(
            "s1",
            &format!(
                "ovs-ofctl -O OpenFlow13 {command} s1 {} 2>&1",
                quote_rule(arguments)
            ),
        );
        assert!(
            answer.contains(expected) && !answer.contains("***") && !answer.contains("WARN"),
            "{command}: {answer}"
        );
    }
    assert_eq!(
        ["h2", "h3"].map(|to| bench.ping("h1", &format!("-c 1 -W 1 {to}")).len()),
        [1, 0]
    );
    signal(capture.id(), nix::sys::signal::Signal::SIGINT);
    Outcome::of(capture).success();
    let count = |filter: &str| {
        bench
            .shell(&format!("tshark -r channel.pcapng -Y '{filter}'"))
            .success()
            .lines()
            .count()
    };
    assert!(count("openflow_v4") > 100);
    assert_eq!(count("_ws.malformed || _ws.expert.severity == error"), 0);
}

fn quote_rule(arguments: &str) -> String {
    arguments
        .split_whitespace()
        .map(|word| format!("'{word}' "))
        .collect()
}

fn plain_ovs_ofctl_takes_what_course_sheets_write() {
    let bench = Bench::with("{topology: single, queues: true}");
    let plain = |words: &str| bench.on("s1", &format!("ovs-ofctl --no-names {words}"));
    let listed = || plain("--no-stats --rsort dump-flows s1");

    // Each is written as Open vSwitch prints it, so it must come back unchanged.
    for rule in [
        "ip,in_port=1 actions=dec_ttl,output:2",
        "table=3, priority=7,tcp,tp_dst=0x50/0xfff0 actions=resubmit(,4)",
        "udp,nw_tos=8 actions=set_queue:2,NORMAL",
        "udp actions=enqueue:1:2",
        "dl_dst=01:00:00:00:00:00/01:00:00:00:00:00 actions=FLOOD",
        "icmp6,ipv6_dst=fe80::/64,icmp_type=135 actions=CONTROLLER:65535",
        "arp,dl_vlan=5,dl_vlan_pcp=3,arp_sha=00:00:00:00:00:01 actions=drop",
        "in_port=LOCAL actions=LOCAL",
    ] {
        plain("del-flows s1");
        plain(&format!("add-flow s1 '{rule}'"));
        assert_eq!(listed().trim(), rule);
    }

    plain("del-flows s1");
    plain("add-flow s1 cookie=0x11,arp,actions=flood");
    plain("add-flow s1 'cookie=0x21,ip,actions=dec_ttl,resubmit(,1)'");
    plain("add-flow s1 cookie=0x22,table=1,ip,actions=drop");
    plain("mod-flows s1 cookie=0x22/-1,cookie=0x23,actions=flood");
    assert!(bench.on("h1", "ping -c1 -W2 10.0.0.2").contains("ttl=63"));
    assert!(plain("dump-aggregate s1 cookie=0x20/0xf0").contains("flow_count=2"));
    plain("del-flows s1 table=0");
    assert_eq!(listed().trim(), "cookie=0x23, table=1, ip actions=FLOOD");
}

fn a_peer_that_sends_garbage_or_never_reads_harms_nobody() {
    let bench = Bench::with("topology: single");
    let path = socket(&bench);
    let mut rng = Seed(1).rng();
    let greet = || {
        let mut peer = UnixStream::connect(&path).unwrap();
        peer.write_all(&HELLO).unwrap();
        peer
    };
    for _ in 0..50 {
        let mut peer = greet();
        let mut noise = vec![0; 8 + rng.below(100)];
        rng.fill(&mut noise);
        let header = [4, rng.below(30) as u8, 0, noise.len() as u8];
        noise[..4].copy_from_slice(&header);
        // A length of zero leaves the switch no choice but to hang up.
        peer.write_all(&[noise, vec![0; 8]].concat()).unwrap();
        let mut answer = Vec::new();
        peer.read_to_end(&mut answer).unwrap();
        assert_eq!(answer[..2], [4, 0]);
    }
    let mut deaf = greet();
    let mut echo = vec![0; 0xff00];
    echo[..4].copy_from_slice(&[4, 2, 0xff, 0]);
    deaf.set_write_timeout(Some(std::time::Duration::from_millis(500)))
        .unwrap();
    let mut accepted = 0;
    while accepted < 1000 && deaf.write_all(&echo).is_ok() {
        accepted += 1;
    }
    assert!(accepted < 100, "the switch buffered {accepted} replies");
    bench.assert_all_pings_return(2);
}
