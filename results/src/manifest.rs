//! The plan of an experiment: which runs it consists of, and all that it takes to make them
//! again.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::path::Path;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use testbed_labfile::mechanisms::DatapathKind;
use testbed_labfile::metric::Metric;
use testbed_labfile::study::{self, Expectation, Study, SweptValue, last_part};
use testbed_labfile::{self as labfile, BadInput, Lab, limits};
use testbed_units::Seed;

use crate::inputs::{self, Command, Digests};
use crate::{FORMAT, RunResult, VERSION};

/// A line of a lab file that is quoted in a message is cut to this many characters.
const LONGEST_QUOTE: usize = 160;

/// What is saved as `experiment.json`. There is a run for each routing, point and seed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Manifest {
    pub format: u32,
    /// The version of testbed that last took the experiment up. Each run states its own.
    pub testbed: String,
    pub name: String,
    pub routings: Vec<String>,
    pub seeds: Vec<Seed>,
    /// `None` for the best that each machine has.
    pub datapath: Option<DatapathKind>,
    /// The keys of the lab file that are swept.
    pub axes: Vec<String>,
    /// The axis along which runs are compared. `None` compares the routings.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub by: Option<String>,
    pub expectations: Vec<Expectation>,
    pub points: Vec<SavedPoint>,
    /// The files that the runs so far have read.
    #[serde(default)]
    pub files: Digests,
    /// Into how many shards the runs were last divided, if they ever were.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shards: Option<usize>,
}

/// One point of a sweep.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SavedPoint {
    /// One value for each axis.
    pub values: Vec<String>,
    /// How they are shown. This is empty where they are shown as they are.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub labels: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub companions: Vec<SweptValue>,
    /// A lab file that stands alone.
    pub lab: String,
}

impl SavedPoint {
    pub fn label_on(&self, axis: usize) -> &str {
        self.labels.get(axis).unwrap_or(&self.values[axis])
    }
}

/// Names one run of an experiment. The fields are in the order in which runs are made.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct RunId {
    pub seed: Seed,
    /// Points are counted from 1.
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
    total: usize,
}

impl Shard {
    const WHOLE: Self = Self {
        number: 1,
        total: 1,
    };

    pub fn total(self) -> usize {
        self.total
    }

    fn parse(text: &str) -> Option<Self> {
        let (number, total) = text.split_once('/')?;
        let number = number.trim().parse().ok()?;
        let total = total.trim().parse().ok()?;
        if !(1..=total).contains(&number) || total > limits::RUNS {
            return None;
        }
        Some(Self { number, total })
    }

    /// The indices that fall to this shard when `count` things are divided among all shards.
    fn part_of(self, count: usize) -> Range<usize> {
        let start = ((self.number - 1) * count).div_ceil(self.total);
        let end = (self.number * count).div_ceil(self.total);
        start..end
    }
}

impl FromStr for Shard {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        Self::parse(text).ok_or_else(|| "write I/N with I from 1 to N, as in 2/4".into())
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
        let mut points = Vec::new();
        let mut labs = Vec::new();
        for mut point in study.points {
            if point.labels == point.values {
                point.labels.clear();
            }
            points.push(SavedPoint {
                values: point.values,
                labels: point.labels,
                companions: point.companions,
                lab: labfile::lab_file(&point.lab),
            });
            labs.push(point.lab);
        }
        let manifest = Manifest {
            format: FORMAT,
            testbed: VERSION.into(),
            name: study.lab.name,
            routings,
            seeds,
            datapath,
            axes: study.axes,
            by: study.by,
            expectations: study.expectations,
            points,
            files: Digests::default(),
            shards: None,
        };
        Self { manifest, labs }.checked()
    }

    /// `origin` is the file that the manifest came from, which messages name.
    pub fn from_saved(mut manifest: Manifest, origin: &Path) -> Result<Self, BadInput> {
        let mut labs = Vec::new();
        for point in &mut manifest.points {
            let lab = labfile::load_saved(origin, &point.lab)?;
            // Labs are compared as text, and another release may have spelt the same lab
            // differently.
            point.lab = labfile::lab_file(&lab);
            labs.push(lab);
        }
        let experiment = Self { manifest, labs };
        experiment
            .checked()
            .map_err(|why| BadInput(format!("{}: {why}", origin.display())))
    }

    /// The measure that all of the labs share, or else the job time.
    pub fn measure(&self) -> Metric<'_> {
        let measure = self.labs[0].ranking_metric();
        if self.labs.iter().all(|lab| lab.ranking_metric() == measure) {
            measure
        } else {
            Metric::JOB_TIME
        }
    }

    /// Each different shell command that the runs start.
    pub fn commands(&self) -> BTreeSet<Command> {
        inputs::commands(&self.labs, &self.manifest.routings)
    }

    /// Drops repeated routings and seeds, and refuses an experiment that cannot be run.
    fn checked(mut self) -> Result<Self, BadInput> {
        remove_repeats(&mut self.manifest.routings);
        remove_repeats(&mut self.manifest.seeds);
        self.manifest.check().map_err(BadInput)?;
        if self.labs.iter().any(|lab| lab.workload.is_none()) {
            return Err(BadInput(format!(
                "the lab {} has no workload; add one to its file, or try \
                 --set workload.sort.size=100MB",
                self.manifest.name
            )));
        }
        Ok(self)
    }
}

/// Keeps the first of each value, in their order.
fn remove_repeats<T: Clone + Ord>(values: &mut Vec<T>) {
    let mut seen = BTreeSet::new();
    values.retain(|value| seen.insert(value.clone()));
}

impl Manifest {
    fn check(&self) -> Result<(), String> {
        for routing in &self.routings {
            labfile::names::check(routing)?;
        }
        labfile::names::check(&self.name)?;
        let runs = self
            .routings
            .len()
            .saturating_mul(self.seeds.len())
            .saturating_mul(self.points.len());
        if !(1..=limits::RUNS).contains(&runs) {
            return Err(format!(
                "an experiment has 1 to {} runs, not {runs}",
                limits::RUNS
            ));
        }
        for point in &self.points {
            if point.values.len() != self.axes.len() {
                return Err("a point lacks the value of an axis".into());
            }
            if point.companions.len() != self.points[0].companions.len() {
                return Err("a point lacks the value of a swept key".into());
            }
        }
        if self
            .shards
            .is_some_and(|total| !(1..=limits::RUNS).contains(&total))
        {
            return Err(format!("an experiment has 1 to {} shards", limits::RUNS));
        }
        Ok(())
    }

    /// The runs of a shard, or of the whole experiment, in the order in which they are made.
    ///
    /// Routings take turns, and then points, so that a slow spell of the machine does not fall on
    /// one of them. A shard gets all routings of a point and seed, since those are compared.
    pub fn runs(&self, shard: Option<Shard>) -> Vec<RunId> {
        let shard = shard.unwrap_or(Shard::WHOLE);
        // A group is the runs of one seed at one point.
        let group_count = self.seeds.len() * self.points.len();
        let mut runs = Vec::new();
        for group in shard.part_of(group_count) {
            let seed = self.seeds[group / self.points.len()];
            let point = group % self.points.len() + 1;
            for routing in &self.routings {
                runs.push(RunId {
                    seed,
                    point,
                    routing: routing.clone(),
                });
            }
        }
        runs
    }

    /// The numbers of the shards that have a run for which `is_missing` holds.
    pub fn shards_with(&self, is_missing: impl Fn(&RunId) -> bool) -> Vec<usize> {
        let total = self.shards.unwrap_or(0);
        let has_missing_run = |&number: &usize| {
            self.runs(Some(Shard { number, total }))
                .iter()
                .any(&is_missing)
        };
        (1..=total).filter(has_missing_run).collect()
    }

    /// The position of the axis along which runs are compared.
    pub fn compared_axis(&self) -> Option<usize> {
        let by = self.by.as_ref()?;
        self.axes.iter().position(|axis| axis == by)
    }

    /// Has the runs compared along the swept key `by`, or along `routing`.
    pub fn compare_by(&mut self, by: &str) -> Result<(), BadInput> {
        let mut keys = Vec::from_iter(self.axes.iter().map(|it| (it.as_str(), it.as_str())));
        for companion in &self.points[0].companions {
            let axis = self.axes.get(companion.axis);
            keys.extend(axis.map(|axis| (companion.key.as_str(), axis.as_str())));
        }
        self.by =
            study::compared_axis(by, &keys).map_err(|why| BadInput(format!("--by: {why}")))?;
        Ok(())
    }

    pub fn sweeps(&self, key: &str) -> bool {
        let mut companions = self.points.iter().flat_map(|point| &point.companions);
        self.axes.iter().any(|axis| axis == key) || companions.any(|it| it.key == key)
    }

    /// The value of each axis at a point.
    pub fn values_at(&self, point: usize) -> BTreeMap<String, String> {
        let axes = self.axes.iter().cloned();
        let values = self.points[point - 1].values.iter().cloned();
        axes.zip(values).collect()
    }

    /// The label of each swept key at a point, axis by axis.
    pub fn labels_at(&self, point: usize) -> Vec<SweptValue> {
        let point = &self.points[point - 1];
        let mut settings = Vec::new();
        for (axis, key) in self.axes.iter().enumerate() {
            settings.push(SweptValue {
                axis,
                key: key.clone(),
                value: point.label_on(axis).into(),
            });
        }
        settings.extend(point.companions.iter().cloned());
        settings.sort_by_key(|setting| setting.axis);
        settings
    }

    /// The same, but a key is cut to its last part, unless another ends in the same way.
    pub fn settings_at(&self, point: usize) -> Vec<SweptValue> {
        let mut settings = self.labels_at(point);
        let ends: Vec<String> = settings
            .iter()
            .map(|it| last_part(&it.key).into())
            .collect();
        for (setting, end) in settings.iter_mut().zip(&ends) {
            if ends.iter().filter(|&other| other == end).count() == 1 {
                setting.key.clone_from(end);
            }
        }
        settings
    }

    /// Names a point, as in `rate=10Mbit, slots=2`. The label is empty if nothing is swept.
    pub fn label(&self, point: usize) -> String {
        in_words(&self.settings_at(point))
    }

    /// The same without the keys of one axis.
    pub fn label_without(&self, point: usize, axis: Option<usize>) -> String {
        let mut settings = self.settings_at(point);
        settings.retain(|setting| Some(setting.axis) != axis);
        in_words(&settings)
    }

    /// Names a run, as in `rate=10Mbit, ecmp, seed 1`.
    pub fn name_of(&self, run: &RunId) -> String {
        let mut parts = vec![
            self.label(run.point),
            run.routing.clone(),
            format!("seed {}", run.seed),
        ];
        parts.retain(|part| !part.is_empty());
        parts.join(", ")
    }

    /// What the others are compared with: the first value of the compared axis, or of the routings
    /// `default`, or else the first of those.
    pub fn baseline(&self) -> &str {
        if let Some(axis) = self.compared_axis() {
            return self.points[0].label_on(axis);
        }
        self.routings
            .iter()
            .find(|routing| *routing == "default")
            .unwrap_or(&self.routings[0])
    }

    /// What keeps the two from being one experiment. One may have more seeds after the other's, or
    /// rank the same runs by another measure.
    pub fn difference_from(&self, other: &Self) -> Option<String> {
        if self.routings != other.routings {
            return Some(format!(
                "one has the routings {}, the other {}",
                self.routings.join(","),
                other.routings.join(",")
            ));
        }
        if !self.seeds.starts_with(&other.seeds) && !other.seeds.starts_with(&self.seeds) {
            return Some("their seeds differ".into());
        }
        if self.datapath != other.datapath {
            return Some("their --datapath differs".into());
        }
        if self.axes != other.axes || self.points.len() != other.points.len() {
            return Some("their sweeps differ".into());
        }
        let points = essentials(&self.points);
        let other_points = essentials(&other.points);
        if points != other_points {
            return Some(describe_lab_difference(&points, &other_points));
        }
        let path = self.files.first_different(&other.files)?;
        Some(format!("the file {path} differs"))
    }
}

/// As in `rate=10Mbit, slots=2`.
pub(crate) fn in_words(settings: &[SweptValue]) -> String {
    let phrases: Vec<String> = settings
        .iter()
        .map(|it| format!("{}={}", it.key, it.value))
        .collect();
    phrases.join(", ")
}

/// The points without what has no effect on a run: their labels, and the line `measure:`.
fn essentials(points: &[SavedPoint]) -> Vec<SavedPoint> {
    let mut points = points.to_vec();
    for point in &mut points {
        point.labels.clear();
        point.companions.clear();
        let lines = point.lab.split_inclusive('\n');
        point.lab = lines.filter(|line| !line.starts_with("measure:")).collect();
    }
    points
}

/// Quotes the first line in which the points' lab files differ, if there is one.
fn describe_lab_difference(points: &[SavedPoint], other_points: &[SavedPoint]) -> String {
    for (point, other_point) in points.iter().zip(other_points) {
        for (line, other_line) in point.lab.lines().zip(other_point.lab.lines()) {
            if line != other_line {
                return format!(
                    "one lab has `{}` where the other has `{}`",
                    shorten(line),
                    shorten(other_line)
                );
            }
        }
    }
    "their labs differ".into()
}

fn shorten(line: &str) -> String {
    line.trim().chars().take(LONGEST_QUOTE).collect()
}
