//! Reads the qdiscs that the kernel has. Layouts are those of `linux/rtnetlink.h` and
//! `linux/gen_stats.h`.

use std::collections::HashMap;

use anyhow::Result;
use netlink_packet_route::RouteNetlinkMessage as Message;
use netlink_packet_route::tc::TcMessage;
use testbed_switch::DeviceIndex;
use testbed_units::Bytes;

use super::netlink::{Netlink, find_attribute, u32_at, u64_at};

// Offsets in `tcmsg`.
const DEVICE_OFFSET: usize = 4;
const HANDLE_OFFSET: usize = 8;
const ATTRIBUTES_OFFSET: usize = 20;

const STATISTICS_BASIC: u16 = 1;
const STATISTICS_QUEUE: u16 = 3;
// Offsets in `gnet_stats_queue`.
const BACKLOG_OFFSET: usize = 4;
const DROPS_OFFSET: usize = 8;

#[derive(Clone, Debug, Default)]
pub struct FoundQdisc {
    /// The major number of its handle.
    pub handle: u16,
    pub sent: Bytes,
    pub backlog: Bytes,
    /// A burst that is dropped whole counts once.
    pub drops: u32,
}

/// The qdiscs of each device in the socket's namespace.
pub fn read(netlink: &mut Netlink) -> Result<HashMap<DeviceIndex, Vec<FoundQdisc>>> {
    let mut by_device: HashMap<_, Vec<_>> = HashMap::new();
    let request = Message::GetQueueDiscipline(TcMessage::default());
    netlink.dump(request, |entry| {
        if let Some((device, qdisc)) = parse(entry) {
            by_device.entry(device).or_default().push(qdisc);
        }
    })?;
    Ok(by_device)
}

fn parse(entry: &[u8]) -> Option<(DeviceIndex, FoundQdisc)> {
    let device = DeviceIndex(u32_at(entry, DEVICE_OFFSET)?.try_into().ok()?);
    let attributes = entry.get(ATTRIBUTES_OFFSET..)?;
    let statistics = find_attribute(attributes, libc::TCA_STATS2)?;
    let basic = find_attribute(statistics, STATISTICS_BASIC)?;
    let queue = find_attribute(statistics, STATISTICS_QUEUE)?;
    let qdisc = FoundQdisc {
        handle: (u32_at(entry, HANDLE_OFFSET)? >> 16) as u16,
        sent: Bytes(u64_at(basic, 0)?),
        backlog: Bytes(u32_at(queue, BACKLOG_OFFSET)?.into()),
        drops: u32_at(queue, DROPS_OFFSET)?,
    };
    Some((device, qdisc))
}
