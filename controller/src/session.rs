//! The controller's end of one OpenFlow connection.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::{Context, Result, bail};
use testbed_openflow::{Envelope, Framer};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::sync::mpsc;

const READ_BUFFER_BYTES: usize = 16 << 10;
const MAX_MESSAGES_PER_WRITE: usize = 4096;

/// Where to put the messages for a switch. It never waits, so a slow switch holds up no other.
pub(crate) struct Output {
    queue: mpsc::UnboundedSender<Vec<u8>>,
    unsent_bytes: Arc<AtomicUsize>,
}

impl Output {
    /// Queues a message, and returns how many bytes now wait to be written.
    pub fn send(&self, packet: &Envelope) -> usize {
        let mut bytes = Vec::new();
        // Only the packet-out of a frame near 64 KiB can be too long, and it has to be dropped.
        let _ = packet.emit(&mut bytes);
        let length = bytes.len();
        // If the connection is lost, its task says so by ending.
        let _ = self.queue.send(bytes);
        self.unsent_bytes.fetch_add(length, Ordering::Relaxed) + length
    }
}

/// Returns the connection's output, and a task for the caller to run. The task sends what `wrap`
/// makes of each incoming message to `inputs`, and ends with the connection.
pub(crate) fn open<Input>(
    stream: impl AsyncRead + AsyncWrite,
    inputs: mpsc::Sender<Input>,
    wrap: impl Fn(Envelope) -> Input,
) -> (Output, impl Future<Output = Result<()>>) {
    let (queue, queued) = mpsc::unbounded_channel();
    let unsent_bytes = Arc::new(AtomicUsize::new(0));
    let output = Output {
        queue,
        unsent_bytes: unsent_bytes.clone(),
    };
    let (reader, writer) = tokio::io::split(stream);
    let task = async {
        tokio::select! {
            ended = read_messages(reader, inputs, wrap) => ended,
            ended = write_messages(writer, queued, unsent_bytes) => ended,
        }
    };
    (output, task)
}

async fn read_messages<Input>(
    mut reader: impl AsyncRead + Unpin,
    inputs: mpsc::Sender<Input>,
    wrap: impl Fn(Envelope) -> Input,
) -> Result<()> {
    let mut framer = Framer::default();
    let mut buffer = vec![0; READ_BUFFER_BYTES];
    loop {
        let count = reader.read(&mut buffer).await?;
        if count == 0 {
            bail!("the switch closed the connection");
        }
        framer.push(&buffer[..count]);
        while let Some(raw) = framer.pop()? {
            // The controller has no use for a message that the codec does not know.
            if let Ok(packet) = Envelope::parse(&raw) {
                inputs.send(wrap(packet)).await.ok().context("stopped")?;
            }
        }
    }
}

async fn write_messages(
    mut writer: impl AsyncWrite + Unpin,
    mut queued: mpsc::UnboundedReceiver<Vec<u8>>,
    unsent_bytes: Arc<AtomicUsize>,
) -> Result<()> {
    let mut batch = Vec::new();
    while queued.recv_many(&mut batch, MAX_MESSAGES_PER_WRITE).await > 0 {
        let bytes = std::mem::take(&mut batch).concat();
        writer.write_all(&bytes).await?;
        unsent_bytes.fetch_sub(bytes.len(), Ordering::Relaxed);
    }
    Ok(())
}
