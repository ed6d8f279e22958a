//! What the agent makes of a log in the form of Hadoop 1.

use std::net::Ipv4Addr;

use testbed_agents::hadoop::LogEvent;
use testbed_units::{Bytes, Flow};

fn host(number: u8) -> Ipv4Addr {
    Ipv4Addr::new(10, 0, 0, number)
}

#[test]
fn the_agent_reads_only_the_log_lines_that_matter() {
    let done = "2026-01-01T00:00:00Z INFO TaskTracker: Task attempt_1_m_000003_0 is done.\n";
    assert_eq!(
        LogEvent::parse(done),
        Some(LogEvent::MapDone {
            job: 1,
            attempt: "attempt_1_m_000003_0"
        })
    );
    assert_eq!(LogEvent::parse(&done.replace("_m_", "_r_")), None);
    let served = "INFO TaskTracker.clienttrace: src: 10.0.0.1:50060, dest: 10.0.0.5:4000, \
                  bytes: 700, op: MAPRED_SHUFFLE, cliID: attempt_1_m_000003_0, duration: 5\n";
    assert_eq!(
        LogEvent::parse(served),
        Some(LogEvent::Served(
            Flow::tcp((host(1), 50060), (host(5), 4000)),
            Bytes(700)
        ))
    );
    assert_eq!(LogEvent::parse(&served.replace("700", "many")), None);
    let receiving =
        "INFO DataNode: Receiving block blk_1_2 src: /10.0.0.1:4000 dest: /10.0.0.5:50010\n";
    assert_eq!(
        LogEvent::parse(receiving),
        Some(LogEvent::Receiving(Flow::tcp(
            (host(1), 4000),
            (host(5), 50010)
        )))
    );
}
