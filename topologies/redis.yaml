# What a bulk transfer does to the latency of Redis, as Redis's own benchmark measures it.
# It needs the programs of: sudo apt install redis-server
# Try: testbed compare redis --out results
topology: dumbbell,2
defaults:
  link: {rate: 100Mbit}
links:
  - {ends: [s1, s2], rate: 20Mbit, delay: 1ms}
services:
  redis:
    hosts: h3
    run: redis-server --protected-mode no --save "" --dir "$TESTBED_DISK"
    ready: {port: 6379}
workload:
  command: {hosts: h1, run: load, timeout: 2min}
files:
  bin/load: |
    #!/bin/sh -e
    redis-benchmark -h h3 -t get -n 1000 -c 10 --csv >"$TESTBED_OUT/benchmark.csv"
    tr -d '"' <"$TESTBED_OUT/benchmark.csv" | awk -F, '$1 == "GET" {
      printf "{\"throughput\": %s, \"latency\": %s, \"p99_latency\": %s}", $2, $3, $7
    }' >"$TESTBED_METRICS"
metrics:
  latency: {unit: ms, better: lower}
  p99_latency: {unit: ms, better: lower}
  throughput: {unit: requests/s, better: higher}
measure: latency
scenarios:
  quiet: {}
  busy:
    events: [{at: 0s, traffic: [h2, h4], for: 2min}]
  busy-short-queue:
    events: [{at: 0s, traffic: [h2, h4], for: 2min}]
    defaults: {link: {queue: 20 packets}}
by: scenario
expect:
  - {metric: latency, below: 5, at: {scenario: quiet}}
  - {better_than: busy, by: 50%, at: {scenario: busy-short-queue}}
