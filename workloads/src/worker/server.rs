//! What a worker serves: map outputs to reducers, and room for replicas to other workers.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context, Result};
use axum::Router;
use axum::body::Body;
use axum::extract::{ConnectInfo, Query, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, put};
use axum::serve::ListenerExt;
use bytes::Bytes;
use futures_util::stream;
use serde::Deserialize;
use tokio::net::TcpListener;

use super::{REPLICA_PORT, SHUFFLE_PORT, Worker, log, map, output};
use crate::job::ReduceId;
use crate::storage::REQUEST_BYTES;

pub(super) async fn start(worker: &Arc<Worker>) -> Result<()> {
    let routes =
        [(SHUFFLE_PORT, "/mapOutput", get(map_output)), (REPLICA_PORT, "/replica", put(replica))];
    for (port, path, handler) in routes {
        let listener = TcpListener::bind((Ipv4Addr::UNSPECIFIED, port)).await;
        let listener = listener.with_context(|| format!("listen on port {port}"))?;
        let listener = listener.tap_io(|stream| drop(stream.set_nodelay(true)));
        let service = Router::new().route(path, handler).with_state(worker.clone());
        let service = service.into_make_service_with_connect_info::<SocketAddr>();
        tokio::spawn(axum::serve(listener, service).into_future());
    }
    Ok(())
}

#[derive(Deserialize)]
struct Partition {
    map: String,
    reduce: usize,
}

/// The disk is read only as the body is sent, so a HEAD request costs none of its time.
async fn map_output(
    State(worker): State<Arc<Worker>>,
    ConnectInfo(peer): ConnectInfo<SocketAddr>,
    Query(wanted): Query<Partition>,
) -> Response {
    let located = log::map_of_attempt(&wanted.map).and_then(|map| {
        let [start, end] = *worker.partitions().get(&map)?.get(wanted.reduce..)?.first_chunk()?;
        Some((map, start, end))
    });
    let Some((map, start, end)) = located else {
        return (StatusCode::NOT_FOUND, "no such map output").into_response();
    };
    let began = Instant::now();
    let pieces = stream::try_unfold(start, move |offset| {
        let worker = worker.clone();
        async move {
            if offset == end {
                let own = worker.addresses[worker.id.0];
                worker.log.served(map, own, peer, end - start, began.elapsed())?;
                return anyhow::Ok(None);
            }
            let next = end.min(offset + REQUEST_BYTES);
            let read = move |worker: &Worker| {
                Ok(worker.storage.read(&map::spill_file(map), offset..next)?)
            };
            Ok(Some((Bytes::from_owner(worker.in_background(read).await?), next)))
        }
    });
    ([("Map-Output-Length", end - start)], Body::from_stream(pieces)).into_response()
}

#[derive(Deserialize)]
struct Part {
    reduce: usize,
}

async fn replica(
    State(worker): State<Arc<Worker>>,
    Query(part): Query<Part>,
    body: Body,
) -> Response {
    match output::store_replica(&worker, ReduceId(part.reduce), body).await {
        Ok(()) => StatusCode::CREATED.into_response(),
        Err(why) => (StatusCode::INTERNAL_SERVER_ERROR, format!("{why:#}")).into_response(),
    }
}
