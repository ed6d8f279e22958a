//! What the agent makes of a log in the form of Hadoop 1.

use std::net::Ipv4Addr;

use testbed_agents::hadoop1::{LogLine, job_of_request};
use testbed_units::{Bytes, Flow, JobId};

fn host(number: u8) -> Ipv4Addr {
    Ipv4Addr::new(10, 0, 0, number)
}

#[test]
fn a_finished_map_is_read_and_a_finished_reducer_is_not() {
    let line = "2026-01-01T00:00:00Z INFO TaskTracker: Task attempt_1_m_000003_0 is done.\n";
    let map_done = LogLine::MapDone {
        job: JobId(1),
        attempt: "attempt_1_m_000003_0",
    };
    assert_eq!(LogLine::parse(line), Some(map_done));
    assert_eq!(LogLine::parse(&line.replace("_m_", "_r_")), None);
}

#[test]
fn a_served_output_is_read_if_its_size_is_a_number() {
    let line = "INFO TaskTracker.clienttrace: src: 10.0.0.1:50060, dest: 10.0.0.5:4000, \
                bytes: 700, op: MAPRED_SHUFFLE, cliID: attempt_1_m_000003_0, duration: 5\n";
    let flow = Flow::tcp((host(1), 50060), (host(5), 4000));
    assert_eq!(
        LogLine::parse(line),
        Some(LogLine::Served {
            attempt: "attempt_1_m_000003_0",
            job: JobId(1),
            flow,
            bytes: Bytes(700)
        })
    );
    assert_eq!(LogLine::parse(&line.replace("700", "many")), None);
}

#[test]
fn an_arriving_block_is_read() {
    let line = "INFO DataNode: Receiving block blk_1_2 src: /10.0.0.1:4000 dest: /10.0.0.5:50010\n";
    let flow = Flow::tcp((host(1), 4000), (host(5), 50010));
    assert_eq!(LogLine::parse(line), Some(LogLine::Receiving(flow)));
}

#[test]
fn a_request_for_a_map_output_names_its_job() {
    let target = "/mapOutput?job=job_2026_0012&map=attempt_2026_0012_m_000003_0&reduce=1";
    assert_eq!(job_of_request(target), Some(JobId(12)));
    assert_eq!(job_of_request(&target.replace("mapOutput", "split")), None);
    assert_eq!(job_of_request("/mapOutput?map=&reduce=1"), None);
}
