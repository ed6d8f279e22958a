//! Real Spark and Hadoop, whose own counts check the agents.

use std::fs;

use serde_json::Value;

use crate::Need::*;
use crate::bench::*;
use crate::manual;

crate::tests! {
    sparks_agents_follow_several_jobs_and_retries: [Root, Framework("SPARK_HOME")],
    sparks_agents_follow_queries_under_its_defaults: [Root, Framework("SPARK_HOME")],
    sparks_agents_follow_a_shuffle_service_and_quiet_rolling_logs: [Root, Framework("SPARK_HOME")],
    sparks_agents_follow_the_bundled_sort: [Root, Framework("SPARK_HOME")],
    hadoops_agents_announce_what_it_fetches: [Root, Framework("HADOOP_HOME")],
    hadoops_agents_tell_jobs_apart: [Root, Framework("HADOOP_HOME")],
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

/// A join and a `groupBy`, each with Spark's own 200 partitions. The hint has these small tables
/// joined as large ones are, by a shuffle and not by a broadcast.
const QUERIES: &str = r#"
import json, sys, time
from urllib.request import ProxyHandler, build_opener
from pyspark.sql import functions

def table(spark, name):
    text = functions.sha2(functions.rand().cast("string"), 512).alias(name)
    return spark.range(40_000).select((functions.xxhash64("id") % 10**9).alias("key"), text)

def setup(spark):
    spark.conf.set("spark.sql.adaptive.enabled", "true")
    # Spark rolls no log that is under 80 kB.
    tasks = spark.sparkContext.parallelize(range(4), 4)
    tasks.foreach(lambda _: print("filler\n" * 30_000, file=sys.stderr, flush=True))

def run(spark):
    joined = table(spark, "left").join(table(spark, "right").hint("merge"), "key")
    grouped = table(spark, "text").groupBy("key").agg(functions.max("text"))
    for query in joined, grouped:
        query.write.format("noop").mode("overwrite").save()

def check(spark):
    time.sleep(2)
    context = spark.sparkContext
    url = f"{context.uiWebUrl}/api/v1/applications/{context.applicationId}/stages"
    stages = json.load(build_opener(ProxyHandler({})).open(url))
    print("remote shuffle bytes:", sum(stage["shuffleRemoteBytesRead"] for stage in stages))
"#;

/// Runs a lab that extends `spark`, and sets what was announced and seen against Spark's count.
fn check_against_spark(bench: &Bench, lab: &str) -> Vec<Value> {
    let (run, rows) = bench.run_and_save(lab, "--routing predictive --logs logs");
    assert_eq!(run["check_passed"], true, "{run}");
    let counted = remote_shuffle_bytes(bench);
    let announced = number(&run["prediction"]["announced_bytes"]);
    let transfers = rows("transfers");
    let sent = bytes_of(&transfers);
    eprintln!("Spark counted {counted} bytes; {announced} were announced, and {sent} sent");
    assert_near(announced, counted);
    assert_near(sent, counted);
    assert!(!run["notes"].to_string().contains("agents"), "{run}");
    transfers
}

fn sparks_agents_follow_queries_under_its_defaults() {
    let bench = Bench::new();
    bench.write("queries.py", QUERIES);
    let lab = "extends: spark
workload:
  command:
    setup: >
      sed -i /shuffle.compress/d $TESTBED_FILES/conf/spark-defaults.conf &&
      spark-step setup queries.py";
    check_against_spark(&bench, lab);
}

fn sparks_agents_follow_a_shuffle_service_and_quiet_rolling_logs() {
    let bench = Bench::new();
    bench.write("queries.py", QUERIES);
    let settings = [
        "spark.shuffle.service.enabled true",
        "spark.executor.logs.rolling.strategy size",
        "spark.executor.logs.rolling.maxSize 100000",
    ];
    let lab = format!(
        "extends: spark
services:
  master:
    run: >
      printf '%s\\n' '{}' >>$TESTBED_FILES/conf/spark-defaults.conf &&
      sed -i 's/^rootLogger.level.*/rootLogger.level = warn/'
      $TESTBED_FILES/conf/log4j2.properties &&
      exec spark-class org.apache.spark.deploy.master.Master --host h1
  worker:
    ready: {{log: null, port: 7337}}
workload:
  command:
    setup: spark-step setup queries.py
    check: spark-step check && ls $TESTBED_DISK/spark/work/*/*/stderr?*",
        settings.join("' '")
    );
    let transfers = check_against_spark(&bench, &lab);
    assert!(transfers.iter().all(|row| row["source_port"] == 7337));
}

fn sparks_agents_follow_the_bundled_sort() {
    check_against_spark(&Bench::new(), "extends: spark");
}

fn hadoops_agents_announce_what_it_fetches() {
    let bench = Bench::new();
    let lab = "extends: hadoop
workload:
  command:
    setup: terasort setup 8 && hdfs dfsadmin -printTopology | grep -x 'Rack. /rack2'
files:
  conf/own.xml: <configuration><property name='dfs.replication' value='3'/></configuration>";
    let (run, rows) = bench.run_and_save(lab, "--routing predictive --logs logs");
    assert_eq!(run["check_passed"], true, "{run}");

    let counted = remote_shuffle_bytes(&bench);
    let prediction = &run["prediction"];
    assert_near(number(&prediction["announced_bytes"]), counted);
    let mut shuffle = rows("transfers");
    let replicas = Vec::from_iter(shuffle.extract_if(.., |row| row["purpose"] == "replica"));
    assert_near(bytes_of(&shuffle), counted);
    // Two copies of the output leave their hosts, and so do the job's jar and its settings.
    assert!((16e6..20e6).contains(&bytes_of(&replicas)), "{replicas:?}");
    assert!(
        number(&prediction["replicas_detected_before_end"]) > 0.5,
        "{run}"
    );
    assert!(
        number(&prediction["share_announced_before_sent"]) > 0.9,
        "{run}"
    );
}

/// A small job arrives while a large one is fetching, between the same hosts.
fn hadoops_agents_tell_jobs_apart() {
    let bench = Bench::new();
    let lab = "extends: hadoop-jobs
workload:
  command:
    setup: >
      sed -i 's/^TIME_SCALE/TRACE = [(0, 20e9), (50, 1e9)]\\n&/' $TESTBED_FILES/swim_jobs.py &&
      sorts setup";
    let (run, rows) = bench.run_and_save(lab, "--routing coflow");
    assert_eq!(run["check_passed"], true, "{run}");
    let jobs = rows("jobs");
    assert!(number(&jobs[1]["end_seconds"]) < number(&jobs[0]["end_seconds"]));

    let mut shuffle = rows("transfers");
    shuffle.retain(|row| row["purpose"] == "shuffle");
    let of_small_job = Vec::from_iter(shuffle.extract_if(.., |row| row["job"] == 2));
    // Most of a job's bytes leave their host, but where its reducers run is Hadoop's choice.
    assert!(
        (1.5e6..3.2e6).contains(&bytes_of(&of_small_job)),
        "{of_small_job:?}"
    );
    let end_of = |rows: &[Value]| {
        let ends = rows.iter().map(|row| number(&row["end_seconds"]));
        ends.fold(0.0, f64::max)
    };
    assert!(end_of(&of_small_job) < end_of(&shuffle));
}

fn the_manual_leads_to_a_spark_job_of_ones_own() {
    manual::follow(&Bench::new(), include_str!("../../../docs/frameworks.md"));
}
