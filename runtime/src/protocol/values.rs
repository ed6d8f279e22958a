//! What a caller says of the lab or the test that it wants.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use testbed_labfile::LinkId;
use testbed_labfile::mechanisms::DatapathKind;
use testbed_units::{HostId, Rate, Seed, SwitchId};

/// How to start a lab, beyond what its file says.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Options {
    pub seed: Seed,
    /// An outside controller, which replaces the built-in one.
    pub controller: Option<SocketAddr>,
    /// `None` takes the best that works.
    pub datapath: Option<DatapathKind>,
    /// Whether to measure what the machine's disks can deliver. A run has its verdict for that.
    pub probes_disks: bool,
    /// Where the lab's programs log, if not in the lab's own folder.
    pub logs: Option<PathBuf>,
    /// Where the lab's programs start.
    pub working_folder: PathBuf,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            seed: Seed(1),
            controller: None,
            datapath: None,
            probes_disks: true,
            logs: None,
            working_folder: std::env::current_dir().unwrap_or("/".into()),
        }
    }
}

/// Where a capture listens.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Tap {
    /// A link, as seen from one end.
    Link(LinkId, usize),
    /// The OpenFlow sessions of one switch, or of all.
    OpenFlow(Option<SwitchId>),
}

/// Test traffic: UDP at `rate`, or else one TCP connection.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Stream {
    pub from: HostId,
    pub to: HostId,
    pub rate: Option<Rate>,
    pub lasting: Duration,
}
