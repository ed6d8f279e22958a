//! Tests that build real labs with the `testbed` binary, and check them with outside tools.
//!
//! They run one at a time, since they measure rates and count the machine's loop devices. One that
//! needs what the machine lacks is reported as ignored, or as failed if `TESTBED_TEST_ALL` is set.
//! `TESTBED_TEST_SLOW` lowers all rates, for an emulated CPU.

mod addresses;
mod agents;
mod bench;
mod broadcast;
mod cleanup;
mod congestion;
mod controllers;
mod differential;
mod disks;
mod disturbances;
mod edits;
mod emulated_time;
mod experiments;
mod failures;
mod flows;
mod folders;
mod frameworks;
mod hosts;
mod inspection;
mod isolation;
mod link_table;
mod links;
mod manual;
mod metrics;
mod mininet;
mod network;
mod open_vswitch;
mod policies;
mod programs;
mod prompt;
mod queues;
mod released;
mod routers;
mod sorts;
mod switch;
mod verdicts;
mod watch;
mod workloads;

use std::cell::LazyCell;
use std::process::{Command, Stdio};

use libtest_mimic::{Arguments, Trial};
use serde_json::Value;

/// The checks of `testbed doctor` that [`Need::Root`] stands for.
const ROOT_CHECKS: [&str; 5] = [
    "eBPF",
    "loop devices",
    "cgroup io",
    "cgroup cpu",
    "cgroup memory",
];

#[derive(Clone, Copy, Debug)]
pub enum Need {
    /// eBPF, loop devices and cgroups.
    Root,
    /// User namespaces for an ordinary user, which Ubuntu restricts.
    Rootless,
    Program(&'static str),
    /// A check of `testbed doctor` that only a stock kernel passes. `ci/vm` has one.
    Check(&'static str),
    /// A Python environment with os-ken 3.1.1, named in `TESTBED_OS_KEN`.
    OsKen,
    /// Spark or Hadoop, named in this variable. `ci/check-frameworks` installs them.
    Framework(&'static str),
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

/// Finds out which needs this machine meets.
struct Machine {
    /// What `testbed doctor --json` printed.
    doctor: Value,
    works_rootless: LazyCell<bool>,
}

impl Machine {
    fn examine() -> Self {
        let output = Command::new(bench::BINARY)
            .args(["doctor", "--json"])
            .output()
            .unwrap();
        Self {
            doctor: serde_json::from_slice(&output.stdout).unwrap(),
            works_rootless: LazyCell::new(|| bench::Bench::rootless().run("doctor").code == 0),
        }
    }

    fn passes_check(&self, name: &str) -> bool {
        let checks = self.doctor["checks"].as_array().unwrap();
        checks
            .iter()
            .any(|check| check["name"] == name && check["works"] == true)
    }

    fn meets(&self, need: Need) -> bool {
        match need {
            Need::Root => ROOT_CHECKS.iter().all(|name| self.passes_check(name)),
            Need::Rootless => *self.works_rootless,
            Need::OsKen => std::env::var_os("TESTBED_OS_KEN").is_some(),
            Need::Framework(variable) => std::env::var_os(variable).is_some(),
            Need::Check(name) => self.passes_check(name),
            Need::Program(name) => is_installed(name),
        }
    }

    /// Why a test with these needs cannot run here, if it cannot.
    fn obstacle(&self, needs: &[Need]) -> Option<String> {
        let lacking: Vec<_> = needs.iter().filter(|need| !self.meets(**need)).collect();
        if self.doctor["usable"] != true {
            Some("needs namespaces".into())
        } else if lacking.is_empty() {
            None
        } else {
            Some(format!("needs {lacking:?}"))
        }
    }
}

fn is_installed(program: &str) -> bool {
    Command::new("sh")
        .args(["-c", "command -v \"$0\"", program])
        .stdout(Stdio::null())
        .status()
        .unwrap()
        .success()
}

fn trial(
    name: &str,
    needs: &[Need],
    test: impl FnOnce() + Send + 'static,
    machine: &Machine,
    filter: Option<&str>,
) -> Trial {
    // Checking needs takes seconds on an emulated CPU, so a test that is filtered out has none.
    let may_run = filter.is_none_or(|filter| name.contains(filter));
    let needs = if may_run { needs } else { &[] };
    let obstacle = machine.obstacle(needs);
    // The product is tested without Java, so no machine is required to have a framework.
    let is_optional = needs.iter().any(|need| match need {
        Need::Framework(_) => true,
        // Debian 12's own kernel is too old for this one.
        Need::Check("CUBIC") => true,
        Need::Check(_) => !bench::is_slow(),
        _ => false,
    });
    let is_required = std::env::var_os("TESTBED_TEST_ALL").is_some() && !is_optional;
    let is_skipped = obstacle.is_some() && !is_required;
    let run = move || {
        if let Some(why) = obstacle {
            return Err(why.into());
        }
        test();
        Ok(())
    };
    Trial::test(name.trim_start_matches("labs::"), run).with_ignored_flag(is_skipped)
}

fn main() {
    if let Some(socket) = std::env::var_os(differential::ROLE) {
        return differential::play(socket.as_ref());
    }
    let mut arguments = Arguments::from_args();
    arguments.test_threads = Some(1);
    let machine = Machine::examine();
    let all = [
        network::TESTS,
        links::TESTS,
        routers::TESTS,
        broadcast::TESTS,
        congestion::TESTS,
        edits::TESTS,
        mininet::TESTS,
        inspection::TESTS,
        prompt::TESTS,
        switch::TESTS,
        differential::TESTS,
        controllers::TESTS,
        policies::TESTS,
        open_vswitch::TESTS,
        queues::TESTS,
        watch::TESTS,
        manual::TESTS,
        hosts::TESTS,
        addresses::TESTS,
        isolation::TESTS,
        programs::TESTS,
        agents::TESTS,
        frameworks::TESTS,
        disks::TESTS,
        sorts::TESTS,
        workloads::TESTS,
        failures::TESTS,
        flows::TESTS,
        metrics::TESTS,
        experiments::TESTS,
        disturbances::TESTS,
        verdicts::TESTS,
        emulated_time::TESTS,
        folders::TESTS,
        released::TESTS,
        cleanup::TESTS,
    ];
    let filter = arguments.filter.as_deref();
    let mut trials = Vec::new();
    for test in all.into_iter().flatten() {
        trials.push(trial(test.name, test.needs, test.run, &machine, filter));
    }
    for case in link_table::cases(machine.passes_check("AQM")) {
        let name = format!("link_table::{}", case.name());
        let needs = case.needs();
        trials.push(trial(&name, &needs, move || case.check(), &machine, filter));
    }
    libtest_mimic::run(&arguments, trials).exit();
}
