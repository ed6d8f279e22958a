//! Means with 95% confidence intervals, by Student's t.

use serde::Serialize;

/// The two-sided 95% quantiles for 1 to 4 degrees of freedom, where the series is not good enough.
const FIRST_QUANTILES: [f64; 4] = [12.706, 4.303, 3.182, 2.776];
/// The Cornish-Fisher series (Abramowitz and Stegun, 26.7.5), with the normal quantile put in.
/// These are the coefficients of a polynomial in 1 / degrees of freedom, the highest power first.
const SERIES_COEFFICIENTS: [f64; 5] = [1.591, 2.556, 2.822, 2.372, 1.960];

/// The two-sided 95% quantile of Student's t, for at least one degree of freedom.
fn quantile(degrees_of_freedom: usize) -> f64 {
    if let Some(&quantile) = FIRST_QUANTILES.get(degrees_of_freedom - 1) {
        return quantile;
    }
    let mut sum = 0.0;
    for coefficient in SERIES_COEFFICIENTS {
        sum = sum / degrees_of_freedom as f64 + coefficient;
    }
    sum
}

/// A mean, and how sure it is.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Estimate {
    pub mean: f64,
    /// The sample standard deviation. One value has none.
    pub spread: Option<f64>,
    /// Half the width of the interval.
    pub margin: Option<f64>,
}

impl Estimate {
    /// Returns `None` if there are no values.
    pub fn of(values: impl IntoIterator<Item = f64>) -> Option<Self> {
        let values: Vec<f64> = values.into_iter().collect();
        if values.is_empty() {
            return None;
        }
        let count = values.len() as f64;
        let mean = values.iter().sum::<f64>() / count;
        let degrees_of_freedom = values.len() - 1;
        if degrees_of_freedom == 0 {
            return Some(Self {
                mean,
                spread: None,
                margin: None,
            });
        }
        let squares: f64 = values.iter().map(|value| (value - mean).powi(2)).sum();
        let spread = (squares / degrees_of_freedom as f64).sqrt();
        let margin = quantile(degrees_of_freedom) * spread / count.sqrt();
        Some(Self {
            mean,
            spread: Some(spread),
            margin: Some(margin),
        })
    }
}

/// How one thing differs from another, as a share of the other: -0.4 is 40% less.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Change {
    pub share: f64,
    /// The low and the high end of the confidence interval of `share`.
    pub interval: Option<[f64; 2]>,
    /// Whether the interval excludes zero. One pair cannot tell.
    pub beyond_noise: Option<bool>,
    pub pairs: usize,
}

impl Change {
    /// Each pair has the one's value and the other's, measured under the same conditions.
    pub fn of(pairs: &[[f64; 2]]) -> Option<Self> {
        let difference = Estimate::of(pairs.iter().map(|[own, other]| own - other))?;
        let base = Estimate::of(pairs.iter().map(|[_, other]| *other))?.mean;
        if base.is_nan() || base <= 0.0 {
            return None;
        }
        let interval = difference.margin.map(|margin| {
            let low = (difference.mean - margin) / base;
            let high = (difference.mean + margin) / base;
            [low, high]
        });
        let beyond_noise = interval.map(|[low, high]| low > 0.0 || high < 0.0);
        Some(Self {
            share: difference.mean / base,
            interval,
            beyond_noise,
            pairs: pairs.len(),
        })
    }
}

/// Prints `-36.4% (-38.0 to -34.8)`, and a word if that proves nothing.
impl std::fmt::Display for Change {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{:+.1}%", self.share * 100.0)?;
        let Some([low, high]) = self.interval else {
            return f.write_str(" (one pair)");
        };
        write!(f, " ({:+.1} to {:+.1})", low * 100.0, high * 100.0)?;
        if self.beyond_noise != Some(true) {
            f.write_str(", inside the noise")?;
        }
        Ok(())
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
        let noisy = Change::of(&[[9.0, 10.0], [20.5, 20.0]]).unwrap();
        assert_eq!(noisy.beyond_noise, Some(false));
        assert_eq!(Change::of(&[[9.0, 10.0]]).unwrap().beyond_noise, None);
    }
}
