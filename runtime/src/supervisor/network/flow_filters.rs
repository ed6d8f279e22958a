//! Which filter puts each of a host's flows into its queue. Pure.

use std::collections::{BTreeMap, BTreeSet};

use testbed_units::{Flow, QueueId};

use crate::linux::queue_filters::FilterNumber;

/// Single connections have the numbers before this, so that they win over their service.
const FIRST_FOR_SERVICES: FilterNumber = FilterNumber(0x800);

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct FlowFilter {
    pub number: FilterNumber,
    pub flow: Flow,
    pub queue: QueueId,
}

#[derive(Default)]
pub struct FlowFilters {
    by_flow: BTreeMap<Flow, FlowFilter>,
    numbers_in_use: BTreeSet<FilterNumber>,
}

impl FlowFilters {
    /// Returns the flow's filter, which keeps its number. `None` if no number is left.
    pub fn set(&mut self, flow: Flow, queue: QueueId) -> Option<FlowFilter> {
        let number = match self.by_flow.get(&flow) {
            Some(filter) => filter.number,
            None => self.free_number(flow)?,
        };
        let filter = FlowFilter {
            number,
            flow,
            queue,
        };
        self.numbers_in_use.insert(number);
        self.by_flow.insert(flow, filter);
        Some(filter)
    }

    pub fn remove(&mut self, flow: Flow) -> Option<FlowFilter> {
        let filter = self.by_flow.remove(&flow)?;
        self.numbers_in_use.remove(&filter.number);
        Some(filter)
    }

    pub fn all(&self) -> impl Iterator<Item = FlowFilter> {
        self.by_flow.values().copied()
    }

    fn free_number(&self, flow: Flow) -> Option<FilterNumber> {
        let numbers = if flow.is_one_connection() {
            FilterNumber::FIRST.0..FIRST_FOR_SERVICES.0
        } else {
            FIRST_FOR_SERVICES.0..FilterNumber::LAST.0
        };
        numbers
            .map(FilterNumber)
            .find(|number| !self.numbers_in_use.contains(number))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn connection(port: u16) -> Flow {
        Flow::tcp(([10, 0, 0, 1].into(), 80), ([10, 0, 0, 2].into(), port))
    }

    #[test]
    fn a_connection_goes_before_its_service_and_numbers_are_used_again() {
        let mut filters = FlowFilters::default();
        let service = filters.set(connection(1).with_any_destination_port(), QueueId(1));
        let first = filters.set(connection(1), QueueId(2)).unwrap();
        assert!(first.number < service.unwrap().number);
        assert_eq!(
            filters.set(connection(1), QueueId(3)).unwrap().number,
            first.number
        );

        let accepted = (2..5000).filter_map(|port| filters.set(connection(port), QueueId(2)));
        assert_eq!(accepted.count(), 2046);
        assert_eq!(filters.remove(connection(1)).unwrap().number, first.number);
        assert_eq!(
            filters.set(connection(9999), QueueId(2)).unwrap().number,
            first.number
        );
    }
}
