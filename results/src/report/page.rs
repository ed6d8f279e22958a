//! The HTML page. It has no script, and loads nothing.

use std::collections::BTreeSet;

use html_escape::{encode_safe, encode_text};

use super::figure::{Details, Figure, Means};
use super::tables::{Column, Table};
use super::{Report, at, glossary, setup};
use crate::RunResult;

const STYLE: &str = include_str!("page.css");
/// The page shows so many of a sweep's charts. All of them are saved.
const MOST_SWEEP_CHARTS: usize = 12;
/// The rest of a long list of problems is in `summary.json`.
const MOST_PROBLEMS: usize = 20;

fn class_of(column: &Column) -> &'static str {
    if column.is_numeric {
        " class=number"
    } else {
        ""
    }
}

fn table(table: &Table) -> String {
    let mut html = String::from("<div class=table><table>\n<tr>");
    for column in &table.columns {
        html += &format!(
            "<th{}>{}</th>",
            class_of(column),
            encode_text(&column.heading)
        );
    }
    html += "</tr>\n";
    for row in &table.rows {
        html += "<tr>";
        for (column, text) in table.columns.iter().zip(row) {
            let class = class_of(column);
            let heading = encode_safe(&column.heading);
            html += &format!(
                "<td{class} data-heading='{heading}'>{}</td>",
                encode_text(text)
            );
        }
        html += "</tr>\n";
    }
    html + "</table></div>\n"
}

fn table_if_any(found: Option<Table>) -> String {
    found.as_ref().map(table).unwrap_or_default()
}

fn figures<'a>(figures: impl IntoIterator<Item = &'a Figure>) -> String {
    let mut html = String::new();
    for Figure { svg, .. } in figures {
        html += &format!("<figure>\n{svg}</figure>\n");
    }
    html
}

fn sweep_figures(all: &[Figure]) -> String {
    let (shown, others) = all.split_at(all.len().min(MOST_SWEEP_CHARTS));
    let mut html = figures(shown);
    if let Some(next) = others.first() {
        html += &aside(&format!(
            "These are {} of the sweep's {} charts. The others are in the folder plots, \
             from {}.svg on.",
            shown.len(),
            all.len(),
            next.file_stem
        ));
    }
    html
}

fn means(means: &Means) -> String {
    sweep_figures(&means.sweeps) + &figures(&means.overview)
}

fn problem_list(problems: &[String]) -> String {
    if problems.is_empty() {
        return String::new();
    }
    let mut html = String::from("<div class=problems><h2>What went wrong</h2><ul>");
    for problem in problems.iter().take(MOST_PROBLEMS) {
        html += &format!("<li>{}</li>", encode_text(problem));
    }
    if problems.len() > MOST_PROBLEMS {
        let others = problems.len() - MOST_PROBLEMS;
        html += &format!("<li>{others} more are in summary.json.</li>");
    }
    html + "</ul></div>\n"
}

fn terms() -> String {
    let mut html = String::from("<dl id=terms>\n");
    for (term, meaning) in glossary::TERMS {
        html += &format!("<dt>{term}</dt><dd>{meaning}</dd>\n");
    }
    html + "</dl>\n"
}

fn aside(text: &str) -> String {
    format!("<p class=aside>{}</p>\n", encode_text(text))
}

/// A section without content is left out, heading and all.
fn section(title: &str, content: &str) -> String {
    if content.is_empty() {
        String::new()
    } else {
        format!("<h2>{title}</h2>\n{content}")
    }
}

impl Report<'_> {
    pub(super) fn page(&self, measure: &Means, further: &[Means], details: &Details) -> String {
        let results = means(measure) + &table(&self.results_table());
        let metrics =
            table_if_any(self.metrics_table()) + &String::from_iter(further.iter().map(means));
        let jobs = table_if_any(self.jobs_table())
            + &figures(&details.job_times)
            + &figures(&details.job_timelines);
        let prediction = table_if_any(self.prediction_table()) + &figures(&details.reroutes);

        let mut html = self.top_of_page();
        html += &section("Results", &results);
        html += &section("Expectations", &table_if_any(self.expectations_table()));
        html += &section("Runs left out", &table_if_any(self.left_out_table()));
        html += &section("Discarded attempts", &table_if_any(self.discarded_table()));
        html += &section("Flows", &figures(&details.flows));
        html += &section("Traces", &figures(&details.traces));
        html += &section("Further metrics", &metrics);
        html += &section("Jobs", &jobs);
        html += &section("Predicted and measured", &self.model_comparison());
        html += &section("Where the load is", &figures(&details.loads));
        html += &section("Use over time", &figures(&details.use_over_time));
        html += &section("Tasks", &figures(&details.tasks));
        html += &section("Transfer times", &figures(&details.transfers));
        html += &section("TCP connections", &figures(&details.connections));
        html += &section("Prediction", &prediction);
        html += &section("How it was measured", &self.provenance());
        html += &section("What the words mean", &terms());
        html + "</html>\n"
    }

    /// Everything before the first section: the title, the problems, the answer and the verdict.
    fn top_of_page(&self) -> String {
        let analysis = &self.analysis;
        let is_sound = analysis.missing_runs() == 0 && analysis.runs.iter().all(RunResult::counts);
        let verdict_class = if is_sound && self.failures.is_empty() {
            "verdict"
        } else {
            "verdict doubtful"
        };
        format!(
            "<!doctype html>\n\
             <html lang=en>\n\
             <meta charset=utf-8>\n\
             <meta name=viewport content='width=device-width'>\n\
             <meta http-equiv=Content-Security-Policy \
             content=\"default-src 'none'; style-src 'unsafe-inline'\">\n\
             <title>{name}: testbed report</title>\n\
             <style>{STYLE}</style>\n\
             <h1>{name}</h1>\n\
             {problems}\
             <p class=answer>{answer}</p>\n\
             <p class='{verdict_class}'>{verdict} <a href=#terms>What the words mean</a></p>\n",
            name = encode_text(&analysis.manifest.name),
            problems = problem_list(&self.problems()),
            answer = encode_text(&analysis.answer()),
            verdict = encode_text(&analysis.verdict()),
        )
    }

    fn model_comparison(&self) -> String {
        let mut ignored = BTreeSet::new();
        for forecast in self.forecasts.values() {
            ignored.extend(forecast.ignored.iter().copied());
        }
        let mut html = table_if_any(self.model_table());
        if !ignored.is_empty() {
            let list = Vec::from_iter(ignored).join(", ");
            html += &aside(&format!("The model leaves out this lab's {list}."));
        }
        html + &table_if_any(self.map_stage_table())
    }

    /// Each different setup and note of the runs, and then the lab file.
    fn provenance(&self) -> String {
        let mut setups = BTreeSet::new();
        let mut notes = BTreeSet::new();
        for run in self.analysis.runs {
            setups.insert(setup::describe(run));
            for note in &run.notes {
                notes.insert(format!("Note: {note}."));
            }
        }
        let mut html = String::new();
        for line in setups.iter().chain(&notes) {
            html += &aside(line);
        }
        let point = &self.analysis.manifest.points[self.shown_point - 1];
        html += &format!(
            "<details><summary>The lab{}</summary><pre>{}</pre></details>\n",
            encode_text(&at(&self.analysis.manifest.label(self.shown_point))),
            encode_text(&point.lab)
        );
        html
    }
}
