//! The link model, by whichever means this kernel provides it, and live changes to it.

use crate::Need::*;
use crate::bench::*;

crate::tests! {
    delay_is_per_direction_and_jitter_stays_in_bounds: [Rootless, Program("ping")],
    loss_is_binomial_and_strikes_single_packets: [Program("ping"), Program("iperf3")],
    tcp_fills_a_long_link: [Program("iperf3")],
    an_idle_link_takes_each_packets_time: [Program("ping")],
    bursts_of_over_64_kb_survive_a_capture_a_lower_rate_and_a_delay:
        [Root, Program("iperf3"), Program("tshark")],
    no_change_of_rate_loses_a_queued_packet: [Program("iperf3")],
    buffers_follow_the_links_unless_they_are_chosen: [],
    a_burst_that_no_switch_can_carry_is_counted: [Program("ethtool"), Program("iperf3")],
    a_frame_of_any_mtu_crosses_userspace: [Program("ping")],
    delay_and_an_aqm_work_together: [Check("AQM"), Program("ping"), Program("iperf3")],
    an_mtu_binds_its_direction_only: [Program("ping")],
    hosts_may_have_several_links_own_addresses_and_long_names: [Program("ping"), Program("ip")],
    precision_and_congestion_control_reach_the_hosts: [Program("ip")],
    a_live_change_keeps_connections_counters_and_other_settings:
        [Program("iperf3"), Program("ping")],
    traffic_leaves_a_dead_link_under_every_routing: [Program("ping")],
    events_change_the_lab_during_a_run: [],
    a_failed_event_ends_the_run: [],
}

fn pair_with(settings: &str) -> String {
    format!("{{topology: single, links: [{{ends: [h1, s1], {settings}}}]}}")
}

/// Delay may run late on a busy machine, but never early.
#[track_caller]
fn assert_round_trip(times: &[f64], milliseconds: f64) {
    let slack = scaled(2.0, 20.0);
    assert!(
        times[0] >= milliseconds && times[0] < milliseconds + slack,
        "{times:?}, not {milliseconds}"
    );
}

fn delay_is_per_direction_and_jitter_stays_in_bounds() {
    for bench in [Bench::new(), Bench::rootless()] {
        let up = bench.up(&pair_with("delay: [30ms, 10ms]"), "");
        let has_netem = bench.ok("doctor").contains("ok      netem");
        assert_eq!(
            up["mechanisms"]["delay"],
            if has_netem { "netem" } else { "delay line" }
        );
        bench.assert_all_pings_return(2);
        assert_round_trip(&bench.ping("h1", "-c 8 -i 0.1 h2"), 40.0);

        bench.ok("link s1 h1 set --jitter 0,20ms");
        let times = bench.ping("h1", "-c 40 -i 0.07 h2");
        assert!(
            (20.0..scaled(28.0, 38.0)).contains(&times[0]) && times[39] > 52.0,
            "{times:?}"
        );
        assert!(times[30] < scaled(61.0, 80.0), "{times:?}");
    }
}

fn loss_is_binomial_and_strikes_single_packets() {
    let bench = Bench::with(&pair_with("loss: [10%, 0]"));
    // A lost ARP request would cost a second's worth of datagrams.
    bench.on("h1", "ping -c 1 -w 30 h2");
    let sent = bench.json(&format!(
        "iperf h1 h2 --udp {}",
        scaled("24Mbit --time 1s", "4Mbit --time 4s")
    ));
    let count = number(&sent["sent"]);
    let lost = count - number(&sent["received"]);
    assert!(
        count > 500.0 && (lost - count * 0.1).abs() < 4.5 * (count * 0.09).sqrt(),
        "{sent}"
    );
    let back = bench.json("iperf h2 h1 --udp 1Mbit --time 1s");
    assert!(number(&back["sent"]) > 0.0, "{back}");
    assert_eq!(back["sent"], back["received"]);

    // Bursts of up to 45 packets: were they lost whole, TCP would see a hundredth of these gaps.
    bench.ok("link h1 s1 set --loss 1%,0");
    iperf3_report(bench.start_iperf3("h1", "h2", &format!("--bytes {}", scaled("30M", "4M"))));
    let again = bench.counter("h1", "TcpRetransSegs");
    let all = bench.counter("h1", "TcpOutSegs");
    assert!(
        (0.004..0.025).contains(&(again / all)),
        "{again} of {all} were sent again"
    );
}

fn tcp_fills_a_long_link() {
    let rate = scaled(100.0, 4.0);
    let bench = Bench::with(&pair_with(&format!("rate: {rate}Mbit, delay: 10ms")));
    assert_shaped_with_retries(rate * 1e6 * GOODPUT, || bench.iperf3("h1", "h2"));
    assert_eq!(bench.json("status")["datapath"]["frames_lost"], 0);
}

fn an_idle_link_takes_each_packets_time() {
    // There and back, a frame of 1,442 bytes crosses four links.
    let round_trip = |megabits: f64| 4.0 * 1442.0 * 8.0 / megabits / 1e3;
    let bench = Bench::with("{topology: single, defaults: {link: {rate: 500kbit}}}");
    bench.assert_all_pings_return(2);
    let times = bench.ping("h1", "-c 4 -i 0.2 -s 1400 h2");
    assert_round_trip(&times, round_trip(0.5) - 0.1);
    // Each packet of a train waits for the one before it.
    let train = bench.ping("h1", "-c 3 -l 3 -s 1400 h2");
    for (place, time) in train.into_iter().enumerate() {
        let exact = round_trip(0.5) * (1.0 + place as f64 / 4.0);
        assert!(time > exact - 4.0, "{time}, not {exact}");
    }
    bench.ok("down");

    bench.ok("up lab.yaml --set precision=packet --set defaults.link.rate=20Mbit");
    let times = bench.ping("h1", "-c 10 -i 0.05 -s 1400 h2");
    assert_round_trip(&times, round_trip(20.0) - 0.01);
}

fn no_change_of_rate_loses_a_queued_packet() {
    let megabits = scaled(80.0, 16.0);
    for more in ["", "queues: true"] {
        // The queue has room for all that is sent, and holds bursts that each new bucket does not.
        let bench = Bench::with(&format!(
            "{{topology: single, links: [{{ends: [h2, s1], rate: {megabits}Mbit, queue: 20MB}}], \
             {more}}}"
        ));
        let flow = bench.start_iperf3("h1", "h2", &format!("--bytes {}", scaled("12M", "2M")));
        eventually("a queue forms", || {
            number(&bench.link("s1", "h2")["queued_bytes"]) > 50e3
        });
        for share in [0.7, 0.3, 0.05, 1.0, 0.1] {
            bench.ok(&format!("link h2 s1 set --rate {}Mbit", megabits * share));
        }
        bench.ok(&format!("link h2 s1 set --rate {}Mbit", megabits / 2.0));
        iperf3_report(flow);
        assert_eq!(bench.link("s1", "h2")["drops"], 0);
        assert_eq!(bench.json("status")["datapath"]["frames_lost"], 0);

        // Once those bursts have left, the bucket is that of the new rate.
        bench.ok("link h2 s1 set --rate 500kbit");
        eventually("the bucket has shrunk", || {
            !bench.on("s1", "tc qdisc").contains("peakrate")
        });
    }
}

fn bursts_of_over_64_kb_survive_a_capture_a_lower_rate_and_a_delay() {
    let bench = Bench::with(
        "{topology: single, links: [{ends: [h2, s1], rate: 1Gbit, queue: 20MB}], \
         hosts: {h1: {sysctl: {net.ipv4.tcp_wmem: 4096 16384 2000000}}}}",
    );
    let flow = bench.start_iperf3("h1", "h2", "--time 4");
    eventually("a queue forms", || {
        number(&bench.link("s1", "h2")["queued_bytes"]) > 300e3
    });
    bench.ok("capture h2 s1 --count 2000 -w seen.pcapng");
    bench.ok("link h2 s1 set --rate 50Mbit");
    bench.ok("link h2 s1 set --delay 2ms");
    iperf3_report(flow);
    assert_eq!(bench.link("s1", "h2")["drops"], 0);
    assert_eq!(bench.json("status")["datapath"]["frames_lost"], 0);

    // A status of 1 is a good checksum.
    let data = "tshark -r seen.pcapng -o tcp.check_checksum:TRUE -o ip.check_checksum:TRUE \
                -Y 'tcp.len > 0' -T fields -e ip.checksum.status -e tcp.checksum.status";
    let statuses = bench.shell(data).success();
    assert!(statuses.lines().count() > 1000);
    assert_eq!(statuses.lines().find(|&line| line != "1\t1"), None);
}

fn buffers_follow_the_links_unless_they_are_chosen() {
    let bench = Bench::with(
        "{topology: 'single,3', links: [{ends: [h1, s1], rate: 100Mbit, delay: 300ms}], \
         hosts: {h2: {sysctl: {net.ipv4.tcp_wmem: 4096 16384 50000}}}}",
    );
    let most = |host, name| {
        let text = bench.on(host, &format!("cut -f 3 /proc/sys/net/ipv4/{name}"));
        text.trim().parse::<f64>().unwrap()
    };
    // The link holds 7.5 MB, and so does its queue. The kernel counts each byte twice.
    assert!(most("h1", "tcp_wmem") >= 30e6 && most("h2", "tcp_rmem") >= 30e6);
    bench.on("h3", "sysctl -w net.ipv4.tcp_wmem='4096 16384 60000'");
    bench.ok("link h1 s1 set --rate 400Mbit");
    assert!(most("h1", "tcp_wmem") >= 120e6 && most("h3", "tcp_rmem") >= 120e6);
    assert_eq!([most("h2", "tcp_wmem"), most("h3", "tcp_wmem")], [5e4, 6e4]);
}

fn a_burst_that_no_switch_can_carry_is_counted() {
    let bench = Bench::new();
    bench.up("topology: single", "--datapath userspace");
    bench.dig_tunnel(1, 2);
    bench.dig_tunnel(2, 1);
    bench.on(
        "h1",
        "ethtool -K h1-eth0 tx-udp_tnl-segmentation on tx-udp_tnl-csum-segmentation on",
    );
    let server = bench.start_on("h2", "timeout 5 iperf3 --server --one-off");
    bench.wait_for_iperf3("h2");
    Outcome::of(bench.start_on("h1", "timeout 4 iperf3 --time 1 --client 192.168.5.2"));
    Outcome::of(server);
    assert!(number(&bench.json("status")["datapath"]["frames_lost"]) > 0.0);
}

fn a_frame_of_any_mtu_crosses_userspace() {
    let bench = Bench::with(&pair_with("rate: 10Mbit"));
    for device in ["h1-eth0", "s1-eth1", "s1-eth2", "h2-eth0"] {
        bench.on(&device[..2], &format!("ip link set {device} mtu 60000"));
    }
    let times = bench.ping("h1", "-c 3 -i 0.2 -M do -s 59972 h2");
    assert_eq!(times.len(), 3);
    assert_round_trip(&times, 2.0 * 60_014.0 * 8.0 / 1e4 - 0.1);
}

/// Older kernels stop a netem for good once the qdisc below it has dropped packets.
fn delay_and_an_aqm_work_together() {
    let bench = Bench::new();
    for aqm in ["codel", "fq_codel", "red"] {
        let settings = format!("rate: 2Mbit, delay: 10ms, queue: 30 packets, aqm: {aqm}");
        bench.up(&pair_with(&settings), "");
        bench.ok("iperf h2 h1 --udp 4Mbit --time 2s");
        assert!(number(&bench.link("s1", "h1")["drops"]) > 0.0);
        assert_round_trip(&bench.ping("h1", "-c 8 -i 0.2 h2"), 20.0);
        assert_shaped_with_retries(2e6 * GOODPUT, || bench.iperf3("h2", "h1"));
        bench.ok("down");
    }
}

fn an_mtu_binds_its_direction_only() {
    let bench = Bench::with(
        "{topology: dumbbell, defaults: {link: {mtu: 9000}}, \
         links: [{ends: [s1, s2], mtu: [1500, 9000]}]}",
    );
    let answers = |to: &str, size: u32| {
        let wait = scaled(0.5, 3.0);
        let arguments = format!("-c 1 -W {wait} -M do -s {size} {to}");
        bench.ping("h1", &arguments).len()
    };
    assert_eq!(answers("h2", 8972), 1);
    assert_eq!(answers("h3", 1472), 1);
    assert_eq!(answers("h3", 1473), 0);
    assert!(number(&bench.json("iperf h3 h1 --time 300ms")["bytes"]) > 9000.0);
    assert_eq!(bench.run("iperf h1 h3 --time 300ms").code, 1);
}

fn hosts_may_have_several_links_own_addresses_and_long_names() {
    let lab = "
        hosts:
          database-server.rack1:
            ip: 192.168.7.5/24
            start: ['echo started on $(hostname)', 'exit 3']
          web:
          h3:
        switches: [top-of-rack-switch, backup]
        links:
          - [database-server.rack1, top-of-rack-switch]
          - [web, top-of-rack-switch]
          - [h3, top-of-rack-switch]
          - [web, backup]
          - [h3, backup]
          - {ends: [h3, database-server.rack1], delay: 25ms}";
    let bench = Bench::new();
    bench.up(lab, "--logs logs");
    bench.assert_all_pings_return(3);
    assert!(
        bench
            .on("database-server.rack1", "ip address show eth0")
            .contains("192.168.7.5/24")
    );
    assert_round_trip(&bench.ping("h3", "-c 4 -i 0.1 database-server.rack1"), 50.0);
    bench.ok("switch top-of-rack-switch stop");
    assert_eq!(bench.ping("web", "-c 1 10.1.0.3").len(), 1);
    bench.ok("down");
    let log = std::fs::read_to_string(bench.path("logs/database-server.rack1.log")).unwrap();
    assert!(
        log.contains("started on database-server.rack1") && log.contains("ended with code 3"),
        "{log}"
    );
}

fn precision_and_congestion_control_reach_the_hosts() {
    let bench = Bench::with(
        "{topology: single, defaults: {link: {rate: 100Mbit}}, hosts: {h2: {congestion: reno}}}",
    );
    let state = |host: &str| bench.on(host, &format!("ip -d link show {host}-eth0"));
    assert!(state("h1").contains("gso_max_segs 16 "), "{}", state("h1"));
    // A route's congestion control comes before that of its namespace.
    let congestion_control = |host: &str| {
        let route = bench.on(host, "ip route get 10.0.0.99");
        let setting = bench.on(host, "cat /proc/sys/net/ipv4/tcp_congestion_control");
        let chosen = route
            .split_once("congctl ")
            .map_or(setting.as_str(), |(_, rest)| rest);
        chosen.split_whitespace().next().unwrap().to_owned()
    };
    assert_eq!(congestion_control("h1"), "cubic");
    assert_eq!(congestion_control("h2"), "reno");
    bench.ok("link h2 s1 set --rate 20Mbit");
    assert!(state("h1").contains("gso_max_segs 3 "));
    bench.ok("down");
    bench.ok("up lab.yaml --set precision=packet");
    assert!(state("h1").contains("gso_max_segs 1 "));
    bench
        .run("up single --set congestion=nonesuch")
        .fails_with(1, "the congestion control nonesuch");
}

fn a_live_change_keeps_connections_counters_and_other_settings() {
    let rate = scaled(40.0, 4.0);
    let bench = Bench::with(&pair_with(&format!(
        "rate: {rate}Mbit, delay: 5ms, queue: 50kB"
    )));
    let flow = bench.start_iperf3("h1", "h2", "--time 4");
    let sent = || number(&bench.link("h1", "s1")["sent_bytes"]);
    eventually("the flow runs", || sent() > 200e3);
    let before = sent();
    bench.ok(&format!("link s1 h1 set --rate {}Mbit", rate / 2.0));
    let link = bench.link("h1", "s1");
    assert!(
        number(&link["sent_bytes"]) > before
            && link["delay_seconds"] == 0.005
            && link["queue_bytes"] == 50_000,
        "{link}"
    );
    assert!(goodput(&iperf3_report(flow)) > rate * 1e6 * 0.3);
    assert_shaped_with_retries(rate / 2.0 * 1e6 * GOODPUT, || bench.iperf3("h1", "h2"));
    assert_round_trip(&bench.ping("h1", "-c 5 -i 0.1 h2"), 10.0);

    // Twice, the bucket becomes smaller than the bursts that are queued.
    for _ in 0..2 {
        bench.ok(&format!(
            "link s1 h1 set --rate {}Mbit --queue 400kB",
            rate * 2.0
        ));
        let flow = bench.start("iperf h1 h2 --time 60s");
        let before = sent();
        eventually("a queue forms", || {
            sent() > before + 1e6 && number(&bench.link("h1", "s1")["queued_bytes"]) > 0.0
        });
        bench.ok(&format!("link s1 h1 set --rate {}Mbit", rate / 4.0));
        let before = sent();
        eventually("the link still sends", || sent() > before + 100e3);
        signal(flow.id(), nix::sys::signal::Signal::SIGTERM);
        Outcome::of(flow);
    }
    bench.ok(&format!("link s1 h1 set --rate {rate}Mbit --queue 50kB"));

    // A link that had neither a rate nor a delay, and whose flows are cached.
    bench.ok(&format!(
        "link h2 s1 set --delay 15ms --rate {}Mbit",
        rate / 4.0
    ));
    assert_round_trip(&bench.ping("h1", "-c 5 -i 0.1 h2"), 40.0);
    assert_shaped_with_retries(rate / 4.0 * 1e6 * GOODPUT, || {
        number(&bench.json("iperf h2 h1 --time 3s")["bits_per_second"])
    });

    bench.ok("link h1 s1 down");
    assert_eq!(bench.run("pingall").code, 1);
    bench.ok("link h1 s1 up");
    eventually("the link works again", || bench.run("pingall").code == 0);
    assert_round_trip(&bench.ping("h1", "-c 5 -i 0.1 h2"), 40.0);
}

/// The second number of `ping`'s summary, `60 packets transmitted, 58 received, …`.
fn pings_received(summary: &str) -> u32 {
    let received = summary.split(", ").nth(1).unwrap();
    received.split(' ').next().unwrap().parse().unwrap()
}

fn traffic_leaves_a_dead_link_under_every_routing() {
    let bench = Bench::new();
    for routing in ["default", "ecmp", "predictive"] {
        bench.up("topology: leafspine,2,2,1", &format!("--routing {routing}"));
        for (failing, repaired) in [("spine1", "spine2"), ("spine2", "spine1")] {
            bench.ok(&format!("link leaf2 {repaired} up"));
            let pings = bench.start_on(
                "h1",
                &format!("ping -q -c 60 -i {} -W 1 h2", scaled(0.01, 0.05)),
            );
            std::thread::sleep(std::time::Duration::from_millis(200));
            bench.ok(&format!("link leaf2 {failing} down"));
            let report = Outcome::of(pings).success();
            assert!(pings_received(&report) >= 40, "{routing}: {report}");
            assert_eq!(bench.json("trace h1 h2")["hops"][1]["switch"], repaired);
        }
        bench.ok("down");
    }
}

fn events_change_the_lab_during_a_run() {
    // Once h2 is back, h1 sends it 250 kB, which takes at least 4 s on the slowed link.
    let lab = "
        topology: leafspine,2,2,1
        routing: predictive
        defaults: {link: {rate: 1Mbit}, host: {disk: {write: 50MB/s}}}
        workload: {sort: {size: 1MB, block: 50kB}}
        events:
          - {at: 0s, link: [h1, leaf1], rate: 400kbit}
          - {at: 0s, link: [h2, leaf2], state: down}
          - {at: 3500ms, link: [h2, leaf2], state: up}
          - {at: 300ms, link: [leaf1, spine1], state: down}
          - {at: 900ms, link: [leaf1, spine1], state: up}
          - {at: 1s, link: [leaf2, spine2], state: down}
          - {at: 1s, disk: h2, write: 1MB/s}
          - {at: 3600ms, traffic: [h2, h1], rate: 100kbit, for: 1h}
          - {at: 6s, host: h1, command: 'grep ^Udp: /proc/net/snmp > seen'}
          - {at: 1h, host: h1, command: 'touch never'}";
    let bench = Bench::new();
    bench.write("lab.yaml", lab);
    let run = bench.measure("run lab.yaml");
    assert!(
        run["sorted"] == true && number(&run["job_seconds"]) > 7.5,
        "{run}"
    );
    let seen = std::fs::read_to_string(bench.path("seen")).unwrap();
    assert!(
        !seen.lines().nth(1).unwrap().starts_with("Udp: 0 "),
        "{seen}"
    );
    assert!(!bench.path("never").exists());
}

fn a_failed_event_ends_the_run() {
    let bench = Bench::new();
    let lab = "{topology: single, defaults: {link: {rate: 1Mbit}}, workload: {sort: {size: 8MB}}, \
               events: [{at: 0s, host: h1, command: exit 5}]}";
    bench.write("lab.yaml", lab);
    bench.run("run lab.yaml").fails_with(
        1,
        "the command \"exit 5\" of the event at 0ns ended with code 5",
    );
}
