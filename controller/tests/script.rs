//! What a routing script is told, and what becomes of its answers, right or wrong.

mod diamond;

use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;

use serde_json::{Value, json};
use testbed_controller::Policy;
use testbed_controller::policy::script::{Names, Script};
use testbed_controller::policy::{Decision, PolicyEvent};

use diamond::*;

/// The script policy, with the test in the place of the program.
struct Trial {
    policy: Script,
    program: BufReader<UnixStream>,
}

impl Trial {
    /// The program has already printed `answers`.
    fn new(answers: &str) -> Self {
        let (controller_end, mut program_end) = UnixStream::pair().unwrap();
        program_end.write_all(answers.as_bytes()).unwrap();
        let names = Names {
            switches: ["left", "right", "up", "down"].map(String::from).into(),
            hosts: (1..=8).map(|n| (host(n), format!("h{n}"))).collect(),
        };
        Self {
            policy: Script::new(controller_end, names, SETTING.speed).unwrap(),
            program: BufReader::new(program_end),
        }
    }

    fn announce(&mut self, source: usize, destination: usize, bytes: u64) -> Vec<Decision> {
        let event = PolicyEvent::Announcement(expected(source, destination, bytes));
        self.policy.decide(event, &diamond(), START)
    }

    /// The next line that the program was sent.
    fn next_notice(&mut self) -> Value {
        let mut line = String::new();
        self.program.read_line(&mut line).unwrap();
        serde_json::from_str(&line).unwrap()
    }
}

#[test]
fn a_script_hears_of_each_transfer_once_and_its_path_is_taken() {
    let mut trial = Trial::new("{\"path\": [\"left\", \"down\", \"right\"]}\r\n{\"path\": null}\n");
    let decisions = trial.announce(1, 5, 700);
    let [Decision::Place { path, .. }] = &decisions[..] else {
        panic!("{decisions:?}");
    };
    assert_eq!(path[0], hop(0, 6));
    assert_eq!(trial.announce(1, 5, 900), []);
    assert_eq!(trial.announce(2, 5, 100), []);
    assert_eq!(trial.announce(1, 5, 0), [Decision::Release(service(1, 5))]);

    let network = trial.next_notice();
    assert_eq!(network["links"].as_array().unwrap().len(), 8);
    let first_transfer = json!({
        "event": "transfer",
        "id": 1,
        "from": "h1",
        "to": "h5",
        "bytes": 700,
        "paths": [["left", "up", "right"], ["left", "down", "right"]],
    });
    assert_eq!(trial.next_notice(), first_transfer);
    let _second_transfer = trial.next_notice();
    assert_eq!(trial.next_notice(), json!({"event": "done", "id": 1}));
}

#[track_caller]
fn assert_gives_up(answer: &str, advice: &str) {
    let decisions = Trial::new(answer).announce(1, 5, 700);
    let [Decision::GiveUp(why)] = &decisions[..] else {
        panic!("{decisions:?}");
    };
    assert!(why.contains(advice), "{why}");
}

#[test]
fn a_script_that_is_wrong_or_silent_is_told_what_to_do() {
    assert_gives_up("hello\n", "print anything else to stderr");
    assert_gives_up("{}\n", "missing field `path`");
    assert_gives_up(
        "{\"path\": [\"left\", \"right\"]}\n",
        "choose one of its \"paths\"",
    );
    assert_gives_up("", "flush it");
}
