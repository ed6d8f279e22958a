//! The reduce side: fetch one partition of every map's output, merge them, and store the result.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::net::SocketAddrV4;
use std::sync::Arc;

use anyhow::{Context, Result};
use axum::body::Body;
use http_body_util::BodyExt;
use hyper::Method;
use testbed_units::{Bytes, Moment};
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use super::{SHUFFLE_PORT, Worker, client, log, output};
use crate::job::{HostId, MapId, ReduceId};
use crate::protocol::{Report, Transfer};
use crate::records::{RECORD_BYTES, merge};
use crate::storage::{Buffer, REQUEST_BYTES};

pub(super) async fn run(worker: &Arc<Worker>, reduce: ReduceId) -> Result<Report> {
    let runs = shuffle(worker, reduce).await?;
    let (pieces, merged) = mpsc::channel(output::QUEUED_PIECES);
    let merging = worker.compute(move |_| {
        let mut records = merge(runs.values().map(|run| run.as_chunks().0).collect()).peekable();
        while records.peek().is_some() {
            let mut piece = Buffer::zeroed(REQUEST_BYTES);
            let places = piece.as_chunks_mut().0.iter_mut();
            let count = places.zip(&mut records).map(|(place, record)| *place = *record).count();
            piece.truncate(count * RECORD_BYTES);
            if pieces.blocking_send(piece).is_err() {
                break;
            }
        }
        Ok(())
    });
    tokio::try_join!(merging, output::store(worker, reduce, merged))?;
    Ok(Report::Reduced(reduce))
}

/// As Hadoop does it: a few copies at once, at most one from each host, hosts in random order.
async fn shuffle(worker: &Arc<Worker>, reduce: ReduceId) -> Result<BTreeMap<MapId, Vec<u8>>> {
    let layout = worker.layout;
    let mut rng = layout.seed.for_purpose("copy order").mix(reduce.0 as u64).rng();
    let mut finished = worker.finished_maps.subscribe();
    let mut waiting: BTreeMap<HostId, VecDeque<MapId>> = BTreeMap::new();
    let (mut known, mut busy, mut copies, mut runs) =
        (0, BTreeSet::new(), JoinSet::new(), BTreeMap::new());
    while runs.len() < layout.sort.maps() {
        for &map in &finished.borrow_and_update()[known..] {
            waiting.entry(layout.host_of_map(map)).or_default().push_back(map);
            known += 1;
        }
        let mut free: Vec<_> = waiting
            .iter_mut()
            .filter(|(host, maps)| !maps.is_empty() && !busy.contains(*host))
            .collect();
        rng.shuffle(&mut free);
        for (&host, maps) in free.into_iter().take(layout.sort.parallel_copies - busy.len()) {
            let Some(map) = maps.pop_front() else { continue };
            busy.insert(host);
            let worker = worker.clone();
            copies.spawn(async move { (map, fetch(&worker, map, reduce).await) });
        }
        tokio::select! {
            _ = finished.changed() => {}
            Some(copy) = copies.join_next() => {
                let (map, run) = copy?;
                busy.remove(&layout.host_of_map(map));
                runs.insert(map, run.with_context(|| format!("fetch the output of map {}", map.0))?);
            }
        }
    }
    Ok(runs)
}

async fn fetch(worker: &Worker, map: MapId, reduce: ReduceId) -> Result<Vec<u8>> {
    let source = worker.layout.host_of_map(map);
    let server = SocketAddrV4::new(worker.addresses[source.0], SHUFFLE_PORT);
    let seed =
        worker.layout.seed.for_purpose("shuffle ports").mix(map.0 as u64).mix(reduce.0 as u64);
    let path = format!("/mapOutput?map={}&reduce={}", log::attempt_name(map), reduce.0);
    let started = Moment::now();
    let (destination_port, mut body) =
        client::request(server, seed, Method::GET, &path, Body::empty()).await?;
    let even_share = worker.layout.records_in(map) * RECORD_BYTES / worker.layout.sort.reducers;
    let mut run = Vec::with_capacity(even_share + even_share / 16);
    while let Some(frame) = body.frame().await {
        run.extend_from_slice(frame?.data_ref().map_or(&[], |data| data));
    }
    let (bytes, destination, ended) = (Bytes(run.len() as u64), worker.id, Moment::now());
    let transfer =
        Transfer { map, reduce, source, destination, destination_port, bytes, started, ended };
    worker.report(Ok(Report::Fetched(transfer)));
    Ok(run)
}
