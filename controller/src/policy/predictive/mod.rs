//! Our best routing. What agents announce gets a path at once, chosen so that all links would drain at the
//! same time. When a connection opens, its data takes the path with the most room then. A long flow is moved
//! if that gains much. Agents tell when transfers end; without them, counters do so a little later.

mod moves;
mod outlook;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

use testbed_openflow::Traffic;
use testbed_units::{Announcement, Announcing, Bytes, Flow, Moment, Protocol, Rate};

use super::loads::Meter;
use super::{Decision, Policy, PolicyEvent, Routing, Setting, WAY_BACK};
use crate::{Hop, NetworkMap, Path};
use outlook::Outlook;

const POLL_PERIOD: Duration = Duration::from_millis(100);

pub const ROUTING: Routing = Routing {
    name: "predictive",
    agents: Some(Announcing::AtOnce),
    watches_connections: Some(POLL_PERIOD),
    build: |setting| Box::new(Predictive::new(setting)),
};

pub const WITHOUT_AGENTS: Routing = Routing {
    name: "predictive-no-agents",
    agents: None,
    ..ROUTING
};

/// A longer path takes room from others on more links, so it must be this much emptier.
const GAIN_FOR_A_DETOUR: f64 = 1.3;

struct Known {
    path: Path,
    /// Since when it has been sending on this path, if it is sending.
    busy_since: Option<Moment>,
    /// Whether it has been sending for long enough to be moved.
    is_long: bool,
    /// For UDP, as last counted.
    own_rate: Option<Rate>,
    /// For a service: the clients' ports of its open connections.
    open: BTreeSet<u16>,
    outstanding: Bytes,
    heard: Moment,
    /// Counters that cover the time before this say nothing about now.
    changed: Moment,
    meter: Meter,
}

struct Predictive {
    setting: Setting,
    flows: BTreeMap<Flow, Known>,
    outlook: Outlook,
    /// Busy flows, in the order in which they are considered for a move.
    rota: VecDeque<(Flow, Moment)>,
    /// By a server's port, whether it was the client that last sent data.
    takes_uploads: BTreeMap<u16, bool>,
    decisions: Vec<Decision>,
}

/// The last hop is the receiver's own link, which no choice of path avoids.
fn between_switches(path: &Path) -> impl Iterator<Item = Hop> {
    path.iter().rev().skip(1).copied()
}

fn worst_of(path: &Path, fullness: impl Fn(Hop) -> f64) -> f64 {
    between_switches(path).map(fullness).fold(0.0, f64::max)
}

impl Policy for Predictive {
    fn decide(&mut self, event: PolicyEvent, map: &NetworkMap, now: Moment) -> Vec<Decision> {
        match event {
            PolicyEvent::Announcement(Announcement::Expected {
                flow, outstanding, ..
            }) => self.expect(flow, outstanding, map, now),
            PolicyEvent::Announcement(Announcement::Started(flow)) => {
                self.takes_uploads
                    .extend(flow.destination_port.map(|port| (port, true)));
                self.set_busy(flow.reversed(), false, map, now);
                self.set_busy(flow, true, map, now);
            }
            PolicyEvent::Announcement(Announcement::Ended(flow)) => {
                self.end(flow, map, now);
                self.rebalance(map, now);
            }
            PolicyEvent::FirstPacket { flow, opens: true } => self.open(flow, map, now),
            PolicyEvent::FirstPacket { flow, .. } => {
                self.place(flow, true, "first packet", map, now)
            }
            PolicyEvent::Counted(flow, counted) => {
                if self.count(flow, counted, map, now) {
                    self.rebalance(map, now);
                }
            }
            PolicyEvent::Unplaced(flow) => drop(self.take(flow)),
            PolicyEvent::Tick => {
                let life = Announcement::lifetime(self.setting.speed);
                let is_stale = |(_, known): &(&Flow, &Known)| {
                    known.outstanding.0 > 0 && now.since(known.heard) > life
                };
                let stale: Vec<_> = self
                    .flows
                    .iter()
                    .filter(is_stale)
                    .map(|(flow, _)| *flow)
                    .collect();
                stale
                    .into_iter()
                    .for_each(|flow| self.expect(flow, Bytes(0), map, now));
            }
        }
        std::mem::take(&mut self.decisions)
    }
}

impl Predictive {
    fn new(setting: Setting) -> Self {
        let (flows, outlook, rota, takes_uploads, decisions) = Default::default();
        Self {
            setting,
            flows,
            outlook,
            rota,
            takes_uploads,
            decisions,
        }
    }

    /// Removes a flow from all the books. Each change is made by taking it out, and putting it back.
    fn take(&mut self, flow: Flow) -> Option<Known> {
        let known = self.flows.remove(&flow)?;
        self.outlook.announce(&known.path, known.outstanding, -1.0);
        known
            .busy_since
            .inspect(|_| self.outlook.stop(flow, known.own_rate, &known.path));
        Some(known)
    }

    fn put(&mut self, flow: Flow, known: Known, map: &NetworkMap) {
        self.outlook.announce(&known.path, known.outstanding, 1.0);
        known
            .busy_since
            .inspect(|_| self.outlook.start(flow, known.own_rate, &known.path, map));
        self.flows.insert(flow, known);
    }

    fn fresh(now: Moment) -> Known {
        let (path, busy_since, own_rate, open, outstanding) = Default::default();
        Known {
            path,
            busy_since,
            is_long: false,
            own_rate,
            open,
            outstanding,
            heard: now,
            changed: now,
            meter: Meter::new(now),
        }
    }

    fn steer(&mut self, flow: Flow, known: &mut Known, path: Path, reason: &'static str) {
        if known.path != path {
            known.path.clone_from(&path);
            self.decisions.push(Decision::Place {
                flow,
                path,
                reason: reason.into(),
            });
        }
    }

    fn set_busy(&mut self, flow: Flow, is_busy: bool, map: &NetworkMap, now: Moment) {
        let Some(mut known) = self.take(flow) else {
            return;
        };
        if is_busy && known.busy_since.is_none() {
            self.rota.push_back((flow, now));
        }
        known.busy_since = known.busy_since.or(Some(now)).filter(|_| is_busy);
        known.is_long &= is_busy;
        known.open.retain(|_| is_busy);
        self.put(
            flow,
            Known {
                changed: now,
                ..known
            },
            map,
        );
    }

    fn expect(&mut self, flow: Flow, outstanding: Bytes, map: &NetworkMap, now: Moment) {
        let mut known = self.take(flow).unwrap_or(Self::fresh(now));
        if outstanding.0 == 0 {
            return self
                .decisions
                .extend((!known.path.is_empty()).then_some(Decision::Release(flow)));
        }
        if known.path.is_empty() {
            let Some(path) = map.cheapest_path(flow.source, flow.destination, |hop| {
                self.outlook.time_to_drain(hop, outstanding, map)
            }) else {
                return;
            };
            self.steer(flow, &mut known, path, "announced; its links drain first");
        }
        self.put(
            flow,
            Known {
                outstanding,
                heard: now,
                ..known
            },
            map,
        );
    }

    /// The path with the most room for a flow that is not in the books, and how full its worst link would be.
    fn roomiest(&self, flow: Flow, known: &Known, map: &NetworkMap) -> Option<(Path, [f64; 2])> {
        let fullness = self.outlook.fullness(flow, known.own_rate, map);
        let worst = |path: &Path| worst_of(path, fullness);
        let shortest = map.cheapest_path(flow.source, flow.destination, fullness)?;
        let is_worth_it =
            |detour: &Path| worst(&shortest) > worst(detour).max(1.0) * GAIN_FOR_A_DETOUR;
        let detour = map
            .cheapest_detour(flow.source, flow.destination, fullness)
            .filter(is_worth_it);
        let path = detour.unwrap_or(shortest);
        let both = [
            worst(&path),
            if known.path.is_empty() {
                f64::MAX
            } else {
                worst(&known.path)
            },
        ];
        Some((path, both))
    }

    /// Chooses afresh for a flow that is not sending, since there is nothing to reorder then.
    fn place(
        &mut self,
        flow: Flow,
        is_busy: bool,
        reason: &'static str,
        map: &NetworkMap,
        now: Moment,
    ) {
        let mut known = self.take(flow).unwrap_or(Self::fresh(now));
        if known.busy_since.is_none() {
            let Some((path, [best, present])) = self.roomiest(flow, &known, map) else {
                return;
            };
            if best < present {
                self.steer(flow, &mut known, path, reason);
            }
        }
        self.put(flow, known, map);
        self.set_busy(flow, is_busy, map, now);
    }

    /// A client connects. Until it is known which way the data goes, both ways count.
    fn open(&mut self, request: Flow, map: &NetworkMap, now: Moment) {
        let (answer, service) = (request.reversed(), request.reversed().from_service());
        if self.flows.contains_key(&service) {
            self.place(service, true, "a transfer starts; more room here", map, now);
            self.flows
                .entry(service)
                .and_modify(|known| known.open.extend(request.source_port));
            self.takes_uploads
                .extend(request.destination_port.map(|port| (port, false)));
            return self.place(request, false, WAY_BACK, map, now);
        }
        let is_upload = request
            .destination_port
            .and_then(|port| self.takes_uploads.get(&port).copied());
        for (flow, is_busy) in [
            (answer, is_upload != Some(true)),
            (request, is_upload != Some(false)),
        ] {
            self.place(
                flow,
                is_busy,
                if is_busy { "first packet" } else { WAY_BACK },
                map,
                now,
            );
        }
    }

    fn end(&mut self, flow: Flow, map: &NetworkMap, now: Moment) {
        self.set_busy(flow, false, map, now);
        let service = self
            .flows
            .get_mut(&flow.from_service())
            .zip(flow.destination_port);
        if service.is_some_and(|(known, port)| known.open.remove(&port) && known.open.is_empty()) {
            self.set_busy(flow.from_service(), false, map, now);
        }
    }

    /// Returns whether the flow is sending, or has just stopped.
    fn count(&mut self, flow: Flow, counted: Traffic, map: &NetworkMap, now: Moment) -> bool {
        let Some(known) = self.flows.get_mut(&flow) else {
            return false;
        };
        let (is_current, was_busy) = (
            known.meter.read_at >= known.changed,
            known.busy_since.is_some(),
        );
        let (span, rate) = (
            now.since(known.meter.read_at),
            known.meter.read(counted, now),
        );
        if !is_current || span < self.setting.speed.real_time(POLL_PERIOD) / 2 {
            return false;
        }
        if flow.protocol == Protocol::Udp
            && let Some(known) = self.take(flow)
        {
            self.put(
                flow,
                Known {
                    own_rate: rate,
                    ..known
                },
                map,
            );
        }
        if was_busy != rate.is_some() {
            self.set_busy(flow, rate.is_some(), map, now);
        }
        was_busy || rate.is_some()
    }
}
