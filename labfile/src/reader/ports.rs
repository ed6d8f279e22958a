//! A link's `ports` and `names`, and the numbers of the ports that the file leaves open.

use std::collections::{HashMap, HashSet};

use super::state::Reader;
use super::values::{self, Parsed};
use crate::devices::first_port;
use crate::document::Item;
use crate::problems::Place;
use crate::{DeviceName, Node, limits};

pub(super) const KEYS: [&str; 2] = ["ports", "names"];

/// What an entry of `links:` says of the devices at its two ends.
#[derive(Clone, Default)]
pub(super) struct Devices {
    ports: [Option<u16>; 2],
    names: [Option<DeviceName>; 2],
    /// `None` for a generated link that no entry names.
    place: Option<Place>,
}

fn port_number(text: &str) -> Parsed<u16> {
    Ok(values::count(text, "a port", 0..=limits::PORT)? as u16)
}

impl Reader {
    pub(super) fn read_devices(&mut self, entry: &Item) -> Devices {
        Devices {
            ports: self.one_for_each_end(entry.get("ports"), "[0, 7]", port_number),
            names: self.one_for_each_end(entry.get("names"), "[wan, s1-up]", DeviceName::parse),
            place: Some(entry.place.clone()),
        }
    }

    /// An end whose value is left empty gets the usual one.
    fn one_for_each_end<T>(
        &mut self,
        list: Option<&Item>,
        example: &str,
        parse: impl Fn(&str) -> Parsed<T>,
    ) -> [Option<T>; 2] {
        let Some(list) = list else {
            return [None, None];
        };
        let [first, second] = list.members() else {
            let why = format!("give one for each end, like {example}");
            self.problems.add(&list.place, why);
            return [None, None];
        };
        [first, second].map(|item| self.value(item.filled()?, &parse))
    }

    /// `chosen` has an entry for each link. Each other port gets the lowest number that is free.
    pub(super) fn number_devices(&mut self, chosen: &[Devices]) {
        let mut claimed = HashSet::new();
        for (link, devices) in self.lab.links.iter().zip(chosen) {
            for (node, port) in link.ends.into_iter().zip(devices.ports) {
                claimed.extend(port.map(|port| (node, port)));
            }
        }
        let mut next_ports = HashMap::new();
        let mut take_free_port = |node| {
            let next = next_ports.entry(node).or_insert(first_port(node));
            while claimed.contains(&(node, *next)) {
                *next += 1;
            }
            *next += 1;
            *next - 1
        };
        for (serial, (link, devices)) in self.lab.links.iter_mut().zip(chosen).enumerate() {
            link.serial = serial;
            link.names = devices.names;
            link.ports = [0, 1]
                .map(|end| devices.ports[end].unwrap_or_else(|| take_free_port(link.ends[end])));
        }
        self.check_devices(chosen);
    }

    fn check_devices(&mut self, chosen: &[Devices]) {
        for (link, devices) in self.lab.links.iter().zip(chosen) {
            for (node, port) in link.ends.into_iter().zip(link.ports) {
                if let (Node::Switch(_), 0, Some(place)) = (node, port, &devices.place) {
                    let name = self.lab.name_of(node);
                    let why = format!("{name} is a switch, whose ports count from 1");
                    self.problems.add(place, why);
                }
            }
        }
        if let Some((link, why)) = self.lab.first_device_clash() {
            let node = self.lab.links[link.0].ends[0];
            let place = chosen[link.0]
                .place
                .clone()
                .unwrap_or_else(|| self.place_of(node));
            self.problems.add(&place, why);
        }
    }
}
