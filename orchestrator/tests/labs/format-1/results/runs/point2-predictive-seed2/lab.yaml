name: "sweep"
routing: "predictive"
switch: builtin
speed: 1
precision: burst
switches: ["spine1", "spine2", "leaf1", "leaf2"]
disks:
  "h1": {size: 4GB, read: 40MB/s, write: 20MB/s}
  "h2": {size: 4GB, read: 40MB/s, write: 20MB/s}
hosts:
  "h1": {ip: [10.0.0.1/8], congestion: "cubic", disk: "h1"}
  "h2": {ip: [10.0.0.2/8], congestion: "cubic", disk: "h2"}
links:
  - {ends: ["h1", "leaf1"], rate: 20Mbit}
  - {ends: ["h2", "leaf2"], rate: 20Mbit}
  - {ends: ["leaf1", "spine1"], rate: 20Mbit}
  - {ends: ["leaf1", "spine2"], rate: 20Mbit}
  - {ends: ["leaf2", "spine1"], rate: 20Mbit}
  - {ends: ["leaf2", "spine2"], rate: 20Mbit}
workload:
  jobs:
    - {at: 0, size: 1MB, map_output: 1MB, reduce_output: 1MB, block: 500kB, reducers: 2, replication: 1, skew: 0, data: real}
  engine:
    map_slots: 2
    reduce_slots: 2
    slow_start: 5%
    heartbeat: 0
    out_of_band: false
    task_start: 0
    reporter_sleep: 0
    input_copies: 1
    remote_reads: false
    rack_aware: false
    sort_buffer: 104857600B
    spill_at: 80%
    merge_factor: 10
    parallel_copies: 5
    poll: 0
    idle_sleep: 0
    redial: 200ms
    shuffle_buffer: 1GB
    merge_at: 66%
    reduce_from_memory: true
    map_rate: 100MB/s
    sort_rate: 50MB/s
    spill_rate: 100MB/s
    merge_rate: 100MB/s
    reduce_rate: 100MB/s
    stop_after_maps: false
    patience: 30s
