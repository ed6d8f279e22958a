//! The controller's end of one OpenFlow connection.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::{Context, Result, bail};
use testbed_openflow::{Framer, Packet};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::sync::mpsc;

const WRITTEN_AT_ONCE: usize = 4096;

/// Where to put a switch's messages. It never waits, so a slow switch holds up no other.
pub(crate) struct Output {
    queue: mpsc::UnboundedSender<Vec<u8>>,
    unsent: Arc<AtomicUsize>,
}

impl Output {
    /// Returns the bytes that are waiting. A lost connection is for its task to announcement.
    pub fn send(&self, packet: &Packet) -> usize {
        let mut bytes = Vec::new();
        // Only the packet-out of a frame near 64 KiB can be too long, and that one has to be dropped.
        let _ = packet.emit(&mut bytes);
        let length = bytes.len();
        let _ = self.queue.send(bytes);
        self.unsent.fetch_add(length, Ordering::Relaxed) + length
    }
}

/// The task puts what `wrap` makes of each message into `events`, and ends with the connection.
pub(crate) fn open<E>(
    stream: impl AsyncRead + AsyncWrite,
    events: mpsc::Sender<E>,
    wrap: impl Fn(Packet) -> E,
) -> (Output, impl Future<Output = Result<()>>) {
    let ((queue, mut queued), unsent) = (
        mpsc::unbounded_channel::<Vec<u8>>(),
        Arc::new(AtomicUsize::new(0)),
    );
    let output = Output {
        queue,
        unsent: unsent.clone(),
    };
    let (mut reader, mut writer) = tokio::io::split(stream);
    let read = async move {
        let (mut framer, mut buffer) = (Framer::default(), vec![0; 16 << 10]);
        loop {
            match reader.read(&mut buffer).await? {
                0 => bail!("the switch closed the connection"),
                count => framer.push(&buffer[..count]),
            }
            while let Some(raw) = framer.pop()? {
                // What the codec does not know, the controller has no use for.
                if let Ok(packet) = Packet::parse(&raw) {
                    events.send(wrap(packet)).await.ok().context("stopped")?;
                }
            }
        }
    };
    let write = async move {
        let mut batch = Vec::new();
        while queued.recv_many(&mut batch, WRITTEN_AT_ONCE).await > 0 {
            let bytes = std::mem::take(&mut batch).concat();
            writer.write_all(&bytes).await?;
            unsent.fetch_sub(bytes.len(), Ordering::Relaxed);
        }
        Ok(())
    };
    (output, async {
        tokio::select! {
            ended = read => ended,
            ended = write => ended,
        }
    })
}
