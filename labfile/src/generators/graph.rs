//! The graph that a generator builds.
//!
//! Each addition checks a limit, so a generator ends as soon as its graph is too large, however
//! large its parameters are.

use crate::limits;

/// Nodes and links by name, in the order in which they were added.
#[derive(Default)]
pub(crate) struct Graph {
    pub hosts: Vec<String>,
    pub switches: Vec<String>,
    pub links: Vec<[String; 2]>,
}

/// The methods that add nodes return their names.
impl Graph {
    pub(super) fn add_switch(&mut self, name: String) -> Result<String, String> {
        check_room(self.switches.len(), limits::SWITCHES, "switches")?;
        self.switches.push(name.clone());
        Ok(name)
    }

    /// Adds `count` switches, whose names are `stem` and a number from 1.
    pub(super) fn add_switches(&mut self, stem: &str, count: usize) -> Result<Vec<String>, String> {
        let mut names = Vec::new();
        for number in 1..=count {
            names.push(self.add_switch(format!("{stem}{number}"))?);
        }
        Ok(names)
    }

    pub(super) fn add_host(&mut self, name: String) -> Result<String, String> {
        check_room(self.hosts.len(), limits::HOSTS, "hosts")?;
        self.hosts.push(name.clone());
        Ok(name)
    }

    /// Adds the next of h1, h2 and so on.
    pub(super) fn add_next_host(&mut self) -> Result<String, String> {
        self.add_host(format!("h{}", self.hosts.len() + 1))
    }

    pub(super) fn link(&mut self, a: &str, b: &str) -> Result<(), String> {
        check_room(self.links.len(), limits::LINKS, "links")?;
        self.links.push([a.into(), b.into()]);
        Ok(())
    }

    /// Links `count` new hosts to `switch`.
    pub(super) fn attach_hosts(&mut self, switch: &str, count: usize) -> Result<(), String> {
        for _ in 0..count {
            let host = self.add_next_host()?;
            self.link(&host, switch)?;
        }
        Ok(())
    }

    /// Links each of `lower` to each of `upper`.
    pub(super) fn link_all(&mut self, lower: &[String], upper: &[String]) -> Result<(), String> {
        for a in lower {
            for b in upper {
                self.link(a, b)?;
            }
        }
        Ok(())
    }
}

fn check_room(count: usize, limit: usize, what: &str) -> Result<(), String> {
    if count == limit {
        return Err(format!("this makes more than the limit of {limit} {what}"));
    }
    Ok(())
}
