# Hedera's stride patterns on a k=4 fat-tree (Al-Fares et al., NSDI 2010), at the 10 Mbit/s of their
# repetition with Mininet-HiFi. Without any blocking, TCP would get 153 Mbit/s in all.

topology: fattree,4

defaults:
  link: {rate: 10Mbit}

workload:
  traffic: {pattern: stride, step: 2, for: 25s}

speed: 6

sweep:
  workload.traffic.step: [2, 4, 8]
  routing: [ecmp, hedera, predictive]

expect:
  - {routing: predictive, throughput_above: 137.7Mbit}    # 90% of that
