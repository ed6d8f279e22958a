# Eight jobs of real Hadoop overlap on a network that is oversubscribed twenty to one. Their sizes and
# arrivals are from Facebook's cluster, scaled down; swim_jobs.py has them. It needs about 12 GB of memory.

extends: hadoop

defaults:
  host: {memory: 6GB}

links:
  - [h1..h2, leaf1]
  - [h3..h4, leaf2]
  - {ends: [leaf1..leaf2, spine1..spine2], rate: 5Mbit}

workload:
  command:
    hosts: [h1..h4]
    setup: sorts setup
    run: PYTHONPATH=$TESTBED_FILES python3 -B -m swim_jobs run sorts run
    check: sorts check

measure: mean_job_seconds

sweep:
  routing: [ecmp, aalo, coflow]

files:
  # No job has to wait for a slot, so jobs compete only for the cores, the disks and the network.
  conf/own.xml: |
    <configuration>
      <property name="yarn.nodemanager.resource.memory-mb" value="9216"/>
      <property name="dfs.blocksize" value="128m"/>
    </configuration>

  bin/sorts: |
    #!/bin/sh
    # sorts setup | run NUMBER BYTES | check. Each job has one map and one reducer for each host.
    set -e
    hosts=$(wc -l <"$TESTBED_HOSTS")
    examples=$(echo "$TESTBED_FILES"/release/share/hadoop/mapreduce/hadoop-mapreduce-examples-*.jar)
    case $1 in
    setup)
        # Each host stores its part of each job's input. Any 100 bytes are a record for TeraSort.
        parts=$TESTBED_DISK/parts
        PYTHONPATH=$TESTBED_FILES python3 -B -m swim_jobs list | while read -r job bytes; do
            mkdir -p "$parts/$job"
            head -c $((bytes / hosts / 100 * 100)) /dev/urandom >"$parts/$job/part"
        done
        hdfs dfs -put "$parts" "/input-$TESTBED_HOST"
        rm -r "$parts"
        ;;
    run)
        hadoop jar "$examples" terasort -Dmapreduce.job.reduces="$hosts" \
            -Dmapreduce.terasort.simplepartitioner=true "/input-*/$2" "/output/$2"
        ;;
    check)
        bytes_in() { hdfs dfs -du -s "$1" | awk '{ sum += $1 } END { print sum }'; }
        if [ "$TESTBED_HOST" = h1 ] && [ "$(bytes_in '/input-*')" != "$(bytes_in /output)" ]; then
            echo "the output has another size than the input"
            exit 1
        fi
        ;;
    esac
