//! `controller`: the built-in controller without a lab.

use std::net::{SocketAddr, TcpListener};

use anyhow::{Context, Result, bail};
use testbed_controller::policy::{PolicySettings, ROUTINGS, Routing};
use testbed_controller::{Explorer, standalone};
use testbed_labfile::{BadInput, names};
use testbed_units::{Seed, Speed};

use super::exit::Exit;
use super::output::{inform, note};

pub(super) fn run(address: SocketAddr, name: &str) -> Result<Exit> {
    let Some(routing) = Routing::named(name) else {
        let known = ROUTINGS.iter().map(|routing| routing.name);
        bail!(BadInput(names::unknown("routing", name, known)));
    };
    let listener = TcpListener::bind(address).with_context(|| format!("listen on {address}"))?;
    if routing.agents.is_some() {
        note("no agents run on a network that testbed did not build, so nothing is predicted");
    }
    inform(&format!(
        "{} routing; waiting for OpenFlow 1.3 switches at {}",
        routing.name,
        listener.local_addr()?
    ));

    let settings = PolicySettings::new(Seed(1), Speed::REAL);
    let explorer = Explorer::new(routing, settings)?;
    standalone::serve(listener, explorer, inform)?;
    Ok(Exit::DONE)
}
