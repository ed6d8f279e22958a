# The cluster of FlowComb (Das et al., HotCloud 2013, Figure 2), with a scaled-down sort.
#
# The paper gives 14 servers, six edge switches, two core switches and 100 Mbit/s links.
# The wiring is our reconstruction: every edge switch links to both cores, with 3, 2, 2, 2, 2 and 3
# servers. The disks are ours too: modest, so that a 2-core machine can feed all 14.

defaults:
  link: {rate: 100Mbit}

hosts:
  h1..h14: {disk: {read: 100MB/s, write: 50MB/s}}

switches: [of1, of2, ovs1..ovs6]   # default paths cross of1, which is listed first

links:
  - [h1..h3, ovs1]
  - [h4..h5, ovs2]
  - [h6..h7, ovs3]
  - [h8..h9, ovs4]
  - [h10..h11, ovs5]
  - [h12..h14, ovs6]
  - [ovs1..ovs6, of1..of2]

workload:
  sort: {size: 672MB, block: 4MB, reducers: 14, replication: 1, data: real}
