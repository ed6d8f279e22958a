//! The pages of the manual that show a session, and the library's example, run as they stand.

#[allow(dead_code)]
#[path = "../../examples/partition.rs"]
mod example;

use testbed::Testbed;

use crate::Need::*;
use crate::bench::*;

crate::tests! {
    walkthrough: [
        Program("ping"), Program("ovs-ofctl"), Program("tshark"), Program("ip"), Program("iperf3")
    ],
    page_on_own_programs: [Program("python3"), Program("ping")],
    page_on_flows: [],
    page_on_own_policies: [Program("python3")],
    introduction_to_mapreduce: [Rootless],
    lab_on_queues: [Rootless, Program("ping")],
    lab_on_openflow: [Rootless, Program("ping"), Program("ovs-ofctl"), Program("tshark")],
    lab_on_the_shuffle: [Rootless],
    lab_on_disks: [Rootless],
    lab_on_a_policy: [Rootless, Program("python3")],
    lab_on_ordering_jobs: [Rootless],
    lab_on_failures: [Rootless],
    page_on_failures: [Program("python3")],
    lab_on_spark: [Root, Framework("SPARK_HOME")],
    pages_with_examples: [Program("ovs-ofctl")],
    the_library_puts_a_lab_under_a_test: [Program("ping")],
}

fn walkthrough() {
    follow(&Bench::new(), include_str!("../../../docs/walkthrough.md"));
}

fn page_on_own_programs() {
    follow(&Bench::new(), include_str!("../../../docs/programs.md"));
}

fn page_on_flows() {
    follow(&Bench::new(), include_str!("../../../docs/flows.md"));
}

fn page_on_own_policies() {
    follow(&Bench::new(), include_str!("../../../docs/policies.md"));
}

fn lab_on_queues() {
    follow(
        &Bench::rootless(),
        include_str!("../../../docs/labs/1-queues.md"),
    );
}

fn lab_on_openflow() {
    follow(
        &Bench::rootless(),
        include_str!("../../../docs/labs/2-openflow.md"),
    );
}

fn lab_on_the_shuffle() {
    follow(
        &Bench::rootless(),
        include_str!("../../../docs/labs/3-shuffle.md"),
    );
}

fn lab_on_disks() {
    follow(
        &Bench::rootless(),
        include_str!("../../../docs/labs/4-disks.md"),
    );
}

fn lab_on_a_policy() {
    follow(
        &Bench::rootless(),
        include_str!("../../../docs/labs/5-policy.md"),
    );
}

fn lab_on_ordering_jobs() {
    follow(
        &Bench::rootless(),
        include_str!("../../../docs/labs/6-jobs.md"),
    );
}

fn lab_on_failures() {
    follow(
        &Bench::rootless(),
        include_str!("../../../docs/labs/8-failures.md"),
    );
}

fn page_on_failures() {
    follow(&Bench::new(), include_str!("../../../docs/failures.md"));
}

fn lab_on_spark() {
    follow(&Bench::new(), include_str!("../../../docs/labs/7-spark.md"));
}

fn introduction_to_mapreduce() {
    follow(
        &Bench::rootless(),
        include_str!("../../../docs/labs/mapreduce.md"),
    );
}

fn pages_with_examples() {
    for page in [
        include_str!("../../../docs/commands.md"),
        include_str!("../../../docs/experiments.md"),
        include_str!("../../../docs/lab-file.md"),
        include_str!("../../../docs/networks.md"),
        include_str!("../../../docs/openflow.md"),
        include_str!("../../../docs/queues.md"),
        include_str!("../../../docs/results.md"),
        include_str!("../../../docs/routing.md"),
        include_str!("../../../docs/workloads.md"),
    ] {
        follow(&Bench::new(), page);
    }
}

fn the_library_puts_a_lab_under_a_test() {
    let testbed = Testbed::at(BINARY);
    example::survives_a_failed_link(&testbed).unwrap();
    let without_unit = testbed.up("single", &["defaults.link.rate=10"]);
    assert!(without_unit.unwrap_err().to_string().contains("unit"));
    let lab = testbed.up("single", &[]).unwrap();
    let to_nowhere = lab.ask(&["iperf", "h1", "h7"]);
    assert!(to_nowhere.unwrap_err().to_string().contains("unknown host"));
    let mut on_h1 = lab.command("h1", "true");
    assert!(on_h1.status().unwrap().success());
    drop(lab);
    assert_eq!(on_h1.output().unwrap().status.code(), Some(2));
}

/// The line with single spaces, and with `#` for each measurement. Measurements differ from run to
/// run, and columns with them. Addresses and counts do not.
fn normalised(line: &str) -> String {
    let line = line.split_whitespace().collect::<Vec<_>>().join(" ");
    let mut text = String::new();
    let mut rest = line.as_str();
    while let Some(start) = rest.find(|c: char| c.is_ascii_digit()) {
        let (before, from_number) = rest.split_at(start);
        let end = from_number.find(|c: char| !c.is_ascii_digit() && c != '.');
        let (number, after) = from_number.split_at(end.unwrap_or(from_number.len()));
        let is_measured = number.matches('.').count() == 1 || after.starts_with(" Mbit/s for");
        text.push_str(before);
        text.push_str(if is_measured { "#" } else { number });
        rest = after;
    }
    text + rest
}

/// The text of each fenced block of this language.
fn code_blocks<'a>(page: &'a str, language: &str) -> Vec<&'a str> {
    page.split(&format!("```{language}\n"))
        .skip(1)
        .map(|block| block.split("```").next().unwrap())
        .collect()
}

/// What is typed in a line such as `lab> pingall`. A line of output gives `None`.
fn typed_at_prompt(line: &str) -> Option<&str> {
    let (prompt, typed) = line.split_once("> ")?;
    if prompt.contains([' ', '<']) {
        return None;
    }
    Some(typed)
}

/// Whether `line` has all the parts of `pattern` in order. A `…` separates the parts.
fn matches_pattern(line: &str, pattern: &str) -> bool {
    let mut rest = line;
    for part in pattern.split('…') {
        let Some((_, after)) = rest.split_once(part) else {
            return false;
        };
        rest = after;
    }
    true
}

/// Runs one command, with the `lab>` lines of `shown` as its input. Every other line must be
/// printed; `…` stands for anything.
fn check_command(bench: &Bench, command: &str, shown: &str) {
    let mut input = String::new();
    let mut expected_lines = Vec::new();
    for line in shown.lines() {
        match typed_at_prompt(line) {
            Some(typed) => input.push_str(&format!("{typed}\n")),
            None => expected_lines.push(normalised(line)),
        }
    }
    bench.write("input", &input);
    let outcome = bench.shell(&format!(
        "PATH=$(dirname $0):/usr/bin:$PATH; {{ {}\n}} <input 2>&1",
        command.replace("sudo -E ", "").replace("sudo ", "")
    ));
    // A command that is refused must not pass because the page shows none of its output.
    let has_error = |text: &str| text.lines().any(|line| line.starts_with("error"));
    assert_eq!(
        has_error(&outcome.stdout),
        has_error(shown),
        "{command}\n{}",
        outcome.stdout
    );
    // Each search goes on where the last one ended, so the lines must come in order.
    let mut printed = outcome.stdout.lines().map(normalised);
    for expected in expected_lines {
        assert!(
            expected == "…" || printed.any(|line| matches_pattern(&line, &expected)),
            "{command}\nlacks: {expected}\n{}",
            outcome.stdout
        );
    }
}

/// Writes the page's YAML and Python files, each named in its first line, and checks each `$`
/// command.
pub fn follow(bench: &Bench, page: &str) {
    for file in [code_blocks(page, "yaml"), code_blocks(page, "python")].concat() {
        // A block without a name is only a part of a file.
        if let Some(name) = file.lines().next().unwrap().strip_prefix("# ") {
            bench.write(name, file);
        }
    }
    let transcript = format!("\n{}", code_blocks(page, "console").concat());
    let commands: Vec<_> = transcript.split("\n$ ").skip(1).collect();
    assert!(!commands.is_empty());
    for text in commands {
        let (command, shown) = text.split_once('\n').unwrap_or((text, ""));
        check_command(bench, command, shown);
    }
    assert_eq!(bench.ok("ls").trim(), "no lab is up");
}
