//! Flags of the commands that look into a running lab, or change it.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, ValueEnum};
use testbed_labfile::values;
use testbed_units::Rate;

use super::common::{Settings, Target};

#[derive(Args)]
pub struct Exec {
    #[command(flatten)]
    pub target: Target,
    /// The host to run it on; name a switch to see the ports of all switches
    pub host: String,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true)]
    pub command: Vec<OsString>,
}

#[derive(Args)]
pub struct Iperf {
    #[command(flatten)]
    pub target: Target,
    /// The sender
    pub from: String,
    /// The receiver
    pub to: String,
    /// Send UDP at this rate instead of TCP
    #[arg(long, value_name = "RATE", value_parser = values::link_rate)]
    pub udp: Option<Rate>,
    /// How long to send
    #[arg(long, default_value = "5s", value_parser = test_time)]
    pub time: Duration,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum LinkVerb {
    Up,
    Down,
    Set,
}

#[derive(Args)]
pub struct LinkCommand {
    #[command(flatten)]
    pub target: Target,
    /// The node at one end of the link
    pub a: String,
    /// The node at the other end
    pub b: String,
    /// Repair the link, fail it, or change its settings
    #[arg(ignore_case = true)]
    pub verb: LinkVerb,
    #[command(flatten)]
    pub shape: ShapeFlags,
}

#[derive(Args)]
pub struct ShapeFlags {
    /// The rate, such as 10Mbit, or none for no limit
    #[arg(long)]
    pub rate: Option<String>,
    /// The delay in one direction, such as 5ms
    #[arg(long)]
    pub delay: Option<String>,
    /// The most that the delay varies either way
    #[arg(long)]
    pub jitter: Option<String>,
    /// The share of packets to lose, such as 1%
    #[arg(long)]
    pub loss: Option<String>,
    /// The length of the queue, such as 400kB or 100packets
    #[arg(long)]
    pub queue: Option<String>,
    /// How to drop packets before the queue is full: red, codel, fq_codel or none
    #[arg(long)]
    pub aqm: Option<String>,
    /// Mark packets in a long queue: true, false, or a length such as 20packets
    #[arg(long)]
    pub ecn: Option<String>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Part {
    Host,
    Switch,
    Link,
}

#[derive(Args)]
pub struct Add {
    #[command(flatten)]
    pub target: Target,
    /// What to add
    #[arg(ignore_case = true)]
    pub part: Part,
    /// The new host or switch, or one end of the new link
    pub name: String,
    /// The node to link it to
    pub other: Option<String>,
    /// A new host's address [default: the next that is free]
    #[arg(long)]
    pub ip: Option<String>,
    /// A new host's MAC address
    #[arg(long)]
    pub mac: Option<String>,
    /// A new switch's datapath id
    #[arg(long, value_parser = values::dpid)]
    pub dpid: Option<u64>,
    #[command(flatten)]
    pub shape: ShapeFlags,
}

#[derive(Args)]
pub struct Remove {
    #[command(flatten)]
    pub target: Target,
    /// The host or switch to remove, or one end of the links
    pub name: String,
    /// The other end
    pub other: Option<String>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum SwitchVerb {
    #[value(alias = "down")]
    Stop,
    #[value(alias = "up")]
    Start,
}

#[derive(Args)]
pub struct SwitchCommand {
    #[command(flatten)]
    pub target: Target,
    /// The name of the switch
    pub switch: String,
    /// Take its links down, or bring them back
    #[arg(ignore_case = true)]
    pub verb: SwitchVerb,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum HostVerb {
    #[value(alias = "crash")]
    Down,
    #[value(alias = "boot")]
    Up,
}

#[derive(Args)]
pub struct HostCommand {
    #[command(flatten)]
    pub target: Target,
    /// A host, or several, as in h1,h3 or h1..h4
    pub hosts: String,
    /// Crash it, or boot it again
    #[arg(ignore_case = true)]
    pub verb: HostVerb,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum ServiceVerb {
    #[value(alias = "killed")]
    Kill,
    #[value(alias = "paused")]
    Pause,
    #[value(aliases = ["running", "start", "resume"])]
    Run,
}

#[derive(Args)]
pub struct ServiceCommand {
    #[command(flatten)]
    pub target: Target,
    /// The name of the service
    pub service: String,
    /// Kill it, pause it, or have it run again
    #[arg(ignore_case = true)]
    pub verb: ServiceVerb,
    /// On which hosts, as in h2, h1,h3 or h1..h4 [default: all that have it]
    pub hosts: Option<String>,
}

#[derive(Args)]
pub struct Partition {
    #[command(flatten)]
    pub target: Target,
    /// Two groups of hosts or more, as in h1,h2 h3..h5, or none to heal the partition
    #[arg(required = true)]
    pub groups: Vec<String>,
}

#[derive(Args)]
pub struct Flows {
    #[command(flatten)]
    pub target: Target,
    /// The switches whose rules to show [default: all]
    pub switches: Vec<String>,
}

#[derive(Args)]
pub struct Trace {
    #[command(flatten)]
    pub target: Target,
    /// The host that would send the packet
    pub from: String,
    /// The host that it is for
    pub to: String,
    /// A TCP packet to this port, instead of a ping
    #[arg(long, value_name = "PORT", group = "transport")]
    pub tcp: Option<u16>,
    /// A UDP packet to this port, instead of a ping
    #[arg(long, value_name = "PORT", group = "transport")]
    pub udp: Option<u16>,
    /// The packet's source port, on which the path depends under ECMP
    #[arg(
        long,
        value_name = "PORT",
        default_value_t = 40000,
        requires = "transport"
    )]
    pub source_port: u16,
}

#[derive(Args)]
pub struct Capture {
    #[command(flatten)]
    pub target: Target,
    /// The end of the link at which to listen; with --openflow, one switch instead of all
    #[arg(required_unless_present = "openflow")]
    pub a: Option<String>,
    /// The other end; may be left out if A has one link
    #[arg(conflicts_with = "openflow")]
    pub b: Option<String>,
    /// Record what switches and controllers say to each other
    #[arg(long)]
    pub openflow: bool,
    /// The file to write [default: stdout]
    #[arg(short = 'w', long, short_alias = 'o', value_name = "FILE")]
    pub out: Option<PathBuf>,
    /// Stop after this many packets
    #[arg(short, long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    pub count: Option<u64>,
    /// Stop after this long [default: at Ctrl-C]
    #[arg(long, value_parser = test_time)]
    pub time: Option<Duration>,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum GraphFormat {
    Svg,
    #[value(alias = "gv")]
    Dot,
    #[value(alias = "mmd")]
    Mermaid,
}

#[derive(Args)]
pub struct Graph {
    /// A file, a bundled lab or a generator [default: the lab that is up, as it is now]
    #[arg(value_name = "LAB", conflicts_with = "lab")]
    pub source: Option<String>,
    #[command(flatten)]
    pub settings: Settings,
    #[command(flatten)]
    pub target: Target,
    /// The kind of drawing [default: by the ending of --out, or else svg]
    #[arg(long, ignore_case = true)]
    pub format: Option<GraphFormat>,
    /// The file to write [default: stdout]
    #[arg(short, long, value_name = "FILE")]
    pub out: Option<PathBuf>,
}

#[derive(Args)]
pub struct DiskCommand {
    #[command(flatten)]
    pub target: Target,
    /// A disk, or a host that uses it
    pub disk: String,
    #[arg(value_parser = ["set"])]
    pub verb: String,
    /// The rate of reads, such as 100MB/s
    #[arg(long, value_parser = values::disk_rate, required_unless_present = "write")]
    pub read: Option<Rate>,
    /// The rate of writes, such as 50MB/s
    #[arg(long, value_parser = values::disk_rate)]
    pub write: Option<Rate>,
}

fn test_time(text: &str) -> Result<Duration, String> {
    let span = values::time(text, "a test's time", Duration::from_secs(3600))?;
    if span < Duration::from_millis(100) {
        Err("a test takes at least 100ms".into())
    } else {
        Ok(span)
    }
}
