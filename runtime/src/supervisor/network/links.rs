//! Changes the links of a lab that is up.

use std::collections::BTreeSet;

use anyhow::{Result, bail};
use testbed_labfile::incident::QdiscChange;
use testbed_labfile::{BadInput, Link, LinkChange, LinkId};
use testbed_switch::DeviceIndex;

use super::classifier::Classifier;
use super::layout::Layout;
use super::switches::Switches;
use super::{checks, inspection};
use crate::linux::netlink::Change;
use crate::linux::{aqm, devices, htb, qdisc_dump, tc};
use crate::plan::{Qdisc, Stack};

/// What the links should be just now.
pub struct LinkState {
    /// With all changes so far.
    pub links: Vec<Link>,
    /// The devices that have ever had a rate. They keep their token bucket when it is taken away.
    pub shaped: BTreeSet<DeviceIndex>,
    /// The links that should be up, and that a program has taken down.
    pub cut: BTreeSet<LinkId>,
    /// Those that the switches believe to be cut.
    pub cut_for_switches: BTreeSet<LinkId>,
}

pub(super) struct LinkChanger<'a> {
    pub layout: Layout<'a>,
    pub switches: &'a Switches,
    pub classifier: &'a Classifier,
    pub state: &'a mut LinkState,
}

impl LinkChanger<'_> {
    /// Makes all of `changes`, or none: if the kernel refuses a step, those before it are undone.
    pub fn change(&mut self, changes: &[(LinkId, LinkChange)]) -> Result<()> {
        let before = self.state.links.clone();
        let mut wanted = before.clone();
        for &(id, change) in changes {
            wanted[id.0] = wanted[id.0].changed(change);
            checks::check_link(self.layout.lab, self.layout.plan, id, &wanted[id.0])?;
            if let Some(why) = wanted[id.0].contradiction() {
                bail!(BadInput(format!(
                    "{}: {why}",
                    self.layout.lab.link_name(id)
                )));
            }
        }

        let ids: Vec<LinkId> = changes.iter().map(|&(id, _)| id).collect();
        let Err(why) = self.apply(&ids, &wanted) else {
            return Ok(());
        };
        for &id in &ids {
            // The step that failed may well fail again, and must not keep the others from working.
            let _ = self.apply_to_link(id, before[id.0]);
        }
        let plan = self.layout.plan;
        let _ = self
            .layout
            .retune_hosts(plan.tuning(&wanted), plan.tuning(&before));
        Err(why.context("the change was undone"))
    }

    /// Gives the links with these ids their settings in `wanted`.
    pub fn apply(&mut self, ids: &[LinkId], wanted: &[Link]) -> Result<()> {
        let old_tuning = self.layout.plan.tuning(&self.state.links);
        for &id in ids {
            self.apply_to_link(id, wanted[id.0])?;
        }
        self.layout
            .retune_hosts(old_tuning, self.layout.plan.tuning(wanted))
    }

    pub fn tell_switches_of_cuts(&mut self) -> Result<()> {
        let LinkState {
            cut,
            cut_for_switches,
            links,
            ..
        } = &*self.state;
        for &id in cut.symmetric_difference(cut_for_switches) {
            let mut link = links[id.0];
            link.enabled &= !cut.contains(&id);
            self.tell_switches(id, &link)?;
        }
        self.state.cut_for_switches = self.state.cut.clone();
        Ok(())
    }

    /// Takes every step even if one fails, and then returns the first failure.
    fn apply_to_link(&mut self, id: LinkId, new: Link) -> Result<()> {
        let name = self.layout.lab.link_name(id);
        tracing::info!(
            name,
            up = new.is_up(),
            shape = new.summary(),
            "changing a link"
        );
        let old = std::mem::replace(&mut self.state.links[id.0], new);
        let first_end = self.reshape(id, 0, &old, &new);
        let second_end = self.reshape(id, 1, &old, &new);
        let carrier = self.set_state(id, &old, &new);
        self.state.cut_for_switches.remove(&id);
        first_end.and(second_end).and(carrier)
    }

    /// Also puts the lab's qdiscs back, if a program has replaced them.
    fn reshape(&mut self, id: LinkId, end: usize, old: &Link, new: &Link) -> Result<()> {
        let device = self.layout.plan.device((id, end));
        let site = self.layout.sites.of(device);
        let was_shaped = self.state.shaped.contains(&device.index);
        let before = self.layout.plan.stack(id, old, end, was_shaped);
        let after = self.layout.plan.stack(id, new, end, was_shaped);
        if after.qdiscs.is_empty() {
            return Ok(());
        }

        let found = qdisc_dump::read(&mut site.netlink())?.remove(&device.index);
        let found = found.unwrap_or_default();
        let is_intact = match inspection::alteration(&before, &found) {
            None => true,
            // What a program has hung below the lab's qdiscs stays there.
            Some(alteration) => {
                matches!(alteration.change, QdiscChange::Added(_)) && !before.qdiscs.is_empty()
            }
        };
        if is_intact && before == after {
            return Ok(());
        }

        let mut changes = Vec::new();
        if !is_intact && inspection::has_any_queue(&found) {
            changes.push(tc::remove_qdiscs(device.index, &device.name));
        }
        changes.extend(tc::set_qdiscs(device.index, &device.name, &after));
        let emptying = self.empty_if_needed(device.index, &before, &after);
        let keeps_queues = is_intact && emptying.is_empty() && before.queues.is_some();
        changes.extend(emptying);
        match &after.queues {
            Some(queues) if keeps_queues => changes.extend(htb::set_queues(device.index, queues)),
            _ => changes.extend(htb::create_queues(device.index, &device.name, &after)),
        }
        changes.extend(aqm::set_queue(device.index, &device.name, &after));
        site.apply(changes)?;
        if new.shapes[end].rate.is_some() {
            self.state.shaped.insert(device.index);
        }
        if after.queues.is_some() && !keeps_queues {
            self.classifier.on_new_queues(id, end)?;
        }
        Ok(())
    }

    /// A queued burst that is larger than the new bucket could never leave, nor anything behind it.
    /// And an AQM that is no longer wanted has to give way to a plain queue.
    fn empty_if_needed(&self, device: DeviceIndex, before: &Stack, after: &Stack) -> Vec<Change> {
        let loses_aqm = before.aqm.is_some() && after.aqm.is_none();
        if let Some(&Qdisc::TokenBucket {
            bucket: old_bucket, ..
        }) = before.qdiscs.last()
            && let Some((handle, Qdisc::TokenBucket { bucket, queue, .. })) =
                after.by_handle().last()
            && (loses_aqm || bucket < old_bucket.min(self.layout.plan.largest_burst))
        {
            return tc::empty_queue(device, handle, queue).into();
        }
        Vec::new()
    }

    /// Takes the link down or brings it up, if that has changed, and tells the switches how it is
    /// now. They hear of a failure at once, and of a repair when the link really carries packets.
    fn set_state(&self, id: LinkId, old: &Link, new: &Link) -> Result<()> {
        if old.is_up() && !new.is_up() {
            self.tell_switches(id, new)?;
            self.set_ports_up(id, false)?;
        } else if new.is_up() && (!old.is_up() || self.state.cut.contains(&id)) {
            self.set_ports_up(id, true)?;
            for veth in self.layout.plan.cables[id.0].veths() {
                self.layout.sites.wait_for_carrier(veth)?;
            }
        }
        self.tell_switches(id, new)
    }

    /// Only ports change state: a host's own device would lose its routes.
    fn set_ports_up(&self, id: LinkId, up: bool) -> Result<()> {
        let ports = self.layout.plan.cables[id.0].ports();
        self.layout
            .sites
            .fabric
            .apply(ports.map(|(_, device, _)| devices::set_up(device.index, up)))
    }

    fn tell_switches(&self, id: LinkId, link: &Link) -> Result<()> {
        for (device, _, port_link) in self.layout.plan.port_links(id, link) {
            self.switches.set_link(device.index, port_link)?;
        }
        Ok(())
    }
}
