# Teaching lab 8: a sort that meets a crash, and one that meets a slow disk.
# See docs/labs/8-failures.md.
topology: single,6
defaults:
  link: {rate: 20Mbit}
  host: {disk: {read: 50MB/s, write: 50MB/s}}
workload:
  sort: {size: 12MB, block: 1MB, reducers: 6, replication: 2}
  engine: {input_copies: 2, host_timeout: 1s, patience: 4s}
scenarios:
  healthy: {}
  crash:
    events: [{at: 0.5s, host: h4, state: down}]
  slow-disk:
    hosts: {h4: {disk: {read: 1MB/s, write: 1MB/s}}}
  speculation:
    hosts: {h4: {disk: {read: 1MB/s, write: 1MB/s}}}
    workload: {engine: {speculation: true}}
by: scenario
