//! `metrics:`, and the keys that name a metric.

use testbed_units::quoted;

use super::state::Reader;
use super::values::{self, Parsed};
use crate::document::{Item, Value};
use crate::metric::{Better, Combine, OwnMetric};
use crate::{Lab, limits};

const KEYS: &[&str] = &["unit", "better", "combine", "hosts"];
const ENDS: &[(&str, Better)] = &[("lower", Better::Lower), ("higher", Better::Higher)];
const COMBINATIONS: &[(&str, Combine)] = &[
    ("sum", Combine::Sum),
    ("mean", Combine::Mean),
    ("min", Combine::Min),
    ("max", Combine::Max),
];
/// The file of metrics, or `runs.csv`, has these for something else.
const TAKEN_NAMES: &[&str] = &[
    "jobs",
    "point",
    "scenario",
    "routing",
    "seed",
    "speed",
    "sorted",
    "verdict",
    "bits_per_second",
    "retransmitted_packets",
    "map_stage_seconds",
    "shuffle_seconds",
    "program_cpu_seconds",
    "bytes_checked",
    "check_passed",
    "doubtful_share",
];

fn new_name(text: &str, lab: &Lab) -> Parsed<String> {
    let name = values::name(text)?;
    let mut known = lab.known_metrics().into_iter();
    let is_taken = TAKEN_NAMES.contains(&text)
        || known.any(|it| it.name.eq_ignore_ascii_case(text) && lab.can_measure(it));
    if is_taken {
        let name = quoted(text);
        return Err(format!(
            "results have a {name} already; choose another name"
        ));
    }
    Ok(name)
}

fn unit(text: &str) -> Parsed<String> {
    if text.chars().count() > limits::NAME_LENGTH || text.contains(char::is_control) {
        let most = limits::NAME_LENGTH;
        return Err(format!("a unit is one line of up to {most} characters"));
    }
    Ok(text.into())
}

fn measurable(text: &str, lab: &Lab) -> Parsed<String> {
    let metrics = lab.known_metrics();
    let metric = *values::choice_by(text, "metric", &metrics, |metric| metric.name)?;
    if !lab.can_measure(metric) {
        let why = metric.scope.why_not_measured();
        return Err(format!("this lab cannot measure {text}: {why}"));
    }
    Ok(metric.name.into())
}

impl Reader {
    /// The lab's workload must have been read.
    pub(super) fn read_metrics(&mut self, section: &Item) {
        let entries = match &section.value {
            Value::Map(entries) if entries.len() <= limits::METRICS => entries,
            _ => {
                let why = format!(
                    "expected a map of up to {} metrics, like \
                     {{ops: {{unit: ops/s, better: higher}}}}",
                    limits::METRICS
                );
                return self.problems.add(&section.place, why);
            }
        };
        for (key, settings) in entries {
            if let Some(metric) = self.read_own_metric(key, settings) {
                self.lab.metrics.push(metric);
            }
        }
    }

    fn read_own_metric(&mut self, key: &Item, settings: &Item) -> Option<OwnMetric> {
        self.check_keys(settings, "setting of a metric", KEYS);
        let text = self.text(key)?;
        let name = self.ok_or_report(&key.place, new_name(text, &self.lab))?;
        let better = self.field(settings, "better", |text| {
            values::choice(text, "direction", ENDS)
        });
        let combine = self.field(settings, "combine", |text| {
            values::choice(text, "way to combine", COMBINATIONS)
        });
        Some(OwnMetric {
            name,
            unit: self.field(settings, "unit", unit).unwrap_or_default(),
            better: better.unwrap_or_default(),
            combine,
            hosts: settings.get("hosts").and_then(|it| self.hosts_named(it)),
        })
    }

    /// The usual spelling of the metric that an item names. The lab must be able to measure it.
    pub(super) fn metric_named(&mut self, item: &Item) -> Option<String> {
        let text = self.text(item)?;
        self.ok_or_report(&item.place, measurable(text, &self.lab))
    }
}
