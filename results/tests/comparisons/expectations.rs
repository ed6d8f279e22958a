//! Each kind of expectation, with passes, failures and skips.

use testbed_results::expectations::Outcome::{self, Failed, Passed, Skipped};
use testbed_results::fidelity::Verdict;

use crate::fixed_runs::{FixedRuns, SORT, STREAMS, TRAFFIC, TWO_POINTS};

const TENS: &[f64] = &[10.0, 10.0, 10.0];
const SIXES: &[f64] = &[6.0, 6.0, 6.0];
const ELEVENS: &[f64] = &[11.0, 11.0, 11.0];
/// Against `TENS`, this is +2.0% (-0.5 to +4.5).
const NEARLY_TENS: &[f64] = &[10.1, 10.2, 10.3];
/// Against `TENS`, this is -32.0% (-67.3 to +41.6).
const NOISY_LOW: &[f64] = &[5.0, 9.0, 7.0];
/// Against `TENS`, this is +15.4% (-51.4 to +174.0).
const NOISY_HIGH: &[f64] = &[8.0, 12.0, 16.0];

const TOO_WIDE: &str = "warning: the interval is too wide";

/// An experiment with one claim about `flowcomb`. `default` has 10 for each seed.
fn with_claim(workload: &str, claim: &str, figures: &[f64]) -> FixedRuns {
    let expect = format!("expect: [{{routing: flowcomb, {claim}}}]");
    let rows = [("default", &TENS[..figures.len()]), ("flowcomb", figures)];
    FixedRuns::new(&[workload, &expect], &rows)
}

fn outcomes(fixed: &FixedRuns) -> Vec<Outcome> {
    let judgements = fixed.judgements();
    judgements.iter().map(|each| each.outcome).collect()
}

/// Each judgement as `outcome, expectation: detail`.
fn lines(fixed: &FixedRuns) -> Vec<String> {
    let mut lines = Vec::new();
    for each in fixed.judgements() {
        let outcome = each.outcome;
        lines.push(format!(
            "{outcome:?}, {}: {}",
            each.expectation, each.detail
        ));
    }
    lines
}

fn assert_outcomes(workload: &str, cases: &[(&str, &[f64], Outcome)]) {
    for &(claim, figures, outcome) in cases {
        let fixed = with_claim(workload, claim, figures);
        assert_eq!(outcomes(&fixed), [outcome], "{:?}", lines(&fixed));
    }
}

#[test]
fn a_limit_is_on_the_mean() {
    let times = [
        ("time_below: 13s", NOISY_HIGH, Passed),
        ("time_below: 12s", NOISY_HIGH, Failed),
        ("time_below: 11s", NOISY_HIGH, Failed),
        ("time_above: 11s", NOISY_HIGH, Passed),
        ("time_above: 12s", NOISY_HIGH, Failed),
        ("time_above: 13s", NOISY_HIGH, Failed),
        ("throughput_above: 1Mbit", NOISY_HIGH, Failed),
    ];
    assert_outcomes(SORT, &times);
    let rates = [
        ("throughput_above: 11Mbit", NOISY_HIGH, Passed),
        ("throughput_above: 12Mbit", NOISY_HIGH, Failed),
        ("throughput_above: 13Mbit", NOISY_HIGH, Failed),
    ];
    assert_outcomes(TRAFFIC, &rates);
    assert_outcomes(STREAMS, &rates);
}

#[test]
fn quicker_than_needs_a_gain_beyond_the_noise() {
    let cases = [
        ("quicker_than: default", SIXES, Passed),
        ("quicker_than: default, by: 39%", SIXES, Passed),
        ("quicker_than: default, by: 40%", SIXES, Failed),
        ("quicker_than: default", TENS, Failed),
        ("quicker_than: default", ELEVENS, Failed),
        ("quicker_than: default", NOISY_LOW, Failed),
        ("quicker_than: default", &[9.0], Passed),
        ("quicker_than: default", &[11.0], Failed),
        ("quicker_than: ecmp", SIXES, Skipped),
    ];
    assert_outcomes(SORT, &cases);
    assert_eq!(
        lines(&with_claim(SORT, "quicker_than: default", SIXES)),
        ["Passed, flowcomb is quicker than default: -40.0% (-40.0 to -40.0)"]
    );
}

#[test]
fn no_slower_than_fails_only_on_a_proven_loss() {
    let cases = [
        ("no_slower_than: default", SIXES, Passed),
        ("no_slower_than: default", TENS, Passed),
        ("no_slower_than: default", NOISY_HIGH, Passed),
        ("no_slower_than: default, strict: false", NOISY_HIGH, Passed),
        ("no_slower_than: default", ELEVENS, Failed),
        ("no_slower_than: default, by: 9%", ELEVENS, Failed),
        ("no_slower_than: default, by: 10%", ELEVENS, Passed),
        ("no_slower_than: default, by: 5%", &[10.5], Passed),
        ("no_slower_than: default, by: 5%", &[10.6], Failed),
        ("no_slower_than: ecmp", SIXES, Skipped),
    ];
    assert_outcomes(SORT, &cases);
}

#[test]
fn the_strict_form_needs_the_whole_interval() {
    let within = |by| format!("no_slower_than: default, by: {by}%, strict: true");
    let cases = [
        (&*within(0), SIXES, Passed),
        (&within(0), TENS, Passed),
        (&within(5), NEARLY_TENS, Passed),
        (&within(4), NEARLY_TENS, Failed),
        (&within(5), NOISY_LOW, Failed),
        (&within(5), ELEVENS, Failed),
        (&within(5), &[6.0], Failed),
    ];
    assert_outcomes(SORT, &cases);
}

#[test]
fn only_the_strict_form_asks_for_a_second_seed() {
    let detail = |claim| {
        with_claim(SORT, claim, &[6.0])
            .judgements()
            .remove(0)
            .detail
    };
    assert_eq!(detail("no_slower_than: default"), "-40.0% (one pair)");
    assert!(detail("no_slower_than: default, strict: true").ends_with("at least two seeds"));
}

#[test]
fn a_comparison_with_an_absent_routing_is_not_undecided() {
    let judgements = with_claim(SORT, "quicker_than: ecmp", SIXES).judgements();
    assert_eq!(judgements[0].detail, "not among these runs");
    assert!(!judgements[0].is_undecided);
}

#[test]
fn only_an_interval_on_both_sides_of_the_allowance_gets_a_warning() {
    for (by, figures, is_too_wide) in [
        (5, NOISY_HIGH, true),
        (4, NEARLY_TENS, true),
        (5, NEARLY_TENS, false),
        (5, ELEVENS, false),
        (10, ELEVENS, false),
        (5, &[10.0], false),
    ] {
        let claim = format!("no_slower_than: default, by: {by}%");
        let lines = lines(&with_claim(SORT, &claim, figures));
        assert_eq!(lines[0].contains(TOO_WIDE), is_too_wide, "{lines:?}");
    }
}

#[test]
fn throughputs_are_compared_by_the_time_for_each_byte() {
    let doubled: &[f64] = &[20.0, 20.0, 20.0];
    let cases = [
        ("quicker_than: default, by: 49%", doubled, Passed),
        ("quicker_than: default, by: 51%", doubled, Failed),
        ("no_slower_than: default, by: 66%", SIXES, Failed),
        ("no_slower_than: default, by: 67%", SIXES, Passed),
        ("no_slower_than: default", &[0.0, 0.0, 0.0], Failed),
    ];
    assert_outcomes(TRAFFIC, &cases);
}

#[test]
fn each_claim_is_put_into_words() {
    for (claim, words) in [
        ("time_below: 7s", "takes under 7 s"),
        ("time_above: 5s", "takes over 5 s"),
        ("throughput_above: 5Mbit", "moves over 5 Mbit/s"),
        ("quicker_than: default", "is quicker than default"),
        (
            "quicker_than: ecmp, by: 5%",
            "is at least 5% quicker than ecmp",
        ),
        ("no_slower_than: default", "is no slower than default"),
        (
            "no_slower_than: ecmp, by: 5%",
            "is at most 5% slower than ecmp",
        ),
        (
            "no_slower_than: ecmp, strict: true",
            "is no slower than ecmp (strict)",
        ),
    ] {
        let judgements = with_claim(SORT, claim, SIXES).judgements();
        assert_eq!(judgements[0].expectation, format!("flowcomb {words}"));
    }
}

#[test]
fn runs_that_do_not_count_are_left_out_until_too_few_remain() {
    // The outcomes are with one, two and all three of the runs left out.
    for (claim, expected) in [
        ("time_below: 7s", [Passed, Passed, Skipped]),
        ("time_above: 7s", [Failed, Failed, Skipped]),
        ("quicker_than: default", [Passed, Skipped, Skipped]),
        ("no_slower_than: default", [Passed, Skipped, Skipped]),
        (
            "no_slower_than: default, strict: true",
            [Passed, Skipped, Skipped],
        ),
    ] {
        let mut untrusted = with_claim(SORT, claim, &[99.0, 6.0, 6.0]);
        let mut wrong = with_claim(SORT, claim, &[99.0, 6.0, 6.0]);
        for (seed, outcome) in (1..).zip(expected) {
            untrusted.run("flowcomb", seed).fidelity.verdict = Verdict::Untrusted;
            wrong.run("flowcomb", seed).fault = Some("not sorted".into());
            assert_eq!(outcomes(&untrusted), [outcome], "{claim}, {seed}");
            assert_eq!(outcomes(&wrong), [outcome], "{claim}, {seed}");
            assert_eq!(wrong.judgements()[0].is_undecided, outcome == Skipped);
        }
    }
}

#[test]
fn a_claim_that_fails_only_for_lack_of_trusted_runs_is_undecided() {
    // Two seeds leave the interval wide enough to hold the first of each pair.
    for (claim, outcome) in [
        ("quicker_than: default", Skipped),
        ("quicker_than: default, by: 99%", Failed),
        ("time_below: 6s", Skipped),
        ("time_above: 60s", Failed),
    ] {
        let mut fixed = with_claim(SORT, claim, &[7.0, 6.0, 8.0]);
        fixed.run("flowcomb", 1).fidelity.verdict = Verdict::Untrusted;
        assert_eq!(outcomes(&fixed), [outcome], "{claim}");
        assert_eq!(fixed.judgements()[0].is_undecided, outcome == Skipped);
    }
}

#[test]
fn an_incomplete_experiment_is_undecided_but_an_absent_routing_is_not() {
    let expect = "expect: [{time_below: 20s}, {routing: ecmp, time_below: 20s}]";
    let mut fixed = FixedRuns::new(&[SORT, expect], &[("default", TENS)]);
    fixed.runs.pop();
    let expected = [
        "Skipped, default takes under 20 s: some of its runs are missing",
        "Skipped, ecmp takes under 20 s: not among these runs",
    ];
    assert_eq!(lines(&fixed), expected);
    assert!(fixed.judgements()[0].is_undecided);
    assert!(!fixed.judgements()[1].is_undecided);
}

#[test]
fn an_expectation_is_for_each_routing_and_point_that_it_does_not_rule_out() {
    let rows = [
        ("default", TENS),
        ("ecmp", SIXES),
        ("default", TENS),
        ("ecmp", ELEVENS),
    ];
    let sweep = |expectation| {
        let expect = format!("expect: [{{{expectation}}}]");
        FixedRuns::new(&[SORT, TWO_POINTS, &expect], &rows)
    };
    let everywhere = sweep("time_below: 7s");
    assert_eq!(outcomes(&everywhere), [Failed, Passed, Failed, Failed]);
    assert_eq!(outcomes(&sweep("quicker_than: default")), [Passed, Failed]);
    assert_eq!(
        lines(&sweep(
            "routing: ecmp, at: {defaults.link.rate: 20Mbit}, time_above: 7s"
        )),
        ["Passed, ecmp takes over 7 s at rate=20Mbit: 11.00 s"]
    );
}

#[test]
fn a_routing_that_decided_nothing_is_quicker_than_no_other() {
    for (claim, outcome) in [
        ("quicker_than: default", Failed),
        ("no_slower_than: default", Passed),
        ("time_below: 7s", Passed),
    ] {
        let fixed = with_claim(SORT, claim, SIXES).without_decisions_at(1);
        assert_eq!(outcomes(&fixed), [outcome], "{claim}");
        assert!(lines(&fixed)[0].contains("flowcomb decided nothing"));
    }
    let expect = "expect: [{quicker_than: flowcomb}]";
    let beaten = FixedRuns::new(&[SORT, expect], &[("flowcomb", TENS), ("ecmp", SIXES)]);
    assert_eq!(outcomes(&beaten.without_decisions_at(1)), [Passed]);
}

#[test]
fn without_network_traffic_only_a_claim_to_be_quicker_mentions_decisions() {
    let streams = |claim| with_claim(STREAMS, claim, ELEVENS).without_decisions_at(1);
    assert_eq!(
        lines(&streams("throughput_above: 5Mbit")),
        ["Passed, flowcomb moves over 5 Mbit/s: 11 Mbit/s"]
    );
    let quicker = streams("quicker_than: default");
    assert_eq!(outcomes(&quicker), [Failed]);
    assert!(lines(&quicker)[0].contains("flowcomb decided nothing"));
}
