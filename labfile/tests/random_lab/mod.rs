//! Valid lab files made at random, as JSON, which is YAML too. Together they use every key.

use serde_json::{Value, json};
use testbed_units::{Rng, Seed};

/// Without quotes, YAML would take most of these for something else than text.
const NAMES: [&str; 16] = [
    "h9",
    "1e3",
    "null",
    "NULL",
    "true",
    "no",
    "007",
    "0x1f",
    "1_0",
    "1.50",
    "2.",
    "0o7",
    "inf",
    "1e999",
    "2026-01-01",
    "a-b_c.d",
];

/// Most of these need quotes or escapes in YAML.
const COMMAND_PIECES: [&str; 16] = [
    "echo",
    " ",
    "\"",
    "'",
    "\\",
    "\n",
    "\t",
    ": ",
    " # ",
    "{a, [b]}",
    "*x &y !z",
    "é",
    "\u{1}",
    "\u{85}",
    "\u{2028}",
    "\u{1f600}",
];

pub fn generate(seed: Seed) -> Value {
    Generator { rng: seed.rng() }.lab()
}

struct Generator {
    rng: Rng,
}

impl Generator {
    fn one_of(&mut self, choices: &[&'static str]) -> &'static str {
        self.rng.pick::<&str>(choices)
    }

    fn flag(&mut self) -> bool {
        self.rng.below(2) == 1
    }

    fn number(&mut self, least: usize, most: usize) -> usize {
        least + self.rng.below(most - least + 1)
    }

    /// A number and one of `units`. A unit such as `001bit` adds digits that make it uneven.
    fn amount(&mut self, least: usize, most: usize, units: &[&'static str]) -> String {
        format!("{}{}", self.number(least, most), self.one_of(units))
    }

    fn percent(&mut self, least: usize, most: usize) -> String {
        format!("{}.{}%", self.number(least, most - 1), self.number(0, 999))
    }

    fn link_rate(&mut self) -> String {
        self.amount(1000, 9999, &["kbit", "kB/s", "001bit"])
    }

    fn disk_rate(&mut self) -> String {
        self.amount(2, 500, &["MB/s", "MiB/s", "000003bit"])
    }

    fn time(&mut self) -> String {
        self.amount(50, 999, &["ms", "123us", "s"])
    }

    fn command(&mut self) -> String {
        let middle: String = (0..self.number(0, 60))
            .map(|_| self.one_of(&COMMAND_PIECES))
            .collect();
        format!("a{middle}z")
    }

    /// `required`, and about half of the keys of `optional`.
    fn with_some_of(&mut self, mut required: Value, optional: Value) -> Value {
        for (key, value) in optional.as_object().unwrap() {
            if self.flag() {
                required[key] = value.clone();
            }
        }
        required
    }

    fn lab(&mut self) -> Value {
        // The lab is a dumbbell with one more host, and one more switch called `extra`.
        let host = self.one_of(&NAMES);
        let disk = self.one_of(&NAMES);
        let routing = self.one_of(&NAMES);
        let mut trunk = self.shape();
        trunk["ends"] = json!(["s1", "extra"]);
        trunk["ports"] = json!([self.number(20, 60_000), 9]);
        trunk["names"] = json!(["trunk", self.one_of(&NAMES)]);
        let mut managed =
            json!({"ends": ["s2", "extra"], "ecn": self.one_of(&["true", "false", "12 packets"])});
        let has_aqm = managed["ecn"] != "12 packets" && self.flag();
        if has_aqm {
            managed["aqm"] = json!(self.one_of(&["red", "codel", "fq_codel"]));
        }
        let required = json!({
            "topology": "dumbbell",
            "routings": {routing: self.routing()},
            "disks": {disk: self.disk()},
            "defaults": {"link": {"rate": self.link_rate()}, "host": {"disk": disk}},
            "hosts": {"h1": {"disk": self.disk()}, host: self.host(), "r1": self.router()},
            "switches": {"extra": {
                "dpid": self.one_of(&["42", "0xffffffffffffffff"]),
                "position": [-74.25, 1e-7],
            }},
            "links": [[host, "extra"], trunk, ["s1", "extra"], managed, ["r1", "extra"]],
            "workload": self.workload(host),
            "services": self.services(host),
        });
        let optional = json!({
            "name": self.one_of(&NAMES),
            "routing": self.one_of(&["ecmp", "none", "least_loaded", routing]),
            "switch": self.one_of(&["builtin", "ovs"]),
            "congestion": self.one_of(&["reno", "bbr"]),
            "total_memory": self.one_of(&["64MB", "1.5GiB"]),
            "precision": self.one_of(&["burst", "packet"]),
            "speed": self.one_of(&["0.5", "1", "1.2345678", "2"]),
            "metrics": {
                disk: {"unit": "% of it", "better": "higher", "combine": "max", "hosts": host},
            },
            "measure": "job_seconds",
            "queues": {"3": {"min_rate": self.percent(0, 90)}},
            "events": self.events(host, disk),
            "files": {"bin/start": self.command(), "1e3": format!("  {}\n", self.command())},
            "agents": self.one_of(&["spark", "hadoop"]),
        });
        let mut lab = self.with_some_of(required, optional);
        if has_aqm {
            lab["queues"] = json!(false);
        }
        lab
    }

    fn router(&mut self) -> Value {
        let required = json!({"router": true, "ip": ["10.9.0.1/16", "fd00::1/64"]});
        let optional = json!({
            "mac": format!("00:00:00:00:10:{}", self.number(10, 99)),
            "gateway": "10.9.0.2",
            "position": [self.number(0, 99), 0.5],
            "routes": {"172.16.0.0/12": "10.9.0.3", "fd01::/32": "fd00::2"},
            "sysctl": {"net.ipv4.tcp_rmem": "4096 8192 65536", "net/ipv4/conf/a.b/arp_ignore": 1},
        });
        self.with_some_of(required, optional)
    }

    fn routing(&mut self) -> Value {
        if self.flag() {
            return json!({"script": self.command()});
        }
        let required = json!({"controller": self.command()});
        let optional = json!({"port": self.number(1, 65535)});
        self.with_some_of(required, optional)
    }

    fn disk(&mut self) -> Value {
        let required = json!({"read": self.disk_rate(), "write": self.disk_rate()});
        let optional = json!({
            "size": self.amount(2, 9, &["GB", "GiB"]),
            "contended": self.flag(),
            "startup": self.amount(0, 99, &["ms", "us"]),
            "slowdown": self.percent(0, 100),
        });
        self.with_some_of(required, optional)
    }

    fn own_job(&mut self, host: &str) -> Value {
        let required = json!({"run": self.command(), "hosts": [host, "h3"]});
        let optional = json!({"setup": self.command(), "check": self.command(), "timeout": "90s"});
        self.with_some_of(required, optional)
    }

    fn services(&mut self, host: &str) -> Value {
        let earlier = self.one_of(&NAMES);
        let sign = match self.number(0, 2) {
            0 => json!({"port": self.number(1, 65535)}),
            1 => json!({"log": self.command()}),
            _ => json!({"command": self.command()}),
        };
        let timeout = json!({"timeout": self.time()});
        let ready = self.with_some_of(sign, timeout);
        let required = json!({"run": self.command()});
        let optional = json!({"hosts": [host], "after": earlier, "ready": ready});
        let later = self.with_some_of(required, optional);
        json!({"a-later-one": later, earlier: {"run": self.command()}})
    }

    fn host(&mut self) -> Value {
        let optional = json!({
            "ip": format!("192.168.{}.7/{}", self.number(0, 255), self.number(8, 28)),
            "cpu": self.percent(1, 300),
            "memory": self.amount(8, 999, &["MB", "MiB"]),
            "congestion": "vegas",
            "start": [self.command(), self.command()],
        "private": ["/var/log", "/srv/a b: c"],
        });
        self.with_some_of(json!({}), optional)
    }

    /// One value for both directions, or one for each.
    fn directed(&mut self, value: fn(&mut Self) -> String) -> Value {
        if self.flag() {
            json!(value(self))
        } else {
            json!([value(self), value(self)])
        }
    }

    fn shape_of_event(&mut self) -> Value {
        let required =
            json!({"delay": self.directed(|it| it.amount(1000, 9000, &["us", "001ns"]))});
        let optional = json!({
            "rate": self.directed(Self::link_rate),
            "jitter": self.directed(|it| it.amount(0, 999, &["us", "ns"])),
            "loss": self.directed(|it| it.percent(0, 100)),
            "queue": self.directed(|it| it.amount(10, 999, &["kB", "KiB", " packets"])),
        });
        self.with_some_of(required, optional)
    }

    fn shape(&mut self) -> Value {
        let shape = self.shape_of_event();
        let optional = json!({"mtu": self.directed(|it| it.number(576, 9000).to_string())});
        self.with_some_of(shape, optional)
    }

    fn events(&mut self, host: &str, disk: &str) -> Value {
        let mut parallel_links = self.shape_of_event();
        parallel_links["at"] = json!(self.time());
        parallel_links["link"] = json!(["extra", "s1"]);
        let traffic = json!({"at": self.time(), "traffic": ["h2", host], "for": self.time()});
        let udp = json!({"rate": self.link_rate()});
        json!([
            parallel_links,
            {"at": self.time(), "link": ["h1..h2", "s1"], "state": self.one_of(&["up", "down"])},
            {"at": self.time(), "link": ["s1", "s2"], "rate": ["none", "1Mbit"], "queue": "none"},
            {"at": self.time(), "disk": disk, "read": self.disk_rate()},
            {"at": self.time(), "disk": "h1", "write": self.disk_rate()},
            self.with_some_of(traffic, udp),
            {"at": self.time(), "host": host, "command": self.command()},
            {"at": self.time(), "host": "h3..h4", "state": self.one_of(&["up", "down"])},
            {"at": self.time(), "switch": "extra", "state": self.one_of(&["up", "down"])},
            {"at": self.time(), "partition": [["h1", host], "h2"]},
            {"at": self.time(), "partition": "none"},
            {"at": self.time(), "service": "a-later-one", "host": host, "state": "paused"},
        ])
    }

    fn workload(&mut self, host: &str) -> Value {
        let kinds = [
            "sort", "job", "jobs", "coflows", "traffic", "streams", "command", "flows", "listed",
        ];
        let jobs = match self.one_of(&kinds) {
            "sort" => json!({"sort": self.sort(host)}),
            "job" => json!({"job": self.job(host)}),
            "jobs" => {
                json!({"jobs": [self.job(host), self.job(host), {"size": "1MB", "reducers": 0}]})
            }
            "coflows" => return json!({"coflows": self.coflows()}),
            "traffic" => return json!({"traffic": self.traffic(host)}),
            "streams" => return json!({"streams": self.streams(host)}),
            "flows" => return json!({"flows": self.flows(host)}),
            "listed" => {
                let late = json!({"from": host, "to": "h1", "at": self.time(), "size": "1MB"});
                let early = json!({"from": "h2", "to": host});
                return json!({"traffic": {"flows": [early, late], "for": "3s"}});
            }
            _ => return json!({"command": self.own_job(host)}),
        };
        let profile = self.one_of(&["lean", "hadoop1", "hadoop3", "spark"]);
        let optional =
            json!({"profile": profile, "engine": self.engine(), "flows": self.flows(host)});
        self.with_some_of(jobs, optional)
    }

    fn flows(&mut self, host: &str) -> Value {
        let sizes = match self.number(0, 2) {
            0 => json!("web-search"),
            1 => json!("1500B"),
            _ => json!([[0, 0], [700, 33.3], "2e4 100"]),
        };
        let required =
            json!({"sizes": sizes, "load": self.percent(10, 90), "count": self.number(1, 99)});
        let optional = json!({
            "size_scale": self.percent(50, 200),
            "size_unit": "1B",
            "warm_up": self.one_of(&["7", "15%", "1.5ms"]),
            "from": ["h2", host],
            "to": ["h1", host],
        });
        self.with_some_of(required, optional)
    }

    fn coflows(&mut self) -> Value {
        let arrival = self.number(0, 99_999);
        let megabytes = self.number(0, 99_999) as f64 / 7.0;
        let row = format!("2 {arrival} 3 0 8 19 2 4:{megabytes} 11:1");
        let required = json!({"trace": ["20 2", "1 500 1 3 1 5:2.5", row]});
        let optional = json!({
            "first": self.number(1, 3),
            "size_scale": self.percent(1, 300),
            "time_scale": self.percent(1, 300),
        });
        self.with_some_of(required, optional)
    }

    fn sort(&mut self, host: &str) -> Value {
        let required = json!({"size": self.amount(100, 9999, &["kB", "KiB"])});
        let optional = json!({
            "block": self.amount(100, 999, &["kB", "KiB"]),
            "reducers": self.number(1, 9),
            "replication": self.number(1, 3),
            "skew": self.number(0, 3000) as f64 / 999.0,
            "data": "sized",
            "input_hosts": [host, "h1..h2"],
        });
        self.with_some_of(required, optional)
    }

    fn job(&mut self, host: &str) -> Value {
        let sort = self.sort(host);
        let optional = json!({
            "at": self.time(),
            "map_output": self.percent(1, 300),
            "reduce_output": self.amount(1, 999, &["kB"]),
        });
        self.with_some_of(sort, optional)
    }

    fn engine(&mut self) -> Value {
        let mut optional = json!({"patience": self.amount(4, 99, &["s"])});
        optional["host_timeout"] = json!(self.amount(1, 99, &["s"]));
        for key in [
            "map_slots",
            "reduce_slots",
            "input_copies",
            "merge_factor",
            "parallel_copies",
            "fetch_batch",
        ] {
            optional[key] = json!(self.number(2, 5));
        }
        for key in ["slow_start", "spill_at", "record_index", "merge_at"] {
            optional[key] = json!(self.percent(10, 70));
        }
        for key in [
            "heartbeat",
            "task_start",
            "job_start",
            "reporter_sleep",
            "poll",
            "idle_sleep",
            "redial",
        ] {
            optional[key] = json!(self.time());
        }
        for key in [
            "out_of_band",
            "remote_reads",
            "delay_scheduling",
            "rack_aware",
            "reduce_from_memory",
            "stop_after_maps",
            "speculation",
        ] {
            optional[key] = json!(self.flag());
        }
        optional["scheduler"] = json!(self.one_of(&["fifo", "fair"]));
        optional["reducer_placement"] = json!(self.one_of(&["even", "network-aware"]));
        for key in ["sort_buffer", "shuffle_buffer"] {
            optional[key] = json!(self.amount(1, 99, &["MB", "MiB"]));
        }
        for key in [
            "map_rate",
            "sort_rate",
            "spill_rate",
            "merge_rate",
            "reduce_rate",
        ] {
            optional[key] = if self.flag() {
                json!(self.disk_rate())
            } else {
                json!("none")
            };
        }
        self.with_some_of(json!({}), optional)
    }

    fn traffic(&mut self, host: &str) -> Value {
        let pattern = self.one_of(&["stride", "staggered", "permutation", "all-to-all", "incast"]);
        let optional = match pattern {
            "stride" => json!({"step": self.number(1, 4)}),
            "staggered" => json!({"rack": self.percent(0, 50), "pod": self.percent(0, 50)}),
            "incast" => json!({"to": host}),
            _ => json!({}),
        };
        let required = if self.flag() {
            json!({"pattern": pattern, "size": self.amount(1, 999, &["B", "MB"])})
        } else {
            json!({"pattern": pattern, "for": self.time()})
        };
        self.with_some_of(required, optional)
    }

    fn streams(&mut self, host: &str) -> Value {
        let required = json!({
            "direction": self.one_of(&["read", "write"]),
            "size": self.amount(1, 99, &["MB"]),
        });
        let optional = json!({"count": self.number(1, 9), "hosts": [host, "h3..h4"]});
        self.with_some_of(required, optional)
    }
}
