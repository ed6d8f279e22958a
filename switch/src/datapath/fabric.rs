//! All of a lab's switches, joined to their devices, the flow cache and the delay line.

use std::collections::{BTreeSet, HashMap};

use testbed_openflow::{Message, PortNo, Refusal};
use testbed_units::{Moment, Rate, Seed};

use super::delay_line::{DelayLine, Impairment, Lane};
use super::sightings::{Sighting, Sightings};
use super::sockets::Sender;
use crate::cache::{FlowCache, Sample, Scope};
use crate::frame::Frame;
use crate::pipeline::{Departure, Effect, Forwarding, Switch};
use crate::{DeviceIndex, KernelCache};

/// Rules can make many packet-ins of one frame. Past this many in one round, they are dropped.
const MAX_WAITING_NOTICES: usize = 16_384;

/// The state of the link on a port.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct PortLink {
    pub up: bool,
    pub rate: Option<Rate>,
    pub arriving: Impairment,
    pub leaving: Impairment,
}

#[derive(Clone, Copy)]
struct Attachment {
    switch: usize,
    port: PortNo,
    link: PortLink,
}

#[derive(Default)]
struct Wiring {
    by_device: HashMap<DeviceIndex, Attachment>,
    by_port: HashMap<(usize, PortNo), DeviceIndex>,
}

impl Wiring {
    /// Where the kernel should send, or `None` if the packets must pass through userspace.
    fn kernel_outputs(&self, from: DeviceIndex, decision: &Forwarding) -> Option<Vec<DeviceIndex>> {
        let source = self
            .by_device
            .get(&from)
            .filter(|source| source.link.arriving.is_none())?;
        let device = |departure: &Departure| {
            let device = *self.by_port.get(&(source.switch, departure.port()))?;
            self.by_device[&device]
                .link
                .leaving
                .is_none()
                .then_some(device)
        };
        decision.departures.iter().map(device).collect()
    }
}

pub(super) struct Fabric {
    pub switches: Vec<Switch>,
    wiring: Wiring,
    cache: Option<FlowCache>,
    /// Switches whose rules or ports have changed since their cache entries were checked.
    unsettled: BTreeSet<(usize, Scope)>,
    pub delay_line: DelayLine,
    pub sender: Sender,
    /// Messages waiting to go to all controllers of a switch.
    pub notices: Vec<(usize, Message)>,
    pub frames_handled: u64,
    pub packet_ins_lost: u64,
    sightings: Sightings,
}

impl Fabric {
    pub fn new(switches: Vec<Switch>, kernel: Option<KernelCache>, seed: Seed) -> Self {
        Self {
            cache: kernel.map(|kernel| FlowCache::new(kernel, switches.len())),
            switches,
            wiring: Wiring::default(),
            unsettled: BTreeSet::new(),
            delay_line: DelayLine::new(seed),
            sender: Sender::default(),
            notices: Vec::new(),
            frames_handled: 0,
            packet_ins_lost: 0,
            sightings: Sightings::default(),
        }
    }

    pub fn attach(&mut self, device: DeviceIndex, switch: usize, port: PortNo, link: PortLink) {
        self.wiring
            .by_device
            .insert(device, Attachment { switch, port, link });
        self.wiring.by_port.insert((switch, port), device);
    }

    pub fn set_link(&mut self, device: DeviceIndex, link: PortLink) {
        let Some(attachment) = self.wiring.by_device.get_mut(&device) else {
            return;
        };
        attachment.link = link;
        let Attachment { switch, port, .. } = *attachment;
        let notice = self.switches[switch].update_port(port, link.up, link.rate);
        self.notices.extend(notice.map(|notice| (switch, notice)));
        self.unsettled.insert((switch, Scope::All));
    }

    pub fn cached_flows(&self) -> Option<usize> {
        self.cache.as_ref().map(FlowCache::entry_count)
    }

    pub fn sightings(&mut self, now: Moment) -> Vec<Sighting> {
        self.sightings
            .take(self.cache.iter_mut().flat_map(FlowCache::sightings), now)
    }

    /// `now` is when the frame reached the port.
    pub fn receive(&mut self, device: DeviceIndex, frame: Frame, now: Moment) {
        let Some(attachment) = self.wiring.by_device.get(&device) else {
            return;
        };
        self.frames_handled += 1;
        match attachment.link.arriving {
            impairment if impairment.is_none() => self.forward(device, &frame, now),
            impairment => self
                .delay_line
                .admit(Lane::Arriving(device), impairment, frame, now),
        }
    }

    pub fn release_due(&mut self, now: Moment) {
        while let Some((lane, frame)) = self.delay_line.release(now) {
            match lane {
                Lane::Arriving(device) => self.forward(device, &frame, now),
                Lane::Leaving(device) => self.sender.send(device, &frame),
            }
        }
    }

    fn forward(&mut self, device: DeviceIndex, frame: &Frame, now: Moment) {
        let Attachment { switch, port, link } = self.wiring.by_device[&device];
        if !link.up {
            return;
        }
        self.sightings.note_frame(device, frame, now);
        let (decision, effects) = self.switches[switch].forward(port, frame, now);
        // Send before caching, or the flow's next packet could overtake this one.
        self.carry_out(switch, effects, now);
        if let Some(cache) = &mut self.cache
            && let Some(sample) = Sample::of(device, &frame.bytes)
            && let Some(outputs) = self.wiring.kernel_outputs(device, &decision)
        {
            cache.insert(switch, (sample, port), decision, &outputs, now);
        }
    }

    /// Returns the replies among `effects`.
    fn carry_out(&mut self, switch: usize, effects: Vec<Effect>, now: Moment) -> Vec<Message> {
        let mut replies = Vec::new();
        for effect in effects {
            match effect {
                Effect::Reply(reply) => replies.push(reply),
                Effect::Notify(Message::PacketIn(_))
                    if self.notices.len() >= MAX_WAITING_NOTICES =>
                {
                    self.packet_ins_lost += 1
                }
                Effect::Notify(notice) => self.notices.push((switch, notice)),
                Effect::Send(port, frame) => {
                    let device = self.wiring.by_port[&(switch, port)];
                    match self.wiring.by_device[&device].link.leaving {
                        impairment if impairment.is_none() => self.sender.send(device, &frame),
                        impairment => {
                            self.delay_line
                                .admit(Lane::Leaving(device), impairment, frame, now)
                        }
                    }
                }
            }
        }
        replies
    }

    /// Obeys a controller and returns the replies. Call [`Self::settle`] before sending them.
    pub fn handle(
        &mut self,
        switch: usize,
        message: Message,
        now: Moment,
    ) -> Result<Vec<Message>, Refusal> {
        let changed = match &message {
            Message::FlowMod(change) => {
                Some(Scope::of(change.filter.table, &change.filter.matching))
            }
            Message::GroupMod(_) | Message::MeterMod(_) | Message::PortMod(_) => Some(Scope::All),
            _ => None,
        };
        let is_new = |&scope: &Scope| {
            !self.unsettled.contains(&(switch, Scope::All))
                && self.unsettled.insert((switch, scope))
        };
        let to_count = changed
            .filter(is_new)
            .or(matches!(message, Message::MultipartRequest(_)).then_some(Scope::All));
        if let Some((cache, scope)) = self.cache.as_mut().zip(to_count) {
            cache.fold(switch, scope, &mut self.switches[switch], now);
        }
        if matches!(message, Message::PacketOut(_)) {
            // What the frame provokes must meet the rules that were sent ahead of it.
            self.settle(now);
        }
        let effects = self.switches[switch].handle(message, now)?;
        Ok(self.carry_out(switch, effects, now))
    }

    /// Makes the kernel's entries agree with the pipeline again, once for a whole batch of changes.
    pub fn settle(&mut self, now: Moment) {
        let Some(cache) = &mut self.cache else {
            return self.unsettled.clear();
        };
        while let Some((switch, scope)) = self.unsettled.pop_first() {
            let outputs =
                |device, decision: &Forwarding| self.wiring.kernel_outputs(device, decision);
            cache.revalidate(switch, scope, &self.switches[switch], outputs, now);
        }
    }

    /// Expires idle cache entries and timed-out rules.
    pub fn sweep(&mut self, now: Moment) {
        for (index, switch) in self.switches.iter_mut().enumerate() {
            if let Some(cache) = &mut self.cache {
                cache.sweep(index, switch, now);
            }
            let before = switch.rule_count();
            if let Some(notices) = switch.expire(now) {
                let scope = |notice: &Message| match notice {
                    Message::FlowRemoved(removed) => Scope::of(removed.table, &removed.matching),
                    _ => Scope::All,
                };
                // A rule that asked for no notice could have matched anything.
                let unknown = (before - switch.rule_count() > notices.len()).then_some(Scope::All);
                self.unsettled.extend(
                    notices
                        .iter()
                        .map(scope)
                        .chain(unknown)
                        .map(|scope| (index, scope)),
                );
                self.notices
                    .extend(notices.into_iter().map(|notice| (index, notice)));
            }
        }
    }
}
