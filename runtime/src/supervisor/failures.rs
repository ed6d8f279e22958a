//! Carries out a failure or its repair, for an event or a command.

use anyhow::{Result, bail};
use testbed_labfile::{BadInput, Failure};
use testbed_units::HostId;

use super::emulation::Emulation;
use super::run;

/// This returns quickly. Services that are to run again are left to `Services::bring_up`.
pub fn carry_out(emulation: &Emulation, failure: &Failure) -> Result<()> {
    let lab = &emulation.lab;
    tracing::info!(what = failure.in_words(lab), "a failure or its repair");
    let mut named = failure.hosts().into_iter().map(|host| &lab.hosts[host.0]);
    if let Some(host) = named.find(|host| host.is_beside_switches) {
        let why = format!("{} shares the namespace of the switches", host.name);
        bail!(BadInput(why));
    }
    let links = failure.link_changes(lab);
    match failure {
        Failure::Service { name, hosts, mode } => {
            for &host in hosts {
                emulation.hosts.check_is_up(host)?;
            }
            for &host in hosts {
                let services = &emulation.services;
                services.set_mode(name, host, *mode, &emulation.hosts)?;
            }
        }
        // The links go first, so that no peer hears the programs die.
        Failure::Hosts {
            hosts,
            is_up: false,
        } => {
            emulation.change_links(&links)?;
            for &host in hosts {
                emulation.services.note_crash(host);
                emulation.hosts.crash(host)?;
            }
        }
        Failure::Hosts { hosts, is_up: true } => {
            let mut booting = hosts.clone();
            booting.retain(|&host| emulation.hosts.is_down(host));
            for &host in &booting {
                emulation.hosts.boot(host)?;
            }
            emulation.change_links(&links)?;
            start_programs(emulation, &booting)?;
        }
        Failure::Switch { .. } => emulation.change_links(&links)?,
        Failure::Partition(groups) => emulation.network.set_partition(groups)?,
    }
    emulation.tell_engine_of_reach();
    Ok(())
}

/// Starts on hosts that have booted all that ran there from the lab's start, and from the run's.
fn start_programs(emulation: &Emulation, hosts: &[HostId]) -> Result<()> {
    for host in emulation.lab.worker_ids().filter(|it| hosts.contains(it)) {
        emulation.agent_starter().restart_on(host)?;
        run::restart_worker(emulation, host)?;
    }
    emulation.hosts.run_start_commands(hosts)?;
    for &host in hosts {
        emulation.services.note_boot(host);
    }
    Ok(())
}
