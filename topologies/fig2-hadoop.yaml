# Real Hadoop runs TeraSort on the network of the lab fig2, which is FlowComb's cluster.
#
# As in the paper, all links have 100 Mbit/s, a host has two slots for tasks, and each block of 64 MB
# has three replicas. The sort is a tenth of the paper's 10 GB, and needs about 16 GB of memory.

extends: hadoop

speed: 0.22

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
    setup: terasort setup 1008

files:
  conf/own.xml: |
    <configuration>
      <property name="dfs.replication" value="3"/>
      <property name="dfs.blocksize" value="64m"/>
      <property name="yarn.nodemanager.resource.memory-mb" value="1280"/>
      <!-- With this, a map's output fits into its buffer, and is written once. -->
      <property name="mapreduce.map.sort.spill.percent" value="0.9"/>
    </configuration>
