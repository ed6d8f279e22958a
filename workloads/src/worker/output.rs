//! The job's output. Each host of a replica chain writes a part while passing it on to the next.

use std::net::SocketAddrV4;
use std::sync::Arc;

use anyhow::{Context, Result};
use axum::body::Body;
use bytes::Bytes;
use futures_util::{StreamExt, stream};
use hyper::Method;
use tokio::sync::mpsc;

use super::{REPLICA_PORT, Worker, client};
use crate::job::ReduceId;
use crate::protocol::Report;
use crate::records::Summary;
use crate::storage::{Buffer, REQUEST_BYTES};

/// Enough to keep the stages of a write busy at once.
pub(super) const QUEUED_PIECES: usize = 2;

fn part_file(reduce: ReduceId) -> String {
    format!("part-{:05}", reduce.0)
}

/// Returns once this host, and all that follow it in the chain, have the part on disk.
pub(super) async fn store(
    worker: &Arc<Worker>,
    reduce: ReduceId,
    mut pieces: mpsc::Receiver<Buffer>,
) -> Result<()> {
    let chain = worker.layout.replica_chain(reduce);
    let next = chain.get(chain.iter().position(|&host| host == worker.id).map_or(0, |at| at + 1));
    let (to_disk, mut for_disk) = mpsc::channel::<Buffer>(QUEUED_PIECES);
    let (to_next, mut for_next) = mpsc::channel::<Bytes>(QUEUED_PIECES);

    // A stage that fails reports its own error, so a closed channel needs none here.
    let copying = async move {
        while let Some(piece) = pieces.recv().await {
            let onward = next.map(|_| Bytes::copy_from_slice(&piece));
            let _ = to_disk.send(piece).await;
            if let Some(onward) = onward {
                let _ = to_next.send(onward).await;
            }
        }
        Ok(())
    };
    let writing = worker.in_background(move |worker| {
        let pieces = std::iter::from_fn(|| for_disk.blocking_recv());
        worker.storage.write(&part_file(reduce), pieces).context("write a part of the output")
    });
    let forwarding = async move {
        let Some(next) = next else { return Ok(()) };
        let server = SocketAddrV4::new(worker.addresses[next.0], REPLICA_PORT);
        let seed =
            worker.layout.seed.for_purpose("replica ports").mix(reduce.0 as u64).mix(next.0 as u64);
        let body =
            Body::from_stream(stream::poll_fn(move |cx| for_next.poll_recv(cx)).map(anyhow::Ok));
        let path = format!("/replica?reduce={}", reduce.0);
        client::request(server, seed, Method::PUT, &path, body)
            .await
            .map(drop)
            .context("send a replica")
    };
    tokio::try_join!(copying, writing, forwarding).map(drop)
}

pub(super) async fn store_replica(
    worker: &Arc<Worker>,
    reduce: ReduceId,
    body: Body,
) -> Result<()> {
    let (pieces, received) = mpsc::channel(QUEUED_PIECES);
    let receiving = async move {
        let (mut stream, mut piece, mut filled) =
            (body.into_data_stream(), Buffer::zeroed(REQUEST_BYTES), 0);
        while let Some(mut data) = stream.next().await.transpose()? {
            while !data.is_empty() {
                let taken = data.split_to(data.len().min(REQUEST_BYTES - filled));
                piece[filled..][..taken.len()].copy_from_slice(&taken);
                filled = (filled + taken.len()) % REQUEST_BYTES;
                if filled == 0 {
                    let _ = pieces
                        .send(std::mem::replace(&mut piece, Buffer::zeroed(REQUEST_BYTES)))
                        .await;
                }
            }
        }
        piece.truncate(filled);
        let _ = pieces.send(piece).await;
        Ok(())
    };
    tokio::try_join!(receiving, store(worker, reduce, received)).map(drop)
}

pub(super) fn verify(worker: &Worker, reduce: ReduceId) -> Result<Report> {
    let (name, mut summary) = (part_file(reduce), Summary::default());
    let length = worker.storage.length(&name).with_context(|| format!("find {name}"))?;
    for start in (0..length).step_by(REQUEST_BYTES) {
        let piece = worker.storage.read(&name, start..length.min(start + REQUEST_BYTES))?;
        summary = summary.then(Summary::of(piece.as_chunks().0));
    }
    Ok(Report::Verified(reduce, summary))
}
