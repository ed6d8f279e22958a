# Teaching lab 3: a sort across two racks with four thin links between them. The handout is docs/labs/3-shuffle.md.

topology: leafspine,leaves=2,spines=4,hosts=2

defaults:
  link: {rate: 100Mbit}

links:
  - {ends: [leaf1..leaf2, spine1..spine4], rate: 10Mbit}

workload:
  sort: {size: 16MB, block: 4MB, reducers: 4}

speed: 2
