//! Which switch port each network device is, and the state of its link.

use std::collections::HashMap;

use testbed_openflow::PortNo;
use testbed_units::{QueueId, Rate};

use super::delay_line::Impairment;
use super::marking::BacklogReader;
use crate::device::DeviceIndex;
use crate::pipeline::{Forwarding, QueueUse};

/// The state of the link on a port.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct PortLink {
    pub up: bool,
    pub rate: Option<Rate>,
    pub arriving: Impairment,
    pub leaving: Impairment,
}

/// A port that a switch is to have.
pub struct PortSetup {
    pub number: PortNo,
    pub name: String,
    pub mac: [u8; 6],
    pub device: DeviceIndex,
    pub link: PortLink,
}

/// The ways in which the switches learn of the links' queues, which are the kernel's.
pub struct KernelQueues {
    pub read_counters: QueueReader,
    pub read_backlog: BacklogReader,
}

/// Reads the kernel's counters of the queues of all devices that have any. It is called on the
/// switches' thread, once for each request for queue statistics.
pub type QueueReader = Box<dyn FnMut() -> anyhow::Result<QueuesByDevice> + Send>;
pub type QueuesByDevice = HashMap<DeviceIndex, [QueueUse; QueueId::COUNT]>;

/// The port that a device is.
#[derive(Clone, Copy)]
pub(super) struct Attachment {
    /// The switch's slot in the fabric.
    pub switch: usize,
    pub port: PortNo,
    pub link: PortLink,
}

#[derive(Default)]
pub(super) struct Ports {
    pub by_device: HashMap<DeviceIndex, Attachment>,
    pub devices: HashMap<(usize, PortNo), DeviceIndex>,
}

impl Ports {
    pub fn attach(&mut self, device: DeviceIndex, attachment: Attachment) {
        self.by_device.insert(device, attachment);
        let port = (attachment.switch, attachment.port);
        self.devices.insert(port, device);
    }

    pub fn detach(&mut self, device: DeviceIndex) -> Option<Attachment> {
        let attachment = self.by_device.remove(&device)?;
        self.devices.remove(&(attachment.switch, attachment.port));
        Some(attachment)
    }

    /// Where the kernel should send the copies. Returns `None` if the packets must pass through
    /// userspace, to reach the delay line or a controller.
    pub fn kernel_outputs(
        &self,
        from: DeviceIndex,
        forwarding: &Forwarding,
    ) -> Option<Vec<DeviceIndex>> {
        let source = self.by_device.get(&from)?;
        if !source.link.arriving.is_none() {
            return None;
        }
        let mut outputs = Vec::new();
        for departure in &forwarding.departures {
            let device = *self.devices.get(&(source.switch, departure.port()))?;
            if !self.by_device[&device].link.leaving.is_none() {
                return None;
            }
            outputs.push(device);
        }
        Some(outputs)
    }
}
