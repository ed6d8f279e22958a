//! The meter table (section 5.7). Each band is a token bucket.

use std::collections::BTreeMap;

use testbed_openflow::{
    Band, BandKind, Edit, ErrorCode, Meter, MeterFeatures, MeterId, MeterMod, MeterStats, Refusal,
    Traffic,
};
use testbed_units::Moment;

const MAX_METERS: usize = 65_536;
const MAX_BANDS: usize = 16;
/// A band that names no burst size allows this many seconds of its rate at once.
const USUAL_BURST: f64 = 0.2;
/// And at least two full frames, in kilobits.
const LEAST_BURST: f64 = 25.0;

pub(super) const FEATURES: MeterFeatures = MeterFeatures {
    max_meters: MAX_METERS as u32,
    band_kinds: 0b110,
    flags: Meter::DEFINED_FLAGS as u32,
    max_bands: MAX_BANDS as u8,
    max_colours: 0,
};

#[derive(Debug)]
struct Entry {
    meter: Meter,
    created: Moment,
    filled: Moment,
    traffic: Traffic,
    /// For each band, the tokens that have been spent and the packets that it has acted on.
    bands: Vec<(f64, Traffic)>,
}

#[derive(Debug, Default)]
pub(super) struct Meters(BTreeMap<MeterId, Entry>);

fn depth(flags: u16, band: &Band) -> f64 {
    let (has_burst, counts_packets) = (flags & Meter::BURST != 0, flags & Meter::PACKETS != 0);
    let wanted = if has_burst {
        band.burst.into()
    } else {
        f64::from(band.rate) * USUAL_BURST
    };
    wanted.max(match (counts_packets, has_burst) {
        (false, _) => LEAST_BURST,
        (true, false) => 2.0,
        (true, true) => 1.0,
    })
}

impl Meters {
    pub fn contains(&self, id: MeterId) -> bool {
        self.0.contains_key(&id)
    }

    /// Counts one packet, and returns the band with the highest rate that it exceeds.
    pub fn police(&mut self, id: MeterId, packet: Traffic, now: Moment) -> Option<BandKind> {
        let Entry {
            meter,
            filled,
            traffic,
            bands,
            ..
        } = self.0.get_mut(&id)?;
        let passed = now.since(*filled).as_secs_f64();
        *filled = now.max(*filled);
        *traffic += packet;
        let cost = if meter.flags & Meter::PACKETS != 0 {
            1.0
        } else {
            packet.bytes as f64 * 8.0 / 1000.0
        };
        let exceeded = meter
            .bands
            .iter()
            .zip(bands)
            .filter_map(|(band, (spent, counted))| {
                *spent = (*spent - passed * f64::from(band.rate)).max(0.0);
                let fits = *spent + cost <= depth(meter.flags, band);
                *spent += if fits { cost } else { 0.0 };
                (!fits).then_some((band, counted))
            });
        let (band, counted) = exceeded.max_by_key(|(band, _)| band.rate)?;
        *counted += packet;
        Some(band.kind)
    }

    fn chosen(&self, wanted: MeterId) -> impl Iterator<Item = &Entry> {
        self.0
            .values()
            .filter(move |entry| [MeterId::ALL, entry.meter.id].contains(&wanted))
    }

    pub fn describe(&self, wanted: MeterId) -> Vec<Meter> {
        self.chosen(wanted)
            .map(|entry| entry.meter.clone())
            .collect()
    }

    /// `named` has a meter's id for each rule that uses it.
    pub fn stats(
        &self,
        wanted: MeterId,
        named: impl Iterator<Item = MeterId>,
        now: Moment,
    ) -> Vec<MeterStats> {
        let mut rules = BTreeMap::new();
        named.for_each(|id| *rules.entry(id).or_insert(0) += 1);
        self.chosen(wanted)
            .map(|entry| MeterStats {
                id: entry.meter.id,
                rules: rules.get(&entry.meter.id).copied().unwrap_or(0),
                traffic: entry.traffic,
                age: now.since(entry.created),
                bands: entry.bands.iter().map(|band| band.1).collect(),
            })
            .collect()
    }

    pub fn apply(
        &mut self,
        MeterMod { command, meter }: MeterMod,
        now: Moment,
    ) -> Result<(), Refusal> {
        let (id, flags) = (meter.id, meter.flags);
        if command == Edit::Delete {
            self.0
                .retain(|other, _| ![MeterId::ALL, *other].contains(&id));
            return Ok(());
        }
        let (is_new, both_units) = (command == Edit::Add, Meter::KILOBITS | Meter::PACKETS);
        let faults = [
            (
                id.0 == 0 || id > MeterId::MAX,
                ErrorCode::METER_INVALID,
                "the id is reserved",
            ),
            (
                is_new && self.contains(id),
                ErrorCode::METER_EXISTS,
                "the meter exists",
            ),
            (
                !is_new && !self.contains(id),
                ErrorCode::METER_UNKNOWN,
                "no such meter",
            ),
            (
                is_new && self.0.len() >= MAX_METERS,
                ErrorCode::METER_TABLE_FULL,
                "too many meters",
            ),
            (
                flags > Meter::DEFINED_FLAGS || flags & both_units == both_units,
                ErrorCode::METER_BAD_FLAGS,
                "the flags make no sense",
            ),
            (
                meter.bands.len() > MAX_BANDS,
                ErrorCode::METER_OUT_OF_BANDS,
                "too many bands",
            ),
            (
                meter.bands.iter().any(|band| band.rate == 0),
                ErrorCode::METER_BAD_RATE,
                "a band has no rate",
            ),
            (
                flags & Meter::BURST != 0 && meter.bands.iter().any(|band| band.burst == 0),
                ErrorCode::METER_BAD_BURST,
                "a band has no burst size",
            ),
        ];
        if let Some((_, code, why)) = faults.into_iter().find(|fault| fault.0) {
            return code.refuse(why);
        }
        let (created, traffic) = self
            .0
            .get(&id)
            .map_or((now, Traffic::default()), |it| (it.created, it.traffic));
        let bands = vec![Default::default(); meter.bands.len()];
        self.0.insert(
            id,
            Entry {
                meter,
                created,
                filled: now,
                traffic,
                bands,
            },
        );
        Ok(())
    }
}

/// The DSCP that is `levels` more likely to be dropped. Only RFC 2597's classes have such an order.
pub(super) fn remarked(dscp: u8, levels: u8) -> Option<u8> {
    let (class, precedence) = (dscp >> 3, dscp >> 1 & 3);
    let is_assured = (1..=4).contains(&class) && precedence > 0 && dscp & 1 == 0;
    is_assured.then(|| class << 3 | precedence.saturating_add(levels).min(3) << 1)
}
