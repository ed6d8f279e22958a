//! Finished pictures. Each goes on the page and into a file of its own.

use super::chart::Chart;
use crate::drawing::Heading;

pub(super) struct Figure {
    /// A new kind of name must be added to `old_plots.rs`.
    pub file_stem: String,
    pub svg: String,
}

impl Figure {
    pub fn of_chart(file_stem: &str, heading: &Heading, chart: Chart) -> Self {
        Self {
            file_stem: file_stem.into(),
            svg: chart.finish(heading),
        }
    }
}

/// The figures of one metric's means.
pub(super) struct Means {
    pub sweeps: Vec<Figure>,
    pub overview: Option<Figure>,
}

impl Means {
    pub fn all(&self) -> impl Iterator<Item = &Figure> {
        self.sweeps.iter().chain(&self.overview)
    }
}

/// The figures of single runs, by the section of the page that they go in.
#[derive(Default)]
pub(super) struct Details {
    pub flows: Vec<Figure>,
    pub traces: Vec<Figure>,
    pub job_times: Vec<Figure>,
    pub job_timelines: Vec<Figure>,
    pub reroutes: Vec<Figure>,
    pub loads: Vec<Figure>,
    pub use_over_time: Vec<Figure>,
    pub tasks: Vec<Figure>,
    pub transfers: Vec<Figure>,
    pub connections: Vec<Figure>,
}

impl Details {
    pub fn all(&self) -> impl Iterator<Item = &Figure> {
        let sections = [
            &self.flows,
            &self.traces,
            &self.job_times,
            &self.job_timelines,
            &self.reroutes,
            &self.loads,
            &self.use_over_time,
            &self.tasks,
            &self.transfers,
            &self.connections,
        ];
        sections.into_iter().flatten()
    }
}
