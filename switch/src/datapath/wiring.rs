//! Gives the datapath its switches and their ports, when a lab starts and whenever it gains or
//! loses some. A switch that stays keeps its rules, its counters and its sessions.

use std::collections::HashMap;
use std::io;
use std::os::unix::net::UnixListener;

use testbed_units::Moment;

use super::event_loop::EventLoop;
use super::ports::{Attachment, PortSetup};

use crate::pipeline::Switch;

pub struct SwitchSetup {
    pub pipeline: Pipeline,
    pub ports: Vec<PortSetup>,
}

pub enum Pipeline {
    /// That of the switch of this name, which is running already.
    Kept(String),
    /// A switch without ports, and where its controllers connect.
    New(Box<Switch>, Option<UnixListener>),
}

impl EventLoop {
    /// `setups` has all switches that there are to be, in the lab's order.
    pub fn rewire(&mut self, setups: Vec<SwitchSetup>) -> io::Result<()> {
        let fabric = &self.fabric;
        let slots = fabric.order.iter();
        let mut leaving: HashMap<String, usize> = slots
            .map(|&slot| (fabric.switches[slot].name().into(), slot))
            .collect();

        let mut order = Vec::new();
        let mut ports = Vec::new();
        for setup in setups {
            let slot = match setup.pipeline {
                Pipeline::Kept(name) => leaving.remove(&name).ok_or(io::ErrorKind::NotFound)?,
                Pipeline::New(switch, listener) => self.add_switch(*switch, listener)?,
            };
            order.push(slot);
            ports.extend(setup.ports.into_iter().map(|port| (slot, port)));
        }

        self.remove_ports_but(&ports);
        for slot in leaving.into_values() {
            self.controllers.remove_switch(slot, &self.epoll);
            self.fabric.remove_switch(slot);
        }
        for (slot, port) in ports {
            self.fabric.set_port(slot, port);
        }
        self.fabric.revalidate_cache(Moment::now());

        let positions = &mut self.controllers.tap.positions;
        positions.resize(self.fabric.switches.len(), 0);
        for (position, &slot) in order.iter().enumerate() {
            positions[slot] = position;
        }
        self.fabric.order = order;
        Ok(())
    }

    fn add_switch(&mut self, switch: Switch, listener: Option<UnixListener>) -> io::Result<usize> {
        let slot = self.fabric.add_switch(switch);
        if let Some(listener) = listener {
            self.controllers.add_listener(slot, listener, &self.epoll)?;
        }
        Ok(slot)
    }

    /// A device that moves to another port is removed too, and its cache entries with it.
    fn remove_ports_but(&mut self, kept: &[(usize, PortSetup)]) {
        let mut leaving = self.fabric.ports.by_device.clone();
        for (slot, port) in kept {
            let is_same = |it: &Attachment| it.switch == *slot && it.port == port.number;
            if leaving.get(&port.device).is_some_and(is_same) {
                leaving.remove(&port.device);
            }
        }
        for device in leaving.into_keys() {
            self.fabric.remove_port(device);
        }
        self.fabric.revalidate_cache(Moment::now());
    }
}
