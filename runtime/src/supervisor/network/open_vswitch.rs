//! Open vSwitch as the lab's switches. Its daemons run inside the lab's namespaces, with a database and
//! sockets of their own, so an instance that the machine has is never touched.

use std::fs::File;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, anyhow, bail, ensure};
use nix::unistd::Pid;
use testbed_labfile::mechanisms::DatapathKind;
use testbed_labfile::{BadInput, Link, LinkId, RealLab, SwitchKind};
use testbed_openflow::{FlowFilter, Match, Message, MultipartReply, MultipartRequest, PacketOut};
use testbed_switch::datapath::Health;
use testbed_units::SwitchId;

use super::sites::Sites;
use crate::linux::foreign_sockets::PacketSockets;
use crate::linux::{children, kernel, offload, process};
use crate::openflow::converse;
use crate::plan::{Cable, Plan};
use crate::registry::LabFolder;
use crate::supervisor::shell::after_saying;
use crate::supervisor::threads::fail;

/// Keeps a command line far below the kernel's limit.
const BRIDGES_AT_ONCE: usize = 64;

const NO_MODULE: &str = "this kernel has no openvswitch module, \
                         so Open vSwitch forwards in userspace, which is much slower";

pub struct OpenVSwitch {
    pub kind: DatapathKind,
    pub daemon: Pid,
    /// Why forwarding is slower than it could be, if it is.
    pub note: Option<&'static str>,
    sockets: Vec<PathBuf>,
    packet_sockets: Option<PacketSockets>,
}

/// The built-in switch has the delay line, so without it all must be left to netem.
pub(super) fn check_link(
    lab: &RealLab,
    plan: &Plan,
    id: LinkId,
    link: &Link,
) -> Result<(), BadInput> {
    let needs_line = plan
        .port_links(id, link)
        .iter()
        .any(|(.., port)| !(port.arriving.is_none() && port.leaving.is_none()));
    if lab.switch == SwitchKind::Ovs && needs_line {
        return Err(BadInput(format!(
            "{}: under Open vSwitch, delay and loss need the kernel's netem from the start, and all links one MTU; use the built-in switch",
            lab.link_name(id)
        )));
    }
    Ok(())
}

/// A bridge is also a device, so it has its switch's name only where no device could have that too.
fn bridge(lab: &RealLab, switch: SwitchId) -> String {
    let is_free = |name: &&String| {
        name.len() <= 15
            && name.ends_with(|last: char| last.is_ascii_digit())
            && !name.contains("-eth")
    };
    lab.switches
        .get(switch.0)
        .filter(is_free)
        .cloned()
        .unwrap_or(format!("s+{}", switch.0 + 1))
}

/// Unlike the bridge's management socket, this one gets all notices without asking.
pub(super) fn controller_socket(lab: &RealLab, folder: &LabFolder, switch: SwitchId) -> PathBuf {
    folder
        .open_vswitch()
        .join(format!("{}.controller", bridge(lab, switch)))
}

struct Tools(PathBuf);

impl Tools {
    fn command(&self, name: &str) -> Result<Command> {
        let program = process::find_program(name).with_context(|| {
            format!("{name} is not installed; it is in the package openvswitch-switch")
        })?;
        let mut command = Command::new(program);
        command.envs(
            ["OVS_RUNDIR", "OVS_DBDIR", "OVS_LOGDIR", "OVS_SYSCONFDIR"]
                .map(|variable| (variable, &self.0)),
        );
        command.arg("-vsyslog:off");
        Ok(command)
    }

    fn daemon(&self, name: &'static str, arguments: &[&str]) -> Result<Pid> {
        let log = self.0.join(format!("{name}.log"));
        let mut command = self.command(name)?;
        command
            .args(arguments)
            .arg("--pidfile")
            .current_dir(&self.0)
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(File::create(&log)?);
        Ok(children::spawn(&mut command, move |code| {
            fail(&format!(
                "{name} ended with code {code}{}",
                after_saying(&log)
            ))
        })?)
    }

    /// Returns once the switch daemon has acted on it.
    fn configure(&self, words: impl IntoIterator<Item = String>) -> Result<()> {
        children::run(
            self.command("ovs-vsctl")?
                .args(["--retry", "--timeout=120"])
                .args(words),
        )
    }
}

fn words(line: &str) -> impl Iterator<Item = String> {
    line.split(' ').map(Into::into)
}

impl OpenVSwitch {
    /// The calling thread is in the switches' namespace.
    pub fn start(
        lab: &RealLab,
        plan: &Plan,
        sites: &Sites,
        wanted: Option<DatapathKind>,
        folder: &LabFolder,
    ) -> Result<Self> {
        let tools = Tools(folder.open_vswitch());
        children::run(tools.command("ovsdb-tool")?.arg("create"))?;
        tools.daemon("ovsdb-server", &["--remote=punix:db.sock"])?;
        // A client that comes too early waits a whole second before it tries again.
        while !tools.0.join("db.sock").exists() {
            std::thread::sleep(std::time::Duration::from_millis(2));
        }
        let daemon = tools.daemon("ovs-vswitchd", &[])?;
        // Counters reach OpenFlow this many milliseconds late, and policies read them that often.
        tools.configure(words(
            "init -- set Open_vSwitch . other_config:max-revalidator=100",
        ))?;
        // By now the daemon has had the kernel load the module, if there is one.
        let kind = match (wanted, kernel::has_module("openvswitch")) {
            (Some(DatapathKind::Ebpf), _) => bail!(BadInput(
                "eBPF is the built-in switch's datapath; choose kernel or userspace".into()
            )),
            (Some(DatapathKind::Kernel), false) => bail!("this kernel has no openvswitch module"),
            (Some(DatapathKind::Userspace), _) | (None, false) => DatapathKind::Userspace,
            _ => DatapathKind::Kernel,
        };
        if kind == DatapathKind::Userspace {
            kernel::open_tun().map_err(|why| {
                anyhow!("{why:#}; Open vSwitch needs it in userspace, and `testbed doctor` has the remedy")
            })?;
        }

        let mut bridges: Vec<Vec<String>> = (0..lab.switches.len() + plan.repeaters)
            .map(|index| Self::add_bridge(lab, folder, SwitchId(index), kind))
            .collect();
        let mut port_counts = vec![0; bridges.len()];
        for (_, device, hop) in plan.cables.iter().flat_map(Cable::ports) {
            let (bridge, name, number) = (bridge(lab, hop.switch), &device.name, hop.port);
            // With any other type of QoS, or none, the daemon removes the port's qdiscs.
            let qos = format!(
                "qos=@q{0} -- --id=@q{0} create QoS type=linux-noop",
                device.index.0
            );
            bridges[hop.switch.0].extend(words(&format!(
                "-- add-port {bridge} {name} {qos} -- set Interface {name} ofport_request={number}"
            )));
            port_counts[hop.switch.0] += 1;
        }
        bridges
            .chunks(BRIDGES_AT_ONCE)
            .try_for_each(|some| tools.configure(some.concat()))?;

        let mut sockets = Vec::new();
        for (switch, ports) in port_counts
            .into_iter()
            .enumerate()
            .map(|(index, ports)| (SwitchId(index), ports))
        {
            let (own, alias) = (
                tools.0.join(format!("{}.mgmt", bridge(lab, switch))),
                folder.switch_socket(switch),
            );
            // The tool reports success even if the daemon could not do as it said.
            ensure!(
                has_ports(&own, ports),
                "Open vSwitch could not set up {}{}",
                bridge(lab, switch),
                after_saying(&tools.0.join("ovs-vswitchd.log"))
            );
            symlink(&own, &alias)?;
            let by_name = lab
                .switches
                .get(switch.0)
                .map(|name| tools.0.join(format!("{name}.mgmt")));
            by_name
                .iter()
                .filter(|&path| *path != own)
                .try_for_each(|path| symlink(&own, path))?;
            sockets.extend(by_name.and(Some(alias)));
        }
        let packet_sockets = (kind == DatapathKind::Userspace)
            .then(|| suit_userspace(plan, sites, daemon, folder))
            .transpose()?;
        let is_fallback = wanted.is_none() && kind == DatapathKind::Userspace;
        Ok(Self {
            kind,
            daemon,
            note: is_fallback.then_some(NO_MODULE),
            sockets,
            packet_sockets,
        })
    }

    fn add_bridge(
        lab: &RealLab,
        folder: &LabFolder,
        switch: SwitchId,
        kind: DatapathKind,
    ) -> Vec<String> {
        let (name, id) = (bridge(lab, switch), switch.0 + 1);
        let datapath = if kind == DatapathKind::Kernel {
            "system"
        } else {
            "netdev"
        };
        let mut command = Vec::from_iter(words(&format!(
            "-- add-br {name} -- set Bridge {name} datapath_type={datapath} other_config:datapath-id={id:016x} other_config:disable-in-band=true"
        )));
        // A repeater between two hosts is left a learning switch.
        if switch.0 < lab.switches.len() {
            command.extend(words(&format!(
                "fail_mode=secure controller=@c{id} -- --id=@c{id} create Controller type=primary"
            )));
            let target = format!("punix:{}", controller_socket(lab, folder, switch).display());
            command.push(format!("target={}", serde_json::Value::from(target)));
        }
        command
    }

    pub fn frames_lost(&self) -> u64 {
        self.packet_sockets.as_ref().map_or(0, PacketSockets::drops)
    }

    pub fn health(&self) -> Result<Health> {
        let mut rules = 0;
        for socket in &self.sockets {
            let request = MultipartRequest::Aggregate(FlowFilter::covered_by(Match::any()));
            if let [MultipartReply::Aggregate(sum)] =
                converse(socket, [Message::MultipartRequest(request)])?[..]
            {
                rules += sum.flows as usize;
            }
        }
        Ok(Health {
            rules,
            cached_flows: None,
            frames_in_userspace: None,
            frames_lost: self.frames_lost(),
        })
    }
}

fn has_ports(socket: &Path, wanted: usize) -> bool {
    let physical = |page: &MultipartReply| match page {
        MultipartReply::Ports(ports) => ports
            .iter()
            .filter(|port| port.number.is_physical())
            .count(),
        _ => 0,
    };
    converse(socket, [Message::MultipartRequest(MultipartRequest::Ports)])
        .is_ok_and(|pages| pages.iter().map(physical).sum::<usize>() == wanted)
}

/// The userspace datapath passes frames on as it read them, so hosts must finish their checksums. And it
/// sends through one socket, whose usual buffer would be all the room that the lab's queues have together.
fn suit_userspace(
    plan: &Plan,
    sites: &Sites,
    daemon: Pid,
    folder: &LabFolder,
) -> Result<PacketSockets> {
    for device in plan.interfaces.iter().flatten().map(|&at| plan.device(at)) {
        sites
            .of(device)
            .namespace
            .visit(|| offload::finish_checksums(&device.name))?;
    }
    // It opens that socket for its first frame. This one, of Ethernet's loopback protocol, nobody reads.
    if let Some((.., hop)) = plan.cables.iter().flat_map(Cable::ports).next() {
        let frame = [&[0; 12][..], &[0x90], &[0; 47]].concat();
        converse(
            &folder.switch_socket(hop.switch),
            [Message::PacketOut(PacketOut::through(hop.port, frame))],
        )?;
    }
    PacketSockets::widen(daemon).context("enlarge Open vSwitch's sockets")
}
