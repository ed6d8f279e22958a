//! Finds the rules that may match a packet. Rules that test the same bits share a hash table, so a
//! lookup costs one probe for each shape of match, however many rules there are.

use std::collections::{BTreeMap, HashMap};

use testbed_openflow::{Field, Match};
use testbed_units::Seed;

use super::rule::RuleId;
use crate::headers::{Headers, mix_value};
use crate::layers::is_transport;

/// This limit bounds the time of a lookup.
pub(super) const MAX_SHAPES: usize = 4096;
const EMPTY_HASH: Seed = Seed(0);

/// The fields that a match tests, each with its mask.
type Shape = Vec<(Field, u128)>;

/// The rules of one shape.
#[derive(Debug, Default)]
struct Subtable {
    by_hash: HashMap<Seed, Vec<RuleId>>,
    /// This is not lowered when rules leave: too high a value only makes cache entries narrower.
    top_priority: u16,
}

/// What one subtable holds for a packet.
pub(super) struct Probe<'a> {
    /// Hashes can collide, so these rules may still not match.
    pub candidates: &'a [RuleId],
    pub tests_ports: bool,
    pub top_priority: u16,
}

#[derive(Debug, Default)]
pub(super) struct RuleIndex {
    subtables: BTreeMap<Shape, Subtable>,
}

impl RuleIndex {
    pub fn has_room_for(&self, matching: &Match) -> bool {
        if self.subtables.len() < MAX_SHAPES {
            return true;
        }
        let (shape, _) = shape_and_hash(matching);
        self.subtables.contains_key(&shape)
    }

    pub fn insert(&mut self, id: RuleId, matching: &Match, priority: u16) {
        let (shape, hash) = shape_and_hash(matching);
        let subtable = self.subtables.entry(shape).or_default();
        subtable.top_priority = subtable.top_priority.max(priority);
        subtable.by_hash.entry(hash).or_default().push(id);
    }

    pub fn remove(&mut self, id: RuleId, matching: &Match) {
        let (shape, hash) = shape_and_hash(matching);
        let Some(subtable) = self.subtables.get_mut(&shape) else {
            return;
        };
        let Some(ids) = subtable.by_hash.get_mut(&hash) else {
            return;
        };
        ids.retain(|other| *other != id);
        if ids.is_empty() {
            subtable.by_hash.remove(&hash);
        }
        if subtable.by_hash.is_empty() {
            self.subtables.remove(&shape);
        }
    }

    /// The rules whose match may be equal to `matching`.
    pub fn candidates_for(&self, matching: &Match) -> &[RuleId] {
        let (shape, hash) = shape_and_hash(matching);
        match self.subtables.get(&shape) {
            Some(subtable) => subtable.get(hash),
            None => &[],
        }
    }

    /// Probes each subtable whose fields the packet has.
    pub fn probe(&self, headers: &Headers) -> impl Iterator<Item = Probe<'_>> {
        self.subtables.iter().filter_map(|(shape, subtable)| {
            let hash = hash_of_packet(headers, shape)?;
            Some(Probe {
                candidates: subtable.get(hash),
                tests_ports: shape.iter().any(|&(field, _)| is_transport(field)),
                top_priority: subtable.top_priority,
            })
        })
    }
}

impl Subtable {
    fn get(&self, hash: Seed) -> &[RuleId] {
        self.by_hash.get(&hash).map_or(&[], Vec::as_slice)
    }
}

fn shape_and_hash(matching: &Match) -> (Shape, Seed) {
    let conditions = matching.sorted();
    let shape = conditions.iter().map(|it| (it.field, it.mask)).collect();
    let mut hash = EMPTY_HASH;
    for condition in &conditions {
        hash = mix_value(hash, condition.value);
    }
    (shape, hash)
}

/// `None` if the packet lacks one of the fields.
fn hash_of_packet(headers: &Headers, shape: &Shape) -> Option<Seed> {
    let mut hash = EMPTY_HASH;
    for &(field, mask) in shape {
        hash = mix_value(hash, headers.get(field)? & mask);
    }
    Some(hash)
}
