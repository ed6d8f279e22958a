//! What a worker serves: map outputs, splits and plain bytes to those who ask, and room for replicas.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::{Arc, OnceLock};

use anyhow::{Context, Result};
use axum::Router;
use axum::body::Body;
use axum::extract::{Extension, Query, State};
use axum::http::{Method, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, put};
use axum::serve::Listener;
use futures_util::stream;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use serde::Deserialize;
use testbed_units::{Bytes, HostId, Moment};
use tokio::net::TcpListener;

use super::client::LENGTH_HEADER;
use super::output::Shipment;
use super::{BLOCK_PORT, SHUFFLE_PORT, TRAFFIC_PORT, Worker, lock, log, map};
use crate::job::{Data, Task};
use crate::layout::Block;
use crate::pace::Pace;
use crate::storage::{REQUEST_BYTES, Reader, Storage, Stored};

pub(super) async fn start(worker: &Arc<Worker>) -> Result<()> {
    let services = [
        (
            SHUFFLE_PORT,
            Router::new().route("/mapOutput", get(map_output)),
        ),
        (
            BLOCK_PORT,
            Router::new()
                .route("/block", put(block))
                .route("/split", get(split)),
        ),
        (TRAFFIC_PORT, Router::new().route("/traffic", get(traffic))),
    ];
    for (port, routes) in services {
        let listener = TcpListener::bind((Ipv4Addr::UNSPECIFIED, port)).await;
        let listener = listener.with_context(|| format!("listen on port {port}"))?;
        tokio::spawn(accept(
            listener,
            routes.with_state(worker.clone()),
            worker.clone(),
        ));
    }
    Ok(())
}

/// What a request may know of its connection.
#[derive(Clone)]
struct Connection {
    own: SocketAddr,
    peer: SocketAddr,
    /// The map output that it carries. That has arrived only when the peer hangs up.
    carries: Arc<OnceLock<(Task, Bytes)>>,
}

async fn accept(mut listener: TcpListener, routes: Router, worker: Arc<Worker>) {
    loop {
        let (stream, peer) = Listener::accept(&mut listener).await;
        let (Ok(own), Ok(())) = (stream.local_addr(), stream.set_nodelay(true)) else {
            continue;
        };
        let (connection, began, worker) = (
            Connection {
                own,
                peer,
                carries: Arc::default(),
            },
            Moment::now(),
            worker.clone(),
        );
        let (routes, seen) = (TowerToHyperService::new(routes.clone()), connection.clone());
        let service = service_fn(move |mut request: hyper::Request<_>| {
            request.extensions_mut().insert(seen.clone());
            routes.call(request)
        });
        tokio::spawn(async move {
            let ended = http1::Builder::new()
                .serve_connection(TokioIo::new(stream), service)
                .await;
            if let Some(&(map, size)) = connection.carries.get().filter(|_| ended.is_ok())
                && let Err(why) =
                    worker
                        .log
                        .served(map, [own, peer], size, Moment::now().since(began))
            {
                worker.report(Err(why).context("write the log"));
            }
        });
    }
}

/// The parameters of all requests. Each uses a few.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Wanted {
    #[serde(alias = "map")]
    task: String,
    #[serde(alias = "reduce")]
    index: usize,
    writer: usize,
    size: u64,
    /// The bytes that an earlier try has brought.
    from: u64,
}

impl Wanted {
    fn task(&self, worker: &Worker) -> Option<Task> {
        log::task_of_attempt(&self.task).filter(|task| task.job < worker.layout.jobs.len())
    }
}

fn not_found() -> Response {
    (StatusCode::NOT_FOUND, "no such data").into_response()
}

/// The disk is read only as the body is sent, so a HEAD request costs none of its time.
fn serve(storage: Storage, mut file: Stored, from: u64) -> Response {
    file.range.start = file.range.start.saturating_add(from).min(file.range.end);
    let size = file.size();
    let needs_thread = file.data == Data::Real || storage.ledger.is_some();
    let pieces = stream::try_unfold(None::<Reader>, move |reader| {
        let reader = reader.map_or_else(|| storage.open(&file), Ok);
        async move {
            let mut reader = reader?;
            let read = move || {
                (
                    reader.next(REQUEST_BYTES, &mut Pace::from(Moment::now())),
                    reader,
                )
            };
            let (piece, reader) = if needs_thread {
                tokio::task::spawn_blocking(read).await?
            } else {
                read()
            };
            anyhow::Ok(piece?.map(|piece| (piece.into_wire(), Some(reader))))
        }
    });
    (
        [(LENGTH_HEADER, size.0), ("Content-Length", size.0)],
        Body::from_stream(pieces),
    )
        .into_response()
}

async fn map_output(
    State(worker): State<Arc<Worker>>,
    Extension(connection): Extension<Connection>,
    method: Method,
    Query(wanted): Query<Wanted>,
) -> Response {
    let located = wanted.task(&worker).and_then(|map| {
        let outputs = lock(&worker.map_outputs);
        let output = outputs.get(&map)?;
        let [start, end] = *output.offsets.get(wanted.index..)?.first_chunk()?;
        Some((
            map,
            Stored {
                range: start..end,
                ..output.file.clone()
            },
        ))
    });
    let Some((map, segment)) = located else {
        return not_found();
    };
    if method == Method::GET {
        let _ = connection.carries.set((map, segment.size()));
    }
    serve(worker.storage.clone(), segment, wanted.from)
}

async fn split(State(worker): State<Arc<Worker>>, Query(wanted): Query<Wanted>) -> Response {
    let Some(map) = wanted.task(&worker) else {
        return not_found();
    };
    serve(
        worker.storage.clone(),
        map::split_file(&worker, map),
        wanted.from,
    )
}

async fn traffic(State(worker): State<Arc<Worker>>, Query(wanted): Query<Wanted>) -> Response {
    let filler = Stored {
        name: String::new(),
        data: Data::Sized,
        range: 0..wanted.size,
    };
    serve(worker.storage.unpaced(), filler, wanted.from)
}

async fn block(
    State(worker): State<Arc<Worker>>,
    Extension(connection): Extension<Connection>,
    Query(wanted): Query<Wanted>,
    body: Body,
) -> Response {
    let Some(task) = wanted
        .task(&worker)
        .filter(|_| wanted.writer < worker.peers.len())
    else {
        return not_found();
    };
    let shipment = Shipment {
        block: Block {
            task,
            index: wanted.index,
        },
        writer: HostId(wanted.writer),
        size: Bytes(wanted.size),
    };
    let storing = async {
        let ends = [connection.peer, connection.own];
        worker.log.receiving(shipment.block, ends)?;
        shipment.receive(&worker, body).await?;
        anyhow::Ok(worker.log.received(shipment.block, ends, shipment.size)?)
    };
    match storing.await {
        Ok(()) => StatusCode::CREATED.into_response(),
        Err(why) => (StatusCode::INTERNAL_SERVER_ERROR, format!("{why:#}")).into_response(),
    }
}
