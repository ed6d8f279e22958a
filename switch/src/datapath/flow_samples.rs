//! Which flows are passing, for someone who is watching. While nobody is, it costs nothing.

use std::collections::HashMap;
use std::time::Duration;

use testbed_openflow::Traffic;
use testbed_units::Moment;

use crate::cache::{Key, Sample};
use crate::device::DeviceIndex;
use crate::frame::Frame;

/// A watcher that has not asked for this long is taken to have gone.
const WATCH_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_FLOWS: usize = 65_536;

/// One flow, as one port has seen it.
pub struct FlowSample {
    /// Where the flow came in.
    pub device: DeviceIndex,
    /// The headers of one of its frames.
    pub headers: Vec<u8>,
    pub traffic: Traffic,
}

struct Flow {
    sample: Sample,
    traffic: Traffic,
}

#[derive(Default)]
pub(super) struct FlowSamples {
    flows: HashMap<Key, Flow>,
    watched_until: Moment,
}

impl FlowSamples {
    pub fn note_frame(&mut self, device: DeviceIndex, frame: &Frame, now: Moment) {
        if now < self.watched_until
            && let Some(sample) = Sample::of(device, &frame.bytes)
        {
            self.note(sample, frame.traffic());
        }
    }

    pub fn note(&mut self, sample: Sample, traffic: Traffic) {
        if traffic.packets == 0 || self.flows.len() >= MAX_FLOWS {
            return;
        }
        let flow = self.flows.entry(sample.connection_key()).or_insert(Flow {
            sample,
            traffic: Traffic::default(),
        });
        flow.traffic += traffic;
    }

    /// Returns all that was noted since the last call, and keeps watching for a while.
    pub fn take(&mut self, now: Moment) -> Vec<FlowSample> {
        self.watched_until = now + WATCH_TIMEOUT;
        self.flows
            .drain()
            .map(|(_, flow)| FlowSample {
                device: flow.sample.device,
                headers: flow.sample.bytes.into(),
                traffic: flow.traffic,
            })
            .collect()
    }
}
