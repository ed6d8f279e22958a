# FlowComb's Table 1: the full-size sort under default routing, at four link rates.

extends: fig2-paper

sweep:
  defaults.link.rate, speed: [[100Mbit, 20], [50Mbit, 30], [25Mbit, 40], [10Mbit, 50]]
  routing: [default]
