//! The page of `testbed watch`, in a real browser, and who may reach it.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::Child;

use crate::Need::*;
use crate::bench::*;

crate::tests! {
    the_page_shows_a_running_lab_and_changes_its_links:
        [Program("chromium"), Program("chromedriver")],
    the_page_replays_two_routings_side_by_side: [Program("chromium"), Program("chromedriver")],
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
    pub fn fetch(&self, path: &str) -> serde_json::Value {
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
        let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/labs/browser.py");
        bench
            .shell(&format!("python3 -B '{script}' {scenario} {}", self.url))
            .success();
    }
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
    // The controller's decisions show only from when the lab is watched.
    std::thread::sleep(std::time::Duration::from_secs(1));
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
