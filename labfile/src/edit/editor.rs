//! Applies edits to a copy of a lab.
//!
//! Hosts, switches and links are known by their positions. So what is removed is only marked at
//! first, and all of it is taken out at the end.

use std::collections::{BTreeMap, HashMap, HashSet};

use testbed_units::{HostId, SwitchId};

use super::request::{Edit, End, NewEnd, NewHost};
use crate::devices::first_port;
use crate::reader::values::{self, Parsed};
use crate::{
    BadInput, Control, DeviceName, Host, Interface, Link, LinkChange, LinkId, Node, RealLab,
    Switch, limits,
};

impl RealLab {
    /// The lab after all of `edits`. Its workload and events are dropped, since they were checked
    /// against the lab as it was.
    pub fn edited(&self, edits: &[Edit]) -> Result<Self, BadInput> {
        let mut editor = Editor::new(self.clone());
        for edit in edits {
            editor.apply(edit).map_err(BadInput)?;
        }
        editor.finish().map_err(BadInput)
    }
}

struct Editor {
    lab: RealLab,
    /// By lower-case name.
    nodes: HashMap<String, Node>,
    /// Each node's links, with its end of each. Removed ones are still there.
    links_of: HashMap<Node, Vec<(LinkId, usize)>>,
    link_serials: Serials,
    switch_serials: Serials,
    removed_nodes: HashSet<Node>,
    removed_links: HashSet<LinkId>,
}

/// Hands out the lowest numbers that are not in use.
struct Serials {
    used: HashSet<usize>,
    next: usize,
}

impl Serials {
    fn besides(used: impl Iterator<Item = usize>) -> Self {
        Self {
            used: used.collect(),
            next: 0,
        }
    }

    fn take(&mut self) -> usize {
        while !self.used.insert(self.next) {
            self.next += 1;
        }
        self.next
    }
}

fn check_room(count: usize, limit: usize, what: &str) -> Parsed<()> {
    if count >= limit {
        return Err(format!("over the limit of {limit} {what}"));
    }
    Ok(())
}

impl Editor {
    fn new(lab: RealLab) -> Self {
        let names = lab
            .nodes()
            .map(|node| (lab.name_of(node).to_ascii_lowercase(), node));
        let mut links_of: HashMap<_, Vec<_>> = HashMap::new();
        for (id, link) in lab.link_ids().zip(&lab.links) {
            for (end, node) in link.ends.into_iter().enumerate() {
                links_of.entry(node).or_default().push((id, end));
            }
        }
        Self {
            nodes: names.collect(),
            links_of,
            link_serials: Serials::besides(lab.links.iter().map(|link| link.serial)),
            switch_serials: Serials::besides(lab.switches.iter().map(|switch| switch.serial)),
            removed_nodes: HashSet::new(),
            removed_links: HashSet::new(),
            lab,
        }
    }

    fn apply(&mut self, edit: &Edit) -> Parsed<()> {
        match edit {
            Edit::AddHost(host) => self.add_host(host)?,
            Edit::AddSwitch {
                name,
                dpid,
                control,
            } => self.add_switch(name, *dpid, control)?,
            Edit::RemoveNode(name) => self.remove_node(name)?,
            Edit::AddLink { ends, shapes } => self.add_link(ends, **shapes)?,
            Edit::RemoveLink(end) => {
                let (link, _) = self.find_end(end)?;
                self.removed_links.insert(link);
            }
            Edit::SetAddress(end, text) => self.set_address(end, text.as_deref())?,
            Edit::SetMac(end, text) => self.interface_at(end)?.mac = values::mac(text)?,
            Edit::SetShape(end, settings) => self.set_shape(end, settings)?,
            Edit::SetUp(end, is_up) => self.link_at(end)?.0.enabled = *is_up,
            Edit::SetAttached(end, is_attached) => {
                let (link, end) = self.link_at(end)?;
                link.stopped[end] = !is_attached;
            }
            Edit::Move(from, to) => self.move_end(from, to)?,
            Edit::NoteName(end, name) => {
                let (link, end) = self.link_at(end)?;
                link.names[end] = Some(DeviceName::parse(name)?);
            }
            Edit::SetCpu { host, share } => {
                let host = self.lab.host(host).map_err(|why| why.0)?;
                self.lab.hosts[host.0].cpu = Some(values::cpu_limit(share)?);
            }
            Edit::SetControl { switch, control } => {
                let switch = self.lab.switch(switch).map_err(|why| why.0)?;
                self.lab.switches[switch.0].control = control.clone();
            }
        }
        Ok(())
    }

    fn find_node(&self, name: &str) -> Parsed<Node> {
        match self.nodes.get(&name.to_ascii_lowercase()) {
            Some(node) if self.removed_nodes.contains(node) => {
                Err(format!("{name} has been removed"))
            }
            Some(&node) => Ok(node),
            // The lab's own, slower search words the message.
            None => self.lab.node(name).map_err(|why| why.0),
        }
    }

    fn links_of(&self, node: Node) -> &[(LinkId, usize)] {
        self.links_of.get(&node).map_or(&[], Vec::as_slice)
    }

    /// The link at the port, and which of its ends that is.
    fn find_end(&self, End { node, port }: &End) -> Parsed<(LinkId, usize)> {
        let is_it = |&(link, end): &(LinkId, usize)| {
            self.lab.links[link.0].ports[end] == *port && !self.removed_links.contains(&link)
        };
        let mut ends = self.links_of(self.find_node(node)?).iter().copied();
        ends.find(is_it)
            .ok_or_else(|| format!("{node} has no link at port {port}"))
    }

    fn link_at(&mut self, end: &End) -> Parsed<(&mut Link, usize)> {
        let (link, end) = self.find_end(end)?;
        Ok((&mut self.lab.links[link.0], end))
    }

    fn interface_at(&mut self, end: &End) -> Parsed<&mut Interface> {
        let found = self.find_end(end)?;
        let node = self.find_node(&end.node)?;
        let Node::Host(host) = node else {
            return Err(format!(
                "{} is a switch, whose ports have no addresses",
                end.node
            ));
        };
        let index = self
            .links_of(node)
            .iter()
            .take_while(|&&it| it != found)
            .count();
        Ok(&mut self.lab.hosts[host.0].interfaces[index])
    }

    fn claim_name(&mut self, name: &str, node: Node) -> Parsed<()> {
        values::name(name)?;
        if self.nodes.insert(name.to_ascii_lowercase(), node).is_some() {
            return Err(format!("the lab has a node named {name} already"));
        }
        Ok(())
    }

    fn add_host(&mut self, new: &NewHost) -> Parsed<()> {
        check_room(self.lab.hosts.len(), limits::HOSTS, "hosts")?;
        let id = HostId(self.lab.hosts.len());
        self.claim_name(&new.name, Node::Host(id))?;
        let mut host = Host::named(&new.name);
        let mut interface = self.free_interface(id, 0, new.is_bare);
        if new.is_bare {
            host.routes = Some(Vec::new());
        }
        if let Some(text) = &new.ip {
            let address = values::address(text)?;
            let mut hosts = self.lab.hosts.iter();
            if let Some(owner) = hosts.find(|it| it.addresses().any(|own| own.ip == address.ip)) {
                return Err(format!(
                    "{} has the address {} already",
                    owner.name, address.ip
                ));
            }
            interface.set_address(address);
        }
        if let Some(name) = &new.congestion {
            host.congestion = values::congestion(name)?;
        } else if let Some(first) = self.lab.hosts.first() {
            host.congestion.clone_from(&first.congestion);
        }
        host.interfaces.push(interface);
        host.is_beside_switches = new.is_beside_switches;
        self.lab.hosts.push(host);
        Ok(())
    }

    /// The usual addresses of this host or, if they are taken, of the next number that is free.
    fn free_interface(&self, host: HostId, index: usize, is_bare: bool) -> Interface {
        let mut interface = Interface::usual(host, index);
        // A bare host's MAC address comes with its link.
        if is_bare {
            interface.ipv4 = None;
            return interface;
        }
        let all = self.lab.hosts.iter().flat_map(|host| &host.interfaces);
        let macs: HashSet<_> = all.clone().map(|it| it.mac).collect();
        let ips: HashSet<_> = all.filter_map(|it| Some(it.ipv4?.ip)).collect();
        let mut number = host.0;
        while macs.contains(&interface.mac) || interface.ipv4.is_some_and(|it| ips.contains(&it.ip))
        {
            number += 1;
            interface = Interface::usual(HostId(number), index);
        }
        interface
    }

    fn add_switch(&mut self, name: &str, dpid: Option<u64>, control: &Control) -> Parsed<()> {
        check_room(self.lab.switches.len(), limits::SWITCHES, "switches")?;
        self.claim_name(name, Node::Switch(SwitchId(self.lab.switches.len())))?;
        let is_free = |dpid: &u64| self.lab.switches.iter().all(|other| other.dpid != *dpid);
        let dpid = dpid.or_else(|| (1..).find(is_free)).unwrap_or_default();
        self.lab.switches.push(Switch {
            position: None,
            name: name.into(),
            dpid,
            serial: self.switch_serials.take(),
            control: control.clone(),
        });
        Ok(())
    }

    fn remove_node(&mut self, name: &str) -> Parsed<()> {
        let node = self.find_node(name)?;
        // The programs' hosts are known by their positions, which must not shift.
        if let Node::Host(host) = node
            && self.lab.last_host_with_programs() >= Some(host)
        {
            return Err(format!(
                "{name} cannot be removed, since the lab's file has started programs on it or on a \
                 later host; remove its links"
            ));
        }
        let links: Vec<LinkId> = self.links_of(node).iter().map(|&(link, _)| link).collect();
        self.removed_links.extend(links);
        self.removed_nodes.insert(node);
        Ok(())
    }

    fn add_link(&mut self, ends: &[NewEnd; 2], shapes: LinkChange) -> Parsed<()> {
        check_room(self.lab.links.len(), limits::LINKS, "links")?;
        let nodes = [
            self.find_node(&ends[0].node)?,
            self.find_node(&ends[1].node)?,
        ];
        if nodes[0] == nodes[1] {
            return Err(format!("{} cannot be linked to itself", ends[0].node));
        }
        let id = LinkId(self.lab.links.len());
        let mut link = Link::plain(nodes).changed(shapes);
        link.serial = self.link_serials.take();
        for (end, (new, node)) in ends.iter().zip(nodes).enumerate() {
            link.ports[end] = self.choose_port(node, new.port)?;
            link.names[end] = new.name.as_deref().map(DeviceName::parse).transpose()?;
            if let Node::Host(host) = node {
                self.add_interface(host, new.mac.as_deref())?;
            }
            self.links_of.entry(node).or_default().push((id, end));
        }
        self.lab.links.push(link);
        Ok(())
    }

    /// Unless it is chosen, a port gets the number after the node's highest.
    fn choose_port(&self, node: Node, chosen: Option<u16>) -> Parsed<u16> {
        let ports = self
            .links_of(node)
            .iter()
            .map(|&(link, end)| self.lab.links[link.0].ports[end]);
        let next = ports.max().map_or(first_port(node), |highest| highest + 1);
        let port = chosen.unwrap_or(next);
        let what = format!("a port of {}", self.lab.name_of(node));
        values::count(
            &port.to_string(),
            &what,
            first_port(node).into()..=limits::PORT,
        )?;
        Ok(port)
    }

    fn add_interface(&mut self, id: HostId, mac: Option<&str>) -> Parsed<()> {
        let index = self.links_of(Node::Host(id)).len();
        check_room(index, limits::LINKS_PER_HOST, "links a host")?;
        // A host without a link has its first interface already.
        if index > 0 {
            let is_bare = self.lab.hosts[id.0].is_bare();
            let interface = self.free_interface(id, index, is_bare);
            self.lab.hosts[id.0].interfaces.push(interface);
        }
        if let Some(text) = mac {
            self.lab.hosts[id.0].interfaces[index].mac = values::mac(text)?;
        }
        Ok(())
    }

    fn set_address(&mut self, end: &End, text: Option<&str>) -> Parsed<()> {
        let interface = self.interface_at(end)?;
        match text {
            Some(text) => interface.set_address(values::any_address(text)?),
            None => interface.ipv4 = None,
        }
        Ok(())
    }

    fn set_shape(&mut self, end: &End, settings: &BTreeMap<String, String>) -> Parsed<()> {
        let name = &end.node;
        let (link, end) = self.link_at(end)?;
        let mut change = LinkChange::default();
        for (key, text) in settings {
            values::set_shape(&mut change.shapes[end], key, text)
                .map_err(|why| format!("the {key} of a link of {name}: {why}"))?;
        }
        link.shapes[end] = Link::plain(link.ends).changed(change).shapes[end];
        Ok(())
    }

    fn move_end(&mut self, from: &End, to: &End) -> Parsed<()> {
        let (id, end) = self.find_end(from)?;
        let old_node = self.find_node(&from.node)?;
        let new_node = self.find_node(&to.node)?;
        let far_node = self.lab.links[id.0].ends[1 - end];
        if !matches!([old_node, new_node], [Node::Switch(_), Node::Switch(_)])
            || new_node == far_node
        {
            return Err("a device can only move from one switch to another".into());
        }
        let port = self.choose_port(new_node, Some(to.port))?;
        // The device keeps its name, which no longer follows from its place.
        let name = DeviceName::parse(&self.lab.device_name(id, end)).ok();
        let link = &mut self.lab.links[id.0];
        link.ends[end] = new_node;
        link.ports[end] = port;
        link.names[end] = name;
        self.links_of
            .entry(old_node)
            .or_default()
            .retain(|&other| other != (id, end));
        self.links_of.entry(new_node).or_default().push((id, end));
        Ok(())
    }

    fn finish(mut self) -> Parsed<RealLab> {
        self.take_out_links();
        self.take_out_nodes();
        let mut lab = self.lab;
        lab.workload = None;
        lab.events.clear();
        for (id, link) in lab.link_ids().zip(&lab.links) {
            if let Some(why) = link.contradiction() {
                return Err(format!("{}: {why}", lab.link_name(id)));
            }
        }
        match lab.first_device_clash() {
            Some((_, why)) => Err(why),
            None => Ok(lab),
        }
    }

    fn take_out_links(&mut self) {
        if self.removed_links.is_empty() {
            return;
        }
        for id in self.lab.host_ids() {
            let links = self.links_of(Node::Host(id)).iter();
            let host = &self.lab.hosts[id.0];
            let with_links = host.interfaces.iter().zip(links);
            let staying = with_links.filter(|(_, (link, _))| !self.removed_links.contains(link));
            let mut interfaces: Vec<Interface> = staying.map(|(&interface, _)| interface).collect();
            // A host that loses its last link keeps its address, unless its owner hands those out.
            if interfaces.is_empty() && host.is_bare() {
                interfaces.push(self.free_interface(id, 0, true));
            } else if interfaces.is_empty() {
                interfaces.push(host.interfaces[0]);
            }
            self.lab.hosts[id.0].interfaces = interfaces;
        }
        let mut ids = self.lab.link_ids();
        self.lab.links.retain(|_| {
            ids.next()
                .is_some_and(|id| !self.removed_links.contains(&id))
        });
    }

    fn take_out_nodes(&mut self) {
        if self.removed_nodes.is_empty() {
            return;
        }
        let lab = &mut self.lab;
        let mut new_nodes = HashMap::new();
        for (old, host) in lab
            .host_ids()
            .map(Node::Host)
            .zip(std::mem::take(&mut lab.hosts))
        {
            if !self.removed_nodes.contains(&old) {
                new_nodes.insert(old, Node::Host(HostId(lab.hosts.len())));
                lab.hosts.push(host);
            }
        }
        for (old, switch) in lab
            .switch_ids()
            .map(Node::Switch)
            .zip(std::mem::take(&mut lab.switches))
        {
            if !self.removed_nodes.contains(&old) {
                new_nodes.insert(old, Node::Switch(SwitchId(lab.switches.len())));
                lab.switches.push(switch);
            }
        }
        for link in &mut lab.links {
            link.ends = link.ends.map(|node| new_nodes[&node]);
        }
    }
}
