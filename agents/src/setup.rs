//! Which application an agent watches, and where it finds it.

use std::net::Ipv4Addr;
use std::path::PathBuf;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use testbed_units::{AnnounceMode, Speed};

use crate::agent;
use crate::announcer::Announcer;
use crate::frameworks::{Hadoop3, Places, Spark, Watcher};
use crate::hadoop1::Hadoop;

/// An application that has an agent, with the places where it shows what it is doing.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Watched {
    /// The built-in MapReduce engine, which logs and answers as Hadoop 1 does.
    BuiltInEngine {
        log: PathBuf,
        job_tracker: PathBuf,
        /// It decides which of the engine's servers and requests are worth watching.
        announcing: AnnounceMode,
    },
    Spark(Places),
    Hadoop3 {
        places: Places,
        shuffle_port: u16,
    },
}

/// All that the agent of one of a lab's hosts is told when it starts.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Setup {
    pub watched: Watched,
    /// The host's own address.
    pub address: Ipv4Addr,
    pub speed: Speed,
    /// `None` if the routing hears no announcements. The agent then only records transfers.
    pub announcing: Option<AnnounceMode>,
    /// The socket of the built-in controller, if the lab has that.
    pub controller: Option<PathBuf>,
}

/// Runs the agent of a lab's host until something fails. The caller is in the host's network
/// namespace.
pub fn run_in_lab(setup: Setup) -> Result<()> {
    let connect = || match &setup.controller {
        Some(socket) => Announcer::connect_in_lab(socket, setup.announcing),
        None => Ok(Announcer::without_controller()),
    };
    run(setup.watched, setup.address, setup.speed, connect)
}

/// Runs an agent until something fails. It calls `connect` once it is watching, so a controller
/// that has seen it connect knows that nothing is missed.
pub fn run(
    watched: Watched,
    address: Ipv4Addr,
    speed: Speed,
    connect: impl FnOnce() -> Result<Announcer>,
) -> Result<()> {
    match watched {
        Watched::BuiltInEngine {
            log,
            job_tracker,
            announcing,
        } => {
            let engine = Hadoop::new(address, speed, announcing, &log, job_tracker)?;
            agent::run(engine, connect()?, speed)
        }
        Watched::Spark(places) => {
            let watcher = Watcher::new(Spark::new(address), places, address, speed)?;
            agent::run(watcher, connect()?, speed)
        }
        Watched::Hadoop3 {
            places,
            shuffle_port,
        } => {
            let watcher = Watcher::new(Hadoop3::new(shuffle_port), places, address, speed)?;
            agent::run(watcher, connect()?, speed)
        }
    }
}
