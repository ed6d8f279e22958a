//! `run`, `compare` and `rerun`.

use anyhow::{Context, Result, bail};
use serde::Serialize;
use testbed_labfile::BadInput;
use testbed_labfile::study::Study;
use testbed_results::RunResult;
use testbed_results::expectations::Judgement;
use testbed_results::folder::{Folder, RunFolder};
use testbed_results::inputs;
use testbed_results::manifest::{Experiment, Shard};
use testbed_results::report::{self, Report};
use testbed_runtime::protocol::Options;
use testbed_units::Speed;

use super::arguments::common::{BuildFlags, Source};
use super::arguments::experiments::{Compare, Rerun, Run};
use super::exit::Exit;
use super::output::{Format, complain, inform, note};
use super::progress::{self, Lines};
use super::{findings, preview};
use crate::experiment::campaign::Campaign;
use crate::experiment::choices;

#[derive(Serialize)]
struct RunJson<'a> {
    #[serde(flatten)]
    result: &'a RunResult,
    expectations: &'a [Judgement],
}

pub(super) fn run(run: Run, format: Format) -> Result<Exit> {
    let mut study = load_study(&run.source, &run.build, run.flags.speed, None)?;
    let has_chosen_scenario = study.axes == ["scenario"] && study.points.len() == 1;
    if study.axes == ["scenario"] && !has_chosen_scenario {
        note("`run` makes one run; choose a scenario with --set scenario=NAME, or use `compare`");
    } else if !study.axes.is_empty() && !has_chosen_scenario {
        note("`run` makes one run, and leaves the sweep aside; `compare` makes them all");
    }
    if !has_chosen_scenario {
        study = choices::without_sweep(study);
    }
    let options = run.build.options()?;
    let routing = run.routing.unwrap_or(study.lab.routing.clone());
    let routings = choices::routings(&study.lab, Some(vec![routing]))?;
    let campaign = Campaign {
        experiment: Experiment::new(study, routings, vec![options.seed], options.datapath)?,
        shard: None,
        out: run.flags.out,
        options,
        retries: 0,
    };
    make_one(&campaign, format)
}

pub(super) fn compare(compare: Compare, format: Format) -> Result<Exit> {
    let study = load_study(
        &compare.source,
        &compare.build,
        compare.flags.speed,
        compare.by,
    )?;
    let options = compare.build.options()?;
    let routings = choices::routings(&study.lab, compare.routing.or(study.routings.clone()))?;
    let seeds = choices::seeds(study.seeds.as_deref(), compare.build.seed, compare.repeat);
    let mut experiment = Experiment::new(study, routings, seeds, options.datapath)?;
    experiment.manifest.shards = compare.shard.map(Shard::total);
    let is_speed_held = compare.flags.speed.is_some();
    let campaign = Campaign {
        experiment,
        shard: compare.shard,
        out: compare.flags.out,
        options,
        retries: if is_speed_held {
            0
        } else {
            compare.retries.most
        },
    };
    make_many(&campaign, format)
}

pub(super) fn rerun(rerun: Rerun, format: Format) -> Result<Exit> {
    let is_one_run = RunFolder::is_one(&rerun.folder);
    if is_one_run && rerun.shard.is_some() {
        bail!(BadInput(
            "one run cannot be cut into shards; leave --shard out".into()
        ));
    }
    let mut experiment = if is_one_run {
        choices::repeat_of(&RunFolder(rerun.folder.clone()))?
    } else {
        Folder(rerun.folder.clone()).experiment()?
    };
    experiment.manifest.testbed = testbed_results::VERSION.into();
    experiment.manifest.shards = rerun.shard.map(Shard::total);

    let mut options = Options::default();
    let restored = inputs::restore(
        &experiment.manifest.files,
        &rerun.folder,
        &options.working_folder,
    )?;
    if let Some(restored) = &restored {
        note(&format!(
            "missing or changed here: {}; the commands run in a temporary folder with the saved \
             copies, and what they write there is not kept",
            restored.unusable.join(", ")
        ));
        options.working_folder = restored.folder.path().into();
    }
    let campaign = Campaign {
        experiment,
        shard: rerun.shard,
        out: rerun.out,
        options,
        retries: if is_one_run { 0 } else { rerun.retries.most },
    };
    preview::show(&campaign);
    if is_one_run {
        make_one(&campaign, format)
    } else {
        make_many(&campaign, format)
    }
}

fn load_study(
    source: &Source,
    build: &BuildFlags,
    speed: Option<Speed>,
    by: Option<String>,
) -> Result<Study> {
    let mut settings = source.settings.set.clone();
    settings.extend(build.settings());
    let flags = [("speed", speed.map(|it| it.to_string())), ("by", by)];
    for (key, value) in &flags {
        settings.extend(value.as_ref().map(|value| format!("{key}={value}")));
    }
    // A complaint should name the flag that the user typed.
    let as_typed = |BadInput(mut why)| {
        for (key, _) in flags.iter().filter(|(_, value)| value.is_some()) {
            why = why.replace(&format!("--set {key}="), &format!("--{key} "));
        }
        BadInput(why)
    };
    Ok(testbed_labfile::load_study(&source.lab, &settings).map_err(as_typed)?)
}

fn make_one(campaign: &Campaign, format: Format) -> Result<Exit> {
    let results = progress::follow(campaign, Lines::None)?.results;
    let result = results.first().context("no run")?;
    let report = Report::of(&campaign.experiment, &results);
    let text = format!(
        "{}, {} routing, seed {}: {}\n{}",
        result.lab,
        result.routing,
        result.seed,
        findings::of_run(result, &campaign.experiment.labs[0]),
        findings::of_expectations(&report)
    );
    let data = RunJson {
        result,
        expectations: &report.judgements,
    };
    format.print(&data, &text)?;
    if write_report(campaign)? == Exit::FAILED {
        return Ok(Exit::FAILED);
    }
    Ok(exit_after(&report))
}

fn make_many(campaign: &Campaign, format: Format) -> Result<Exit> {
    let tally = progress::follow(campaign, Lines::ForEachRun)?;
    let report = Report::of(&campaign.experiment, &tally.results).with_failures(tally.failures);
    format.print(&report.summary(), &findings::of_experiment(&report))?;
    if write_report(campaign)? == Exit::FAILED || tally.results.len() < campaign.runs().len() {
        return Ok(Exit::FAILED);
    }
    Ok(exit_after(&report))
}

/// The exit code says whether a saved run turned out to be damaged.
fn write_report(campaign: &Campaign) -> Result<Exit> {
    let damaged = campaign.write_report()?;
    for failure in &damaged {
        complain(&failure.cause);
    }
    if let Some(out) = &campaign.out {
        let page = out.join(report::PAGE);
        inform(&format!(
            "saved in {}; open {}",
            out.display(),
            page.display()
        ));
    }
    Ok(Exit::done_if(damaged.is_empty()))
}

fn exit_after(report: &Report) -> Exit {
    let mut runs = report.analysis.runs.iter();
    if findings::has_failure(report) {
        Exit::FAILED
    } else if runs.all(|run| run.fidelity.is_trusted()) {
        Exit::DONE
    } else {
        Exit::UNTRUSTED
    }
}
