//! `check`, `up` and `down`.

use std::time::Instant;

use anyhow::{Context, Result};
use serde_json::json;
use testbed_labfile::study::Study;
use testbed_labfile::{self as labfile, BadInput, Lab};
use testbed_runtime::client::Client;
use testbed_runtime::launch::OwnedLab;
use testbed_runtime::protocol::Options;
use testbed_runtime::registry::Registry;
use testbed_units::{Bytes, Seed};

use super::arguments::{Machinery, Source, Up};
use super::output::{Format, counted, log, note};
use super::{Exit, mininet, prompt};

impl Source {
    pub(super) fn load(&self) -> Result<Lab, BadInput> {
        labfile::load(&self.lab, &self.settings.set)
    }
}

impl Machinery {
    /// The flags that stand for values of the lab.
    pub(super) fn settings(&self) -> Vec<String> {
        Vec::from_iter(self.switch.as_ref().map(|kind| format!("switch={kind}")))
    }

    pub(super) fn options(&self) -> Result<Options> {
        Ok(Options {
            seed: Seed(self.seed.unwrap_or(1)),
            controller: None,
            probes_disks: true,
            datapath: self.datapath,
            logs: self
                .logs
                .as_ref()
                .map(std::path::absolute)
                .transpose()
                .context("find the folder for logs")?,
            working_folder: std::env::current_dir().unwrap_or("/".into()),
        })
    }
}

pub(super) fn inventory<Time>(lab: &Lab<Time>) -> String {
    let counts = [
        (lab.hosts.len(), "host"),
        (lab.switches.len(), "switch"),
        (lab.links.len(), "link"),
        (lab.disks.len(), "disk"),
    ];
    let present = counts.into_iter().filter(|&(count, _)| count > 0);
    present
        .map(|(count, noun)| counted(count, noun))
        .collect::<Vec<_>>()
        .join(", ")
}

pub(super) fn check(source: &Source, format: Format) -> Result<Exit> {
    let Study { lab, points, .. } = labfile::load_study(&source.lab, &source.settings.set)?;
    format.print(&json!({"name": lab.name, "hosts": lab.hosts.len(), "switches": lab.switches.len(), "links": lab.links.len(), "disks": lab.disks.len(), "points": points.len(), "resolved": lab}), || {
        let job = match lab.jobs() {
            [] => None,
            [job] => Some(format!("; a job of {} in {} and {}", job.input, counted(job.maps(), "map"), counted(job.reducers, "reducer"))),
            jobs => Some(format!("; {} jobs of {} in all", jobs.len(), jobs.iter().map(|job| job.input).sum::<Bytes>())),
        };
        let sweep = (points.len() > 1).then(|| format!("; a sweep of {} points", points.len()));
        format!("{} is valid: {}{}{}", lab.name, inventory(&lab), job.unwrap_or_default(), sweep.unwrap_or_default())
    })
}

pub(super) fn up(up: Up, format: Format) -> Result<Exit> {
    let start = Instant::now();
    if format.json && up.test.as_deref() == Some("all") {
        return Err(
            BadInput("--json prints one result; choose --test pingall or iperf".into()).into(),
        );
    }
    let for_links = up
        .link
        .as_deref()
        .map(mininet::link_settings)
        .transpose()?
        .unwrap_or_default();
    let source = up.lab.or(up.topo).unwrap_or("minimal".into());
    let mut lab = labfile::load(
        &source,
        &[for_links, up.settings.set, up.machinery.settings()].concat(),
    )?;

    lab.name = up.name.unwrap_or(lab.name);
    lab.routing = lab
        .routing_named(up.routing.as_ref().unwrap_or(&lab.routing))
        .map_err(BadInput)?;
    let (owned, description) = OwnedLab::start(
        lab.ignoring_speed(),
        Options {
            controller: up.controller,
            ..up.machinery.options()?
        },
    )?;
    description.notes.iter().for_each(|text| note(text));
    let lab = &description.lab;
    if lab.hosts.iter().any(|host| !host.start.is_empty()) {
        let logs = description
            .options
            .logs
            .clone()
            .unwrap_or(owned.client.folder.host_logs());
        note(&format!("the hosts' commands log to {}", logs.display()));
    }
    let (routing, took) = (
        super::status::routing(&description),
        start.elapsed().as_secs_f64(),
    );
    let headline = format!(
        "{} is up: {}; {routing} ({took:.2} s)",
        lab.name,
        inventory(lab)
    );
    if up.shell || up.test.is_some() {
        log(&headline);
        return match up.test {
            Some(test) => mininet::test(&owned.client, lab, &test, format),
            None => prompt::run(&owned.client),
        };
    }
    owned.detach()?;
    let data =
        json!({"name": lab.name, "mechanisms": description.mechanisms, "notes": description.notes});
    format.print(&data, || headline)
}

pub(super) fn down(name: Option<String>, all: bool, format: Format) -> Result<Exit> {
    let registry = Registry::open()?;
    let mut labs = registry.labs()?;
    let others = labs
        .iter()
        .map(|lab| lab.name.clone())
        .collect::<Vec<_>>()
        .join(", ");
    match &name {
        Some(name) => labs.retain(|lab| lab.name == *name),
        None if labs.len() > 1 && !all => {
            let hint = format!(
                "name one, as in `testbed down {}`, or use --all",
                labs[0].name
            );
            return Err(BadInput(format!("several labs are up ({others}); {hint}")).into());
        }
        None => {}
    }
    let names: Vec<_> = labs.iter().map(|lab| lab.name.clone()).collect();
    let outcomes: Vec<_> = labs
        .into_iter()
        .map(|folder| Client { folder }.take_down())
        .collect();
    registry.sweep()?;
    outcomes.into_iter().collect::<Result<()>>()?;
    format.print(&json!({"down": names}), || match name {
        _ if !names.is_empty() => names
            .iter()
            .map(|name| format!("{name} is down\n"))
            .collect(),
        Some(name) if !others.is_empty() => {
            format!("no lab named {name:?} is up; these are: {others}")
        }
        _ => "no lab is up".into(),
    })
}
