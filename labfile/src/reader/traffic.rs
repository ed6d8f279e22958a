//! The workload `traffic:`, in which hosts send to each other: in a pattern, or as a list says.

use std::time::Duration;

use testbed_units::{HostId, Share};
use testbed_workloads::patterns::{Amount, LongFlow, Pattern, Traffic};

use super::state::Reader;
use super::values::{self, Parsed};
use crate::document::Item;
use crate::limits;

/// A new kind needs a row in [`PATTERNS`] and an arm in `read_pattern`. The compiler asks for both.
#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Stride,
    Staggered,
    Permutation,
    AllToAll,
    Incast,
}

/// How a file writes one kind of pattern.
struct Syntax {
    kind: Kind,
    name: &'static str,
    /// No other pattern takes these keys.
    own_keys: &'static [&'static str],
}

const PATTERNS: &[Syntax] = &[
    Syntax {
        kind: Kind::Stride,
        name: "stride",
        own_keys: &["step"],
    },
    Syntax {
        kind: Kind::Staggered,
        name: "staggered",
        own_keys: &["rack", "pod"],
    },
    Syntax {
        kind: Kind::Permutation,
        name: "permutation",
        own_keys: &[],
    },
    Syntax {
        kind: Kind::AllToAll,
        name: "all-to-all",
        own_keys: &[],
    },
    Syntax {
        kind: Kind::Incast,
        name: "incast",
        own_keys: &["to"],
    },
];
const COMMON_KEYS: &[&str] = &["pattern", "flows", "size", "for"];
const FLOW_KEYS: &[&str] = &["from", "to", "at", "size", "for"];

const DEFAULT_RACK_CHANCE: Share = Share(0.5);
const DEFAULT_POD_CHANCE: Share = Share(0.3);
/// Two chances that are written to add up to 100% may come to a little more in floating point.
const ROUNDING_ALLOWANCE: f64 = 1e-9;

fn pattern_kind(text: &str, host_count: usize) -> Parsed<Kind> {
    let name = text.replace(['_', ' '], "-");
    let kind = values::choice_by(&name, "pattern", PATTERNS, |pattern| pattern.name)?.kind;
    if host_count < 2 {
        return Err("traffic needs at least two hosts".into());
    }
    if kind == Kind::AllToAll && host_count * (host_count - 1) > limits::FLOWS {
        return Err(format!("this is over the limit of {} flows", limits::FLOWS));
    }
    Ok(kind)
}

fn flow_time(text: &str) -> Parsed<Duration> {
    values::lasting(text, "traffic")
}

impl Reader {
    pub(super) fn read_traffic(&mut self, settings: &Item) -> Option<Traffic> {
        let mut keys = COMMON_KEYS.to_vec();
        keys.extend(PATTERNS.iter().flat_map(|pattern| pattern.own_keys));
        self.check_keys(settings, "setting of traffic", &keys);

        if let Some(list) = settings.get("flows") {
            return self.read_listed_flows(list, settings).map(Traffic::Listed);
        }
        let host_count = self.lab.workers().count();
        let kind = self.required_field(settings, "pattern", "permutation", |text| {
            pattern_kind(text, host_count)
        })?;
        self.refuse_keys_of_other_patterns(kind, settings);
        let pattern = self.read_pattern(kind, settings);
        let amount = self.read_amount(settings)?;
        Some(Traffic::InPattern(pattern, amount))
    }

    fn read_listed_flows(&mut self, list: &Item, settings: &Item) -> Option<Vec<LongFlow>> {
        let keys = PATTERNS
            .iter()
            .flat_map(|it| it.own_keys)
            .chain(&["pattern"]);
        for item in keys.filter_map(|key| settings.get(key)) {
            self.problems
                .add(&item.place, "give either a pattern or a list of flows");
        }
        if !(1..=limits::LISTED_FLOWS).contains(&list.members().len()) {
            let why = format!("list from 1 to {} flows", limits::LISTED_FLOWS);
            return self.ok_or_report(&list.place, Err(why));
        }
        let entries = list.members().iter();
        let flows = Vec::from_iter(entries.map(|entry| self.read_long_flow(entry, settings)));
        flows.into_iter().collect()
    }

    /// A flow without a size or a time of its own has that of the `settings`.
    fn read_long_flow(&mut self, entry: &Item, settings: &Item) -> Option<LongFlow> {
        self.check_keys(entry, "setting of a flow", FLOW_KEYS);
        let [from, to] = ["from", "to"].map(|key| {
            let item = self.required_item(entry, key, "h1")?;
            self.worker_named(item)
        });
        if from? == to? {
            return self.ok_or_report(&entry.place, Err("a flow needs two hosts".into()));
        }
        let start = self.field(entry, "at", |text| {
            values::time(text, "a start", limits::RUN_TIME)
        });
        let has_amount = |map: &Item| map.get("size").or(map.get("for")).is_some();
        let inherits = !has_amount(entry) && has_amount(settings);
        Some(LongFlow {
            from: from?,
            to: to?,
            start: start.unwrap_or_default(),
            amount: self.read_amount(if inherits { settings } else { entry })?,
        })
    }

    fn worker_named(&mut self, item: &Item) -> Option<HostId> {
        self.host_named(item)?;
        self.workers_named(item)?.pop()
    }

    fn refuse_keys_of_other_patterns(&mut self, chosen: Kind, settings: &Item) {
        for other in PATTERNS.iter().filter(|pattern| pattern.kind != chosen) {
            for key in other.own_keys {
                if let Some(item) = settings.get(key) {
                    let why = format!("only the pattern {} takes {key}", other.name);
                    self.problems.add(&item.place, why);
                }
            }
        }
    }

    fn read_pattern(&mut self, kind: Kind, settings: &Item) -> Pattern {
        match kind {
            Kind::Stride => self.read_stride(settings),
            Kind::Staggered => self.read_staggered(settings),
            Kind::Permutation => Pattern::Permutation,
            Kind::AllToAll => Pattern::AllToAll,
            Kind::Incast => self.read_incast(settings),
        }
    }

    fn read_stride(&mut self, settings: &Item) -> Pattern {
        let longest = self.lab.workers().count() - 1;
        let step = self.field(settings, "step", |text| {
            values::count(text, "a step", 1..=longest)
        });
        Pattern::Stride(step.unwrap_or(1))
    }

    /// The pod can have only the chance that the rack leaves over.
    fn read_staggered(&mut self, settings: &Item) -> Pattern {
        let rack = self.field(settings, "rack", |text| {
            values::within(text, "rack", Share(0.0)..=Share(1.0))
        });
        let rack = rack.unwrap_or(DEFAULT_RACK_CHANCE);

        let most_for_pod = Share(1.0 + ROUNDING_ALLOWANCE - rack.0);
        let default_for_pod = Share((1.0 - rack.0).min(DEFAULT_POD_CHANCE.0));
        let pod = self.field(settings, "pod", |text| {
            values::within(text, "pod", Share(0.0)..=most_for_pod)
        });
        let pod = pod.unwrap_or(default_for_pod);
        Pattern::Staggered { rack, pod }
    }

    fn read_incast(&mut self, settings: &Item) -> Pattern {
        let receiver = settings.get("to").and_then(|item| self.worker_named(item));
        Pattern::Incast(receiver.unwrap_or(HostId(0)))
    }

    fn read_amount(&mut self, settings: &Item) -> Option<Amount> {
        match (settings.get("size"), settings.get("for")) {
            (Some(size), None) => self.value(size, values::transfer_size).map(Amount::Size),
            (None, Some(time)) => self.value(time, flow_time).map(Amount::Lasting),
            _ => {
                let why = "give each flow either a size, or a time as in \"for: 10s\"";
                self.problems.add(&settings.place, why);
                None
            }
        }
    }
}
