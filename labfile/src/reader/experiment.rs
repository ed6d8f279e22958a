//! `sweep:` and `expect:`.

use std::collections::{BTreeMap, BTreeSet};

use testbed_units::{Rate, Seed, Share};

use super::values::{self, Parsed};
use super::{Reader, read};
use crate::document::{Item, Value};
use crate::problems::Place;
use crate::study::{Claim, Expectation, Point, Study};
use crate::{BadInput, limits, names, overlay};

const CLAIMS: [&str; 5] = [
    "time_below",
    "time_above",
    "throughput_above",
    "quicker_than",
    "no_slower_than",
];

/// Keys that vary together, and their values at each step.
struct Axis {
    written_at: Place,
    keys: Vec<String>,
    steps: Vec<Vec<Item>>,
}

impl Axis {
    fn labels(&self) -> impl Iterator<Item = String> {
        self.steps.iter().map(|step| step[0].to_string())
    }
}

/// Keys in `pinned` have been given one value from outside, which is then all that they take.
pub(crate) fn read_study(
    mut root: Item,
    name: &str,
    pinned: &[(&str, &str)],
) -> Result<Study, BadInput> {
    let lab = read(&root, name.into())?;
    let [sweep, expect] = ["sweep", "expect"].map(|key| root.get(key).cloned());
    if let Value::Map(entries) = &mut root.value {
        entries.retain(|(key, _)| !key.is_key("sweep") && !key.is_key("expect"));
    }
    let (mut reader, mut axes) = (Reader::named(String::new()), Vec::new());
    reader.lab.routings.clone_from(&lab.routings);
    sweep
        .as_ref()
        .inspect(|sweep| reader.read_axes(sweep, "", &mut axes));
    let mut take = |key: &str| {
        Some(
            axes.remove(axes.iter().position(|axis| axis.keys == [key])?)
                .steps
                .concat(),
        )
    };
    let (routings, seeds) = (take("routing"), take("seed"));
    let seed = |text: &str| {
        text.parse()
            .map(Seed)
            .map_err(|_| format!("a seed is a whole number, not {text:?}"))
    };
    let routings = routings.map(|items| {
        items
            .iter()
            .filter_map(|item| reader.routing(item))
            .collect()
    });
    let seeds = seeds.map(|items| {
        items
            .iter()
            .filter_map(|item| reader.value(item, seed))
            .collect()
    });
    let expectations = expect.map_or(Vec::new(), |list| reader.read_expectations(&list, &axes));
    reader.problems.into_result()?;

    let pin = |key: &str| {
        pinned
            .iter()
            .rev()
            .find(|(pinned, _)| pinned.trim().eq_ignore_ascii_case(key))
            .map(|(_, value)| value.trim())
    };
    let is_pinned = |key: &String| pin(key).is_some();
    for axis in &mut axes {
        let wanted = pin(&axis.keys[0]);
        axis.steps.retain(|step| {
            wanted.is_none_or(|wanted| step[0].to_string().eq_ignore_ascii_case(wanted))
        });
        if let Some(partner) = axis
            .keys
            .iter()
            .find(|key| axis.steps.is_empty() && !is_pinned(key))
        {
            return Err(axis.written_at.mistake(&format!(
                "{partner} goes with each value of {}; set one of those, spelt as it is here, or set {partner} too",
                axis.keys[0]
            )));
        }
    }
    axes.retain(|axis| !axis.steps.is_empty());
    let routings = pin("routing")
        .map(|_| vec![lab.routing.clone()])
        .or(routings);
    let count = axes
        .iter()
        .fold(1usize, |count, axis| count.saturating_mul(axis.steps.len()));
    let too_large = |why: String| sweep.as_ref().unwrap_or(&root).place.mistake(&why);
    if count > limits::SWEEP_POINTS {
        return Err(too_large(format!(
            "this sweep is over the limit of {} points",
            limits::SWEEP_POINTS
        )));
    }
    let (mut points, mut weight) = (Vec::new(), 0);
    for number in 0..count {
        let (mut document, mut values, mut stride) = (root.clone(), Vec::new(), count);
        for axis in &axes {
            stride /= axis.steps.len();
            let step = &axis.steps[number / stride % axis.steps.len()];
            values.push(step[0].to_string());
            for (key, value) in axis
                .keys
                .iter()
                .zip(step)
                .filter(|(key, _)| !is_pinned(key))
            {
                overlay::put(&mut document, key, value.clone(), &axis.written_at)?;
            }
        }
        let lab = read(&document, lab.name.clone()).map_err(|BadInput(why)| {
            let settings: Vec<_> = axes
                .iter()
                .zip(&values)
                .map(|(axis, value)| format!("{}={value}", axis.keys[0]))
                .collect();
            BadInput(format!(
                "{why}\nat the sweep's point {}",
                settings.join(", ")
            ))
        })?;
        weight += lab.hosts.len() + lab.links.len() + lab.events.len() + lab.jobs().len();
        weight += lab
            .hosts
            .iter()
            .flat_map(|host| &host.start)
            .map(|line| 1 + line.len() / 100)
            .sum::<usize>();
        if weight > limits::SWEEP_WEIGHT {
            let most = limits::SWEEP_WEIGHT;
            return Err(too_large(format!(
                "all points together are over the limit of {most} hosts, links, events and jobs"
            )));
        }
        points.push(Point { values, lab });
    }
    let axes = axes
        .into_iter()
        .map(|mut axis| axis.keys.swap_remove(0))
        .collect();
    Ok(Study {
        lab,
        axes,
        points,
        routings,
        seeds,
        expectations,
    })
}

/// `1..8`.
fn numbers(text: &str) -> Option<std::ops::RangeInclusive<u64>> {
    let (first, last) = text.split_once("..")?;
    Some(first.trim().parse().ok()?..=last.trim().parse().ok()?)
}

impl Reader<'_> {
    /// A key may be dotted, or nested as it is in the lab.
    fn read_axes(&mut self, map: &Item, prefix: &str, axes: &mut Vec<Axis>) {
        let Value::Map(entries) = &map.value else {
            return self.problems.add(
                &map.place,
                "expected a map like \"defaults.link.rate: [10Mbit, 100Mbit]\"",
            );
        };
        for (key, list) in entries.iter().filter(|(_, list)| list.filled().is_some()) {
            let Some(text) = self.value(key, |text| Ok(text.to_ascii_lowercase())) else {
                continue;
            };
            if matches!(list.value, Value::Map(_)) {
                self.read_axes(list, &format!("{prefix}{text}."), axes);
                continue;
            }
            let keys: Vec<_> = text
                .split(',')
                .map(|key| format!("{prefix}{}", key.trim()))
                .collect();
            match self.read_steps(&keys, list, axes) {
                Ok(steps) => axes.push(Axis {
                    written_at: key.place.as_overlay(),
                    keys,
                    steps,
                }),
                Err(why) => self.problems.add(&key.place, why),
            }
        }
    }

    fn read_steps(&self, keys: &[String], list: &Item, others: &[Axis]) -> Parsed<Vec<Vec<Item>>> {
        if others.len() == limits::NESTING {
            return Err(format!("a sweep has at most {} keys", limits::NESTING));
        }
        for key in keys {
            let top = key.split('.').next().unwrap_or_default();
            if ["name", "extends", "sweep", "expect"].contains(&top) {
                return Err(format!("{top} cannot be swept"));
            } else if ["routing", "seed"].contains(&top) && keys != [top] {
                return Err(format!(
                    "{top} is crossed with all else, so it takes a line and a list of its own"
                ));
            } else if others.iter().any(|axis| axis.keys.contains(key)) {
                return Err(format!("{key} is swept twice; keep one"));
            }
        }
        let (mut steps, mut seen) = (Vec::new(), BTreeSet::new());
        for member in list.members() {
            match member.as_text().and_then(numbers) {
                _ if keys.len() > 1 => steps.push(member.members().to_vec()),
                Some(range) => {
                    let step = |number: u64| vec![Item::text(&member.place, &number.to_string())];
                    steps.extend(range.take(limits::SEEDS + 1).map(step));
                }
                None => steps.push(vec![member.clone()]),
            }
            if steps.len() > limits::SEEDS {
                return Err(format!("over the limit of {} values", limits::SEEDS));
            }
        }
        if steps.is_empty() || steps.iter().any(|step| step.len() != keys.len()) {
            let each = if keys.len() > 1 {
                ", each a list with one for each key"
            } else {
                ""
            };
            return Err(format!("expected a list of values{each}"));
        }
        match steps
            .iter()
            .find(|step| !seen.insert(step[0].to_string().to_lowercase()))
        {
            Some(step) => Err(format!("the value {} is given twice; keep one", step[0])),
            None => Ok(steps),
        }
    }

    fn read_expectations(&mut self, list: &Item, axes: &[Axis]) -> Vec<Expectation> {
        if list.members().len() > limits::EXPECTATIONS {
            self.problems.add(
                &list.place,
                format!("over the limit of {} expectations", limits::EXPECTATIONS),
            );
            return Vec::new();
        }
        list.members()
            .iter()
            .filter_map(|item| self.read_expectation(item, axes))
            .collect()
    }

    fn read_expectation(&mut self, item: &Item, axes: &[Axis]) -> Option<Expectation> {
        let before = self.problems.count();
        self.check_keys(
            item,
            "part of an expectation",
            &[&["routing", "at", "by"][..], &CLAIMS].concat(),
        );
        let [kind] = CLAIMS
            .into_iter()
            .filter(|key| item.get(key).is_some())
            .collect::<Vec<_>>()[..]
        else {
            if self.problems.count() == before {
                self.problems.add(
                    &item.place,
                    format!("an expectation has exactly one of: {}", CLAIMS.join(", ")),
                );
            }
            return None;
        };
        let (routing, lab) = (
            item.get("routing").and_then(|item| self.routing(item)),
            self.lab.clone(),
        );
        let by = self.field(item, "by", |text| match kind.ends_with("than") {
            true => values::within(text, "a margin", Share(0.0)..=Share(1.0)),
            false => Err("only quicker_than and no_slower_than take a margin".into()),
        });
        let by = by.unwrap_or_default().0;
        let claim = self.field(item, kind, |text| {
            let seconds =
                || values::time(text, "a time", limits::RUN_TIME).map(|time| time.as_secs_f64());
            let other = || match lab.routing_named(text)? {
                other if Some(&other) == routing.as_ref() => {
                    Err(format!("{other} cannot be compared with itself"))
                }
                other => Ok(other),
            };
            Ok(match kind {
                "time_below" => Claim::SecondsBelow(seconds()?),
                "time_above" => Claim::SecondsAbove(seconds()?),
                "quicker_than" => Claim::QuickerThan {
                    other: other()?,
                    by,
                },
                "no_slower_than" => Claim::NoSlowerThan {
                    other: other()?,
                    by,
                },
                _ => Claim::BitsPerSecondAbove(
                    text.parse::<Rate>()
                        .map_err(|why| why.to_string())?
                        .bits_per_second() as f64,
                ),
            })
        });
        let at = item
            .get("at")
            .map_or(BTreeMap::new(), |at| self.read_place_in_sweep(at, axes));
        Some(Expectation {
            routing,
            at,
            claim: claim?,
        })
    }

    fn read_place_in_sweep(&mut self, at: &Item, axes: &[Axis]) -> BTreeMap<String, String> {
        let Value::Map(entries) = &at.value else {
            self.problems.add(
                &at.place,
                "expected swept keys with their values, like {defaults.link.rate: 10Mbit}",
            );
            return BTreeMap::new();
        };
        let keys: Vec<_> = axes.iter().map(|axis| &*axis.keys[0]).collect();
        let entry = |(key, value): &(Item, Item)| {
            let axis = &axes[self.value(key, |text| values::choice(text, "swept key", &keys))?];
            let found = axis
                .labels()
                .find(|label| label.eq_ignore_ascii_case(&value.to_string()));
            if found.is_none() {
                let labels: Vec<_> = axis.labels().collect();
                let why = names::unknown(
                    "swept value",
                    &value.to_string(),
                    labels.iter().map(String::as_str),
                );
                self.problems.add(&value.place, why);
            }
            Some((axis.keys[0].clone(), found?))
        };
        entries.iter().filter_map(entry).collect()
    }
}
