//! The parts of a lab that is up, and the order in which they are built.

use std::sync::{Arc, OnceLock};

use anyhow::{Context, Result, bail};
use nix::unistd::Pid;
use testbed_labfile::edit::Edit;
use testbed_labfile::mechanisms::Mechanisms;
use testbed_labfile::{BadInput, FileUse, LinkChange, LinkId, RealLab};
use testbed_units::Moment;
use testbed_workloads::Reach;
use tokio::sync::watch;

use super::agents::AgentStarter;
use super::alarm::Alarm;
use super::cgroups::{Cgroups, Homes};
use super::control_plane::{ControlPlane, Outside};
use super::disks::Disks;
use super::file_watch::FileWatch;
use super::host_files;
use super::hosts::Hosts;
use super::journal::Journal;
use super::memory::MemoryGuard;
use super::network::{Network, Rewiring};
use super::pace::Pace;
use super::services::Services;
use super::shell::Shell;
use super::threads::fail;
use crate::linux::namespace::{self, side_by_side};
use crate::linux::{self, memory};
use crate::plan::reach::reach_of_hosts;
use crate::protocol::requests::Launch;
use crate::protocol::{Description, Options, Purpose};
use crate::registry::LabFolder;

/// How the lab reaches the run of a built-in workload.
pub struct EngineLine {
    /// The job tracker listens to this.
    pub reach: watch::Sender<Vec<Reach>>,
    pub alarm: Alarm,
}

pub struct Emulation {
    /// The lab as it was built, or last edited. The network and the disks know what has changed
    /// since.
    pub lab: Arc<RealLab>,
    pub options: Options,
    pub folder: LabFolder,
    pub network: Network,
    pub disks: Arc<Disks>,
    pub hosts: Hosts,
    pub memory: Arc<MemoryGuard>,
    pub pace: Arc<Pace>,
    /// `None` unless the caller wants to know which files the lab's programs use.
    file_watch: Option<Arc<FileWatch>>,
    pub services: Arc<Services>,
    /// This is set once the workers of a built-in workload have been started.
    pub engine: Arc<OnceLock<EngineLine>>,
    /// The agent of the lab's framework on each host, if it has one.
    pub socket_agents: Vec<Pid>,
    pub control_plane: Arc<ControlPlane>,
    pub journal: Journal,
    pub started: Moment,
    /// How often the lab has been edited.
    pub revision: u64,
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

        let guard = MemoryGuard::start(&lab)?;
        let inside = folder.inside();
        namespace::mount_tmpfs(&inside, &format!("mode=0700,{}", guard.tmpfs_size()))?;
        let name = "the folders of hosts without a disk";
        guard.watch(name.into(), move || memory::used_in_tmpfs(&inside));
        notes.extend(guard.note_on_disks(&lab));
        host_files::publish(&lab, folder)?;
        let pace = Pace::new(&lab, folder)?;
        let mut file_watch = None;
        if options.watches_files {
            let started = FileWatch::start(&options.working_folder, folder.path());
            file_watch = Some(started.context("watch which files the lab's programs read")?);
        }
        let outside = Outside::start()?;

        let build_storage = || {
            let cgroups = Cgroups::create(&lab, folder, homes)?;
            let disks = Disks::create(&lab, folder, &cgroups, &guard, rootless)?;
            if options.purpose == Purpose::Run {
                disks.check_limits_hold_for_run(&lab)?;
            }
            Ok((disks, cgroups))
        };
        let build_network = || {
            Network::build(
                &lab,
                options,
                folder,
                pace.cubic(),
                rootless,
                journal.clone(),
            )
        };
        let ((disks, cgroups), network) = side_by_side(build_storage, build_network)?;
        tracing::info!(
            datapath = ?network.switches.datapath(),
            disks = disks.mechanism(),
            "the network and the disks are built"
        );

        let control_plane = ControlPlane::start(&lab, options, &network, &shell, folder, outside)?;
        let mut options = options.clone();
        if options.controller.is_some() {
            options.controller = control_plane
                .controller_address(&lab)
                .or(options.controller);
        }
        tracing::info!(routing = lab.routing, "the switches have their rules");

        notes.extend(network.notes());
        // A run has its verdict to say whether the disks kept up.
        notes.extend(disks.capacity_notes(&lab, options.purpose != Purpose::Run)?);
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
        let hosts = hosts.with_clock(pace.bind());

        let services = Arc::new(Services::new(&lab, journal.clone()));

        let mut emulation = Self {
            lab,
            options,
            folder: folder.clone(),
            network,
            disks,
            hosts,
            memory: guard,
            pace: Arc::new(pace),
            file_watch,
            services,
            engine: Arc::default(),
            socket_agents: Vec::new(),
            control_plane: Arc::new(control_plane),
            journal,
            started,
            revision: 0,
            rootless,
            notes,
        };
        emulation.start_programs()?;
        Ok(emulation)
    }

    fn start_programs(&mut self) -> Result<()> {
        if self.lab.starts_programs() {
            self.pace.hurry(&self.network, &self.disks)?;
        }
        self.socket_agents = self.agent_starter().start_with_lab()?;
        self.hosts
            .run_start_commands(&Vec::from_iter(self.lab.host_ids()))?;
        let ready = self.services.bring_up(&self.hosts);
        ready.map_err(|why| self.hosts.blame_memory(why))
    }

    /// What the lab's programs have done with the files of the working folder so far.
    pub fn file_use(&self) -> Result<FileUse> {
        match &self.file_watch {
            Some(watch) => watch.findings(),
            None => Ok(FileUse::default()),
        }
    }

    pub fn agent_starter(&self) -> AgentStarter<'_> {
        AgentStarter {
            lab: &self.lab,
            hosts: &self.hosts,
            control_plane: &self.control_plane,
            journal: &self.journal,
            folder: &self.folder,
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
            revision: self.revision,
            options: self.options.clone(),
            mechanisms,
            notes,
            age: Moment::now().since(self.started),
            services: self.services.states(),
            crashed: self.hosts.crashed(),
            partition: self.network.partition(),
        }
    }

    /// Changes links, and lets the controller know.
    pub fn change_links(&self, changes: &[(LinkId, LinkChange)]) -> Result<()> {
        self.network.change_links(changes)?;
        self.tell_engine_of_reach();
        self.control_plane.learn_rates(&self.network)
    }

    pub fn tell_engine_of_reach(&self) {
        let Some(engine) = self.engine.get() else {
            return;
        };
        let links = self.network.links();
        let partition = self.network.partition();
        let reach = reach_of_hosts(&self.lab, &links, &self.hosts.crashed(), &partition);
        if *engine.reach.borrow() != reach {
            engine.reach.send_replace(reach);
        }
    }
}

/// Editing.
impl Emulation {
    /// The lab after `edits`, which takes the place of this one. An edit that is refused changes
    /// nothing. The calling thread is in the switches' namespace.
    pub fn edited(&self, edits: &[Edit]) -> Result<Self> {
        if self.options.purpose == Purpose::Run {
            bail!(BadInput(
                "the lab of a run keeps its hosts and links; use `testbed up` to try changes"
                    .into()
            ));
        }
        let lab = self.lab_now().edited(edits)?;
        self.control_plane.check_rewiring(&lab)?;
        let rewiring = self.network.prepare_rewiring(lab)?;
        let Rewiring { lab, origins, .. } = &rewiring;
        let cgroups = self.hosts.cgroups.extended(lab, origins)?;
        let disks = self.disks.extended(lab, origins, &cgroups, &self.memory)?;
        let disks = disks.start_governing()?;
        let hosts = self.hosts.edited(&rewiring, &disks, cgroups)?;

        let concerns_controllers = edits.iter().any(Edit::concerns_controllers);
        let carry_out = || {
            let network = self.rewire(&rewiring, concerns_controllers)?;
            let new_hosts = lab.host_ids().filter(|id| origins.hosts[id.0].is_none());
            hosts.run_start_commands(&Vec::from_iter(new_hosts))?;
            Ok(network)
        };
        // A lab that is neither the old one nor the new one must not go on.
        let network = carry_out().unwrap_or_else(|why| {
            fail(&format!("cannot change the lab: {}", linux::explain(&why)))
        });
        Ok(Self {
            lab: rewiring.lab,
            options: self.options.clone(),
            folder: self.folder.clone(),
            network,
            disks,
            hosts,
            memory: self.memory.clone(),
            pace: self.pace.clone(),
            file_watch: self.file_watch.clone(),
            services: self.services.clone(),
            engine: self.engine.clone(),
            socket_agents: self.socket_agents.clone(),
            control_plane: self.control_plane.clone(),
            journal: self.journal.clone(),
            started: self.started,
            revision: self.revision + 1,
            rootless: self.rootless,
            notes: self.notes.clone(),
        })
    }

    fn rewire(&self, rewiring: &Rewiring, concerns_controllers: bool) -> Result<Network> {
        let Rewiring { lab, origins, .. } = rewiring;
        self.control_plane
            .release_switches(&self.lab, lab, origins)?;
        self.hosts.end_programs_but(origins)?;
        self.disks.remove_all_but(origins);
        let network = self.network.rewired(rewiring)?;
        host_files::list_hosts(lab, &self.folder)?;
        if concerns_controllers {
            self.control_plane
                .rewire(&self.lab, lab, origins, &network)?;
        } else {
            self.control_plane.learn_rates(&network)?;
        }
        Ok(network)
    }
}
