//! Applies a [`Tuning`] to hosts. A setting is only written when it changes, and never where the
//! lab file has chosen it, so a user's own value stays.

use std::io;

use anyhow::{Context, Result};
use nix::net::if_::if_indextoname;
use testbed_labfile::{Host, LinkId};
use testbed_switch::DeviceIndex;
use testbed_units::HostId;

use super::layout::Layout;
use crate::linux::namespace::on_own_thread;
use crate::linux::{devices, sysctl};
use crate::plan::{Tuning, USUAL_ARP_RETRY};

/// Linux has this from 6.15 on.
const LONGEST_TIMEOUT_SETTING: &str = "net/ipv4/tcp_rto_max_ms";
/// Values of `tcp_ecn`.
const ASK_FOR_ECN: u8 = 1;
const AGREE_TO_ECN: u8 = 2;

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
                self.tune_host(id, Some(old), new, |_| false)?;
            }
            Ok(())
        })
    }

    /// The calling thread is inside the host. A host that is new has no `old` tuning.
    pub fn tune_host(
        &self,
        id: HostId,
        old: Option<Tuning>,
        new: Tuning,
        is_new: impl Fn(LinkId) -> bool,
    ) -> Result<()> {
        let host = &self.lab.hosts[id.0];
        for &(link, end) in &self.plan.interfaces[id.0] {
            let device = self.plan.device((link, end)).index;
            let old = old.filter(|_| !is_new(link));
            if old.map(|old| old.burst_packets) != Some(new.burst_packets) {
                self.sites.hosts[id.0].apply([devices::limit_bursts(device, new.burst_packets)])?;
            }
            if old.map_or(USUAL_ARP_RETRY, |old| old.arp_retry) != new.arp_retry {
                set_arp_retry(host, device, new)?;
            }
        }
        tune_tcp(host, old, new).with_context(|| format!("tune the TCP of {}", host.name))
    }
}

fn set_arp_retry(host: &Host, device: DeviceIndex, tuning: Tuning) -> io::Result<()> {
    // A program may have renamed the device.
    let name = if_indextoname(device.0.into())?;
    let setting = format!("net/ipv4/neigh/{}/retrans_time_ms", name.to_string_lossy());
    set_unless_chosen(host, &setting, tuning.arp_retry.as_millis())
}

fn tune_tcp(host: &Host, old: Option<Tuning>, new: Tuning) -> io::Result<()> {
    if old.map(|old| old.burst_packets) != Some(new.burst_packets) {
        // Left to itself, TCP shrinks its bursts to two packets behind a full queue, which costs
        // CPU.
        set_unless_chosen(host, "net/ipv4/tcp_min_tso_segs", new.burst_packets)?;
    }
    if let Some(timeout) = new.longest_timeout
        && old.and_then(|old| old.longest_timeout) != Some(timeout)
        && can_limit_timeouts()
    {
        set_unless_chosen(host, LONGEST_TIMEOUT_SETTING, timeout.as_millis())?;
        // TCP gives up after a number of timeouts, which now pass much sooner.
        set_unless_chosen(host, "net/ipv4/tcp_retries2", u8::MAX)?;
    }
    if old.is_some_and(|old| old.asks_for_ecn) != new.asks_for_ecn && !host.is_bare() {
        let choice = if new.asks_for_ecn {
            ASK_FOR_ECN
        } else {
            AGREE_TO_ECN
        };
        set_unless_chosen(host, "net/ipv4/tcp_ecn", choice)?;
    }
    Ok(())
}

fn set_unless_chosen(host: &Host, setting: &str, value: impl ToString) -> io::Result<()> {
    if host.sysctls.iter().any(|own| own.path == setting) {
        return Ok(());
    }
    sysctl::set(setting, value)
}
