//! The entries of `links:`, and the settings that links share with events.

use serde::Serialize;
use serde_saphyr::DoubleQuoted;
use testbed_units::RateTrace;

use super::values::{self, List, Text};
use crate::{Ecn, Lab, Link, Queue, Shape, ShapeChange, TraceId};

/// One setting of a link: a value for both directions, or one for each.
#[derive(Clone, PartialEq, Serialize)]
#[serde(untagged)]
enum Directed<Value = String> {
    BothWays(Value),
    ThereAndBack([Value; 2]),
}

#[derive(Clone, PartialEq, Serialize)]
#[serde(untagged)]
enum RateEntry {
    Plain(String),
    Traced { trace: String },
}

fn trace_name(TraceId(position): TraceId) -> String {
    format!("trace{}", position + 1)
}

/// An entry of `traces:`. It is a CSV file whose last line is its end.
pub(super) fn trace_entry((position, trace): (usize, &RateTrace)) -> (String, String) {
    let mut text = String::new();
    for (time, rate) in trace.changes() {
        text += &format!("{},{}\n", values::time(time), values::bit_rate(rate));
    }
    (
        trace_name(TraceId(position)),
        text + &values::time(trace.period()) + "\n",
    )
}

impl<Value: PartialEq> Directed<Value> {
    /// The reader sets a value for both directions or for neither, so a lone one does not occur.
    fn of(values: [Option<Value>; 2]) -> Option<Self> {
        let [there, back] = values;
        if there == back {
            return there.map(Self::BothWays);
        }
        Some(Self::ThereAndBack([there?, back?]))
    }

    /// Leaves out a value that the link would have anyway.
    fn unless_default(value: Option<Self>, default: Option<Self>) -> Option<Self> {
        if value == default { None } else { value }
    }
}

#[derive(Clone, PartialEq, Serialize)]
pub(super) struct ShapeSettings {
    #[serde(skip_serializing_if = "Option::is_none")]
    rate: Option<Directed<RateEntry>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    delay: Option<Directed>,
    #[serde(skip_serializing_if = "Option::is_none")]
    jitter: Option<Directed>,
    #[serde(skip_serializing_if = "Option::is_none")]
    loss: Option<Directed>,
    #[serde(skip_serializing_if = "Option::is_none")]
    queue: Option<Directed>,
    #[serde(skip_serializing_if = "Option::is_none")]
    aqm: Option<Directed>,
    #[serde(skip_serializing_if = "Option::is_none")]
    ecn: Option<Directed>,
    #[serde(skip_serializing_if = "Option::is_none")]
    mtu: Option<Directed>,
}

/// The values of one direction, as text.
struct ShapeTexts {
    rate: Option<RateEntry>,
    delay: Option<String>,
    jitter: Option<String>,
    loss: Option<String>,
    queue: Option<String>,
    aqm: Option<String>,
    ecn: Option<String>,
    mtu: Option<String>,
}

fn length_text(length: Queue) -> String {
    match length {
        Queue::Bytes(bytes) => values::size(bytes),
        Queue::Packets(_) => length.to_string(),
    }
}

fn ecn_text(ecn: Ecn) -> String {
    match ecn {
        Ecn::Off => "off".into(),
        Ecn::On => "on".into(),
        Ecn::Above(length) => length_text(length),
    }
}

impl ShapeTexts {
    fn of(change: ShapeChange) -> Self {
        let ShapeChange {
            rate,
            trace,
            unshape,
            delay,
            jitter,
            loss,
            queue,
            usual_queue,
            aqm,
            ecn,
            mtu,
        } = change;
        let rate = match (trace.map(trace_name), rate) {
            (Some(trace), _) => Some(RateEntry::Traced { trace }),
            (None, Some(rate)) => Some(RateEntry::Plain(values::bit_rate(rate))),
            (None, None) => unshape.then(|| RateEntry::Plain("none".into())),
        };
        let queue = match queue {
            Some(length) => Some(length_text(length)),
            None if usual_queue => Some("none".into()),
            None => None,
        };
        Self {
            rate,
            delay: delay.map(values::time),
            jitter: jitter.map(values::time),
            loss: loss.map(|loss| loss.to_string()),
            queue,
            aqm: aqm.map(|aqm| aqm.name().into()),
            ecn: ecn.map(ecn_text),
            mtu: mtu.map(|mtu| mtu.to_string()),
        }
    }
}

impl ShapeSettings {
    pub fn of_changes(changes: [ShapeChange; 2]) -> Self {
        let [there, back] = changes.map(ShapeTexts::of);
        Self {
            rate: Directed::of([there.rate, back.rate]),
            delay: Directed::of([there.delay, back.delay]),
            jitter: Directed::of([there.jitter, back.jitter]),
            loss: Directed::of([there.loss, back.loss]),
            queue: Directed::of([there.queue, back.queue]),
            aqm: Directed::of([there.aqm, back.aqm]),
            ecn: Directed::of([there.ecn, back.ecn]),
            mtu: Directed::of([there.mtu, back.mtu]),
        }
    }

    /// Leaves out each setting that is the same in `defaults`.
    fn without(self, defaults: Self) -> Self {
        Self {
            rate: Directed::unless_default(self.rate, defaults.rate),
            delay: Directed::unless_default(self.delay, defaults.delay),
            jitter: Directed::unless_default(self.jitter, defaults.jitter),
            loss: Directed::unless_default(self.loss, defaults.loss),
            queue: Directed::unless_default(self.queue, defaults.queue),
            aqm: Directed::unless_default(self.aqm, defaults.aqm),
            ecn: Directed::unless_default(self.ecn, defaults.ecn),
            mtu: Directed::unless_default(self.mtu, defaults.mtu),
        }
    }
}

/// The change that gives any direction this shape.
fn change_to(shape: Shape) -> ShapeChange {
    let Shape {
        rate,
        trace,
        delay,
        jitter,
        loss,
        queue,
        aqm,
        ecn,
        mtu,
        // A file has only the lab's own qdiscs.
        shaper: _,
    } = shape;
    ShapeChange {
        rate,
        trace,
        unshape: rate.is_none(),
        delay: Some(delay),
        jitter: Some(jitter),
        loss: Some(loss),
        queue,
        usual_queue: queue.is_none(),
        aqm: Some(aqm),
        ecn: Some(ecn),
        mtu: Some(mtu),
    }
}

#[derive(Serialize)]
pub(super) struct LinkEntry<'a> {
    ends: List<Text<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    ports: Option<[u16; 2]>,
    #[serde(skip_serializing_if = "Option::is_none")]
    names: Option<[Option<DoubleQuoted<String>>; 2]>,
    #[serde(flatten)]
    settings: ShapeSettings,
}

impl<'a> LinkEntry<'a> {
    /// The number of one port can move those of others, so either all links have theirs or none.
    pub fn of(lab: &'a Lab, link: Link, shows_ports: bool) -> Self {
        // In a file every link is up. Only a running lab has links that are not.
        let Link {
            queue_time: _,
            ends,
            shapes,
            enabled: _,
            stopped: _,
            ports,
            names,
            serial: _,
        } = link;
        let settings = ShapeSettings::of_changes(shapes.map(change_to));
        let defaults = ShapeSettings::of_changes(Link::plain(ends).shapes.map(change_to));
        Self {
            ends: values::node_names(lab, ends),
            ports: shows_ports.then_some(ports),
            names: (names != [None; 2])
                .then(|| names.map(|name| Some(DoubleQuoted(name?.to_string())))),
            settings: settings.without(defaults),
        }
    }
}
