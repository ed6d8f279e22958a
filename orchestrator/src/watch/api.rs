//! The routes under `data/`, from which the page gets its JSON.

use std::sync::Arc;

use anyhow::Result;
use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use serde::{Deserialize, Serialize};
use testbed_labfile::BadInput;
use testbed_units::Seed;

use super::live::{Seen, Views};
use super::replay;
use super::saved::SavedRun;
use super::scene::{Frame, Scene};

/// An entry in the list of saved runs.
#[derive(Serialize)]
struct ListedRun {
    name: String,
    /// The position of its folder among those that were given.
    folder: usize,
    routing: String,
    seed: Seed,
    point: usize,
}

/// All that the page needs to play one saved run.
#[derive(Serialize)]
struct Replay {
    scene: Scene,
    frames: Vec<Frame>,
}

#[derive(Deserialize)]
struct LinkRequest {
    up: Option<bool>,
    rate: Option<String>,
}

/// The lab that a page has chosen from its menu, if it has.
#[derive(Deserialize)]
struct Choice {
    choice: Option<String>,
}

/// The reply to a request for a change. It is `{}`, since the page reads every reply as JSON.
#[derive(Serialize)]
struct Done {}

/// The routes for the lab of that name, or for whichever lab is up.
pub(super) fn live_routes(wanted: Option<String>) -> Router {
    Router::new()
        .route("/runs", get(no_runs))
        .route("/news", get(news))
        .route("/rules/{switch}", get(rules))
        .route("/links/{link}", post(change_link))
        .with_state(Arc::new(Views::start(wanted)))
}

pub(super) fn replay_routes(runs: Vec<SavedRun>) -> Router {
    Router::new()
        .route("/runs", get(list_runs))
        .route("/runs/{number}", get(replay_run))
        .with_state(Arc::from(runs))
}

/// A `null` in place of the list tells the page to follow a running lab.
async fn no_runs() -> Json<Option<Vec<ListedRun>>> {
    Json(None)
}

async fn news(
    State(views): State<Arc<Views>>,
    Query(Choice { choice }): Query<Choice>,
    Query(seen): Query<Seen>,
) -> Response {
    respond(move || Ok(views.of(choice).news(seen))).await
}

async fn rules(
    State(views): State<Arc<Views>>,
    Query(Choice { choice }): Query<Choice>,
    Path(switch): Path<String>,
) -> Response {
    respond(move || views.of(choice).rules(&switch)).await
}

async fn change_link(
    State(views): State<Arc<Views>>,
    Query(Choice { choice }): Query<Choice>,
    Path(link): Path<usize>,
    Json(request): Json<LinkRequest>,
) -> Response {
    let live = views.of(choice);
    let change = move || {
        live.change_link(link, request.up, request.rate.as_deref())?;
        Ok(Done {})
    };
    respond(change).await
}

async fn list_runs(State(runs): State<Arc<[SavedRun]>>) -> Json<Vec<ListedRun>> {
    let listed = runs.iter().map(|run| ListedRun {
        name: run.name.clone(),
        folder: run.given_folder,
        routing: run.result.routing.clone(),
        seed: run.result.seed,
        point: run.result.point,
    });
    Json(listed.collect())
}

async fn replay_run(State(runs): State<Arc<[SavedRun]>>, Path(number): Path<usize>) -> Response {
    respond(move || load_replay(&runs, number)).await
}

fn load_replay(runs: &[SavedRun], number: usize) -> Result<Replay> {
    let run = runs.get(number).ok_or(BadInput("no such run".into()))?;
    let lab = run.folder.lab()?;
    let tables = run.folder.tables()?;
    let measure = lab.ranking_metric();
    let title = match run.result.figure(measure) {
        Some(figure) => format!("{}: {} {}", run.name, measure.words, measure.text(figure)),
        None => run.name.clone(),
    };
    Ok(Replay {
        scene: Scene::of(&lab, title),
        frames: replay::frames(&lab, &run.result, &tables),
    })
}

/// Runs `work`, which may wait for a lab or a disk, off the server's thread. The response is its
/// result as JSON, or its error as text.
async fn respond<T: Serialize + Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Response {
    let outcome = match tokio::task::spawn_blocking(work).await {
        Ok(outcome) => outcome,
        Err(panicked) => Err(panicked.into()),
    };
    match outcome {
        Ok(document) => Json(document).into_response(),
        Err(why) if why.is::<BadInput>() => {
            (StatusCode::BAD_REQUEST, format!("{why:#}")).into_response()
        }
        Err(why) => (StatusCode::INTERNAL_SERVER_ERROR, format!("{why:#}")).into_response(),
    }
}
