//! The pages of the manual that show a session, and the library's example, run as they stand.

#[allow(dead_code)]
#[path = "../../examples/partition.rs"]
mod example;

use testbed::Testbed;

use crate::Need::*;
use crate::bench::*;

crate::tests! {
    walkthrough: [Program("ping"), Program("ovs-ofctl"), Program("tshark"), Program("ip"), Program("iperf3")],
    lab_on_queues: [Rootless, Program("ping")],
    lab_on_openflow: [Rootless, Program("ping"), Program("ovs-ofctl")],
    lab_on_the_shuffle: [Rootless],
    lab_on_disks: [Rootless],
    lab_on_a_policy: [Rootless, Program("python3")],
    the_library_puts_a_lab_under_a_test: [Program("ping")],
}

fn walkthrough() {
    follow(&Bench::new(), include_str!("../../../docs/walkthrough.md"));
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

fn the_library_puts_a_lab_under_a_test() {
    let testbed = Testbed::at(BINARY);
    example::survives_a_failed_link(&testbed).unwrap();
    assert!(
        testbed
            .up("single", &["defaults.link.rate=10"])
            .unwrap_err()
            .to_string()
            .contains("unit")
    );
    let lab = testbed.up("single", &[]).unwrap();
    assert!(
        lab.ask(&["iperf", "h1", "h7"])
            .unwrap_err()
            .to_string()
            .contains("unknown host")
    );
    let mut on_h1 = lab.command("h1", "true");
    assert!(on_h1.status().unwrap().success());
    drop(lab);
    assert_eq!(on_h1.output().unwrap().status.code(), Some(2));
}

/// Measurements differ from run to run, and columns with them. Addresses and counts do not.
fn normalised(line: &str) -> String {
    let is_number = |c: char| c.is_ascii_digit() || c == '.';
    let line = line.split_whitespace().collect::<Vec<_>>().join(" ");
    let (mut text, mut rest) = (String::new(), &line[..]);
    while let Some(start) = rest.find(|c: char| c.is_ascii_digit()) {
        let (number, after) = rest[start..].split_at(
            rest[start..]
                .find(|c| !is_number(c))
                .unwrap_or(rest.len() - start),
        );
        let is_measured = number.matches('.').count() == 1 || after.starts_with(" Mbit/s for");
        text = text + &rest[..start] + if is_measured { "#" } else { number };
        rest = after;
    }
    text + rest
}

/// Runs each `$` command of the page, with the `lab>` lines after it as its input. Every other line
/// must be printed; `…` stands for anything.
fn follow(bench: &Bench, page: &str) {
    let blocks = |kind: &str| {
        page.split(&format!("```{kind}\n"))
            .skip(1)
            .map(|block| block.split("```").next().unwrap())
            .collect::<Vec<_>>()
    };
    for file in blocks("yaml") {
        bench.write(file.lines().next().unwrap().trim_start_matches("# "), file);
    }
    let transcript = format!("\n{}", blocks("console").concat());
    let commands: Vec<_> = transcript.split("\n$ ").skip(1).collect();
    assert!(commands.len() > 1);
    for text in commands {
        let (command, rest) = text.split_once('\n').unwrap_or((text, ""));
        let typed = |line: &str| {
            line.split_once("> ")
                .filter(|(name, _)| !name.contains([' ', '<']))
                .map(|(_, input)| format!("{input}\n"))
        };
        bench.write("input", &rest.lines().filter_map(typed).collect::<String>());
        let outcome = bench.shell(&format!(
            "PATH=$(dirname $0):/usr/bin:$PATH; {{ {}\n}} <input 2>&1",
            command.replace("sudo ", "")
        ));
        let mut printed = outcome.stdout.lines().map(normalised);
        for expected in rest
            .lines()
            .filter(|line| typed(line).is_none())
            .map(normalised)
        {
            let fits = |line: String| {
                expected
                    .split('…')
                    .try_fold(&line[..], |rest, part| Some(rest.split_once(part)?.1))
                    .is_some()
            };
            assert!(
                expected == "…" || printed.any(fits),
                "{command}\nlacks: {expected}\n{}",
                outcome.stdout
            );
        }
    }
    assert_eq!(bench.ok("ls").trim(), "no lab is up");
}
