//! Reads GraphML, with the attributes of the Internet Topology Zoo.
//!
//! Every node is a switch. A link's rate comes from its speed or its label, and its delay from the
//! coordinates of its ends.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::time::Duration;

use roxmltree::{Document, Node as Element, ParsingOptions};
use testbed_units::Rate;

use super::graph::{Edge, Graph, VertexKind, quote_some};
use super::graphml_data::{Keys, children};
use super::line_speed;
use crate::Position;
use crate::{BadInput, limits};

const EARTH_RADIUS_KM: f64 = 6371.0;
const KM_PER_SECOND_IN_FIBRE: f64 = 200_000.0;
/// A shorter delay than this is left out.
const MIN_DELAY: Duration = Duration::from_micros(10);

/// The links of a graph that gives no speed at all get this rate.
const DEFAULT_RATE: Rate = Rate::from_bits_per_second(1_000_000_000);

const MAX_LATITUDE: f64 = 90.0;
const MAX_LONGITUDE: f64 = 360.0;
const MAX_BITS_PER_SECOND: f64 = 1e18;

pub(super) fn read(origin: &str, text: &str) -> Result<Graph, BadInput> {
    let document = parse_xml(origin, text)?;
    let root = document.root_element();
    let keys = Keys::of(origin, root);
    let graph_elements: Vec<Element> = children(root, "graph").collect();
    let [graph_element] = graph_elements[..] else {
        return Err(keys.mistake(root, "expected GraphML with exactly one <graph>"));
    };
    let is_directed = graph_element.attribute("edgedefault") == Some("directed");

    let mut reader = GraphReader::new(&keys);
    reader.read_name_and_credits(graph_element);
    for node in children(graph_element, "node") {
        reader.read_node(node)?;
    }
    for edge in children(graph_element, "edge") {
        reader.read_edge(
            edge,
            edge.attribute("directed").map_or(is_directed, is_true),
        )?;
    }
    Ok(reader.finish())
}

/// A DOCTYPE is passed over, and nothing that it names is fetched.
fn parse_xml<'a>(origin: &str, text: &'a str) -> Result<Document<'a>, BadInput> {
    // Entities can make a small file expand to gigabytes.
    if text.contains("<!ENTITY") {
        return Err(BadInput(format!(
            "{origin}: the file declares XML entities; write their values out"
        )));
    }
    let options = ParsingOptions {
        allow_dtd: true,
        ..ParsingOptions::default()
    };
    Document::parse_with_options(text, options)
        .map_err(|why| BadInput(format!("{origin}: this is not well-formed XML: {why}")))
}

fn is_true(text: &str) -> bool {
    text == "1" || text.eq_ignore_ascii_case("true")
}

/// Builds the graph, one element at a time.
struct GraphReader<'a> {
    keys: &'a Keys<'a>,
    graph: Graph,
    /// The position of each node's vertex, by the node's id.
    positions: HashMap<&'a str, usize>,
    /// Where each vertex is on Earth, if the file says so.
    coordinates: Vec<Option<Coordinates>>,
    counts: LinkCounts,
    /// The directed edges that have no partner yet, by their ends, as positions in the graph.
    unpaired: HashMap<[usize; 2], VecDeque<usize>>,
    unreadable_labels: BTreeSet<&'a str>,
}

/// For the notes, the number of links about which each assumption was made.
#[derive(Default)]
struct LinkCounts {
    rated_by_label: usize,
    paired: usize,

    without_coordinates: usize,
}

impl<'a> GraphReader<'a> {
    fn new(keys: &'a Keys<'a>) -> Self {
        Self {
            keys,
            graph: Graph::default(),
            positions: HashMap::new(),
            coordinates: Vec::new(),
            counts: LinkCounts::default(),
            unpaired: HashMap::new(),
            unreadable_labels: BTreeSet::new(),
        }
    }

    fn read_name_and_credits(&mut self, graph_element: Element<'a, 'a>) {
        self.graph.name = self.keys.text(graph_element, "label").map(String::from);
        let credits: Vec<&str> = ["creator", "source"]
            .into_iter()
            .filter_map(|name| self.keys.text(graph_element, name))
            .collect();
        if !credits.is_empty() {
            let credits = quote_some(&credits);
            self.graph.note(format!("the file credits {credits}"));
        }
    }

    fn read_node(&mut self, node: Element<'a, 'a>) -> Result<(), BadInput> {
        let id = node.attribute("id").unwrap_or_default();
        if id.is_empty() || self.positions.contains_key(id) {
            return Err(self.keys.mistake(node, "each node needs an id of its own"));
        }
        let label = self.keys.text(node, "label").unwrap_or(id);
        let is_junction = self.keys.text(node, "hyperedge").is_some_and(is_true);
        let kind = if is_junction {
            VertexKind::Junction
        } else {
            VertexKind::Switch
        };
        let position = self.graph.add_vertex(label.into(), kind);
        self.positions.insert(id, position);

        let latitude = self.keys.number(node, "latitude", MAX_LATITUDE)?;
        let longitude = self.keys.number(node, "longitude", MAX_LONGITUDE)?;
        let mut coordinates = None;
        if let (Some(latitude), Some(longitude)) = (latitude, longitude) {
            coordinates = Some(Coordinates::of_degrees(latitude, longitude));
            self.graph.vertices[position].on_map = Some(Position {
                x: longitude,
                y: latitude,
            });
        }
        self.coordinates.push(coordinates);
        Ok(())
    }

    /// Two directed edges that go opposite ways are the two directions of one link.
    fn read_edge(&mut self, edge: Element<'a, 'a>, is_directed: bool) -> Result<(), BadInput> {
        let source = self.read_end(edge, "source")?;
        let target = self.read_end(edge, "target")?;
        let rate = self.read_rate(edge)?;
        if is_directed {
            let opposites = self.unpaired.entry([target, source]).or_default();
            if let Some(position) = opposites.pop_front() {
                let [there, _] = self.graph.edges[position].rates;
                self.graph.edges[position].rates = [there.or(rate), rate.or(there)];
                self.counts.paired += 1;
                return Ok(());
            }
            let alike = self.unpaired.entry([source, target]).or_default();
            alike.push_back(self.graph.edges.len());
        }
        let delay = self.delay_between(source, target);
        self.graph.edges.push(Edge {
            ends: [source, target],
            rates: [rate; 2],
            delay,
        });
        Ok(())
    }

    fn read_end(&self, edge: Element, attribute: &str) -> Result<usize, BadInput> {
        if let Some(id) = edge.attribute(attribute)
            && let Some(&position) = self.positions.get(id)
        {
            return Ok(position);
        }
        let message = format!("the {attribute} of this edge is no node's id");
        Err(self.keys.mistake(edge, &message))
    }

    fn read_rate(&mut self, edge: Element<'a, 'a>) -> Result<Option<Rate>, BadInput> {
        let stated = self
            .keys
            .number(edge, "linkspeedraw", MAX_BITS_PER_SECOND)?;
        let stated = stated.filter(|&speed| speed > 0.0);
        let label = self.keys.text(edge, "linklabel");
        let texts = [label, self.keys.text(edge, "linktype")];
        let labelled = texts.into_iter().flatten().find_map(line_speed::of_label);

        let bits_per_second = match (stated, labelled) {
            (Some(stated), None) => stated,
            (Some(stated), Some(labelled)) if !labelled.is_bundle => stated,
            (_, Some(labelled)) => {
                self.counts.rated_by_label += 1;
                labelled.bits_per_second
            }
            (None, None) => {
                self.unreadable_labels.extend(label);
                return Ok(None);
            }
        };
        let given = Rate::from_bits_per_second(bits_per_second.round() as u64);
        Ok(Some(given))
    }

    fn delay_between(&mut self, source: usize, target: usize) -> Option<Duration> {
        if let Some(from) = self.coordinates[source]
            && let Some(to) = self.coordinates[target]
        {
            let delay = from.fibre_delay_to(to);
            return (delay >= MIN_DELAY).then_some(delay);
        }
        self.counts.without_coordinates += 1;
        None
    }

    /// Fills in the rates that are missing, and notes all that was assumed.
    fn finish(mut self) -> Graph {
        self.note_links(self.counts.paired, "stand for a pair of directed edges");
        self.note_links(
            self.counts.rated_by_label,
            "have the speed that their label names",
        );
        if !self.unreadable_labels.is_empty() {
            let labels = quote_some(&Vec::from_iter(&self.unreadable_labels));
            self.graph
                .note(format!("these labels name no speed: {labels}"));
        }
        self.clamp_rates();
        self.assume_missing_rates();
        self.note_links(
            self.graph.edges.len() - self.counts.without_coordinates,
            "have the delay of a straight fibre between their ends' coordinates",
        );
        self.note_links(
            self.counts.without_coordinates,
            "have an end without coordinates, and so no delay",
        );
        self.graph
    }

    fn clamp_rates(&mut self) {
        let (min_rate, max_rate) = limits::LINK_RATE.into_inner();
        let mut count = 0;
        for edge in &mut self.graph.edges {
            let clamped = edge.rates.map(|rate| Some(rate?.clamp(min_rate, max_rate)));
            if clamped != edge.rates {
                edge.rates = clamped;
                count += 1;
            }
        }
        let range = format!("are brought into the range of {min_rate} to {max_rate}");
        self.note_links(count, &range);
    }

    fn assume_missing_rates(&mut self) {
        let slowest = self
            .graph
            .edges
            .iter()
            .flat_map(|edge| edge.rates)
            .flatten()
            .min();
        let assumed = slowest.unwrap_or(DEFAULT_RATE);
        let mut count = 0;
        for edge in &mut self.graph.edges {
            if edge.rates == [None; 2] {
                edge.rates = [Some(assumed); 2];
                count += 1;
            }
        }
        let mut assumption = format!("give no speed, and get {assumed}");
        if slowest.is_some() {
            assumption += ", as the slowest of the others";
        }
        self.note_links(count, &assumption);
    }

    fn note_links(&mut self, count: usize, what: &str) {
        if count > 0 {
            let total = self.graph.edges.len();
            self.graph.note(format!("{count} of {total} links {what}"));
        }
    }
}

/// A point on Earth, in radians.
#[derive(Clone, Copy)]
struct Coordinates {
    latitude: f64,
    longitude: f64,
}

impl Coordinates {
    fn of_degrees(latitude: f64, longitude: f64) -> Self {
        Self {
            latitude: latitude.to_radians(),
            longitude: longitude.to_radians(),
        }
    }

    /// The time that light takes in a fibre along a great circle, by the spherical law of cosines.
    fn fibre_delay_to(self, other: Self) -> Duration {
        let longitude_difference = self.longitude - other.longitude;
        let cosine = self.latitude.sin() * other.latitude.sin()
            + self.latitude.cos() * other.latitude.cos() * longitude_difference.cos();
        // Rounding can take the cosine just past 1, where it has no angle.
        let angle = cosine.clamp(-1.0, 1.0).acos();
        let kilometres = angle * EARTH_RADIUS_KM;
        Duration::from_secs_f64(kilometres / KM_PER_SECOND_IN_FIBRE)
    }
}
