//! What `ls --json` and `status --json` print.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};

use serde::Serialize;
use testbed_labfile::mechanisms::Mechanisms;
use testbed_labfile::{DiskId, Link, RealLab, ServiceMode, Shape};
use testbed_runtime::protocol::{Counters, Description, DirectionCounters};
use testbed_runtime::registry::LabFolder;
use testbed_units::{Bytes, Rate, Seed, Share};

#[derive(Serialize)]
pub struct ListJson {
    pub labs: Vec<OverviewJson>,
}

#[derive(Serialize)]
pub struct OverviewJson {
    name: String,
    pid: i32,
    /// `None` under an outside controller.
    routing: Option<String>,
    controller: Option<SocketAddr>,
    seed: Seed,
    up_seconds: f64,
    mechanisms: Mechanisms,
    notes: Vec<String>,
}

impl OverviewJson {
    pub fn of(description: &Description, pid: i32) -> Self {
        let Description { lab, options, .. } = description;
        Self {
            name: lab.name.clone(),
            pid,
            routing: options.controller.is_none().then(|| lab.routing.clone()),
            controller: options.controller,
            seed: options.seed,
            up_seconds: description.age.as_secs_f64(),
            mechanisms: description.mechanisms.clone(),
            notes: description.notes.clone(),
        }
    }
}

#[derive(Serialize)]
pub struct StatusJson<'a> {
    #[serde(flatten)]
    overview: OverviewJson,
    hosts: Vec<HostJson<'a>>,
    switches: Vec<SwitchJson<'a>>,
    /// Two for each link.
    links: Vec<WireJson<'a>>,
    disks: Vec<DiskJson<'a>>,
    /// One for each host of each service.
    services: Vec<ServiceJson<'a>>,
    datapath: DatapathJson,
}

#[derive(Serialize)]
struct HostJson<'a> {
    name: &'a str,
    ip: Ipv4Addr,
    mac: String,
    router: bool,
    up: bool,
    /// Its group in the partition, counted from 1.
    group: Option<usize>,
}

#[derive(Serialize)]
struct SwitchJson<'a> {
    name: &'a str,
    dpid: u64,
    /// Where it speaks OpenFlow.
    socket: PathBuf,
}

#[derive(Serialize)]
struct WireJson<'a> {
    from: &'a str,
    to: &'a str,
    up: bool,
    bits_per_second: Option<Rate>,
    delay_seconds: f64,
    jitter_seconds: f64,
    loss: Share,
    mtu: u32,
    queue_bytes: Option<Bytes>,
    queued_bytes: Option<Bytes>,
    sent_bytes: Bytes,
    drops: Option<u64>,
    /// What a program has done to the lab's qdiscs, if anything.
    altered: Option<String>,
    /// Its priority queues, from queue 0 on. It is empty if the wire has none.
    queues: Vec<QueueJson>,
}

#[derive(Serialize)]
struct QueueJson {
    queue: usize,
    min_share: Share,
    queued_bytes: Bytes,
    sent_bytes: Bytes,
    drops: u64,
}

#[derive(Serialize)]
struct DiskJson<'a> {
    name: &'a str,
    read_bytes_per_second: Option<u64>,
    write_bytes_per_second: Option<u64>,
    hosts: Vec<&'a str>,
}

#[derive(Serialize)]
struct ServiceJson<'a> {
    name: &'a str,
    host: &'a str,
    running: bool,
    state: &'static str,
    exit_code: Option<i32>,
    ready_after_seconds: f64,
    log: &'a Path,
}

#[derive(Serialize)]
struct DatapathJson {
    rules: usize,
    cached_flows: Option<usize>,
    frames_in_userspace: Option<u64>,
    frames_lost: u64,
}

impl<'a> StatusJson<'a> {
    pub fn of(
        description: &'a Description,
        pid: i32,
        counters: &Counters,
        folder: &LabFolder,
    ) -> Self {
        let lab = &description.lab;
        let group_of = |id| description.partition.iter().position(|it| it.contains(&id));
        let hosts = lab.host_ids().zip(&lab.hosts).map(|(id, host)| HostJson {
            up: !description.crashed.contains(&id),
            group: group_of(id).map(|index| index + 1),
            name: &host.name,
            ip: host.ip(),
            mac: host.interfaces[0].mac.to_string(),
            router: host.is_router,
        });
        let switches = lab.switches.iter().map(|switch| SwitchJson {
            name: &switch.name,
            dpid: switch.dpid,
            socket: folder.switch_socket(switch),
        });
        let mut links = Vec::new();
        for (link, both_ways) in lab.links.iter().zip(&counters.links) {
            for (end, counted) in both_ways.iter().enumerate() {
                links.push(WireJson::of(lab, link, end, counted));
            }
        }
        let disks = lab.disks.iter().enumerate().map(|(index, disk)| DiskJson {
            name: &disk.name,
            read_bytes_per_second: disk.performance.read.map(Rate::bytes_per_second),
            write_bytes_per_second: disk.performance.write.map(Rate::bytes_per_second),
            hosts: users_of(lab, DiskId(index)),
        });
        let services = description.services.iter().map(|service| ServiceJson {
            name: &service.name,
            host: &lab.hosts[service.host.0].name,
            running: service.exit_code.is_none() && service.mode == ServiceMode::Running,
            state: service.exit_code.map_or(service.mode.name(), |_| "ended"),
            exit_code: service.exit_code,
            ready_after_seconds: service.ready_after.as_secs_f64(),
            log: &service.log,
        });
        Self {
            overview: OverviewJson::of(description, pid),
            hosts: hosts.collect(),
            switches: switches.collect(),
            links,
            disks: disks.collect(),
            services: services.collect(),
            datapath: DatapathJson {
                rules: counters.rules,
                cached_flows: counters.cached_flows,
                frames_in_userspace: counters.frames_in_userspace,
                frames_lost: counters.frames_lost,
            },
        }
    }
}

impl<'a> WireJson<'a> {
    /// The direction of the link that starts at `end`.
    fn of(lab: &'a RealLab, link: &Link, end: usize, counted: &DirectionCounters) -> Self {
        let (shape, queue) = shape_in_kernel(link, end, counted);
        let min_shares = lab.queues_in_use().unwrap_or_default().min_shares;
        let queues = counted
            .queues
            .iter()
            .enumerate()
            .map(|(number, queue)| QueueJson {
                queue: number,
                min_share: min_shares[number],
                queued_bytes: queue.queued,
                sent_bytes: queue.sent,
                drops: queue.drops,
            });
        Self {
            from: lab.name_of(link.ends[end]),
            to: lab.name_of(link.ends[1 - end]),
            up: link.is_up() && !counted.is_cut,
            bits_per_second: shape.rate,
            delay_seconds: shape.delay.as_secs_f64(),
            jitter_seconds: shape.jitter.as_secs_f64(),
            loss: shape.loss,
            mtu: shape.mtu,
            queue_bytes: queue,
            queued_bytes: counted.queued,
            sent_bytes: counted.sent,
            drops: counted.drops,
            altered: counted.alteration.as_ref().map(|it| it.change.in_words()),
            queues: queues.collect(),
        }
    }
}

/// The names of the hosts that use the disk.
pub fn users_of(lab: &RealLab, disk: DiskId) -> Vec<&str> {
    let users = lab.hosts.iter().filter(|host| host.disk == Some(disk));
    users.map(|host| host.name.as_str()).collect()
}

/// The shape and the queue of a wire, without what a program has taken away from it.
pub fn shape_in_kernel(
    link: &Link,
    end: usize,
    counted: &DirectionCounters,
) -> (Shape, Option<Bytes>) {
    let mut shape = link.shapes[end];
    shape.rate = counted.rate(shape.rate);
    if counted.alteration.is_some() {
        shape.queue = None;
        return (shape, None);
    }
    (shape, link.queue(end))
}
