//! Commands and flags. The comments here are the text of `--help`.

pub mod common;
pub mod experiments;
pub mod lifecycle;
pub mod live;
pub mod tools;

use std::ffi::OsString;
use std::path::PathBuf;

use clap::{ArgAction, Parser, Subcommand};

use common::{Source, Target};
use experiments::{Compare, Model, ReportCommand, Rerun, Run};
use lifecycle::{Down, Python, Up};
use live::{
    Add, Capture, DiskCommand, Exec, Flows, Graph, HostCommand, Iperf, LinkCommand, Partition,
    Remove, ServiceCommand, SwitchCommand, Trace,
};

/// Emulated networks, disks and MapReduce experiments from one YAML file
#[derive(Parser)]
#[command(
    name = "testbed",
    version,
    after_help = "\
A lab is an emulated network of hosts, switches and links. A routing chooses the paths in it.

Try a lab by hand:    testbed up single,3 --shell
Compare routings:     testbed compare lab3-shuffle --out results
Learn more:           testbed COMMAND --help"
)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    /// Print one JSON document on stdout
    #[arg(long, global = true)]
    pub json: bool,
    /// Log what testbed does to stderr; -vv and -vvv say more
    #[arg(short, long, global = true, action = ArgAction::Count)]
    pub verbose: u8,
}

#[derive(Subcommand)]
pub enum Command {
    /// Find the mistakes in a lab file, without building the lab
    #[command(after_help = "Example: testbed check topologies/fig2.yaml")]
    Check(Source),
    /// Build a lab, and leave it running
    #[command(after_help = "Examples:
  testbed up fig2 --routing ecmp
  testbed up fattree,4 --set defaults.link.rate=10Mbit")]
    Up(Up),
    /// Take a lab down
    #[command(after_help = "Example: testbed down fig2")]
    Down(Down),
    /// List the labs that are up
    #[command(after_help = "Example: testbed ls")]
    Ls,
    /// Show a lab's links, queues, drops and disks
    #[command(after_help = "Example: testbed status --lab fig2")]
    Status(Target),
    /// Run a program on a host
    #[command(after_help = "Examples:
  testbed exec h1 -- ping -c 3 h9
  testbed exec h1 -- bash")]
    Exec(Exec),
    /// Open a Mininet-style prompt on a lab that is up
    #[command(after_help = "Examples:
  testbed shell
  echo pingall | testbed shell")]
    Shell(Target),
    /// Ping every host from every other
    #[command(after_help = "Example: testbed pingall")]
    Pingall(Target),
    /// Measure throughput between two hosts
    #[command(after_help = "Examples:
  testbed iperf h1 h9
  testbed iperf h1 h9 --udp 10Mbit --time 2s")]
    Iperf(Iperf),
    /// Fail, repair or change a link of a lab that is up
    #[command(after_help = "Examples:
  testbed link ovs1 of1 down
  testbed link h1 ovs1 set --rate 10Mbit --delay 5ms
  testbed link h1 ovs1 set --rate 20Mbit,5Mbit    # from h1, and back")]
    Link(LinkCommand),
    /// Take all of a switch's links down, or bring them back
    #[command(after_help = "Example: testbed switch of1 stop")]
    Switch(SwitchCommand),
    /// Crash a host, or boot it again
    #[command(after_help = "Examples:
  testbed host h4 down
  testbed host h4 up")]
    Host(HostCommand),
    /// Kill a service, pause it, or have it run again
    #[command(after_help = "Examples:
  testbed service db kill h2
  testbed service db run")]
    Service(ServiceCommand),
    /// Keep groups of hosts from reaching each other
    #[command(after_help = "Examples:
  testbed partition h1,h2 h3,h4
  testbed partition none")]
    Partition(Partition),
    /// Change the rates of a disk of a lab that is up
    #[command(after_help = "Example: testbed disk h1 set --write 10MB/s")]
    Disk(DiskCommand),
    /// Add a host, a switch or a link to a lab that is up
    #[command(after_help = "Examples:
  testbed add host h3 s1 --rate 10Mbit    # with a link to s1
  testbed add switch s2
  testbed add link s1 s2 --delay 5ms")]
    Add(Add),
    /// Remove a host or a switch, or the links between two nodes, from a lab that is up
    #[command(after_help = "Examples:
  testbed remove h3
  testbed remove s1 s2")]
    Remove(Remove),
    /// Show switches' rules and their counters
    #[command(after_help = "Example: testbed flows ovs1")]
    Flows(Flows),
    /// Show the path that a packet would take, and the rule that decides each hop
    #[command(after_help = "Examples:
  testbed trace h1 h9
  testbed trace h1 h9 --tcp 50060 --source-port 40001")]
    Trace(Trace),
    /// Record the packets on a link, or the OpenFlow messages, for Wireshark
    #[command(after_help = "Examples:
  testbed capture h1 ovs1 -w h1.pcapng --time 5s
  testbed capture --openflow | tshark -r -")]
    Capture(Capture),
    /// Draw a lab as SVG, DOT or Mermaid
    #[command(after_help = "Examples:
  testbed graph fig2 -o fig2.svg
  testbed graph --format mermaid")]
    Graph(Graph),
    /// Run a Mininet script, unchanged, on a lab of its own
    #[command(after_help = "Examples:
  testbed python simpleperf.py
  testbed python --switch ovs bufferbloat.py --bw-net 1.5")]
    Python(Python),
    /// Mininet's mn, with its flags and its prompt
    #[command(after_help = "Example: testbed mn --topo single,3 --mac --test pingall")]
    Mn {
        /// The flags of mn; `testbed mn -h` lists them
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        flags: Vec<OsString>,
    },
    /// Build a lab, run its workload, and take it down
    #[command(after_help = "Example: testbed run fig2 --routing predictive --seed 7")]
    Run(Run),
    /// Run a lab's workload under several routings, and compare the times
    #[command(after_help = "Examples:
  testbed compare fig2 --routing default,ecmp --repeat 5
  testbed compare raid-streams --out results")]
    Compare(Compare),
    /// Make saved runs again, from their folder alone
    #[command(after_help = "Examples:
  testbed rerun results --out again
  testbed rerun results/runs/point1-ecmp-seed2")]
    Rerun(Rerun),
    /// Draw saved results as a page, plots and summaries
    #[command(after_help = "Examples:
  testbed report results
  testbed report shard-1 shard-2 --out merged")]
    Report(ReportCommand),
    /// Predict a lab's MapReduce jobs without running them
    #[command(after_help = "Example: testbed model fig2 --set workload.sort.replication=3")]
    Model(Model),
    #[command(flatten)]
    Tool(tools::Tool),
    #[command(hide = true, subcommand)]
    Internal(Role),
}

/// The processes that `testbed` starts of itself.
#[derive(Subcommand)]
pub enum Role {
    Supervisor,
    Worker {
        tracker: PathBuf,
        host: usize,
    },
    Enter {
        #[arg(long)]
        mounts_of: Option<u32>,
        #[command(flatten)]
        exec: Exec,
    },
    On {
        /// The lab's folder, as JSON
        lab: String,
        words: Vec<OsString>,
    },
    Agent {
        /// As JSON
        setup: String,
    },
}
