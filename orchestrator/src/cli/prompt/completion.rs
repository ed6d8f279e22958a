//! What Tab offers at the prompt.

use rustyline::completion::{Completer, FilenameCompleter, Pair};
use rustyline::highlight::Highlighter;
use rustyline::hint::Hinter;
use rustyline::validate::Validator;
use rustyline::{Context, Helper};
use testbed_labfile::RealLab;

use super::meaning::COMMANDS;

pub(super) struct Words {
    nodes: Vec<String>,
}

impl Words {
    pub fn of(lab: &RealLab) -> Self {
        Self {
            nodes: lab.nodes().map(|node| lab.name_of(node).into()).collect(),
        }
    }
}

impl Completer for Words {
    type Candidate = Pair;

    fn complete(
        &self,
        line: &str,
        cursor: usize,
        _: &Context,
    ) -> rustyline::Result<(usize, Vec<Pair>)> {
        let start = line[..cursor].rfind(' ').map_or(0, |space| space + 1);
        let before: Vec<_> = line[..start]
            .split_whitespace()
            .skip_while(|&word| word == "time")
            .collect();
        let (typed, nodes) = (&line[start..cursor], self.nodes.iter().map(String::as_str));
        let choices: Vec<_> = match before[..] {
            _ if typed.contains('/') || matches!(before[..], ["source" | "sh", ..]) => {
                return FilenameCompleter::new().complete_path(line, cursor);
            }
            [] => COMMANDS.iter().copied().chain(nodes).collect(),
            ["link", _, _] => vec!["down", "set", "up"],
            ["link", _, _, ..] => vec!["--delay", "--jitter", "--loss", "--queue", "--rate"],
            ["switch", _] => vec!["start", "stop"],
            ["dpctl"] => {
                vec![
                    "add-flow",
                    "del-flows",
                    "dump-flows",
                    "dump-groups",
                    "dump-ports",
                    "show",
                ]
            }
            _ => nodes.collect(),
        };
        let offer = |word: &str| Pair {
            display: word.into(),
            replacement: format!("{word} "),
        };
        Ok((
            start,
            choices
                .into_iter()
                .filter(|word| word.starts_with(typed))
                .map(offer)
                .collect(),
        ))
    }
}

impl Hinter for Words {
    type Hint = String;
}

impl Highlighter for Words {}

impl Validator for Words {}

impl Helper for Words {}
