//! Plays a lab's events while its workload runs.

use std::os::unix::net::UnixStream;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow};
use testbed_labfile::{Event, EventAction};
use testbed_units::Moment;
use tokio::sync::mpsc::UnboundedSender;

use super::{Supervisor, traffic};
use crate::protocol::Stream;

/// Ends the run with a cause.
pub(super) type Alarm = UnboundedSender<anyhow::Error>;

impl Supervisor {
    /// Background traffic ends when the other side of `job` is closed.
    pub(super) fn start_timeline(self: &Arc<Self>, job: UnixStream, alarm: &Alarm) {
        let (events, job) = (self.lab().events, Arc::new(job));
        self.in_background(alarm, move |lab, alarm| lab.play(events, &job, alarm));
    }

    fn in_background(
        self: &Arc<Self>,
        alarm: &Alarm,
        work: impl FnOnce(&Arc<Self>, &Alarm) -> Result<()> + Send + 'static,
    ) {
        let (supervisor, own_alarm) = (self.clone(), alarm.clone());
        let run = move || work(&supervisor, &own_alarm).or_else(|why| own_alarm.send(why));
        if let Err(error) = std::thread::Builder::new().spawn(run) {
            let _ = alarm.send(anyhow!(error).context("start a thread"));
        }
    }

    /// An event that fails ends the run: it would not be the experiment that was asked for.
    fn play(
        self: &Arc<Self>,
        events: Vec<Event>,
        job: &Arc<UnixStream>,
        alarm: &Alarm,
    ) -> Result<()> {
        let (start, speed) = (Moment::now(), self.lab().speed);
        for Event { at, action } in events {
            if traffic::hangs_up_within(job, (start + at).since(Moment::now())) {
                break;
            }
            let at = speed.emulated_time(at);
            match action {
                EventAction::Link(changes) => self.change_links(&changes),
                EventAction::Disk(disk, change) => self.change_disk(disk, change),
                EventAction::Traffic {
                    from,
                    to,
                    rate,
                    lasting,
                } => {
                    let (stream, job) = (
                        Stream {
                            from,
                            to,
                            rate,
                            lasting,
                        },
                        job.clone(),
                    );
                    self.in_background(alarm, move |lab, _| {
                        traffic::send(&lab.lab(), &lab.network, stream, &job).map(drop)
                    });
                    Ok(())
                }
                EventAction::Command(host, line) => {
                    let (alarm, failure) = (
                        alarm.clone(),
                        format!("the command {line:?} of the event at {at:?} ended with code"),
                    );
                    self.start_shell(host, &line, move |code| {
                        if code != 0 {
                            let _ = alarm.send(anyhow!("{failure} {code}"));
                        }
                    })
                }
            }
            .with_context(|| format!("the event at {at:?}"))?;
        }
        Ok(())
    }
}
