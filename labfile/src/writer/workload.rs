//! The section `workload:`.

use serde::Serialize;
use serde_saphyr::FlowMap;
use testbed_workloads::Workload;
use testbed_workloads::engine::{Engine, ReducerPlacement, Scheduler};
use testbed_workloads::flows::Flows;
use testbed_workloads::job::{Data, Job};
use testbed_workloads::patterns::{Amount, LongFlow, Pattern, Streams, Traffic};
use testbed_workloads::storage::Direction;

use super::coflows::CoflowsEntry;
use super::flows::FlowsEntry;
use super::values::{self, Entries, List, Text};
use crate::Lab;
use crate::reader::engine::{Setting, settings};

#[derive(Serialize)]
pub(super) struct WorkloadSection<'a> {
    #[serde(flatten)]
    kind: Option<KindKeys<'a>>,
    /// The workload itself, or its background.
    #[serde(skip_serializing_if = "Option::is_none")]
    flows: Option<FlowMap<FlowsEntry<'a>>>,
}

impl<'a> WorkloadSection<'a> {
    pub fn of(lab: &'a Lab, workload: &'a Workload, background: Option<&Flows>) -> Self {
        let flows = workload.flows().or(background);
        Self {
            kind: KindKeys::of(lab, workload),
            flows: flows.map(|flows| FlowMap(FlowsEntry::of(lab, flows))),
        }
    }
}

#[derive(Serialize)]
#[serde(untagged)]
enum KindKeys<'a> {
    MapReduce {
        jobs: Vec<FlowMap<JobEntry<'a>>>,
        engine: Entries<&'static str, EngineValue>,
    },
    Coflows {
        coflows: CoflowsEntry,
    },
    Traffic {
        traffic: FlowMap<TrafficEntry<'a>>,
    },
    Streams {
        streams: FlowMap<StreamsEntry<'a>>,
    },
    Command {
        command: FlowMap<CommandEntry<'a>>,
    },
}

impl<'a> KindKeys<'a> {
    fn of(lab: &'a Lab, workload: &'a Workload) -> Option<Self> {
        let keys = match workload {
            Workload::Flows(_) => return None,
            Workload::MapReduce { jobs, engine } => Self::MapReduce {
                jobs: jobs
                    .iter()
                    .map(|job| FlowMap(JobEntry::of(lab, job)))
                    .collect(),
                engine: engine_entries(**engine),
            },
            Workload::Coflows(coflows) => Self::Coflows {
                coflows: CoflowsEntry::of(lab, coflows),
            },
            Workload::Traffic(traffic) => Self::Traffic {
                traffic: FlowMap(TrafficEntry::of(lab, traffic)),
            },
            Workload::Streams(streams) => Self::Streams {
                streams: FlowMap(StreamsEntry::of(lab, streams)),
            },
            Workload::Command {
                hosts,
                setup,
                line,
                check,
                timeout,
            } => Self::Command {
                command: FlowMap(CommandEntry {
                    setup: setup.as_deref().map(values::text),
                    run: values::text(line),
                    check: check.as_deref().map(values::text),
                    hosts: values::host_names(lab, hosts),
                    timeout: timeout.map(values::time),
                }),
            },
        };
        Some(keys)
    }
}

#[derive(Serialize)]
pub(super) struct JobEntry<'a> {
    at: String,
    size: String,
    map_output: String,
    reduce_output: String,
    block: String,
    reducers: usize,
    replication: usize,
    skew: f64,
    data: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    input_hosts: Option<List<Text<'a>>>,
}

impl<'a> JobEntry<'a> {
    fn of(lab: &'a Lab, job: &Job) -> Self {
        let Job {
            arrival,
            input,
            map_output,
            reduce_output,
            block,
            reducers,
            replication,
            skew,
            data,
            input_hosts,
        } = job;
        Self {
            at: values::time(*arrival),
            size: values::size(*input),
            map_output: values::size(*map_output),
            reduce_output: values::size(*reduce_output),
            block: values::size(*block),
            reducers: *reducers,
            replication: *replication,
            skew: *skew,
            data: match data {
                Data::Real => "real",
                Data::Sized => "sized",
            },
            input_hosts: (!input_hosts.is_empty()).then(|| values::host_names(lab, input_hosts)),
        }
    }
}

#[derive(PartialEq, Serialize)]
#[serde(untagged)]
pub(super) enum EngineValue {
    Count(usize),
    Flag(bool),
    Quantity(String),
    Name(&'static str),
}

impl EngineValue {
    fn of(setting: Setting) -> Self {
        match setting {
            Setting::Count(count, _) => Self::Count(*count),
            Setting::Flag(flag) => Self::Flag(*flag),
            Setting::Time(time, _) => Self::Quantity(values::time(*time)),
            Setting::BufferSize(size) => Self::Quantity(values::size(*size)),
            Setting::Share(share, _) => Self::Quantity(share.to_string()),
            Setting::ComputeRate(Some(rate)) => Self::Quantity(values::byte_rate(*rate)),
            Setting::ComputeRate(None) => Self::Quantity("none".into()),
            Setting::Scheduler(Scheduler::Fifo) => Self::Name("fifo"),
            Setting::Scheduler(Scheduler::Fair) => Self::Name("fair"),
            Setting::Placement(ReducerPlacement::Even) => Self::Name("even"),
            Setting::Placement(ReducerPlacement::NetworkAware) => Self::Name("network-aware"),
        }
    }
}

/// The reader's table of the engine's settings names every one of them.
fn engine_entries(mut engine: Engine) -> Entries<&'static str, EngineValue> {
    let mut entries = Vec::new();
    for (key, setting) in settings(&mut engine) {
        entries.push((key, EngineValue::of(setting)));
    }
    Entries(entries)
}

#[derive(Serialize)]
#[serde(untagged)]
pub(super) enum TrafficEntry<'a> {
    InPattern {
        #[serde(flatten)]
        pattern: PatternKeys<'a>,
        #[serde(flatten)]
        amount: AmountKey,
    },
    Listed {
        flows: Vec<LongFlowEntry<'a>>,
    },
}

#[derive(Serialize)]
pub(super) struct LongFlowEntry<'a> {
    from: Text<'a>,
    to: Text<'a>,
    at: String,
    #[serde(flatten)]
    amount: AmountKey,
}

#[derive(Serialize)]
#[serde(tag = "pattern", rename_all = "kebab-case")]
pub(super) enum PatternKeys<'a> {
    Stride { step: usize },
    Staggered { rack: String, pod: String },
    Permutation,
    AllToAll,
    Incast { to: Text<'a> },
}

#[derive(Serialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum AmountKey {
    Size(String),
    For(String),
}

impl AmountKey {
    fn of(amount: Amount) -> Self {
        match amount {
            Amount::Size(size) => Self::Size(values::size(size)),
            Amount::Lasting(time) => Self::For(values::time(time)),
        }
    }
}

impl<'a> TrafficEntry<'a> {
    fn of(lab: &'a Lab, traffic: &Traffic) -> Self {
        let entry = |flow: &LongFlow| LongFlowEntry {
            from: values::host_name(lab, flow.from),
            to: values::host_name(lab, flow.to),
            at: values::time(flow.start),
            amount: AmountKey::of(flow.amount),
        };
        match traffic {
            Traffic::InPattern(pattern, amount) => Self::of_pattern(lab, *pattern, *amount),
            Traffic::Listed(flows) => Self::Listed {
                flows: flows.iter().map(entry).collect(),
            },
        }
    }

    fn of_pattern(lab: &'a Lab, pattern: Pattern, amount: Amount) -> Self {
        let pattern = match pattern {
            Pattern::Stride(step) => PatternKeys::Stride { step },
            Pattern::Staggered { rack, pod } => PatternKeys::Staggered {
                rack: rack.to_string(),
                pod: pod.to_string(),
            },
            Pattern::Permutation => PatternKeys::Permutation,
            Pattern::AllToAll => PatternKeys::AllToAll,
            Pattern::Incast(to) => PatternKeys::Incast {
                to: values::host_name(lab, to),
            },
        };
        let amount = AmountKey::of(amount);
        Self::InPattern { pattern, amount }
    }
}

#[derive(Serialize)]
pub(super) struct StreamsEntry<'a> {
    direction: &'static str,
    count: usize,
    size: String,
    hosts: List<Text<'a>>,
}

impl<'a> StreamsEntry<'a> {
    fn of(lab: &'a Lab, streams: &Streams) -> Self {
        let Streams {
            hosts,
            direction,
            count,
            size,
        } = streams;
        Self {
            direction: match direction {
                Direction::Read => "read",
                Direction::Write => "write",
            },
            count: *count,
            size: values::size(*size),
            hosts: values::host_names(lab, hosts),
        }
    }
}

#[derive(Serialize)]
pub(super) struct CommandEntry<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    setup: Option<Text<'a>>,
    run: Text<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    check: Option<Text<'a>>,
    hosts: List<Text<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    timeout: Option<String>,
}
