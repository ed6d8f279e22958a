//! Tests that build real labs with the `testbed` binary, and check them with outside tools.
//!
//! They run one at a time, since they measure rates and count the machine's loop devices. One that
//! needs what the machine lacks is reported as ignored, or as failed if `TESTBED_TEST_ALL` is set.
//! `TESTBED_TEST_SLOW` lowers all rates, for an emulated CPU.

mod bench;
mod cleanup;
mod controllers;
mod differential;
mod disks;
mod experiments;
mod hosts;
mod inspection;
mod links;
mod manual;
mod network;
mod open_vswitch;
mod prompt;
mod released;
mod sorts;
mod switch;
mod watch;
mod workloads;

use std::cell::LazyCell;
use std::process::{Command, Stdio};

use libtest_mimic::{Arguments, Trial};

#[derive(Clone, Copy, Debug)]
pub enum Need {
    /// eBPF, loop devices and cgroups.
    Root,
    /// User namespaces for an ordinary user, which Ubuntu restricts.
    Rootless,
    Program(&'static str),
    /// A Python environment with os-ken 3.1.1, named in `TESTBED_OS_KEN`.
    OsKen,
}

pub struct Test {
    name: &'static str,
    needs: &'static [Need],
    run: fn(),
}

/// Lists a module's tests, each with what it needs beyond the right to make namespaces.
#[macro_export]
macro_rules! tests {
    ($($name:ident: [$($need:expr),*],)*) => {
        pub const TESTS: &[$crate::Test] = &[$($crate::Test {
            name: concat!(module_path!(), "::", stringify!($name)),
            needs: &[$($need),*],
            run: $name,
        }),*];
    };
}

fn main() {
    if let Some(socket) = std::env::var_os(differential::ROLE) {
        return differential::play(socket.as_ref());
    }
    let mut arguments = Arguments::from_args();
    arguments.test_threads = Some(1);
    let doctor = Command::new(bench::BINARY)
        .args(["doctor", "--json"])
        .output()
        .unwrap();
    let doctor: serde_json::Value = serde_json::from_slice(&doctor.stdout).unwrap();
    let works = |name: &str| {
        doctor["checks"]
            .as_array()
            .unwrap()
            .iter()
            .any(|c| c["name"] == name && c["works"] == true)
    };
    let works_rootless = LazyCell::new(|| bench::Bench::rootless().run("doctor").code == 0);
    let is_met = |need: &Need| match need {
        Need::Root => {
            [
                "eBPF",
                "loop devices",
                "cgroup io",
                "cgroup cpu",
                "cgroup memory",
            ]
            .map(works)
                == [true; 5]
        }
        Need::Rootless => *works_rootless,
        Need::OsKen => std::env::var_os("TESTBED_OS_KEN").is_some(),
        Need::Program(name) => Command::new("sh")
            .args(["-c", "command -v \"$0\"", name])
            .stdout(Stdio::null())
            .status()
            .unwrap()
            .success(),
    };
    let trial = |test: &'static Test| {
        // Finding out takes seconds on an emulated CPU.
        let may_run = arguments
            .filter
            .as_ref()
            .is_none_or(|filter| test.name.contains(filter));
        let lacking: Vec<_> = test
            .needs
            .iter()
            .filter(|need| may_run && !is_met(need))
            .collect();
        let obstacle = match &lacking[..] {
            _ if doctor["usable"] != true => Some("needs namespaces".into()),
            [] => None,
            lacking => Some(format!("needs {lacking:?}")),
        };
        let is_skipped = obstacle.is_some() && std::env::var_os("TESTBED_TEST_ALL").is_none();
        let run = move || {
            obstacle.map_or_else(
                || {
                    (test.run)();
                    Ok(())
                },
                |why| Err(why.into()),
            )
        };
        Trial::test(test.name.trim_start_matches("labs::"), run).with_ignored_flag(is_skipped)
    };
    let all = [
        network::TESTS,
        links::TESTS,
        inspection::TESTS,
        prompt::TESTS,
        switch::TESTS,
        differential::TESTS,
        controllers::TESTS,
        open_vswitch::TESTS,
        watch::TESTS,
        manual::TESTS,
        hosts::TESTS,
        disks::TESTS,
        sorts::TESTS,
        workloads::TESTS,
        experiments::TESTS,
        released::TESTS,
        cleanup::TESTS,
    ];
    libtest_mimic::run(&arguments, all.into_iter().flatten().map(trial).collect()).exit();
}
