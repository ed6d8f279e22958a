//! Which runs a command asks for, from a lab file's sweep and the command's flags.

use anyhow::Result;
use testbed_labfile::study::{Point, Study};
use testbed_labfile::{BadInput, Lab};
use testbed_results::folder::RunFolder;
use testbed_results::manifest::Experiment;
use testbed_units::Seed;

/// What is compared if neither the file nor a flag says.
pub const USUAL_ROUTINGS: [&str; 3] = ["default", "ecmp", "predictive"];
const USUAL_REPEAT: u64 = 3;

/// The routings of these names, as the lab spells them.
pub fn routings(lab: &Lab, names: Option<Vec<String>>) -> Result<Vec<String>, BadInput> {
    let names = names.unwrap_or_else(|| USUAL_ROUTINGS.map(String::from).into());
    let mut routings = Vec::new();
    for name in &names {
        routings.push(lab.routing_named(name).map_err(BadInput)?);
    }
    Ok(routings)
}

/// The sweep's seeds. If `first` or `count` is given, seeds count up, and the sweep only fills in
/// what is not.
pub fn seeds(of_sweep: Option<&[Seed]>, first: Option<u64>, count: Option<u64>) -> Vec<Seed> {
    let Some(own @ [own_first, ..]) = of_sweep else {
        return seeds_from(first.unwrap_or(1), count.unwrap_or(USUAL_REPEAT));
    };
    if first.is_none() && count.is_none() {
        return own.to_vec();
    }
    seeds_from(
        first.unwrap_or(own_first.0),
        count.unwrap_or(own.len() as u64),
    )
}

pub fn seeds_from(first: u64, count: u64) -> Vec<Seed> {
    (0..count)
        .map(|offset| Seed(first.wrapping_add(offset)))
        .collect()
}

/// The study with its own lab as the only point.
pub fn without_sweep(study: Study) -> Study {
    let only_point = Point {
        values: Vec::new(),
        labels: Vec::new(),
        companions: Vec::new(),
        lab: study.lab.clone(),
    };
    Study {
        axes: Vec::new(),
        by: None,
        points: vec![only_point],
        ..study
    }
}

/// An experiment that is one saved run over again.
pub fn repeat_of(saved: &RunFolder) -> Result<Experiment> {
    let lab = saved.lab()?;
    let earlier = saved.result()?;
    let routings = vec![lab.routing.clone()];
    let study = without_sweep(Study {
        lab,
        axes: Vec::new(),
        by: None,
        points: Vec::new(),
        routings: None,
        seeds: None,
        expectations: Vec::new(),
    });
    let datapath = Some(earlier.mechanisms.datapath);
    let mut experiment = Experiment::new(study, routings, vec![earlier.seed], datapath)?;
    experiment.manifest.files = saved.digests()?;
    Ok(experiment)
}
