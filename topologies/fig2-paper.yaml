# FlowComb's experiment at its full size (Das et al., HotCloud 2013, section 4.1).
#
# The paper gives no costs of computing. The rates below are those of `hadoop1` divided by one factor,
# which is fitted to one figure only: the 39 minutes of default routing. The fit has each map spill
# once, as on a cluster whose `io.sort.record.percent` is tuned for the Sort Benchmark's records.

extends: fig2

workload:
  sort: {size: 10GB, block: 64MB, replication: 3, data: sized}
  profile: hadoop1
  engine:
    record_index: 0%
    map_rate: 0.8MB/s
    sort_rate: 2MB/s
    spill_rate: 0.7MB/s
    merge_rate: 0.7MB/s
    reduce_rate: 0.8MB/s

speed: 7

sweep:
  routing: [default, ecmp, flowcomb, predictive]
  seed: [1]
