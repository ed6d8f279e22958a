# Real Spark sorts on the network of the lab fig2, which is FlowComb's cluster.
#
# All links have the paper's 100 Mbit/s. The sort is a tenth of its 10 GB.

extends: spark

speed: 0.14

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
    setup: spark-step setup "$TESTBED_FILES/sort.py" 1008
