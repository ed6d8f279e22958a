//! The tracker's HTTP API, which tells where a job's reducers are fetching.

use std::collections::BTreeSet;
use std::net::Ipv4Addr;

use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::routing::get;
use axum::{Json, Router};
use serde::Serialize;
use tokio::net::UnixListener;
use tokio::sync::watch;

use crate::job::{Attempt, Job, TaskKind};

/// The answer to `GET /job/N`, where N counts from 1.
#[derive(Clone, Serialize)]
struct JobStatus {
    /// The attempts at reducers that have started their shuffle, and not ended it.
    fetchers: Vec<Fetcher>,
    /// Those that have ended it, or were killed.
    former_fetchers: Vec<Fetcher>,
    /// How many reducers have had no attempt yet.
    unstarted: usize,
    is_done: bool,
    #[serde(skip)]
    unfinished: BTreeSet<usize>,
}

#[derive(Clone, Serialize)]
struct Fetcher {
    reducer: usize,
    attempt: u32,
    host: Ipv4Addr,
}

impl JobStatus {
    fn not_started(job: &Job) -> Self {
        Self {
            fetchers: Vec::new(),
            former_fetchers: Vec::new(),
            unstarted: job.reducers,
            is_done: job.reducers == 0,
            unfinished: (0..job.reducers).collect(),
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

    pub fn on_shuffle_started(&self, reduce: Attempt, host: Ipv4Addr) {
        self.change_job_of(reduce, |job| {
            if reduce.number == 0 {
                job.unstarted -= 1;
            }
            job.unfinished.insert(reduce.task.index);
            job.is_done = false;
            job.fetchers.push(Fetcher {
                reducer: reduce.task.index,
                attempt: reduce.number,
                host,
            });
        });
    }

    pub fn on_shuffle_ended(&self, reduce: Attempt) {
        let is_it =
            |it: &mut Fetcher| (it.reducer, it.attempt) == (reduce.task.index, reduce.number);
        self.change_job_of(reduce, |job| {
            job.former_fetchers
                .extend(job.fetchers.extract_if(.., is_it));
        });
    }

    pub fn on_attempt_done(&self, attempt: Attempt) {
        self.change_job_of(attempt, |job| {
            job.unfinished.remove(&attempt.task.index);
            job.is_done = job.unfinished.is_empty();
        });
    }

    /// A coflow is unknown until it arrives. From then on its reducers run.
    pub fn on_coflow_arrived(&self, reducers: impl Iterator<Item = Ipv4Addr>) {
        let fetcher = |(reducer, host)| Fetcher {
            reducer,
            attempt: 0,
            host,
        };
        let status = JobStatus {
            fetchers: reducers.enumerate().map(fetcher).collect(),
            former_fetchers: Vec::new(),
            unstarted: 0,
            is_done: false,
            unfinished: BTreeSet::new(),
        };
        self.statuses.send_modify(|jobs| jobs.push(status));
    }

    /// The API says nothing of maps.
    fn change_job_of(&self, attempt: Attempt, change: impl FnOnce(&mut JobStatus)) {
        if attempt.task.kind == TaskKind::Reduce {
            let job = attempt.task.job;
            self.statuses.send_modify(|jobs| change(&mut jobs[job]));
        }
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
