//! Commands and flags. The comments here are the text of `--help`.

pub mod experiments;
pub mod live;
pub mod tools;

use std::ffi::OsString;
use std::net::{SocketAddr, ToSocketAddrs};
use std::path::PathBuf;

use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use clap::{Args, Parser, Subcommand};
use testbed_labfile::mechanisms::DatapathKind;
use testbed_labfile::{SwitchKind, values};

use experiments::{Compare, Model, Reporting, Rerun, Run};
use live::{Capture, DiskCommand, Graph, Iperf, LinkCommand, SwitchVerb, Trace};

const MININET: &str = "As in Mininet";

/// Emulated networks, disks and MapReduce experiments from one YAML file
#[derive(Parser)]
#[command(
    name = "testbed",
    version,
    after_help = "Try: testbed up fig2, then testbed pingall, then testbed down"
)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    /// Print one JSON document on stdout
    #[arg(long, global = true)]
    pub json: bool,
}

#[derive(Subcommand)]
pub enum Command {
    /// Check a lab without building it
    #[command(after_help = "Example: testbed check topologies/fig2.yaml")]
    Check(Source),
    /// Build a lab, and leave it running
    #[command(
        after_help = "Examples:\n  testbed up fig2 --routing ecmp\n  testbed up fattree,4 --set defaults.link.rate=10Mbit"
    )]
    Up(Up),
    /// Take a lab down
    #[command(after_help = "Example: testbed down fig2")]
    Down {
        /// The lab; may be left out while only one is up
        #[arg(conflicts_with = "lab")]
        name: Option<String>,
        /// Take all of your labs down
        #[arg(long, conflicts_with_all = ["name", "lab"])]
        all: bool,
        #[command(flatten)]
        target: Target,
    },
    /// List the labs that are up
    #[command(after_help = "Example: testbed ls")]
    Ls,
    /// Show a lab's links, queues, drops and disks
    #[command(after_help = "Example: testbed status --lab fig2")]
    Status(Target),
    /// Run a program on a host
    #[command(
        after_help = "Examples:\n  testbed exec h1 -- ping -c 3 h9\n  testbed exec h1 -- bash"
    )]
    Exec {
        #[command(flatten)]
        target: Target,
        /// A switch's name leads to the namespace that has all switch ports
        host: String,
        /// The program and its arguments
        #[arg(required = true, trailing_var_arg = true)]
        command: Vec<OsString>,
    },
    /// Open a Mininet-style prompt on a lab that is up
    #[command(after_help = "Examples:\n  testbed shell\n  echo pingall | testbed shell")]
    Shell(Target),
    /// Ping every host from every other
    #[command(after_help = "Example: testbed pingall")]
    Pingall(Target),
    /// Measure throughput between two hosts
    #[command(
        after_help = "Examples:\n  testbed iperf h1 h9\n  testbed iperf h1 h9 --udp 10Mbit --time 2s"
    )]
    Iperf(Iperf),
    /// Fail, repair or change a live link
    #[command(
        after_help = "Examples:\n  testbed link ovs1 of1 down\n  testbed link h1 ovs1 set --rate 10Mbit --delay 5ms\n  testbed link h1 ovs1 set --rate 20Mbit,5Mbit    # from h1, and back"
    )]
    Link(LinkCommand),
    /// Take all of a switch's links down, or bring them back
    #[command(after_help = "Example: testbed switch of1 stop")]
    Switch {
        #[command(flatten)]
        target: Target,
        switch: String,
        #[arg(ignore_case = true)]
        verb: SwitchVerb,
    },
    /// Change a live disk's limits
    #[command(after_help = "Example: testbed disk h1 set --write 10MB/s")]
    Disk(DiskCommand),
    /// Show switches' rules and their counters
    #[command(after_help = "Example: testbed flows ovs1")]
    Flows {
        #[command(flatten)]
        target: Target,
        /// All of them, if none is named
        switches: Vec<String>,
    },
    /// Show the path that a packet would take, and the rule that decides each hop
    #[command(
        after_help = "Examples:\n  testbed trace h1 h9\n  testbed trace h1 h9 --tcp 50060 --source-port 40001"
    )]
    Trace(Trace),
    /// Record a link or the OpenFlow channel as pcapng
    #[command(
        after_help = "Examples:\n  testbed capture h1 ovs1 -w h1.pcapng --time 5s\n  testbed capture --openflow | tshark -r -"
    )]
    Capture(Capture),
    /// Draw a lab as SVG, DOT or Mermaid
    #[command(
        after_help = "Examples:\n  testbed graph fig2 -o fig2.svg\n  testbed graph --format mermaid"
    )]
    Graph(Graph),
    /// Build a lab, run its workload, and take it down
    #[command(after_help = "Example: testbed run fig2 --routing predictive --seed 7")]
    Run(Run),
    /// Run a lab's workload under several routings and over its sweep, and compare the times
    #[command(
        after_help = "Examples:\n  testbed compare fig2 --routing default,ecmp --repeat 5\n  testbed compare raid-streams --out results"
    )]
    Compare(Compare),
    /// Make saved runs again, from their folder alone
    #[command(
        after_help = "Examples:\n  testbed rerun results --out again\n  testbed rerun results/runs/point1-ecmp-seed2"
    )]
    Rerun(Rerun),
    /// Draw saved results as a page, plots and summaries
    #[command(
        after_help = "Examples:\n  testbed report results\n  testbed report shard-1 shard-2 --out merged"
    )]
    Report(Reporting),
    /// Predict a lab's MapReduce jobs without running them
    #[command(after_help = "Example: testbed model fig2 --set workload.sort.replication=3")]
    Model(Model),
    #[command(flatten)]
    Tool(tools::Tool),
    #[command(hide = true, subcommand)]
    Internal(Role),
}

#[derive(Args, Clone)]
pub struct Target {
    /// The lab; may be left out while only one is up
    #[arg(long, value_name = "NAME")]
    pub lab: Option<String>,
}

#[derive(Args)]
pub struct Source {
    /// A file, a bundled lab (fig2) or a generator (fattree,4)
    pub lab: String,
    #[command(flatten)]
    pub settings: Settings,
}

#[derive(Args)]
pub struct Settings {
    /// Override a value of the lab, as in defaults.link.rate=10Mbit
    #[arg(long, value_name = "KEY=VALUE")]
    pub set: Vec<String>,
}

#[derive(Args, Default)]
pub struct Machinery {
    /// Fixes the data, the ECMP hash and every other random choice [default: 1]
    #[arg(long, value_name = "N")]
    pub seed: Option<u64>,
    /// The kind of switch [default: the lab's own, or builtin]
    #[arg(long, value_parser = SwitchKind::NAMES, ignore_case = true)]
    pub switch: Option<String>,
    /// Insist on one way of forwarding [default: the quickest that works]
    #[arg(long, value_parser = datapath_kind(), ignore_case = true)]
    pub datapath: Option<DatapathKind>,
    /// Keep the output of hosts' commands in this folder
    #[arg(long, value_name = "DIR")]
    pub logs: Option<PathBuf>,
}

#[derive(Args)]
pub struct Up {
    /// A file, a bundled lab (fig2) or a generator (fattree,4)
    #[arg(required_unless_present_any = ["topo", "shell", "test", "link", "controller"])]
    pub lab: Option<String>,
    #[command(flatten)]
    pub settings: Settings,
    /// Open the prompt, and take the lab down on leaving it
    #[arg(long, conflicts_with = "test")]
    pub shell: bool,
    /// [default: the lab's own]
    #[arg(long, value_parser = values::name)]
    pub name: Option<String>,
    /// As in default, ecmp or predictive [default: the lab's own]
    #[arg(long)]
    pub routing: Option<String>,
    /// Use an OpenFlow 1.3 controller of your own
    #[arg(long, value_name = "tcp:HOST:PORT", value_parser = controller, conflicts_with = "routing")]
    pub controller: Option<SocketAddr>,
    #[command(flatten)]
    pub machinery: Machinery,
    /// A generator, in place of LAB [default: minimal]
    #[arg(long, conflicts_with = "lab", help_heading = MININET)]
    pub topo: Option<String>,
    /// Settings for all links, as in tc,bw=10,delay=10ms,loss=1
    #[arg(long, help_heading = MININET)]
    pub link: Option<String>,
    /// Run a test, then take the lab down
    #[arg(long, value_parser = ["pingall", "pingpair", "iperf", "all", "none"], help_heading = MININET)]
    pub test: Option<String>,
    /// Accepted; MAC addresses always follow hosts' numbers
    #[arg(long, help_heading = MININET)]
    pub mac: bool,
}

/// The processes that `testbed` starts of itself.
#[derive(Subcommand)]
pub enum Role {
    Supervisor,
    Worker {
        tracker: PathBuf,
        host: usize,
    },
    Agent {
        /// As JSON
        setup: String,
    },
}

/// `tcp:HOST:PORT`, or Mininet's `remote,ip=HOST,port=PORT`.
fn controller(text: &str) -> Result<SocketAddr, String> {
    let usage = || "write tcp:127.0.0.1:6653, or remote,ip=127.0.0.1,port=6653".to_owned();
    let place = match (text.strip_prefix("tcp:"), text.split(',').next()) {
        (Some(place), _) => place.into(),
        (_, Some("remote")) => {
            let (mut host, mut port) = ("127.0.0.1", "6653");
            for parameter in text.split(',').skip(1) {
                match parameter.split_once('=') {
                    Some(("ip", value)) => {
                        (host, port) = value.split_once(':').unwrap_or((value, port))
                    }
                    Some(("port", value)) => port = value,
                    _ => return Err(usage()),
                }
            }
            format!("{host}:{port}")
        }
        _ => return Err(usage()),
    };
    // `localhost` has both kinds of address, and controllers tend to listen on IPv4 only.
    let found = place
        .to_socket_addrs()
        .map_err(|error| format!("{error}; {}", usage()))?;
    found.min_by_key(SocketAddr::is_ipv6).ok_or_else(usage)
}

fn datapath_kind() -> impl TypedValueParser<Value = DatapathKind> {
    let choices = [
        PossibleValue::new("ebpf").help("The built-in switch's flow cache"),
        PossibleValue::new("kernel").help("Open vSwitch's module"),
        PossibleValue::new("userspace"),
    ];
    PossibleValuesParser::new(choices)
        .try_map(|name| serde_json::from_value(name.to_lowercase().into()))
}
