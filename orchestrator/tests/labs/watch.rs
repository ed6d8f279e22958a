//! The page of `testbed watch`, in a real browser, and who may reach it.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::Child;
use std::time::Duration;

use serde_json::Value;
use testbed_controller::policy::ACKNOWLEDGEMENTS;

use crate::Need::*;
use crate::bench::*;

crate::tests! {
    the_page_shows_a_running_lab_and_changes_its_links:
        [Program("chromium"), Program("chromedriver")],
    the_page_replays_two_routings_side_by_side: [Program("chromium"), Program("chromedriver")],
    the_page_offers_other_labs_and_tells_parallel_links_apart:
        [Program("chromium"), Program("chromedriver"), Program("ovs-ofctl")],
    every_link_of_a_fat_tree_can_be_picked: [Program("chromium"), Program("chromedriver")],
    two_watchers_see_the_same_and_count_drops_as_status_does: [],
    a_replay_shows_the_sweep_point_and_changes_made_by_hand: [],
    the_live_list_has_each_decision_of_short_runs: [],
    a_transfer_through_routers_is_listed_once_with_its_whole_way: [Program("bird"), Program("ip")],
    a_request_needs_the_token_and_our_own_host_and_origin: [],
}

pub struct Watcher {
    process: Child,
    url: String,
}

impl Watcher {
    pub fn start(bench: &Bench, arguments: &str) -> Self {
        let mut process = bench.start(&format!("watch {arguments}"));
        let mut line = String::new();
        BufReader::new(process.stdout.as_mut().unwrap())
            .read_line(&mut line)
            .unwrap();
        Self {
            process,
            url: line.trim().strip_prefix("open ").unwrap().into(),
        }
    }

    fn address_and_token(&self) -> (&str, &str) {
        let without_scheme = self.url.trim_start_matches("http://");
        without_scheme.split_once('/').unwrap()
    }

    /// The JSON that the page gets from this path.
    pub fn fetch(&self, path: &str) -> Value {
        let (address, token) = self.address_and_token();
        let mut stream = TcpStream::connect(address).unwrap();
        write!(
            stream,
            "GET /{token}{path} HTTP/1.0\r\nHost: {address}\r\n\r\n"
        )
        .unwrap();
        let mut answer = String::new();
        stream.read_to_string(&mut answer).unwrap();
        let (_headers, body) = answer.split_once("\r\n\r\n").unwrap();
        serde_json::from_str(body).unwrap()
    }

    fn browse(&self, bench: &Bench, scenario: &str) {
        browse(bench, scenario, &self.url);
    }

    /// All frames of the running lab so far.
    fn frames(&self) -> Vec<Value> {
        let news = self.fetch("data/news?lab=0&seen=0");
        news["frames"].as_array().unwrap().clone()
    }
}

fn browse(bench: &Bench, scenario: &str, url: &str) {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/labs/browser.py");
    bench
        .shell(&format!(
            "TESTBED=$0 python3 -B '{script}' {scenario} {url}"
        ))
        .success();
}

impl Drop for Watcher {
    fn drop(&mut self) {
        if self.process.kill().is_ok() {
            let _ = self.process.wait();
        }
    }
}

fn the_page_shows_a_running_lab_and_changes_its_links() {
    let bench = Bench::new();
    let watcher = Watcher::start(&bench, "");
    bench.ok("up lab3-shuffle --routing predictive");
    eventually("the lab is watched", || !watcher.frames().is_empty());
    let stream = bench.start("iperf h1 h3 --time 60s");
    watcher.browse(&bench, "live");
    assert_eq!(
        [
            &bench.link("h1", "leaf1")["up"],
            &bench.link("h2", "leaf1")["up"]
        ],
        [false, true]
    );
    bench.ok("down");
    Outcome::of(stream);
}

fn the_page_replays_two_routings_side_by_side() {
    let bench = Bench::new();
    bench.measure("compare lab3-shuffle --routing default,predictive --repeat 1 --out results");
    Watcher::start(&bench, "results").browse(&bench, "replay");
    let report = bench.path("results/report.html");
    browse(&bench, "report", &format!("file://{}", report.display()));
}

fn the_page_offers_other_labs_and_tells_parallel_links_apart() {
    let bench = Bench::with("{name: first, topology: single}");
    bench.up(
        "{name: second, routing: none, hosts: [h1, h2], switches: [s1, s2], \
         defaults: {link: {rate: 10Mbit}}, links: [[h1, s1], [h2, s2], [s1, s2], [s1, s2]]}",
        "",
    );
    Watcher::start(&bench, "").browse(&bench, "two_labs");
}

fn every_link_of_a_fat_tree_can_be_picked() {
    let bench = Bench::with("topology: fattree,8");
    Watcher::start(&bench, "").browse(&bench, "fat_tree");
}

fn two_watchers_see_the_same_and_count_drops_as_status_does() {
    let bench = Bench::new();
    bench.ok("up lab3-shuffle --routing predictive --set defaults.link.queue=10kB");
    // These drops are from before anybody watched.
    bench.ok("iperf h1 h3 --time 1s");
    let watchers = [Watcher::start(&bench, ""), Watcher::start(&bench, "")];
    for watcher in &watchers {
        eventually("the lab is watched", || !watcher.frames().is_empty());
    }
    bench.ok("iperf h2 h4 --time 2s");

    let status = bench.json("status");
    let directions = status["links"].as_array().unwrap().iter();
    let drops: f64 = directions
        .map(|direction| number(&direction["drops"]))
        .sum();
    assert!(drops > 0.0);
    for watcher in &watchers {
        eventually("the drops are those of status", || {
            let last = watcher.frames().pop().unwrap();
            let wires = last["wires"].as_array().unwrap().iter();
            wires.map(|wire| number(&wire[4])).sum::<f64>() == drops
        });
        let frames = Value::from(watcher.frames()).to_string();
        assert!(frames.contains("first packet"), "{frames}");
    }
}

fn a_replay_shows_the_sweep_point_and_changes_made_by_hand() {
    let bench = Bench::new();
    bench.write(
        "lab.yaml",
        "{topology: 'single,3', sweep: {defaults.link.rate: [10Mbit], routing: [default]}, \
         workload: {command: {hosts: [h1], run: 'touch started; sleep 0.3; \
         until [ -e changed ]; do sleep 0.1; done; sleep 0.5'}}}",
    );
    let watcher = Watcher::start(&bench, "");
    let comparison = bench.start("compare lab.yaml --repeat 1 --out results");
    eventually("the run has begun", || bench.path("started").exists());
    eventually("the title has the point", || {
        watcher.fetch("data/news?lab=0&seen=0")["scene"]["title"]
            == "lab, rate=10Mbit, default, seed 1"
    });
    bench.ok("link h2 s1 set --rate 3Mbit");
    bench.ok("link h3 s1 down");
    bench.write("changed", "");
    Outcome::of(comparison);

    let replay = Watcher::start(&bench, "results/runs/point1-default-seed1").fetch("data/runs/0");
    assert!(replay["scene"]["title"].to_string().contains("rate=10Mbit"));
    let frames = replay["frames"].as_array().unwrap();
    assert_eq!(frames[0]["changed_links"], serde_json::json!({}));
    let changed = &frames.last().unwrap()["changed_links"];
    assert_eq!(changed["1"]["summary"], "3 Mbit/s");
    assert_eq!(changed["2"]["is_up"], false);
    assert!(
        frames
            .iter()
            .any(|frame| frame["disturbances"][0].is_string())
    );
}

fn the_live_list_has_each_decision_of_short_runs() {
    const SEEDS: usize = 5;
    let bench = Bench::new();
    let watcher = Watcher::start(&bench, "");
    let mut comparison = bench.start(&format!(
        "compare lab3-shuffle --set workload.sort.size=8MB --routing predictive \
         --repeat {SEEDS} --retries 0 --out results"
    ));
    let mut listed = HashMap::new();
    let mut is_over = false;
    while !is_over {
        is_over = comparison.try_wait().unwrap().is_some();
        std::thread::sleep(Duration::from_millis(100));
        let news = watcher.fetch("data/news?lab=0&seen=0");
        let frames = news["frames"].as_array().unwrap().iter();
        let count: usize = frames
            .map(|it| it["decisions"].as_array().unwrap().len())
            .sum();
        listed.insert(news["scene"]["title"].to_string(), count);
    }
    Outcome::of(comparison);
    for seed in 1..=SEEDS {
        let table = bench.path(&format!(
            "results/runs/point1-predictive-seed{seed}/decisions.csv"
        ));
        let table = std::fs::read_to_string(table).unwrap();
        let saved = table
            .lines()
            .skip(1)
            .filter(|row| !row.contains(ACKNOWLEDGEMENTS));
        let title = format!("\"lab3-shuffle, predictive, seed {seed}\"");
        assert_eq!(listed.get(&title), Some(&saved.count()), "{listed:?}");
    }
}

fn a_transfer_through_routers_is_listed_once_with_its_whole_way() {
    let bench = Bench::new();
    bench.ok("up ospf --set defaults.link.rate=20Mbit");
    let watcher = Watcher::start(&bench, "");
    let stream = bench.start("iperf h1 h2 --time 60s");
    eventually("the transfer is listed", || {
        let last = watcher.frames().pop().unwrap_or_default();
        let first = &last["transfers"][0];
        last["transfer_count"] == 1
            && (first["from"] == "h1" && first["to"] == "h2")
            && first["via"] == serde_json::json!(["r1", "r3"])
            && first["links"] == serde_json::json!([0, 3, 1])
    });
    bench.ok("down");
    Outcome::of(stream);
}

fn a_request_needs_the_token_and_our_own_host_and_origin() {
    let bench = Bench::new();
    let watcher = Watcher::start(&bench, "");
    let (address, token) = watcher.address_and_token();
    assert!(address.starts_with("127.0.0.1:"));
    let status = |path: &str, headers: &str| {
        let mut stream = TcpStream::connect(address).unwrap();
        let mut answer = String::new();
        write!(
            stream,
            "GET /{path} HTTP/1.1\r\nConnection: close\r\n{headers}\r\n\r\n"
        )
        .unwrap();
        stream.read_to_string(&mut answer).unwrap();
        // The code follows "HTTP/1.1 ".
        answer[9..12].to_owned()
    };
    let ours = format!("Host: {address}");
    let data = format!("{token}data/runs");
    assert_eq!(
        status(&data, &format!("{ours}\r\nOrigin: http://{address}")),
        "200"
    );
    assert_eq!(status(token, "Host: localhost:9000"), "200");
    for (path, headers) in [
        ("", &ours),
        (&data[1..], &ours),
        (&data, &"Host: localhost.example.org".into()),
        (&data, &format!("{ours}\r\nOrigin: http://example.org")),
        (&data, &format!("{ours}\r\nOrigin: null")),
    ] {
        assert_eq!(status(path, headers), "403", "{path} {headers}");
    }
}
