//! `host`, `service` and `partition`: failures in a lab that is up, and their repair.

use anyhow::Result;
use testbed_labfile::{BadInput, Failure, RealLab, ServiceMode, names};
use testbed_units::HostId;

use super::arguments::common::Target;
use super::arguments::live::{HostCommand, HostVerb, Partition, ServiceCommand, ServiceVerb};
use super::changes::ChangeJson;
use super::exit::Exit;
use super::output::Format;

pub(super) fn host(command: &HostCommand, format: Format) -> Result<Exit> {
    carry_out(&command.target, format, |lab| {
        Ok(Failure::Hosts {
            hosts: hosts_named(lab, &command.hosts)?,
            is_up: command.verb == HostVerb::Up,
        })
    })
}

pub(super) fn service(command: &ServiceCommand, format: Format) -> Result<Exit> {
    let mode = match command.verb {
        ServiceVerb::Kill => ServiceMode::Killed,
        ServiceVerb::Pause => ServiceMode::Paused,
        ServiceVerb::Run => ServiceMode::Running,
    };
    carry_out(&command.target, format, |lab| {
        let hosts = command.hosts.as_ref().map(|list| hosts_named(lab, list));
        Failure::of_service(lab, &command.service, hosts.transpose()?, mode)
    })
}

pub(super) fn partition(command: &Partition, format: Format) -> Result<Exit> {
    carry_out(&command.target, format, |lab| {
        if matches!(&command.groups[..], [word] if word.eq_ignore_ascii_case("none")) {
            return Ok(Failure::Partition(Vec::new()));
        }
        let groups = command.groups.iter().map(|list| hosts_named(lab, list));
        Failure::of_partition(lab, groups.collect::<Result<_, _>>()?)
    })
}

/// Reads names and ranges with commas between them.
fn hosts_named(lab: &RealLab, list: &str) -> Result<Vec<HostId>, BadInput> {
    let mut hosts = Vec::new();
    for part in list.split(',') {
        for name in names::expand(part.trim()).map_err(BadInput)? {
            hosts.push(lab.host(&name)?);
        }
    }
    hosts.sort();
    hosts.dedup();
    Ok(hosts)
}

fn carry_out(
    target: &Target,
    format: Format,
    failure_in: impl FnOnce(&RealLab) -> Result<Failure, BadInput>,
) -> Result<Exit> {
    let client = target.find()?;
    let lab = client.describe()?.lab;
    let failure = failure_in(&lab)?;
    let words = failure.in_words(&lab);
    let hosts = failure.hosts().into_iter();
    let changed = hosts.map(|host| lab.hosts[host.0].name.clone()).collect();
    client.fail(failure)?;
    format.print(&ChangeJson { changed }, &words)?;
    Ok(Exit::DONE)
}
