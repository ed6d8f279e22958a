# Flows of a search engine on an oversubscribed leaf-spine that has one slow uplink.
# Try: testbed compare web-search --out results
topology: leafspine,4,2,4
defaults:
  link: {rate: 100Mbit}
links:
  - {ends: [leaf1, spine1], rate: 25Mbit}
workload:
  flows: {sizes: web-search, size_scale: 10%, load: 30%, count: 600}
speed: 0.5
sweep:
  routing: [ecmp, predictive]
  workload.flows.load: [10%, 20%, 30%]
expect:
  - {routing: predictive, quicker_than: ecmp, at: {workload.flows.load: 30%}}
