//! The results in the forms that CI systems and scripts take.

use anyhow::Result;
use html_escape::encode_double_quoted_attribute;

use super::Report;
use crate::expectations::Outcome;
use crate::tables::inert;

/// A table's headings, of which those of numbers start with `>`, and its rows.
pub(super) type Table = (Vec<String>, Vec<Vec<String>>);

fn plain(text: &str) -> String {
    let escape = |c: char| match c {
        '\\' | '`' | '*' | '_' | '[' | ']' | '<' | '>' | '|' | '&' | '~' | '$' => format!("\\{c}"),
        _ if c.is_control() => " ".into(),
        _ => c.into(),
    };
    text.chars().map(escape).collect()
}

fn markdown_table((headings, rows): &Table) -> String {
    let line = |cells: Vec<String>| format!("| {} |\n", cells.join(" | "));
    let titles = line(
        headings
            .iter()
            .map(|heading| plain(heading.trim_start_matches('>')))
            .collect(),
    );
    let rule = line(
        headings
            .iter()
            .map(|heading| {
                if heading.starts_with('>') {
                    "--:"
                } else {
                    "---"
                }
                .into()
            })
            .collect(),
    );
    let body: String = rows
        .iter()
        .map(|row| line(row.iter().map(|cell| plain(cell)).collect()))
        .collect();
    format!("{titles}{rule}{body}")
}

impl Report<'_> {
    pub(super) fn markdown(&self) -> String {
        let (analysis, tables) = (
            &self.analysis,
            [
                Some(self.analysis.table()),
                self.expectations_table(),
                self.doubts_table(),
            ],
        );
        let tables: Vec<_> = tables.iter().flatten().map(markdown_table).collect();
        let [name, answer, verdict] = [
            &analysis.manifest.name,
            &analysis.answer(),
            &analysis.verdict(),
        ]
        .map(|text| plain(text));
        format!("## {name}\n\n{answer} {verdict}\n\n{}", tables.join("\n"))
    }

    /// One case for each expectation, and one for each run.
    pub(super) fn junit(&self) -> String {
        let of_expectations = self.judgements.iter().map(|each| {
            (
                "expect",
                each.expectation.clone(),
                each.outcome,
                each.detail.clone(),
            )
        });
        let of_runs =
            self.analysis
                .runs
                .iter()
                .map(|run| match (&run.fault, run.fidelity.is_trusted()) {
                    (Some(fault), _) => ("run", self.name_of(run), Outcome::Failed, fault.clone()),
                    (None, false) => (
                        "run",
                        self.name_of(run),
                        Outcome::Skipped,
                        format!("untrusted: {}", super::doubt(&run.fidelity)),
                    ),
                    (None, true) => ("run", self.name_of(run), Outcome::Passed, String::new()),
                });
        let cases: Vec<_> = of_expectations.chain(of_runs).collect();
        let escaped = |text: &str| {
            encode_double_quoted_attribute(&text.replace(char::is_control, " ")).into_owned()
        };
        let suite = escaped(&self.analysis.manifest.name);
        let case = |(class, name, outcome, detail): &(&str, String, Outcome, String)| {
            let inside = match outcome {
                Outcome::Passed => String::new(),
                Outcome::Failed => format!("<failure message=\"{}\"/>", escaped(detail)),
                Outcome::Skipped => format!("<skipped message=\"{}\"/>", escaped(detail)),
            };
            format!(
                "  <testcase classname=\"{suite}.{class}\" name=\"{}\">{inside}</testcase>\n",
                escaped(name)
            )
        };
        let [failures, skipped] = [Outcome::Failed, Outcome::Skipped]
            .map(|outcome| cases.iter().filter(|case| case.2 == outcome).count());
        format!(
            "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n<testsuite name=\"{suite}\" tests=\"{}\" failures=\"{failures}\" \
             errors=\"0\" skipped=\"{skipped}\">\n{}</testsuite>\n</testsuites>\n",
            cases.len(),
            cases.iter().map(case).collect::<String>()
        )
    }

    pub(super) fn runs_csv(&self) -> Result<Vec<u8>> {
        const COLUMNS: [&str; 12] = [
            "/point",
            "/routing",
            "/seed",
            "/speed",
            "/job_seconds",
            "/map_stage_seconds",
            "/shuffle_seconds",
            "/bits_per_second",
            "/sorted",
            "/bytes_checked",
            "/fidelity/verdict",
            "/fidelity/doubtful_share",
        ];
        let (axes, mut writer) = (
            &self.analysis.manifest.axes,
            csv::Writer::from_writer(Vec::new()),
        );
        // `speed` can be swept, and has a column already.
        let swept = || axes.iter().filter(|axis| *axis != "speed");
        let names = COLUMNS
            .iter()
            .map(|pointer| pointer.rsplit('/').next().unwrap_or_default());
        writer.write_record(names.chain(swept().map(String::as_str)).map(inert))?;
        for run in self.analysis.runs {
            let json = serde_json::to_value(run)?;
            let field = |pointer| match json.pointer(pointer) {
                Some(serde_json::Value::String(text)) => text.clone(),
                other => other
                    .filter(|value| !value.is_null())
                    .map(ToString::to_string)
                    .unwrap_or_default(),
            };
            writer.write_record(
                COLUMNS
                    .map(field)
                    .iter()
                    .chain(swept().filter_map(|axis| run.values.get(axis)))
                    .map(|text| inert(text)),
            )?;
        }
        Ok(writer.into_inner()?)
    }
}
