//! Scripts, switches and other peers that the controller cannot rely on.

#[allow(dead_code)]
mod diamond;

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::os::unix::net::UnixStream;
use std::sync::mpsc;
use std::time::Duration;

use diamond::*;
use serde_json::{Value, json};
use testbed_controller::policy::script::{Names, Script};
use testbed_controller::policy::{Decision, PolicyEvent, Routing};
use testbed_controller::{Explorer, Policy, standalone};
use testbed_openflow::{DatapathId, Features, Hello, Message, Packet};

/// A script that has already printed `answers`, and what it has been told.
fn script(answers: &str) -> (Script, impl Iterator<Item = Value> + use<>) {
    let (ours, mut theirs) = UnixStream::pair().unwrap();
    theirs.write_all(answers.as_bytes()).unwrap();
    let switches = ["left", "right", "up", "down"].map(String::from).into();
    let names = Names {
        switches,
        hosts: (1..=8).map(|n| (host(n), format!("h{n}"))).collect(),
    };
    let told = BufReader::new(theirs)
        .lines()
        .map(|line| serde_json::from_str(&line.unwrap()).unwrap());
    (Script::new(ours, names, SETTING.speed).unwrap(), told)
}

#[test]
fn a_script_hears_of_each_transfer_once_and_its_path_is_taken() {
    let (mut script, mut told) =
        script("{\"path\": [\"left\", \"down\", \"right\"]}\r\n{\"path\": null}\n");
    let mut tell = |source, bytes| {
        script.decide(
            PolicyEvent::Announcement(expected(source, 5, bytes)),
            &diamond(),
            START,
        )
    };
    assert!(matches!(&tell(1, 700)[..], [Decision::Place { path, .. }] if path[0] == hop(0, 6)));
    assert_eq!([tell(1, 900), tell(2, 100)], [[], []]);
    assert_eq!(tell(1, 0), [Decision::Release(service(1, 5))]);
    assert_eq!(told.next().unwrap()["links"].as_array().unwrap().len(), 8);
    let paths = [["left", "up", "right"], ["left", "down", "right"]];
    assert_eq!(
        told.next().unwrap(),
        json!({"event": "transfer", "id": 1, "from": "h1", "to": "h5", "bytes": 700, "paths": paths})
    );
    assert_eq!(told.nth(1).unwrap(), json!({"event": "done", "id": 1}));
}

#[test]
fn a_script_that_is_wrong_or_silent_is_told_what_to_do() {
    let cases = [
        ("hello\n", "print anything else to stderr"),
        ("{}\n", "missing field `path`"),
        (
            "{\"path\": [\"left\", \"right\"]}\n",
            "choose one of its \"paths\"",
        ),
        ("", "flush it"),
    ];
    for (answer, advice) in cases {
        let (mut script, _told) = script(answer);
        let decisions = script.decide(
            PolicyEvent::Announcement(expected(1, 5, 700)),
            &diamond(),
            START,
        );
        assert!(
            matches!(&decisions[..], [Decision::GiveUp(why)] if why.contains(advice)),
            "{decisions:?}"
        );
    }
}

#[test]
fn the_controller_alone_drops_bad_peers_and_serves_the_rest() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (address, (tell, news)) = (listener.local_addr().unwrap(), mpsc::channel());
    let explorer = Explorer::new(Routing::named("ecmp").unwrap(), SETTING).unwrap();
    std::thread::spawn(move || {
        standalone::serve(listener, explorer, |line| drop(tell.send(line.to_owned())))
    });
    let await_news = |text: &str| {
        while !news
            .recv_timeout(Duration::from_secs(30))
            .unwrap()
            .contains(text)
        {}
    };
    let bytes_of = |message| {
        let mut bytes = Vec::new();
        Packet { xid: 1, message }
            .emit(&mut bytes)
            .map(|()| bytes)
            .unwrap()
    };
    let switch = |id| {
        let features = Features {
            datapath: DatapathId(id),
            buffers: 0,
            tables: 1,
            auxiliary: 0,
            capabilities: 0,
        };
        let mut stream = TcpStream::connect(address).unwrap();
        stream
            .write_all(
                &[
                    Message::Hello(Hello::OURS),
                    Message::FeaturesReply(features),
                ]
                .map(bytes_of)
                .concat(),
            )
            .unwrap();
        await_news(&format!("switch {id:#x} has connected"));
        stream
    };

    let mut old = TcpStream::connect(address).unwrap();
    old.write_all(&[1, 0, 0, 8, 0, 0, 0, 0]).unwrap();
    await_news("does not speak OpenFlow 1.3");
    let mut garbled = switch(1);
    garbled.write_all(&[0; 8]).unwrap();
    garbled.read_to_end(&mut Vec::new()).unwrap();
    await_news("switch 0x1 has gone");
    let (mut deaf, echo) = (switch(2), bytes_of(Message::EchoRequest(vec![0; 60_000])));
    let accepted = (0..10_000)
        .take_while(|_| deaf.write_all(&echo).is_ok())
        .count();
    assert!(accepted < 2000, "{accepted} replies were kept");
    await_news("stopped reading");
    switch(1);
}

#[test]
fn a_new_switch_gets_the_place_of_one_that_has_gone() {
    let mut explorer = Explorer::new(Routing::named("ecmp").unwrap(), SETTING).unwrap();
    let joined: Vec<_> = (1..)
        .map_while(|id| explorer.join(DatapathId(id)))
        .collect();
    assert_eq!(joined.len(), 4096);
    explorer.leave(joined[7]);
    assert_eq!(
        [5000, 5001].map(|id| explorer.join(DatapathId(id))),
        [Some(joined[7]), None]
    );
}
