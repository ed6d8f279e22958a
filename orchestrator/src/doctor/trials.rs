//! The things that labs need, each tried with the same calls that a lab makes.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, anyhow, ensure};
use testbed_agents::socket_diag::OpenSockets;
use testbed_labfile::Aqm;
use testbed_runtime::linux::bpf::tcp_time::ScaledCubic;
use testbed_runtime::linux::cgroup::{Controller, Group, Version};
use testbed_runtime::linux::devices::{self, LOOPBACK, VethEnd};
use testbed_runtime::linux::loop_disk::{DeviceNumber, LoopDisks};
use testbed_runtime::linux::netlink::Netlink;
use testbed_runtime::linux::{aqm, children, kernel, netem, overlay, process, queue_filters, tc};
use testbed_runtime::plan::{Qdisc, Stack, TokenBucket, UPCALL};
use testbed_runtime::registry::CGROUP_PREFIX;
use testbed_switch::{DeviceIndex, KernelCache};
use testbed_units::{Bytes, Moment, Rate, Share, Speed};

use super::finding::{Finding, Without, plain_cause};
use super::machine::Machine;

const OLDEST_KERNEL: [u32; 2] = [6, 1];
/// Covered, for the doctor alone, with a tmpfs.
pub const SCRATCH: &str = "/tmp";

pub fn kernel_version(machine: &Machine) -> Finding {
    let release = &machine.kernel;
    let [major, minor] = OLDEST_KERNEL;
    let outcome = if kernel::version(release) < OLDEST_KERNEL {
        Err(anyhow!("{release} is older than {major}.{minor}"))
    } else {
        Ok(release.clone())
    };
    Finding::new(
        "kernel",
        outcome,
        Without::Instead("labs may work, but are not tested there"),
        machine.remedy_for_old_kernel(),
    )
}

pub fn network(machine: &Machine) -> Result<Vec<Finding>> {
    let mut netlink = Netlink::open()?;
    let load_bpf_modules = machine.remedy_for_module("-a cls_bpf sch_ingress");
    Ok(vec![
        Finding::new(
            "veth",
            try_veth(&mut netlink),
            Without::NoLabs,
            &machine.remedy_for_module("veth"),
        ),
        Finding::new(
            "TBF",
            try_token_bucket(&mut netlink),
            Without::Instead("labs with link rates are refused"),
            &machine.remedy_for_module("sch_tbf"),
        ),
        Finding::new(
            "HTB",
            queue_filters::try_queues().map(|()| "priority queues".into()),
            Without::Instead("coflow and aalo are refused, and predictive needs `queues: false`"),
            &machine.remedy_for_module("-a sch_htb cls_u32"),
        ),
        Finding::new(
            "netem",
            try_netem(),
            Without::Instead("the built-in delay line, which takes more CPU"),
            &machine.remedy_for_module("sch_netem"),
        ),
        Finding::new(
            "AQM",
            try_active_queues(),
            Without::Instead("such an `aqm` is refused; `ecn` alone still marks packets"),
            &machine.remedy_for_module("-a sch_red sch_codel sch_fq_codel"),
        ),
        Finding::new(
            "tcp_diag",
            try_socket_diagnostics(),
            Without::Instead(
                "runs have no table of connections, and no agents for Spark or Hadoop",
            ),
            &machine.remedy_for_module("tcp_diag"),
        ),
        Finding::new(
            "eBPF",
            try_kernel_cache(&mut netlink),
            Without::Instead("the switches forward in userspace, which is slower"),
            &machine.remedy_for_privilege(&load_bpf_modules),
        ),
    ])
}

fn try_veth(netlink: &mut Netlink) -> Result<String> {
    let end = |index: DeviceIndex, name| VethEnd {
        big_bursts: None,
        index,
        name,
        mac: [2, 0, 0, 0, 0, index.0 as u8],
        mtu: 1500,
        namespace: None,
    };
    let ends = [end(UPCALL, "a"), end(DeviceIndex(UPCALL.0 + 1), "b")];
    netlink.apply([devices::add_veth(ends)])?;
    Ok("links".into())
}

fn try_token_bucket(netlink: &mut Netlink) -> Result<String> {
    let rate = Rate::from_bytes_per_second(1 << 20);
    let bucket = Qdisc::TokenBucket(TokenBucket::new(rate, Bytes(1 << 16), Bytes(1 << 16)));
    netlink.apply(tc::set_qdiscs(LOOPBACK, "lo", &Stack::plain(vec![bucket])))?;
    Ok("rates and queues".into())
}

fn try_active_queues() -> Result<String> {
    let mut missing = Vec::new();
    for kind in [Aqm::Red, Aqm::Codel, Aqm::FqCodel] {
        if aqm::try_kind(kind).is_err() {
            missing.push(aqm::module_of(kind));
        }
    }
    ensure!(
        missing.is_empty(),
        "this kernel lacks {}",
        missing.join(", ")
    );
    Ok("RED, CoDel and fq_codel".into())
}

fn try_socket_diagnostics() -> Result<String> {
    OpenSockets::open()?.read()?;
    Ok("the state of connections".into())
}

fn try_netem() -> Result<String> {
    netem::try_it()?;
    Ok("delay, jitter and loss".into())
}

fn try_kernel_cache(netlink: &mut Netlink) -> Result<String> {
    let cache = KernelCache::load(UPCALL, 16)?;
    netlink.apply(tc::attach_to_ingress(LOOPBACK, cache.program()?))?;
    Ok("forwarding in the kernel".into())
}

pub fn limits(machine: &Machine) -> Vec<Finding> {
    let disk = try_loop_disk();
    let device = disk.as_ref().ok().copied();
    let paced = Without::Instead("built-in workloads keep to the disks' rates by waiting");
    let load_loop = machine.remedy_for_module("loop") + ", and install e2fsprogs";
    let for_cgroup = machine.remedy_for_privilege("boot a kernel that has this controller");
    vec![
        Finding::new(
            "loop devices",
            disk.map(|_| "ext4 disks".into()),
            paced,
            &machine.remedy_for_privilege(&load_loop),
        ),
        Finding::new(
            "cgroup io",
            try_cgroup(Controller::Io, device),
            paced,
            &for_cgroup,
        ),
        Finding::new(
            "cgroup cpu",
            try_cgroup(Controller::Cpu, None),
            Without::Instead("labs with CPU limits are refused"),
            &for_cgroup,
        ),
        Finding::new(
            "cgroup memory",
            try_cgroup(Controller::Memory, None),
            Without::Instead("labs with memory limits are refused"),
            &for_cgroup,
        ),
        Finding::new(
            "overlayfs",
            try_overlay(),
            Without::Instead("labs with programs of their own run only at speed 1"),
            &machine.remedy_for_privilege(&machine.remedy_for_module("overlay")),
        ),
        Finding::new(
            "CUBIC",
            ScaledCubic::register(Speed::REAL).map(|_| "in emulated time".into()),
            Without::Instead("at other speeds than 1, runs in which it matters are untrusted"),
            &machine.remedy_for_privilege("boot Linux 6.4 or later, with BTF"),
        ),
    ]
}

fn try_overlay() -> Result<String> {
    overlay::mount_view_of(Path::new("/etc"), &Path::new(SCRATCH).join("view"))?;
    Ok("emulated time for programs".into())
}

fn try_loop_disk() -> Result<DeviceNumber> {
    let folder = Path::new(SCRATCH).join("disk");
    LoopDisks::open()?.create(&folder, Bytes(8 << 20), Bytes(1 << 16))
}

fn try_cgroup(controller: Controller, device: Option<DeviceNumber>) -> Result<String> {
    let unique = Moment::now().since(Moment::ORIGIN).as_nanos();
    let name = format!("{CGROUP_PREFIX}doctor-{unique}");
    let group = Group::home(controller, false)?.child(&name)?;
    let version = match group.version {
        Version::V1 => "v1",
        Version::V2 => "v2",
    };
    let found = format!("{} on cgroup {version}", controller.name(group.version));

    // Handing a controller down would be a lasting change to the machine, so that is left to `up`.
    let limit_file = format!("{}.max", controller.name(Version::V2));
    if group.version == Version::V2 && !group.has(&limit_file) {
        group.remove()?;
        return Ok(format!("{found}, which `up` will enable"));
    }
    let limited = match (controller, device) {
        (Controller::Io, None) | (Controller::Sockets, _) => Ok(()),
        (Controller::Io, Some(device)) => {
            group.limit_disk(device, Some(Rate::from_bytes_per_second(1 << 20)), None)
        }
        (Controller::Cpu, _) => group.limit_cpu(Share(0.1)),
        (Controller::Memory, _) => group.limit_memory(Bytes(1 << 26)),
    };
    group.remove()?;
    limited?;
    Ok(found)
}

pub fn open_vswitch(machine: &Machine) -> Finding {
    let mut outcome = try_open_vswitch();
    let mut remedy = "for ovs-ofctl and --switch ovs, install openvswitch-switch".to_owned();
    // Without its module, Open vSwitch forwards in userspace, through a tun device.
    if outcome.is_ok()
        && !kernel::has_module("openvswitch")
        && let Err(why) = kernel::open_tun()
    {
        let cause = plain_cause(&why);
        outcome = Err(anyhow!("cannot open {}: {cause}", kernel::TUN));
        remedy = machine.remedy_for_privilege(&machine.remedy_for_module("tun"));
    }
    Finding::new(
        "Open vSwitch",
        outcome,
        Without::Instead("labs use the built-in switch"),
        &remedy,
    )
}

fn try_open_vswitch() -> Result<String> {
    let program = process::find_program("ovs-vswitchd").context("ovs-vswitchd is not installed")?;
    children::run(Command::new(&program).arg("--version"))?;
    Ok(format!("{} runs, for --switch ovs", program.display()))
}
