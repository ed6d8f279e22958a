//! `report` and `model`, which build no lab, and the findings that `compare` prints too.

use anyhow::Result;
use serde_json::json;
use testbed_labfile::BadInput;
use testbed_results::expectations::Outcome;
use testbed_results::folder::{self, Folder, RunFolder};
use testbed_results::forecast::Forecast;
use testbed_results::report::{self, Report};
use testbed_units::Seed;
use testbed_workloads::Workload;

use super::Exit;
use super::arguments::experiments::{Model, Reporting};
use super::output::{Format, log, table};
use crate::experiment::forecast::forecast;

pub(super) fn judgements(report: &Report) -> String {
    let label = |outcome| match outcome {
        Outcome::Passed => "ok",
        Outcome::Failed => "FAILED",
        Outcome::Skipped => "skipped",
    };
    report
        .judgements
        .iter()
        .map(|each| {
            format!(
                "{:8}{}: {}\n",
                label(each.outcome),
                each.expectation,
                each.detail
            )
        })
        .collect()
}

pub(super) fn findings(report: &Report) -> String {
    let (analysis, (headings, rows)) = (&report.analysis, report.analysis.table());
    let table = table(
        &headings.iter().map(String::as_str).collect::<Vec<_>>(),
        rows,
    );
    format!(
        "{table}\n{}\n{}\n{}",
        analysis.answer(),
        analysis.verdict(),
        judgements(report)
    )
}

fn has_failed(report: &Report) -> bool {
    report.analysis.runs.iter().any(|run| run.fault.is_some())
        || report
            .judgements
            .iter()
            .any(|each| each.outcome == Outcome::Failed)
}

pub(super) fn exit_after(report: &Report) -> Exit {
    match report
        .analysis
        .runs
        .iter()
        .all(|run| run.fidelity.is_trusted())
    {
        _ if has_failed(report) => Exit::FAILED,
        true => Exit::DONE,
        false => Exit::UNTRUSTED,
    }
}

pub(super) fn report(arguments: &Reporting, format: Format) -> Result<Exit> {
    let saved = folder::merge(&arguments.folders)?;
    let (runs, points) = (saved.results(), saved.experiment.labs.len());
    if arguments
        .point
        .is_some_and(|point| !(1..=points).contains(&point))
    {
        return Err(BadInput(format!("--point is from 1 to {points} here")).into());
    }
    let out = match (&arguments.out, &arguments.folders[..]) {
        (Some(out), _) | (None, [out]) => out.clone(),
        _ => "report".into(),
    };
    let is_input =
        |folder: &std::path::PathBuf| folder.canonicalize().ok() == out.canonicalize().ok();
    if Folder::is_one(&out) && !arguments.folders.iter().any(is_input) {
        return Err(BadInput(format!(
            "{} holds other results; choose another folder for --out",
            out.display()
        ))
        .into());
    }
    let mut report = Report::of(&saved.experiment, &runs);
    report.write(&saved, arguments.point, forecast, &out)?;
    format.print(&report.summary(), || findings(&report))?;
    log(&format!("wrote {}", out.join(report::PAGE).display()));
    // Expectations must not pass because a shard is missing, or because nothing could be judged.
    Ok(
        match report.judgements.iter().any(|each| each.is_undecided) {
            _ if has_failed(&report) => Exit::FAILED,
            true => Exit::UNTRUSTED,
            false => Exit::DONE,
        },
    )
}

fn in_words(forecast: &Forecast) -> String {
    let seconds = |value: f64| format!("{value:.2} s");
    let rows = forecast.routings.iter().map(|each| {
        vec![
            each.routing.clone(),
            seconds(each.job_seconds),
            seconds(each.map_stage_seconds),
        ]
    });
    let mut text = table(&["routing", ">job time", ">map stage"], rows);
    text += &format!(
        "\nNo routing can beat {}; the shuffle alone needs {} at the narrowest cut.\n",
        seconds(forecast.bound_seconds),
        seconds(forecast.shuffle_bound_seconds)
    );
    if let Some(stage) = forecast.map_stage {
        let source = if stage.from_measurement {
            "measured with one slot"
        } else {
            "from the lab file"
        };
        let [with, without] = [
            stage.with_interference_seconds,
            stage.without_interference_seconds,
        ]
        .map(seconds);
        text += &format!(
            "By Groot's equations the map stage takes {with} with interference, and {without} without (costs {source}).\n"
        );
    }
    if !forecast.ignored.is_empty() {
        text += &format!(
            "The model leaves out this lab's {}.\n",
            forecast.ignored.join(", ")
        );
    }
    text
}

pub(super) fn model(arguments: Model, format: Format) -> Result<Exit> {
    let lab = arguments.source.load()?;
    let measure = |path: std::path::PathBuf| {
        let (name, folder) = (path.display().to_string(), RunFolder(path));
        let (run, has_one_slot) = (
            folder.result()?,
            matches!(folder.lab()?.workload, Some(Workload::MapReduce { engine, .. }) if engine.map_slots == 1),
        );
        let costs = run.map_costs.filter(|_| has_one_slot && run.counts());
        costs.ok_or(BadInput(format!("{name} is not a trusted run with one map slot; make one with --set workload.engine.map_slots=1")))
    };
    let measured = arguments.from.map(measure).transpose()?;
    let routings = arguments
        .routing
        .unwrap_or(super::experiments::USUAL_ROUTINGS.map(Into::into).into());
    let routings = routings
        .iter()
        .map(|name| lab.routing_named(name).map_err(BadInput))
        .collect::<Result<Vec<_>, _>>()?;
    if let Some(own) = routings
        .iter()
        .find(|name| testbed_controller::policy::Routing::named(name).is_none())
    {
        return Err(BadInput(format!(
            "the model knows only the built-in routings, and not {own}"
        ))
        .into());
    }
    let seeds: Vec<_> = (0..10)
        .map(|offset| Seed(arguments.seed.wrapping_add(offset)))
        .collect();
    let Some(forecast) = forecast(&lab, &routings, &seeds, measured) else {
        return Err(BadInput(format!(
            "the model is of MapReduce jobs, and the lab {} has none",
            lab.name
        ))
        .into());
    };
    let mut data = json!(forecast);
    data["lab"] = json!(lab.name);
    format.print(&data, || in_words(&forecast))
}
