//! The HTML page. It has no script, and loads nothing.

use std::collections::BTreeSet;

use html_escape::encode_text;

use super::summaries::Table;
use super::{Figure, Report};

const STYLE: &str = "body{font:16px/1.5 system-ui,sans-serif;color:#222;background:#fff;max-width:54em;margin:2em auto;padding:0 1em;\
    overflow-wrap:anywhere}h1{margin-bottom:.2em}h2{margin-top:2em;border-bottom:1px solid #ddd}.answer{font-size:1.25em}\
    .verdict{padding:.5em .8em;border-left:5px solid #0072b2;background:#eef5fa}.doubtful{border-color:#d55e00;background:#fdf1e8}\
    .table{overflow-x:auto}table{border-collapse:collapse;margin:1em 0;font-size:.92em;font-variant-numeric:tabular-nums;overflow-wrap:normal}\
    th,td{padding:.25em .7em;text-align:left;vertical-align:top;border-bottom:1px solid #e4e4e4}th{border-color:#222}\
    .number{text-align:right;white-space:nowrap}figure{margin:1.5em 0;break-inside:avoid}svg{max-width:100%;height:auto}\
    figcaption,.aside{font-size:.9em;color:#555}pre{overflow-x:auto;font-size:.8em;background:#f6f6f6;padding:.8em}";

fn table((headings, rows): &Table) -> String {
    let line = |tag: &str, cells: &[String]| {
        let cell = |(text, heading): (&String, &String)| {
            let (class, text) = if heading.starts_with('>') {
                (" class=number", text.trim_start_matches('>'))
            } else {
                ("", &text[..])
            };
            format!("<{tag}{class}>{}</{tag}>", encode_text(text))
        };
        format!(
            "<tr>{}</tr>\n",
            cells.iter().zip(headings).map(cell).collect::<String>()
        )
    };
    let body: String = rows.iter().map(|row| line("td", row)).collect();
    format!(
        "<div class=table><table>\n{}{body}</table></div>\n",
        line("th", headings)
    )
}

fn figures(figures: &[Figure]) -> String {
    let one = |figure: &Figure| {
        format!(
            "<figure>\n{}<figcaption>{}</figcaption>\n</figure>\n",
            figure.svg,
            encode_text(&figure.caption)
        )
    };
    figures.iter().map(one).collect()
}

fn aside(text: &str) -> String {
    format!("<p class=aside>{}</p>\n", encode_text(text))
}

fn section(title: &str, content: &str) -> String {
    if content.is_empty() {
        String::new()
    } else {
        format!("<h2>{title}</h2>\n{content}")
    }
}

impl Report<'_> {
    fn provenance(&self) -> String {
        let describe = |run: &crate::RunResult| {
            let (machine, means) = (&run.machine, &run.mechanisms);
            let further = [
                means.disks.as_ref().map(|by| format!(", disks by {by}")),
                means.delay.as_ref().map(|by| format!(", delay by {by}")),
            ];
            format!(
                "testbed {} on Linux {} with {} cores{}; {} datapath{}; speed {}.",
                machine.testbed,
                machine.kernel,
                machine.cores,
                if means.rootless { ", without root" } else { "" },
                format!("{:?}", means.datapath).to_lowercase(),
                further.into_iter().flatten().collect::<String>(),
                run.speed,
            )
        };
        let runs = self.analysis.runs.iter();
        let notes: BTreeSet<_> = runs
            .clone()
            .flat_map(|run| &run.notes)
            .map(|note| format!("Note: {note}."))
            .collect();
        let lines: BTreeSet<_> = runs.map(describe).collect();
        let lab = encode_text(&self.analysis.manifest.points[self.point - 1].lab);
        let file = format!(
            "<details><summary>The lab{}</summary><pre>{lab}</pre></details>\n",
            encode_text(&self.at_point())
        );
        lines
            .into_iter()
            .chain(notes)
            .map(|line| aside(&line))
            .chain([file])
            .collect()
    }

    pub(super) fn page(
        &self,
        overview: &[Figure],
        details: &[(&str, Vec<Figure>)],
        reroutes: &[Figure],
    ) -> String {
        let analysis = &self.analysis;
        let is_sound = analysis.missing_runs() == 0 && analysis.runs.iter().all(|run| run.counts());
        let [name, answer, verdict] = [
            &analysis.manifest.name,
            &analysis.answer(),
            &analysis.verdict(),
        ]
        .map(|text| encode_text(text).into_owned());
        let method = aside(
            "Times are emulated. Intervals are Student's, at 95%. A difference is taken seed by seed, and is inside the noise if its interval includes zero.",
        );
        let optional = |found: Option<Table>| found.as_ref().map(table).unwrap_or_default();
        let ignored: BTreeSet<_> = self
            .forecasts
            .values()
            .flat_map(|forecast| forecast.ignored.iter().copied())
            .collect();
        let caveat = (!ignored.is_empty()).then(|| {
            aside(&format!(
                "The model leaves out this lab's {}.",
                Vec::from_iter(ignored).join(", ")
            ))
        });
        let mut sections = vec![
            section(
                "Results",
                &(figures(overview) + &table(&analysis.table()) + &method),
            ),
            section("Expectations", &optional(self.expectations_table())),
            section("Runs left out", &optional(self.doubts_table())),
            section(
                "Predicted and measured",
                &(optional(self.model_table())
                    + &caveat.unwrap_or_default()
                    + &optional(self.map_stage_table())),
            ),
        ];
        sections.extend(
            details
                .iter()
                .map(|(title, own)| section(title, &figures(own))),
        );
        sections.push(section(
            "Prediction",
            &(optional(self.prediction_table()) + &figures(reroutes)),
        ));
        sections.push(section("How it was measured", &self.provenance()));
        format!(
            "<!doctype html>\n<html lang=en>\n<meta charset=utf-8>\n<meta name=viewport content='width=device-width'>\n\
             <meta http-equiv=Content-Security-Policy content=\"default-src 'none'; style-src 'unsafe-inline'\">\n\
             <title>{name}: testbed report</title>\n<style>{STYLE}</style>\n<h1>{name}</h1>\n<p class=answer>{answer}</p>\n\
             <p class='verdict{}'>{verdict}</p>\n{}</html>\n",
            if is_sound { "" } else { " doubtful" },
            sections.concat()
        )
    }
}
