# Real Hadoop runs TeraSort on the network of the lab fig2, which is FlowComb's cluster.
#
# The links are far slower than the paper's 100 Mbit/s, and the sort is far smaller, so that two
# cores can carry the JVMs of 14 hosts.

extends: hadoop

defaults:
  link: {rate: 1Mbit}

hosts: [h1..h14]
switches: [of1, of2, ovs1..ovs6]
links:
  - [h1..h3, ovs1]
  - [h4..h5, ovs2]
  - [h6..h7, ovs3]
  - [h8..h9, ovs4]
  - [h10..h11, ovs5]
  - [h12..h14, ovs6]
  - [ovs1..ovs6, of1..of2]

workload:
  command:
    setup: terasort setup 224
