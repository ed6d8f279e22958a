//! Reads GraphML, with the attributes of the Internet Topology Zoo.
//!
//! Every node is a switch. A link's rate comes from its speed or its label, and its delay from the
//! coordinates of its ends.

use std::collections::HashMap;
use std::time::Duration;

use roxmltree::{Document, Node as Element};
use testbed_units::Rate;

use super::graph::{Edge, Graph, VertexKind, quote, quote_some};
use crate::{BadInput, limits};

const EARTH_RADIUS_KM: f64 = 6371.0;
const KM_PER_SECOND_IN_FIBRE: f64 = 200_000.0;
/// A shorter delay than this is left out.
const MIN_DELAY: Duration = Duration::from_micros(10);

/// The links of a graph that gives no speed at all get this rate.
const DEFAULT_RATE: Rate = Rate::from_bits_per_second(1_000_000_000);
/// A SONET line OC-n is n times as fast as OC-1.
const OC_1_BITS_PER_SECOND: f64 = 51.84e6;
/// An SDH line STM-n is n times as fast as STM-1.
const STM_1_BITS_PER_SECOND: f64 = 155.52e6;

const MAX_LATITUDE: f64 = 90.0;
const MAX_LONGITUDE: f64 = 360.0;
const MAX_BITS_PER_SECOND: f64 = 1e18;

pub(super) fn read(origin: &str, text: &str) -> Result<Graph, BadInput> {
    let document = Document::parse(text)
        .map_err(|why| BadInput(format!("{origin}: this is not well-formed XML: {why}")))?;
    let root = document.root_element();
    let file = File {
        origin,
        key_names: key_names(root),
    };
    let graph_elements: Vec<Element> = children(root, "graph").collect();
    let [graph_element] = graph_elements[..] else {
        return Err(file.mistake(root, "expected GraphML with exactly one <graph>"));
    };

    let mut reader = GraphReader::new(&file);
    reader.read_name_and_credits(graph_element);
    for node in children(graph_element, "node") {
        reader.read_node(node)?;
    }
    for edge in children(graph_element, "edge") {
        reader.read_edge(edge)?;
    }
    Ok(reader.finish())
}

fn children<'a>(
    parent: Element<'a, 'a>,
    tag: &'static str,
) -> impl Iterator<Item = Element<'a, 'a>> {
    parent
        .children()
        .filter(move |child| child.tag_name().name() == tag)
}

/// A file declares `<key id="d1" attr.name="Latitude"/>`, and then writes `<data key="d1">`.
fn key_names<'a>(root: Element<'a, 'a>) -> HashMap<&'a str, String> {
    let mut names = HashMap::new();
    for key in children(root, "key") {
        if let Some(id) = key.attribute("id")
            && let Some(name) = key.attribute("attr.name")
        {
            names.insert(id, name.to_lowercase());
        }
    }
    names
}

/// What it takes to read the `<data>` of any element of a file.
struct File<'a> {
    origin: &'a str,
    /// The lower-case name of each key, by its id.
    key_names: HashMap<&'a str, String>,
}

impl File<'_> {
    fn mistake(&self, element: Element, message: &str) -> BadInput {
        let position = element.document().text_pos_at(element.range().start);
        BadInput(format!("{}:{position}: {message}", self.origin))
    }

    /// The element's data called `name`. If there are several, the last that is not blank counts.
    fn text<'e>(&self, element: Element<'e, 'e>, name: &str) -> Option<&'e str> {
        children(element, "data")
            .filter(|data| self.name_of(*data) == Some(name))
            .filter_map(|data| data.text())
            .map(str::trim)
            .filter(|text| !text.is_empty())
            .last()
    }

    fn name_of(&self, data: Element) -> Option<&str> {
        let id = data.attribute("key")?;
        self.key_names.get(id).map(String::as_str)
    }

    /// The element's data called `name`, which must be a number from `-max` to `max`.
    fn number(&self, element: Element, name: &str, max: f64) -> Result<Option<f64>, BadInput> {
        let Some(text) = self.text(element, name) else {
            return Ok(None);
        };
        if let Ok(number) = text.parse::<f64>()
            && number.abs() <= max
        {
            return Ok(Some(number));
        }
        let text = quote(text);
        let message = format!("{name} is a number up to {max}, with a decimal point, not {text}");
        Err(self.mistake(element, &message))
    }
}

/// Builds the graph, one element at a time.
struct GraphReader<'a> {
    file: &'a File<'a>,
    graph: Graph,
    /// The position of each node's vertex, by the node's id.
    positions: HashMap<&'a str, usize>,
    /// Where each vertex is on Earth, if the file says so.
    coordinates: Vec<Option<Coordinates>>,
    counts: LinkCounts,
}

/// For the notes, the number of links about which each assumption was made.
#[derive(Default)]
struct LinkCounts {
    rated_by_label: usize,
    clamped: usize,
    without_coordinates: usize,
}

impl<'a> GraphReader<'a> {
    fn new(file: &'a File<'a>) -> Self {
        Self {
            file,
            graph: Graph::default(),
            positions: HashMap::new(),
            coordinates: Vec::new(),
            counts: LinkCounts::default(),
        }
    }

    fn read_name_and_credits(&mut self, graph_element: Element) {
        self.graph.name = self.file.text(graph_element, "label").map(String::from);
        let credits: Vec<&str> = ["creator", "source"]
            .into_iter()
            .filter_map(|name| self.file.text(graph_element, name))
            .collect();
        if !credits.is_empty() {
            let credits = quote_some(&credits);
            self.graph.note(format!("the file credits {credits}"));
        }
    }

    fn read_node(&mut self, node: Element<'a, 'a>) -> Result<(), BadInput> {
        let id = node.attribute("id").unwrap_or_default();
        if id.is_empty() || self.positions.contains_key(id) {
            return Err(self.file.mistake(node, "each node needs an id of its own"));
        }
        let label = self.file.text(node, "label").unwrap_or(id);
        let position = self.graph.add_vertex(label.into(), VertexKind::Switch);
        self.positions.insert(id, position);

        let latitude = self.file.number(node, "latitude", MAX_LATITUDE)?;
        let longitude = self.file.number(node, "longitude", MAX_LONGITUDE)?;
        let coordinates = match (latitude, longitude) {
            (Some(latitude), Some(longitude)) => Some(Coordinates::of_degrees(latitude, longitude)),
            _ => None,
        };
        self.coordinates.push(coordinates);
        Ok(())
    }

    fn read_edge(&mut self, edge: Element) -> Result<(), BadInput> {
        let source = self.read_end(edge, "source")?;
        let target = self.read_end(edge, "target")?;
        let rate = self.read_rate(edge)?;
        let delay = self.delay_between(source, target);
        self.graph.edges.push(Edge {
            ends: [source, target],
            rate,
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
        Err(self.file.mistake(edge, &message))
    }

    fn read_rate(&mut self, edge: Element) -> Result<Option<Rate>, BadInput> {
        let mut speed = self
            .file
            .number(edge, "linkspeedraw", MAX_BITS_PER_SECOND)?;
        if speed.is_none()
            && let Some(label) = self.file.text(edge, "linklabel")
            && let Some(line_speed) = speed_of_line(label)
        {
            speed = Some(line_speed);
            self.counts.rated_by_label += 1;
        }
        let Some(bits_per_second) = speed.filter(|&speed| speed > 0.0) else {
            return Ok(None);
        };

        let given = Rate::from_bits_per_second(bits_per_second.round() as u64);
        let rate = given.clamp(*limits::LINK_RATE.start(), *limits::LINK_RATE.end());
        if rate != given {
            self.counts.clamped += 1;
        }
        Ok(Some(rate))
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
        self.note_links(
            self.counts.rated_by_label,
            "have the speed of the SONET or SDH line that their label names",
        );
        self.assume_missing_rates();

        let (min_rate, max_rate) = limits::LINK_RATE.into_inner();
        self.note_links(
            self.counts.clamped,
            &format!("are brought into the range of {min_rate} to {max_rate}"),
        );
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

    fn assume_missing_rates(&mut self) {
        let slowest = self.graph.edges.iter().filter_map(|edge| edge.rate).min();
        let assumed = slowest.unwrap_or(DEFAULT_RATE);
        let mut count = 0;
        for edge in &mut self.graph.edges {
            if edge.rate.is_none() {
                edge.rate = Some(assumed);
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

/// The bits per second of a SONET or SDH line, such as `OC-192c`. The Zoo often names a link's line
/// and gives no speed.
fn speed_of_line(label: &str) -> Option<f64> {
    let label = label.to_uppercase();
    let (level, base_speed) = match label.strip_prefix("OC") {
        Some(level) => (level, OC_1_BITS_PER_SECOND),
        None => (label.strip_prefix("STM")?, STM_1_BITS_PER_SECOND),
    };
    let level: u16 = level.trim_matches(['-', ' ', 'C']).parse().ok()?;
    Some(f64::from(level) * base_speed)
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
