//! The machine and the mechanisms that a run was measured with, in plain words.

use testbed_labfile::mechanisms::DatapathKind;

use crate::RunResult;

pub(super) fn describe(run: &RunResult) -> String {
    let machine = &run.machine;
    let mechanisms = &run.mechanisms;
    let root = if mechanisms.rootless {
        ", without root"
    } else {
        ""
    };
    let mut sentences = vec![format!(
        "Measured by testbed {} on Linux {} with {} cores{root}.",
        machine.testbed, machine.kernel, machine.cores
    )];
    let forwarder = match mechanisms.datapath {
        DatapathKind::Ebpf => "in the kernel, with eBPF",
        DatapathKind::Kernel => "in the kernel, with the module of Open vSwitch",
        DatapathKind::Userspace => "outside the kernel",
    };
    sentences.push(format!("The switches forwarded packets {forwarder}."));
    match mechanisms.disks.as_deref() {
        Some("paced") => sentences.push("The workload kept to the disks' rates by waiting.".into()),
        Some(controller) => sentences.push(format!("The kernel limited the disks ({controller}).")),
        None => {}
    }
    match mechanisms.delay.as_deref() {
        Some("netem") => sentences.push("The kernel added delay and loss (netem).".into()),
        Some(_) => sentences.push("The switches added delay and loss.".into()),
        None => {}
    }
    sentences.push(format!("The lab ran at speed {}.", run.speed));
    sentences.join(" ")
}
