# Three jobs that overlap on the oversubscribed fabric, and two UDP streams that no agent announces.

extends: leafspine-replicas

workload:
  sort:
  jobs:
    - {at: 0s, size: 256MB, block: 8MB, reducers: 4, replication: 2}
    - {at: 2s, size: 256MB, block: 8MB, reducers: 4, map_output: 50%, replication: 3}
    - {at: 4s, size: 128MB, block: 8MB, reducers: 4, reduce_output: 50%, replication: 2}

events:
  - {at: 0s, traffic: [h1, h9], rate: 5Mbit, for: 5min}
  - {at: 0s, traffic: [h6, h14], rate: 5Mbit, for: 5min}
