//! Writes what passes a link, or the OpenFlow sessions, to a file that the caller has opened.

use std::fs::File;
use std::io::{BufWriter, ErrorKind, Write};
use std::os::fd::AsFd;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::socket::{getsockopt, sockopt};
use testbed_switch::datapath::FrameReceiver;
use testbed_units::{Bytes, SwitchId};

use crate::linux::unix_socket::hangs_up_within;
use crate::pcapng::{self, Conversations};
use crate::plan::Device;
use crate::protocol::{Captured, Channel, Tap};
use crate::supervisor::network::Network;

const RING_MEMORY: Bytes = Bytes(64 << 20);
/// Handled before the caller is looked at again: more than the ring holds of large frames.
const BATCH: usize = 4096;
const GLANCE: Duration = Duration::from_millis(20);

struct Recorder {
    file: BufWriter<File>,
    captured: Captured,
    most: u64,
}

impl Recorder {
    fn write(&mut self, at: SystemTime, frames: Vec<Vec<u8>>) -> std::io::Result<()> {
        for frame in frames
            .iter()
            .take((self.most - self.captured.packets) as usize)
        {
            self.file.write_all(&pcapng::packet(at, frame))?;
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
    let mut recorder = Recorder {
        file: BufWriter::new(file),
        captured: Captured::default(),
        most: most.unwrap_or(u64::MAX),
    };
    let outcome = match tap {
        Tap::Link(link, end) => record_link(
            network,
            network.plan.device((link, end)),
            &mut recorder,
            caller,
        ),
        Tap::OpenFlow(only) => record_openflow(network, only, &mut recorder, caller),
    };
    // A reader that has seen enough, such as `tshark -c`, closes its pipe.
    let reader_left = |why: &anyhow::Error| {
        why.downcast_ref::<std::io::Error>()
            .is_some_and(|e| e.kind() == ErrorKind::BrokenPipe)
    };
    outcome
        .or_else(|why| if reader_left(&why) { Ok(()) } else { Err(why) })
        .context("capture")?;
    Ok(recorder.captured)
}

/// Bursts are written as the packets that a wire would carry, all with the burst's time.
fn record_link(
    network: &Network,
    device: &Device,
    recorder: &mut Recorder,
    caller: &Channel,
) -> Result<()> {
    let open = || {
        Ok(FrameReceiver::open(
            network.plan.largest_burst,
            RING_MEMORY,
        )?)
    };
    let mut receiver = network.sites.of(device).namespace.visit(open)?;
    receiver.tap(device.index)?;
    recorder.file.write_all(&pcapng::header(&device.name))?;
    caller.send_ready()?;
    loop {
        let is_last_round = hangs_up_within(caller.socket(), Duration::ZERO);
        let mut outcome = Ok(());
        for _ in 0..BATCH {
            if outcome.is_err()
                || !receiver
                    .receive(|at, _, frame| outcome = recorder.write(at, frame.to_packets()))
            {
                break;
            }
        }
        recorder.captured.missed = receiver.lost();
        outcome.and_then(|()| recorder.file.flush())?;
        if is_last_round || recorder.is_full() {
            return Ok(());
        }
        // A link that goes down leaves an error on the socket, which would keep it readable.
        getsockopt(&receiver, sockopt::SocketError)?;
        let watched = [receiver.as_fd(), caller.socket().as_fd()];
        let _ = poll(
            &mut watched.map(|fd| PollFd::new(fd, PollFlags::POLLIN)),
            PollTimeout::NONE,
        );
    }
}

fn record_openflow(
    network: &Network,
    only: Option<SwitchId>,
    recorder: &mut Recorder,
    caller: &Channel,
) -> Result<()> {
    let (overheard, mut conversations) = (
        network
            .switches
            .built_in("ovs-ofctl snoop")?
            .subscribe_to_messages()?,
        Conversations::default(),
    );
    recorder.file.write_all(&pcapng::header("openflow"))?;
    caller.send_ready()?;
    loop {
        let is_last_round = hangs_up_within(caller.socket(), GLANCE);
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
