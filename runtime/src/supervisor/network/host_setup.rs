//! Gives hosts their addresses, routes and settings. A host that was there before an edit only gets
//! what has changed, so whatever its programs have set up stays.

use std::collections::HashSet;
use std::hash::Hash;
use std::io::ErrorKind;
use std::os::fd::AsFd;

use anyhow::{Context, Result, bail};
use testbed_labfile::{BadInput, Host, RealLab, Sysctl};
use testbed_switch::DeviceIndex;
use testbed_units::{HostId, quoted};

use super::layout::Layout;
use super::site::Site;
use super::tuning::USUAL_FOLDER;
use crate::linux::devices::{self, LOOPBACK};
use crate::linux::namespace::on_all_cores;
use crate::linux::netlink::Change;
use crate::linux::sysctl::Folder;
use crate::linux::{offload, routes, sysctl, usual_settings};
use crate::plan::{HostSetup, Origins, Plan, RoutePlanner, Tuning};

/// This many routes take the kernel some seconds and 100 MB.
const MOST_ROUTES: usize = 500_000;

/// What each host is to have.
pub fn plan_all(lab: &RealLab, plan: &Plan) -> Result<Vec<HostSetup>, BadInput> {
    let planner = RoutePlanner::new(lab, plan);
    let mut setups = Vec::new();
    let mut route_count = 0;
    for id in lab.host_ids() {
        let setup = planner.host_setup(id);
        route_count += setup.routes.len();
        if route_count > MOST_ROUTES {
            return Err(BadInput(format!(
                "the hosts would need over {MOST_ROUTES} routes in all; give the routers their \
                 `routes`, or use fewer of them"
            )));
        }
        setups.push(setup);
    }
    Ok(setups)
}

/// The hosts as they were before an edit.
pub struct Earlier<'a> {
    pub setups: &'a [HostSetup],
    pub tuning: Tuning,
}

impl Layout<'_> {
    /// `earlier` is `None` when the lab is built.
    pub fn set_up_hosts(
        &self,
        setups: &[HostSetup],
        origins: &Origins,
        earlier: Option<Earlier>,
    ) -> Result<()> {
        let tuning = self.plan.tuning(&self.lab.links);
        let nothing = HostSetup::default();
        let before = |id: HostId| earlier.as_ref().zip(origins.hosts[id.0]);
        let old_setup = |id| before(id).map_or(&nothing, |(earlier, old)| &earlier.setups[old.0]);
        let old_tuning = |id| before(id).map(|(earlier, _)| earlier.tuning);
        let is_changed = |&id: &HostId| {
            let mut links = self.plan.interfaces[id.0].iter();
            links.any(|&(link, _)| origins.is_new(link))
                || old_tuning(id) != Some(tuning)
                || *old_setup(id) != setups[id.0]
        };
        let changed: Vec<HostId> = self.lab.host_ids().filter(is_changed).collect();
        on_all_cores(&changed, |&id| {
            let host = &self.lab.hosts[id.0];
            let site = &self.sites.hosts[id.0];
            site.namespace.enter()?;
            let folder = Folder::open(USUAL_FOLDER)?;
            self.set_up_host(id, &folder, origins, old_setup(id), &setups[id.0])?;
            self.tune_host(id, &folder, old_tuning(id), tuning, |link| {
                origins.is_new(link)
            })?;
            if before(id).is_none() {
                apply_own_sysctls(host)?;
            } else if old_setup(id).congestion != setups[id.0].congestion {
                site.change_congestion_control(host)?;
            }
            Ok(())
        })?;
        Ok(())
    }

    pub fn watch_new_hosts(&self, origins: &Origins) -> Result<()> {
        for (site, origin) in self.sites.hosts.iter().zip(&origins.hosts) {
            if let (Some(watched), None) = (&site.watched, origin) {
                watched.start_watching()?;
            }
        }
        Ok(())
    }

    /// The calling thread is inside the host.
    fn set_up_host(
        &self,
        id: HostId,
        folder: &Folder,
        origins: &Origins,
        old: &HostSetup,
        new: &HostSetup,
    ) -> Result<()> {
        let site = &self.sites.hosts[id.0];
        for setting in new.sysctls.iter().filter(|it| !old.sysctls.contains(it)) {
            folder.set(&setting.path, &setting.value).with_context(|| {
                format!("set {} on {}", setting.path, self.lab.hosts[id.0].name)
            })?;
        }
        // These may have gone with their device, or by a program's doing.
        site.netlink().apply_what_works(removals(old, new));

        let mut changes = vec![devices::set_up(LOOPBACK, true)];
        for (&(link, end), &(device, mac)) in self.plan.interfaces[id.0].iter().zip(&new.macs) {
            if origins.is_new(link) {
                let name = &self.plan.device((link, end)).name;
                offload::allow_only_tcp_bursts(site.netlink().as_fd(), name)?;
                usual_settings::restore_on_device(name)?;
                changes.extend(self.create_stack(link, end));
                changes.push(devices::set_up(device, true));
            } else if !old.macs.contains(&(device, mac)) {
                changes.push(devices::set_mac(device, mac));
            }
        }
        changes.extend(only_in(&new.addresses, &old.addresses).map(devices::add_address));
        changes.extend(only_in(&new.rules, &old.rules).map(routes::add_rule));
        site.apply(changes)?;

        if origins.hosts[id.0].is_some() {
            // A program may have taken a device down, and the kernel then refuses its routes.
            site.netlink().apply_what_works(new_routes(site, old, new));
            return Ok(());
        }
        site.apply(new_routes(site, old, new))
    }
}

/// Brings up a host's device that a program has taken down. The kernel removed its routes and its
/// addresses of IPv6 then.
pub fn revive(site: &Site, setup: &HostSetup, device: DeviceIndex) -> Result<()> {
    site.apply([devices::set_up(device, true)])?;
    let mut changes = Vec::new();
    for &assignment in &setup.addresses {
        if assignment.device == Some(device) && assignment.address.ip.is_ipv6() {
            changes.push(devices::add_address(assignment));
        }
    }
    let tcp = site.tcp_settings();
    for &route in setup.routes.iter().filter(|route| route.device == device) {
        changes.extend(routes::add_route(route, &tcp));
    }
    // The program may have changed the addresses that they need, too.
    site.netlink().apply_what_works(changes);
    Ok(())
}

/// The items of `list` that `other` lacks.
fn only_in<'a, T: Copy + Eq + Hash>(list: &'a [T], other: &'a [T]) -> impl Iterator<Item = T> {
    let other: HashSet<&T> = other.iter().collect();
    list.iter()
        .filter(move |item| !other.contains(item))
        .copied()
}

fn removals(old: &HostSetup, new: &HostSetup) -> Vec<Change> {
    let mut changes = Vec::new();
    changes.extend(only_in(&old.rules, &new.rules).map(routes::remove_rule));
    changes.extend(only_in(&old.routes, &new.routes).map(routes::remove_route));
    changes.extend(only_in(&old.addresses, &new.addresses).map(devices::remove_address));
    changes
}

fn new_routes(site: &Site, old: &HostSetup, new: &HostSetup) -> Vec<Change> {
    // An address that goes takes the routes along that depend on it.
    let has_lost_address = only_in(&old.addresses, &new.addresses).next().is_some();
    let still_there = if has_lost_address {
        &[]
    } else {
        &old.routes[..]
    };
    let tcp = site.tcp_settings();
    only_in(&new.routes, still_there)
        .filter_map(|route| routes::add_route(route, &tcp))
        .collect()
}

/// The calling thread is inside the host.
fn apply_own_sysctls(host: &Host) -> Result<()> {
    for Sysctl { path, value } in &host.sysctls {
        let Err(error) = sysctl::set(path, value) else {
            continue;
        };
        let why = match error.kind() {
            ErrorKind::NotFound => "this kernel has no such setting for a single host".into(),
            ErrorKind::PermissionDenied => "it can only be set for the whole machine".into(),
            ErrorKind::InvalidInput => format!(
                "the kernel refuses the value {value}",
                value = quoted(value)
            ),
            _ => error.to_string(),
        };
        bail!(BadInput(format!(
            "hosts.{}.sysctl: {}: {why}",
            host.name,
            path.replace('/', ".")
        )));
    }
    Ok(())
}
