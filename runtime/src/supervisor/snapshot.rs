//! What the lab is doing just now, for `watch`.

use std::collections::HashMap;

use anyhow::Result;
use testbed_controller::server::Controller;
use testbed_units::{Bytes, Moment};
use testbed_workloads::tracker::Board;

use super::monitor::Processes;
use super::switches::Switches;
use super::{Supervisor, lock};
use crate::plan::Home;
use crate::recording::{SeenFlow, Snapshot};

const MOST_FLOWS: usize = 256;
/// Flows of smaller packets are acknowledgements, pings and the like.
const LEAST_PACKET: u64 = 200;

#[derive(Default)]
pub(super) struct JobInSight {
    pub started: Option<Moment>,
    pub processes: Processes,
    pub board: Board,
    /// Whether a link or disk was changed from outside while it ran.
    pub was_disturbed: bool,
}

impl Supervisor {
    pub(super) fn snapshot(&self) -> Result<Snapshot> {
        let (job_started, processes, phases) = {
            let job = lock(&self.job);
            (
                job.started,
                job.processes.clone(),
                lock(&job.board).iter().copied().collect(),
            )
        };
        // Workers go when their job is done.
        let gauges = self
            .gauges(&processes)
            .or_else(|_| self.gauges(&Processes::default()))?;
        let placements = self
            .controller
            .as_ref()
            .map(Controller::take_recent)
            .transpose()?
            .unwrap_or_default();
        let links = lock(&self.lab).links.clone();
        Ok(Snapshot {
            sample: self.sample(&gauges)?,
            links,
            lab_started: self.started,
            job_started,
            phases,
            flows: self.busiest_flows()?,
            placements,
        })
    }

    fn busiest_flows(&self) -> Result<Vec<SeenFlow>> {
        let Switches::Builtin(datapath, _) = &self.network.switches else {
            return Ok(Vec::new());
        };
        let ends = self
            .network
            .plan
            .cables
            .iter()
            .flat_map(|cable| [0, 1].map(|end| [&cable.ends[end], &cable.ends[1 - end]]));
        let senders: HashMap<_, _> = ends
            .filter_map(|[near, far]| {
                if let Home::Host(host, _) = far.home {
                    Some((near.index, (host, near.home.port()?)))
                } else {
                    None
                }
            })
            .collect();
        let mut seen = datapath.sightings()?;
        seen.retain(|flow| {
            senders.contains_key(&flow.device)
                && flow.traffic.bytes >= flow.traffic.packets * LEAST_PACKET
        });
        seen.sort_by_key(|flow| !flow.traffic.bytes);
        seen.truncate(MOST_FLOWS);
        let routes = self.routes(
            seen.iter()
                .map(|flow| Some((senders[&flow.device].1, flow.headers.clone())))
                .collect(),
        )?;
        let flows = seen.iter().zip(routes).filter_map(|(flow, route)| {
            let (switches, to) = route?;
            Some(SeenFlow {
                from: senders[&flow.device].0,
                to,
                switches,
                bytes: Bytes(flow.traffic.bytes),
            })
        });
        Ok(flows.collect())
    }
}
