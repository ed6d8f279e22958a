//! The timed part of MapReduce jobs. This tells the schedule what the workers say, and the workers
//! what the schedule says.

use std::collections::BTreeMap;
use std::pin::pin;

use anyhow::{Error, Result, anyhow, bail};
use testbed_units::HostId;

use super::api::Api;
use super::recorder::Recorder;
use super::workers::{News, Workers};
use crate::Reach;
use crate::job::{Attempt, Task};
use crate::layout::Layout;
use crate::protocol::{Order, WorkerMessage};
use crate::schedule::{Dispatch, Schedule};
use crate::work_log::Phase;

/// Starts each task when the schedule says so, until all jobs are done.
pub(super) async fn run(
    layout: &Layout,
    api: &Api,
    workers: &mut Workers<'_>,
    recorder: &mut Recorder<'_>,
) -> Result<()> {
    recorder.steps = count_steps(layout);
    let mut run = JobRun {
        layout,
        api,
        workers,
        recorder,
        schedule: Schedule::new(layout),
        running: BTreeMap::new(),
    };
    let ends = loop {
        for dispatch in run.schedule.step(run.recorder.now()) {
            run.send(dispatch);
        }
        if let Some(ends) = run.schedule.ends() {
            break ends;
        }
        if let Some(map) = run.schedule.hopeless_map() {
            return Err(run.loss_of_split(map));
        }
        run.wait_for_step().await?;
    };

    let work_log = &mut run.recorder.work_log;
    work_log.job_ends = ends.into_iter().map(|end| work_log.started + end).collect();
    for span in &mut work_log.spans {
        span.is_wasted = !run.schedule.has_won(span.attempt());
    }
    Ok(())
}

struct JobRun<'a, 'w, 'r> {
    layout: &'a Layout,
    api: &'a Api,
    workers: &'a mut Workers<'w>,
    recorder: &'a mut Recorder<'r>,
    schedule: Schedule<'a>,
    /// The attempts that are neither done nor killed, with their hosts.
    running: BTreeMap<Attempt, HostId>,
}

impl JobRun<'_, '_, '_> {
    fn send(&mut self, dispatch: Dispatch) {
        let order = Order::Follow(dispatch);
        match dispatch {
            Dispatch::Start { attempt, host, .. } => {
                self.running.insert(attempt, host);
                let address = self.workers.address_of(host);
                self.api.on_shuffle_started(attempt, address);
                // All hosts log a later attempt, so that their agents know to ask again.
                if attempt.number > 0 {
                    self.workers.send_to_all(order);
                } else {
                    self.workers.send(host, order);
                }
            }
            Dispatch::Kill { attempt, host } => {
                self.running.remove(&attempt);
                self.recorder.cut_off(attempt, host);
                self.api.on_shuffle_ended(attempt);
                self.workers.send_to_all(order);
            }
            Dispatch::Announce { .. }
            | Dispatch::Slow(_)
            | Dispatch::Lost(_)
            | Dispatch::Back(_) => {
                self.workers.send_to_all(order);
            }
        }
    }

    /// Takes in news until there is some that the schedule must act on, or its next step is due.
    async fn wait_for_step(&mut self) -> Result<()> {
        let mut deadline = pin!(self.recorder.sleep_until(self.schedule.next_step()));
        loop {
            let news = tokio::select! {
                news = self.workers.receive() => news?,
                () = &mut deadline => return Ok(()),
            };
            match news {
                News::Message(host, WorkerMessage::Unreachable { peer, why }) => {
                    self.on_unreachable(host, peer, &why)?;
                }
                News::Message(_, WorkerMessage::Ready(_)) | News::Changed => {}
                News::Rebooted(host) => self.schedule.give_up_on(host, self.recorder.now()),
                News::Message(host, message) => {
                    if self.take_in(host, &message)? {
                        return Ok(());
                    }
                    continue;
                }
            }
            self.listen_for_heartbeats();
            return Ok(());
        }
    }

    /// Returns whether the message has finished a task.
    fn take_in(&mut self, host: HostId, message: &WorkerMessage) -> Result<bool> {
        // A killed attempt goes on for a moment.
        let speaker = message.attempt();
        if speaker.is_some_and(|attempt| !self.running.contains_key(&attempt)) {
            return Ok(false);
        }
        self.recorder.record(message)?;
        match *message {
            WorkerMessage::Fetched { reduce, map } => {
                self.schedule.on_segment_fetched(reduce.task, host, map);
            }
            WorkerMessage::Spent(span) if span.phase == Phase::Shuffle => {
                self.api.on_shuffle_ended(span.attempt());
            }
            WorkerMessage::Done(attempt) => {
                self.running.remove(&attempt);
                self.api.on_attempt_done(attempt);
                self.schedule.on_done(attempt.task, host);
                return Ok(true);
            }
            _ => {}
        }
        Ok(false)
    }

    /// If either host is cut off, the job goes on without it. Otherwise nobody can say who is at
    /// fault.
    fn on_unreachable(&mut self, reporter: HostId, peer: HostId, why: &str) -> Result<()> {
        let is_cut_off = |&host: &HostId| {
            self.workers.reach_of(host) != Reach::Reachable || self.schedule.is_lost(host)
        };
        let Some(host) = [peer, reporter].into_iter().find(is_cut_off) else {
            let name = self.workers.name_of(reporter);
            bail!("the worker on {name} failed: {why}");
        };
        self.schedule.give_up_on(host, self.recorder.now());
        Ok(())
    }

    fn listen_for_heartbeats(&mut self) {
        for host in self.layout.cluster.hosts() {
            let is_in_reach = match self.workers.reach_of(host) {
                Reach::Reachable => true,
                Reach::WithoutLink => !self.schedule.is_lost(host),
                Reach::Separated | Reach::Crashed => false,
            };
            if is_in_reach && self.workers.is_ready(host) {
                self.schedule.on_heard(host);
            } else {
                self.schedule.on_silent(host, self.recorder.now());
            }
        }
        // These ended with their worker, however long the schedule takes to notice.
        for (&attempt, &host) in &self.running {
            if !self.workers.is_ready(host) {
                self.recorder.cut_off(attempt, host);
            }
        }
    }

    fn loss_of_split(&self, map: Task) -> Error {
        let holders = self.layout.holders_of_split(map).into_iter();
        let names = Vec::from_iter(holders.map(|host| self.workers.name_of(host)));
        anyhow!(
            "block {} of the input of job {} is lost: it was only on {}, which did not come back \
             within the engine's patience; raise workload.engine.input_copies",
            map.index,
            map.job + 1,
            names.join(" and ")
        )
    }
}

fn count_steps(layout: &Layout) -> usize {
    let mut steps = 0;
    for job in 0..layout.jobs.len() {
        let maps = layout.maps(job).count();
        let reducers = layout.reducers(job).count();
        let transfers = maps * reducers;
        steps += maps + reducers + transfers;
    }
    steps
}
