//! Writes what passes a link, or the OpenFlow sessions, to a file that the caller has opened.

use std::fs::File;
use std::io::ErrorKind;
use std::os::fd::AsFd;
use std::time::{Duration, SystemTime};

use anyhow::Result;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::socket::{getsockopt, sockopt};
use testbed_switch::datapath::FrameReceiver;
use testbed_units::{Bytes, SwitchId};

use crate::linux::unix_socket::hangs_up_within;
use crate::pcapng::{CaptureFile, Conversations};
use crate::plan::Device;
use crate::protocol::{Captured, Channel, Tap};
use crate::supervisor::network::Network;

const RING_MEMORY: Bytes = Bytes(64 << 20);
/// Handled before the caller is looked at again: more than the ring holds of large frames.
const BATCH: usize = 4096;
/// How long OpenFlow messages may gather before they are written.
const POLL_PERIOD: Duration = Duration::from_millis(20);

struct Recorder {
    file: CaptureFile,
    captured: Captured,
    most: u64,
}

impl Recorder {
    fn write(&mut self, at: SystemTime, frames: Vec<Vec<u8>>) -> Result<()> {
        let room = self.most - self.captured.packets;
        for frame in frames.iter().take(room as usize) {
            self.file.write(at, frame)?;
            self.captured.packets += 1;
        }
        Ok(())
    }

    fn is_full(&self) -> bool {
        self.captured.packets == self.most
    }
}

pub fn run(
    network: &Network,
    tap: Tap,
    most: Option<u64>,
    file: File,
    caller: &Channel,
) -> Result<Captured> {
    let interface = match tap {
        Tap::Link(link, end) => &network.plan.device((link, end)).name,
        Tap::OpenFlow(_) => "openflow",
    };
    let mut recorder = Recorder {
        file: CaptureFile::new(file, interface)?,
        captured: Captured::default(),
        most: most.unwrap_or(u64::MAX),
    };
    let outcome = match tap {
        Tap::Link(link, end) => {
            let device = network.plan.device((link, end));
            record_link(network, device, &mut recorder, caller)
        }
        Tap::OpenFlow(only) => record_openflow(network, only, &mut recorder, caller),
    };
    match outcome {
        Err(why) if !has_reader_left(&why) => Err(why.context("capture")),
        _ => Ok(recorder.captured),
    }
}

/// A reader that has seen enough, such as `tshark -c`, closes its pipe.
fn has_reader_left(why: &anyhow::Error) -> bool {
    let mut io_errors = why
        .chain()
        .filter_map(|it| it.downcast_ref::<std::io::Error>());
    io_errors.any(|error| error.kind() == ErrorKind::BrokenPipe)
}

/// Bursts are written as the packets that a wire would carry, all with the burst's time.
fn record_link(
    network: &Network,
    device: &Device,
    recorder: &mut Recorder,
    caller: &Channel,
) -> Result<()> {
    let largest_burst = network.plan.largest_in_ring();
    let open = || Ok(FrameReceiver::open(largest_burst, RING_MEMORY)?);
    let mut receiver = network.sites.of(device).namespace.visit(open)?;
    receiver.tap(device.index)?;
    caller.send_ready()?;
    loop {
        let is_last_round = hangs_up_within(caller.socket(), Duration::ZERO);
        let outcome = record_batch(&mut receiver, recorder);
        recorder.captured.missed = receiver.lost();
        outcome?;
        recorder.file.flush()?;
        if is_last_round || recorder.is_full() {
            return Ok(());
        }
        // A link that goes down leaves an error on the socket, which would keep it readable.
        getsockopt(&receiver, sockopt::SocketError)?;
        let sockets = [receiver.as_fd(), caller.socket().as_fd()];
        let mut watched = sockets.map(|fd| PollFd::new(fd, PollFlags::POLLIN));
        let _ = poll(&mut watched, PollTimeout::NONE);
    }
}

/// Writes the frames that are waiting, but at most [`BATCH`] of them.
fn record_batch(receiver: &mut FrameReceiver, recorder: &mut Recorder) -> Result<()> {
    for _ in 0..BATCH {
        let mut written = Ok(());
        let had_frame = receiver.receive(|at, _, frame| {
            written = recorder.write(at, frame.to_packets());
        });
        written?;
        if !had_frame {
            break;
        }
    }
    Ok(())
}

fn record_openflow(
    network: &Network,
    only: Option<SwitchId>,
    recorder: &mut Recorder,
    caller: &Channel,
) -> Result<()> {
    let switches = network.switches.built_in_or_refer_to("ovs-ofctl snoop")?;
    let overheard = switches.subscribe_to_messages()?;
    let mut conversations = Conversations::default();
    caller.send_ready()?;
    loop {
        let is_last_round = hangs_up_within(caller.socket(), POLL_PERIOD);
        for heard in overheard.try_iter().take(2 * BATCH) {
            recorder.captured.missed = heard.missed;
            if only.is_none_or(|switch| switch.0 == heard.switch) {
                let frames = conversations.frames(
                    heard.switch as u16 + 1,
                    heard.session,
                    heard.to_switch,
                    &heard.message,
                );
                recorder.write(heard.at, frames)?;
            }
        }
        recorder.file.flush()?;
        if is_last_round || recorder.is_full() {
            return Ok(());
        }
    }
}
