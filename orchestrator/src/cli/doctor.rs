//! `doctor`.

use anyhow::Result;
use serde::Serialize;

use super::exit::Exit;
use super::output::Format;
use crate::doctor::{self, Examination, Finding};

#[derive(Serialize)]
struct DoctorJson<'a> {
    usable: bool,
    checks: &'a [Finding],
}

pub(super) fn run(format: Format) -> Result<Exit> {
    let findings = match doctor::examine()? {
        Examination::Findings(findings) => findings,
        Examination::ChildExited(code) => return Ok(Exit(code)),
    };
    let usable = findings
        .iter()
        .all(|finding| finding.works || !finding.required);

    let mut text: String = findings.iter().map(in_words).collect();
    if usable {
        text += "\nLabs can run here.";
    } else {
        text += "\nLabs cannot run here yet.";
    }
    let data = DoctorJson {
        usable,
        checks: &findings,
    };
    format.print(&data, &text)?;
    Ok(Exit::done_if(usable))
}

fn in_words(finding: &Finding) -> String {
    let state = if finding.works {
        "ok"
    } else if finding.required {
        "FAILED"
    } else {
        "missing"
    };
    let mut text = format!("{state:8}{:16}{}\n", finding.name, finding.detail);
    let indent = " ".repeat(24);
    if let Some(instead) = finding.instead {
        text += &format!("{indent}instead: {instead}\n");
    }
    if let Some(remedy) = &finding.remedy {
        text += &format!("{indent}remedy: {remedy}\n");
    }
    text
}
