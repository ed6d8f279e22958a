//! Mininet's scripts and flags.

use std::io::{BufRead, BufReader};

use nix::sys::signal::Signal;

use crate::Need::*;
use crate::bench::*;

crate::tests! {
    mininets_quick_examples_run_unchanged: [Root, Program("mn")],
    the_package_does_what_scripts_expect:
        [Program("python3"), Program("ping"), Program("ovs-ofctl")],
    vlans_work_on_open_vswitch_too: [Root, Program("python3"), Program("ovs-vswitchd")],
    a_script_runs_without_root: [Rootless, Program("python3")],
    commands_work_on_a_scripts_lab_which_goes_with_it: [Program("python3")],
    a_script_topology_is_imported_and_brought_up: [Program("python3"), Program("ip")],
    an_import_keeps_subnets_apart_and_renumbers_equal_switches: [Program("python3")],
    mn_has_mininets_flags_and_prompt: [Program("python3")],
    a_script_for_python_2_is_told_so: [Program("python3")],
    mininets_flags_number_hosts_as_it_does: [Program("ip")],
    a_controller_of_openflow_1_0_on_the_former_port_works: [OsKen, Program("ovs-ofctl")],
    a_controller_of_another_version_is_refused_at_once: [Program("python3")],
}

const REPOSITORY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");

const WAITING_SCRIPT: &str = "
import time
from mininet.topolib import TreeNet
net = TreeNet(depth=2, fanout=2)
net.start()
net['h1'].cmd('sleep 31337 &')
print(net.pingAll(), flush=True)
time.sleep(600)
";

const CUSTOM_TOPO: &str = "
from mininet.node import Node
from mininet.topo import Topo

class Router(Node):
    def config(self, **params):
        super().config(**params)
        self.cmd('echo 1 > /proc/sys/net/ipv4/ip_forward')

class Star(Topo):
    def build(self, n=2):
        router = self.addNode('r0', cls=Router, ip='10.0.1.1/24')
        for i in range(1, n + 1):
            host = self.addHost(f'h{i}', ip=f'10.0.{i}.2/24', defaultRoute=f'via 10.0.{i}.1')
            switch = self.addSwitch(f's{i}')
            self.addLink(host, switch, port2=7, bw=5)
            self.addLink(switch, router, params2={'ip': f'10.0.{i}.1/24'})

topos = {'star': Star}
";

fn mininets_quick_examples_run_unchanged() {
    let script =
        format!("/usr/bin/python3 -B '{REPOSITORY}/ci/mininet_examples.py' \"$0\" --quick");
    Bench::new().shell(&script).success();
}

fn the_package_does_what_scripts_expect() {
    let tests = format!("python -B {REPOSITORY}/python/tests/test_package.py");
    Bench::new().ok(&tests);
}

fn vlans_work_on_open_vswitch_too() {
    let tests = format!("python --switch ovs -B {REPOSITORY}/python/tests/test_package.py Vlans");
    Bench::new().ok(&tests);
}

fn a_script_runs_without_root() {
    let bench = Bench::rootless();
    let script = "import sys\nfrom mininet.topolib import TreeNet\nnet = TreeNet(depth=2)\n\
                  net.start()\nprint(net.pingAll(), net['h2'].cmd('hostname'))\n\
                  sys.exit(int(sys.argv[2]))";
    bench.write("script.py", script);
    let outcome = bench.shell("PATH=/usr/sbin:/usr/bin:/bin \"$0\" python script.py --code 7");
    assert!(
        outcome.code == 7 && outcome.stdout.starts_with("0.0 h2"),
        "{outcome:#?}"
    );
}

fn commands_work_on_a_scripts_lab_which_goes_with_it() {
    let bench = Bench::new();
    bench.write("waiting.py", WAITING_SCRIPT);
    let mut script = bench.start("python waiting.py");
    let mut loss = String::new();
    BufReader::new(script.stdout.take().unwrap())
        .read_line(&mut loss)
        .unwrap();
    assert_eq!(loss, "0.0\n");

    assert_eq!(bench.json("status")["hosts"][3]["ip"], "10.0.0.4");
    assert!(bench.ok("flows s1").contains("(s2)"));
    assert_eq!(bench.json("trace h1 h4")["delivered"], true);
    bench.assert_all_pings_return(4);
    let has_job = || bench.shell("pgrep -xf 'sleep 31337'").code == 0;
    assert!(has_job());

    signal(script.id(), Signal::SIGKILL);
    script.wait().unwrap();
    eventually("the lab has gone", || {
        bench.ok("ls") == "no lab is up\n" && !has_job()
    });
}

fn a_script_topology_is_imported_and_brought_up() {
    let bench = Bench::new();
    bench.write("star.py", CUSTOM_TOPO);
    let imported = bench.run("import star.py --topo star,3 -o star.yaml");
    imported.fails_with(0, "running star.py");
    assert_eq!(bench.json("check star.yaml")["links"], 6);
    bench
        .run("import star.py --topo ring")
        .fails_with(2, "unknown name ring");

    bench.ok("up --custom star.py --topo star,n=2 --link tc,delay=1ms");
    bench.assert_all_pings_return(3);
    assert_eq!(bench.link("h1", "s1")["bits_per_second"], 5_000_000);
    assert_eq!(bench.link("s1", "r0")["delay_seconds"], 0.001);
    assert!(bench.on("s1", "ip link").contains("s1-eth7"));
}

const TWO_SUBNETS: &str = "
from mininet.topo import Topo

class Subnets(Topo):
    def build(self):
        self.addLink(self.addSwitch('r1'), self.addSwitch('s1'))
        self.addLink(self.addHost('h1', ip='10.0.1.1/24'), 's1')
        self.addLink(self.addHost('h2', ip='10.0.1.2/24'), 'r1')
        self.addLink(self.addHost('h3', ip='10.0.2.1/24'), 's1')

topos = {'subnets': Subnets}
";

fn an_import_keeps_subnets_apart_and_renumbers_equal_switches() {
    let bench = Bench::new();
    bench.write("subnets.py", TWO_SUBNETS);
    let outcome = bench.run("up --custom subnets.py --topo subnets --test pingall");
    assert!(outcome.stdout.contains("2/6 received"), "{outcome:#?}");
}

fn mn_has_mininets_flags_and_prompt() {
    let bench = Bench::new();
    bench.write("subnets.py", TWO_SUBNETS);
    for (flags, code, printed) in [
        (
            "--custom subnets.py --topo subnets --test pingall",
            0,
            "(2/6 received)",
        ),
        (
            "-v output --topo tree,2 --test pingpair+pingall",
            0,
            "(12/12 received)",
        ),
        ("--controller remote,port=1 --test none", 0, "completed in"),
        ("-c", 0, "Cleanup complete"),
        ("--topo ring", 1, "unknown name ring"),
    ] {
        bench.run(&format!("mn {flags}")).fails_with(code, printed);
    }
    let outcome = bench.shell("echo 'py h2.MAC()' | \"$0\" mn --mac");
    outcome.fails_with(0, "00:00:00:00:00:02");
}

fn a_script_for_python_2_is_told_so() {
    let bench = Bench::new();
    bench.write("old.py", "import os\nprint 'hello'");
    let outcome = bench.run("python old.py");
    outcome.fails_with(1, "line 2 of old.py is Python 2");
}

fn mininets_flags_number_hosts_as_it_does() {
    let bench = Bench::new();
    bench.ok("up --topo linear,3,2 --mac --switch ovsbr --link tc,max_queue_size=10");
    let shown = bench.on("h1s2", "ip address");
    assert!(
        shown.contains("10.0.0.2/8") && shown.contains("00:00:00:00:00:02"),
        "{shown}"
    );
    let printed = bench
        .shell("printf 'ports\\nintfs\\npingpairfull\\n' | \"$0\" shell")
        .success();
    for line in [
        "s1 s1-eth1:1 s1-eth2:2 s1-eth3:3",
        "h1s1: h1s1-eth0",
        "h1s1->h2s1: 1/1, rtt",
    ] {
        assert!(printed.contains(line), "{printed}");
    }
    bench.ok("down");
    bench.ok("up --topo reversed,3 --controller default --test pingall");
}

fn a_controller_of_openflow_1_0_on_the_former_port_works() {
    let bench = Bench::new();
    bench.write("hub.py", include_str!("learning_1_0.py"));
    let command = "$TESTBED_OS_KEN/bin/osken-manager --ofp-tcp-listen-port 6633 hub.py";
    let lab = format!(
        "{{topology: 'linear,2', routing: old, routings: {{old: {{controller: {command}}}}}}}"
    );
    bench.up(&lab, "");
    bench.assert_all_pings_return(2);
    let ports = bench.on("s1", "ovs-ofctl dump-ports-desc s1");
    assert!(ports.contains("1(s1-eth1)"), "{ports}");
    let rules = bench.on("s1", "ovs-ofctl dump-flows s1");
    assert!(rules.contains("dl_dst=02:00:00:00:00:02"), "{rules}");

    bench.on(
        "s1",
        "ovs-ofctl del-flows s1 && ovs-ofctl add-flow s1 actions=normal",
    );
    bench.assert_all_pings_return(2);
    assert!(!bench.on("s1", "ovs-ofctl dump-flows s1").contains("dl_dst"));
}

fn a_controller_of_another_version_is_refused_at_once() {
    let bench = Bench::new();
    // Its hello is of OpenFlow 1.5, and lists no other version.
    let controller = "import socket, time\npeer = socket.create_server(('', 6653)).accept()[0]\n\
                      peer.send(bytes.fromhex('06000010000000010001000800000040'))\ntime.sleep(60)";
    bench.write("new.py", controller);
    bench.write(
        "lab.yaml",
        "{topology: single, routings: {new: {controller: python3 new.py}}}",
    );
    bench
        .run("up lab.yaml --routing new")
        .fails_with(1, "--switch ovs");
}
