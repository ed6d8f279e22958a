//! Runs switches on the devices of the calling thread's network namespace.

mod delay_line;
mod event_loop;
mod fabric;
mod session;
mod sightings;
mod sockets;
mod wiretap;

use std::io;
use std::os::unix::net::UnixListener;
use std::sync::{Arc, mpsc};

use anyhow::{Context, Result};
use nix::sys::eventfd::{EfdFlags, EventFd};
use testbed_openflow::PortNo;
use testbed_units::{Moment, Seed};

use crate::pipeline::Switch;
use crate::{DeviceIndex, KernelCache};
pub use delay_line::{DelayLine, Impairment, Lane};
use event_loop::{Call, EventLoop};
use fabric::Fabric;
pub use fabric::PortLink;
pub use sightings::Sighting;
pub use sockets::{Receiver, take_drop_count};
pub use wiretap::Overheard;

pub struct SwitchSetup {
    /// The pipeline, with its ports.
    pub switch: Switch,
    pub devices: Vec<(PortNo, DeviceIndex, PortLink)>,
    /// Where controllers connect.
    pub listener: Option<UnixListener>,
}

/// How the datapath is coping.
#[derive(Clone, Copy, Debug)]
pub struct Health {
    pub rules: usize,
    /// `None` without the eBPF cache.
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
    /// Without `cache`, the pipeline forwards every frame itself.
    pub fn prepare(
        setups: Vec<SwitchSetup>,
        mut receiver: Receiver,
        cache: Option<KernelCache>,
        seed: Seed,
    ) -> Result<(Self, impl FnOnce() -> io::Result<()> + Send)> {
        receiver
            .listen(cache.as_ref().map(|cache| cache.upcall))
            .context("bind a packet socket")?;
        let (switches, wiring): (Vec<_>, Vec<_>) = setups
            .into_iter()
            .map(|setup| (setup.switch, (setup.devices, setup.listener)))
            .unzip();
        let mut fabric = Fabric::new(switches, cache, seed);
        fabric.sender.grow().context("open a packet socket")?;
        let mut listeners = Vec::new();
        for (index, (devices, listener)) in wiring.into_iter().enumerate() {
            devices
                .into_iter()
                .for_each(|(port, device, link)| fabric.attach(device, index, port, link));
            listeners.extend(listener.map(|listener| (index, listener)));
        }
        let wake = Arc::new(EventFd::from_flags(EfdFlags::EFD_CLOEXEC)?);
        let (calls, called) = mpsc::channel();
        let event_loop = EventLoop::new(fabric, receiver, listeners, called, wake.clone())?;
        Ok((Self { calls, wake }, move || event_loop.run()))
    }

    fn call<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut EventLoop) -> T + Send + 'static,
    ) -> Result<T> {
        let (answer, answered) = mpsc::channel();
        let call: Call = Box::new(move |event_loop| drop(answer.send(work(event_loop))));
        self.calls
            .send(call)
            .ok()
            .context("the switches have stopped")?;
        self.wake.write(1)?;
        answered.recv().context("the switches have stopped")
    }

    /// Tells the port on `device`, and through it the controllers, that its link has changed.
    pub fn set_link(&self, device: DeviceIndex, link: PortLink) -> Result<()> {
        self.call(move |EventLoop { fabric, .. }| {
            fabric.set_link(device, link);
            fabric.settle(Moment::now());
        })
    }

    /// Lends the switches to `look`, which holds up forwarding meanwhile.
    pub fn inspect<T: Send + 'static>(
        &self,
        look: impl FnOnce(&[Switch]) -> T + Send + 'static,
    ) -> Result<T> {
        self.call(|event_loop| look(&event_loop.fabric.switches))
    }

    /// The IPv4 flows that have come in at each port since this was last asked, if that was a moment ago.
    pub fn sightings(&self) -> Result<Vec<Sighting>> {
        self.call(|event_loop| event_loop.fabric.sightings(Moment::now()))
    }

    /// A copy of each OpenFlow message from now on, until the receiver is dropped.
    pub fn overhear(&self) -> Result<mpsc::Receiver<Overheard>> {
        self.call(|event_loop| event_loop.wiretap.subscribe())
    }

    pub fn health(&self) -> Result<Health> {
        self.call(
            |EventLoop {
                 fabric, receiver, ..
             }| Health {
                rules: fabric.switches.iter().map(Switch::rule_count).sum(),
                cached_flows: fabric.cached_flows(),
                frames_in_userspace: Some(fabric.frames_handled),
                frames_lost: receiver.lost()
                    + fabric.sender.lost
                    + fabric.delay_line.overflows
                    + fabric.packet_ins_lost,
            },
        )
    }
}
