//! What a program sees inside a host, and who may start one.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::PermissionsExt;
use std::process::Stdio;

use nix::sys::signal::Signal;

use crate::Need::*;
use crate::bench::*;

crate::tests! {
    a_host_has_its_own_name_device_and_neighbours: [Rootless],
    exec_passes_on_input_signals_and_exit_codes: [],
    only_the_owner_may_use_the_control_socket: [Rootless, Root],
    cpu_and_memory_limits_bind_what_exec_starts: [Root],
    an_ordinary_user_is_refused_limits_that_need_root: [Rootless],
    mistaken_commands_say_what_to_type: [],
}

fn a_host_has_its_own_name_device_and_neighbours() {
    for bench in [Bench::new(), Bench::rootless()] {
        bench.up("topology: single,3", "");
        let seen = bench.on(
            "h2",
            "hostname; ls /sys/class/net; getent hosts h3; test -w $TESTBED_DISK && pwd",
        );
        let folder = bench.path("").canonicalize().unwrap();
        assert_eq!(
            seen.split_whitespace().collect::<Vec<_>>(),
            [
                "h2",
                "h2-eth0",
                "lo",
                "10.0.0.3",
                "h3",
                folder.to_str().unwrap()
            ]
        );
    }
}

fn exec_passes_on_input_signals_and_exit_codes() {
    let bench = Bench::with("topology: single");
    let mut cat = bench
        .command("exec h1 -- cat")
        .stdin(Stdio::piped())
        .spawn()
        .unwrap();
    cat.stdin.take().unwrap().write_all(b"through").unwrap();
    assert_eq!(Outcome::of(cat).success(), "through");
    Outcome::of(bench.start_on("h1", "echo oops >&2; exit 42")).fails_with(42, "oops");
    assert_eq!(
        Outcome::of(bench.start_on("h1", "kill -34 $$")).code,
        128 + 34
    );
    bench
        .run("exec h1 -- no-such-program")
        .fails_with(127, "no-such-program");

    let waiting = |script: &str| {
        let mut child = bench.start_on(
            "h1",
            &format!("{script}; echo; while :; do sleep 0.05; done"),
        );
        BufReader::new(child.stdout.take().unwrap())
            .read_line(&mut String::new())
            .unwrap();
        child
    };
    let trapping = waiting("trap 'exit 7' TERM");
    signal(trapping.id(), Signal::SIGTERM);
    assert_eq!(Outcome::of(trapping).code, 7);
    let outlived = waiting("true");
    bench.ok("down");
    assert_eq!(Outcome::of(outlived).code, 128 + 9);
}

fn only_the_owner_may_use_the_control_socket() {
    // Root gets past every file mode, so only the supervisor's own check can stop it.
    let bench = Bench::rootless();
    bench.up("topology: single", "");
    let state = bench.path("state");
    assert_eq!(
        state.metadata().unwrap().permissions().mode() & 0o777,
        0o700
    );
    let mut socket =
        std::os::unix::net::UnixStream::connect(state.join("lab.tbstate/control")).unwrap();
    let _ = socket.write_all(b"{\"Describe\": null}\n");
    assert!(!matches!(
        BufReader::new(socket).lines().next(),
        Some(Ok(_))
    ));
    assert_eq!(bench.json("status")["name"], "lab");
}

fn cpu_and_memory_limits_bind_what_exec_starts() {
    let bench = Bench::with(
        "{topology: single, hosts: {h1: {cpu: 20%, memory: 32MB, disk: {write: 5MB/s}}}}",
    );
    // The second line of `times` is the user and system time of the shell's children.
    let times = bench.on(
        "h1",
        "for n in 1 2; do timeout 3 sh -c 'while :; do :; done' & done; wait; times",
    );
    let seconds = |word: &str| {
        word.trim_start_matches("0m")
            .trim_end_matches('s')
            .parse::<f64>()
            .unwrap()
    };
    let used: f64 = times.lines().nth(1).unwrap().split(' ').map(seconds).sum();
    assert!(
        (0.3..scaled(0.68, 0.9)).contains(&used),
        "{used} s of CPU in 3 s"
    );

    let hog = "dd if=/dev/zero of=/dev/null bs=64M count=1";
    assert_eq!(Outcome::of(bench.start_on("h1", hog)).code, 128 + 9);
    bench.on("h2", hog);
}

fn an_ordinary_user_is_refused_limits_that_need_root() {
    let bench = Bench::rootless();
    bench
        .run("up single --set hosts.h1.cpu=50%")
        .fails_with(1, "cpu limits need root");
    assert_eq!(bench.ok("ls").trim(), "no lab is up");
}

fn mistaken_commands_say_what_to_type() {
    let bench = Bench::new();
    bench
        .run("pingall")
        .fails_with(2, "no lab is up; start one with `testbed up");
    bench.up("topology: dumbbell", "");
    let mistakes = [
        (
            "exec h9 -- true",
            "unknown host \"h9\"; did you mean \"h1\"?",
        ),
        ("iperf s1 s2", "s1 is a switch; name a host, such as h1"),
        ("flows h1", "h1 is a host; name a switch, such as s1"),
        (
            "link h1 s2 down",
            "no link joins h1 and s2; h1 has links to: s1",
        ),
        ("link h1 s1 set --rate 10", "needs a unit; write 10Mbit"),
        ("link h1 s1 set --queue 10kB", "a queue needs a rate"),
        ("status --lab lap", "did you mean \"lab\"?"),
        ("run dumbbell", "has no workload"),
    ];
    for (command, remedy) in mistakes {
        let outcome = bench.run(command);
        outcome.fails_with(2, remedy);
        assert_eq!(outcome.stderr.lines().count(), 1, "{outcome:?}");
    }
}
