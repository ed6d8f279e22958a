//! The commands of the prompt, and how a line is parsed into one.

use testbed_labfile::{BadInput, RealLab, names};

use super::listings;

const HELP: &str = "\
nodes, net, links, dump     what the lab is made of
intfs, ports                each node's devices, and each switch's port numbers

pingall, pingpair           ping between all hosts, or the first two
pingallfull, pingpairfull   the same, with the time of each ping
iperf [A B]                 TCP throughput
iperfudp [RATE [A B]]       UDP at a rate, 10M unless given
HOST COMMAND                run a shell command on a host: h1 ping -c 3 h2
HOST COMMAND &              the same in the background; then HOST jobs, HOST kill %1
link A B up|down|set ...    fail, repair or change a link: link s1 h1 set --delay 5ms
switch S stop|start         take all of a switch's links down, or bring them back
host H down|up              crash a host, or boot it again
service S kill|pause|run    on all its hosts, or on those named after it
partition A,B C,D           keep groups of hosts apart; partition none heals it
dpctl dump-flows            all rules; other dpctl commands go to ovs-ofctl
status, flows, trace, capture, graph, disk, add, remove
                            as `testbed COMMAND`; add --help for each
sh COMMAND                  run a shell command outside the lab
source FILE                 run the commands in a file
time COMMAND                run a command, and say how long it took
exit                        leave; Ctrl-D does too";

pub(super) const COMMAND_NAMES: &[&str] = &[
    "add",
    "capture",
    "disk",
    "dpctl",
    "dump",
    "exit",
    "flows",
    "graph",
    "help",
    "host",
    "intfs",
    "iperf",
    "iperfudp",
    "link",
    "links",
    "net",
    "nodes",
    "partition",
    "pingall",
    "pingallfull",
    "pingpair",
    "pingpairfull",
    "ports",
    "quit",
    "remove",
    "service",
    "sh",
    "source",
    "status",
    "switch",
    "time",
    "trace",
];

const DEFAULT_UDP_RATE: &str = "10M";
/// Some editors put this at the start of a file.
const BYTE_ORDER_MARK: char = '\u{feff}';

pub(super) enum Command<'a> {
    /// An empty line or a comment.
    Nothing,
    Exit,
    /// Print the text that this function makes of the lab.
    Show(fn(&RealLab) -> String),
    PingPair,
    /// Among this many of the first hosts.
    TimedPings(usize),
    /// A command of the command line, and its arguments as shell text.
    Testbed {
        name: &'a str,
        arguments: String,
    },
    /// A shell command outside the lab.
    Shell {
        script: &'a str,
    },
    /// A command of `ovs-ofctl` for every switch, and its arguments as shell text.
    Ofctl {
        name: &'a str,
        arguments: &'a str,
    },
    Foreground {
        node: &'a str,
        script: &'a str,
    },
    Background {
        node: &'a str,
        script: &'a str,
    },
    Jobs {
        node: &'a str,
    },
    Kill {
        node: &'a str,
        job: &'a str,
    },
    Source {
        path: &'a str,
    },
    Time {
        line: &'a str,
    },
}

pub(super) fn parse<'a>(line: &'a str, lab: &'a RealLab) -> Result<Command<'a>, BadInput> {
    let line = line.trim_start_matches(BYTE_ORDER_MARK).trim();
    if line.is_empty() || line.starts_with('#') {
        return Ok(Command::Nothing);
    }
    let (word, rest) = split_first_word(line);
    match word {
        "nodes" | "net" | "links" | "dump" | "intfs" | "ports" | "pingpair" | "pingallfull"
        | "pingpairfull"
            if !rest.is_empty() =>
        {
            Err(BadInput(format!("{word} takes no arguments")))
        }
        "dpctl" | "sh" | "source" | "time" if rest.is_empty() => {
            Err(BadInput(format!("{word} needs more; see help")))
        }
        "exit" | "quit" => Ok(Command::Exit),
        "help" | "?" => Ok(Command::Show(|_| HELP.into())),
        "nodes" => Ok(Command::Show(listings::nodes)),
        "net" => Ok(Command::Show(listings::net)),
        "links" => Ok(Command::Show(listings::links)),
        "dump" => Ok(Command::Show(listings::dump)),
        "intfs" => Ok(Command::Show(listings::interfaces)),
        "ports" => Ok(Command::Show(listings::ports)),
        "pingpair" => Ok(Command::PingPair),
        "pingallfull" => Ok(Command::TimedPings(usize::MAX)),
        "pingpairfull" => Ok(Command::TimedPings(2)),
        "pingall" | "link" | "switch" | "status" | "flows" | "trace" | "capture" | "graph"
        | "disk" | "add" | "remove" => Ok(Command::Testbed {
            name: word,
            arguments: rest.into(),
        }),
        // A lab may well have a node of such a name, and then that is meant.
        "host" | "service" | "partition" if lab.node(word).is_err() => Ok(Command::Testbed {
            name: word,
            arguments: rest.into(),
        }),
        "iperf" => Ok(Command::Testbed {
            name: word,
            arguments: with_default_hosts(rest, lab),
        }),
        "iperfudp" => Ok(parse_iperfudp(rest, lab)),
        "dpctl" => Ok(parse_dpctl(rest)),
        "sh" => Ok(Command::Shell { script: rest }),
        "source" => Ok(Command::Source {
            path: rest.trim_matches(['"', '\'']),
        }),
        "time" => parse_time(rest),
        _ => match lab.node(word) {
            Ok(node) => parse_on_node(lab.name_of(node), rest),
            Err(_) => Err(unknown_command(word, rest, lab)),
        },
    }
}

/// Returns the first word and the rest of the line.
fn split_first_word(line: &str) -> (&str, &str) {
    let (word, rest) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
    (word, rest.trim())
}

/// Puts the lab's first and last host before arguments of `iperf` that name no hosts.
fn with_default_hosts(arguments: &str, lab: &RealLab) -> String {
    let names_hosts = arguments.starts_with(char::is_alphanumeric)
        || arguments
            .split_whitespace()
            .any(|word| lab.host(word).is_ok());
    match Vec::from_iter(lab.workers())[..] {
        [first, .., last] if !names_hosts => format!("{} {} {arguments}", first.name, last.name),
        _ => arguments.into(),
    }
}

fn parse_iperfudp<'a>(arguments: &str, lab: &RealLab) -> Command<'a> {
    let (rate, rest) = if arguments.starts_with(|c: char| c.is_ascii_digit()) {
        split_first_word(arguments)
    } else {
        (DEFAULT_UDP_RATE, arguments)
    };
    Command::Testbed {
        name: "iperf",
        arguments: format!("--udp {} {}", udp_rate(rate), with_default_hosts(rest, lab)),
    }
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

fn parse_dpctl(line: &str) -> Command<'_> {
    match split_first_word(line) {
        ("dump-flows", "" | "-O OpenFlow13") => Command::Testbed {
            name: "flows",
            arguments: String::new(),
        },
        (name, arguments) => Command::Ofctl { name, arguments },
    }
}

fn parse_time(line: &str) -> Result<Command<'_>, BadInput> {
    let (word, _) = split_first_word(line);
    if word == "time" {
        return Err(BadInput("one time is enough".into()));
    }
    Ok(Command::Time { line })
}

/// Parses what follows the name of a node.
fn parse_on_node<'a>(node: &'a str, script: &'a str) -> Result<Command<'a>, BadInput> {
    let (program, arguments) = split_first_word(script);
    if program.is_empty() || program == "&" {
        return Err(BadInput(format!(
            "say what {node} should run, as in `{node} ip address`"
        )));
    }
    if program == "jobs" && arguments.is_empty() {
        return Ok(Command::Jobs { node });
    }
    if program == "kill"
        && let Some(job) = arguments.strip_prefix('%')
    {
        return Ok(Command::Kill { node, job });
    }
    // A final `&&` or `\&` is left to the shell.
    if let Some(script) = script.strip_suffix('&')
        && !script.ends_with(['&', '\\'])
    {
        return Ok(Command::Background {
            node,
            script: script.trim(),
        });
    }
    Ok(Command::Foreground { node, script })
}

/// Says what to use in place of a command of Mininet's, or else guesses what `word` was meant as.
fn unknown_command(word: &str, rest: &str, lab: &RealLab) -> BadInput {
    let message = match word {
        "xterm" | "gterm" | "x" => {
            let host = match rest.split(' ').next() {
                Some(host) if !host.is_empty() => host,
                _ => lab.hosts.first().map_or("HOST", |host| &host.name),
            };
            format!(
                "for a terminal, run `testbed exec {host} -- bash` in any window, \
                 or `{host} bash` here"
            )
        }
        "py" | "px" => {
            "there is no Python here; `testbed python SCRIPT` has it, at Mininet's own prompt"
                .into()
        }
        _ => {
            let nodes = lab.nodes().map(|node| lab.name_of(node));
            let known = COMMAND_NAMES.iter().copied().chain(nodes);
            let message = names::unknown("command or host", word, known);
            // Where the message would list every choice, it points at the listings instead.
            match message.split_once("; choose") {
                Some((cause, _)) => format!("{cause}; try help, or nodes"),
                None => message,
            }
        }
    };
    BadInput(message)
}
