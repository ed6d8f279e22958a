//! Open vSwitch as the lab's switches. Its daemons run inside the lab's namespaces, with a database
//! and sockets of their own, so an instance that the machine has is never touched.

mod tools;

use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use nix::unistd::Pid;
use testbed_controller::Hop;
use testbed_labfile::mechanisms::DatapathKind;
use testbed_labfile::{BadInput, Link, LinkId, RealLab, SwitchKind};
use testbed_openflow::{FlowFilter, Match, Message, MultipartReply, MultipartRequest, PacketOut};
use testbed_switch::datapath::Health;
use testbed_units::{QueueId, SwitchId};

use self::tools::Tools;
use super::sites::Sites;
use crate::linux::foreign_sockets::PacketSockets;
use crate::linux::{kernel, offload, queue_filters};
use crate::openflow::converse;
use crate::plan::{Cable, Device, Plan};
use crate::registry::LabFolder;
use crate::supervisor::shell::after_saying;

/// Keeps a command line far below the kernel's limit.
const BRIDGES_AT_ONCE: usize = 16;
const LONGEST_DEVICE_NAME: usize = 15;
const SHORTEST_FRAME: usize = 60;
const ETHERTYPE_LOOPBACK: u16 = 0x9000;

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
    let needs_delay_line = plan
        .port_links(id, link)
        .iter()
        .any(|(.., port)| !port.arriving.is_none() || !port.leaving.is_none());
    if lab.switch == SwitchKind::Ovs && needs_delay_line {
        return Err(BadInput(format!(
            "{}: under Open vSwitch, delay and loss need the kernel's netem from the start, \
             and all links one MTU; use the built-in switch",
            lab.link_name(id)
        )));
    }
    Ok(())
}

/// A bridge is also a device, so it has its switch's name only where no device could have that too.
fn bridge_name(lab: &RealLab, switch: SwitchId) -> String {
    if let Some(name) = lab.switches.get(switch.0)
        && name.len() <= LONGEST_DEVICE_NAME
        && name.ends_with(|last: char| last.is_ascii_digit())
        && !name.contains("-eth")
    {
        return name.clone();
    }
    format!("s+{}", switch.0 + 1)
}

/// Unlike the bridge's management socket, this one gets all notices without asking.
pub(super) fn controller_socket(lab: &RealLab, folder: &LabFolder, switch: SwitchId) -> PathBuf {
    folder
        .open_vswitch()
        .join(format!("{}.controller", bridge_name(lab, switch)))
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
        let tools = Tools {
            folder: folder.open_vswitch(),
        };
        let daemon = tools.start_daemons()?;
        // By now the daemon has had the kernel load the module, if there is one.
        let kind = choose_datapath(wanted)?;
        let port_counts = create_bridges(&tools, lab, plan, folder, kind)?;
        let mut sockets = Vec::new();
        for (index, port_count) in port_counts.into_iter().enumerate() {
            let switch = SwitchId(index);
            check_bridge(&tools, &bridge_name(lab, switch), port_count)?;
            link_socket(&tools, lab, folder, switch)?;
            if !is_repeater(lab, switch) {
                sockets.push(folder.switch_socket(switch));
            }
        }
        let mut packet_sockets = None;
        if kind == DatapathKind::Userspace {
            packet_sockets = Some(prepare_userspace(plan, sites, daemon, folder)?);
        }
        let is_fallback = wanted.is_none() && kind == DatapathKind::Userspace;
        Ok(Self {
            kind,
            daemon,
            note: is_fallback.then_some(NO_MODULE),
            sockets,
            packet_sockets,
        })
    }

    pub fn frames_lost(&self) -> u64 {
        self.packet_sockets.as_ref().map_or(0, PacketSockets::drops)
    }

    pub fn health(&self) -> Result<Health> {
        let mut rules = 0;
        for socket in &self.sockets {
            let request = MultipartRequest::Aggregate(FlowFilter::covered_by(Match::any()));
            let pages = converse(socket, [Message::MultipartRequest(request)])?;
            if let [MultipartReply::Aggregate(sum)] = pages[..] {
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

fn choose_datapath(wanted: Option<DatapathKind>) -> Result<DatapathKind> {
    let has_module = kernel::has_module("openvswitch");
    let kind = match wanted {
        Some(DatapathKind::Ebpf) => bail!(BadInput(
            "eBPF is the built-in switch's datapath; choose kernel or userspace".into()
        )),
        Some(DatapathKind::Kernel) if !has_module => bail!("this kernel has no openvswitch module"),
        Some(kind) => kind,
        None if has_module => DatapathKind::Kernel,
        None => DatapathKind::Userspace,
    };
    if kind == DatapathKind::Userspace
        && let Err(why) = kernel::open_tun()
    {
        bail!("{why:#}; Open vSwitch needs it in userspace, and `testbed doctor` has the remedy");
    }
    Ok(kind)
}

fn is_repeater(lab: &RealLab, switch: SwitchId) -> bool {
    switch.0 >= lab.switches.len()
}

fn words(line: &str) -> Vec<String> {
    line.split(' ').map(Into::into).collect()
}

/// Creates a bridge for each switch and repeater. Returns how many ports each should have.
fn create_bridges(
    tools: &Tools,
    lab: &RealLab,
    plan: &Plan,
    folder: &LabFolder,
    kind: DatapathKind,
) -> Result<Vec<usize>> {
    let mut commands = Vec::new();
    for index in 0..lab.switches.len() + plan.repeaters {
        commands.push(add_bridge_command(lab, folder, SwitchId(index), kind));
    }
    let mut port_counts = vec![0; commands.len()];
    let marks = plan.queues.is_some() && marks_queues(kind);
    for (_, device, hop) in plan.cables.iter().flat_map(Cable::ports) {
        commands[hop.switch.0].extend(add_port_command(lab, device, hop));
        if marks {
            commands[hop.switch.0].extend(mark_queues_command(device));
        }
        port_counts[hop.switch.0] += 1;
    }
    for batch in commands.chunks(BRIDGES_AT_ONCE) {
        tools.configure(batch.concat())?;
    }
    Ok(port_counts)
}

fn add_bridge_command(
    lab: &RealLab,
    folder: &LabFolder,
    switch: SwitchId,
    kind: DatapathKind,
) -> Vec<String> {
    let name = bridge_name(lab, switch);
    let id = switch.0 + 1;
    let datapath = if kind == DatapathKind::Kernel {
        "system"
    } else {
        "netdev"
    };
    let mut command = words(&format!(
        "-- add-br {name} -- set Bridge {name} datapath_type={datapath} \
         other_config:datapath-id={id:016x} other_config:disable-in-band=true"
    ));
    // A repeater between two hosts is left a learning switch.
    if !is_repeater(lab, switch) {
        command.extend(words(&format!(
            "fail_mode=secure controller=@c{id} -- --id=@c{id} create Controller type=primary"
        )));
        let target = format!("punix:{}", controller_socket(lab, folder, switch).display());
        command.push(format!("target={}", serde_json::Value::from(target)));
    }
    command
}

fn add_port_command(lab: &RealLab, device: &Device, hop: Hop) -> Vec<String> {
    let bridge = bridge_name(lab, hop.switch);
    let name = &device.name;
    let index = device.index.0;
    let number = hop.port;
    // With any other type of QoS, or none, the daemon removes the port's qdiscs.
    let qos = format!("-- --id=@q{index} create QoS type=linux-noop");
    words(&format!(
        "-- add-port {bridge} {name} qos=@q{index} -- set Interface {name} ofport_request={number} \
         {qos}"
    ))
}

/// The userspace datapath sends all packets with one priority. It can only mark a queue's packets.
pub(super) fn marks_queues(kind: DatapathKind) -> bool {
    kind == DatapathKind::Userspace
}

/// Goes on from the last words of [`add_port_command`]. Queue 0 has a mark too, which replaces the
/// mark of an earlier switch.
fn mark_queues_command(device: &Device) -> Vec<String> {
    let index = device.index.0;
    let mut columns = String::new();
    let mut records = String::new();
    for queue in QueueId::all() {
        let id = format!("@q{index}_{}", queue.0);
        columns += &format!("queues:{}={id} ", queue.0);
        records += &format!(
            " -- --id={id} create Queue dscp={}",
            queue_filters::dscp_of(queue)
        );
    }
    words(&format!("{}{records}", columns.trim_end()))
}

/// `ovs-vsctl` reports success even if the daemon could not do as it said.
fn check_bridge(tools: &Tools, bridge: &str, port_count: usize) -> Result<()> {
    ensure!(
        has_ports(&tools.management_socket(bridge), port_count),
        "Open vSwitch could not set up {bridge}{}",
        after_saying(&tools.log("ovs-vswitchd"))
    );
    Ok(())
}

fn has_ports(socket: &Path, wanted: usize) -> bool {
    let Ok(pages) = converse(socket, [Message::MultipartRequest(MultipartRequest::Ports)]) else {
        return false;
    };
    let mut count = 0;
    for page in pages {
        if let MultipartReply::Ports(ports) = page {
            count += ports
                .iter()
                .filter(|port| port.number.is_physical())
                .count();
        }
    }
    count == wanted
}

/// Makes the bridge's management socket appear where the registry has a switch's socket, and under
/// the switch's name if the bridge has another.
fn link_socket(tools: &Tools, lab: &RealLab, folder: &LabFolder, switch: SwitchId) -> Result<()> {
    let socket = tools.management_socket(&bridge_name(lab, switch));
    symlink(&socket, folder.switch_socket(switch))?;
    if let Some(name) = lab.switches.get(switch.0) {
        let by_name = tools.management_socket(name);
        if by_name != socket {
            symlink(&socket, by_name)?;
        }
    }
    Ok(())
}

/// The userspace datapath passes frames on as it read them, so hosts must finish their checksums.
/// And it sends through one socket, whose usual buffer would be all the room that the lab's queues
/// have together.
fn prepare_userspace(
    plan: &Plan,
    sites: &Sites,
    daemon: Pid,
    folder: &LabFolder,
) -> Result<PacketSockets> {
    for &interface in plan.interfaces.iter().flatten() {
        let device = plan.device(interface);
        let namespace = &sites.of(device).namespace;
        namespace.visit(|| offload::finish_checksums(&device.name))?;
    }
    // The daemon opens that socket for its first frame, so it gets one that nobody reads.
    if let Some((.., hop)) = plan.cables.iter().flat_map(Cable::ports).next() {
        let mut frame = vec![0; SHORTEST_FRAME];
        frame[12..14].copy_from_slice(&ETHERTYPE_LOOPBACK.to_be_bytes());
        let packet_out = Message::PacketOut(PacketOut::through(hop.port, frame));
        converse(&folder.switch_socket(hop.switch), [packet_out])?;
    }
    PacketSockets::widen(daemon).context("enlarge Open vSwitch's sockets")
}
