//! Job times by routing. The field names are the keys of `--json`.

use serde::Serialize;

use super::RunResult;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Summary {
    pub routing: String,
    pub runs: usize,
    pub sorted_runs: usize,
    /// These count sorted runs only.
    pub mean_seconds: Option<f64>,
    /// The sample standard deviation.
    pub spread_seconds: Option<f64>,
    /// Of the mean, against the baseline's: -0.4 is 40% quicker.
    pub change: Option<f64>,
    pub share_placed_in_advance: Option<f64>,
}

fn mean(values: &[f64]) -> Option<f64> {
    (!values.is_empty()).then(|| values.iter().sum::<f64>() / values.len() as f64)
}

fn spread(values: &[f64]) -> Option<f64> {
    let mean = mean(values).filter(|_| values.len() > 1)?;
    Some(
        (values.iter().map(|value| (value - mean).powi(2)).sum::<f64>()
            / (values.len() - 1) as f64)
            .sqrt(),
    )
}

/// One summary for each of `routings`, in that order.
pub fn summarise(routings: &[String], baseline: &str, runs: &[RunResult]) -> Vec<Summary> {
    let of = |routing: &str| runs.iter().filter(|run| run.routing == routing).collect::<Vec<_>>();
    let times = |routing: &str| {
        of(routing).iter().filter(|run| run.sorted).map(|run| run.job_seconds).collect::<Vec<_>>()
    };
    let summary = |routing: &String| {
        let shares: Vec<_> =
            of(routing).iter().filter_map(|run| run.prediction?.share_placed_in_advance).collect();
        let (own, base) = (times(routing), mean(&times(baseline)).filter(|_| routing != baseline));
        Summary {
            routing: routing.clone(),
            runs: of(routing).len(),
            sorted_runs: own.len(),
            mean_seconds: mean(&own),
            spread_seconds: spread(&own),
            change: mean(&own).zip(base).map(|(own, base)| own / base - 1.0),
            share_placed_in_advance: mean(&shares),
        }
    };
    routings.iter().map(summary).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn spread_is_the_sample_standard_deviation() {
        assert_eq!(super::spread(&[1.0, 3.0, 5.0]), Some(2.0));
        assert_eq!(super::spread(&[1.0]), None);
    }
}
