//! The meter table (section 5.7). Each band is a token bucket, whose tokens are kilobits or
//! packets, as the meter's flags say.

use std::collections::BTreeMap;

use testbed_openflow::{
    Band, BandKind, ErrorCode, Meter, MeterFeatures, MeterId, MeterMod, MeterStats, ModCommand,
    Refusal, Traffic,
};
use testbed_units::Moment;

const MAX_METERS: usize = 65_536;
const MAX_BANDS: usize = 16;
/// A band that names no burst size allows this many seconds of its rate at once.
const DEFAULT_BURST_SECONDS: f64 = 0.2;
/// A band that counts kilobits allows at least two full frames at once.
const MIN_BURST_KILOBITS: f64 = 25.0;

pub(super) const FEATURES: MeterFeatures = MeterFeatures {
    max_meters: MAX_METERS as u32,
    // Bands can drop, and can remark the DSCP.
    band_kinds: 0b110,
    flags: Meter::DEFINED_FLAGS as u32,
    max_bands: MAX_BANDS as u8,
    max_colours: 0,
};

#[derive(Clone, Debug, Default)]
struct BandState {
    spent_tokens: f64,
    /// The packets that the band has acted on.
    traffic: Traffic,
}

#[derive(Debug)]
struct Entry {
    meter: Meter,
    created: Moment,
    last_refill: Moment,
    traffic: Traffic,
    bands: Vec<BandState>,
}

#[derive(Debug, Default)]
pub(super) struct Meters {
    entries: BTreeMap<MeterId, Entry>,
}

fn counts_packets(meter: &Meter) -> bool {
    meter.flags & Meter::PACKETS != 0
}

fn names_burst_sizes(meter: &Meter) -> bool {
    meter.flags & Meter::BURST != 0
}

/// How many tokens the band's bucket holds.
fn bucket_size(meter: &Meter, band: &Band) -> f64 {
    let wanted = if names_burst_sizes(meter) {
        f64::from(band.burst)
    } else {
        f64::from(band.rate) * DEFAULT_BURST_SECONDS
    };
    let least = if !counts_packets(meter) {
        MIN_BURST_KILOBITS
    } else if names_burst_sizes(meter) {
        1.0
    } else {
        2.0
    };
    wanted.max(least)
}

impl Meters {
    pub fn contains(&self, id: MeterId) -> bool {
        self.entries.contains_key(&id)
    }

    /// Counts one packet, and returns the band with the highest rate that it exceeds.
    pub fn police(&mut self, id: MeterId, packet: Traffic, now: Moment) -> Option<BandKind> {
        let entry = self.entries.get_mut(&id)?;
        let seconds = now.since(entry.last_refill).as_secs_f64();
        entry.last_refill = now.max(entry.last_refill);
        entry.traffic += packet;
        let cost = if counts_packets(&entry.meter) {
            1.0
        } else {
            packet.bytes as f64 * 8.0 / 1000.0
        };
        let mut exceeded: Option<(&Band, &mut BandState)> = None;
        for (band, state) in entry.meter.bands.iter().zip(&mut entry.bands) {
            let refill = seconds * f64::from(band.rate);
            state.spent_tokens = (state.spent_tokens - refill).max(0.0);
            if state.spent_tokens + cost <= bucket_size(&entry.meter, band) {
                state.spent_tokens += cost;
                continue;
            }
            let highest_rate = exceeded.as_ref().map_or(0, |(band, _)| band.rate);
            if band.rate >= highest_rate {
                exceeded = Some((band, state));
            }
        }
        let (band, state) = exceeded?;
        state.traffic += packet;
        Some(band.kind)
    }

    fn selected(&self, wanted: MeterId) -> impl Iterator<Item = &Entry> {
        let entries = self.entries.values();
        entries.filter(move |entry| wanted == MeterId::ALL || wanted == entry.meter.id)
    }

    pub fn describe(&self, wanted: MeterId) -> Vec<Meter> {
        self.selected(wanted)
            .map(|entry| entry.meter.clone())
            .collect()
    }

    /// `used_by_rules` has a meter's id once for each rule that uses it.
    pub fn stats(
        &self,
        wanted: MeterId,
        used_by_rules: impl Iterator<Item = MeterId>,
        now: Moment,
    ) -> Vec<MeterStats> {
        let mut rule_counts = BTreeMap::new();
        for id in used_by_rules {
            *rule_counts.entry(id).or_insert(0) += 1;
        }
        self.selected(wanted)
            .map(|entry| MeterStats {
                id: entry.meter.id,
                rules: rule_counts.get(&entry.meter.id).copied().unwrap_or(0),
                traffic: entry.traffic,
                age: now.since(entry.created),
                bands: entry.bands.iter().map(|band| band.traffic).collect(),
            })
            .collect()
    }

    pub fn apply(&mut self, change: MeterMod, now: Moment) -> Result<(), Refusal> {
        let MeterMod { command, meter } = change;
        if command == ModCommand::Delete {
            self.delete(meter.id);
            return Ok(());
        }
        self.check_id(command, meter.id)?;
        check_settings(&meter)?;
        // A meter that is modified keeps its age and its own counters, but not those of its bands.
        let earlier = self.entries.get(&meter.id);
        let entry = Entry {
            created: earlier.map_or(now, |entry| entry.created),
            last_refill: now,
            traffic: earlier.map_or(Traffic::default(), |entry| entry.traffic),
            bands: vec![BandState::default(); meter.bands.len()],
            meter,
        };
        self.entries.insert(entry.meter.id, entry);
        Ok(())
    }

    fn delete(&mut self, id: MeterId) {
        if id == MeterId::ALL {
            self.entries.clear();
        } else {
            self.entries.remove(&id);
        }
    }

    fn check_id(&self, command: ModCommand, id: MeterId) -> Result<(), Refusal> {
        if id.0 == 0 || id > MeterId::MAX {
            return ErrorCode::METER_INVALID.refuse("the id is reserved");
        }
        match command {
            ModCommand::Add if self.contains(id) => {
                ErrorCode::METER_EXISTS.refuse("the meter exists")
            }
            ModCommand::Add if self.entries.len() >= MAX_METERS => {
                ErrorCode::METER_TABLE_FULL.refuse("too many meters")
            }
            ModCommand::Modify if !self.contains(id) => {
                ErrorCode::METER_UNKNOWN.refuse("no such meter")
            }
            _ => Ok(()),
        }
    }
}

fn check_settings(meter: &Meter) -> Result<(), Refusal> {
    const BOTH_UNITS: u16 = Meter::KILOBITS | Meter::PACKETS;
    if meter.flags > Meter::DEFINED_FLAGS || meter.flags & BOTH_UNITS == BOTH_UNITS {
        return ErrorCode::METER_BAD_FLAGS.refuse("the flags make no sense");
    }
    if meter.bands.len() > MAX_BANDS {
        return ErrorCode::METER_OUT_OF_BANDS.refuse("too many bands");
    }
    if meter.bands.iter().any(|band| band.rate == 0) {
        return ErrorCode::METER_BAD_RATE.refuse("a band has no rate");
    }
    if names_burst_sizes(meter) && meter.bands.iter().any(|band| band.burst == 0) {
        return ErrorCode::METER_BAD_BURST.refuse("a band has no burst size");
    }
    Ok(())
}

/// The DSCP that is `levels` more likely to be dropped. Only the assured forwarding classes of
/// RFC 2597 have such an order.
pub(super) fn raise_drop_precedence(dscp: u8, levels: u8) -> Option<u8> {
    const MAX_PRECEDENCE: u8 = 3;
    // Such a DSCP has three bits of class, two of drop precedence, and a zero.
    let class = dscp >> 3;
    let precedence = (dscp >> 1) & 0b11;
    let is_assured = (1..=4).contains(&class) && precedence > 0 && dscp & 1 == 0;
    if !is_assured {
        return None;
    }
    let raised = precedence.saturating_add(levels).min(MAX_PRECEDENCE);
    Some(class << 3 | raised << 1)
}
