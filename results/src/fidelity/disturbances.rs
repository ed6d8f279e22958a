//! Decides which incidents of a lab's journal spoil a run.
//!
//! A shortfall of the machine is weighed, and a small one is tolerated. A disturbance is not
//! weighed: the run was another experiment than the one that its file describes.

use std::time::Duration;

use testbed_labfile::incident::{Incident, JournalEntry, QdiscChange};
use testbed_labfile::{EventAction, Lab};
use testbed_units::Moment;
use testbed_workloads::work_log::WorkLog;

use super::cause::Cause;
use super::intervals::Interval;
use super::stray_traffic::{self, StrayTraffic, Way};

/// Pauses spoil a run if together they last this long, or this share of its time.
const LONGEST_PAUSES: Duration = Duration::from_secs(1);
const LARGEST_PAUSED_SHARE: f64 = 0.05;
/// The codes of a shell whose program was asked to end, with SIGINT or SIGTERM.
const ASKED_TO_END: [i32; 2] = [130, 143];

/// Times are real.
pub(super) struct Disturbance {
    pub cause: Cause,
    pub text: String,
    pub from: Moment,
    pub until: Moment,
    pub remedy: &'static str,
}

/// What the journal says about one run.
#[derive(Default)]
pub(super) struct Review {
    /// The earliest first, and one for each cause.
    pub disturbances: Vec<Disturbance>,
    /// Changes by hand, and the incidents that the run survives, in words.
    pub notes: Vec<String>,
}

/// What else is known of a run, which decides how an incident bears on it.
struct Context {
    was_paused_long: bool,
    has_timed_commands: bool,
    /// The lab has commands of its own, and nobody has started another program in it.
    only_own_programs: bool,
}

/// How an incident bears on a run.
enum Bearing {
    /// It spoils the run from then on, even if it happened before the clock started.
    Lasting(Cause, &'static str),
    /// It spoils the run if it overlaps the timed part.
    Passing(Cause, &'static str),
    WorthANote,
    None,
}

/// `resent` has the packets that each host's TCP sent again.
pub(super) fn review(
    lab: &Lab,
    work: &WorkLog,
    journal: &[JournalEntry],
    intervals: &[Interval],
    resent: &[u64],
) -> Review {
    let mut review = Review::default();
    let was_entered = journal.iter().any(|entry| {
        matches!(entry.incident, Incident::ProgramStarted(_)) && entry.from < work.ended
    });
    let context = Context {
        was_paused_long: was_paused_long(work, journal),
        has_timed_commands: has_timed_commands(lab),
        only_own_programs: has_commands(lab) && !was_entered,
    };
    // What a program has been seen to do says more than that it was started.
    let mut entries = Vec::from_iter(journal.iter().filter(|entry| entry.from < work.ended));
    entries.sort_by_key(|entry| matches!(entry.incident, Incident::ProgramStarted(_)));
    for entry in entries {
        let text = entry.incident.in_words(lab);
        let (cause, remedy, until) = match bearing(&entry.incident, &context) {
            Bearing::Lasting(cause, remedy) => (cause, remedy, work.ended),
            Bearing::Passing(cause, remedy) => (cause, remedy, entry.until.unwrap_or(work.ended)),
            Bearing::WorthANote if !review.notes.contains(&text) => {
                review.notes.push(text);
                continue;
            }
            Bearing::WorthANote | Bearing::None => continue,
        };
        if cause == Cause::ChangedByHand && !review.notes.contains(&text) {
            review.notes.push(text.clone());
        }
        if until > work.started {
            review.add(Disturbance {
                cause,
                text,
                from: entry.from,
                until,
                remedy,
            });
        }
    }

    // Only a built-in workload logs its transfers.
    if lab.workload.as_ref().is_some_and(|it| it.is_built_in())
        && let Some(stray) = stray_traffic::find(lab, work, intervals, resent)
    {
        review.add(of_stray_traffic(lab, &stray));
    }
    review.disturbances.sort_by_key(|each| each.from);
    review
}

impl Review {
    /// The first disturbance of a cause speaks for all, and is stretched to cover the others.
    fn add(&mut self, new: Disturbance) {
        let mut known = self.disturbances.iter_mut();
        match known.find(|old| old.cause == new.cause) {
            Some(old) => {
                old.from = old.from.min(new.from);
                old.until = old.until.max(new.until);
            }
            None => self.disturbances.push(new),
        }
    }
}

const LEAVE_ALONE: &str = "leave a lab alone while it runs, or put the change into its `events`";
const KEEP_TRAFFIC_OUT: &str = "keep other traffic out of a run, or put it into the lab's `events`";
const KEEP_RUNNING: &str = "make the run again, and keep the machine from pausing or sleeping";

/// There is no wildcard here, so a new kind of incident has to be given its bearing.
fn bearing(incident: &Incident, context: &Context) -> Bearing {
    match incident {
        Incident::LinkChanged(_) | Incident::DiskChanged(_) | Incident::FailedByHand(_) => {
            Bearing::Lasting(Cause::ChangedByHand, LEAVE_ALONE)
        }
        Incident::TestTraffic { .. } => Bearing::Passing(Cause::StrayTraffic, KEEP_TRAFFIC_OUT),
        Incident::Pings | Incident::WatcherStarted(_) | Incident::LogCut { .. } => {
            Bearing::WorthANote
        }
        // The runtime fails such a run before it is judged.
        Incident::ServiceEnded { .. } => Bearing::Lasting(Cause::StartFailed, "mend the service"),
        Incident::ProgramStarted(_) => Bearing::Lasting(
            Cause::ChangedByHand,
            "start it from the lab's `events`; by hand, only look, as with `ss` or `tcpdump`",
        ),
        Incident::KilledForMemory(_) => {
            Bearing::Lasting(Cause::OutOfMemory, "raise that host's `memory`")
        }
        Incident::KeepsRealTime { .. } => Bearing::Lasting(
            Cause::RealTime,
            "use a build that is linked with this machine's libc, or --speed 1",
        ),
        // The lab's own commands are part of the experiment, and may be the ones that did this.
        Incident::RulesChanged(_)
        | Incident::LinkCut(_)
        | Incident::QdiscsChanged {
            change: QdiscChange::Added(_),
            ..
        } if context.only_own_programs => Bearing::WorthANote,
        Incident::LinkCut(_) => Bearing::Lasting(Cause::ChangedByHand, LEAVE_ALONE),
        Incident::RulesChanged(_) => Bearing::Lasting(
            Cause::ChangedByHand,
            "leave the rules to the routing, or write a routing of your own",
        ),
        Incident::QdiscsChanged {
            change: QdiscChange::FilterRefused,
            ..
        } => Bearing::Lasting(
            Cause::ChangedQueue,
            "leave hosts' filters alone, and keep each host to 2,047 connections at a time",
        ),
        Incident::QdiscsChanged { change, .. } => {
            let cause = match change {
                QdiscChange::Removed => Cause::MissingQueue,
                QdiscChange::Replaced(_) | QdiscChange::Added(_) | QdiscChange::FilterRefused => {
                    Cause::ChangedQueue
                }
            };
            Bearing::Lasting(cause, "change links with the lab's `events`, not with `tc`")
        }
        Incident::RuleRefused { .. } => Bearing::Lasting(
            Cause::RefusedRule,
            "use fewer flows at a time, or a routing that needs fewer rules",
        ),
        Incident::Paused if context.was_paused_long => {
            Bearing::Passing(Cause::Paused, KEEP_RUNNING)
        }
        Incident::Paused => Bearing::None,
        Incident::ProcessStopped(_) => Bearing::Lasting(Cause::Paused, KEEP_RUNNING),
        Incident::AgentEnded { .. } => Bearing::Lasting(
            Cause::AgentEnded,
            "make the run again; if nobody ended the agent, -v shows why it did",
        ),
        Incident::StartFailed { code, .. }
            if ASKED_TO_END.contains(code) && context.has_timed_commands =>
        {
            Bearing::WorthANote
        }
        Incident::StartFailed { .. } => Bearing::Lasting(
            Cause::StartFailed,
            "mend the command, or end it with `|| true` if it may fail",
        ),
    }
}

/// Whether the workload or an event is a command of the user's.
fn has_timed_commands(lab: &Lab) -> bool {
    let is_command = |action: &EventAction| matches!(action, EventAction::Command(..));
    lab.workload.as_ref().is_some_and(|it| !it.is_built_in())
        || lab.events.iter().any(|event| is_command(&event.action))
}

fn has_commands(lab: &Lab) -> bool {
    has_timed_commands(lab) || lab.starts_programs()
}

fn was_paused_long(work: &WorkLog, journal: &[JournalEntry]) -> bool {
    let mut paused = Duration::ZERO;
    for entry in journal {
        if entry.incident == Incident::Paused {
            let until = entry.until.unwrap_or(work.ended).min(work.ended);
            paused += until.since(entry.from.max(work.started));
        }
    }
    let job_time = work.ended.since(work.started);
    paused >= LONGEST_PAUSES || paused > job_time.mul_f64(LARGEST_PAUSED_SHARE)
}

fn of_stray_traffic(lab: &Lab, stray: &StrayTraffic) -> Disturbance {
    let verb = match stray.way {
        Way::Sent => "sent",
        Way::Received => "received",
    };
    Disturbance {
        cause: Cause::StrayTraffic,
        text: format!(
            "{} {verb} at least {} that neither the workload nor an event explains",
            lab.hosts[stray.host.0].name, stray.bytes
        ),
        from: stray.from,
        until: stray.until,
        remedy: KEEP_TRAFFIC_OUT,
    }
}
