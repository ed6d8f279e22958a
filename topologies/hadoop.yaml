# Real Hadoop 3 runs TeraSort on four hosts in two racks, with HDFS and YARN on each of them.
# docs/frameworks.md explains how to run your own job.
#
# It needs Java 17, Python 3, and a release of Hadoop in HADOOP_HOME. Each host has a core of its
# own, which two real cores can play in slow motion.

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
  namenode:
    hosts: [h1]
    run: hadoop-racks && hdfs namenode -format -nonInteractive && exec hdfs namenode
    ready: {log: NameNode RPC up at, timeout: 2min}
  resourcemanager:
    hosts: [h1]
    run: hadoop-racks && exec yarn resourcemanager
    ready: {log: Transitioned to active state, timeout: 2min}
  datanode:
    # The agents learn of replicas from this log.
    run: hdfs datanode 2>&1 | tee "$TESTBED_DISK/datanode.log"
    after: [namenode]
    ready: {log: Successfully sent block report, timeout: 10min}
  nodemanager:
    run: yarn nodemanager
    after: [resourcemanager]
    ready: {log: Registered with ResourceManager, timeout: 10min}

agents: hadoop

workload:
  command:
    hosts: [h1]
    setup: terasort setup 64
    run: terasort run
    check: terasort check

files:
  # A lab that extends this one can put here what it wants otherwise in HDFS, YARN or MapReduce.
  conf/own.xml: |
    <configuration/>

  conf/core-site.xml: |
    <configuration>
      <property name="fs.defaultFS" value="hdfs://h1:8020"/>
      <!-- The agents look for logs and shuffle files on the host's disk. -->
      <property name="hadoop.tmp.dir" value="${env.TESTBED_DISK}/hadoop"/>
      <property name="io.file.buffer.size" value="262144"/>
      <property name="net.topology.node.switch.mapping.impl" value="org.apache.hadoop.net.TableMapping"/>
      <property name="net.topology.table.file.name" value="${env.TESTBED_FILES}/racks"/>
    </configuration>

  conf/hdfs-site.xml: |
    <configuration>
      <property name="dfs.replication" value="1"/>
      <property name="dfs.blocksize" value="32m"/>
      <property name="dfs.namenode.resource.du.reserved" value="1000000"/>
      <property name="dfs.client.socket-timeout" value="600000"/>
      <include xmlns="http://www.w3.org/2001/XInclude" href="own.xml"/>
    </configuration>

  conf/yarn-site.xml: |
    <configuration>
      <property name="yarn.resourcemanager.hostname" value="h1"/>
      <property name="yarn.nodemanager.aux-services" value="mapreduce_shuffle"/>
      <property name="yarn.nodemanager.log-dirs" value="${hadoop.tmp.dir}/userlogs"/>
      <property name="yarn.node-attribute.fs-store.root-dir" value="file://${hadoop.tmp.dir}/attributes"/>
      <property name="yarn.nodemanager.env-whitelist" value="JAVA_HOME,JAVA_TOOL_OPTIONS,HADOOP_JARS,PATH,TESTBED_DISK,TESTBED_FILES"/>
      <!-- A host has room for one task, and for the application master beside it. -->
      <property name="yarn.nodemanager.resource.memory-mb" value="768"/>
      <property name="yarn.scheduler.minimum-allocation-mb" value="256"/>
      <property name="yarn.scheduler.maximum-allocation-mb" value="768"/>
      <!-- The hosts' own memory limits apply instead. -->
      <property name="yarn.nodemanager.container-monitor.enabled" value="false"/>
      <property name="yarn.nodemanager.resource-monitor.interval-ms" value="0"/>
      <property name="yarn.nodemanager.log-container-debug-info.enabled" value="false"/>
      <property name="yarn.resourcemanager.nodemanagers.heartbeat-interval-ms" value="500"/>
      <include xmlns="http://www.w3.org/2001/XInclude" href="own.xml"/>
    </configuration>

  conf/capacity-scheduler.xml: |
    <configuration>
      <property name="yarn.scheduler.capacity.root.queues" value="default"/>
      <property name="yarn.scheduler.capacity.root.default.capacity" value="100"/>
      <property name="yarn.scheduler.capacity.maximum-am-resource-percent" value="0.5"/>
      <!-- A host with several free slots would otherwise take several tasks before the next has one. -->
      <property name="yarn.scheduler.capacity.per-node-heartbeat.multiple-assignments-enabled" value="false"/>
      <include xmlns="http://www.w3.org/2001/XInclude" href="own.xml"/>
    </configuration>

  conf/mapred-site.xml: |
    <configuration>
      <property name="mapreduce.framework.name" value="yarn"/>
      <property name="mapreduce.application.classpath" value="$HADOOP_JARS"/>
      <property name="yarn.app.mapreduce.am.resource.mb" value="256"/>
      <property name="yarn.app.mapreduce.am.command-opts" value="-Xmx256m"/>
      <property name="yarn.app.mapreduce.am.scheduler.heartbeat.interval-ms" value="500"/>
      <property name="mapreduce.map.memory.mb" value="512"/>
      <property name="mapreduce.reduce.memory.mb" value="512"/>
      <property name="mapreduce.terasort.output.replication" value="${dfs.replication}"/>
      <property name="mapreduce.client.completion.pollinterval" value="250"/>
      <!-- Slow links would otherwise be taken for failed tasks. -->
      <property name="mapreduce.map.speculative" value="false"/>
      <property name="mapreduce.reduce.speculative" value="false"/>
      <property name="mapreduce.reduce.shuffle.read.timeout" value="600000"/>
      <include xmlns="http://www.w3.org/2001/XInclude" href="own.xml"/>
    </configuration>

  conf/log4j.properties: |
    log4j.rootLogger=INFO,console
    log4j.appender.console=org.apache.log4j.ConsoleAppender
    log4j.appender.console.target=System.err
    log4j.appender.console.layout=org.apache.log4j.PatternLayout
    log4j.appender.console.layout.ConversionPattern=%d{HH:mm:ss.SSS} %p %c{1}: %m%n

  bin/hadoop: |
    #!/bin/sh
    exec hadoop-tool hadoop "$@"

  bin/hdfs: |
    #!/bin/sh
    exec hadoop-tool hdfs "$@"

  bin/yarn: |
    #!/bin/sh
    exec hadoop-tool yarn "$@"

  bin/mapred: |
    #!/bin/sh
    exec hadoop-tool mapred "$@"

  bin/hadoop-tool: |
    #!/bin/sh
    # Runs one of Hadoop's commands with this lab's configuration. The usual ones need only the
    # release's jars, since Maven has no more. The others go to the release's own scripts.
    release=$TESTBED_FILES/release
    if [ ! -e "$release" ]; then
        if [ ! -d "$HADOOP_HOME/share/hadoop/mapreduce" ]; then
            echo "HADOOP_HOME does not name a release of Hadoop 3. Unpack one and set it, or run" >&2
            echo "eval \"\$(ci/frameworks)\" in testbed's source. sudo -E passes it on." >&2
            exit 1
        fi
        # The first service notes the release, so that later commands need no variable.
        ln -sfT "$(realpath "$HADOOP_HOME")" "$release"
    fi
    export HADOOP_HOME="$release" HADOOP_CONF_DIR="$TESTBED_FILES/conf"
    export JAVA_HOME="${JAVA_HOME:-$(dirname "$(dirname "$(realpath "$(command -v java)")")")}"
    # These make a JVM start in about half the time. Nothing is left in the machine's /tmp.
    export JAVA_TOOL_OPTIONS="-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -XX:-UsePerfData
      -XX:+UnlockDiagnosticVMOptions -XX:-BytecodeVerificationRemote -Djava.io.tmpdir=$TESTBED_DISK/tmp
      --add-opens=java.base/java.lang=ALL-UNNAMED"
    mkdir -p "$TESTBED_DISK/tmp"
    export HADOOP_JARS="$HADOOP_CONF_DIR"
    for part in common hdfs yarn mapreduce; do
        HADOOP_JARS="$HADOOP_JARS:$release/share/hadoop/$part/*:$release/share/hadoop/$part/lib/*"
    done
    classpath="$HADOOP_JARS:$release/share/hadoop/hdfs:$release/share/hadoop/yarn/timelineservice/*"
    classpath=$classpath${HADOOP_CLASSPATH:+:$HADOOP_CLASSPATH}

    case "$1 $2" in
    "hadoop fs" | "hdfs dfs") class=fs.FsShell ;;
    "hadoop jar" | "yarn jar") class=util.RunJar ;;
    *" version") class=util.VersionInfo ;;
    *" classpath") echo "$classpath" && exit ;;
    "hdfs namenode") class=hdfs.server.namenode.NameNode ;;
    "hdfs datanode") class=hdfs.server.datanode.DataNode ;;
    "hdfs dfsadmin") class=hdfs.tools.DFSAdmin ;;
    "hdfs fsck") class=hdfs.tools.DFSck ;;
    "hdfs getconf") class=hdfs.tools.GetConf ;;
    "yarn resourcemanager") class=yarn.server.resourcemanager.ResourceManager ;;
    "yarn nodemanager") class=yarn.server.nodemanager.NodeManager ;;
    "yarn node") class=yarn.client.cli.NodeCLI ;;
    "yarn application" | "yarn app") class="yarn.client.cli.ApplicationCLI $2" ;;
    "mapred job") class=mapred.JobClient ;;
    *)
        script=$release/bin/$1
        [ -x "$script" ] || { echo "\`$1 $2\` needs a release with its scripts" >&2; exit 1; }
        shift
        exec "$script" "$@"
        ;;
    esac
    shift 2
    exec "$JAVA_HOME/bin/java" -Xmx512m -cp "$classpath" org.apache.hadoop.$class "$@"

  bin/hadoop-racks: |
    #!/bin/sh
    # Tells Hadoop each host's rack, by its name and by its address.
    draft=$(mktemp "$TESTBED_FILES/racks.XXXXXX")
    awk '{ print $1, "/" $3; print $2, "/" $3 }' "$TESTBED_HOSTS" >"$draft"
    mv "$draft" "$TESTBED_FILES/racks"

  bin/hadoop-remote-bytes: |
    #!/usr/bin/env python3
    """Adds up what the reducers' own logs say that they have fetched from other hosts."""

    import os
    import re
    from pathlib import Path

    all_disks = Path(os.environ["TESTBED_DISK"]).parent.parent
    containers = list(all_disks.glob("*/*/hadoop/userlogs/*/container_*"))
    logs = {
        container: "".join(log.read_text(errors="replace") for log in container.glob("syslog*"))
        for container in containers
    }
    hosts_of_maps = {}
    for log in logs.values():
        hosts_of_maps.update(re.findall(r"\[(attempt_\w+)\] using containerId: .* on NM: \[(.*):", log))

    total = 0
    for container, log in logs.items():
        own_host = container.parents[3].name
        for attempt, length in re.findall(r"shuffle output of map (\w+) decomp: \d+ len: (\d+)", log):
            if hosts_of_maps[attempt] != own_host:
                total += int(length)
    print(total)

  bin/terasort: |
    #!/bin/sh
    # terasort setup MEGABYTES | run | check, with one map and one reducer for each host.
    set -e
    hosts=$(wc -l <"$TESTBED_HOSTS")
    examples=$(echo "$TESTBED_FILES"/release/share/hadoop/mapreduce/hadoop-mapreduce-examples-*.jar)
    case $1 in
    setup)
        hadoop jar "$examples" teragen -Dmapreduce.job.maps="$hosts" $(($2 * 10000)) /input
        ;;
    run)
        # The keys are random, so the partitions are even without a sample of them.
        hadoop jar "$examples" terasort -Dmapreduce.job.reduces="$hosts" \
            -Dmapreduce.terasort.simplepartitioner=true /input /output
        ;;
    check)
        echo "remote shuffle bytes: $(hadoop-remote-bytes)"
        hadoop jar "$examples" teravalidate /output /report
        report=$(hdfs dfs -cat '/report/part-*')
        echo "$report"
        # Anything but the one line with the checksum is an error.
        [ "$(echo "$report" | cut -f1)" = checksum ]
        ;;
    esac
