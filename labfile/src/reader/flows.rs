//! `flows:`, which arrive at random: as the workload, or as the background of another.

use testbed_units::{Bytes, HostId, Share};
use testbed_workloads::flows::{Flows, Sizes, WarmUp};

use super::size_format;
use super::state::Reader;
use super::trace_file::{folder_of, inline_source, lines_of};
use super::values::{self, Parsed};
use crate::document::{Item, Value};
use crate::{Lab, limits, names};

const KEYS: &[&str] = &[
    "sizes",
    "size_unit",
    "size_scale",
    "load",
    "count",
    "warm_up",
    "from",
    "to",
];
const USUAL_COUNT: usize = 1000;
const USUAL_WARM_UP: Share = Share(0.1);

fn share_of(count: usize, share: Share) -> WarmUp {
    WarmUp::Flows((count as f64 * share.0).round() as usize)
}

/// A number of flows, a share of `count`, or a time.
fn warm_up(text: &str, count: usize) -> Parsed<WarmUp> {
    if text.ends_with('%') {
        let share = values::within(text, "a warm-up", Share(0.0)..=Share(1.0))?;
        return Ok(share_of(count, share));
    }
    if text.parse::<f64>().is_ok() {
        return values::count(text, "a warm-up", 0..=limits::RANDOM_FLOWS).map(WarmUp::Flows);
    }
    values::time(text, "a warm-up", limits::RUN_TIME).map(WarmUp::Time)
}

fn check(flows: &Flows, lab: &Lab) -> Parsed<()> {
    for &host in &flows.to {
        let name = &lab.hosts[host.0].name;
        if lab.rate_into(host).is_none() {
            return Err(format!(
                "the load is a share of the receivers' links, and that of {name} has no rate"
            ));
        }
        if flows.from == [host] {
            return Err(format!(
                "no other host sends to {name}; leave it out of \"to\""
            ));
        }
    }
    let receivers = lab.receivers_of(flows);
    let gap = flows.mean_gap(&receivers);
    if gap < limits::GAP_OF_FLOWS {
        let most = 1.0 / limits::GAP_OF_FLOWS.as_secs_f64();
        return Err(format!(
            "this is over the limit of {most:.0} flows a second"
        ));
    }
    let count = flows.count.saturating_add(flows.warm_up_count(&receivers));
    if count > 2 * limits::RANDOM_FLOWS {
        return Err(format!(
            "a warm-up has at most {} flows",
            limits::RANDOM_FLOWS
        ));
    }
    if gap.as_secs_f64() * count as f64 > limits::RUN_TIME.as_secs_f64() {
        return Err("these flows would take over a week; lower count or size_scale".into());
    }
    Ok(())
}

impl Reader {
    pub(super) fn read_flows(&mut self, settings: &Item) -> Option<Flows> {
        self.check_keys(settings, "setting of flows", KEYS);
        let load = self.required_field(settings, "load", "60%", |text| {
            values::within(text, "a load", Share(0.001)..=Share(1.0))
        });
        let count = self.field(settings, "count", |text| {
            values::count(text, "a count of flows", 1..=limits::RANDOM_FLOWS)
        });
        let count = count.unwrap_or(USUAL_COUNT);
        let warm_up = self.field(settings, "warm_up", |text| warm_up(text, count));
        let size_scale = self.field(settings, "size_scale", |text| {
            values::within(text, "size_scale", Share(1e-6)..=Share(1000.0))
        });
        let unit = self.field(settings, "size_unit", values::transfer_size);
        let from = self.chosen_workers_or_all(settings, "from");
        let to = self.chosen_workers_or_all(settings, "to");
        let sizes = self.required_item(settings, "sizes", "web-search")?;
        let flows = Flows {
            sizes: self.read_sizes(sizes, unit)?,
            size_scale: size_scale.unwrap_or(Share(1.0)),
            load: load?,
            count,
            warm_up: warm_up.unwrap_or(share_of(count, USUAL_WARM_UP)),
            from: from?,
            to: to?,
        };
        self.ok_or_report(&settings.place, check(&flows, &self.lab))?;
        Some(flows)
    }

    pub(super) fn chosen_workers_or_all(
        &mut self,
        settings: &Item,
        key: &str,
    ) -> Option<Vec<HostId>> {
        match settings.get(key) {
            Some(list) => self.workers_named(list),
            None => Some(self.lab.worker_ids().collect()),
        }
    }

    /// A name, one size for all, a file, or a list of rows.
    fn read_sizes(&mut self, item: &Item, unit: Option<Bytes>) -> Option<Sizes> {
        let source = if let Value::List(rows) = &item.value {
            let words = |row: &Item| Vec::from_iter(row.members().iter().map(Item::to_string));
            let lines = Vec::from_iter(rows.iter().map(|row| words(row).join(",")));
            inline_source(item, lines.join("\n"))
        } else {
            let text = self.text(item)?;
            if let Some(sizes) = Sizes::named(&text.to_ascii_lowercase().replace(['_', ' '], "-")) {
                return Some(sizes);
            }
            if let Ok(size) = values::transfer_size(text) {
                let rows = vec![(size, 1.0)];
                return Some(Sizes { rows });
            }
            if !text.contains(['/', '.']) && !folder_of(&item.place).join(text).exists() {
                let why = names::unknown("file or distribution", text, Sizes::names());
                return self.ok_or_report(&item.place, Err(why));
            }
            self.load_trace(item)?
        };
        let sizes = size_format::parse(lines_of(&source), unit, &item.place);
        sizes
            .map_err(|(place, why)| self.problems.add(&place, why))
            .ok()
    }
}
