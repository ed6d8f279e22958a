//! All of a lab's switches, joined to their devices, the flow cache and the delay line.

use std::collections::BTreeSet;

use testbed_openflow::{DatapathId, Message, MultipartRequest, PortNo, Refusal};
use testbed_units::{Moment, QueueId, Seed};

use super::delay_line::{DelayLine, Lane};
use super::flow_samples::{FlowSample, FlowSamples};
use super::ports::{Attachment, KernelQueues, PortLink, PortSetup, Ports};
use super::sender::Sender;
use crate::cache::{FlowCache, KernelCache, Sample, Scope};
use crate::device::DeviceIndex;
use crate::frame::Frame;
use crate::pipeline::{Effect, Forwarding, PortVlans, Switch};

/// Rules can make many packet-ins of one frame. Past this many in one round, they are dropped.
const MAX_WAITING_NOTICES: usize = 16_384;

/// A message that waits to go to all controllers of a switch.
pub(super) struct Notice {
    pub switch: usize,
    pub message: Message,
}

pub(super) struct Fabric {
    /// Everywhere else in the datapath, a switch is named by its *slot*, which is its position in
    /// this list. It keeps that when other switches come and go.
    pub switches: Vec<Switch>,
    /// The slot of each of the lab's switches, in the lab's order.
    pub order: Vec<usize>,
    free_slots: Vec<usize>,
    pub ports: Ports,
    cache: Option<FlowCache>,
    kernel_queues: KernelQueues,
    /// The cache entries of each switch that must be checked, because rules or ports have changed.
    to_revalidate: BTreeSet<(usize, Scope)>,
    pub delay_line: DelayLine,
    pub sender: Sender,
    pub notices: Vec<Notice>,
    pub frames_handled: u64,
    pub packet_ins_lost: u64,
    bursts_lost: u64,
    flow_samples: FlowSamples,
}

impl Fabric {
    pub fn new(kernel: Option<KernelCache>, kernel_queues: KernelQueues, seed: Seed) -> Self {
        Self {
            cache: kernel.map(FlowCache::new),
            switches: Vec::new(),
            order: Vec::new(),
            free_slots: Vec::new(),
            ports: Ports::default(),
            kernel_queues,
            to_revalidate: BTreeSet::new(),
            delay_line: DelayLine::new(seed),
            sender: Sender::default(),
            notices: Vec::new(),
            frames_handled: 0,
            packet_ins_lost: 0,
            bursts_lost: 0,
            flow_samples: FlowSamples::default(),
        }
    }

    /// Returns the switch's slot.
    pub fn add_switch(&mut self, switch: Switch) -> usize {
        if let Some(slot) = self.free_slots.pop() {
            self.switches[slot] = switch;
            return slot;
        }
        self.switches.push(switch);
        if let Some(cache) = &mut self.cache {
            cache.add_switch();
        }
        self.switches.len() - 1
    }

    /// Its ports must be gone already. An empty switch holds the slot until that is used again.
    pub fn remove_switch(&mut self, slot: usize) {
        self.switches[slot] = Switch::new(DatapathId(0), String::new(), Seed(0), Moment::ORIGIN);
        self.free_slots.push(slot);
    }

    /// Adds the port unless it is there, and takes note of its link.
    pub fn set_port(&mut self, switch: usize, setup: PortSetup) {
        let PortSetup {
            number: port,
            name,
            mac,
            device,
            link,
        } = setup;
        match self.ports.by_device.get(&device) {
            Some(attachment) if attachment.link == link => return,
            Some(_) => {}
            None => {
                self.ports.attach(device, Attachment { switch, port, link });
                let message = self.switches[switch].add_port(port, name, mac, link.rate);
                self.notices.push(Notice { switch, message });
            }
        }
        self.set_link(device, link);
    }

    pub fn remove_port(&mut self, device: DeviceIndex) {
        let Some(Attachment { switch, port, .. }) = self.ports.detach(device) else {
            return;
        };
        if let Some(message) = self.switches[switch].remove_port(port) {
            self.notices.push(Notice { switch, message });
        }
        self.to_revalidate.insert((switch, Scope::All));
    }

    /// Says whether the switch has a controller of OpenFlow 1.0, which gets unmatched packets.
    pub fn report_unmatched(&mut self, switch: usize, is_wanted: bool) {
        if self.switches[switch].reports_unmatched != is_wanted {
            self.switches[switch].reports_unmatched = is_wanted;
            self.to_revalidate.insert((switch, Scope::All));
        }
    }

    pub fn set_link(&mut self, device: DeviceIndex, link: PortLink) {
        let Some(attachment) = self.ports.by_device.get_mut(&device) else {
            return;
        };
        attachment.link = link;
        let Attachment { switch, port, .. } = *attachment;
        if let Some(message) = self.switches[switch].update_port(port, link.up, link.rate) {
            self.notices.push(Notice { switch, message });
        }
        self.to_revalidate.insert((switch, Scope::All));
    }

    pub fn set_vlans(&mut self, device: DeviceIndex, vlans: PortVlans) {
        if let Some(&Attachment { switch, port, .. }) = self.ports.by_device.get(&device) {
            self.switches[switch].set_vlans(port, vlans);
            self.to_revalidate.insert((switch, Scope::All));
        }
    }

    pub fn cached_flows(&self) -> Option<usize> {
        self.cache.as_ref().map(FlowCache::entry_count)
    }

    /// The frames that were received, but could not be passed on.
    pub fn frames_lost(&self) -> u64 {
        self.sender.lost + self.delay_line.overflows + self.packet_ins_lost + self.bursts_lost
    }

    pub fn take_flow_samples(&mut self, now: Moment) -> Vec<FlowSample> {
        if let Some(cache) = &mut self.cache {
            cache.take_traffic(|sample, traffic| self.flow_samples.note(sample, traffic));
        }
        self.flow_samples.take(now)
    }

    pub fn receive(&mut self, device: DeviceIndex, mut frame: Frame, arrived: Moment) {
        let Some(attachment) = self.ports.by_device.get(&device) else {
            return;
        };
        self.frames_handled += 1;
        if frame.is_tunnelled_burst() {
            self.bursts_lost += 1;
            return;
        }
        let impairment = attachment.link.arriving;
        if impairment.is_none() {
            self.forward(device, &frame, arrived);
        } else {
            // The frame has just left the queue at the link's other end.
            if let Some(marking) = impairment.marking {
                marking.apply(&mut frame, &mut self.kernel_queues.read_backlog);
            }
            let lane = Lane::Arriving(device);
            self.delay_line.admit(lane, impairment, frame, arrived);
        }
    }

    /// Passes on the frames that have waited long enough in the delay line.
    pub fn release_due(&mut self, now: Moment) {
        while let Some(due) = self.delay_line.next_due()
            && let Some((lane, frame)) = self.delay_line.release(now)
        {
            match lane {
                // If the frame is late, the next link's delay makes up for that.
                Lane::Arriving(device) => self.forward(device, &frame, due),
                Lane::Leaving(device, queue) => self.send_delayed(device, queue, frame),
            }
        }
    }

    fn send_delayed(&mut self, device: DeviceIndex, queue: QueueId, mut frame: Frame) {
        let Some(attachment) = self.ports.by_device.get(&device) else {
            return;
        };
        // The frame is about to join the queue.
        if let Some(marking) = attachment.link.leaving.marking {
            marking.apply(&mut frame, &mut self.kernel_queues.read_backlog);
        }
        self.sender.send(device, queue, &frame);
    }

    fn forward(&mut self, device: DeviceIndex, frame: &Frame, now: Moment) {
        // The port may have been removed while the frame was in the delay line.
        let Some(&Attachment { switch, port, link }) = self.ports.by_device.get(&device) else {
            return;
        };
        if !link.up {
            return;
        }
        self.flow_samples.note_frame(device, frame, now);
        let (forwarding, effects) = self.switches[switch].forward(port, frame, now);
        // The frame is sent before it is cached, or the flow's next packet could overtake it.
        self.carry_out(switch, effects, now);
        if let Some(cache) = &mut self.cache
            && let Some(sample) = Sample::of(device, &frame.bytes)
            && let Some(outputs) = self.ports.kernel_outputs(device, &forwarding)
        {
            cache.insert(switch, sample, port, forwarding, &outputs, now);
        }
    }

    /// Returns the replies among `effects`.
    fn carry_out(&mut self, switch: usize, effects: Vec<Effect>, now: Moment) -> Vec<Message> {
        self.note_station_changes(switch);
        let mut replies = Vec::new();
        for effect in effects {
            match effect {
                Effect::Reply(reply) => replies.push(reply),
                Effect::Notify(message) => self.notify(switch, message),
                Effect::Send(port, queue, frame) => self.send(switch, port, queue, frame, now),
            }
        }
        replies
    }

    fn note_station_changes(&mut self, switch: usize) {
        if self.switches[switch].take_station_changes() {
            self.to_revalidate.insert((switch, Scope::All));
        }
    }

    fn notify(&mut self, switch: usize, message: Message) {
        let is_packet_in = matches!(message, Message::PacketIn(_));
        if is_packet_in && self.notices.len() >= MAX_WAITING_NOTICES {
            self.packet_ins_lost += 1;
        } else {
            self.notices.push(Notice { switch, message });
        }
    }

    fn send(&mut self, switch: usize, port: PortNo, queue: QueueId, frame: Frame, now: Moment) {
        let device = self.ports.devices[&(switch, port)];
        let impairment = self.ports.by_device[&device].link.leaving;
        if impairment.is_none() {
            self.sender.send(device, queue, &frame);
        } else {
            let lane = Lane::Leaving(device, queue);
            self.delay_line.admit(lane, impairment, frame, now);
        }
    }

    /// Handles a controller's message and returns the replies. Call [`Self::revalidate_cache`]
    /// before sending them.
    pub fn handle(
        &mut self,
        switch: usize,
        message: Message,
        now: Moment,
    ) -> Result<Vec<Message>, Refusal> {
        match &message {
            Message::FlowMod(change) => {
                let scope = Scope::of_rule(change.filter.table, &change.filter.matching);
                self.prepare_for_change(switch, scope, now);
            }
            Message::GroupMod(_) | Message::MeterMod(_) | Message::PortMod(_) => {
                self.prepare_for_change(switch, Scope::All, now);
            }
            Message::MultipartRequest(MultipartRequest::QueueStats(filter)) => {
                self.sync_queues(switch, filter.port)
            }
            Message::MultipartRequest(_) => self.sync_counters(switch, Scope::All, now),
            // What the frame provokes must meet the rules that were sent ahead of it.
            Message::PacketOut(_) => self.revalidate_cache(now),
            _ => {}
        }
        let effects = self.switches[switch].handle(message, now)?;
        Ok(self.carry_out(switch, effects, now))
    }

    /// Marks the entries of `scope` to be checked. The first time in a batch of changes, it also
    /// credits what they have carried to the rules as they still are.
    fn prepare_for_change(&mut self, switch: usize, scope: Scope, now: Moment) {
        if self.to_revalidate.contains(&(switch, Scope::All)) {
            return;
        }
        let is_new = self.to_revalidate.insert((switch, scope));
        if is_new {
            self.sync_counters(switch, scope, now);
        }
    }

    fn sync_counters(&mut self, switch: usize, scope: Scope, now: Moment) {
        if let Some(cache) = &mut self.cache {
            cache.sync_counters(switch, scope, &mut self.switches[switch], now);
        }
    }

    /// Tells a switch what the kernel has counted in the queues of the `wanted` ports.
    fn sync_queues(&mut self, switch: usize, wanted: PortNo) {
        let ports = self.switches[switch].ports_with_queues(wanted);
        if ports.is_empty() {
            return;
        }
        let by_device = match (self.kernel_queues.read_counters)() {
            Ok(by_device) => by_device,
            Err(why) => {
                tracing::warn!("queue statistics are out of date: {why:#}");
                return;
            }
        };
        for port in ports {
            if let Some(&queues) = by_device.get(&self.ports.devices[&(switch, port)]) {
                self.switches[switch].update_queue_use(port, queues);
            }
        }
    }

    /// Makes the kernel's entries agree with the pipeline again, once for a whole batch of changes.
    pub fn revalidate_cache(&mut self, now: Moment) {
        let Some(cache) = &mut self.cache else {
            self.to_revalidate.clear();
            return;
        };
        let outputs =
            |device, forwarding: &Forwarding| self.ports.kernel_outputs(device, forwarding);
        while let Some((switch, scope)) = self.to_revalidate.pop_first() {
            cache.revalidate(switch, scope, &self.switches[switch], outputs, now);
        }
    }

    /// Expires idle cache entries and timed-out rules.
    pub fn sweep(&mut self, now: Moment) {
        for switch in 0..self.switches.len() {
            if let Some(cache) = &mut self.cache {
                cache.sweep(switch, &mut self.switches[switch], now);
            }
            self.expire_rules(switch, now);
            self.note_station_changes(switch);
        }
    }

    fn expire_rules(&mut self, switch: usize, now: Moment) {
        let rules_before = self.switches[switch].rule_count();
        let Some(messages) = self.switches[switch].expire(now) else {
            return;
        };
        let rules_removed = rules_before - self.switches[switch].rule_count();
        // A rule that asked for no notice could have matched anything.
        if rules_removed > messages.len() {
            self.to_revalidate.insert((switch, Scope::All));
        }
        for message in messages {
            let scope = match &message {
                Message::FlowRemoved(rule) => Scope::of_rule(rule.table, &rule.matching),
                _ => Scope::All,
            };
            self.to_revalidate.insert((switch, scope));
            self.notices.push(Notice { switch, message });
        }
    }
}
