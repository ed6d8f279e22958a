//! The flags of `up` and `down`.

use std::ffi::OsString;
use std::net::{SocketAddr, ToSocketAddrs};
use std::path::PathBuf;

use clap::{Args, ValueEnum};
use testbed_labfile::values;

use super::common::{BuildFlags, Settings, Target};

const MININET: &str = "As in Mininet";
/// With one of these and no lab, `up` builds the smallest network, as `mn` does.
const FLAGS_THAT_IMPLY_A_LAB: [&str; 7] = [
    "topo",
    "shell",
    "test",
    "link",
    "controller",
    "custom",
    "mac",
];
const CONTROLLER_USAGE: &str = "write tcp:127.0.0.1:6653, or remote,ip=127.0.0.1,port=6653";

#[derive(Args)]
pub struct Up {
    /// A lab file, a bundled lab such as fig2, or a generator such as fattree,4
    #[arg(required_unless_present_any = FLAGS_THAT_IMPLY_A_LAB)]
    pub lab: Option<String>,
    #[command(flatten)]
    pub settings: Settings,
    /// Open the prompt, and take the lab down on leaving it
    #[arg(long, conflicts_with = "test")]
    pub shell: bool,
    /// A name for the lab, so that one file can be up twice [default: the lab's own]
    #[arg(long, value_parser = values::name)]
    pub name: Option<String>,
    /// How paths are chosen, such as default, ecmp or predictive [default: the lab's own]
    #[arg(long)]
    pub routing: Option<String>,
    /// Use an OpenFlow controller of your own; Mininet's remote, default and none work too
    #[arg(long, value_name = "tcp:HOST:PORT", value_parser = controller)]
    #[arg(conflicts_with = "routing")]
    pub controller: Option<ControllerChoice>,
    #[command(flatten)]
    pub build: BuildFlags,
    /// A topology such as tree,depth=2, in place of LAB [default: minimal]
    #[arg(long, conflicts_with = "lab", help_heading = MININET)]
    pub topo: Option<String>,
    /// Run this script, so that --topo can name its topologies
    #[arg(long, value_name = "FILE", conflicts_with = "lab", help_heading = MININET)]
    pub custom: Option<PathBuf>,
    /// Settings for all links, as in tc,bw=10,delay=10ms,loss=1
    #[arg(long, help_heading = MININET)]
    pub link: Option<String>,
    /// Run a test, then take the lab down
    #[arg(long, help_heading = MININET)]
    pub test: Option<Test>,
    /// Give the n-th host the MAC address 00:00:00:00:00:n
    #[arg(long, help_heading = MININET)]
    pub mac: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Test {
    Pingall,
    Pingpair,
    Iperf,
    Iperfudp,
    All,
    None,
}

#[derive(Clone, Copy)]
pub enum ControllerChoice {
    Remote {
        address: SocketAddr,
        has_chosen_port: bool,
    },
    /// One of Mininet's own controllers, or none, which a built-in routing stands for.
    Routing(&'static str),
}

#[derive(Args)]
pub struct Python {
    /// The lab's name [default: the script's]
    #[arg(long, value_parser = values::name)]
    pub name: Option<String>,
    #[command(flatten)]
    pub build: BuildFlags,
    /// The script and its arguments
    #[arg(
        value_name = "SCRIPT",
        required = true,
        trailing_var_arg = true,
        allow_hyphen_values = true
    )]
    pub arguments: Vec<OsString>,
}

#[derive(Args)]
pub struct Down {
    /// The name of the lab; needed only if several are up
    #[arg(conflicts_with = "lab")]
    pub name: Option<String>,
    /// Take all of your labs down
    #[arg(long, conflicts_with_all = ["name", "lab"])]
    pub all: bool,
    #[command(flatten)]
    pub target: Target,
}

/// `tcp:HOST:PORT`, or Mininet's `remote,ip=HOST,port=PORT`.
fn controller(text: &str) -> Result<ControllerChoice, String> {
    match text {
        "none" => return Ok(ControllerChoice::Routing("none")),
        "default" | "ref" | "ovsc" => return Ok(ControllerChoice::Routing("learning")),
        _ => {}
    }
    let place = match text.strip_prefix("tcp:") {
        Some(place) => place.into(),
        None => mininets_remote(text).ok_or(CONTROLLER_USAGE)?,
    };
    let addresses = place
        .to_socket_addrs()
        .map_err(|error| format!("{error}; {CONTROLLER_USAGE}"))?;
    // `localhost` has both kinds of address, and controllers tend to listen on IPv4 only.
    let best = addresses.min_by_key(SocketAddr::is_ipv6);
    Ok(ControllerChoice::Remote {
        address: best.ok_or(CONTROLLER_USAGE)?,
        has_chosen_port: text.contains(':') || text.contains("port="),
    })
}

/// `remote,ip=HOST,port=PORT` as `HOST:PORT`.
fn mininets_remote(text: &str) -> Option<String> {
    let mut parts = text.split(',');
    if parts.next()? != "remote" {
        return None;
    }
    let mut host = "127.0.0.1";
    let mut port = "6653";
    for parameter in parts {
        match parameter.split_once('=')? {
            ("ip", value) => (host, port) = value.split_once(':').unwrap_or((value, port)),
            ("port", value) => port = value,
            _ => return None,
        }
    }
    Some(format!("{host}:{port}"))
}
