//! From a framework's outputs, fetches and sockets to announcements and transfers.

use std::net::Ipv4Addr;
use std::ops::Range;
use std::path::Path;
use std::time::Duration;

use testbed_agents::frameworks::{MapOutput, Outputs};
use testbed_agents::socket_diag::SocketReading;
use testbed_agents::{Content, Demand, Forecast, Volumes};
use testbed_units::{Announcement, Bytes, Fetch, Flow, JobId, Moment, ShuffleNews, Speed};

const OWN: Ipv4Addr = Ipv4Addr::new(10, 0, 0, 1);
const PEER: Ipv4Addr = Ipv4Addr::new(10, 0, 0, 2);
const PORT: u16 = 7000;

fn at(milliseconds: u64) -> Moment {
    Moment::ORIGIN + Duration::from_secs(1000) + Duration::from_millis(milliseconds)
}

fn connection() -> Flow {
    Flow::tcp((OWN, PORT), (PEER, 4000))
}

fn demand(job: usize, bytes: u64) -> Demand {
    Demand {
        job: JobId(job),
        flow: connection().with_any_destination_port(),
        bytes: Bytes(bytes),
    }
}

/// A map with three partitions, of 1, 10 and 100 bytes.
fn output(map: u32) -> MapOutput {
    MapOutput {
        job: JobId(1),
        map: Some(map),
        attempt: None,
        port: PORT,
        sizes: vec![Bytes(1), Bytes(10), Bytes(100)],
    }
}

fn fetch(partitions: Range<u32>, maps: Option<Range<u32>>, host: Ipv4Addr) -> ShuffleNews {
    ShuffleNews::Fetch(Fetch {
        job: JobId(1),
        partitions,
        maps,
        host,
    })
}

fn more(bytes: u64) -> Forecast {
    Forecast::Demand(demand(1, bytes))
}

fn no_more() -> Forecast {
    let Demand { job, flow, .. } = demand(1, 0);
    Forecast::Withdrawal { job, flow }
}

fn add(outputs: &mut Outputs, index: &str, output: MapOutput) -> Vec<Forecast> {
    outputs.add_output(Path::new(index), output);
    outputs.take_forecasts()
}

fn hear(outputs: &mut Outputs, news: ShuffleNews) -> Vec<Forecast> {
    outputs.hear(news);
    outputs.take_forecasts()
}

fn reading(sent: u64, queued: u64) -> SocketReading {
    SocketReading {
        sent: Bytes(sent),
        queued: Bytes(queued),
        ..SocketReading::unused(connection())
    }
}

/// The total and the outstanding bytes that are announced next.
fn next_volume(volumes: &mut Volumes) -> Option<(u64, u64)> {
    let mut announcements = volumes.take_announcements().into_iter();
    announcements.find_map(|announcement| match announcement {
        Announcement::Expected {
            total, outstanding, ..
        } => Some((total.0, outstanding.0)),
        _ => None,
    })
}

#[test]
fn a_fetch_takes_its_partitions_of_its_maps_unless_they_stay_here() {
    let outputs = &mut Outputs::new(OWN);
    add(outputs, "a", output(0));
    add(outputs, "b", output(1));
    assert_eq!(hear(outputs, fetch(1..3, Some(1..2), PEER)), [more(110)]);
    assert_eq!(hear(outputs, fetch(0..1, Some(0..2), PEER)), [more(1); 2]);
    assert_eq!(hear(outputs, fetch(0..3, Some(0..2), OWN)), []);
    assert_eq!(hear(outputs, fetch(2..9, Some(0..2), PEER)), []);

    // A map that is run again is not for the fetches that are over.
    assert_eq!(add(outputs, "c", output(1)), []);
    outputs.remove_output(Path::new("b"));
    assert_eq!(hear(outputs, fetch(1..2, Some(1..2), PEER)), [more(10)]);
}

#[test]
fn a_waiting_reducer_gets_each_later_map_once_and_a_retried_one_takes_its_place() {
    let outputs = &mut Outputs::new(OWN);
    assert_eq!(hear(outputs, fetch(1..2, None, PEER)), []);
    assert_eq!(add(outputs, "a", output(0)), [more(10)]);
    assert_eq!(add(outputs, "a", output(0)), []);

    assert_eq!(hear(outputs, fetch(1..2, None, OWN)), []);
    assert_eq!(add(outputs, "b", output(1)), []);
}

#[test]
fn of_a_map_that_runs_twice_only_the_chosen_attempt_is_announced() {
    let attempt = |number| MapOutput {
        attempt: Some(number),
        ..output(0)
    };
    let chosen = |attempt| ShuffleNews::AttemptChosen {
        job: JobId(1),
        map: 0,
        attempt,
    };
    let outputs = &mut Outputs::new(OWN);
    hear(outputs, fetch(1..2, None, PEER));
    assert_eq!(add(outputs, "a", attempt(0)), []);
    assert_eq!(add(outputs, "b", attempt(1)), []);
    assert_eq!(hear(outputs, chosen(1)), [more(10)]);
    assert_eq!(hear(outputs, chosen(1)), []);
    assert_eq!(hear(outputs, fetch(2..3, None, PEER)), [more(100)]);

    // The output has been lost, and another host has run the map again.
    assert_eq!(hear(outputs, chosen(2)), []);
    assert_eq!(hear(outputs, fetch(0..1, None, PEER)), []);
}

#[test]
fn demands_are_withdrawn_when_their_fetches_end_or_their_files_go() {
    let ended = |host| ShuffleNews::FetchesEnded {
        job: JobId(1),
        host,
    };
    let outputs = &mut Outputs::new(OWN);
    add(outputs, "a", output(0));
    hear(outputs, fetch(1..2, None, PEER));
    assert_eq!(hear(outputs, ended(OWN)), []);
    assert_eq!(hear(outputs, ended(PEER)), [no_more()]);
    assert_eq!(add(outputs, "b", output(1)), []);

    hear(outputs, fetch(1..2, None, PEER));
    outputs.remove_output(Path::new("a"));
    assert_eq!(outputs.take_forecasts(), []);
    outputs.remove_output(Path::new("b"));
    assert_eq!(outputs.take_forecasts(), [no_more()]);
}

#[test]
fn one_kept_connection_serves_two_jobs_in_turn() {
    let mut volumes = Volumes::default();
    volumes.expect(demand(1, 1000), at(0));
    volumes.expect(demand(2, 500), at(0));
    assert_eq!(next_volume(&mut volumes), Some((1500, 1500)));

    volumes.read(reading(400, 600), at(250));
    let serving = Announcement::Serving {
        job: JobId(1),
        flow: connection(),
    };
    assert!(volumes.take_announcements().contains(&serving));
    volumes.read(reading(1000, 500), at(500));
    assert_eq!(next_volume(&mut volumes), Some((1500, 500)));
    volumes.read(reading(1500, 0), at(750));
    volumes.read(reading(1500, 0), at(1000));
    assert_eq!(next_volume(&mut volumes), Some((1500, 0)));
    assert!(!volumes.is_active());

    let transfers = volumes.take_transfers();
    let seen: Vec<_> = transfers
        .iter()
        .map(|it| (it.job, it.bytes.0, it.ended))
        .collect();
    assert_eq!(
        seen,
        [
            (Some(JobId(1)), 1000, at(500)),
            (Some(JobId(2)), 500, at(750))
        ]
    );
}

#[test]
fn a_connection_that_is_seen_only_as_it_closes_has_its_start_from_the_kernel() {
    let mut volumes = Volumes::default();
    volumes.expect(demand(1, 1000), at(0));
    let last = SocketReading {
        since_request: Duration::from_millis(80),
        is_closed: true,
        ..reading(1040, 0)
    };
    volumes.read(last, at(100));
    assert_eq!(next_volume(&mut volumes), Some((1000, 0)));
    assert_eq!(volumes.take_transfers()[0].started, at(20));
}

#[test]
fn bytes_that_left_just_before_their_announcement_count_and_older_ones_do_not() {
    for (announced_at, outstanding) in [(100, 700), (5000, 1000)] {
        let mut volumes = Volumes::default();
        volumes.read(reading(300, 0), at(0));
        volumes.expect(demand(1, 1000), at(announced_at));
        assert_eq!(next_volume(&mut volumes), Some((1000, outstanding)));
    }
}

#[test]
fn a_withdrawal_takes_what_its_job_has_left_off_the_total() {
    let mut volumes = Volumes::default();
    volumes.expect(demand(1, 1000), at(0));
    volumes.expect(demand(2, 50), at(0));
    volumes.read(reading(400, 0), at(250));
    assert_eq!(next_volume(&mut volumes), Some((1050, 650)));
    volumes.withdraw(JobId(1), demand(1, 0).flow);
    assert_eq!(next_volume(&mut volumes), Some((450, 50)));
}

#[test]
fn a_volume_may_wait_for_an_emulated_hour() {
    let minutes = |count: u64| at(count * 60_000);
    let speed = Speed::try_from(0.1).unwrap();
    let mut volumes = Volumes::default();
    volumes.expect(demand(1, 1000), at(0));
    volumes.expire(minutes(590), speed);
    assert_eq!(next_volume(&mut volumes), Some((1000, 1000)));
    volumes.expire(minutes(610), speed);
    assert_eq!(next_volume(&mut volumes), Some((0, 0)));
    assert!(!volumes.is_active());
}

#[test]
fn a_connection_that_was_asked_for_a_job_is_put_down_to_that_one() {
    let volumes = &mut Volumes::default();
    volumes.expect(demand(1, 1000), at(0));
    volumes.expect(demand(2, 300), at(0));
    volumes.take_announcements();

    let job = JobId(2);
    let flow = connection();
    volumes.note_content(flow, Content::Answer(job), at(10));
    assert_eq!(
        volumes.take_announcements(),
        [Announcement::Serving { job, flow }]
    );

    // The 20 bytes of headers are not taken off the older job.
    volumes.read(reading(320, 0), at(20));
    assert_eq!(next_volume(volumes), Some((1300, 1000)));

    // The connection is kept open, and is then asked for the other job.
    volumes.note_content(flow, Content::Answer(JobId(1)), at(30));
    let last = SocketReading {
        is_closed: true,
        ..reading(1320, 0)
    };
    volumes.read(last, at(40));
    assert_eq!(next_volume(volumes), Some((1300, 0)));
    let transfers = volumes.take_transfers();
    let seen = Vec::from_iter(transfers.iter().map(|it| (it.job, it.bytes.0)));
    assert_eq!(seen, [(Some(job), 320), (Some(JobId(1)), 1000)]);
}

#[test]
fn a_replica_is_one_transfer_from_its_first_byte_to_its_close() {
    let flow = connection();
    let outputs = &mut Outputs::new(OWN);
    assert_eq!(hear(outputs, ShuffleNews::Replica(flow.reversed())), []);
    assert_eq!(
        hear(outputs, ShuffleNews::Replica(flow)),
        [Forecast::Replica(flow)]
    );

    let volumes = &mut Volumes::default();
    volumes.note_content(flow, Content::Replica, at(0));
    for moment in [0, 250, 500] {
        volumes.read(reading(200, 0), at(moment));
    }
    assert_eq!(volumes.take_announcements(), [Announcement::Started(flow)]);

    let last = SocketReading {
        is_closed: true,
        ..reading(100_000, 0)
    };
    volumes.read(last, at(750));
    assert_eq!(volumes.take_announcements(), [Announcement::Ended(flow)]);
    let [transfer] = volumes.take_transfers()[..] else {
        panic!("not one transfer");
    };
    assert!(transfer.is_replica);
    assert_eq!(transfer.bytes, Bytes(100_000));
}

#[test]
fn a_replica_that_had_closed_before_its_news_came_is_forgotten() {
    let volumes = &mut Volumes::default();
    volumes.note_content(connection(), Content::Replica, at(0));
    volumes.expire(at(1000), Speed::REAL);
    assert!(volumes.is_replica(connection()));
    volumes.expire(at(11_000), Speed::REAL);
    assert!(!volumes.is_replica(connection()));
    assert_eq!(volumes.take_announcements(), []);
}
