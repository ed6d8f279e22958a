//! `doctor`: tries each thing that labs need, inside namespaces that vanish with it.

use std::fs;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use nix::sys::wait::{WaitStatus, waitpid};
use nix::unistd::{ForkResult, geteuid};
use serde::Serialize;
use serde_json::json;
use testbed_runtime::linux::cgroup::{Controller, Group, Version};
use testbed_runtime::linux::devices::{self, LOOPBACK, VethEnd};
use testbed_runtime::linux::loop_disk::{DeviceNumber, LoopDisks};
use testbed_runtime::linux::namespace::{self, NetworkNamespace};
use testbed_runtime::linux::netlink::Netlink;
use testbed_runtime::linux::{children, kernel, process, tc};
use testbed_runtime::plan::{Qdisc, UPCALL};
use testbed_runtime::registry::CGROUP_PREFIX;
use testbed_switch::KernelCache;
use testbed_units::{Bytes, Rate, Share};

use super::Exit;
use super::output::Format;

const OLDEST_KERNEL: [u32; 2] = [6, 1];
/// Covered, for the doctor alone, with a tmpfs.
const SCRATCH: &str = "/tmp";

#[derive(Serialize)]
struct Finding {
    name: &'static str,
    works: bool,
    /// Whether no lab can start without it.
    required: bool,
    detail: String,
    instead: Option<&'static str>,
    remedy: Option<String>,
}

/// What happens to labs if a thing is missing.
enum Without {
    NoLabs,
    Instead(&'static str),
}

fn finding(name: &'static str, outcome: Result<String>, without: Without, remedy: &str) -> Finding {
    let works = outcome.is_ok();
    let instead = match without {
        Without::NoLabs => None,
        Without::Instead(text) => Some(text),
    };
    Finding {
        name,
        works,
        required: instead.is_none(),
        detail: outcome.unwrap_or_else(|why| plain_cause(&why)),
        instead: instead.filter(|_| !works),
        remedy: (!works).then(|| remedy.into()),
    }
}

fn plain_cause(why: &anyhow::Error) -> String {
    match testbed_runtime::linux::errno_of(why) {
        Some(nix::errno::Errno::ENOENT) => "not on this machine".into(),
        Some(errno) => errno.desc().into(),
        None => why.root_cause().to_string(),
    }
}

fn read(path: &str) -> String {
    fs::read_to_string(path).unwrap_or_default().trim().into()
}

/// What is known of the machine, for choosing remedies.
struct Surroundings {
    kernel: String,
    is_root: bool,
    in_container: bool,
}

impl Surroundings {
    fn in_wsl(&self) -> bool {
        self.kernel.to_lowercase().contains("microsoft")
    }

    fn for_privilege(&self) -> Option<&'static str> {
        match (self.in_container, self.is_root) {
            (true, true) => Some("start the container with `docker run --privileged`"),
            (true, false) => {
                Some("use sudo, in a container started with `docker run --privileged`")
            }
            (false, false) => Some("use sudo"),
            (false, true) => None,
        }
    }

    fn for_module(&self, module: &str) -> String {
        match (self.in_wsl(), self.in_container) {
            (true, _) => format!("run `wsl --update` in Windows, then `sudo modprobe {module}`"),
            (_, true) => format!("run `sudo modprobe {module}` outside the container"),
            _ => format!(
                "run `sudo modprobe {module}`; on Ubuntu it may be in linux-modules-extra-$(uname -r)"
            ),
        }
    }

    fn for_namespaces(&self) -> String {
        let restrictions = [
            (
                "kernel.apparmor_restrict_unprivileged_userns",
                "1",
                "0",
                "Ubuntu restricts user namespaces",
            ),
            (
                "kernel.unprivileged_userns_clone",
                "0",
                "1",
                "user namespaces are for root only",
            ),
            (
                "user.max_user_namespaces",
                "0",
                "10000",
                "user namespaces are turned off",
            ),
        ];
        let in_force = restrictions
            .into_iter()
            .find(|(key, bad, ..)| read(&format!("/proc/sys/{}", key.replace('.', "/"))) == *bad);
        match in_force.filter(|_| !self.in_container) {
            Some((key, _, good, why)) => {
                format!("{why}: use sudo, or run `sudo sysctl {key}={good}`")
            }
            None if self.kernel.ends_with("Microsoft") => {
                "WSL 1 has no Linux kernel: run `wsl --set-version NAME 2` in Windows".into()
            }
            None => self
                .for_privilege()
                .unwrap_or("use a kernel with namespaces")
                .into(),
        }
    }

    fn kernel_is_recent(&self) -> Result<String> {
        if kernel::version(&self.kernel) < OLDEST_KERNEL {
            bail!(
                "{} is older than {}.{}",
                self.kernel,
                OLDEST_KERNEL[0],
                OLDEST_KERNEL[1]
            );
        }
        Ok(self.kernel.clone())
    }
}

pub(super) fn examine(format: Format) -> Result<Exit> {
    let machine = Surroundings {
        kernel: kernel::release()?,
        is_root: geteuid().is_root(),
        in_container: ["/.dockerenv", "/run/.containerenv"]
            .iter()
            .any(|marker| Path::new(marker).exists()),
    };
    let newer = if machine.in_wsl() {
        "run `wsl --update` in Windows"
    } else {
        "install a newer kernel"
    };
    let mut findings = vec![finding(
        "kernel",
        machine.kernel_is_recent(),
        Without::Instead("labs may work, but are not tested there"),
        newer,
    )];
    let isolated = namespace::isolate();
    if isolated.is_ok()
        && let ForkResult::Parent { child } = namespace::fork_init()?
    {
        return Ok(if let WaitStatus::Exited(_, code) = waitpid(child, None)? {
            Exit(code as u8)
        } else {
            Exit::FAILED
        });
    }
    let isolated = isolated.and_then(|rootless| {
        children::start_reaper()?;
        namespace::mount_proc()?;
        namespace::mount_tmpfs(SCRATCH.as_ref(), "mode=0700")?;
        Ok((rootless, NetworkNamespace::enter_new()?))
    });
    let is_isolated = isolated.is_ok();
    let how = isolated.map(|(rootless, _)| {
        if rootless {
            "through a user namespace"
        } else {
            "as root"
        }
        .into()
    });
    findings.push(finding(
        "namespaces",
        how,
        Without::NoLabs,
        &machine.for_namespaces(),
    ));
    if is_isolated {
        findings.extend(try_network(&machine)?);
        findings.extend(try_limits(&machine));
        findings.push(try_open_vswitch(&machine));
    }

    let usable = findings
        .iter()
        .all(|finding| finding.works || !finding.required);
    format.print(&json!({"usable": usable, "checks": findings}), || {
        let lines = findings.iter().map(|finding| {
            let state = if finding.works {
                "ok"
            } else if finding.required {
                "FAILED"
            } else {
                "missing"
            };
            let advice = [
                ("instead", finding.instead),
                ("remedy", finding.remedy.as_deref()),
            ];
            let advice = advice
                .into_iter()
                .filter_map(|(label, text)| Some(format!("{:24}{label}: {}\n", "", text?)));
            format!(
                "{state:8}{:16}{}\n{}",
                finding.name,
                finding.detail,
                advice.collect::<String>()
            )
        });
        lines.collect::<String>()
            + if usable {
                "\nLabs can run here."
            } else {
                "\nLabs cannot run here yet."
            }
    })?;
    Ok(Exit::done_if(usable))
}

fn try_network(machine: &Surroundings) -> Result<Vec<Finding>> {
    let mut netlink = Netlink::open()?;
    let end = |index, name| VethEnd {
        index,
        name,
        mac: [2, 0, 0, 0, 0, index.0 as u8],
        namespace: None,
    };
    let veth = devices::add_veth(
        [
            end(UPCALL, "a"),
            end(testbed_switch::DeviceIndex(UPCALL.0 + 1), "b"),
        ],
        1500,
    );
    let veth = netlink.apply([veth]).map(|()| "links".into());
    let bucket = Qdisc::TokenBucket {
        rate: Rate::from_bytes_per_second(1 << 20),
        bucket: Bytes(1 << 16),
        queue: Bytes(1 << 16),
    };
    let bucket = netlink
        .apply(tc::set_qdiscs(LOOPBACK, "lo", vec![bucket]))
        .map(|()| "rates and queues".into());
    let netem = Qdisc::Netem {
        delay: Duration::from_millis(1),
        jitter: Duration::ZERO,
        loss: Share(0.0),
    };
    let netem = tc::try_qdisc(netem).map(|()| "delay, jitter and loss".into());
    let cache = KernelCache::load(UPCALL, 16)
        .and_then(|cache| netlink.apply(tc::attach_to_ingress(LOOPBACK, cache.program()?)));
    let for_cache = machine
        .for_privilege()
        .map_or_else(|| machine.for_module("-a cls_bpf sch_ingress"), Into::into);
    Ok(vec![
        finding("veth", veth, Without::NoLabs, &machine.for_module("veth")),
        finding(
            "TBF",
            bucket,
            Without::Instead("labs with link rates are refused"),
            &machine.for_module("sch_tbf"),
        ),
        finding(
            "netem",
            netem,
            Without::Instead("the built-in delay line, which takes more CPU"),
            &machine.for_module("sch_netem"),
        ),
        finding(
            "eBPF",
            cache.map(|()| "forwarding in the kernel".into()),
            Without::Instead("the switches forward in userspace, which is slower"),
            &for_cache,
        ),
    ])
}

fn try_limits(machine: &Surroundings) -> Vec<Finding> {
    const PACED: Without = Without::Instead("built-in workloads pace their own disk I/O");
    let disk = LoopDisks::open().and_then(|loops| {
        loops.create(
            &Path::new(SCRATCH).join("disk"),
            Bytes(8 << 20),
            Bytes(1 << 16),
        )
    });
    let device = disk.as_ref().ok().copied();
    let for_loop = machine.for_privilege().map_or_else(
        || machine.for_module("loop") + ", and install e2fsprogs",
        Into::into,
    );
    let for_cgroup = machine
        .for_privilege()
        .unwrap_or("boot a kernel that has this controller");
    vec![
        finding(
            "loop devices",
            disk.map(|_| "ext4 disks".into()),
            PACED,
            &for_loop,
        ),
        finding(
            "cgroup io",
            try_cgroup(Controller::Io, device),
            PACED,
            for_cgroup,
        ),
        finding(
            "cgroup cpu",
            try_cgroup(Controller::Cpu, None),
            Without::Instead("labs with CPU limits are refused"),
            for_cgroup,
        ),
        finding(
            "cgroup memory",
            try_cgroup(Controller::Memory, None),
            Without::Instead("labs with memory limits are refused"),
            for_cgroup,
        ),
    ]
}

fn try_cgroup(controller: Controller, device: Option<DeviceNumber>) -> Result<String> {
    let name = format!(
        "{CGROUP_PREFIX}doctor-{:?}",
        testbed_units::Moment::now()
            .since(testbed_units::Moment::ORIGIN)
            .as_nanos()
    );
    let group = Group::home(controller, false)?.child(&name)?;
    // Handing a controller down would be a lasting change to the machine, so that is left to `up`.
    let is_handed_down =
        group.version == Version::V1 || group.has(&format!("{}.max", controller.name(Version::V2)));
    let outcome = match (controller, device) {
        _ if !is_handed_down => Ok(()),
        (Controller::Io, None) => Ok(()),
        (Controller::Io, Some(device)) => {
            group.limit_disk(device, Some(Rate::from_bytes_per_second(1 << 20)), None)
        }
        (Controller::Cpu, _) => group.limit_cpu(Share(0.1)),
        (Controller::Memory, _) => group.limit_memory(Bytes(1 << 26)),
    };
    group.remove()?;
    let state = if is_handed_down {
        ""
    } else {
        ", which `up` will enable"
    };
    outcome.map(|()| {
        format!(
            "{} on cgroup {}{state}",
            controller.name(group.version),
            if group.version == Version::V1 {
                "v1"
            } else {
                "v2"
            }
        )
    })
}

fn try_open_vswitch(machine: &Surroundings) -> Finding {
    let (outcome, remedy) = match (find_open_vswitch(), kernel::open_tun()) {
        (Ok(_), Err(why)) if !kernel::has_module("openvswitch") => (
            Err(anyhow!(
                "cannot open {}: {}",
                kernel::TUN,
                plain_cause(&why)
            )),
            machine
                .for_privilege()
                .map_or_else(|| machine.for_module("tun"), Into::into),
        ),
        (found, _) => (
            found,
            "for ovs-ofctl and --switch ovs, install openvswitch-switch".into(),
        ),
    };
    finding(
        "Open vSwitch",
        outcome,
        Without::Instead("labs use the built-in switch"),
        &remedy,
    )
}

fn find_open_vswitch() -> Result<String> {
    let program = process::find_program("ovs-vswitchd").context("ovs-vswitchd is not installed")?;
    children::run(std::process::Command::new(&program).arg("--version"))?;
    Ok(format!("{} runs, for --switch ovs", program.display()))
}
