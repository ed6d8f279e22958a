//! The settings of `flows:`.

use serde::Serialize;
use serde_saphyr::FlowSeq;
use testbed_workloads::flows::{Flows, Sizes, WarmUp};

use super::values::{self, List, Text};
use crate::Lab;

#[derive(Serialize)]
pub(super) struct FlowsEntry<'a> {
    sizes: SizesEntry,
    size_scale: String,
    load: String,
    count: usize,
    warm_up: String,
    from: List<Text<'a>>,
    to: List<Text<'a>>,
}

#[derive(Serialize)]
#[serde(untagged)]
enum SizesEntry {
    Name(&'static str),
    Rows(List<String>),
}

impl SizesEntry {
    fn of(sizes: &Sizes) -> Self {
        if let Some(name) = Sizes::names().find(|name| Sizes::named(name).as_ref() == Some(sizes)) {
            return Self::Name(name);
        }
        let rows = sizes
            .rows
            .iter()
            .map(|(size, share)| format!("{} {share}", size.0));
        Self::Rows(FlowSeq(rows.collect()))
    }
}

impl<'a> FlowsEntry<'a> {
    pub fn of(lab: &'a Lab, flows: &Flows) -> Self {
        let Flows {
            sizes,
            size_scale,
            load,
            count,
            warm_up,
            from,
            to,
        } = flows;
        Self {
            sizes: SizesEntry::of(sizes),
            size_scale: size_scale.to_string(),
            load: load.to_string(),
            count: *count,
            warm_up: match *warm_up {
                WarmUp::Flows(count) => count.to_string(),
                WarmUp::Time(time) => values::time(time),
            },
            from: values::host_names(lab, from),
            to: values::host_names(lab, to),
        }
    }
}
