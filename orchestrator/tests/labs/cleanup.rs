//! Whatever happens to a lab, nothing of it stays, and nothing else is touched.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use testbed_units::Seed;

use crate::Need::*;
use crate::bench::*;

crate::tests! {
    sigkill_at_any_moment_leaves_nothing_and_spares_the_decoys:
        [Root, Program("ip"), Program("unshare")],
    ctrl_c_half_way_removes_everything_at_once: [Root],
    running_out_of_descriptors_memory_or_disk_rolls_back: [Root, Program("unshare")],
    down_needs_no_file_ends_a_frozen_lab_and_is_harmless_twice: [],
    down_waits_for_neither_a_slow_disk_nor_a_suspended_exec: [Root],
    doctor_changes_nothing: [Rootless, Root],
}

const LAB: &str = "{name: doomed, topology: dumbbell, routing: predictive, \
    workload: {sort: {size: 3MB, block: 250kB}}, \
    defaults: {link: {rate: 100Mbit}}, \
    hosts: {h1..h2: {disk: {write: 50MB/s}, cpu: 90%, start: 'setsid sleep 600 &'}}}";

#[derive(Debug, PartialEq)]
struct Process {
    pid: u32,
    command_line: String,
}

fn read_lossily(file: &Path) -> Option<String> {
    let bytes = fs::read(file).ok()?;
    Some(String::from_utf8_lossy(&bytes).into_owned())
}

/// The process of this folder in `/proc`, if it is still there and has `mark` in its environment.
fn marked_process(folder: &Path, mark: &str) -> Option<Process> {
    let pid = folder.file_name()?.to_str()?.parse().ok()?;
    let environment = read_lossily(&folder.join("environ"))?;
    let command_line = read_lossily(&folder.join("cmdline"))?;
    if !environment.contains(mark) {
        return None;
    }
    Some(Process { pid, command_line })
}

/// Processes that `bench` has started, however they have detached themselves.
fn processes(bench: &Bench) -> Vec<Process> {
    let mark = format!("TESTBED_STATE={}\0", bench.path("state").display());
    let entries = fs::read_dir("/proc").unwrap().flatten();
    entries
        .filter_map(|entry| marked_process(&entry.path(), &mark))
        .collect()
}

/// The ids of those [`processes`] whose command line has `word`.
fn pids_with(bench: &Bench, word: &str) -> Vec<u32> {
    processes(bench)
        .iter()
        .filter(|process| process.command_line.contains(word))
        .map(|process| process.pid)
        .collect()
}

/// The folders at any depth under `parent` whose names start with `prefix`.
fn find_folders(parent: &Path, prefix: &str) -> Vec<PathBuf> {
    let Ok(entries) = fs::read_dir(parent) else {
        return Vec::new();
    };
    let mut found = Vec::new();
    for entry in entries.flatten() {
        if !entry.file_type().unwrap().is_dir() {
            continue;
        }
        if entry.file_name().to_string_lossy().starts_with(prefix) {
            found.push(entry.path());
        }
        found.extend(find_folders(&entry.path(), prefix));
    }
    found
}

fn cgroups(prefix: &str) -> Vec<PathBuf> {
    find_folders(Path::new("/sys/fs/cgroup"), prefix)
}

/// What the kernel must let go of by itself: attached loop devices, mounts and network devices.
fn kernel_state() -> Vec<String> {
    let mut state = Vec::new();
    for entry in fs::read_dir("/sys/block").unwrap() {
        let device = entry.unwrap().path();
        if device.join("loop/backing_file").exists() {
            state.push(device.display().to_string());
        }
    }
    for entry in fs::read_dir("/sys/class/net").unwrap() {
        state.push(entry.unwrap().path().display().to_string());
    }
    let mounts = fs::read_to_string("/proc/self/mountinfo").unwrap();
    state.extend(mounts.lines().map(String::from));
    state
}

/// A dying process loses its environment, and so leaves [`processes`], before it closes its files.
fn holds_a_log(bench: &Bench) -> bool {
    let labs = fs::read_dir(bench.path("state")).unwrap().flatten();
    labs.filter_map(|lab| fs::File::open(lab.path().join("log")).ok())
        .any(|log| log.try_lock_shared().is_err())
}

fn assert_nothing_is_left(bench: &Bench, before: &[String]) {
    assert_eq!(processes(bench), []);
    eventually("the loop devices are free", || kernel_state() == before);
    assert_eq!(cgroups("testbed-doomed"), [] as [PathBuf; 0]);
    let folders = find_folders(&bench.path("state"), "doomed");
    assert_eq!(folders, [] as [PathBuf; 0]);
}

const UP: &str = "up lab.yaml";
const DOWN: &str = "down doomed";
const RUN: &str = "run lab.yaml";

/// Sets out decoys, and returns the process among them. It is named like a supervisor and holds
/// devices named like a lab's. The others are files among ours.
fn start_decoys(bench: &Bench) -> Child {
    let script = "ip link add s1-eth1 type veth peer name h1-eth0 && \
                  exec bash -c 'exec -a testbed sleep 3000'";
    let decoy = Command::new("unshare")
        .args(["--net", "sh", "-c", script])
        .spawn()
        .unwrap();
    bench.ok("ls");
    fs::create_dir(bench.path("state/notes")).unwrap();
    bench.write("state/notes/log", "keep");
    symlink(bench.path("state/notes"), bench.path("state/link.tbstate")).unwrap();
    decoy
}

fn duration_of(bench: &Bench, command: &str) -> Duration {
    let start = Instant::now();
    bench.measure(command);
    start.elapsed()
}

#[derive(Clone, Copy, PartialEq)]
enum Victim {
    Supervisor,
    Command,
}

/// Starts `command`, kills the victim after `delay`, and returns whether that cut the command
/// short. A lab that has stayed whole is taken down.
fn kill_during(bench: &Bench, command: &str, victim: Victim, delay: Duration) -> bool {
    if command == DOWN {
        bench.ok(UP);
    }
    let child = bench.start(command);
    std::thread::sleep(delay);
    let supervisors = pids_with(bench, "supervisor");
    let pids = match victim {
        Victim::Supervisor => supervisors,
        Victim::Command => vec![child.id()],
    };
    for &pid in &pids {
        let _ = kill(Pid::from_raw(pid as i32), Signal::SIGKILL);
    }
    let outcome = Outcome::of(child);
    assert!(!outcome.stderr.contains("panicked"), "{outcome:?}");
    // An `up` that got to its end, or a `down` that never began, leaves a whole lab.
    // So does a kill that came too early, and met only the process which forks the supervisor.
    let survivors = pids_with(bench, "supervisor");
    let spared_the_supervisor = survivors.iter().any(|pid| !pids.contains(pid));
    if command != RUN && spared_the_supervisor && bench.run("pingall").code == 0 {
        bench.ok(DOWN);
    }
    outcome.code != 0
}

/// Set `TESTBED_KILL_POINTS` to try more moments.
fn sigkill_at_any_moment_leaves_nothing_and_spares_the_decoys() {
    let points: usize = match std::env::var("TESTBED_KILL_POINTS") {
        Ok(count) => count.parse().unwrap(),
        Err(_) => scaled(48, 6),
    };
    let bench = Bench::new();
    let neighbour = Bench::with("{name: doomed2, topology: single}");
    bench.write("lab.yaml", LAB);
    let mut decoy = start_decoys(&bench);

    let before = kernel_state();
    let commands = [UP, DOWN, RUN];
    // The first round only warms the caches.
    for command in commands {
        bench.measure(command);
    }
    let durations = commands.map(|command| duration_of(&bench, command));
    let mut rng = Seed(1).rng();
    let mut cut_short = 0;
    for point in 0..points {
        let which = point % commands.len();
        let victim = if point % 2 == 0 {
            Victim::Supervisor
        } else {
            Victim::Command
        };
        let progress = (point as f64 + rng.fraction()) / points as f64;
        let delay = durations[which].mul_f64(progress);
        if kill_during(&bench, commands[which], victim, delay) {
            cut_short += 1;
        }
        eventually("the lab's processes end", || processes(&bench).is_empty());
        eventually("the kernel lets go", || {
            kernel_state() == before && !holds_a_log(&bench)
        });
        bench.ok("ls");
        assert_nothing_is_left(&bench, &before);
    }
    assert!(
        cut_short >= points / 4,
        "only {cut_short} of {points} commands were cut short"
    );
    bench.ok("up lab.yaml");
    bench.assert_all_pings_return(4);

    neighbour.assert_all_pings_return(2);
    let decoy_log = fs::read_to_string(bench.path("state/link.tbstate/log")).unwrap();
    assert_eq!(decoy_log, "keep");
    let decoy_devices = fs::read_to_string(format!("/proc/{}/net/dev", decoy.id())).unwrap();
    assert!(decoy_devices.contains("s1-eth1"));
    assert!(decoy.try_wait().unwrap().is_none());
    decoy.kill().unwrap();
    decoy.wait().unwrap();
}

fn ctrl_c_half_way_removes_everything_at_once() {
    let bench = Bench::new();
    let before = kernel_state();
    bench.write("lab.yaml", LAB);
    for (command, sign) in [
        ("up lab.yaml --set topology=fattree,10", "supervisor"),
        ("compare lab.yaml --set defaults.link.rate=1Mbit", "agent"),
    ] {
        let child = bench.start(command);
        eventually("it is under way", || !pids_with(&bench, sign).is_empty());
        signal(child.id(), Signal::SIGINT);
        Outcome::of(child).fails_with(130, "interrupted");
        assert_nothing_is_left(&bench, &before);
    }
}

fn running_out_of_descriptors_memory_or_disk_rolls_back() {
    let bench = Bench::new();
    let before = kernel_state();
    bench.write("lab.yaml", LAB);
    let refused = |script: String, cause: &str| {
        let outcome = bench.shell(&script);
        outcome.fails_with(1, cause);
        assert_eq!(outcome.stderr.lines().count(), 1, "{outcome:?}");
        assert_nothing_is_left(&bench, &before);
    };
    for descriptors in (8..40).step_by(scaled(1, 8)) {
        refused(
            format!("ulimit -n {descriptors}; exec $0 up lab.yaml"),
            "ulimit",
        );
    }
    refused("ulimit -v 60000; exec $0 up lab.yaml".into(), "memory");
    let on_full_disk = "mount -t tmpfs -o size=4k none state && chmod 700 state && \
                        echo > state/filler && $0 up lab.yaml; \
                        code=$?; test $(ls state) = filler && exit $code";
    refused(
        format!("unshare --mount sh -c '{on_full_disk}' $0"),
        "a file system is full",
    );
    bench.ok("up lab.yaml");
}

fn down_needs_no_file_ends_a_frozen_lab_and_is_harmless_twice() {
    let bench = Bench::with("topology: single");
    bench.on("h1", "setsid sleep 600 </dev/null >/dev/null 2>&1 &");
    fs::remove_file(bench.path("lab.yaml")).unwrap();
    let supervisor = bench.supervisor();
    signal(supervisor, Signal::SIGSTOP);
    eventually("it has stopped", || {
        fs::read_to_string(format!("/proc/{supervisor}/stat"))
            .unwrap()
            .contains(") T ")
    });
    bench
        .run("status")
        .fails_with(1, &format!("kill -CONT {supervisor}"));
    assert!(bench.run("ls").stderr.contains("the lab lab is suspended"));
    assert_eq!(bench.json("down lab")["down"][0], "lab");
    assert_eq!(processes(&bench), []);
    assert_eq!(bench.json("down lab")["down"].as_array().unwrap().len(), 0);
}

fn down_waits_for_neither_a_slow_disk_nor_a_suspended_exec() {
    let bench = Bench::new();
    let before = kernel_state();
    bench.up(
        "{name: doomed, topology: single, hosts: {h1: {disk: {write: 100kB/s}}}}",
        "",
    );
    // Ten minutes of writing, in one call that no signal interrupts. Once `down` has lifted the
    // limit it may finish before it is killed, so the shell stays on.
    let write = "dd if=/dev/zero of=$TESTBED_DISK/f bs=64M count=1 oflag=direct; sleep 600";
    let writer = bench.start_on("h1", write);
    let is_blocked = |process: &Process| {
        let stat = fs::read_to_string(format!("/proc/{}/stat", process.pid));
        stat.is_ok_and(|stat| stat.contains("(dd) D"))
    };
    eventually("dd is throttled", || {
        processes(&bench).iter().any(is_blocked)
    });
    signal(writer.id(), Signal::SIGSTOP);
    let down = bench.run("down");
    assert!(down.code == 0 && down.stderr.is_empty(), "{down:#?}");
    eventually("the loop device is free", || kernel_state() == before);
    signal(writer.id(), Signal::SIGCONT);
    assert_eq!(Outcome::of(writer).code, 128 + 9);
    assert_nothing_is_left(&bench, &before);
}

fn doctor_changes_nothing() {
    let bench = Bench::new();
    let before = kernel_state();
    assert!(bench.ok("doctor").contains("Labs can run here"));
    assert_nothing_is_left(&bench, &before);
    assert!(cgroups("testbed-doctor").is_empty() && !bench.path("state").exists());
    let unprivileged = Bench::rootless().json("doctor")["checks"].take();
    let cache = unprivileged
        .as_array()
        .unwrap()
        .iter()
        .find(|check| check["name"] == "eBPF")
        .unwrap();
    assert!(
        cache["works"] == false && cache["remedy"].as_str().unwrap().contains("sudo"),
        "{cache}"
    );
}
