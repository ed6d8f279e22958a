//! Reads a whole [`Study`]: the lab, its expectations, and the lab again at each point of its
//! sweep.

use testbed_units::{Seed, quoted};

use super::lab::read;
use super::state::Reader;
use super::sweep::{Axis, Step};
use super::values::Parsed;
use crate::document::{Item, Value};
use crate::problems::Place;
use crate::study::{self, Point, Study, SweptValue};
use crate::{BadInput, Lab, limits, overlay, scenarios};

/// A start-up command weighs one more for each this many of its bytes.
const COMMAND_BYTES_PER_WEIGHT: usize = 100;
/// So many mappers and reducers of a coflow weigh as much as one host.
const COFLOW_TASKS_PER_WEIGHT: usize = 16;
const TRACE_STEPS_PER_WEIGHT: usize = 16;

/// The document has had its `settings`. A swept key that is among them takes only that value.
pub(crate) fn read_study(
    mut root: Item,
    name: &str,
    settings: &[String],
) -> Result<Study, BadInput> {
    let as_chosen = scenarios::apply(&root, root.get(scenarios::KEY), settings)?;
    let lab = read(&as_chosen, name.into())?;
    let sweep = take_section(&mut root, "sweep");
    let expect = take_section(&mut root, "expect");

    let mut reader = Reader::new(String::new());
    reader.lab.clone_from(&lab);
    let mut axes = Vec::from_iter(axis_of_scenarios(&root)?);
    if !axes.is_empty() {
        // Each scenario may have a workload of another kind.
        reader.lab.workload = None;
    }
    if let Some(section) = &sweep {
        axes.extend(reader.read_sweep(section));
    }
    let mut routings = take_axis(&mut axes, "routing").map(|items| reader.routings_named(&items));
    let seeds = take_axis(&mut axes, "seed").map(|items| reader.each_value(&items, seed));
    let expectations = match &expect {
        Some(list) => reader.read_expectations(list, &axes),
        None => Vec::new(),
    };
    let by = reader.field(&root, "by", |text| compared_axis(text, &axes));
    let by = by.flatten();
    reader.problems.into_result()?;

    let pinned = Pinned(settings);
    for axis in &mut axes {
        pinned.narrow(axis)?;
    }
    axes.retain(|axis| !axis.steps.is_empty());
    if pinned.contains("routing") || (by.is_some() && routings.is_none()) {
        routings = Some(vec![lab.routing.clone()]);
    }

    let grid = Grid {
        root: &root,
        lab_name: &lab.name,
        axes: &axes,
        pinned,
        written_at: &sweep.as_ref().unwrap_or(&root).place,
    };
    let points = grid.read_points()?;
    Ok(Study {
        lab,
        axes: axes.iter().map(|axis| axis.name().into()).collect(),
        by: by.filter(|by| axes.iter().any(|axis| axis.name() == by)),
        points,
        routings,
        seeds,
        expectations,
    })
}

fn axis_of_scenarios(root: &Item) -> Result<Option<Axis>, BadInput> {
    let names = scenarios::of(root)?.iter().map(|(name, _)| name);
    let rows = Vec::from_iter(names.map(|name| vec![name.clone()]));
    let keys = vec![scenarios::KEY.into()];
    Ok((!rows.is_empty()).then(|| Axis::new(root.place.clone(), keys, rows)))
}

fn compared_axis(text: &str, axes: &[Axis]) -> Parsed<Option<String>> {
    let mut keys = Vec::new();
    for axis in axes {
        keys.extend(axis.keys.iter().map(|key| (key.as_str(), axis.name())));
    }
    study::compared_axis(text, &keys)
}

/// Removes a section from the document, and returns it unless it is empty.
fn take_section(root: &mut Item, name: &str) -> Option<Item> {
    let section = root.get(name).cloned();
    if let Value::Map(entries) = &mut root.value {
        entries.retain(|(key, _)| !key.is_key(name));
    }
    section
}

/// Removes the axis that has `key` alone, and returns its values.
fn take_axis(axes: &mut Vec<Axis>, key: &str) -> Option<Vec<Item>> {
    let position = axes.iter().position(|axis| axis.keys == [key])?;
    let steps = axes.remove(position).steps;
    Some(steps.into_iter().flat_map(|step| step.values).collect())
}

fn seed(text: &str) -> Parsed<Seed> {
    match text.parse() {
        Ok(number) => Ok(Seed(number)),
        Err(_) => Err(format!(
            "a seed is a whole number, not {text}",
            text = quoted(text)
        )),
    }
}

/// What was set from outside the file, each as `key=value`.
#[derive(Clone, Copy)]
struct Pinned<'a>(&'a [String]);

impl<'a> Pinned<'a> {
    /// If a key was set more than once, the last value counts.
    fn value_of(self, wanted: &str) -> Option<&'a str> {
        let mut settings = self.0.iter().filter_map(|it| it.split_once('='));
        let (_, value) = settings.rfind(|(key, _)| key.trim().eq_ignore_ascii_case(wanted))?;
        Some(value.trim())
    }

    fn contains(self, key: &str) -> bool {
        self.value_of(key).is_some()
    }

    /// Leaves a pinned axis only the step that has the pinned value. If no step has it, the file
    /// has no values for the axis's other keys, so those must be pinned as well.
    fn narrow(self, axis: &mut Axis) -> Result<(), BadInput> {
        if let Some(value) = self.value_of(axis.name()) {
            axis.steps.retain(|step| step.is_named(value));
        }
        if axis.steps.is_empty()
            && let Some(partner) = axis.keys.iter().find(|key| !self.contains(key))
        {
            let why = format!(
                "{partner} goes with each value of {}; set one of those, spelt as it is here, \
                 or set {partner} too",
                axis.name()
            );
            return Err(axis.written_at.mistake(&why));
        }
        Ok(())
    }
}

/// A document, and the axes whose steps are laid over it in every combination.
struct Grid<'a> {
    root: &'a Item,
    lab_name: &'a str,
    axes: &'a [Axis],
    pinned: Pinned<'a>,
    /// A sweep that is too large is reported here.
    written_at: &'a Place,
}

impl Grid<'_> {
    fn read_points(&self) -> Result<Vec<Point>, BadInput> {
        let step_counts = self.axes.iter().map(|axis| axis.steps.len());
        let point_count = step_counts.fold(1, usize::saturating_mul);
        if point_count > limits::SWEEP_POINTS {
            let why = format!(
                "this sweep is over the limit of {} points",
                limits::SWEEP_POINTS
            );
            return Err(self.written_at.mistake(&why));
        }
        let mut points = Vec::new();
        let mut weight = 0;
        for steps in self.combinations() {
            let point = self.read_point(&steps)?;
            weight += weight_of(&point.lab);
            if weight > limits::SWEEP_WEIGHT {
                let why = format!(
                    "all points together are over the limit of {} hosts, links, events and jobs",
                    limits::SWEEP_WEIGHT
                );
                return Err(self.written_at.mistake(&why));
            }
            points.push(point);
        }
        Ok(points)
    }

    /// Every way to take one step of each axis. The last axis varies fastest.
    fn combinations(&self) -> Vec<Vec<&Step>> {
        let mut combinations = vec![Vec::new()];
        for axis in self.axes {
            let mut longer = Vec::new();
            for start in &combinations {
                for step in &axis.steps {
                    let mut combination = start.clone();
                    combination.push(step);
                    longer.push(combination);
                }
            }
            combinations = longer;
        }
        combinations
    }

    /// `steps` has one step of each axis.
    fn read_point(&self, steps: &[&Step]) -> Result<Point, BadInput> {
        let has_scenarios = self
            .axes
            .first()
            .is_some_and(|it| it.name() == scenarios::KEY);
        let scenario = has_scenarios.then(|| &steps[0].values[0]);
        let mut document = scenarios::apply(self.root, scenario, self.pinned.0)?;
        for (axis, step) in self.axes.iter().zip(steps) {
            for (key, value) in axis.keys.iter().zip(&step.values) {
                // An axis that is still there has been pinned to one of its own steps.
                if key == axis.name() || !self.pinned.contains(key) {
                    overlay::put(&mut document, key, value.clone(), &axis.written_at)?;
                }
            }
        }
        let labels: Vec<_> = steps.iter().map(|step| step.labels[0].clone()).collect();
        match read(&document, self.lab_name.into()) {
            Ok(lab) => Ok(Point {
                values: steps.iter().map(|step| step.text()).collect(),
                labels,
                companions: self.companions(steps),
                lab,
            }),
            Err(BadInput(why)) => {
                let point = self.describe_point(&labels);
                Err(BadInput(format!("{why}\nat the sweep's point {point}")))
            }
        }
    }

    fn companions(&self, steps: &[&Step]) -> Vec<SweptValue> {
        let mut companions = Vec::new();
        for (axis, step) in steps.iter().enumerate() {
            for (key, label) in self.axes[axis].keys.iter().zip(&step.labels).skip(1) {
                if !self.pinned.contains(key) {
                    companions.push(SweptValue {
                        axis,
                        key: key.clone(),
                        value: label.clone(),
                    });
                }
            }
        }
        companions
    }

    fn describe_point(&self, values: &[String]) -> String {
        let settings: Vec<_> = self
            .axes
            .iter()
            .zip(values)
            .map(|(axis, value)| format!("{}={value}", axis.name()))
            .collect();
        settings.join(", ")
    }
}

/// A rough measure of the memory that a lab takes.
fn weight_of(lab: &Lab) -> usize {
    let commands = lab.hosts.iter().flat_map(|host| &host.start);
    let of_commands: usize = commands
        .map(|line| 1 + line.len() / COMMAND_BYTES_PER_WEIGHT)
        .sum();
    let mut of_jobs = lab.jobs().len();
    if let Some(coflows) = lab.coflows() {
        for coflow in &coflows.jobs {
            let tasks = coflow.mappers.len() + coflow.receivers.len();
            of_jobs += 1 + tasks / COFLOW_TASKS_PER_WEIGHT;
        }
    }
    let of_traces: usize = lab.traces.iter().map(|it| it.changes().count()).sum();
    of_traces / TRACE_STEPS_PER_WEIGHT
        + lab.hosts.len()
        + lab.links.len()
        + lab.events.len()
        + of_jobs
        + of_commands
}
