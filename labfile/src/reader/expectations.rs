//! `expect:`, the claims that a study makes about its results.

use std::collections::BTreeMap;

use testbed_units::{Rate, Share, quoted};

use super::state::Reader;
use super::sweep::Axis;
use super::values::{self, Parsed};
use crate::document::{Item, Value};
use crate::metric::{BITS_PER_SECOND, CARRIED_LOAD, Metric};
use crate::study::{Claim, Expectation};
use crate::{limits, names};

/// A new kind needs a row in [`CLAIMS`] and an arm in `read_claim`. The compiler asks for both.
#[derive(Clone, Copy, PartialEq)]
enum Kind {
    TimeBelow,
    TimeAbove,
    ThroughputAbove,
    RetransmittedBelow,
    Below,
    Above,
    QuickerThan,
    NoSlowerThan,
}

/// Each kind of claim, under the key that makes it.
const CLAIMS: &[(&str, Kind)] = &[
    ("time_below", Kind::TimeBelow),
    ("time_above", Kind::TimeAbove),
    ("throughput_above", Kind::ThroughputAbove),
    ("retransmitted_packets_below", Kind::RetransmittedBelow),
    ("below", Kind::Below),
    ("above", Kind::Above),
    ("quicker_than", Kind::QuickerThan),
    ("better_than", Kind::QuickerThan),
    ("no_slower_than", Kind::NoSlowerThan),
    ("no_worse_than", Kind::NoSlowerThan),
];
const COMMON_KEYS: &[&str] = &["routing", "at", "by", "strict", "metric", "measure"];

/// What `by` and `strict` say about a comparison.
#[derive(Clone, Copy)]
struct Allowance {
    margin: Share,
    strict: bool,
}

fn margin(text: &str, kind: Kind) -> Parsed<Share> {
    if kind != Kind::QuickerThan && kind != Kind::NoSlowerThan {
        return Err("only quicker_than and no_slower_than take a margin".into());
    }
    values::within(text, "a margin", Share(0.0)..=Share(1.0))
}

fn strict(text: &str, kind: Kind) -> Parsed<bool> {
    if kind != Kind::NoSlowerThan {
        return Err("only no_slower_than has a strict form".into());
    }
    values::flag(text)
}

/// A number as results have it. A built-in metric's may have a unit too.
fn figure(text: &str, metric: Metric) -> Parsed<f64> {
    match text.parse::<f64>() {
        Ok(number) if number.is_finite() => Ok(number),
        _ if metric.is_time() => seconds(text),
        _ if metric.name == BITS_PER_SECOND => bits_per_second(text),
        _ if metric.name == CARRIED_LOAD => {
            Ok(values::within(text, "a load", Share(0.0)..=Share(1.0))?.0)
        }
        _ => Err(format!(
            "a limit on {} is a number without a unit, not {}",
            metric.name,
            quoted(text)
        )),
    }
}

fn seconds(text: &str) -> Parsed<f64> {
    let time = values::time(text, "a time", limits::RUN_TIME)?;
    Ok(time.as_secs_f64())
}

fn bits_per_second(text: &str) -> Parsed<f64> {
    let rate = text.parse::<Rate>().map_err(|error| error.to_string())?;
    Ok(rate.bits_per_second() as f64)
}

fn packets(text: &str) -> Parsed<u64> {
    match text.parse() {
        Ok(count) if count > 0 => Ok(count),
        _ => Err(format!(
            "a limit on packets is a whole number from 1, not {text}",
            text = quoted(text)
        )),
    }
}

/// The value of the step that `value` names, spelt as in the sweep.
fn swept_value(axis: &Axis, value: &Item) -> Parsed<String> {
    let wanted = value.to_string();
    if let Some(step) = axis.step_named(&wanted) {
        return Ok(step.text());
    }
    let known = axis.steps.iter().map(|step| step.labels[0].as_str());
    Err(names::unknown("swept value", &wanted, known))
}

/// An expectation as far as it is known before its claim is read.
struct Subject<'a> {
    routing: Option<&'a str>,
    metric: Metric<'a>,
    allowance: Allowance,
    /// The axis of the value that the claim compares with, unless that is a routing.
    along: Option<&'a Axis>,
}

impl Reader {
    pub(super) fn read_expectations(&mut self, list: &Item, axes: &[Axis]) -> Vec<Expectation> {
        if list.members().len() > limits::EXPECTATIONS {
            let why = format!("over the limit of {} expectations", limits::EXPECTATIONS);
            self.problems.add(&list.place, why);
            return Vec::new();
        }
        let mut expectations = Vec::new();
        for item in list.members() {
            if let Some(expectation) = self.read_expectation(item, axes) {
                expectations.push(expectation);
            }
        }
        expectations
    }

    fn read_expectation(&mut self, item: &Item, axes: &[Axis]) -> Option<Expectation> {
        let (kind, value) = self.only_claim(item)?;
        let routing = item
            .get("routing")
            .and_then(|name| self.routing_named(name));
        let margin = self.field(item, "by", |text| margin(text, kind));
        let strict = self.field(item, "strict", |text| strict(text, kind));
        let allowance = Allowance {
            margin: margin.unwrap_or_default(),
            strict: strict.unwrap_or(false),
        };
        let at = match item.get("at") {
            Some(map) => self.read_swept_values(map, axes),
            None => BTreeMap::new(),
        };
        let named = item.get("metric").or(item.get("measure"));
        let measure = match named {
            Some(named) => Some(self.metric_named(named)?),
            None => None,
        };
        let lab = self.lab.clone();
        let own_metric = measure.as_ref().and_then(|name| lab.metric(name));
        let subject = Subject {
            routing: routing.as_deref(),
            metric: own_metric.unwrap_or(lab.ranking_metric()),
            allowance,
            along: self.axis_with(value, axes),
        };
        let claim = self.read_claim(kind, value, &subject)?;
        let is_in_seconds = matches!(kind, Kind::TimeBelow | Kind::TimeAbove);
        if let Some(named) = named
            && (!claim.takes_metric() || (is_in_seconds && !subject.metric.is_time()))
        {
            let why = "this claim is about another metric; use below or above";
            self.problems.add(&named.place, why);
        }
        let along = claim.other().and(subject.along);
        let along = along.map(|axis| axis.name().into());
        Some(Expectation {
            routing,
            at,
            claim,
            measure,
            along,
        })
    }

    /// The first axis that has `value`, unless that is the name of a routing.
    fn axis_with<'a>(&self, value: &Item, axes: &'a [Axis]) -> Option<&'a Axis> {
        let name = value.to_string();
        if self.lab.routing_named(&name).is_ok() {
            return None;
        }
        axes.iter().find(|axis| axis.step_named(&name).is_some())
    }

    /// Checks the keys of an expectation, of which exactly one must be a claim. Returns the kind of
    /// that claim, and its value.
    fn only_claim<'a>(&mut self, item: &'a Item) -> Option<(Kind, &'a Item)> {
        let problems_before = self.problems.count();
        let claim_keys: Vec<_> = CLAIMS.iter().map(|&(key, _)| key).collect();
        let known_keys = [COMMON_KEYS, &claim_keys].concat();
        self.check_keys(item, "part of an expectation", &known_keys);

        let given: Vec<_> = CLAIMS
            .iter()
            .filter_map(|&(key, kind)| Some((kind, item.get(key)?)))
            .collect();
        if let [only] = given[..] {
            return Some(only);
        }
        // A misspelt claim has been reported already.
        if self.problems.count() == problems_before {
            let why = format!(
                "an expectation has exactly one of: {}",
                claim_keys.join(", ")
            );
            self.problems.add(&item.place, why);
        }
        None
    }

    fn read_claim(&mut self, kind: Kind, value: &Item, subject: &Subject) -> Option<Claim> {
        let allowance = subject.allowance;
        let figure = |text: &str| figure(text, subject.metric);
        let claim = match kind {
            Kind::TimeBelow => Claim::SecondsBelow(self.value(value, seconds)?),
            Kind::TimeAbove => Claim::SecondsAbove(self.value(value, seconds)?),
            Kind::ThroughputAbove => Claim::BitsPerSecondAbove(self.value(value, bits_per_second)?),
            Kind::RetransmittedBelow => {
                Claim::RetransmittedPacketsBelow(self.value(value, packets)?)
            }
            Kind::Below => Claim::Below(self.value(value, figure)?),
            Kind::Above => Claim::Above(self.value(value, figure)?),
            Kind::QuickerThan => Claim::QuickerThan {
                other: self.read_other(value, subject)?,
                by: allowance.margin.0,
            },
            Kind::NoSlowerThan => Claim::NoSlowerThan {
                other: self.read_other(value, subject)?,
                by: allowance.margin.0,
                strict: allowance.strict,
            },
        };
        Some(claim)
    }

    /// The routing, scenario or swept value that a claim compares with.
    fn read_other(&mut self, item: &Item, subject: &Subject) -> Option<String> {
        if let Some(axis) = subject.along {
            return self.ok_or_report(&item.place, swept_value(axis, item));
        }
        let other = self.routing_named(item)?;
        if subject.routing == Some(other.as_str()) {
            let why = format!("{other} cannot be compared with itself");
            self.problems.add(&item.place, why);
            return None;
        }
        Some(other)
    }

    /// `at:` narrows an expectation to the points where some swept keys have the given values.
    fn read_swept_values(&mut self, map: &Item, axes: &[Axis]) -> BTreeMap<String, String> {
        let mut chosen = BTreeMap::new();
        let Value::Map(entries) = &map.value else {
            let why = "expected swept keys with their values, like {defaults.link.rate: 10Mbit}";
            self.problems.add(&map.place, why);
            return chosen;
        };
        for (key, value) in entries {
            let axis = self.value(key, |text| {
                values::choice_by(text, "swept key", axes, Axis::name)
            });
            if let Some(axis) = axis
                && let Some(label) = self.ok_or_report(&value.place, swept_value(axis, value))
            {
                chosen.insert(axis.name().into(), label);
            }
        }
        chosen
    }
}
