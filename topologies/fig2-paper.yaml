# FlowComb's experiment at its full size (Das et al., HotCloud 2013, section 4.1), on the built-in engine.
#
# The paper gives no costs of computing, and nothing here is fitted to it. The profile has been checked
# against real Hadoop, at the size of the lab fig2-hadoop.

extends: fig2

workload:
  sort: {size: 10GB, block: 64MB, replication: 3, data: sized}
  profile: hadoop3

speed: 1

sweep:
  routing: [default, ecmp, flowcomb, predictive]
  seed: [1]
