//! The section `services:`.

use serde::Serialize;

use super::values::{self, List, Text};
use crate::{Lab, Readiness, ReadySign, Service};

#[derive(Serialize)]
pub(super) struct ServiceEntry<'a> {
    run: Text<'a>,
    hosts: List<Text<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    after: Option<List<Text<'a>>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    ready: Option<ReadyEntry<'a>>,
}

impl<'a> ServiceEntry<'a> {
    pub fn of(lab: &'a Lab, service: &'a Service) -> Self {
        let Service {
            name: _,
            hosts,
            run,
            after,
            ready,
        } = service;
        Self {
            run: values::text(run),
            hosts: values::host_names(lab, hosts),
            after: (!after.is_empty()).then(|| values::texts(after)),
            ready: ready.as_ref().map(ReadyEntry::of),
        }
    }
}

#[derive(Serialize)]
#[serde(untagged)]
enum ReadyEntry<'a> {
    Port { port: u16, timeout: String },
    Log { log: Text<'a>, timeout: String },
    Command { command: Text<'a>, timeout: String },
}

impl<'a> ReadyEntry<'a> {
    fn of(readiness: &'a Readiness) -> Self {
        let Readiness { sign, timeout } = readiness;
        let timeout = values::time(*timeout);
        match sign {
            &ReadySign::Port(port) => Self::Port { port, timeout },
            ReadySign::Log(text) => Self::Log {
                log: values::text(text),
                timeout,
            },
            ReadySign::Command(line) => Self::Command {
                command: values::text(line),
                timeout,
            },
        }
    }
}
