//! How large flows are.

use serde::{Deserialize, Serialize};
use testbed_units::Bytes;

/// Bytes, and the percentage of flows that are no larger.
type Table = &'static [(u64, f64)];

/// From the cluster of DCTCP (Alizadeh et al., SIGCOMM 2010).
#[rustfmt::skip]
const WEB_SEARCH: Table = &[
    (0, 0.0), (10_000, 15.0), (20_000, 20.0), (30_000, 30.0), (50_000, 40.0), (80_000, 53.0),
    (200_000, 60.0), (1_000_000, 70.0), (2_000_000, 80.0), (5_000_000, 90.0), (10_000_000, 97.0),
    (30_000_000, 100.0),
];
/// From the cluster of VL2 (Greenberg et al., SIGCOMM 2009).
#[rustfmt::skip]
const DATA_MINING: Table = &[
    (0, 0.0), (180, 10.0), (216, 20.0), (560, 30.0), (900, 40.0), (1100, 50.0), (1870, 60.0),
    (3160, 70.0), (10_000, 80.0), (400_000, 90.0), (3_160_000, 95.0), (100_000_000, 98.0),
    (1_000_000_000, 100.0),
];
/// From Facebook's Hadoop racks (Roy et al., SIGCOMM 2015).
#[rustfmt::skip]
const HADOOP: Table = &[
    (0, 0.0), (100, 1.0), (200, 2.0), (300, 5.0), (350, 15.0), (400, 20.0), (500, 30.0),
    (600, 40.0), (700, 50.0), (1000, 60.0), (2000, 67.0), (7000, 70.0), (30_000, 72.0),
    (50_000, 82.0), (80_000, 87.0), (120_000, 90.0), (300_000, 95.0), (1_000_000, 97.5),
    (2_000_000, 99.0), (10_000_000, 100.0),
];
const BY_NAME: [(&str, Table); 3] = [
    ("web-search", WEB_SEARCH),
    ("data-mining", DATA_MINING),
    ("hadoop", HADOOP),
];

/// A cumulative distribution. Sizes between two rows are spread evenly.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sizes {
    /// Each has a size and the share of flows that are no larger. Neither column falls, and the
    /// last share is 1.
    pub rows: Vec<(Bytes, f64)>,
}

impl Sizes {
    pub fn names() -> impl Iterator<Item = &'static str> {
        BY_NAME.iter().map(|(name, _)| *name)
    }

    pub fn named(name: &str) -> Option<Self> {
        let (_, table) = BY_NAME.iter().find(|(known, _)| *known == name)?;
        let rows = table
            .iter()
            .map(|&(size, percent)| (Bytes(size), percent / 100.0));
        Some(Self {
            rows: rows.collect(),
        })
    }

    /// The bytes that a `share` of all flows do not exceed.
    pub fn quantile(&self, share: f64) -> f64 {
        let above = self.rows.partition_point(|&(_, up_to)| up_to < share);
        let above = above.min(self.rows.len() - 1);
        let (high, high_share) = self.rows[above];
        let Some(&(low, low_share)) = self.rows[..above].last() else {
            return high.0 as f64;
        };
        let along = (share - low_share) / (high_share - low_share);
        low.0 as f64 + along * (high.0 - low.0) as f64
    }

    pub fn mean(&self) -> f64 {
        let (first, first_share) = self.rows[0];
        let mut mean = first.0 as f64 * first_share;
        for [(low, low_share), (high, high_share)] in self.rows.array_windows() {
            mean += (low.0 + high.0) as f64 / 2.0 * (high_share - low_share);
        }
        mean
    }
}
