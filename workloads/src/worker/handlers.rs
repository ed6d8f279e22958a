//! How a worker answers each request. It sends map outputs, splits and plain traffic to those who
//! ask, and stores the replicas that it is sent.

use std::net::SocketAddr;
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::Result;
use axum::body::Body;
use axum::extract::{Extension, Query, State};
use axum::http::{Method, StatusCode};
use axum::response::{IntoResponse, Response};
use futures_util::stream;
use testbed_units::{Bytes, HostId, Moment};

use super::api::{LENGTH_HEADER, Parameters};
use super::attempt::attempt_named;
use super::log::Ends;
use super::replica::Replica;
use super::split::split_file;
use super::state::Worker;
use crate::block_list::WrittenBlock;
use crate::job::{Attempt, Data};
use crate::pace::Pace;
use crate::storage::{FileRange, Frame, REQUEST_BYTES, Reader, Storage};

/// What a handler knows of the connection that its request came on.
#[derive(Clone)]
pub(super) struct Connection {
    pub own: SocketAddr,
    pub peer: SocketAddr,
    pub accepted: Moment,
    /// The map outputs that the connection has been asked for. The handler leaves it to the server
    /// to log them, because they are only known to have arrived when the peer hangs up.
    pub segments: Arc<Mutex<Vec<ServedSegment>>>,
}

/// One reducer's part of a map's output.
pub(super) struct ServedSegment {
    pub map: Attempt,
    pub size: Bytes,
}

pub(super) async fn get_map_output(
    State(worker): State<Arc<Worker>>,
    Extension(connection): Extension<Connection>,
    method: Method,
    Query(parameters): Query<Parameters>,
) -> Response {
    let Some(map) = attempt_named(&parameters.task) else {
        return not_found();
    };
    let Some(segment) = find_segment(&worker, map, parameters.index) else {
        // It was killed, or it ran before the host crashed.
        return StatusCode::GONE.into_response();
    };
    // HEAD requests come here too, and they carry nothing.
    if method == Method::GET {
        let size = segment.size();
        let mut segments = connection
            .segments
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        segments.push(ServedSegment { map, size });
    }
    send_file(worker.storage_of_output(map.task), segment, parameters.from)
}

pub(super) async fn get_split(
    State(worker): State<Arc<Worker>>,
    Query(parameters): Query<Parameters>,
) -> Response {
    let Some(map) = requested_attempt(&worker, &parameters) else {
        return not_found();
    };
    let split = split_file(&worker, map.task);
    send_file(worker.storage.clone(), split, parameters.from)
}

pub(super) async fn get_traffic(
    State(worker): State<Arc<Worker>>,
    Query(parameters): Query<Parameters>,
) -> Response {
    let filler = FileRange::filler(Bytes(parameters.size));
    send_file(worker.storage.unpaced(), filler, parameters.from)
}

pub(super) async fn put_block(
    State(worker): State<Arc<Worker>>,
    Extension(connection): Extension<Connection>,
    Query(parameters): Query<Parameters>,
    body: Body,
) -> Response {
    let Some(attempt) = requested_attempt(&worker, &parameters) else {
        return not_found();
    };
    if parameters.writer >= worker.peers.len() {
        return not_found();
    }
    let avoided = parameters.avoided.split(',').flat_map(str::parse);
    let replica = Replica {
        block: WrittenBlock {
            attempt,
            index: parameters.index,
        },
        writer: HostId(parameters.writer),
        avoided: avoided.map(HostId).collect(),
        size: Bytes(parameters.size),
    };
    let ends = Ends {
        from: connection.peer,
        to: connection.own,
    };
    match store_and_log(&worker, replica, ends, body).await {
        Ok(()) => StatusCode::CREATED.into_response(),
        Err(why) => (StatusCode::INTERNAL_SERVER_ERROR, format!("{why:#}")).into_response(),
    }
}

async fn store_and_log(
    worker: &Arc<Worker>,
    replica: Replica,
    ends: Ends,
    body: Body,
) -> Result<()> {
    let log = &worker.log;
    log.receiving_block(replica.block, ends)?;
    let stored = replica.receive(worker, body).await;
    match stored {
        Ok(()) => log.received_block(replica.block, ends, replica.size)?,
        Err(_) => log.dropped_block(replica.block, ends)?,
    }
    stored
}

/// The attempt that a request names, if the name is well formed and its job exists.
fn requested_attempt(worker: &Worker, parameters: &Parameters) -> Option<Attempt> {
    attempt_named(&parameters.task).filter(|it| it.task.job < worker.layout.jobs.len())
}

fn find_segment(worker: &Worker, map: Attempt, reducer: usize) -> Option<FileRange> {
    worker.lock_map_outputs().get(&map)?.partition(reducer)
}

fn not_found() -> Response {
    (StatusCode::NOT_FOUND, "no such data").into_response()
}

/// Answers with all of `file` but the first `skipped` bytes. The disk is read only as the body is
/// sent, so a HEAD request costs none of its time.
fn send_file(storage: Storage, mut file: FileRange, skipped: u64) -> Response {
    file.range.start = file.range.start.saturating_add(skipped).min(file.range.end);
    let Bytes(length) = file.size();
    let headers = [(LENGTH_HEADER, length), ("Content-Length", length)];
    let body = FileBody {
        storage,
        file,
        reader: None,
    };
    let frames = stream::try_unfold(body, FileBody::next_frame);
    (headers, Body::from_stream(frames)).into_response()
}

/// A file that is being sent.
struct FileBody {
    storage: Storage,
    file: FileRange,
    /// The file is opened for the first frame.
    reader: Option<Reader>,
}

impl FileBody {
    /// Returns the next frame and the rest of the body, as `try_unfold` wants them.
    async fn next_frame(mut self) -> Result<Option<(Frame, Self)>> {
        let mut reader = match self.reader.take() {
            Some(reader) => reader,
            None => self.storage.open(&self.file)?,
        };
        let read = move || {
            let piece = reader.next(REQUEST_BYTES, &mut Pace::starting_at(Moment::now()));
            (piece, reader)
        };
        // Sized data without a disk involves no I/O, and so needs no thread.
        let may_block = self.file.data == Data::Real || self.storage.ledger.is_some();
        let (piece, reader) = if may_block {
            tokio::task::spawn_blocking(read).await?
        } else {
            read()
        };
        let Some(piece) = piece? else {
            return Ok(None);
        };
        self.reader = Some(reader);
        Ok(Some((piece.into_frame(), self)))
    }
}
