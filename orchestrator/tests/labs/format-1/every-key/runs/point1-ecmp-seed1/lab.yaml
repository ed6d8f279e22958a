name: "every-key"
routing: "ecmp"
switch: builtin
speed: 0.5
precision: packet
switches: ["s1", "s2"]
routings:
  "mine": {script: "python3 mine.py"}
  "theirs": {controller: "./controller", port: 6633}
disks:
  "raid": {size: 1GB, read: 20971520B/s, write: 10MB/s, contended: true, startup: 1500us, slowdown: 7%}
hosts:
  "h1": {ip: [10.0.0.1/8], congestion: "reno", disk: "raid", cpu: 90%, memory: 268435456B, start: ["echo \"a: b\" # é"]}
  "h2": {ip: [10.0.0.2/8], congestion: "reno", disk: "raid", cpu: 90%, memory: 268435456B, start: ["echo \"a: b\" # é"]}
  "1e3": {ip: [10.1.0.5/8], congestion: "cubic"}
links:
  - {ends: ["h1", "s1"]}
  - {ends: ["h2", "s1"]}
  - {ends: ["1e3", "s2"], rate: [none, 50Mbit]}
  - {ends: ["s1", "s2"], rate: 12345678bit, delay: [1ms, 250us], jitter: 100us, loss: 0.07%, queue: 30 packets, mtu: 1600}
workload:
  jobs:
    - {at: 0, size: 100kB, map_output: 100kB, reduce_output: 0B, block: 8MB, reducers: 0, replication: 1, skew: 0, data: sized}
    - {at: 0, size: 100kB, map_output: 100kB, reduce_output: 100kB, block: 8MB, reducers: 3, replication: 1, skew: 0, data: real}
    - {at: 100ms, size: 300kB, map_output: 21kB, reduce_output: 63kB, block: 102400B, reducers: 3, replication: 2, skew: 0.8, data: sized, input_hosts: ["h2"]}
  engine:
    map_slots: 3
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
    sort_rate: none
    spill_rate: 100MB/s
    merge_rate: 100MB/s
    reduce_rate: 100MB/s
    stop_after_maps: false
    patience: 30s
events:
  - {at: 10ms, link: ["s1", "s2"], state: up, rate: [20Mbit, 10Mbit]}
  - {at: 20ms, disk: "raid", write: 12MB/s}
  - {at: 30ms, traffic: ["h1", "h2"], rate: 1Mbit, for: 50ms}
  - {at: 40ms, host: "h2", command: "true"}
