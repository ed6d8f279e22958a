//! Serves the page and its data on loopback, under a path that starts with a secret token.

use std::net::{Ipv4Addr, TcpListener};
use std::sync::Arc;

use anyhow::{Context, Result, anyhow};
use axum::http::header;
use axum::routing::get;
use axum::{Router, middleware};

use super::saved::SavedRun;
use super::{api, guard};

struct PageFile {
    path: &'static str,
    content_type: &'static str,
    text: &'static str,
}

macro_rules! script {
    ($name:literal) => {
        PageFile {
            path: $name,
            content_type: "text/javascript",
            text: include_str!(concat!("page/", $name)),
        }
    };
}

const PAGE_FILES: &[PageFile] = &[
    PageFile {
        path: "",
        content_type: "text/html; charset=utf-8",
        text: include_str!("page/index.html"),
    },
    PageFile {
        path: "style.css",
        content_type: "text/css",
        text: include_str!("page/style.css"),
    },
    script!("chart.js"),
    script!("clock.js"),
    script!("details.js"),
    script!("dom.js"),
    script!("geometry.js"),
    script!("legend.js"),
    script!("lists.js"),
    script!("live.js"),
    script!("main.js"),
    script!("network.js"),
    script!("pane.js"),
    script!("pointer.js"),
    script!("replay.js"),
    script!("server.js"),
    script!("units.js"),
    script!("view.js"),
];

/// What the page shows.
pub enum Subject {
    /// The lab of this name, or whichever is up.
    Lab(Option<String>),
    Runs(Vec<SavedRun>),
}

pub struct Server {
    listener: TcpListener,
    token: String,
}

impl Server {
    /// Port 0 is any that is free.
    pub fn bind(port: u16) -> Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port))
            .with_context(|| format!("listen on port {port}"))?;
        let mut secret = [0; 16];
        getrandom::fill(&mut secret).map_err(|why| anyhow!("make a token: {why}"))?;
        Ok(Self {
            listener,
            token: format!("{:032x}", u128::from_be_bytes(secret)),
        })
    }

    pub fn url(&self) -> Result<String> {
        let address = self.listener.local_addr()?;
        Ok(format!("http://{address}/{}/", self.token))
    }

    /// Runs until the process ends.
    pub fn serve(self, subject: Subject) -> Result<()> {
        let router = router(&self.token, subject);
        self.listener.set_nonblocking(true)?;
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()?;
        runtime.block_on(async {
            let listener = tokio::net::TcpListener::from_std(self.listener)?;
            axum::serve(listener, router).await?;
            Ok(())
        })
    }
}

fn router(token: &str, subject: Subject) -> Router {
    let data = match subject {
        Subject::Lab(wanted) => api::live_routes(wanted),
        Subject::Runs(runs) => api::replay_routes(runs),
    };
    let mut router = Router::new().nest(&format!("/{token}/data"), data);
    for file in PAGE_FILES {
        let response = ([(header::CONTENT_TYPE, file.content_type)], file.text);
        router = router.route(&format!("/{token}/{}", file.path), get(response));
    }
    router.layer(middleware::from_fn_with_state(
        Arc::from(token),
        guard::check,
    ))
}
