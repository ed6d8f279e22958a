# The sort of fig2 with three copies of its output, so that replicas are twice the shuffle.

extends: fig2

workload:
  sort: {size: 336MB, replication: 3, data: sized}

speed: 1.25

sweep:
  routing: [ecmp, flowcomb, predictive]
