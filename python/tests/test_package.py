"""What scripts rely on. Run it with `testbed python python/tests/test_package.py`."""

import io
import logging
import os
import re
import shutil
import subprocess
import tempfile
import time
import unittest
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from mininet import _lab
from mininet.clean import cleanup
from mininet.cli import CLI
from mininet.link import Intf, TCLink
from mininet.log import lg
from mininet.net import Mininet
from mininet.node import (
    Controller,
    Host,
    IVSSwitch,
    OVSBridge,
    OVSSwitch,
    RemoteController,
    Ryu,
    Switch,
)
from mininet.topo import LinearTopo, SingleSwitchTopo
from mininet.topolib import TorusTopo
from mininet.util import dumpNodeConnections, pmonitor, quietRun, waitListening


class Case(unittest.TestCase):
    def setUp(self):
        self.log = io.StringIO()
        lg.handlers = [logging.StreamHandler(self.log)]
        lg.handlers[0].terminator = ""
        self.addCleanup(cleanup)

    def started(self, topo=None, **options):
        net = Mininet(topo or SingleSwitchTopo(2), **options)
        net.start()
        return net


class Shells(Case):
    def test_a_shell_lasts_and_works_before_the_start(self):
        host = Mininet().addHost("h1")
        host.cmd("cd /usr; colour=red")
        self.assertEqual(host.cmd("echo $colour", "$PWD"), "red /usr\r\n")

    def test_odd_commands_leave_the_shell_in_step(self):
        host = Mininet().addHost("h1")
        self.assertEqual(host.cmd("echo a\necho b\n"), "a\r\nb\r\n")
        self.assertIn("EOF", host.cmd("echo 'open"))
        for unfinished in ["if true", "time while true", "done"]:
            self.assertIn("syntax error", host.cmd(unfinished))
        self.assertEqual(host.cmd("echo", "x" * 9000, "| wc -c"), "9001\r\n")
        self.assertEqual(host.cmd(""), "")
        self.assertEqual(host.cmd("echo é! # remark"), "é!\r\n")

    def test_output_comes_whole_whatever_it_looks_like(self):
        host = Mininet().addHost("h1")
        self.assertEqual(host.cmd("echo '[1] 42'"), "[1] 42\r\n")
        self.assertEqual(host.cmd("true & echo '[1] 42'"), "[1] 42\r\n")
        self.assertEqual(host.cmd("echo", "é" * 3000, "| wc -c"), "6001\r\n")

    def test_jobs_have_pids_and_can_be_killed_or_interrupted(self):
        host = Mininet().addHost("h1")
        self.assertEqual(host.cmd("sleep 100 &"), "")
        self.assertEqual(host.lastPid, int(host.cmd("echo $!")))
        host.cmd("kill %sleep; wait")
        host.sendCmd("echo begun; sleep 100")
        self.assertIn("begun", host.monitor())
        time.sleep(0.05)
        host.sendInt()
        host.waitOutput()
        self.assertEqual(host.cmd("echo again"), "again\r\n")

    def test_programs_run_in_the_host_and_see_its_private_folders(self):
        net = self.started(host=partial(Host, privateDirs=["/mnt"]))
        first, second = net.hosts
        first.cmd("echo mine > /mnt/note")
        self.assertEqual(first.pexec("cat /mnt/note"), ("mine\n", "", 0))
        self.assertEqual(second.pexec("cat /mnt/note")[2], 1)
        programs = {host: host.popen("ls /sys/class/net") for host in net.hosts}
        lines = {(host.name, line) for host, line in pmonitor(programs) if host}
        self.assertLessEqual({("h1", "h1-eth0\n"), ("h2", "h2-eth0\n")}, lines)

    def test_a_job_gets_to_finish_when_the_network_stops(self):
        net = self.started()
        with tempfile.TemporaryDirectory() as folder:
            job = f'trap "touch {folder}/saved" HUP; sleep 100 & touch {folder}/ready; wait'
            net["h1"].cmd(f"sh -c '{job}' &")
            net["h1"].cmd(f"until [ -e {folder}/ready ]; do sleep 0.01; done")
            net.stop()
            self.assertIn("saved", os.listdir(folder))


class Networks(Case):
    def test_addresses_and_printed_lines_are_mininets(self):
        net = self.started(LinearTopo(2, 2), autoSetMacs=True)
        self.assertEqual((net["h1s2"].IP(), net["h1s2"].MAC()), ("10.0.0.2", "00:00:00:00:00:02"))
        self.assertIn("00:00:00:00:00:02", net["h1s2"].cmd("ip link"))
        self.assertEqual(net.pingPair(), 0)
        dumpNodeConnections([net["s2"]])
        expected = (
            "h1s1 -> h1s2 \nh1s2 -> h1s1 \n"
            "*** Results: 0% dropped (2/2 received)\n"
            "s2 lo:  s2-eth1:h1s2-eth0 s2-eth2:h2s2-eth0 s2-eth3:s1-eth3\n"
        )
        self.assertEqual(self.log.getvalue(), expected)

    def test_pings_are_printed_and_parsed_as_in_mininet(self):
        net = self.started()
        h1, h2 = net.hosts
        net.ping([h1, h2])
        self.assertTrue(self.log.getvalue().startswith("h1 -> h2"))
        printed = h1.cmd("ping -c2 -i0.01", h2.IP())
        self.assertEqual(net._parsePing(printed), (2, 2))
        self.assertGreater(net._parsePingFull(printed)[3], 0)
        self.assertEqual(net._parsePingFull(h1.cmd("ping -c1 192.0.2.1")), (1, 0, 0, 0, 0, 0))

    def test_hosts_get_mininets_buffers_and_the_scripts_settings(self):
        setting = Path("/proc/sys/net/ipv4/tcp_sack")
        self.addCleanup(setting.write_text, "1")
        setting.write_text("0")
        host = self.started()["h1"]
        self.assertEqual(host.cmd("cat", setting), "0\r\n")
        self.assertEqual(host.cmd("cut -f3 /proc/sys/net/ipv4/tcp_wmem"), "16777216\r\n")

    def test_a_links_arguments_mean_what_they_do_in_mininet(self):
        net = Mininet(link=TCLink)
        link = net.addLink(net.addHost("h1"), net.addSwitch("s1"), bw=5, params1={"bw": 7})
        link.intf1.config(loss=0)
        self.assertIn("rate 5Mbit", link.intf1.cmd("tc class show dev h1-eth0"))
        link.intf1.config(bw=0.05, delay="1ms 2ms distribution normal")
        self.assertIn("rate 50Kbit", link.intf1.cmd("tc class show dev h1-eth0"))

    @unittest.skipUnless(shutil.which("ethtool"), "ethtool is not installed")
    def test_a_link_can_leave_checksums_to_its_host(self):
        net = self.started(link=partial(TCLink, txo=False))
        self.assertIn("tx-checksumming: off", net["h1"].cmd("ethtool -k h1-eth0"))

    def test_standalone_mode_does_not_take_a_switch_from_its_controller(self):
        net = self.started(controller=partial(RemoteController, port=1))
        net["s1"].cmd("ovs-vsctl set-fail-mode s1 standalone")
        self.assertIn("Remote", _lab.ask("Describe")["lab"]["switches"][0]["control"])

    def test_threads_can_add_hosts_and_links(self):
        net = Mininet()
        switch = net.addSwitch("s1")
        with ThreadPoolExecutor(8) as threads:
            links = list(
                threads.map(lambda n: net.addLink(net.addHost(f"h{n}"), switch), range(16))
            )
        self.assertEqual(len({link.intf2.name for link in links}), 16)
        self.assertEqual(len({host.params["ip"] for host in net.hosts}), 16)

    def test_two_hosts_may_have_one_name(self):
        net = Mininet(controller=None)
        hosts = [net.addHost("twin"), net.addHost("twin")]
        switch = net.addSwitch("s1", failMode="standalone")
        for host in hosts:
            net.addLink(host, switch)
        net.start()
        self.assertEqual(net.pingAll(), 0)
        for host in hosts:
            self.assertIn(f"{host.IP()}/8", host.cmd("ip address"))
        self.assertIs(net["twin"], hosts[1])

    def test_a_switch_in_a_namespace_of_its_own_can_route(self):
        net = Mininet(controller=None)
        router = net.addSwitch("r1", cls=Switch, inNamespace=True)
        for n in 1, 2:
            host = net.addHost(f"h{n}", ip=f"10.0.{n}.2/24", defaultRoute=f"via 10.0.{n}.1")
            net.addLink(host, router)
            router.cmd(f"ip address add 10.0.{n}.1/24 dev r1-eth{n}")
        net.start()
        router.cmd("echo 1 >/proc/sys/net/ipv4/ip_forward")
        self.assertEqual(net.pingAll(), 0)
        net.stop()

    def test_ryu_takes_its_applications_in_each_form(self):
        for options in {"ryuArgs": ["a.py", "b"]}, {"ryuArgs": "a.py b"}:
            self.assertTrue(Ryu("c0", **options).cargs.endswith(" a.py b"))

    def test_addresses_can_change(self):
        net = self.started()
        first, second = net.hosts
        net.pingAll()
        first.setIP("192.168.0.1", 24)
        second.cmd("ip address flush dev h2-eth0; ip address add 192.168.0.9/24 dev h2-eth0")
        second.setMAC("00:00:00:00:00:99")
        self.assertEqual(second.intf().updateIP(), "192.168.0.9")
        self.assertEqual(net.pingAll(), 0)
        self.assertNotIn("10.0.0.1", first.cmd("ip address"))

    def test_parts_come_and_go_after_the_start(self):
        net = self.started()
        switch, host = net.addSwitch("s2"), net.addHost("h3")
        net.addLink(host, switch)
        net.addLink(switch, "s1", cls=TCLink, delay="10ms")
        switch.start(net.controllers)
        host.configDefault()
        net.pingAll()
        (_, _, (_, received, milliseconds, *_)), _ = net.pingFull([net["h1"], host])
        self.assertTrue(received == 1 and milliseconds >= 20, milliseconds)

        net.configLinkStatus("s1", "s2", "down")
        self.assertEqual(net.ping([net["h1"], host], timeout=0.1), 100)
        net.configLinkStatus("s1", "s2", "up")
        net.delHost(net["h2"])
        self.assertEqual(net.pingAll(), 0)
        net.stop()
        self.assertNotIn("s1-eth", quietRun("ip link"))
        self.assertEqual(self.started().pingAll(), 0)

    def test_a_switch_without_a_controller_does_as_its_rules_say(self):
        net = self.started(controller=None)
        self.assertEqual(net.pingAll(timeout=0.1), 100)
        net["s1"].dpctl("add-flow", "in_port=1,actions=output:2")
        os.system("sudo ovs-ofctl -O OpenFlow13 add-flow s1 in_port=2,actions=output:1")
        net["h1"].cmd("ip neighbour flush all")
        self.assertIn(" 1 received", net["h1"].cmd("ping -c 1 10.0.0.2"))
        self.assertEqual(len(re.findall("n_packets=[1-9]", net["s1"].dpctl("dump-flows"))), 2)

    def test_bridges_cope_with_loops(self):
        net = self.started(TorusTopo(3, 3), switch=partial(OVSBridge, stp=True), controller=None)
        self.assertEqual(net.pingAll(), 0)

    def test_a_controller_that_the_script_starts_is_reached(self):
        command = f"{os.environ['TESTBED']} controller"
        own = partial(Controller, command=command, cargs="--listen 127.0.0.1:%d", port=6633)
        own("c9").start()
        net = self.started(controller=RemoteController, waitConnected=20)
        self.assertTrue(net["s1"].connected())
        self.assertTrue(any(net.pingAll() == 0 for _ in range(5)))

    def test_the_prompt_runs_commands_and_python(self):
        commands = (
            "h1 ping -c 1 h2\npy h2.IP()\npx answer = 42\npy answer\nlink h1 s9 down\nports\n"
        )
        CLI(self.started(), stdin=io.StringIO(commands), stdout=io.StringIO())
        for text in [" 1 received", "10.0.0.2\n42\n", "no node s9", "s1 lo:0 s1-eth1:1"]:
            self.assertIn(text, self.log.getvalue())


class Qdiscs(Case):
    def pair(self, **limits):
        """The limits are those of the link from s1 to h2."""
        net = Mininet(link=TCLink)
        net.addController("c0")
        self.h1, self.h2, self.s1 = net.addHost("h1"), net.addHost("h2"), net.addSwitch("s1")
        net.addLink(self.h1, self.s1)
        net.addLink(self.s1, self.h2, **limits)
        net.start()
        net.pingAll()

    def round_trip(self):
        return Mininet._parsePingFull(self.h1.cmd("ping -c3 -i0.01 10.0.0.2"))[2]

    def fill_queue(self):
        self.h1.cmd("ping -q -c200 -l200 -s1400 -W0.01 10.0.0.2")
        return [int(n) for n in re.findall(r"(\d+)p req", quietRun("tc -s qdisc show dev s1-eth2"))]

    def test_the_second_backlog_is_the_queue_in_packets(self):
        self.pair(bw=0.1, delay="1ms", max_queue_size=20)
        self.assertIn(self.fill_queue()[1], range(12, 21))

    def test_a_token_bucket_has_a_short_queue(self):
        self.pair(bw=0.1, use_tbf=True)
        self.assertIn(self.fill_queue()[0], range(12, 22))

    def test_mininets_handles_can_be_changed(self):
        self.pair(bw=10, delay="5ms")
        change = "tc class change dev s1-eth2 parent 5:0 classid 5:1 htb rate 3mbit"
        self.assertEqual(self.s1.cmd(change), "")
        change = "tc qdisc change dev s1-eth2 parent 5:1 handle 10: netem delay 45ms limit 9"
        self.assertEqual(self.s1.cmd(change), "")
        self.assertIn("limit 9", self.s1.cmd("tc qdisc show dev s1-eth2"))
        self.assertAlmostEqual(self.round_trip(), 60, delta=10)

    def test_the_delay_goes_with_its_qdisc(self):
        self.pair(bw=10, delay="30ms")
        self.s1.cmd("tc qdisc del dev s1-eth2 root")
        self.assertAlmostEqual(self.round_trip(), 40, delta=10)

    def test_a_script_can_add_a_netem_of_its_own(self):
        self.pair()
        self.h1.cmd("tc qdisc add dev h1-eth0 root handle 1: netem delay 30ms")
        bucket = "tc qdisc add dev h1-eth0 parent 1:1 handle 2: tbf rate 1mbit burst 9k limit 9k"
        self.assertEqual(self.h1.cmd(bucket), "")
        self.assertAlmostEqual(self.round_trip(), 40, delta=10)
        self.h1.cmd("tc qdisc del dev h1-eth0 root netem")
        self.assertLess(self.round_trip(), 20)

    def test_a_rule_chooses_among_the_queues_of_a_qos(self):
        self.pair()
        self.s1.cmd(
            "ovs-vsctl set port s1-eth2 qos=@a -- --id=@a create qos type=linux-htb queues=123=@b",
            "-- --id=@b create queue other-config:max-rate=2000000",
        )
        self.assertIn("max-rate=2000000", self.s1.cmd("ovs-vsctl --bare list queue"))
        self.s1.dpctl("add-flow", "priority=65000,icmp,in_port=1,actions=set_queue:123,output:2")
        self.round_trip()
        shown = self.s1.cmd("tc -s class show dev s1-eth2 classid 1:7c")
        self.assertRegex(shown, r"(?s)ceil 2Mbit.* 3 pkt")
        self.s1.cmd("ovs-vsctl clear port s1-eth2 qos -- --all destroy qos -- --all destroy queue")
        self.assertNotIn("htb", self.s1.cmd("tc qdisc show dev s1-eth2"))

    def test_any_congestion_control_can_be_chosen(self):
        choose = "sysctl -w net.ipv4.tcp_congestion_control="
        usual = quietRun("sysctl -n net.ipv4.tcp_congestion_control")
        self.addCleanup(quietRun, choose + usual)
        quietRun(choose + "cubic")
        self.pair()
        self.h2.cmd("python3 -m http.server 80 >/dev/null 2>&1 &")
        waitListening(self.h1, self.h2, 80)
        show = "(exec 3<>/dev/tcp/10.0.0.2/80; ss -ti state established)"
        self.assertIn("cubic", self.h1.cmd(show))
        for name in "reno", "cubic":
            self.h1.cmd(choose + name)
            self.assertIn(name, self.h1.cmd(show))


class Vlans(Case):
    def test_tags_keep_hosts_apart_across_a_trunk(self):
        net = self.started(LinearTopo(2, 2), switch=OVSBridge, controller=None)
        for switch in net.switches:
            for port, vlan in (1, 10), (2, 20):
                switch.vsctl(f"set port {switch}-eth{port} tag={vlan}")
        self.assertEqual(net["s1"].vsctl("get port s1-eth2 tag"), "20\r\n")
        net.pingAll(timeout=0.2)
        self.assertIn("h1s1 -> h1s2 X X", self.log.getvalue())
        self.assertIn("(4/12 received)", self.log.getvalue())
        net["s1"].vsctl("set port s1-eth3 trunks=20")
        net.pingAll(timeout=0.2)
        self.assertIn("(2/12 received)", self.log.getvalue())


class Refusals(Case):
    def test_what_is_lacking_is_named(self):
        attempts = {
            "eth1": lambda: Intf("eth1", node=OVSSwitch("s7")),
            "IVSSwitch": lambda: IVSSwitch("s1"),
            "inband": lambda: OVSSwitch("s1", inband=True),
            "OpenFlow15": lambda: OVSSwitch("s1", protocols="OpenFlow15"),
            "inNamespace": lambda: OVSSwitch("s1", inNamespace=True),
        }
        for name, attempt in attempts.items():
            self.assertRaisesRegex(NotImplementedError, name, attempt)

    def test_an_argument_without_effect_is_named(self):
        net = Mininet()
        net.addLink(net.addHost("h1", colour="red"), net.addSwitch("s1"), bw=10)
        net.build()
        self.assertIn("ignores the argument bw, as in Mininet; it needs link=", self.log.getvalue())
        self.assertIn("ignores the argument colour", self.log.getvalue())

    def test_a_device_that_the_kernel_lacks_is_named(self):
        Mininet().addHost("h1").cmd("ip link add d0 type nothing")
        self.assertIn("lacks a module for `ip link add d0 type nothing`", self.log.getvalue())

    def test_a_large_network_is_there_whenever_the_script_looks(self):
        net = Mininet()
        switch = net.addSwitch("s1")
        looks = [
            lambda: subprocess.check_output(["ip", "link"], text=True),
            lambda: Path("/proc/net/dev").read_text(),
            lambda: switch.cmd("ip link"),
        ]
        for look in looks:
            for _ in range(40):
                link = net.addLink(net.addHost(f"h{len(net.hosts) + 1}"), switch)
            self.assertIn(link.intf2.name, look())
        net.stop()

    def test_a_refused_link_leaves_the_nodes_as_they_were(self):
        net = self.started()
        with self.assertRaisesRegex(Exception, "delay"):
            net.addLink("h1", "s1", cls=TCLink, delay="soon")
        self.assertEqual(net["h1"].intfNames(), ["h1-eth0"])
        net.stop()


if __name__ == "__main__":
    unittest.main(warnings="ignore")
