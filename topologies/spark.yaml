# Real Spark sorts on four hosts in two racks. docs/frameworks.md explains how to run your own job.
#
# It needs Java 17, Python 3, and a release of Spark in SPARK_HOME.
# Each host has a core of its own, which two real cores can play in slow motion.

speed: 0.4

defaults:
  link: {rate: 100Mbit}
  host: {cpu: 100%, disk: {read: 100MB/s, write: 50MB/s}, memory: 3GB}

hosts: [h1..h4]
switches: [spine1, spine2, leaf1, leaf2]
links:
  - [h1..h2, leaf1]
  - [h3..h4, leaf2]
  - {ends: [leaf1..leaf2, spine1..spine2], rate: 20Mbit}

services:
  master:
    hosts: [h1]
    run: spark-class org.apache.spark.deploy.master.Master --host h1
    ready: {port: 7077, timeout: 2min}
  worker:
    run: spark-class org.apache.spark.deploy.worker.Worker spark://h1:7077
    after: [master]
    ready: {log: Successfully registered with master, timeout: 5min}

agents: spark

workload:
  command:
    hosts: [h1]
    setup: spark-step setup "$TESTBED_FILES/sort.py" 160
    run: spark-step run
    check: spark-step check

files:
  conf/spark-defaults.conf: |
    spark.master                     spark://h1:7077
    spark.driver.memory              600m
    spark.executor.memory            600m
    spark.ui.showConsoleProgress     false
    spark.shuffle.compress           false
    spark.sql.adaptive.enabled       false
    spark.network.timeout            600s
    spark.locality.wait              60s
    # A job starts only when every worker has its executor.
    spark.scheduler.minRegisteredResourcesRatio          1
    spark.scheduler.maxRegisteredResourcesWaitingTime    5min

  conf/spark-env.sh: |
    export SPARK_LOCAL_HOSTNAME=$TESTBED_HOST
    # The agents look for logs and shuffle files on the host's disk.
    export SPARK_LOCAL_DIRS=$TESTBED_DISK/spark/local
    export SPARK_WORKER_DIR=$TESTBED_DISK/spark/work
    export SPARK_WORKER_CORES=1
    export SPARK_WORKER_MEMORY=2g
    export SPARK_DAEMON_MEMORY=256m
    # These make a JVM start in about half the time. Nothing is left in the machine's /tmp.
    export JAVA_TOOL_OPTIONS="-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -XX:-UsePerfData
      -XX:+UnlockDiagnosticVMOptions -XX:-BytecodeVerificationRemote -Djava.io.tmpdir=$TESTBED_DISK/tmp"
    mkdir -p "$TESTBED_DISK/tmp"

  conf/log4j2.properties: |
    rootLogger.level = info
    rootLogger.appenderRef.stderr.ref = console
    appender.console.type = Console
    appender.console.name = console
    appender.console.target = SYSTEM_ERR
    appender.console.layout.type = PatternLayout
    appender.console.layout.pattern = %d{HH:mm:ss.SSS} %p %c{1}: %m%n%ex
    # The agents need these four, whatever the root's level is.
    logger.fetches.name = org.apache.spark.MapOutputTrackerWorker
    logger.fetches.level = debug
    logger.tasks.name = org.apache.spark.executor.Executor
    logger.tasks.level = info
    logger.folders.name = org.apache.spark.storage
    logger.folders.level = info
    logger.ports.name = org.apache.spark.util.Utils
    logger.ports.level = info

  bin/spark-submit: |
    #!/bin/sh
    exec spark-tool spark-submit --conf "spark.cores.max=$(wc -l <"$TESTBED_FILES/workers")" "$@"

  bin/spark-class: |
    #!/bin/sh
    case $1 in *.Worker) echo "$TESTBED_HOST" >>"$TESTBED_FILES/workers" ;; esac
    exec spark-tool spark-class "$@"

  bin/pyspark: |
    #!/bin/sh
    exec spark-tool pyspark "$@"

  bin/spark-tool: |
    #!/bin/sh
    # Runs one of the release's own commands, with this lab's configuration.
    release=$TESTBED_FILES/release
    if [ ! -e "$release" ]; then
        if [ ! -x "$SPARK_HOME/bin/spark-class" ]; then
            echo "SPARK_HOME does not name a release of Spark. Unpack one and set it, or run" >&2
            echo "eval \"\$(ci/frameworks)\" in testbed's source. sudo -E passes it on." >&2
            exit 1
        fi
        # The first service notes the release, so that later commands need no variable.
        ln -sfT "$(realpath "$SPARK_HOME")" "$release"
    fi
    tool=$1
    shift
    export SPARK_HOME="$release" SPARK_CONF_DIR="$TESTBED_FILES/conf"
    exec "$release/bin/$tool" "$@"

  bin/spark-step: |
    #!/bin/sh
    # Runs a PySpark job in three steps, so that the start of its JVMs is not timed:
    #     spark-step setup JOB.py [ARGUMENT...]; spark-step run; spark-step check
    step=$1
    shift
    export STEP_ORDERS="$TESTBED_FILES/orders" STEP_ANSWERS="$TESTBED_FILES/answers"
    if [ "$step" = setup ]; then
        rm -f "$STEP_ORDERS" "$STEP_ANSWERS"
        mkfifo "$STEP_ORDERS" "$STEP_ANSWERS"
        (spark-submit "$TESTBED_FILES/steps.py" "$@"; echo ended >"$STEP_ANSWERS") &
    elif [ -p "$STEP_ORDERS" ]; then
        # Opening it for reading too means no waiting for a driver that has gone.
        echo "$step" 1<>"$STEP_ORDERS"
    else
        echo "spark-step setup JOB.py has to come first" >&2
        exit 1
    fi
    read -r answer <"$STEP_ANSWERS"
    [ "$answer" = ok ]

  steps.py: |
    """The driver behind spark-step. It calls the job's setup, and then each step that is ordered."""

    import os
    import runpy
    import sys
    import traceback

    from pyspark.sql import SparkSession


    def carry_out(step, *arguments):
        try:
            job[step](spark, *arguments)
            answer = "ok"
        except Exception:
            traceback.print_exc()
            answer = "failed"
        sys.stdout.flush()
        with open(os.environ["STEP_ANSWERS"], "w") as answers:
            print(answer, file=answers)


    job = runpy.run_path(sys.argv[1])
    orders = os.fdopen(os.open(os.environ["STEP_ORDERS"], os.O_RDWR))
    spark = SparkSession.builder.appName(os.path.basename(sys.argv[1])).getOrCreate()
    carry_out("setup", *sys.argv[2:])
    for order in orders:
        carry_out(order.strip())

  sort.py: |
    """Sorts records of 1,000 bytes by a random key, from the hosts' disks onto them."""

    import json
    from urllib.request import ProxyHandler, build_opener

    from pyspark import StorageLevel
    from pyspark.sql import functions

    tables = {}


    def stored(table):
        if table.sparkSession.version.startswith("3."):
            # Spark 3 offers no choice of the place, and keeps in memory what fits.
            return table.localCheckpoint(eager=True)
        return table.localCheckpoint(eager=True, storageLevel=StorageLevel.DISK_ONLY)


    def generate(spark, count):
        key = functions.xxhash64("id").alias("key")
        value = functions.rpad(functions.col("id").cast("string"), 968, "x").alias("value")
        return stored(spark.range(count).select(key, value))


    def setup(spark, megabytes):
        hosts = spark.sparkContext.defaultParallelism
        spark.conf.set("spark.sql.shuffle.partitions", hosts)
        # A small sort first has the JVMs load and compile their code.
        stored(generate(spark, 200 * hosts).orderBy("key"))
        tables["input"] = generate(spark, int(megabytes) * 1000)


    def run(spark):
        spark.sparkContext.setJobGroup("timed", "the timed sort")
        tables["output"] = stored(tables["input"].orderBy("key"))


    def remote_shuffle_bytes(spark):
        context = spark.sparkContext
        application = f"{context.uiWebUrl}/api/v1/applications/{context.applicationId}"
        stages = json.load(build_opener(ProxyHandler({})).open(f"{application}/stages"))
        timed = [stage for stage in stages if stage.get("description") == "the timed sort"]
        return sum(stage["shuffleRemoteBytesRead"] for stage in timed)


    def fingerprint(table):
        return table.select(functions.count("*"), functions.bit_xor(functions.xxhash64("*"))).first()


    def check(spark):
        print("remote shuffle bytes:", remote_shuffle_bytes(spark))
        assert fingerprint(tables["output"]) == fingerprint(tables["input"]), "records differ"
        keys = [row.key for row in tables["output"].select("key").collect()]
        assert keys == sorted(keys), "the keys are out of order"
