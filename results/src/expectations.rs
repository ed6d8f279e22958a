//! Holds results against what their lab file expects of them.

use serde::Serialize;
use testbed_labfile::study::{Claim, Expectation};

use crate::analysis::{Analysis, Cell, Measure};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    Passed,
    Failed,
    Skipped,
}

#[derive(Clone, Debug, Serialize)]
pub struct Judgement {
    pub expectation: String,
    pub outcome: Outcome,
    /// What was measured, or why nothing was.
    pub detail: String,
    /// Whether it was skipped for want of runs, rather than because it is about others.
    #[serde(skip)]
    pub is_undecided: bool,
}

fn other_routing(claim: &Claim) -> Option<&String> {
    match claim {
        Claim::QuickerThan { other, .. } | Claim::NoSlowerThan { other, .. } => Some(other),
        _ => None,
    }
}

fn in_words(routing: &str, claim: &Claim) -> String {
    let percent = |share: f64| testbed_units::Share(share);
    match *claim {
        Claim::SecondsBelow(limit) => format!("{routing} takes under {limit} s"),
        Claim::SecondsAbove(limit) => format!("{routing} takes over {limit} s"),
        Claim::BitsPerSecondAbove(rate) => {
            format!(
                "{routing} moves over {}",
                Measure::NetworkThroughput.text(rate)
            )
        }
        Claim::QuickerThan { ref other, by: 0.0 } => format!("{routing} is quicker than {other}"),
        Claim::QuickerThan { ref other, by } => {
            format!("{routing} is at least {} quicker than {other}", percent(by))
        }
        Claim::NoSlowerThan { ref other, by: 0.0 } => {
            format!("{routing} is no slower than {other}")
        }
        Claim::NoSlowerThan { ref other, by } => {
            format!("{routing} is at most {} slower than {other}", percent(by))
        }
    }
}

/// Whether the claim holds, and the figure that says so. `None` if too few runs count.
fn test(analysis: &Analysis, cell: &Cell, claim: &Claim) -> Option<(bool, String)> {
    let seconds = cell.job_seconds?.mean;
    let change = other_routing(claim)
        .and_then(|other| analysis.change(cell.point, &cell.routing, other, Measure::cost));
    let change = change.filter(|change| change.pairs >= analysis.manifest.seeds.len().min(2));
    Some(match *claim {
        Claim::SecondsBelow(limit) => (seconds < limit, Measure::JobTime.text(seconds)),
        Claim::SecondsAbove(limit) => (seconds > limit, Measure::JobTime.text(seconds)),
        Claim::BitsPerSecondAbove(least) => match cell.bits_per_second {
            Some(rate) => (
                rate.mean > least,
                Measure::NetworkThroughput.text(rate.mean),
            ),
            None => (false, "only traffic and streams have a throughput".into()),
        },
        Claim::QuickerThan { by, .. } => (
            change?.share < -by && change?.beyond_noise != Some(false),
            change?.to_string(),
        ),
        Claim::NoSlowerThan { by, .. } => (
            change?.interval.map_or(change?.share, |[low, _]| low) <= by,
            change?.to_string(),
        ),
    })
}

/// One judgement for each cell that an expectation speaks of, or one skip if there is none.
pub fn judge(analysis: &Analysis) -> Vec<Judgement> {
    let mut judgements = Vec::new();
    for Expectation { routing, at, claim } in &analysis.manifest.expectations {
        let other = other_routing(claim);
        let is_meant = |cell: &&Cell| {
            routing
                .as_ref()
                .map_or(other != Some(&cell.routing), |routing| {
                    *routing == cell.routing
                })
                && other.is_none_or(|other| analysis.manifest.routings.contains(other))
                && at
                    .iter()
                    .all(|(key, value)| cell.values.get(key) == Some(value))
        };
        let before = judgements.len();
        for cell in analysis.cells.iter().filter(is_meant) {
            let (outcome, detail) = match test(analysis, cell, claim) {
                _ if analysis.missing_runs() > 0 => {
                    (Outcome::Skipped, "the experiment is not complete".into())
                }
                None => (Outcome::Skipped, "too few trusted runs".into()),
                Some((holds, detail)) => (
                    if holds {
                        Outcome::Passed
                    } else {
                        Outcome::Failed
                    },
                    detail,
                ),
            };
            let place = Some(analysis.manifest.label(cell.point)).filter(|label| !label.is_empty());
            let expectation = in_words(&cell.routing, claim)
                + &place
                    .map(|label| format!(" at {label}"))
                    .unwrap_or_default();
            judgements.push(Judgement {
                expectation,
                outcome,
                detail,
                is_undecided: outcome == Outcome::Skipped,
            });
        }
        if judgements.len() == before {
            let expectation = in_words(routing.as_deref().unwrap_or("each routing"), claim);
            judgements.push(Judgement {
                expectation,
                outcome: Outcome::Skipped,
                detail: "not among these runs".into(),
                is_undecided: false,
            });
        }
    }
    judgements
}
