# Teaching lab 1: eight senders behind one slow link. The handout is docs/labs/1-queues.md.

defaults:
  link: {rate: 50Mbit, queue: 30kB}

hosts: [h1..h9]
switches: [s1, s2]

links:
  - [h2..h9, s1]
  - [h1, s2]
  - {ends: [s1, s2], rate: 10Mbit, delay: 5ms}

workload:
  traffic: {pattern: incast, size: 20kB}
