//! Chooses packets' queues where no switch can do that by their priority: on a host's own link, and
//! on the ports of Open vSwitch in userspace.

use std::collections::{BTreeMap, HashMap};
use std::net::Ipv4Addr;
use std::sync::{Arc, Mutex};

use anyhow::Result;
use testbed_controller::HostQueueChange;
use testbed_labfile::LinkId;
use testbed_labfile::incident::{Incident, QdiscChange};
use testbed_switch::DeviceIndex;
use testbed_units::HostId;

use super::flow_filters::{FlowFilter, FlowFilters};
use super::layout::Layout;
use super::sites::Sites;
use crate::linux::netlink::Change;
use crate::linux::queue_filters;
use crate::plan::{Home, Origins, Plan};
use crate::supervisor::journal::Journal;
use crate::supervisor::threads::lock;

pub struct Classifier {
    plan: Plan,
    sites: Arc<Sites>,
    journal: Journal,
    /// Whether the switches mark packets with a DSCP, in place of giving them a priority.
    switches_mark: bool,
    host_of_address: HashMap<Ipv4Addr, HostId>,
    hosts: Vec<Mutex<Sender>>,
}

#[derive(Default)]
struct Sender {
    filters: FlowFilters,
    /// The link and the end of it, for each of the host's interfaces that has queues.
    wires: Vec<(LinkId, usize)>,
}

/// What the kernel has to be told about one flow.
enum Step {
    Set(FlowFilter),
    Remove(FlowFilter),
}

impl Step {
    fn on(&self, device: DeviceIndex) -> Change {
        match *self {
            Self::Set(FlowFilter {
                number,
                flow,
                queue,
            }) => queue_filters::set_for_flow(device, number, flow, queue),
            Self::Remove(FlowFilter { number, flow, .. }) => {
                queue_filters::remove_for_flow(device, number, flow)
            }
        }
    }
}

impl Classifier {
    pub(super) fn new(
        Layout { lab, plan, sites }: Layout,
        origins: &Origins,
        journal: &Journal,
        switches_mark: bool,
    ) -> Result<Self> {
        let mut host_of_address = HashMap::new();
        for (id, host) in lab.host_ids().zip(&lab.hosts) {
            host_of_address.extend(host.ips().map(|ip| (ip, id)));
        }
        let classifier = Self {
            plan: plan.clone(),
            sites: sites.clone(),
            journal: journal.clone(),
            switches_mark,
            host_of_address,
            hosts: lab.host_ids().map(|_| Mutex::default()).collect(),
        };
        for (id, link) in lab.link_ids().zip(&lab.links) {
            for end in [0, 1] {
                if plan.stack(id, link, end, false).queues.is_none() {
                    continue;
                }
                if origins.is_new(id) {
                    classifier.on_new_queues(id, end)?;
                } else if let Home::Host(host, _) = plan.device((id, end)).home {
                    lock(&classifier.hosts[host.0]).wires.push((id, end));
                }
            }
        }
        Ok(classifier)
    }

    /// Gives queues that have just been made the filters that they should have.
    pub(super) fn on_new_queues(&self, link: LinkId, end: usize) -> Result<()> {
        let device = self.plan.device((link, end));
        let site = self.sites.of(device);
        match device.home {
            Home::Port(_) if self.switches_mark => {
                site.apply(queue_filters::set_for_marks(device.index))
            }
            Home::Port(_) => Ok(()),
            Home::Host(host, _) => {
                let mut sender = lock(&self.hosts[host.0]);
                if !sender.wires.contains(&(link, end)) {
                    sender.wires.push((link, end));
                }
                site.apply(queue_filters::prepare_for_flows(device.index))?;
                let steps = sender.filters.all().map(Step::Set);
                site.apply(steps.map(|step| step.on(device.index)))
            }
        }
    }

    /// Puts flows into queues on their senders' links. A failure goes to the journal, since the run
    /// then no longer shows what the routing decided.
    pub fn assign(&self, changes: &[HostQueueChange]) {
        let mut by_host: BTreeMap<HostId, Vec<HostQueueChange>> = BTreeMap::new();
        for &(flow, queue) in changes {
            if let Some(&host) = self.host_of_address.get(&flow.source) {
                by_host.entry(host).or_default().push((flow, queue));
            }
        }
        for (host, changes) in by_host {
            self.assign_on(host, &changes);
        }
    }

    fn assign_on(&self, host: HostId, changes: &[HostQueueChange]) {
        let mut sender = lock(&self.hosts[host.0]);
        let mut steps = Vec::new();
        let mut has_room = true;
        for &(flow, queue) in changes {
            let Some(queue) = queue else {
                steps.extend(sender.filters.remove(flow).map(Step::Remove));
                continue;
            };
            match sender.filters.set(flow, queue) {
                Some(filter) => steps.push(Step::Set(filter)),
                None => has_room = false,
            }
        }
        for &(link, end) in &sender.wires {
            let device = self.plan.device((link, end)).index;
            let outcome = self.sites.hosts[host.0].apply(steps.iter().map(|step| step.on(device)));
            if let Err(why) = &outcome {
                tracing::warn!("{why:#}");
            }
            if outcome.is_err() || !has_room {
                let change = QdiscChange::FilterRefused;
                self.journal
                    .note_once(Incident::QdiscsChanged { link, end, change });
            }
        }
    }
}
