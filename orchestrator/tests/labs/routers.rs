//! Hosts' addresses, routes and settings, and routers between them.

use crate::Need::*;
use crate::bench::*;

crate::tests! {
    a_router_joins_two_subnets: [Program("traceroute")],
    trace_says_where_a_route_is_missing: [Program("ip")],
    chosen_macs_ports_dpids_and_sysctls_reach_the_kernel: [Program("ip"), Program("ovs-ofctl")],
    ipv6_crosses_a_router_and_can_be_added_by_hand: [Program("ping"), Program("ip")],
    a_route_added_by_hand_keeps_the_congestion_control: [Program("iperf3"), Program("ip")],
    mptcp_uses_both_links_of_a_host: [Program("ip"), Program("python3")],
    ospf_survives_a_failed_link: [Program("bird"), Program("ip")],
}

const TWO_SUBNETS: &str = "
hosts:
  h1: {ip: [10.0.1.2/24, 'fd00:1::2/64']}
  h2: {ip: [10.0.2.2/24, 'fd00:2::2/64']}
  r1: {router: true, ip: [10.0.1.1/24, 10.0.2.1/24, 'fd00:1::1/64', 'fd00:2::1/64']}
switches: [s1]
links: [[h1, s1], [s1, r1], [h2, r1]]
";

fn routers_on_the_way(bench: &Bench) -> Vec<String> {
    let printed = bench.run("--json trace h1 h2").stdout;
    let journey: serde_json::Value = serde_json::from_str(&printed).unwrap();
    let routers = journey["routers"].as_array().unwrap().iter();
    let mut names: Vec<String> = routers
        .map(|hop| hop["router"].as_str().unwrap().into())
        .collect();
    if journey["delivered"] == true {
        names.push("delivered".into());
    }
    names
}

fn a_router_joins_two_subnets() {
    for routing in ["default", "learning"] {
        let bench = Bench::new();
        bench.up(TWO_SUBNETS, &format!("--routing {routing}"));
        bench.assert_all_pings_return(3);
        let printed = bench.on("h1", "traceroute -n -q 1 10.0.2.2");
        let hops: Vec<_> = printed
            .lines()
            .skip(1)
            .map(|line| line.split_whitespace().nth(1))
            .collect();
        assert_eq!(hops, [Some("10.0.1.1"), Some("10.0.2.2")], "{printed}");
        assert_eq!(routers_on_the_way(&bench), ["r1", "delivered"]);
    }
}

fn trace_says_where_a_route_is_missing() {
    let bench = Bench::with(TWO_SUBNETS);
    let assert_lost = |why: &str| {
        let outcome = bench.run("trace h1 h2");
        assert!(
            outcome.code == 1 && outcome.stdout.contains(why),
            "{outcome:#?}"
        );
    };
    bench.on("h2", "ip address flush dev h2-eth0");
    assert_lost("no neighbour of r1 has the address 10.0.2.2");
    bench.on("r1", "echo 0 > /proc/sys/net/ipv4/ip_forward");
    assert_lost("r1 has no route to 10.0.2.2");
    bench.on(
        "h1",
        "ip neighbour replace 10.0.1.1 lladdr 02:00:00:00:00:77 dev h1-eth0",
    );
    assert_lost("not delivered");
    bench.on("h1", "ip route del default");
    assert_lost("h1 has no route to 10.0.2.2");
}

fn chosen_macs_ports_dpids_and_sysctls_reach_the_kernel() {
    let lab = "
hosts:
  h1: {mac: '00:00:00:00:00:01', sysctl: {net.ipv4.tcp_ecn: 0}, gateway: 10.0.0.2}
  h2: {routes: {192.168.0.0/16: 10.0.0.1}}
switches: {s1: {dpid: 0x2a}}
links: [{ends: [h1, s1], ports: [3, 7]}, [h2, s1]]
";
    let bench = Bench::with(lab);
    bench.assert_all_pings_return(2);
    assert!(
        bench
            .on("h1", "ip link show h1-eth3")
            .contains("00:00:00:00:00:01")
    );
    assert_eq!(bench.on("h1", "cat /proc/sys/net/ipv4/tcp_ecn"), "0\n");
    assert!(bench.on("h1", "ip route").contains("default via 10.0.0.2"));
    assert!(
        bench
            .on("h2", "ip route get 192.168.7.7")
            .contains("via 10.0.0.1")
    );
    let shown = bench.on("s1", "ovs-ofctl show s1");
    assert!(
        shown.contains("dpid:000000000000002a") && shown.contains(" 7(s1-eth7)"),
        "{shown}"
    );
    assert!(bench.ok("flows").contains("7 (h1)"));
    bench.ok("down");

    bench.write("lab.yaml", &lab.replace("tcp_ecn: 0", "tcp_ecn: many"));
    bench
        .run("up lab.yaml")
        .fails_with(2, "hosts.h1.sysctl: net.ipv4.tcp_ecn");
}

fn ipv6_crosses_a_router_and_can_be_added_by_hand() {
    let bench = Bench::with(TWO_SUBNETS);
    assert_eq!(bench.ping("h1", "-6 -c 1 -W 5 h2").len(), 1);

    let bench = Bench::with("topology: single");
    bench.on("h1", "ip address add fd00::1/64 dev h1-eth0");
    bench.on("h2", "ip address add fd00::2/64 dev h2-eth0");
    assert_eq!(bench.ping("h1", "-c 1 -W 5 fd00::2").len(), 1);
}

fn a_route_added_by_hand_keeps_the_congestion_control() {
    let bench = Bench::with("{topology: single, congestion: cubic}");
    bench.on("h1", "ip route add 10.0.0.2/32 dev h1-eth0");
    let report = iperf3_report(bench.start_iperf3("h1", "h2", "--bytes 1M"));
    assert_eq!(report["sender_tcp_congestion"], "cubic");
}

fn mptcp_uses_both_links_of_a_host() {
    let lab = "{hosts: [h1, h2], switches: [s1], links: [[h1, s1], [h1, s1], {ends: [h2, s1], \
               rate: none}], defaults: {link: {rate: 10Mbit}}}";
    let bench = Bench::with(lab);
    for host in ["h1", "h2"] {
        bench.on(host, "ip mptcp limits set subflow 2 add_addr_accepted 2");
    }
    bench.on("h1", "ip mptcp endpoint add 10.1.0.1 subflow");
    // 262 is IPPROTO_MPTCP.
    let python =
        |code: &str| format!("python3 -c 'import socket; s = socket.socket(proto=262); {code}'");
    let receive = "s.bind((\"\", 9)); s.listen(); s.accept()[0].makefile(\"rb\").read()";
    let server = bench.start_on("h2", &python(receive));
    eventually("the server listens", || {
        bench.on("h2", "ss -ltn").contains(":9 ")
    });
    bench.on(
        "h1",
        &python("s.connect((\"h2\", 9)); s.sendall(bytes(2_000_000))"),
    );
    Outcome::of(server).success();

    let status = bench.json("status");
    for wire in [0, 2] {
        let sent = number(&status["links"][wire]["sent_bytes"]);
        assert!(sent > 300_000.0, "{sent} bytes on wire {wire}");
    }
}

fn ospf_survives_a_failed_link() {
    let bench = Bench::new();
    bench.ok("up ospf");
    eventually("the direct way", || {
        routers_on_the_way(&bench) == ["r1", "r3", "delivered"]
    });
    bench.ok("link r1 r3 down");
    eventually("the way round", || {
        routers_on_the_way(&bench) == ["r1", "r2", "r3", "delivered"]
    });
    eventually("pings return", || {
        bench.ping("h1", "-c 1 -W 1 h2").len() == 1
    });
}
