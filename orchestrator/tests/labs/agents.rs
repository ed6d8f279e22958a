//! `testbed agent` and `testbed controller` as they run outside a lab, on files of real Spark. The
//! lab only stands in for a cluster, and has a management network beside its own.

use std::fs;
use std::process::Child;

use nix::sys::signal::Signal;

use crate::Need::*;
use crate::bench::*;

crate::tests! {
    agents_report_to_a_controller_that_has_their_secret: [Program("ip"), Program("ping")],
}

const RECORDED: &str = concat!(
    env!("CARGO_MANIFEST_DIR"),
    "/../agents/tests/recorded/spark"
);

/// Joins a host to the switches' namespace, where the controller runs, by a link of its own.
fn add_management_link(bench: &Bench, number: u8) {
    bench.on(
        &format!("h{number}"),
        &format!(
            "ip link add manage type veth peer name manage{number} netns $(cat controller.pid)
             ip address add 192.168.{number}.2/24 dev manage; ip link set manage up"
        ),
    );
    bench.on(
        "s1",
        &format!(
            "ip address add 192.168.{number}.1/24 dev manage{number}; ip link set manage{number} up"
        ),
    );
}

fn start_agent(bench: &Bench, number: u8, secret: &str) -> Child {
    fs::create_dir_all(bench.path(&format!("h{number}"))).unwrap();
    bench.start(&format!(
        "exec h{number} -- {BINARY} agent spark --address 10.0.0.{number} --folder h{number} \
         --controller 192.168.{number}.1:6654 --secret-file {secret}"
    ))
}

fn agents_report_to_a_controller_that_has_their_secret() {
    let bench = Bench::new();
    bench.write("secret", "a secret that is long enough\n");
    bench.write("edited", "\u{feff}a secret that is long enough\r\n");
    bench.write("wrong", "another secret, just as long\n");
    let controller = format!(
        "echo $$ >controller.pid; exec {BINARY} controller --routing predictive \
         --secret-file secret --agents 0.0.0.0:6654"
    );
    let routings = format!("{{alone: {{controller: '{controller}'}}}}");
    let lab = format!("{{topology: 'linear,2', routings: {routings}, routing: alone}}");
    bench.up(&lab, "--logs logs");
    eventually("the controller has found the hosts", || {
        !bench.ping("h1", "-c 1 -W 1 h2").is_empty()
    });
    add_management_link(&bench, 1);
    add_management_link(&bench, 2);

    Outcome::of(start_agent(&bench, 1, "wrong")).fails_with(1, "has another secret");
    let agents = [
        start_agent(&bench, 1, "secret"),
        start_agent(&bench, 2, "edited"),
    ];
    eventually("both agents are watching", || {
        let log = fs::read_to_string(bench.path("logs/routing+alone.log")).unwrap();
        log.matches("the agent at").count() == 2
    });

    // The executor on h1 has a map's output, which a task on h2 then fetches.
    let log =
        fs::read_to_string(format!("{RECORDED}/work/app-20261229112002-0000/3/stderr")).unwrap();
    let (_, after) = log
        .split_once("NettyBlockTransferService' on port ")
        .unwrap();
    let port = after.split('.').next().unwrap();
    bench
        .shell(&format!(
            "cp -r {RECORDED}/work h1; cp -r {RECORDED}/local h1"
        ))
        .success();
    eventually("the announced flow has a rule", || {
        bench
            .shell(&format!("cp -r {RECORDED}/work h2/$$"))
            .success();
        bench.ok("flows s1").contains(&format!("tcp_src={port}"))
    });

    for agent in agents {
        signal(agent.id(), Signal::SIGTERM);
        Outcome::of(agent);
    }
}
