//! Requests about queueing disciplines and filters. Layouts are those of `linux/pkt_sched.h`.

use std::os::fd::{AsRawFd, BorrowedFd};
use std::time::Duration;

use anyhow::Result;
use netlink_packet_core::{DefaultNla, Emitable, NLM_F_CREATE, NLM_F_REPLACE};
use netlink_packet_route::RouteNetlinkMessage as Message;
use netlink_packet_route::tc::{
    TcAttribute, TcBpfFlags, TcFilterBpfOption, TcHandle, TcMessage, TcOption,
};
use testbed_switch::DeviceIndex;
use testbed_units::{Bytes, Share};

use super::namespace::{NetworkNamespace, on_own_thread};
use super::netlink::{Change, Netlink};
use crate::plan::{Qdisc, Stack, TokenBucket};

const TCA_OPTIONS: u16 = 2;
pub(super) const TBF_PARAMETERS: u16 = 1;
pub(super) const TBF_RATE64: u16 = 4;
const TBF_PEAK_RATE64: u16 = 5;
const TBF_BURST: u16 = 6;
const TBF_PEAK_BURST: u16 = 7;
/// At this peak rate, the kernel works out that any burst takes no time.
const PEAK_BYTES_PER_SECOND: u64 = 1 << 60;
const LINKLAYER_ETHERNET: u8 = 1;
const NETEM_RATE: u16 = 6;
const NETEM_RATE64: u16 = 8;
pub(super) const NETEM_LATENCY64: u16 = 10;
pub(super) const NETEM_JITTER64: u16 = 11;

/// Netem never holds this many packets: the queue is the token bucket's.
const NETEM_PACKET_LIMIT: u32 = 10_000_000;
/// Given a rate, however high, netem keeps packets in order despite jitter.
const NETEM_BYTES_PER_SECOND: u64 = 1 << 50;
const FILTER_PRIORITY: u32 = 1;
const FIFO_HANDLES: [u16; 2] = [0x100, 0x101];

pub(super) fn tc_message(
    device: DeviceIndex,
    parent: TcHandle,
    major: u16,
    kind: &str,
) -> TcMessage {
    let mut message = TcMessage::with_index(device.0.into());
    message.header.parent = parent;
    message.header.handle = TcHandle { major, minor: 0 };
    message.attributes.push(TcAttribute::Kind(kind.into()));
    message
}

pub(super) fn words(words: &[u32]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_ne_bytes()).collect()
}

pub(super) fn attribute(kind: u16, value: impl Into<Vec<u8>>) -> Vec<u8> {
    let attribute = DefaultNla::new(kind, value.into());
    let mut bytes = vec![0; attribute.buffer_len()];
    attribute.emit(&mut bytes);
    bytes
}

/// `tc_ratespec`. A rate that it cannot hold needs an attribute of its own too.
pub(super) fn rate_specification(bytes_per_second: u64) -> Vec<u8> {
    let link_layer = u32::from_ne_bytes([0, LINKLAYER_ETHERNET, 0, 0]);
    let narrow_rate = bytes_per_second.try_into().unwrap_or(u32::MAX);
    words(&[link_layer, 0, narrow_rate])
}

fn token_bucket_options(bucket: TokenBucket) -> Vec<u8> {
    let rate = bucket.rate.bytes_per_second();
    // The kernel cuts bursts to the smaller of its two buckets. The second is for a peak rate, and
    // that is so high that it holds nothing back.
    let has_peak = bucket.largest_burst < bucket.size;
    let peak_rate = if has_peak { PEAK_BYTES_PER_SECOND } else { 0 };
    // `tc_tbf_qopt`: the rate, the peak rate and the limit. Attributes override the rest.
    let parameters = [
        rate_specification(rate),
        rate_specification(peak_rate),
        words(&[bucket.queue.0 as u32, 0, 0]),
    ];
    let mut attributes = vec![
        attribute(TBF_PARAMETERS, parameters.concat()),
        attribute(TBF_RATE64, rate.to_ne_bytes()),
        attribute(TBF_BURST, words(&[bucket.size.0 as u32])),
    ];
    if has_peak {
        let largest_burst = words(&[bucket.largest_burst.0 as u32]);
        attributes.push(attribute(TBF_PEAK_RATE64, peak_rate.to_ne_bytes()));
        attributes.push(attribute(TBF_PEAK_BURST, largest_burst));
    }
    attributes.concat()
}

/// Netem counts a chance in parts of the largest `u32`.
pub(super) fn netem_loss(loss: Share) -> u32 {
    (loss.0 * f64::from(u32::MAX)) as u32
}

fn netem_options(delay: Duration, jitter: Duration, loss: Share) -> Vec<u8> {
    let loss = netem_loss(loss);
    let parts = [
        // `tc_netem_qopt`, of which only the limit and the loss are set.
        words(&[0, NETEM_PACKET_LIMIT, loss, 0, 0, 0]),
        attribute(NETEM_LATENCY64, (delay.as_nanos() as u64).to_ne_bytes()),
        attribute(NETEM_JITTER64, (jitter.as_nanos() as u64).to_ne_bytes()),
        attribute(NETEM_RATE, words(&[u32::MAX, 0, 0, 0])),
        attribute(NETEM_RATE64, NETEM_BYTES_PER_SECOND.to_ne_bytes()),
    ];
    parts.concat()
}

pub(super) fn options_attribute(options: Vec<u8>) -> TcAttribute {
    TcAttribute::Other(DefaultNla::new(TCA_OPTIONS, options))
}

/// What hangs from the token bucket or netem that has this handle.
pub(super) fn below(handle: u16) -> TcHandle {
    TcHandle {
        major: handle,
        minor: 1,
    }
}

/// Creates each qdisc of `stack` under the one before, or changes it in place if it is there. Its
/// priority queues are left to [`super::htb`].
pub fn set_qdiscs(device: DeviceIndex, name: &str, stack: &Stack) -> Vec<Change> {
    let mut changes = Vec::new();
    let mut parent = TcHandle::ROOT;
    for (handle, qdisc) in stack.by_handle() {
        changes.push(set_qdisc(device, name, parent, handle, qdisc));
        parent = below(handle);
    }
    changes
}

fn set_qdisc(
    device: DeviceIndex,
    name: &str,
    parent: TcHandle,
    handle: u16,
    qdisc: Qdisc,
) -> Change {
    let (kind, options) = match qdisc {
        Qdisc::TokenBucket(bucket) => ("tbf", token_bucket_options(bucket)),
        Qdisc::Netem {
            delay,
            jitter,
            loss,
        } => ("netem", netem_options(delay, jitter, loss)),
    };
    let mut message = tc_message(device, parent, handle, kind);
    message.attributes.push(options_attribute(options));
    Change {
        what: format!("shape {name} with {kind}"),
        message: Message::NewQueueDiscipline(message),
        flags: NLM_F_CREATE,
    }
}

/// Gives the token bucket with the handle `bucket` a new, empty queue. The kernel replaces a qdisc
/// only by one with another handle, so two are put there in turn.
pub fn empty_queue(device: DeviceIndex, bucket: u16, room: Bytes) -> [Change; 2] {
    FIFO_HANDLES.map(|handle| set_fifo(device, below(bucket), handle, room))
}

/// Puts a FIFO in the place of what hangs from `parent`, or resizes it if it is there.
pub(super) fn set_fifo(device: DeviceIndex, parent: TcHandle, handle: u16, room: Bytes) -> Change {
    let mut message = tc_message(device, parent, handle, "bfifo");
    let options = words(&[room.0 as u32]);
    message.attributes.push(options_attribute(options));
    Change {
        what: "make a queue".into(),
        message: Message::NewQueueDiscipline(message),
        flags: NLM_F_CREATE | NLM_F_REPLACE,
    }
}

/// Whether [`empty_queue`] has put the qdisc with this handle there.
pub fn is_own_fifo(handle: u16) -> bool {
    FIFO_HANDLES.contains(&handle)
}

/// Removes the device's root qdisc, with all below it. The kernel refuses if there is none.
pub fn remove_qdiscs(device: DeviceIndex, name: &str) -> Change {
    let mut message = TcMessage::with_index(device.0.into());
    message.header.parent = TcHandle::ROOT;
    Change {
        what: format!("remove the qdiscs of {name}"),
        message: Message::DelQueueDiscipline(message),
        flags: 0,
    }
}

pub(super) fn try_changes(changes: Vec<Change>) -> Result<()> {
    on_own_thread(|| {
        NetworkNamespace::enter_new()?;
        Netlink::open()?.apply(changes)
    })
}

/// The qdisc from which a device's filters of incoming frames hang.
pub(super) fn new_clsact(device: DeviceIndex) -> Message {
    let clsact = tc_message(device, TcHandle::CLSACT, TcHandle::CLSACT.major, "clsact");
    Message::NewQueueDiscipline(clsact)
}

/// A message about the BPF filters of this priority, which see every frame that comes in.
pub(super) fn ingress_filter(device: DeviceIndex, priority: u32) -> TcMessage {
    let ingress = TcHandle {
        minor: TcHandle::MIN_INGRESS,
        ..TcHandle::CLSACT
    };
    let mut filter = tc_message(device, ingress, 0, "bpf");
    let every_protocol = (libc::ETH_P_ALL as u16).to_be();
    filter.header.info = priority << 16 | u32::from(every_protocol);
    filter
}

/// Attaches an eBPF program through clsact, since kernels before 6.6 lack tcx.
pub fn attach_to_ingress(device: DeviceIndex, program: BorrowedFd) -> [Change; 2] {
    let mut filter = ingress_filter(device, FILTER_PRIORITY);
    filter.attributes.push(TcAttribute::Options(vec![
        TcOption::Bpf(TcFilterBpfOption::ProgFd(program.as_raw_fd() as u32)),
        TcOption::Bpf(TcFilterBpfOption::ProgName("testbed".into())),
        TcOption::Bpf(TcFilterBpfOption::Flags(TcBpfFlags::DirectAction)),
    ]));
    [new_clsact(device), Message::NewTrafficFilter(filter)].map(|message| Change {
        what: "attach the flow cache".into(),
        message,
        flags: NLM_F_CREATE,
    })
}
