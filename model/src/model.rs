//! The models of one lab, and the limits of what they take on.

use anyhow::{Context, Result, bail};
use testbed_controller::policy::{self, Policy, PolicySettings};
use testbed_labfile::{BadInput, Lab, ProgramKind, tiers};
use testbed_units::{Routing, Seed, Speed};
use testbed_workloads::layout::Layout;
use testbed_workloads::map_costs::MapCosts;
use testbed_workloads::{Cluster, Workload};

use crate::bound::{Bound, lower_bound, lower_bound_of_coflows};
use crate::cuts;
use crate::hardware::Hardware;
use crate::loads::Division;
use crate::map_stage::{self, MapStage};
use crate::network::Network;
use crate::replay::replay;
use crate::resources::Resources;
use crate::script::RunningScript;
use crate::simulation::{Times, simulate};

/// A forecast is a mean over seeds. A large job gets only as many as make this many transfers.
const TRANSFER_BUDGET: usize = 12_000;
/// The replay of a trace with more pairs of hosts would take many minutes.
const MOST_COFLOW_PAIRS: usize = 1_000_000;
/// FlowComb weighs all flows anew for each one, which takes minutes on more hosts.
const MOST_HOSTS_OF_FLOWCOMB: usize = 128;

pub struct Model<'a> {
    lab: &'a Lab,
    workload: &'a Workload,
    cluster: Cluster,
    hardware: Hardware,
    divisions: Vec<Division>,
    network: Network,
}

impl<'a> Model<'a> {
    pub const MOST_SEEDS: usize = 10;

    pub fn of(lab: &'a Lab) -> Result<Self, BadInput> {
        if lab.has_routers() {
            let why = "the model is of networks of switches, and this lab has routers";
            return Err(BadInput(why.into()));
        }
        let has_coflows = lab
            .coflows()
            .is_some_and(|it| it.host_pairs() <= MOST_COFLOW_PAIRS);
        let can_be_played = has_coflows || !lab.jobs().is_empty();
        let Some(workload) = lab.workload.as_ref().filter(|_| can_be_played) else {
            return Err(BadInput(format!(
                "the model is of MapReduce jobs, or of coflows that join up to \
                 {MOST_COFLOW_PAIRS} pairs of hosts, and the lab {} has none",
                lab.name
            )));
        };
        let hardware = Hardware::of(lab);
        Ok(Self {
            lab,
            workload,
            cluster: tiers::cluster(lab),
            divisions: cuts::divisions(lab, &hardware),
            hardware,
            network: Network::of(lab),
        })
    }

    /// As many of the first `seeds` as the size of the workload allows.
    pub fn affordable<'s>(&self, seeds: &'s [Seed]) -> &'s [Seed] {
        let jobs = self.lab.jobs().iter();
        let mut transfers: usize = jobs.map(|job| job.map_count() * (job.reducers + 1)).sum();
        transfers += self.lab.coflows().map_or(0, |coflows| coflows.host_pairs());
        let count = (TRANSFER_BUDGET / transfers.max(1)).clamp(1, Self::MOST_SEEDS);
        &seeds[..count.min(seeds.len())]
    }

    fn layout(&self, seed: Seed) -> Layout {
        let mut layout = self.workload.layout(self.cluster.clone(), seed);
        layout.engine.speculation = false;
        layout
    }

    /// Plays the workload through under the routing of this name. If that is a script, this runs
    /// it.
    pub fn play(&self, routing: &str, seed: Seed) -> Result<Times> {
        let mut lab = self.lab.clone();
        lab.routing = routing.into();
        let settings = PolicySettings {
            seed,
            speed: Speed::REAL,
            size_scale: lab.size_scale(),
            has_queues: lab.queues_in_use().is_some(),
        };
        let context = || format!("the routing {routing} failed in the model");
        if let Some(built_in) = lab.built_in_routing() {
            if built_in == Routing::FlowComb && lab.hosts.len() > MOST_HOSTS_OF_FLOWCOMB {
                bail!(BadInput(format!(
                    "the model takes flowcomb on up to {MOST_HOSTS_OF_FLOWCOMB} hosts"
                )));
            }
            let policy = policy::built_in(built_in, settings);
            return self.play_under(policy, seed).with_context(context);
        }
        let Some(own) = lab
            .own_routing()
            .filter(|it| it.kind == ProgramKind::Script)
        else {
            bail!(BadInput(format!(
                "the model takes built-in routings and scripts, and {routing} is neither"
            )));
        };
        let (script, policy) = RunningScript::start(&own.command, &lab, settings)?;
        let outcome = self.play_under(Box::new(policy), seed);
        outcome
            .map_err(|why| script.explain(why))
            .with_context(context)
    }

    pub fn play_under(&self, policy: Box<dyn Policy>, seed: Seed) -> Result<Times> {
        let Self {
            hardware, network, ..
        } = self;
        match self.lab.coflows() {
            Some(coflows) => replay(coflows, Resources::new(hardware, network, policy, seed)?),
            None => simulate(
                &self.layout(seed),
                Resources::new(hardware, network, policy, seed)?,
            ),
        }
    }

    pub fn bound(&self, seed: Seed) -> Bound {
        match self.lab.coflows() {
            Some(coflows) => lower_bound_of_coflows(coflows, &self.hardware, &self.divisions),
            None => lower_bound(&self.layout(seed), &self.hardware, &self.divisions),
        }
    }

    /// `None` unless the lab has exactly one job, and that job has reducers. `measured` is from a
    /// run with one map slot.
    pub fn map_stage(&self, measured: Option<MapCosts>) -> Option<MapStage> {
        map_stage::forecast(self.lab, self.workload.engine()?, measured)
    }

    /// What the lab has and the models leave out.
    pub fn ignored(&self) -> Vec<&'static str> {
        let lab = self.lab;
        let mut ignored = Vec::new();
        if !lab.events.is_empty() {
            ignored.push("events");
        }
        if self.workload.engine().is_some_and(|it| it.speculation) {
            ignored.push("speculation");
        }
        if lab.background.is_some() {
            ignored.push("background flows");
        }
        if !lab.traces.is_empty() {
            ignored.push("traces, but for their means");
        }
        if lab.is_ever_impaired() {
            ignored.push("delay and loss");
        }
        if lab.hosts.iter().any(|host| host.cpu.is_some()) {
            ignored.push("CPU limits");
        }
        if lab.agent_script().is_some() {
            ignored.push("own agents");
        }
        if !lab.jobs().is_empty() && self.layout(Seed(0)).places_reducers_by_timing() {
            ignored.push("shuffles from the bound");
        }
        ignored
    }
}
