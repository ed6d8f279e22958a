//! Other tools' topologies as lab files. Only the graph is taken; nothing in a file is ever run.

mod containerlab;
mod graphml;

use std::collections::BTreeSet;
use std::path::Path;
use std::time::Duration;

use testbed_units::Rate;

use crate::{BadInput, limits, names, source};

struct Vertex {
    /// As the file has it.
    label: String,
    is_host: bool,
}

struct Edge {
    ends: [usize; 2],
    rate: Option<Rate>,
    delay: Option<Duration>,
}

#[derive(Default)]
struct Graph {
    name: Option<String>,
    vertices: Vec<Vertex>,
    edges: Vec<Edge>,
    /// What has been assumed or left out.
    notes: Vec<String>,
}

pub struct Imported {
    pub lab_file: String,
    pub notes: Vec<String>,
}

pub fn import(path: &Path) -> Result<Imported, BadInput> {
    let origin = path.display().to_string();
    let text = source::read_text(path)
        .map_err(|why| BadInput(format!("{origin}: cannot read the file: {why}")))?;
    let is_xml = text
        .trim_start_matches('\u{feff}')
        .trim_start()
        .starts_with('<');
    let mut graph = if is_xml {
        graphml::read(&origin, &text)
    } else {
        containerlab::read(&origin, &text)
    }?;
    if graph.vertices.is_empty() {
        return Err(BadInput(format!("{origin}: the graph has no node")));
    }
    graph.keep_largest_part();
    graph.add_missing_hosts();
    let names = graph.names();
    let file_name = path.file_name().unwrap_or_default().to_string_lossy();
    let lab_file = graph.write(&file_name, &names);
    source::load_saved(Path::new("the imported lab"), &lab_file)
        .map_err(|why| BadInput(format!("{origin}: {why}")))?;
    Ok(Imported {
        lab_file,
        notes: graph.notes,
    })
}

/// A few of `items` for a note, in quotes since they are a stranger's text.
fn some_of<'a>(items: impl IntoIterator<Item = &'a str>) -> String {
    const MOST: usize = 6;
    let items: Vec<_> = items
        .into_iter()
        .map(|item| format!("{:?}", String::from_iter(item.chars().take(60))))
        .collect();
    let more = items
        .len()
        .checked_sub(MOST + 1)
        .map_or(String::new(), |more| format!(" and {} more", more + 1));
    items[..items.len().min(MOST)].join(", ") + &more
}

fn plain(label: &str, unnamed: &str) -> String {
    let ascii = deunicode::deunicode(label);
    if ascii.contains(|c: char| c.is_ascii_alphanumeric()) {
        names::nearest_allowed(&ascii)
    } else {
        unnamed.into()
    }
}

impl Graph {
    /// Every host of a lab must be able to reach every other.
    fn keep_largest_part(&mut self) {
        let loops = self
            .edges
            .extract_if(.., |edge| edge.ends[0] == edge.ends[1])
            .count();
        self.notes.extend(
            (loops > 0).then(|| format!("links from a node to itself are left out: {loops}")),
        );
        let mut neighbours = vec![Vec::new(); self.vertices.len()];
        for &Edge { ends: [a, b], .. } in &self.edges {
            neighbours[a].push(b);
            neighbours[b].push(a);
        }
        let (mut seen, mut largest) = (BTreeSet::new(), BTreeSet::new());
        for start in 0..self.vertices.len() {
            let (mut reached, mut part) = (vec![start], BTreeSet::new());
            while let Some(vertex) = reached.pop() {
                if seen.insert(vertex) {
                    part.insert(vertex);
                    reached.extend(&neighbours[vertex]);
                }
            }
            largest = if part.len() > largest.len() {
                part
            } else {
                largest
            };
        }
        let (kept, apart): (Vec<_>, Vec<_>) = self
            .vertices
            .drain(..)
            .enumerate()
            .partition(|(at, _)| largest.contains(at));
        if !apart.is_empty() {
            let labels = some_of(apart.iter().map(|(_, vertex)| &*vertex.label));
            self.notes.push(format!(
                "nodes that the largest part cannot reach are left out: {labels}"
            ));
        }
        self.edges.retain(|edge| largest.contains(&edge.ends[0]));
        for end in self.edges.iter_mut().flat_map(|edge| &mut edge.ends) {
            *end = kept.partition_point(|(at, _)| at < end);
        }
        self.vertices = kept.into_iter().map(|(_, vertex)| vertex).collect();
    }

    fn add_missing_hosts(&mut self) {
        if self.vertices.iter().any(|vertex| vertex.is_host) {
            return;
        }
        self.notes
            .push("each node is a switch, and gets one host on a link without a limit".into());
        for switch in 0..self.vertices.len() {
            self.edges.push(Edge {
                ends: [self.vertices.len(), switch],
                rate: None,
                delay: None,
            });
            self.vertices.push(Vertex {
                label: format!("h{}", switch + 1),
                is_host: true,
            });
        }
    }

    fn names(&mut self) -> Vec<String> {
        let (mut taken, mut last_number) = (BTreeSet::new(), std::collections::BTreeMap::new());
        let mut unique = |vertex: &Vertex| {
            let mut stem = plain(&vertex.label, "node");
            // A bare number would be taken for an address.
            stem.insert_str(
                0,
                if stem.bytes().all(|byte| byte.is_ascii_digit()) {
                    "n"
                } else {
                    ""
                },
            );
            stem.truncate(limits::NAME_LENGTH - 6);
            let (mut name, number) = (
                stem.clone(),
                last_number.entry(stem.to_lowercase()).or_insert(1),
            );
            while !taken.insert(name.to_lowercase()) {
                *number += 1;
                name = format!("{stem}-{number}");
            }
            name
        };
        let names: Vec<_> = self.vertices.iter().map(&mut unique).collect();
        let changed = self
            .vertices
            .iter()
            .zip(&names)
            .filter(|(vertex, name)| vertex.label != **name);
        let changed = some_of(changed.map(|(_, name)| name.as_str()));
        self.notes.extend(
            (!changed.is_empty()).then(|| format!("names are made plain and unique: {changed}")),
        );
        names
    }

    fn write(&self, file_name: &str, names: &[String]) -> String {
        // YAML would read a few words as nothing at all.
        let word = |name: &str| {
            if name.eq_ignore_ascii_case("null") {
                format!("\"{name}\"")
            } else {
                name.into()
            }
        };
        let name = plain(
            self.name
                .as_deref()
                .or(file_name.split('.').next())
                .unwrap_or_default(),
            "lab",
        );
        let mut text = format!("# Imported from {file_name:?}.\n#\n");
        text.extend(self.notes.iter().map(|note| format!("# - {note}\n")));
        text += &format!("\nname: {}\n", word(&name));
        for (key, are_hosts) in [("hosts", true), ("switches", false)] {
            let members = self
                .vertices
                .iter()
                .zip(names)
                .filter(|(vertex, _)| vertex.is_host == are_hosts);
            let members: Vec<_> = members.map(|(_, name)| word(name)).collect();
            let lines: Vec<_> = members
                .chunks(if are_hosts { 16 } else { 6 })
                .map(|line| line.join(", "))
                .collect();
            text += &format!("\n{key}: [{}]\n", lines.join(",\n  "));
        }
        text += "\nlinks:\n";
        for Edge { ends, rate, delay } in &self.edges {
            let ends = format!("[{}]", ends.map(|end| word(&names[end])).join(", "));
            let rate =
                rate.map(|rate| format!(", rate: {}Mbit", rate.bits_per_second() as f64 / 1e6));
            let delay = delay
                .map(|delay| format!(", delay: {}ms", (delay.as_secs_f64() * 1e5).round() / 100.0));
            let settings = String::from_iter([rate, delay].into_iter().flatten());
            text += &if settings.is_empty() {
                format!("  - {ends}\n")
            } else {
                format!("  - {{ends: {ends}{settings}}}\n")
            };
        }
        text
    }
}
