# Teaching lab 6: three shuffles that all end at h1. The handout is docs/labs/6-jobs.md.

topology: single,4

defaults:
  link: {rate: 10Mbit}

workload:
  coflows:
    trace:
      - "4 3"                      # four hosts, counted from 0, and three jobs
      - "1 0    2 1 2  1 0:7.2"    # job 1 arrives at 0 ms: hosts 1 and 2 send 7.2 MB in all to host 0
      - "2 500  2 2 3  1 0:2.4"
      - "3 1000 2 1 3  1 0:1.2"

measure: mean_job_seconds
speed: 3

sweep:
  routing: [ecmp, aalo-fifo, coflow]
  seed: [1]
