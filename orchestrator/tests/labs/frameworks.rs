//! Real Spark and Hadoop, whose own counts check the agents.

use std::fs;

use serde_json::Value;

use crate::Need::*;
use crate::bench::*;
use crate::manual;

crate::tests! {
    sparks_agents_follow_several_jobs_and_retries: [Root, Framework("SPARK_HOME")],
    hadoops_agents_announce_what_it_fetches: [Root, Framework("HADOOP_HOME")],
    the_manual_leads_to_a_spark_job_of_ones_own: [Root, Framework("SPARK_HOME")],
}

/// The number that the check has printed as the framework's own count.
fn remote_shuffle_bytes(bench: &Bench) -> f64 {
    let log = fs::read_to_string(bench.path("logs/h1.log")).unwrap();
    let (_, rest) = log.split_once("remote shuffle bytes: ").unwrap();
    rest.lines().next().unwrap().parse().unwrap()
}

#[track_caller]
fn assert_near(value: f64, wanted: f64) {
    assert!(
        (value / wanted - 1.0).abs() < 0.05,
        "{value} is not {wanted}"
    );
}

fn bytes_of(transfers: &[Value]) -> f64 {
    transfers.iter().map(|row| number(&row["bytes"])).sum()
}

/// Two shuffles run side by side. In a third, each reducer fails once it has fetched all.
const SEVERAL_JOBS: &str = r#"
import json, os, time
from concurrent.futures import ThreadPoolExecutor
from urllib.request import ProxyHandler, build_opener
from pyspark import TaskContext

def shuffled(spark, count):
    pairs = spark.sparkContext.parallelize(range(count), 4).map(lambda n: (n, os.urandom(1000)))
    return pairs.partitionBy(8, lambda key: key // 7)

def fail_at_first(rows):
    count = sum(1 for _ in rows)
    assert TaskContext.get().attemptNumber() > 0
    yield count

def setup(spark):
    pass

def run(spark):
    counts = ThreadPoolExecutor().map(lambda count: shuffled(spark, count).count(), [4000, 2000])
    assert list(counts) == [4000, 2000]
    assert shuffled(spark, 4000).mapPartitions(fail_at_first).sum() == 4000

def check(spark):
    time.sleep(2)
    context = spark.sparkContext
    url = f"{context.uiWebUrl}/api/v1/applications/{context.applicationId}/stages"
    stages = json.load(build_opener(ProxyHandler({})).open(url))
    assert sum(stage["numFailedTasks"] for stage in stages) == 8
    print("remote shuffle bytes:", sum(stage["shuffleRemoteBytesRead"] for stage in stages))
"#;

fn sparks_agents_follow_several_jobs_and_retries() {
    let bench = Bench::new();
    bench.write("jobs.py", SEVERAL_JOBS);
    let lab = "{extends: spark, workload: {command: {setup: spark-step setup jobs.py}}}";
    let (run, rows) = bench.run_and_save(lab, "--routing coflow --logs logs");
    assert_eq!(run["check_passed"], true, "{run}");

    let counted = remote_shuffle_bytes(&bench);
    assert_near(number(&run["prediction"]["announced_bytes"]), counted);
    let transfers = rows("transfers");
    assert_near(bytes_of(&transfers), counted);
    assert!(transfers.iter().any(|row| row["job"] == 3));
    // A job that is alone gets the last queue.
    assert!(rows("decisions").iter().any(|row| row["queue"] == 7));
}

fn hadoops_agents_announce_what_it_fetches() {
    let bench = Bench::new();
    let lab = "extends: hadoop
workload:
  command:
    setup: terasort setup 8 && hdfs dfsadmin -printTopology | grep -x 'Rack. /rack2'";
    let (run, rows) = bench.run_and_save(lab, "--routing predictive --logs logs");
    assert_eq!(run["check_passed"], true, "{run}");

    let counted = remote_shuffle_bytes(&bench);
    let prediction = &run["prediction"];
    assert_near(number(&prediction["announced_bytes"]), counted);
    assert_near(bytes_of(&rows("transfers")), counted);
    assert!(
        number(&prediction["share_announced_before_sent"]) > 0.9,
        "{run}"
    );
}

fn the_manual_leads_to_a_spark_job_of_ones_own() {
    manual::follow(&Bench::new(), include_str!("../../../docs/frameworks.md"));
}
