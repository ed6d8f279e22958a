//! Broadcast, multicast and addresses that the lab file does not have.

use crate::Need::*;
use crate::bench::*;

crate::tests! {
    learning_copes_with_loops_and_a_failed_link: [],
    dhcp_and_multicast_cross_a_network_with_loops:
        [Program("dnsmasq"), Program("busybox"), Program("python3"), Program("ping")],
    a_device_that_a_program_takes_down_is_routed_around: [Program("ip")],
}

const RING: &str = "
hosts: [h1..h3]
switches: [s1..s3]
links: [[h1, s1], [h2, s2], [h3, s3], [s1, s2], [s2, s3], [s3, s1]]
";

fn all_bytes_sent(bench: &Bench) -> f64 {
    let status = bench.json("status");
    let wires = status["links"].as_array().unwrap().iter();
    wires.map(|wire| number(&wire["sent_bytes"])).sum()
}

fn learning_copes_with_loops_and_a_failed_link() {
    let bench = Bench::new();
    bench.up(RING, "--routing learning");
    bench.assert_all_pings_return(3);
    for [a, b] in [["s1", "s2"], ["s2", "s3"], ["s3", "s1"]] {
        bench.ok(&format!("link {a} {b} down"));
        eventually("pings return", || bench.run("pingall").code == 0);
        bench.ok(&format!("link {a} {b} up"));
        eventually("pings return again", || bench.run("pingall").code == 0);
    }
    // A frame that went round and round would have made megabytes by now.
    assert!(all_bytes_sent(&bench) < 200_000.0);
}

fn dhcp_and_multicast_cross_a_network_with_loops() {
    for routing in ["learning", "default", "predictive"] {
        let bench = Bench::new();
        bench.up(RING, &format!("--routing {routing}"));
        let server = "dnsmasq --conf-file=/dev/null --port=0 --pid-file= --leasefile-ro --no-ping \
                      --user=root --dhcp-range=10.0.0.77,10.0.0.77";
        bench.on("h1", server);
        let leased = bench.on("h2", "busybox udhcpc -i h2-eth0 -n -q -s /bin/true 2>&1");
        assert!(
            leased.contains("lease of 10.0.0.77 obtained"),
            "{routing}: {leased}"
        );
        bench.on(
            "h2",
            "ip address flush dev h2-eth0; ip address add 10.0.0.77/8 dev h2-eth0",
        );
        assert_eq!(
            bench.ping("h3", "-c 1 -W 5 10.0.0.77").len(),
            1,
            "{routing}"
        );

        let python = |code: &str| {
            format!("python3 -c 'from socket import *; s = socket(type=SOCK_DGRAM); {code}'")
        };
        let join = "group = inet_aton(\"239.1.1.1\") + inet_aton(\"10.0.0.3\"); \
                    s.setsockopt(0, IP_ADD_MEMBERSHIP, group); \
                    s.bind((\"\", 7777)); s.settimeout(20); print(s.recv(9))";
        let receiver = bench.start_on("h3", &python(join));
        eventually("the receiver listens", || {
            bench.on("h3", "ss -lun").contains(":7777")
        });
        let send = "s.bind((\"10.0.0.1\", 0)); s.sendto(b\"hello\", (\"239.1.1.1\", 7777))";
        bench.on("h1", &python(send));
        assert_eq!(Outcome::of(receiver).success(), "b'hello'\n", "{routing}");
        assert!(all_bytes_sent(&bench) < 200_000.0, "{routing}");
    }
}

fn a_device_that_a_program_takes_down_is_routed_around() {
    let bench = Bench::with(RING);
    bench.on("s1", "ip link set s1-eth2 down");
    eventually("pings return", || bench.run("pingall").code == 0);
    assert_eq!(
        bench.json("trace h1 h2")["hops"].as_array().unwrap().len(),
        3
    );
    bench.on("s1", "ip link set s1-eth2 up");
    eventually("the direct link is used again", || {
        bench.run("trace h1 h2").stdout.matches("priority").count() == 2
    });
}
