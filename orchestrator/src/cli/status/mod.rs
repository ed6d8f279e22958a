//! `ls` and `status`. Rates and times are real ones.

mod json;
mod text;

use anyhow::Result;
use testbed_runtime::client::Client;
use testbed_runtime::registry::Registry;

use super::exit::Exit;
use super::output::{Format, note, table};
use super::words;
use json::{ListJson, OverviewJson, StatusJson};

pub(super) fn list(format: Format) -> Result<Exit> {
    let mut labs = Vec::new();
    let mut rows = Vec::new();
    for folder in Registry::open()?.labs()? {
        let client = Client { folder };
        let description = match client.describe() {
            Ok(description) => description,
            // A lab may go down while it is being listed.
            Err(_) if !client.folder.is_alive().unwrap_or(false) => continue,
            Err(why) => {
                note(&format!("{why:#}"));
                continue;
            }
        };
        let Ok(pid) = client.pid() else { continue };
        labs.push(OverviewJson::of(&description, pid));
        rows.push(vec![
            description.lab.name.clone(),
            pid.to_string(),
            format!("{} s", description.age.as_secs()),
            words::control(&description),
            words::inventory(&description.lab),
        ]);
    }

    let text = if labs.is_empty() {
        "no lab is up".into()
    } else {
        table(&["lab", ">pid", ">up", "control", "size"], rows)
    };
    format.print(&ListJson { labs }, &text)?;
    Ok(Exit::DONE)
}

pub(super) fn show(client: &Client, format: Format) -> Result<Exit> {
    let (description, counters) = client.describe_with_counters()?;
    let pid = client.pid()?;
    let data = StatusJson::of(&description, pid, &counters, &client.folder);
    format.print(&data, &text::status(&description, pid, &counters))?;
    Ok(Exit::DONE)
}
