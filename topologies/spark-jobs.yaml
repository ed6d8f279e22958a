# Eight applications of real Spark overlap on a network that is oversubscribed twenty to one. They are
# the sorts of the lab hadoop-jobs, and each has executors of its own. It needs about 12 GB of memory.

extends: spark

defaults:
  host: {memory: 6GB}

links:
  - [h1..h2, leaf1]
  - [h3..h4, leaf2]
  - {ends: [leaf1..leaf2, spine1..spine2], rate: 5Mbit}

services:
  # A worker has room for an executor of each application, though its host has only one core.
  worker:
    run: spark-class org.apache.spark.deploy.worker.Worker --cores 8 --memory 8g spark://h1:7077

workload:
  command:
    hosts: [h1..h4]
    run: PYTHONPATH=$TESTBED_FILES python3 -B -m swim_jobs run spark-submit "$TESTBED_FILES/job.py"

measure: mean_job_seconds

sweep:
  routing: [ecmp, aalo, coflow]

files:
  job.py: |
    """Shuffles so many bytes as records of 1,000, and sorts each partition."""

    import sys

    from pyspark.sql import SparkSession, functions

    spark = SparkSession.builder.appName(f"job {sys.argv[1]}").getOrCreate()
    hosts = spark.sparkContext.defaultParallelism
    count = int(sys.argv[2]) // 1000
    key = functions.xxhash64("id").alias("key")
    value = functions.rpad(functions.col("id").cast("string"), 968, "x").alias("value")
    table = spark.range(count).select(key, value).repartition(hosts, "key")
    table.sortWithinPartitions("key").write.format("noop").mode("overwrite").save()
