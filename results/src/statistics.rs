//! Percentiles, fairness, means and changes in percent. Intervals are of 95%, by Student's t.

use serde::Serialize;
use statrs::distribution::{ContinuousCDF, StudentsT};

/// A two-sided interval of 95% ends at this quantile.
const UPPER_QUANTILE: f64 = 0.975;
/// A share is rounded to a multiple of one over this, so that the last bits of a logarithm do not
/// put a loss of exactly 10% over an allowance of 10%.
const STEPS_PER_SHARE: f64 = 1e12;
/// An interval from two unlike pairs can end at a number of dozens of digits.
const LARGEST_PRINTED_PERCENT: f64 = 10_000.0;

/// The two-sided 95% quantile of Student's t. There is none without a degree of freedom.
fn quantile(degrees_of_freedom: usize) -> Option<f64> {
    let distribution = StudentsT::new(0.0, 1.0, degrees_of_freedom as f64).ok()?;
    Some(distribution.inverse_cdf(UPPER_QUANTILE))
}

/// The percentile by nearest rank: the least value that `percent` of all values do not exceed.
pub fn percentile(sorted_values: &[f64], percent: usize) -> Option<f64> {
    let rank = (sorted_values.len() * percent).div_ceil(100);
    sorted_values.get(rank.checked_sub(1)?).copied()
}

/// Jain's index: 1 if all get the same, and 1/n if one of n gets all. `None` if nobody gets
/// anything.
pub fn fairness(amounts: &[f64]) -> Option<f64> {
    let sum: f64 = amounts.iter().sum();
    let squares: f64 = amounts.iter().map(|amount| amount * amount).sum();
    (squares > 0.0).then(|| sum * sum / (amounts.len() as f64 * squares))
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
        let Some(quantile) = quantile(degrees_of_freedom) else {
            return Some(Self {
                mean,
                spread: None,
                margin: None,
            });
        };
        let squares: f64 = values.iter().map(|value| (value - mean).powi(2)).sum();
        let spread = (squares / degrees_of_freedom as f64).sqrt();
        let margin = quantile * spread / count.sqrt();
        Some(Self {
            mean,
            spread: Some(spread),
            margin: Some(margin),
        })
    }
}

/// How one thing differs from another, as a share of the other: -0.4 is 40% less.
///
/// The mean and the interval are taken of the logarithm of each pair's ratio. A long run thus
/// weighs no more than a short one, and swapping the two sides gives the inverse ratio.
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
    /// Each pair has the one's value and the other's, measured under the same conditions. Returns
    /// `None` if there are no pairs, or if a value is not positive.
    pub fn of(pairs: &[[f64; 2]]) -> Option<Self> {
        let log_ratio = Estimate::of(pairs.iter().map(|[own, other]| own.ln() - other.ln()))?;
        if !log_ratio.mean.is_finite() {
            return None;
        }
        let interval = log_ratio.margin.map(|margin| {
            let low = share_of_log_ratio(log_ratio.mean - margin);
            let high = share_of_log_ratio(log_ratio.mean + margin);
            [low, high]
        });
        let beyond_noise = interval.map(|[low, high]| low > 0.0 || high < 0.0);
        Some(Self {
            share: share_of_log_ratio(log_ratio.mean),
            interval,
            beyond_noise,
            pairs: pairs.len(),
        })
    }
}

fn share_of_log_ratio(log_ratio: f64) -> f64 {
    (log_ratio.exp_m1() * STEPS_PER_SHARE).round() / STEPS_PER_SHARE
}

/// Prints `-36.4% (-38.0 to -34.8)`, and a word if that proves nothing.
impl std::fmt::Display for Change {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{:+.1}%", self.share * 100.0)?;
        let Some([low, high]) = self.interval else {
            return f.write_str(" (one pair)");
        };
        write!(f, " ({:+.1} to ", low * 100.0)?;
        let high_percent = high * 100.0;
        if high_percent > LARGEST_PRINTED_PERCENT {
            write!(f, "over {LARGEST_PRINTED_PERCENT:+})")?;
        } else {
            write!(f, "{high_percent:+.1})")?;
        }
        if self.beyond_noise != Some(true) {
            f.write_str(", inside the noise")?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[track_caller]
    fn assert_close(value: f64, expected: f64) {
        assert!((value - expected).abs() < 0.0005, "{value}, not {expected}");
    }

    /// The values are from `scipy.stats.t.ppf(0.975, freedom)`.
    #[test]
    fn quantiles_are_those_of_scipy() {
        for (freedom, expected) in [
            (1, 12.70620),
            (2, 4.30265),
            (3, 3.18245),
            (4, 2.77645),
            (5, 2.57058),
            (6, 2.44691),
            (9, 2.26216),
            (30, 2.04227),
            (1000, 1.96234),
        ] {
            assert_close(quantile(freedom).unwrap(), expected);
        }
    }

    /// The values are from `scipy.stats.ttest_1samp`, on the first group of Student's sleep data.
    #[test]
    fn an_estimate_is_that_of_scipy() {
        let estimate =
            Estimate::of([0.7, -1.6, -0.2, -1.2, -0.1, 3.4, 3.7, 0.8, 0.0, 2.0]).unwrap();
        assert_close(estimate.mean, 0.75);
        assert_close(estimate.spread.unwrap(), 1.78901);
        assert_close(estimate.margin.unwrap(), 1.27978);
        assert_eq!(Estimate::of([3.0]).unwrap().margin, None);
        assert_eq!(Estimate::of([]), None);
    }

    /// The values are from `scipy.stats.ttest_1samp`, on the logarithms of the ratios.
    #[test]
    fn changes_are_those_of_scipy() {
        let text = |pairs: &[[f64; 2]]| Change::of(pairs).unwrap().to_string();
        assert_eq!(
            text(&[[9.0, 10.0], [19.1, 20.0], [28.9, 30.0]]),
            "-6.1% (-14.3 to +2.9), inside the noise"
        );
        assert_eq!(
            text(&[[9.0, 10.0], [20.5, 20.0]]),
            "-4.0% (-58.0 to +119.4), inside the noise"
        );
        assert_eq!(
            text(&[[10.0, 10.0], [30.0, 10.0]]),
            "+73.2% (-99.8 to over +10000), inside the noise"
        );
        let slower = [
            [12.0, 10.0],
            [13.0, 11.0],
            [15.0, 12.0],
            [11.0, 10.0],
            [14.0, 11.0],
            [16.0, 12.0],
        ];
        assert_eq!(text(&slower), "+22.1% (+13.8 to +30.9)");
    }

    #[test]
    fn one_pair_has_no_interval_and_equal_pairs_show_no_change() {
        let single = Change::of(&[[9.0, 10.0]]).unwrap();
        assert_eq!(single.to_string(), "-10.0% (one pair)");
        assert_eq!(single.beyond_noise, None);
        let equal = Change::of(&[[9.0, 9.0], [20.0, 20.0]]).unwrap();
        assert_eq!(equal.beyond_noise, Some(false));
    }

    #[test]
    fn fairness_runs_from_one_in_n_to_one() {
        assert_eq!(fairness(&[3.0, 3.0, 3.0]), Some(1.0));
        assert_eq!(fairness(&[0.0, 5.0, 0.0, 0.0]), Some(0.25));
        assert_eq!(fairness(&[1.0, 3.0]), Some(0.8));
        assert_eq!(fairness(&[0.0, 0.0]), None);
    }

    #[test]
    fn only_positive_values_have_a_change() {
        assert_eq!(Change::of(&[]), None);
        for pair in [[0.0, 1.0], [1.0, 0.0], [-1.0, -2.0], [f64::NAN, 1.0]] {
            assert_eq!(Change::of(&[[1.0, 2.0], pair]), None, "{pair:?}");
        }
    }
}
