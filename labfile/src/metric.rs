//! The figures that a run can have. Tables, plots, `measure:` and expectations treat them all
//! alike, whether they are built in or reported by the user's programs.

use testbed_workloads::Workload;

use crate::Lab;
pub use crate::own_metric::{Better, Combine, OwnMetric};

pub const JOB_SECONDS: &str = "job_seconds";
pub const MEAN_JOB_SECONDS: &str = "mean_job_seconds";
pub const P95_JOB_SECONDS: &str = "p95_job_seconds";
pub const BITS_PER_SECOND: &str = "bits_per_second";
pub const RETRANSMITTED_PACKETS: &str = "retransmitted_packets";
pub const FAIRNESS: &str = "fairness";
pub const MEAN_FLOW_SECONDS: &str = "mean_flow_seconds";
pub const P99_FLOW_SECONDS: &str = "p99_flow_seconds";
pub const P99_SMALL_FLOW_SECONDS: &str = "p99_small_flow_seconds";
pub const MEAN_SLOWDOWN: &str = "mean_slowdown";
pub const P99_SLOWDOWN: &str = "p99_slowdown";
pub const CARRIED_LOAD: &str = "carried_load";

/// Each with its name, its words, its unit, its better end, and the runs that have it.
#[rustfmt::skip]
const BUILT_IN: [(&str, &str, Unit, Better, Scope); 12] = [
    (JOB_SECONDS, "job time", SECONDS, Better::Lower, Scope::All),
    (MEAN_JOB_SECONDS, "mean job time", FINE_SECONDS, Better::Lower, Scope::Jobs),
    (P95_JOB_SECONDS, "p95 job time", FINE_SECONDS, Better::Lower, Scope::Jobs),
    (BITS_PER_SECOND, "throughput", MEGABITS, Better::Higher, Scope::Patterns),
    (RETRANSMITTED_PACKETS, "retransmitted packets", COUNT, Better::Lower, Scope::BuiltIn),
    (FAIRNESS, "fairness", INDEX, Better::Higher, Scope::Traffic),
    (MEAN_FLOW_SECONDS, "mean flow time", MILLISECONDS, Better::Lower, Scope::Flows),
    (P99_FLOW_SECONDS, "p99 flow time", MILLISECONDS, Better::Lower, Scope::Flows),
    (P99_SMALL_FLOW_SECONDS, "p99 of small flows", MILLISECONDS, Better::Lower, Scope::Flows),
    (MEAN_SLOWDOWN, "mean slowdown", RATIO, Better::Lower, Scope::Flows),
    (P99_SLOWDOWN, "p99 slowdown", RATIO, Better::Lower, Scope::Flows),
    (CARRIED_LOAD, "carried load", PERCENT, Better::Higher, Scope::Flows),
];

const SECONDS: Unit = Unit::new("s", 1.0, Some(2));
/// Most jobs of a trace take a fraction of a second.
const FINE_SECONDS: Unit = Unit::new("s", 1.0, Some(3));
const MILLISECONDS: Unit = Unit::new("ms", 1e-3, None);
const MEGABITS: Unit = Unit::new("Mbit/s", 1e6, None);
const MEGABYTES: Unit = Unit::new("MB/s", 8e6, None);
const PERCENT: Unit = Unit::new("%", 0.01, Some(1));
const COUNT: Unit = Unit::new("", 1.0, Some(0));
const INDEX: Unit = Unit::new("", 1.0, Some(3));
const RATIO: Unit = Unit::new("", 1.0, Some(2));

/// How a figure is shown.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Unit<'a> {
    pub name: &'a str,
    /// What one of it is as a saved figure. Built-in ones are saved in seconds or bits per second.
    pub size: f64,
    /// `None` stands for three significant digits.
    decimals: Option<usize>,
}

impl<'a> Unit<'a> {
    const fn new(name: &'a str, size: f64, decimals: Option<usize>) -> Self {
        Self {
            name,
            size,
            decimals,
        }
    }
}

/// Which runs have a metric.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    All,
    Jobs,
    /// Traffic and streams.
    Patterns,
    /// Those of any workload but a command.
    BuiltIn,
    Traffic,
    Flows,
    /// Those of a lab that declares it.
    Own,
}

impl Scope {
    /// A lab without a workload may get any, from a sweep or from another file.
    fn covers(self, lab: &Lab) -> bool {
        let Some(workload) = &lab.workload else {
            return true;
        };
        match self {
            Self::All | Self::Own => true,
            // A command may report some.
            Self::Jobs => !workload.arrivals().is_empty() || !workload.is_built_in(),
            Self::Patterns => workload.traffic().is_some() || workload.streams().is_some(),
            Self::BuiltIn => workload.is_built_in(),
            Self::Traffic => workload.traffic().is_some() || workload.flows().is_some(),
            Self::Flows => workload.flows().is_some(),
        }
    }

    /// Why a run lacks a metric of this scope.
    pub fn why_not_measured(self) -> &'static str {
        match self {
            Self::Jobs => "it is taken over jobs, and this workload has none",
            Self::Patterns => "only traffic and streams have a throughput",
            Self::BuiltIn => "these runs have no count of retransmitted packets",
            Self::Traffic => "only the workloads traffic and flows have it",
            Self::Flows => "it is taken over flows, and this workload has none of that kind",
            Self::All | Self::Own => "these runs have not reported it",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Metric<'a> {
    /// Its key in lab files and in results.
    pub name: &'a str,
    /// What headings and sentences call it.
    pub words: &'a str,
    pub unit: Unit<'a>,
    pub better: Better,
    pub scope: Scope,
}

impl Metric<'static> {
    pub const JOB_TIME: Self = Self::built_in(0);
    pub const MEAN_JOB_TIME: Self = Self::built_in(1);
    pub const P95_JOB_TIME: Self = Self::built_in(2);
    pub const THROUGHPUT: Self = Self::built_in(3);
    pub const RETRANSMITTED: Self = Self::built_in(4);

    const fn built_in(position: usize) -> Self {
        let (name, words, unit, better, scope) = BUILT_IN[position];
        Self {
            name,
            words,
            unit,
            better,
            scope,
        }
    }
}

impl Metric<'_> {
    /// Whether its figures are seconds.
    pub fn is_time(self) -> bool {
        self.unit == MILLISECONDS || self.unit.name == "s"
    }

    /// Whether it is shown even where it is not the measure. Those of jobs have a table of their
    /// own.
    pub fn is_always_shown(self) -> bool {
        matches!(self.scope, Scope::Own | Scope::Flows | Scope::Traffic)
    }

    pub fn is_throughput_of_disks(self) -> bool {
        self.unit == MEGABYTES
    }

    /// A figure as it stands before its unit.
    pub fn number(self, figure: f64) -> String {
        let value = figure / self.unit.size;
        match self.unit.decimals {
            Some(decimals) => format!("{value:.decimals$}"),
            None => three_digits(value),
        }
    }

    /// A figure with its unit.
    pub fn text(self, figure: f64) -> String {
        let number = self.number(figure);
        match self.unit.name {
            "" => number,
            "%" => number + "%",
            unit => format!("{number} {unit}"),
        }
    }
}

/// Rounds to three significant digits, but keeps all whole ones.
fn three_digits(value: f64) -> String {
    if value != 0.0 && !(1e-6..1e15).contains(&value.abs()) {
        return format!("{value:.2e}");
    }
    let decimals = (2.0 - value.abs().log10().floor()).clamp(0.0, 8.0);
    let factor = 10f64.powf(decimals);
    ((value * factor).round() / factor).to_string()
}

impl Lab {
    /// The lab's own metrics, and then the built-in ones, whether or not its runs have those.
    pub fn known_metrics(&self) -> Vec<Metric<'_>> {
        let mut metrics = Vec::new();
        for own in &self.metrics {
            metrics.push(Metric {
                name: &own.name,
                words: &own.name,
                unit: Unit::new(&own.unit, 1.0, None),
                better: own.better,
                scope: Scope::Own,
            });
        }
        let is_about_disks = self.workload.as_ref().and_then(Workload::streams).is_some();
        for mut metric in (0..BUILT_IN.len()).map(Metric::built_in) {
            if is_about_disks && metric == Metric::THROUGHPUT {
                metric.unit = MEGABYTES;
            }
            if self.metrics.iter().all(|own| own.name != metric.name) {
                metrics.push(metric);
            }
        }
        metrics
    }

    pub fn metric(&self, name: &str) -> Option<Metric<'_>> {
        let mut metrics = self.known_metrics().into_iter();
        metrics.find(|metric| metric.name == name)
    }

    pub fn can_measure(&self, metric: Metric) -> bool {
        metric.scope.covers(self)
    }

    /// What a comparison ranks the lab's runs by.
    pub fn ranking_metric(&self) -> Metric<'_> {
        let usual = match self.workload {
            Some(Workload::Traffic(_) | Workload::Streams(_)) => BITS_PER_SECOND,
            Some(Workload::Flows(_)) => MEAN_FLOW_SECONDS,
            Some(Workload::MapReduce { .. } | Workload::Coflows(_) | Workload::Command { .. })
            | None => JOB_SECONDS,
        };
        let name = self.measure.as_deref().unwrap_or(usual);
        self.metric(name).unwrap_or(Metric::JOB_TIME)
    }
}
