# A replicated sort on a fabric that is oversubscribed four to one. Each leaf has few flows for its four
# uplinks, so a hash often leaves one idle.

topology: leafspine,leaves=4,spines=4,hosts=4

defaults:
  link: {rate: 100Mbit}

links:
  - {ends: [leaf1..leaf4, spine1..spine4], rate: 25Mbit}

workload:
  sort: {size: 384MB, block: 4MB, replication: 3, data: sized}

speed: 4

sweep:
  routing: [ecmp, least-loaded, predictive, predictive-no-agents]
