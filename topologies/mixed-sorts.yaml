# Twelve sorts that overlap on a fabric that is oversubscribed four to one. Three large ones have most of
# the bytes, and keep the leaves' uplinks busy. The small ones arrive meanwhile, and compete with them.

topology: leafspine,leaves=4,spines=2,hosts=4

defaults:
  link: {rate: 50Mbit}

links:
  - {ends: [leaf1..leaf4, spine1..spine2], rate: 25Mbit}

workload:
  engine: {scheduler: fair, reduce_slots: 8}
  jobs:
    - {at: 0s, size: 256MB, block: 4MB, reducers: 16, data: sized}
    - {at: 1s, size: 8MB, block: 500kB, reducers: 4, data: sized}
    - {at: 2s, size: 128MB, block: 4MB, reducers: 16, data: sized}
    - {at: 3s, size: 16MB, block: 1MB, reducers: 4, data: sized}
    - {at: 4s, size: 4MB, block: 500kB, reducers: 4, data: sized}
    - {at: 5s, size: 32MB, block: 2MB, reducers: 8, data: sized}
    - {at: 6s, size: 8MB, block: 500kB, reducers: 4, data: sized}
    - {at: 7s, size: 80MB, block: 2500kB, reducers: 16, data: sized}
    - {at: 8s, size: 4MB, block: 500kB, reducers: 4, data: sized}
    - {at: 9s, size: 16MB, block: 1MB, reducers: 4, data: sized}
    - {at: 11s, size: 8MB, block: 500kB, reducers: 4, data: sized}
    - {at: 13s, size: 8MB, block: 500kB, reducers: 4, data: sized}

measure: mean_job_seconds

sweep:
  routing: [predictive-no-agents, aalo, coflow]
