//! The top of the file, and its entries for routings and disks.

use serde::Serialize;
use serde_saphyr::FlowMap;
use testbed_units::{QueueId, Speed};
use testbed_workloads::storage::DiskPerformance;

use super::events::EventEntry;
use super::links::{LinkEntry, trace_entry};
use super::nodes::{HostEntry, SwitchesSection, host_entry};
use super::services::ServiceEntry;
use super::values::{self, Entries, List, Text};
use super::workload::WorkloadSection;
use crate::metric::{Better, Combine, OwnMetric};
use crate::{
    AgentKind, Disk, Framework, Lab, OwnFile, OwnRouting, Precision, ProgramKind, QueueChoice,
    Queues, Service, SwitchKind,
};

/// The text of a lab file that means the same as `lab`.
pub fn lab_file(lab: &Lab) -> String {
    serde_saphyr::to_string(&LabFile::of(lab))
        .expect("YAML can hold any text, number, list and map")
}

/// A map from names to their settings, with one line for each.
type ByName<'a, Settings> = Entries<&'a str, FlowMap<Settings>>;

#[derive(Serialize)]
struct LabFile<'a> {
    name: Text<'a>,
    routing: Text<'a>,
    switch: SwitchKind,
    speed: Speed,
    precision: Precision,
    #[serde(skip_serializing_if = "Option::is_none")]
    total_memory: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    queues: Option<QueuesSection>,
    switches: SwitchesSection<'a>,
    #[serde(skip_serializing_if = "Entries::is_empty")]
    routings: ByName<'a, RoutingEntry<'a>>,
    #[serde(skip_serializing_if = "Entries::is_empty")]
    disks: ByName<'a, DiskEntry>,
    hosts: ByName<'a, HostEntry<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    links: Vec<FlowMap<LinkEntry<'a>>>,
    #[serde(skip_serializing_if = "Entries::is_empty")]
    services: ByName<'a, ServiceEntry<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    agents: Option<AgentsEntry<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    workload: Option<WorkloadSection<'a>>,
    #[serde(skip_serializing_if = "Entries::is_empty")]
    metrics: ByName<'a, MetricEntry<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    measure: Option<&'a str>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    events: Vec<FlowMap<EventEntry<'a>>>,
    #[serde(skip_serializing_if = "Entries::is_empty")]
    files: Entries<&'a str, Text<'a>>,
    #[serde(skip_serializing_if = "Entries::is_empty")]
    traces: Entries<String, String>,
}

impl<'a> LabFile<'a> {
    fn of(lab: &'a Lab) -> Self {
        let Lab {
            name,
            routing,
            routings,
            switch,
            precision,
            queues,
            defaults: _,
            total_memory,
            hosts,
            switches,
            links,
            traces,
            disks,
            services,
            files,
            named_agents,
            workload,
            background,
            metrics,
            measure,
            speed,
            events,
            time: _,
        } = lab;
        let events = events
            .iter()
            .flat_map(|event| EventEntry::all_of(lab, event));
        let has_own_ports = !links.iter().map(|link| link.ports).eq(lab.usual_ports());
        Self {
            name: values::text(name),
            routing: values::text(routing),
            switch: *switch,
            speed: *speed,
            precision: *precision,
            total_memory: total_memory.map(values::size),
            queues: QueuesSection::of(*queues),
            switches: SwitchesSection::of(switches),
            routings: routings.iter().map(routing_entry).collect(),
            disks: disks.iter().map(disk_entry).collect(),
            hosts: lab
                .host_ids()
                .zip(hosts)
                .map(|(id, host)| host_entry(lab, id, host))
                .collect(),
            links: links
                .iter()
                .map(|&link| FlowMap(LinkEntry::of(lab, link, has_own_ports)))
                .collect(),
            workload: workload
                .as_ref()
                .map(|workload| WorkloadSection::of(lab, workload, background.as_ref())),
            services: services
                .iter()
                .map(|service| service_entry(lab, service))
                .collect(),
            agents: named_agents.as_ref().and_then(agents_entry),
            files: files.iter().map(file_entry).collect(),
            metrics: metrics.iter().map(|it| metric_entry(lab, it)).collect(),
            measure: measure.as_deref(),
            traces: traces.iter().enumerate().map(trace_entry).collect(),
            events: events.map(FlowMap).collect(),
        }
    }
}

#[derive(Serialize)]
#[serde(untagged)]
enum RoutingEntry<'a> {
    Script { script: Text<'a> },
    Controller { controller: Text<'a>, port: u16 },
}

fn routing_entry(routing: &OwnRouting) -> (&str, FlowMap<RoutingEntry<'_>>) {
    let OwnRouting {
        name,
        kind,
        command,
    } = routing;
    let command = values::text(command);
    let entry = match *kind {
        ProgramKind::Script => RoutingEntry::Script { script: command },
        ProgramKind::Controller(port) => RoutingEntry::Controller {
            controller: command,
            port,
        },
    };
    (name, FlowMap(entry))
}

#[derive(Serialize)]
struct MetricEntry<'a> {
    unit: Text<'a>,
    better: Better,
    #[serde(skip_serializing_if = "Option::is_none")]
    combine: Option<Combine>,
    #[serde(skip_serializing_if = "Option::is_none")]
    hosts: Option<List<Text<'a>>>,
}

fn metric_entry<'a>(lab: &'a Lab, metric: &'a OwnMetric) -> (&'a str, FlowMap<MetricEntry<'a>>) {
    let hosts = metric.hosts.as_ref();
    let entry = MetricEntry {
        unit: values::text(&metric.unit),
        better: metric.better,
        combine: metric.combine,
        hosts: hosts.map(|hosts| values::host_names(lab, hosts)),
    };
    (&metric.name, FlowMap(entry))
}

fn service_entry<'a>(lab: &'a Lab, service: &'a Service) -> (&'a str, FlowMap<ServiceEntry<'a>>) {
    (&service.name, FlowMap(ServiceEntry::of(lab, service)))
}

fn file_entry(file: &OwnFile) -> (&str, Text<'_>) {
    let OwnFile { path, text } = file;
    (path, values::text(text))
}

#[derive(Serialize)]
struct DiskEntry {
    size: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    read: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    write: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    contended: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    startup: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    slowdown: Option<String>,
}

fn disk_entry(disk: &Disk) -> (&str, FlowMap<DiskEntry>) {
    let Disk {
        name,
        size,
        performance,
    } = disk;
    let DiskPerformance {
        read,
        write,
        contended,
        startup,
        slowdown,
    } = *performance;
    let entry = DiskEntry {
        size: values::size(*size),
        read: read.map(values::byte_rate),
        write: write.map(values::byte_rate),
        contended: contended.then_some(true),
        startup: (!startup.is_zero()).then(|| values::time(startup)),
        slowdown: (slowdown.0 > 0.0).then(|| slowdown.to_string()),
    };
    (name, FlowMap(entry))
}

#[derive(Serialize)]
#[serde(untagged)]
enum QueuesSection {
    Flag(bool),
    Guarantees(Entries<u8, FlowMap<QueueEntry>>),
}

impl QueuesSection {
    fn of(choice: QueueChoice) -> Option<Self> {
        match choice {
            QueueChoice::LeftToRouting => None,
            QueueChoice::Off => Some(Self::Flag(false)),
            QueueChoice::On(queues) => Some(Self::Guarantees(queue_entries(queues))),
        }
    }
}

#[derive(Serialize)]
struct QueueEntry {
    min_rate: String,
}

fn queue_entries(queues: Queues) -> Entries<u8, FlowMap<QueueEntry>> {
    let Queues { min_shares } = queues;
    let mut entries = Vec::new();
    for (queue, share) in QueueId::all().zip(min_shares) {
        let min_rate = share.to_string();
        entries.push((queue.0, FlowMap(QueueEntry { min_rate })));
    }
    Entries(entries)
}

#[derive(Serialize)]
#[serde(untagged)]
enum AgentsEntry<'a> {
    Framework(Framework),
    Own { script: Text<'a> },
}

fn agents_entry(kind: &AgentKind) -> Option<AgentsEntry<'_>> {
    match kind {
        AgentKind::BuiltInEngine => None,
        AgentKind::Framework(framework) => Some(AgentsEntry::Framework(*framework)),
        AgentKind::Script(line) => Some(AgentsEntry::Own {
            script: values::text(line),
        }),
    }
}
