//! Plays coflows through with fluid flows. All flows of a coflow start at its arrival.

use std::time::Duration;

use super::hardware::{Hardware, Router};
use super::resources::Resources;
use super::simulation::Times;
use crate::coflow::Coflows;

pub fn replay(coflows: &Coflows, hardware: &Hardware, router: &mut dyn Router) -> Times {
    let mut resources = Resources::new(hardware, router);
    let mut job_ends: Vec<Duration> = coflows.jobs.iter().map(|job| job.arrival).collect();
    let mut arrivals = coflows.jobs.iter().enumerate().peekable();
    let mut running_flows = 0;
    let mut now = 0.0;
    loop {
        while let Some((job, coflow)) =
            arrivals.next_if(|(_, next)| next.arrival.as_secs_f64() <= now)
        {
            let shuffle = coflow.shuffle(coflows.size_scale);
            resources.announce(job, shuffle.size());
            for flow in shuffle.flows() {
                resources.start_transfer(flow, job, job);
                running_flows += 1;
            }
        }
        let next_arrival = match arrivals.peek() {
            Some((_, next)) => next.arrival.as_secs_f64(),
            None if running_flows > 0 => f64::MAX,
            None => break,
        };
        let most_seconds = next_arrival - now;
        let advance = resources.advance(most_seconds);
        if advance.seconds < most_seconds {
            now += advance.seconds;
        } else {
            now = next_arrival;
        }
        for job in advance.ended {
            running_flows -= 1;
            job_ends[job] = Duration::try_from_secs_f64(now).unwrap_or(Duration::MAX);
        }
    }
    Times {
        map_stage: Duration::ZERO,
        whole: job_ends.iter().copied().max().unwrap_or_default(),
        job_ends,
    }
}
