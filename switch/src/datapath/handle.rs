//! Sets up the switches, and lets other threads call on the one that runs them.

use std::collections::BTreeMap;
use std::io;
use std::sync::{Arc, mpsc};

use anyhow::{Context, Result, bail};
use nix::sys::eventfd::{EfdFlags, EventFd};
use testbed_units::{Moment, RateTrace, Seed, SwitchId};

use super::delay_line::Lane;
use super::event_loop::{Call, EventLoop};
use super::fabric::Fabric;
use super::flow_samples::FlowSample;
use super::message_tap::CapturedMessage;
use super::ports::{KernelQueues, PortLink};
use super::receiver::FrameReceiver;
use super::traced_link::TracedCounters;
use super::wiring::SwitchSetup;
use crate::cache::KernelCache;
use crate::device::DeviceIndex;
use crate::pipeline::{PortVlans, Switch};

/// How the datapath is coping.
#[derive(Clone, Copy, Debug)]
pub struct Health {
    pub rules: usize,
    /// This is `None` without the eBPF cache.
    pub cached_flows: Option<usize>,
    pub frames_in_userspace: Option<u64>,
    /// Frames lost because the emulation ran out of room, not because a link's model says so.
    pub frames_lost: u64,
}

/// A handle on the running switches.
pub struct Datapath {
    calls: mpsc::Sender<Call>,
    wake: Arc<EventFd>,
}

impl Datapath {
    /// Returns the handle, and the loop for the caller to run on a thread of its own.
    /// Without `cache`, the pipeline forwards every frame itself. There are no switches until
    /// [`Self::rewire`] is called.
    pub fn prepare(
        mut receiver: FrameReceiver,
        cache: Option<KernelCache>,
        kernel_queues: KernelQueues,
        seed: Seed,
    ) -> Result<(Self, impl FnOnce() -> io::Result<()> + Send)> {
        let upcall = cache.as_ref().map(|cache| cache.upcall);
        receiver.listen(upcall).context("bind a packet socket")?;

        let mut fabric = Fabric::new(cache, kernel_queues, seed);
        fabric
            .sender
            .open_first_socket()
            .context("open a packet socket")?;

        let wake = Arc::new(EventFd::from_flags(EfdFlags::EFD_CLOEXEC)?);
        let (calls, incoming_calls) = mpsc::channel();
        let event_loop = EventLoop::new(fabric, receiver, incoming_calls, wake.clone())?;
        Ok((Self { calls, wake }, move || event_loop.run()))
    }

    /// Runs `work` on the switches' thread, and waits for its result.
    fn call<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut EventLoop) -> T + Send + 'static,
    ) -> Result<T> {
        let (result_sender, result_receiver) = mpsc::channel();
        let call: Call = Box::new(move |event_loop| {
            let result = work(event_loop);
            // Sending fails only if the caller has stopped waiting.
            let _ = result_sender.send(result);
        });
        if self.calls.send(call).is_err() {
            bail!("the switches have stopped");
        }
        self.wake.write(1)?;
        result_receiver.recv().context("the switches have stopped")
    }

    /// Makes these the switches and their ports. Controllers hear of ports that come and go.
    pub fn rewire(&self, setups: Vec<SwitchSetup>) -> Result<()> {
        Ok(self.call(|event_loop| event_loop.rewire(setups))??)
    }

    /// Tells the port on `device`, and through it the controllers, that its link has changed.
    pub fn set_link(&self, device: DeviceIndex, link: PortLink) -> Result<()> {
        self.call(move |event_loop| {
            event_loop.fabric.set_link(device, link);
            event_loop.fabric.revalidate_cache(Moment::now());
        })
    }

    /// Has the links play these traces from their start.
    pub fn start_traces(&self, traces: Vec<RateTrace>) -> Result<()> {
        self.call(|event_loop| {
            event_loop
                .fabric
                .delay_line
                .start_traces(traces, Moment::now())
        })
    }

    /// A lane that has not had a frame yet is missing.
    pub fn traced_counters(&self) -> Result<BTreeMap<Lane, TracedCounters>> {
        self.call(|event_loop| event_loop.fabric.delay_line.traced_counters(Moment::now()))
    }

    pub fn set_vlans(&self, device: DeviceIndex, vlans: PortVlans) -> Result<()> {
        self.call(move |event_loop| {
            event_loop.fabric.set_vlans(device, vlans);
            event_loop.fabric.revalidate_cache(Moment::now());
        })
    }

    /// Lends the switches to `look`, which holds up forwarding meanwhile.
    pub fn with_switches<T: Send + 'static>(
        &self,
        look: impl FnOnce(&[&Switch]) -> T + Send + 'static,
    ) -> Result<T> {
        self.call(|event_loop| {
            let fabric = &event_loop.fabric;
            let in_order = fabric.order.iter().map(|&slot| &fabric.switches[slot]);
            look(&in_order.collect::<Vec<_>>())
        })
    }

    /// The IPv4 flows that have come in at each port since the last call. Frames that pass through
    /// userspace are noted only for a few seconds after each call.
    pub fn take_flow_samples(&self) -> Result<Vec<FlowSample>> {
        self.call(|event_loop| event_loop.fabric.take_flow_samples(Moment::now()))
    }

    /// A copy of each OpenFlow message from now on, until the receiver is dropped.
    pub fn subscribe_to_messages(&self) -> Result<mpsc::Receiver<CapturedMessage>> {
        self.call(|event_loop| event_loop.controllers.tap.subscribe())
    }

    /// The switches that a second OpenFlow connection has changed, and when it first did.
    pub fn changes_by_second_connections(&self) -> Result<Vec<(SwitchId, Moment)>> {
        self.call(|event_loop| {
            let controllers = &event_loop.controllers;
            let writes = controllers.second_writes.iter();
            writes
                .map(|(&slot, &at)| (SwitchId(controllers.tap.positions[slot]), at))
                .collect()
        })
    }

    /// Returns once the frames that are waiting for the switches' thread have been handled.
    pub fn catch_up(&self) -> Result<()> {
        /// Under other traffic there are always more.
        const MOST_FRAMES: usize = 1024;
        self.call(|event_loop| event_loop.receive_frames(Moment::now(), MOST_FRAMES))
    }

    pub fn health(&self) -> Result<Health> {
        self.call(|event_loop| {
            let fabric = &event_loop.fabric;
            Health {
                rules: fabric.switches.iter().map(Switch::rule_count).sum(),
                cached_flows: fabric.cached_flows(),
                frames_in_userspace: Some(fabric.frames_handled),
                frames_lost: event_loop.receiver.lost() + fabric.frames_lost(),
            }
        })
    }
}
