//! Gathers the jobs that the commands of all hosts have listed in their `$TESTBED_METRICS`.

use std::io::{self, ErrorKind, Read};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use testbed_agents::open_regular;
use testbed_labfile::{Node, TimeMeasure};
use testbed_units::HostId;
use testbed_workloads::metrics::{self, LARGEST_FILE, ReportedJob};
use testbed_workloads::work_log::WorkLog;

use crate::supervisor::emulation::Emulation;

/// Returns them in the order of their arrival.
pub fn gather(
    emulation: &Emulation,
    hosts: &[HostId],
    work_log: &WorkLog,
) -> Result<Vec<ReportedJob>> {
    let lab = &emulation.lab;
    let real_length = work_log.ended.since(work_log.started);
    let run_length = lab.speed.emulated_time(real_length);
    let mut jobs = Vec::new();
    for &host in hosts {
        let entry = emulation.hosts.entry(Node::Host(host));
        let found = read(&entry.metrics).and_then(|text| metrics::reported_jobs(&text, run_length));
        jobs.extend(found.with_context(|| format!("$TESTBED_METRICS on {}", entry.hostname))?);
    }
    let needs_jobs = lab.measure.is_some_and(|it| it != TimeMeasure::LastEnd);
    ensure!(
        !needs_jobs || !jobs.is_empty(),
        "the lab's measure is taken over jobs, but no command has listed any in $TESTBED_METRICS"
    );
    jobs.sort();
    Ok(jobs)
}

/// A file that is not there is empty.
fn read(path: &Path) -> Result<String> {
    let file = match open_regular(path) {
        Err(why) if why.kind() == ErrorKind::NotFound => return Ok(String::new()),
        outcome => outcome?,
    };
    ensure!(
        file.metadata()?.len() <= LARGEST_FILE.0,
        "it is over the limit of {LARGEST_FILE}"
    );
    Ok(io::read_to_string(file.take(LARGEST_FILE.0))?)
}
