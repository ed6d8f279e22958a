//! The parts of a lab that is up, and the order in which they are built.

use std::sync::Arc;

use anyhow::Result;
use nix::unistd::Pid;
use testbed_labfile::mechanisms::Mechanisms;
use testbed_labfile::{LinkChange, LinkId, RealLab};
use testbed_units::Moment;

use super::agents::AgentStarter;
use super::cgroups::{Cgroups, Homes};
use super::control_plane::{ControlPlane, Relay};
use super::disks::Disks;
use super::host_files;
use super::hosts::Hosts;
use super::journal::Journal;
use super::network::Network;
use super::services::Services;
use super::shell::Shell;
use crate::linux::namespace::{self, side_by_side};
use crate::protocol::requests::Launch;
use crate::protocol::{Description, Options};
use crate::registry::LabFolder;

pub struct Emulation {
    /// The lab as it was built. The network and the disks know what has changed since.
    pub lab: Arc<RealLab>,
    pub options: Options,
    pub folder: LabFolder,
    pub network: Network,
    pub disks: Arc<Disks>,
    pub hosts: Hosts,
    pub services: Services,
    /// The agent of the lab's framework on each host, if it has one.
    pub framework_agents: Vec<Pid>,
    pub control_plane: ControlPlane,
    pub journal: Journal,
    pub started: Moment,
    rootless: bool,
    notes: Vec<String>,
}

impl Emulation {
    /// Returns once the lab forwards and its services are ready.
    /// Leaves the calling thread in the switches' namespace.
    pub fn build(
        launch: &Launch,
        homes: Homes,
        rootless: bool,
        shell: Shell,
        journal: Journal,
    ) -> Result<Self> {
        let Launch {
            options, folder, ..
        } = launch;
        let lab = Arc::new(launch.lab.clone());

        let mut notes = homes.notes.clone();

        namespace::mount_tmpfs(&folder.inside(), "mode=0700")?;
        host_files::publish(&lab, folder)?;
        // The relay's thread must start while this one is still in the caller's network namespace.
        let relay = match options.controller {
            Some(address) => Some(Relay::start(address, &lab, folder)?),
            None => None,
        };

        let build_storage = || {
            let cgroups = Cgroups::create(&lab, folder, homes)?;
            let disks = Disks::create(&lab, folder, &cgroups, rootless)?;
            Ok((disks, cgroups))
        };
        let build_network = || Network::build(&lab, options, folder, journal.clone());
        let ((disks, cgroups), network) = side_by_side(build_storage, build_network)?;
        tracing::info!(
            datapath = ?network.switches.datapath(),
            disks = disks.mechanism(),
            "the network and the disks are built"
        );

        let control_plane = match relay {
            Some(relay) => ControlPlane::outside(relay, &network)?,
            None => ControlPlane::start(&lab, options.seed, &network, &shell, folder)?,
        };
        tracing::info!(routing = lab.routing, "the switches have their rules");

        notes.extend(network.notes());
        notes.extend(disks.capacity_notes(&lab, options.probes_disks)?);
        let disks = disks.start_governing()?;
        let started = Moment::now();
        let hosts = Hosts::new(
            &lab,
            folder,
            &network,
            &disks,
            cgroups,
            shell,
            journal.clone(),
        )?;

        let mut emulation = Self {
            lab,
            options: options.clone(),
            folder: folder.clone(),
            network,
            disks,
            hosts,
            services: Services::default(),
            framework_agents: Vec::new(),
            control_plane,
            journal,
            started,
            rootless,
            notes,
        };
        emulation.start_programs()?;
        Ok(emulation)
    }

    fn start_programs(&mut self) -> Result<()> {
        self.framework_agents = self.agent_starter().start_for_framework(&self.folder)?;
        self.hosts.run_start_commands()?;
        self.services = Services::start(&self.lab, &self.hosts, &self.journal)
            .map_err(|why| self.hosts.blame_memory(why))?;
        Ok(())
    }

    pub fn agent_starter(&self) -> AgentStarter<'_> {
        AgentStarter {
            lab: &self.lab,
            hosts: &self.hosts,
            control_plane: &self.control_plane,
            journal: &self.journal,
        }
    }

    /// The lab with all live changes so far.
    pub fn lab_now(&self) -> RealLab {
        let mut lab = RealLab::clone(&self.lab);
        lab.links = self.network.links();
        for (disk, performance) in lab.disks.iter_mut().zip(self.disks.performances()) {
            disk.performance = performance;
        }
        lab
    }

    pub fn describe(&self) -> Description {
        let lab = self.lab_now();
        let delay = if self.network.plan.uses_netem() {
            "netem"
        } else {
            "delay line"
        };
        let mechanisms = Mechanisms {
            rootless: self.rootless,
            switch: lab.switch,
            datapath: self.network.switches.datapath(),
            disks: self.disks.mechanism().map(Into::into),
            delay: lab.is_ever_impaired().then(|| delay.into()),
        };
        let mut notes = self.notes.clone();
        for entry in self.journal.entries() {
            if entry.incident.concerns_owner() {
                notes.push(entry.incident.in_words(&lab));
            }
        }
        Description {
            lab,
            options: self.options.clone(),
            mechanisms,
            notes,
            age: Moment::now().since(self.started),
            services: self.services.states(),
        }
    }

    /// Changes links, and lets the controller know.
    pub fn change_links(&self, changes: &[(LinkId, LinkChange)]) -> Result<()> {
        self.network.change_links(changes)?;
        self.control_plane.learn_rates(&self.network)
    }
}
