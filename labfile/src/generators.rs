//! Topologies made from a few numbers: `tree,depth=2,fanout=4`. Those that Mininet has take the
//! same parameters and give the same names and port numbers.

use crate::{limits, names};

/// Nodes and links by name, in order.
#[derive(Default)]
pub(crate) struct Graph {
    pub hosts: Vec<String>,
    pub switches: Vec<String>,
    pub links: Vec<[String; 2]>,
}

/// Ends a generator as soon as its graph is too large, however large the parameters.
type Built<T = ()> = Result<T, String>;

fn push<T: Clone>(list: &mut Vec<T>, item: T, limit: usize, what: &str) -> Built<T> {
    if list.len() == limit {
        return Err(format!("this makes more than the limit of {limit} {what}"));
    }
    list.push(item.clone());
    Ok(item)
}

impl Graph {
    fn switch(&mut self, name: String) -> Built<String> {
        push(&mut self.switches, name, limits::SWITCHES, "switches")
    }

    fn switch_row(&mut self, stem: &str, count: usize) -> Built<Vec<String>> {
        (1..=count)
            .map(|number| self.switch(format!("{stem}{number}")))
            .collect()
    }

    fn host(&mut self, name: String) -> Built<String> {
        push(&mut self.hosts, name, limits::HOSTS, "hosts")
    }

    fn next_host(&mut self) -> Built<String> {
        self.host(format!("h{}", self.hosts.len() + 1))
    }

    fn link(&mut self, a: &str, b: &str) -> Built {
        push(
            &mut self.links,
            [a.into(), b.into()],
            limits::LINKS,
            "links",
        )
        .map(drop)
    }

    fn hosts_on(&mut self, switch: &str, count: usize) -> Built {
        (0..count).try_for_each(|_| self.next_host().and_then(|host| self.link(&host, switch)))
    }

    fn link_all(&mut self, lower: &[String], upper: &[String]) -> Built {
        lower
            .iter()
            .try_for_each(|a| upper.iter().try_for_each(|b| self.link(a, b)))
    }
}

struct Generator {
    name: &'static str,
    /// With their defaults, in the order that they may be given without names.
    parameters: &'static [(&'static str, usize)],
    build: fn(&mut Graph, &[usize]) -> Built,
}

const GENERATORS: &[Generator] = &[
    Generator {
        name: "minimal",
        parameters: &[],
        build: |graph, _| single(graph, &[2]),
    },
    Generator {
        name: "single",
        parameters: &[("k", 2)],
        build: single,
    },
    Generator {
        name: "linear",
        parameters: &[("k", 2), ("n", 1)],
        build: linear,
    },
    Generator {
        name: "tree",
        parameters: &[("depth", 1), ("fanout", 2)],
        build: |graph, p| tree(graph, p[0], p[1]).map(drop),
    },
    Generator {
        name: "torus",
        parameters: &[("x", 3), ("y", 3), ("n", 1)],
        build: torus,
    },
    Generator {
        name: "fattree",
        parameters: &[("k", 4)],
        build: fat_tree,
    },
    Generator {
        name: "leafspine",
        parameters: &[("leaves", 4), ("spines", 2), ("hosts", 4)],
        build: leaf_spine,
    },
    Generator {
        name: "dumbbell",
        parameters: &[("hosts", 2)],
        build: dumbbell,
    },
];

pub(crate) fn names() -> impl Iterator<Item = &'static str> {
    GENERATORS.iter().map(|generator| generator.name)
}

fn generator_of(text: &str) -> Built<&'static Generator> {
    let name = text.split(',').next().unwrap_or(text).trim();
    let found = GENERATORS
        .iter()
        .find(|generator| generator.name.eq_ignore_ascii_case(name));
    found.ok_or_else(|| names::unknown("generator", name, names()))
}

pub(crate) fn recognises(text: &str) -> bool {
    generator_of(text).is_ok()
}

pub(crate) fn generate(text: &str) -> Built<Graph> {
    let Generator {
        name,
        parameters,
        build,
    } = generator_of(text)?;
    let known = || parameters.iter().map(|(name, _)| *name);
    let mut values = vec![None; parameters.len()];
    for (position, argument) in text.split(',').skip(1).enumerate() {
        let (slot, value) = match argument.split_once('=') {
            None => (position, argument),
            Some((key, value)) => {
                let slot = known().position(|name| name.eq_ignore_ascii_case(key.trim()));
                (
                    slot.ok_or_else(|| names::unknown("parameter", key.trim(), known()))?,
                    value,
                )
            }
        };
        let Some((key, _)) = parameters.get(slot) else {
            let usage: String = known()
                .map(|key| format!(",{}", key.to_uppercase()))
                .collect();
            return Err(format!("too many parameters; write {name}{usage}"));
        };
        let number = value
            .trim()
            .parse()
            .ok()
            .filter(|number| (1..=1_000_000).contains(number));
        let number = number.ok_or(format!(
            "{key} must be a whole number from 1 to 1000000, not {value:?}"
        ))?;
        if values[slot].replace(number).is_some() {
            return Err(format!("{key} is given twice"));
        }
    }
    let values: Vec<_> = values
        .iter()
        .zip(*parameters)
        .map(|(value, p)| value.unwrap_or(p.1))
        .collect();
    let mut graph = Graph::default();
    build(&mut graph, &values).map(|()| graph)
}

fn single(graph: &mut Graph, parameters: &[usize]) -> Built {
    let switch = graph.switch("s1".into())?;
    graph.hosts_on(&switch, parameters[0])
}

fn linear(graph: &mut Graph, parameters: &[usize]) -> Built {
    let (switches, hosts_each) = (graph.switch_row("s", parameters[0])?, parameters[1]);
    for (index, switch) in switches.iter().enumerate() {
        for number in 1..=hosts_each {
            let host = if hosts_each == 1 {
                graph.next_host()?
            } else {
                graph.host(format!("h{number}{switch}"))?
            };
            graph.link(&host, switch)?;
        }
        if index > 0 {
            graph.link(switch, &switches[index - 1])?;
        }
    }
    Ok(())
}

/// Returns the root.
fn tree(graph: &mut Graph, depth: usize, fanout: usize) -> Built<String> {
    if depth == 0 {
        return graph.next_host();
    }
    let switch = graph.switch(format!("s{}", graph.switches.len() + 1))?;
    for _ in 0..fanout {
        let child = tree(graph, depth - 1, fanout)?;
        graph.link(&switch, &child)?;
    }
    Ok(switch)
}

fn torus(graph: &mut Graph, parameters: &[usize]) -> Built {
    let (rows, columns, hosts_each) = (parameters[0], parameters[1], parameters[2]);
    if rows < 3 || columns < 3 {
        return Err("a torus is at least 3 by 3".into());
    }
    let cells = || (0..rows).flat_map(|row| (0..columns).map(move |column| (row, column)));
    let at = |stem: &str, row: usize, column: usize| {
        format!("{stem}{}x{}", row % rows + 1, column % columns + 1)
    };
    for (row, column) in cells() {
        let switch = graph.switch(at("s", row, column))?;
        for number in 1..=hosts_each {
            let suffix = if hosts_each == 1 {
                String::new()
            } else {
                format!("x{number}")
            };
            let host = graph.host(at("h", row, column) + &suffix)?;
            graph.link(&host, &switch)?;
        }
    }
    cells().try_for_each(|(row, column)| {
        graph.link_all(
            &[at("s", row, column)],
            &[at("s", row, column + 1), at("s", row + 1, column)],
        )
    })
}

/// Al-Fares et al., SIGCOMM 2008: `k` pods of `k/2` edge and `k/2` aggregation switches.
fn fat_tree(graph: &mut Graph, parameters: &[usize]) -> Built {
    let (pods, half) = (parameters[0], parameters[0] / 2);
    if pods % 2 == 1 {
        return Err(format!("a fat-tree's k is even; try fattree,{}", pods + 1));
    }
    let cores = graph.switch_row("c", half * half)?;
    let aggregation = graph.switch_row("a", pods * half)?;
    let edges = graph.switch_row("e", pods * half)?;
    edges
        .iter()
        .try_for_each(|edge| graph.hosts_on(edge, half))?;
    for (edges, aggregation) in edges.chunks(half).zip(aggregation.chunks(half)) {
        graph.link_all(edges, aggregation)?;
        aggregation
            .chunks(1)
            .zip(cores.chunks(half))
            .try_for_each(|(one, cores)| graph.link_all(one, cores))?;
    }
    Ok(())
}

fn leaf_spine(graph: &mut Graph, parameters: &[usize]) -> Built {
    let spines = graph.switch_row("spine", parameters[1])?;
    let leaves = graph.switch_row("leaf", parameters[0])?;
    leaves
        .iter()
        .try_for_each(|leaf| graph.hosts_on(leaf, parameters[2]))?;
    graph.link_all(&leaves, &spines)
}

fn dumbbell(graph: &mut Graph, parameters: &[usize]) -> Built {
    let sides = graph.switch_row("s", 2)?;
    sides
        .iter()
        .try_for_each(|side| graph.hosts_on(side, parameters[0]))?;
    graph.link(&sides[0], &sides[1])
}
