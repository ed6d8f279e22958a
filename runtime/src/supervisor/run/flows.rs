//! The steps of the workload `flows`.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use testbed_units::{Bytes, Moment};
use testbed_workloads::flows::{Flows, PlannedFlow};
use testbed_workloads::tracker::Progress;
use testbed_workloads::work_log::{Purpose, WorkLog};

use super::flow_player::FlowPlayer;
use crate::supervisor::emulation::Emulation;

const PROBES: usize = 21;
/// This is long enough for the machine to fall idle, as it does between flows.
const PROBE_GAP: Duration = Duration::from_millis(4);

/// Flows go on arriving until the last counted one has ended, so that none finds the network
/// emptier than the others. Those are limited too, or an overloaded network would never let it end.
pub async fn run(
    emulation: &Arc<Emulation>,
    flows: &Flows,
    mut player: FlowPlayer,
    mut on_progress: impl FnMut(Progress) -> Result<()>,
) -> Result<WorkLog> {
    let receivers = emulation.lab.receivers_of(flows);
    let most = flows.warm_up_count(&receivers) + 2 * flows.count;
    let plan = || {
        flows
            .clone()
            .plan(receivers.clone(), emulation.options.seed)
    };

    let probes = (0..).zip(plan()).map(|(number, flow)| PlannedFlow {
        arrival: PROBE_GAP * number,
        size: Bytes(1),
        is_counted: true,
        ..flow
    });
    player.play(probes.take(PROBES), Moment::now(), Purpose::Probe);
    player.ended.wait_for(|&count| count == PROBES).await?;

    let mut plan = plan().take(most).peekable();
    // This plans the first batch, which takes a while.
    plan.peek();
    on_progress(Progress::Running(0))?;
    let started = Moment::now();
    player.play(plan, started, Purpose::Traffic);
    let percent_at = |count: usize| (count - PROBES) * 100 / flows.count;
    let mut percent = 0;
    while percent < 100 {
        percent = percent_at(
            *player
                .ended
                .wait_for(|&it| percent_at(it) > percent)
                .await?,
        );
        on_progress(Progress::Running(percent as u8))?;
    }
    let ended = Moment::now();
    let transfers = player.stop()?;
    on_progress(Progress::Verifying)?;
    Ok(WorkLog {
        started,
        ended,
        transfers,
        ..WorkLog::default()
    })
}
