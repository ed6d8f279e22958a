//! Applies a [`Tuning`] to hosts. A setting is only written when it changes, and never where the
//! lab file or a program has chosen it, so a user's own value stays.

use std::io;

use anyhow::{Context, Result};
use nix::net::if_::if_indextoname;
use testbed_labfile::{Host, LinkId};
use testbed_units::HostId;

use super::layout::Layout;
use crate::linux::namespace::on_own_thread;
use crate::linux::sysctl::Folder;
use crate::linux::{devices, sysctl};
use crate::plan::{Tuning, timeouts};

/// Where most of a host's settings are.
pub(super) const USUAL_FOLDER: &str = "net/ipv4";
/// Linux has this from 6.15 on.
const LONGEST_TIMEOUT_SETTING: &str = "net/ipv4/tcp_rto_max_ms";
/// Values of `tcp_ecn`.
const ASK_FOR_ECN: &str = "1";
const AGREE_TO_ECN: &str = "2";
/// The least size of a connection's buffers, and the size with which they start.
const FIRST_SEND_BUFFERS: &str = "4096 16384";
const FIRST_RECEIVE_BUFFERS: &str = "4096 131072";

/// A path below `/proc/sys`, and its value.
type Setting = (String, String);

pub(super) fn can_limit_timeouts() -> bool {
    sysctl::exists(LONGEST_TIMEOUT_SETTING)
}

impl Layout<'_> {
    pub fn retune_hosts(&self, old: Tuning, new: Tuning) -> Result<()> {
        if old == new {
            return Ok(());
        }
        on_own_thread(|| {
            for id in self.lab.host_ids() {
                self.sites.hosts[id.0].namespace.enter()?;
                let folder = Folder::open(USUAL_FOLDER)?;
                self.tune_host(id, &folder, Some(old), new, |_| false)?;
            }
            Ok(())
        })
    }

    /// The calling thread is inside the host. A host that is new has no `old` tuning.
    pub fn tune_host(
        &self,
        id: HostId,
        folder: &Folder,
        old: Option<Tuning>,
        new: Tuning,
        is_new: impl Fn(LinkId) -> bool,
    ) -> Result<()> {
        let host = &self.lab.hosts[id.0];
        let context = || format!("tune {}", host.name);
        for &(link, end) in &self.plan.interfaces[id.0] {
            let device = self.plan.device((link, end)).index;
            let old = old.filter(|_| !is_new(link));
            if old.map(|old| old.burst_packets) != Some(new.burst_packets) {
                self.sites.hosts[id.0].apply([devices::limit_bursts(device, new.burst_packets)])?;
            }
            // A program may have renamed the device, or removed it.
            if let Ok(name) = if_indextoname(device.0.into()) {
                let settings = |tuning| device_settings(&name.to_string_lossy(), tuning);
                update(host, folder, old.map(settings), settings(new)).with_context(context)?;
            }
        }
        let settings = |tuning| tcp_settings(host, tuning);
        update(host, folder, old.map(settings), settings(new)).with_context(context)
    }
}

fn device_settings(device: &str, tuning: Tuning) -> Vec<Setting> {
    let path = format!("net/ipv4/neigh/{device}/retrans_time_ms");
    let mut settings = vec![(path, tuning.arp_retry.as_millis().to_string())];
    for (name, value) in timeouts::at_speed(&timeouts::OF_NEIGHBOURS, tuning.speed) {
        settings.push((format!("net/ipv4/neigh/{device}/{name}"), value.to_string()));
    }
    settings
}

fn tcp_settings(host: &Host, tuning: Tuning) -> Vec<Setting> {
    let mut settings = Vec::new();
    let mut set = |path: &str, value: String| settings.push((path.into(), value));
    // Left to itself, TCP shrinks its bursts to two packets behind a full queue, which costs CPU.
    set(
        "net/ipv4/tcp_min_tso_segs",
        tuning.burst_packets.to_string(),
    );
    let send_buffers = format!("{FIRST_SEND_BUFFERS} {}", tuning.send_buffer.0);
    let receive_buffers = format!("{FIRST_RECEIVE_BUFFERS} {}", tuning.receive_buffer.0);
    set("net/ipv4/tcp_wmem", send_buffers);
    set("net/ipv4/tcp_rmem", receive_buffers);
    for (path, value) in timeouts::at_speed(&timeouts::OF_NAMESPACE, tuning.speed) {
        set(path, value.to_string());
    }
    if let Some(timeout) = tuning.longest_timeout
        && can_limit_timeouts()
    {
        set(LONGEST_TIMEOUT_SETTING, timeout.as_millis().to_string());
        // TCP gives up after a number of timeouts, which now pass much sooner.
        set("net/ipv4/tcp_retries2", u8::MAX.to_string());
    }
    if !host.is_of_script() {
        let choice = if tuning.asks_for_ecn {
            ASK_FOR_ECN
        } else {
            AGREE_TO_ECN
        };
        set("net/ipv4/tcp_ecn", choice.into());
    }
    settings
}

fn update(
    host: &Host,
    folder: &Folder,
    old: Option<Vec<Setting>>,
    new: Vec<Setting>,
) -> io::Result<()> {
    for (path, value) in new {
        if host.sysctls.iter().any(|own| own.path == path) {
            continue;
        }
        let earlier = old.iter().flatten().find(|(other, _)| *other == path);
        let is_to_change = match earlier {
            Some((_, earlier)) => *earlier != value && is_about(&sysctl::get(&path)?, earlier),
            None => true,
        };
        if is_to_change {
            folder.set(&path, value)?;
        }
    }
    Ok(())
}

/// Whether the kernel still has the value that it was given. It rounds times to its ticks.
fn is_about(found: &str, given: &str) -> bool {
    const LONGEST_TICK_MS: u64 = 10;
    match (found.parse::<u64>(), given.parse::<u64>()) {
        (Ok(found), Ok(given)) if given >= 1000 => found.abs_diff(given) <= LONGEST_TICK_MS,
        _ => found == given,
    }
}
