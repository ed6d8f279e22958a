//! The flags of the commands for experiments.

use std::path::PathBuf;

use clap::Args;
use testbed_labfile::limits;
use testbed_results::manifest::Shard;
use testbed_units::Speed;

use super::common::{BuildFlags, Source};

#[derive(Args)]
pub struct RunFlags {
    /// Run in slow motion (0.5) to spare the CPU, or fast-forward (4) to end sooner; results are
    /// scaled back, and no run is made again at another speed
    #[arg(long, value_name = "X", allow_negative_numbers = true)]
    pub speed: Option<Speed>,
    /// Save the results and a report in this folder; repeat the command to resume
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
}

#[derive(Args)]
pub struct Retries {
    /// How often to make a run again, each time at a lower speed, if the machine fell behind
    #[arg(long = "retries", value_name = "N", default_value_t = 3)]
    #[arg(value_parser = clap::value_parser!(u32).range(..=20))]
    pub most: u32,
}

#[derive(Args)]
pub struct Run {
    #[command(flatten)]
    pub source: Source,
    /// How paths are chosen, such as default, ecmp or predictive [default: the lab's own]
    #[arg(long)]
    pub routing: Option<String>,
    #[command(flatten)]
    pub flags: RunFlags,
    #[command(flatten)]
    pub build: BuildFlags,
}

#[derive(Args)]
pub struct Compare {
    #[command(flatten)]
    pub source: Source,
    /// The routings to compare [default: the sweep's, or default,ecmp,predictive]
    #[arg(long, value_delimiter = ',')]
    pub routing: Option<Vec<String>>,
    /// Compare along `scenario` or a swept key, with its first value as the baseline; only the
    /// lab's own routing is then run, unless routings are named [default: routing]
    #[arg(long, value_name = "KEY")]
    pub by: Option<String>,
    /// How often to run each routing, each time with the next seed [default: the sweep's, or 3]
    #[arg(long, value_name = "N")]
    #[arg(value_parser = clap::value_parser!(u64).range(1..=limits::SEEDS as u64))]
    pub repeat: Option<u64>,
    /// Split the runs into N parts and make only part I; `report` merges the parts
    #[arg(long, value_name = "I/N", requires = "out")]
    pub shard: Option<Shard>,
    #[command(flatten)]
    pub retries: Retries,
    #[command(flatten)]
    pub flags: RunFlags,
    #[command(flatten)]
    pub build: BuildFlags,
}

#[derive(Args)]
pub struct Rerun {
    /// A folder of results, or the folder of one run in it
    #[arg(value_name = "DIR")]
    pub folder: PathBuf,
    /// Save the new results here; name DIR itself to make only the runs that it lacks
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
    /// Split the runs into N parts and make only part I
    #[arg(long, value_name = "I/N", requires = "out")]
    pub shard: Option<Shard>,
    #[command(flatten)]
    pub retries: Retries,
}

#[derive(Args)]
pub struct ReportCommand {
    /// A folder of results; several are merged as parts of one experiment
    #[arg(value_name = "DIR", required = true)]
    pub folders: Vec<PathBuf>,
    /// The folder for the report [default: DIR itself, or ./report if there are several]
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
    /// Compare along `routing`, `scenario` or a swept key [default: as the runs were compared]
    #[arg(long, value_name = "KEY")]
    pub by: Option<String>,
    /// Which setting of the sweep to draw in detail, counted from 1 [default: the first]
    #[arg(long, value_name = "N")]
    pub point: Option<usize>,
}

#[derive(Args)]
pub struct Model {
    #[command(flatten)]
    pub source: Source,
    /// The routings to predict [default: default,ecmp,predictive]
    #[arg(long, value_delimiter = ',')]
    pub routing: Option<Vec<String>>,
    /// The first of the seeds to average over
    #[arg(long, default_value_t = 1, value_name = "N")]
    pub seed: u64,
    /// Take the costs of a map task from this saved run with one slot
    #[arg(long, value_name = "RUN")]
    pub from: Option<PathBuf>,
}
