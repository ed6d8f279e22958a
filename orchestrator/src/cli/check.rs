//! `check`: reads a lab, and builds nothing.

use anyhow::Result;
use serde::Serialize;
use testbed_labfile::Lab;
use testbed_units::Bytes;
use testbed_workloads::coflow::Coflows;

use super::arguments::common::Source;
use super::exit::Exit;
use super::output::Format;
use super::words::{counted, inventory};

#[derive(Serialize)]
struct CheckJson<'a> {
    name: &'a str,
    hosts: usize,
    switches: usize,
    links: usize,
    disks: usize,
    /// Of the sweep.
    points: usize,
    resolved: &'a Lab,
}

pub(super) fn check(source: &Source, format: Format) -> Result<Exit> {
    let study = testbed_labfile::load_study(&source.lab, &source.settings.set)?;
    let lab = &study.lab;
    let points = study.points.len();

    let mut text = format!("{} is valid: {}", lab.name, inventory(lab));
    match lab.jobs() {
        [] => {}
        [job] => {
            let maps = counted(job.map_count(), "map");
            let reducers = counted(job.reducers, "reducer");
            text += &format!("; a job of {} in {maps} and {reducers}", job.input);
        }
        jobs => {
            let input: Bytes = jobs.iter().map(|job| job.input).sum();
            text += &format!("; {} jobs of {input} in all", jobs.len());
        }
    }
    if let Some(coflows) = lab.coflows() {
        text += &format!("; {}", describe_coflows(coflows));
    }
    if points > 1 {
        text += &format!("; a sweep of {points} points");
    }

    let data = CheckJson {
        name: &lab.name,
        hosts: lab.hosts.len(),
        switches: lab.switches.len(),
        links: lab.links.len(),
        disks: lab.disks.len(),
        points,
        resolved: lab,
    };
    format.print(&data, &text)?;
    Ok(Exit::DONE)
}

fn describe_coflows(coflows: &Coflows) -> String {
    let mut size = Bytes(0);
    let mut flows = 0;
    for shuffle in coflows.shuffles() {
        size += shuffle.size();
        flows += shuffle.flows().len();
    }
    let last_arrival = coflows.jobs.last().map(|job| job.arrival);
    format!(
        "{} in {:.1} s, with {size} in {} between hosts",
        counted(coflows.jobs.len(), "coflow"),
        last_arrival.unwrap_or_default().as_secs_f64(),
        counted(flows, "flow")
    )
}
