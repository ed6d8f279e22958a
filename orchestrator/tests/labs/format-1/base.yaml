topology: leafspine,2,2,1
defaults:
  link: {rate: 20Mbit}
  host: {disk: {read: 40MB/s, write: 20MB/s}}
workload:
  sort: {size: 1MB, block: 500kB, reducers: 2}
