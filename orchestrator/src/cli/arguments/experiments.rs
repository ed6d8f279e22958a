//! The flags of the commands for experiments.

use std::path::PathBuf;

use clap::Args;
use testbed_labfile::limits;
use testbed_results::manifest::Shard;
use testbed_units::Speed;

use super::common::{BuildFlags, Source};

#[derive(Args)]
pub struct RunFlags {
    /// Emulated seconds for each real one: 0.1 fits a faster lab into this machine, 4 ends a long
    /// job early
    #[arg(long, value_name = "X", allow_negative_numbers = true)]
    pub speed: Option<Speed>,
    /// Save the results and a report here; the same command goes on where it stopped
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
}

#[derive(Args)]
pub struct Run {
    #[command(flatten)]
    pub source: Source,
    /// As in default, ecmp or predictive [default: the lab's own]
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
    /// Runs of each routing, with seeds that count up from --seed [default: the sweep's, or 3]
    #[arg(long, value_name = "N")]
    #[arg(value_parser = clap::value_parser!(u64).range(1..=limits::SEEDS as u64))]
    pub repeat: Option<u64>,
    /// Make only the I-th of N parts, for `report` to merge
    #[arg(long, value_name = "I/N", requires = "out")]
    pub shard: Option<Shard>,
    #[command(flatten)]
    pub flags: RunFlags,
    #[command(flatten)]
    pub build: BuildFlags,
}

#[derive(Args)]
pub struct Rerun {
    /// What --out saved, or the folder of one run in it
    #[arg(value_name = "DIR")]
    pub folder: PathBuf,
    /// Save the new results here; name DIR itself to make only the runs that it lacks
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
    /// Make only the I-th of N parts
    #[arg(long, value_name = "I/N", requires = "out")]
    pub shard: Option<Shard>,
}

#[derive(Args)]
pub struct ReportCommand {
    /// What --out saved; several are merged as shards of one experiment
    #[arg(value_name = "DIR", required = true)]
    pub folders: Vec<PathBuf>,
    /// Where to write [default: DIR, or for several, ./report]
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
    /// The point of the sweep whose runs are drawn in detail [default: the first]
    #[arg(long, value_name = "N")]
    pub point: Option<usize>,
}

#[derive(Args)]
pub struct Model {
    #[command(flatten)]
    pub source: Source,
    /// [default: default,ecmp,predictive]
    #[arg(long, value_delimiter = ',')]
    pub routing: Option<Vec<String>>,
    /// The first of the seeds to average over
    #[arg(long, default_value_t = 1, value_name = "N")]
    pub seed: u64,
    /// Take the costs of a map task from this saved run with one slot
    #[arg(long, value_name = "RUN")]
    pub from: Option<PathBuf>,
}
