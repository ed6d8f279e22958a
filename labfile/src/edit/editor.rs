//! Applies edits to a copy of a lab.
//!
//! Hosts, switches and links are known by their positions. So what is removed is only marked at
//! first, and all of it is taken out at the end.

use std::collections::{HashMap, HashSet};

use testbed_units::SwitchId;

use super::request::{Edit, End, NewEnd};
use crate::devices::first_port;
use crate::reader::values::{self, Parsed};
use crate::{
    BadInput, Control, DeviceName, Interface, Link, LinkChange, LinkId, Node, RealLab, Switch,
    limits,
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

pub(super) struct Editor {
    pub lab: RealLab,
    /// By lower-case name.
    nodes: HashMap<String, Node>,
    /// Each node's links, with its end of each. Removed ones are still there.
    pub links_of: HashMap<Node, Vec<(LinkId, usize)>>,
    link_serials: Serials,
    switch_serials: Serials,
    pub removed_nodes: HashSet<Node>,
    pub removed_links: HashSet<LinkId>,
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

pub(super) fn check_room(count: usize, limit: usize, what: &str) -> Parsed<()> {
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
            Edit::NoteTcLink(end, arguments, lacking) => {
                self.note_tc_link(end, arguments, *lacking)?
            }
            Edit::ReplaceNetem(end, arguments) => self.replace_netem(end, arguments)?,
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
            Edit::SetCongestion { host, name } => {
                let host = self.lab.host(host).map_err(|why| why.0)?;
                self.lab.hosts[host.0].congestion = values::congestion(name)?;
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

    pub(super) fn links_of(&self, node: Node) -> &[(LinkId, usize)] {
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

    pub(super) fn link_at(&mut self, end: &End) -> Parsed<(&mut Link, usize)> {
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

    pub(super) fn claim_name(&mut self, name: &str, node: Node) -> Parsed<()> {
        values::name(name)?;
        if self.nodes.insert(name.to_ascii_lowercase(), node).is_some() {
            return Err(format!("the lab has a node named {name} already"));
        }
        Ok(())
    }

    fn add_switch(&mut self, name: &str, dpid: Option<u64>, control: &Control) -> Parsed<()> {
        check_room(self.lab.switches.len(), limits::SWITCHES, "switches")?;
        self.claim_name(name, Node::Switch(SwitchId(self.lab.switches.len())))?;
        // Mininet lets a script give two switches one id.
        if *control == Control::Routing
            && let Some(other) = self.lab.switches.iter().find(|it| Some(it.dpid) == dpid)
            && self.lab.hosts.iter().any(|host| !host.is_of_script())
        {
            return Err(format!(
                "{} has the datapath id {:#x} already",
                other.name, other.dpid
            ));
        }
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
        // The hosts of services and agents are known by their positions, which must not shift.
        if let Node::Host(host) = node
            && self.lab.last_host_with_services() >= Some(host)
        {
            return Err(format!(
                "{name} cannot be removed, since the lab's file has started services on it or on a \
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
        let mut link = Link::plain(nodes)
            .changed(self.lab.defaults.link)
            .changed(shapes);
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

    fn set_address(&mut self, end: &End, text: Option<&str>) -> Parsed<()> {
        let interface = self.interface_at(end)?;
        match text {
            Some(text) => interface.set_address(values::any_address(text)?),
            None => interface.ipv4 = None,
        }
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
}
