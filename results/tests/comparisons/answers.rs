//! The table and the answer: who wins, by how much, and who decided nothing.

use testbed_results::fidelity::Verdict;

use crate::fixed_runs::{FixedRuns, MAPS_ONLY, SORT, STREAMS, TRAFFIC, TWO_POINTS};

const SLOW: &[f64] = &[10.0, 20.0, 30.0];
/// Each is 40% below the one in `SLOW`.
const QUICK: &[f64] = &[6.0, 12.0, 18.0];

fn answer(fixed: &FixedRuns) -> String {
    fixed.analysis().answer()
}

fn last_row(fixed: &FixedRuns) -> Vec<String> {
    let (_, mut rows) = fixed.analysis().table();
    rows.pop().unwrap()
}

#[test]
fn the_same_ratio_on_each_seed_is_beyond_the_noise() {
    let fixed = FixedRuns::new(&[SORT], &[("default", SLOW), ("ecmp", QUICK)]);
    assert_eq!(last_row(&fixed)[4], "-40.0% (-40.0 to -40.0)");
    assert_eq!(
        answer(&fixed),
        "On lab, ecmp has the best job time, 12.00 s: 40% below default."
    );
}

#[test]
fn one_long_seed_does_not_choose_the_winner() {
    let rows: [(&str, &[f64]); 2] = [
        ("default", &[10.0, 10.0, 100.0]),
        ("ecmp", &[5.0, 5.0, 120.0]),
    ];
    assert_eq!(
        answer(&FixedRuns::new(&[SORT], &rows)),
        "On lab, none has the best job time beyond the noise; \
         ecmp has 43.33 s: 33% below default but inside the noise."
    );
}

#[test]
fn leaving_out_a_long_seed_does_not_make_a_winner() {
    let mut fixed = FixedRuns::new(&[SORT], &[("default", SLOW), ("ecmp", &[8.0, 16.0, 24.0])]);
    fixed.run("default", 3).fidelity.verdict = Verdict::Untrusted;
    assert_eq!(
        answer(&fixed),
        "On lab, ecmp has the best job time, 16.00 s: 20% below default."
    );
}

#[test]
fn a_run_that_moved_nothing_stays_in_the_comparison() {
    let fixed = FixedRuns::new(
        &[TRAFFIC],
        &[("default", &[9.0, 9.0]), ("ecmp", &[0.0, 9.0])],
    );
    assert_eq!(
        last_row(&fixed)[4],
        "-100.0% (-100.0 to over +10000), inside the noise"
    );
}

#[test]
fn a_routing_that_decided_nothing_says_so_and_cannot_win() {
    let rows = [("default", QUICK), ("flowcomb", SLOW)];
    let deciding = FixedRuns::new(&[TRAFFIC], &rows);
    assert!(answer(&deciding).contains("flowcomb has the best throughput"));
    assert_eq!(last_row(&deciding)[0], "flowcomb");

    let idle = deciding.without_decisions_at(1);
    assert_eq!(
        answer(&idle),
        "On lab, the throughput under default routing is 12 Mbit/s; \
         flowcomb decided nothing and ran as its fallback."
    );
    assert_eq!(last_row(&idle)[0], "flowcomb (decided nothing)");
    assert_eq!(idle.analysis().verdict(), "Runs: 6 of 6 trusted.");
}

#[test]
fn a_routing_that_decided_nothing_can_be_the_baseline() {
    let rows = [("flowcomb", SLOW), ("ecmp", QUICK)];
    let fixed = FixedRuns::new(&[SORT], &rows).without_decisions_at(1);
    assert_eq!(last_row(&fixed)[4], "-40.0% (-40.0 to -40.0)");
    assert_eq!(
        answer(&fixed),
        "On lab, ecmp has the best job time, 12.00 s: 40% below flowcomb; \
         flowcomb decided nothing and ran as its fallback."
    );
}

#[test]
fn a_routing_on_its_own_has_its_figure_though_it_decided_nothing() {
    let fixed = FixedRuns::new(&[SORT], &[("flowcomb", SLOW)]).without_decisions_at(1);
    assert_eq!(
        answer(&fixed),
        "On lab, the job time under flowcomb routing is 20.00 s; \
         flowcomb decided nothing and ran as its fallback."
    );
}

#[test]
fn only_decisions_of_runs_that_count_are_looked_at() {
    let mut fixed = FixedRuns::new(&[SORT], &[("flowcomb", SLOW)]).without_decisions_at(1);
    let prediction = fixed.run("flowcomb", 1).prediction.as_mut().unwrap();
    prediction.decisions = 1;
    assert_eq!(last_row(&fixed)[0], "flowcomb");
    fixed.run("flowcomb", 1).fidelity.verdict = Verdict::Untrusted;
    assert_eq!(last_row(&fixed)[0], "flowcomb (decided nothing)");
    for run in &mut fixed.runs {
        run.fidelity.verdict = Verdict::Untrusted;
    }
    assert_eq!(last_row(&fixed)[0], "flowcomb");
}

#[test]
fn a_point_without_decisions_is_no_win_in_a_sweep() {
    let rows = [
        ("default", SLOW),
        ("flowcomb", &[1.0, 2.0, 3.0]),
        ("default", SLOW),
        ("flowcomb", QUICK),
    ];
    let fixed = FixedRuns::new(&[SORT, TWO_POINTS], &rows).without_decisions_at(1);
    assert_eq!(
        answer(&fixed),
        "On lab, flowcomb beats default at 1 of 2 points, by up to 40%; \
         flowcomb decided nothing and ran as its fallback at 1 of 2 points."
    );
}

#[test]
fn a_lab_without_network_traffic_gets_no_remark() {
    let streams = FixedRuns::new(&[STREAMS], &[("default", QUICK), ("flowcomb", SLOW)]);
    let maps = FixedRuns::new(&[MAPS_ONLY], &[("default", SLOW), ("flowcomb", QUICK)]);
    for fixed in [streams, maps] {
        let fixed = fixed.without_decisions_at(1);
        assert_eq!(last_row(&fixed)[0], "flowcomb");
        assert!(!answer(&fixed).contains("flowcomb"), "{}", answer(&fixed));
    }
}

#[test]
fn gains_inside_the_noise_are_not_called_losses() {
    let noisy: &[f64] = &[6.0, 22.0, 27.0];
    let rows = [
        ("default", SLOW),
        ("ecmp", noisy),
        ("default", SLOW),
        ("ecmp", noisy),
    ];
    assert_eq!(
        answer(&FixedRuns::new(&[SORT, TWO_POINTS], &rows)),
        "On lab, ecmp is inside the noise of default at 2 of 2 points, \
         with changes of -16% to -16%."
    );
}
