//! Marks packets with ECN's "congestion experienced" while a link's queue is long, as the switches
//! of a DCTCP network do. The queue is the kernel's, but this needs no qdisc that can mark.

use testbed_openflow::{Action, Field, PortNo};
use testbed_units::Bytes;

use crate::device::DeviceIndex;
use crate::edit;
use crate::frame::Frame;
use crate::headers::{Context, Headers};

const NOT_CAPABLE: u128 = 0;
const CONGESTION_EXPERIENCED: u128 = 3;

/// Asks the kernel how much is waiting in a device's queue. It is called on the switches' thread.
pub type BacklogReader = Box<dyn FnMut(DeviceIndex) -> Option<Bytes> + Send>;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Marking {
    /// The device that has the queue. It may be in a host.
    pub queue: DeviceIndex,
    pub above: Bytes,
}

impl Marking {
    /// A packet of a sender that would not understand the mark is left as it is.
    pub(super) fn apply(self, frame: &mut Frame, read_backlog: &mut BacklogReader) {
        let headers = Headers::parse(Context::arriving_at(PortNo::ANY), &frame.bytes);
        let is_capable = headers
            .get(Field::IpEcn)
            .is_some_and(|bits| bits != NOT_CAPABLE);
        if is_capable && read_backlog(self.queue).is_some_and(|backlog| backlog > self.above) {
            // Only a change to the time to live can fail.
            let _ = edit::apply(frame, &Action::set(Field::IpEcn, CONGESTION_EXPERIENCED));
        }
    }
}
