//! Single values, spelt so that reading them back loses nothing.

use std::time::Duration;

use serde::{Serialize, Serializer};
use serde_saphyr::{DoubleQuoted, FlowSeq};
use testbed_units::{Bytes, HostId, Rate};

use crate::{Lab, Node};

/// A name or a command. Without quotes, YAML would take some for numbers or for nothing at all.
pub(super) type Text<'a> = DoubleQuoted<&'a str>;

/// A list on one line.
pub(super) type List<T> = FlowSeq<Vec<T>>;

/// A map that keeps its order. The order of hosts decides their addresses.
pub(super) struct Entries<Key, Value>(pub Vec<(Key, Value)>);

impl<Key, Value> Entries<Key, Value> {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl<Key, Value> FromIterator<(Key, Value)> for Entries<Key, Value> {
    fn from_iter<I: IntoIterator<Item = (Key, Value)>>(entries: I) -> Self {
        Self(entries.into_iter().collect())
    }
}

impl<Key: Serialize, Value: Serialize> Serialize for Entries<Key, Value> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|(key, value)| (key, value)))
    }
}

pub(super) fn text(text: &str) -> Text<'_> {
    DoubleQuoted(text)
}

pub(super) fn texts(texts: &[String]) -> List<Text<'_>> {
    FlowSeq(texts.iter().map(|each| text(each)).collect())
}

pub(super) fn host_name(lab: &Lab, host: HostId) -> Text<'_> {
    text(&lab.hosts[host.0].name)
}

pub(super) fn host_names<'a>(lab: &'a Lab, hosts: &[HostId]) -> List<Text<'a>> {
    FlowSeq(hosts.iter().map(|&host| host_name(lab, host)).collect())
}

pub(super) fn node_names(lab: &Lab, nodes: [Node; 2]) -> List<Text<'_>> {
    FlowSeq(nodes.map(|node| text(lab.name_of(node))).into())
}

/// Writes `value`, which is in the first of `units`, in the largest one that keeps it whole. Each
/// unit is a thousand times the one before.
fn with_largest_unit(mut value: u128, units: [&str; 4]) -> String {
    let mut unit = 0;
    while unit + 1 < units.len() && value > 0 && value.is_multiple_of(1000) {
        value /= 1000;
        unit += 1;
    }
    format!("{value}{}", units[unit])
}

pub(super) fn size(size: Bytes) -> String {
    with_largest_unit(size.0.into(), ["B", "kB", "MB", "GB"])
}

pub(super) fn time(time: Duration) -> String {
    if time.is_zero() {
        return "0s".into();
    }
    with_largest_unit(time.as_nanos(), ["ns", "us", "ms", "s"])
}

pub(super) fn bit_rate(rate: Rate) -> String {
    with_largest_unit(
        rate.bits_per_second().into(),
        ["bit", "kbit", "Mbit", "Gbit"],
    )
}

/// Disks are quoted in bytes a second, where that is a whole number.
pub(super) fn byte_rate(rate: Rate) -> String {
    if !rate.bits_per_second().is_multiple_of(8) {
        return bit_rate(rate);
    }
    format!("{}/s", size(Bytes(rate.bytes_per_second())))
}
