//! Marks a lab's events on a plot over time.

use testbed_labfile::Lab;

use super::chart::{Chart, DASHED, Mark, colours};

/// Later events get their line, but no letter and no words.
const MOST_NAMED: usize = 12;

/// The events that a run lasted long enough to meet.
pub(super) struct EventMarks {
    /// The time of each in seconds, and its words.
    events: Vec<(f64, String)>,
}

impl EventMarks {
    pub fn of(lab: &Lab, run_seconds: f64) -> Self {
        let mut events = Vec::new();
        for event in &lab.events {
            if event.at.as_secs_f64() <= run_seconds {
                events.push((event.at.as_secs_f64(), event.action.in_words(lab)));
            }
        }
        Self { events }
    }

    /// Events of the same moment share a line and a letter.
    pub fn added_to(&self, mut chart: Chart) -> Chart {
        let moments = self.events.chunk_by(|a, b| a.0 == b.0);
        let mut letters = ('A'..).take(MOST_NAMED);
        for together in moments {
            let seconds = together[0].0;
            let letter = letters.next().map(String::from);
            chart.mark_moment(seconds, letter.as_deref().unwrap_or(""), colours::CRIMSON);
            for (_, words) in together.iter().take(MOST_NAMED) {
                let label = match &letter {
                    Some(letter) => format!("{letter}, {seconds} s: {words}"),
                    None => "later events".into(),
                };
                chart.add_to_legend(&label, Mark::Line(DASHED), colours::CRIMSON);
            }
        }
        chart
    }
}
