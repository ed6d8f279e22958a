# Teaching lab 4: map tasks that share one disk. The handout is docs/labs/4-disks.md.

hosts:
  h1: {disk: {read: 40MB/s, write: 20MB/s, contended: true}}

workload:
  sort: {size: 80MB, block: 10MB, reducers: 1, data: sized}
  engine: {map_slots: 1, stop_after_maps: true, map_rate: 10MB/s, sort_rate: none, spill_rate: none}

speed: 4

sweep:
  workload.engine.map_slots: [1, 2, 4, 8]
  routing: [default]
  seed: [1]
