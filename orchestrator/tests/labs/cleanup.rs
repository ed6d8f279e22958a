//! Whatever happens to a lab, nothing of it stays, and nothing else is touched.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;

use nix::sys::signal::Signal;
use testbed_units::Seed;

use crate::Need::*;
use crate::bench::*;

crate::tests! {
    sigkill_at_any_moment_leaves_nothing_and_spares_the_decoys: [Root, Program("ip"), Program("unshare")],
    ctrl_c_half_way_removes_everything_at_once: [Root],
    running_out_of_descriptors_memory_or_disk_rolls_back: [Root, Program("unshare")],
    down_needs_no_file_ends_a_frozen_lab_and_is_harmless_twice: [],
    down_waits_for_neither_a_slow_disk_nor_a_suspended_exec: [Root],
    doctor_changes_nothing: [Rootless, Root],
}

const LAB: &str = "{name: doomed, topology: dumbbell, routing: predictive, workload: {sort: {size: 3MB, block: 250kB}}, \
    defaults: {link: {rate: 100Mbit}}, hosts: {h1..h2: {disk: {write: 50MB/s}, cpu: 90%, start: 'setsid sleep 600 &'}}}";

/// Processes that `bench` has started, however they have detached themselves, with their command lines.
fn processes(bench: &Bench) -> Vec<(u32, String)> {
    let mark = format!("TESTBED_STATE={}\0", bench.path("state").display());
    let describe = |entry: std::io::Result<fs::DirEntry>| {
        let folder = entry.ok()?.path();
        let read =
            |file| Some(String::from_utf8_lossy(&fs::read(folder.join(file)).ok()?).into_owned());
        let pid = folder.file_name()?.to_str()?.parse().ok()?;
        read("environ")?
            .contains(&mark)
            .then_some((pid, read("cmdline")?))
    };
    fs::read_dir("/proc")
        .unwrap()
        .filter_map(describe)
        .collect()
}

fn find(folder: &Path, prefix: &str, found: &mut Vec<PathBuf>) {
    for entry in fs::read_dir(folder)
        .into_iter()
        .flatten()
        .flatten()
        .filter(|entry| entry.file_type().unwrap().is_dir())
    {
        if entry.file_name().to_string_lossy().starts_with(prefix) {
            found.push(entry.path());
        }
        find(&entry.path(), prefix, found);
    }
}

fn cgroups(prefix: &str) -> Vec<PathBuf> {
    let mut found = Vec::new();
    find("/sys/fs/cgroup".as_ref(), prefix, &mut found);
    found
}

/// What the kernel must let go of by itself: attached loop devices, mounts and network devices.
fn kernel_state() -> Vec<String> {
    let names = |folder| {
        fs::read_dir(folder)
            .unwrap()
            .map(|entry| entry.unwrap().path())
    };
    let loops = names("/sys/block").filter(|device| device.join("loop/backing_file").exists());
    let devices = loops
        .chain(names("/sys/class/net"))
        .map(|path| path.display().to_string());
    devices
        .chain(
            fs::read_to_string("/proc/self/mountinfo")
                .unwrap()
                .lines()
                .map(Into::into),
        )
        .collect()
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
    let mut folders = Vec::new();
    find(&bench.path("state"), "doomed", &mut folders);
    assert_eq!(folders, [] as [PathBuf; 0]);
}

/// Set `TESTBED_KILL_POINTS` for more.
fn sigkill_at_any_moment_leaves_nothing_and_spares_the_decoys() {
    let points =
        std::env::var("TESTBED_KILL_POINTS").map_or(scaled(48, 6), |count| count.parse().unwrap());
    let (bench, neighbour) = (
        Bench::new(),
        Bench::with("{name: doomed2, topology: single}"),
    );
    bench.write("lab.yaml", LAB);
    // Decoys: a process named like a supervisor, holding devices named like a lab's; files among ours.
    let script = "ip link add s1-eth1 type veth peer name h1-eth0 && exec bash -c 'exec -a testbed sleep 3000'";
    let mut decoy = Command::new("unshare")
        .args(["--net", "sh", "-c", script])
        .spawn()
        .unwrap();
    bench.ok("ls");
    fs::create_dir(bench.path("state/notes")).unwrap();
    bench.write("state/notes/log", "keep");
    symlink(bench.path("state/notes"), bench.path("state/link.tbstate")).unwrap();

    let before = kernel_state();
    let commands = ["up lab.yaml", "down doomed", "run lab.yaml"];
    let time = |command| {
        let start = Instant::now();
        bench.measure(command);
        start.elapsed()
    };
    // The first round only warms the caches.
    let [_, durations] = [(); 2].map(|()| commands.map(time));
    let (mut rng, mut cut_short) = (Seed(1).rng(), 0);
    for point in 0..points {
        let (which, kills_supervisor) = (point % 3, point % 2 == 0);
        if which == 1 {
            bench.ok("up lab.yaml");
        }
        let command = bench.start(commands[which]);
        std::thread::sleep(
            durations[which].mul_f64((point as f64 + rng.fraction()) / points as f64),
        );
        let supervisors = processes(&bench)
            .into_iter()
            .filter(|(_, line)| line.contains("supervisor"))
            .map(|(pid, _)| pid);
        let victims: Vec<_> = if kills_supervisor {
            supervisors.collect()
        } else {
            vec![command.id()]
        };
        for &victim in &victims {
            let _ =
                nix::sys::signal::kill(nix::unistd::Pid::from_raw(victim as i32), Signal::SIGKILL);
        }
        let outcome = Outcome::of(command);
        cut_short += usize::from(outcome.code != 0);
        assert!(!outcome.stderr.contains("panicked"), "{outcome:?}");
        // An `up` that got to its end, or a `down` that never began, leaves a whole lab.
        if which < 2 && (!kills_supervisor || victims.is_empty()) && bench.run("pingall").code == 0
        {
            bench.ok("down doomed");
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
    assert_eq!(
        fs::read_to_string(bench.path("state/link.tbstate/log")).unwrap(),
        "keep"
    );
    assert!(
        fs::read_to_string(format!("/proc/{}/net/dev", decoy.id()))
            .unwrap()
            .contains("s1-eth1")
    );
    assert!(decoy.try_wait().unwrap().is_none());
    decoy.kill().and_then(|()| decoy.wait()).unwrap();
}

fn ctrl_c_half_way_removes_everything_at_once() {
    let (bench, before) = (Bench::new(), kernel_state());
    bench.write("lab.yaml", LAB);
    for (command, sign) in [
        ("up lab.yaml --set topology=fattree,10", "supervisor"),
        ("compare lab.yaml --set defaults.link.rate=1Mbit", "agent"),
    ] {
        let child = bench.start(command);
        eventually("it is under way", || {
            processes(&bench)
                .iter()
                .any(|(_, line)| line.contains(sign))
        });
        signal(child.id(), Signal::SIGINT);
        Outcome::of(child).fails_with(130, "interrupted");
        assert_nothing_is_left(&bench, &before);
    }
}

fn running_out_of_descriptors_memory_or_disk_rolls_back() {
    let (bench, before) = (Bench::new(), kernel_state());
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
    let on_full_disk = "mount -t tmpfs -o size=4k none state && chmod 700 state && echo > state/filler && $0 up lab.yaml; \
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
    let (bench, before) = (Bench::new(), kernel_state());
    bench.up(
        "{name: doomed, topology: single, hosts: {h1: {disk: {write: 100kB/s}}}}",
        "",
    );
    // Ten minutes of writing, in one call that no signal interrupts. Once `down` has lifted the
    // limit it may finish before it is killed, so the shell stays on.
    let write = "dd if=/dev/zero of=$TESTBED_DISK/f bs=64M count=1 oflag=direct; sleep 600";
    let writer = bench.start_on("h1", write);
    let is_blocked = |(pid, _): &(u32, String)| {
        fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| stat.contains("(dd) D"))
    };
    eventually("dd is throttled", || {
        processes(&bench).iter().any(is_blocked)
    });
    signal(writer.id(), Signal::SIGSTOP);
    assert_eq!(bench.run("down").stderr, "");
    eventually("the loop device is free", || kernel_state() == before);
    signal(writer.id(), Signal::SIGCONT);
    assert_eq!(Outcome::of(writer).code, 128 + 9);
    assert_nothing_is_left(&bench, &before);
}

fn doctor_changes_nothing() {
    let (bench, before) = (Bench::new(), kernel_state());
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
