//! The timed part of the workloads that have no schedule: traffic, disk streams and coflows. No
//! task of theirs is tried twice.

use std::collections::BTreeMap;
use std::pin::pin;
use std::time::Duration;

use anyhow::{Result, bail};
use testbed_units::HostId;

use super::api::Api;
use super::recorder::Recorder;
use super::replay::{self, Replay};
use super::workers::{News, Workers};
use crate::coflow::Coflows;
use crate::job::Task;
use crate::protocol::{Order, WorkerMessage};

pub(super) struct SingleTries<'a, 'w, 'r> {
    workers: &'a mut Workers<'w>,
    recorder: &'a mut Recorder<'r>,
    /// How many unfinished tasks each host has.
    unfinished: BTreeMap<HostId, usize>,
}

impl<'a, 'w, 'r> SingleTries<'a, 'w, 'r> {
    pub fn new(workers: &'a mut Workers<'w>, recorder: &'a mut Recorder<'r>) -> Self {
        Self {
            workers,
            recorder,
            unfinished: BTreeMap::new(),
        }
    }

    /// Sends all orders at once, and waits until their tasks are done.
    pub async fn run_all(&mut self, orders: Vec<(HostId, Order)>) -> Result<()> {
        let count = orders.len();
        self.recorder.steps = count;
        self.send_orders(orders)?;
        for _ in 0..count {
            self.wait_for_task(None).await?;
        }
        Ok(())
    }

    /// Starts each coflow at its arrival, and waits until all have ended.
    pub async fn run_coflows(&mut self, coflows: &Coflows, api: &Api) -> Result<()> {
        self.recorder.steps = replay::count_steps(coflows);
        let mut replay = Replay::new(coflows);
        loop {
            while let Some(arrival) = replay.arrive(self.recorder.now()) {
                // An agent asks for the reducers as soon as it reads of a map, so they come first.
                let hosts = arrival.reducers.iter();
                api.on_coflow_arrived(hosts.map(|&host| self.workers.address_of(host)));
                self.send_orders(arrival.orders)?;
            }
            if replay.is_over() {
                let work_log = &mut self.recorder.work_log;
                work_log.job_ends = replay::job_ends(coflows, work_log);
                return Ok(());
            }
            if let Some(task) = self.wait_for_task(replay.next_arrival()).await? {
                self.send_orders(replay.on_done(task))?;
            }
        }
    }

    fn send_orders(&mut self, orders: Vec<(HostId, Order)>) -> Result<()> {
        for (host, order) in orders {
            *self.unfinished.entry(host).or_default() += 1;
            self.check_is_up(host)?;
            self.workers.send(host, order);
        }
        Ok(())
    }

    fn check_is_up(&self, host: HostId) -> Result<()> {
        let has_work = self.unfinished.get(&host).is_some_and(|&count| count > 0);
        if has_work && !self.workers.is_ready(host) {
            bail!(
                "the worker on {} ended with work to do, and only the tasks of MapReduce jobs are \
                 tried again",
                self.workers.name_of(host)
            );
        }
        Ok(())
    }

    /// Records the workers' messages until a task is done, and returns it. If the run reaches the
    /// time `until` first, there is none.
    async fn wait_for_task(&mut self, until: Option<Duration>) -> Result<Option<Task>> {
        let mut deadline = pin!(self.recorder.sleep_until(until));
        loop {
            let news = tokio::select! {
                news = self.workers.receive() => news?,
                () = &mut deadline => return Ok(None),
            };
            let News::Message(host, message) = news else {
                for &host in self.unfinished.keys() {
                    self.check_is_up(host)?;
                }
                continue;
            };
            self.recorder.record(&message)?;
            match message {
                WorkerMessage::Done(attempt) => {
                    self.unfinished.entry(host).and_modify(|count| *count -= 1);
                    return Ok(Some(attempt.task));
                }
                WorkerMessage::Unreachable { why, .. } => {
                    bail!("the worker on {} failed: {why}", self.workers.name_of(host))
                }
                _ => {}
            }
        }
    }
}
