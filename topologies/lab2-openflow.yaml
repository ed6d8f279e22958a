# Teaching lab 2: a triangle of switches without a controller. The handout is docs/labs/2-openflow.md.
#
#   h1 -1- s1 -2-------2- s2 -1- h2
#           3\           /3
#             1-  s3  -2

routing: none

defaults:
  link: {rate: 20Mbit}

hosts: [h1, h2]
switches: [s1, s2, s3]

links:      # ports count from 1 in this order
  - [h1, s1]
  - [h2, s2]
  - [s1, s2]
  - [s1, s3]
  - [s2, s3]
