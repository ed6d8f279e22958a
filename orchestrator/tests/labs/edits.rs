//! Hosts, switches and links that come and go while a lab is up.

use crate::Need::*;
use crate::bench::*;

crate::tests! {
    a_lab_grows_and_shrinks_under_each_kind_of_routing: [Program("ping")],
    a_lab_grows_and_shrinks_on_open_vswitch: [Root, Program("ovs-vswitchd"), Program("ping")],
    a_lab_grows_without_root: [Rootless, Program("ping")],
    a_refused_edit_changes_nothing: [],
    an_edit_leaves_connections_and_settings_alone: [Program("ip")],
}

fn grow_and_shrink(bench: &Bench, flags: &str) {
    bench.up("topology: single", flags);
    bench.ok("add switch s2 s1");
    assert_eq!(
        bench.json("add host h3 s2 --rate 5Mbit")["added"][1],
        "h3-s2"
    );
    bench.assert_all_pings_return(3);
    assert_eq!(bench.ping("h1", "-c 1 h3").len(), 1, "{flags}");
    assert_eq!(bench.link("s2", "h3")["bits_per_second"], 5_000_000);

    let sleeper = bench.start_on("h1", "touch started; exec sleep 600");
    eventually("it has started", || bench.path("started").exists());
    bench.ok("remove h1");
    assert_eq!(Outcome::of(sleeper).code, 137);
    bench.assert_all_pings_return(2);

    bench.ok("add switch s3 s1");
    bench.ok("add link s3 s2");
    bench.ok("remove s1 s2");
    bench.assert_all_pings_return(2);
    bench.ok("remove s3");
    assert_eq!(
        bench.json("status")["switches"].as_array().unwrap().len(),
        2
    );
    bench.ok("add link s1 s2");
    bench.ok("add host h1 s2");
    eventually("pings return", || bench.run("pingall").code == 0);
}

fn a_lab_grows_and_shrinks_under_each_kind_of_routing() {
    for routing in ["default", "ecmp", "predictive", "coflow", "learning"] {
        grow_and_shrink(&Bench::new(), &format!("--routing {routing}"));
    }
}

fn a_lab_grows_and_shrinks_on_open_vswitch() {
    grow_and_shrink(&Bench::new(), "--switch ovs");
}

fn a_lab_grows_without_root() {
    grow_and_shrink(&Bench::rootless(), "");
}

fn a_refused_edit_changes_nothing() {
    let bench = Bench::with("topology: single");
    let mistakes = [
        ("add host h1 s1", "already"),
        ("add host h3 s9", "s9"),
        ("add host h3 s1 --ip 10.0.0.1/8", "h1 has the address"),
        ("add host h3 s1 --queue 5packets", "needs a rate"),
        ("add host ../h3 s1", "cannot be a name"),
        ("add link s1 s1", "itself"),
        ("add link s1", "other end"),
        ("remove h1 h2", "no link"),
    ];
    for (command, cause) in mistakes {
        bench.run(command).fails_with(2, cause);
    }
    bench.assert_all_pings_return(2);
}

fn an_edit_leaves_connections_and_settings_alone() {
    let bench = Bench::with("{topology: single, defaults: {link: {rate: 10Mbit}}}");
    bench.ok("link h1 s1 set --rate 5Mbit");
    bench.on("h1", "ip route add 192.168.0.0/16 via 10.0.0.2");
    let transfer = bench.start("--json iperf h1 h2 --time 2s");
    bench.ok("add host h3 s1");
    bench.ok("remove h3");
    let report: serde_json::Value = serde_json::from_str(&Outcome::of(transfer).success()).unwrap();
    assert_shaped(number(&report["bits_per_second"]), 5e6 * GOODPUT);
    assert!(bench.on("h1", "ip route").contains("192.168.0.0/16"));
}
