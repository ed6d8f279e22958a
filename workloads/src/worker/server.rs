//! A worker's HTTP server. It accepts connections, passes their requests to the handlers, and logs
//! a shuffle transfer when its connection has ended.

use std::net::Ipv4Addr;
use std::sync::{Arc, PoisonError};

use anyhow::{Context, Result};
use axum::Router;
use axum::routing::{get, put};
use axum::serve::Listener;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use testbed_units::Moment;
use tokio::net::{TcpListener, TcpStream};

use super::api::{BLOCK_PORT, SHUFFLE_PORT, TRAFFIC_PORT};
use super::handlers::{self, Connection};
use super::log::Ends;
use super::state::Worker;

/// Returns once the worker listens on all its ports.
pub(super) async fn start(worker: &Arc<Worker>) -> Result<()> {
    let shuffle = Router::new().route("/mapOutput", get(handlers::get_map_output));
    let blocks = Router::new()
        .route("/block", put(handlers::put_block))
        .route("/split", get(handlers::get_split));
    let traffic = Router::new().route("/traffic", get(handlers::get_traffic));

    listen(worker, SHUFFLE_PORT, shuffle).await?;
    listen(worker, BLOCK_PORT, blocks).await?;
    listen(worker, TRAFFIC_PORT, traffic).await
}

async fn listen(worker: &Arc<Worker>, port: u16, router: Router<Arc<Worker>>) -> Result<()> {
    let listener = TcpListener::bind((Ipv4Addr::UNSPECIFIED, port))
        .await
        .with_context(|| format!("listen on port {port}"))?;
    let router = router.with_state(worker.clone());
    tokio::spawn(accept_connections(worker.clone(), listener, router));
    Ok(())
}

async fn accept_connections(worker: Arc<Worker>, mut listener: TcpListener, router: Router) {
    loop {
        // Unlike Tokio's own `accept`, axum's tries again after an error.
        let (stream, peer) = Listener::accept(&mut listener).await;
        let Ok(own) = stream.local_addr() else {
            continue;
        };
        if stream.set_nodelay(true).is_err() {
            continue;
        }
        let connection = Connection {
            own,
            peer,
            accepted: Moment::now(),
            segments: Arc::default(),
        };
        tokio::spawn(serve(worker.clone(), stream, connection, router.clone()));
    }
}

/// Answers the requests on one connection, until it ends.
async fn serve(worker: Arc<Worker>, stream: TcpStream, connection: Connection, router: Router) {
    let router = TowerToHyperService::new(router);
    let service = service_fn(|mut request: hyper::Request<_>| {
        request.extensions_mut().insert(connection.clone());
        router.call(request)
    });
    let ended = http1::Builder::new()
        .serve_connection(TokioIo::new(stream), service)
        .await;
    if ended.is_ok()
        && let Err(why) = log_segments(&worker, &connection)
    {
        worker.send_failure(why);
    }
}

/// Logs the segments of maps' output that a closed connection has carried.
fn log_segments(worker: &Worker, connection: &Connection) -> Result<()> {
    let ends = Ends {
        from: connection.own,
        to: connection.peer,
    };
    let took = Moment::now().since(connection.accepted);
    let segments = connection
        .segments
        .lock()
        .unwrap_or_else(PoisonError::into_inner);
    for segment in segments.iter() {
        let logged = worker
            .log
            .served_map_output(segment.map, ends, segment.size, took);
        logged.context("write the log")?;
    }
    Ok(())
}
