//! What the kernel must be able to do, before any part of a link is touched.

use std::sync::{Mutex, OnceLock};

use anyhow::{Context, Result, bail};
use testbed_labfile::{AQM_WITH_QUEUES, Aqm, BadInput, Link, LinkId, RealLab, TRACE_WITH_QUEUES};

use crate::linux::{aqm, means_unavailable, netem};
use crate::plan::Plan;
use crate::supervisor::threads::lock;

/// Whether netem is to provide the lab's delay and loss.
pub fn uses_netem(lab: &RealLab) -> Result<bool> {
    static KERNEL_HAS_NETEM: OnceLock<bool> = OnceLock::new();

    if !lab.is_ever_impaired() {
        return Ok(false);
    }
    if let Some(&known) = KERNEL_HAS_NETEM.get() {
        return Ok(known);
    }
    let has_netem = match netem::try_it() {
        Ok(()) => true,
        Err(why) if means_unavailable(&why) => false,
        Err(why) => return Err(why),
    };
    Ok(*KERNEL_HAS_NETEM.get_or_init(|| has_netem))
}

pub fn check_link(lab: &RealLab, plan: &Plan, id: LinkId, link: &Link) -> Result<()> {
    if plan.queues.is_some() && link.shapes.iter().any(|shape| shape.trace.is_some()) {
        bail!(BadInput(format!(
            "{}: {TRACE_WITH_QUEUES}",
            lab.link_name(id)
        )));
    }
    for shape in link.shapes.iter().filter(|shape| shape.aqm != Aqm::None) {
        if plan.queues.is_some() {
            bail!(BadInput(format!(
                "{}: {AQM_WITH_QUEUES}",
                lab.link_name(id)
            )));
        }
        check_aqm(shape.aqm).with_context(|| lab.link_name(id))?;
    }
    Ok(())
}

fn check_aqm(kind: Aqm) -> Result<()> {
    static KNOWN_TO_WORK: Mutex<Vec<Aqm>> = Mutex::new(Vec::new());

    let mut known = lock(&KNOWN_TO_WORK);
    if known.contains(&kind) {
        return Ok(());
    }
    match aqm::try_kind(kind) {
        Err(why) if means_unavailable(&why) => bail!(
            "this kernel lacks the module {}; load it with modprobe, or use `ecn: true` without \
             `aqm`, which marks packets on every kernel",
            aqm::module_of(kind)
        ),
        other => other?,
    }
    known.push(kind);
    Ok(())
}
