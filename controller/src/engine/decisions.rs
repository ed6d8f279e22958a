//! The part of the engine that consults the policy, and carries out its decisions.

use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use testbed_openflow::ErrorMessage;
use testbed_units::{Flow, Moment, SwitchId};

use super::Engine;
use crate::history::{Placement, Refusal};
use crate::policy::{Decision, PolicyEvent};
use crate::{Hop, Path, refusals, routes};

const MAX_RECENT_PLACEMENTS: usize = 1024;
/// The first refusals of a run are enough to tell what went wrong.
const MAX_RECORDED_REFUSALS: usize = 1024;

impl Engine {
    /// If the policy is a program, the socket whose traffic makes [`Self::step`] due.
    pub fn program_socket(&mut self) -> Option<&UnixStream> {
        Some(self.policy.program()?.socket())
    }

    /// Starts the conversation with the policy's program, if there is one and it has not been
    /// started. The map should have its rates by now.
    pub fn start_program(&mut self, now: Moment) {
        if let Some(program) = self.policy.program() {
            program.start(&self.map, now);
        }
    }

    /// Whether the policy's program has yet to show what it wants to be offered.
    pub fn awaits_program(&mut self) -> bool {
        let program = self.policy.program();
        program.is_some_and(|program| !program.has_started())
    }

    /// Carries out what the policy's program has decided since the last step.
    pub(super) fn exchange_with_program(&mut self, now: Moment) {
        let Some(program) = self.policy.program() else {
            return;
        };
        let exchange = program.exchange(&self.map, now);
        self.next_exchange = program.next_exchange(now);
        if self.policy.needs() != self.needs {
            self.meet_new_needs();
        }
        for late in exchange.decisions {
            self.carry_out(late.decision, late.latency, now);
        }
        if let Some(history) = &mut self.pins.history {
            for stretch in exchange.behind {
                history.note_behind(stretch);
            }
        }
    }

    /// The engine is not ready again until every switch has confirmed its new rules.
    fn meet_new_needs(&mut self) {
        self.needs = self.policy.needs();
        for switch in self.map.switches() {
            self.update_rules(switch);
            self.await_rules_of(switch);
        }
    }

    /// Tells the policy what has happened, and carries out its decisions.
    pub(super) fn consult(&mut self, event: PolicyEvent, now: Moment) {
        let start = Instant::now();
        let decisions = self.policy.decide(event, &self.map, now);
        let latency = start.elapsed();
        tracing::trace!(?event, ?latency, "consulted the policy");
        for decision in decisions {
            self.carry_out(decision, latency, now);
        }
    }

    fn carry_out(&mut self, decision: Decision, latency: Duration, now: Moment) {
        tracing::debug!(?decision, "the policy has decided");
        match decision {
            Decision::Place { flow, .. } | Decision::Pass(flow) if self.refused.contains(flow) => {
                self.refused.note_ignored(flow);
            }
            Decision::Place { flow, path, reason } => {
                self.place(flow, &path, &reason, latency, now);
            }
            Decision::Prioritise { flow, queue } => {
                self.pins.set_queue(flow, queue, &mut self.outbox)
            }
            Decision::Pass(flow) => self.pass(flow, now),
            Decision::Release(flow) => self.pins.release(flow, now, &mut self.outbox),
            Decision::GiveUp(why) => {
                self.failure.get_or_insert(why);
            }
        }
    }

    fn place(&mut self, flow: Flow, path: &Path, reason: &str, latency: Duration, now: Moment) {
        if path.is_empty() {
            return;
        }
        // The record is costly to make, so it is made only for those who keep it.
        let record = || Placement::new(flow, path, &self.map, reason, latency, now);
        if self.recent.len() < MAX_RECENT_PLACEMENTS {
            self.recent.push(record());
        }
        self.pins
            .place(flow, path, &self.map, record, now, &mut self.outbox);
    }

    /// Has a flow's first switch do with it what its standing rule would, if no catcher were there.
    fn pass(&mut self, flow: Flow, now: Moment) {
        let Some(source) = self.map.hosts().get(&flow.source) else {
            return;
        };
        let Some(end) = self.map.hosts().get(&flow.destination) else {
            return;
        };
        let switch = source.at.switch;
        let ports = routes::standing_ports(switch, end.at, &self.map, self.needs.standing);
        let Some(&port) = ports.first() else {
            return;
        };
        let routes = self.routes.entry(switch).or_default();
        let action = routes.action_for(switch, &ports, &mut self.outbox);
        let hop = Hop { switch, port };
        self.pins.pass(flow, hop, action, now, &mut self.outbox);
    }

    /// Records a refused rule or group. If it was part of a pin, the whole pin goes.
    pub(super) fn on_error(
        &mut self,
        switch: SwitchId,
        xid: u32,
        error: &ErrorMessage,
        now: Moment,
    ) {
        let flow = self.pins.flow_of_rule(xid);
        if (flow.is_some() || refusals::is_about_rule_or_group(error))
            && let Some(history) = &mut self.pins.history
            && history.refusals.len() < MAX_RECORDED_REFUSALS
        {
            history.refusals.push(Refusal {
                at: now,
                switch,
                error: error.code.to_string(),
            });
        }
        if let Some(flow) = flow {
            self.pins.release(flow, now, &mut self.outbox);
            self.refused.add(flow, now);
            self.consult(PolicyEvent::Unplaced(flow), now);
        }
    }

    /// Tells the policy of the refused flows that it has placed again in vain. This waits for a
    /// tick, since a policy may answer by placing them once more.
    pub(super) fn review_refused_flows(&mut self, now: Moment) {
        self.refused.expire(now);
        for flow in self.refused.take_ignored() {
            self.consult(PolicyEvent::Unplaced(flow), now);
        }
    }
}
