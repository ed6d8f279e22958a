//! Which application an agent watches, and where it finds it.

use std::net::Ipv4Addr;
use std::path::PathBuf;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use testbed_units::{AnnounceMode, Speed};

use crate::agent;
use crate::hadoop::Hadoop;

/// An application that has an agent, with the places where it shows what it is doing.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Watched {
    /// The built-in MapReduce engine, which logs and answers as Hadoop 1 does.
    BuiltInEngine { log: PathBuf, job_tracker: PathBuf },
}

/// All that the agent of one host is told when it starts.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Setup {
    pub watched: Watched,
    /// The host's own address.
    pub address: Ipv4Addr,
    pub speed: Speed,
    pub announcing: AnnounceMode,
    /// The socket on which the controller hears announcements.
    pub controller: PathBuf,
}

/// Runs the agent until something fails. The caller is in the host's network namespace.
pub fn run(setup: Setup) -> Result<()> {
    match setup.watched {
        Watched::BuiltInEngine { log, job_tracker } => {
            let application = Hadoop::new(
                setup.address,
                setup.speed,
                setup.announcing,
                &log,
                job_tracker,
            )?;
            agent::run(
                application,
                setup.announcing,
                setup.speed,
                &setup.controller,
            )
        }
    }
}
