//! `report`: draws saved results, and builds no lab.

use std::path::PathBuf;

use anyhow::{Result, bail};
use testbed_labfile::BadInput;
use testbed_results::folder::{self, Folder};
use testbed_results::report::{self, Report};

use super::arguments::experiments::ReportCommand;
use super::exit::Exit;
use super::findings;
use super::output::{Format, inform};
use crate::experiment::forecast;

pub(super) fn write(command: &ReportCommand, format: Format) -> Result<Exit> {
    let mut saved = folder::merge(&command.folders)?;
    if let Some(by) = &command.by {
        saved.experiment.manifest.compare_by(by)?;
    }
    let points = saved.experiment.labs.len();
    if let Some(point) = command.point
        && !(1..=points).contains(&point)
    {
        bail!(BadInput(format!("--point is from 1 to {points} here")));
    }
    let out = output_folder(command)?;

    let results = saved.results();
    let mut report = Report::of(&saved.experiment, &results).with_failures(saved.failures());
    report.write(&saved, command.point, forecast::for_report, &out)?;
    format.print(&report.summary(), &findings::of_experiment(&report))?;
    inform(&format!("wrote {}", out.join(report::PAGE).display()));

    if findings::has_failure(&report) {
        return Ok(Exit::FAILED);
    }
    // Expectations must not pass because a shard is missing, or because nothing could be judged.
    if report.judgements.iter().any(|each| each.is_undecided) {
        return Ok(Exit::UNTRUSTED);
    }
    Ok(Exit::DONE)
}

fn output_folder(command: &ReportCommand) -> Result<PathBuf, BadInput> {
    let out = match (&command.out, &command.folders[..]) {
        (Some(out), _) => out.clone(),
        (None, [only_input]) => only_input.clone(),
        (None, _) => "report".into(),
    };
    let is_out = |folder: &PathBuf| folder.canonicalize().ok() == out.canonicalize().ok();
    if Folder::is_one(&out) && !command.folders.iter().any(is_out) {
        return Err(BadInput(format!(
            "{} holds other results; choose another folder for --out",
            out.display()
        )));
    }
    Ok(out)
}
