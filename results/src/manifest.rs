//! The plan of an experiment: which runs it consists of, and all that it takes to make them again.

use std::collections::BTreeMap;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use testbed_labfile::mechanisms::DatapathKind;
use testbed_labfile::study::{Expectation, Study};
use testbed_labfile::{self as labfile, BadInput, Lab, limits};
use testbed_units::Seed;

use crate::{FORMAT, RunResult, VERSION};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Manifest {
    pub format: u32,
    pub testbed: String,
    pub name: String,
    pub routings: Vec<String>,
    pub seeds: Vec<Seed>,
    /// `None` for the best that each machine has.
    pub datapath: Option<DatapathKind>,
    pub axes: Vec<String>,
    pub expectations: Vec<Expectation>,
    pub points: Vec<SavedPoint>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SavedPoint {
    /// One for each axis.
    pub values: Vec<String>,
    /// A lab file that stands alone.
    pub lab: String,
}

/// In the order in which runs are made.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct RunId {
    pub seed: Seed,
    /// From 1.
    pub point: usize,
    pub routing: String,
}

impl RunId {
    pub fn of(run: &RunResult) -> Self {
        Self {
            seed: run.seed,
            point: run.point,
            routing: run.routing.clone(),
        }
    }

    pub fn folder_name(&self) -> String {
        format!("point{}-{}-seed{}", self.point, self.routing, self.seed)
    }
}

/// One of several parts of an experiment, counted from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shard {
    number: usize,
    of: usize,
}

impl FromStr for Shard {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parts = text
            .split_once('/')
            .and_then(|(number, of)| number.trim().parse().ok().zip(of.trim().parse().ok()));
        match parts {
            Some((number, of)) if (1..=of).contains(&number) && of <= limits::RUNS => {
                Ok(Self { number, of })
            }
            _ => Err("write I/N with I from 1 to N, as in 2/4".into()),
        }
    }
}

/// An experiment that has been checked, with the lab of each point.
#[derive(Clone, Debug)]
pub struct Experiment {
    pub manifest: Manifest,
    pub labs: Vec<Lab>,
}

impl Experiment {
    pub fn new(
        study: Study,
        routings: Vec<String>,
        seeds: Vec<Seed>,
        datapath: Option<DatapathKind>,
    ) -> Result<Self, BadInput> {
        let saved = |point: &labfile::study::Point| SavedPoint {
            values: point.values.clone(),
            lab: labfile::lab_file(&point.lab),
        };
        let manifest = Manifest {
            format: FORMAT,
            testbed: VERSION.into(),
            name: study.lab.name,
            routings,
            seeds,
            datapath,
            axes: study.axes,
            expectations: study.expectations,
            points: study.points.iter().map(saved).collect(),
        };
        Self {
            manifest,
            labs: study.points.into_iter().map(|point| point.lab).collect(),
        }
        .checked()
    }

    pub fn from_saved(mut manifest: Manifest, origin: &std::path::Path) -> Result<Self, BadInput> {
        let mut labs = Vec::new();
        for point in &mut manifest.points {
            let lab = labfile::load_saved(origin, &point.lab)?;
            // Labs are compared as text, and another release may have spelt the same lab differently.
            point.lab = labfile::lab_file(&lab);
            labs.push(lab);
        }
        let experiment = Self { manifest, labs };
        experiment
            .checked()
            .map_err(|why| BadInput(format!("{}: {why}", origin.display())))
    }

    fn checked(mut self) -> Result<Self, BadInput> {
        let Manifest {
            name,
            routings,
            seeds,
            axes,
            points,
            ..
        } = &mut self.manifest;
        let mut seen = std::collections::BTreeSet::new();
        routings.retain(|routing| seen.insert(routing.clone()));
        let mut seen = std::collections::BTreeSet::new();
        seeds.retain(|&seed| seen.insert(seed));
        routings
            .iter()
            .chain([&*name])
            .try_for_each(|name| labfile::names::check(name))
            .map_err(BadInput)?;
        let runs = [routings.len(), seeds.len(), points.len()]
            .into_iter()
            .fold(1, usize::saturating_mul);
        let why = if !(1..=limits::RUNS).contains(&runs) {
            format!("an experiment has 1 to {} runs, not {runs}", limits::RUNS)
        } else if points.iter().any(|point| point.values.len() != axes.len()) {
            "a point lacks the value of an axis".into()
        } else if self.labs.iter().any(|lab| lab.workload.is_none()) {
            format!(
                "the lab {name} has no workload; add one to its file, or try --set workload.sort.size=100MB"
            )
        } else {
            return Ok(self);
        };
        Err(BadInput(why))
    }
}

impl Manifest {
    /// Routings take turns, and then points, so that a slow spell of the machine does not fall on one of
    /// them. A shard gets all routings of a point and seed, since those are compared.
    pub fn runs(&self, shard: Option<Shard>) -> Vec<RunId> {
        let Shard { number, of } = shard.unwrap_or(Shard { number: 1, of: 1 });
        let groups = self
            .seeds
            .iter()
            .flat_map(|&seed| (1..=self.points.len()).map(move |point| (seed, point)));
        let count = self.seeds.len() * self.points.len();
        let own = groups
            .take((number * count).div_ceil(of))
            .skip(((number - 1) * count).div_ceil(of));
        own.flat_map(|(seed, point)| {
            self.routings.iter().map(move |routing| RunId {
                seed,
                point,
                routing: routing.clone(),
            })
        })
        .collect()
    }

    pub fn values_at(&self, point: usize) -> BTreeMap<String, String> {
        self.axes
            .iter()
            .cloned()
            .zip(self.points[point - 1].values.iter().cloned())
            .collect()
    }

    /// `rate=10Mbit, slots=2`, with each key cut down to the end that tells it from the others.
    pub fn label(&self, point: usize) -> String {
        let settings = (0..self.axes.len())
            .zip(&self.points[point - 1].values)
            .map(|(axis, value)| format!("{}={value}", self.short_name(axis)));
        settings.collect::<Vec<_>>().join(", ")
    }

    pub fn name_of(&self, run: &RunId) -> String {
        let parts = [
            self.label(run.point),
            run.routing.clone(),
            format!("seed {}", run.seed),
        ];
        parts
            .into_iter()
            .filter(|part| !part.is_empty())
            .collect::<Vec<_>>()
            .join(", ")
    }

    pub fn short_name(&self, axis: usize) -> &str {
        let last = |key: &'_ str| key.rsplit('.').next().unwrap_or_default().to_owned();
        let key = &self.axes[axis];
        let is_unique = self
            .axes
            .iter()
            .filter(|other| last(other) == last(key))
            .count()
            == 1;
        if is_unique {
            &key[key.len() - last(key).len()..]
        } else {
            key
        }
    }

    pub fn baseline(&self) -> &str {
        self.routings
            .iter()
            .find(|routing| *routing == "default")
            .unwrap_or(&self.routings[0])
    }

    /// What keeps the two from being one experiment. One may have more seeds after the other's.
    pub fn difference_from(&self, other: &Self) -> Option<String> {
        let mut lines = self
            .points
            .iter()
            .zip(&other.points)
            .flat_map(|(a, b)| a.lab.lines().zip(b.lab.lines()));
        let shorten = |line: &str| line.trim().chars().take(160).collect::<String>();
        let has_same_seeds =
            self.seeds.starts_with(&other.seeds) || other.seeds.starts_with(&self.seeds);
        [
            (
                self.testbed != other.testbed,
                format!(
                    "one is of testbed {}, the other of {}",
                    self.testbed, other.testbed
                ),
            ),
            (
                self.routings != other.routings,
                format!(
                    "one has the routings {}, the other {}",
                    self.routings.join(","),
                    other.routings.join(",")
                ),
            ),
            (!has_same_seeds, "their seeds differ".into()),
            (
                self.datapath != other.datapath,
                "their --datapath differs".into(),
            ),
            (
                self.axes != other.axes || self.points.len() != other.points.len(),
                "their sweeps differ".into(),
            ),
            (
                self.points != other.points,
                match lines.find(|(a, b)| a != b) {
                    Some((a, b)) => {
                        format!(
                            "one lab has `{}` where the other has `{}`",
                            shorten(a),
                            shorten(b)
                        )
                    }
                    None => "their labs differ".into(),
                },
            ),
        ]
        .into_iter()
        .find_map(|(differs, why)| differs.then_some(why))
    }
}
