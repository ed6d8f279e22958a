//! Means with 95% confidence intervals, by Student's t.

use serde::Serialize;

/// Two-sided 95% for 1, 2, … degrees of freedom, as far as the series in `quantile` is not good enough.
const FIRST_QUANTILES: [f64; 4] = [12.706, 4.303, 3.182, 2.776];

/// The Cornish-Fisher series (Abramowitz and Stegun, 26.7.5), with the normal quantile put in.
fn quantile(freedom: usize) -> f64 {
    let series = || {
        [1.591, 2.556, 2.822, 2.372, 1.960]
            .iter()
            .fold(0.0, |sum, term| sum / freedom as f64 + term)
    };
    FIRST_QUANTILES
        .get(freedom - 1)
        .copied()
        .unwrap_or_else(series)
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Estimate {
    pub mean: f64,
    /// The sample standard deviation. One value has none.
    pub spread: Option<f64>,
    /// Half the width of the interval.
    pub margin: Option<f64>,
}

impl Estimate {
    pub fn of(values: impl IntoIterator<Item = f64>) -> Option<Self> {
        let values: Vec<_> = values.into_iter().collect();
        let (count, freedom) = (values.len() as f64, values.len().checked_sub(1)?);
        let mean = values.iter().sum::<f64>() / count;
        let spread = (freedom > 0).then(|| {
            (values
                .iter()
                .map(|value| (value - mean).powi(2))
                .sum::<f64>()
                / freedom as f64)
                .sqrt()
        });
        Some(Self {
            mean,
            spread,
            margin: spread.map(|spread| quantile(freedom) * spread / count.sqrt()),
        })
    }
}

/// How one thing differs from another, as a share of the other: -0.4 is 40% less.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Change {
    pub share: f64,
    pub interval: Option<[f64; 2]>,
    /// Whether the interval excludes zero. One pair cannot tell.
    pub beyond_noise: Option<bool>,
    pub pairs: usize,
}

impl Change {
    /// From pairs of the one's value and the other's, each made under the same conditions.
    pub fn of(pairs: &[[f64; 2]]) -> Option<Self> {
        let difference = Estimate::of(pairs.iter().map(|[own, other]| own - other))?;
        let base = Estimate::of(pairs.iter().map(|[_, other]| *other))
            .filter(|base| base.mean > 0.0)?
            .mean;
        let interval = difference
            .margin
            .map(|margin| [-margin, margin].map(|side| (difference.mean + side) / base));
        let beyond_noise = interval.map(|[low, high]| low > 0.0 || high < 0.0);
        Some(Self {
            share: difference.mean / base,
            interval,
            beyond_noise,
            pairs: pairs.len(),
        })
    }
}

/// `-36.4% (-38.0 to -34.8)`, and a word if that proves nothing.
impl std::fmt::Display for Change {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{:+.1}%", self.share * 100.0)?;
        let Some([low, high]) = self.interval else {
            return f.write_str(" (one pair)");
        };
        write!(f, " ({:+.1} to {:+.1})", low * 100.0, high * 100.0)?;
        f.write_str(if self.beyond_noise == Some(true) {
            ""
        } else {
            ", inside the noise"
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quantiles_are_those_of_the_printed_tables() {
        for (freedom, printed) in [
            (2, 4.303),
            (5, 2.571),
            (9, 2.262),
            (30, 2.042),
            (1000, 1.962),
        ] {
            assert!((quantile(freedom) - printed).abs() < 0.002, "{freedom}");
        }
    }

    #[test]
    fn pairing_finds_a_small_steady_gain_among_large_differences_of_seeds() {
        let change = Change::of(&[[9.0, 10.0], [19.1, 20.0], [28.9, 30.0]]).unwrap();
        assert_eq!(change.to_string(), "-5.0% (-6.2 to -3.8)");
        assert_eq!(
            Change::of(&[[9.0, 10.0], [20.5, 20.0]])
                .unwrap()
                .beyond_noise,
            Some(false)
        );
        assert_eq!(Change::of(&[[9.0, 10.0]]).unwrap().beyond_noise, None);
    }
}
