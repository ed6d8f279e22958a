//! The lines of a Hadoop 1 log that tell of transfers, and the line of a request for one.

use std::net::{Ipv4Addr, SocketAddrV4};

use testbed_units::{Bytes, Flow, JobId};

#[derive(Debug, PartialEq, Eq)]
pub enum LogLine<'a> {
    /// A map task has finished on this host, so reducers will fetch its output.
    MapDone { job: JobId, attempt: &'a str },
    /// The shuffle server has sent a reducer so much of a map's output.
    Served {
        job: JobId,
        attempt: &'a str,
        flow: Flow,
        bytes: Bytes,
    },
    /// A task of the job, on any host, gets another attempt.
    Retried(JobId),
    /// An attempt on any host has been killed, or its output is no longer offered.
    Killed { job: JobId, attempt: &'a str },
    /// An HDFS block has begun to arrive.
    Receiving(Flow),
    /// All of an HDFS block has arrived, or no more of it will.
    Received(Flow),
}

impl<'a> LogLine<'a> {
    /// Returns `None` for any other line.
    pub fn parse(line: &'a str) -> Option<Self> {
        if line.contains("op: MAPRED_SHUFFLE") {
            let flow = flow_in(line)?;
            let bytes = Bytes(word_after("bytes: ", line)?.parse().ok()?);
            let attempt = word_after("cliID: ", line)?;
            Some(Self::Served {
                job: job_of_map(attempt)?,
                attempt,
                flow,
                bytes,
            })
        } else if let Some(attempt) = word_after("Adding task ", line) {
            job_of_task(attempt).map(Self::Retried)
        } else if let Some(attempt) = word_after("Removing task ", line) {
            let job = job_of_task(attempt)?;
            Some(Self::Killed { job, attempt })
        } else if line.contains("op: HDFS_WRITE") || line.contains("Exception in receiveBlock") {
            flow_in(line).map(Self::Received)
        } else if line.contains("Receiving block") {
            flow_in(line).map(Self::Receiving)
        } else if line.contains(" is done.") {
            let attempt = word_after(": Task ", line)?;
            let job = job_of_map(attempt)?;
            Some(Self::MapDone { job, attempt })
        } else {
            None
        }
    }
}

/// The job that a request like `/mapOutput?map=attempt_7_m_000003_0&reduce=1` is for.
pub fn job_of_request(target: &str) -> Option<JobId> {
    let mut parameters = target.strip_prefix("/mapOutput?")?.split('&');
    job_of_map(parameters.find_map(|parameter| parameter.strip_prefix("map="))?)
}

fn word_after<'a>(label: &str, line: &'a str) -> Option<&'a str> {
    let (_, rest) = line.split_once(label)?;
    rest.split([' ', ',', '\n', '\r']).next()
}

fn flow_in(line: &str) -> Option<Flow> {
    let source = address_after("src: ", line)?;
    let destination = address_after("dest: ", line)?;
    Some(Flow::tcp(source, destination))
}

/// Reads `10.0.0.1:4000`, or `/10.0.0.1:4000` as Java prints it.
fn address_after(label: &str, line: &str) -> Option<(Ipv4Addr, u16)> {
    let word = word_after(label, line)?.trim_start_matches('/');
    let address: SocketAddrV4 = word.parse().ok()?;
    Some((*address.ip(), address.port()))
}

fn job_of_task(attempt: &str) -> Option<JobId> {
    job_of_map(&attempt.replace("_r_", "_m_"))
}

/// The job of a map's attempt: `attempt_7_m_000003_0` belongs to job 7. A reducer's has `_r_`.
fn job_of_map(attempt: &str) -> Option<JobId> {
    // The name goes into a URL as it is.
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'_';
    if !attempt.bytes().all(is_plain) {
        return None;
    }
    let (up_to_job, _) = attempt.split_once("_m_")?;
    let job = up_to_job.rsplit('_').next()?;
    job.parse().ok().map(JobId)
}
