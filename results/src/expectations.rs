//! Checks results against what their lab file expects of them.

use serde::Serialize;
use testbed_labfile::metric::{Metric, Scope};
use testbed_labfile::study::{Claim, Expectation};
use testbed_units::Share;

use crate::analysis::{Analysis, Cell, Change, Estimate};

/// Two cells are compared on at least this many seeds, unless the experiment has fewer.
const FEWEST_PAIRS: usize = 2;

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
    /// What was measured, or why nothing was. Any warnings follow.
    pub detail: String,
    /// Whether it was skipped for want of runs, rather than because it is about others.
    #[serde(skip)]
    pub is_undecided: bool,
    /// The position of its expectation in the lab's list. One can give many judgements.
    #[serde(skip)]
    pub number: usize,
}

/// Whether a claim is true of one cell.
struct Check {
    holds: bool,
    /// The figure that says so.
    detail: String,
    /// Whether the claim is true of some value in the figure's interval.
    may_hold: bool,
}

impl Check {
    fn of_mean(estimate: Estimate, claim: impl Fn(f64) -> bool, detail: String) -> Self {
        let margin = estimate.margin.unwrap_or(0.0);
        Self {
            holds: claim(estimate.mean),
            may_hold: claim(estimate.mean - margin) || claim(estimate.mean + margin),
            detail,
        }
    }
}

/// The metric that an expectation is about.
fn metric_of<'a>(analysis: &Analysis<'a>, expectation: &Expectation) -> Metric<'a> {
    let named = expectation.measure.as_ref();
    let chosen = named.and_then(|name| analysis.metric(name));
    let chosen = chosen.unwrap_or(analysis.measure);
    match expectation.claim {
        Claim::BitsPerSecondAbove(_) => Metric::THROUGHPUT,
        Claim::RetransmittedPacketsBelow(_) => Metric::RETRANSMITTED,
        // In a lab that is compared by something else, a limit in seconds is on the job time.
        Claim::SecondsBelow(_) | Claim::SecondsAbove(_) if !chosen.is_time() => Metric::JOB_TIME,
        _ => chosen,
    }
}

/// The cell that a claim about `cell` compares it with.
fn other_cell<'a>(analysis: &'a Analysis, cell: &Cell, expected: &Expectation) -> Option<&'a Cell> {
    analysis.counterpart(cell, expected.along.as_deref(), expected.claim.other()?)
}

/// What a claim compares with, as tables call it.
fn name_of_other<'a>(analysis: &Analysis<'a>, expected: &'a Expectation) -> &'a str {
    let manifest = analysis.manifest;
    let value = expected.claim.other().map_or("", String::as_str);
    let mut axes = manifest.axes.iter();
    let Some(axis) = axes.position(|axis| Some(axis) == expected.along.as_ref()) else {
        return value;
    };
    let point = manifest.points.iter().find(|it| it.values[axis] == value);
    point.map_or(value, |point| point.label_on(axis))
}

/// `subject` is a routing or another label. The usual measure is not named.
fn in_words(analysis: &Analysis, subject: &str, expectation: &Expectation) -> String {
    let metric = metric_of(analysis, expectation);
    let name = analysis.name_of(metric);
    let other = name_of_other(analysis, expectation);
    let is_speed = metric.is_time() || metric.scope == Scope::Patterns;
    let better = if is_speed { "quicker" } else { "better" };
    let worse = if is_speed { "slower" } else { "worse" };
    let claim = match expectation.claim {
        Claim::Below(limit) => {
            return format!("{subject} has {name} under {}", exactly(metric, limit));
        }
        Claim::Above(limit) => {
            return format!("{subject} has {name} over {}", exactly(metric, limit));
        }
        Claim::BitsPerSecondAbove(rate) => {
            return format!("{subject} moves over {}", metric.text(rate));
        }
        Claim::RetransmittedPacketsBelow(limit) => {
            return format!("{subject} retransmits under {limit} packets");
        }
        Claim::SecondsBelow(limit) => format!("takes under {limit} s"),
        Claim::SecondsAbove(limit) => format!("takes over {limit} s"),
        Claim::QuickerThan { by: 0.0, .. } => format!("is {better} than {other}"),
        Claim::QuickerThan { by, .. } => format!("is at least {} {better} than {other}", Share(by)),
        Claim::NoSlowerThan { by, strict, .. } => {
            let form = if strict { " (strict)" } else { "" };
            if by == 0.0 {
                format!("is no {worse} than {other}{form}")
            } else {
                format!("is at most {} {worse} than {other}{form}", Share(by))
            }
        }
    };
    let is_usual = matches!(metric.scope, Scope::All | Scope::Patterns);
    if is_usual && expectation.measure.is_none() {
        return format!("{subject} {claim}");
    }
    format!("{subject} {claim} in {name}")
}

/// A limit with its unit, and with all the digits that it was given.
fn exactly(metric: Metric, limit: f64) -> String {
    let text = format!("{} {}", (limit / metric.unit.size) as f32, metric.unit.name);
    text.trim_end().into()
}

/// The plain form holds unless the interval proves a loss over `allowance`, so noise helps it. The
/// strict form holds only if the interval rules such a loss out.
fn check_no_slower(change: Change, allowance: f64, strict: bool) -> Check {
    let mut detail = change.to_string();
    let Some([least_loss, greatest_loss]) = change.interval else {
        if strict {
            detail += "; the strict form needs an interval, so use at least two seeds";
        }
        let may_hold = change.share <= allowance;
        let holds = may_hold && !strict;
        return Check {
            holds,
            detail,
            may_hold,
        };
    };
    let may_hold = least_loss <= allowance;
    let surely_holds = greatest_loss <= allowance;
    if may_hold && !surely_holds {
        detail += "; warning: the interval is too wide to show this, so use more seeds or a \
                   larger `by`";
    }
    let holds = if strict { surely_holds } else { may_hold };
    Check {
        holds,
        detail,
        may_hold,
    }
}

/// A claim about a figure that the runs lack fails.
fn not_measured(why: &str) -> Check {
    Check {
        holds: false,
        detail: why.into(),
        may_hold: false,
    }
}

/// Returns `None` if too few runs count.
fn check(analysis: &Analysis, cell: &Cell, expectation: &Expectation) -> Option<Check> {
    if cell.counted_runs == 0 {
        return None;
    }
    let metric = metric_of(analysis, expectation);
    let Some(estimate) = cell.estimate_of(metric) else {
        return Some(not_measured(metric.scope.why_not_measured()));
    };
    let mean = metric.text(estimate.mean);
    let check = match expectation.claim {
        Claim::SecondsBelow(limit) | Claim::Below(limit) => {
            Check::of_mean(estimate, |it| it < limit, mean)
        }
        Claim::SecondsAbove(limit) | Claim::BitsPerSecondAbove(limit) | Claim::Above(limit) => {
            Check::of_mean(estimate, |it| it > limit, mean)
        }
        Claim::RetransmittedPacketsBelow(limit) => {
            Check::of_mean(estimate, |it| it < limit as f64, mean + " packets")
        }
        Claim::QuickerThan { .. } | Claim::NoSlowerThan { .. } => {
            check_against_other(analysis, cell, expectation)?
        }
    };
    Some(check)
}

fn check_against_other(analysis: &Analysis, cell: &Cell, expected: &Expectation) -> Option<Check> {
    let metric = metric_of(analysis, expected);
    let other = other_cell(analysis, cell, expected)?;
    let pairs_needed = FEWEST_PAIRS.min(analysis.manifest.seeds.len());
    if analysis.pairs(metric, cell, other).len() < pairs_needed {
        return None;
    }
    let Some(change) = analysis.change_in_cost(metric, cell, other) else {
        let why = "a figure of zero or less has no ratio to another; use below or above";
        return Some(not_measured(why));
    };
    match expected.claim {
        Claim::QuickerThan { by, .. } => {
            let is_noise = change.beyond_noise == Some(false);
            let best = change.interval.map_or(change.share, |[low, _]| low);
            let can_win = !fails_for_lack_of_decisions(cell, expected);
            Some(Check {
                holds: change.share < -by && !is_noise && can_win,
                may_hold: best < -by && can_win,
                detail: change.to_string(),
            })
        }
        Claim::NoSlowerThan { by, strict, .. } => Some(check_no_slower(change, by, strict)),
        _ => None,
    }
}

/// A routing that has run as its fallback is not quicker than another.
fn fails_for_lack_of_decisions(cell: &Cell, expected: &Expectation) -> bool {
    let claims_gain = matches!(expected.claim, Claim::QuickerThan { .. });
    cell.decided_nothing && claims_gain && expected.along.is_none()
}

/// Whether an expectation speaks of a cell. It never speaks of the one that it compares with.
fn applies_to(analysis: &Analysis, expectation: &Expectation, cell: &Cell) -> bool {
    let other = other_cell(analysis, cell, expectation);
    if expectation.claim.other().is_some() && other.is_none_or(|it| std::ptr::eq(it, cell)) {
        return false;
    }
    let routing_matches = expectation.routing.iter().all(|it| *it == cell.routing);
    let point_matches = expectation
        .at
        .iter()
        .all(|(key, value)| cell.values.get(key) == Some(value));
    routing_matches && point_matches
}

/// Names the cell by what the claim compares, or else by what the experiment does.
fn about_cell(analysis: &Analysis, cell: &Cell, expected: &Expectation) -> String {
    let manifest = analysis.manifest;
    let along = match expected.claim.other() {
        Some(_) => &expected.along,
        None => &manifest.by,
    };
    let axis = manifest
        .axes
        .iter()
        .position(|it| Some(it) == along.as_ref());
    let subject = match axis {
        Some(axis) => manifest.points[cell.point - 1].label_on(axis),
        None => &cell.routing,
    };
    let mut words = in_words(analysis, subject, expected);
    let label = manifest.label_without(cell.point, axis);
    if !label.is_empty() {
        words += &format!(" at {label}");
    }
    if axis.is_some() && manifest.routings.len() > 1 {
        words += &format!(" under {}", cell.routing);
    }
    words
}

fn judge_cell(analysis: &Analysis, cell: &Cell, expected: &Expectation) -> Judgement {
    let expectation = about_cell(analysis, cell, expected);
    let seeds = analysis.manifest.seeds.len();
    let other = other_cell(analysis, cell, expected);
    if cell.runs < seeds || other.is_some_and(|other| other.runs < seeds) {
        return undecided(expectation, "some of its runs are missing");
    }
    let Some(Check {
        holds,
        mut detail,
        may_hold,
    }) = check(analysis, cell, expected)
    else {
        return undecided(expectation, "undecided, with too few trusted runs");
    };
    if !holds && may_hold && has_untrusted_runs(analysis, cell, expected) {
        let why = format!("undecided, with too few trusted runs; so far {detail}");
        return undecided(expectation, &why);
    }
    if fails_for_lack_of_decisions(cell, expected) || analysis.left_traffic_to_fallback(cell) {
        detail += &format!("; {} decided nothing and ran as its fallback", cell.routing);
    }
    let outcome = if holds {
        Outcome::Passed
    } else {
        Outcome::Failed
    };
    Judgement {
        expectation,
        outcome,
        detail,
        is_undecided: false,
        number: 0,
    }
}

/// Whether any of the runs that a claim about a cell rests on is untrusted.
fn has_untrusted_runs(analysis: &Analysis, cell: &Cell, expected: &Expectation) -> bool {
    let cells = other_cell(analysis, cell, expected)
        .into_iter()
        .chain([cell]);
    let mut runs = cells.flat_map(|cell| analysis.runs_of(cell.point, &cell.routing));
    runs.any(|run| !run.fidelity.is_trusted())
}

fn undecided(expectation: String, why: &str) -> Judgement {
    Judgement {
        expectation,
        outcome: Outcome::Skipped,
        detail: why.into(),
        is_undecided: true,
        number: 0,
    }
}

fn not_among_the_runs(analysis: &Analysis, expectation: &Expectation) -> Judgement {
    let routing = expectation.routing.as_deref().unwrap_or("each routing");
    Judgement {
        expectation: in_words(analysis, routing, expectation),
        outcome: Outcome::Skipped,
        detail: "not among these runs".into(),
        is_undecided: false,
        number: 0,
    }
}

/// One judgement for each cell that an expectation speaks of, or one skip if there is none.
pub fn judge(analysis: &Analysis) -> Vec<Judgement> {
    let manifest = analysis.manifest;
    let mut judgements = Vec::new();
    for (number, expectation) in manifest.expectations.iter().enumerate() {
        let cells: Vec<&Cell> = analysis
            .cells
            .iter()
            .filter(|cell| applies_to(analysis, expectation, cell))
            .collect();
        if cells.is_empty() {
            let skip = not_among_the_runs(analysis, expectation);
            judgements.push(Judgement { number, ..skip });
        }
        for cell in cells {
            let judgement = judge_cell(analysis, cell, expectation);
            judgements.push(Judgement {
                number,
                ..judgement
            });
        }
    }
    judgements
}
