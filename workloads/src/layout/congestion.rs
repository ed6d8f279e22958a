//! How long the links around each host, rack and pod would be busy with some shuffles. Reducers are
//! placed by this.

use testbed_units::{Bytes, HostId, Rate};

use crate::{Cluster, ExitRates};

/// What a link without a rate is taken to carry.
const UNSHAPED_RATE: Rate = Rate::from_bits_per_second(100_000_000_000);
/// A shuffle lasts as long as its busiest link. With each link's time raised to this power, the
/// busiest ones decide a sum, and the others still break ties.
const BUSY_TIME_POWER: i32 = 4;

/// The links between one host, rack or pod and the rest of the network.
#[derive(Clone, Default)]
struct Border {
    seconds_per_byte: f64,
    entering_bytes: f64,
    leaving_bytes: f64,
    /// The map output inside the border, of the job whose reducers are being added.
    output_inside: f64,
}

impl Border {
    /// What it costs to add `more` to the bytes that cross in one direction.
    fn cost_of_adding(&self, bytes: f64, more: f64) -> f64 {
        let cost = |bytes: f64| (bytes * self.seconds_per_byte).powi(BUSY_TIME_POWER);
        cost(bytes + more) - cost(bytes)
    }
}

/// All hosts, all racks or all pods.
struct Tier {
    /// For each host, the position in `borders` of the one around it.
    border_of: Vec<usize>,
    borders: Vec<Border>,
}

impl Tier {
    fn new(cluster: &Cluster, border_of: Vec<usize>, rate: fn(&ExitRates) -> Option<Rate>) -> Self {
        let count = border_of.iter().max().map_or(0, |last| last + 1);
        let mut borders = vec![Border::default(); count];
        for (host, &border) in border_of.iter().enumerate() {
            let rate = cluster.exit_rates.get(host).and_then(rate);
            let bits_per_second = rate.unwrap_or(UNSHAPED_RATE).bits_per_second();
            borders[border].seconds_per_byte = f64::from(u8::BITS) / bits_per_second as f64;
        }
        Self { border_of, borders }
    }
}

pub(super) struct Congestion {
    tiers: [Tier; 3],
    /// All map output of the job whose reducers are being added.
    output: f64,
}

impl Congestion {
    /// An idle network.
    pub fn new(cluster: &Cluster) -> Self {
        let hosts = (0..cluster.size()).collect();
        let tiers = [
            Tier::new(cluster, hosts, |rates| rates.host),
            Tier::new(cluster, cluster.racks.clone(), |rates| rates.rack),
            Tier::new(cluster, cluster.pods.clone(), |rates| rates.pod),
        ];
        Self { tiers, output: 0.0 }
    }

    /// Turns to the job that has so much map output on each host.
    pub fn begin_job(&mut self, outputs: &[Bytes]) {
        self.output = outputs.iter().map(|output| output.0 as f64).sum();
        for tier in &mut self.tiers {
            for border in &mut tier.borders {
                border.output_inside = 0.0;
            }
            for (&border, output) in tier.border_of.iter().zip(outputs) {
                tier.borders[border].output_inside += output.0 as f64;
            }
        }
    }

    /// Adds a reducer that has yet to fetch this share of the job's map output.
    pub fn add_reducer(&mut self, host: HostId, share: f64) {
        for tier in &mut self.tiers {
            let own_border = tier.border_of[host.0];
            for (index, border) in tier.borders.iter_mut().enumerate() {
                if index == own_border {
                    border.entering_bytes += share * (self.output - border.output_inside);
                } else {
                    border.leaving_bytes += share * border.output_inside;
                }
            }
        }
    }

    /// How much such a reducer would burden the links: what has to come in to `host`, less what no
    /// longer has to go out. The number means something only beside that of another host.
    pub fn cost_of_reducer(&self, host: HostId, share: f64) -> f64 {
        let mut cost = 0.0;
        for tier in &self.tiers {
            let border = &tier.borders[tier.border_of[host.0]];
            let from_outside = share * (self.output - border.output_inside);
            let from_inside = share * border.output_inside;
            cost += border.cost_of_adding(border.entering_bytes, from_outside);
            cost -= border.cost_of_adding(border.leaving_bytes, from_inside);
        }
        cost
    }
}
