//! A framework's logs and index files, and the other agents' news, as a source of demands.

use std::collections::BTreeSet;
use std::io::ErrorKind;
use std::net::Ipv4Addr;
use std::os::fd::{AsFd, BorrowedFd};
use std::path::PathBuf;

use anyhow::{Context, Result};
use testbed_units::{Flow, ShuffleNews};

use super::folders::{self, Changes, Folders};
use super::framework::Framework;
use super::outputs::Outputs;
use crate::announcer::Announcer;
use crate::request_tap::RequestTap;
use crate::volumes::Forecast;
use crate::watcher::Source;

pub(crate) struct Files<F> {
    framework: F,
    folders: Folders,
    /// The ports from which this host has served maps' output.
    ports: BTreeSet<u16>,
    outputs: Outputs,
    requests: Option<RequestTap>,
}

impl<F: Framework> Files<F> {
    /// The framework keeps its logs and its maps' output somewhere below `folders`.
    pub fn new(framework: F, folders: &[PathBuf], address: Ipv4Addr) -> Result<Self> {
        let (folders, old_files) = Folders::open(folders, &|path| framework.kind_of(path))?;
        let mut files = Self {
            requests: tap_requests(&framework)?,
            framework,
            folders,
            ports: BTreeSet::new(),
            outputs: Outputs::new(address),
        };
        // The fetches in old logs are over, but a later one may want an old output.
        files.read_logs(&old_files);
        files.read_indexes(&old_files);
        files.outputs.choose_all();
        Ok(files)
    }

    fn forget_removed(&mut self, changes: &Changes) {
        for log in &changes.removed_logs {
            self.framework.forget_log(log);
        }
        for index in &changes.removed_indexes {
            self.outputs.remove_output(index);
        }
    }

    fn read_logs(&mut self, changes: &Changes) -> Vec<ShuffleNews> {
        let mut news = Vec::new();
        for log in &changes.logs {
            let read_line = |line: &str| news.extend(self.framework.read_log_line(log, line));
            if let Err(error) = self.folders.tail_of(log).read_new_lines(read_line) {
                tracing::debug!(?log, %error, "cannot read a log");
            }
        }
        news
    }

    fn read_requests(&mut self) -> Result<Vec<Forecast>> {
        let Some(tap) = &mut self.requests else {
            return Ok(Vec::new());
        };
        let mut forecasts = Vec::new();
        for request in tap.take_requests().context("read the shuffle's requests")? {
            if let Some(job) = self.framework.job_of_request(&request.target) {
                let flow = request.answer;
                forecasts.push(Forecast::Request { job, flow });
            }
        }
        Ok(forecasts)
    }

    fn read_indexes(&mut self, changes: &Changes) {
        for index in &changes.indexes {
            let content = folders::read_index(index).unwrap_or_default();
            let Some(output) = self.framework.read_index(index, &content) else {
                tracing::debug!(?index, "an index is unfinished, or of an unknown kind");
                continue;
            };
            self.ports.insert(output.port);
            self.outputs.add_output(index, output);
        }
    }
}

impl<F: Framework> Source for Files<F> {
    fn take_forecasts(&mut self, announcer: &mut Announcer) -> Result<Vec<Forecast>> {
        // News of a map comes only after it has ended, so its index is among the changes that are
        // taken after that.
        let shared = announcer.take_shared()?;
        let changes = self
            .folders
            .take_changes(&|path| self.framework.kind_of(path))?;
        self.forget_removed(&changes);
        announcer.share(&self.read_logs(&changes))?;
        self.read_indexes(&changes);
        for news in shared {
            self.outputs.hear(news);
        }
        let mut forecasts = self.outputs.take_forecasts();
        forecasts.extend(self.read_requests()?);
        Ok(forecasts)
    }

    fn cares_for(&self, connection: Flow) -> bool {
        let port = connection.source_port;
        port.is_some_and(|port| self.ports.contains(&port))
    }

    fn may_send(&self) -> bool {
        !self.outputs.is_empty()
    }

    fn wakes_on(&self) -> Vec<BorrowedFd<'_>> {
        let mut all = vec![self.folders.as_fd()];
        all.extend(self.requests.as_ref().map(AsFd::as_fd));
        all
    }
}

/// An agent that may not read packets still predicts. It only has to guess each connection's job.
fn tap_requests(framework: &impl Framework) -> Result<Option<RequestTap>> {
    let Some(port) = framework.http_port() else {
        return Ok(None);
    };
    match RequestTap::open(port) {
        Err(why) if why.kind() == ErrorKind::PermissionDenied => {
            tracing::warn!("without CAP_NET_RAW, the jobs of connections cannot be told apart");
            Ok(None)
        }
        outcome => Ok(Some(outcome.context("watch the shuffle's requests")?)),
    }
}
