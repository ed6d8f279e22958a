name: every-key
routing: ecmp
routings:
  mine: {script: python3 mine.py}
  theirs: {controller: ./controller, port: 6633}
precision: packet
speed: 0.5
disks:
  raid: {read: 20MiB/s, write: 80Mbit, size: 1GB, contended: true, startup: 1.5ms, slowdown: 7%}
hosts:
  h1..h2: {disk: raid, cpu: 90%, memory: 256MiB, congestion: reno, start: ["echo \"a: b\" # é"]}
  "1e3": {ip: 10.1.0.5/8}
switches: [s1, s2]
links:
  - [h1..h2, s1]
  - {ends: ["1e3", s2], rate: [none, 50Mbit]}
  - {ends: [s1, s2], rate: 12345678bit, delay: [1ms, 250us], jitter: 100us, loss: 0.07%, queue: 30 packets, mtu: 1600}
workload:
  jobs:
    - {at: 0.1s, size: 300kB, block: 100KiB, map_output: 7%, reduce_output: 300%, skew: 0.8, input_hosts: h2, replication: 2}
    - {size: 100kB, reducers: 0}
    - {size: 100kB, data: real}
  engine: {sort_rate: none, map_slots: 3}
events:
  - {at: 10ms, link: [s2, s1], rate: [10Mbit, 20Mbit], state: up}
  - {at: 20ms, disk: h1, write: 12MB/s}
  - {at: 30ms, traffic: [h1, h2], rate: 1Mbit, for: 50ms}
  - {at: 40ms, host: h2, command: "true"}
