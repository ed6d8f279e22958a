//! Plays a lab's events, traces and background while its workload runs. An event that fails ends
//! the run.

use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use testbed_labfile::{EventAction, Failure};
use testbed_units::{HostId, Moment, quoted};
use testbed_workloads::job::{Task, TaskKind};
use testbed_workloads::work_log::{Purpose, Transfer};

use super::flow_player::FlowPlayer;
use crate::linux::unix_socket::hangs_up_within;
use crate::protocol::Stream;
use crate::supervisor::alarm::Alarm;
use crate::supervisor::emulation::Emulation;
use crate::supervisor::failures;
use crate::supervisor::probes::traffic;

pub struct Timeline {
    /// Closing this stops the events that are still to come, and the background traffic.
    running: UnixStream,
    /// Closes when the last event's traffic has ended.
    traffic: mpsc::Receiver<Transfer>,
    background: Option<FlowPlayer>,
}

impl Timeline {
    /// `background` listens for the lab's background flows, if it has any.
    pub fn start(
        emulation: &Arc<Emulation>,
        alarm: &Alarm,
        background: Option<FlowPlayer>,
    ) -> Result<Self> {
        let lab = &emulation.lab;
        if !lab.traces.is_empty() {
            emulation.network.switches.start_traces(lab)?;
        }
        if let Some((flows, player)) = lab.background.as_ref().zip(background.as_ref()) {
            let plan = flows
                .clone()
                .plan(lab.receivers_of(flows), emulation.options.seed);
            player.play(plan, Moment::now(), Purpose::Background);
        }
        let (running, other_end) = UnixStream::pair()?;
        let (ended, traffic) = mpsc::channel();
        let player = Player {
            emulation: emulation.clone(),
            alarm: alarm.clone(),
            timeline: Arc::new(other_end),
            ended,
        };
        alarm.guard(move || player.play_all());
        Ok(Self {
            running,
            traffic,
            background,
        })
    }

    /// Returns all that was sent beside the workload.
    pub fn stop(self) -> Result<Vec<Transfer>> {
        self.running.shutdown(Shutdown::Both)?;
        let mut transfers = self.background.map_or(Ok(Vec::new()), FlowPlayer::stop)?;
        transfers.extend(self.traffic);
        Ok(transfers)
    }
}

struct Player {
    emulation: Arc<Emulation>,
    alarm: Alarm,
    /// Hangs up when the timeline is stopped.
    timeline: Arc<UnixStream>,
    ended: mpsc::Sender<Transfer>,
}

impl Player {
    fn play_all(&self) -> Result<()> {
        let lab = &self.emulation.lab;
        let start = Moment::now();
        for event in &lab.events {
            let wait = (start + event.at).since(Moment::now());
            if hangs_up_within(&self.timeline, wait) {
                break;
            }
            // Messages name an event by its time in the file.
            let at = lab.speed.emulated_time(event.at);
            tracing::info!(?at, "playing an event");
            self.play(&event.action, at)
                .with_context(|| format!("the event at {at:?}"))?;
        }
        Ok(())
    }

    fn play(&self, action: &EventAction, at: Duration) -> Result<()> {
        match *action {
            EventAction::Link(ref changes) => self.emulation.change_links(changes),
            EventAction::Disk(disk, change) => self.emulation.disks.change(disk, change),
            EventAction::Traffic {
                from,
                to,
                rate,
                lasting,
            } => {
                self.start_traffic(Stream {
                    from,
                    to,
                    rate,
                    lasting,
                });
                Ok(())
            }
            EventAction::Command(host, ref line) => self.start_command(host, line, at),
            EventAction::Failure(ref failure) => self.fail(failure),
        }
    }

    /// The next event does not wait for services to be ready.
    fn fail(&self, failure: &Failure) -> Result<()> {
        failures::carry_out(&self.emulation, failure)?;
        let emulation = self.emulation.clone();
        self.alarm
            .guard(move || emulation.services.bring_up(&emulation.hosts));
        Ok(())
    }

    fn start_traffic(&self, stream: Stream) {
        let emulation = self.emulation.clone();
        let timeline = self.timeline.clone();
        let ended = self.ended.clone();
        self.alarm.guard(move || {
            let started = Moment::now();
            let sent = traffic::send(&emulation.lab_now(), &emulation.network, stream, &timeline)?;
            let _ = ended.send(Transfer {
                purpose: stream.rate.map_or(Purpose::Background, |_| Purpose::Udp),
                task: Task {
                    job: 0,
                    kind: TaskKind::Flow,
                    index: 0,
                },
                source: stream.from,
                source_port: sent.ports[0],
                destination: stream.to,
                destination_port: sent.ports[1],
                bytes: sent.received,
                started,
                ended: Moment::now().min(started + sent.during),
                retries: 0,
            });
            Ok(())
        });
    }

    fn start_command(&self, host: HostId, line: &str, at: Duration) -> Result<()> {
        let alarm = self.alarm.clone();
        let name = format!(
            "the command {line} of the event at {at:?}",
            line = quoted(line)
        );
        self.emulation.hosts.spawn_shell(host, line, move |end| {
            if end.code != 0 {
                alarm.raise(anyhow!("{name} ended with code {}", end.code));
            }
        })?;
        Ok(())
    }
}
