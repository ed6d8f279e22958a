//! Changes the links of a lab that is up.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use anyhow::{Result, bail};
use testbed_labfile::incident::QdiscChange;
use testbed_labfile::{BadInput, Link, LinkChange, LinkId};
use testbed_switch::DeviceIndex;

use super::classifier::Classifier;
use super::draining::{self, Draining};
use super::layout::Layout;
use super::switches::Switches;
use super::{checks, host_setup, inspection};
use crate::linux::qdisc_dump::FoundQdisc;
use crate::linux::{aqm, devices, htb, qdisc_dump, tc};
use crate::plan::{Home, HostSetup, Plan, Stack};

/// A link, and one of its ends.
pub type End = (LinkId, usize);

/// What the links should be just now.
pub struct LinkState {
    /// With all changes so far.
    pub links: Vec<Link>,
    /// The devices that have ever had a rate. They keep their token bucket when it is taken away.
    pub shaped: BTreeSet<DeviceIndex>,
    /// The ends whose buckets are still larger than their rates call for.
    pub draining: BTreeMap<End, Draining>,
    /// The device at each end of each link, with the MTU that it was last seen to have.
    pub devices: HashMap<DeviceIndex, (End, u32)>,
    /// The links that should be up, and that a program has taken down.
    pub cut: BTreeSet<LinkId>,
    /// Those that the switches believe to be cut.
    pub cut_for_switches: BTreeSet<LinkId>,
}

impl LinkState {
    /// The state of links that have just been built.
    pub fn new(links: Vec<Link>, plan: &Plan) -> Self {
        let mut shaped = BTreeSet::new();
        let mut devices = HashMap::new();
        for (index, (cable, link)) in plan.cables.iter().zip(&links).enumerate() {
            for (end, device) in cable.ends.iter().enumerate() {
                devices.insert(device.index, ((LinkId(index), end), link.device_mtu()));
                if link.shapes[end].rate.is_some() || cable.is_ever_shaped[end] {
                    shaped.insert(device.index);
                }
            }
        }
        Self {
            links,
            shaped,
            draining: BTreeMap::new(),
            devices,
            cut: BTreeSet::new(),
            cut_for_switches: BTreeSet::new(),
        }
    }

    /// Takes over what `old` knows of the devices of a link that has outlasted an edit.
    pub fn take_over(&mut self, id: LinkId, plan: &Plan, old: &Self) {
        for (end, device) in plan.cables[id.0].ends.iter().enumerate() {
            let (old_end, mtu) = old.devices[&device.index];
            self.devices.insert(device.index, ((id, end), mtu));
            if old.shaped.contains(&device.index) {
                self.shaped.insert(device.index);
            }
            if let Some(draining) = old.draining.get(&old_end) {
                self.draining.insert((id, end), draining.clone());
            }
        }
    }
}

pub(super) struct LinkChanger<'a> {
    pub layout: Layout<'a>,
    pub setups: &'a [HostSetup],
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
        for &(id, change) in changes {
            if change.up == Some(true) && wanted[id.0].is_up() {
                self.revive(id)?;
            }
        }

        let ids: Vec<LinkId> = changes.iter().map(|&(id, _)| id).collect();
        let Err(why) = self.apply(&ids, &wanted) else {
            return Ok(());
        };
        let plan = self.layout.plan;
        for &id in &ids {
            // The step that failed may well fail again, and must not keep the others from working.
            let _ = self.apply_to_link(id, before[id.0], plan.largest_mtu(&before));
        }
        let _ = self
            .layout
            .retune_hosts(plan.tuning(&wanted), plan.tuning(&before));
        Err(why.context("the change was undone"))
    }

    /// Gives the links with these ids their settings in `wanted`.
    pub fn apply(&mut self, ids: &[LinkId], wanted: &[Link]) -> Result<()> {
        let plan = self.layout.plan;
        let old_tuning = plan.tuning(&self.state.links);
        let old_largest_mtu = plan.largest_mtu(&self.state.links);
        let largest_mtu = plan.largest_mtu(wanted);
        for &id in ids {
            self.apply_to_link(id, wanted[id.0], largest_mtu)?;
        }
        // Each link that is narrower than a host's has to look at the packets of bursts.
        if largest_mtu != old_largest_mtu {
            for id in self.layout.lab.link_ids() {
                self.tell_switches(id, largest_mtu)?;
            }
        }
        self.layout.retune_hosts(old_tuning, plan.tuning(wanted))
    }

    /// Has a link follow the MTU that a program may have given the device at one of its ends.
    pub fn follow_mtu(&mut self, device: DeviceIndex) -> Result<()> {
        let Some(&((id, end), known)) = self.state.devices.get(&device) else {
            return Ok(());
        };
        let site = self.layout.sites.of(self.layout.plan.device((id, end)));
        let found = devices::states(&mut site.netlink())?.remove(&device);
        let Some(mtu) = found.map(|state| state.mtu).filter(|&mtu| mtu != known) else {
            return Ok(());
        };
        self.state.devices.insert(device, ((id, end), mtu));
        let mut wanted = self.state.links.clone();
        wanted[id.0].shapes[end].mtu = mtu;
        self.apply(&[id], &wanted)
    }

    pub fn tell_switches_of_cuts(&mut self) -> Result<()> {
        let state = &mut *self.state;
        let known = std::mem::replace(&mut state.cut_for_switches, state.cut.clone());
        let largest_mtu = self.layout.plan.largest_mtu(&self.state.links);
        for &id in known.symmetric_difference(&self.state.cut) {
            self.tell_switches(id, largest_mtu)?;
        }
        Ok(())
    }

    /// Takes every step even if one fails, and then returns the first failure.
    fn apply_to_link(&mut self, id: LinkId, new: Link, largest_mtu: u32) -> Result<()> {
        let name = self.layout.lab.link_name(id);
        tracing::info!(
            name,
            up = new.is_up(),
            shape = new.summary(),
            "changing a link"
        );
        let old = std::mem::replace(&mut self.state.links[id.0], new);
        let first_end = self.reshape((id, 0), &old);
        let second_end = self.reshape((id, 1), &old);
        let carrier = self.set_state(id, &old, largest_mtu);
        first_end.and(second_end).and(carrier)
    }
}

/// The qdiscs.
impl LinkChanger<'_> {
    fn stack_of(&self, (id, end): End, link: &Link) -> Stack {
        let device = self.layout.plan.device((id, end));
        let is_shaped = self.state.shaped.contains(&device.index);
        self.layout.plan.stack(id, link, end, is_shaped)
    }

    fn read_qdiscs(&self, end: End) -> Result<Vec<FoundQdisc>> {
        let device = self.layout.plan.device(end);
        let mut all = qdisc_dump::read(&mut self.layout.sites.of(device).netlink())?;
        Ok(all.remove(&device.index).unwrap_or_default())
    }

    /// Also puts the lab's qdiscs back, if a program has replaced them.
    fn reshape(&mut self, at: End, old: &Link) -> Result<()> {
        let (id, end) = at;
        let device = self.layout.plan.device(at);
        let new = self.state.links[id.0];
        let before = self.stack_of(at, old);
        let after = self.stack_of(at, &new);
        if after.qdiscs.is_empty() {
            return Ok(());
        }

        let found = self.read_qdiscs(at)?;
        let is_intact = is_intact(&before, &found);
        if is_intact && before == after {
            return Ok(());
        }
        let present_bucket = match self.state.draining.remove(&at) {
            Some(draining) => Some(draining.bucket),
            None => before.bucket().map(|bucket| bucket.size),
        };
        let to_keep = |size| draining::bucket_to_keep(size, self.layout.plan, &after);
        let kept_bucket = present_bucket.and_then(to_keep);
        let for_now = after.clone().letting_out(kept_bucket.unwrap_or_default());

        let mut changes = Vec::new();
        if !is_intact && inspection::has_any_queue(&found) {
            changes.push(tc::remove_qdiscs(device.index, &device.name));
        }
        changes.extend(tc::set_qdiscs(device.index, &device.name, &for_now));
        // An AQM that is no longer wanted has to give way to a plain queue.
        if before.aqm.is_some()
            && after.aqm.is_none()
            && let Some((handle, bucket)) = after.last_handle().zip(after.bucket())
        {
            changes.extend(tc::empty_queue(device.index, handle, bucket.queue));
        }
        let keeps_queues = is_intact && before.queues.is_some();
        match &after.queues {
            Some(queues) if keeps_queues => changes.extend(htb::set_queues(device.index, queues)),
            _ => changes.extend(htb::create_queues(device.index, &device.name, &after)),
        }
        changes.extend(aqm::set_queue(device.index, &device.name, &after));
        self.layout.sites.of(device).apply(changes)?;

        if new.shapes[end].rate.is_some() {
            self.state.shaped.insert(device.index);
        }
        if after.queues.is_some() && !keeps_queues {
            self.classifier.on_new_queues(id, end)?;
        }
        if let Some(bucket) = kept_bucket {
            let found = self.read_qdiscs(at)?;
            let draining = Draining::new(bucket, &after, &found);
            self.state.draining.insert(at, draining);
            self.shrink_if_drained(at, &found)?;
        }
        Ok(())
    }

    /// Gives each bucket its proper size, once the large bursts have left its queue.
    pub fn shrink_drained_buckets(&mut self) -> Result<()> {
        for at in Vec::from_iter(self.state.draining.keys().copied()) {
            self.shrink_if_drained(at, &self.read_qdiscs(at)?)?;
        }
        Ok(())
    }

    fn shrink_if_drained(&mut self, at: End, found: &[FoundQdisc]) -> Result<()> {
        let stack = self.stack_of(at, &self.state.links[at.0.0]);
        // A program may have put qdiscs of its own there.
        let is_ours = is_intact(&stack, found);
        if is_ours && !self.state.draining[&at].is_over(&stack, found) {
            return Ok(());
        }
        self.state.draining.remove(&at);
        if is_ours {
            let device = self.layout.plan.device(at);
            let changes = tc::set_qdiscs(device.index, &device.name, &stack);
            self.layout.sites.of(device).apply(changes)?;
        }
        Ok(())
    }
}

/// What a program has hung below the lab's qdiscs does not count against them, and stays there.
fn is_intact(stack: &Stack, found: &[FoundQdisc]) -> bool {
    inspection::alteration(stack, found).is_none_or(|alteration| {
        matches!(alteration.change, QdiscChange::Added(_)) && !stack.qdiscs.is_empty()
    })
}

/// Up and down.
impl LinkChanger<'_> {
    /// Takes the link down or brings it up, if that has changed, and tells the switches how it is
    /// now. They hear of a failure at once, and of a repair when the link really carries packets.
    fn set_state(&mut self, id: LinkId, old: &Link, largest_mtu: u32) -> Result<()> {
        let is_up = self.state.links[id.0].is_up();
        if old.is_up() && !is_up {
            self.tell_switches(id, largest_mtu)?;
            self.set_ports_up(id, false)?;
        } else if is_up && !old.is_up() {
            self.raise(id)?;
        }
        self.tell_switches(id, largest_mtu)
    }

    /// Brings up the ends that a program has taken down.
    fn revive(&mut self, id: LinkId) -> Result<()> {
        for device in &self.layout.plan.cables[id.0].ends {
            let site = self.layout.sites.of(device);
            match device.home {
                _ if site.is_enabled(device.index)? => {}
                Home::Host(host, _) => {
                    host_setup::revive(site, &self.setups[host.0], device.index)?
                }
                Home::Port(_) => site.apply([devices::set_up(device.index, true)])?,
            }
        }
        if self.state.cut.remove(&id) {
            self.raise(id)?;
        }
        self.state.cut_for_switches.remove(&id);
        Ok(())
    }

    fn raise(&self, id: LinkId) -> Result<()> {
        self.set_ports_up(id, true)?;
        for veth in self.layout.plan.cables[id.0].veths() {
            self.layout.sites.wait_for_carrier(veth)?;
        }
        Ok(())
    }

    /// Only ports change state: a host's own device would lose its routes.
    fn set_ports_up(&self, id: LinkId, up: bool) -> Result<()> {
        let ports = self.layout.plan.cables[id.0].ports();
        self.layout
            .sites
            .fabric
            .apply(ports.map(|(_, device, _)| devices::set_up(device.index, up)))
    }

    fn tell_switches(&self, id: LinkId, largest_mtu: u32) -> Result<()> {
        let mut link = self.state.links[id.0];
        link.enabled &= !self.state.cut_for_switches.contains(&id);
        for (device, _, port_link) in self.layout.plan.port_links(id, &link, largest_mtu) {
            self.switches.set_link(device.index, port_link)?;
        }
        Ok(())
    }
}
