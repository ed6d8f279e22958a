//! The workload `coflows:`. Its trace is written into the lab file, line by line, with a rack for
//! each host and with its times already scaled.

use serde::Serialize;
use serde_saphyr::DoubleQuoted;
use testbed_workloads::coflow::{Coflow, Coflows};

use crate::Lab;

#[derive(Serialize)]
pub(super) struct CoflowsEntry {
    size_scale: String,
    trace: Vec<DoubleQuoted<String>>,
}

impl CoflowsEntry {
    pub fn of(lab: &Lab, coflows: &Coflows) -> Self {
        let Coflows { jobs, size_scale } = coflows;
        let header = format!("{} {}", lab.hosts.len(), jobs.len());
        let mut trace = vec![DoubleQuoted(header)];
        for (id, job) in (1..).zip(jobs) {
            trace.push(DoubleQuoted(line_of(id, job)));
        }
        Self {
            size_scale: size_scale.to_string(),
            trace,
        }
    }
}

fn line_of(id: usize, coflow: &Coflow) -> String {
    let Coflow {
        arrival,
        mappers,
        receivers,
    } = coflow;
    let milliseconds = in_millions(arrival.as_nanos());
    let mut line = format!("{id} {milliseconds} {}", mappers.len());
    for host in mappers {
        line += &format!(" {}", host.0);
    }
    line += &format!(" {}", receivers.len());
    for receiver in receivers {
        let megabytes = in_millions(receiver.size.0.into());
        line += &format!(" {}:{megabytes}", receiver.host.0);
    }
    line
}

/// Writes 2,500,000 as `2.5`.
fn in_millions(value: u128) -> String {
    const MILLION: u128 = 1_000_000;
    let digits = format!("{}.{:06}", value / MILLION, value % MILLION);
    digits.trim_end_matches('0').trim_end_matches('.').into()
}
