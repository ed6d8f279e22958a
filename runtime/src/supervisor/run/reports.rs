//! Gathers what the lab's programs have written to their `$TESTBED_METRICS`.

use std::collections::BTreeSet;
use std::fs;
use std::io::{self, ErrorKind, Read};
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use testbed_agents::open_regular;
use testbed_labfile::Node;
use testbed_labfile::metric::{Combine, MEAN_JOB_SECONDS, OwnMetric, P95_JOB_SECONDS};
use testbed_units::{HostId, quoted};
use testbed_workloads::metrics::{LARGEST_FILE, Reported};
use testbed_workloads::work_log::WorkLog;

use crate::supervisor::emulation::Emulation;

/// A service is still running, and may be in the middle of writing. It is read this many times.
const TRIES: usize = 20;
const PAUSE: Duration = Duration::from_millis(25);
const MOST_NAMED: usize = 5;

/// What one program has said on one host.
pub struct Report {
    /// Such as `the check`.
    program: String,
    host: HostId,
    reported: Reported,
}

/// Reads and removes the files of the hosts. `program` has run on `hosts`, and through `on` it may
/// have reached others.
pub fn take_from_hosts(
    emulation: &Emulation,
    program: &str,
    hosts: &[HostId],
    work_log: &WorkLog,
) -> Result<Vec<Report>> {
    let mut reports = Vec::new();
    for host in emulation.lab.host_ids() {
        let path = emulation.hosts.entry(Node::Host(host)).metrics;
        if hosts.contains(&host) || path.exists() {
            reports.push(read_report(emulation, program, host, &path, work_log)?);
            let _ = fs::remove_file(path);
        }
    }
    Ok(reports)
}

/// Adds the services' reports to those of the workload, and enters all in the log. Returns a note
/// if some numbers are not used.
pub fn finish(
    emulation: &Emulation,
    mut reports: Vec<Report>,
    work_log: &mut WorkLog,
) -> Result<Option<String>> {
    let of_workload = reports.len();
    let mut tries_left = TRIES;
    while let Err(why) = enter_numbers(emulation, &mut reports, work_log) {
        tries_left -= 1;
        if tries_left == 0 || emulation.lab.services.is_empty() {
            return Err(why);
        }
        reports.truncate(of_workload);
        std::thread::sleep(PAUSE);
    }
    for report in &reports[..of_workload] {
        work_log.reported_jobs.extend(&report.reported.jobs);
    }
    work_log.reported_jobs.sort();
    let measure = emulation.lab.measure.as_deref();
    let needs_jobs = matches!(measure, Some(MEAN_JOB_SECONDS | P95_JOB_SECONDS));
    ensure!(
        !needs_jobs || !work_log.reported_jobs.is_empty() || !work_log.job_ends.is_empty(),
        "the lab's measure is taken over jobs, but no command has listed any in $TESTBED_METRICS"
    );
    Ok(note_on_undeclared(&reports, work_log))
}

fn enter_numbers(
    emulation: &Emulation,
    reports: &mut Vec<Report>,
    work_log: &mut WorkLog,
) -> Result<()> {
    let lab = &emulation.lab;
    for service in &lab.services {
        let program = format!("the service {}", service.name);
        for &host in &service.hosts {
            let entry = emulation.hosts.entry(Node::Host(host));
            let path = entry.metrics_of_service(&service.name);
            reports.push(read_report(emulation, &program, host, &path, work_log)?);
        }
    }
    for metric in &lab.metrics {
        let value = combined(metric, reports, |host| &lab.hosts[host.0].name);
        let value = value.with_context(|| format!("the metric {}", metric.name))?;
        work_log.metrics.insert(metric.name.clone(), value);
    }
    Ok(())
}

/// One number of all that have been reported. A host that is silent never counts as zero.
fn combined<'a>(
    metric: &OwnMetric,
    reports: &[Report],
    name_of: impl Fn(HostId) -> &'a str,
) -> Result<f64> {
    let is_asked = |host| metric.hosts.as_ref().is_none_or(|it| it.contains(&host));
    let mut numbers = Vec::new();
    let mut programs = BTreeSet::new();
    let mut hosts = BTreeSet::new();
    for report in reports.iter().filter(|report| is_asked(report.host)) {
        let Some(value) = report.reported.values.get(&metric.name) else {
            continue;
        };
        let Some(number) = value.as_f64() else {
            let text = String::from_iter(value.to_string().chars().take(80));
            let host = name_of(report.host);
            bail!(
                "{} on {host} wrote {text}, which is not a number",
                report.program
            );
        };
        numbers.push(number);
        programs.insert(&report.program);
        hosts.insert(report.host);
    }
    ensure!(
        !numbers.is_empty(),
        "no program has written it to $TESTBED_METRICS, as in {{\"{}\": 27.5}}",
        metric.name
    );
    let mut expected = metric.hosts.clone().unwrap_or_default();
    if metric.hosts.is_none() && (metric.combine.is_some() || numbers.len() > 1) {
        let alike = reports.iter().filter(|it| programs.contains(&it.program));
        expected.extend(alike.map(|report| report.host));
    }
    if let Some(&silent) = expected.iter().find(|host| !hosts.contains(host)) {
        bail!(
            "{} has not written it to $TESTBED_METRICS; if only some hosts should, list those in \
             the metric's \"hosts:\"",
            name_of(silent)
        );
    }
    let value = metric.combine.unwrap_or(Combine::Mean).apply(&numbers);
    ensure!(value.is_finite(), "its sum is not a finite number");
    Ok(value)
}

fn note_on_undeclared(reports: &[Report], work_log: &WorkLog) -> Option<String> {
    let mut names = BTreeSet::new();
    for (name, value) in reports.iter().flat_map(|it| &it.reported.values) {
        if value.is_number() && !work_log.metrics.contains_key(name) {
            names.insert(quoted(name).to_string());
        }
    }
    let names = Vec::from_iter(names.into_iter().take(MOST_NAMED));
    (!names.is_empty()).then(|| {
        let list = names.join(", ");
        format!("the programs reported {list}, which \"metrics:\" must list for results to have it")
    })
}

fn read_report(
    emulation: &Emulation,
    program: &str,
    host: HostId,
    path: &Path,
    work_log: &WorkLog,
) -> Result<Report> {
    let lab = &emulation.lab;
    let run_length = lab
        .speed
        .emulated_time(work_log.ended.since(work_log.started));
    let reported = read(path).and_then(|text| Reported::parse(&text, run_length));
    let place = || {
        format!(
            "$TESTBED_METRICS on {}, from {program}",
            lab.hosts[host.0].name
        )
    };
    Ok(Report {
        program: program.into(),
        host,
        reported: reported.with_context(place)?,
    })
}

/// A file that is not there is empty.
fn read(path: &Path) -> Result<String> {
    let file = match open_regular(path) {
        Err(why) if why.kind() == ErrorKind::NotFound => return Ok(String::new()),
        outcome => outcome?,
    };
    ensure!(
        file.metadata()?.len() <= LARGEST_FILE.0,
        "it is over the limit of {LARGEST_FILE}"
    );
    Ok(io::read_to_string(file.take(LARGEST_FILE.0))?)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ops_of(files: &[&str], combine: Option<Combine>, hosts: Option<usize>) -> Result<f64> {
        let mut reports = Vec::new();
        for (host, text) in files.iter().enumerate() {
            reports.push(Report {
                program: "the command".into(),
                host: HostId(host),
                reported: Reported::parse(text, Duration::ZERO)?,
            });
        }
        let metric = OwnMetric {
            name: "ops".into(),
            unit: String::new(),
            better: Default::default(),
            combine,
            hosts: hosts.map(|count| (0..count).map(HostId).collect()),
        };
        combined(&metric, &reports, |host| ["h1", "h2", "h3"][host.0])
    }

    const TWO: &str = r#"{"ops": 2}"#;
    const SIX: &str = r#"{"ops": 6.0, "name": "x"}"#;

    #[test]
    fn the_hosts_numbers_are_combined() {
        for (combine, expected) in [
            (Some(Combine::Sum), 8.0),
            (Some(Combine::Min), 2.0),
            (Some(Combine::Max), 6.0),
            (None, 4.0),
        ] {
            assert_eq!(ops_of(&[TWO, SIX], combine, None).unwrap(), expected);
        }
        assert_eq!(ops_of(&["", SIX], None, None).unwrap(), 6.0);
        let of_two = ops_of(&[TWO, SIX, ""], Some(Combine::Sum), Some(2));
        assert_eq!(of_two.unwrap(), 8.0);
    }

    #[test]
    fn what_is_no_number_never_counts_as_zero() {
        for (files, complaint) in [
            (["", "{}"], "no program has written it"),
            ([TWO, ""], "h2 has not written it"),
            ([TWO, r#"{"ops": null}"#], "h2 wrote null"),
            ([TWO, r#"{"ops": "3"}"#], "h2 wrote \"3\""),
            ([r#"{"ops": 1e308}"#; 2], "not a finite number"),
        ] {
            let why = ops_of(&files, Some(Combine::Sum), None).unwrap_err();
            assert!(why.to_string().contains(complaint), "{why}");
        }
    }
}
