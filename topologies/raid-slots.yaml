# Groot et al., Figures 4 and 5: the map stage of an identity job on one node with 1 to 8 slots, with
# heartbeats every 3 s and out of band. The paper gives no CPU costs; those of `hadoop1` are ours.

hosts:
  h1: {disk: {read: 370MB/s, write: 150MB/s, contended: true, startup: 100ms}}

workload:
  sort: {size: 8192MB, block: 256MB, reducers: 1, data: sized}
  profile: hadoop1
  engine: {slow_start: 100%, stop_after_maps: true}

speed: 10

sweep:
  workload.engine.map_slots: 1..8
  workload.engine.out_of_band: [false, true]
  routing: [default]
  seed: [1]
