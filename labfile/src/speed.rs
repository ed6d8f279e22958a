//! Converts a lab between emulated time, which files and results use, and the kernel's real time.

use std::marker::PhantomData;
use std::ops::RangeInclusive;
use std::time::Duration;

use testbed_units::{Contrast, Rate, Speed};

use crate::{BadInput, EventAction, Lab, RealLab, limits};

/// Every rate and time of a lab outside its workload, sorted by the limit that applies to it.
#[derive(Default)]
struct Quantities<'a> {
    link_rates: Vec<&'a mut Rate>,
    disk_rates: Vec<&'a mut Rate>,
    delays: Vec<&'a mut Duration>,
    jitters: Vec<&'a mut Duration>,
    /// These have no limit.
    waits: Vec<&'a mut Duration>,
}

impl<'a> Quantities<'a> {
    fn of<Time>(lab: &'a mut Lab<Time>) -> Self {
        let mut all = Self::default();
        for link in &mut lab.links {
            all.waits.push(&mut link.queue_time);
            for shape in &mut link.shapes {
                all.link_rates.extend(&mut shape.rate);
                all.delays.push(&mut shape.delay);
                all.jitters.push(&mut shape.jitter);
            }
        }
        for disk in &mut lab.disks {
            all.disk_rates.extend(&mut disk.performance.read);
            all.disk_rates.extend(&mut disk.performance.write);
            all.waits.push(&mut disk.performance.startup);
        }
        for event in &mut lab.events {
            all.waits.push(&mut event.at);
            all.add_action(&mut event.action);
        }
        all
    }

    fn add_action(&mut self, action: &'a mut EventAction) {
        match action {
            EventAction::Link(changes) => {
                for (_, change) in changes {
                    for shape in &mut change.shapes {
                        self.link_rates.extend(&mut shape.rate);
                        self.delays.extend(&mut shape.delay);
                        self.jitters.extend(&mut shape.jitter);
                    }
                }
            }
            EventAction::Disk(_, change) => {
                self.disk_rates.extend(&mut change.read);
                self.disk_rates.extend(&mut change.write);
            }
            EventAction::Traffic { rate, lasting, .. } => {
                self.link_rates.extend(rate);
                self.waits.push(lasting);
            }
            EventAction::Command(..) | EventAction::Failure(_) => {}
        }
    }

    /// Makes everything `speed` times as quick.
    fn scale(&mut self, speed: Speed) {
        for rate in self.link_rates.iter_mut().chain(&mut self.disk_rates) {
            **rate = speed.real_rate(**rate);
        }
        let times = [&mut self.delays, &mut self.jitters, &mut self.waits];
        for time in times.into_iter().flatten() {
            **time = speed.real_time(**time);
        }
    }

    fn check_limits(&self) -> Result<(), String> {
        check_rates("link", &self.link_rates, limits::LINK_RATE)?;
        check_rates("disk", &self.disk_rates, limits::DISK_RATE)?;
        check_times("delay", &self.delays, limits::DELAY)?;
        check_times("jitter", &self.jitters, limits::JITTER)
    }
}

fn check_rates(what: &str, rates: &[&mut Rate], range: RangeInclusive<Rate>) -> Result<(), String> {
    for rate in rates {
        let limit = (**rate).clamp(*range.start(), *range.end());
        if limit != **rate {
            let Contrast { value, limit } = Contrast::of(**rate, limit);
            return Err(format!(
                "a {what} would really run at {value}, which is past the limit of {limit}"
            ));
        }
    }
    Ok(())
}

fn check_times(what: &str, times: &[&mut Duration], limit: Duration) -> Result<(), String> {
    for time in times {
        if **time > limit {
            return Err(format!(
                "a {what} would really be {time:?}, which is past the limit of {limit:?}"
            ));
        }
    }
    Ok(())
}

impl Lab {
    /// The lab that the kernel has to run. It keeps `speed`, for what else has to follow that.
    pub fn in_real_time(&self) -> Result<RealLab, BadInput> {
        let speed = self.speed;
        let mut lab = self.clone();
        let mut quantities = Quantities::of(&mut lab);
        quantities.scale(speed);
        if let Err(why) = quantities.check_limits() {
            return Err(BadInput(format!(
                "at speed {speed}, {why}; choose a speed nearer to 1"
            )));
        }
        lab.workload = lab.workload.map(|workload| workload.at_speed(speed));
        if let Some(flows) = &mut lab.background {
            flows.change_speed(speed);
        }
        Ok(relabel(lab))
    }

    /// Refuses a speed at which the lab cannot be run. It can still be read, since earlier releases
    /// have saved such labs.
    pub fn check_speed(&self) -> Result<(), BadInput> {
        let speed = self.speed;
        if speed.factor() > 1.0 && !self.hosts_with_own_programs().is_empty() {
            return Err(BadInput(format!(
                "at speed {speed}, the lab's own programs would need cores that are quicker than \
                 this machine's; choose a speed of 1 or less"
            )));
        }
        for host in &self.hosts {
            let one_core = host.cpu.map_or(1.0, |cpu| cpu.0.min(1.0));
            let has_quota = host.cpu.is_some() || self.slows_programs();
            if has_quota && one_core * speed.factor() < limits::LEAST_REAL_CPU.0 {
                return Err(BadInput(format!(
                    "at speed {speed}, {} would really have less than {} of a core, which is the \
                     least that the kernel can grant; choose a speed nearer to 1",
                    host.name,
                    limits::LEAST_REAL_CPU
                )));
            }
        }
        self.in_real_time().map(drop)
    }

    /// The lab at speed 1, where the file's rates and times are the real ones.
    pub fn ignoring_speed(mut self) -> RealLab {
        self.speed = Speed::REAL;
        relabel(self)
    }
}

impl RealLab {
    /// A running lab as its user thinks of it. This undoes [`Lab::in_real_time`], but for rounding
    /// and for the engine's `patience`, which no speed shortens.
    pub fn in_emulated_time(&self) -> Lab {
        let inverse = self.speed.inverse();
        let mut lab = self.clone();
        Quantities::of(&mut lab).scale(inverse);
        lab.workload = lab.workload.map(|workload| workload.at_speed(inverse));
        if let Some(flows) = &mut lab.background {
            flows.change_speed(inverse);
        }
        relabel(lab)
    }
}

/// Changes the lab's type, and none of its values.
fn relabel<From, To>(lab: Lab<From>) -> Lab<To> {
    Lab {
        name: lab.name,
        routing: lab.routing,
        routings: lab.routings,
        switch: lab.switch,
        precision: lab.precision,
        defaults: lab.defaults,
        total_memory: lab.total_memory,
        hosts: lab.hosts,
        switches: lab.switches,
        links: lab.links,
        traces: lab.traces,
        disks: lab.disks,
        services: lab.services,
        files: lab.files,
        named_agents: lab.named_agents,
        workload: lab.workload,
        background: lab.background,
        metrics: lab.metrics,
        measure: lab.measure,
        queues: lab.queues,
        speed: lab.speed,
        events: lab.events,
        time: PhantomData,
    }
}
