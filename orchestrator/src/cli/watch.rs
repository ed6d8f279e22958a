//! `watch`.

use anyhow::Result;
use serde_json::json;
use testbed_labfile::BadInput;
use testbed_results::folder::{self, RunFolder};

use super::Exit;
use super::arguments::tools::Watch;
use super::output::Format;
use crate::watch::{Server, Subject};

fn subject(watch: Watch) -> Result<Subject, BadInput> {
    let mut runs = Vec::new();
    for path in &watch.folders {
        if RunFolder::is_one(path) {
            let (result, folder) = (RunFolder(path.clone()).result()?, RunFolder(path.clone()));
            runs.push((
                format!("{}, seed {}", result.routing, result.seed),
                result,
                folder,
            ));
            continue;
        }
        let mut saved = folder::merge(std::slice::from_ref(path))?;
        let manifest = &saved.experiment.manifest;
        if saved.runs.is_empty() {
            return Err(BadInput(format!("{} has no run yet", path.display())));
        }
        let named = |id| {
            saved
                .runs
                .remove(&id)
                .map(|(result, folder)| (manifest.name_of(&id), result, folder))
        };
        runs.extend(manifest.runs(None).into_iter().filter_map(named));
    }
    Ok(if runs.is_empty() {
        Subject::Lab(watch.target.lab)
    } else {
        Subject::Runs(runs)
    })
}

pub(super) fn serve(watch: Watch, format: Format) -> Result<Exit> {
    let (port, subject) = (watch.port, subject(watch)?);
    if matches!(subject, Subject::Lab(_)) {
        // Later on, a state folder that cannot be used would only look like one without labs.
        testbed_runtime::registry::Registry::open()?;
    }
    let server = Server::bind(port)?;
    let url = server.url()?;
    format.print(&json!({"url": url}), || format!("open {url}"))?;
    server.serve(subject).map(|()| Exit::DONE)
}
