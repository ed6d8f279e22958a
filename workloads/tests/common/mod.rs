use testbed_units::Seed;
use testbed_workloads::Cluster;
use testbed_workloads::engine::Engine;
use testbed_workloads::job::Job;
use testbed_workloads::layout::Layout;

/// Racks of two hosts, and pods of four.
pub fn layout(job: Job, engine: Engine, hosts: usize) -> Layout {
    let [racks, pods] = [2, 4].map(|size| (0..hosts).map(|host| host / size).collect());
    Layout {
        jobs: vec![job],
        engine,
        cluster: Cluster { racks, pods },
        seed: Seed(1),
    }
}
