//! Which task starts where, and when. Pure: events in, orders out.

use std::collections::VecDeque;

use crate::job::{HostId, Layout, MapId, ReduceId};
use crate::protocol::Order;

/// Reducers start once this share of the maps is done, as in Hadoop.
const SLOW_START: f64 = 0.05;

pub struct Schedule {
    layout: Layout,
    waiting_maps: Vec<VecDeque<MapId>>,
    waiting_reduces: Vec<VecDeque<ReduceId>>,
    maps_done: usize,
    reduces_done: usize,
}

impl Schedule {
    /// The schedule, and the orders that start the job.
    pub fn start(layout: Layout) -> (Self, Vec<(HostId, Order)>) {
        let waiting_maps =
            (0..layout.hosts).map(|host| layout.maps_on(HostId(host)).collect()).collect();
        let mut waiting_reduces = vec![VecDeque::new(); layout.hosts];
        layout.reduces().for_each(|r| waiting_reduces[layout.host_of_reduce(r).0].push_back(r));
        let mut schedule =
            Self { layout, waiting_maps, waiting_reduces, maps_done: 0, reduces_done: 0 };
        let orders = schedule.fill_slots(Self::next_map);
        (schedule, orders)
    }

    pub fn on_mapped(&mut self, map: MapId) -> Vec<(HostId, Order)> {
        self.maps_done += 1;
        let everyone = (0..self.layout.hosts).map(HostId);
        let mut orders: Vec<_> = everyone.map(|host| (host, Order::Announce(map))).collect();
        orders.extend(self.next_map(self.layout.host_of_map(map)));
        if self.maps_done == (self.layout.sort.maps() as f64 * SLOW_START).ceil() as usize {
            orders.extend(self.fill_slots(Self::next_reduce));
        }
        orders
    }

    pub fn on_reduced(&mut self, reduce: ReduceId) -> Vec<(HostId, Order)> {
        self.reduces_done += 1;
        self.next_reduce(self.layout.host_of_reduce(reduce)).into_iter().collect()
    }

    pub fn is_done(&self) -> bool {
        self.reduces_done == self.layout.sort.reducers
    }

    fn fill_slots(
        &mut self,
        next: fn(&mut Self, HostId) -> Option<(HostId, Order)>,
    ) -> Vec<(HostId, Order)> {
        let hosts = self.layout.hosts;
        (0..hosts * self.layout.sort.slots)
            .filter_map(|slot| next(self, HostId(slot % hosts)))
            .collect()
    }

    fn next_map(&mut self, host: HostId) -> Option<(HostId, Order)> {
        Some((host, Order::Map(self.waiting_maps[host.0].pop_front()?)))
    }

    fn next_reduce(&mut self, host: HostId) -> Option<(HostId, Order)> {
        Some((host, Order::Reduce(self.waiting_reduces[host.0].pop_front()?)))
    }
}
