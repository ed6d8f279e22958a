//! The host's side of the differential test: an OpenFlow channel to the switch, a socket that sends
//! into port 1, and a tap behind each of the ports 2 to 4.

use std::io::{Read, Write};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::time::Duration;

use nix::sys::socket::{AddressFamily, LinkAddr, SockFlag, SockType, bind, socket};
use testbed_openflow::*;
use testbed_switch::DeviceIndex;
use testbed_switch::datapath::FrameReceiver;
use testbed_units::Bytes;

use crate::bench::eventually;

/// A switch that takes longer than this to answer has hung.
const LONGEST_SILENCE: Duration = Duration::from_secs(120);

/// The frames that have left one port.
pub type Frames = Vec<Vec<u8>>;

pub struct Rig {
    switch: UnixStream,
    framer: Framer,
    pub sender: OwnedFd,
    taps: Vec<FrameReceiver>,
    /// How many frames have gone out through `sender`.
    pub sent: u64,
}

/// The link-layer address of the host's device with this number.
fn device(number: usize) -> LinkAddr {
    let name = format!("h1-eth{number}");
    nix::ifaddrs::getifaddrs()
        .unwrap()
        .filter(|interface| interface.interface_name == name)
        .find_map(|interface| interface.address?.as_link_addr().copied())
        .unwrap()
}

fn open_tap(number: usize) -> FrameReceiver {
    let tap = FrameReceiver::open(Bytes(200), Bytes(8 << 20)).unwrap();
    let index = DeviceIndex(device(number).ifindex() as u16);
    tap.tap(index).unwrap();
    tap
}

impl Rig {
    pub fn new(switch: &Path) -> Self {
        let sender = socket(
            AddressFamily::Packet,
            SockType::Raw,
            SockFlag::empty(),
            None,
        )
        .unwrap();
        bind(sender.as_raw_fd(), &device(0)).unwrap();
        let switch = UnixStream::connect(switch).unwrap();
        switch.set_read_timeout(Some(LONGEST_SILENCE)).unwrap();
        Self {
            switch,
            framer: Framer::default(),
            sender,
            taps: (1..4).map(open_tap).collect(),
            sent: 0,
        }
    }

    /// Sends the message and a barrier, and returns the replies that came before the barrier's.
    pub fn ask(&mut self, message: Message) -> Vec<MultipartReply> {
        let mut bytes = Vec::new();
        for message in [message, Message::BarrierRequest] {
            Envelope { xid: 1, message }.emit(&mut bytes).unwrap();
        }
        self.switch.write_all(&bytes).unwrap();
        let mut replies = Vec::new();
        loop {
            match self.next_message() {
                Message::BarrierReply => return replies,
                Message::MultipartReply(page) => replies.push(page.reply),
                Message::Error(failure) => panic!("{}", failure.code),
                _ => {}
            }
        }
    }

    fn next_message(&mut self) -> Message {
        loop {
            if let Some(raw) = self.framer.pop().unwrap() {
                return Envelope::parse(&raw).unwrap().message;
            }
            let mut buffer = [0; 4096];
            let count = self.switch.read(&mut buffer).unwrap();
            assert!(count > 0, "the switch has hung up");
            self.framer.push(&buffer[..count]);
        }
    }

    pub fn stats(&mut self, request: MultipartRequest) -> MultipartReply {
        self.ask(Message::MultipartRequest(request)).remove(0)
    }

    pub fn ports(&mut self) -> Vec<PortStats> {
        let reply = self.stats(MultipartRequest::PortStats(PortNo::ANY));
        let MultipartReply::PortStats(ports) = reply else {
            panic!("the reply is not about ports")
        };
        ports
    }

    /// The packets and bytes that each queue of a port has sent.
    pub fn queues(&mut self, port: PortNo) -> Vec<Traffic> {
        let queue = QueueFilter::ALL_QUEUES;
        let reply = self.stats(MultipartRequest::QueueStats(QueueFilter { port, queue }));
        let MultipartReply::QueueStats(queues) = reply else {
            panic!("the reply is not about queues")
        };
        let sent = |queue: &QueueStats| Traffic {
            packets: queue.packets,
            bytes: queue.bytes,
        };
        queues.iter().map(sent).collect()
    }

    fn await_all_sent(&mut self) {
        eventually("the switch has received every frame", || {
            self.ports()[0].received.packets >= self.sent
        });
    }

    /// Each tapped port's frames, once as many have come as the switch says that it has sent.
    pub fn collect(&mut self, before: &[PortStats]) -> Vec<Frames> {
        self.await_all_sent();
        let now = self.ports();
        let mut frames_by_port = Vec::new();
        for (index, tap) in self.taps.iter_mut().enumerate() {
            // The first port is the sender's, and has no tap.
            frames_by_port.push(drain(tap, &before[index + 1], &now[index + 1]));
        }
        frames_by_port
    }
}

/// Waits for the frames that a port sent between two readings of its counters, and sorts them.
fn drain(tap: &mut FrameReceiver, before: &PortStats, now: &PortStats) -> Frames {
    let packets = now.sent.packets - before.sent.packets;
    let bytes = now.sent.bytes - before.sent.bytes;
    let mut frames = Vec::new();
    eventually("all frames arrive", || {
        while tap.receive(|_, _, frame| frames.extend(frame.to_packets())) {}
        frames.len() as u64 >= packets
    });
    assert_eq!(frames.concat().len() as u64, bytes);
    frames.sort();
    frames
}
