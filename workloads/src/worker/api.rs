//! The HTTP requests that workers make of each other. A client builds a [`Target`], and the server
//! reads its query as [`Parameters`].

use serde::Deserialize;
use testbed_units::{Bytes, HostId};

use super::attempt::attempt_name;
use crate::block_list::WrittenBlock;
use crate::job::Attempt;
use crate::work_log::Purpose;

/// Hadoop's port for map outputs.
pub const SHUFFLE_PORT: u16 = 50060;
/// Hadoop's port for blocks, of the input and of the output.
pub const BLOCK_PORT: u16 = 50010;
/// iperf's port, for plain traffic.
pub(super) const TRAFFIC_PORT: u16 = 5001;

/// Hadoop's name for the header with the length of what a GET would bring.
pub(super) const LENGTH_HEADER: &str = "Map-Output-Length";

/// Where a request goes, and what it is for.
pub(super) struct Target {
    pub purpose: Purpose,
    pub host: HostId,
    pub port: u16,
    /// The path always has a query. It also seeds the choice of the source port, so a change to its
    /// spelling changes the routes that ECMP picks.
    pub path: String,
    /// Whether the answers may lie in a queue that is hardly served. A new connection would fare no
    /// better, so a silent one is kept for as long as the peer may be out of reach.
    pub can_starve: bool,
}

impl Target {
    /// A GET of a map's input.
    pub fn split(host: HostId, map: Attempt) -> Self {
        Self {
            purpose: Purpose::Split,
            host,
            port: BLOCK_PORT,
            path: format!("/split?map={}", attempt_name(map)),
            can_starve: false,
        }
    }

    /// A GET of one reducer's partition of a map's output.
    pub fn map_output(host: HostId, map: Attempt, reducer: usize) -> Self {
        let map = attempt_name(map);
        Self {
            purpose: Purpose::Shuffle,
            host,
            port: SHUFFLE_PORT,
            path: format!("/mapOutput?map={map}&reduce={reducer}"),
            can_starve: false,
        }
    }

    /// A GET of plain traffic.
    pub fn traffic(host: HostId, Bytes(size): Bytes) -> Self {
        Self {
            purpose: Purpose::Traffic,
            host,
            port: TRAFFIC_PORT,
            path: format!("/traffic?size={size}"),
            can_starve: false,
        }
    }

    /// A PUT of a block of output. Its chain starts at the host `writer`, and goes round the hosts
    /// that are to be `avoided`.
    pub fn block(
        host: HostId,
        block: WrittenBlock,
        HostId(writer): HostId,
        avoided: &[HostId],
        Bytes(size): Bytes,
    ) -> Self {
        let task = attempt_name(block.attempt);
        let index = block.index;
        let mut path = format!("/block?task={task}&index={index}&writer={writer}&size={size}");
        if !avoided.is_empty() {
            let numbers = Vec::from_iter(avoided.iter().map(|host| host.0.to_string()));
            path += &format!("&avoided={}", numbers.join(","));
        }
        Self {
            purpose: Purpose::Replica,
            host,
            port: BLOCK_PORT,
            path,
            can_starve: false,
        }
    }
}

/// The query parameters of all requests. Each request uses a few of them.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Parameters {
    /// The task, by its attempt's name.
    #[serde(alias = "map")]
    pub task: String,
    /// The index of a block, or of the reducer whose partition is wanted.
    #[serde(alias = "reduce")]
    pub index: usize,
    pub writer: usize,
    /// The numbers of hosts, with commas between them.
    pub avoided: String,
    pub size: u64,
    /// How many bytes to skip, because an earlier try has brought them.
    pub from: u64,
}
