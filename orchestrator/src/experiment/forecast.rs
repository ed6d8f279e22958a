//! Puts a lab to the models of `workloads`: its links, its disks, and each routing's choice of paths.

use std::collections::HashMap;

use testbed_controller::policy::{PolicySettings, Routing};
use testbed_controller::{Hop, NetworkMap, Policy};
use testbed_labfile::BadInput;
use testbed_labfile::{Lab, Node, tiers};
use testbed_results::folder::RunFolder;
use testbed_results::forecast::{Forecast, MapStage, RoutingForecast};
use testbed_runtime::plan::{Home, Plan};
use testbed_units::{HostId, Rate, Rng, Seed};
use testbed_workloads::Workload;
use testbed_workloads::layout::Layout;
use testbed_workloads::model::bound::{Division, lower_bound};
use testbed_workloads::model::interference::MapCosts;
use testbed_workloads::model::{Hardware, Router, Wire, simulate};

/// IP, and TCP with timestamps.
const HEADERS: f64 = 52.0;
/// Predictions are means over seeds, of which a large job gets only as many as make this many transfers.
const TRANSFER_BUDGET: usize = 12_000;
pub const MOST_SEEDS: usize = 10;

struct Network<'a> {
    lab: &'a Lab,
    map: NetworkMap,
    wires: HashMap<Hop, Wire>,
    /// For each host, the wires that leave it, each with the node at its far end.
    exits: Vec<Vec<(Wire, Node)>>,
}

impl<'a> Network<'a> {
    fn of(lab: &'a Lab) -> Self {
        // Only the ports and their neighbours are taken from the plan, and no speed changes those.
        let real = lab.clone().ignoring_speed();
        let plan = Plan::for_lab(&real, false);
        let mut network = Self {
            lab,
            map: plan.network_map(&real),
            wires: HashMap::new(),
            exits: vec![Vec::new(); lab.hosts.len()],
        };
        for (at, device) in plan.cables.iter().flat_map(|cable| &cable.ends).enumerate() {
            match device.home {
                Home::Port(hop) => drop(network.wires.insert(hop, Wire(at))),
                Home::Host(host, _) => network.exits[host.0].push((Wire(at), lab.wire_ends(at)[1])),
            }
        }
        network
    }
}

struct Paths<'a> {
    network: &'a Network<'a>,
    hardware: &'a Hardware,
    policy: Box<dyn Policy>,
    /// A routing that places flows is taken to find the emptiest path as each one starts.
    places_flows: bool,
    rng: Rng,
}

impl Router for Paths<'_> {
    fn route(&mut self, from: HostId, to: HostId, flows_on: &dyn Fn(Wire) -> usize) -> Vec<Wire> {
        let Network {
            lab,
            map,
            wires,
            exits,
        } = self.network;
        if let Some(&(direct, _)) = exits[from.0].iter().find(|(_, far)| *far == Node::Host(to)) {
            return vec![direct];
        }
        let [from_ip, to_ip] = [from, to].map(|host| lab.hosts[host.0].ip());
        let fullness = |hop| {
            let rate = self.hardware.wires[wires[&hop].0]
                .map_or(f64::MAX, |rate| rate.bits_per_second() as f64);
            (flows_on(wires[&hop]) + 1) as f64 / rate
        };
        let hops = match self.places_flows {
            true => map.cheapest_path(from_ip, to_ip, fullness),
            false => map.path_by_choice(from_ip, to_ip, |steps| {
                *self.rng.pick(&self.policy.standing_ports(steps))
            }),
        };
        exits[from.0]
            .first()
            .map(|exit| exit.0)
            .into_iter()
            .chain(hops.iter().flatten().map(|hop| wires[hop]))
            .collect()
    }
}

fn hardware(lab: &Lab) -> Hardware {
    let goodput = |shape: &testbed_labfile::Shape| {
        Some(
            shape
                .rate?
                .scaled((f64::from(shape.mtu) - HEADERS) / shape.full_packet().0 as f64),
        )
    };
    Hardware {
        wires: lab
            .links
            .iter()
            .flat_map(|link| &link.shapes)
            .map(goodput)
            .collect(),
        disks: lab.disks.iter().map(|disk| disk.performance).collect(),
        disk_of: lab.hosts.iter().map(|host| Some(host.disk?.0)).collect(),
    }
}

fn divisions(lab: &Lab, hardware: &Hardware) -> Vec<Division> {
    let division = |parts: HashMap<Node, usize>| {
        let mut capacity = vec![[Some(0); 2]; lab.hosts.len()];
        for (at, rate) in hardware.wires.iter().enumerate() {
            let ends = lab.wire_ends(at).map(|end| parts.get(&end));
            for (way, part) in ends.into_iter().enumerate().filter(|_| ends[0] != ends[1]) {
                part.inspect(|&&part| {
                    capacity[part][way] = capacity[part][way]
                        .zip(*rate)
                        .map(|(sum, rate)| sum + rate.bits_per_second())
                });
            }
        }
        // A part without links has all the hosts, or none.
        let rate = |bits: Option<u64>| {
            bits.filter(|&bits| bits > 0)
                .map(Rate::from_bits_per_second)
        };
        Division {
            part_of: lab
                .host_ids()
                .map(|host| parts[&Node::Host(host)])
                .collect(),
            capacity: capacity.into_iter().map(|ways| ways.map(rate)).collect(),
        }
    };
    // Past hosts, racks and pods there is seldom a narrower cut, and a long chain has many tiers.
    tiers::parts(lab).take(6).map(division).collect()
}

fn map_stage(lab: &Lab, layout: &Layout, measured: Option<MapCosts>) -> Option<MapStage> {
    let ([job], engine) = (lab.jobs(), &layout.engine) else {
        return None;
    };
    let mapping: Vec<_> = if job.input_hosts.is_empty() || engine.remote_reads {
        lab.host_ids().collect()
    } else {
        job.input_hosts.clone()
    };
    let (tasks, disk) = (
        job.map_count().div_ceil(mapping.len()),
        lab.hosts[mapping[0].0].disk,
    );
    let sharing = mapping
        .iter()
        .filter(|host| lab.hosts[host.0].disk == disk)
        .count();
    let disk = disk
        .map(|disk| lab.disks[disk.0].performance)
        .unwrap_or_default();
    let costs = measured.unwrap_or(MapCosts::configured(job, engine, &disk));
    let seconds = |streams| costs.map_stage(tasks, engine, &disk, streams).as_secs_f64();
    (job.reducers > 0).then(|| MapStage {
        with_interference_seconds: seconds(engine.map_slots.min(tasks) * sharing),
        without_interference_seconds: seconds(1),
        from_measurement: measured.is_some(),
    })
}

/// The costs of a map task, as a saved run with one map slot has measured them.
pub fn measured_costs(folder: &RunFolder) -> Result<MapCosts, BadInput> {
    let run = folder.result()?;
    let workload = folder.lab()?.workload;
    let engine = workload.as_ref().and_then(Workload::engine);
    let has_one_slot = engine.is_some_and(|engine| engine.map_slots == 1);
    match run.map_costs {
        Some(costs) if has_one_slot && run.counts() => Ok(costs),
        _ => Err(BadInput(format!(
            "{} is not a trusted run with one map slot; make one with \
             --set workload.engine.map_slots=1",
            folder.0.display()
        ))),
    }
}

/// `None` unless the workload is MapReduce. `measured` is from a run with one map slot.
pub fn forecast(
    lab: &Lab,
    routings: &[String],
    seeds: &[Seed],
    measured: Option<MapCosts>,
) -> Option<Forecast> {
    let workload = lab.workload.as_ref().filter(|_| !lab.jobs().is_empty())?;
    let (network, hardware, cluster) = (Network::of(lab), hardware(lab), tiers::cluster(lab));
    let transfers: usize = lab
        .jobs()
        .iter()
        .map(|job| job.map_count() * (job.reducers + 1))
        .sum();
    let seeds = seeds
        .iter()
        .take((TRANSFER_BUDGET / transfers).clamp(1, MOST_SEEDS));
    let layouts: Vec<_> = seeds
        .map(|&seed| workload.layout(cluster.clone(), seed))
        .collect();
    let mean = |times: &mut dyn Iterator<Item = std::time::Duration>| {
        times.map(|time| time.as_secs_f64()).sum::<f64>() / layouts.len() as f64
    };

    let mut known: Vec<(bool, RoutingForecast)> = Vec::new();
    for routing in routings.iter().filter_map(|name| Routing::named(name)) {
        let places_flows = routing.places_flows();
        let predict = |layout: &Layout| {
            let (policy, rng) = (
                (routing.build)(PolicySettings {
                    seed: layout.seed,
                    speed: lab.speed,
                }),
                layout.seed.for_purpose("model's hash").rng(),
            );
            simulate(
                layout,
                &hardware,
                &mut Paths {
                    network: &network,
                    hardware: &hardware,
                    policy,
                    places_flows,
                    rng,
                },
            )
        };
        let alike = known
            .iter()
            .find(|(places, _)| *places && places_flows)
            .map(|(_, other)| (other.job_seconds, other.map_stage_seconds));
        let (job_seconds, map_stage_seconds) = alike.unwrap_or_else(|| {
            let times: Vec<_> = layouts.iter().map(predict).collect();
            (
                mean(&mut times.iter().map(|times| times.whole)),
                mean(&mut times.iter().map(|times| times.map_stage)),
            )
        });
        known.push((
            places_flows,
            RoutingForecast {
                routing: routing.name.into(),
                job_seconds,
                map_stage_seconds,
            },
        ));
    }
    let divisions = divisions(lab, &hardware);
    let bounds: Vec<_> = layouts
        .iter()
        .map(|layout| lower_bound(layout, &hardware, &divisions))
        .collect();
    let is_impaired = lab.is_ever_impaired();
    let left_out = [
        (!lab.events.is_empty(), "events"),
        (is_impaired, "delay and loss"),
        (
            lab.hosts.iter().any(|host| host.cpu.is_some()),
            "CPU limits",
        ),
    ];
    Some(Forecast {
        routings: known.into_iter().map(|(_, forecast)| forecast).collect(),
        bound_seconds: mean(&mut bounds.iter().map(|bound| bound.whole)),
        shuffle_bound_seconds: mean(&mut bounds.iter().map(|bound| bound.shuffle)),
        map_stage: map_stage(lab, layouts.first()?, measured),
        ignored: left_out
            .into_iter()
            .filter_map(|(is, what)| is.then_some(what))
            .collect(),
    })
}
