//! `watch`.

use anyhow::Result;
use serde::Serialize;
use testbed_runtime::registry::Registry;

use super::arguments::tools::Watch;
use super::exit::Exit;
use super::output::{Format, note};
use crate::watch::{SavedRun, Server, Subject};

#[derive(Serialize)]
struct WatchJson<'a> {
    url: &'a str,
}

pub(super) fn serve(watch: Watch, format: Format) -> Result<Exit> {
    let subject = if watch.folders.is_empty() {
        // Later on, a state folder that cannot be used would only look like one without labs.
        let labs = Registry::open()?.labs()?;
        if let (None, [first, _, ..]) = (&watch.target.lab, &labs[..]) {
            note(&format!(
                "{} labs are up, and the page starts with {}; choose another there, or with --lab",
                labs.len(),
                first.name
            ));
        }
        Subject::Lab(watch.target.lab)
    } else {
        Subject::Runs(SavedRun::all_of(&watch.folders)?)
    };

    let server = Server::bind(watch.port)?;
    let url = server.url()?;
    format.print(&WatchJson { url: &url }, &format!("open {url}"))?;
    server.serve(subject)?;
    Ok(Exit::DONE)
}
