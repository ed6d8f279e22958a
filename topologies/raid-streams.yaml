# Groot et al., Figure 2: the total throughput of 1 to 8 sequential streams of 1 GB on one RAID array.
# The rates and the start-up are the paper's.

hosts:
  h1: {disk: {read: 370MB/s, write: 150MB/s, contended: true, startup: 100ms}}

workload:
  streams: {direction: read, count: 1, size: 1GB}

speed: 4

sweep:
  workload.streams.count: 1..8
  workload.streams.direction: [read, write]
  routing: [default]
  seed: [1]

expect:
  - {at: {workload.streams.direction: read}, throughput_above: 351.5MB/s}    # 95% of the limit
  - {at: {workload.streams.direction: write}, throughput_above: 142.5MB/s}
