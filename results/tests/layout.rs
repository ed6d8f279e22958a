//! Where the nodes of a lab are drawn.

use testbed_labfile::{self as labfile, Lab};
use testbed_results::drawing::{Layout, Point, Rectangle, Room};
use testbed_units::Seed;

fn lab(text: &str) -> Lab {
    labfile::load_saved("lab.yaml".as_ref(), text).unwrap()
}

fn centre_of(lab: &Lab, layout: &Layout, name: &str) -> Point {
    layout.boxes[&lab.node(name).unwrap()].centre
}

/// A connected network with loops. A third of its switches have positions, some of them the same.
fn random_network(seed: u64, has_positions: bool) -> String {
    let mut rng = Seed(seed).rng();
    let count = 3 + rng.below(40);
    let mut switches = Vec::new();
    let mut links = Vec::new();
    for number in 1..=count {
        let mut settings = String::new();
        if has_positions && rng.below(3) == 0 {
            settings = format!("position: [{}, {}]", rng.below(4), rng.below(4));
        }
        switches.push(format!("s{number}: {{{settings}}}"));
        links.push(format!("[h{number}, s{}]", 1 + rng.below(count)));
        for _ in 0..(number - 1).min(2) {
            links.push(format!("[s{number}, s{}]", 1 + rng.below(number - 1)));
        }
    }
    let switches = switches.join(", ");
    let links = links.join(", ");
    format!("{{hosts: [h1..h{count}], switches: {{{switches}}}, links: [{links}]}}")
}

#[test]
fn no_box_covers_another() {
    let generated = [
        "fattree,8",
        "torus,4,4",
        "linear,5",
        "single,60",
        "tree,3,3",
    ];
    let mut texts = generated.map(|name| format!("topology: {name}")).to_vec();
    texts.extend((0..30).map(|seed| random_network(seed, seed % 2 == 0)));
    for text in texts {
        let layout = Layout::of(&lab(&text), Room::ForNodes);
        let boxes: Vec<&Rectangle> = layout.boxes.values().collect();
        for (index, first) in boxes.iter().enumerate() {
            assert!(first.centre.x.abs() + first.centre.y.abs() < 1e5, "{text}");
            assert!(
                !boxes[..index].iter().any(|other| first.overlaps(other)),
                "{text}"
            );
        }
    }
}

#[test]
fn a_data_centre_has_rows_and_a_ring_is_round() {
    assert!(Layout::of(&lab("topology: fattree,4"), Room::ForNodes).has_rows);

    let mut links = Vec::new();
    for number in 1..=8 {
        links.push(format!(
            "[h{number}, s{number}], [s{number}, s{}]",
            number % 8 + 1
        ));
    }
    let links = links.join(", ");
    let ring = lab(&format!(
        "{{hosts: [h1..h8], switches: [s1..s8], links: [{links}]}}"
    ));
    let layout = Layout::of(&ring, Room::ForNodes);
    assert!(!layout.has_rows);
    let distance = |a, b| centre_of(&ring, &layout, a).distance_to(centre_of(&ring, &layout, b));
    assert!(distance("s1", "s5") > 2.0 * distance("s1", "s2"));
    assert!((distance("s1", "s5") / distance("s3", "s7") - 1.0).abs() < 0.1);
}

#[test]
fn positions_keep_their_proportions_and_north_is_up() {
    let map = lab("{hosts: [h1], links: [[h1, a], [a, b], [a, c]], \
         switches: {a: {position: [10, 50]}, b: {position: [14, 50]}, c: {position: [10, 52]}}}");
    let layout = Layout::of(&map, Room::ForNodes);
    let [a, b, c] = ["a", "b", "c"].map(|name| centre_of(&map, &layout, name));
    assert_eq!(a.y, b.y);
    assert_eq!(a.x, c.x);
    assert!(c.y < a.y);
    assert!(((b.x - a.x) / (a.y - c.y) - 2.0).abs() < 1e-9);
}

#[test]
fn parallel_links_are_apart_whichever_way_they_are_written() {
    let pair = lab("{hosts: [h1], switches: [a, b], links: [[h1, a], [a, b], [b, a]]}");
    let curves = Layout::of(&pair, Room::ForNodes).curves(&pair);
    assert!(curves[1].point_at(0.5).distance_to(curves[2].point_at(0.5)) > 15.0);
}

#[test]
fn a_shortcut_goes_round_the_nodes_of_its_row() {
    let lab = lab("{topology: 'leafspine,4,2,2', links: [[leaf1, leaf3]]}");
    let layout = Layout::of(&lab, Room::ForNodes);
    assert!(layout.has_rows);
    let middle = layout.curves(&lab).pop().unwrap().point_at(0.5);
    assert!(middle.distance_to(centre_of(&lab, &layout, "leaf2")) > 40.0);
}
