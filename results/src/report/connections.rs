//! Plots of TCP's window, round trip and retransmissions over the time of one run.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use super::chart::{Axis, Chart, Mark, Point, UNBROKEN, colours};
use super::event_marks::EventMarks;
use super::figure::Figure;
use crate::drawing::Heading;
use crate::tables::ConnectionRow;

/// More lines could not be told apart.
const MOST_CONNECTIONS: usize = 6;
/// A line keeps its lowest and its highest point in each of this many stretches of time.
const STRETCHES: f64 = 600.0;
const HEIGHT: f64 = 200.0;

struct Quantity {
    file_stem: &'static str,
    in_words: &'static str,
    axis_title: &'static str,
    of: fn(&ConnectionRow) -> f64,
}

const QUANTITIES: [Quantity; 3] = [
    Quantity {
        file_stem: "window",
        in_words: "Congestion window",
        axis_title: "Window (packets)",
        of: |row| row.window_packets.into(),
    },
    Quantity {
        file_stem: "rtt",
        in_words: "Smoothed round-trip time",
        axis_title: "Round trip (ms)",
        of: |row| row.rtt_seconds * 1000.0,
    },
    Quantity {
        file_stem: "retransmissions",
        in_words: "Packets sent again so far",
        axis_title: "Retransmissions (packets)",
        of: |row| row.retransmissions.into(),
    },
];

/// The connections of one run that are drawn.
pub(super) struct Chosen {
    connections: Vec<Connection>,
    /// How many there were to choose from.
    count: usize,
}

struct Connection {
    label: String,
    rows: Vec<ConnectionRow>,
}

impl Chosen {
    /// The one that lost most and the one that ended last explain a slow run. The rest are the
    /// largest.
    pub fn among(rows: &[ConnectionRow]) -> Self {
        let all = largest_first(rows);
        let last_rows = || all.iter().filter_map(|rows| rows.last()).enumerate();
        let lost_most = last_rows().min_by_key(|(_, row)| Reverse(row.retransmissions));
        let lost_most = lost_most.filter(|(_, row)| row.retransmissions > 0);
        let ended_last = last_rows().max_by(|(_, a), (_, b)| a.seconds.total_cmp(&b.seconds));
        let notable = [("lost most", lost_most), ("ended last", ended_last)];
        let notable = notable.map(|(why, found)| (why, found.map(|(position, _)| position)));

        let mut positions = BTreeSet::from_iter(notable.iter().filter_map(|(_, found)| *found));
        for position in 0..all.len() {
            if positions.len() < MOST_CONNECTIONS {
                positions.insert(position);
            }
        }
        let mut connections = Vec::new();
        for position in positions {
            let rows: Vec<ConnectionRow> = all[position].iter().copied().cloned().collect();
            let ConnectionRow {
                source,
                source_port,
                destination,
                destination_port,
                ..
            } = &rows[0];
            let mut label = format!("{source}:{source_port} → {destination}:{destination_port}");
            for (why, found) in notable {
                if found == Some(position) && all.len() > MOST_CONNECTIONS {
                    label += &format!(", {why}");
                }
            }
            connections.push(Connection { label, rows });
        }
        Self {
            connections,
            count: all.len(),
        }
    }

    /// One figure for each quantity, or none if no connection was seen twice. The scales suit all
    /// of `rivals`, among which this one is.
    pub fn figures(
        &self,
        rivals: &[&Self],
        file_key: &str,
        subject: &str,
        events: &EventMarks,
        end_seconds: f64,
    ) -> Vec<Figure> {
        let selection = match self.count {
            0 => return Vec::new(),
            1..=MOST_CONNECTIONS => "each TCP connection".into(),
            count => format!("{MOST_CONNECTIONS} of {count} TCP connections, mostly the largest"),
        };
        let figure = |quantity: &Quantity| {
            let all = rivals.iter().flat_map(|it| &it.connections);
            let values = all.flat_map(|it| &it.rows).map(quantity.of);
            let y_axis = Axis::up_to(quantity.axis_title, values.fold(1.0, f64::max));
            Figure::of_chart(
                &format!("{}-{file_key}", quantity.file_stem),
                &Heading {
                    title: format!("{} of {selection}", quantity.in_words),
                    subject: subject.into(),
                },
                events.added_to(chart(&self.connections, quantity, y_axis, end_seconds)),
            )
        };
        QUANTITIES.iter().map(figure).collect()
    }
}

/// The rows of each connection that has more than one.
fn largest_first(rows: &[ConnectionRow]) -> Vec<Vec<&ConnectionRow>> {
    let mut by_ends: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for row in rows {
        let ends = (
            &row.source,
            row.source_port,
            &row.destination,
            row.destination_port,
        );
        by_ends.entry(ends).or_default().push(row);
    }
    let mut connections: Vec<_> = by_ends
        .into_values()
        .filter(|rows| rows.len() > 1)
        .collect();
    connections.sort_by_key(|rows| Reverse(rows.last().map(|row| row.bytes)));
    connections
}

fn chart(connections: &[Connection], quantity: &Quantity, y_axis: Axis, end_seconds: f64) -> Chart {
    let mut chart = Chart::new(Axis::job_time(end_seconds), y_axis, HEIGHT);
    for (index, Connection { label, rows }) in connections.iter().enumerate() {
        let colour = colours::numbered(index);
        let during_job = rows
            .iter()
            .filter(|row| (0.0..=end_seconds).contains(&row.seconds));
        let points: Vec<Point> = during_job
            .map(|row| (row.seconds, (quantity.of)(row)))
            .collect();
        chart.line(outline(&points, end_seconds), colour, UNBROKEN);
        chart.add_to_legend(label, Mark::Swatch, colour);
    }
    chart
}

/// Leaves out the points that no pixel would show.
fn outline(points: &[Point], end_seconds: f64) -> Vec<Point> {
    let stretch_of = |point: &Point| (point.0 / end_seconds * STRETCHES) as usize;
    let mut kept = Vec::new();
    for stretch in points.chunk_by(|a, b| stretch_of(a) == stretch_of(b)) {
        let by_value = |a: &&Point, b: &&Point| a.1.total_cmp(&b.1);
        kept.extend(stretch.iter().min_by(by_value));
        kept.extend(stretch.iter().max_by(by_value));
    }
    kept.sort_by(|a: &Point, b| a.0.total_cmp(&b.0));
    kept.dedup();
    kept
}
