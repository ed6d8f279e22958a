//! Serves the page on loopback. It can change a lab that runs as root, so every path starts with a secret, and
//! a request that another site's page could have made is refused.

use std::net::{Ipv4Addr, TcpListener};
use std::sync::Arc;

use anyhow::{Context, Result};
use axum::extract::{Path, Query, Request, State};
use axum::http::StatusCode;
use axum::http::header::{self, HeaderMap, HeaderValue};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use serde::Deserialize;
use serde_json::{Value, json};
use subtle::ConstantTimeEq;
use testbed_labfile::BadInput;

use super::live::Live;
use super::replay;
use super::saved::SavedRun;
use super::scene::Scene;

const FILES: [(&str, &str, &str); 5] = [
    (
        "",
        "text/html; charset=utf-8",
        include_str!("page/index.html"),
    ),
    ("style.css", "text/css", include_str!("page/style.css")),
    ("main.js", "text/javascript", include_str!("page/main.js")),
    (
        "network.js",
        "text/javascript",
        include_str!("page/network.js"),
    ),
    (
        "panels.js",
        "text/javascript",
        include_str!("page/panels.js"),
    ),
];

pub enum Subject {
    /// The lab of this name, or whichever is up.
    Lab(Option<String>),

    Runs(Vec<SavedRun>),
}

pub struct Server {
    listener: TcpListener,
    token: String,
}

/// A name that an attacker's DNS points at loopback shows in `Host`, and a page of theirs in `Origin`. Any
/// port will do, since an SSH tunnel may change it.
fn is_from_our_page(headers: &HeaderMap) -> bool {
    let host = headers
        .get(header::HOST)
        .and_then(|host| host.to_str().ok())
        .unwrap_or_default();
    let name = host
        .rsplit_once(':')
        .filter(|(_, port)| port.parse::<u16>().is_ok())
        .map_or(host, |(name, _)| name);
    ["127.0.0.1", "localhost", "[::1]"].contains(&name)
        && headers
            .get_all(header::ORIGIN)
            .iter()
            .all(|origin| *origin == format!("http://{host}"))
}

async fn guard(State(token): State<Arc<str>>, request: Request, next: Next) -> Response {
    let given = request.uri().path().split('/').nth(1).unwrap_or_default();
    if !(bool::from(given.as_bytes().ct_eq(token.as_bytes()))
        && is_from_our_page(request.headers()))
    {
        return (
            StatusCode::FORBIDDEN,
            "open the whole address that `testbed watch` printed\n",
        )
            .into_response();
    }
    let mut response = next.run(request).await;
    let policies = [
        (
            header::CONTENT_SECURITY_POLICY,
            "default-src 'self'; img-src data:; frame-ancestors 'none'",
        ),
        (header::REFERRER_POLICY, "same-origin"),
        (header::CACHE_CONTROL, "no-store"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    ];
    response
        .headers_mut()
        .extend(policies.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}

/// Runs `work`, which may wait for a lab or a disk, off the server's thread.
async fn answer(work: impl FnOnce() -> Result<Value> + Send + 'static) -> Response {
    match tokio::task::spawn_blocking(work)
        .await
        .map_err(Into::into)
        .flatten()
    {
        Ok(value) => Json(value).into_response(),
        Err(why) if why.is::<BadInput>() => {
            (StatusCode::BAD_REQUEST, format!("{why:#}")).into_response()
        }
        Err(why) => (StatusCode::INTERNAL_SERVER_ERROR, format!("{why:#}")).into_response(),
    }
}

#[derive(Deserialize)]
struct Seen {
    lab: u64,
    revision: u64,
    seen: usize,
}

#[derive(Deserialize)]
struct LinkOrder {
    up: Option<bool>,
    rate: Option<String>,
}

fn live_routes(wanted: Option<String>) -> Router {
    type Shared = State<Arc<Live>>;
    let live = Arc::new(Live::default());
    let follower = live.clone();
    std::thread::spawn(move || follower.follow(wanted.as_deref()));
    let news = |live: Shared, Query(page): Query<Seen>| {
        answer(move || Ok(live.news(page.lab, page.revision, page.seen)))
    };
    let rules = |live: Shared, Path(switch): Path<String>| answer(move || live.rules(&switch));
    let link = |live: Shared, Path(link), Json(order): Json<LinkOrder>| {
        answer(move || live.change_link(link, order.up, order.rate.as_deref()))
    };
    Router::new()
        .route("/runs", get(async || Json(Value::Null)))
        .route("/news", get(news))
        .route("/rules/{switch}", get(rules))
        .route("/links/{link}", post(link))
        .with_state(live)
}

fn replay_routes(runs: Vec<SavedRun>) -> Router {
    let names = Vec::from_iter(runs.iter().map(
        |SavedRun {
             name, result: run, ..
         }| json!({"name": name, "routing": run.routing, "seed": run.seed, "point": run.point}),
    ));
    let one = |runs: State<Arc<Vec<SavedRun>>>, Path(number): Path<usize>| {
        answer(move || {
            let SavedRun {
                name,
                result,
                folder,
            } = runs.get(number).ok_or(BadInput("no such run".into()))?;
            let (lab, title) = (
                folder.lab()?,
                format!("{name}: {:.2} s", result.job_seconds),
            );
            Ok(
                json!({"scene": Scene::of(&lab, title), "frames": replay::frames(&lab, result, &folder.tables()?)}),
            )
        })
    };
    Router::new()
        .route("/runs", get(async || Json(names)))
        .route("/runs/{number}", get(one))
        .with_state(Arc::new(runs))
}

impl Server {
    /// Port 0 is any that is free.
    pub fn bind(port: u16) -> Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port))
            .with_context(|| format!("listen on port {port}"))?;
        let mut secret = [0; 16];
        getrandom::fill(&mut secret).map_err(|why| anyhow::anyhow!("make a token: {why}"))?;
        Ok(Self {
            listener,
            token: format!("{:032x}", u128::from_be_bytes(secret)),
        })
    }

    pub fn url(&self) -> Result<String> {
        Ok(format!(
            "http://{}/{}/",
            self.listener.local_addr()?,
            self.token
        ))
    }

    /// Runs until the process ends.
    pub fn serve(self, subject: Subject) -> Result<()> {
        let data = match subject {
            Subject::Lab(wanted) => live_routes(wanted),
            Subject::Runs(runs) => replay_routes(runs),
        };
        let mut app = Router::new().nest(&format!("/{}/data", self.token), data);
        for (name, kind, text) in FILES {
            app = app.route(
                &format!("/{}/{name}", self.token),
                get(async move || ([(header::CONTENT_TYPE, kind)], text)),
            );
        }
        let app = app.layer(middleware::from_fn_with_state(Arc::from(self.token), guard));
        self.listener.set_nonblocking(true)?;
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()?;
        runtime.block_on(async {
            Ok(axum::serve(tokio::net::TcpListener::from_std(self.listener)?, app).await?)
        })
    }
}
