//! Finds the processes of a host or a service, and names them in the way that the lab's user would.

use std::collections::{BTreeSet, HashMap};
use std::ffi::OsStr;

use anyhow::Result;
use nix::unistd::Pid;
use procfs::process::Process;

use crate::linux::load::{self, ProcessUse};
use crate::linux::namespace::{NetworkNamespace, processes_in};

/// A chain of parents is followed no further than this.
const MOST_ANCESTORS: usize = 32;

/// The process itself, then its parent and so on, up to one that the supervisor or `exec` started.
pub fn lineage(pid: i32, all: &HashMap<i32, ProcessUse>) -> impl Iterator<Item = i32> {
    let parent_of = |pid: &i32| Some(all.get(pid)?.parent).filter(|&parent| parent > 1);
    std::iter::successors(Some(pid), parent_of).take(MOST_ANCESTORS)
}

/// A program of `exec` has its parent outside the lab.
pub fn is_started_by_hand(pid: i32, all: &HashMap<i32, ProcessUse>) -> bool {
    let first = lineage(pid, all).last().and_then(|first| all.get(&first));
    first.is_some_and(|first| first.parent == 0)
}

/// Such as `java in the service worker` or `dd on h1`. `None` for a process that is on no node.
pub fn name_of(pid: i32, all: &HashMap<i32, ProcessUse>) -> Option<String> {
    Some(format!("{} {}", all.get(&pid)?.name, place_of(pid, all)?))
}

/// The lab sets variables in all that it starts. A program may start others without them, so the
/// ancestor that is nearest to the supervisor is asked.
pub fn place_of(pid: i32, all: &HashMap<i32, ProcessUse>) -> Option<String> {
    let first = lineage(pid, all).last()?;
    match variable_of(first, "TESTBED_SERVICE") {
        Some(service) => Some(format!("in the service {service}")),
        None => Some(format!("on {}", variable_of(first, "TESTBED_HOST")?)),
    }
}

fn variable_of(pid: i32, name: &str) -> Option<String> {
    let environment = Process::new(pid).ok()?.environ().ok()?;
    Some(environment.get(OsStr::new(name))?.display().to_string())
}

/// The processes in a host's namespace, with those of their offspring that have made their own.
pub fn on_host(namespace: &NetworkNamespace) -> Result<BTreeSet<Pid>> {
    with_offspring(processes_in([namespace])?.into_iter().collect())
}

/// The processes of a service on that host. A program may write over its environment, so the
/// `first` is known by its number.
pub fn of_service(
    namespace: &NetworkNamespace,
    service: &str,
    first: Option<Pid>,
) -> Result<BTreeSet<Pid>> {
    let is_of_service = |pid: &Pid| {
        let named = variable_of(pid.as_raw(), "TESTBED_SERVICE");
        Some(*pid) == first || named.is_some_and(|name| name == service)
    };
    let on_host = processes_in([namespace])?.into_iter();
    with_offspring(on_host.filter(is_of_service).collect())
}

fn with_offspring(mut family: BTreeSet<Pid>) -> Result<BTreeSet<Pid>> {
    let all = load::processes_in_namespace()?;
    for &pid in all.keys() {
        if lineage(pid, &all).any(|ancestor| family.contains(&Pid::from_raw(ancestor))) {
            family.insert(Pid::from_raw(pid));
        }
    }
    Ok(family)
}
