//! A private registry of labs for one test, and ways to run commands and tools against it.

use std::collections::HashMap;
use std::fs;
use std::os::unix::fs::{PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::{Pid, geteuid};
use serde_json::Value;
use tempfile::TempDir;

pub const BINARY: &str = env!("CARGO_BIN_EXE_testbed");
pub const NOBODY: u32 = 65534;

pub fn is_slow() -> bool {
    std::env::var_os("TESTBED_TEST_SLOW").is_some()
}

/// `usual`, unless the CPU is emulated.
pub fn scaled<T>(usual: T, slow: T) -> T {
    if is_slow() { slow } else { usual }
}

/// Of a link's rate, what TCP with timestamps delivers.
pub const GOODPUT: f64 = 1448.0 / 1514.0;

/// A measurement may be this many times its limit, since a first burst is let through.
const CEILING: f64 = 1.05;
/// How often a rate is measured before a miss of the floor counts.
const ATTEMPTS: usize = 3;

/// The share of its limit that a measurement must reach. A link at two thirds of its rate does not.
pub fn floor() -> f64 {
    scaled(0.85, 0.6)
}

/// For a measurement that cannot be repeated. Prefer [`assert_shaped_with_retries`].
#[track_caller]
pub fn assert_shaped(measured: f64, limit: f64) {
    assert!(
        (limit * floor()..=limit * CEILING).contains(&measured),
        "{measured} against a limit of {limit}"
    );
}

/// A busy machine may miss the floor, so that is measured again. It never excuses the ceiling.
#[track_caller]
pub fn assert_shaped_with_retries(limit: f64, mut measure: impl FnMut() -> f64) {
    let mut too_low = Vec::new();
    for _ in 0..ATTEMPTS {
        let measured = measure();
        if measured >= limit * floor() {
            assert_shaped(measured, limit);
            return;
        }
        too_low.push(measured);
    }
    panic!("{too_low:?} against a limit of {limit}");
}

#[track_caller]
pub fn eventually(what: &str, mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(
            start.elapsed() < Duration::from_secs(scaled(20, 120)),
            "never happened: {what}"
        );
        std::thread::sleep(Duration::from_millis(10));
    }
}

pub fn signal(pid: u32, signal: Signal) {
    kill(Pid::from_raw(pid as i32), signal).unwrap();
}

#[derive(Debug)]
pub struct Outcome {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    pub fn of(child: Child) -> Self {
        let output = child.wait_with_output().unwrap();
        Self {
            code: output.status.code().unwrap_or(-1),
            stdout: String::from_utf8_lossy(&output.stdout).into(),
            stderr: String::from_utf8_lossy(&output.stderr).into(),
        }
    }

    #[track_caller]
    pub fn success(self) -> String {
        assert_eq!(self.code, 0, "{self:#?}");
        self.stdout
    }

    #[track_caller]
    pub fn fails_with(&self, code: i32, text: &str) {
        assert!(self.code == code && self.stderr.contains(text), "{self:#?}");
    }
}

/// A temporary folder with its own registry of labs. It takes them down when it is dropped.
pub struct Bench {
    folder: TempDir,
    pub binary: PathBuf,
    user: Option<u32>,
}

impl Bench {
    pub fn new() -> Self {
        Self {
            folder: tempfile::tempdir().unwrap(),
            binary: BINARY.into(),
            user: None,
        }
    }

    /// Runs everything as an ordinary user.
    pub fn rootless() -> Self {
        let mut bench = Self::new();
        if geteuid().is_root() {
            bench.binary = bench.path("testbed");
            bench.user = Some(NOBODY);
            fs::copy(BINARY, &bench.binary).unwrap();
            chown(bench.folder.path(), Some(NOBODY), Some(NOBODY)).unwrap();
            fs::set_permissions(bench.folder.path(), fs::Permissions::from_mode(0o755)).unwrap();
        }
        bench
    }

    /// A bench with this lab up, under the name `lab`.
    pub fn with(lab: &str) -> Self {
        let bench = Self::new();
        bench.up(lab, "");
        bench
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, text: &str) {
        fs::write(self.path(name), text).unwrap();
    }

    pub fn up(&self, lab: &str, flags: &str) -> Value {
        self.write("lab.yaml", lab);
        self.json(&format!("up lab.yaml {flags}"))
    }

    pub fn program(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = Command::new(program);
        command
            .env("TESTBED_STATE", self.path("state"))
            .env("HOME", self.path(""))
            .current_dir(self.path(""));
        command
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        if let Some(user) = self.user {
            command.uid(user).gid(user);
        }
        command
    }

    /// The `testbed` binary with `words` as its arguments, split at spaces.
    pub fn command(&self, words: &str) -> Command {
        let mut command = self.program(&self.binary);
        command.args(words.split_whitespace());
        command
    }

    pub fn start(&self, words: &str) -> Child {
        self.command(words).spawn().unwrap()
    }

    pub fn run(&self, words: &str) -> Outcome {
        Outcome::of(self.start(words))
    }

    #[track_caller]
    pub fn ok(&self, words: &str) -> String {
        self.run(words).success()
    }

    #[track_caller]
    pub fn json(&self, words: &str) -> Value {
        serde_json::from_str(&self.ok(&format!("--json {words}"))).unwrap()
    }

    /// Like [`Self::json`], but for `run` and the like, which a busy machine may leave untrusted.
    #[track_caller]
    pub fn measure(&self, words: &str) -> Value {
        let outcome = self.run(&format!("--json {words}"));
        assert!([0, 3].contains(&outcome.code), "{outcome:#?}");
        serde_json::from_str(&outcome.stdout).unwrap()
    }

    /// Runs a lab that must be trusted. A busy machine gets a few tries, but nothing else excuses
    /// it.
    #[track_caller]
    pub fn run_trusted(&self, lab: &str, flags: &str) -> Value {
        self.write("lab.yaml", lab);
        let mut run = Value::Null;
        for _ in 0..ATTEMPTS {
            run = self.measure(&format!("run lab.yaml {flags}"));
            let fidelity = &run["fidelity"];
            // An emulated CPU falls behind at any speed.
            let is_excused = is_slow() && fidelity["suggested_speed"].is_number();
            if fidelity["verdict"] == "trusted" || is_excused {
                return run;
            }
        }
        panic!("it was never trusted: {lab}\n{run:#}");
    }

    /// Runs a lab, and returns the result and a reader of the rows that it saved.
    #[track_caller]
    pub fn run_and_save(
        &self,
        lab: &str,
        flags: &str,
    ) -> (Value, impl Fn(&str) -> Vec<Value> + use<>) {
        self.write("lab.yaml", lab);
        // Only the name is taken, since the folder must belong to the user who runs the lab.
        let out = tempfile::tempdir_in(self.path(""))
            .unwrap()
            .path()
            .to_owned();
        let result = self.measure(&format!("run lab.yaml --out {} {flags}", out.display()));
        let mut runs = fs::read_dir(out.join("runs")).unwrap();
        let folder = runs.next().unwrap().unwrap().path();
        let mut tables = HashMap::new();
        for table in [
            "jobs",
            "tasks",
            "transfers",
            "links",
            "decisions",
            "connections",
        ] {
            let bytes = fs::read(folder.join(format!("{table}.json"))).unwrap();
            let rows: Vec<Value> = serde_json::from_slice(&bytes).unwrap();
            tables.insert(table, rows);
        }
        // Not every run has these.
        for table in ["queues", "flows", "shares"] {
            let bytes = fs::read(folder.join(format!("{table}.json"))).unwrap_or("[]".into());
            tables.insert(table, serde_json::from_slice(&bytes).unwrap());
        }
        (result, move |table: &str| tables[table].clone())
    }

    /// Starts a shell script on a host.
    pub fn start_on(&self, host: &str, script: &str) -> Child {
        self.command(&format!("exec {host} -- sh -c"))
            .arg(script)
            .spawn()
            .unwrap()
    }

    #[track_caller]
    pub fn on(&self, host: &str, script: &str) -> String {
        Outcome::of(self.start_on(host, script)).success()
    }

    /// Runs a shell script outside the lab, with the binary as `$0`.
    pub fn shell(&self, script: &str) -> Outcome {
        let mut command = self.program("sh");
        command.args(["-c", script]).arg(&self.binary);
        Outcome::of(command.spawn().unwrap())
    }

    #[track_caller]
    pub fn assert_all_pings_return(&self, hosts: u64) {
        let pings = self.json("pingall");
        let pairs = hosts * (hosts - 1);
        assert_eq!([&pings["sent"], &pings["received"]], [pairs, pairs]);
    }

    /// The round trips that the real `ping` saw, in milliseconds and in order of size.
    pub fn ping(&self, from: &str, arguments: &str) -> Vec<f64> {
        let text = Outcome::of(self.start_on(from, &format!("ping -n {arguments}"))).stdout;
        // Lost pings are a result, but a `ping` that never ran is not.
        assert!(
            text.contains("packets transmitted"),
            "ping {arguments}: {text}"
        );
        let mut times: Vec<f64> = text.lines().filter_map(round_trip_in).collect();
        times.sort_by(f64::total_cmp);
        times
    }

    /// Starts the real `iperf3`, whose report [`iperf3_report`] reads.
    pub fn start_iperf3(&self, from: &str, to: &str, arguments: &str) -> Child {
        self.on(to, "iperf3 --server --one-off --daemon");
        self.wait_for_iperf3(to);
        self.start_on(
            from,
            &format!("exec iperf3 --json --client {to} {arguments}"),
        )
    }

    pub fn wait_for_iperf3(&self, host: &str) {
        // The kernel lists ports in hexadecimal, and iperf3's 5201 is 0x1451.
        eventually("iperf3 listens", || {
            self.on(host, "cat /proc/net/tcp /proc/net/tcp6")
                .contains("0000:1451 ")
        });
    }

    /// Gives the host numbered `near` the address 192.168.5.`near`, in a VXLAN tunnel to `far`.
    pub fn dig_tunnel(&self, near: u8, far: u8) {
        let script = format!(
            "ip link add vx type vxlan id 5 remote 10.0.0.{far} dstport 4789 dev h{near}-eth0 \
             && ip address add 192.168.5.{near}/24 dev vx && ip link set vx up"
        );
        self.on(&format!("h{near}"), &script);
    }

    /// One of a host's counters, by the name that `nstat` has for it.
    pub fn counter(&self, host: &str, name: &str) -> f64 {
        let text = self.on(host, &format!("nstat --json -asz {name}"));
        number(&serde_json::from_str::<Value>(&text).unwrap()["kernel"][name])
    }

    /// Bits a second that the real `iperf3` received.
    pub fn iperf3(&self, from: &str, to: &str) -> f64 {
        goodput(&iperf3_report(self.start_iperf3(from, to, "--time 2")))
    }

    /// The entry of `status` for one direction of a link.
    pub fn link(&self, from: &str, to: &str) -> Value {
        let links = self.json("status")["links"].take();
        links
            .as_array()
            .unwrap()
            .iter()
            .find(|link| link["from"] == from && link["to"] == to)
            .unwrap()
            .clone()
    }

    pub fn supervisor(&self) -> u32 {
        self.json("status")["pid"].as_u64().unwrap() as u32
    }
}

impl Drop for Bench {
    fn drop(&mut self) {
        self.run("down --all");
    }
}

/// The milliseconds in a line of `ping` such as `64 bytes from h2: … time=0.05 ms`.
fn round_trip_in(line: &str) -> Option<f64> {
    let (_, after) = line.split_once("time=")?;
    after.split(' ').next()?.parse().ok()
}

/// Waits for the client, and returns the totals at the end of its report.
pub fn iperf3_report(client: Child) -> Value {
    let printed = Outcome::of(client).success();
    let mut report: Value = serde_json::from_str(&printed).unwrap();
    report["end"].take()
}

pub fn goodput(report: &Value) -> f64 {
    number(&report["sum_received"]["bits_per_second"])
}

#[track_caller]
pub fn number(value: &Value) -> f64 {
    value
        .as_f64()
        .unwrap_or_else(|| panic!("{value} is not a number"))
}
