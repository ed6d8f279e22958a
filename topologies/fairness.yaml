# Three long flows join a bottleneck one after another. Which congestion control shares it best?
# Try: testbed compare fairness --out results
topology: dumbbell,3
defaults:
  link: {rate: 100Mbit}
links:
  - {ends: [s1, s2], rate: 20Mbit, delay: 10ms}
workload:
  traffic:
    flows:
      - {from: h1, to: h4, at: 0s, for: 15s}
      - {from: h2, to: h5, at: 3s, for: 12s}
      - {from: h3, to: h6, at: 6s, for: 6s}
measure: fairness
sweep:
  congestion: [cubic, reno, bbr]
by: congestion
expect:
  - {metric: fairness, above: 0.5}
