//! What Tab offers at the prompt.

use rustyline::completion::{Completer, FilenameCompleter, Pair};
use rustyline::highlight::Highlighter;
use rustyline::hint::Hinter;
use rustyline::validate::Validator;
use rustyline::{Context, Helper};
use testbed_labfile::RealLab;

use super::command::COMMAND_NAMES;

const LINK_ACTIONS: &[&str] = &["down", "set", "up"];
const LINK_FLAGS: &[&str] = &["--delay", "--jitter", "--loss", "--queue", "--rate"];
const SWITCH_ACTIONS: &[&str] = &["start", "stop"];
const DPCTL_COMMANDS: &[&str] = &[
    "add-flow",
    "del-flows",
    "dump-flows",
    "dump-groups",
    "dump-ports",
    "show",
];

pub(super) struct Completions {
    nodes: Vec<String>,
}

impl Completions {
    pub fn of(lab: &RealLab) -> Self {
        Self {
            nodes: lab.nodes().map(|node| lab.name_of(node).into()).collect(),
        }
    }

    /// The words that may follow `earlier_words`.
    fn choices_after(&self, earlier_words: &[&str]) -> Vec<&str> {
        let nodes = self.nodes.iter().map(String::as_str);
        match earlier_words {
            [] => COMMAND_NAMES.iter().copied().chain(nodes).collect(),
            ["link", _, _] => LINK_ACTIONS.to_vec(),
            ["link", _, _, ..] => LINK_FLAGS.to_vec(),
            ["switch", _] => SWITCH_ACTIONS.to_vec(),
            ["dpctl"] => DPCTL_COMMANDS.to_vec(),
            _ => nodes.collect(),
        }
    }
}

impl Completer for Completions {
    type Candidate = Pair;

    fn complete(
        &self,
        line: &str,
        cursor: usize,
        _: &Context,
    ) -> rustyline::Result<(usize, Vec<Pair>)> {
        let word_start = line[..cursor].rfind(' ').map_or(0, |space| space + 1);
        let typed = &line[word_start..cursor];
        let earlier_words: Vec<&str> = line[..word_start]
            .split_whitespace()
            .skip_while(|&word| word == "time")
            .collect();
        if typed.contains('/') || matches!(earlier_words[..], ["source" | "sh", ..]) {
            return FilenameCompleter::new().complete_path(line, cursor);
        }

        let mut candidates = Vec::new();
        for word in self.choices_after(&earlier_words) {
            if word.starts_with(typed) {
                candidates.push(Pair {
                    display: word.into(),
                    replacement: format!("{word} "),
                });
            }
        }
        Ok((word_start, candidates))
    }
}

impl Hinter for Completions {
    type Hint = String;
}

impl Highlighter for Completions {}

impl Validator for Completions {}

impl Helper for Completions {}
