//! The HTML page. It has no script, and loads nothing.

use std::collections::BTreeSet;

use html_escape::encode_text;

use super::Report;
use super::figure::{Details, Figure};
use super::tables::{Column, Table};
use crate::RunResult;

const STYLE: &str = "\
    body{font:16px/1.5 system-ui,sans-serif;color:#222;background:#fff;\
        max-width:54em;margin:2em auto;padding:0 1em;overflow-wrap:anywhere}\
    h1{margin-bottom:.2em}\
    h2{margin-top:2em;border-bottom:1px solid #ddd}\
    .answer{font-size:1.25em}\
    .verdict{padding:.5em .8em;border-left:5px solid #0072b2;background:#eef5fa}\
    .doubtful{border-color:#d55e00;background:#fdf1e8}\
    .table{overflow-x:auto}\
    table{border-collapse:collapse;margin:1em 0;font-size:.92em;\
        font-variant-numeric:tabular-nums;overflow-wrap:normal}\
    th,td{padding:.25em .7em;text-align:left;vertical-align:top;border-bottom:1px solid #e4e4e4}\
    th{border-color:#222}\
    .number{text-align:right;white-space:nowrap}\
    figure{margin:1.5em 0;break-inside:avoid}\
    svg{max-width:100%;height:auto}\
    figcaption,.aside{font-size:.9em;color:#555}\
    pre{overflow-x:auto;font-size:.8em;background:#f6f6f6;padding:.8em}";

const METHOD: &str = "Times are emulated. Intervals are Student's, at 95%. A change is the \
    geometric mean of each seed's ratio, and is inside the noise if its interval includes zero.";

fn table_cell(tag: &str, column: &Column, text: &str) -> String {
    let class = if column.is_numeric {
        " class=number"
    } else {
        ""
    };
    format!("<{tag}{class}>{}</{tag}>", encode_text(text))
}

fn table(table: &Table) -> String {
    let mut html = String::from("<div class=table><table>\n<tr>");
    for column in &table.columns {
        html += &table_cell("th", column, &column.heading);
    }
    html += "</tr>\n";
    for row in &table.rows {
        html += "<tr>";
        for (column, text) in table.columns.iter().zip(row) {
            html += &table_cell("td", column, text);
        }
        html += "</tr>\n";
    }
    html + "</table></div>\n"
}

fn table_if_any(found: Option<Table>) -> String {
    found.as_ref().map(table).unwrap_or_default()
}

fn figures(figures: &[Figure]) -> String {
    let mut html = String::new();
    for Figure { svg, caption, .. } in figures {
        let caption = encode_text(caption);
        html += &format!("<figure>\n{svg}<figcaption>{caption}</figcaption>\n</figure>\n");
    }
    html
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

/// A sentence on the machine and the mechanisms that a run was measured with.
fn describe_setup(run: &RunResult) -> String {
    let machine = &run.machine;
    let mechanisms = &run.mechanisms;
    let mut text = format!(
        "testbed {} on Linux {} with {} cores",
        machine.testbed, machine.kernel, machine.cores
    );
    if mechanisms.rootless {
        text += ", without root";
    }
    let datapath = format!("{:?}", mechanisms.datapath).to_lowercase();
    text += &format!("; {datapath} datapath");
    if let Some(mechanism) = &mechanisms.disks {
        text += &format!(", disks by {mechanism}");
    }
    if let Some(mechanism) = &mechanisms.delay {
        text += &format!(", delay by {mechanism}");
    }
    text + &format!("; speed {}.", run.speed)
}

impl Report<'_> {
    pub(super) fn page(&self, overview: &[Figure], details: &Details) -> String {
        let results = figures(overview) + &table(&self.results_table()) + &aside(METHOD);
        let jobs = table_if_any(self.jobs_table())
            + &figures(&details.job_times)
            + &figures(&details.job_timelines);
        let prediction = table_if_any(self.prediction_table()) + &figures(&details.reroutes);

        let mut html = self.top_of_page();
        html += &section("Results", &results);
        html += &section("Expectations", &table_if_any(self.expectations_table()));
        html += &section("Runs left out", &table_if_any(self.left_out_table()));
        html += &section("Jobs", &jobs);
        html += &section("Predicted and measured", &self.model_comparison());
        html += &section("Where the load is", &figures(&details.loads));
        html += &section("Use over time", &figures(&details.use_over_time));
        html += &section("Tasks", &figures(&details.tasks));
        html += &section("Transfer times", &figures(&details.transfers));
        html += &section("TCP connections", &figures(&details.connections));
        html += &section("Prediction", &prediction);
        html += &section("How it was measured", &self.provenance());
        html + "</html>\n"
    }

    /// Everything before the first section: the title, failed runs, the answer and the verdict.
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
             {failures}\
             <p class=answer>{answer}</p>\n\
             <p class='{verdict_class}'>{verdict}</p>\n",
            name = encode_text(&analysis.manifest.name),
            failures = table_if_any(self.failures_table()),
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
            setups.insert(describe_setup(run));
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
            encode_text(&self.at_shown_point()),
            encode_text(&point.lab)
        );
        html
    }
}
