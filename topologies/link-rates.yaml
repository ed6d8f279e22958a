# FlowComb's Table 1: the full-size sort under default routing, at four link rates.

extends: fig2-paper

sweep:
  defaults.link.rate, speed: [[100Mbit, 2], [50Mbit, 4], [25Mbit, 8], [10Mbit, 2]]
  routing: [default]
