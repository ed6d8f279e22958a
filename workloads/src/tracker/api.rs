//! The tracker's HTTP API, which tells how far a job has got and where its reducers run.

use std::net::Ipv4Addr;

use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::routing::get;
use axum::{Json, Router};
use serde::Serialize;
use tokio::net::UnixListener;
use tokio::sync::watch;

use crate::job::{Job, Task};

/// The answer to `GET /job/N`, where N counts from 1.
#[derive(Clone, Serialize)]
struct JobStatus {
    maps: usize,
    maps_done: usize,
    /// Where each reducer runs, once it has been started.
    reducers: Vec<Option<Ipv4Addr>>,
}

impl JobStatus {
    fn not_started(job: &Job) -> Self {
        Self {
            maps: job.map_count(),
            maps_done: 0,
            reducers: vec![None; job.reducers],
        }
    }
}

/// The tracker's handle on the API, through which it keeps the answers up to date.
pub(super) struct Api {
    statuses: watch::Sender<Vec<JobStatus>>,
}

impl Api {
    /// Starts to answer requests in the background.
    pub fn serve(listener: UnixListener, jobs: &[Job]) -> Self {
        let initial = jobs.iter().map(JobStatus::not_started).collect();
        let (statuses, published) = watch::channel(initial);
        let router = Router::new()
            .route("/job/{number}", get(job_status))
            .with_state(published);
        tokio::spawn(axum::serve(listener, router).into_future());
        Self { statuses }
    }

    pub fn on_reducer_started(&self, reduce: Task, address: Ipv4Addr) {
        self.statuses
            .send_modify(|jobs| jobs[reduce.job].reducers[reduce.index] = Some(address));
    }

    /// A coflow is unknown until it arrives. From then on its maps are done and its reducers run.
    pub fn on_coflow_arrived(&self, maps: usize, reducers: impl Iterator<Item = Ipv4Addr>) {
        let status = JobStatus {
            maps,
            maps_done: maps,
            reducers: reducers.map(Some).collect(),
        };
        self.statuses.send_modify(|jobs| jobs.push(status));
    }

    pub fn on_map_done(&self, map: Task) {
        self.statuses
            .send_modify(|jobs| jobs[map.job].maps_done += 1);
    }
}

async fn job_status(
    State(published): State<watch::Receiver<Vec<JobStatus>>>,
    Path(number): Path<usize>,
) -> Result<Json<JobStatus>, StatusCode> {
    let index = number.checked_sub(1).ok_or(StatusCode::NOT_FOUND)?;
    let statuses = published.borrow();
    let status = statuses.get(index).ok_or(StatusCode::NOT_FOUND)?;
    Ok(Json(status.clone()))
}
