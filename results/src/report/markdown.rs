//! `summary.md`: the answer and the main tables, for a CI system to show on a job's page.

use super::Report;
use super::tables::Table;

const SPECIAL_CHARACTERS: [char; 12] =
    ['\\', '`', '*', '_', '[', ']', '<', '>', '|', '&', '~', '$'];

fn escape(text: &str) -> String {
    let mut escaped = String::new();
    for character in text.chars() {
        if SPECIAL_CHARACTERS.contains(&character) {
            escaped.push('\\');
        }
        escaped.push(if character.is_control() {
            ' '
        } else {
            character
        });
    }
    escaped
}

fn table_row<'a>(cells: impl IntoIterator<Item = &'a str>) -> String {
    let cells: Vec<String> = cells.into_iter().map(escape).collect();
    format!("| {} |\n", cells.join(" | "))
}

fn table(table: &Table) -> String {
    let mut headings = Vec::new();
    let mut alignments = Vec::new();
    for column in &table.columns {
        headings.push(column.heading.as_str());
        alignments.push(if column.is_numeric { "--:" } else { "---" });
    }
    let mut text = table_row(headings);
    text += &table_row(alignments);
    for row in &table.rows {
        text += &table_row(row.iter().map(String::as_str));
    }
    text
}

impl Report<'_> {
    pub(super) fn markdown(&self) -> String {
        let name = escape(&self.analysis.manifest.name);
        let answer = escape(&self.analysis.answer());
        let verdict = escape(&self.analysis.verdict());
        let mut tables = vec![table(&self.results_table())];
        if let Some(metrics) = self.metrics_table() {
            tables.push(table(&metrics));
        }
        if let Some(jobs) = self.jobs_table() {
            tables.push(table(&jobs));
        }
        if let Some(expectations) = self.expectations_table() {
            tables.push(table(&expectations));
        }
        if let Some(left_out) = self.left_out_table() {
            tables.push(table(&left_out));
        }
        if let Some(discarded) = self.discarded_table() {
            tables.push(table(&discarded));
        }
        let mut problems = String::new();
        for problem in self.problems() {
            problems += &format!("- **{}**\n", escape(problem.trim()));
        }
        if !problems.is_empty() {
            problems += "\n";
        }
        format!(
            "## {name}\n\n{problems}{answer} {verdict}\n\n{}",
            tables.join("\n")
        )
    }
}
