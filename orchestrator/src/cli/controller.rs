//! `controller`: the built-in controller without a lab.

use std::net::{SocketAddr, TcpListener};

use anyhow::{Context, Result};
use testbed_controller::policy::{ROUTINGS, Routing, Setting};
use testbed_controller::{Explorer, standalone};
use testbed_labfile::{BadInput, names};
use testbed_units::{Seed, Speed};

use super::Exit;
use super::output::{log, note};

pub(super) fn run(address: SocketAddr, routing: &str) -> Result<Exit> {
    let unknown = || {
        BadInput(names::unknown(
            "routing",
            routing,
            ROUTINGS.iter().map(|routing| routing.name),
        ))
    };
    let routing = Routing::named(routing).ok_or_else(unknown)?;
    let listener = TcpListener::bind(address).with_context(|| format!("listen on {address}"))?;
    if routing.agents.is_some() {
        note("no agents run on a network that testbed did not build, so nothing is predicted");
    }
    log(&format!(
        "{} routing; waiting for OpenFlow 1.3 switches at {}",
        routing.name,
        listener.local_addr()?
    ));
    let explorer = Explorer::new(
        routing,
        Setting {
            seed: Seed(1),
            speed: Speed::REAL,
        },
    )?;
    standalone::serve(listener, explorer, log).map(|()| Exit::DONE)
}
