//! What the agent announces, given fixed lines of the log and fixed answers of Hadoop's servers.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;

use anyhow::Result;
use testbed_agents::hadoop1::{Accounts, Api, Fetcher, JobStatus};
use testbed_units::{Announcement, Bytes, Flow, JobId};

const SHUFFLE_PORT: u16 = 50060;
const REDUCER_PORT: u16 = 4000;

fn host(number: u8) -> Ipv4Addr {
    Ipv4Addr::new(10, 0, 0, number)
}

#[derive(Default)]
struct FixedApi {
    /// The host number of each reducer, by job.
    reducers: BTreeMap<usize, Vec<Option<u8>>>,
}

impl Api for FixedApi {
    async fn job_status(&mut self, JobId(job): JobId) -> Result<JobStatus> {
        let mut status = JobStatus::default();
        for (reducer, &number) in self.reducers[&job].iter().enumerate() {
            match number {
                Some(number) => status.fetchers.push(Fetcher {
                    reducer,
                    attempt: 0,
                    host: host(number),
                }),
                None => status.unstarted += 1,
            }
        }
        Ok(status)
    }

    /// Map 2 has 203 bytes for reducer 3, and so on.
    async fn partition_size(&mut self, map: &str, reducer: usize) -> Result<Bytes> {
        let map_number: u64 = map.split('_').nth(3).unwrap().parse()?;
        Ok(Bytes(100 * map_number + reducer as u64))
    }
}

/// The agent of host 1.
struct Trial {
    accounts: Accounts,
    api: FixedApi,
}

impl Trial {
    /// The reducers of job 1 run on these hosts.
    fn new(reducers: &[Option<u8>]) -> Self {
        let mut api = FixedApi::default();
        api.reducers.insert(1, reducers.to_vec());
        Self {
            accounts: Accounts::new(host(1)),
            api,
        }
    }

    async fn look(&mut self, lines: &[String]) -> Vec<Announcement> {
        let mut announcements = Vec::new();
        for line in lines {
            announcements.extend(self.accounts.note_line(line));
        }
        self.accounts.count_outputs(&mut self.api).await.unwrap();
        announcements.extend(self.accounts.take_changed_volumes());
        announcements
    }
}

fn map_done(job: usize, map: usize) -> String {
    format!("INFO TaskTracker: Task attempt_{job}_m_{map:06}_0 is done.\n")
}

fn served(to: u8, bytes: u64) -> String {
    format!(
        "INFO TaskTracker.clienttrace: src: 10.0.0.1:{SHUFFLE_PORT}, \
         dest: 10.0.0.{to}:{REDUCER_PORT}, bytes: {bytes}, op: MAPRED_SHUFFLE, \
         cliID: attempt_1_m_000001_0\n"
    )
}

fn fetch_by(to: u8) -> Flow {
    Flow::tcp((host(1), SHUFFLE_PORT), (host(to), REDUCER_PORT))
}

fn expected(to: u8, total: u64, outstanding: u64) -> Announcement {
    Announcement::Expected {
        flow: fetch_by(to).with_any_destination_port(),
        total: Bytes(total),
        outstanding: Bytes(outstanding),
    }
}

#[tokio::test]
async fn partitions_add_up_by_host_and_those_that_stay_here_are_left_out() {
    let mut trial = Trial::new(&[Some(1), Some(2), Some(3), Some(2)]);
    let first = trial.look(&[map_done(1, 1)]).await;
    assert_eq!(first, [expected(2, 204, 204), expected(3, 102, 102)]);
    assert_eq!(trial.look(&[]).await, []);

    let second = trial.look(&[map_done(1, 2)]).await;
    assert_eq!(second, [expected(2, 608, 608), expected(3, 304, 304)]);
}

#[tokio::test]
async fn what_is_served_lowers_what_is_outstanding_and_not_the_total() {
    let mut trial = Trial::new(&[Some(2), Some(3)]);
    trial.look(&[map_done(1, 1), map_done(1, 2)]).await;
    let ended = Announcement::Ended(fetch_by(2));
    assert_eq!(
        trial.look(&[served(2, 100)]).await,
        [ended, expected(2, 300, 200)]
    );
    assert_eq!(
        trial.look(&[served(2, 200)]).await,
        [ended, expected(2, 300, 0)]
    );
    assert_eq!(
        trial.look(&[served(2, u64::MAX)]).await,
        [ended, expected(2, 300, 0)]
    );
}

#[tokio::test]
async fn a_reducer_that_starts_late_gets_each_earlier_output_once() {
    let mut trial = Trial::new(&[Some(2), None]);
    let early = trial.look(&[map_done(1, 1), map_done(1, 2)]).await;
    assert_eq!(early, [expected(2, 300, 300)]);
    assert_eq!(trial.look(&[]).await, []);
    assert!(trial.accounts.has_uncounted_outputs());

    trial.api.reducers.insert(1, vec![Some(2), Some(3)]);
    assert_eq!(trial.look(&[]).await, [expected(3, 302, 302)]);
    assert!(!trial.accounts.has_uncounted_outputs());
}

#[tokio::test]
async fn jobs_have_their_own_reducers_and_share_the_volume_of_a_host() {
    let mut trial = Trial::new(&[Some(2)]);
    trial.api.reducers.insert(2, vec![Some(3), Some(2)]);
    let announcements = trial.look(&[map_done(1, 1), map_done(2, 5)]).await;
    assert_eq!(
        announcements,
        [expected(2, 601, 601), expected(3, 500, 500)]
    );
}

#[tokio::test]
async fn each_job_has_its_own_part_of_a_volume() {
    let part = |job, outstanding| Announcement::ExpectedOfJob {
        job: JobId(job),
        flow: fetch_by(2).with_any_destination_port(),
        outstanding: Bytes(outstanding),
    };
    let mut trial = Trial::new(&[Some(2)]);
    trial.api.reducers.insert(2, vec![Some(2)]);
    trial.look(&[map_done(1, 1), map_done(2, 5)]).await;
    let parts = trial.accounts.take_changed_volumes_of_jobs();
    assert_eq!(parts, [part(1, 100), part(2, 500)]);

    trial.look(&[served(2, 100)]).await;
    assert_eq!(trial.accounts.take_changed_volumes_of_jobs(), [part(1, 0)]);
}

#[tokio::test]
async fn a_block_starts_and_ends_and_is_in_no_volume() {
    let ends = "src: /10.0.0.5:4000, dest: /10.0.0.1:50010";
    let lines = [
        format!("INFO DataNode: Receiving block blk_1_2 {ends}\n"),
        "INFO TaskTracker: something else\n".into(),
        format!("INFO DataNode.clienttrace: {ends}, bytes: 9, op: HDFS_WRITE\n"),
    ];
    let flow = Flow::tcp((host(5), 4000), (host(1), 50010));
    assert_eq!(
        Trial::new(&[]).look(&lines).await,
        [Announcement::Started(flow), Announcement::Ended(flow)]
    );
}

#[tokio::test]
async fn what_a_dead_reducer_was_owed_goes_to_its_new_attempt() {
    let mut trial = Trial::new(&[Some(2), Some(3)]);
    trial.look(&[map_done(1, 1), map_done(1, 2)]).await;
    trial.look(&[served(2, 100)]).await;

    trial.api.reducers.insert(1, vec![Some(4), Some(3)]);
    let killed = "INFO JobTracker: Removing task attempt_1_r_000000_0\n".into();
    assert_eq!(
        trial.look(&[killed]).await,
        [expected(2, 300, 0), expected(4, 300, 300)]
    );
}

#[tokio::test]
async fn the_output_of_a_killed_map_is_withdrawn() {
    let mut trial = Trial::new(&[Some(2)]);
    trial.look(&[map_done(1, 1), map_done(1, 2)]).await;
    let killed = "INFO JobTracker: Removing task attempt_1_m_000002_0\n".into();
    assert_eq!(trial.look(&[killed]).await, [expected(2, 300, 100)]);
}
