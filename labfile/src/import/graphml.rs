//! GraphML, with the attributes of the Internet Topology Zoo.

use std::collections::HashMap;
use std::time::Duration;

use roxmltree::{Document, Node};
use testbed_units::Rate;

use super::{Edge, Graph, Vertex, some_of};
use crate::{BadInput, limits};

const EARTH_RADIUS_KM: f64 = 6371.0;
const KM_PER_SECOND_IN_FIBRE: f64 = 200_000.0;
/// For a graph that gives no speed at all.
const USUAL_RATE: Rate = Rate::from_bits_per_second(1_000_000_000);

fn children<'a>(parent: Node<'a, 'a>, name: &'static str) -> impl Iterator<Item = Node<'a, 'a>> {
    parent
        .children()
        .filter(move |child| child.tag_name().name() == name)
}

/// An element's data, by lower-case name.
fn data_of<'a>(
    element: Node<'a, 'a>,
    keys: &'a HashMap<&str, String>,
) -> HashMap<&'a str, &'a str> {
    let entry = |data: Node<'a, 'a>| {
        Some((
            keys.get(data.attribute("key")?)?.as_str(),
            data.text()?.trim(),
        ))
    };
    children(element, "data")
        .filter_map(entry)
        .filter(|(_, value)| !value.is_empty())
        .collect()
}

/// The Zoo often names a SONET or SDH line, such as `OC-192c`, and gives no speed.
fn rate_of_line(label: &str) -> Option<f64> {
    let label = label.to_uppercase();
    let (rest, unit) = label
        .strip_prefix("OC")
        .zip(Some(51.84e6))
        .or(label.strip_prefix("STM").zip(Some(155.52e6)))?;
    Some(f64::from(rest.trim_matches(['-', ' ', 'C']).parse::<u16>().ok()?) * unit)
}

/// Along a great circle, between two latitudes and longitudes in degrees.
fn light_time(places: [[f64; 2]; 2]) -> Duration {
    let [[a_north, a_east], [b_north, b_east]] = places.map(|place| place.map(f64::to_radians));
    let cosine =
        a_north.sin() * b_north.sin() + a_north.cos() * b_north.cos() * (a_east - b_east).cos();
    Duration::from_secs_f64(
        cosine.clamp(-1.0, 1.0).acos() * EARTH_RADIUS_KM / KM_PER_SECOND_IN_FIBRE,
    )
}

pub(super) fn read(origin: &str, text: &str) -> Result<Graph, BadInput> {
    let document = Document::parse(text)
        .map_err(|why| BadInput(format!("{origin}: this is not well-formed XML: {why}")))?;
    let mistake = |element: Node, why: String| {
        BadInput(format!(
            "{origin}:{}: {why}",
            document.text_pos_at(element.range().start)
        ))
    };
    let root = document.root_element();
    let keys = children(root, "key")
        .filter_map(|key| {
            Some((
                key.attribute("id")?,
                key.attribute("attr.name")?.to_lowercase(),
            ))
        })
        .collect();
    let [whole] = Vec::from_iter(children(root, "graph"))[..] else {
        return Err(mistake(
            root,
            "expected GraphML with exactly one <graph>".into(),
        ));
    };
    let number = |element, data: &HashMap<_, &str>, name: &str, most: f64| {
        let parse = |text: &&str| {
            let wrong = || {
                mistake(
                    element,
                    format!(
                        "{name} is a number up to {most}, with a decimal point, not {}",
                        some_of([*text])
                    ),
                )
            };
            text.parse::<f64>()
                .ok()
                .filter(|number| number.abs() <= most)
                .ok_or_else(wrong)
        };
        data.get(name).map(parse).transpose()
    };
    let about = data_of(whole, &keys);
    let mut graph = Graph {
        name: about.get("label").map(|&name| name.into()),
        ..Graph::default()
    };
    let credit = about
        .get("creator")
        .into_iter()
        .chain(about.get("source"))
        .copied();
    graph.notes.extend(
        Some(some_of(credit))
            .filter(|credit| !credit.is_empty())
            .map(|credit| format!("the file credits {credit}")),
    );

    let (mut numbers, mut places) = (HashMap::new(), Vec::new());
    for node in children(whole, "node") {
        let (id, data) = (
            node.attribute("id").unwrap_or_default(),
            data_of(node, &keys),
        );
        if id.is_empty() || numbers.insert(id, places.len()).is_some() {
            return Err(mistake(node, "each node needs an id of its own".into()));
        }
        places.push(
            number(node, &data, "latitude", 90.0)?
                .zip(number(node, &data, "longitude", 360.0)?)
                .map(<[f64; 2]>::from),
        );
        graph.vertices.push(Vertex {
            label: data.get("label").unwrap_or(&id).to_string(),
            is_host: false,
        });
    }
    let (mut by_line, mut clamped, mut unplaced) = (0, 0, 0);
    for edge in children(whole, "edge") {
        let end = |which| {
            let unknown = || mistake(edge, format!("the {which} of this edge is no node's id"));
            edge.attribute(which)
                .and_then(|id| numbers.get(id))
                .copied()
                .ok_or_else(unknown)
        };
        let (ends, data) = ([end("source")?, end("target")?], data_of(edge, &keys));
        let line = || {
            data.get("linklabel")
                .and_then(|label| rate_of_line(label))
                .inspect(|_| by_line += 1)
        };
        let given = number(edge, &data, "linkspeedraw", 1e18)?
            .or_else(line)
            .filter(|&bits| bits > 0.0);
        let given = given.map(|bits| Rate::from_bits_per_second(bits.round() as u64));
        let rate =
            given.map(|rate| rate.clamp(*limits::LINK_RATE.start(), *limits::LINK_RATE.end()));
        let delay = places[ends[0]]
            .zip(places[ends[1]])
            .map(|places| light_time(places.into()));
        (clamped, unplaced) = (
            clamped + usize::from(rate != given),
            unplaced + usize::from(delay.is_none()),
        );
        graph.edges.push(Edge {
            ends,
            rate,
            delay: delay.filter(|&delay| delay >= Duration::from_micros(10)),
        });
    }

    let slowest = graph.edges.iter().filter_map(|edge| edge.rate).min();
    let (assumed, why) = slowest.map_or((USUAL_RATE, ""), |rate| {
        (rate, ", as the slowest of the others")
    });
    let unrated = graph
        .edges
        .iter_mut()
        .filter(|edge| edge.rate.is_none())
        .map(|edge| edge.rate = Some(assumed))
        .count();
    let all = graph.edges.len();
    let counted = [
        (
            by_line,
            "have the speed of the SONET or SDH line that their label names".into(),
        ),
        (unrated, format!("give no speed, and get {assumed}{why}")),
        (
            clamped,
            format!(
                "are brought into the range of {} to {}",
                limits::LINK_RATE.start(),
                limits::LINK_RATE.end()
            ),
        ),
        (
            all - unplaced,
            "have the delay of a straight fibre between their ends' coordinates".into(),
        ),
        (
            unplaced,
            "have an end without coordinates, and so no delay".into(),
        ),
    ];
    graph.notes.extend(
        counted
            .into_iter()
            .filter(|&(count, _)| count > 0)
            .map(|(count, what)| format!("{count} of {all} links {what}")),
    );
    Ok(graph)
}
