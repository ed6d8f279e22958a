//! Emulated time: the lab that the kernel has to run for a lab that has a speed.

use std::time::Duration;

use testbed_units::Rate;

use crate::{BadInput, EventAction, Lab, limits};

impl Lab {
    /// The lab with all its rates and times in real terms. It keeps `speed`, for what else has to follow.
    pub fn in_real_time(&self) -> Result<Self, BadInput> {
        let (mut lab, speed) = (self.clone(), self.speed);
        let (mut link_rates, mut disk_rates): (Vec<&mut Rate>, Vec<&mut Rate>) = Default::default();
        let (mut delays, mut jitters, mut times): (Vec<&mut Duration>, Vec<_>, Vec<_>) =
            Default::default();
        for shape in lab.links.iter_mut().flat_map(|link| &mut link.shapes) {
            link_rates.extend(&mut shape.rate);
            delays.push(&mut shape.delay);
            jitters.push(&mut shape.jitter);
        }
        for disk in lab.disks.iter_mut().map(|disk| &mut disk.performance) {
            disk_rates.extend(disk.read.iter_mut().chain(&mut disk.write));
            times.push(&mut disk.startup);
        }
        for event in &mut lab.events {
            times.push(&mut event.at);
            match &mut event.action {
                EventAction::Link(changes) => {
                    for shape in changes
                        .iter_mut()
                        .flat_map(|(_, change)| &mut change.shapes)
                    {
                        link_rates.extend(&mut shape.rate);
                        delays.extend(&mut shape.delay);
                        jitters.extend(&mut shape.jitter);
                    }
                }
                EventAction::Disk(_, change) => {
                    disk_rates.extend(change.read.iter_mut().chain(&mut change.write))
                }
                EventAction::Traffic { rate, lasting, .. } => {
                    link_rates.extend(rate);
                    times.push(lasting);
                }
                EventAction::Command(..) => {}
            }
        }

        let refuse = |what: String, limit: String| {
            Err(BadInput(format!(
                "at speed {speed}, {what}, which is past the limit of {limit}; choose a speed nearer to 1"
            )))
        };
        for (what, rates, range) in [
            ("link", link_rates, limits::LINK_RATE),
            ("disk", disk_rates, limits::DISK_RATE),
        ] {
            for rate in rates {
                *rate = speed.real_rate(*rate);
                let allowed = (*rate).clamp(*range.start(), *range.end());
                if allowed != *rate {
                    return refuse(
                        format!("a {what} would really run at {rate}"),
                        allowed.to_string(),
                    );
                }
            }
        }
        for (what, times, longest) in [
            ("delay", delays, limits::DELAY),
            ("jitter", jitters, limits::JITTER),
            ("wait", times, Duration::MAX),
        ] {
            for time in times {
                *time = speed.real_time(*time);
                if *time > longest {
                    return refuse(
                        format!("a {what} would really be {time:?}"),
                        format!("{longest:?}"),
                    );
                }
            }
        }
        lab.workload = lab.workload.map(|workload| workload.at_speed(speed));
        Ok(lab)
    }
}
