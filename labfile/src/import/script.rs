//! Makes an ordinary lab of the one that a Mininet script has built.

use std::collections::{BTreeMap, HashSet};
use std::net::IpAddr;

use serde::Deserialize;
use testbed_units::HostId;

use super::Imported;
use crate::reader::values::{self, Parsed};
use crate::{BadInput, Host, Interface, Lab, Shaper, StaticRoute, lab_file};

/// What only the script knows of a host, since its commands may have changed it.
#[derive(Deserialize)]
pub struct HostFacts {
    /// One for each interface.
    addresses: Vec<Option<String>>,
    has_chosen_macs: bool,
    is_router: bool,
    /// The next hop of each. `None` if the host reaches all subnets directly.
    routes: Option<BTreeMap<String, IpAddr>>,
    private: Vec<String>,
}

/// `built` is the script's lab, and `facts` are by the names of its hosts.
pub fn import_script(
    built: Lab,
    facts: &BTreeMap<String, HostFacts>,
) -> Result<Imported, BadInput> {
    let mut lab = Lab::empty(built.name);
    lab.routing = built.routing;
    lab.switches = built.switches;
    lab.links = built.links;
    for (index, host) in built.hosts.iter().enumerate() {
        let ordinary = ordinary_host(HostId(index), host, facts.get(&host.name));
        lab.hosts
            .push(ordinary.map_err(|why| BadInput(format!("{}: {why}", host.name)))?);
    }
    give_distinct_dpids(&mut lab);
    leave_out_usual_names(&mut lab);

    let mut notes = Vec::new();
    for id in lab.link_ids() {
        let name = lab.link_name(id);
        for shape in &mut lab.links[id.0].shapes {
            shape.shaper = Shaper::Lab;
            if shape.jitter > shape.delay {
                shape.jitter = shape.delay;
                notes.push(format!("the jitter of {name} is cut to its delay"));
            }
        }
    }
    notes.dedup();
    Ok(Imported {
        lab_file: lab_file(&lab),
        notes,
    })
}

fn ordinary_host(id: HostId, built: &Host, facts: Option<&HostFacts>) -> Parsed<Host> {
    let facts = facts.ok_or("it is in another network than the script's last")?;
    let mut host = Host::named(&built.name);
    host.cpu = built.cpu;
    host.is_router = facts.is_router;
    host.private = facts.private.clone();
    for (index, interface) in built.interfaces.iter().enumerate() {
        let mut own = Interface::usual(id, index);
        if facts.has_chosen_macs {
            own.mac = interface.mac;
        }
        if let Some(address) = facts.addresses.get(index) {
            own.ipv4 = address.as_deref().map(values::any_address).transpose()?;
        }
        host.interfaces.push(own);
    }
    if let Some(next_hops) = &facts.routes {
        let routes = host.routes.insert(Vec::new());
        for (destination, &via) in next_hops {
            let to = values::any_address(destination)?;
            routes.push(StaticRoute { to, via });
        }
    }
    Ok(host)
}

/// Mininet gives r1 and s1 the same number, but a lab file's routings must tell them apart.
fn give_distinct_dpids(lab: &mut Lab) {
    let wanted: HashSet<u64> = lab.switches.iter().map(|switch| switch.dpid).collect();
    let mut free = (1..).filter(|number| !wanted.contains(number));
    let mut given = HashSet::new();
    for switch in &mut lab.switches {
        if !given.insert(switch.dpid) {
            switch.dpid = free.next().unwrap_or_default();
        }
    }
}

/// A script names each of its devices.
fn leave_out_usual_names(lab: &mut Lab) {
    for id in lab.link_ids() {
        let chosen = [0, 1].map(|end| lab.device_name(id, end));
        let names = std::mem::take(&mut lab.links[id.0].names);
        if chosen != [0, 1].map(|end| lab.device_name(id, end)) {
            lab.links[id.0].names = names;
        }
    }
}
