//! Forecasts how long a job's maps take, with and without their interference on a shared disk.

use testbed_labfile::{BadInput, Lab};
use testbed_results::folder::RunFolder;
use testbed_results::forecast::MapStage;
use testbed_units::HostId;
use testbed_workloads::Workload;
use testbed_workloads::layout::Layout;
use testbed_workloads::model::interference::MapCosts;
use testbed_workloads::storage::DiskPerformance;

/// Returns `None` unless the lab has exactly one job, and that job has reducers.
pub(super) fn forecast(lab: &Lab, layout: &Layout, measured: Option<MapCosts>) -> Option<MapStage> {
    let [job] = lab.jobs() else {
        return None;
    };
    if job.reducers == 0 {
        return None;
    }
    let engine = &layout.engine;
    let map_hosts: Vec<HostId> = if job.input_hosts.is_empty() || engine.remote_reads {
        lab.host_ids().collect()
    } else {
        job.input_hosts.clone()
    };
    let tasks_per_host = job.map_count().div_ceil(map_hosts.len());

    // The first host's disk stands for them all.
    let disk_id = lab.hosts[map_hosts[0].0].disk;
    let disk = match disk_id {
        Some(id) => lab.disks[id.0].performance,
        None => DiskPerformance::default(),
    };
    let hosts_on_disk = map_hosts
        .iter()
        .filter(|host| lab.hosts[host.0].disk == disk_id)
        .count();
    let streams = engine.map_slots.min(tasks_per_host) * hosts_on_disk;

    let costs = measured.unwrap_or(MapCosts::configured(job, engine, &disk));
    let with_interference = costs.map_stage(tasks_per_host, engine, &disk, streams);
    let without_interference = costs.map_stage(tasks_per_host, engine, &disk, 1);
    Some(MapStage {
        with_interference_seconds: with_interference.as_secs_f64(),
        without_interference_seconds: without_interference.as_secs_f64(),
        from_measurement: measured.is_some(),
    })
}

/// The costs of a map task, as a saved run with one map slot has measured them.
pub fn measured_costs(folder: &RunFolder) -> Result<MapCosts, BadInput> {
    let run = folder.result()?;
    let workload = folder.lab()?.workload;
    let engine = workload.as_ref().and_then(Workload::engine);
    let has_one_slot = engine.is_some_and(|engine| engine.map_slots == 1);
    match run.map_costs {
        Some(costs) if has_one_slot && run.counts() => Ok(costs),
        _ => Err(BadInput(format!(
            "{} is not a trusted run with one map slot; make one with \
             --set workload.engine.map_slots=1",
            folder.0.display()
        ))),
    }
}
