//! Which flows are passing, for someone who is watching. While nobody is, it costs nothing.

use std::collections::HashMap;
use std::time::Duration;

use testbed_openflow::Traffic;
use testbed_units::Moment;

use crate::DeviceIndex;
use crate::cache::{Key, Sample};
use crate::frame::Frame;

const ATTENTION: Duration = Duration::from_secs(5);
const MOST_FLOWS: usize = 65_536;

pub struct Sighting {
    /// Where it came in.
    pub device: DeviceIndex,
    /// Of one of its frames.
    pub headers: Vec<u8>,
    pub traffic: Traffic,
}

#[derive(Default)]
pub(super) struct Sightings {
    flows: HashMap<Key, (Sample, Traffic)>,
    watched_until: Moment,
}

impl Sightings {
    pub fn note_frame(&mut self, device: DeviceIndex, frame: &Frame, now: Moment) {
        if now < self.watched_until
            && let Some(sample) = Sample::of(device, &frame.bytes)
        {
            self.note(sample, frame.traffic());
        }
    }

    fn note(&mut self, sample: Sample, traffic: Traffic) {
        if traffic.packets > 0 && self.flows.len() < MOST_FLOWS {
            self.flows
                .entry(sample.key(true))
                .or_insert((sample, Traffic::default()))
                .1 += traffic;
        }
    }

    /// All since the last call, with what the kernel has `cached`.
    pub fn take(
        &mut self,
        cached: impl Iterator<Item = (Sample, Traffic)>,
        now: Moment,
    ) -> Vec<Sighting> {
        self.watched_until = now + ATTENTION;
        cached.for_each(|(sample, traffic)| self.note(sample, traffic));
        let flows = self.flows.drain().map(|(_, flow)| flow);
        flows
            .map(|(sample, traffic)| Sighting {
                device: sample.device,
                headers: sample.bytes.into(),
                traffic,
            })
            .collect()
    }
}
