//! What a line at the prompt asks for.

use testbed_labfile::{BadInput, RealLab, names};

use super::listings;

pub(super) const HELP: &str = "\
nodes, net, links, dump     what the lab is made of
pingall, pingpair           ping between all hosts, or the first two
iperf [A B]                 TCP throughput
iperfudp [RATE [A B]]       UDP at a rate, 10M unless given
HOST COMMAND                run a shell command on a host: h1 ping -c 3 h2
HOST COMMAND &              the same in the background; then HOST jobs, HOST kill %1
link A B up|down|set ...    fail, repair or change a link: link s1 h1 set --delay 5ms
switch S stop|start         take all of a switch's links down, or bring them back
dpctl dump-flows            all rules; other dpctl commands go to ovs-ofctl
status, flows, trace, capture, graph, disk
                            as `testbed COMMAND`; add --help for each
sh COMMAND                  run a shell command outside the lab
source FILE                 run the commands in a file
time COMMAND                run a command, and say how long it took
exit                        leave; Ctrl-D does too";

pub(super) const COMMANDS: &[&str] = &[
    "capture", "disk", "dpctl", "dump", "exit", "flows", "graph", "help", "iperf", "iperfudp",
    "link", "links", "net", "nodes", "pingall", "pingpair", "quit", "sh", "source", "status",
    "switch", "time", "trace",
];

pub(super) enum Meaning<'a> {
    Nothing,
    Leave,
    Show(fn(&RealLab) -> String),
    PingPair,
    /// A command of the command line, and its arguments as shell text.
    Testbed(&'a str, String),
    Outside(&'a str),
    Ofctl(&'a str, &'a str),
    On(&'a str, &'a str),
    Background(&'a str, &'a str),
    Jobs(&'a str),
    Kill(&'a str, &'a str),
    Source(&'a str),
    Time(&'a str),
}

fn first_word(line: &str) -> (&str, &str) {
    let (word, rest) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
    (word, rest.trim())
}

/// Mininet's `10M` and `500K` are bits a second.
fn udp_rate(text: &str) -> String {
    let is_bare_prefix = text
        .strip_suffix(['k', 'K', 'm', 'M', 'g', 'G'])
        .is_some_and(|number| number.parse::<f64>().is_ok());
    if is_bare_prefix {
        format!("{text}bit")
    } else {
        text.into()
    }
}

pub(super) fn of<'a>(line: &'a str, lab: &'a RealLab) -> Result<Meaning<'a>, BadInput> {
    let line = line.trim_start_matches('\u{feff}').trim();
    let (word, rest) = first_word(line);
    let refuse = |why: &str| Err(BadInput(why.into()));
    let or_outer_hosts = |rest: &str| match rest.starts_with(char::is_alphanumeric)
        || rest.split_whitespace().any(|word| lab.host(word).is_ok())
    {
        true => rest.to_owned(),
        false => format!(
            "{} {} {rest}",
            lab.hosts[0].name,
            lab.hosts[lab.hosts.len() - 1].name
        ),
    };
    Ok(match (word, rest) {
        _ if line.is_empty() || line.starts_with('#') => Meaning::Nothing,
        ("exit" | "quit", _) => Meaning::Leave,
        ("help" | "?", _) => Meaning::Show(|_| HELP.into()),
        ("nodes", "") => Meaning::Show(listings::nodes),
        ("net", "") => Meaning::Show(listings::net),
        ("links", "") => Meaning::Show(listings::links),
        ("dump", "") => Meaning::Show(listings::dump),
        ("pingpair", "") => Meaning::PingPair,
        ("nodes" | "net" | "links" | "dump" | "pingpair", _) => {
            return refuse(&format!("{word} takes no arguments"));
        }
        (
            "pingall" | "link" | "switch" | "status" | "flows" | "trace" | "capture" | "graph"
            | "disk",
            _,
        ) => Meaning::Testbed(word, rest.into()),
        ("iperf", _) => Meaning::Testbed(word, or_outer_hosts(rest)),
        ("iperfudp", _) => {
            let (rate, rest) = if rest.starts_with(|c: char| c.is_ascii_digit()) {
                first_word(rest)
            } else {
                ("10M", rest)
            };
            Meaning::Testbed(
                "iperf",
                format!("--udp {} {}", udp_rate(rate), or_outer_hosts(rest)),
            )
        }
        ("dpctl" | "sh" | "source" | "time", "") => {
            return refuse(&format!("{word} needs more; see help"));
        }
        ("dpctl", _) => match first_word(rest) {
            ("dump-flows", "" | "-O OpenFlow13") => Meaning::Testbed("flows", String::new()),
            (verb, rest) => Meaning::Ofctl(verb, rest),
        },
        ("sh", _) => Meaning::Outside(rest),
        ("source", _) => Meaning::Source(rest.trim_matches(['"', '\''])),
        ("time", _) if first_word(rest).0 == "time" => return refuse("one time is enough"),
        ("time", _) => Meaning::Time(rest),
        _ if let Ok(node) = lab.node(word) => {
            let node = lab.name_of(node);
            match (first_word(rest), rest.strip_suffix('&')) {
                (("" | "&", _), _) => {
                    return refuse(&format!(
                        "say what {node} should run, as in `{node} ip address`"
                    ));
                }
                (("jobs", ""), _) => Meaning::Jobs(node),
                (("kill", job), _) if job.starts_with('%') => Meaning::Kill(node, &job[1..]),
                (_, Some(script)) if !script.ends_with(['&', '\\']) => {
                    Meaning::Background(node, script.trim())
                }
                _ => Meaning::On(node, rest),
            }
        }
        ("xterm" | "gterm" | "x", _) => {
            let host = rest
                .split(' ')
                .next()
                .filter(|host| !host.is_empty())
                .unwrap_or(&lab.hosts[0].name);
            return refuse(&format!(
                "for a terminal, run `testbed exec {host} -- bash` in any window, or `{host} bash` here"
            ));
        }
        ("py" | "px", _) => {
            return refuse(
                "there is no Python here; scripts can use `status --json` and `link ... set`",
            );
        }
        _ => {
            let known = COMMANDS
                .iter()
                .copied()
                .chain(lab.nodes().map(|node| lab.name_of(node)));
            let guess = names::unknown("command or host", word, known);
            return refuse(
                &guess
                    .split_once("; choose")
                    .map_or(guess.clone(), |(cause, _)| {
                        format!("{cause}; try help, or nodes")
                    }),
            );
        }
    })
}
